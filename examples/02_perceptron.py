"""Lesson 2: the McCulloch–Pitts neuron, Hebb's rule and the perceptron.

The point: a threshold neuron draws one line. Where some line separates the classes, the
perceptron finds one within (R/γ)² updates. For XOR there is none, and the updates never end.
"""

import itertools
import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import tinygrad_edu as te
from tinygrad_edu import datasets, plot
from tinygrad_edu.models import ConvergenceWarning, LinearSVM, Perceptron

Path("figures").mkdir(exist_ok=True)
warnings.simplefilter("ignore", ConvergenceWarning)  # XOR cannot converge, as we know

X = datasets.xor()[0]  # the four pairs of 0 and 1
truth = {name: 2 * datasets.logic_gate(name)[1] - 1 for name in ("AND", "OR", "NAND", "XOR")}


def neuron(X, w, b):
    """McCulloch and Pitts: the output is +1 if the weighted sum reaches the threshold, -b."""
    return np.where(X @ w + b >= 0, 1, -1)


by_design = {"AND": ([1, 1], -2), "OR": ([1, 1], -1), "NAND": ([-1, -1], 1)}
for name, (w, b) in by_design.items():
    print(f"By design, {name:4}: w = {w}, b = {b} gives {neuron(X, w, b)}")


def hebb_learns(gate, inputs):
    """Hebb: with values of ±1, a weight grows when its input and the output agree."""
    X, d = (2 * bits - 1 for bits in datasets.logic_gate(gate, inputs))
    return bool(np.all(neuron(X, X.T @ d, d.sum()) == d))


# Hebb's rule does not use the errors, so it can fail even where a line exists.
hebb = {case: hebb_learns(*case) for case in [("AND", 2), ("OR", 2), ("AND", 4)]}
for (gate, inputs), success in hebb.items():
    print(f"Hebb's rule, {gate} of {inputs} inputs: {'learned' if success else 'not learned'}")


def perceptron(d):
    """Rosenblatt: only after a mistake, w ← w + α (d − y) x. Rows in order, from w = 0."""
    as_in_the_book = {"shuffle": False, "standardize": False, "pocket": False}
    return Perceptron(lr=0.5, max_iter=10, record=True, **as_in_the_book).fit(X, d)


trained = {name: perceptron(d) for name, d in truth.items()}
for name, unit in trained.items():
    print(f"Perceptron, {name:4}: mistakes in each epoch {unit.mistakes_}")

# Every step for OR, as it is done on paper.
print(f"\n{te.explain(trained['OR'])}\n")

# The bound. With a 1 appended to each x, R is the longest x, and γ the widest margin of a
# plane through the origin. Mirroring the points makes an SVM's plane pass through it.
points = np.column_stack([X, np.ones(4)]) * truth["AND"][:, None]
u = LinearSVM(C=np.inf).fit([*points, *-points], [1] * 4 + [-1] * 4).coef_[0]
bound = (points**2).sum(axis=1).max() * (u @ u)  # γ = 1 / ‖u‖
print(f"AND took {trained['AND'].n_updates_} updates, and the bound (R/gamma)² is {bound:.0f}")

# XOR needs w₁ + b ≥ 0 and w₂ + b ≥ 0, but b < 0 and w₁ + w₂ + b < 0. Added up, both pairs
# give w₁ + w₂ + 2b, which cannot be at least 0 and also below 0.
functions = [d for d in itertools.product([-1, 1], repeat=4) if len(set(d)) == 2]
unlearned = [d for d in functions if not perceptron(d).converged_]
print(f"Of {len(functions)} logic functions that are not constant, it fails on {unlearned}")

figure, panels = plt.subplots(3, 4, figsize=(10, 8), layout="constrained")
plot.perceptron(trained["AND"], X, truth["AND"], panels)
figure.suptitle("AND: the circled point is wrong, so the solid line moves to the dashed one")
figure.supxlabel("A point exactly on the line is given class +1 (orange).", size="medium")
figure.savefig("figures/02_and.png")

figure, panels = plt.subplots(2, 4, figsize=(10, 5.6), layout="constrained")
for update, panel in enumerate(panels.flat, 7):
    plot.perceptron(trained["XOR"], X, truth["XOR"], panel, update=update, legend=False)
figure.suptitle("XOR: the same four updates repeat without end")
figure.savefig("figures/02_xor.png")
