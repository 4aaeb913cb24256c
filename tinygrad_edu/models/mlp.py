"""Multilayer perceptrons: their objective, and estimators that train them by `nn.fit`."""

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY
from functools import partial
from importlib.util import find_spec
from typing import Any, ClassVar, Self

import numpy as np

from .. import nn, optim
from ..nn.training import History, Loss
from ..ops.activations import softmax
from ..ops.losses import CROSS_ENTROPY, HALF_SQUARE, SQUARED_ERROR
from ..tensor.modes import no_grad
from ..tensor.tensor import Tensor
from ..tensor.values import Array
from . import inputs, penalty
from .base import Classifier, Estimator
from .errors import warn
from .inputs import ClassWeight, Data
from .parameters import ALLOWED, FROM_ZERO, POSITIVE, estimator
from .scaling import Scaling, blocks, moments

BATCH = 200  # the default number of examples in a step
TRIAL_STEPS, TRIAL_LR = 200, 0.015  # for the runs that choose the penalty
Table = tuple[Array, Array, Array]  # X, a matrix of targets, and the weights, none of them 0


def objective(network: nn.MLP, classifies: bool, penalty: float) -> Loss:
    """A batch's weighted mean loss plus ½·penalty·Σ‖W‖², as a function that `jit` takes."""
    mean_loss = CROSS_ENTROPY if classifies else SQUARED_ERROR  # nn's, without their checks
    losses = nn.cross_entropy if classifies else nn.squared_error
    matrices = [layer.weight for layer in network.layers]

    def loss_of(outputs: Tensor, packed: Array) -> Tensor:
        if packed.shape == outputs.shape:
            loss: Tensor = mean_loss(outputs, packed)
        else:  # the last column holds the weights
            loss = (losses(outputs, packed[:, :-1], "none") * packed[:, -1]).mean()
        if penalty:
            squares = [HALF_SQUARE(W) for W in matrices]
            loss = loss + penalty * sum(squares[1:], squares[0])
        return loss

    return loss_of


