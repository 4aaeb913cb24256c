"""Writes to tensors that NumPy would have made as views: they reach the parent, or raise."""

from __future__ import annotations

import weakref
from typing import TYPE_CHECKING, Any

from .node import recording, set_recording

if TYPE_CHECKING:
    from .tensor import Tensor


class Slice:
    """The origin of `parent[index]`. A write is passed on, so `y[0][1] = 5` changes `y`."""

    __slots__ = ("index", "parent", "written")

    def __init__(self, parent: Tensor, index: Any) -> None:
        self.parent, self.index = parent, index
        self.written = -1  # the number of the parent's node after the last write from here

    def current(self) -> Tensor:
        """What the parent holds at the index by now."""
        return self.parent.current()[self.index]

    def write(self, new: Tensor, recorded: bool) -> None:
        """Store `new` in the parent."""
        with set_recording(recorded and recording.get()):
            self.parent[self.index] = new
        self.written = self.parent.node.number

    def is_current(self, parent: Tensor, index: Any) -> bool:
        """Whether the last change to `parent` was this slice's own write at `index`."""
        same_place = parent is self.parent and index is self.index
        return same_place and self.written == parent.node.number


class Alias:
    """The origin of any other view (`y.T`, `y.reshape(-1)`), or of a tensor from `find`."""

    __slots__ = ("owner",)

    def __init__(self, parent: Tensor | None) -> None:
        while parent is not None and isinstance(parent.origin, Slice):
            parent = parent.origin.parent
        self.owner: weakref.ref[Tensor] | None
        if parent is not None and isinstance(parent.origin, Alias):
            self.owner = parent.origin.owner
        else:
            self.owner = None if parent is None else weakref.ref(parent)

    def write(self, new: Tensor, recorded: bool) -> None:
        """Raise, unless the owner of the values is gone and cannot miss the write."""
        if self.owner is None or self.owner() is not None:
            raise ValueError(
                "This tensor is a view of another, which a write to it would not reach. "
                "Write to the original, write y = y + ..., or edit a .copy()."
            )
