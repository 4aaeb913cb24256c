"""The SVM's two objectives, and the proof of optimality that they give together.

No dual value exceeds any primal value. So the optimum lies between the two, and their
gap bounds how far a solution is from it.

Throughout, y holds the labels ±1, a margin is y·f(x), and C has one entry per example
(all infinite for a hard margin).
"""

import math
from typing import NamedTuple

import numpy as np

from .. import Tensor, relu
from .inputs import Array

HOMEWORK = 500  # problems of up to this many examples are solved exactly, whatever `tol`
EXACT = 1e-12  # margins this close to the KKT conditions count as exact
TRACE = 1e-7  # an α this small beside the largest may belong at zero
ON_MARGIN = 1e-8  # a margin this close to 1 is reported as 1


def primal(norm_squared: Tensor, margins: Tensor, C: Array) -> Tensor:
    """½‖w‖² + Σ C·max(0, 1 − margin), which the SVM minimises."""
    if np.inf in C[..., :1]:  # keeping a hard margin is free, and breaking it infinitely dear
        C = np.where(margins.data < 1 - ON_MARGIN, C, 0)
    slack: Tensor = relu(1 - margins).named("slack")
    return 0.5 * norm_squared + (Tensor(C, name="C") * slack).sum(axis=-1)


def dual(norm_squared: Tensor, alpha: Tensor) -> Tensor:
    """Σα − ½‖Σ α·y·φ(x)‖², to be maximised subject to 0 ≤ α ≤ C and Σ α·y = 0."""
    return alpha.sum(axis=-1) - 0.5 * norm_squared


class Solution(NamedTuple):
    """A two-class SVM with its certificate."""

    alpha: Array
    w: Array | None  # None if it exists only as Σ α·y·φ(x)
    b: float
    margins: Array
    norm_squared: float
    primal: float
    dual: float
    n_iter: int

    @property
    def gap(self) -> float:
        """The duality gap, relative to the objective."""
        if not math.isfinite(self.primal):
            return np.inf
        return abs(self.primal - self.dual) / max(abs(self.primal), 1e-300)

    @property
    def width(self) -> float:
        """The width of the margin, 2/‖w‖."""
        return 2 / float(self.norm_squared) ** 0.5 if self.norm_squared > 0 else np.inf


def certify_linear(
    X: Array, y: Array, C: Array, w: Array, b: float, alpha: Array, n_iter: int
) -> Solution:
    """Evaluate the primal at (w, b) and the dual at alpha."""
    scores = X @ w
    if not is_free(alpha, C).any():
        b = kkt_bias(alpha, y, C, scores)
    margins = y * (scores + b)
    shrink = _shrinkage(margins, float(w @ w), C)
    w, b, margins = w / shrink, b / shrink, margins / shrink
    implied = (alpha * y) @ X
    upper = primal(Tensor(w @ w), Tensor(margins), C).item()
    lower = dual(Tensor(implied @ implied), Tensor(alpha)).item()
    return Solution(alpha, w, b, margins, float(w @ w), upper, lower, n_iter)


def certify_kernel(y: Array, C: Array, alpha: Array, scores: Array, n_iter: int) -> Solution:
    """Evaluate both objectives at alpha, given scores = K @ (α·y)."""
    b = kkt_bias(alpha, y, C, scores)
    margins, size = y * (scores + b), float((alpha * y) @ scores)
    shrink = _shrinkage(margins, size, C)
    if shrink < 1 and (alpha <= shrink * C).all():
        alpha, b, margins, size = alpha / shrink, b / shrink, margins / shrink, size / shrink**2
    norm_squared = Tensor(size)
    upper = primal(norm_squared, Tensor(margins), C).item()
    lower = dual(norm_squared, Tensor(alpha)).item()
    return Solution(alpha, None, b, margins, size, upper, lower, n_iter)


def _shrinkage(margins: Array, norm_squared: float, C: Array) -> float:
    """What to divide f by: the least margin, if growing w is cheaper than the slack."""
    least = float(margins.min())
    if not 1e-3 < least < 1:
        return 1.0
    short = margins < 1
    slack_cost = C[short] @ (1 - margins[short])
    return least if 0.5 * norm_squared * (1 / least**2 - 1) < slack_cost else 1.0


def is_free(alpha: Array, C: Array) -> Array:
    """Mark the support vectors with 0 < α < C, which lie exactly on the margin."""
    free: Array = (alpha > 0) & (alpha < C)
    return free


def kkt_bias(alpha: Array, y: Array, C: Array, scores: Array) -> float:
    """The bias that puts the free support vectors on the margin.

    With none free, a whole interval of biases is optimal, and this is its middle.
    """
    wanted, free = y - scores, is_free(alpha, C)
    if free.any():
        return float(wanted[free].sum() / np.count_nonzero(free))
    from_below = (alpha == 0) == (y > 0)
    if from_below.all() or not from_below.any():
        return float(wanted.mean())
    return float(wanted[from_below].max() + wanted[~from_below].min()) / 2


def snap(alpha: Array, C: Array, lengths: Array) -> Array:
    """Put on its bound each α that only rounding keeps off it. `lengths` are the ‖φ(x)‖."""
    lengths = lengths + 1e-100
    # A far-off example can matter with an α that would be noise for the others.
    scale = np.minimum((alpha * lengths).max() / lengths, np.minimum(alpha.max(), C))
    harmless = 1e-10 / (lengths * lengths.max())  # this much moves no margin
    noise = np.minimum(np.maximum(harmless, 1e-12 * scale), 1e-9 * scale)
    return np.where(alpha <= noise, 0, np.where(alpha >= C - noise, C, alpha))


def balance(alpha: Array, y: Array, C: Array) -> Array:
    """Even out the two classes, so that Σ α·y = 0 as the dual demands."""
    excess, total = alpha @ y, alpha.sum()
    if abs(excess) <= 1e-13 * total:
        return alpha
    room = np.minimum(alpha, C - alpha)  # none for an α on its bound, which should stay there
    if room.sum() < abs(excess):
        if abs(excess) <= 1e-10 * total:
            return alpha
        room = alpha * (y * excess > 0)
    balanced: Array = alpha - y * room * np.clip(excess / room.sum(), -1, 1)
    return balanced
