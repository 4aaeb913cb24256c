"""The linear SVM by plain subgradient descent: slow, but it is all in view."""

import numpy as np

from .. import Tensor
from .duality import Solution, balance, certify_linear, primal
from .inputs import Array


def descend(X: Array, y: Array, C: Array, lr: float, tol: float, max_iter: int) -> Solution:
    """Follow the engine's subgradient with shrinking steps, and average the path."""
    features = Tensor(X)
    w, b = Tensor(np.zeros(X.shape[1]), requires_grad=True), Tensor(0.0, requires_grad=True)
    spread = np.vdot(X, X) / len(X) or 1.0  # a unit of w moves a margin this much more than b
    mean_w, mean_b, mean_alpha = np.zeros(X.shape[1]), 0.0, np.zeros(len(X))
    for t in range(1, max_iter + 1):
        margins = (features @ w + b) * y
        primal(w @ w, margins, C).backward()
        step = lr / (t / 2 + spread * C.sum() / 10)
        w.data -= step * w.grad
        b.data -= step * spread * b.grad
        # The path zigzags across the hinge's kinks, while its average settles.
        # So does the average force on each margin, and that is the dual α.
        share = 3 / (t + 2)
        mean_w += share * (w.data - mean_w)
        mean_b += share * (b.item() - mean_b)
        mean_alpha += share * (-margins.grad - mean_alpha)
        if t % 100 == 0 or t == max_iter:
            alpha = balance(np.minimum(mean_alpha, C), y, C)
            solution = certify_linear(X, y, C, mean_w, mean_b, alpha, t)
            if solution.gap <= tol:
                break
    return solution
