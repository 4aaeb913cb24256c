"""Rosenblatt's rule, for two classes."""

from dataclasses import dataclass, field

import numpy as np

from .. import Tensor
from .inputs import Array
from .scaling import blocks

PATIENCE = 10_000  # with no limit on epochs, give up after so many updates without progress


def criterion(scores: Tensor, errors: Array | float) -> Tensor:
    """The perceptron's loss, −Σ ε·(w·x), with the errors ε = d − y held constant.

    Its gradient is −ε·x, so a step of descent is Rosenblatt's w ← w + α·ε·x. Holding ε
    constant matters: at w = 0 the same loss written with a maximum has a kink.
    """
    return scores @ -errors if scores.ndim else scores * -errors  # type: ignore[operator]


@dataclass
class Run:
    """The training of one unit. X ends in a column of ones, and so w ends in the bias."""

    X: Array
    d: Array  # the desired outputs, ±1
    weights: Array
    w: Array
    lr: float
    pocket: bool
    record: bool
    mistakes: list[int] = field(default_factory=list)
    updates: list[list[float]] = field(default_factory=list)

    def __post_init__(self) -> None:
        # Scores this small are zero but for rounding, as 0.1 + 0.2 − 0.3 is. And sgn(0) = +1.
        self.zero = -1e-14 * self.lr * self.weights.max() * np.vecdot(self.X, self.X)
        self.positive = self.d > 0
        self.best, self.least_error = self.w, np.inf

    def train(self, max_iter: int | None, rng: np.random.Generator | None) -> Array:
        """Run epochs until one has no mistake, and return the weights to keep."""
        fewest, epochs_since, updates_since = np.inf, 0, 0
        while len(self.mistakes) != max_iter:
            count = self._epoch(rng.permutation(len(self.X)) if rng else None)
            self.mistakes.append(count)
            if count == 0:
                return self.w
            epochs_since, updates_since = epochs_since + 1, updates_since + count
            if count < fewest:
                fewest, epochs_since, updates_since = count, 0, 0
            if max_iter is None and epochs_since >= 5 and updates_since >= PATIENCE:
                break
        if not self.pocket:
            return self.w
        self._try_for_pocket([self.w])
        return self.best

    def _epoch(self, order: Array | None) -> int:
        """Visit every example once; return the number of mistakes."""
        seen, changed_at = [self.w], [0]
        for block in blocks(*self.X.shape):
            rows = block if order is None else order[block]
            X, zero, positive = self.X[rows], self.zero[rows], self.positive[rows]
            start, look_ahead = 0, 64
            while start < len(X):
                # Until the next mistake w stays as it is, so score many examples at once.
                ahead = slice(start, start + look_ahead)
                wrong = (X[ahead].dot(self.w) >= zero[ahead]) != positive[ahead]
                first = int(wrong.argmax())
                if not wrong[first]:
                    start, look_ahead = ahead.stop, 4 * look_ahead
                    continue
                visit = block.start + start + first
                self._update(visit if order is None else order[visit])
                seen.append(self.w)
                changed_at.append(visit)
                start, look_ahead = start + first + 1, 64 + first + look_ahead // 4
        if self.pocket and len(seen) > 1:
            self._try_for_pocket(self._contenders(seen, changed_at))
        return len(seen) - 1

    def _update(self, row: int) -> None:
        """One step of descent on the loss of a misclassified example, for which y = −d."""
        w = Tensor(self.w, requires_grad=True)
        error = 2 * self.d.item(row) * self.weights.item(row)
        criterion(w @ self.X[row], error).backward()
        self.w = self.w - self.lr * w.grad
        if self.record:
            self.updates.append([len(self.mistakes), row, *self.w])

    def _contenders(self, seen: list[Array], changed_at: list[int]) -> list[Array]:
        """An epoch's weights, or on large data those that went longest without a mistake."""
        n, width = self.X.shape
        affordable = 2 + len(seen) * 400_000 // (n * (width + 40))
        if affordable >= len(seen):
            return seen
        longest = np.argsort(np.diff(changed_at, append=n))[-affordable:]
        return [seen[k] for k in longest]

    def _try_for_pocket(self, candidates: list[Array]) -> None:
        """Keep whichever weights make the fewest errors on all the examples."""
        W, errors = np.array(candidates), np.zeros(len(candidates))
        for rows in blocks(len(self.X), max(W.shape)):
            wrong = (W @ self.X[rows].T >= self.zero[rows]) != self.positive[rows]
            errors += wrong @ self.weights[rows]
        if errors.min() < self.least_error:
            self.best, self.least_error = candidates[errors.argmin()], errors.min()
