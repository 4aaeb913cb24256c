"""Set up the kernel SVM's machines for `smo.py`, in the way that suits their number and size.

On a small problem, a NumPy call costs more than its arithmetic. So many small machines share
one Gram matrix, and take their first pair steps together.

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
from . import smo
from .dual import CHEAP, FEW, Dual, Gram, Part
from .duality import ALWAYS_EXACT, Solution, Task

ROUGH = 0.1  # how closely the float32 stage meets the KKT conditions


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
    order = np.argsort(groups, kind="stable")
    K, places = Gram(kernel, X[order], megabytes, dense=True).store, np.argsort(order)
    for part in blocks(len(tasks), size, cells=2**15):
        problems = [Dual(Part(K, places[task.rows]), task.y, task.C) for task in tasks[part]]
        step_together(K, problems, max_iter)
        for problem in problems:
            yield smo.solve(problem, tol, max_iter)


def step_together(K: Array, problems: list[Any], max_iter: int) -> None:
    """Take the pair steps of all these machines at once, until most are near their optimum."""
    shape = len(problems), max(len(problem.y) for problem in problems)
    rows, (beta, gradient, low, high) = np.zeros(shape, int), np.zeros((4, *shape))
    for k, problem in enumerate(problems):  # a short row ends in points that cannot move
        own = k, slice(len(problem.y))
        rows[own], gradient[own] = problem.gram.rows, problem.y
        low[own], high[own] = problem.low, problem.high
        problem.beta, problem.gradient = beta[own], gradient[own]

    def row(i: Array) -> Array:
        return K.take(rows.take(i) * len(K) + rows)

    stepping = smo.pair_steps(beta, gradient, low, high, K.diagonal()[rows], row)
    for steps, slopes in enumerate(stepping, start=1):
        is_near = steps % 8 == 0 and np.mean(slopes.max(axis=1) > 0.01) < 0.5
        if is_near or steps in (100 + shape[1], max_iter):
            break
    for problem in problems:
        problem.steps = steps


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
