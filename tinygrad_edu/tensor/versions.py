"""Many writes to one large tensor, as in `H[t + 1] = f(H[t])`, without a copy for each.

Each write makes a new node, but only the newest one holds an array. An older one holds a
`Version`: the list of writes that would give its values again, if anybody asks for them.
"""

import weakref
from typing import Any

import numpy as np

from ..core.node import Node
from ..core.op import Array
from ..core.variable import Variable, successor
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
    version.spare = reclaimed(memory, watcher())


def own_array(tensor: Variable) -> Array:
    """Give an untracked tensor a new node, and return its array, which nobody else sees."""
    if not is_watchable(tensor.node.value):
        tensor.node = successor(tensor.node, watchable(tensor.node.value))
        return tensor.node.value
    memory, watcher = tensor.node.value.base, weakref.ref(tensor.node.value)
    tensor.node = successor(tensor.node, None)
    tensor.node.value = reclaimed(memory, watcher())
    return tensor.node.value


def reclaimed(memory: memoryview, array: Array) -> Array:
    """An array on `memory`. But if somebody still holds the old `array`, a copy of that."""
    return np.asarray(memory) if array is None else watchable(array)


def is_watchable(array: Array) -> bool:
    return type(array) is np.ndarray and isinstance(array.base, memoryview)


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
