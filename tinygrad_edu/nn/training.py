"""`fit`: the training loop, with the chores around it."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..core.node import history as ancestors
from ..core.node import no_grad, set_recording
from ..datasets import train_test_split
from ..optim import Adam, Optimizer
from ..tensor.errors import check_count, is_finite, non_finite_story
from ..tensor.tensor import Tensor
from ..tensor.values import Array, Seed, to_array
from .arguments import values
from .losses import as_numbers, mse
from .module import Module

Loss = Callable[[Any, Any], Tensor]

EVALUATION_BATCH = 1024  # bounds the memory that a validation pass takes
BAR_DELAY = 2.0  # seconds; shorter runs show no progress bar


@dataclass
class History:
    """What `fit` saw, with one entry for each epoch. `history["loss"]` works too."""

    loss: list[float] = field(default_factory=list)  # the mean over the epoch's examples
    val_loss: list[float] = field(default_factory=list)  # empty without a validation set
    lr: list[float] = field(default_factory=list)
    best_epoch: int | None = None  # the index of the lowest loss that early stopping saw
    stopped_early: bool = False

    def __getitem__(self, key: str) -> Any:
        return vars(self)[key]

    def __repr__(self) -> str:
        last = [f", {key}={self[key][-1]:.4g}" for key in ("loss", "val_loss") if self[key]]
        return f"History({len(self.loss)} epochs{''.join(last)})"


class Checkpoint:
    """The state of a model and its optimizer. Arrays never change, so this copies none."""

    def __init__(self, tensors: list[Tensor], optimizer: Optimizer) -> None:
        self.tensors, self.optimizer = tensors, optimizer
        self.values = [tensor.node.value for tensor in tensors]
        self.state = [state.copy() for state in optimizer.state]

    def is_finite(self) -> bool:
        """Whether all the weights were finite."""
        return all(map(is_finite, self.values))

    def restore(self) -> None:
        """Go back to this state."""
        for tensor, value in zip(self.tensors, self.values, strict=True):
            tensor.assign(value)
            tensor.zero_grad()
        self.optimizer.state = [state.copy() for state in self.state]


def descent(model: Module, loss_of: Loss, optimizer: Optimizer) -> Loss:
    """The function that takes one step of gradient descent on a batch, and returns its loss."""

    def step(x: Array, y: Array) -> Tensor:
        loss = loss_of(model(x), y)
        if is_finite(loss.node.value):
            loss.backward()
            optimizer.step()
        return loss

    return step


class Trainer:
    """Takes the steps of `fit`, and goes back to the last good weights if one diverges."""

    def __init__(
        self, model: Module, loss: Loss, optimizer: Optimizer, jit: bool | str = False
    ) -> None:
        self.model, self.loss, self.optimizer = model, loss, optimizer
        self.step = self.first_step = descent(model, loss, optimizer)
        if jit:
            from .. import compiler

            self.step = compiler.jit(self.step, "numpy" if jit is True else jit)
        if set(model.parameters()).isdisjoint(optimizer.params):
            raise ValueError(
                "The optimizer holds none of this model's parameters, so nothing would be "
                "learned. Create it from model.parameters()."
            )
        self.tensors = list(dict.fromkeys([*model.tensors().values(), *optimizer.params]))
        self.epoch_start = self.checkpoint()
        self.good = self.epoch_start  # the last weights that gave a finite loss
        self.steps = 0
        optimizer.zero_grad()

    def checkpoint(self) -> Checkpoint:
        """The present state."""
        return Checkpoint(self.tensors, self.optimizer)

    @np.errstate(all="ignore")  # an overflow that matters ends in the clearer error below
    def epoch(self, batches: Iterable[tuple[Array, Array]]) -> float:
        """Take a step on each batch, and return the mean loss."""
        total, examples = 0.0, 0
        for x, y in batches:
            self.steps += 1
            before = self.checkpoint()
            # The first step creates the optimizer's state, and is not worth a program.
            loss = self.step(x, y) if self.steps > 1 else self.first_step(x, y)
            if self.steps == 1:
                self.check_pairing(loss, len(x))
            value = loss.item()
            if not math.isfinite(value):
                raise self.diverged(f"The loss became {value}", non_finite_story(loss.node))
            self.good = before
            total, examples = total + value * len(x), examples + len(x)
        end = self.checkpoint()
        if not end.is_finite():
            raise self.diverged("The weights stopped being finite", "")
        self.epoch_start = end
        return total / examples

    def check_pairing(self, loss: Tensor, n: int) -> None:
        """Refuse a loss of the user's own that compares each prediction with every target."""
        for node in ancestors(loss.node):
            shapes = {
                (np.shape(v), s is None) for s, v in zip(node.inputs, node.values, strict=True)
            }
            if (
                n > 1
                and node.value.shape == (n, n)
                and shapes == {((n, 1), False), ((n,), True)}
            ):
                self.good.restore()
                raise ValueError(
                    f"The loss broadcasts a column of shape ({n}, 1) against an array of "
                    f"shape ({n},), which pairs every example with every other. "
                    "Pass y.reshape(-1, 1), or use a loss from nn."
                )

    def diverged(self, event: str, story: str) -> FloatingPointError:
        """Restore the last good weights, and return the error to raise."""
        if self.good.is_finite():
            self.good.restore()
        else:  # an infinite weight can hide behind a saturated unit for some steps
            self.epoch_start.restore()
        cure = f"Try a learning rate below {self.optimizer.lr:g}, or standardise the data."
        if self.steps == 1 and story:
            cure = "No step had been taken yet, so check the data, the model and the loss."
        where = f"at step {self.steps} (epoch {self.optimizer.epochs + 1})"
        sentences = [
            f"{event} {where}.",
            story,
            cure,
            "The model keeps its last finite weights.",
        ]
        return FloatingPointError(" ".join(filter(None, sentences)))

    def evaluate(self, X: Array, y: Array) -> float:
        """The mean loss on other data, with dropout off and without learning."""
        with in_mode(self.model, training=False), no_grad():
            parts = batches(X, y, EVALUATION_BATCH, None)
            return float(
                sum(self.loss(self.model(a), b).item() * len(a) for a, b in parts) / len(X)
            )


