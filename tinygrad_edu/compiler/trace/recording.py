"""The recording of one call: tracers report their steps here.

Python's call stack tells where each step came from. That gives the comments and the names.
"""

import inspect
import linecache
import operator
import os
import sys
from collections.abc import Iterator
from functools import lru_cache
from types import FrameType
from typing import Any

import numpy as np

from ...core.node import Node, history
from ...core.sweep import sweep
from ...ops.indexing import replace_at
from ...tensor.nests import find, substitute
from ...tensor.tensor import Tensor
from ...tensor.values import Array, read_only, to_array
from .program import MAY_VIEW, PYTHON_NUMBERS, QUIET, Instruction, Program, Var, expect
from .tracer import Tracer, refuse, values_of

MOST_STEPS = 50_000
MOST_COPIED = 2**29  # bytes; while tracing, each write to an array makes a copy of it
PACKAGE = os.path.dirname(os.path.dirname(os.path.dirname(__file__))) + os.sep
SWEEP = inspect.unwrap(sweep).__code__
(ERROR_STATE,) = QUIET  # the context variable in which NumPy keeps its `errstate`


@lru_cache(8)
def is_strict(error_state: Any) -> bool:
    """Whether NumPy now does more than warn of an overflow. The argument is the cache's key."""
    return not {*np.geterr().values()} <= {"ignore", "warn"}


