"""The list of built-in ops, from which their tests and their reference page are generated."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from ..core import ops as core
from ..core.op import Op, Rule
from ..tensor.dispatch import TABLE
from ..tensor.tensor import Tensor
from ..tensor.values import Array, to_array

F = TypeVar("F", bound=Callable[..., Any])

OPS: dict[str, Op] = {op.name: op for op in vars(core).values() if isinstance(op, Op)}


class Builtin(Op):
    """An op that enters itself in `OPS`. A user's own `Op` never does, whatever its name."""

    def __init__(self, name: str, *functions: Any, **facts: Any) -> None:
        super().__init__(name, *functions, **facts)
        assert name not in OPS, f"two ops are called {name}"
        OPS[name] = self

    def __reduce__(self) -> tuple[Any, ...]:
        return builtin, (self.name,)  # rules are lambdas, which pickle cannot store


def builtin(name: str) -> Op:
    """The built-in op called `name`."""
    return OPS[name]


def implements(*functions: Any) -> Callable[[F], F]:
    """Make the decorated function what NumPy's `functions` do when they meet a tensor."""

    def register(implementation: F) -> F:
        TABLE.update(dict.fromkeys(functions, implementation))
        return implementation

    return register


def ufunc(function: Any, *rules: Rule | None, **facts: Any) -> Op:
    """Define the elementwise op behind one of NumPy's ufuncs."""
    op = Builtin(function.__name__, function, *rules, elementwise=True, **facts)
    return implements(function)(op)


def operand(x: Any) -> Array:
    """A tensor as it is, and anything else as an array, so that it has a shape."""
    return x if isinstance(x, (Tensor, np.floating)) else to_array(x, copy=None)
