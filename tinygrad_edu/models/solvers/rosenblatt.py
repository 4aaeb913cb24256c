"""Rosenblatt's rule on many examples at once, and the pocket algorithm."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...tensor.values import Array
from ..scaling import blocks


class Rows(NamedTuple):
    """The examples, in the order in which they are visited."""

    X: Array  # ends in a column of ones, so that w ends in the bias
    positive: Array  # whether the desired output d is +1
    weights: Array  # a factor on each example's update
    zero: Array  # a score down to this is 0 with a rounding error, as 0.3 − 0.1 − 0.2 is
    numbers: Array  # their row numbers in the user's data

    def wrong(self, w: Array, part: slice) -> Array:
        """Mark the mistakes of w, or of each row of a matrix w. sgn(0) is +1."""
        return (w.dot(self.X[part].T) >= self.zero[part]) != self.positive[part]


def fast_epoch(w: Array, rows: Rows, lr: float) -> Iterator[tuple[int, Array]]:
    """Make the updates of `perceptron.epoch`, but score many examples with one product."""
    start, look_ahead = 0, 64
    while start < len(rows.X):
        wrong = rows.wrong(w, slice(start, start + look_ahead))
        first = int(wrong.argmax())  # w does not change before the first mistake
        if wrong[first]:
            i = start + first
            error = 2 if rows.positive[i] else -2
            w = w + lr * error * rows.weights.item(i) * rows.X[i]
            yield i, w
            start, look_ahead = i + 1, 16 + (first + look_ahead) // 2
        else:
            start, look_ahead = start + look_ahead, look_ahead * 3 // 2


def refill(pocket: list[Array], rows: Rows, updates: list[tuple[int, Array]]) -> list[Array]:
    """Add an epoch's weights; on large data, those that went longest without a mistake."""
    n, width = rows.X.shape
    # Judging this many takes about as long as making the updates did.
    affordable = 1 + len(updates) * 100_000 // (n * (width + 40))
    if affordable < len(updates):
        lifetimes = np.diff([i for i, _ in updates], append=n)
        updates = [updates[k] for k in np.argsort(lifetimes)[-affordable:]]
    pocket = pocket + [w for _, w in updates]
    return [best(rows, pocket)] if len(pocket) > 64 else pocket  # judge many in one product


def best(rows: Rows, pocket: list[Array]) -> Array:
    """The first of the weights that make the fewest errors on the whole training set."""
    W = np.array(pocket)
    parts = blocks(len(rows.X), max(W.shape))
    return pocket[np.argmin(sum(rows.wrong(W, part) @ rows.weights[part] for part in parts))]
