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

MOST_FREE = 768  # the most free points in a working set
FAR = 1e100  # beyond any gradient


def pair_steps(
    beta: Array, gradient: Array, low: Array, high: Array, diagonal: Array, row: Any
) -> Iterator[Array]:
    """Take steps in place until the caller stops. After each, yield the slopes that it saw.

    The arrays are vectors, and `row(i)` returns K[i]. Or they have a row for each of several
    machines, which all step at once: then i is a column of positions in the flattened arrays.
    """
    halves, firsts = diagonal / 2, np.arange(0, beta.size, beta.shape[-1])[:, None]
    floor, many = 1e-15 * abs(halves) + 1e-100, beta.ndim == 2

    def row_and_distances(i: Any) -> tuple[Array, Array]:
        """A pair's curvature is its squared distance in feature space, here halved."""
        Ki = row(i)
        return Ki, np.sqrt(np.maximum(halves - Ki + at(halves, i), floor))

    # `at(array, i)` is the value at position i. With several machines, each result is a column.
    at: Any = np.ndarray.take if many else np.ndarray.item
    argmax: Any = (lambda a: firsts + a.argmax(1, keepdims=True)) if many else np.ndarray.argmax
    # For one machine, Python's own numbers are faster, and the distances can be kept.
    least, most = (np.minimum, np.maximum) if many else (min, max)
    look_up = row_and_distances if many else cache(row_and_distances)
    # Adding these takes a point that is at its bound out of the choice.
    full, empty = -FAR * (beta >= high), FAR * (beta <= low)
    betas, fulls, empties = beta.ravel(), full.ravel(), empty.ravel()
    while True:
        i = argmax(gradient + full)
        slopes = at(gradient, i) - (gradient + empty)
        # A step gains slope²/curvature, so the best partner has the largest slope/distance.
        Ki, distances = look_up(i)
        j = argmax(slopes / distances)
        beta_i, beta_j, top, bottom = at(beta, i), at(beta, j), at(high, i), at(low, j)
        room, stock = top - beta_i, beta_j - bottom
        amount = least(most(at(slopes, j), 0) / (2 * at(distances, j) ** 2), least(room, stock))
        betas[i], betas[j] = least(beta_i + amount, top), most(beta_j - amount, bottom)
        fulls[j] *= amount == 0  # any step takes these two off their bounds
        empties[i] *= amount == 0
        fulls[i], empties[j] = -FAR * (amount == room), FAR * (amount == stock)
        gradient -= amount * (Ki - row(j))
        yield slopes


def solve(problem: Dual, tol: float, max_iter: int) -> Solution:
    """Take pair steps to ever finer tolerances, and try to finish exactly after each."""
    n = len(problem.y)
    max_iter = max_iter or problem.steps + 200_000 + 200 * n
    # Pair steps are slow when K is nearly singular, but linear solves are not.
    patience, tolerance = problem.steps + 100 + n // 3, 0.03
    while tolerance > 1e-14:
        is_met = ascend(problem, tolerance, min(patience, max_iter))
        if (problem.steps >= max_iter and not is_met) or finish.exactly(problem):
            break
        if is_met and tolerance < 0.01 and n > ALWAYS_EXACT and problem.certify().gap <= tol:
            break
        if is_met:
            tolerance = min(tolerance / 10, 1e-3)
        else:
            patience = 2 * problem.steps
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
            problem.steps += 1
            if problem.steps >= last or (problem.steps % 4 == 0 and slopes.max() <= goal):
                break
        problem.move_to(beta, np.arange(len(problem.y))[rows])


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
