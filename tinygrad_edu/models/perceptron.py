"""The perceptron as an estimator."""

import itertools
from typing import Any, Self

import numpy as np

from .. import Tensor
from . import inputs
from .base import Classifier, Examples, per_machine
from .errors import warn
from .inputs import Array, ClassWeight, Data
from .rosenblatt import Rows, Unit, criterion
from .scaling import Scaling, blocks


class Perceptron(Classifier):
    """Rosenblatt's rule: w ← w + lr·(d − y)·x, where y = sgn(w·x + b) and sgn(0) = +1.

    It stops after an epoch without a mistake. `classes_[1]` is the +1 side; with more
    classes, each is set against the rest.

    Args:
        lr: The learning rate α.
        max_iter: The most epochs. None goes on until 10,000 updates, and at least five
            epochs, have brought no epoch with fewer mistakes.
        shuffle: Visit the examples in random order: a new one each epoch, or on large data
            once there have been enough updates to be worth the copy.
        standardize: Train on standardised features. Results are in your units regardless.
        pocket: If it does not converge, keep the best weights seen instead of the last.
        record: Keep `updates_`.
        class_weight: A dict from class to a factor on its updates, or "balanced".
        random_state: A seed or a `Generator` for the shuffling.

    Attributes:
        coef_, intercept_: w, of shape (1, features), and b, of shape (1,).
        converged_: Whether the last epoch had no mistake.
        n_iter_, n_updates_: The numbers of epochs and of updates.
        mistakes_: A list of the number of mistakes in each epoch, summed over the units.
        updates_: One row [epoch, row, w..., b] per update. With more than two classes, a
            list of such arrays.

    >>> X, d = [[0, 0], [0, 1], [1, 0], [1, 1]], [-1, -1, -1, 1]
    >>> unit = Perceptron(lr=0.5, shuffle=False, standardize=False).fit(X, d)
    >>> unit.coef_, unit.intercept_
    (array([[2., 1.]]), array([-3.]))
    >>> unit.mistakes_
    [2, 3, 3, 2, 1, 0]
    """

    def __init__(
        self,
        lr: float = 0.5,
        *,
        max_iter: int | None = None,
        shuffle: bool = True,
        standardize: bool = True,
        pocket: bool = True,
        record: bool = False,
        class_weight: ClassWeight = None,
        random_state: Any = 0,
    ) -> None:
        self.lr = lr
        self.max_iter = max_iter
        self.shuffle = shuffle
        self.standardize = standardize
        self.pocket = pocket
        self.record = record
        self.class_weight = class_weight
        self.random_state = random_state

    def fit(
        self,
        X: Data,
        y: Data,
        sample_weight: Data = None,
        *,
        coef_init: Data = None,
        intercept_init: Data = None,
    ) -> Self:
        """Train from zero, or from the given w and b. A weight scales an example's update."""
        inputs.check_number("lr", self.lr)
        if self.max_iter is not None:
            inputs.check_number("max_iter", self.max_iter, whole=True)
        with self._fitting(X, y) as X:
            data = self._learn_classes(X, y, sample_weight)
            scaling = Scaling.identity(X.shape[1])
            if self.standardize:
                scaling = Scaling.standard(X, data.weights)
            starts = _start(coef_init, intercept_init, len(self._positives()), scaling)
            units = [Unit(w, self.lr, self.pocket, self.record) for w in starts]
            self._train(units, data, scaling)
            if self.record:
                tables = [_table(unit, scaling) for unit in units]
                self.updates_: Any = tables[0] if len(units) == 1 else tables
            self._report(units)
        return self

    def loss(self, X: Data, y: Data, sample_weight: Data = None) -> Tensor:
        """Return −Σ (d − y)·(w·x + b) as a graph, with leaves named "w" and "b".

        A step down its gradient is the sum of Rosenblatt's updates for these examples.
        """
        X, codes, weights = self._examples(X, y, sample_weight)
        w = Tensor(per_machine(list(self.coef_)), requires_grad=True, name="w")
        b = Tensor(per_machine(list(self.intercept_)), requires_grad=True, name="b")
        scores = (Tensor(X, name="X") @ (w if w.ndim == 1 else w.T) + b).named("score")
        desired = self._one_vs_rest(codes).T
        errors = weights[:, None] * (desired - np.where(self._scores(X) >= 0, 1, -1))
        return criterion(scores, errors.reshape(scores.shape)).sum().named("loss")

    def _train(self, units: list[Unit], data: Examples, scaling: Scaling) -> None:
        rng = inputs.as_generator(self.random_state) if self.shuffle else None
        order = np.flatnonzero(data.weights)
        order = rng.permutation(order) if rng else order
        X = np.empty((len(order), data.X.shape[1] + 1))
        for part in blocks(*X.shape):
            block = data.X.take(order[part], axis=0)
            X[part, :-1], X[part, -1] = scaling.apply(block) if self.standardize else block, 1
        weights = data.weights[order]
        zero = -1e-14 * self.lr * weights * np.vecdot(X, X)
        kept = np.array(
            [
                unit.train(Rows(X, d > 0, 2 * d * weights, zero, order), self.max_iter, rng)
                for unit, d in zip(units, self._one_vs_rest(data.codes[order]), strict=True)
            ]
        )
        self.coef_, self.intercept_ = _unscale(kept, scaling)
        for unit, scores in enumerate(kept @ X.T):
            self._keep_ties(unit, data.X[order[np.abs(scores) <= -zero]])

    def _scores(self, X: Array) -> Array:
        scores: Array = X @ self.coef_.T + self.intercept_
        return scores

    def _keep_ties(self, unit: int, tied: Array) -> None:
        """A score that was 0 in training must not round to below 0 in the user's units."""
        w, b = self.coef_[unit], self.intercept_[unit]
        if (np.sum(tied * w, axis=1) + b).any() or (tied @ w + b).any():
            rounding = 4 * np.spacing(np.abs(tied) @ np.abs(w) + abs(b))
            self.intercept_[unit] += np.max(rounding - (tied @ w + b), initial=0)

    def _report(self, units: list[Unit]) -> None:
        epochs = itertools.zip_longest(*(unit.mistakes for unit in units), fillvalue=0)
        self.mistakes_ = [sum(counts) for counts in epochs]
        self.n_iter_, self.n_updates_ = len(self.mistakes_), sum(self.mistakes_)
        self.converged_ = self.mistakes_[-1] == 0
        if not self.converged_:
            warn(
                f"Perceptron did not converge in {self.n_iter_} epochs: the data may not be "
                f"linearly separable. It kept the {'best' if self.pocket else 'last'} weights "
                "seen. Set a higher max_iter, or use an SVM, which allows for overlap."
            )


def _start(coef: Data, intercept: Data, n_units: int, scaling: Scaling) -> Array:
    """Each unit's first [w..., b], for scaled features."""
    w, b = np.zeros((n_units, len(scaling.mean))), np.zeros(n_units)
    for name, given, start in [("coef_init", coef, w), ("intercept_init", intercept, b)]:
        if given is not None:
            values = inputs.as_numbers(given, name)
            if values.squeeze().shape != start.squeeze().shape:
                raise ValueError(f"{name} must have shape {start.shape}, not {values.shape}.")
            start[:] = values.reshape(start.shape)
    return np.column_stack([w * scaling.scale, b + w @ scaling.mean])


def _unscale(states: Array, scaling: Scaling) -> tuple[Array, Array]:
    """Turn rows [w..., b] for scaled features into w and b in the user's units."""
    w = states[:, :-1] / scaling.scale
    return w, states[:, -1] - w @ scaling.mean


def _table(unit: Unit, scaling: Scaling) -> Array:
    """A unit's updates, in the user's units."""
    table = np.reshape(unit.updates, (-1, 2 + len(unit.w)))
    return np.column_stack([table[:, :2], *_unscale(table[:, 2:], scaling)])
