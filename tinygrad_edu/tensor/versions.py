"""Many writes to one large tensor, as in `H[t + 1] = f(H[t])`, without a copy for each.

Each write makes a new node, but only the newest one holds an array. An older one holds a
`Version`: the list of writes that would give its values again, if anybody asks for them.
"""

import weakref
from typing import Any

import numpy as np

from ..core.node import Node
from ..core.op import Array
from .stand_in import StandIn

LARGE = 4096  # a tensor with fewer elements is copied for each write


class Version(StandIn):
    """The array that `before` becomes after `before[index] = value`."""

    def __init__(self, before: Array, value: Array, index: Any) -> None:
        self.before, self.value, self.index = before, value, index
        self.shape, self.dtype = before.shape, before.dtype
        self.ndim, self.size = before.ndim, before.size
        self.spare: Array = None  # these values, in an array that the next write may take
        self.gradient: Array = None  # the same for its gradient, during a backward pass

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        writes, version = [], self
        while isinstance(version, Version):
            writes.append(version)
            version = version.before
        array = np.array(version)
        for write in reversed(writes):
            array[write.index] = write.value
        return array.astype(dtype or self.dtype, copy=False)

    def stand_for(self, function: Any, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
        return function(*(np.array(a) if type(a) is Version else a for a in args), **options)

    def as_array(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self, dtype)

    def __len__(self) -> int:
        return int(self.shape[0])


def release(node: Node) -> None:
    """Replace the array of `node` by its `Version`, and keep the memory for the next write."""
    version, memory, watcher = node.work, node.value.base, weakref.ref(node.value)
    node.value = version
    if watcher() is None:
        version.spare = np.asarray(memory)
    else:  # somebody else still reads the array, or a view of it
        version.spare = watchable(watcher())


def watchable(array: Array) -> Array:
    """A copy whose views keep it alive. NumPy's would refer only to the owner of the memory."""
    return np.asarray(np.array(array).data)


def write_into(x: Array, value: Array, index: Any) -> tuple[Array, Version]:
    """Return `x` with `value` written at `index`, as an array and as a `Version`."""
    if type(x) is Version and x.spare is not None:
        edited, x.spare = x.spare, None
    else:
        edited = watchable(x)
    edited[index] = value
    return edited, Version(x, value, index)
