"""A training set's Gram matrix, in bounded memory."""

import numpy as np

from .inputs import Array
from .kernels import Kernel
from .scaling import blocks

SMALL = 160  # up to this many points, the whole matrix is cheaper than keeping track of rows
BATCH = 2**22  # the most kernel values computed in one go


class Gram:
    """Computes rows of K in batches, on demand, and keeps those most recently used."""

    def __init__(self, kernel: Kernel, points: Array, megabytes: float) -> None:
        self.kernel, self.points = kernel, points
        self.n = n = len(points)
        self.capacity = max(1, int(min(n, megabytes * 2**20 / (8 * n))))
        self.whole = kernel(points, points) if n <= SMALL else None
        if self.whole is not None:
            self.capacity, self.diagonal = n, self.whole.diagonal()
            return
        self.diagonal = kernel.diagonal(points)
        self.store = np.empty((self.capacity, n))  # memory is taken only as rows arrive
        self.slot = np.full(n, -1)  # where each row is stored
        self.owner = np.full(self.capacity, -1)  # which row each slot holds
        self.last_used = np.zeros(self.capacity, dtype=int)
        self.clock = 0

    def block(self, rows: Array) -> Array:
        """Return K[rows][:, rows]."""
        if self.whole is not None:
            return self.whole.take(rows, axis=0).take(rows, axis=1)
        slots = self.slot[rows]
        if slots.min() >= 0:
            return self.store.take(slots[:, None] * self.n + rows)
        points = self.points[rows]
        return self.kernel(points, points)

    def combine(self, rows: Array, coefficients: Array) -> Array:
        """Return coefficients @ K[rows]."""
        total: Array = np.zeros(self.n)
        if self.whole is not None:
            return np.matmul(coefficients, self.whole.take(rows, axis=0), out=total)
        self.clock += 1
        slots = self.slot[rows]
        kept, missing = np.flatnonzero(slots >= 0), np.flatnonzero(slots < 0)
        self.last_used[slots[kept]] = self.clock
        for part in blocks(len(kept), self.n):
            total += coefficients[kept[part]] @ self.store[slots[kept[part]]]
        for part in blocks(len(missing), self.n, BATCH):
            values = self.kernel(self.points[rows[missing[part]]], self.points)
            total += coefficients[missing[part]] @ values
            self._keep(rows[missing[part]][: self.capacity], values[: self.capacity])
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

    def _keep(self, rows: Array, values: Array) -> None:
        slots = np.argsort(self.last_used, kind="stable")[: len(rows)]
        evicted = self.owner[slots]
        self.slot[evicted[evicted >= 0]] = -1
        self.slot[rows], self.owner[slots] = slots, rows
        self.store[slots], self.last_used[slots] = values, self.clock
