"""How operators, ndarray's methods and NumPy's own functions find their op."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.node import Node, recording
from .errors import would_drop_gradient
from .values import Array, read_only

if TYPE_CHECKING:
    from .tensor import Tensor

# A NumPy function, or the name of one that NumPy lacks -> the same on tensors. `ops` fills it.
TABLE: dict[Any, Callable[..., Any]] = {}


def unwrap(thing: Any, found: list[Node] | None = None) -> Any:
    """Replace the tensors in nested arguments by read-only arrays; list them in `found`."""
    if isinstance(thing, NumPyInterface):
        if found is not None:
            found.append(thing.node)
        return read_only(thing.node.value)
    if type(thing) in (list, tuple):
        return type(thing)(unwrap(part, found) for part in thing)
    if type(thing) is dict:
        return {key: unwrap(part, found) for key, part in thing.items()}
    return thing


def without_rule(function: Any, name: str, args: Any, options: dict[str, Any]) -> Any:
    """Run a NumPy function that has no rule, provided that no gradient is at stake."""
    nodes: list[Node] = []
    args, options = unwrap((args, options), nodes)
    for node in nodes:
        if node.tracked and recording.get():
            cure = "Build it from functions that have a rule, or give it one with te.Op."
            if "out" in options:
                cure = "An array cannot hold a graph: write a = a + t, not a += t or out=a."
            raise would_drop_gradient(node, f"{name} has no gradient rule, and", cure)
    return function(*args, **options)


def method(key: Any) -> Callable[..., Tensor]:
    """A method that calls the table's entry with the tensor first."""
    return lambda self, *args, **options: TABLE[key](self, *args, **options)


def query(key: Any) -> Callable[..., Array]:
    """The same for an entry that gives a plain array, as comparisons do."""
    return method(key)


def operators(key: Any) -> tuple[Callable[[Any, Any], Tensor], ...]:
    """The methods behind `t + x`, `x + t` and `t += x`, or those of another operator."""
    return (
        lambda self, other: TABLE[key](self, other),
        lambda self, other: TABLE[key](other, self),
        lambda self, other: self.update(lambda old: TABLE[key](old, other)),
    )


def sizes(args: tuple[Any, ...]) -> Any:
    """Accept both `reshape(2, 3)` and `reshape((2, 3))`, as ndarray does."""
    return args[0] if len(args) == 1 else args


