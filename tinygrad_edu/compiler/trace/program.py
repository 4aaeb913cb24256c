"""What a trace leaves behind: a straight line of NumPy calls on numbered values."""

import math
import operator
from collections.abc import Callable
from contextvars import Context
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

from ...core.ops import QUOTIENT, TIMES
from ...ops.indexing import add_at, last_writes, replace_at
from ...tensor.nests import find
from ...tensor.stand_in import Method, interceptable
from ...tensor.values import Array

# A rule may meet 0 * inf on purpose, so programs run with NumPy's warnings off. NumPy keeps
# that setting in a context variable, and a ready context is far quicker than np.errstate.
QUIET = Context()
QUIET.run(np.seterr, all="ignore")

PYTHON_NUMBERS = (bool, int, float)
ASTYPE = Method("astype")
REDUCTIONS = {
    Method("sum"): np.add,
    Method("prod"): np.multiply,
    Method("max"): np.maximum,
    Method("min"): np.minimum,
    Method("any"): np.logical_or,
    Method("all"): np.logical_and,
}


def named(names: str) -> set[Any]:
    """NumPy's functions and the methods of arrays that have these names."""
    return {kind(name) for name in names.split() for kind in (partial(getattr, np), Method)}


# Whether these give a view depends on how their input lies in memory.
MAY_VIEW = named("reshape ravel broadcast_to ascontiguousarray")
# With these, the shapes of the inputs decide that of the result.
ALWAYS_FIXED = {ASTYPE, Method("item"), len, replace_at, add_at}
# With these too, unless an axis or a shape is itself computed.
FIXED = {round, *REDUCTIONS, np.lib.stride_tricks.sliding_window_view} | named(
    "reshape ravel transpose broadcast_to expand_dims squeeze moveaxis swapaxes flip roll "
    "array concatenate stack take take_along_axis einsum dot clip sort argsort "
    "argmax argmin count_nonzero cumsum cumprod mean var std"
)


class Var:
    """One value of a program. It is computed once, and all but its numbers is known."""

    def __init__(self, example: Any, name: str | None = None, constant: bool = False) -> None:
        self.kind: type = np.ndarray if isinstance(example, np.ndarray) else type(example)
        self.is_numpy = issubclass(self.kind, (np.ndarray, np.generic))  # or a Python object
        self.shape: tuple[int, ...] = example.shape if self.is_numpy else ()
        self.size = math.prod(self.shape)
        self.dtype: Any = example.dtype if self.is_numpy else None
        self.order: Any = "F" if self.kind is np.ndarray and example.flags.fnc else "C"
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

    @property
    def has_fixed_shape(self) -> bool:
        """Whether the result has the same type and shape whatever the values of the inputs."""
        function, args = self.function, self.args
        changing = [var for var in self.inputs if var.constant is None]
        if self.is_elementwise or isinstance(function, np.ufunc) or function in ALWAYS_FIXED:
            return True
        if function is operator.pow:  # in Python, (-1) ** 0.5 is complex and 2 ** -1 is a float
            return type(args[0]) is float and args[0] > 0
        if all(var.kind in PYTHON_NUMBERS for var in changing):
            return not self.out.shape
        if self.is_random:
            return len(changing) == 1
        if not all(var.is_numpy or var.kind is float for var in changing):
            return False  # a Python integer may be an axis or a length
        if (
            function is operator.getitem
        ):  # a mask or a computed slice picks any number of elements
            masks = [var for var in find(Var, args[1]) if var.dtype == bool and var in changing]
            parts = args[1] if isinstance(args[1], tuple) else (args[1],)
            return not masks and not find(
                Var, [part for part in parts if isinstance(part, slice)]
            )
        scalars = [var for var in self.inputs[1:] if var.is_numpy and not var.shape]
        if any(var.constant is None and var.dtype.kind != "f" for var in scalars):
            return function is np.array  # so may one of NumPy's
        is_ours = getattr(function, "__code__", None) is interceptable(len).__code__
        return function in FIXED or (is_ours and function is not last_writes)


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
