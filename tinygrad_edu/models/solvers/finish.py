"""Linear solves that finish the work of the pair steps, and reach the optimum exactly."""

from typing import Any

import numpy as np

from ...tensor.values import Array
from ..scaling import centred
from .dual import Dual
from .duality import EXACT, TINY, Solution, balance, kkt_bias
from .newton import Newton, line_search

SMALL_SYSTEM = 50  # the most equations in a small system
STEP_FLOPS = 4e4  # a system of n equations takes as long as n³/STEP_FLOPS pair steps


def exactly(problem: Dual) -> bool:
    """Try to reach the exact optimum; say whether that worked.

    Once it is known which points are free, the rest is a linear system: their margins are 1,
    and Σβ = 0. If its solution shows that the guess was wrong, correct it and solve again.
    """
    beta, gradient, low, high = problem.beta, problem.gradient, problem.low, problem.high
    free, lengths = problem.free(beta), problem.lengths
    if not free.any():
        return bool(gradient[beta < high].max() <= gradient[beta > low].min())
    fewest: Any = len(beta)
    landed = False
    for _ in range(10):
        (rows,) = free.nonzero()
        too_slow = len(rows) ** 3 > STEP_FLOPS * problem.steps and not problem.must_be_exact
        if too_slow or not len(rows):
            break
        beta = beta.copy()
        beta[rows], free[rows], b = _solve_free(problem, rows, beta, gradient)
        if not (np.abs(beta) * lengths**2).max() < 1e13:  # all digits would be lost
            break
        outside = (beta < low) | (beta > high)
        beta = np.minimum(np.maximum(beta, low), high)
        gradient = problem.gradient_at(beta)
        noise = EXACT + 1e-15 * lengths * (lengths * np.abs(beta)).max()
        violating = np.where(gradient > b, beta < high, beta > low) & (
            abs(gradient - b) > noise
        )
        if not (outside | violating).any():
            problem.beta, problem.gradient = beta, gradient
            # A point that is on the margin but not needed keeps a tiny β. Try without it.
            traces = free & (beta != 0) & (np.abs(beta) < TINY * np.abs(beta).max())
            if landed or not traces.any():
                return True
            landed, beta, outside = True, np.where(traces, 0, beta), traces
            gradient = problem.gradient_at(beta)
        wrong = np.count_nonzero(outside | (violating & ~free))
        if wrong > 2 * fewest + 2 and len(rows) > SMALL_SYSTEM:
            break
        fewest, free = min(fewest, wrong), (free | violating) & ~outside
    return landed


def _solve_free(
    problem: Dual, rows: Array, beta: Array, gradient: Array
) -> tuple[Array, Array, float]:
    """Give `rows` equal gradients b. Returns their β, which of them are still free, and b.

    A small system is cheap to solve again, so it stops at each bound that it meets, and
    leaves that point there. A large one ignores the bounds.
    """
    K, low, high = problem.gram.block(rows), problem.low[rows], problem.high[rows]
    values, gradient, total = beta[rows], gradient[rows], -beta.sum()
    free = np.ones(len(rows), dtype=bool)
    while True:
        (own,) = free.nonzero()
        columns = K.take(own, axis=1) if len(own) < len(K) else K
        change, b = equalise(columns.take(own, axis=0), gradient[own], total)
        bounds = np.where(change > 0, high[own], low[own])
        reach = np.abs(bounds - values[own]) / (np.abs(change) + 1e-100)
        first = reach.argmin()
        if not reach[first] < 1 or len(own) == 1 or len(rows) > SMALL_SYSTEM:
            values[own] += change
            return values, free, b
        change *= reach[first]
        values[own] += change
        gradient, total = gradient - columns @ change, total - change.sum()
        values[own[first]], free[own[first]] = bounds[first], False