class NumPyInterface:
    """The part of `Tensor` that makes it look like an ndarray. It holds no mathematics."""

    __slots__ = ("node",)
    __pandas_priority__ = 5000  # `series * tensor` comes here, and not to pandas
    node: Node

    def __array_ufunc__(self, ufunc: Any, how: str, *args: Any, **options: Any) -> Any:
        function = ufunc if how == "__call__" else getattr(ufunc, how)
        if function in TABLE and (not options or (how != "__call__" and "out" not in options)):
            return TABLE[function](*args, **options)
        target = options.get("out", (None,))[0]
        if isinstance(target, NumPyInterface) and len(options) == 1:
            target[...] = function(*args)  # type: ignore[index]
            return target
        name = f"np.{ufunc.__name__}" + ("" if how == "__call__" else f".{how}")
        if how == "at" and isinstance(args[0], NumPyInterface):
            raise TypeError(f"{name} cannot write to a tensor. Write t[index] = value.")
        name += "".join(f" with {key}=" for key in options)
        return without_rule(function, name, args, options)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if function in TABLE:
            return TABLE[function](*args, **options)
        name = f"{function.__module__}.{function.__name__}".replace("numpy", "np", 1)
        return without_rule(function, name, args, options)

    def untracked_value(self, action: str = "Making an array", cure: str = "") -> Array:
        """The value, for a conversion; refused if that would lose a gradient."""
        if self.node.tracked and recording.get():
            cure = cure or "Join tensors with np.stack, and write a @ t for a.dot(t)."
            raise would_drop_gradient(self.node, action, cure)
        return self.node.value

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(read_only(self.untracked_value()), dtype, copy=copy)

    def __float__(self) -> float:
        cure = (
            "Use NumPy's functions (np.exp for math.exp), and collect results with np.stack "
            "or in a tensor, not in an array."
        )
        return float(self.untracked_value("Making a float", cure).item())

    def __int__(self) -> int:
        return int(self.untracked_value("Making an int", "np.trunc(t) stays a tensor.").item())

    def __index__(self) -> int:
        return operator.index(self.node.value)

    def __bool__(self) -> bool:
        return bool(self.node.value)

    def __format__(self, spec: str) -> str:
        if not spec:
            return str(self)
        if self.size == 1:
            return format(self.node.value.item(), spec)
        return np.array2string(self.node.value, formatter={"all": lambda v: format(v, spec)})

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("A scalar tensor has no length. Its number is .item().")
        return self.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        return (self[i] for i in range(len(self)))

    def __contains__(self, value: Any) -> bool:
        return bool(np.any(self == value))

    def __getitem__(self, index: Any) -> Tensor:
        part: Tensor = TABLE[operator.getitem](self, index)
        return part

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each axis."""
        shape: tuple[int, ...] = self.node.value.shape
        return shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the elements."""
        dtype: np.dtype[Any] = self.node.value.dtype
        return dtype

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.node.value.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return int(self.node.value.size)

    @property
    def T(self) -> Tensor:
        """The tensor with its axes reversed."""
        return self.transpose()

    @property
    def mT(self) -> Tensor:
        """The tensor with its last two axes swapped: each matrix of a stack, transposed."""
        return self.swapaxes(-1, -2)

    def reshape(self, *shape: Any, **options: Any) -> Tensor:
        """The same elements in another shape."""
        return method(np.reshape)(self, sizes(shape), **options)

    def transpose(self, *axes: Any) -> Tensor:
        """The tensor with its axes in the given order; reversed by default."""
        return method(np.transpose)(self, sizes(axes) if axes else None)

    def flatten(self, order: str = "C") -> Tensor:
        """A one-dimensional copy."""
        return self.ravel(order).copy()

    def tolist(self) -> Any:
        """The values as nested lists of Python numbers, outside the graph."""
        return self.node.value.tolist()

    def sort(self, axis: int = -1) -> None:
        """Sort in place."""
        self[...] = TABLE[np.sort](self, axis)  # type: ignore[index]

    def fill(self, value: Any) -> None:
        """Set every element to `value`."""
        self[...] = value  # type: ignore[index]

    __add__, __radd__, __iadd__ = operators(np.add)
    __sub__, __rsub__, __isub__ = operators(np.subtract)
    __mul__, __rmul__, __imul__ = operators(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = operators(np.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = operators(np.floor_divide)
    __mod__, __rmod__, __imod__ = operators(np.remainder)
    __pow__, __rpow__, __ipow__ = operators(np.power)
    __matmul__, __rmatmul__, __imatmul__ = operators(np.matmul)
    __neg__, __pos__, __abs__ = method(np.negative), method(np.positive), method(np.abs)
    __round__ = method(np.round)

    __lt__, __le__ = query(np.less), query(np.less_equal)
    __gt__, __ge__ = query(np.greater), query(np.greater_equal)
    __eq__, __ne__ = query(np.equal), query(np.not_equal)
    __hash__ = object.__hash__  # by identity, so that tensors can be keys
    __and__ = __rand__ = query(np.bitwise_and)
    __or__ = __ror__ = query(np.bitwise_or)
    __xor__ = __rxor__ = query(np.bitwise_xor)
    __invert__ = query(np.invert)
    argmax, argmin, argsort = query(np.argmax), query(np.argmin), query(np.argsort)
    any, all, nonzero = query(np.any), query(np.all), query(np.nonzero)

    sum, mean, prod = method(np.sum), method(np.mean), method(np.prod)
    max, min, var, std = method(np.max), method(np.min), method(np.var), method(np.std)
    cumsum, cumprod = method(np.cumsum), method(np.cumprod)
    dot, trace, diagonal = method(np.dot), method(np.trace), method(np.diagonal)
    ravel, squeeze, swapaxes = method(np.ravel), method(np.squeeze), method(np.swapaxes)
    take, repeat, clip = method(np.take), method(np.repeat), method(np.clip)
    astype, copy, round = method(np.astype), method(np.copy), method(np.round)
    exp, log, sqrt, tanh = method(np.exp), method(np.log), method(np.sqrt), method(np.tanh)
    abs, relu, sigmoid = method(np.abs), method("relu"), method("sigmoid")
