"""Recording arrays. A `Tracer` computes as its array would, and records each step."""

import operator
from collections.abc import Callable, Iterator
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from typing import Any, NoReturn, Self

import numpy as np

from ...expressions import OPERATORS
from ...ops.indexing import pick, replace_at
from ...tensor.nests import substitute
from ...tensor.stand_in import Method, StandIn
from ...tensor.tensor import Tensor
from ...tensor.values import Array, is_basic, read_only
from .program import ASTYPE, PYTHON_NUMBERS, REDUCTIONS, Var, named

active: ContextVar[Any] = ContextVar("active")  # the `Trace` that tracers report to


class Untraceable(BaseException):
    """Ends a trace. It is no `Exception`, so that the function's own `except` lets it pass."""


def record(function: Any, *args: Any, **options: Any) -> Any:
    """Call `function` as one step of the trace."""
    return active.get().record(function, args, options)


def refuse(what: str) -> NoReturn:
    """End the trace, because the running line does `what`."""
    trace = active.get()
    trace.refusal = trace.refusal or f"{trace.place()} {what}"
    raise Untraceable


def values_of(nest: Any) -> Any:
    """Nested arguments with each tracer's value in its place."""
    return substitute(Tracer, lambda tracer: tracer.example, nest)


def pinned(nest: Any) -> Any:
    """The same, for counts and axes. The program checks that they keep these values."""
    return substitute(Tracer, Tracer.pin, nest)


def operand(thing: Any) -> Any:
    """What a ufunc makes of `thing`: a number or an array as it is, and a list as an array."""
    is_ready = isinstance(thing, (*PYTHON_NUMBERS, np.ndarray, np.generic))
    return thing if is_ready else record(np.array, thing)


class Tracer(StandIn):
    """Stands in for an array, a number or a random generator while a call is traced.

    The values in a program never change, so a write points the tracer to a new Var. Other
    views of the same memory are then out of date, and using one ends the trace.
    """

    __slots__ = ("example", "owner", "seen", "store", "symbol")

    def __init__(self, var: Var, example: Any, viewed: "Tracer | None" = None) -> None:
        self.symbol = var
        self.example = read_only(example) if var.kind is np.ndarray else example  # in this call
        self.owner: Tracer | None = None if viewed is None else viewed.memory()
        self.seen = self.memory().symbol  # what the owner held when this view was made
        self.store: Callable[[Array], None] | None = None  # where a write goes on to

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """So that `isinstance` takes the branch that it takes without jit."""
        return self.symbol.kind

    def memory(self) -> "Tracer":
        """The array whose memory this one lies in."""
        return self if self.owner is None else self.owner

    def fresh(self) -> Self:
        """The tracer itself, unless another view of its memory has been written to."""
        if self.seen is not self.memory().symbol:
            refuse("uses an array after a write to another view of it; write to a copy")
        return self

    # What the engine asks of a stand-in

    def as_array(self, dtype: Any = None, copy: bool | None = None) -> Array:
        array = self if self.symbol.kind is np.ndarray else record(np.array, self)
        if dtype is not None and array.dtype != dtype:
            return record(ASTYPE, array, np.dtype(dtype))
        if copy and array is self:  # a Var never changes, so a copy needs no step
            return Tracer(self.fresh().symbol, self.example)
        return array

    def read_only(self, store: Callable[[Array], None] | None = None) -> Array:
        snapshot = self.as_array(copy=True)
        snapshot.store = store or (lambda new: refuse("writes to a read-only array"))
        return snapshot

    # Reading and writing

    def __getitem__(self, index: Any) -> Any:
        part = record(operator.getitem, self, index)
        if type(part) is Tracer and is_basic(index):  # a write to a slice reaches its parent
            part.store = None if part.owner is None else partial(self.__setitem__, index)
        return part

    def __setitem__(self, index: Any, value: Any) -> None:
        self.overwrite(record(replace_at, self, value, index=index))

    def overwrite(self, new: Array) -> Self:
        """Carry out `self[...] = new`, for a result of the same shape."""
        fits = new.shape == self.shape and np.can_cast(new.dtype, self.dtype, "same_kind")
        if not fits or self.symbol.kind is not np.ndarray:
            refuse("writes a value that does not fit its array")
        new = (new if type(new) is Tracer else active.get().constant(new)).as_array(self.dtype)
        self.fresh()
        if self.store is not None:
            self.store(new)
        elif self.owner is not None:
            refuse("writes to a view that is not a slice; write to a .copy()")
        self.symbol, self.example = new.symbol, new.example
        self.seen = self.memory().symbol
        return self

    # NumPy's functions and methods

    def stand_for(self, function: Any, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
        """Record `function`, in its simple form if it has one that takes these arguments."""
        if (target := options.pop("out", None)) is not None:
            target = target[0] if type(target) is tuple and len(target) == 1 else target
            if type(target) is not Tracer or "where" in options:
                refuse("writes to an array that jit cannot follow; write a = a + b for a += b")
            result = self.stand_for(function, args, options)
            if result.dtype != target.dtype and not isinstance(function, np.ufunc):
                refuse("has an out= of another dtype than its result")
            return target.overwrite(result)
        if isinstance(function, np.ufunc):
            return record(function, *map(operand, args), **options)
        if getattr(function, "__name__", "") == "at":  # it writes even to a read-only array
            refuse("uses np.add.at or its like; write to an index")
        if function in FORMS:
            with suppress(TypeError):
                return FORMS[function](*args, **options)
        return record(function, *args, **options)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name in self.__slots__:
            raise AttributeError(name)
        attribute = getattr(self.example, name)  # raises as the real thing would
        if self.symbol.is_numpy and name in ("shape", "dtype", "ndim", "size", "itemsize"):
            return attribute
        if name in FORMS:
            return FORMS[name](self)
        if not callable(attribute) or name in ("dump", "tofile"):
            refuse(f"uses .{name} of a {self.symbol.kind.__name__}")
        return lambda *args, **options: self.stand_for(Method(name), (self, *args), options)

    # Ways out. What leaves the trace is built into the program, which checks it at each call.

    def __bool__(self) -> bool:
        return bool(active.get().branch(self))

    def pin(self) -> Any:
        """The value of a constant or a whole number, for code that takes no tracer."""
        if self.fresh().symbol.constant is None:
            if np.ndim(self.example) or np.asarray(self.example).dtype.kind not in "iub":
                refuse("takes data out of NumPy; write .item() for float(), or use np")
            bool(self == int(self.example))  # the branch is the check
        return self.example

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(read_only(self.pin()), dtype, copy=copy)

    def __float__(self) -> float:
        return float(self.pin())

    def __int__(self) -> int:
        return int(self.pin())

    def __index__(self) -> int:
        operator.index(self.example)  # NumPy tries this on anything, so fail before pinning
        return operator.index(self.pin())

    def __len__(self) -> int:
        return len(self.example)

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))

    def __hash__(self) -> int:
        refuse("uses a changing number as a key")

    def __repr__(self, spec: str = "") -> str:
        refuse("prints or formats a value; do that outside, with what the function returns")

    __format__ = __repr__

    def __round__(self, digits: int | None = None) -> Any:
        return record(round, self, digits)


