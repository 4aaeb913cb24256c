"""Lesson 6: gradient descent, momentum and Adam.

The point: in one epoch, many small batches lower the loss more than one full batch does. With
a small learning rate, progress is slow, and above 2 / curvature the steps diverge. Where the
curvature differs between directions, momentum and Adam reach the minimum sooner.

With the gradient g, each step t = 1, 2, ... does this to every weight w:

    plain      w ← w − lr g

    momentum   v ← μ v + g                 the velocity; μ is `momentum`
               w ← w − lr v

    Adam       m ← β₁ m + (1 − β₁) g       the running mean of g; (β₁, β₂) is `betas`
               s ← β₂ s + (1 − β₂) g²      the running mean of g²
               w ← w − lr m′ / (√s′ + ε)   with m′ = m / (1 − β₁^t) and s′ = s / (1 − β₂^t)

v, m and s start at 0. That makes m and s too small in the first steps, which m′ and s′ correct.
ε = 1e-8 prevents a division by 0.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import tinygrad_edu as te
from tinygrad_edu import Tensor, datasets, nn, optim, plot

Path("figures").mkdir(exist_ok=True)

# How many examples go into a step?
X, y = datasets.moons(256, noise=0.15, seed=0)
runs = {}
for name, batch_size in {"batch": None, "mini-batches of 16": 16, "per example": 1}.items():
    model = nn.MLP([2, 16, 1], activation="tanh", seed=0)
    sgd = optim.SGD(model.parameters(), lr=0.1)
    runs[name] = nn.fit(model, X, y, nn.binary_cross_entropy, sgd, 30, batch_size)
    print(f"{name:18}: loss {runs[name].loss[-1]:.3f} after 30 epochs")
plot.history(runs).figure.savefig("figures/06_batches.png")


def walk(f, start, steps, optimizer, **settings):
    """The weights after each step of minimising `f`."""
    w = Tensor(start, requires_grad=True)
    descent, path = optimizer([w], **settings), [w.numpy()]
    for _ in range(steps):
        descent.zero_grad()
        f(w).backward()
        descent.step()
        path.append(w.numpy())
    return np.array(path)


# How long is a step? On w², each one multiplies w by 1 − 2 lr.
def bowl(w):
    return w**2


print(f"\nw² has the curvature {te.hessian(bowl)(1.0)}, so the rate must stay below 1")
figure, panels = plt.subplots(1, 4, figsize=(12, 3), sharey=True, layout="constrained")
rates = {0.03: "is slow", 0.3: "converges", 0.9: "oscillates", 1.05: "diverges"}
ends = {}
for panel, (lr, verdict) in zip(panels, rates.items(), strict=True):
    path = walk(bowl, 1.0, 7, optim.SGD, lr=lr)
    ends[lr] = path[-1]
    print(f"lr = {lr:4}: w goes from 1 to {ends[lr]:6.3f} in 7 steps")
    plot.descent(bowl, path, panel, limits=(-2.1, 2.1)).set_title(f"lr = {lr} {verdict}")
figure.savefig("figures/06_learning_rate.png")


# In which direction is a step? This loss is 100 times more curved along w₂ than along w₁.
def valley(w):
    return w[0] ** 2 / 100 + w[1] ** 2


start = [-5.0, 1.5]
paths = {
    "plain": walk(valley, start, 60, optim.SGD, lr=0.9),
    "momentum": walk(valley, start, 60, optim.SGD, lr=0.3, momentum=0.88),
    "Adam": walk(valley, start, 60, optim.Adam, lr=0.2, betas=(0.8, 0.999)),
}
distance = {name: np.linalg.norm(path[-1]) for name, path in paths.items()}
print()
for name in paths:
    print(f"{name:8}: {distance[name]:.3f} from the minimum after 60 steps")
ax = plot.descent(valley, paths, limits=[(-5.5, 1), (-2, 2)])
ax.figure.savefig("figures/06_valley.png")
