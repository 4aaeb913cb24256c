"""Recording arrays. A `Tracer` computes as its array would, and has each step written down."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from ...ops.indexing import replace_at
from ...tensor.stand_in import StandIn, interceptable
from ...tensor.tensor import Tensor
from ...tensor.values import Array, is_basic, read_only
from ..kinds import is_table
from .program import ASTYPE, GENERATORS, Method, Var, find, substitute

if TYPE_CHECKING:
    from .recording import Trace

PYTHON_NUMBERS = (bool, int, float)
OTHER_THREAD = "another thread used its values while it was being traced"

active: ContextVar[Trace | None] = ContextVar("active", default=None)

# A NumPy function or a Method -> how to record it in simpler steps. `forms` fills it.
FORMS: dict[Any, Callable[..., Any]] = {}


def record(function: Any, *args: Any, **options: Any) -> Any:
    """Call `function` as one step of the active trace. Outside a trace, just call it."""
    trace = active.get()
    if trace is not None:
        result = trace.record(function, args, options)
        return bool(result) if trace.decides_at_once and isinstance(result, bool) else result
    args, options = substitute(Tracer, Tracer.pin, (args, options))
    return function(*args, **options)


def record_simply(function: Any, *args: Any, **options: Any) -> Any:
    """Record `function` in its simple form, if it has one that takes these arguments."""
    if (target := options.get("out")) is not None:
        del options["out"]
        result = record_simply(function, *args, **options)
        if np.result_type(result) != np.result_type(target):
            refuse("has an out= of another dtype than its result")
        return write(target, result)
    result = FORMS[function](*args, **options) if function in FORMS else NotImplemented
    return record(function, *args, **options) if result is NotImplemented else result


def write(target: Array, new: Array) -> Array:
    """Carry out `target[...] = new`, and return `target`."""
    if type(target) is not Tracer:
        refuse("writes to an array that jit cannot follow; write a = a + b for a += b")
    return target.overwrite(new)


def refuse(what: str) -> NoReturn:
    """Give up the active trace, because the running line does `what`."""
    trace = active.get()
    if trace is None:
        raise RuntimeError(f"This {what}, on a recording array left over from te.jit.")
    trace.refuse(what)


def refuse_write(new: Array) -> None:
    """The `store` of a view that cannot be written to."""
    refuse("writes to a read-only view")


def values_of(nest: Any) -> Any:
    """Nested arguments with each tracer's value in its place."""
    return substitute(Tracer, lambda tracer: tracer.value, nest)


def pinned(nest: Any) -> Any:
    """The same, for values that the program is built on: it checks that they stay so."""
    return substitute(Tracer, Tracer.pin, nest)


@interceptable
def edited(edit: Any, array: Array, *args: Any, **options: Any) -> Array:
    """A copy of `array`, after `edit` has written to it."""
    copy = np.array(array)
    edit(copy, *args, **options)
    return copy


@interceptable
def from_cells(table: Any) -> Array:
    """The numbers in a table whose columns mix booleans and other types."""
    return np.array(np.asarray(table).tolist())


def operand(thing: Any) -> Any:
    """What a ufunc makes of `thing`: a number or an array as it is, and a list as an array."""
    if isinstance(thing, (*PYTHON_NUMBERS, str, np.ndarray, np.generic)):
        return thing
    if not isinstance(thing, list | tuple | range):
        refuse(f"does arithmetic on a {thing.__class__.__name__}; pass an array instead")
    return record(np.array, thing)


def apply(function: Any, ufunc: Any, *operands: Any) -> Any:
    """One of Python's operators. On NumPy's values, it is recorded as the ufunc."""
    if any(isinstance(thing, Tensor) for thing in operands):
        return NotImplemented
    if any(isinstance(thing, (np.ndarray, np.generic)) for thing in operands):
        # `**` has shortcuts for small powers, which np.power lacks.
        return record(function if function is operator.pow else ufunc, *map(operand, operands))
    if all(isinstance(thing, PYTHON_NUMBERS) for thing in operands):
        return record(function, *operands)
    return function(*pinned(operands))


def plain_operator(function: Any, ufunc: Any) -> Callable[..., Any]:
    """The method behind `-t`, `t < x` or the like."""
    return lambda *operands: apply(function, ufunc, *operands)


