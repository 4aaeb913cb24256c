"""What a traced function may use. Everything else is `Foreign`, and using it ends the trace.

A function that uses only these things computes the same whenever its guards hold.
"""

import builtins
import collections.abc
import itertools
import math
import numbers
import operator
import os
import site
import sys
import warnings
from abc import ABC, ABCMeta
from collections.abc import Callable
from functools import partial, reduce
from types import EllipsisType, FunctionType, NoneType, SimpleNamespace, UnionType
from typing import Any, NoReturn

import numpy as np

from ...core.node import next_number, recording
from ...core.op import Op
from ...ops.registry import OPS
from ...tensor.nests import find
from ...tensor.tensor import Tensor
from ...tensor.values import Array, to_array
from ..trace.labels import PACKAGE
from ..trace.tracer import Tracer, record, refuse

# These parts run as they are. The rest of the library is copied, as the user's code is.
TRUSTED = ("core", "tensor", "ops", "transforms", os.path.join("nn", "records"))
ENGINE = tuple(PACKAGE + part for part in TRUSTED)
VALUES = (bool, int, float, complex, str, bytes, range, NoneType, EllipsisType, UnionType)


class Foreign:
    """Takes the place of a thing that jit does not know, such as a file or a clock."""

    def __init__(self, what: str, **attributes: Any) -> None:
        object.__getattribute__(self, "__dict__").update(attributes, what=what)

    def __getattribute__(self, name: str) -> Any:
        """Only a module's attributes can be read, and the class that `isinstance` asks for."""
        own = object.__getattribute__(self, "__dict__")
        if name == "__class__" and own.get("kind"):
            return own["kind"]
        return own["member"](name) if "member" in own else Foreign.used(self)

    def used(self, *args: Any, **options: Any) -> NoReturn:
        refuse(f"uses {object.__getattribute__(self, 'what')}, which jit cannot follow")


# Anything else that Python asks of such an object ends the trace.
USES = "setattr delattr get set call next enter exit instancecheck"
for use in {*vars(int), *vars(list), *(f"__{name}__" for name in USES.split())}:
    if use not in (*vars(Foreign), "__new__"):
        setattr(Foreign, use, Foreign.used)


def ask(question: Any, thing: Any, *more: Any) -> Any:
    """`type`, `isinstance` and their like, which see a tracer's value."""
    if type(thing) is Foreign:
        Foreign.used(thing)
    return question(thing.example if type(thing) is Tracer else thing, *more)


def new_array(function: Any, data: Any, dtype: Any = None, **options: Any) -> Array:
    """np.array or np.asarray. NumPy itself would ask a tracer for its present value."""
    if isinstance(data, Tensor | np.ndarray) and options.keys() <= {"copy"}:
        array = to_array(data, dtype, options.get("copy", function is np.array or None))
        return data.numpy() if isinstance(data, Tensor) and array is data.node.value else array
    return record(function, data, dtype, **options)


def as_step(function: Any, *args: Any, **options: Any) -> Any:
    """Record a function that would not ask a tracer. A tensor decides for itself."""
    has_tensor = find(Tensor, (args, options))
    return function(*args, **options) if has_tensor else record(function, *args, **options)


def members(module: Any, names: str = "") -> list[Any]:
    """The things in `module` with these names; by default all its public functions."""
    chosen = names.split() or [name for name in vars(module) if not name.startswith("_")]
    return [thing for name in chosen if callable(thing := getattr(module, name))]


PURE = [
    *members(builtins, "abs all any bool complex dict divmod enumerate filter float frozenset"),
    *members(builtins, "format getattr int issubclass iter len list map max min next object"),
    *members(builtins, "pow range repr reversed round set setattr slice sorted str sum super"),
    *members(builtins, "tuple vars zip"),
    *members(np, "broadcast_shapes dtype errstate finfo iinfo isscalar issubdtype ndarray"),
    *members(np, "ndindex promote_types bool generic"),
    *members(np.lib.array_utils, "normalize_axis_index normalize_axis_tuple"),
    *(thing for m in (operator, itertools, numbers, collections.abc) for thing in members(m)),
    *(partial, reduce, Any, SimpleNamespace, ABC),
    *(np.random.Generator, np.linalg.LinAlgError, np.r_, np.c_, np.s_, next_number, recording),
]
PURE_IDS = set(map(id, PURE))
WRITERS = (np.save, np.savez, np.savez_compressed, np.savetxt)
QUESTIONS = (type, isinstance, hasattr, callable)

