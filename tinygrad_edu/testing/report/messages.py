"""Put a failure into words: what is wrong, which op is at fault, and how to see it again."""

import ast
from typing import Any

import numpy as np

from ...expressions import call
from ...transforms.trees import leaves
from ..examine import Mismatch
from ..function.case import Case
from ..function.checked import CheckedFunction, Misbehaviour
from ..function.names import input_names, op_behind, title, variable_for
from ..inputs.layouts import atom, source
from ..quotients.directions import MAX_ELEMENTS
from ..quotients.verdicts import Comparison
from ..results import GradientError
from .blame import Blame, blame
from .hints import hint

MAX_PRINTED = 400  # elements; a larger input is on the error, but not in its message


def reproduction(case: Case, upstream: Any) -> str:
    """A few lines to paste that repeat the check without a search."""
    op, constants = op_behind(case.f)
    f = variable_for(op or case.f, "f")
    lines = ["import numpy as np", "from tinygrad_edu.testing import gradcheck"]
    if constants:
        lines.insert(0, "from functools import partial")
        f = ast.unparse(call("partial", [], constants, atom)).replace("(", f"({f}, ", 1)
    names = input_names(case.f, len(case.inputs))
    names = [f"{name}_" if name in (f, "np") else name for name in names]
    lines += [f"{name} = {source(x)}" for name, x in zip(names, case.inputs, strict=True)]
    arguments = ", ".join(names)
    if case.reference is not None:
        other = variable_for(case.reference, "reference")
        both = f"{f}({arguments}), {other}({arguments})"
        check = f"np.testing.assert_allclose({both}, strict=True)"
        return "\n".join([line for line in lines if "gradcheck" not in line] + [check])
    arguments += f", order={case.order}" * (case.order > 1) + ", strict=True" * case.strict
    if case.grad is not None:
        arguments += f", grad={variable_for(case.grad, 'grad')}"
    elif upstream is not None:
        parts = ", ".join(map(source, leaves(upstream)))
        arguments += ", upstream=" + (f"[{parts}]" if type(upstream) is list else parts)
    return "\n".join([*lines, f"gradcheck({f}, {arguments})"])


def locate(
    checked: CheckedFunction, index: int | np.integer
) -> tuple[int, tuple[int, ...], str]:
    """Which input a flat index lies in, which element of it, and how to write that."""
    number = next(i for i, span in enumerate(checked.spans) if index < span.stop)
    flat = index - checked.spans[number].start
    element = tuple(map(int, np.unravel_index(flat, checked.arrays[number].shape)))
    brackets = str(list(element)) if element else ""
    return number, element, checked.names[number] + brackets


def numbers(comparison: Comparison, who: str) -> list[str]:
    """The claimed slope above the measured one."""
    measured = f"{comparison.measured + 0.0:.9g} ± {comparison.error:.0e}"
    if comparison.low < comparison.high:
        measured = f"anything from {comparison.low:.6g} to {comparison.high:.6g} (a kink)"
    return [
        f"  {who:<23}{comparison.claimed + 0.0:.9g}",
        f"  {'the quotients give':<23}{measured}",
    ]


def describe(
    mismatch: Mismatch, name: str, error: GradientError
) -> tuple[list[str], int | None]:
    """Say which slope is wrong; also return the number of its input, if it has just one."""
    checked, comparison = mismatch.checked, mismatch.comparison
    moved = np.flatnonzero(comparison.direction)
    number, element, where = locate(checked, moved[0])
    one_input = locate(checked, moved[-1])[0] == number
    error.claimed, error.measured = comparison.claimed, comparison.measured
    if comparison.low < comparison.high:
        error.allowed = comparison.low, comparison.high
    error.order, error.input = checked.order, checked.names[number] if one_input else None
    if len(moved) == 1:
        error.index = element
        where = f"for {where} = {checked.x[moved[0]]:.9g}"
    elif len(moved) <= 8:
        steps = [f"{locate(checked, i)[2]} by {comparison.direction[i]:g}" for i in moved]
        where = f"along a step that moves {' and '.join(steps)}"
    else:
        whose = error.input or "the inputs"
        where = f"along a step that moves {len(moved)} elements of {whose}"
    what = {1: "gradient", 2: "second derivative"}.get(checked.order)
    what = what or f"derivative of order {checked.order}"
    who = "the rule gives" if checked.op else "backward gives"
    who = "grad gives" if checked.by_hand else who
    lines = [f"The {what} of {name} is wrong {where}:", *numbers(comparison, who)]
    together = 1 < len(moved) <= MAX_ELEMENTS  # tied elements, and no random direction
    return lines, None if together else number


