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
from .tracer import FORMS, PYTHON_NUMBERS, Tracer, pinned, record, values_of

# Whether these give a view depends on how their input lies in memory.
MAY_VIEW = {RESHAPE, np.reshape, np.ravel, Method("ravel"), np.einsum, np.ascontiguousarray}

# With these, the shapes of the inputs decide that of the result.
ALWAYS_FIXED = {TIMES.forward, ASTYPE, Method("item"), len, replace_at, add_at, np.array_equal}
# With these too, unless an axis or a shape is itself computed.
FIXED = {
    *(RESHAPE, TRANSPOSE, *REDUCTIONS, round),
    *(np.array, np.broadcast_to, np.concatenate, np.count_nonzero, np.einsum, np.flip),
    *(np.argmax, np.argmin, np.argsort, np.cumsum, np.cumprod, np.sort, np.squeeze, np.clip),
    *(np.expand_dims, np.moveaxis, np.swapaxes, np.roll, np.stack, np.take, np.take_along_axis),
    *(Method("argmax"), Method("argmin"), Method("swapaxes"), Method("squeeze")),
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
        return False
    if function is operator.getitem:  # a mask or a computed slice picks any number of elements
        parts = args[1] if isinstance(args[1], tuple) else (args[1],)
        slices = [part for part in parts if isinstance(part, slice)]
        masks = [var for var in find(Var, parts) if var.dtype == bool and var in changing]
        return not masks and not find(Var, slices)
    if function is np.where:
        return len(args) == 3
    if any(
        not var.shape and var.dtype is not None and var.dtype.kind != "f" for var in changing
    ):
        return function is np.array  # a computed integer may be an axis or a length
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


def answer(function: Any, *args: Any, **options: Any) -> Any:
    """Ask `function` now. A list must first become an array of a known shape."""
    known = [a.as_array() if type(a) is Tracer and not np.isscalar(a) else a for a in args]
    return function(*values_of(known), **options)


for question in (np.shape, np.ndim, np.size, np.result_type, np.iscomplexobj, np.isrealobj):
    FORMS[question] = partial(answer, question)


def new_like(function: Any, x: Any, *args: Any, **options: Any) -> Array:
    """An array that takes only its shape and dtype from `x` is a constant."""
    return record(function, np.zeros(np.shape(x), np.result_type(x)), *args, **options)


for maker in (np.zeros_like, np.ones_like, np.full_like):
    FORMS[maker] = partial(new_like, maker)
FORMS[np.empty_like] = FORMS[np.zeros_like]


# Reductions


def reduce(method: Method, x: Array, axis: Any, keepdims: bool, **more: Any) -> Array:
    """`x.sum(axis, keepdims)` or its like, with the axes as a sorted tuple."""
    axis, keepdims, more = pinned((axis, keepdims, more))
    everything = axis is None or not x.ndim
    axes = tuple(range(x.ndim) if everything else sorted(normalize_axis_tuple(axis, x.ndim)))
    return record(method, x, axis=axes, keepdims=bool(keepdims), **more)


def define_reduction(method: Method, ufunc: Any) -> None:
    @form(method, getattr(np, method.name))
    def as_method(x: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
        return reduce(method, x, axis, keepdims)

    @form(ufunc.reduce)
    def as_ufunc(
        x: Array, axis: Any = 0, *, keepdims: bool = False, initial: Any = None
    ) -> Array:
        start = {} if initial is None else {"initial": initial}
        if start and method.name in ("any", "all"):
            return NotImplemented
        return reduce(method, x, axis, keepdims, **start)


for reduction in REDUCTIONS.items():
    define_reduction(*reduction)


def summands(x: Array) -> Array:
    """What NumPy adds up to take a mean of `x`; None where it has a special way."""
    if not x.size or x.dtype.kind not in "fiub" or x.dtype == np.float16:
        return None
    return x if x.dtype.kind == "f" else x.astype(np.float64)


@form(np.mean, Method("mean"))
def mean(x: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    if (x := summands(x)) is None:
        return NotImplemented
    total = x.sum(axis, keepdims=keepdims)
    return total / (x.size // total.size)


@form(np.var, Method("var"))
def variance(x: Array, axis: Any = None, *, ddof: float = 0, keepdims: bool = False) -> Array:
    if (x := summands(x)) is None:
        return NotImplemented
    deviation = x - mean(x, axis, keepdims=True)
    total = (deviation * deviation).sum(axis, keepdims=keepdims)
    return total / max(x.size // total.size - ddof, 0)


@form(np.std, Method("std"))
def deviation(x: Array, axis: Any = None, *, ddof: float = 0, keepdims: bool = False) -> Array:
    square = variance(x, axis, ddof=ddof, keepdims=keepdims)
    return square if square is NotImplemented else np.sqrt(square)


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
form(Method("flatten"))(lambda x: copy(reshape(x, -1)))
form(np.transpose)(lambda x, axes=None: transpose(x, axes))
form(np.broadcast_to)(lambda x, shape: record(np.broadcast_to, x, pinned(shape)))
FORMS["T"] = transpose
FORMS["mT"] = lambda x: transpose(x, (*range(x.ndim - 2), -1, -2))
FORMS["real"] = lambda x: record(np.real, x)


# Copies, types, products and indexing


@form(np.copy)
def copy(x: Array, order: str = "K") -> Array:
    return x.as_array(copy=True)


@form(Method("copy"))
def copy_method(x: Array, order: str = "C") -> Array:
    return copy(x) if isinstance(x, np.ndarray) else x


@form(ASTYPE, np.astype)
def astype(x: Array, dtype: Any, *, copy: bool = True) -> Array:
    if x.dtype != dtype:
        return record(ASTYPE, x, np.dtype(dtype))
    return copy_method(x) if copy else x


@form(np.dot, Method("dot"))
def dot(a: Array, b: Array) -> Array:
    return a @ b if 1 <= a.ndim <= 2 and 1 <= np.ndim(b) <= 2 else NotImplemented


FORMS[pick] = lambda x, index: record(operator.getitem, x, index)
