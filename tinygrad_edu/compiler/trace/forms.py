"""What a trace knows of NumPy's functions: their shapes, and simpler forms for some calls."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ...ops.indexing import add_at, last_writes, pick, replace_at
from ...tensor.nests import find
from ...tensor.stand_in import Method, interceptable
from ...tensor.values import Array
from .program import ASTYPE, REDUCTIONS, Instruction, Var
from .tracer import FORMS, PYTHON_NUMBERS, pinned, record, values_of


def named(names: str) -> set[Any]:
    """NumPy's functions and the methods of arrays that have these names."""
    return {kind(name) for name in names.split() for kind in (partial(getattr, np), Method)}


# Whether these give a view depends on how their input lies in memory.
MAY_VIEW = named("reshape ravel broadcast_to ascontiguousarray")
# With these, the shapes of the inputs decide that of the result.
ALWAYS_FIXED = {ASTYPE, Method("item"), len, replace_at, add_at}
# With these too, unless an axis or a shape is itself computed.
FIXED = {round, *REDUCTIONS, np.lib.stride_tricks.sliding_window_view} | named(
    "reshape ravel transpose broadcast_to expand_dims squeeze moveaxis swapaxes flip roll "
    "array concatenate stack take take_along_axis einsum dot clip sort argsort "
    "argmax argmin count_nonzero cumsum cumprod mean var std"
)


def has_fixed_shape(step: Instruction) -> bool:
    """Whether the result has the same type and shape whatever the values of the inputs."""
    function, args = step.function, step.args
    changing = [var for var in step.inputs if var.constant is None]
    if step.is_elementwise or isinstance(function, np.ufunc) or function in ALWAYS_FIXED:
        return True
    if function is operator.pow:  # in Python, (-1) ** 0.5 is complex and 2 ** -1 is a float
        return type(args[0]) is float and args[0] > 0
    if all(var.kind in PYTHON_NUMBERS for var in changing):
        return not step.out.shape
    if step.is_random:
        return len(changing) == 1
    if not all(var.is_numpy or var.kind is float for var in changing):
        return False  # a Python integer may be an axis or a length
    if function is operator.getitem:  # a mask or a computed slice picks any number of elements
        masks = [var for var in find(Var, args[1]) if var.dtype == bool and var in changing]
        parts = args[1] if isinstance(args[1], tuple) else (args[1],)
        return not masks and not find(Var, [part for part in parts if isinstance(part, slice)])
    scalars = [var for var in step.inputs[1:] if var.is_numpy and not var.shape]
    if any(var.constant is None and var.dtype.kind != "f" for var in scalars):
        return function is np.array  # so may one of NumPy's
    is_ours = getattr(function, "__code__", None) is interceptable(len).__code__
    return function in FIXED or (is_ours and function is not last_writes)


# The forms. A call that does not fit its form's parameters is recorded as it stands.


def reduce(
    method: Method, x: Array, axis: Any = None, *, keepdims: bool = False, initial: Any = None
) -> Array:
    """`x.sum(axis)` or its like, with only the options that it needs, all by name."""
    axis = pinned(axis[0] if isinstance(axis, tuple) and len(axis) == 1 else axis)
    options = {"axis": axis, "keepdims": bool(keepdims) or None, "initial": pinned(initial)}
    x = x if isinstance(x, np.ndarray | np.generic) else record(np.array, x)
    return record(method, x, **{key: x for key, x in options.items() if x is not None})


def reduce_first(form: Callable[..., Array], x: Array, axis: Any = 0, **options: Any) -> Array:
    """`ufunc.reduce`, whose axis is the first by default."""
    return form(x, axis, **options)


def new_like(function: Any, x: Any, *args: Any, **options: Any) -> Array:
    """An array that takes only its shape and dtype from `x` is a constant."""
    return record(function, np.zeros(np.shape(x), np.result_type(x)), *args, **options)


def astype(x: Array, dtype: Any, *, copy: bool = True) -> Array:
    if x.dtype != dtype:
        return record(ASTYPE, x, np.dtype(dtype))
    return x.copy() if copy else x


for method, ufunc in REDUCTIONS.items():
    FORMS |= dict.fromkeys(named(method.name), partial(reduce, method))
    FORMS[ufunc.reduce] = partial(reduce_first, FORMS[method])
for question in (np.shape, np.ndim, np.result_type, np.iscomplexobj, np.isrealobj):
    FORMS[question] = partial(lambda ask, *args: ask(*values_of(args)), question)
FORMS |= {f: partial(new_like, f) for f in (np.zeros_like, np.ones_like, np.full_like)}
FORMS |= dict.fromkeys(named("astype"), astype)
FORMS |= {
    np.size: lambda x, axis=None: np.size(values_of(x), pinned(axis)),
    np.empty_like: FORMS[np.zeros_like],
    np.copy: lambda x, order="K": x.as_array(copy=True),
    Method("copy"): lambda x, order="C": np.copy(x) if isinstance(x, np.ndarray) else x,
    pick: lambda x, index: record(operator.getitem, x, index),
    "T": lambda x: x.transpose(),
    "mT": lambda x: x.swapaxes(-1, -2),
}
