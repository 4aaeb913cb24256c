"""Train a network on handwritten digits, check its gradients, and draw its graph.

The digits are the UCI set by Alpaydin and Kaynak, which comes with scikit-learn.
"""

from sklearn.datasets import load_digits

import tinygrad_edu as te
from tinygrad_edu import datasets, nn, optim
from tinygrad_edu.testing import gradcheck

X, y = load_digits(return_X_y=True)
X_train, X_test, y_train, y_test = datasets.train_test_split(X / 16, y, test_size=0.25, seed=0)

model = nn.MLP([64, 128, 10], activation="relu", seed=0)
print(model)

optimizer = optim.AdamW(model.parameters(), lr=0.005, weight_decay=0.1)
history = nn.fit(model, X_train, y_train, nn.cross_entropy, optimizer, epochs=40, batch_size=32)
accuracy = (model(X_test).argmax(axis=1) == y_test).mean()
print(f"\nTraining loss: {history.loss[0]:.3f} -> {history.loss[-1]:.3f}")
print(f"Test accuracy: {accuracy:.1%} of {len(y_test)} held-out digits\n")


def batch_loss():
    return nn.cross_entropy(model(X_test[:32]), y_test[:32])


# Backpropagation against difference quotients. This raises if they disagree.
print(gradcheck(batch_loss, model))

loss = batch_loss().named("loss")
loss.backward()
te.draw(loss, "digits_graph.svg")
print("\nThe computation graph is in digits_graph.svg")
