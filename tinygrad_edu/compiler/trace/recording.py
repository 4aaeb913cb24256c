"""The recording of one call: tracers report their steps here."""

import weakref
from typing import Any, NoReturn

import numpy as np

from ...tensor.tensor import Tensor
from ...tensor.values import Array, read_only, to_array
from ..kinds import is_table
from .forms import MAY_VIEW, has_fixed_shape
from .labels import Origins
from .program import QUIET, Instruction, Program, Untraceable, Var, expect, find, substitute
from .tracer import PYTHON_NUMBERS, Tracer, values_of

MOST_STEPS = 50_000


class Trace:
    """Builds a `Program`. Values are computed for real, so every shape and branch is known."""

    def __init__(self, name: str, decides_at_once: bool) -> None:
        self.program = Program(name)
        self.decides_at_once = decides_at_once  # a tracer for a bool would fail `is True`
        self.origins = Origins()
        self.refusal: str | None = None  # stays set even if the function catches the error
        self.readings: set[str] = set()  # the messages of the checks that `pin` added on data
        self.tracers: list[weakref.ref[Tracer]] = []

    def refuse(self, what: str) -> NoReturn:
        """Stop, because the running line does `what`."""
        self.refusal = self.refusal or f"{self.origins.place()} {what}"
        raise Untraceable(self.refusal)

    def note(self, tracer: Tracer) -> None:
        """Keep count of a new tracer: none may outlive the trace."""
        self.tracers.append(weakref.ref(tracer))

    def input(self, value: Any, name: str) -> Tracer:
        """A tracer for a value that the program will be given at each call."""
        var = Var(value, name)
        self.program.inputs.append(var)
        return Tracer(self, var, value)

    def constant(self, value: Array) -> Tracer:
        """A tracer for an array that is the same at each call."""
        if isinstance(value, np.ma.MaskedArray | np.matrix) or value.dtype.hasobject:
            self.refuse("computes with a masked array, a matrix or an array of objects")
        value = read_only(np.array(value))
        return Tracer(self, Var(value, constant=True), value)

    def record(self, function: Any, args: Any, options: dict[str, Any]) -> Any:
        """Compute `function` on the tracers' values, and add that as a step."""
        args, options = substitute((Tracer, Tensor, np.ndarray), self.adopt, (args, options))
        result = self.compute(function, *values_of((args, options)))
        tracers: list[Tracer] = find(Tracer, (args, options))
        viewed = [
            tracer for tracer in tracers if shares_memory(function, options, result, tracer)
        ]

        is_constant = all(tracer.symbol.constant is not None for tracer in tracers)
        if is_constant and not viewed:  # constant folding: no step is needed
            return substitute(np.ndarray, self.constant, result)
        if is_constant and isinstance(result, np.ndarray):
            return Tracer(self, Var(result, constant=True), result, viewed[0])

        args, options = substitute(Tracer, lambda tracer: tracer.symbol, (args, options))
        step = Instruction(function, args, options, Var(result))
        step.views = tuple(tracer.symbol for tracer in viewed)
        if not has_fixed_shape(step):
            step.check = f"a shape in {self.origins.place()}"
        self.add(step)
        out = Tracer(self, step.out, result, *viewed[:1])
        if isinstance(result, tuple | list):  # such as the parts from np.split
            parts = list(out)
            return type(result)(*parts) if hasattr(result, "_fields") else type(result)(parts)
        return out

    def adopt(self, array: Any) -> Any:
        """A tracer of this trace for any array among the arguments of a step."""
        if issubclass(type(array), Tensor):
            array = to_array(array, copy=None)
        if type(array) is Tracer:
            if array.recorder is self:
                return array.fresh()
            array = array.value
        return self.constant(array) if isinstance(array, np.ndarray) else array

    def compute(self, function: Any, args: Any, options: dict[str, Any]) -> Any:
        """Call `function`, and refuse a result that a program cannot pass on."""
        if "raise" in np.geterr().values():
            self.refuse("runs with NumPy set to raise on floating-point errors")
        try:
            result = QUIET.copy().run(function, *args, **options)
        except Exception as error:
            self.refusal = self.refusal or f"{self.origins.place()} raised {error!r}"
            raise
        if isinstance(result, np.ndarray | np.generic):
            if not result.dtype.hasobject:
                return result
        elif isinstance(result, (*PYTHON_NUMBERS, tuple, list)) or is_table(result):
            return result
        name = getattr(function, "__name__", getattr(function, "name", "a function"))
        self.refuse(f"calls {name}, whose result is not made of numbers")

    def add(self, step: Instruction) -> None:
        """Append `step`, with a note of where it came from."""
        if len(self.program.steps) == MOST_STEPS:
            self.refuse(f"takes more than {MOST_STEPS:,} steps; use arrays in place of loops")
        step.label = step.out.label = self.origins.label()
        self.program.steps.append(step)

    def branch(self, condition: Any, message: str | None = None) -> bool:
        """Let the function branch on `condition`, and have the program check the outcome."""
        outcome = bool(values_of(condition))
        if type(condition) is Tracer and condition.fresh().symbol.constant is None:
            message = message or f"a branch in {self.origins.place()}"
            self.add(
                Instruction(expect, (condition.symbol, outcome), {}, Var(None), check=message)
            )
        return outcome

    def pin(self, tracer: Tracer) -> Any:
        """Hand out the value of `tracer`, and have the program check that it is the same."""
        value, message = tracer.value, f"a value in {self.origins.place()}"
        if not isinstance(value, (*PYTHON_NUMBERS, list, np.ndarray, np.generic)):
            self.refuse(f"uses a {type(value).__name__} as more than numbers; pass an array")
        array = np.array(value)
        if array.ndim or array.dtype.kind == "f":  # unlike a count, data seldom comes again
            self.readings.add(message)
        floats = array.dtype.kind == "f"
        self.branch(self.record(np.array_equal, (tracer, array, floats), {}), message)
        return value


def shares_memory(function: Any, options: dict[str, Any], result: Any, source: Tracer) -> bool:
    """Whether `result` is a view of `source`, or might be at another call."""
    if source.symbol.kind is not np.ndarray:
        is_holder = source.symbol.kind in (tuple, list) or is_table(source.value)
        return is_holder and function is not np.array and isinstance(result, np.ndarray)
    if function in MAY_VIEW or options.keys() & {"order", "copy"}:
        return isinstance(result, np.ndarray)
    parts = find(np.ndarray, list(result) if isinstance(result, tuple) else result)
    return any(np.may_share_memory(part, source.value) for part in parts)
