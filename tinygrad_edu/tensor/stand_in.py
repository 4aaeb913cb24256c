"""Objects that take the place of an array, to see what a function or a rule does with it."""

import operator
from collections.abc import Callable
from functools import wraps
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from ..core.op import Array, Op, Operand
from ..core.variable import Variable


class Method(NamedTuple):
    """An array's method as a function: `Method("sum")(x, 0)` is `x.sum(0)`."""

    name: str

    def __call__(self, array: Array, *args: Any, **options: Any) -> Array:
        return getattr(array, self.name)(*args, **options)


class StandIn(Operand, NDArrayOperatorsMixin):
    """Base of the arrays that `jit` traces with, that print rules, and that batch gradients.

    Each operator, NumPy function, method and index ends in one call of `stand_for`.
    """

    __slots__ = ()

    def stand_for(self, function: Any, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
        """Return what takes the place of `function(*args, **options)`."""
        raise NotImplementedError

    def __array_ufunc__(self, ufunc: Any, how: str, *args: Any, **options: Any) -> Any:
        if any(isinstance(arg, Variable) for arg in args):
            return NotImplemented  # a tensor goes first, and then computes with its value
        return self.stand_for(
            ufunc if how == "__call__" else getattr(ufunc, how), args, options
        )

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if any(issubclass(kind, Variable) for kind in types):
            return NotImplemented
        return self.stand_for(function, args, options)

    def __getitem__(self, index: Any) -> Any:
        return self.stand_for(operator.getitem, (self, index), {})

    def __getattr__(self, name: str) -> Any:
        if name in ("T", "mT"):
            return self.stand_for(
                np.transpose if name == "T" else np.matrix_transpose, (self,), {}
            )
        if name.startswith("_") or not callable(getattr(np.ndarray, name, None)):
            raise AttributeError(name)
        return lambda *args, **options: self.stand_for(Method(name), (self, *args), options)

    def apply(self, op: Op, args: tuple[Any, ...], constants: dict[str, Any]) -> Any:
        for arg in args:
            if isinstance(arg, Variable):
                return arg.apply(op, args, constants)
        return op.forward(*args, **constants)

    def as_array(self, dtype: Any = None, copy: bool | None = None) -> Array:
        """What `np.array(self, dtype, copy=copy)` would be, if nothing writes to it."""
        return self if dtype is None else self.astype(dtype, copy=False)

    def read_only(self, store: Callable[[Array], None] | None = None) -> Array:
        """A view that refuses writes, or hands an edited copy to `store` if there is one."""
        return self


def stand_ins(*args: Any) -> list[StandIn]:
    """The stand-ins among `args`, and in the tuples there, which may be indices."""
    found = []
    for arg in args:
        for part in arg if type(arg) is tuple else (arg,):
            if isinstance(part, StandIn):
                found.append(part)
    return found


def interceptable(function: Callable[..., Array]) -> Callable[..., Array]:
    """Let a stand-in take `function` as one step, as it takes NumPy's functions.

    This is for the few forward functions that write into arrays or branch on values.
    """

    @wraps(function)
    def call(*args: Any, **constants: Any) -> Array:
        found = stand_ins(*args, *constants.values())
        if found:
            return found[0].__array_function__(call, (), args, constants)
        return function(*args, **constants)

    return call
