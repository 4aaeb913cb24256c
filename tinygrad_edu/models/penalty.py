"""Choose an MLP's L2 penalty for the noise in a small table.

With a weak penalty a network learns the noise, and with a strong one it cannot fit clean
data. So short trial runs are compared on rows that they were not trained on.
"""

from collections.abc import Callable

import numpy as np

from ..tensor.values import Array
from .scaling import moments

WEAKEST = 1e-4  # for clean tables and large ones
CANDIDATES = [10, 3, 1, 0.3, 0.03, WEAKEST]
FEW = 50  # rows
Trial = Callable[[float, Array], Array]  # trains with an alpha, and predicts the held-out rows


def choose(
    trial: Trial, classifies: bool, X: Array, targets: Array, weights: Array, seed: int
) -> float:
    """Return the best alpha for batches of 200."""
    fewest = FEW if classifies else 20  # a smaller table of labels is often a truth table
    is_small = max(fewest, 5 * targets.shape[1]) <= len(X) <= 5000 and X.size <= 200_000
    if not (is_small and _looks_noisy(X, targets, weights)):
        return WEAKEST
    held = hold_out(targets, classifies, 0.25, seed)
    if (targets[held] == targets[held][0]).all():  # a constant would win, as for AND
        return WEAKEST
    errors: dict[float, float] = {}
    for alpha in CANDIDATES:
        errors[alpha] = _unexplained(trial(alpha, held), targets[held], weights[held])
        if errors[alpha] > 1.05 * min(errors.values()):
            break  # it has begun to learn the noise
    best = min(errors, key=errors.__getitem__)
    # What no trial predicts may be a hard pattern: two spirals, or a few points of a wave.
    may_be_hard = len(np.unique(targets)) == 2 or (len(X) < FEW and X.shape[1] <= 2)
    return WEAKEST if errors[best] > 0.85 and may_be_hard else best


def hold_out(targets: Array, by_class: bool, fraction: float, seed: int) -> Array:
    """Mark a random fraction of the rows, or of each class, and leave some of every class."""
    if not 0 < fraction < 1:
        raise ValueError(f"validation_fraction must be between 0 and 1, not {fraction}.")
    n, rng = len(targets), np.random.default_rng(seed)
    classes = targets.argmax(axis=1) if by_class else np.zeros(n)
    order = np.lexsort((rng.random(n), classes))  # class by class, and shuffled within each
    is_picked = np.diff(np.ceil(np.arange(n + 1) * fraction))[::-1] > 0  # every 4th, for 0.25
    rank = np.arange(n) - np.searchsorted(classes[order], classes[order])  # within its class
    reserved = np.clip(rank.max() // 2, 1, 3)  # training keeps this many rows of every class
    held: Array = (is_picked & (rank >= reserved))[np.argsort(order)]  # in the rows' own order
    if not held.any():
        raise ValueError("There are too few rows to hold any out: set early_stopping=False.")
    return held


def _looks_noisy(X: Array, targets: Array, weights: Array) -> bool:
    """Whether rows that are near each other differ in their targets."""
    rows = np.arange(0, len(X), 1 + len(X) // 300)
    distances = np.vecdot(X, X) - 2 * X[rows] @ X.T  # squared, less a constant for each row
    distances[np.arange(len(rows)), rows] = np.inf
    # Two neighbours differ by the noise of both, so half is the noise's share of the variance.
    noise = _unexplained(targets[distances.argmin(axis=1)], targets[rows], weights[rows]) / 2
    return 0.15 < noise < 1.4  # far more than all of it means a pattern, such as parity


def _unexplained(predicted: Array, targets: Array, weights: Array) -> float:
    """The mean squared error, as a share of the variance of the targets."""
    errors = np.square(np.subtract(predicted, targets, dtype=float)).sum(axis=1)
    variance = moments(targets, weights)[1].sum()
    return float(np.average(errors, weights=weights) / (variance or 1))
