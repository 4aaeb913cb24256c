"""Standardising, for the models that learn best on features of one size."""

from typing import Any, NamedTuple

import numpy as np

from ..tensor.values import Array


class Scaling(NamedTuple):
    """The map x → (x − mean) / scale."""

    mean: Array
    scale: Array

    @classmethod
    def of(cls, X: Array, weights: Array, standardize: bool) -> "Scaling":
        """The map that gives each column a weighted mean of 0 and a variance of 1, if asked."""
        if not standardize:
            return cls(np.zeros(X.shape[1]), np.ones(X.shape[1]))
        mean, variance = moments(X, weights)
        constant = np.sqrt(variance) <= 4 * np.spacing(np.abs(mean))
        return cls(mean, np.where(constant, np.maximum(np.abs(mean), 1), np.sqrt(variance)))

    def apply(self, X: Array, dtype: Any = np.float64) -> Array:
        """Return the scaled copy of X."""
        scaled = np.empty(X.shape, dtype)
        for rows in blocks(len(X), X.shape[-1]):
            np.divide(X[rows] - self.mean, self.scale, out=scaled[rows])
        return scaled

    def undo(self, scaled: Array) -> Array:
        """Return to the user's units."""
        return scaled * self.scale + self.mean


def moments(X: Array, weights: Array) -> tuple[Array, Array]:
    """Return the weighted mean and variance of each column."""
    shares = weights / weights.sum()
    rough = X[shares.argmax()].astype(np.float64)
    first, second = np.zeros((2, X.shape[1]))
    # Subtracting one of the rows first avoids the rounding error of a large offset.
    for rows in blocks(len(X), X.shape[1]):
        near = X[rows] - rough
        first += shares[rows] @ near
        second += shares[rows] @ np.square(near, out=near)
    return rough + first, np.maximum(second - first**2, 0)


def centred(X: Array) -> tuple[Array, Array]:
    """Return X with its mean moved to the origin, and that mean."""
    shares = np.full(len(X), 1 / len(X))
    rough = shares @ X
    X = X - rough
    rest = shares @ X  # the rounding error that a large offset caused
    X -= rest
    return X, rough + rest


def blocks(n: int, width: int, cells: int = 2**16) -> list[slice]:
    """Cut n rows into blocks of about `cells` numbers, which stay in the processor's cache."""
    step = max(1, cells // max(1, width))
    return [slice(start, start + step) for start in range(0, n, step)]
