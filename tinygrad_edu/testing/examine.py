"""Check a function at one point, to some order: what `gradcheck` and `verify` share."""

from dataclasses import dataclass, replace

import numpy as np

from ..core.op import Array, Op
from .function.checked import CheckedFunction, Misbehaviour
from .quotients.directions import RANDOM_DIRECTIONS, compare_inputs, element_limit
from .quotients.judge import Comparison, Doubt, Verdict
from .quotients.probe import Probe
from .results import Report, Tally


@dataclass(eq=False)
class Mismatch(Exception):
    """A slope that is wrong. Putting it into words waits until the input has been shrunk."""

    checked: CheckedFunction
    comparison: Comparison

    @property
    def op(self) -> Op | None:
        return self.checked.op


def random_upstream(size: int) -> Array:
    """An upstream gradient of mixed signs. All ones would hide a transpose or a shuffle."""
    if size == 1:
        return np.ones(1)
    rng = np.random.default_rng(size)
    return rng.uniform(0.5, 2, size).round(2) * rng.permutation((-1.0) ** np.arange(size))


def probe_at(checked: CheckedFunction, upstream: Array) -> Probe:
    """A probe that ignores the outputs that have no finite value."""
    upstream = np.where(np.isfinite(checked.out), upstream, 0.0)
    return Probe(checked.value, checked.gradient, checked.x, checked.out, upstream)


def examine(checked: CheckedFunction, upstream: Array, order: int, report: Report) -> None:
    """Check the derivatives up to `order`, and count the comparisons in `report`."""
    probe = probe_at(checked, upstream)
    if not np.isfinite(probe.claim).all() and not upstream.all():
        # A right rule may give 0 * inf where the slope is infinite, so measure that slope too.
        weighted = probe_at(checked, np.where(upstream == 0, 1.0, upstream))
        probe = probe if np.isfinite(weighted.claim).all() else weighted
    kinks = report.kinks
    tally(checked, probe, report)
    smooth = report.kinks == kinks

    # A gradient is linear in the upstream one. If this one is not, one of the two is wrong.
    other = replace(probe, upstream=-2 * probe.upstream)
    if checked.by_hand is None and not np.array_equal(other.claim, -2 * probe.claim, True):
        tally(checked, other, Report(report.name))

    if checked.order < order and (smooth or not checked.sample_higher_orders):
        examine_derivative(checked.derivative(probe.upstream), order, report)


def examine_derivative(checked: CheckedFunction, order: int, report: Report) -> None:
    """Check the backward pass as a function of its own."""
    try:
        checked.record(checked.arrays)
    except Exception as error:
        raise Misbehaviour(
            f"A rule cannot run on tensors, as it must for a derivative of order "
            f"{checked.order}. Write it with NumPy's functions and operators.\n"
            f"{type(error).__name__}: {error}",
            checked.op,
        ) from error
    if np.isfinite(checked.out).all():
        examine(checked, random_upstream(checked.out.size), order, report)


def tally(checked: CheckedFunction, probe: Probe, report: Report) -> None:
    """Count the comparisons at a probe's point, and raise at one that is wrong."""
    not_finite: list[tuple[Tally, Comparison]] = []
    singular = False
    sampled = checked.sample_higher_orders and checked.order > 1
    max_elements = RANDOM_DIRECTIONS if sampled else element_limit(checked.spans)
    for number, comparison in compare_inputs(probe, checked.spans, max_elements):
        if comparison.verdict is Verdict.WRONG and np.isfinite(comparison.claimed):
            raise Mismatch(checked, comparison)
        if number is None:
            continue
        row = report.tallies.setdefault((checked.order, checked.names[number]), Tally())
        row.sampled |= bool(np.count_nonzero(comparison.direction) > 1)
        if comparison.verdict is Verdict.WRONG:
            not_finite.append((row, comparison))
        else:
            row.add(comparison)
            singular |= not np.isfinite(comparison.claimed)
    # Where one slope really is infinite, its NaN may spread to others through a right rule.
    for row, comparison in not_finite:
        if not singular:
            raise Mismatch(checked, comparison)
        row.add(comparison.doubted(Doubt.INFINITE))
