"""The list of built-in ops, from which their tests and their reference page are generated."""

from collections.abc import Callable
from functools import cache, partial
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


elementwise = partial(Builtin, elementwise=True)
newer = vars(np).get  # a function that NumPy 2.0 lacks, by its name


def builtin(name: str) -> Op:
    """The built-in op called `name`."""
    return OPS[name]


def implements(*functions: Any) -> Callable[[F], F]:
    """Make the decorated function what NumPy's `functions` do when they meet a tensor."""

    def register(implementation: F) -> F:
        TABLE.update(dict.fromkeys(functions, implementation))
        return implementation

    return register


def through(helper: Rule, *functions: Any) -> None:
    """Let `helper` do the work of several `functions`. It is told first which one is meant."""
    TABLE.update({function: partial(helper, function) for function in functions})


def ufunc(function: Any, *rules: Rule | None, **facts: Any) -> Op:
    """Define the elementwise op behind one of NumPy's ufuncs."""
    return implements(function)(elementwise(function.__name__, function, *rules, **facts))


def variadic(name: str, forward: Rule, rule: Rule, formula: str, **facts: Any) -> Rule:
    """Define an op for any number of inputs. `rule` gets the position of its input first."""

    @cache
    def for_inputs(n: int) -> Op:
        text = formula.replace("...", ", ".join(f"{{{i}}}" for i in range(n)))
        return Op(name, forward, *(partial(rule, i) for i in range(n)), formula=text, **facts)

    OPS[name] = for_inputs(facts["signature"].count("("))
    return lambda *inputs, **constants: for_inputs(len(inputs))(*inputs, **constants)


def operand(x: Any) -> Array:
    """A tensor as it is, and anything else as an array, so that it has a shape."""
    return x if isinstance(x, (Tensor, np.floating)) else to_array(x, copy=None)
