"""Writes to tensors that NumPy would have made as views: they reach the parent, or raise."""

from __future__ import annotations

import weakref
from typing import TYPE_CHECKING, Any

from ..core.node import recording, set_recording

if TYPE_CHECKING:
    from .tensor import Tensor


def whole(tensor: Tensor) -> Tensor:
    """The tensor that `tensor` is a slice of, at any depth; or else `tensor` itself."""
    return tensor.origin.whole if isinstance(tensor.origin, Slice) else tensor


class Slice:
    """The origin of `parent[index]`. A write is passed on, so `y[0][1] = 5` changes `y`."""

    __slots__ = ("index", "parent", "whole", "written")

    def __init__(self, parent: Tensor, index: Any) -> None:
        self.parent, self.index, self.whole = parent, index, whole(parent)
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

    __slots__ = ("owners",)

    def __init__(self, parent: Tensor | None) -> None:
        """Keep track of all the tensors that would share the values. None forbids any write."""
        self.owners: list[weakref.ref[Tensor]] | None = None
        if parent is not None:
            parent = whole(parent)
            older = parent.origin.owners if isinstance(parent.origin, Alias) else []
            if older is not None:
                self.owners = [
                    *(ref for ref in older if ref() is not None),
                    weakref.ref(parent),
                ]

    def owner(self) -> Tensor | None:
        """The oldest of those tensors that is still there."""
        tensors = (ref() for ref in self.owners or ())
        return next((tensor for tensor in tensors if tensor is not None), None)

    def write(self, new: Tensor, recorded: bool) -> None:
        """Raise, unless all the owners are gone and cannot miss the write."""
        if self.owners is None or self.owner() is not None:
            raise ValueError(
                "This tensor is a view of another, which a write to it would not reach. "
                "Write to the original, write y = y + ..., or edit a .copy()."
            )
