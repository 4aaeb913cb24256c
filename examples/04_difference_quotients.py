"""Lesson 4: why not difference quotients?

The point: they are inexact. A large step h gives a truncation error, and a small one gives a
rounding error. They are also slow: they need two passes for each weight, and backpropagation
needs one forward and one backward pass for all. So we use them only to check gradients.
"""

import timeit
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import tinygrad_edu as te
from tinygrad_edu import datasets

Path("figures").mkdir(exist_ok=True)
plt.style.use("tableau-colorblind10")
figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")


# Their error, against the step.
def f(x):
    return np.exp(np.sin(x))


x, h = 1.0, np.logspace(-15, -1, 57)
exact = np.cos(x) * f(x)
errors = {
    "(f(x + h) - f(x)) / h": abs((f(x + h) - f(x)) / h - exact),
    "(f(x + h) - f(x - h)) / 2h": abs((f(x + h) - f(x - h)) / (2 * h) - exact),
}
for (name, error), marker in zip(errors.items(), "o^", strict=True):
    print(f"{name:27} has its least error, {error.min():.0e}, at h = {h[error.argmin()]:.0e}")
    left.loglog(h, error, marker=marker, markersize=4, label=name)
backward_error = abs(te.grad(f)(x) - exact)
print(f"{'backpropagation':27} has the error {backward_error:.0e}\n")
left.set(xlabel="step h", ylabel="error", title="both small and large steps give large errors")
left.legend()

# Their cost, against the number of weights.
X, y = datasets.moons(64, seed=0)
passes = 0


def loss(w):
    """A network with one hidden layer. Each of its neurons has four weights in w."""
    global passes
    passes += 1
    w = w.reshape(4, -1)
    return np.mean((np.tanh(X @ w[:2] + w[2]) @ w[3] - y) ** 2)


def quotients(w, h=1e-5):
    return np.array(
        [(loss(w + step) - loss(w - step)) / (2 * h) for step in h * np.eye(len(w))]
    )


sizes, seconds, counts, gaps = [4, 16, 64, 256, 1024], {}, {}, []
methods = {"difference quotients": quotients, "backpropagation": te.grad(loss)}
for n in sizes:
    w = np.random.default_rng(0).normal(size=n) / np.sqrt(n)
    gaps.append(abs(quotients(w) - te.grad(loss)(w)).max())
    for name, gradient in methods.items():
        passes = 0
        seconds[name, n] = min(timeit.repeat(lambda: gradient(w), number=1, repeat=3))  # noqa: B023
        counts[name, n] = passes // 3
        print(f"{n:4} weights, {name:20}: {counts[name, n]:4} × loss, {seconds[name, n]:.5f} s")
print(f"The two gradients differ by {max(gaps):.0e} at most")

for name, marker in zip(methods, "o^", strict=True):
    right.loglog(sizes, [seconds[name, n] for n in sizes], marker=marker, label=name)
right.set(xlabel="weights", ylabel="seconds for a gradient", title="time for one gradient")
right.legend()
figure.savefig("figures/04_error_and_cost.png")
