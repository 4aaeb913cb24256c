"""What a traced function may use as it is, and what takes the place of the other things."""

import site
import sys
import warnings
from abc import ABC, ABCMeta
from collections.abc import Callable
from functools import partial, reduce
from importlib import import_module
from types import CodeType, EllipsisType, FunctionType, NoneType, SimpleNamespace, UnionType
from typing import Any, NoReturn

import numpy as np

from ...core.node import Node, next_number
from ...core.op import Op
from ...ops.registry import OPS
from ...tensor.data import Data
from ...tensor.tensor import Tensor
from ..trace.tracer import Tracer, active, record, refuse

# These parts run as they are. The rest of the library is copied, as the user's code is.
ENGINE = ("core", "tensor", "ops", "transforms", "nn.records")
OURS = ("engine", "library")
VALUES = (bool, int, float, complex, str, bytes, range, NoneType, EllipsisType, UnionType)
NUMPY_VALUES = (np.number, np.bool, np.str_, np.dtype)
MORE_USES = ("setattr", "delattr", "get", "set", "call", "next", "enter", "instancecheck")
USES = {*vars(int), *vars(list), *(f"__{name}__" for name in MORE_USES)}  # special methods


def foreign(what: str, kind: type | None = None) -> Any:
    """The twin of a thing such as a file. Any use but asking for its `kind` ends the trace."""

    def used(*args: Any, **options: Any) -> NoReturn:
        refuse(f"uses {what}, which jit cannot follow")

    read = lambda _, name: kind if kind and name == "__class__" else used()
    methods = dict.fromkeys(USES, used) | {"__getattribute__": read}
    return object.__new__(type("Foreign", (), methods))


class Lazy(dict[str, Any]):
    """A dict that starts with the items `given`, and asks `load` for the others.

    So only those globals and fields that the function reads are copied, and need a guard.
    """

    def __init__(self, load: Callable[[str], Any], given: dict[str, Any]) -> None:
        super().__init__(given)
        self.load, self.loaded = load, given

    def __missing__(self, name: str) -> Any:
        self[name] = self.loaded[name] = self.load(name)
        return self[name]


def proxy(kind: type, fields: Lazy) -> Any:
    """An object that acts as a `kind`, with `fields` as its attributes."""

    def read(self: Any, name: str) -> Any:
        if isinstance(method := getattr(kind, name, None), FunctionType | property):
            return method.__get__(self)
        try:
            return kind if name == "__class__" else fields[name]
        except KeyError:
            refuse(f"looks for .{name} in a {kind.__name__}")

    return type("Proxy", (), {"__getattribute__": read, "__setattr__": fields.__setitem__})()


def no_graph(*args: Any) -> None:
    if active.get(None):
        refuse("calls backward() through a tensor that was computed before the call")
    raise RuntimeError(
        "This tensor came from a te.jit function that has called backward() already, and such "
        "a step keeps no graph. Do all the differentiating inside it, or all of it outside."
    )


# These fields of a node take the place of the graph behind it.
NO_GRAPH = Node(np.float64(0), tracked=True, name="(te.jit keeps no graph after backward())")
CUT: dict[str, Any] = {"op": Op("jit", no_graph, no_graph), "inputs": (NO_GRAPH,), "marks": ()}
CUT |= {"values": (NO_GRAPH.value,), "constants": {}, "work": None}


def ask(question: Any, thing: Any, *more: Any) -> Any:
    """`type`, `isinstance` and their like, which see a tracer's value."""
    hasattr(thing, "__doc__")  # this ends the trace if the thing is foreign
    return question(thing.example if type(thing) is Tracer else thing, *more)


def as_array(function: Any, data: Any, *args: Any, **options: Any) -> Any:
    """np.asarray, which gives an array of the right dtype back as it is."""
    is_ready = type(data) is Tracer and function(data.example, *args, **options) is data.example
    return data if is_ready else record(function, data, *args, **options)


def members(module: str, names: str = "") -> list[Any]:
    """The things in `module` with these names; by default all its public functions."""
    things = vars(import_module(module))
    public = [name for name in things if callable(things[name]) and not name.startswith("_")]
    return [things[name] for name in names.split() or public]


