"""A training set's Gram matrix, in bounded memory."""

import numpy as np

from ..inputs import Array
from ..kernels import Kernel
from ..scaling import blocks

FEW = 2000  # up to this many points, compute all of K and choose pairs among all of them
BATCH = 2**22  # the most kernel values computed in one go


class Gram:
    """Holds all of K if it is small, and otherwise the latest rows that were needed."""

    def __init__(
        self, kernel: Kernel, points: Array, megabytes: float, dense: bool = False
    ) -> None:
        """`dense` says that most rows will be needed."""
        self.kernel, self.points = kernel, points
        self.n = n = len(points)
        dtype = np.float32 if points.dtype == np.float32 else np.float64
        self.cells = int(megabytes * 2**20 / np.dtype(dtype).itemsize)  # the most to hold
        self.capacity = max(1, min(n, self.cells // n))
        self.store: Array = np.empty((self.capacity, n), dtype)  # unused rows take no memory
        self.slot = np.full(n, -1)  # where each row is stored
        self.owner = np.full(self.capacity, -1)  # which row each slot holds
        self.next = 0
        self.is_whole = n == self.capacity and (dense or n <= FEW)
        if self.is_whole:
            self._fill()
        self.diagonal = self.store.diagonal() if self.is_whole else kernel.diagonal(points)

    def block(self, rows: Array) -> Array:
        """Return K[rows][:, rows]."""
        slots = self.slot[rows]
        if slots.min() >= 0:
            return np.asarray(self.store.take(slots[:, None] * self.n + rows), dtype=float)
        block, kept = np.empty((len(rows), len(rows))), slots >= 0
        block[kept] = self.store.take(slots[kept, None] * self.n + rows)
        block[~kept] = self.kernel(self.points[rows[~kept]], self.points[rows])
        return block

    def combine(self, rows: Array, coefficients: Array) -> Array:
        """Return coefficients @ K[rows]."""
        total, coefficients = np.zeros(self.n), coefficients.astype(self.store.dtype)
        slots = self.slot[rows]
        (kept,), (missing,) = (slots >= 0).nonzero(), (slots < 0).nonzero()
        for part in blocks(len(kept), self.n):
            total += coefficients[kept[part]] @ self.store.take(slots[kept[part]], axis=0)
        for part in blocks(len(missing), self.n, BATCH):
            total += coefficients[missing[part]] @ self._fetch(rows[missing[part]])
        return total

    def _fill(self) -> None:
        """Compute one triangle of K, and mirror it."""
        for part in blocks(self.n, 1, cells=max(64, self.n // 16)):
            values = self.kernel(self.points[part], self.points[part.start :])
            self.store[part.start :, part], self.store[part, part.start :] = values.T, values
        self.slot = np.arange(self.n)

    def _fetch(self, rows: Array) -> Array:
        """Compute some rows, and store them over the oldest."""
        values = self.kernel(self.points[rows], self.points)
        rows = rows[: self.capacity]
        slots = (self.next + np.arange(len(rows))) % self.capacity
        evicted = self.owner[slots]
        self.slot[evicted[evicted >= 0]] = -1
        self.slot[rows], self.owner[slots], self.store[slots] = slots, rows, values[: len(rows)]
        self.next += len(rows)
        return values