def other_cause(found: Blame) -> str:
    """Why a gradient can be wrong when no rule is."""
    dropped = "a value leaves the graph, through .data, .item(), .numpy() or .detach()"
    if not found.kinked:
        return f"So probably {dropped}, and its share of the gradient is dropped."
    return (
        f"But the formula passes through a kink or an infinite slope of "
        f"{' and '.join(found.kinked)}, where the chain rule need not hold. Or else {dropped}."
    )


def explain_mismatch(case: Case, mismatch: Mismatch, error: GradientError) -> list[str]:
    """The lines for a wrong slope: both numbers, the op at fault, and a hint."""
    lines, number = describe(mismatch, title(case.f), error)
    checked = case.checked
    assert checked is not None
    found = Blame(checked.op)
    if checked.op is None and checked.by_hand is None:
        found = blame(checked, case.upstream, mismatch.checked.order)
    error.op = found.op
    if found.op is not None and found.fault is not None:
        lines.append(f"The rule of {found.op.name} is at fault.")
    if isinstance(found.fault, Misbehaviour):
        return [*lines, str(found.fault)]
    if found.fault is not None and found.op is not None:
        mismatch = found.fault
        number = describe(mismatch, found.op.name, GradientError())[1]
    error.hint = hint(mismatch.checked, mismatch.comparison, number)
    if found.op is None and checked.by_hand is None:
        error.hint = f"Each rule is right by itself. {other_cause(found)}"
    elif checked.order < mismatch.checked.order:
        error.hint = f"{error.hint or ''} Does the rule take values out of the graph?".strip()
    return lines + [f"Hint: {error.hint}"] * (error.hint is not None)


def failure(case: Case, fault: Mismatch | Misbehaviour) -> GradientError:
    """The error for a fault that was found in `case`."""
    error = GradientError()
    if isinstance(fault, Mismatch):
        case.order = fault.checked.order
        if case.order == 1:
            case.upstream = fault.comparison.upstream
        lines = explain_mismatch(case, fault, error)
    else:
        lines, error.op = [str(fault)], fault.op
        if fault.op is None and case.order > 1 and case.upstream is not None:
            assert case.checked is not None
            error.op = blame(case.checked, case.upstream, case.order).op
            lines += [f"The rule of {error.op.name} is at fault."] if error.op else []
    error.inputs = tuple(case.inputs)
    if case.checked is not None and case.upstream is not None:
        parts = case.checked.shaped(case.upstream)
        error.upstream = parts[0] if len(parts) == 1 else parts
    by_hand = case.grad is not None
    printable = all(isinstance(x, np.ndarray) and x.size <= MAX_PRINTED for x in case.inputs)
    printable &= callable(case.grad) if by_hand else np.size(case.upstream) <= MAX_PRINTED
    if printable:
        error.reproduction = reproduction(case, error.upstream)
        lines += ["To see it again:", *("    " + s for s in error.reproduction.splitlines())]
    elif np.size(case.upstream) > 1 and not by_hand:
        lines.append("Both numbers are for the upstream gradient in this error's .upstream.")
    error.args = ("\n".join(lines),)
    error.__cause__ = fault.__cause__
    return error
