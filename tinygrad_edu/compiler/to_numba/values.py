"""What the loops compute with: memory, views of it, formulas, and the work that stores them."""

import math
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..trace.program import Var

Shape = tuple[int, ...]

BOOL, INT64, FLOAT32, FLOAT64 = map(np.dtype, (bool, np.int64, np.float32, np.float64))


class Unsupported(Exception):
    """The loops cannot do this step, or NumPy does it faster."""


@dataclass(eq=False)
class Buffer:
    """Contiguous memory: that of the array `var`, or without one a part of the workspace."""

    size: int
    var: Var | None = None


@dataclass(frozen=True)
class View:
    """An array in a buffer. Strides count elements, and are 0 along an axis of length 1."""

    buffer: Buffer
    dtype: Any
    shape: Shape
    strides: Shape
    offset: int = 0
    # For indexing by arrays: each index, with the length and the stride of its axis
    indices: tuple[tuple["View", int, int], ...] = ()

    @property
    def order(self) -> Shape:
        """The axes, from the outermost in memory inwards."""
        reach = lambda axis: -abs(self.strides[axis]) or -math.inf
        return tuple(sorted(range(len(self.shape)), key=reach))

    def stretched(self, shape: Shape) -> "View":
        """The view, broadcast to `shape`."""
        strides = (0,) * (len(shape) - len(self.shape)) + self.strides
        return self if shape == self.shape else replace(self, shape=shape, strides=strides)

    def seen(self, function: Any, *args: Any, **options: Any) -> "View":
        """What a NumPy function makes of the view. NumPy finds that on an array of no data."""
        memory = np.empty(self.buffer.size, np.uint8)
        dummy = np.ndarray(self.shape, np.uint8, memory, self.offset, self.strides)
        view = function(dummy, *args, **options)
        if not np.may_share_memory(view, memory):
            raise Unsupported
        strides = tuple(s * (n != 1) for s, n in zip(view.strides, view.shape, strict=True))
        offset = view.ctypes.data - memory.ctypes.data
        return View(self.buffer, self.dtype, view.shape, strides, offset)

    def __getitem__(self, index: Any) -> "View":
        parts = index if isinstance(index, tuple) else (index,)
        return self.seen(lambda x: x[parts if ... in parts else (*parts, ...)])  # no scalar


def empty(shape: Shape, dtype: Any, order: Shape = ()) -> View:
    """An array in a new buffer, with its axes in `order`; by default, in C's order."""
    strides, size = [0] * len(shape), 1
    for axis in reversed(order or range(len(shape))):
        strides[axis], size = size * (shape[axis] != 1), size * shape[axis]
    return View(Buffer(size), dtype, shape, tuple(strides))


@dataclass(eq=False)
class Formula:
    """An array that is not stored: each loop that reads an element computes it from `text`."""

    text: str
    operands: tuple[Any, ...]  # views, formulas and NumPy scalars, which broadcast to `shape`
    shape: Shape
    dtype: Any
    cost: int  # of one element, in multiplications

    @cached_property
    def views(self) -> list[View]:
        return list(dict.fromkeys(view for part in self.operands for view in reads(part)))


def reads(value: Any) -> list[View]:
    """The views that a view, a formula or a scalar takes its elements from."""
    if isinstance(value, View):
        return [value, *(index for index, _, _ in value.indices)]
    return value.views if isinstance(value, Formula) else []


def whole_reads(value: Any) -> list[View]:
    """Those of them that are not broadcast."""
    views = (view.stretched(value.shape) for view in reads(value))
    return [view for view in views if view.strides.count(0) == value.shape.count(1)]


def memory_order(value: Any) -> Shape:
    """The order in memory of most of the arrays that `value` reads."""
    views = whole_reads(value) or [empty(value.shape, None)]
    return Counter(view.order for view in views).most_common(1)[0][0]


@dataclass
class Store:
    """`out[i] = value[i]` for each position i, in loops over the axes in `order`."""

    out: View
    value: Any
    order: Shape
    combine: Any = None  # a ufunc that reduces along the axes where `out` has the stride 0
    adds: bool = False  # whether it is `out[i] += value[i]`
    message: str = ""  # set for a check, which stores nothing, and fails if `value` is false
    is_product: bool = False  # whether it is a sum of products, for the kernel in `products`

    @property
    def reads(self) -> list[View]:
        return [*reads(self.value), *reads(self.out)[1:]]

    @property
    def may_fail(self) -> bool:
        """Whether it is a check, or uses indices that may be out of range."""
        return bool(self.message) or any(view.indices for view in (self.out, *self.reads))