# NumPy hands most calls to a tracer among their arguments. These need a replacement.
MAKERS = "zeros ones full eye identity tri arange linspace indices ascontiguousarray"
MAKERS += " tril_indices triu_indices diag_indices"
REPLACEMENTS: dict[int, Callable[..., Any]] = {
    **{id(f): partial(as_step, f) for f in (*members(np, MAKERS), *members(math))},
    **{id(f): partial(new_array, f) for f in (np.array, np.asarray, np.asanyarray)},
    **{id(f): partial(ask, f) for f in QUESTIONS},
    id(warnings.warn): lambda message, *args, **options: refuse(f"warns: {message!r}"),
    id(np.empty): partial(record, np.zeros),
}


def is_value(thing: Any) -> bool:
    """Whether `thing` is a number, a text or the like, which an equal one can replace."""
    kind = type(thing)
    return kind in VALUES or issubclass(kind, np.number | np.bool_ | np.str_ | np.dtype)


def is_same(a: Any, b: Any) -> bool:
    """Whether two values act alike. 1 and 1.0 do not, and neither do 0.0 and -0.0."""
    return type(a) is type(b) and (a == b if type(a) in (int, str) else repr(a) == repr(b))


def is_pure(thing: Any) -> bool:
    """Whether `thing` has no state and no effects, so that a trace can use it as it is."""
    kind = type(thing)
    if id(thing) in PURE_IDS:
        return True
    if kind is np.ufunc:  # one from np.frompyfunc runs Python code
        return any("O" not in types for types in thing.types)
    if kind is type(np.sum):
        return thing not in WRITERS
    if kind is FunctionType:  # a closure, such as te.grad(f), may hold the user's things
        is_named = getattr(sys.modules.get(thing.__module__), thing.__name__, None) is thing
        return file_of(thing.__module__).startswith(ENGINE) and is_named
    if issubclass(kind, type):
        is_error = issubclass(thing, BaseException) and thing in vars(builtins).values()
        trusted = PACKAGE if issubclass(thing, Tensor | tuple) else ENGINE
        is_ours = file_of(thing.__module__).startswith(trusted)
        return is_error or is_ours or issubclass(thing, np.number)
    return issubclass(kind, Op) and OPS.get(thing.name) is thing


def is_plain_class(kind: Any) -> bool:
    """Whether `kind` is written in Python, and keeps all its state in `__dict__`."""
    if type(kind) not in (type, ABCMeta) or kind.__new__ is not object.__new__:
        return False
    return all(
        type(vars(base).get("__module__")) is str
        and not is_installed(base.__module__)
        and not vars(base).keys() & {"__slots__", "__del__", "__init_subclass__"}
        for base in kind.__mro__
        if not is_pure(base)
    )


def refuse_added_methods() -> None:
    """`Tensor` is not copied, so a method that the user gave it would see live objects."""
    for name, part in vars(Tensor).items():
        code = getattr(getattr(part, "fget", part), "__code__", None)
        if code and not code.co_filename.startswith(PACKAGE):
            refuse(f"may use Tensor.{name}, which was added; write it as a function")


def file_of(module: Any) -> str:
    """The file of the module with this name, or ""."""
    return getattr(sys.modules.get(module), "__file__", None) or ""


def is_installed(module: Any) -> bool:
    """Whether this names a module of Python or of another library. `exec` says "builtins"."""
    if module in ("builtins", "__main__") or file_of(module).startswith(PACKAGE):
        return False
    is_standard = str(module).partition(".")[0] in sys.stdlib_module_names
    return is_standard or file_of(module).startswith(tuple(site.getsitepackages()))


def no_import(name: str, *details: Any) -> Foreign:
    """`import` inside a function. NumPy's C code calls this too, but ignores the result."""
    if name.partition(".")[0] == "numpy":
        __import__(name)
    return Foreign(f"an import of {name}")


BUILTINS = {
    name: REPLACEMENTS.get(id(thing), thing if is_pure(thing) else Foreign(name))
    for name, thing in vars(builtins).items()
} | {"__import__": no_import, "NotImplemented": NotImplemented}
# The library's own code knows about tracers, and keeps no `id` after the call.
OUR_BUILTINS = BUILTINS | {f.__name__: f for f in (*QUESTIONS, id)}