def pack(targets: Array, weights: Array, dtype: Any = np.float64) -> Array:
    """Append the weights to the targets, so that `nn.fit` shuffles and batches them too."""
    if (weights != weights[0]).any():
        targets = np.column_stack([targets, weights / weights.mean()])
    return targets.astype(dtype, copy=False)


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

    _allowed = ALLOWED | {"solver": ["adam", "sgd"], "lr": [POSITIVE, None], "tol": [FROM_ZERO]}
    _read_only = ("coefs_", "intercepts_")
    _classifies = False
    _table: ClassVar[Callable[..., Table]]  # turns X, y and sample_weight into a table

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Train a new network until its loss stops falling."""
        # float32 data is trained on in float32, which takes half the time.
        dtype = np.float32 if getattr(X, "dtype", None) == np.float32 else np.float64
        with self._fitting(X, y, dtype=dtype) as X:
            self._train(*self._table(X, y, sample_weight))
            if not self.converged_:
                warn(
                    f"{type(self).__name__} did not converge in {self.n_iter_} epochs: its "
                    "loss was still falling. Raise max_iter or lr, or set early_stopping=True."
                )
        return self

    def loss(self, X: Data, y: Data, sample_weight: Data = None) -> Tensor:
        """Return the mean loss, in standardised units, plus the penalty, as a graph."""
        X, targets, weights = self._table(self._matrix(X), y, sample_weight)
        loss_of = objective(self.network_, self._classifies, self._penalty)
        outputs = self.network_(self._scaling.apply(X))
        return loss_of(outputs, pack(self._scaled(targets), weights)).named("loss")

    def _train(self, X: Array, targets: Array, weights: Array) -> None:
        rng = inputs.as_generator(self.random_state)
        self._new_network(X, targets, rng)
        self._set_scalings(X, targets, weights)
        X, targets = self._scaling.apply(X, X.dtype), self._scaled(targets)
        seed, batch_size, alpha = int(rng.integers(2**32)), self._batch_size(len(X)), self.alpha
        packed, options = pack(targets, weights, X.dtype), {}
        if alpha is None and self.standardize and not self.early_stopping:
            trial = partial(self._trial, X, packed)
            alpha = penalty.choose(trial, self._classifies, X, targets, weights, seed)
            if alpha > penalty.WEAKEST:  # keep its strength at other batch sizes and weights
                alpha *= batch_size / min(BATCH, len(X)) * float(weights.mean())
        self._set_penalty(alpha, weights)
        batches = math.ceil(len(X) / batch_size)
        epochs = self._max_iter or max(200, 5000 // batches)
        patience = self.n_iter_no_change or max(10, math.ceil(50 / batches))
        if self.early_stopping:
            held = penalty.hold_out(targets, self._classifies, self.validation_fraction, seed)
            options = {"validation": (X[held], packed[held]), "patience": patience}
            X, packed = X[~held], packed[~held]

        def has_levelled_off(_: nn.Module, history: History) -> bool:
            earlier, recent = history.loss[:-patience], history.loss[-patience:]
            return bool(earlier and min(recent) > min(earlier) - self.tol)

        optimizer = self._new_optimizer(batches)
        jit = _back_end(self.network_, batch_size, epochs * batches)
        options |= {"callbacks": [has_levelled_off], "progress": bool(self.verbose), "jit": jit}
        history = self._run(X, packed, optimizer, epochs, seed=seed, **options)
        if X.dtype != np.float64:  # so that a prediction does not depend on its batch
            W_b = [parameter.numpy() for parameter in self.network_.parameters()]
            self.network_: Any = nn.MLP.from_weights(W_b[::2], W_b[1::2], self._activation())
        self._report(history)

    def _trial(self, X: Array, packed: Array, alpha: float, held: Array) -> Array:
        """Train a copy of the new network briefly, and predict the `held` rows."""
        network, kept = copy.deepcopy(self.network_), np.flatnonzero(~held)
        size = min(BATCH, len(kept))
        epochs = TRIAL_STEPS // math.ceil(len(kept) / size)
        loss = objective(network, self._classifies, alpha / size)
        optimizer = optim.Adam(network.parameters(), TRIAL_LR)
        nn.fit(network, X[kept], packed[kept], loss, optimizer, epochs, size, progress=False)
        outputs = network(X[held]).numpy()
        return softmax(outputs, axis=1) if self._classifies else outputs

    def _train_more(self, X: Array, targets: Array, weights: Array) -> None:
        """Run one epoch of `partial_fit`, on a new network if there is none."""
        if self.early_stopping:
            raise ValueError("partial_fit holds no data out: set early_stopping=False.")
        is_new = not hasattr(self, "network_")
        # Without a `fit`, the scalings follow the mean and variance of all the rows so far.
        # Two rows with the same mean, variance and total weight take their place.
        if is_new or hasattr(self, "_seen_"):
            table = np.column_stack([X, targets])
            rows, counts = getattr(self, "_seen_", (table[:0], weights[:0]))
            mean, variance = moments(np.vstack([rows, table]), np.r_[counts, weights])
            rows = mean + np.outer([-1, 1], np.sqrt(variance))
            self._seen_ = rows, np.full(2, (counts.sum() + weights.sum()) / 2)
            self._set_scalings(rows[:, : X.shape[1]], rows[:, X.shape[1] :], np.ones(2))
        if not hasattr(self, "_optimizer_"):
            self._rng_ = inputs.as_generator(self.random_state)
            if is_new:
                self._new_network(X, targets, self._rng_)
            self._optimizer_ = self._new_optimizer(batches=10)
        if is_new or self.alpha is not None:
            self._set_penalty(self.alpha, weights)
        self._optimizer_.lr = self.lr or self._optimizer_.lr
        X, packed = self._scaling.apply(X), pack(self._scaled(targets), weights)
        history = self._run(X, packed, self._optimizer_, 1, seed=self._rng_, progress=False)
        history.loss[:0] = getattr(self, "loss_curve_", [])
        self._report(history)

    def _run(self, X: Array, packed: Array, *args: Any, **options: Any) -> History:
        loss = objective(self.network_, self._classifies, self._penalty)
        options |= {"batch_size": self._batch_size(len(X)), "shuffle": self.shuffle}
        return nn.fit(self.network_, X, packed, loss, *args, **options)

    def _batch_size(self, n: int) -> int:
        return min(BATCH if self.batch_size == "auto" else int(self.batch_size or n), n)

    def _activation(self) -> Any:
        return "sigmoid" if self.activation == "logistic" else self.activation

    def _new_network(self, X: Array, targets: Array, rng: np.random.Generator) -> None:
        hidden = np.atleast_1d(self.hidden_layer_sizes).tolist()
        sizes = [X.shape[1], *hidden, targets.shape[1]]
        self.network_ = nn.MLP(sizes, self._activation(), seed=rng, dtype=X.dtype)
        if hidden:  # with zero biases every kink is at the mean, and training can stall
            reach = math.sqrt(3 / sizes[0])
            self.network_[0].bias.data = rng.uniform(-reach, reach, sizes[1])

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
        self._scaling = Scaling.of(X, weights, self.standardize)
        if not self._classifies:
            self._target_scaling = scaling = Scaling.of(targets, weights, self.standardize)
            # A constant target needs no learning: a scale of 0 predicts it exactly.
            varies = (targets != targets[0]).any(axis=0) | (not self.standardize)
            self._output_scaling = Scaling(scaling.mean, scaling.scale * varies)

    def _scaled(self, targets: Array) -> Array:
        return targets if self._classifies else self._target_scaling.apply(targets)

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


def _back_end(network: nn.MLP, batch_size: int, steps: int) -> bool | str:
    """The fastest `jit` argument, judged by sizes alone so that a seed gives the same run."""
    if steps < 300:  # tracing takes as long as it would save
        return False
    shapes = [layer.weight.shape for layer in network.layers]
    # Fusing saves some overhead for each layer, and passes over the weights and activations.
    passes = sum((4 * n_in + 2 * batch_size) * n_out for n_in, n_out in shapes)
    nanoseconds = 40_000 + passes / (len(shapes) + 1)
    pays = steps * nanoseconds > 1.5e9  # about twice numba's time to compile a layer
    return "numba" if pays and find_spec("numba") else "numpy"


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

    def partial_fit(
        self, X: Data, y: Data, classes: Data = None, sample_weight: Data = None
    ) -> Self:
        """Train for one epoch on these examples. The first call needs all the `classes`."""
        with self._fitting(X, y, resume=True) as X:
            self._declare(classes)
            X, targets, weights = self._table(X, y, sample_weight)
            if len(X):
                self._train_more(X, targets, weights)
        return self

    def predict_proba(self, X: Data) -> Array:
        """Return each example's probabilities, with a column for each of `classes_`."""
        return softmax(self._outputs(self._matrix(X)), axis=1)

    def predict(self, X: Data) -> Array:
        """Return the most probable class of each example."""
        codes = self.predict_proba(X).argmax(axis=1)  # first, to check that it is fitted
        return self.classes_[codes]

    def _table(self, X: Array, y: Data, sample_weight: Data) -> Table:
        X, codes, weights = self._examples(X, y, sample_weight).weighted()
        return X, codes[:, None] == np.arange(len(self.classes_)), weights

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
        """Train a new network until its loss stops falling."""
        if super().fit(X, y, sample_weight).score(X, y, sample_weight) < 0:
            warn(
                "MLPRegressor fits its training data worse than their mean does. "
                "Try another lr, a higher max_iter or a smaller alpha."
            )
        return self

    def partial_fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Train for one epoch on these examples."""
        with self._fitting(X, y, resume=True) as X:
            self._train_more(*self._table(X, y, sample_weight))
        return self

    def predict(self, X: Data) -> Array:
        """Return the predicted targets, shaped as they were at `fit`."""
        outputs = self._outputs(self._matrix(X))
        return self._output_scaling.undo(outputs[:, 0] if self._vector else outputs)

    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """Return R², averaged over the targets: 1 is perfect, 0 is as good as the mean."""
        X, targets, weights = self._table(self._matrix(X), y, sample_weight)
        predicted = self._output_scaling.undo(self._outputs(X))
        errors = np.average((predicted - targets) ** 2, axis=0, weights=weights)
        variances = moments(targets, weights)[1]  # exactly 0 for a constant target
        unexplained = np.divide(errors, variances, out=1.0 * (errors > 0), where=variances > 0)
        return float(1 - unexplained.mean())

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import RegressorTags, Tags, TargetTags

        targets = TargetTags(required=True, multi_output=True)
        return Tags("regressor", targets, regressor_tags=RegressorTags())

    def _table(self, X: Array, y: Data, sample_weight: Data) -> Table:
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
