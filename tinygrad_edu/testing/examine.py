"""Check a function at one point, to some order: what `gradcheck` and `verify` share."""

from dataclasses import replace

import numpy as np

from ..core.op import Array
from ..tensor.op import Op
from .function.case import input_names
from .function.checked import CheckedFunction
from .quotients.directions import compare_inputs
from .quotients.judge import Comparison, Verdict
from .quotients.measure import Probe
from .results import GradientError, Report


def check_point(checked: CheckedFunction, upstream: Array, report: Report) -> None:
    """Check a function that has a value, with the options of its case."""
    check_repeatable(checked)
    case = checked.case
    case.upstream = upstream
    if checked.by_hand:  # a first call shows which inputs `grad` has gradients for
        checked = CheckedFunction(case, list(checked.hand_gradients()), plain=True)
    elif case.strict:
        checked.gradient(upstream)  # a rule that crashes is reported as usual
        check_strictly(CheckedFunction(case, case.wanted))
    report.held = [name for name in case.arrays if name not in checked.names]
    examine(checked, upstream, report)


def check_repeatable(checked: CheckedFunction) -> None:
    first, again = checked.out, replace(checked).out
    # Threads may add up in another order, which changes the last digits.
    if first.shape != again.shape or not np.allclose(again, first, 1e-13, 0, True):
        raise GradientError(
            "The function gives another value each time, so it has no difference quotients. "
            "Seed its random numbers inside it, or pass the model that draws them as an input."
        )


def check_strictly(checked: CheckedFunction) -> None:
    """Refuse a rule of the user's that is None, or that leaves a sum to the engine."""
    for node in checked.record().between:
        if not isinstance(op := node.op, Op):
            continue
        names, g = input_names(op, len(op.rules)), np.ones_like(node.value)
        for rule, x, name in zip(op.rules, node.inputs, names, strict=True):
            if x is None or not x.tracked:
                continue
            shape = rule and np.shape(rule(g, node.value, *node.values, **node.constants))
            if shape != x.value.shape:
                start = f"The rule of {op.name} for its input {name}"
                fault = f"returns shape {shape}, not {x.value.shape}. Sum over broadcast axes."
                raise GradientError(f"{start} {fault if rule else 'is None.'}", op=op)


def examine(checked: CheckedFunction, upstream: Array, report: Report) -> None:
    """Check the derivatives up to the case's order, and count the comparisons in `report`."""
    case, probe = checked.case, checked.probe(upstream)
    if not np.isfinite(probe.claim).all() and not upstream.all():
        # A right rule may give 0 * inf where the slope is infinite, so measure that slope too.
        weighted = checked.probe(np.where(upstream == 0, 1.0, upstream))
        probe = probe if np.isfinite(weighted.claim).all() else weighted
    kinks = report.kinks
    tally(checked, probe, report)

    # A gradient is linear in the upstream one. If this one is not, one of the two is wrong.
    other = replace(probe, upstream=-2 * probe.upstream)
    if not checked.by_hand and not np.array_equal(other.claim, -2 * probe.claim, True):
        tally(checked, other, Report(report.name))

    # A search has many points, so it can leave out the higher orders at a kink.
    if checked.order == case.order or (case.domains and report.kinks > kinks):
        return
    backward = checked.derivative(probe.upstream)
    try:
        backward.record()
    except Exception as error:
        raise GradientError(
            f"A rule cannot run on tensors, as it must for a derivative of order "
            f"{backward.order}. Write it with NumPy's functions and operators.\n"
            f"{type(error).__name__}: {error}",
            op=checked.op,
        ) from error
    if np.isfinite(backward.out).all():
        examine(backward, backward.upstream(), report)


def tally(checked: CheckedFunction, probe: Probe, report: Report) -> None:
    """Count the comparisons at a probe's point, and raise at one that is wrong."""
    not_finite: list[Comparison] = []
    singular, sampled = False, bool(checked.case.domains) and checked.order > 1
    for number, comparison in compare_inputs(probe, checked.spans, sampled):
        finite = np.isfinite(comparison.claimed)
        if comparison.verdict is not Verdict.WRONG:
            singular |= not finite
        elif finite:
            raise GradientError(op=checked.op, _slope=(checked, comparison))
        else:
            not_finite.append(comparison)
            comparison = replace(comparison, verdict=Verdict.INFINITE)
        report.add((checked.order, checked.names[number]), comparison)
    # Where one slope really is infinite, its NaN may spread to others through a right rule.
    if not_finite and not singular:
        raise GradientError(op=checked.op, _slope=(checked, not_finite[0]))