class Trace:
    """Builds a `Program`. Values are computed for real, so every shape and branch is known."""

    def __init__(self, name: str) -> None:
        self.program = Program(name)
        self.frames: dict[FrameType, None] = {}  # the user's; their locals outlive the call
        self.swept: set[Node] = set()
        self.copied = 0
        self.refusal: str | None = None  # stays set even if the function catches the error

    def input(self, value: Any, name: str) -> Tracer:
        """A tracer for a value that the program will be given at each call."""
        var = Var(value, name)
        self.program.inputs.append(var)
        return Tracer(var, value)

    def constant(self, value: Array) -> Tracer:
        """A tracer for an array that is the same at each call."""
        if type(value) is not np.ndarray or value.dtype.hasobject:
            refuse("computes with a special kind of array")
        value = read_only(np.array(value))
        return Tracer(Var(value, constant=True), value)

    def record(self, function: Any, args: Any, options: dict[str, Any]) -> Any:
        """Compute `function` on the tracers' values, and add that as a step."""
        args, options = substitute((Tracer, Tensor, np.ndarray), self.adopt, (args, options))
        result = self.compute(function, *values_of((args, options)))
        tracers: list[Tracer] = find(Tracer, (args, options))
        viewed = [t for t in tracers if shares_memory(function, options, result, t)]

        is_constant = all(tracer.symbol.constant is not None for tracer in tracers)
        if is_constant and not viewed:  # constant folding: no step is needed
            return substitute(np.ndarray, self.constant, result)
        if is_constant and isinstance(result, np.ndarray):
            return Tracer(Var(result, constant=True), result, viewed[0])

        args, options = substitute(Tracer, lambda tracer: tracer.symbol, (args, options))
        step = Instruction(function, args, options, Var(result))
        sources = tracers[:1] if function in MAY_VIEW else viewed  # also of a scalar
        step.views = tuple(tracer.symbol for tracer in sources)
        if not step.has_fixed_shape:
            step.check = f"a shape in {self.place()}"
        self.add(step)
        out = Tracer(step.out, result, *viewed[:1])
        if isinstance(result, tuple | list):  # such as the parts from np.split
            count = self.record(len, (out,), {})
            parts = [self.record(operator.getitem, (out, i), {}) for i in range(count)]
            return type(result)(*parts) if hasattr(result, "_fields") else type(result)(parts)
        return bool(out) if type(result) is bool else out  # a tracer would fail `is True`

    def adopt(self, array: Any) -> Any:
        """A tracer for any array among the arguments of a step."""
        if issubclass(type(array), Tensor):
            array = to_array(array, copy=None)
        return array.fresh() if type(array) is Tracer else self.constant(array)

    def compute(self, function: Any, args: Any, options: dict[str, Any]) -> Any:
        """Call `function`, and refuse a result that a program cannot pass on."""
        if is_strict(ERROR_STATE.get()):
            refuse("runs with NumPy set to raise on floating-point errors")
        if {"A", "K"} & {*find(str, (args, options))} and function is not np.array:
            refuse("depends on the order of an array in memory")
        try:
            result = QUIET.copy().run(function, *args, **options)
        except Exception as error:
            refuse(f"raised {error!r}")
        is_numpy = isinstance(result, np.ndarray | np.generic) and result.dtype.kind in "fiubc"
        if not is_numpy and not isinstance(result, (*PYTHON_NUMBERS, tuple, list)):
            name = getattr(function, "__name__", None) or function.name
            refuse(f"calls {name}, whose result is not made of numbers")
        return result

    def add(self, step: Instruction) -> None:
        """Append `step`, with a note of where it came from."""
        if len(self.program.steps) == MOST_STEPS:
            refuse(f"takes more than {MOST_STEPS:,} steps; use arrays in place of loops")
        if step.function is replace_at:
            self.copied += step.out.size * step.out.dtype.itemsize
            if self.copied > MOST_COPIED:
                refuse("writes to a large array in a loop; collect a list, and np.stack it")
        step.label = step.out.label = self.label()
        self.program.steps.append(step)

    def branch(self, condition: Tracer) -> bool:
        """Let the function branch on `condition`, and have the program check the outcome."""
        outcome = bool(condition.example)
        if condition.fresh().symbol.constant is None:
            check = f"a branch in {self.place()}"
            args = (condition.symbol, outcome)
            self.add(Instruction(expect, args, {}, Var(None), check=check))
        return outcome

    # Where a step came from

    def label(self) -> str:
        """The layer or the backward step that is at work, or else the user's line of code."""
        outermost = ""
        for frame in traced_frames():
            code = frame.f_code
            if is_users(frame):
                self.frames[frame] = None
                return linecache.getline(code.co_filename, frame.f_lineno).strip()
            if code is SWEEP:
                self.swept.add(node := frame.f_locals["node"])
                label = getattr(getattr(node.value, "symbol", None), "label", "")
                return f"Backward: {label or node.op.name}"
            if hasattr(type(module := frame.f_locals.get("self")), "frame"):
                return str(module.frame(0).label)  # type: ignore[union-attr]
            outermost = outermost if "<" in code.co_qualname else code.co_qualname
        return outermost

    def place(self) -> str:
        """The user's line that is running, as in "line 12 of train.py"."""
        for frame in filter(is_users, traced_frames()):
            return f"line {frame.f_lineno} of {os.path.basename(frame.f_code.co_filename)}"
        return "it"

    def give_names(self) -> None:
        """Name each Var after the user's best name for its value. A gradient takes a "d"."""
        variables = [item for frame in self.frames for item in frame.f_locals.items()]
        held = [(name, t.node) for name, t in variables if issubclass(type(t), Tensor)]
        graph = history(*self.swept, *(node for _, node in held))
        nodes = [(node.name, node) for node in graph if node.name] + held
        values = [(name, node.value) for name, node in nodes]
        gradients = [(f"d{name}", node.grad) for name, node in nodes]
        for name, value in values + variables + gradients:
            if type(value) is Tracer and not value.symbol.name:
                value.symbol.name = name


def traced_frames() -> Iterator[FrameType]:
    """The running sweeps and copied functions, innermost first. Only a copy has odd globals."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if type(frame.f_globals) is not dict or frame.f_code is SWEEP:
            yield frame
        frame = frame.f_back


def is_users(frame: FrameType) -> bool:
    return not frame.f_code.co_filename.startswith(PACKAGE)


def shares_memory(function: Any, options: dict[str, Any], result: Any, source: Tracer) -> bool:
    """Whether `result` is a view of `source`, or might be at another call."""
    if source.symbol.kind is not np.ndarray:  # np.split gives a list of views
        return source.owner is not None and isinstance(result, np.ndarray)
    if isinstance(function, np.ufunc):
        return False
    if function in MAY_VIEW or options.keys() & {"order", "copy"}:
        return isinstance(result, np.ndarray)
    parts = find(np.ndarray, list(result) if isinstance(result, tuple) else result)
    return any(np.may_share_memory(part, source.example) for part in parts)
