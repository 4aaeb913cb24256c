"""`fit`: the training loop, with batches, validation and early stopping."""

import math
import sys
from collections.abc import Callable, Iterable, Iterator, Sized
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np

from ..datasets import train_test_split
from ..optim import Adam, Optimizer
from ..tensor.errors import is_finite
from ..tensor.modes import no_grad, set_recording
from ..tensor.values import Array, Seed, to_array
from .arguments import as_generator, check_flags, check_sizes, values
from .losses import as_numbers, mse
from .module import Module
from .trainer import Loss, Trainer
from .transformer import Embedding

EVALUATION_BATCH = 1024  # limits the memory that a validation pass takes
BAR_DELAY = 2.0  # seconds; shorter runs show no progress bar
BLOWN_UP = 1000  # a run has diverged if it ends with this many times the loss it began with


@dataclass
class History:
    """The record of `fit`. `loss`, `val_loss` and `lr` have one entry for each epoch.

    `best_epoch` and `stopped_early` describe early stopping. `history["loss"]` works too.
    """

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
    - `callbacks`: each is called as `callback(model, history)` after every epoch, with the
      model in `eval()` mode, and stops the run by returning True.
    - `progress`: show a bar once the run has taken two seconds.
    - `jit`: compile the step with `te.jit`. True, or the name of a back end, such as "numba".

    The model trains in `train()` mode, except for frozen parts: modules that have parameters,
    of which the optimizer trains none. It is left in `eval()` mode, ready to predict, also
    after an error or Ctrl-C. A loss that stops being finite, or ends a thousand times higher
    than it began, raises `FloatingPointError`, and the model goes back to earlier weights.

    >>> from tinygrad_edu import datasets, nn, optim
    >>> X, y = datasets.xor()
    >>> model = nn.MLP([2, 8, 1], activation="tanh", seed=0)
    >>> optimizer = optim.SGD(model.parameters(), lr=0.2)
    >>> history = nn.fit(model, X, y, nn.mse, optimizer, epochs=300)
    >>> history.loss[-1] < 0.01
    True
    """
    from tqdm import tqdm

    check_sizes("fit", least=0, epochs=epochs)
    check_sizes("fit", batch_size=1 if batch_size is None else batch_size)
    check_sizes("fit", patience=1 if patience is None else patience)
    check_flags("fit", shuffle=shuffle, progress=progress)
    as_generator(seed)
    is_loss = callable(loss) and not isinstance(loss, type)
    if not (isinstance(model, Module) and is_loss and isinstance(optimizer, Optimizer | None)):
        raise TypeError(
            "fit(model, X, y, loss, optimizer) takes a Module, a function as loss, such as "
            "nn.mse, and an optimizer that is already made, such as "
            "optim.SGD(model.parameters(), lr=0.1)."
        )
    X, y = examples(model, X, y)
    if isinstance(validation, int | float | np.number) and not isinstance(validation, bool):
        X, X_held, y, y_held = train_test_split(X, y, float(validation), seed)
        validation = X_held, y_held
    if validation is not None and not (isinstance(validation, Sized) and len(validation) == 2):
        raise TypeError("validation is a pair (X, y), or a fraction such as 0.2.")
    held_out = None if validation is None else examples(model, *validation, of="validation ")
    callbacks = [callbacks] if callable(callbacks) else list(callbacks)
    optimizer = optimizer or Adam(model.parameters())
    trainer, history = Trainer(model, loss, optimizer, jit), History()
    to_start, to_best, lowest = trainer.keep(), None, math.inf

    def evaluate(X: Array, y: Array) -> float:
        """The mean loss on some data, without learning."""
        with no_grad():
            parts = batches(X, y, EVALUATION_BATCH, None)
            return float(sum(loss(model(a), b).item() * len(a) for a, b in parts) / len(X))

    looks = held_out or patience or callbacks  # at the model, after each epoch
    hidden = not progress or sys.stderr is None  # a program without a console has no stderr
    bar = tqdm(range(epochs), unit="epoch", delay=BAR_DELAY, disable=hidden, leave=False)
    try:
        with bar, set_recording(True):
            for epoch in bar:
                if schedule is not None:
                    optimizer.lr = schedule(optimizer.epochs)
                if epoch == 0 or looks:
                    trainer.resume()
                # The order depends on the epoch, so that a resumed run repeats none.
                source: Any = (
                    [seed, optimizer.epochs] if isinstance(seed, int | np.integer) else seed
                )
                rng = np.random.default_rng(source) if shuffle and batch_size else None
                history.loss.append(trainer.epoch(batches(X, y, batch_size, rng)))
                history.lr.append(optimizer.lr)
                optimizer.epochs += 1
                bar.set_postfix_str(f"loss={history.loss[-1]:.4g}", refresh=False)

                if looks:
                    trainer.pause()
                if held_out:
                    history.val_loss.append(evaluate(*held_out))
                if patience:
                    score = history.val_loss[-1] if held_out else evaluate(X, y)
                    if score < lowest:
                        to_best, lowest, history.best_epoch = trainer.keep(), score, epoch
                answers = [callback(model, history) for callback in callbacks]
                is_stopped = any(answer is True or answer is np.True_ for answer in answers)
                if is_stopped or (patience and epoch - (history.best_epoch or 0) >= patience):
                    history.stopped_early = True
                    break
    finally:
        if to_best is not None:
            to_best()
        trainer.pause()

    # The loss of the first batch may be low by chance, so check on all the data.
    if epochs and history.loss[-1] > BLOWN_UP * max(abs(trainer.first_loss), 1):
        to_end, after = trainer.keep(), evaluate(X, y)
        to_start()
        before = evaluate(X, y)
        if not after <= BLOWN_UP * max(abs(before), 1):
            raise FloatingPointError(
                f"Training raised the loss from {before:.3g} to {after:.3g}. {trainer.cure()} "
                "The model has the weights that it began with."
            )
        to_end()
    return history


def examples(model: Module, X: Any, y: Any, of: str = "") -> tuple[Array, Array]:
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
    # A vector holds one feature of each example, or else one token.
    return (X[:, None] if X.ndim == 1 and not model.parts(Embedding) else X), y


def batches(X: Array, y: Array, size: int | None, rng: Any) -> Iterator[tuple[Array, Array]]:
    """Cut the data into batches. With `rng` it is shuffled, unless there is only one batch."""
    n, size = len(X), size or len(X)
    order = rng.permutation(n) if rng and size < n else None
    starts = list(range(0, n, size))
    if size > 1 and n > size and n % size == 1:
        starts.pop()  # a batch of one has no statistics for BatchNorm
    for start, stop in pairwise([*starts, n]):
        if order is None:
            yield X[start:stop], y[start:stop]
        else:
            yield X.take(order[start:stop], 0), y.take(order[start:stop], 0)
