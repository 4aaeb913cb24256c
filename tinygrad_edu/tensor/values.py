"""The plain values inside a graph, and how users' data becomes one."""

from array import ArrayType
from typing import Any, TypeAlias

import numpy as np

from ..core.node import recording
from ..core.op import Array as Array
from ..core.ops import NUMBERS
from ..core.variable import Variable
from .errors import conversion, would_drop_gradient
from .nests import substitute
from .stand_in import StandIn
from .tables import from_table

Seed: TypeAlias = "int | np.random.Generator | None"

FIXED = NUMBERS | {type(None), type(...), str}  # values of these types never change


def to_array(data: Any, dtype: Any = None, copy: bool | None = True) -> Array:
    """Return `data` as an array of real numbers; by default a copy that nobody else holds."""
    as_it_should_be = type(data) is np.ndarray and data.dtype.kind in "fiub"
    if as_it_should_be and (dtype is None or dtype is data.dtype):
        return data.copy("K") if copy else data
    if isinstance(data, StandIn):
        return data.as_array(dtype, copy)
    if isinstance(data, Variable):
        return to_array(untracked_value(data), dtype, copy)
    if type(data) is not np.ndarray and isinstance(data, np.ndarray) and np.ma.is_masked(data):
        raise TypeError("A masked entry has no value. Fill it first, with .filled(value).")
    array = np.asarray(data)
    if array.dtype == object and hasattr(data, "iloc"):
        array = from_table(array, getattr(data, "columns", [getattr(data, "name", None)]))
    if array.dtype.kind in "fiub":
        array = np.array(array, dtype, copy=copy)
    if array.dtype.kind not in "fiub":
        raise not_real(array.dtype)
    return array


def untracked_value(tensor: Variable, action: str = "", cure: str = "") -> Array:
    """The tensor's value, for a conversion. It is refused if that would lose a gradient."""
    if tensor.node.tracked and recording.get():
        raise would_drop_gradient(tensor.node, *((action, cure) if action else conversion()))
    return tensor.node.value


def not_real(dtype: np.dtype[Any]) -> TypeError:
    """The error for data that a tensor cannot hold."""
    kind = {"U": "text", "S": "text", "T": "text", "c": "complex"}.get(dtype.kind, dtype.name)
    return TypeError(
        f"Tensors hold real numbers, not {kind} data. Encode text as numbers, fill in "
        "missing values, and keep real and imaginary parts in separate tensors."
    )


def frozen(constant: Any) -> Any:
    """Copy whatever could be changed later inside an index or another constant of an op."""
    if is_fixed(constant) or (type(constant) is tuple and all(map(is_fixed, constant))):
        return constant
    return substitute(object, copied, constant)


def is_fixed(constant: Any) -> bool:
    if type(constant) is slice:
        return FIXED.issuperset(map(type, (constant.start, constant.stop, constant.step)))
    return type(constant) in FIXED


def copied(constant: Any) -> Any:
    is_array = hasattr(constant, "__array__") or isinstance(constant, ArrayType)
    is_number = isinstance(constant, np.generic | type) or constant.__class__ in NUMBERS
    return to_array(constant) if is_array and not is_number else constant


def read_only(array: Array) -> Array:
    """Return a view of `array` that refuses writes."""
    if isinstance(array, StandIn):
        return array.read_only()
    view = np.asarray(array).view()
    view.flags.writeable = False
    return view


def is_basic(index: Any) -> bool:
    """Whether `index` holds only integers and slices, so that NumPy would give a view."""
    for part in index if isinstance(index, tuple) else (index,):
        if not (isinstance(part, (slice, int, np.integer)) or part is None or part is ...):
            return False
    return True
