"""Linear solves that finish the work of the pair steps, and reach the optimum exactly.

Once it is known which points are free, the rest is a linear system: their margins are 1,
and Σβ = 0. The *active-set method* finds them. It solves for the points that are free now,
stops those that meet a bound, frees those that violate the KKT conditions, and solves again.
"""

import numpy as np

from ...tensor.values import Array
from .dual import Dual
from .duality import ALWAYS_EXACT, EXACT

STEP_FLOPS = 4e4  # a system of n equations takes as long as n³/STEP_FLOPS pair steps


def exactly(problem: Dual) -> bool:
    """Move towards the exact optimum; say whether it was reached."""
    if not _active_set(problem):
        return False
    # A point on the margin may end a rounding error away from its bound. Try it at the bound.
    alpha, C, lengths = np.abs(problem.beta), problem.C, problem.lengths
    distance = np.minimum(alpha, C - alpha)
    size = np.maximum(distance / np.minimum(alpha.max(), C), distance * lengths**2)
    (traces,) = ((distance > 0) & (size < 1e-7)).nonzero()
    if len(traces):
        problem.move_to((problem.y * np.where(alpha > C / 2, C, 0))[traces], traces)
        if not _active_set(problem):
            problem.move_to(problem.y * alpha, np.arange(len(alpha)))
    return True


def _active_set(problem: Dual) -> bool:
    beta, gradient, low, high = problem.beta, problem.gradient, problem.low, problem.high
    budget = STEP_FLOPS * problem.steps if len(beta) > ALWAYS_EXACT else np.inf
    free = (beta > low) & (beta < high)
    for k in range(100):
        (rows,) = free.nonzero()
        if len(rows) > 500 and problem.steps > len(beta) and np.ptp(gradient[rows]) > 10:
            rows = np.roll(rows, k)[:: 1 + len(rows) // 400]  # pair steps stall: take a sample
        elif k == 0 and len(rows) ** 3 > budget:
            return False
        budget -= len(rows) ** 3 / 10  # all the rounds may cost ten times as much as the first
        if budget < 0 or (len(rows) and not _climb(problem, rows)):
            break
        can_rise, can_fall = beta < high, beta > low
        free = can_rise & can_fall
        b = gradient[free.argmax()] if free.any() else gradient[can_rise].max()
        violations = np.abs(gradient - b) * np.where(gradient > b, can_rise, can_fall)
        rounding = 1e-15 * problem.lengths * (problem.lengths * np.abs(beta)).max()
        (violating,) = (violations > EXACT + rounding).nonzero()
        if not len(violating):
            return True
        # The worst points lie close together, so a sample of them all does more good.
        stride = 1 + len(violating) // (48 + len(rows) // 4)
        free[violating[np.argsort(-violations[violating])[::stride]]] = True
    return False


def _climb(problem: Dual, rows: Array) -> bool:
    """Move these points towards equal gradients, unless the objective would fall."""
    K, beta, n = problem.gram.block(rows), problem.beta[rows], len(rows)
    low, high, excess = problem.low[rows], problem.high[rows], problem.beta.sum()
    slopes = problem.gradient[rows] - problem.gradient[rows[0]]
    # Far from the optimum, shorter steps stop fewer points that must be freed again.
    spread = slopes.max() - slopes.min()
    damping = 0.1 * spread / np.abs(problem.beta).max() if spread > 0.05 else 0
    system, change = equalise(K, slopes, excess, damping)
    new = beta + change
    if ((new < low) | (new > high)).any():
        new = _walk(np.linalg.inv(system)[:n, :n], beta, change, low, high)
    new[np.minimum(new - low, high - new).argmax()] -= excess + (new - beta).sum()  # rounding
    new = np.minimum(np.maximum(new, low), high)
    gain = (new - beta) @ (slopes - K @ (new - beta) / 2)
    if rises := bool(gain >= -EXACT * np.abs(new).sum()):  # it may not, if K is indefinite
        problem.move_to(new, rows)
    return rises


def equalise(K: Array, slopes: Array, excess: float, damping: float) -> tuple[Array, Array]:
    """Solve K·change + b = slopes and Σ change = −excess. Return the matrix and the change."""
    n, squares = len(K), np.abs(K.diagonal())
    size = squares.min() or squares.max() or 1.0  # the last equation is scaled to K's size
    system = np.full((n + 1, n + 1), size)
    system[:n, :n], system[n, n] = K, 0
    system.ravel()[: -1 : n + 2] += 1e-13 * (squares + size) + damping  # K may be singular
    return system, np.linalg.solve(system, np.concatenate([slopes, [-size * excess]]))[:n]


def _walk(inverse: Array, beta: Array, change: Array, low: Array, high: Array) -> Array:
    """Follow `change`. A point that meets a bound stays there, and the others go on.

    Their new direction needs no new solve. Holding point i still subtracts a multiple of
    row i of the system's inverse, and takes that row out of the inverse, as in Cholesky's
    method.
    """
    inverse, taken_out = (inverse + inverse.T) / 2, np.empty_like(inverse)
    moving = np.ones(len(beta))
    for k in range(len(beta) - 1):
        bounds = np.where(change > 0, high, low)
        reach = np.divide(bounds - beta, change, out=np.ones(len(beta)), where=change != 0)
        i = reach.argmin()
        if reach[i] >= 1:
            break
        beta, row = beta + reach[i] * change, inverse[i] - taken_out[:k, i] @ taken_out[:k]
        if not row[i] > 0:
            return beta
        beta[i], moving[i], taken_out[k] = bounds[i], 0, row / row[i] ** 0.5
        change = (1 - reach[i]) * moving * (change - change[i] / row[i] * row)
    return beta + change
