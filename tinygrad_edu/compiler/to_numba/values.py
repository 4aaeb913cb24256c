"""What the loops compute with: memory, views of it, formulas, and the work that stores them."""

import math
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..trace.program import Var

Shape = tuple[int, ...]

BOOL, INT64, FLOAT64 = np.dtype(bool), np.dtype(np.int64), np.dtype(np.float64)


class Unsupported(Exception):
    """The loops cannot do this step, or NumPy does it faster."""


@dataclass(eq=False)
class Buffer:
    """Contiguous memory: that of the array `var`, or without one a part of the workspace."""

    size: int
    dtype: Any
    var: Var | None = None


@dataclass(frozen=True)
class View:
    """An array in a buffer. Strides count elements, and are 0 along an axis of length 1."""

    buffer: Buffer
    shape: Shape
    strides: Shape
    offset: int = 0
    # For indexing by arrays: each index, with the length and the stride of the axis it picks on
    indices: tuple[tuple["View", int, int], ...] = ()
    cost = 0

    @classmethod
    def new(cls, shape: Shape, dtype: Any, order: Shape = ()) -> "View":
        """An array in a new buffer. `order` lists its axes from the outermost inwards."""
        strides, size = [0] * len(shape), 1
        for axis in reversed(order or range(len(shape))):
            strides[axis], size = size * (shape[axis] != 1), size * shape[axis]
        return cls(Buffer(size, dtype), shape, tuple(strides))

    @classmethod
    def like(cls, var: Var, dtype: Any) -> "View":
        """A new array in the layout that `var` had in the trace: C's or Fortran's."""
        axes = tuple(range(len(var.shape)))
        return cls.new(var.shape, dtype, axes[::-1] if var.order == "F" else axes)

    @property
    def dtype(self) -> Any:
        return self.buffer.dtype

    @property
    def reads(self) -> tuple["View", ...]:
        return self, *(index for index, _, _ in self.indices)

    @property
    def order(self) -> Shape:
        """The axes from the outermost in memory inwards."""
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
        if not isinstance(view, np.ndarray) or not np.may_share_memory(view, memory):
            raise Unsupported
        strides = tuple(s * (n != 1) for s, n in zip(view.strides, view.shape, strict=True))
        return View(self.buffer, view.shape, strides, view.ctypes.data - memory.ctypes.data)

    def __getitem__(self, index: Any) -> "View":
        parts = index if isinstance(index, tuple) else (index,)
        return self.seen(lambda x: x[parts if ... in parts else (*parts, ...)])  # no scalar


@dataclass(frozen=True)
class Formula:
    """An array that is not stored: each loop that reads an element computes it from `text`."""

    text: str
    operands: tuple[Any, ...]  # views, formulas and NumPy scalars, which broadcast to `shape`
    shape: Shape
    dtype: Any
    cost: int  # of one element, in multiplications

    @cached_property
    def reads(self) -> tuple[View, ...]:
        return tuple(dict.fromkeys(view for part in self.operands for view in reads(part)))


def reads(value: Any) -> tuple[View, ...]:
    """The views that a view, a formula or a scalar takes its elements from."""
    return () if isinstance(value, np.generic) else value.reads


def whole_reads(shape: Shape, *values: Any) -> list[View]:
    """The views that `values` read, and that have an element for each position in `shape`."""
    views = (view.stretched(shape) for value in values for view in reads(value))
    return [view for view in views if view.strides.count(0) == shape.count(1)]


def memory_order(shape: Shape, *values: Any) -> Shape:
    """The order of the axes in which most of the arrays that `values` read lie in memory."""
    votes = Counter(view.order for view in whole_reads(shape, *values))
    return votes.most_common(1)[0][0] if votes else View.new(shape, None).order


@dataclass
class Store:
    """`out[i] = value[i]` for each position i, in loops over the axes in `order`."""

    out: View
    value: Any
    order: Shape
    combine: Any = None  # a ufunc that reduces along the axes where `out` has the stride 0
    adds: bool = False  # whether it is `out[i] += value[i]`
    message: str = ""  # set for a check, which stores nothing, and fails if `value` is false

    @property
    def reads(self) -> tuple[View, ...]:
        return *reads(self.value), *self.out.reads[1:]

    @property
    def may_fail(self) -> bool:
        """Whether it is a check, or uses indices that may be out of range."""
        return bool(self.message) or any(view.indices for view in (self.out, *self.reads))


@dataclass
class Product:
    """The sum of `a * b` along the axes where `out` has the stride 0. All have one shape.

    Along the last axis, `out` has the stride 1, and `a` has the stride 0.
    """

    out: View
    a: View
    b: View

    @property
    def reads(self) -> tuple[View, ...]:
        return self.a, self.b
