"""The steps of `fit`, and the way back to good weights when one fails."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ..core.node import next_number
from ..optim import Optimizer, State
from ..tensor.errors import is_finite, non_finite_story
from ..tensor.tensor import Tensor
from ..tensor.values import Array
from ..tensor.writes import assign
from .audit import audit
from .module import Module, parameters_of

Loss = Callable[[Any, Any], Tensor]
Checkpoint = tuple[list[Array], list[State]]


class Trainer:
    """Takes whole steps or none, and goes back to the last good weights if one diverges."""

    def __init__(
        self, model: Module, loss: Loss, optimizer: Optimizer, jit: bool | str
    ) -> None:
        self.model, self.loss, self.optimizer = model, loss, optimizer
        self.parameters = set(model.parameters())
        if self.parameters.isdisjoint(optimizer.params):
            raise ValueError(
                "The optimizer holds none of this model's parameters, so nothing would be "
                "learned. Create it from model.parameters()."
            )
        self.tensors = list(dict.fromkeys([*model.tensors().values(), *optimizer.params]))
        self.step = descent(model, loss, optimizer)
        if jit:
            from .. import compiler

            self.step = compiler.jit(self.step, "numpy" if jit is True else jit)
        self.untrained: list[Tensor] = []  # leaves that get a gradient, but no update
        self.steps, self.first_loss = 0, np.inf
        self.good = self.checkpoint()  # the last weights that gave a finite loss

    def checkpoint(self) -> Checkpoint:
        """The state of the model and the optimizer. Arrays never change, so none is copied."""
        return [t.node.value for t in self.tensors], [s.copy() for s in self.optimizer.state]

    def restore(self, checkpoint: Checkpoint) -> None:
        """Go back to an earlier state."""
        for tensor, value in zip(self.tensors, checkpoint[0], strict=True):
            if tensor.node.value is not value:
                assign(tensor, value)
            tensor.zero_grad()
        self.optimizer.state = [state.copy() for state in checkpoint[1]]

    def keep(self) -> Callable[[], None]:
        """Return a function that brings the model back to what it is now.

        Unlike a checkpoint, it covers statistics that `forward` assigns to attributes.
        """
        checkpoint = self.checkpoint()
        kept = [
            (module, name, value.copy() if isinstance(value, np.ndarray) else value)
            for module in self.model.parts(Module).values()
            for name, value in vars(module).items()
            if isinstance(value, Tensor | np.ndarray | np.generic)
        ]

        def go_back() -> None:
            self.restore(checkpoint)
            for module, name, value in kept:
                vars(module)[name] = value

        return go_back

    def resume(self) -> None:
        """Put the model in training mode, except for its frozen parts."""
        self.model.train()
        trained = {parameter for parameter in self.optimizer.params if parameter.requires_grad}
        for module in self.model.parts(Module).values() if self.parameters - trained else ():
            parameters = parameters_of(module).values()
            if parameters and trained.isdisjoint(parameters):
                module.eval()

    def pause(self) -> None:
        """Make the model ready to look at: in `eval()` mode, with no sums of gradients."""
        self.model.eval()
        for leaf in self.untrained:
            leaf.zero_grad()

    def first_step(self, x: Array, y: Array) -> Tensor:
        """A step that is checked for mistakes. It also creates the optimizer's state."""

        def checked_loss(output: Any, y: Array) -> Tensor:
            loss = self.loss(output, y)
            self.untrained = audit(self.model, self.optimizer, output, loss, start, len(x))
            self.first_loss = loss.item()
            return loss

        start = next_number()
        return descent(self.model, checked_loss, self.optimizer)(x, y)

    @np.errstate(all="ignore")  # an overflow that matters ends in the clearer error below
    def epoch(self, batches: Iterable[tuple[Array, Array]]) -> float:
        """Take a step on each batch, and return the mean loss."""
        total, examples = 0.0, 0
        start = before = self.checkpoint()
        try:
            for x, y in batches:
                self.steps += 1
                before = self.checkpoint()
                loss = self.step(x, y) if self.steps > 1 else self.first_step(x, y)
                self.good = before
                total, examples = total + loss.item() * len(x), examples + len(x)
            if not self.has_finite_weights():
                raise FloatingPointError("The weights stopped being finite.")
        except FloatingPointError as error:
            self.restore(self.good)
            if not self.has_finite_weights():  # a saturated unit can hide one for some steps
                self.restore(start)
            has_stepped = examples or self.steps > 1
            cure = self.cure() if has_stepped else "Check the data and the model."
            raise FloatingPointError(
                f"Training stopped at step {self.steps} (epoch {self.optimizer.epochs + 1}). "
                f"{error} {cure} The model keeps its last finite weights, or with patience "
                "its best ones."
            ) from None
        except BaseException:  # such as Ctrl-C in the middle of an update
            self.restore(before)
            raise
        return total / examples

    def has_finite_weights(self) -> bool:
        """Whether no trained weight is NaN or infinite."""
        return all(is_finite(parameter.node.value) for parameter in self.optimizer.params)

    def cure(self) -> str:
        """What to do about a loss that grows."""
        return f"Try a learning rate below {self.optimizer.lr:g}, or standardise the data."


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
