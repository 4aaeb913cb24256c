"""Choose an MLP's L2 penalty for the noise in a small table.

A weak penalty lets a network learn the noise, and a strong one keeps it from fitting clean
data. So short trial runs are compared on rows that they were not trained on.
"""

from collections.abc import Callable

import numpy as np

from .inputs import Array
from .scaling import moments

WEAKEST = 1e-4  # for clean tables and large ones
CANDIDATES = [10, 3, 1, 0.3, 0.03, WEAKEST]


def hold_out(groups: Array, fraction: float, rng: np.random.Generator) -> Array:
    """Mark that fraction of each group's rows at random, but never all of a group."""
    order = np.lexsort((rng.random(len(groups)), groups))
    evenly = np.diff(np.ceil(np.arange(len(groups) + 1) * fraction))[::-1] > 0
    is_first = np.diff(groups[order], prepend=-1) != 0
    held: Array = (evenly & ~is_first)[np.argsort(order)]
    return held


def may_be_noisy(X: Array, targets: Array, weights: Array) -> bool:
    """Whether the table is small, and rows that are near each other differ in their targets."""
    if not 50 <= len(X) <= 5000 or X.size > 200_000:
        return False
    rows = np.arange(0, len(X), 1 + len(X) // 300)
    distances = np.vecdot(X, X) - 2 * X[rows] @ X.T  # squared, less a constant for each row
    distances[np.arange(len(rows)), rows] = np.inf
    # Half the squared difference of two neighbours estimates the variance of the noise.
    noise = squared_error(targets[rows], targets[distances.argmin(axis=1)], weights[rows]) / 2
    variance = moments(targets, weights)[1].sum()
    # Noise cannot exceed the variance. More than that is a pattern, such as parity.
    return bool(0.15 * variance < noise < 1.4 * variance)


def choose(
    trial: Callable[[float], Array], targets: Array, weights: Array
) -> tuple[float, float]:
    """Return the best alpha, and its error as a share of the variance of the targets.

    `trial(alpha)` trains a network, and predicts the held-out `targets`.
    """
    errors: dict[float, float] = {}
    for alpha in CANDIDATES:
        errors[alpha] = squared_error(trial(alpha), targets, weights)
        if errors[alpha] > 1.05 * min(errors.values()):
            break  # it has begun to learn the noise
    best = min(errors, key=errors.__getitem__)
    return best, errors[best] / (moments(targets, weights)[1].sum() or 1.0)


def squared_error(predicted: Array, targets: Array, weights: Array) -> float:
    """The weighted mean of ‖predicted − target‖² over the rows."""
    return float(np.average(np.square(predicted - targets).sum(axis=1), weights=weights))
