"""The operators and methods of an ndarray, for `Tensor`. The mathematics is in `ops`."""

import operator
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np

from ..core.op import Op
from ..core.ops import MULTIPLY
from .dispatch import TABLE, call_function, call_ufunc
from .habits import TensorHabits, cure, is_being_called
from .values import Array, read_only, untracked_value
from .writes import Writable, set_item, update


def method(key: Any) -> Callable[..., Any]:
    """A method that does what NumPy's function `key` does."""
    return lambda self, *args, **options: call_function(key, (self, *args), options)


def operator_for(key: Any) -> Callable[[Any, Any], Any]:
    """The method behind `t % x`, or that of another operator."""
    return lambda self, other: TABLE[key](self, other)


def reflected(key: Any) -> Callable[[Any, Any], Any]:
    """The same for `x % t`."""
    return lambda self, other: TABLE[key](other, self)


def in_place(key: Any) -> Callable[[Any, Any], Any]:
    """The same for `t %= x`."""
    return lambda self, other: update(self, lambda old: TABLE[key](old, other))


def sizes(args: tuple[Any, ...]) -> Any:
    """Accept both `reshape(2, 3)` and `reshape((2, 3))`, as ndarray does."""
    return args[0] if len(args) == 1 else args


class NumPyInterface(Writable, TensorHabits):
    """The part of `Tensor` that makes it look like an ndarray."""

    __slots__ = ()
    __pandas_priority__ = 5000  # `series * tensor` comes here, and not to pandas

    def __array_ufunc__(self, ufunc: Any, how: str, *args: Any, **options: Any) -> Any:
        if how == "__call__" and not options and isinstance(op := TABLE.get(ufunc), Op):
            return self.apply(op, args, {})  # the usual case
        return call_ufunc(ufunc, how, args, options)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        return call_function(function, args, options)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(read_only(untracked_value(self)), dtype, copy=copy)

    def __float__(self) -> float:
        cure = (
            "Use NumPy's functions (np.exp for math.exp), and collect results with np.stack "
            "or in a tensor, not in an array."
        )
        return float(untracked_value(self, "Making a float", cure).item())

    def __int__(self) -> int:
        return int(untracked_value(self, "Making an int", "np.trunc(t) stays a tensor.").item())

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

    def __iter__(self) -> Iterator[Self]:
        return (self[i] for i in range(len(self)))

    def __contains__(self, value: Any) -> bool:
        return bool(np.any(self == value))

    def __getitem__(self, index: Any) -> Self:
        part: Self = TABLE[operator.getitem](self, index)
        return part

    __setitem__ = set_item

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
        if is_being_called():
            raise TypeError(f"size is a number.{cure('tensor', 'size()')}")
        return int(self.node.value.size)

    @property
    def T(self) -> Self:
        """The tensor with its axes reversed."""
        turned: Self = TABLE[np.transpose](self)
        return turned

    @property
    def mT(self) -> Self:
        """The tensor with its last two axes swapped, which transposes a stack of matrices."""
        return self.transpose([*range(self.ndim - 2), -1, -2])

    def reshape(self, *shape: Any, **options: Any) -> Self:
        """The same elements in another shape."""
        reshaped: Self = call_function(np.reshape, (self, sizes(shape)), options)
        return reshaped

    def transpose(self, *axes: Any) -> Self:
        """The tensor with its axes in the given order; reversed by default."""
        if len(axes) == 2 and (self.ndim != 2 or axes[0] % 2 == 0):
            raise ValueError(
                f"transpose{axes} takes the new order of all the axes, as in NumPy, and does "
                f"not swap two of them, as in PyTorch. To swap, write .swapaxes{axes}."
            )
        moved: Self = TABLE[np.transpose](self, sizes(axes) if axes else None)
        return moved

    def flatten(self, order: str = "C", *axes: Any, **more: Any) -> Self:
        """A one-dimensional copy."""
        if axes or more or not isinstance(order, str):
            raise TypeError(f"flatten takes no axis.{cure('tensor', 'flatten(1)')}")
        flat: Self = self.ravel(order).copy()
        return flat

    def tolist(self) -> Any:
        """The values as nested lists of Python numbers, outside the graph."""
        return self.node.value.tolist()

    def sort(self, axis: int = -1) -> None:
        """Sort in place."""
        self[...] = TABLE[np.sort](self, axis)

    def fill(self, value: Any) -> None:
        """Set every element to `value`."""
        self[...] = value

    def __mul__(self, other: Any) -> Any:
        if isinstance(other, NumPyInterface) and other.node.op is self.node.op:
            return TABLE[np.multiply](self, other)  # it may be a square; see `ops.roots`
        return self.apply(MULTIPLY, (self, other), {})

    # `Variable` has the other arithmetic operators.
    __pow__ = operator_for(np.power)
    __floordiv__, __rfloordiv__ = operator_for(np.floor_divide), reflected(np.floor_divide)
    __mod__, __rmod__ = operator_for(np.remainder), reflected(np.remainder)
    __iadd__, __isub__, __imul__ = map(in_place, (np.add, np.subtract, np.multiply))
    __itruediv__, __ifloordiv__ = map(in_place, (np.divide, np.floor_divide))
    __imod__, __ipow__, __imatmul__ = map(in_place, (np.remainder, np.power, np.matmul))
    __pos__, __abs__ = method(np.positive), method(np.abs)
    __round__ = method(np.round)

    __lt__, __le__ = method(np.less), method(np.less_equal)
    __gt__, __ge__ = method(np.greater), method(np.greater_equal)
    __eq__, __ne__ = method(np.equal), method(np.not_equal)
    __hash__ = object.__hash__  # by identity, so that tensors can be keys
    __and__ = __rand__ = method(np.bitwise_and)
    __or__ = __ror__ = method(np.bitwise_or)
    __xor__ = __rxor__ = method(np.bitwise_xor)
    __invert__ = method(np.invert)
    argmax, argmin, argsort = method(np.argmax), method(np.argmin), method(np.argsort)
    any, all, nonzero = method(np.any), method(np.all), method(np.nonzero)

    sum, mean, prod = method(np.sum), method(np.mean), method(np.prod)
    max, min, var, std = method(np.max), method(np.min), method(np.var), method(np.std)
    cumsum, cumprod = method(np.cumsum), method(np.cumprod)
    dot, trace, diagonal = method(np.dot), method(np.trace), method(np.diagonal)
    ravel, squeeze, swapaxes = method(np.ravel), method(np.squeeze), method(np.swapaxes)
    take, repeat, clip = method(np.take), method(np.repeat), method(np.clip)
    astype, copy, round = method(np.astype), method(np.copy), method(np.round)
    sqrt, abs, sigmoid = method(np.sqrt), method(np.abs), method("sigmoid")