PURE = [
    *members("builtins", "abs all any bool complex dict divmod enumerate filter float format"),
    *members("builtins", "frozenset getattr int issubclass iter len list map max min next pow"),
    *members("builtins", "object range repr reversed round set setattr slice sorted str sum"),
    *members("numpy", "bool broadcast_shapes dtype errstate finfo generic iinfo isscalar"),
    *members("numpy", "issubdtype ndarray ndindex promote_types"),
    *(*members("operator"), *members("itertools"), *members("collections.abc")),
    *(super, tuple, vars, zip, NotImplemented, Any, ABC, partial, reduce, SimpleNamespace),
    *(*members("numbers"), np.random.Generator, np.linalg.LinAlgError, next_number),
]
PURE_IDS = set(map(id, PURE))
QUESTIONS = (type, isinstance, hasattr, callable)

# NumPy hands most calls to a tracer among their arguments. These need a replacement.
MAKERS = "array ascontiguousarray zeros ones full eye identity tri arange indices "
MAKERS += "tril_indices triu_indices diag_indices"
REPLACEMENTS: dict[int, Any] = {
    **{id(f): partial(record, f) for f in (*members("numpy", MAKERS), *members("math"))},
    **{id(f): partial(as_array, f) for f in (np.asarray, np.asanyarray)},
    **{id(f): partial(ask, f) for f in QUESTIONS},
    id(warnings.warn): lambda message, *args, **options: refuse(f"warns: {message!r}"),
    id(np.empty): partial(record, np.zeros),
}


def author(module: Any) -> str:
    """Whose the module with this name is: one of `OURS`, "compiler", "installed" or "user"."""
    package, _, part = str(module).partition(".")
    if package == __name__.partition(".")[0]:
        kind = "compiler" if part.startswith("compiler") else "library"
        return "engine" if part.startswith(ENGINE) else kind
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    is_known = package in sys.stdlib_module_names or file.startswith((*site.getsitepackages(),))
    return "installed" if is_known and module != "__main__" else "user"


def is_value(thing: Any) -> bool:
    """Whether `thing` is a number, a text or the like, which an equal one can replace."""
    return type(thing) in VALUES or issubclass(type(thing), NUMPY_VALUES)


def is_pure(thing: Any) -> bool:
    """Whether `thing` has no state and no effects, so that a trace can use it as it is."""
    kind = type(thing)
    if id(thing) in PURE_IDS or kind is CodeType:
        return True
    if kind in (np.ufunc, type(np.sum)):  # one from np.frompyfunc runs Python code
        return not thing.__name__.startswith("save") and "(vectorized)" not in thing.__name__
    if kind is FunctionType:  # a closure, such as te.grad(f), may hold the user's things
        is_named = getattr(sys.modules.get(thing.__module__), thing.__name__, None) is thing
        return author(thing.__module__) == "engine" and is_named
    if issubclass(kind, type):
        is_error = issubclass(thing, BaseException) and thing.__module__ == "builtins"
        trusted = OURS if issubclass(thing, Tensor | tuple) else ("engine",)
        return is_error or author(thing.__module__) in trusted or issubclass(thing, np.number)
    return issubclass(kind, Op) and OPS.get(thing.name) is thing


def is_plain_class(kind: Any) -> bool:
    """Whether `kind` is written in Python, and keeps all its state in `__dict__`."""
    return type(kind) in (type, ABCMeta) and all(
        type(vars(base).get("__module__")) is str  # a class written in C may have none
        and author(base.__module__) in ("user", *OURS)
        and not vars(base).keys() & {"__new__", "__slots__", "__del__", "__init_subclass__"}
        for base in set(kind.__mro__) - {object, ABC}
    )


def is_data(thing: Any) -> bool:
    """Whether another thing of the same type and contents can take the place of `thing`."""
    kind = type(thing)
    if kind in (np.ndarray, Data):
        return thing.dtype.kind in "fiub"
    if issubclass(kind, Tensor):
        return is_pure(kind)
    is_container = kind in (list, tuple, dict, SimpleNamespace, np.random.Generator)
    return is_container or is_value(thing) or (is_plain_class(kind) and not is_pure(thing))
