"""Lesson 11: from shallow to deep.   python examples/11_shallow_to_deep.py FOLDER

The point: on images, a hidden layer is more accurate than a linear classifier. Convolutions
are more accurate still, with fewer weights: they learn small filters, and use each at every
position. The convolutional network gets at least 90% of Fashion-MNIST's test set right.

It takes a few minutes. The data set is by Xiao, Rasul and Vollgraf (Zalando Research), and
Debian's package dataset-fashion-mnist has its four files.
"""

import argparse
import math
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import tinygrad_edu as te
from tinygrad_edu import datasets, nn, optim, plot

EPOCHS = 5
Path("figures").mkdir(exist_ok=True)

parser = argparse.ArgumentParser(description="Three networks learn Fashion-MNIST.")
parser.add_argument("folder", help="the folder with train-images-idx3-ubyte.gz and the others")
X_train, y_train, X_test, y_test = datasets.fashion_mnist(parser.parse_args().folder)
X_train, X_test = (X.reshape(-1, 1, 28, 28) for X in (X_train, X_test))  # one channel: grey

same = {"seed": np.random.default_rng(0), "dtype": np.float32}
models = {
    "linear": nn.Sequential(nn.Flatten(), nn.MLP([784, 10], **same)),
    "one hidden layer": nn.Sequential(nn.Flatten(), nn.MLP([784, 128, 10], **same)),
    "convolutional": nn.Sequential(
        nn.Conv2d(1, 16, 5, activation="relu", **same),  # 16 images of 24 × 24
        nn.MaxPool2d(2),  # 12 × 12
        nn.Conv2d(16, 32, 3, activation="relu", **same),  # 32 images of 10 × 10
        nn.MaxPool2d(2),  # 5 × 5
        nn.Flatten(),
        nn.MLP([32 * 5 * 5, 96, 10], **same),
    ),
}


def cosine(epoch):
    """A learning rate that falls towards 0, so that the last steps are small."""
    return 0.002 * (1 + math.cos(math.pi * epoch / EPOCHS))


@te.no_grad()
def predict(model, X):
    return np.concatenate([model(part).argmax(axis=1) for part in np.array_split(X, 20)])


runs, accuracy, size = {}, {}, {}
for name, model in models.items():
    adam = optim.Adam(model.parameters())
    runs[name] = nn.fit(
        model, X_train, y_train, nn.cross_entropy, adam, EPOCHS, 64, schedule=cosine
    )
    accuracy[name] = np.mean(predict(model, X_test) == y_test)
    size[name] = sum(parameter.size for parameter in model.parameters())
    print(f"{name:17} {size[name]:7,} weights, test accuracy {accuracy[name]:.2%}")

plot.history(runs).figure.savefig("figures/11_losses.png")

first_layer = models["convolutional"][0]
plot.filters(first_layer).figure.savefig("figures/11_filters.png")

# Each filter responds to one kind of edge or patch, wherever in the image it is.
figure, panels = plt.subplot_mosaic(
    [["image"] * 2 + [*range(8)], ["image"] * 2 + [*range(8, 16)]],
    figsize=(10, 2.5),
    layout="constrained",
)
panels["image"].imshow(X_test[0, 0], cmap="gray_r")
for i, response in enumerate(first_layer(X_test[0]).numpy()):
    panels[i].imshow(response, cmap="Blues", vmin=0)
for panel in panels.values():
    panel.set(xticks=[], yticks=[])
figure.suptitle("a test image, and the output of each filter")
figure.savefig("figures/11_responses.png")
