"""Multilayer perceptrons as estimators: a thin layer over `nn.fit`."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from importlib.util import find_spec
from itertools import pairwise
from typing import Any, ClassVar, Self

import numpy as np

from .. import Op, Tensor, log_softmax, nn, no_grad, optim, softmax
from ..nn.training import History, Loss
from ..ops.losses import CROSS_ENTROPY, HALF_SQUARE, SQUARED_ERROR
from . import inputs
from .base import Classifier, Estimator
from .errors import warn
from .inputs import Array, ClassWeight, Data
from .scaling import Scaling, blocks, moments


@dataclass(repr=False, eq=False)
class MLPEstimator(Estimator):
    """The base of `MLPClassifier` and `MLPRegressor`.

    Args:
        hidden_layer_sizes: The number of units in each hidden layer.
        activation: A name or a function, as `nn.MLP` takes it.
        solver: "adam", or "sgd" with `momentum`.
        lr: The learning rate. None means 0.01 with one batch per epoch, falling to 0.001
            with a hundred; three times that for "sgd".
        alpha: The L2 penalty: each batch's summed loss gains ½·alpha·Σ‖W‖².
        batch_size: Examples per step; None for all of them.
        max_iter: The most epochs. None means 200, or enough for 5,000 steps if that is more.
        tol, n_iter_no_change: Stop once that many epochs have not lowered the loss by `tol`.
            None means 10, or enough for 50 steps: momentum can overshoot for dozens.
        early_stopping: Hold out `validation_fraction` of the data, stop also when the loss
            there has not fallen for `n_iter_no_change` epochs, and keep the best weights.
        shuffle: Visit the examples in a new order each epoch.
        standardize: Train on standardised features, and for a regressor targets.
        random_state: A seed or a `Generator`, for the first weights and the shuffling.
        verbose: Show a progress bar on long runs.

    Attributes:
        network_: The `nn.MLP`. It works in standardised units.
        coefs_, intercepts_: Its weights and biases, converted to your units.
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
    alpha: float = 1e-4
    batch_size: int | None = 200
    max_iter: int | None = None
    tol: float = 1e-4
    n_iter_no_change: int | None = None
    early_stopping: bool = False
    validation_fraction: float = 0.1
    shuffle: bool = True
    standardize: bool = True
    random_state: Any = None
    verbose: bool = False

    _mean_loss: ClassVar[Op]  # the mean over the examples of their summed losses, as one op

    @staticmethod
    def _losses(outputs: Tensor, targets: Array) -> Tensor:
        """Each example's loss for each output."""
        raise NotImplementedError

    def _objective(self) -> Loss:
        """A batch's weighted mean loss plus the penalty, as a function that `jit` takes."""
        losses, mean_loss, penalty = self._losses, self._mean_loss, self._penalty
        matrices = [layer.weight for layer in self.network_.layers]

        def objective(outputs: Tensor, packed: Array) -> Tensor:
            if packed.shape == outputs.shape:
                loss: Tensor = mean_loss(outputs, packed)
            else:  # the last column holds the weights
                loss = (losses(outputs, packed[:, :-1]) * packed[:, -1:]).sum() / len(packed)
            if penalty:
                squares = [HALF_SQUARE(W) for W in matrices]
                loss = loss + penalty * sum(squares[1:], squares[0])
            return loss

        return objective

    def _loss(self, X: Array, targets: Array, weights: Array) -> Tensor:
        outputs = self.network_(self._scaling.apply(X))
        return self._objective()(outputs, _pack(targets, weights)).named("loss")

    def _train(self, X: Array, targets: Array, weights: Array, dtype: Any) -> None:
        self._check_parameters()
        rng = inputs.as_generator(self.random_state)
        hidden = np.atleast_1d(self.hidden_layer_sizes).tolist()
        activation = self.activation
        if isinstance(activation, str) and activation == "logistic":  # scikit-learn's name
            activation = "sigmoid"
        sizes = [X.shape[1], *hidden, targets.shape[1]]
        self.network_ = nn.MLP(sizes, activation, seed=rng, dtype=dtype)
        if hidden:  # with no bias, every neuron bends at the mean, and can get stuck there
            reach = math.sqrt(3 / sizes[0])
            self.network_[0].bias.data = rng.uniform(-reach, reach, hidden[0])
        self._scaling = self._scaling_for(X, weights)
        batch_size = min(self.batch_size or len(X), len(X))
        self._penalty = float(self.alpha / (batch_size * weights.mean()))
        batches = math.ceil(len(X) / batch_size)
        epochs = self.max_iter or max(200, 5000 // batches)
        patience = self.n_iter_no_change or max(10, math.ceil(50 / batches))
        history = nn.fit(
            self.network_,
            self._scaling.apply(X, dtype),
            _pack(targets, weights).astype(dtype, copy=False),
            loss=self._objective(),
            optimizer=self._optimizer(batches),
            epochs=epochs,
            batch_size=batch_size,
            shuffle=self.shuffle,
            seed=int(rng.integers(2**32)),
            validation=float(self.validation_fraction) if self.early_stopping else None,
            patience=patience if self.early_stopping else None,
            callbacks=[lambda _, history: self._has_levelled_off(history.loss, patience)],
            progress=bool(self.verbose),
            jit=_back_end(sizes, batch_size, epochs * batches),
        )
        if dtype != np.float64:  # so that a prediction does not depend on its batch
            learned = [parameter.numpy() for parameter in self.network_.parameters()]
            self.network_ = nn.MLP.from_weights(learned[::2], learned[1::2], activation)
        self._report(history)

    def _check_parameters(self) -> None:
        inputs.check_choice("solver", self.solver, ["adam", "sgd"])
        inputs.check_number("alpha", self.alpha, zero=True)
        inputs.check_number("tol", self.tol, zero=True)
        for size in np.atleast_1d(self.hidden_layer_sizes).tolist():
            inputs.check_number("Each of hidden_layer_sizes", size, whole=True)
        for name in ["lr", "batch_size", "max_iter", "n_iter_no_change"]:
            if getattr(self, name) is not None:
                inputs.check_number(name, getattr(self, name), whole=name != "lr")
        if self.early_stopping and not 0 < self.validation_fraction < 1:
            raise ValueError(
                f"validation_fraction must be between 0 and 1, not {self.validation_fraction}."
            )

    def _scaling_for(self, X: Array, weights: Array) -> Scaling:
        return (
            Scaling.standard(X, weights) if self.standardize else Scaling.identity(X.shape[1])
        )

    def _optimizer(self, batches: int) -> optim.Optimizer:
        # A full batch has an exact gradient and gets few steps, so it can take long ones.
        lr = max(0.01 / math.sqrt(batches), 0.001)
        if self.solver == "sgd":
            return optim.SGD(self.network_.parameters(), self.lr or 3 * lr, self.momentum)
        return optim.Adam(self.network_.parameters(), self.lr or lr)

    def _has_levelled_off(self, losses: list[float], patience: int) -> bool:
        earlier, recent = losses[:-patience], losses[-patience:]
        return bool(earlier and min(recent) > min(earlier) - self.tol)

    def _report(self, history: History) -> None:
        self.loss_curve_, self.validation_loss_curve_ = history.loss, history.val_loss
        self.loss_, self.n_iter_ = history.loss[-1], len(history.loss)
        self.coefs_ = [np.array(layer.weight.numpy()) for layer in self.network_.layers]
        self.intercepts_ = [np.array(layer.bias.numpy()) for layer in self.network_.layers]
        self.coefs_[0] /= self._scaling.scale[:, None]
        self.intercepts_[0] -= self._scaling.mean @ self.coefs_[0]
        self.converged_ = history.stopped_early
        if not self.converged_:
            warn(
                f"{type(self).__name__} did not converge in {self.n_iter_} epochs: the loss "
                "was still falling. Raise max_iter or lr, or set early_stopping=True."
            )

    def _outputs(self, X: Array) -> Array:
        width = max(max(W.shape) for W in self.coefs_)
        with no_grad():
            parts = (self._scaling.apply(X[rows]) for rows in blocks(len(X), width, 2**20))
            return np.concatenate([self.network_(part).numpy() for part in parts])


def _pack(targets: Array, weights: Array) -> Array:
    """Let the weights travel with the targets, through `nn.fit`'s shuffling and batching."""
    if (weights == weights[0]).all():
        return targets.astype(np.float64, copy=False)
    return np.column_stack([targets, weights / weights.mean()])


def _precision(X: Data) -> Any:
    """float32 data is trained on in float32, which takes half the time."""
    return np.float32 if getattr(X, "dtype", None) == np.float32 else np.float64


def _back_end(sizes: list[int], batch_size: int, steps: int) -> bool | str:
    """The `jit` argument that repays its start-up time. A clock would make runs differ."""
    if steps < 100:
        return False
    weights = sum(n_in * n_out for n_in, n_out in pairwise(sizes))
    # Fusing saves some overhead for each layer, and passes over the weights and activations.
    nanoseconds = 40_000 * len(sizes) + 4 * weights + 2 * batch_size * sum(sizes[1:])
    pays = steps * nanoseconds > 1.5e9 * len(sizes)  # about twice numba's time to compile
    return "numba" if pays and find_spec("numba") and find_spec("scipy") else "numpy"


@dataclass(repr=False, eq=False)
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

    _mean_loss = CROSS_ENTROPY

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Train a new network."""
        dtype = _precision(X)
        with self._fitting(X, y) as X:
            X, codes, weights = self._learn_classes(X, y, sample_weight).weighted()
            self._train(X, self._one_hot(codes), weights, dtype)
        return self

    def predict_proba(self, X: Data) -> Array:
        """Return each example's probabilities, with a column for each of `classes_`."""
        probabilities: Array = softmax(self._outputs(self._matrix(X)), axis=1)
        return probabilities

    def predict(self, X: Data) -> Array:
        """Return the most probable class of each example."""
        codes = self.predict_proba(X).argmax(axis=1)
        predicted: Array = self.classes_[codes]
        return predicted

    def loss(self, X: Data, y: Data, sample_weight: Data = None) -> Tensor:
        """Return the mean cross-entropy plus the penalty, as a graph over `network_`."""
        X, codes, weights = self._examples(X, y, sample_weight)
        return self._loss(X, self._one_hot(codes), weights)

    def _one_hot(self, codes: Array) -> Array:
        rows: Array = codes[:, None] == np.arange(len(self.classes_))
        return rows

    @staticmethod
    def _losses(outputs: Tensor, targets: Array) -> Tensor:
        losses: Tensor = log_softmax(outputs, axis=1) * -targets
        return losses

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

    _mean_loss = SQUARED_ERROR

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Train a new network."""
        dtype = _precision(X)
        with self._fitting(X, y) as X:
            self._vector = np.ndim(inputs.as_numbers(y, "y")) == 1
            X, targets, weights = _weighted(X, y, sample_weight)
            self._target_scaling = scaling = self._scaling_for(targets, weights)
            # A constant target needs no learning: a scale of 0 predicts it exactly.
            varies = (targets != targets[0]).any(axis=0) | (not self.standardize)
            self._output_scaling = Scaling(scaling.mean, scaling.scale * varies)
            self._train(X, scaling.apply(targets), weights, dtype)
            self.coefs_[-1] *= self._output_scaling.scale
            self.intercepts_[-1] = self._output_scaling.undo(self.intercepts_[-1])
            if _r_squared(self._predict(X), targets, weights) < 0:
                warn(
                    "MLPRegressor fits its training data worse than their mean does. "
                    "Try another lr, a higher max_iter or a smaller alpha."
                )
        return self

    def predict(self, X: Data) -> Array:
        """Return the predicted targets, shaped as they were at `fit`."""
        predicted = self._predict(self._matrix(X))
        return predicted[:, 0] if self._vector else predicted

    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """Return R², averaged over the targets: 1 is perfect, 0 is as good as the mean."""
        X, targets, weights = self._examples(X, y, sample_weight)
        return _r_squared(self._predict(X), targets, weights)

    def loss(self, X: Data, y: Data, sample_weight: Data = None) -> Tensor:
        """Return the mean ½‖y − t‖² in standardised units plus the penalty, as a graph."""
        X, targets, weights = self._examples(X, y, sample_weight)
        return self._loss(X, self._target_scaling.apply(targets), weights)

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import RegressorTags

        tags = super().__sklearn_tags__()
        tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        tags.target_tags.multi_output = True
        return tags

    def _examples(self, X: Data, y: Data, sample_weight: Data) -> tuple[Array, Array, Array]:
        X, targets, weights = _weighted(self._matrix(X), y, sample_weight)
        expected = len(self.intercepts_[-1])
        if targets.shape[1] != expected:
            raise ValueError(f"y has {targets.shape[1]} targets, but it had {expected} at fit.")
        return X, targets, weights

    @staticmethod
    def _losses(outputs: Tensor, targets: Array) -> Tensor:
        errors = outputs - targets
        return 0.5 * errors * errors

    def _predict(self, X: Array) -> Array:
        return self._output_scaling.undo(self._outputs(X))


def _weighted(X: Array, y: Data, sample_weight: Data) -> tuple[Array, Array, Array]:
    """X, the targets as a matrix, and the weights, without the rows of weight zero."""
    targets = inputs.as_numbers(y, "y")
    inputs.check_length(targets, len(X))
    if targets.ndim > 2 or targets.size == 0:
        raise ValueError(f"y must be a vector or a matrix, but its shape is {targets.shape}.")
    weights = inputs.as_weights(sample_weight, len(X))
    used = slice(None) if weights.all() else weights > 0
    return X[used], targets.reshape(len(X), -1)[used], weights[used]


def _r_squared(predicted: Array, targets: Array, weights: Array) -> float:
    errors = np.average((predicted - targets) ** 2, axis=0, weights=weights)
    variances = moments(targets, weights)[1]
    varies = (targets != targets[0]).any(axis=0) & (variances > 0)
    unexplained = np.divide(errors, variances, out=1.0 * (errors > 0), where=varies)
    return float(1 - unexplained.mean())
