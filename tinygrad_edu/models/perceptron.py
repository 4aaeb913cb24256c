"""The perceptron as an estimator."""

import itertools
from typing import Any, Self

import numpy as np

from .. import Tensor
from . import inputs
from .base import Classifier, per_machine
from .errors import warn
from .inputs import Array, ClassWeight, Data
from .rosenblatt import Run, criterion
from .scaling import Scaling


class Perceptron(Classifier):
    """Rosenblatt's rule: w ← w + lr·(d − y)·x, where y = sgn(w·x + b) and sgn(0) = +1.

    It stops after an epoch without a mistake. `classes_[1]` is the +1 side; with more
    classes, each is set against the rest.

    Args:
        lr: The learning rate α.
        max_iter: The most epochs. None goes on until 10,000 updates, and at least five
            epochs, have brought no epoch with fewer mistakes.
        shuffle: Visit the examples in a new order each epoch.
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
        """Train from zero, or from the given w and b. A weight multiplies an example's update."""
        inputs.check_number("lr", self.lr)
        if self.max_iter is not None:
            inputs.check_number("max_iter", self.max_iter, whole=True)
        with self._fitting(X, y) as X:
            data = self._learn_classes(X, y, sample_weight)
            X, codes, weights = data.weighted()
            scaling = Scaling.identity(X.shape[1])
            if self.standardize:
                scaling = Scaling.standard(X, weights)
            scaled = np.ones((len(X), X.shape[1] + 1))
            scaling.apply(X, out=scaled[:, :-1])
            labels = self._one_vs_rest(codes)
            starts = _start(coef_init, intercept_init, len(labels), scaling)
            runs = [
                Run(scaled, d, weights, w, self.lr, self.pocket, self.record)
                for d, w in zip(labels, starts, strict=True)
            ]
            rng = inputs.as_generator(self.random_state) if self.shuffle else None
            kept = np.array([run.train(self.max_iter, rng) for run in runs])
            self.coef_, self.intercept_ = _unscale(kept, scaling)
            self._keep_ties(X, np.abs(scaled @ kept.T) <= -runs[0].zero[:, None])
            if self.record:
                rows = np.flatnonzero(data.weights)
                tables = [_table(run, rows, scaling) for run in runs]
                self.updates_: Any = tables[0] if len(runs) == 1 else tables
            self._report(runs)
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
        return criterion(scores.ravel() if w.ndim == 2 else scores, errors.ravel()).named(
            "loss"
        )

    def _scores(self, X: Array) -> Array:
        scores: Array = X @ self.coef_.T + self.intercept_
        return scores

    def _keep_ties(self, X: Array, tied: Array) -> None:
        """A score that was 0 in training must not round to below 0 in the user's units."""
        for unit in np.flatnonzero(tied.any(axis=0)):
            rows, w, b = X[tied[:, unit]], self.coef_[unit], self.intercept_[unit]
            if (np.sum(rows * w, axis=1) + b).any() or (rows @ w + b).any():
                rounding = 4 * np.spacing(np.abs(rows) @ np.abs(w) + abs(b))
                self.intercept_[unit] += np.max(rounding - (rows @ w + b), initial=0)

    def _report(self, runs: list[Run]) -> None:
        epochs = itertools.zip_longest(*(run.mistakes for run in runs), fillvalue=0)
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


def _table(run: Run, rows: Array, scaling: Scaling) -> Array:
    """A run's updates, with the user's row numbers and units."""
    table = np.reshape(run.updates, (-1, 2 + len(run.w)))
    w, b = _unscale(table[:, 2:], scaling)
    return np.column_stack([table[:, 0], rows[table[:, 1].astype(int)], w, b])