def on_features(problem: Dual, tol: float) -> Solution | None:
    """If a few features reproduce K, solve the linear SVM on them."""
    gram = problem.gram
    if problem.steps < 500 + gram.n:  # a fresh start would cost more than has been spent
        return None
    affordable = int(np.sqrt(STEP_FLOPS / 2 * problem.steps / gram.n))
    last_resort = problem.must_be_exact and problem.steps > 1000 + 5 * gram.n
    features = gram.factor(gram.n if last_resort else min(affordable, gram.max_rank))
    if features is None:
        return None
    found = Newton(centred(features)[0], exact=True).solve(problem.y, problem.C, tol / 10)
    before = problem.certify()
    problem.move_to(found.alpha * problem.y)
    problem.check_separable()
    if not exactly(problem) and problem.certify().gap > tol:
        by_newton(problem)
        exactly(problem)
    return min(problem.certify(), before, key=lambda solution: solution.primal)


def by_newton(problem: Dual) -> None:
    """Improve β by the rounds of `newton.py`, with w held as a combination of examples."""
    y, beta, gradient = problem.y, problem.beta, problem.gradient
    free = problem.free(beta)
    if not free.any():
        return
    b = kkt_bias(np.abs(beta), y, problem.C, y - gradient)
    target, sigma, budget = beta, 3 * np.abs(beta[free]).mean(), 30 * STEP_FLOPS * problem.steps
    for _ in range(5):
        pull = target + sigma * (gradient - b)
        for _ in range(30):
            target, free = pull.clip(problem.low, problem.high), problem.free(pull)
            (rows,) = free.nonzero()
            budget -= len(rows) ** 3
            if budget < 0 or not 0 < len(rows) ** 2 <= problem.gram.max_rank * len(y):
                return
            direction = target - beta
            K, lag = problem.gram.block(rows), problem.times_kernel(direction)
            change, db = equalise(K, -lag[rows], -target.sum(), ridge=1 / sigma)
            direction[rows] += change
            shift = lag + problem.gram.combine(rows, change)
            slope, curvature = float(beta @ shift), float(direction @ shift)
            if not curvature >= 0:  # K is not positive semi-definite
                return
            t = line_search(y * pull, problem.C, sigma, y * (shift + db), slope, curvature)
            beta, gradient, b = beta + t * direction, gradient - t * shift, b + t * db
            pull = pull - t * sigma * (shift + db)
            if abs(t - 1) < 1e-3:
                break
        target, sigma = pull.clip(problem.low, problem.high), 5 * sigma
    before, reached = (problem.beta, problem.gradient), problem.objective()
    problem.move_to(y * balance(np.abs(target), y, problem.C))
    if not problem.objective() > reached:
        problem.beta, problem.gradient = before


def equalise(
    K: Array, gradient: Array, total: Array | float, ridge: Array | float = 0.0
) -> tuple[Array, Any]:
    """Solve (K + ridge·I)·change + b = gradient with Σ change = total. Returns change and b.

    A leading axis on every argument holds separate systems.
    """
    n, squares = K.shape[-1], np.abs(K.diagonal(0, -2, -1))
    size = squares.min() or squares.max() or 1.0
    system = np.full((*K.shape[:-2], n + 1, n + 1), size)
    system[..., :n, :n], system[..., n, n] = K, 0
    diagonal = np.einsum("...ii->...i", system)[..., :n]
    diagonal += ridge + 1e-11 * (squares + size)  # K may be singular
    right = np.empty(system.shape[:-1])
    right[..., :n], right[..., n] = gradient, size * total
    try:
        solution = np.linalg.solve(system, right[..., None])[..., 0]
    except np.linalg.LinAlgError:
        solution = np.full_like(right, np.nan)
    change = solution[..., :n]
    largest = np.arange(n) == np.abs(change).argmax(axis=-1, keepdims=True)
    change += largest * (total - change.sum(axis=-1))[..., None]  # what rounding left over
    return change, size * solution[..., n]
