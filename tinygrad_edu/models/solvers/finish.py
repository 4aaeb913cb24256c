"""Linear solves that finish the work of the pair steps, and reach the optimum exactly."""

import numpy as np

from ...tensor.values import Array
from .dual import Dual, Gram
from .duality import ALWAYS_EXACT, EXACT, Solution
from .newton import Newton

SMALL_SYSTEM = 50  # the most equations in a small system
STEP_FLOPS = 4e4  # a system of n equations takes as long as n³/STEP_FLOPS pair steps


def exactly(problem: Dual) -> bool:
    """Try to reach the exact optimum; say whether that worked.

    Once it is known which points are free, the rest is a linear system: their margins are 1,
    and Σβ = 0. If its solution shows that the guess was wrong, correct it and solve again.
    """
    beta, gradient, low, high = problem.beta.copy(), problem.gradient, problem.low, problem.high
    free, lengths, guesses = (beta > low) & (beta < high), problem.lengths, 0
    if not free.any():
        return bool(gradient[beta < high].max() <= gradient[beta > low].min())
    while guesses < 10 and len(rows := free.nonzero()[0]):
        if len(rows) ** 3 > STEP_FLOPS * problem.steps and len(beta) > ALWAYS_EXACT:
            break
        change, b = _equalise(problem.gram.block(rows), gradient[rows], -beta.sum())
        old, bounds = beta[rows], np.where(change > 0, high[rows], low[rows])
        reach = np.abs(bounds - old) / (np.abs(change) + 1e-100)
        # A small system is cheap to solve again, so it stops at the first bound that it meets.
        share = reach.min(initial=1) if 1 < len(rows) <= SMALL_SYSTEM else 1
        new = np.where(reach <= share, bounds, old + share * change)
        if guesses < 3 and share == 1:  # a point that is not needed may keep a trace of β
            new[np.abs(new) < 1e-7 * np.abs(beta).max()] = 0
        stopped = (reach <= share) | (new == 0)
        beta[rows], free[rows] = new, ~stopped
        gradient = gradient - problem.gram.combine(rows, new - old)
        if share < 1:
            continue
        if not (np.abs(beta) * lengths**2).max() < 1e13:  # all digits would be lost
            break
        rounding = 1e-15 * lengths * (lengths * np.abs(beta)).max()
        can_move = np.where(gradient > b, beta < high, beta > low)
        violating = can_move & (np.abs(gradient - b) > EXACT + rounding)
        if not (stopped.any() or violating.any()):
            problem.beta, problem.gradient = beta, gradient
            return True
        violating[rows] = False
        free, guesses = free | violating, guesses + 1
    return False


def _equalise(K: Array, gradient: Array, total: float) -> tuple[Array, float]:
    """Solve K·change + b = gradient with Σ change = total. Returns the change and b."""
    n, squares = len(K), np.abs(K.diagonal())
    size = squares.min() or squares.max() or 1.0
    system = np.full((n + 1, n + 1), size)
    system[:n, :n], system[n, n] = K, 0
    system.flat[: -1 : n + 2] += 1e-11 * (squares + size)  # K may be singular
    solution = np.linalg.solve(system, np.concatenate([gradient, [size * total]]))
    change = solution[:n]
    change[np.abs(change).argmax()] += total - change.sum()  # what rounding left over
    return change, size * solution[n]


def on_features(problem: Dual, tol: float) -> Solution | None:
    """If a few features reproduce K, solve the linear SVM on them."""
    n = len(problem.y)
    affordable = int(np.sqrt(STEP_FLOPS / 2 * problem.steps / n))
    # Newton's method makes several copies of the features.
    features = _factor(problem.gram, min(n, affordable, problem.gram.capacity // 6))
    if features is None:
        return None
    found = Newton(features, exact=True).solve(problem.y, problem.C, tol / 10)
    before = problem.certify()
    problem.move_to(found.alpha * problem.y)
    exactly(problem)
    return min(problem.certify(), before, key=lambda solution: solution.primal)


def _factor(gram: Gram, max_rank: int) -> Array | None:
    """Return features Φ with ΦΦᵀ = K, or None if that takes more than `max_rank` of them.

    This is Cholesky's method, always taking next the point that is explained worst.
    """
    features, unexplained = np.zeros((max_rank + 1, len(gram.points))), gram.diagonal.copy()
    for rank in range(max_rank + 1):
        if unexplained.min() < -1e-6 * gram.diagonal.max():
            break  # K is not positive semi-definite, so it has no features
        unexplained[unexplained <= 1e-14 * gram.diagonal] = 0
        if not unexplained.any():
            return features[: max(rank, 1)].T
        pivot = unexplained.argmax()
        row = gram.kernel(gram.points[[pivot]], gram.points)[0]
        row = row - features[:rank, pivot] @ features[:rank]
        features[rank] = row / np.sqrt(unexplained[pivot])
        unexplained -= features[rank] ** 2
        unexplained[pivot] = 0
    return None
