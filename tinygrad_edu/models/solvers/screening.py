"""On large data, find out in float32 which examples matter, and solve for those in float64.

An example beyond the margin adds nothing to either objective. So its score need only be
good enough to show that it is beyond, and float32 gives that at a third of the cost.
"""

import numpy as np

from ...tensor.values import Array
from ..kernels import RBF, Kernel
from . import smo
from .dual import Dual, Gram, has_cheap_rows
from .duality import ALWAYS_EXACT, Solution, Task

ROUGH = 0.1  # how closely the float32 stage meets the KKT conditions


def solve(
    kernel: Kernel, points: Array, task: Task, tol: float, max_iter: int, megabytes: float
) -> Solution:
    """Solve the dual, on large data without the examples that are sure not to matter."""
    (n, width), y, C = points.shape, task.y, task.C
    # A generous bound on the error of a float32 value of the RBF kernel.
    error = 5e-7 * (1 - 2 * points[:, -1].min()) if isinstance(kernel, RBF) else np.inf
    is_small = n <= max(ALWAYS_EXACT, width / 2)
    if is_small or has_cheap_rows(points) or error * C.sum() > 1:
        gram = Gram(kernel, points, megabytes, dense=is_small and width > 100)
        return smo.solve(Dual(gram, y, C), tol, max_iter)

    rough = Dual(Gram(kernel, points.astype(np.float32), 0.75 * megabytes), y, C)
    smo.ascend(rough, ROUGH, max_steps=min(3 * n, max_iter or 3 * n))
    margins, chosen = rough.certify().margins, rough.beta != 0
    while True:
        chosen |= margins < 1 + ROUGH / 2 + error * np.abs(rough.beta).sum()
        gram = Gram(kernel, points[chosen], 0.25 * megabytes, dense=True)
        fine = Dual(gram, y[chosen], C[chosen], steps=rough.steps)
        fine.move_to(rough.beta[chosen])
        solution = smo.solve(fine, tol, max_iter)

        alpha = np.zeros(n)
        alpha[chosen] = solution.alpha
        rough.move_to(alpha * y)
        margins = y * (y - rough.gradient + solution.b)
        if (margins[~chosen] > 1 + error * alpha.sum()).all():
            margins[chosen] = solution.margins
            return solution._replace(alpha=alpha, margins=margins)
        rough.steps = solution.n_iter
