"""What a tensor remembers about its gradient, so that each update uses the right one."""

from dataclasses import dataclass

import numpy as np

from ..core.node import Total
from .values import Array


class Pass:
    """One call of `backward()`. All the leaves that it reached share this object."""

    used = False  # whether it has been followed by an update of one of those leaves


@dataclass(eq=False)
class Ledger(Total):
    """A leaf's gradient, with what is needed to notice a missing `zero_grad()`.

    With two networks, as in a GAN, the pass that trains one also leaves a gradient in the
    other. If that is not zeroed, the other's own pass is added to it.
    """

    applied: bool = False  # whether an optimizer has used `grad`
    frozen: bool = False  # whether `requires_grad` was on, and has been switched off
    last_pass: Pass | None = None
    unzeroed: bool = False  # whether the leaf has been updated, and not zeroed since
    leftover: bool = False  # whether `grad` includes a pass that was made for another update

    def add(self, g: Array) -> None:
        if not self.passes:
            self.grad, self.passes, self.applied, self.leftover = g, 1, False, False
            return
        if self.unzeroed and self.last_pass and self.last_pass.used:
            self.leftover = bool(np.any(self.grad))  # it may have been zeroed in place
        super().add(g)

    def set(self, g: Array, zeroed: bool) -> None:
        """Replace the gradient by `g`, which may be None."""
        self.grad, self.handed_out, self.applied = g, None, False
        self.passes = 0 if g is None else 1
        if zeroed:
            self.unzeroed = self.leftover = False

    def refuse_leftover(self, name: str | None) -> None:
        """Call this before an update by `grad`."""
        if self.leftover and self.passes:
            raise RuntimeError(
                f"The gradient of {repr(name) if name else 'a parameter'} includes a backward "
                "pass that has already trained other parameters. Call optimizer.zero_grad() "
                "before the backward() that is meant for this update."
            )

    def use(self) -> None:
        """Note an update by `grad`."""
        self.unzeroed = True
        if self.passes and self.last_pass:
            self.last_pass.used = True
