"""Put a failure into words: what is wrong, which op is at fault, and how to see it again."""

import ast
from collections import Counter
from textwrap import indent
from typing import Any

import numpy as np

from ...core.op import Op
from ...expressions import call
from ...transforms.trees import leaves
from ..examine import Mismatch, examine, random_upstream
from ..function.call import lone_op
from ..function.case import Case
from ..function.checked import Misbehaviour
from ..function.names import input_names, op_behind, title, variable_for
from ..inputs.layouts import atom, source
from ..quotients.judge import Doubt
from ..results import GradientError, Report
from .hints import hint

MAX_NODES = 200  # to check of each op; a long loop repeats the same few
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


def describe(mismatch: Mismatch, name: str, error: GradientError) -> list[str]:
    """Say which slope is wrong, and give `error` its numbers."""
    checked, comparison = mismatch.checked, mismatch.comparison
    moved = np.flatnonzero(comparison.direction)
    number, element, where = checked.locate(moved[0])
    one_input = checked.locate(moved[-1])[0] == number
    error.claimed, error.measured = comparison.claimed, comparison.measured
    error.order, error.input = checked.order, checked.names[number] if one_input else None
    if len(moved) == 1:
        error.index = element
        where = f"for {where} = {checked.x[moved[0]]:.9g}"
    elif len(moved) <= 8:
        steps = [f"{checked.locate(i)[2]} by {comparison.direction[i]:g}" for i in moved]
        where = f"along a step that moves {' and '.join(steps)}"
    else:
        whose = error.input or "the inputs"
        where = f"along a step that moves {len(moved)} elements of {whose}"
    what = {1: "gradient", 2: "second derivative"}.get(checked.order)
    what = what or f"derivative of order {checked.order}"
    who = "the rule gives" if checked.op else "backward gives"
    who = "grad gives" if checked.by_hand else who
    measured = f"{comparison.measured + 0.0:.9g} ± {comparison.error:.0e}"
    if comparison.low < comparison.high:
        error.allowed = comparison.low, comparison.high
        measured = f"anything from {comparison.low:.6g} to {comparison.high:.6g} (a kink)"
    return [
        f"The {what} of {name} is wrong {where}:",
        f"  {who:<23}{comparison.claimed + 0.0:.9g}",
        f"  {'the quotients give':<23}{measured}",
    ]


def check_each_op(case: Case) -> str:
    """Check each node of the graph alone. If none fails, say what else the cause may be."""
    assert case.checked is not None
    upstreams = case.checked.upstreams(case.upstream)
    counts: Counter[Op] = Counter()
    kinked = set()
    for node, g in reversed(upstreams.items()):
        if (op := node.op) is None:
            continue
        counts[op] += 1
        chosen = [i for i, x in enumerate(node.inputs) if op.rules[i] and x in upstreams]
        if chosen and counts[op] <= MAX_NODES:
            g = np.ravel(g) if np.isfinite(g).all() and g.any() else random_upstream(g.size)
            report = Report(op.name)
            alone = lone_op(op, node.values, node.constants, chosen)
            examine(alone, g.astype(np.float64), case.order, report)
            if report.kinks or report.doubts().keys() & {Doubt.EDGE, Doubt.JUMP}:
                kinked.add(op.name)
    dropped = "a value leaves the graph, through .data, .item(), .numpy() or .detach()"
    if not (names := " and ".join(sorted(kinked))):
        return f"So probably {dropped}, and its share of the gradient is dropped."
    return (
        f"But the formula passes through a kink of {names}, or a slope that is infinite or "
        f"overflows. There the chain rule need not hold. Or else {dropped}."
    )


def failure(case: Case, fault: Mismatch | Misbehaviour) -> GradientError:
    """The error for a fault that was found in `case`: both numbers, the op, and a hint."""
    error = GradientError()
    error.__cause__, lines = fault.__cause__, [str(fault)]
    if isinstance(fault, Mismatch):
        case.order = fault.checked.order
        case.upstream = fault.comparison.upstream if case.order == 1 else case.upstream
        lines = describe(fault, title(case.f), error)
    if fault.op is None and case.grad is None and case.upstream is not None:
        try:
            error.hint = f"Each rule is right by itself. {check_each_op(case)}"
        except (Mismatch, Misbehaviour) as inner:
            lines += [f"The rule of {inner.op.name} is at fault."] if inner.op else []
            if isinstance(fault, Mismatch) and isinstance(inner, Misbehaviour):
                lines.append(str(inner))
            fault = inner
    error.op = fault.op
    if isinstance(fault, Mismatch) and error.hint is None:
        error.hint = hint(fault.checked, fault.comparison)
        if fault.checked.order > 1:
            cut = "Does the rule take values out of the graph?"
            error.hint = f"{error.hint} {cut}" if error.hint else cut
    lines += [f"Hint: {error.hint}"] if error.hint else []
    error.args = ("\n".join([*lines, *how_to_repeat(case, error)]),)
    return error


def how_to_repeat(case: Case, error: GradientError) -> list[str]:
    """Give `error` the failing input, and write it down if it is small enough."""
    error.inputs = tuple(case.inputs)
    if case.checked is not None and case.upstream is not None:
        parts = case.checked.shaped(case.upstream)
        error.upstream = parts[0] if len(parts) == 1 else parts
    by_hand = case.grad is not None
    printable = all(isinstance(x, np.ndarray) and x.size <= MAX_PRINTED for x in case.inputs)
    if printable and (
        callable(case.grad) if by_hand else np.size(case.upstream) <= MAX_PRINTED
    ):
        error.reproduction = reproduction(case, error.upstream)
        return ["To see it again:", indent(error.reproduction, "    ")]
    if np.size(case.upstream) > 1 and not by_hand:
        return ["Both numbers are for the upstream gradient in this error's .upstream."]
    return []
