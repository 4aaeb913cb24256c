"""Multilayer perceptrons as estimators, trained by `nn.fit`."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np

from .. import nn, optim
from ..nn.training import Loss
from ..nn.training import History
from ..ops.activations import softmax
from ..tensor.modes import no_grad
from ..tensor.tensor import Tensor
from ..tensor.values import Array
from . import inputs, penalty
from .base import Classifier, Estimator
from .errors import warn
from .inputs import ClassWeight, Data
from .networks import BATCH, back_end, new_network, objective, pack
from .parameters import ALLOWED, POSITIVE, ZERO, estimator
from .scaling import Scaling, blocks, moments, summarise


@estimator
class MLPEstimator(Estimator):
    """The base of `MLPClassifier` and `MLPRegressor`.

    Args:
        hidden_layer_sizes: The number of units in each hidden layer.
        activation: A name or a function, as `nn.MLP` takes it.
        solver: "adam", or "sgd" with `momentum`.
        lr: The learning rate. None means 0.01 with one batch per epoch, falling to 0.001
            with a hundred; 0.003 in `partial_fit`; and three times as much for "sgd".
        alpha: The L2 penalty: ½·alpha·Σ‖W‖² is added to a batch's total loss. None means
            0.0001, or for a small noisy table the value that does best on held-out rows.
        batch_size: Examples per step; None for all of them, and "auto" for 200.
        max_iter: The most epochs. None means 200, or enough for 5,000 steps if that is more.
        tol, n_iter_no_change: Stop once that many epochs have not lowered the loss by `tol`.
            None means 10, or enough for 50 steps if that is more.
        early_stopping: Hold out `validation_fraction` of the data, stop also when the loss
            there has not fallen for `n_iter_no_change` epochs, and keep the best weights.
        shuffle: Visit the examples in a new order each epoch.
        standardize: Train on standardised features, and targets for a regressor.
        random_state: A seed or a `Generator`, for the first weights and the shuffling.
        verbose: Show a progress bar on long runs.

    Attributes:
        network_: The `nn.MLP`. It works in standardised units.
        coefs_, intercepts_: Its weights and biases, converted to your units. Read-only.
        alpha_: The alpha that was used.
        loss_curve_: The mean training loss of each epoch; `loss_` is the last.
        validation_loss_curve_: The same on the held-out data, with `early_stopping`.
        n_iter_, converged_: The number of epochs, and whether it stopped before `max_iter`.
    """

    hidden_layer_sizes: int | Sequence[int] = (100,)
    activation: Any = "relu"
    _: KW_ONLY
    solver: str = "adam"
    lr: float | None = None
    momentum: float = 0.9
    alpha: float | None = None
    batch_size: int | str | None = BATCH
    max_iter: int | None = None
    tol: float = 1e-4
    n_iter_no_change: int | None = None
    early_stopping: bool = False
    validation_fraction: float = 0.1
    shuffle: bool = True
    standardize: bool = True
    random_state: Any = None
    verbose: bool = False

    _allowed = ALLOWED | {
        "solver": ["adam", "sgd"],
        "lr": [POSITIVE, None],
        "tol": [POSITIVE, ZERO],
    }
    _read_only = ("coefs_", "intercepts_")
    _classifies = False

    def _objective(self) -> Loss:
        return objective(self.network_, self._classifies, self._penalty)

    def _loss(self, X: Array, targets: Array, weights: Array) -> Tensor:
        outputs = self.network_(self._scaling.apply(X))
        return self._objective()(outputs, pack(self._scaled(targets), weights)).named("loss")

    def _train(self, X: Array, targets: Array, weights: Array) -> None:
        """Train a new network until its loss stops falling."""
        rng, sizes = inputs.as_generator(self.random_state), self._sizes(X, targets)
        self.network_ = new_network(sizes, self._activation(), rng, X.dtype)
        self._set_scalings(X, targets, weights)
        X, targets = self._scaling.apply(X, X.dtype), self._scaled(targets)
        seed, batch_size, alpha = int(rng.integers(2**32)), self._batch_size(len(X)), self.alpha
        if alpha is None and self.standardize and not self.early_stopping:
            alpha = penalty.choose(self.network_, self._classifies, X, targets, weights, seed)
            if alpha > penalty.WEAKEST:  # keep its strength at other batch sizes and weights
                alpha *= batch_size / min(BATCH, len(X)) * float(weights.mean())
        self._set_penalty(alpha, weights)
        packed, held_out = pack(targets, weights, X.dtype), None
        if self.early_stopping:
            held = penalty.hold_out(targets, self._classifies, self.validation_fraction, seed)
            held_out, X, packed = (X[held], packed[held]), X[~held], packed[~held]
        batches = math.ceil(len(weights) / batch_size)
        epochs = self._max_iter or max(200, 5000 // batches)
        patience = self.n_iter_no_change or max(10, math.ceil(50 / batches))
        history = self._run(
            X,
            packed,
            self._new_optimizer(batches),
            epochs,
            seed=seed,
            validation=held_out,
            patience=patience if self.early_stopping else None,
            callbacks=[lambda _, history: self._has_levelled_off(history.loss, patience)],
            progress=bool(self.verbose),
            jit=back_end(sizes, batch_size, epochs * batches),
        )
        if X.dtype != np.float64:  # so that a prediction does not depend on its batch
            learned = [parameter.numpy() for parameter in self.network_.parameters()]
            self.network_ = nn.MLP.from_weights(learned[::2], learned[1::2], self._activation())
        self._report(history)
        if not self.converged_:
            warn(
                f"{type(self).__name__} did not converge in {self.n_iter_} epochs: the loss "
                "was still falling. Raise max_iter or lr, or set early_stopping=True."
            )

    def _train_more(self, X: Array, targets: Array, weights: Array) -> None:
        """Run one epoch of `partial_fit`, on a new network if there is none."""
        if self.early_stopping:
            raise ValueError("partial_fit holds no data out: set early_stopping=False.")
        is_new, sizes = not hasattr(self, "network_"), self._sizes(X, targets)
        # Without a `fit`, the scalings follow the mean and variance of all the rows so far.
        if is_new or hasattr(self, "_seen_"):
            table = np.column_stack([X, targets])
            rows, counts = getattr(self, "_seen_", (table[:0], weights[:0]))
            self._seen_ = summarise(np.vstack([rows, table]), np.concatenate([counts, weights]))
            rows, counts = self._seen_
            self._set_scalings(rows[:, : X.shape[1]], rows[:, X.shape[1] :], counts)
        if not hasattr(self, "_optimizer_"):
            self._rng_ = rng = inputs.as_generator(self.random_state)
            if is_new:
                self.network_ = new_network(sizes, self._activation(), rng, np.float64)
            self._optimizer_ = self._new_optimizer(batches=10)
        if is_new or self.alpha is not None:
            self._set_penalty(self.alpha, weights)
        self._optimizer_.lr = self.lr or self._optimizer_.lr
        X, packed = self._scaling.apply(X), pack(self._scaled(targets), weights)
        history = self._run(X, packed, self._optimizer_, 1, seed=self._rng_, progress=False)
        history.loss[:0] = getattr(self, "loss_curve_", [])
        self._report(history)

    def _run(self, X: Array, packed: Array, *args: Any, **options: Any) -> History:
        options |= {"batch_size": self._batch_size(len(X)), "shuffle": self.shuffle}
        return nn.fit(self.network_, X, packed, self._objective(), *args, **options)

    def _batch_size(self, n: int) -> int:
        return min(BATCH if self.batch_size == "auto" else int(self.batch_size or n), n)

    def _activation(self) -> Any:
        return "sigmoid" if self.activation == "logistic" else self.activation

    def _sizes(self, X: Array, targets: Array) -> list[int]:
        return [X.shape[1], *np.atleast_1d(self.hidden_layer_sizes).tolist(), targets.shape[1]]

    def _set_penalty(self, alpha: float | None, weights: Array) -> None:
        self.alpha_ = penalty.WEAKEST if alpha is None else alpha
        self._penalty = float(self.alpha_ / (self._batch_size(len(weights)) * weights.mean()))

    def _new_optimizer(self, batches: int) -> optim.Optimizer:
        # A full batch has an exact gradient and gets few steps, so it can take long ones.
        lr = max(0.01 / math.sqrt(batches), 0.001)
        if self.solver == "sgd":
            return optim.SGD(self.network_.parameters(), self.lr or 3 * lr, self.momentum)
        return optim.Adam(self.network_.parameters(), self.lr or lr)

    def _set_scalings(self, X: Array, targets: Array, weights: Array) -> None:
        make = Scaling.standard if self.standardize else Scaling.identity
        self._scaling = make(X, weights)
        if not self._classifies:
            self._target_scaling = scaling = make(targets, weights)
            # A constant target needs no learning: a scale of 0 predicts it exactly.
            varies = (targets != targets[0]).any(axis=0) | (not self.standardize)
            self._output_scaling = Scaling(scaling.mean, scaling.scale * varies)

    def _scaled(self, targets: Array) -> Array:
        return targets if self._classifies else self._target_scaling.apply(targets)

    def _has_levelled_off(self, losses: list[float], patience: int) -> bool:
        earlier, recent = losses[:-patience], losses[-patience:]
        return bool(earlier and min(recent) > min(earlier) - self.tol)

    def _report(self, history: History) -> None:
        self.loss_curve_, self.validation_loss_curve_ = history.loss, history.val_loss
        self.loss_, self.n_iter_ = history.loss[-1], len(history.loss)
        self.converged_ = history.stopped_early
        W = [layer.weight.numpy() for layer in self.network_.layers]
        b = [layer.bias.numpy() for layer in self.network_.layers]
        W[0] = W[0] / self._scaling.scale[:, None]
        b[0] = b[0] - self._scaling.mean @ W[0]
        if not self._classifies:
            W[-1], b[-1] = W[-1] * self._output_scaling.scale, self._output_scaling.undo(b[-1])
        for name in self._read_only:  # `partial_fit` replaces them
            vars(self).pop(name, None)
        self.coefs_, self.intercepts_ = W, b

    def __setstate__(self, state: dict[str, Any]) -> None:
        defaults = {"alpha_": state["alpha"]} if "network_" in state else {}
        super().__setstate__(defaults | state)

    def _outputs(self, X: Array) -> Array:
        width = max(max(W.shape) for W in self.coefs_)
        with no_grad():
            parts = (self._scaling.apply(X[rows]) for rows in blocks(len(X), width, 2**20))
            return np.concatenate([self.network_(part).numpy() for part in parts])


def _precision(X: Data) -> Any:
    """float32 data is trained on in float32, which takes half the time."""
    return np.float32 if getattr(X, "dtype", None) == np.float32 else np.float64


@estimator
class MLPClassifier(MLPEstimator, Classifier):
    """A network with a softmax output, trained on the cross-entropy.

    `class_weight` is a dict from class to weight, or "balanced"; `MLPEstimator` lists the
    other parameters, and the attributes.

    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], ["same", "differ", "differ", "same"]
    >>> MLPClassifier(random_state=0).fit(X, y).predict(X).tolist()
    ['same', 'differ', 'differ', 'same']
    """

    _: KW_ONLY
    class_weight: ClassWeight = None

    _classifies = True

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Train a new network."""
        with self._fitting(X, y, dtype=_precision(X)) as X:
            X, codes, weights = self._learn_classes(X, y, sample_weight).weighted()
            self._train(X, self._one_hot(codes), weights)
        return self

    def partial_fit(
        self, X: Data, y: Data, classes: Data = None, sample_weight: Data = None
    ) -> Self:
        """Train for one epoch on these examples. The first call needs all the `classes`."""
        with self._fitting(X, y, resume=True) as X:
            X, codes, weights = self._more_examples(X, y, classes, sample_weight).weighted()
            if len(X):
                self._train_more(X, self._one_hot(codes), weights)
        return self

    def predict_proba(self, X: Data) -> Array:
        """Return each example's probabilities, with a column for each of `classes_`."""
        return softmax(self._outputs(self._matrix(X)), axis=1)

    def predict(self, X: Data) -> Array:
        """Return the most probable class of each example."""
        codes = self.predict_proba(X).argmax(axis=1)  # first, to check that it is fitted
        return self.classes_[codes]

    def loss(self, X: Data, y: Data, sample_weight: Data = None) -> Tensor:
        """Return the mean cross-entropy plus the penalty, as a graph over `network_`."""
        X, codes, weights = self._examples(self._matrix(X), y, sample_weight).weighted()
        return self._loss(X, self._one_hot(codes), weights)

    def _one_hot(self, codes: Array) -> Array:
        return codes[:, None] == np.arange(len(self.classes_))

    def _scores(self, X: Array) -> Array:
        logits = self._outputs(X)
        return np.diff(logits) if len(self.classes_) == 2 else logits


