"""The computation graph: each node is one value, and remembers what it was computed from."""

import itertools
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from .op import Array, Op

next_number = itertools.count().__next__

# Whether ops build a graph. As a context variable, it is separate for each thread.
recording = ContextVar("recording", default=True)


@dataclass(eq=False)
class Total:
    """The gradient that a leaf adds up. The leaf keeps it when it gets a new value."""

    grad: Array = None
    handed_out: Array = None  # see `Variable.grad`
    passes: int = 0  # how many backward passes `grad` sums; at 0 the next one starts again
    moved: int = -1  # training has replaced the leaf's nodes with a lower number than this

    def add(self, g: Array) -> None:
        self.grad = self.grad + g if self.passes else g
        self.passes += 1


@dataclass(slots=True, eq=False, repr=False)
class Node:
    """One value in a graph. The value never changes: an update makes a new node."""

    value: Array
    tracked: bool = False  # whether gradients flow to it
    op: Op | None = None  # value == op.forward(*values, **constants); None for a leaf
    inputs: tuple["Node | None", ...] = ()  # the node behind each of `values`, if it has one
    values: tuple[Array, ...] = ()
    constants: dict[str, Any] = field(default_factory=dict)
    work: Any = None  # what `op.with_work` left for the rules
    number: int = field(default_factory=next_number)  # always above those of its inputs
    grad: Array = None  # from the last backward pass that came through here
    handed_out: Array = None  # see `Variable.grad`
    total: Total | None = None  # only for a leaf that the user made
    name: str | None = None
    marks: tuple[Any, ...] = ()  # for other code to use; the engine ignores them


def history(*roots: Node, since: int = 0) -> list[Node]:
    """Return `roots` and all that they were computed from, oldest first.

    Nodes numbered below `since` are listed, but their inputs are not.
    """
    seen = set(roots)
    stack = list(seen)
    while stack:
        node = stack.pop()
        for source in node.inputs if node.number >= since else ():
            if source is not None and source not in seen:
                seen.add(source)
                stack.append(source)
    return sorted(seen, key=lambda node: node.number)
