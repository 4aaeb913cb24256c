"""The kernel SVM's dual problem, with its Gram matrix K in bounded memory.

In terms of β = α·y, the task is to maximise y·β − ½βᵀKβ, with Σβ = 0 and each β between
`low` and `high`. The gradient is y − Kβ. At the optimum it equals the bias b for every free
point, that is, one strictly between its bounds.
"""

from functools import cache
from typing import Any

import numpy as np

from ...tensor.values import Array
from ..errors import NotSeparableError
from ..kernels import LARGE_BLOCK, Kernel
from ..scaling import blocks
from .duality import Solution, certify_kernel

FEW = 2000  # up to this many points, pair steps can choose among all of them
CHEAP = 100_000  # up to this many numbers in the points, a single row of K is cheap


class Gram:
    """Computes rows of K on demand, and keeps them until its memory is full."""

    def __init__(
        self, kernel: Kernel, points: Array, megabytes: float, dense: bool = False
    ) -> None:
        """`dense` says that most rows will be needed."""
        self.kernel, self.points, n = kernel, points, len(points)
        self.capacity = max(1, int(megabytes * 2**20 / (points.itemsize * n)))  # in rows
        dtype = np.float32 if points.dtype == np.float32 else np.float64
        self.store: Array = np.empty((min(n, self.capacity), n), dtype)
        self.slot, self.used = np.full(n, -1), 0  # where each row is, and how many there are
        if dense and n <= self.capacity:
            for part in blocks(n, 1, cells=max(64, n // 16)):  # one triangle, mirrored
                values = kernel(points[part], points[part.start :])
                self.store[part.start :, part] = values.T
                self.store[part, part.start :] = values
            self.slot, self.used = np.arange(n), n
        self.diagonal = self.store.diagonal() if self.used else kernel.diagonal(points)
        self.row: Any = None  # from i to K[i], if pair steps can choose among all the points
        if n <= min(FEW, self.capacity) and (dense or points.size <= CHEAP):
            self.row = self.store.__getitem__ if dense else cache(kernel.row_maker(points))

    def block(self, rows: Array) -> Array:
        """Return K[rows][:, rows]."""
        slots = self.slot[rows]
        block = self.store.take(slots[:, None] * len(self.slot) + rows)
        if (missing := slots < 0).any():
            block[missing] = self.kernel(self.points[rows[missing]], self.points[rows])
        return block.astype(float, copy=False)

    def combine(self, rows: Array, coefficients: Array) -> Array:
        """Return coefficients @ K[rows]."""
        n, coefficients = len(self.slot), coefficients.astype(self.store.dtype)
        total, slots = np.zeros(n), self.slot[rows]
        (kept,), (missing,) = (slots >= 0).nonzero(), (slots < 0).nonzero()
        for part in blocks(len(kept), n):
            total += coefficients[kept[part]] @ self.store.take(slots[kept[part]], axis=0)
        for part in blocks(len(missing), n, min(LARGE_BLOCK, self.store.size)):
            new = rows[missing[part]]
            if self.used + len(new) > len(self.store):
                self.slot[:], self.used = -1, 0
            values = self.kernel(self.points[new], self.points)
            self.store[self.used : self.used + len(new)] = values
            self.slot[new], self.used = self.used + np.arange(len(new)), self.used + len(new)
            total += coefficients[missing[part]] @ values
        return total


class Part(Gram):
    """The Gram matrix of some of the points, read from the matrix K of them all."""

    def __init__(self, K: Array, rows: Array) -> None:
        self.K, self.rows, self.diagonal = K, rows, K.diagonal()[rows]
        self.row = lambda i: K[rows[i]].take(rows)

    def block(self, rows: Array) -> Array:
        return self.K.take(self.rows[rows, None] * len(self.K) + self.rows[rows])

    def combine(self, rows: Array, coefficients: Array) -> Array:
        return coefficients @ self.K.take(self.rows[rows, None] * len(self.K) + self.rows)


class Dual:
    """A feasible β and the gradient there."""

    def __init__(self, gram: Gram, y: Array, C: Array, steps: int = 0) -> None:
        self.gram, self.y, self.C, self.steps = gram, y, C, steps
        self.low, self.high = np.minimum(y * C, 0), np.maximum(y * C, 0)
        self.beta, self.gradient = np.zeros(len(y)), y.copy()
        self.lengths = np.sqrt(np.abs(gram.diagonal))  # of the points, in feature space

    def move_to(self, values: Array, rows: Array) -> None:
        """Give these rows of β other feasible values."""
        change, self.beta[rows] = values - self.beta[rows], values
        (moved,) = change.nonzero()
        self.gradient -= self.gram.combine(rows[moved], change[moved])
        # The dual never exceeds ½‖w‖², so a huge value proves that the margin is nearly 0.
        if self.C[0] == np.inf:
            objective = self.beta @ (self.y + self.gradient) / 2
            if objective * np.median(self.lengths) ** 2 > 5e13:
                raise NotSeparableError

    def certify(self) -> Solution:
        """Return the solution as it stands, with its duality gap."""
        return certify_kernel(self.y, self.C, self.beta, self.y - self.gradient, self.steps)