def fit(
    model: Module,
    X: Any,
    y: Any,
    loss: Loss = mse,
    optimizer: Optimizer | None = None,
    epochs: int = 100,
    batch_size: int | None = 32,
    *,
    shuffle: bool = True,
    seed: Seed = 0,
    validation: tuple[Any, Any] | float | None = None,
    patience: int | None = None,
    schedule: Callable[[int], float] | None = None,
    callbacks: Iterable[Callable[[Module, History], bool | None]] = (),
    progress: bool = True,
    jit: bool | str = False,
) -> History:
    """Train `model` so that `loss(model(X), y)` falls, and return the `History`.

    - `optimizer`: Adam with its defaults, unless you give one.
    - `batch_size`: 1 for a step per example, k for mini-batches, None for the full batch. A
      single example left over joins the last mini-batch.
    - `seed`: fixes the shuffling and the validation split.
    - `validation`: `(X, y)`, or the fraction of the data to hold out.
    - `patience`: stop after this many epochs without a new lowest validation loss (training
      loss, without a validation set), and restore the best weights.
    - `schedule`: gives the learning rate for an epoch. Epochs count from 0 over the life of
      the optimizer, so a second call goes on where the first stopped.
    - `callbacks`: each is called as `callback(model, history)` after every epoch, and stops
      the run by returning True.
    - `progress`: show a bar once the run has taken two seconds.
    - `jit`: compile the step with `te.jit`. True, or the name of a back end, such as "numba".

    The model is left in `eval()` mode, ready to predict. If the loss stops being finite, this
    raises `FloatingPointError`, and the model keeps its last finite weights.

    >>> from tinygrad_edu import datasets, nn, optim
    >>> X, y = datasets.xor()
    >>> model = nn.MLP([2, 8, 1], activation="tanh", seed=0)
    >>> optimizer = optim.SGD(model.parameters(), lr=0.2)
    >>> history = nn.fit(model, X, y, nn.mse, optimizer, epochs=300)
    >>> history.loss[-1] < 0.01
    True
    """
    from tqdm import tqdm

    check_count("epochs", epochs, least=0)
    for name, count in (("batch_size", batch_size), ("patience", patience)):
        if count is not None:
            check_count(name, count)
    if not callable(loss) or not isinstance(optimizer, Optimizer | None):
        raise TypeError(
            "fit takes a function as loss, such as nn.mse, and an optimizer that is already "
            "made, such as optim.SGD(model.parameters(), lr=0.1)."
        )
    X, y = examples(X, y)
    if isinstance(validation, int | float | np.floating):
        X, X_held, y, y_held = train_test_split(X, y, float(validation), seed)
        validation = X_held, y_held
    held_out = None if validation is None else examples(*validation, of="validation ")
    callbacks = [callbacks] if callable(callbacks) else list(callbacks)
    optimizer = optimizer or Adam(model.parameters())
    trainer, history = Trainer(model, loss, optimizer, jit), History()
    best, lowest = None, math.inf

    model.train()
    bar = tqdm(range(epochs), unit="epoch", delay=BAR_DELAY, disable=not progress, leave=False)
    with bar, set_recording(True):
        for epoch in bar:
            if schedule is not None:
                optimizer.lr = schedule(optimizer.epochs)
            order = shuffled(len(X), batch_size, seed, optimizer.epochs) if shuffle else None
            history.loss.append(trainer.epoch(batches(X, y, batch_size, order)))
            history.lr.append(optimizer.lr)
            optimizer.epochs += 1
            if held_out is not None:
                history.val_loss.append(trainer.evaluate(*held_out))
            bar.set_postfix_str(f"loss={history.loss[-1]:.4g}", refresh=False)

            answers = [callback(model, history) for callback in callbacks]
            stop = any(answer is True or answer is np.True_ for answer in answers)
            if callbacks:
                model.train()  # a callback may have switched it to make predictions
            if patience is not None:
                score = history.val_loss[-1] if held_out else trainer.evaluate(X, y)
                if score < lowest:
                    best, lowest, history.best_epoch = trainer.checkpoint(), score, epoch
                stop = stop or epoch - (history.best_epoch or 0) >= patience
            if stop:
                history.stopped_early = True
                break
    if best is not None:
        best.restore()
    model.eval()
    return history


