"""Set up the kernel SVM's machines for `smo.py`, in the way that suits their number and size.

On a small problem, a NumPy call costs more than its arithmetic. So many small machines share
one Gram matrix, and take their pair steps together.

On a large problem, kernel values take the time. An example beyond the margin adds nothing to
either objective, and float32 can show that it is beyond, at a third of the cost. Only the
other examples need float64.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ...tensor.values import Array
from ..kernels import RBF, Kernel
from ..scaling import blocks
from . import finish, smo
from .dual import CHEAP, FEW, Dual, Gram, Part
from .duality import ALWAYS_EXACT, EXACT, Solution, Task

ROUGH = 0.1  # how closely the float32 stage meets the KKT conditions
RUN = 8  # this many neighbours in a row of K are read almost as fast as one


def solve_all(
    kernel: Kernel, X: Array, tasks: list[Task], tol: float, max_iter: int, megabytes: float
) -> Iterator[Solution]:
    """Yield each task's solution. X holds the kernel's points."""
    (n, width), size = X.shape, max(len(task.y) for task in tasks)
    # The more features, the more is saved by sharing the kernel values.
    if len(tasks) < 10 or size > 800 + width / 2 or 16 * n**2 > megabytes * 2**20:
        for task in tasks:
            own = X if len(task.rows) == n else X[task.rows]
            yield solve_one(kernel, own, task, tol, max_iter, megabytes)
        return
    # With each class's rows together, a machine's values are read from K much faster.
    groups = np.zeros(n)
    for k, task in enumerate(tasks):
        groups[task.rows] = 2 * k + (task.y > 0)
    order = np.resize(np.argsort(groups, kind="stable"), n + -n % RUN)  # fill the last run
    K, places = Gram(kernel, X[order], megabytes, dense=True).store, np.argsort(order[:n])
    limit = min(100 + size, max_iter or 100 + size)
    for part in blocks(len(tasks), size, cells=2**15):
        left = problems = [Dual(Part(K, places[t.rows]), t.y, t.C) for t in tasks[part]]
        for _ in range(3):
            if len(left) >= 8 and left[0].steps < limit:
                left = solve_together(K, left, limit)
        for problem in problems:
            yield smo.solve(problem, tol, max_iter) if problem in left else problem.certify()


def solve_together(K: Array, problems: list[Any], max_steps: int) -> list[Dual]:
    """Step until most are near their optimum, and try to finish. Return the unfinished."""
    # A machine reads whole runs of K's columns. Other machines' points in them cannot move.
    needed = [np.bincount(problem.gram.rows // RUN).nonzero()[0] for problem in problems]
    columns = np.arange(max(map(len, needed)))
    runs = np.array([own.take(columns, mode="clip") for own in needed])  # repeats the last
    rows = (runs[:, :, None] * RUN + np.arange(RUN)).reshape(len(runs), -1)
    cells, (beta, gradient, low, high) = [], np.zeros((4, *rows.shape))
    for k, problem in enumerate(problems):
        cells.append(own := rows[k, : RUN * len(needed[k])].searchsorted(problem.gram.rows))
        beta[k][own], gradient[k][own] = problem.beta, problem.gradient
        low[k][own], high[k][own] = problem.low, problem.high

    def row(i: Array, machines: Any = slice(None)) -> Array:
        wanted = rows.take(i) * (len(K) // RUN) + runs[machines]
        return K.reshape(-1, RUN).take(wanted, axis=0).reshape(len(i), -1)

    stepping = smo.pair_steps(beta, gradient, low, high, K.diagonal()[rows], row)
    for steps, slopes in enumerate(stepping, start=problems[0].steps + 1):
        if steps == max_steps or (steps % 8 == 0 and np.mean(slopes.max(axis=1) > 0.01) < 0.5):
            break
    is_exact = finish_together(beta, gradient, low, high, row)
    for k, (problem, own) in enumerate(zip(problems, cells, strict=True)):
        problem.beta, problem.gradient, problem.steps = beta[k][own], gradient[k][own], steps
    return [problems[k] for k in np.flatnonzero(~is_exact)]


def finish_together(beta: Array, gradient: Array, low: Array, high: Array, row: Any) -> Array:
    """A quick form of `finish.exactly`, which marks the machines for which it was enough.

    A point that passes a bound is put back on it, and the next round restores Σβ = 0.
    So the work is done on copies, which are kept only if they reach the optimum.
    """
    new, slopes = beta.copy(), gradient.copy()
    for rounds_left in reversed(range(7)):
        up, down = np.where(new < high, slopes, -np.inf), np.where(new > low, slopes, np.inf)
        steepest, excess, alpha = up.max(axis=1) - down.min(axis=1), new.sum(axis=1), abs(new)
        free, is_balanced = up == down, abs(excess) <= 1e-14 * alpha.sum(axis=1)
        is_exact = is_balanced & (steepest <= EXACT)
        (busy,) = (~is_exact & (steepest < 10) & free.any(axis=1)).nonzero()
        if not (rounds_left and len(busy)):
            break
        b = np.take_along_axis(slopes, free.argmax(axis=1, keepdims=True), axis=1)
        free |= ((up > b) | (down < b)) & is_balanced[:, None]  # these violate KKT
        for k in busy.tolist():
            (own,) = free[k].nonzero()
            K, old = row(k * beta.shape[1] + own[:, None], k), new[k][own]
            _, change = finish.equalise(K.take(own, 1), slopes[k][own] - b[k, 0], excess[k], 0)
            new[k][own] = np.minimum(np.maximum(old + change, low[k][own]), high[k][own])
            slopes[k] -= (new[k][own] - old) @ K
    # Refuse a point that is very near a bound, and a fall of the objective (K is indefinite).
    is_exact &= ~(free & (np.minimum(new - low, high - new) < 1e-7 * alpha.max())).any(axis=1)
    is_exact &= np.vecdot(new - beta, slopes + gradient) >= -EXACT * alpha.sum(axis=1)
    beta[is_exact], gradient[is_exact] = new[is_exact], slopes[is_exact]
    return is_exact


def solve_one(
    kernel: Kernel, X: Array, task: Task, tol: float, max_iter: int, megabytes: float
) -> Solution:
    """Solve one dual, on large data without the examples that are sure not to matter."""
    (n, width), y, C = X.shape, task.y, task.C
    # A generous bound on the error of a float32 value of the RBF kernel.
    error = 5e-7 * (1 - 2 * X[:, -1].min()) if isinstance(kernel, RBF) else np.inf
    dense = n <= 200 or (width > 100 and n <= max(ALWAYS_EXACT, width / 2))  # compute all of K
    if dense or (n <= FEW and X.size <= CHEAP) or error * C.sum() > 1:
        return smo.solve(Dual(Gram(kernel, X, megabytes, dense), y, C), tol, max_iter)

    rough = Dual(Gram(kernel, X.astype(np.float32), 0.75 * megabytes), y, C)
    smo.ascend(rough, ROUGH, max_steps=min(3 * n, max_iter or 3 * n))
    margins, chosen = rough.certify().margins, rough.beta != 0
    while True:
        chosen |= margins < 1 + ROUGH / 2 + error * np.abs(rough.beta).sum()
        gram = Gram(kernel, X[chosen], 0.25 * megabytes, dense=True)
        fine = Dual(gram, y[chosen], C[chosen], rough.steps)
        fine.move_to(rough.beta[chosen], np.arange(len(fine.y)))
        solution = smo.solve(fine, tol, max_iter)

        rough.move_to(solution.alpha * fine.y, np.flatnonzero(chosen))
        margins = y * (y - rough.gradient + solution.b)
        if (margins[~chosen] > 1 + error * solution.alpha.sum()).all():
            margins[chosen] = solution.margins
            return solution._replace(alpha=np.abs(rough.beta), margins=margins)
        rough.steps = solution.n_iter
