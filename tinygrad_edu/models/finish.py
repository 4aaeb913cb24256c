"""Linear solves that take the dual from where pair steps have left it to the optimum."""

from typing import Any

import numpy as np

from .dual import Dual
from .duality import EXACT, Solution, balance, kkt_bias
from .inputs import Array
from .newton import Newton, line_search
from .scaling import centred

STEP_FLOPS = 4e4  # a system of n equations takes as long as n³/STEP_FLOPS pair steps


def exactly(problem: Dual) -> bool:
    """Try to land on the exact optimum; say whether that worked.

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
        too_slow = len(rows) ** 3 > STEP_FLOPS * problem.steps and not problem.is_homework
        if too_slow or not len(rows):
            break
        change, b = _equalise(problem, rows, gradient[rows], -beta.sum())
        if not (np.abs(change) * lengths[rows] ** 2).max() < 1e12:  # all digits would be lost
            break
        unclipped = beta.copy()
        unclipped[rows] += change
        beta = unclipped.clip(low, high)
        outside, gradient = beta != unclipped, problem.gradient_at(beta)
        noise = EXACT + 1e-15 * lengths * (lengths * np.abs(beta)).max()
        restless = np.where(gradient > b, beta < high, beta > low) & (abs(gradient - b) > noise)
        if not (outside | restless).any():
            problem.beta, problem.gradient = beta, gradient
            # A point that is on the margin but not needed keeps a trace of β. Try without.
            traces = free & (beta != 0) & (np.abs(beta) < 1e-7 * np.abs(beta).max())
            if landed or not traces.any():
                return True
            landed, beta, outside = True, np.where(traces, 0, beta), traces
            gradient = problem.gradient_at(beta)
        wrong = np.count_nonzero(outside | (restless & ~free))
        if wrong > 2 * fewest + 2:
            break
        fewest, free = min(fewest, wrong), (free | restless) & ~outside
    return landed


def on_features(problem: Dual, tol: float) -> Solution | None:
    """If a few features reproduce K, solve the linear SVM on them."""
    gram = problem.gram
    if problem.steps < 500 + gram.n:  # a fresh start would cost more than has been spent
        return None
    affordable = int(np.sqrt(STEP_FLOPS / 2 * problem.steps / gram.n))
    last_resort = problem.is_homework and problem.steps > 1000 + 5 * gram.n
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
            lag = problem.times_kernel(direction)
            change, db = _equalise(problem, rows, -lag[rows], -target.sum(), ridge=1 / sigma)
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


def _equalise(
    problem: Dual, rows: Array, gradient: Array, total: float, ridge: float = 0.0
) -> tuple[Array, float]:
    """Solve (K + ridge·I)·change + b = gradient on `rows`, with Σ change = total."""
    n, squares = len(rows), problem.lengths[rows] ** 2
    size = squares.min() or squares.max() or 1.0
    system = np.full((n + 1, n + 1), size)
    system[:n, :n], system[n, n] = problem.gram.block(rows), 0
    system.flat[: -1 : n + 2] += ridge + 1e-11 * (squares + size)  # K may be singular
    try:
        solution = np.linalg.solve(system, np.concatenate([gradient, [size * total]]))
    except np.linalg.LinAlgError:
        return np.full(n, np.nan), 0.0
    change = solution[:n]
    change[np.abs(change).argmax()] += total - change.sum()  # what rounding left over
    return change, size * solution[n]
