"""Find out which operations an engine has, and look for a program that it gets wrong."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from random import Random

import numpy as np

from ..inputs.shrinking import quietly, shrunk
from ..results import GradientError
from .programs import Engine, Program, random_program
from .slips import BASIC, CRASHES, LEAVES, name_slip, probes

# The forms that each method may support. One that is often built from others comes after them.
FORMS = {
    "__mul__": ["a * b", "a * 4"],
    "__add__": ["a + b", "a + 4"],
    "__rmul__": ["2.5 * a"],
    "__radd__": ["2.5 + a"],
    "__neg__": ["-a"],
    "exp": ["a.exp()"],
    "log": ["a.log()"],
    "__pow__": ["a ** 3", "a ** -2", "a ** 0.5", "a ** b"],
    "__sub__": ["a - b", "a - 4"],
    "__rsub__": ["2.5 - a"],
    "__truediv__": ["a / b", "a / 4"],
    "__rtruediv__": ["2.5 / a"],
    "__rpow__": ["2.5 ** a"],
    "relu": ["a.relu()"],
    "tanh": ["a.tanh()"],
}


@dataclass(repr=False)
class EngineReport:
    """The outcome of `verify_engine` for an engine that passed."""

    operations: list[str]  # such as "a * b" and "a.tanh()"
    seed: int
    passed = True  # a check that fails raises instead

    def __repr__(self) -> str:
        return f"The engine passed (seed {self.seed}).\n{listed(self.operations)}"


def listed(forms: Sequence[str]) -> str:
    """The forms that were found, and the missing ones of the same operators."""
    signs = {form.split()[1] for form in forms if " " in form}
    missing = [f for f in chain(*FORMS.values()) if f not in forms and signs & set(f.split())]
    found = f"Operations found: {', '.join(forms)}"
    return f"{found}\nNot supported, so not checked: {', '.join(missing)}" if missing else found


def verify_engine(Value: Engine, seed: int | None = None) -> EngineReport:
    """Check a scalar autodiff engine in the style of micrograd.

    It needs `Value(number)`, `.data`, `.grad` and `.backward()`. Of `+ - * / **`, `.relu()`,
    `.tanh()`, `.exp()` and `.log()`, it checks those that it finds, also with a plain number
    on either side. It returns a report that lists them, or raises `GradientError` with a short
    program that goes wrong and the likely slip.

    >>> from tinygrad_edu import Tensor
    >>> "a.tanh()" in verify_engine(lambda x: Tensor(x, requires_grad=True)).operations
    True
    """
    __tracebackhide__ = True
    if not callable(Value):
        raise TypeError("Pass the class itself, as in verify_engine(Value), not an instance.")
    seed = secrets.randbelow(10**6) if seed is None else int(seed)
    forms = [form for method in FORMS for form in supported(Value, method)]
    if not forms:
        raise GradientError("The engine has no operation yet. Start with __add__ and __mul__.")
    if error := first_fault(Value, forms, seed):
        error.args = (f"{error}\n{listed(forms)}",)
        raise error
    return EngineReport(forms, seed)


def supported(engine: Engine, method: str) -> list[str]:
    """The forms that a method takes. If it crashes on all of them, that is a fault to show."""
    if not callable(getattr(engine(1.0), method, None)):
        return []
    working: list[str] = []
    broken: list[str] = []
    for form in FORMS[method]:
        a, b = engine(LEAVES["a"]), engine(LEAVES["b"])
        try:
            # A method for plain numbers may take the Value b for one, and put a Value in .data.
            fits = not isinstance(eval(form, {"a": a, "b": b}).data, type(a))
        except NotImplementedError:
            continue
        except (TypeError, AttributeError, AssertionError, ValueError):
            fits = False  # it may only refuse this kind of operand
        except Exception:
            return [form]
        (working if fits or form in (*BASIC, "a - b") else broken).append(form)
    return working or broken


@quietly()
def first_fault(engine: Engine, forms: Sequence[str], seed: int) -> GradientError | None:
    """Try the programs for the classic slips, and then 200 random ones of 1 to 10 steps."""
    for program, form, slip in probes(forms):
        if error := fault(engine, program, form, slip):
            return error
    rng = Random(seed)
    for count in range(200):
        program = random_program(forms, min(1 + count // 12, 10), rng)
        if error := fault(engine, program):
            return shrunk(partial(fault, engine), Program.shorter, program, error)
    return None


def fault(
    engine: Engine, program: Program, form: str = "", slip: str = ""
) -> GradientError | None:
    """The error for a program on which the engine crashes or gives a wrong number."""
    if (right := program.expected()) is None:
        return None
    error = GradientError()
    name = getattr(engine, "__name__", "")
    lines = program.lines(name if name.isidentifier() else "Value")
    try:
        got = program.run(engine)
    except Exception as crash:
        start, error.__cause__ = f"The engine raises {type(crash).__name__}: {crash}", crash
        error.hint = next((CRASHES[words] for words in CRASHES if words in str(crash)), None)
    else:
        single = getattr(engine(1.0).data, "itemsize", 8) < 8  # float32 has fewer digits
        tolerance = 1e-3 if single else 1e-6
        close = np.isclose([*got.values()], [*right.values()], tolerance, tolerance)
        if close.all():
            return None
        key = list(right)[close.argmin()]
        error.input, error.claimed, error.measured = key[0], got[key], right[key]
        if slip:
            error.hint = name_slip(program, slip, key, got[key]).format(form)
        start = f"The engine gives {key} = {got[key]:.7g}, but it should be {right[key]:.7g}."
        lines.append(f"print({key})")
    error.reproduction = "\n".join(lines)
    hint = [f"Hint: {error.hint}"] if error.hint else []
    error.args = ("\n".join([start, *(f"    {line}" for line in lines), *hint]),)
    return error
