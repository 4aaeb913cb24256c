"""Lesson 9: the maximum margin.

The point: of all separating lines, the SVM takes the one with the widest margin. The primal
problem (for w) and the dual (for one α per example) have the same optimal value, and only the
support vectors matter. Where classes overlap, a lower C allows more slack and a wider margin.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import tinygrad_edu as te
from tinygrad_edu import datasets, plot
from tinygrad_edu.models import LinearSVM

Path("figures").mkdir(exist_ok=True)
np.set_printoptions(precision=3, suppress=True)

X = np.array([[0, 0], [-1, -1], [2, 0], [0, 1], [2, 2]])
d = np.array([-1, -1, 1, 1, 1])
plot.points(X, d).figure.savefig("figures/09_points.png")
svm = LinearSVM(C=np.inf).fit(X, d)  # the hard margin: no slack is allowed
w, b, alpha = svm.coef_[0], svm.intercept_[0], svm.alpha_
print(f"w = {w}, b = {b:g}, and the margin is 2 / ||w|| = {svm.margin_:.3f} wide")
print(f"alpha = {alpha}, and d f(x) = {d * (X @ w + b)}: alpha is above 0 only on the margin")

# Primal: the least ½ ‖w‖² with every d f(x) ≥ 1.
# Dual: the greatest Σ α − ½ ‖Σ α d x‖² with every α ≥ 0 and Σ α d = 0.
w_from_alpha = (alpha * d) @ X
primal, dual = w @ w / 2, alpha.sum() - w_from_alpha @ w_from_alpha / 2
print(f"sum of alpha d x = {w_from_alpha} is w, and primal = {primal:g} = dual = {dual:g}")

support_only = LinearSVM(C=np.inf).fit(X[svm.support_], d[svm.support_])
print(f"The support vectors alone give the same w = {support_only.coef_[0]}")
print(f"\n{te.explain(svm)}\n")  # the whole calculation, as it is done on paper
plot.boundary(svm, X, d).figure.savefig("figures/09_hard_margin.png")

# The soft margin minimises ½ ‖w‖² + C Σ slack, with slack = max(0, 1 − d f(x)). Then α ≤ C.
X, y = datasets.blobs(60, noise=1.3, seed=0)
figure, panels = plt.subplots(1, 3, figsize=(11, 4.8), layout="constrained")
soft = {C: LinearSVM(C=C).fit(X, y) for C in (0.01, 0.1, 10)}
for panel, (C, model) in zip(panels, soft.items(), strict=True):
    facts = f"margin {model.margin_:.1f}, total slack {model.slack_.sum():.1f}"
    print(f"C = {C:4}: {facts}, {len(model.support_)} support vectors")
    plot.boundary(model, X, y, panel, legend=False).set_title(f"C = {C}\n{facts}")
figure.legend(*panel.get_legend_handles_labels(), loc="outside lower center", ncols=6)
figure.savefig("figures/09_soft_margin.png")
