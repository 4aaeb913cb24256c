"""What a trace leaves behind: a straight line of NumPy calls on numbered values."""

import math
import operator
from collections.abc import Callable
from contextvars import Context
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ...core.ops import QUOTIENT, TIMES
from ...tensor.nests import find
from ...tensor.stand_in import Method
from ...tensor.values import Array

# A rule may meet 0 * inf on purpose, so programs run with NumPy's warnings off. NumPy keeps
# that setting in a context variable, and a ready context is far quicker than np.errstate.
QUIET = Context()
QUIET.run(np.seterr, all="ignore")

ASTYPE = Method("astype")
REDUCTIONS = {
    Method("sum"): np.add,
    Method("prod"): np.multiply,
    Method("max"): np.maximum,
    Method("min"): np.minimum,
    Method("any"): np.logical_or,
    Method("all"): np.logical_and,
}


class Untraceable(BaseException):
    """The function does something that a program cannot repeat. The message says what.

    It is no `Exception`, so that the function's own `except Exception` lets it through.
    """


class Var:
    """One value of a program. It is computed once, and all but its numbers is known."""

    def __init__(self, example: Any, name: str | None = None, constant: bool = False) -> None:
        self.kind: type = np.ndarray if isinstance(example, np.ndarray) else type(example)
        self.is_numpy = issubclass(self.kind, (np.ndarray, np.generic))  # or a Python object
        self.shape: tuple[int, ...] = example.shape if self.is_numpy else ()
        self.size = math.prod(self.shape)
        self.dtype: Any = example.dtype if self.is_numpy else None
        self.order = "F" if self.kind is np.ndarray and example.flags.fnc else "C"
        self.constant: Array = example if constant else None
        self.name = name  # what the user calls it, if anything
        self.label = ""  # the layer or the line that computed it

    def is_like(self, other: "Var") -> bool:
        """Whether both have the same type, shape and dtype."""
        return (self.kind, self.shape, self.dtype) == (other.kind, other.shape, other.dtype)


@dataclass(eq=False)
class Instruction:
    """`out = function(*args, **options)`, with Vars anywhere among the arguments."""

    function: Any
    args: tuple[Any, ...]
    options: dict[str, Any]
    out: Var
    label: str = ""
    views: tuple[Var, ...] = ()  # the inputs that `out` may share memory with
    check: str | None = None  # set if the type or shape of `out` must be checked at each call

    @cached_property
    def inputs(self) -> list[Var]:
        """The Vars that it reads, once for each use."""
        return find(Var, (self.args, self.options))

    @property
    def is_elementwise(self) -> bool:
        """Whether it broadcasts its arguments, and computes each element from theirs."""
        is_ufunc = isinstance(self.function, np.ufunc) and self.function.signature is None
        is_similar = self.function in (TIMES.forward, QUOTIENT.forward, operator.pow, np.where)
        return (is_ufunc or is_similar) and self.out.is_numpy and not self.options

    @property
    def is_random(self) -> bool:
        """Whether it draws from a generator, and so must run exactly once, in its turn."""
        return any(var.kind is np.random.Generator for var in self.inputs)

    @property
    def has_effect(self) -> bool:
        """Whether it must run even if nothing uses its result: it may raise, or it draws."""
        is_indexed = self.function is operator.getitem and len(self.inputs) > 1
        return self.check is not None or is_indexed or not self.out.is_numpy or self.is_random


@dataclass
class Program:
    """The steps that lead from `inputs` to `outputs`."""

    name: str
    inputs: list[Var] = field(default_factory=list)
    steps: list[Instruction] = field(default_factory=list)
    outputs: list[Var] = field(default_factory=list)


def roots_of(steps: list[Instruction]) -> Callable[[Var], set[Var]]:
    """A function that gives the Vars whose memory a Var may lie in."""
    known: dict[Var, set[Var]] = {}
    roots = lambda var: known.get(var, {var})
    for step in steps:
        known[step.out] = set().union(*map(roots, step.views)) or {step.out}
    return roots


def expect(condition: Any, outcome: bool) -> None:
    """The step that stands for a Python `if`: the program holds only for this outcome."""
