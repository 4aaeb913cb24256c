"""A training set's Gram matrix, in bounded memory."""

import numpy as np

from .inputs import Array
from .kernels import Kernel
from .scaling import blocks

SMALL = 320  # up to this many points, the whole matrix is cheaper than its rows one by one
BATCH = 2**22  # the most kernel values computed in one go


class Gram:
    """Computes rows of K on demand, and keeps the latest of them in a ring of fixed size."""

    def __init__(self, kernel: Kernel, points: Array, megabytes: float) -> None:
        self.kernel, self.points = kernel, points
        n, width = points.shape
        self.n = n
        rows = int(megabytes * 2**20 / (8 * n))
        self.capacity, self.max_rank = max(1, min(n, rows)), min(n, rows // 6)
        if n <= SMALL or (n <= width and n == self.capacity):
            self.store, self.slot, self.capacity = kernel(points, points), np.arange(n), n
            self.diagonal, self.rows_are_cheap = self.store.diagonal(), True
        else:
            self.store = np.empty((self.capacity, n))  # memory is taken only as rows arrive
            self.slot = np.full(n, -1)  # where each row is stored
            self.diagonal = kernel.diagonal(points)
            self.rows_are_cheap = n == self.capacity and n <= 2000 and n * width <= 100_000
        self.owner = np.full(self.capacity, -1)  # which row each slot holds
        self.next = 0

    def row(self, i: int) -> Array:
        """Return K[i]. This is for the case that `rows_are_cheap`, where all of them fit."""
        slot = self.slot.item(i)
        if slot < 0:
            slot = self.slot[i] = self.next
            self.store[slot] = self.kernel(self.points[i : i + 1], self.points)
            self.next += 1
        row: Array = self.store[slot]
        return row

    def block(self, rows: Array) -> Array:
        """Return K[rows][:, rows]."""
        slots = self.slot[rows]
        if slots.min() >= 0:
            return self.store.take(slots[:, None] * self.n + rows)
        block, kept = np.empty((len(rows), len(rows))), slots >= 0
        block[kept] = self.store.take(slots[kept, None] * self.n + rows)
        block[~kept] = self.kernel(self.points[rows[~kept]], self.points[rows])
        return block

    def combine(self, rows: Array, coefficients: Array) -> Array:
        """Return coefficients @ K[rows]."""
        total = np.zeros(self.n)
        slots = self.slot[rows]
        (kept,), (missing,) = (slots >= 0).nonzero(), (slots < 0).nonzero()
        for part in blocks(len(kept), self.n):
            total += coefficients[kept[part]] @ self.store.take(slots[kept[part]], axis=0)
        for part in blocks(len(missing), self.n, BATCH):
            total += coefficients[missing[part]] @ self._fetch(rows[missing[part]])
        return total

    def prefetch(self, rows: Array, urgency: Array) -> None:
        """With many features, a few rows cost as much as many: add the most urgent others."""
        missing, batch = rows[self.slot[rows] < 0], min(self.points.shape[1] // 8, self.n // 20)
        if 0 < len(missing) < min(batch, self.capacity // 8):
            urgency = np.where(self.slot < 0, urgency, -np.inf)
            urgency[missing] = np.inf
            chosen = np.argpartition(-urgency, batch)[:batch]
            self._fetch(chosen[self.slot[chosen] < 0])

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
