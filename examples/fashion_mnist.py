"""Train an MLP on Fashion-MNIST: python examples/fashion_mnist.py FOLDER

The data set is by Xiao, Rasul and Vollgraf (Zalando Research). Debian's package
dataset-fashion-mnist has the four files.
"""

import argparse
import math

import numpy as np

from tinygrad_edu import datasets, nn, optim

EPOCHS = 15

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", help="the folder with train-images-idx3-ubyte.gz and the others")
X_train, y_train, X_test, y_test = datasets.fashion_mnist(parser.parse_args().folder)

model = nn.MLP([784, 256, 128, 10], seed=0, dtype=np.float32)
print(model)

nn.fit(
    model,
    X_train,
    y_train,
    loss=nn.cross_entropy,
    optimizer=optim.Adam(model.parameters()),
    epochs=EPOCHS,
    batch_size=128,
    schedule=lambda epoch: 0.001 * (1 + math.cos(math.pi * epoch / EPOCHS)),
)
accuracy = (model(X_test).argmax(axis=1) == y_test).mean()
print(f"Test accuracy: {accuracy:.2%}")
