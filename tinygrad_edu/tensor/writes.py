"""Writes to tensors. The values in a graph never change, so a write makes a new node.

NumPy's views share memory with their base, and ours cannot. So a write to a view is passed on
to the base, and a view looks at its base again after a write. Where that is not possible,
there is an error.
"""

import operator
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from ..core.node import Node, recording
from ..core.variable import Variable, successor
from . import errors
from .dispatch import TABLE, tracked_among
from .ledger import Ledger
from .modes import set_recording
from .nests import find
from .stand_in import StandIn
from .values import Array, frozen, is_basic, to_array
from .versions import LARGE, own_array


class Memory:
    """What a tensor and all its views have in common: a count of the writes to them."""

    def __init__(self, base: "Writable") -> None:
        self.writes = 0
        self.base = weakref.ref(base)
        self.stamps: Array = 0  # the last write to each element of the base, or to all of it

    def note(self, tensor: "Writable", index: Any) -> None:
        """Count a write to `tensor[index]`."""
        self.writes += 1
        if index is ... or tensor is not self.base() or not is_basic(index):
            self.stamps = self.writes
            return
        if isinstance(self.stamps, int):
            self.stamps = np.full(tensor.node.value.shape, self.stamps)
        self.stamps[index] = self.writes


class Writable(Variable):
    """The part of `Tensor` that a write needs."""

    __slots__ = ("__weakref__", "memory", "origin")
    memory: Memory | None  # None until there is a view
    origin: "Slice | Alias | None"  # set where NumPy would have made a view


def memory_of(tensor: Writable) -> Memory:
    tensor.memory = tensor.memory or Memory(tensor)
    return tensor.memory


class Slice:
    """The origin of `parent[index]`. A write is passed on, so `y[0][1] = 5` changes `y`."""

    __slots__ = ("index", "memory", "parent", "seen", "written")

    def __init__(self, parent: Any, index: Any) -> None:
        self.parent, self.index, self.memory = parent, index, memory_of(parent)
        self.seen = self.memory.writes
        self.written = -1  # the count of writes after the last one that came through here

    def catch_up(self, node: Node) -> Node:
        """The slice's node after other writes: a new one, if they changed its elements."""
        stamps = self.memory.stamps
        if not isinstance(stamps, int):
            is_base = self.parent is self.memory.base()
            stamps = stamps[self.index].max(initial=0) if is_base else self.memory.writes
        if stamps > self.seen and not is_scalar(node, self):
            with set_recording(node.tracked or recording.get()):
                name, node = node.name, self.parent[self.index].node
            node.name = name
        self.seen = self.memory.writes
        return node

    def write(self, new: Variable, recorded: bool) -> None:
        """Store `new` in the parent."""
        with set_recording(recorded and recording.get()):
            self.parent[self.index] = new
        self.written = self.memory.writes

    def has_just_written(self, parent: Variable, index: Any) -> bool:
        """Whether the last change to `parent` was this slice's own write at `index`."""
        same_place = parent is self.parent and index is self.index
        return same_place and self.written == self.memory.writes


class Alias:
    """The origin of any other view (`y.T`, `w.detach()`). It cannot pass a write on."""

    __slots__ = ("memory", "owners", "seen")

    def __init__(self, parent: Any) -> None:
        self.memory = memory_of(parent)
        self.seen = self.memory.writes
        if parent.origin is None:
            self.owners: list[Any] = [self.memory.base]
            return
        while isinstance(parent.origin, Slice):
            parent = parent.origin.parent
        older = parent.origin.owners if isinstance(parent.origin, Alias) else []
        self.owners = [*(ref for ref in older if ref() is not None), weakref.ref(parent)]

    def catch_up(self, node: Node) -> Node:
        raise ValueError(
            f"This tensor ({errors.describe(node)}) is a view of another, which has been "
            "written to since. Make the view again, or keep the old values with .copy()."
        )

    def write(self, new: Variable, recorded: bool) -> None:
        """Raise, unless all the tensors that would share the write are gone."""
        if any(ref() is not None for ref in self.owners):
            raise ValueError(
                "This tensor is a view of another, which a write would not reach. Write to the "
                "original (for a parameter, w.data[0] = 5), write y = y + x, or edit a .copy()."
            )


def is_scalar(node: Node, origin: Any) -> bool:
    """Whether NumPy would have a scalar here, which is a copy. `x[..., 0]` is always a view."""
    index = origin.index if isinstance(origin, Slice) else ()
    return not node.value.shape and ... not in (index if type(index) is tuple else (index,))


def current(tensor: Any) -> Any:
    """What a write starts from: for a slice, the values that its parent holds by now."""
    origin = tensor.origin
    return current(origin.parent)[origin.index] if isinstance(origin, Slice) else tensor


def set_item(tensor: Writable, index: Any, value: Any) -> None:
    """Carry out `tensor[index] = value`."""
    origin = getattr(value, "origin", None)
    if isinstance(origin, Slice) and origin.has_just_written(tensor, index):
        return  # `t[i] += x` has already stored it
    if not is_simple_write(tensor, index, value):
        return write(
            tensor, TABLE[operator.setitem](current(tensor), index, value), index=index
        )
    values, index = to_array(value), frozen(index)
    own_array(tensor)[index] = values
    if tensor.memory is not None:
        tensor.memory.note(tensor, index)


def is_simple_write(tensor: Writable, index: Any, value: Any) -> bool:
    """Whether this writes plain values to a large tensor, with no graph to record."""
    array = tensor.node.value
    if (
        type(array) is not np.ndarray
        or array.size < LARGE
        or tensor.node.tracked
        or tensor.origin
    ):
        return False
    values = [tensor.node.value for tensor in find(Variable, [index, value])]
    return not tracked_among(value) and not find(StandIn, [index, value, values])


def update(tensor: Any, change: Callable[[Any], Any]) -> Any:
    """Carry out `+=` and the other augmented assignments."""
    if tensor.node.total is None and is_scalar(tensor.node, tensor.origin):
        return change(tensor)  # NumPy's scalars do not change in place either
    write(tensor, change(current(tensor)))
    return tensor


def write(tensor: Writable, new: Any, recorded: bool = True, index: Any = ...) -> None:
    """Give `tensor` the value of `new`, and its graph. Only the part at `index` differs."""
    old = tensor.node
    errors.check_write(old, new.node, recorded and recording.get())
    if new.dtype != old.value.dtype:
        new = new.astype(old.value.dtype)
    ledger = old.total
    if isinstance(ledger, Ledger) and ledger.passes and ledger.handed_out is ledger.grad:
        ledger.refuse_leftover(old.name)  # the gradient was read, so this is an update by hand
        ledger.use()
    if tensor.origin is not None:
        tensor.origin.write(new, recorded)
    if tensor.memory is not None and not isinstance(tensor.origin, Slice):
        tensor.memory.note(tensor, index)
    if tensor.origin is not None:
        tensor.origin.seen = tensor.origin.memory.writes
    if new.node.tracked:
        new.node.name = new.node.name or old.name
    tensor.node = new.node if new.node.tracked else successor(old, new.node.value)


def assign(tensor: Writable, value: Array) -> None:
    """Give a leaf a new value, without any check. The array must not change afterwards."""
    tensor.node = successor(tensor.node, value)
    if tensor.memory is not None:
        tensor.memory.note(tensor, ...)
