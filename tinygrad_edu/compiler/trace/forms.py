"""Rewrite NumPy calls into a few simple forms, so that the back ends need to know only those.

A form returns NotImplemented for arguments that it does not cover. The call is then recorded
as it stands, which is always right.
"""

import inspect
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ...core.ops import TIMES
from ...ops.indexing import add_at, last_writes, pick, replace_at
from ...tensor.nests import find
from ...tensor.values import Array
from .program import (
    ASTYPE,
    REDUCTIONS,
    RESHAPE,
    TRANSPOSE,
    Instruction,
    Method,
    Var,
    is_interceptable,
)
from .tracer import FORMS, PYTHON_NUMBERS, pinned, record, values_of

# Whether these give a view depends on how their input lies in memory.
MAY_VIEW = {RESHAPE, np.reshape, np.ravel, Method("ravel"), np.ascontiguousarray}

# With these, the shapes of the inputs decide that of the result.
ALWAYS_FIXED = {TIMES.forward, ASTYPE, Method("item"), len, replace_at, add_at}
# With these too, unless an axis or a shape is itself computed.
FIXED = {
    *(RESHAPE, TRANSPOSE, *REDUCTIONS, round, np.lib.stride_tricks.sliding_window_view),
    *(np.array, np.broadcast_to, np.concatenate, np.count_nonzero, np.einsum, np.flip),
    *(np.argmax, np.argmin, np.argsort, np.cumsum, np.cumprod, np.sort, np.squeeze, np.clip),
    *(np.expand_dims, np.moveaxis, np.swapaxes, np.roll, np.stack, np.take, np.take_along_axis),
    *map(Method, ("argmax", "argmin", "swapaxes", "squeeze", "mean", "var", "std", "dot")),
}


def has_fixed_shape(step: Instruction) -> bool:
    """Whether the result has the same type and shape whatever the values of the inputs."""
    function, args = step.function, step.args
    changing = [var for var in step.inputs if var.constant is None]
    if isinstance(function, np.ufunc) or function in ALWAYS_FIXED:
        return True
    if function is operator.pow:  # in Python, (-1) ** 0.5 is complex and 2 ** -1 is a float
        return step.out.is_numpy or (type(args[0]) is float and args[0] > 0)
    if all(var.kind in PYTHON_NUMBERS for var in changing):
        return not step.out.shape
    if step.is_random:
        return len(changing) == 1
    if not all(var.is_numpy or var.kind is float for var in changing):
        return False  # a Python integer may be an axis or a length
    if function is operator.getitem:  # a mask or a computed slice picks any number of elements
        parts = args[1] if isinstance(args[1], tuple) else (args[1],)
        slices = [part for part in parts if isinstance(part, slice)]
        masks = [var for var in find(Var, parts) if var.dtype == bool and var in changing]
        return not masks and not find(Var, slices)
    if function is np.where:
        return len(args) == 3
    if any(var.is_numpy and not var.shape and var.dtype.kind != "f" for var in changing):
        return function is np.array  # so may one of NumPy's
    return function in FIXED or (is_interceptable(function) and function is not last_writes)


def form(*functions: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Make the decorated function the form of `functions`, for the calls that fit it."""

    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        signature = inspect.signature(function)

        def attempt(*args: Any, **options: Any) -> Any:
            try:
                signature.bind(*args, **options)
            except TypeError:
                return NotImplemented
            first_is_numpy = bool(args) and isinstance(args[0], np.ndarray | np.generic)
            return function(*args, **options) if first_is_numpy else NotImplemented

        FORMS.update(dict.fromkeys(functions, attempt))
        return function

    return register


# Questions that the shape and the dtype answer


for question in (np.shape, np.ndim, np.result_type, np.iscomplexobj, np.isrealobj):
    FORMS[question] = partial(lambda ask, *args: ask(*values_of(args)), question)
form(np.size)(lambda x, axis=None: np.size(values_of(x), pinned(axis)))


def new_like(function: Any, x: Any, *args: Any, **options: Any) -> Array:
    """An array that takes only its shape and dtype from `x` is a constant."""
    return record(function, np.zeros(np.shape(x), np.result_type(x)), *args, **options)


for maker in (np.zeros_like, np.ones_like, np.full_like):
    FORMS[maker] = partial(new_like, maker)
FORMS[np.empty_like] = FORMS[np.zeros_like]


# Reductions


def reduction(method: Method, default_axis: int | None) -> Callable[..., Array]:
    """The form of `x.sum(axis)` or its like, with the axes as a sorted tuple."""

    def reduce(
        x: Array, axis: Any = default_axis, *, keepdims: bool = False, initial: Any = None
    ) -> Array:
        axis, start = pinned((axis, {} if initial is None else {"initial": initial}))
        everything = axis is None or not x.ndim
        axes = range(x.ndim) if everything else sorted(normalize_axis_tuple(axis, x.ndim))
        return record(method, x, axis=tuple(axes), keepdims=bool(keepdims), **start)

    return reduce


for method, ufunc in REDUCTIONS.items():
    form(method, getattr(np, method.name))(reduction(method, None))
    form(ufunc.reduce)(reduction(method, 0))


@form(np.mean, Method("mean"))
def mean(x: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    if not x.size or x.dtype not in (np.float32, np.float64):
        return NotImplemented
    total = x.sum(axis, keepdims=keepdims)
    return total / (x.size // total.size)


# Shapes


@form(Method("reshape"))
def reshape(x: Array, *shape: Any) -> Array:
    return record(RESHAPE, x, values_of(x).reshape(*pinned(shape)).shape)


@form(Method("transpose"))
def transpose(x: Array, *axes: Any) -> Array:
    axes = pinned(axes[0] if len(axes) == 1 else axes or None)
    order = range(x.ndim)[::-1] if axes is None else normalize_axis_tuple(axes, x.ndim)
    return record(TRANSPOSE, x, tuple(order))


form(np.reshape)(lambda x, shape: reshape(x, shape))
form(np.ravel, Method("ravel"))(lambda x: reshape(x, -1))
form(np.transpose)(lambda x, axes=None: transpose(x, axes))
form(np.broadcast_to)(lambda x, shape: record(np.broadcast_to, x, pinned(shape)))
FORMS["T"] = transpose
FORMS["mT"] = lambda x: transpose(x, (*range(x.ndim - 2), -1, -2))


# Copies, types and indexing


@form(Method("copy"))
def copy(x: Array, order: str = "C") -> Array:
    return x.as_array(copy=True) if x.symbol.kind is np.ndarray else x


@form(ASTYPE, np.astype)
def astype(x: Array, dtype: Any, *, copy: bool = True) -> Array:
    if x.dtype != dtype:
        return record(ASTYPE, x, np.dtype(dtype))
    return x.copy() if copy else x


form(np.copy)(lambda x, order="K": x.as_array(copy=True))
form(Method("flatten"))(lambda x: copy(reshape(x, -1)))
FORMS[pick] = lambda x, index: record(operator.getitem, x, index)
