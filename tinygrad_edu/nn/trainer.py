"""The steps of `fit`, and the way back to good weights when one fails."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ..core.node import next_number
from ..optim import Optimizer
from ..tensor.errors import is_finite, non_finite_story
from ..tensor.tensor import Tensor, wrap
from ..tensor.values import Array
from ..tensor.writes import assign
from .audit import audit
from .module import Module, parameters_of

Loss = Callable[[Any, Any], Tensor]


class Checkpoint:
    """The state of a model and its optimizer. Arrays never change, so this copies none."""

    __slots__ = ("optimizer", "state", "tensors", "values")

    def __init__(self, tensors: list[Tensor], optimizer: Optimizer) -> None:
        self.tensors, self.optimizer = tensors, optimizer
        self.values = [tensor.node.value for tensor in tensors]
        self.state = [state.copy() for state in optimizer.state]

    def is_finite(self) -> bool:
        """Whether all the trained weights were finite. A constant mask may hold -inf."""
        pairs = zip(self.tensors, self.values, strict=True)
        return all(is_finite(value) for tensor, value in pairs if tensor.requires_grad)

    def restore(self) -> None:
        """Go back to this state."""
        for tensor, value in zip(self.tensors, self.values, strict=True):
            if tensor.node.value is not value:
                assign(tensor, value)
            tensor.zero_grad()
        self.optimizer.state = [state.copy() for state in self.state]


def descent(model: Module, loss_of: Loss, optimizer: Optimizer, others: list[Tensor]) -> Loss:
    """The function that takes one step on a batch. `others` get gradients, but no update."""

    def step(x: Array, y: Array) -> Tensor:
        loss = loss_of(model(x), y)
        if is_finite(loss.node.value):
            optimizer.zero_grad()
            for parameter in others:
                parameter.zero_grad()
            loss.backward()
            optimizer.step()
        return loss

    return step


class Trainer:
    """Takes whole steps or none, and goes back to the last good weights if one diverges."""

    def __init__(
        self, model: Module, loss: Loss, optimizer: Optimizer, jit: bool | str = False
    ) -> None:
        self.model, self.loss, self.optimizer = model, loss, optimizer
        self.parameters, self.trained = model.parameters(), set(optimizer.params)
        if self.trained.isdisjoint(self.parameters):
            raise ValueError(
                "The optimizer holds none of this model's parameters, so nothing would be "
                "learned. Create it from model.parameters()."
            )
        others = [parameter for parameter in self.parameters if parameter not in self.trained]
        self.step = descent(model, loss, optimizer, others)
        if jit:
            from .. import compiler

            self.step = compiler.jit(self.step, "numpy" if jit is True else jit)
        self.tensors = list(dict.fromkeys([*model.tensors().values(), *optimizer.params]))
        self.bystanders: list[Tensor] = []  # leaves behind the loss that are not trained
        self.epoch_start = self.checkpoint()
        self.good = self.epoch_start  # the last weights that gave a finite loss
        self.best = math.inf, self.epoch_start  # the lowest loss of an epoch, and its start
        self.steps, self.first_loss, self.is_paused = 0, math.inf, True

    def checkpoint(self) -> Checkpoint:
        """The present state."""
        return Checkpoint(self.tensors, self.optimizer)

    def resume(self) -> None:
        """Put the model in training mode, except for its frozen parts."""
        self.model.train()
        trained = {parameter for parameter in self.trained if parameter.requires_grad}
        if not trained.issuperset(self.parameters):
            for module in self.model.parts(Module).values():
                parameters = parameters_of(module).values()
                if parameters and trained.isdisjoint(parameters):
                    module.eval()
        self.is_paused = False

    def pause(self) -> None:
        """Make the model ready to look at: in `eval()` mode, with no sums of gradients."""
        self.model.eval()
        for leaf in self.bystanders:
            leaf.zero_grad()
        self.is_paused = True

    def first_step(self, x: Array, y: Array) -> Tensor:
        """A step that is checked for mistakes. It also creates the optimizer's state."""

        def checked_loss(output: Any, y: Array) -> Tensor:
            loss = self.loss(output, y)
            leaves = audit(self.model, self.optimizer, output, loss, start, len(x))
            self.bystanders = [wrap(leaf) for leaf in leaves]
            self.first_loss = abs(loss.item())
            return loss

        start = next_number()
        return descent(self.model, checked_loss, self.optimizer, [])(x, y)

    @np.errstate(all="ignore")  # an overflow that matters ends in the clearer error below
    def epoch(self, batches: Iterable[tuple[Array, Array]]) -> float:
        """Take a step on each batch, and return the mean loss."""
        if self.is_paused:
            self.resume()
        total, examples = 0.0, 0
        for x, y in batches:
            self.steps += 1
            before = Checkpoint(self.tensors, self.optimizer)
            try:
                loss = self.step(x, y) if self.steps > 1 else self.first_step(x, y)
            except BaseException:  # such as Ctrl-C in the middle of the update
                before.restore()
                raise
            value = loss.item()
            if not math.isfinite(value):
                raise self.diverged(f"The loss became {value}", non_finite_story(loss.node))
            self.good = before
            total, examples = total + value * len(x), examples + len(x)
        end = self.checkpoint()
        if not end.is_finite():
            raise self.diverged("The weights stopped being finite", "")
        if total / examples < self.best[0]:
            self.best = total / examples, self.epoch_start
        self.epoch_start = end
        return total / examples

    def diverged(self, event: str, story: str) -> FloatingPointError:
        """Restore the last finite weights, and return the error to raise."""
        # An infinite weight can stay unnoticed behind a saturated unit for some steps.
        (self.good if self.good.is_finite() else self.epoch_start).restore()
        cure = self.cure()
        if self.steps == 1 and story:
            cure = "No step had been taken yet, so check the data, the model and the loss."
        where = f"at step {self.steps} (epoch {self.optimizer.epochs + 1})"
        kept = "The model keeps its last finite weights, or with patience its best ones."
        sentences = [f"{event} {where}.", story, cure, kept]
        return FloatingPointError(" ".join(filter(None, sentences)))

    def blew_up(self, before: float, after: float) -> FloatingPointError:
        """Restore the weights from before the loss grew, and return the error to raise."""
        self.best[1].restore()
        return FloatingPointError(
            f"Training raised the loss from {before:.3g} to {after:.3g}. {self.cure()} "
            "The model keeps the weights from the start of its best epoch."
        )

    def cure(self) -> str:
        """What to do about a loss that grows."""
        return f"Try a learning rate below {self.optimizer.lr:g}, or standardise the data."
