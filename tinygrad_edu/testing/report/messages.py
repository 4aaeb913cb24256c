"""Put a failure into words: what is wrong, which op is at fault, and how to see it again."""

import inspect
from collections import Counter
from functools import partial
from textwrap import indent
from typing import Any

import numpy as np

from ...core.op import Op
from ..examine import examine
from ..function.case import Case, input_names, title
from ..function.checked import CheckedFunction, flatten, watched_sweep
from ..inputs.layouts import source
from ..quotients.judge import Comparison
from ..results import GradientError, Report, derivative
from .hints import hint

MAX_NODES = 200  # to check of each op; a long loop repeats the same few
MAX_PRINTED = 400  # elements; a larger input is on the error, but not in its message


def failure(checked: CheckedFunction, fault: GradientError) -> GradientError:
    """The error for a fault that was found in `checked`: both numbers, the op, and a hint."""
    case = checked.case
    error, lines = GradientError(inputs=case.inputs), [str(fault)]
    if fault._slope:
        wrong, comparison = fault._slope
        case.order = error.order = wrong.order
        case.upstream = comparison.probe.upstream if case.order == 1 else case.upstream
        lines = describe(wrong, comparison, error)
    if fault.op is None and case.grad is None and case.upstream is not None:
        try:
            error.hint = check_each_op(checked)
        except GradientError as inner:
            lines += [f"The rule of {inner.op.name} is at fault."] if inner.op else []
            lines += [str(inner)] if fault._slope and not inner._slope else []
            fault = inner
    error.op = fault.op
    if fault._slope and error.hint is None:
        error.hint = hint(*fault._slope)
        if case.order > 1:
            cut = "Does the rule take values out of the graph?"
            error.hint = f"{error.hint} {cut}" if error.hint else cut
    lines += [f"Hint: {error.hint}"] if error.hint else []

    if case.upstream is not None:
        parts = checked.shaped(case.upstream)
        error.upstream = parts[0] if len(parts) == 1 else parts
    outputs = np.size(case.upstream) if case.grad is None else 1
    small = all(isinstance(x, np.ndarray) and x.size <= MAX_PRINTED for x in case.inputs)
    if small and outputs <= MAX_PRINTED and (case.grad is None or callable(case.grad)):
        error.reproduction = reproduction(case, error.upstream)
        lines += ["To see it again:", indent(error.reproduction, "    ")]
    elif outputs > 1:
        lines.append("Both numbers are for the upstream gradient in this error's .upstream.")
    error.args = ("\n".join(lines),)
    return error


def describe(checked: CheckedFunction, found: Comparison, error: GradientError) -> list[str]:
    """Say which slope is wrong, and give `error` its numbers."""
    moved = np.flatnonzero(found.direction)
    number, element, where = checked.locate(moved[0])
    error.claimed, error.measured = found.claimed, found.measured
    error.input = checked.names[number] if moved[-1] < checked.spans[number].stop else None
    if len(moved) == 1:
        error.index = element
        where = f"for {where} = {checked.x[moved[0]]:.9g}"
    else:
        steps = [f"{checked.locate(i)[2]} by {found.direction[i]:g}" for i in moved[:6]]
        steps += [f"{len(moved) - 6} more elements"] if len(moved) > 6 else []
        where = f"along a step that moves {' and '.join(steps)}"
    who = "the rule gives" if checked.op else "backward gives"
    who = "grad gives" if checked.by_hand else who
    measured = f"{found.measured + 0.0:.9g} ± {found.error:.0e}"
    if found.low < found.high:
        error.allowed = found.low, found.high
        measured = f"anything from {found.low:.6g} to {found.high:.6g} (a kink)"
    return [
        f"The {derivative(checked.order)} of {title(checked.case.f)} is wrong {where}:",
        f"  {who:<23}{found.claimed + 0.0:.9g}",
        f"  {'the quotients give':<23}{measured}",
    ]


def check_each_op(whole: CheckedFunction) -> str:
    """Check each node of the graph alone. If none fails, say what else the cause may be."""
    pullback = whole.record()
    seeds = dict(zip(pullback.outputs, whole.shaped(whole.case.upstream), strict=True))
    upstreams = watched_sweep(seeds, wanted=pullback.between)
    counts: Counter[Op] = Counter()
    kinked = set()
    for node in reversed(pullback.between):
        op, g = node.op, upstreams.get(node)
        if op is None or g is None or counts[op] == MAX_NODES:
            continue
        counts[op] += 1
        inputs = zip(input_names(op, len(op.rules)), op.rules, node.inputs, strict=True)
        if not (chosen := [name for name, rule, x in inputs if rule and x in upstreams]):
            continue
        case = Case(partial(op, **node.constants), node.values, whole.case.order)
        alone = CheckedFunction(case, chosen, plain=True)
        report, usable = Report(op.name), np.isfinite(g).all() and g.any()
        examine(alone, flatten([g]) if usable else alone.upstream(), report)
        if report.kinks or report.inconclusive:
            kinked.add(op.name)
    cause = "a value leaves the graph, through .data, .item(), .numpy() or .detach()"
    if names := " or ".join(sorted(kinked)):
        cause = f"the chain rule fails at a kink or an infinite slope of {names}. Or {cause}"
    return f"Each rule is right by itself. So probably {cause}."


def reproduction(case: Case, upstream: Any) -> str:
    """A few lines to paste that repeat the check without a search."""
    f, lines = variable_for(case.op or case.f, "f"), ["import numpy as np"]
    if case.constants:
        lines.insert(0, "from functools import partial")
        constants = ", ".join(f"{key}={source(x)}" for key, x in case.constants.items())
        f = f"partial({f}, {constants})"
    names = input_names(case.f, len(case.inputs))
    names = [f"{name}_" if name in (f, "np") else name for name in names]
    inputs = [f"{name} = {source(x)}" for name, x in zip(names, case.inputs, strict=True)]
    arguments = ", ".join(names)
    if case.reference is not None:
        both = f"{f}({arguments}), {variable_for(case.reference, 'reference')}({arguments})"
        return "\n".join([*lines, *inputs, f"np.testing.assert_allclose({both}, strict=True)"])
    arguments += f", order={case.order}" * (case.order > 1) + ", strict=True" * case.strict
    if case.grad is not None:
        arguments += f", grad={variable_for(case.grad, 'grad')}"
    elif upstream is not None:
        arguments += f", upstream={source(upstream)}"
    lines.append("from tinygrad_edu.testing import gradcheck")
    return "\n".join([*lines, *inputs, f"gradcheck({f}, {arguments})"])


def variable_for(thing: Any, otherwise: str) -> str:
    """The name under which the code that called us knows `thing`."""
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").startswith("tinygrad_edu."):
        frame = frame.f_back
    known = {**frame.f_globals, **frame.f_locals} if frame else {}
    names = [name for name, value in known.items() if value is thing]
    if not names and getattr(np, title(thing), None) is thing:
        return f"np.{title(thing)}"
    plain = [x for x in [*names, title(thing)] if x.isidentifier() and not x.startswith("_")]
    return plain[0] if plain else otherwise
