"""The perceptron: its objective, Rosenblatt's rule, and the estimator."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY
from typing import Any, Self, cast

import numpy as np

from ..tensor.tensor import Tensor
from ..tensor.values import Array
from . import inputs
from .base import Classifier, Examples, per_machine
from .errors import warn
from .inputs import ClassWeight, Data
from .parameters import ALLOWED, estimator
from .scaling import Scaling, blocks
from .solvers.rosenblatt import Rows, best, fast_epoch, refill

PATIENCE = 10_000  # with no limit on epochs, give up after so many updates without progress
Record = list[tuple[Array, list[tuple[int, Array]]]]  # each epoch's order of rows, and updates


def objective(scores: Tensor, errors: Array | float) -> Tensor:
    """−Σ ε·(w·x), with each example's error ε = d − y held constant.

    The gradient is −ε·x, so a step of descent is Rosenblatt's w ← w + α·ε·x. Holding ε
    constant matters: written with a maximum, the same loss has a kink at w = 0.
    """
    value: Tensor = (scores * -errors).sum()
    return value


def epoch(w: Array, rows: Rows, lr: float) -> Iterator[tuple[int, Array]]:
    """Visit each example once. After each mistake, yield its position and the new w."""
    for i, x in enumerate(rows.X):
        d = 1 if rows.positive[i] else -1
        y = 1 if w @ x >= rows.zero[i] else -1  # sgn(w·x), with sgn(0) = +1
        if y != d:
            weights = Tensor(w, requires_grad=True)
            objective(weights @ x, (d - y) * rows.weights[i]).backward()
            w = w - lr * weights.grad
            yield i, w


@estimator
class Perceptron(Classifier):
    """Rosenblatt's rule: w ← w + lr·(d − y)·x, where y = sgn(w·x + b) and sgn(0) = +1.

    It stops after an epoch without a mistake. `classes_[1]` is the +1 side; with more
    classes, each is set against the rest.

    Args:
        lr: The learning rate α.
        max_iter: The most epochs. None goes on until 10,000 updates, and at least five
            epochs, have brought no epoch with fewer mistakes.
        shuffle: Visit the examples in random order: a new one each epoch, or on large data
            after every few epochs.
        standardize: Train on standardised features; the results are still in your units.
            None means yes, unless you give starting weights or begin with `partial_fit`.
        pocket: If it does not converge, keep the best weights seen instead of the last.
        record: Keep `updates_` and `visits_`.
        class_weight: A dict from class to a factor on its updates, or "balanced".
        random_state: A seed or a `Generator` for the shuffling.

    Attributes:
        coef_, intercept_: w, of shape (1, features), and b, of shape (1,).
        converged_: Whether the last epoch had no mistake.
        n_iter_, n_updates_: The numbers of epochs and of updates.
        mistakes_: A list of the number of mistakes in each epoch, summed over the units.
        updates_: One row [epoch, row, w..., b] per update. With more than two classes, a
            list of such arrays.
        visits_: For each unit, a dict of its data, start, updates and each epoch's order.

    >>> X, d = [[0, 0], [0, 1], [1, 0], [1, 1]], [-1, -1, -1, 1]
    >>> unit = Perceptron(lr=0.5, shuffle=False, standardize=False).fit(X, d)
    >>> unit.coef_, unit.intercept_
    (array([[2., 1.]]), array([-3.]))
    >>> unit.mistakes_
    [2, 3, 3, 2, 1, 0]
    """

    lr: float = 0.5
    _: KW_ONLY
    max_iter: int | None = None
    shuffle: bool = True
    standardize: bool | None = None
    pocket: bool = True
    record: bool = False
    class_weight: ClassWeight = None
    random_state: Any = 0

    _allowed = ALLOWED | {"standardize": [True, False, None]}
    visits_ = cast(Sequence[dict[str, Any]], ())
    _scaling = cast(Scaling | None, None)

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
        with self._fitting(X, y) as X:
            data = self._examples(X, y, sample_weight)
            from_zero = coef_init is None and intercept_init is None
            self._start(data, coef_init, intercept_init, standardize=from_zero)
            rng = inputs.as_generator(self.random_state) if self.shuffle else None
            self._train(data, self._max_iter, rng, self.pocket)
            if not self.converged_:
                warn(
                    f"Perceptron did not converge in {self.n_iter_} epochs: the data may not "
                    f"be linearly separable. It kept the {'best' if self.pocket else 'last'} "
                    "weights seen. Set a higher max_iter, or use an SVM, which allows overlap."
                )
        return self

    def partial_fit(
        self, X: Data, y: Data, classes: Data = None, sample_weight: Data = None
    ) -> Self:
        """Visit these examples once, in order. The first call needs all the `classes`."""
        with self._fitting(X, y, resume=True) as X:
            self._declare(classes)
            data = self._examples(X, y, sample_weight)
            if not hasattr(self, "coef_"):
                self._start(data, None, None, standardize=False)
            self._train(data, 1, None, keep_best=False)
        return self

    def loss(self, X: Data, y: Data, sample_weight: Data = None) -> Tensor:
        """Return −Σ (d − y)·(w·x + b) as a graph, with leaves named "w" and "b".

        A step down its gradient is the sum of Rosenblatt's updates for these examples.
        """
        X, codes, weights = self._examples(self._matrix(X), y, sample_weight).weighted()
        w = Tensor(per_machine(list(self.coef_)), requires_grad=True, name="w")
        b = Tensor(per_machine(list(self.intercept_)), requires_grad=True, name="b")
        scores = (Tensor(X, name="X") @ (w if w.ndim == 1 else w.T) + b).named("score")
        desired = self._one_vs_rest(codes).T
        errors = weights[:, None] * (desired - np.where(self._scores(X) >= 0, 1, -1))
        return objective(scores, errors.reshape(scores.shape)).named("loss")

    def _start(self, data: Examples, coef: Data, intercept: Data, standardize: bool) -> None:
        """Set the first weights and the scaling. `standardize` is the default for None."""
        units, width = len(self._positives()), data.X.shape[1]
        self.coef_ = _first_value("coef_init", coef, (units, width))
        self.intercept_ = _first_value("intercept_init", intercept, (units,))
        self.mistakes_: list[int] = []
        self.n_updates_ = 0
        standardize = standardize if self.standardize is None else self.standardize
        self._scaling = Scaling.of(data.X, data.weights, standardize) if standardize else None

    def _train(self, data: Examples, epochs: int, rng: Any, keep_best: bool) -> None:
        """Go on from `coef_` and `intercept_`, with a unit for each of the `_positives`."""
        scaling = self._scaling or Scaling.of(data.X, data.weights, standardize=False)
        order = np.flatnonzero(data.weights)
        order = rng.permutation(order) if rng else order
        X, weights = np.empty((len(order), data.X.shape[1] + 1)), data.weights[order]
        for part in blocks(*X.shape):
            block = data.X.take(order[part], axis=0)
            X[part, :-1], X[part, -1] = scaling.apply(block) if self._scaling else block, 1
        zero = -1e-14 * self.lr * weights * np.vecdot(X, X)
        biases = self.intercept_ + self.coef_ @ scaling.mean
        starts = np.column_stack([self.coef_ * scaling.scale, biases])
        runs = [
            self._train_unit(w, Rows(X, d > 0, weights, zero, order), epochs, rng, keep_best)
            for w, d in zip(starts, self._one_vs_rest(data.codes[order]), strict=True)
        ]
        W, mistakes, records = zip(*runs, strict=True)
        if self.record:
            self._record(data, records, scaling)
        self.coef_, self.intercept_ = _unscaled(np.array(W), scaling)
        for unit, scores in enumerate(W @ X.T):
            self._keep_ties(unit, data.X[order[np.abs(scores) <= -zero]])
        self.mistakes_ += map(sum, itertools.zip_longest(*mistakes, fillvalue=0))
        self.n_updates_ += sum(map(sum, mistakes))
        self.n_iter_, self.converged_ = len(self.mistakes_), self.mistakes_[-1] == 0

    def _train_unit(
        self, w: Array, rows: Rows, epochs: int, rng: Any, keep_best: bool
    ) -> tuple[Array, list[int], Record]:
        """Run epochs until one has no mistake. Returns w, the mistakes and a record."""
        pocket, mistakes, record = [w], list[int](), Record()
        best_epoch = since_best = since_shuffle = 0
        while len(mistakes) < (epochs or np.inf):
            # A new order takes a copy of X: wait until the updates have taken as long.
            if rng and since_shuffle and 1000 * (since_shuffle + 20) >= rows.X.size:
                order, since_shuffle = rng.permutation(len(rows.X)), 0
                rows = Rows(*(column.take(order, axis=0) for column in rows))
            is_short = len(rows.X) + sum(mistakes[:40]) <= 40  # both make the same updates
            updates = list((epoch if is_short else fast_epoch)(w, rows, self.lr))
            mistakes.append(len(updates))
            record += [(rows.numbers, updates)] if self.record else []
            if not updates:
                return w, mistakes, record
            w, pocket = updates[-1][1], refill(pocket, rows, updates) if keep_best else []
            since_best, since_shuffle = since_best + len(updates), since_shuffle + len(updates)
            if len(updates) < mistakes[best_epoch]:
                best_epoch, since_best = len(mistakes) - 1, 0
            if not epochs and since_best >= PATIENCE and len(mistakes) > best_epoch + 5:
                break
        return best(rows, [*pocket, w]) if keep_best else w, mistakes, record

    def _keep_ties(self, unit: int, tied: Array) -> None:
        """A score that was 0 in training must not round to below 0 in the user's units."""
        w, b = self.coef_[unit], self.intercept_[unit]
        if (np.sum(tied * w, axis=1) + b).any() or (tied @ w + b).any():
            rounding = 4 * np.spacing(np.abs(tied) @ np.abs(w) + abs(b))
            self.intercept_[unit] += np.max(rounding - (tied @ w + b), initial=0)

    def _record(self, data: Examples, records: Sequence[Record], scaling: Scaling) -> None:
        """Set `updates_` and `visits_`, or extend them: rows and epochs are numbered on."""
        visits = []
        for unit, d in enumerate(self._one_vs_rest(data.codes)):
            start = [*self.coef_[unit], self.intercept_[unit]]
            old: Any = self.visits_[unit] if self.visits_ else {"start": start}
            orders, n_rows, steps = list(old.get("orders", [])), len(old.get("X", [])), []
            for order, updates in records[unit]:
                orders.append(n_rows + order)
                steps += [[len(orders) - 1, orders[-1][i], *w] for i, w in updates]
            table = np.reshape(steps, (-1, 2 + len(start)))
            table[:, 2:-1], table[:, -1] = _unscaled(table[:, 2:], scaling)
            new = {"X": data.X, "d": d, "weights": data.weights, "updates": table}
            joined = {key: np.concatenate([old.get(key, a[:0]), a]) for key, a in new.items()}
            settings = {"lr": self.lr, "standardized": bool(self._scaling)}
            visits.append(old | joined | settings | {"orders": orders})
        self.visits_, tables = visits, [visit["updates"] for visit in visits]
        self.updates_: Any = tables[0] if len(tables) == 1 else tables


def _first_value(name: str, given: Data, shape: tuple[int, ...]) -> Array:
    """A copy of the starting values that the user gave, or zeros."""
    values = np.zeros(shape) if given is None else inputs.as_numbers(given, name)
    if values.squeeze().shape != np.zeros(shape).squeeze().shape:
        raise ValueError(f"{name} must have shape {shape}, not {values.shape}.")
    return values.reshape(shape).copy()


def _unscaled(W: Array, scaling: Scaling) -> tuple[Array, Array]:
    """Turn rows [w..., b] for scaled features into w and b in the user's units."""
    w = W[:, :-1] / scaling.scale
    return w, W[:, -1] - w @ scaling.mean
