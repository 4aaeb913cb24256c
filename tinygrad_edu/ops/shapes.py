"""Ops that change a shape, or join and split tensors. Their rules undo the move."""

from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..tensor.tensor import Tensor, as_view
from ..tensor.values import Array
from ..tensor.writes import Alias
from .reductions import part
from .registry import Builtin, implements, newer, operand, through, variadic


def view_of(x: Any, result: Array) -> Array:
    """Note that NumPy would have made `result` a view of `x`, so that no write is lost."""
    return as_view(result, Alias(x)) if isinstance(x, Tensor) else result


def ghost(shape: Any) -> Array:
    """An array of that shape without memory, on which NumPy can work out a result's shape."""
    return np.empty(shape, dtype=[])


RESHAPE = Builtin(
    "reshape",
    lambda x, shape: x.reshape(shape),
    lambda g, out, x, shape: g.reshape(x.shape),
    formula="{0}.reshape({shape})",
    samples=[{"shape": (-1,)}, {"shape": (1, -1)}],
)
TRANSPOSE = Builtin(
    "transpose",
    lambda x, axes: x.transpose(axes),
    lambda g, out, x, axes: g.transpose([axes.index(i) for i in range(len(axes))]),
    formula="{0}.transpose({axes})",
    signature="(k,m,n)",
    samples=[{"axes": (1, 2, 0)}, {"axes": (0, 2, 1)}],
)


@implements(np.reshape)
def reshape(a: Array, shape: Any = None, order: str = "C", newshape: Any = None) -> Array:
    shape = newshape if shape is None else shape
    if order == "F":
        return reshape(a.T, tuple(np.atleast_1d(shape))[::-1]).T
    if order != "C":
        raise ValueError(f"A tensor has no memory layout. Use order 'C' or 'F', not {order!r}.")
    return view_of(a, RESHAPE(a, shape=shape))


@implements(np.transpose)
def transpose(a: Array, axes: Any = None) -> Array:
    order = range(a.ndim)[::-1] if axes is None else normalize_axis_tuple(axes, a.ndim)
    return view_of(a, TRANSPOSE(a, axes=tuple(order)))


implements(np.ravel)(lambda a, order="C": reshape(a, -1, order))
implements(np.matrix_transpose, np.linalg.matrix_transpose)(lambda x: x.mT)


@implements(np.broadcast_arrays)
def broadcast_arrays(*arrays: Any) -> tuple[Array, ...]:
    shape = np.broadcast_shapes(*map(np.shape, arrays))
    return tuple(np.broadcast_to(array, shape) for array in arrays)


def as_reshape(function: Any, a: Array, *args: Any, **options: Any) -> Array:
    """Do what a NumPy function that only adds or drops axes would do."""
    return a.reshape(function(ghost(a.shape), *args, **options).shape)


def as_transpose(function: Any, a: Array, *args: Any, **options: Any) -> Array:
    """Do what a NumPy function that only reorders axes would do."""
    numbered = ghost(range(a.ndim))  # axis i has length i, so a shape shows where each went
    return a.transpose(function(numbered, *args, **options).shape)


def at_least(function: Any, *arrays: Any) -> Any:
    results = tuple(as_reshape(function, operand(array)) for array in arrays)
    return results[0] if len(results) == 1 else results


through(as_reshape, np.squeeze, np.expand_dims)
through(as_transpose, np.swapaxes, np.moveaxis, np.rollaxis)
through(at_least, np.atleast_1d, np.atleast_2d, np.atleast_3d)

# Joining and splitting

MOST_INPUTS = 64  # each rule sees all inputs, so longer lists are joined in stages


def own_stretch(position: int, g: Array, out: Array, *inputs: Array, axis: int) -> Array:
    """The gradient of each joined input is its own stretch of `g`."""
    start = sum(x.shape[axis] for x in inputs[:position])
    return part(g, axis, start, start + inputs[position].shape[axis])


join = variadic(
    "concatenate",
    lambda *inputs, axis: np.concatenate(inputs, axis),
    own_stretch,
    formula="concatenate([...], {axis})",
    signature="(m,n0),(m,n1),(m,n2)",
    samples=[{"axis": -1}],
)


@implements(np.concatenate)
def concatenate(arrays: Any, axis: int | None = 0, *, dtype: Any = None) -> Array:
    arrays = [operand(array) for array in arrays]
    if axis is None:
        arrays, axis = [array.ravel() for array in arrays], 0
    while len(arrays) > MOST_INPUTS:
        starts = range(0, len(arrays), MOST_INPUTS)
        arrays = [concatenate(arrays[i : i + MOST_INPUTS], axis) for i in starts]
    joined = join(*arrays, axis=axis)
    return joined if dtype is None else joined.astype(dtype)


@implements(np.stack)
def stack(arrays: Any, axis: int = 0, *, dtype: Any = None) -> Array:
    arrays = [operand(array) for array in arrays]
    shapes = {array.shape for array in arrays}
    if len(shapes) > 1:
        raise ValueError(f"stack needs tensors of one shape, but got {sorted(shapes)}.")
    shape = np.expand_dims(ghost(arrays[0].shape), axis).shape
    return concatenate([RESHAPE(array, shape=shape) for array in arrays], axis, dtype=dtype)


def stack_along(axis: int, function: Any, tup: Any) -> Array:
    """`np.vstack` and its relatives. On a single array, each shows which axes it adds."""
    arrays = [a.reshape(function([ghost(a.shape)]).shape) for a in map(operand, tup)]
    return concatenate(arrays, axis if arrays[0].ndim > 1 else 0)


for function, axis in {np.vstack: 0, np.hstack: 1, np.column_stack: 1, np.dstack: 2}.items():
    through(partial(stack_along, axis), function)
implements(np.append)(lambda arr, values, axis=None: concatenate([arr, values], axis))


def split(function: Any, ary: Array, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    """Cut `ary` where NumPy's `function` cuts a list of its positions."""
    pieces = function(np.arange(ary.shape[axis]), indices_or_sections)
    ends = [(piece[0], piece[-1] + 1) if len(piece) else (0, 0) for piece in pieces]
    return [part(ary, axis, start, stop) for start, stop in ends]


through(split, np.split, np.array_split)
implements(np.vsplit)(partial(split, np.split, axis=0))
implements(np.dsplit)(partial(split, np.split, axis=2))
implements(np.hsplit)(lambda ary, cuts: split(np.split, ary, cuts, 1 if ary.ndim > 1 else 0))
implements(newer("unstack"))(lambda x, *, axis=0: tuple(np.moveaxis(x, axis, 0)))


@implements(np.apply_along_axis)
def apply_along_axis(func1d: Any, axis: int, arr: Array, *args: Any, **options: Any) -> Array:
    moved = np.moveaxis(arr, axis, -1)
    results = [func1d(moved[i], *args, **options) for i in np.ndindex(moved.shape[:-1])]
    stacked, new = np.stack(results), np.shape(results[0])
    places = np.arange(len(new)) + axis % arr.ndim  # the results' axes take the place of `axis`
    return np.moveaxis(stacked.reshape(moved.shape[:-1] + new), range(-len(new), 0), places)
