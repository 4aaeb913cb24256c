"""Name the mistake behind a wrong gradient, where its pattern is plain."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ..tensor.values import Array
from .examine import probe_at, random_upstream
from .subject import Subject
from .survey import MAX_ELEMENTS, axis
from .verdicts import Comparison

CLOSE = 1e-5


def hint(subject: Subject, comparison: Comparison, number: int | None) -> str | None:
    """A sentence on what may be wrong with the gradient of input `number`."""
    if not np.isfinite(comparison.claimed):
        return "Look for 0/0, inf/inf or an overflow in the rule, and write it another way."
    if number is None:
        return (
            "Each element's gradient is possible by itself, but not all of them together. "
            "Elements that tie must share the gradient."
        )
    # A shrunk input is so plain that many patterns fit it, so look at a rougher one nearby.
    rng = np.random.default_rng(0)
    rough = [x * rng.uniform(0.9, 1, x.shape) + 0.01 * (x == 0) for x in subject.arrays]
    nearby = replace(subject, arrays=[np.asarray(x) for x in rough])
    try:
        found = next(patterns(subject if subject.fixed else nearby, number), None)
    except Exception:  # the function may well refuse an input that we made up
        found = None
    if found is None and comparison.low < comparison.high:
        return "At a kink, the gradient must lie between the slopes on its two sides."
    return found


def close(a: Array, b: Array) -> bool:
    scale = np.abs(b).max()
    return np.shape(a) == np.shape(b) and bool(np.abs(a - b).max() <= CLOSE * scale)


def patterns(subject: Subject, number: int) -> Iterator[str]:
    """The known mistakes that fit the whole gradient of one input, likeliest first."""
    size, span, shape = subject.out.size, subject.spans[number], subject.arrays[number].shape
    by_hand = subject.by_hand is not None
    probe = probe_at(subject, np.ones(size) if by_hand else np.abs(random_upstream(size)) + 0.3)
    indices = np.arange(span.start, span.stop)
    if len(indices) > MAX_ELEMENTS:
        indices = np.random.default_rng(0).choice(indices, 10, replace=False)
    claimed = probe.claim[indices]
    measured = np.array([probe.slope(axis(probe.x, index)) for index in indices])

    def claim_with(upstream: Array) -> Array:
        return subject.gradient(subject.x, upstream)[indices]

    if not by_hand and claimed.any():
        if close(claim_with(2 * probe.upstream), claimed):
            yield "The rule ignores the upstream gradient. Multiply by g."
        if not all(close(claim_with(k * probe.upstream), k * claimed) for k in (-1, 1000)):
            yield "The rule is not linear in the upstream gradient g, as every rule must be."
    if not np.isfinite(measured).all() or close(claimed, measured):
        return
    if not claimed.any():
        yield "The gradient is zero, but the function is not flat here."
    if not measured.any():
        yield "The function is flat here, so its gradient is zero."
    if close(-claimed, measured):
        yield "The sign is flipped."
    factor = float(claimed @ measured / (measured @ measured))
    if close(claimed, factor * measured) and holds_elsewhere(subject, indices[0], factor):
        fraction = f", that is 1/{1 / factor:.6g} of it" if 0 < abs(factor) < 0.51 else ""
        yield f"It is off by a constant factor: {factor:.6g} times the true gradient{fraction}."
    if len(indices) == span.stop - span.start:
        yield from transposes(subject, number, probe.upstream, claimed, measured.reshape(shape))
        yield from mix_ups(subject, probe.upstream, measured.reshape(shape))


def holds_elsewhere(subject: Subject, index: int, factor: float) -> bool:
    """Whether the factor is the same at another point: at one element, any error is one."""
    if subject.fixed:
        return bool(subject.x.size > 1)
    # Each element shrinks by its own share, or a ratio such as a / b would pass for constant.
    shares = np.random.default_rng(0).uniform(0.5, 0.8, subject.x.size)
    moved = replace(subject, arrays=subject.unflatten(shares * subject.x))
    size = moved.out.size
    probe = probe_at(moved, np.ones(size) if moved.by_hand else random_upstream(size))
    ratio = probe.claim[index] / probe.slope(axis(probe.x, index))
    return bool(abs(ratio - factor) <= 1e-3 * abs(factor - 1))


def mix_ups(subject: Subject, upstream: Array, measured: Array) -> Iterator[str]:
    """The hints for a right formula in the wrong rule, or with its arguments swapped."""
    if subject.op is None or subject.order > 1:
        return
    g, out, inputs = subject.shaped(upstream)[0], subject.results[0], subject.arrays
    if len(subject.op.rules) == 1:
        arguments = [g, *inputs, out]
        story = "The input and the output are mixed up. A rule gets (g, out, x), in that order."
    else:
        arguments = [g, out, *inputs]
        story = "Another input's rule fits this one. Give the rules in the order of the inputs."
    for rule in filter(None, subject.op.rules):
        with suppress(Exception):  # the rule was not written for these arguments
            if close(rule(*map(np.copy, arguments)), measured):
                yield story


def transposes(
    subject: Subject, number: int, upstream: Array, claimed: Array, measured: Array
) -> Iterator[str]:
    """The hints for a gradient whose numbers are right, but in the wrong places."""
    span = subject.spans[number]
    if measured.ndim > 1 and close(claimed, measured.mT.ravel()):
        yield "The gradient is transposed."
    for other, x in enumerate(subject.arrays):
        if x.ndim > 1 and x.shape[-1] == x.shape[-2] and other != number:
            arrays = [a.mT if a is x else a for a in subject.arrays]
            swapped = replace(subject, arrays=arrays)
            if close(swapped.gradient(swapped.x, upstream)[span], measured.ravel()):
                yield f"{subject.names[other]} should be transposed in the rule."
    if upstream.size == measured.size:
        step = np.zeros_like(subject.x)
        step[span] = 1e-6 * upstream
        forward = (subject.value(subject.x + step) - subject.value(subject.x - step)) / 2e-6
        if close(claimed, forward):
            yield (
                "The Jacobian is transposed: the rule moves g the way that the forward "
                "function moves its input, but it must move it back."
            )
    if close(np.sort(claimed), np.sort(measured.ravel())):
        yield "The right numbers are in the wrong places. Is something transposed or reshaped?"
