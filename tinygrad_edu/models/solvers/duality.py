"""The values of the SVM's two objectives, which together prove that a solution is optimal.

No dual value exceeds any primal value. So the optimum lies between the two, and their
gap bounds how far a solution is from it.

Throughout, y holds the labels ±1, a margin is y·f(x), and C has one entry per example
(all infinite for a hard margin).
"""

from typing import Any, NamedTuple

import numpy as np

from ...tensor.values import Array

ALWAYS_EXACT = 500  # problems of up to this many examples are solved exactly, whatever `tol`
EXACT = 1e-12  # margins this close to the KKT conditions count as exact
ON_MARGIN = 1e-8  # a margin this close to 1 is reported as 1


class Task(NamedTuple):
    """One two-class problem."""

    name: str
    rows: Array  # the examples that take part
    y: Array  # their labels, ±1
    C: Array  # the penalty for their slack
    slots: Array | int  # the row of `alpha_` in which each is reported


class Solution(NamedTuple):
    """A two-class SVM, with the values of both objectives."""

    alpha: Array
    w: Any  # None if it exists only as Σ α·y·φ(x)
    b: float
    margins: Array
    norm_squared: float
    primal: float
    dual: float
    n_iter: int

    @property
    def gap(self) -> float:
        """The duality gap, relative to the objective."""
        if not self.primal < np.inf:
            return np.inf
        return abs(self.primal - self.dual) / max(abs(self.primal), 1e-300)


def primal(norm_squared: float, margins: Array, C: Array) -> float:
    """The value of ½‖w‖² + Σ C·max(0, 1 − margin)."""
    return float(0.5 * norm_squared + charged(C, margins) @ np.maximum(1 - margins, 0))


def charged(C: Array, margins: Array) -> Array:
    """C, but 0 for each example that keeps a hard margin: ∞ times its slack would be NaN."""
    return np.where(margins < 1 - ON_MARGIN, C, 0) if np.inf in C[:1] else C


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
    implied = (alpha * y) @ X  # the w that alpha gives
    upper, lower = primal(w @ w, margins, C), alpha.sum() - 0.5 * (implied @ implied)
    return Solution(alpha, w, b, margins, float(w @ w), upper, float(lower), n_iter)


def certify_kernel(y: Array, C: Array, beta: Array, scores: Array, n_iter: int) -> Solution:
    """Evaluate both objectives at β = α·y, given scores = K @ β."""
    alpha, size = np.abs(beta), float(beta @ scores)
    b = kkt_bias(alpha, y, C, scores)
    margins = y * (scores + b)
    shrink = _shrinkage(margins, size, C)
    if shrink < 1 and (alpha <= shrink * C).all():
        alpha, b, margins, size = alpha / shrink, b / shrink, margins / shrink, size / shrink**2
    upper, lower = primal(size, margins, C), alpha.sum() - 0.5 * size
    return Solution(alpha, None, b, margins, size, upper, float(lower), n_iter)


def _shrinkage(margins: Array, norm_squared: float, C: Array) -> float:
    """What to divide f by: the least margin, if a larger w costs less than the slack."""
    least = float(margins.min())
    if not 1e-3 < least < 1:
        return 1.0
    slack_cost = C[margins < 1] @ (1 - margins[margins < 1])
    return least if 0.5 * norm_squared * (1 / least**2 - 1) < slack_cost else 1.0


def is_free(alpha: Array, C: Array) -> Array:
    """Mark the support vectors with 0 < α < C, which lie exactly on the margin."""
    return (alpha > 0) & (alpha < C)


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
    """Move each α that is within rounding error of a bound to it. `lengths` are the ‖φ(x)‖."""
    lengths = lengths + 1e-100
    # For a distant example, even an α as small as the others' rounding error can matter.
    scale = np.minimum((alpha * lengths).max() / lengths, np.minimum(alpha.max(), C))
    harmless = 1e-10 / (lengths * lengths.max())  # this much moves no margin
    noise = np.minimum(np.maximum(harmless, 1e-12 * scale), 1e-9 * scale)
    return np.where(alpha <= noise, 0, np.where(alpha >= C - noise, C, alpha))


def balance(alpha: Array, y: Array, C: Array) -> Array:
    """Adjust α so that Σ α·y = 0, as the dual requires."""
    excess, total = alpha @ y, alpha.sum()
    if abs(excess) <= 1e-13 * total:
        return alpha
    room = np.minimum(alpha, C - alpha)  # none for an α on its bound, which should stay there
    if room.sum() < abs(excess):
        if abs(excess) <= 1e-10 * total:
            return alpha
        room = alpha * (y * excess > 0)
    return alpha - y * room * np.clip(excess / room.sum(), -1, 1)
