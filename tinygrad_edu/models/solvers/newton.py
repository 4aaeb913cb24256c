"""The linear SVM by Newton's method on an augmented Lagrangian.

The hinge has a kink, where Newton's method needs a curvature. So each round replaces the
kink by a parabola of curvature σ, placed by the current multipliers α, and minimises that
smooth objective. The slopes at the minimum,

    α ← clip(α + σ·(1 − margin), 0, C),

are the next multipliers. They converge to the dual solution, the faster the larger σ is.
"""

import contextlib
from collections.abc import Callable

import numpy as np

from ...tensor.tensor import Tensor
from ...tensor.values import Array
from ..errors import NotSeparableError
from ..scaling import centred
from .duality import ALWAYS_EXACT, EXACT, Solution, balance, certify_linear, is_free, snap

EPS = np.finfo(float).eps
MAX_STEPS = 1000
ROUGH = 0.01  # on large data, how nearly each round is minimised


class Newton:
    """Solves SVMs on one matrix X, for any labels."""

    def __init__(self, X: Array) -> None:
        self.exact = len(X) <= ALWAYS_EXACT  # whether to go on past `tol`
        # Moving the origin changes only b, and avoids the rounding error of an offset.
        self.centred, self.center = centred(X)
        X, self.lift = _narrow(self.centred)
        self.X, self.features, self.norms = X, Tensor(X), np.vecdot(X, X)
        self.scales = np.sqrt(np.einsum("ij,ij->j", X, X) / len(X))
        # A step's direction need not be exact, and in float32 it takes half the time.
        is_costly = not self.exact and X.shape[1] > 20 and 1e-9 < self.scales.max() < 1e9
        self.rough = X.astype(np.float32) if is_costly else X

    def solve(self, y: Array, C: Array, tol: float, max_iter: int = 0) -> Solution:
        """Return the first solution good enough, or else the best that was reached."""
        X, max_iter = self.X, max_iter or MAX_STEPS
        w, b, alpha = np.zeros(X.shape[1]), 0.0, np.zeros(len(X))
        sigma = min(C.mean(), 1 / (self.scales @ self.scales or 1.0))
        best, steps, lengths = None, 0, np.sqrt(self.norms)
        while steps < max_iter:
            w, b, pull, taken = self._minimise(y, C, w, b, alpha, sigma, max_iter - steps)
            previous, alpha, steps = alpha, pull.clip(0, C), steps + taken
            violation = np.abs(alpha - previous).max() / sigma  # of the KKT conditions
            feasible = balance(snap(alpha, C, lengths), y, C)
            solution = certify_linear(X, y, C, w, b, feasible, steps)
            if best is None or solution.gap <= max(best.gap, 1e-12):
                best = solution
            # α averages each class. If the two averages coincide, no plane lies between them.
            tiny = 1e-12 * alpha.sum() * self.scales
            if solution.primal == np.inf and (np.abs((alpha * y) @ X) <= tiny).all():
                raise NotSeparableError
            noise = EPS * (1 + abs(b) + np.abs(w) @ self.scales)  # in a margin
            settled = not self.exact or violation <= max(EXACT / 10, 10 * noise)
            # Once σ times that noise is as large as α, more rounds cannot help.
            if (solution.gap <= tol and settled) or sigma * noise > alpha.max():
                break
            sigma *= 30 if taken == 1 else 10 if taken <= 3 else 3  # more after an easy round
        assert best is not None
        best = certify_linear(self.centred, y, C, self.lift(best.w), best.b, best.alpha, steps)
        return best._replace(b=best.b - self.center @ best.w)

    def _minimise(
        self, y: Array, C: Array, w: Array, b: float, start: Array, sigma: float, max_steps: int
    ) -> tuple[Array, float, Array, int]:
        """Minimise one round's smooth objective. `pull` follows α + σ·(1 − margin)."""
        pull = start + sigma * (1 - y * (self.X @ w + b))
        repeated = False
        for steps in range(1, min(max_steps, 50) + 1):  # noqa: B007
            pieces = _pieces(pull, C)
            grad_w, grad_b = self._gradient(y, w, b, pull.clip(0, C))
            stiffness = sigma * (self.norms @ (pieces == 1))  # bounds the condition number
            is_stiff = stiffness > 1e11
            X = self.rough if stiffness < 1e6 else self.X
            dw, db = _step(X.compress(pieces == 1, 0), sigma, grad_w, grad_b, is_stiff)
            rise = y * (self.X @ dw + db)
            t = _line_search(pull, C, sigma, rise, float(w @ dw), float(dw @ dw))
            w, b, pull = w + t * dw, b + t * db, pull - t * sigma * rise
            # On an unchanged piece the objective is one quadratic, and the step was exact.
            if (_pieces(pull, C) == pieces).all() and ((pieces == 1).any() or db == 0):
                if repeated or not is_stiff:
                    break
                repeated = True  # one more step removes the rounding error
            # On large data, stop once the distance to the minimum is small beside α's change.
            if not self.exact and C[0] < np.inf:
                moved = pull.clip(0, C) - start
                if -(grad_w @ dw + grad_b * db) * sigma < ROUGH * (moved @ moved):
                    break
        return w, b, pull, steps

    def _gradient(self, y: Array, w: Array, b: float, alpha: Array) -> tuple[Array, float]:
        """At the clipped α, the Lagrangian has the same gradient as the smooth objective."""
        weights, bias = Tensor(w, requires_grad=True), Tensor(b, requires_grad=True)
        scores = self.features @ weights + bias
        lagrangian = 0.5 * (weights @ weights) - scores @ (alpha * y)  # and Σα, a constant
        lagrangian.backward()
        return weights.grad, float(bias.grad)


