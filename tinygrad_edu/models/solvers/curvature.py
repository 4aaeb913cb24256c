"""The linear algebra of a Newton step for the linear SVM."""

import numpy as np

from ...tensor.values import Array


class Curvature:
    """Solves with the Hessian I + σ·RᵀR, where R holds the rows of X on the parabola."""

    def __init__(self, X: Array) -> None:
        self.X, self.norms = X, np.vecdot(X, X)
        self.counted = np.zeros(len(X), dtype=bool)  # the rows in `scatter`
        self.scatter: Array = np.zeros(())
        self.is_stiff = False  # whether the last system was badly conditioned
        self.peak = 0.0  # the largest trace that `scatter` has had, which sets its rounding

    def step(
        self, chosen: Array, sigma: float, grad_w: Array, grad_b: float
    ) -> tuple[Array, float]:
        """Return Newton's step for w and b, with the `chosen` rows on the parabola."""
        rows = self.X.compress(chosen, axis=0)
        count, width = rows.shape
        if count == 0:
            return -grad_w, -grad_b / sigma
        # Centring the rows takes the bias out of the system.
        mean = np.full(count, 1 / count) @ rows
        g = grad_w - grad_b * mean
        size = self.norms @ chosen
        self.is_stiff = sigma * size > 1e11
        if self.is_stiff:  # forming RᵀR would round the identity away
            stacked = np.vstack([np.sqrt(sigma) * (rows - mean), np.eye(width)])
            inverse = np.linalg.inv(np.linalg.qr(stacked, mode="r"))
            dw = -inverse @ (g @ inverse)
        elif count < 0.75 * width:  # Woodbury's identity gives a smaller system
            rows -= mean
            dw = _solve_ridge(rows @ rows.T, sigma, rows @ g) @ rows - g
        else:
            self._update_scatter(chosen, rows, size)
            dw = -_solve_ridge(self.scatter - np.outer(count * mean, mean), sigma, g) / sigma
        return dw, -grad_b / (sigma * count) - mean @ dw

    def _update_scatter(self, chosen: Array, rows: Array, size: float) -> None:
        """Keep RᵀR up to date. From one step to the next, few rows change."""
        changed = chosen != self.counted
        if np.count_nonzero(changed) >= 0.8 * len(rows) or self.peak > 100 * size:
            self.scatter, self.peak = rows.T @ rows, size
        else:
            come, gone = self.X[changed & chosen], self.X[changed & ~chosen]
            self.scatter += come.T @ come
            self.scatter -= gone.T @ gone
            self.peak = max(self.peak, size)
        self.counted = chosen


def _solve_ridge(A: Array, sigma: float, right: Array) -> Array:
    A.flat[:: len(A) + 1] += 1 / sigma
    return np.linalg.solve(A, right)
