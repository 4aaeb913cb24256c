"""Many small kernel SVMs, one for each pair of classes, take their first pair steps together.

On a small problem, a NumPy call costs more than its arithmetic. So here the machines share
one Gram matrix, and one call serves them all. Each is then finished on its own.
"""

from collections.abc import Iterator

import numpy as np

from ...tensor.values import Array
from ..kernels import Kernel, Precomputed
from ..scaling import blocks
from . import smo
from .dual import Dual, Gram
from .duality import Solution, Task

TOLERANCE = 0.01  # the steps end when most machines have no slope above this


def pays(points: Array, tasks: list[Task], megabytes: float) -> bool:
    """Whether the machines are many and small, and K fits into half the `megabytes`."""
    # The more features, the more is saved by sharing the kernel values.
    small = max(len(task.y) for task in tasks) <= 800 + points.shape[1] / 2
    return len(tasks) >= 10 and small and 16 * len(points) ** 2 <= megabytes * 2**20


def solve(
    kernel: Kernel, X: Array, tasks: list[Task], tol: float, max_iter: int, megabytes: float
) -> Iterator[Solution]:
    """Yield each task's solution. X holds the kernel's points."""
    whole = Precomputed(Gram(kernel, X, megabytes, dense=True).store)
    size = max(len(task.y) for task in tasks)
    max_steps = min(100 + size, max_iter or 100 + size)
    for part in blocks(len(tasks), size, cells=2**14):
        beta, gradient, steps = _step_together(whole.gram, tasks[part], max_steps)
        for k, task in enumerate(tasks[part]):
            gram = Gram(whole, task.rows[:, None], megabytes / 2)
            problem, own = Dual(gram, task.y, task.C, steps), slice(len(task.y))
            problem.beta, problem.gradient = beta[own, k], gradient[own, k]
            yield smo.solve(problem, tol, max_iter)


def _step_together(K: Array, tasks: list[Task], max_steps: int) -> tuple[Array, Array, int]:
    """Return β and the gradient, with a column for each task, and the number of steps."""
    shape = max(len(task.y) for task in tasks), len(tasks)
    rows, y, C, beta = (np.zeros(shape, kind, "F") for kind in (int, float, float, float))
    for k, task in enumerate(tasks):  # a short column ends in points with C = 0
        own = slice(len(task.y))
        rows[own, k], y[own, k], C[own, k] = task.rows, task.y, task.C

    def row(i: Array, machines: Array) -> Array:
        return K.take((rows[i, machines] * len(K) + rows).T).T

    gradient, bounds = y.copy("F"), (np.minimum(y * C, 0), np.maximum(y * C, 0))
    stepping = smo.pair_steps(beta, gradient, *bounds, K.diagonal()[rows], row)
    for steps, slopes in enumerate(stepping):
        if steps == max_steps or (steps % 8 == 0 and np.mean(slopes.max(0) > TOLERANCE) < 0.25):
            break
    return beta, gradient, steps
