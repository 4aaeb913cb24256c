"""Check one subject at one point, to some order: what `gradcheck` and `verify` share."""

from dataclasses import dataclass, replace

import numpy as np

from ..tensor.values import Array
from .probe import Probe
from .report import Report, Tally
from .subject import Misbehaviour, Subject
from .survey import RANDOM_DIRECTIONS, element_limit, survey
from .verdicts import Comparison, Doubt, Verdict


@dataclass(eq=False)
class Mismatch(Exception):
    """A slope that is wrong. Putting it into words waits until the input has been shrunk."""

    subject: Subject
    comparison: Comparison


def random_upstream(size: int) -> Array:
    """An upstream gradient of mixed signs. All ones would hide a transpose or a shuffle."""
    if size == 1:
        return np.ones(1)
    rng = np.random.default_rng(size)
    return rng.uniform(0.5, 2, size).round(2) * rng.permutation((-1.0) ** np.arange(size))


def probe_at(subject: Subject, upstream: Array) -> Probe:
    """A probe in which the outputs that have no finite value have no say."""
    upstream = np.where(np.isfinite(subject.out), upstream, 0.0)
    return Probe(subject.value, subject.gradient, subject.x, subject.out, upstream)


def examine(subject: Subject, upstream: Array, order: int, report: Report) -> None:
    """Check the derivatives up to `order`, and count the comparisons in `report`."""
    probe = probe_at(subject, upstream)
    if not np.isfinite(probe.claim).all() and not upstream.all():
        # A right rule may give 0 * inf where the slope is infinite, so uncover that slope.
        uncovered = probe_at(subject, np.where(upstream == 0, 1.0, upstream))
        probe = probe if np.isfinite(uncovered.claim).all() else uncovered
    kinks = report.kinks
    tally(subject, probe, report)
    smooth = report.kinks == kinks

    # A gradient is linear in the upstream one. If this one is not, one of the two is wrong.
    other = replace(probe, upstream=-2 * probe.upstream)
    if subject.by_hand is None and not np.array_equal(other.claim, -2 * probe.claim, True):
        tally(subject, other, Report(report.name))

    if subject.order < order and (smooth or not subject.hurried):
        examine_derivative(subject.derivative(probe.upstream), order, report)


def examine_derivative(subject: Subject, order: int, report: Report) -> None:
    """Check the backward pass as a function in its own right."""
    try:
        subject.record(subject.arrays)
    except Exception as error:
        raise Misbehaviour(
            f"A rule cannot run on tensors, as it must for a derivative of order "
            f"{subject.order}. Write it with NumPy's functions and operators.\n"
            f"{type(error).__name__}: {error}"
        ) from error
    if np.isfinite(subject.out).all():
        examine(subject, random_upstream(subject.out.size), order, report)


def tally(subject: Subject, probe: Probe, report: Report) -> None:
    """Count the comparisons at a probe's point, and raise at one that is wrong."""
    not_finite: list[tuple[Tally, Comparison]] = []
    singular = False
    sampled = subject.hurried and subject.order > 1
    max_elements = RANDOM_DIRECTIONS if sampled else element_limit(subject.spans)
    for number, comparison in survey(probe, subject.spans, max_elements):
        if comparison.verdict is Verdict.WRONG and np.isfinite(comparison.claimed):
            raise Mismatch(subject, comparison)
        if number is None:
            continue
        row = report.tallies.setdefault((subject.order, subject.names[number]), Tally())
        row.sampled |= bool(np.count_nonzero(comparison.direction) > 1)
        if comparison.verdict is Verdict.WRONG:
            not_finite.append((row, comparison))
        else:
            row.add(comparison)
            singular |= not np.isfinite(comparison.claimed)
    # Where one slope really is infinite, its NaN may spread to others through a right rule.
    for row, comparison in not_finite:
        if not singular:
            raise Mismatch(subject, comparison)
        row.add(comparison.doubted(Doubt.INFINITE))