def define_operator(function: Any, ufunc: Any) -> None:
    """Give tracers one of Python's operators. Unlike a ufunc, it keeps Python numbers so."""
    name = function.__name__.strip("_")

    def direct(*operands: Any) -> Any:
        if any(isinstance(thing, Tensor) for thing in operands):
            return NotImplemented
        if any(isinstance(thing, np.ndarray | np.generic) for thing in operands):
            # `**` has shortcuts for small powers, which np.power lacks.
            return record(function if ufunc is np.power else ufunc, *map(operand, operands))
        if all(isinstance(thing, PYTHON_NUMBERS) for thing in operands):
            return record(function, *operands)
        return NotImplemented

    def in_place(self: Tracer, other: Any) -> Any:
        is_array = self.symbol.kind is np.ndarray
        return ufunc(self, other, out=(self,)) if is_array else direct(self, other)

    setattr(Tracer, f"__{name}__", direct)
    if hasattr(StandIn, f"__r{name}__"):
        setattr(Tracer, f"__r{name}__", lambda self, other: direct(other, self))
        setattr(Tracer, f"__i{name}__", in_place)


UFUNCS = {sign: f for f, sign in OPERATORS.items() if isinstance(f, np.ufunc)}
PAIRS = {f: UFUNCS[sign] for f, sign in OPERATORS.items() if f is not UFUNCS[sign]}
for pair in (*PAIRS.items(), (abs, np.abs), (divmod, np.divmod)):
    define_operator(*pair)


# Forms record a function in simpler steps. A call that does not fit its form's parameters is
# recorded as it stands.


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


FORMS: dict[Any, Callable[..., Any]] = {
    **dict.fromkeys(named("astype"), astype),
    **{f: partial(new_like, f) for f in (np.zeros_like, np.ones_like, np.full_like)},
    np.empty_like: partial(new_like, np.zeros_like),
    np.size: lambda x, axis=None: np.size(values_of(x), pinned(axis)),
    np.copy: lambda x, order="K": x.as_array(copy=True),
    Method("copy"): lambda x, order="C": np.copy(x) if isinstance(x, np.ndarray) else x,
    pick: lambda x, index: record(operator.getitem, x, index),
    "T": lambda x: x.transpose(),
    "mT": lambda x: x.swapaxes(-1, -2),
}
for method, ufunc in REDUCTIONS.items():
    FORMS |= dict.fromkeys(named(method.name), partial(reduce, method))
    FORMS[ufunc.reduce] = partial(reduce_first, FORMS[method])
for question in (np.shape, np.ndim, np.result_type, np.iscomplexobj, np.isrealobj):
    FORMS[question] = partial(lambda ask, *args: ask(*values_of(args)), question)
