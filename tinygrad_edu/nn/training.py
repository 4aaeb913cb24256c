"""`fit`: the training loop, with batches, validation and early stopping."""

import sys
from collections.abc import Callable, Iterable, Sized
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np

from ..core.node import next_number
from ..datasets import train_test_split
from ..optim import Adam, Optimizer
from ..tensor.errors import is_finite, non_finite_story
from ..tensor.modes import no_grad, set_recording
from ..tensor.tensor import Tensor
from ..tensor.values import Array, Seed, to_array
from ..tensor.writes import assign
from .arguments import check_flags, check_sizes, values
from .audit import audit
from .losses import as_numbers, mse
from .module import Module, parameters_of
from .transformer import Embedding

Loss = Callable[[Any, Any], Tensor]

EVALUATION_BATCH = 1024  # limits the memory that a validation pass takes
BAR_DELAY = 2.0  # seconds; shorter runs show no progress bar
BLOWN_UP = 1000  # a run has diverged if it ends with this many times the loss it began with
CURE = "Try a learning rate below {:g}, or standardise the data."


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
    is_loss = callable(loss) and not isinstance(loss, type)
    if not (isinstance(model, Module) and is_loss and isinstance(optimizer, Optimizer | None)):
        raise TypeError(
            "fit(model, X, y, loss, optimizer) takes a Module, a function such as nn.mse, and "
            "an optimizer that is already made, such as optim.SGD(model.parameters(), lr=0.1)."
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
    to_start, to_best, lowest = trainer.keep(whole=True), None, np.inf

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
                key = [seed, optimizer.epochs] if isinstance(seed, int | np.integer) else seed
                history.loss.append(trainer.epoch(batches(X, y, batch_size, shuffle, key)))
                history.lr.append(optimizer.lr)
                optimizer.epochs += 1
                bar.set_postfix_str(f"loss={history.loss[-1]:.4g}", refresh=False)

                if looks:
                    trainer.pause()
                if held_out:
                    history.val_loss.append(trainer.evaluate(*held_out))
                if patience:
                    score = history.val_loss[-1] if held_out else trainer.evaluate(X, y)
                    if score < lowest:
                        to_best = trainer.keep(whole=True)
                        lowest, history.best_epoch = score, epoch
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
        to_end, after = trainer.keep(whole=True), trainer.evaluate(X, y)
        to_start()
        if not after <= BLOWN_UP * max(abs(before := trainer.evaluate(X, y)), 1):
            raise FloatingPointError(
                f"Training raised the loss from {before:.3g} to {after:.3g}. "
                f"{CURE.format(optimizer.lr)} The model has the weights that it began with."
            )
        to_end()
    return history


class Trainer:
    """Takes whole steps or none, and goes back to the last good weights if one diverges."""

    def __init__(
        self, model: Module, loss: Loss, optimizer: Optimizer, jit: bool | str
    ) -> None:
        self.parameters = set(model.parameters())
        if self.parameters.isdisjoint(optimizer.params):
            raise ValueError(
                "The optimizer holds none of this model's parameters, so nothing would be "
                "learned. Create it from model.parameters()."
            )
        self.model, self.loss, self.optimizer = model, loss, optimizer
        self.tensors = list(dict.fromkeys([*model.tensors().values(), *optimizer.params]))
        self.step = descent(model, loss, optimizer)
        if jit:
            from .. import compiler

            self.step = compiler.jit(self.step, "numpy" if jit is True else jit)
        self.untrained: list[Tensor] = []  # leaves that get a gradient, but no update
        self.steps, self.first_loss, self.start = 0, np.inf, next_number()
        self.to_good = self.keep()  # the last weights that gave a finite loss

    def keep(self, whole: bool = False) -> Callable[[], None]:
        """Return a function that brings the weights and the optimizer back to what they are.

        `whole` includes the statistics that `forward` assigns to attributes.
        """
        weights = [(t, t.node.value) for t in self.tensors]  # these arrays never change
        optimizer, states = self.optimizer, [state.copy() for state in self.optimizer.state]
        attributes = [
            (vars(module), name, value.copy() if isinstance(value, np.ndarray) else value)
            for module in (self.model.parts(Module).values() if whole else ())
            for name, value in vars(module).items()
            if isinstance(value, Tensor | np.ndarray | np.generic | float)
        ]

        def go_back() -> None:
            for tensor, value in weights:
                if tensor.node.value is not value:
                    assign(tensor, value)
                tensor.zero_grad()
            optimizer.state = [state.copy() for state in states]
            for place, name, value in attributes:
                place[name] = value

        return go_back

    def resume(self) -> None:
        """Put the model in training mode, except for its frozen parts."""
        self.model.train()
        trained = {parameter for parameter in self.optimizer.params if parameter.requires_grad}
        for module in self.model.parts(Module).values() if self.parameters - trained else ():
            if (own := parameters_of(module).values()) and trained.isdisjoint(own):
                module.eval()

    def pause(self) -> None:
        """Make the model ready to look at: in `eval()` mode, with no sums of gradients."""
        self.model.eval()
        for leaf in self.untrained:
            leaf.zero_grad()

    def evaluate(self, X: Array, y: Array) -> float:
        """The mean loss on some data, without learning."""
        with no_grad():
            parts = batches(X, y, EVALUATION_BATCH)
            total = sum(self.loss(self.model(a), b).item() * len(a) for a, b in parts)
        return float(total / len(X))

    def checked_loss(self, output: Any, y: Array) -> Tensor:
        """The loss of the first step, whose graph is checked for mistakes."""
        loss, chosen = self.loss(output, y), self.optimizer.params
        self.untrained = audit(self.model, chosen, output, loss, self.start, len(y))
        self.first_loss = loss.item()
        return loss

    @np.errstate(all="ignore")  # an overflow that matters ends in the clearer error below
    def epoch(self, batches: Iterable[tuple[Array, Array]]) -> float:
        """Take a step on each batch, and return the mean loss."""
        total, examples, optimizer = 0.0, 0, self.optimizer
        is_sound: Any = lambda: all(is_finite(p.node.value) for p in optimizer.params)
        to_start = to_before = self.keep()
        try:
            for x, y in batches:
                to_before, self.steps = self.keep(), self.steps + 1
                if self.steps == 1:
                    loss = descent(self.model, self.checked_loss, optimizer)(x, y)
                else:
                    loss = self.step(x, y)
                self.to_good = to_before
                total, examples = total + loss.item() * len(x), examples + len(x)
            if not is_sound():
                raise FloatingPointError("The weights stopped being finite.")
        except FloatingPointError as error:
            self.to_good()
            if not is_sound():  # a saturated unit can hide an infinite weight for some steps
                to_start()
            cure = CURE if examples or self.steps > 1 else "Check the data and the model."
            raise FloatingPointError(
                f"Training stopped at step {self.steps} (epoch {optimizer.epochs + 1}). "
                f"{error} {cure.format(optimizer.lr)} The model keeps its last finite weights, "
                "or with patience its best ones."
            ) from None
        except BaseException:  # such as Ctrl-C in the middle of an update
            to_before()
            raise
        return total / examples


def descent(model: Module, loss_of: Loss, optimizer: Optimizer) -> Loss:
    """The function that takes one step of gradient descent on a batch, and returns its loss."""
    parameters = list(dict.fromkeys([*model.parameters(), *optimizer.params]))

    def step(x: Array, y: Array) -> Tensor:
        loss = loss_of(model(x), y)
        if not is_finite(loss.node.value):
            story = non_finite_story(loss.node)
            raise FloatingPointError(f"The loss became {loss.item()}. {story}")
        for parameter in parameters:
            parameter.zero_grad()
        loss.backward()
        optimizer.step()
        return loss

    return step


def examples(model: Module, X: Any, y: Any, of: str = "") -> tuple[Array, Array]:
    """Check a data set, and return it as arrays. Rows pair up by position."""
    X, y = to_array(values(X), copy=None), values(as_numbers("fit", y))
    if not X.ndim or not y.ndim or len(X) != len(y) or not len(X):
        raise ValueError(f"{of}X and y need one row per example: {X.shape} and {y.shape}.")
    for name, data in (("X", X), ("y", y)):
        if not is_finite(data):
            where = tuple(np.argwhere(~np.isfinite(data))[0].tolist())
            raise ValueError(
                f"{of}{name} holds {data[where]} in row {where[0]}, at index {where}. "
                "Drop such rows, or fill in the missing values."
            )
    # A vector holds one feature of each example, or else one token.
    return (X[:, None] if X.ndim == 1 and not model.parts(Embedding) else X), y


def batches(X: Array, y: Array, size: int | None, shuffle: bool = False, seed: Any = 0) -> Any:
    """Cut the data into batches. A single batch is never shuffled."""
    n, size = len(X), size or len(X)
    order = np.random.default_rng(seed).permutation(n) if shuffle and size < n else None
    # A batch of one has no statistics for BatchNorm, so none starts at the last example.
    starts = range(0, n - 1 if size > 1 and n > 1 else n, size)
    for start, stop in pairwise([*starts, n]):
        if order is None:
            yield X[start:stop], y[start:stop]
        else:
            yield X.take(order[start:stop], 0), y.take(order[start:stop], 0)