class MLPRegressor(MLPEstimator):
    """A network with a linear output, trained on ½‖y − t‖², for one target or several.

    `MLPEstimator` lists the parameters and attributes.

    >>> X = np.linspace(0, 1000, 50)[:, None]
    >>> y = X[:, 0] ** 2
    >>> MLPRegressor(random_state=0).fit(X, y).score(X, y) > 0.99
    True
    """

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Train a new network."""
        with self._fitting(X, y, dtype=_precision(X)) as X:
            X, targets, weights = self._examples(X, y, sample_weight)
            self._train(X, targets, weights)
            if _r_squared(self._predict(X), targets, weights) < 0:
                warn(
                    "MLPRegressor fits its training data worse than their mean does. "
                    "Try another lr, a higher max_iter or a smaller alpha."
                )
        return self

    def partial_fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Train for one epoch on these examples."""
        with self._fitting(X, y, resume=True) as X:
            self._train_more(*self._examples(X, y, sample_weight))
        return self

    def predict(self, X: Data) -> Array:
        """Return the predicted targets, shaped as they were at `fit`."""
        predicted = self._predict(self._matrix(X))
        return predicted[:, 0] if self._vector else predicted

    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """Return R², averaged over the targets: 1 is perfect, 0 is as good as the mean."""
        X, targets, weights = self._examples(self._matrix(X), y, sample_weight)
        return _r_squared(self._predict(X), targets, weights)

    def loss(self, X: Data, y: Data, sample_weight: Data = None) -> Tensor:
        """Return the mean ½‖y − t‖² in standardised units plus the penalty, as a graph."""
        return self._loss(*self._examples(self._matrix(X), y, sample_weight))

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import RegressorTags

        tags = super().__sklearn_tags__()
        tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        tags.target_tags.multi_output = True
        return tags

    def _examples(self, X: Array, y: Data, sample_weight: Data) -> tuple[Array, Array, Array]:
        """X, the targets as a matrix, and the weights, without the rows of weight zero."""
        y = inputs.as_numbers(y, "y")
        inputs.check_length(y, len(X))
        if y.ndim > 2 or y.size == 0:
            raise ValueError(f"y must be a vector or a matrix, but its shape is {y.shape}.")
        targets, weights = y.reshape(len(X), -1), inputs.as_weights(sample_weight, len(X))
        if not hasattr(self, "network_"):
            self._vector = y.ndim == 1
        elif targets.shape[1] != (expected := len(self.intercepts_[-1])):
            raise ValueError(f"y has {targets.shape[1]} targets, but it had {expected} at fit.")
        used = slice(None) if weights.all() else weights > 0
        return X[used], targets[used], weights[used]

    def _predict(self, X: Array) -> Array:
        return self._output_scaling.undo(self._outputs(X))


def _r_squared(predicted: Array, targets: Array, weights: Array) -> float:
    errors = np.average((predicted - targets) ** 2, axis=0, weights=weights)
    variances = moments(targets, weights)[1]
    varies = (targets != targets[0]).any(axis=0) & (variances > 0)
    unexplained = np.divide(errors, variances, out=1.0 * (errors > 0), where=varies)
    return float(1 - unexplained.mean())
