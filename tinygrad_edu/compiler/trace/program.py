"""What a trace leaves behind: a straight line of NumPy calls on numbered values."""

import math
import operator
from collections.abc import Callable
from contextvars import Context
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ...tensor.nests import find
from ...tensor.stand_in import Method as Method
from ...tensor.stand_in import interceptable
from ...tensor.values import Array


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
        same_kind = self.kind is other.kind and self.shape == other.shape
        return same_kind and self.dtype == other.dtype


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

    def rewrite(self, function: Any, args: Any, options: dict[str, Any]) -> None:
        """Let the step compute its result in another way."""
        self.function, self.args, self.options = function, tuple(args), options
        vars(self).pop("inputs", None)

    @cached_property
    def inputs(self) -> list[Var]:
        """The Vars that it reads, once for each use."""
        return find(Var, (self.args, self.options))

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

    def roots(self) -> Callable[[Var], set[Var]]:
        """A function that gives the Vars whose memory a Var may lie in."""
        known: dict[Var, set[Var]] = {}
        for step in self.steps:
            if step.views:
                known[step.out] = set().union(*(known.get(var, {var}) for var in step.views))
        return lambda var: known.get(var, {var})


# A rule may meet 0 * inf on purpose, so programs run with NumPy's warnings off. NumPy keeps
# that setting in a context variable, and a ready context is far quicker than np.errstate.
QUIET = Context()
QUIET.run(np.seterr, all="ignore")

RESHAPE, TRANSPOSE, ASTYPE = Method("reshape"), Method("transpose"), Method("astype")
REDUCTIONS = {
    Method("sum"): np.add,
    Method("prod"): np.multiply,
    Method("max"): np.maximum,
    Method("min"): np.minimum,
    Method("any"): np.logical_or,
    Method("all"): np.logical_and,
}


def expect(condition: Any, outcome: bool) -> None:
    """The step that stands for a Python `if`: the program holds only for this outcome."""


def is_interceptable(function: Any) -> bool:
    """Whether `function` is one of the library's own, which a trace takes as one step."""
    return getattr(function, "__code__", None) is interceptable(len).__code__
