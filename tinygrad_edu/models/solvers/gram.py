"""A training set's Gram matrix, in bounded memory."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...tensor.values import Array
from ..kernels import Kernel
from ..scaling import blocks

SMALL = 200  # up to this many points, the whole matrix is cheaper than its rows one by one
FEW = 2000  # up to this many, pair steps choose among all of them
BATCH = 2**22  # the most kernel values computed in one go


class Gram:
    """Computes rows of K on demand, and keeps the latest of them in a ring of fixed size."""

    def __init__(
        self, kernel: Kernel, points: Array, megabytes: float, dense: bool = False
    ) -> None:
        """`dense` says that most rows will be needed."""
        self.kernel, self.points = kernel, points
        self.n = n = len(points)
        dtype = np.float32 if points.dtype == np.float32 else np.float64
        rows = int(megabytes * 2**20 / (np.dtype(dtype).itemsize * n))
        self.capacity = n if n <= SMALL else max(1, min(n, rows))
        self.max_rank = min(n, rows // 6)  # for `factor`, whose result a solver will copy
        self.store: Array = np.empty((self.capacity, n), dtype)  # unused rows take no memory
        self.slot = np.full(n, -1)  # where each row is stored
        self.owner = np.full(self.capacity, -1)  # which row each slot holds
        self.next = 0
        whole = n == self.capacity and (dense or n <= SMALL)
        if whole:
            self._fill()
        self.diagonal = self.store.diagonal() if whole else kernel.diagonal(points)
        self.rows_are_cheap = n == self.capacity and (
            n <= FEW if whole else self.has_cheap_rows(points)
        )

    @staticmethod
    def has_cheap_rows(points: Array) -> bool:
        """Whether it costs little more to compute rows one by one than in batches."""
        return len(points) <= SMALL or (len(points) <= FEW and points.size <= 100_000)

    def row_reader(self) -> Callable[[int], Array]:
        """Return the function from i to K[i], for use when `rows_are_cheap`."""
        if self.slot.min() >= 0:
            return lambda i: self.store[self.slot.item(i)]
        make = self.kernel.row_maker(self.points)

        def row(i: int) -> Any:
            slot = self.slot.item(i)
            if slot >= 0:
                return self.store[slot]
            self.store[self.next] = values = make(i)
            self.slot[i] = self.next
            self.next += 1
            return values

        return row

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

    def factor(self, max_rank: int) -> Array | None:
        """Return features Φ with ΦΦᵀ = K, or None if that takes more than `max_rank` of them.

        This is Cholesky's method, always taking next the point that is explained worst.
        """
        features = np.empty((max_rank, self.n))
        unexplained = self.diagonal.copy()
        noise = 1e-14 * np.abs(self.diagonal) + 1e-300
        for rank in range(max_rank + 1):
            if (unexplained < -1e-6 * self.diagonal.max()).any():
                break  # K is not positive semi-definite, so it has no features
            pivot = np.where(unexplained > noise, unexplained, 0).argmax()
            if unexplained[pivot] <= noise[pivot]:
                return features[:rank].T if rank else np.zeros((self.n, 1))
            if rank < max_rank:
                row = self.kernel(self.points[[pivot]], self.points)[0]
                row = row - features[:rank, pivot] @ features[:rank]
                features[rank] = row / np.sqrt(unexplained[pivot])
                unexplained -= features[rank] ** 2
                unexplained[pivot] = 0
        return None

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