def examples(X: Any, y: Any, of: str = "") -> tuple[Array, Array]:
    """Check a data set, and return it as arrays. Rows pair up by position."""
    X, y = to_array(values(X), copy=None), values(as_numbers("fit", y))
    if not X.ndim or not y.ndim or len(X) != len(y) or not len(X):
        raise ValueError(
            f"{of}X and y need one row for each example, and at least one example, "
            f"but their shapes are {X.shape} and {y.shape}."
        )
    for name, data in (("X", X), ("y", y)):
        if not is_finite(data):
            where = tuple(np.argwhere(~np.isfinite(data))[0].tolist())
            raise ValueError(
                f"{of}{name} holds {data[where]} in row {where[0]}, at index {where}. "
                "Drop such rows, or fill in the missing values."
            )
    return (X[:, None] if X.ndim == 1 else X), y  # a vector holds one feature


def shuffled(n: int, batch_size: int | None, seed: Seed, epoch: int) -> Array:
    """The order of the examples. It depends on the epoch, so a resumed run repeats none."""
    if batch_size is None or batch_size >= n:
        return None  # within one batch the order does not matter
    source = [seed, epoch] if isinstance(seed, int | np.integer) else seed
    return np.random.default_rng(source).permutation(n)


def batches(
    X: Array, y: Array, size: int | None, order: Array
) -> Iterator[tuple[Array, Array]]:
    """Cut the data into batches, in the given order if there is one."""
    n = len(X)
    size = size or n
    starts = list(range(0, n, size))
    if size > 1 and n > size and n % size == 1:
        starts.pop()  # a batch of one has no statistics for BatchNorm
    for start, stop in zip(starts, [*starts[1:], n], strict=True):
        if order is None:
            yield X[start:stop], y[start:stop]
        else:
            yield X.take(order[start:stop], 0), y.take(order[start:stop], 0)


@contextmanager
def in_mode(model: Module, training: bool) -> Iterator[None]:
    """Put `model` in training or evaluation mode for a block."""
    before = model.training
    model.train(training)
    try:
        yield
    finally:
        model.train(before)
