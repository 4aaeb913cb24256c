"""The kernel SVM's dual by sequential minimal optimisation (SMO).

Moving an amount from one β to another keeps Σβ = 0, and raises the objective while the
receiver's gradient is larger than the giver's. `kernel_svm.smo` is the plain form. This one
chooses better pairs, and computes only the rows of K that it needs.
"""

from collections.abc import Callable

import numpy as np

from ...tensor.values import Array
from . import finish
from .dual import Dual
from .duality import Solution
from .gram import FEW

TOLERANCES = [0.03, *(10.0**-k for k in range(3, 14))]
MOST_FREE = 768  # the most free points in a working set


def solve(problem: Dual, tol: float, max_iter: int | None) -> Solution:
    """Take pair steps to ever finer tolerances, and try to finish exactly after each."""
    n = len(problem.y)
    max_iter = max_iter or problem.steps + 200_000 + 200 * n
    patience = problem.head_start + 100 + (3 * n if problem.head_start or n > FEW else n)
    for tolerance in TOLERANCES:
        while not ascend(problem, tolerance, min(patience, max_iter)):
            if problem.steps >= max_iter:
                return problem.certify()
            # Pair steps are slow when K is nearly singular, but Newton's method is not.
            if solution := finish.on_features(problem, tol):
                return solution
            finish.by_newton(problem)
            patience = 2 * problem.steps + 100
        if finish.exactly(problem) or (tolerance <= 1e-3 and not problem.must_be_exact):
            solution = problem.certify()
            if solution.gap <= tol:
                return solution
    return problem.certify()


def ascend(problem: Dual, tolerance: float, max_steps: int) -> bool:
    """Take pair steps until none has a slope above `tolerance`; say whether that was met."""
    gram = problem.gram
    while True:
        receivers = np.where(problem.beta < problem.high, problem.gradient, -np.inf)
        givers = np.where(problem.beta > problem.low, problem.gradient, np.inf)
        steepest = receivers.max() - givers.min()
        if steepest <= tolerance or problem.steps >= max_steps:
            return bool(steepest <= tolerance)
        if gram.rows_are_cheap:
            problem.beta, problem.gradient = pair_steps(
                problem, np.arange(gram.n), gram.row_reader(), tolerance, max_steps
            )
        else:  # work on a few points, then update all the gradients in one product
            rows, beta = _working_set(problem, receivers, givers), problem.beta.copy()
            limits = (
                max(tolerance, steepest / 100),
                min(max_steps, problem.steps + 4 * len(rows)),
            )
            beta[rows], _ = pair_steps(problem, rows, gram.block(rows).__getitem__, *limits)
            problem.move_to(beta)
        problem.check_separable()


def pair_steps(
    problem: Dual, rows: Array, row: Callable[[int], Array], tolerance: float, max_steps: int
) -> tuple[Array, Array]:
    """The inner loop over `rows`, whose K[i] is `row(i)`. Returns their β and gradient."""
    beta, low, high = problem.beta[rows], problem.low[rows], problem.high[rows]
    gradient, halves = problem.gradient[rows], problem.gram.diagonal[rows] / 2
    # Adding an infinity takes a point that is at its bound out of the choice.
    full, empty = np.where(beta < high, 0, -np.inf), np.where(beta > low, 0, np.inf)
    distances: dict[int, Array] = {}
    while problem.steps < max_steps:
        problem.steps += 1
        i = int((gradient + full).argmax())
        Ki, slopes = row(i), gradient.item(i) - (gradient + empty)
        # A pair's curvature is its squared distance in feature space, here halved. A step
        # gains slope²/curvature, so the best partner has the largest slope/distance.
        if i not in distances:
            floor = 1e-15 * (abs(halves.item(i)) or problem.size)
            distances[i] = np.sqrt(np.maximum(halves - Ki + halves.item(i), floor))
        j = int((slopes / distances[i]).argmax())
        slope = slopes.item(j)
        if slope <= tolerance and slopes.item(slopes.argmax()) <= tolerance:
            break
        room, stock = high.item(i) - beta.item(i), beta.item(j) - low.item(j)
        amount = min(slope / (2 * distances[i].item(j) ** 2), room, stock)
        beta[i] = high.item(i) if amount == room else beta.item(i) + amount
        beta[j] = low.item(j) if amount == stock else beta.item(j) - amount
        full[i], empty[i] = (-np.inf if amount == room else 0.0), 0.0
        full[j], empty[j] = 0.0, (np.inf if amount == stock else 0.0)
        gradient -= amount * (Ki - row(j))
    return beta, gradient


def _working_set(problem: Dual, receivers: Array, givers: Array) -> Array:
    """The points that violate the KKT conditions most, and some of the free points."""
    count = min(192, 16 + len(givers) // 32, len(givers) - 1)
    up, down = (
        np.argpartition(-receivers, count)[:count],
        np.argpartition(givers, count)[:count],
    )
    middle = (receivers.max() + givers.min()) / 2
    up, down = up[receivers[up] >= middle], down[givers[down] <= middle]
    free = np.flatnonzero(receivers == givers)
    stride = 1 + len(free) // (MOST_FREE if problem.steps > len(givers) else count)
    return np.unique(np.concatenate([free[problem.steps % stride :: stride], up, down]))