def _step(
    R: Array, sigma: float, grad_w: Array, grad_b: float, is_stiff: bool
) -> tuple[Array, float]:
    """Newton's step for w and b. The Hessian is I + σ·RᵀR, for the rows R on the parabola."""
    count, width = R.shape
    if count == 0:
        return -grad_w, -grad_b / sigma
    mean = np.full(count, 1 / count, R.dtype) @ R
    R -= mean  # this takes the bias out of the system
    g = grad_w - grad_b * mean
    if is_stiff:  # forming RᵀR would round the identity away
        stacked = np.vstack([np.sqrt(sigma) * R, np.eye(width)])
        inverse = np.linalg.inv(np.linalg.qr(stacked, mode="r"))
        dw = -inverse @ (g @ inverse)
    elif count < width:  # Woodbury's identity gives a smaller system
        dw = np.linalg.solve(R @ R.T + np.eye(count) / sigma, R @ g) @ R - g
    else:
        dw = -np.linalg.solve(R.T @ R + np.eye(width) / sigma, g) / sigma
    return dw, -grad_b / (sigma * count) - mean @ dw


def _narrow(X: Array) -> tuple[Array, Callable[[Array], Array]]:
    """w lies in the span of the rows: return their coordinates there, and the inverse map."""
    if X.shape[1] <= 2 * len(X):
        return X, lambda w: w
    spanning = X[:-1]  # centred rows sum to zero, so the last adds nothing
    with contextlib.suppress(np.linalg.LinAlgError):
        L = np.linalg.cholesky(spanning @ spanning.T)
        if L.diagonal().min() > 0.01 * L.diagonal().max():
            return np.vstack([L, -L.sum(axis=0)]), lambda w: np.linalg.solve(L.T, w) @ spanning
    # Nearly dependent rows need QR, which is most accurate with the large features first.
    order = np.argsort(-np.einsum("ij,ij->j", X, X))
    Q, R = np.linalg.qr(X.T[order])
    return np.ascontiguousarray(R.T), lambda w: (Q @ w)[np.argsort(order)]


def _pieces(pull: Array, C: Array) -> Array:
    """Where each example is on the rounded hinge: 0 flat, 1 the parabola, 2 the slope."""
    return (pull > 0).view(np.int8) + (pull >= C).view(np.int8)


def _line_search(
    pull: Array, C: Array, sigma: float, rise: Array, slope: float, curvature: float
) -> float:
    """The step at which the objective's derivative, rising and piecewise linear, is zero.

    `rise` is the rate at which each margin changes; `slope` and `curvature` are ½‖w‖²'s.
    """
    low, high, t = 0.0, np.inf, 1.0
    for _ in range(100):
        alpha = np.minimum(np.maximum(pull - t * sigma * rise, 0), C)  # faster than clip
        derivative = slope + t * curvature - alpha @ rise
        if abs(derivative) <= 4 * EPS * (abs(slope) + alpha @ np.abs(rise)):
            break
        low, high = (t, high) if derivative < 0 else (low, t)
        bending = rise[is_free(alpha, C)]
        guess = t - derivative / (curvature + sigma * (bending @ bending) + 1e-300)
        if abs(guess - t) <= 1e-9 * t:
            return float(guess)
        t = guess if low < guess < min(high, 10 * t) else min((low + high) / 2, 10 * t)
    return t
