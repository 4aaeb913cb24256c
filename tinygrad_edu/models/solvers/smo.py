"""The kernel SVM's dual by sequential minimal optimisation (SMO).

Moving an amount from one β to another keeps Σβ = 0, and raises the objective while the
receiver's gradient is larger than the giver's. `kernel_svm.smo` is the plain form. This one
chooses better pairs, and computes only the rows of K that it needs.
"""

from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np

from ...tensor.values import Array
from . import finish
from .dual import Dual
from .duality import ALWAYS_EXACT, Solution

TOLERANCES = [0.01, *(10.0**-k for k in range(3, 14))]
MOST_FREE = 768  # the most free points in a working set
FAR = np.float64(1e100)  # beyond any gradient


def pair_steps(
    beta: Array, gradient: Array, low: Array, high: Array, diagonal: Array, row: Any
) -> Iterator[Array]:
    """Take steps in place until the caller stops. Before each, yield the givers' slopes.

    The arrays are vectors, or have a column for each of several machines, which then all
    step at once. `row(i)` returns K[i], and `row(i, machines)` such a column for each.
    """
    machines, halves = tuple(np.indices(beta.shape[1:])), diagonal / 2

    def row_and_distances(*i: Any) -> tuple[Array, Array]:
        """A pair's curvature is its squared distance in feature space, here halved."""
        Ki, floor = row(*i), 1e-15 * abs(halves[i]) + 1e-100
        return Ki, np.sqrt(np.maximum(halves - Ki + halves[i], floor))

    # For one machine, Python's min and max are faster, and the distances can be kept.
    tools: Any = np.minimum, np.maximum, row_and_distances
    least, most, look_up = tools if machines else (min, max, cache(row_and_distances))
    # Adding these takes a point that is at its bound out of the choice.
    full, empty = -FAR * (beta >= high), FAR * (beta <= low)
    while True:
        i = ((gradient + full).argmax(0), *machines)
        slopes = gradient[i] - (gradient + empty)
        yield slopes
        # A step gains slope²/curvature, so the best partner has the largest slope/distance.
        Ki, distances = look_up(*i)
        j = ((slopes / distances).argmax(0), *machines)
        room, stock = high[i] - beta[i], beta[j] - low[j]
        amount = least(most(slopes[j], 0) / (2 * distances[j] ** 2), least(room, stock))
        beta[i], beta[j] = least(beta[i] + amount, high[i]), most(beta[j] - amount, low[j])
        full[j], empty[i] = 0, 0
        full[i], empty[j] = -FAR * (amount == room), FAR * (amount == stock)
        gradient -= amount * (Ki - row(*j))


def solve(problem: Dual, tol: float, max_iter: int) -> Solution:
    """Take pair steps to ever finer tolerances, and try to finish exactly after each."""
    n = len(problem.y)
    max_iter = max_iter or problem.steps + 200_000 + 200 * n
    patience = problem.steps + 500 + 2 * n
    for tolerance in TOLERANCES:
        while not ascend(problem, tolerance, min(patience, max_iter)):
            if problem.steps >= max_iter:
                return problem.certify()
            # Pair steps are slow when K is nearly singular, but Newton's method is not.
            if not finish.exactly(problem) and (solution := finish.on_features(problem, tol)):
                return solution
            patience = 2 * problem.steps
        if finish.exactly(problem) or (tolerance <= 1e-3 and n > ALWAYS_EXACT):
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
        rows: Any = slice(None)  # this gives views, so the steps change the problem itself
        if gram.row:
            row, goal, last = gram.row, tolerance, max_steps
        else:  # work on copies of a few points, then update all the gradients in one product
            rows = _working_set(receivers, givers, problem.steps)
            row, goal = gram.block(rows).__getitem__, max(tolerance, steepest / 20)
            last = min(max_steps, problem.steps + 4 * len(rows))
        beta, gradient = problem.beta[rows], problem.gradient[rows]
        low, high = problem.low[rows], problem.high[rows]
        for slopes in pair_steps(beta, gradient, low, high, gram.diagonal[rows], row):
            if slopes[slopes.argmax()] <= goal or problem.steps >= last:
                break
            problem.steps += 1
        problem.move_to(beta, rows)


def _working_set(receivers: Array, givers: Array, steps: int) -> Array:
    """The points that violate the KKT conditions most, and some of the free points."""
    count = min(192, 16 + len(givers) // 32, len(givers) - 1)
    up = np.argpartition(-receivers, count)[:count]
    down = np.argpartition(givers, count)[:count]
    middle = (receivers.max() + givers.min()) / 2
    up, down = up[receivers[up] >= middle], down[givers[down] <= middle]
    free = np.flatnonzero(receivers == givers)
    stride = 1 + len(free) // (MOST_FREE if steps > len(givers) else count)
    return np.unique(np.concatenate([free[steps % stride :: stride], up, down]))