def operators(function: Any, ufunc: Any) -> tuple[Callable[..., Any], ...]:
    """The methods behind `t + x`, `x + t` and `t += x`, or those of another operator."""

    def in_place(self: Tracer, other: Any) -> Any:
        if self.symbol.kind is np.ndarray:
            return ufunc(self, other, out=(self,))
        if not isinstance(self, (*PYTHON_NUMBERS, np.generic)):
            refuse(f"changes a {self.symbol.kind.__name__}")
        return function(self, other)

    reflected = lambda self, other: apply(function, ufunc, other, self)
    return plain_operator(function, ufunc), reflected, in_place


class Tracer(StandIn):
    """Stands in for an array, a number, a list of numbers or a table while a call is traced.

    The values in a program never change, so a write points the tracer to a new Var. Other
    views of the same memory are then out of date, and using one ends the trace.
    """

    __slots__ = (
        "__weakref__",
        "is_slice",
        "recorder",
        "seen",
        "store",
        "symbol",
        "value",
        "writes",
    )

    def __init__(self, trace: Trace, var: Var, value: Any, base: Tracer | None = None) -> None:
        self.recorder, self.symbol = trace, var
        self.value = read_only(value) if var.kind is np.ndarray else value
        self.writes: list[int] = [0] if base is None else base.writes  # shared among views
        self.seen = self.writes[0]
        self.store: Callable[[Array], None] | None = None  # where a write goes on to
        self.is_slice = False  # whether `store` writes to an array that this is a part of
        if base is not None and base.store is not None:
            self.store = refuse_write
        trace.note(self)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """So that `isinstance` takes the branch that it takes without jit."""
        return self.symbol.kind

    def fresh(self) -> Tracer:
        """The tracer itself, unless a write through another view has overtaken it."""
        if self.seen != self.writes[0]:
            refuse("uses an array after a write to another view of it; write to a copy")
        return self

    # What the engine asks of a stand-in

    def as_array(self, dtype: Any = None, copy: bool | None = None) -> Array:
        array = self
        if self.symbol.kind is not np.ndarray:
            is_mixed = is_table(self.value) and np.asarray(self.value).dtype == object
            array = record(from_cells if is_mixed else np.array, self)
        if dtype is not None and array.dtype != dtype:
            return record(ASTYPE, array, np.dtype(dtype))
        if copy and array is self:  # a Var never changes, so a copy needs no step
            return Tracer(self.recorder, self.fresh().symbol, self.value)
        return array

    def read_only(self, store: Callable[[Array], None] | None = None) -> Array:
        array = self.as_array()
        if active.get() is None:
            return read_only(pinned(array))
        view = Tracer(
            self.recorder, array.fresh().symbol, array.value, None if store else array
        )
        view.store = store or refuse_write
        return view

    # Reading and writing

    def __getitem__(self, index: Any) -> Any:
        part = record(operator.getitem, self, index)
        is_array = type(part) is Tracer and part.symbol.kind is np.ndarray is self.symbol.kind
        if is_array and is_basic(index):  # a write to a slice reaches its parent
            part.writes, part.seen = self.writes, self.seen
            part.store, part.is_slice = partial(self.__setitem__, index), True
        return part

    def __setitem__(self, index: Any, value: Any) -> None:
        if self.symbol.kind is not np.ndarray:
            refuse(f"changes a {self.symbol.kind.__name__}")
        self.overwrite(record(replace_at, self, value, index=index))

    def overwrite(self, new: Array) -> Tracer:
        """Carry out `self[...] = new`, for a result of the same shape."""
        if new.shape != self.shape or not np.can_cast(new.dtype, self.dtype, "same_kind"):
            refuse("writes a value that does not fit its array")
        new = (new if type(new) is Tracer else self.recorder.constant(new)).as_array(self.dtype)
        self.fresh()
        if self.store is not None:
            self.store(new)
        if not self.is_slice:
            self.writes[0] += 1
        self.symbol, self.value, self.seen = new.symbol, new.value, self.writes[0]
        return self

    # NumPy's protocols

    def __array_ufunc__(self, ufunc: Any, how: str, *args: Any, **options: Any) -> Any:
        if find(Tensor, args):
            return NotImplemented
        target, *more = options.pop("out", (None,))
        if how == "at":
            target, result = args[0], record(edited, ufunc.at, *args)
        elif how == "__call__":
            result = record(ufunc, *map(operand, args), **options)
        else:
            result = record_simply(getattr(ufunc, how), *args, **options)
        if target is None:
            return result
        if more or "where" in options:
            refuse("uses out= with where= or with several arrays")
        return write(target, result)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if any(issubclass(kind, Tensor) for kind in types):
            return NotImplemented
        return record_simply(function, *args, **options)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name in self.__slots__:
            raise AttributeError(name)
        attribute = getattr(self.value, name)  # raises as the real thing would
        if self.symbol.is_numpy and name in ("shape", "dtype", "ndim", "size", "itemsize"):
            return attribute
        if name in FORMS:
            return FORMS[name](self)
        has_methods = (
            self.symbol.is_numpy or self.symbol.kind in GENERATORS or name == "to_numpy"
        )
        if not callable(attribute) or not has_methods:
            refuse(f"uses .{name} of a {self.symbol.kind.__name__}")
        return partial(record_simply, Method(name), self)

    # Ways out. What leaves the trace is built into the program, which checks it from then on.

    def __bool__(self) -> bool:
        trace = active.get()
        return bool(self.pin()) if trace is None else trace.branch(self)

    def pin(self) -> Any:
        """The value, for code that a tracer cannot pass through."""
        trace = active.get()
        if trace is None:
            self.recorder.refusal = OTHER_THREAD
            return self.value
        return trace.pin(self)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(read_only(pinned(self.as_array())), dtype, copy=copy)

    def __float__(self) -> float:
        return float(self.pin())

    def __int__(self) -> int:
        return int(self.pin())

    def __index__(self) -> int:
        operator.index(self.value)  # NumPy tries this on anything, so fail before pinning
        return operator.index(self.pin())

    def __hash__(self) -> int:
        hash(self.value)
        return hash(self.pin())

    def __len__(self) -> int:
        return len(self.value) if self.symbol.is_numpy else int(record(len, self))

    def __iter__(self) -> Iterator[Any]:
        if not isinstance(self, np.ndarray | np.generic | list | tuple):
            return iter(list(self.pin()))
        return (self[i] for i in range(len(self)))

    def __contains__(self, item: Any) -> bool:
        return bool(record(operator.contains, self, item))

    def __format__(self, spec: str) -> str:
        if active.get() is not None:
            refuse("prints or formats a value; do that outside, with what the function returns")
        return format(self.pin(), spec)

    def __repr__(self) -> str:
        return format(self)

    def __copy__(self) -> Any:
        if self.symbol.kind in GENERATORS:
            refuse("copies a random generator")
        return self.as_array(copy=True) if self.symbol.kind is np.ndarray else self

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return self.__copy__()

    def __round__(self, digits: int | None = None) -> Any:
        return record(round, self, digits)

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Any, Any]:
        return other // self, other % self

    __add__, __radd__, __iadd__ = operators(operator.add, np.add)
    __sub__, __rsub__, __isub__ = operators(operator.sub, np.subtract)
    __mul__, __rmul__, __imul__ = operators(operator.mul, np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = operators(operator.truediv, np.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = operators(operator.floordiv, np.floor_divide)
    __mod__, __rmod__, __imod__ = operators(operator.mod, np.remainder)
    __pow__, __rpow__, __ipow__ = operators(operator.pow, np.power)
    __matmul__, __rmatmul__, __imatmul__ = operators(operator.matmul, np.matmul)
    __and__, __rand__, __iand__ = operators(operator.and_, np.bitwise_and)
    __or__, __ror__, __ior__ = operators(operator.or_, np.bitwise_or)
    __xor__, __rxor__, __ixor__ = operators(operator.xor, np.bitwise_xor)
    __lshift__, __rlshift__, __ilshift__ = operators(operator.lshift, np.left_shift)
    __rshift__, __rrshift__, __irshift__ = operators(operator.rshift, np.right_shift)
    __neg__ = plain_operator(operator.neg, np.negative)
    __pos__ = plain_operator(operator.pos, np.positive)
    __abs__ = plain_operator(abs, np.absolute)
    __invert__ = plain_operator(operator.invert, np.invert)
    __lt__ = plain_operator(operator.lt, np.less)
    __le__ = plain_operator(operator.le, np.less_equal)
    __gt__ = plain_operator(operator.gt, np.greater)
    __ge__ = plain_operator(operator.ge, np.greater_equal)
    __eq__ = plain_operator(operator.eq, np.equal)
    __ne__ = plain_operator(operator.ne, np.not_equal)
