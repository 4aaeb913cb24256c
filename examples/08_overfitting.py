"""Lesson 8: design choices, and overfitting.

The point: a network that is too small cannot learn the pattern, and a large one also learns
the noise. Only new examples show this. Early stopping, weight decay and dropout each lower the
accuracy on the training set, and raise it on the test set.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from tinygrad_edu import datasets, nn, optim, plot

Path("figures").mkdir(exist_ok=True)


def sample(n, wrong, seed):
    """Two moons around the origin, with the fraction `wrong` of their labels flipped."""
    X, y = datasets.moons(n, noise=0.15, seed=seed)
    return 2 * X - [1, 0.5], np.where(np.arange(n) < wrong * n, 1 - y, y)


# Training sets the weights, and validation chooses when to stop. The test set is only for
# scoring. Its labels are right, so it shows how much of the true pattern a network has found.
X, y = sample(120, wrong=0.15, seed=0)
validation = sample(120, wrong=0.15, seed=10)
X_test, y_test = sample(2000, wrong=0, seed=20)


def train(width, dropout=0, weight_decay=0, patience=None):
    rng = np.random.default_rng(0)
    model = nn.Sequential(
        nn.Linear(2, width, "tanh", rng),
        nn.Dropout(dropout, rng),
        nn.Linear(width, width, "tanh", rng),
        nn.Dropout(dropout, rng),
        nn.Linear(width, 1, seed=rng),
    )
    adam = optim.Adam(model.parameters(), lr=0.02, weight_decay=weight_decay)
    watch = {"validation": validation, "patience": patience}
    return model, nn.fit(model, X, y, nn.binary_cross_entropy, adam, 500, None, **watch)


def accuracy(model, X, y):
    return np.mean((model(X)[:, 0] > 0) == y)


trials = {
    "1 neuron a layer": train(1),
    "3 neurons a layer": train(3),
    "32 neurons a layer": train(32),
    "32, stopped early": train(32, patience=50),
    "32, weight decay": train(32, weight_decay=0.002),
    "32, dropout": train(32, dropout=0.2),
}
figure, panels = plt.subplots(2, 3, figsize=(11, 6.2), layout="constrained")
on_train, on_test = {}, {}
for panel, (name, (model, _)) in zip(panels.flat, trials.items(), strict=True):
    on_train[name], on_test[name] = accuracy(model, X, y), accuracy(model, X_test, y_test)
    scores = f"train {on_train[name]:.0%}, test {on_test[name]:.0%}"
    print(f"{name:19} {scores}")
    plot.boundary(model, X, y, panel, limits=[(-4.2, 4.2), (-2.6, 2.6)], legend=False)
    panel.set_title(f"{name}\n{scores}")
figure.suptitle("15% of the training labels (shown) were flipped; the test labels were not")
figure.savefig("figures/08_boundaries.png")

overfitted = trials["32 neurons a layer"][1]
ax = plot.history(overfitted, log=False)
ax.set_title("overfitting: training loss falls, validation loss rises")
ax.figure.savefig("figures/08_losses.png")
