"""Rosenblatt's rule, for two classes."""

from typing import NamedTuple

import numpy as np

from .. import Tensor
from .inputs import Array
from .scaling import blocks

PATIENCE = 10_000  # with no limit on epochs, give up after so many updates without progress


def criterion(scores: Tensor, errors: Array | float) -> Tensor:
    """Each example's loss, −ε·(w·x), with its error ε = d − y held constant.

    The gradient is −ε·x, so a step of descent is Rosenblatt's w ← w + α·ε·x. Holding ε
    constant matters: written with a maximum, the same loss has a kink at w = 0.
    """
    return scores * -errors


class Rows(NamedTuple):
    """The examples, in the order in which they are visited."""

    X: Array  # ends in a column of ones, so that w ends in the bias
    positive: Array  # whether the desired output d is +1
    errors: Array  # ε = d − y for a mistake, where y = −d, times the example's weight
    zero: Array  # a score down to this is 0 but for rounding, as 0.3 − 0.1 − 0.2 is
    numbers: Array  # their places in the user's data

    def wrong(self, w: Array, part: slice) -> Array:
        """Mark the mistakes of w, or of each row of a matrix w. sgn(0) is +1."""
        mistakes: Array = (w.dot(self.X[part].T) >= self.zero[part]) != self.positive[part]
        return mistakes

    def all_gradients(self) -> Array:
        """Each example's gradient, by its number. It is the same for any w."""
        gradients = np.empty((self.numbers.max() + 1, self.X.shape[1]))
        for part in blocks(*self.X.shape):
            copies = Tensor(np.zeros_like(self.X[part]), requires_grad=True)  # of w, one each
            criterion((copies * self.X[part]).sum(axis=1), self.errors[part]).sum().backward()
            gradients[self.numbers[part]] = copies.grad
        return gradients


class Unit:
    """One threshold unit in training."""

    def __init__(self, w: Array, lr: float, pocket: bool, record: bool) -> None:
        self.w, self.lr, self.record = w, lr, record
        self.pocket = Pocket(w) if pocket else None
        self.n_updates = 0
        self.mistakes: list[int] = []  # per epoch
        self.updates: list[list[float]] = []
        self.gradients: Array | None = None

    def train(self, rows: Rows, max_iter: int | None, rng: np.random.Generator | None) -> Array:
        """Run epochs until one has no mistake, and return the weights to keep."""
        best_epoch = since_best = since_shuffle = 0
        while len(self.mistakes) != max_iter:
            # A new order takes a copy of X: wait until the updates have cost as much.
            if rng and since_shuffle and 1000 * (since_shuffle + 20) >= rows.X.size:
                order, since_shuffle = rng.permutation(len(rows.X)), 0
                rows = Rows(*(column.take(order, axis=0) for column in rows))
            count = self._epoch(rows)
            self.mistakes.append(count)
            if count == 0:
                break
            since_best, since_shuffle = since_best + count, since_shuffle + count
            if count < self.mistakes[best_epoch]:
                best_epoch, since_best = len(self.mistakes) - 1, 0
            if not max_iter and since_best >= PATIENCE and len(self.mistakes) > best_epoch + 5:
                break
        self.gradients = None
        return self.pocket.judge(rows, self.w) if self.pocket and self.mistakes[-1] else self.w

    def _epoch(self, rows: Rows) -> int:
        """Visit every example once; return the number of mistakes."""
        seen, changed_at = [self.w], [0]
        start, look_ahead = 0, 64
        while start < len(rows.X):
            # Until the next mistake w stays as it is, so score many examples at once.
            wrong = rows.wrong(self.w, slice(start, start + look_ahead))
            first = int(wrong.argmax())
            if wrong[first]:
                if self.gradients is None and self.n_updates > 50 + rows.X.size / 4000:
                    self.gradients = rows.all_gradients()  # by now, cheaper than one by one
                self._update(rows, start + first)
                seen.append(self.w)
                changed_at.append(start + first)
                start, look_ahead = start + first + 1, 16 + (first + look_ahead) // 2
            else:
                start, look_ahead = start + look_ahead, look_ahead * 3 // 2
        if self.pocket and len(seen) > 1:
            self.pocket.offer(rows, seen, changed_at)
        return len(seen) - 1

    def _update(self, rows: Rows, i: int) -> None:
        """One step of descent on the loss of a misclassified example."""
        if self.gradients is None:
            w = Tensor(self.w, requires_grad=True)
            criterion(w @ rows.X[i], rows.errors.item(i)).backward()
            gradient = w.grad
        else:
            gradient = self.gradients[rows.numbers[i]]
        self.w = self.w - self.lr * gradient
        self.n_updates += 1
        if self.record:
            self.updates.append([len(self.mistakes), rows.numbers[i], *self.w])


class Pocket:
    """Holds the weights that have made the fewest errors on the whole training set."""

    def __init__(self, w: Array) -> None:
        self.best, self.least_error = w, np.inf
        self.waiting: list[Array] = []

    def offer(self, rows: Rows, seen: list[Array], changed_at: list[int]) -> None:
        """Take an epoch's weights; on large data, those that went longest without a mistake."""
        n, width = rows.X.shape
        affordable = 1 + len(seen) * 100_000 // (n * (width + 40))  # as dear as the updates
        if affordable < len(seen):
            longest = np.argsort(np.diff(changed_at, append=n))[-affordable:]
            seen = [seen[k] for k in longest]
        self.waiting += seen
        if len(self.waiting) > 64:  # one product judges many as fast as a few
            self.judge(rows)

    def judge(self, rows: Rows, *more: Array) -> Array:
        """Count the errors of all the weights that are waiting, and return the best so far."""
        W, self.waiting = np.array([*self.waiting, *more]), []
        errors = np.zeros(len(W))
        for part in blocks(len(rows.X), max(W.shape)):
            errors += rows.wrong(W, part) @ np.abs(rows.errors[part])
        if errors.min() < self.least_error:
            self.best, self.least_error = W[errors.argmin()], errors.min()
        return self.best
