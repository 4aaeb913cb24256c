"""The computation graph: each node is one value, and remembers what it was computed from."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NamedTuple

from ..tensor.values import Array

if TYPE_CHECKING:
    from .op import Op

next_number = itertools.count().__next__

# A context variable, so that one thread's `no_grad` does not reach another thread.
recording = ContextVar("recording", default=True)


@contextmanager
def set_recording(on: bool) -> Iterator[None]:
    """Switch the recording of graphs on or off for a block."""
    token = recording.set(on)
    try:
        yield
    finally:
        recording.reset(token)


def no_grad(function: Callable[..., Any] | None = None) -> Any:
    """Compute without recording a graph. Use it in `with`, or as a decorator.

    >>> import tinygrad_edu as te
    >>> with te.no_grad():
    ...     y = 2 * te.Tensor(1.0, requires_grad=True)
    >>> y.requires_grad
    False
    """
    return set_recording(False) if function is None else set_recording(False)(function)


class Frame(NamedTuple):
    """A module's stamp on its output: the nodes numbered from `start` to there are its work."""

    label: str
    start: int
    output: str | None  # what the module calls its output


class Total:
    """The gradient that a leaf adds up. It outlives the leaf's successive values."""

    __slots__ = ("applied", "grad", "handed_out", "passes")

    def __init__(self) -> None:
        self.grad: Array = None
        self.handed_out: Array = None  # see `Tensor.grad`
        self.passes = 0  # how many passes `grad` sums; at 0 the next one starts afresh
        self.applied = False  # whether an optimizer has used `grad`

    def add(self, g: Array) -> None:
        """Take in the gradient of one backward pass."""
        self.grad = self.grad + g if self.passes else g
        self.passes += 1
        self.applied = False


class Node:
    """One value in a graph. The value never changes: a write to a tensor makes a new node."""

    __slots__ = (
        "constants",
        "frames",
        "grad",
        "handed_out",
        "inputs",
        "name",
        "number",
        "op",
        "total",
        "tracked",
        "value",
        "values",
    )

    def __init__(
        self,
        value: Array,
        tracked: bool = False,
        op: Op | None = None,
        inputs: tuple[Node | None, ...] = (),
        values: tuple[Array, ...] = (),
        constants: dict[str, Any] = {},  # noqa: B006 (never written to)
    ) -> None:
        self.value = value
        self.tracked = tracked  # whether gradients flow to it
        self.op = op  # value == op.forward(*values, **constants); None for a leaf
        self.inputs = inputs  # the node behind each of `values`; None for a plain array
        self.values = values
        self.constants = constants
        self.number = next_number()  # always above the numbers of its inputs
        self.grad: Array = None  # from the last backward pass that came through here
        self.handed_out: Array = None
        self.total: Total | None = None  # only for tensors that the user made
        self.name: str | None = None
        self.frames: tuple[Frame, ...] = ()  # innermost module first


def history(*roots: Node, since: int = 0) -> list[Node]:
    """Return `roots` and all that they were computed from, oldest first.

    Nodes numbered below `since` are listed, but not looked behind.
    """
    seen = set(roots)
    stack = list(seen)
    while stack:
        node = stack.pop()
        if node.number >= since:
            for source in node.inputs:
                if source is not None and source not in seen:
                    seen.add(source)
                    stack.append(source)
    return sorted(seen, key=lambda node: node.number)


def dependents(inputs: list[Node], graph: list[Node]) -> dict[Node, None]:
    """`inputs`, and the nodes of a `history` that depend on them, as an ordered set."""
    found = dict.fromkeys(inputs)
    for node in graph:
        if not found.keys().isdisjoint(node.inputs):
            found[node] = None
    return found
