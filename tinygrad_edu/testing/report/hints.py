"""Name the mistake behind a wrong gradient, where its pattern is clear."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ...core.op import Array
from ..examine import probe_at, random_upstream
from ..function.checked import CheckedFunction
from ..quotients.directions import MAX_ELEMENTS, axis
from ..quotients.judge import Comparison

CLOSE = 1e-5


def hint(checked: CheckedFunction, comparison: Comparison) -> str | None:
    """A sentence on what may be wrong with the gradient."""
    moved = np.flatnonzero(comparison.direction)
    number = checked.locate(moved[0])[0]
    if not np.isfinite(comparison.claimed):
        return "Look for 0/0, inf/inf or an overflow in the rule, and write it another way."
    if 1 < len(moved) <= MAX_ELEMENTS:  # tied elements, and not a random direction
        return (
            "Each element's gradient is possible by itself, but not all of them together. "
            "Elements that tie must share the gradient."
        )
    # A shrunk input is so simple that many patterns fit it, so use an irregular one nearby.
    rng = np.random.default_rng(0)
    irregular = [x * rng.uniform(0.9, 1, x.shape) + 0.01 * (x == 0) for x in checked.arrays]
    nearby = replace(checked, arrays=[np.asarray(x) for x in irregular])
    try:
        found = next(patterns(checked if checked.fixed else nearby, number), None)
    except Exception:  # the function may well refuse an input that we made up
        found = None
    if found is None and comparison.low < comparison.high:
        return "At a kink, the gradient must lie between the slopes on its two sides."
    return found


def close(a: Array, b: Array) -> bool:
    scale = np.abs(b).max()
    return np.shape(a) == np.shape(b) and bool(np.abs(a - b).max() <= CLOSE * scale)


def patterns(checked: CheckedFunction, number: int) -> Iterator[str]:
    """The known mistakes that fit the whole gradient of one input, likeliest first."""
    size, span, shape = checked.out.size, checked.spans[number], checked.arrays[number].shape
    by_hand = checked.by_hand is not None
    probe = probe_at(checked, np.ones(size) if by_hand else np.abs(random_upstream(size)) + 0.3)
    indices = np.arange(span.start, span.stop)
    if len(indices) > MAX_ELEMENTS:
        indices = np.random.default_rng(0).choice(indices, 10, replace=False)
    claimed = probe.claim[indices]
    measured = np.array([probe.slope(axis(probe.x, index)) for index in indices])

    def claim_with(upstream: Array) -> Array:
        return checked.gradient(checked.x, upstream)[indices]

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
    if close(claimed, factor * measured) and holds_elsewhere(checked, indices[0], factor):
        fraction = f", that is 1/{1 / factor:.6g} of it" if 0 < abs(factor) < 0.51 else ""
        yield f"It is off by a constant factor: {factor:.6g} times the true gradient{fraction}."
    if len(indices) == span.stop - span.start:
        yield from transposes(checked, number, probe.upstream, claimed, measured.reshape(shape))
        yield from mix_ups(checked, probe.upstream, measured.reshape(shape))


def holds_elsewhere(checked: CheckedFunction, index: int, factor: float) -> bool:
    """Whether the factor is the same at another point: at one element, any error is one."""
    if checked.fixed:
        return bool(checked.x.size > 1)
    # Each element shrinks by its own share, or a ratio such as a / b would pass for constant.
    shares = np.random.default_rng(0).uniform(0.5, 0.8, checked.x.size)
    moved = replace(checked, arrays=checked.unflatten(shares * checked.x))
    size = moved.out.size
    probe = probe_at(moved, np.ones(size) if moved.by_hand else random_upstream(size))
    ratio = probe.claim[index] / probe.slope(axis(probe.x, index))
    return bool(abs(ratio - factor) <= 1e-3 * abs(factor - 1))


def mix_ups(checked: CheckedFunction, upstream: Array, measured: Array) -> Iterator[str]:
    """The hints for a right formula in the wrong rule, or with its arguments swapped."""
    if checked.op is None or checked.order > 1:
        return
    g, out, inputs = checked.shaped(upstream)[0], checked.results[0], checked.arrays
    if len(checked.op.rules) == 1:
        arguments = [g, *inputs, out]
        advice = (
            "The input and the output are mixed up. A rule gets (g, out, x), in that order."
        )
    else:
        arguments = [g, out, *inputs]
        advice = (
            "Another input's rule fits this one. Give the rules in the order of the inputs."
        )
    for rule in filter(None, checked.op.rules):
        with suppress(Exception):  # the rule was not written for these arguments
            if close(rule(*map(np.copy, arguments)), measured):
                yield advice


def transposes(
    checked: CheckedFunction, number: int, upstream: Array, claimed: Array, measured: Array
) -> Iterator[str]:
    """The hints for a gradient whose numbers are right, but in the wrong places."""
    span = checked.spans[number]
    if measured.ndim > 1 and close(claimed, measured.mT.ravel()):
        yield "The gradient is transposed."
    for other, x in enumerate(checked.arrays):
        if x.ndim > 1 and x.shape[-1] == x.shape[-2] and other != number:
            arrays = [a.mT if a is x else a for a in checked.arrays]
            swapped = replace(checked, arrays=arrays)
            if close(swapped.gradient(swapped.x, upstream)[span], measured.ravel()):
                yield f"{checked.names[other]} should be transposed in the rule."
    if upstream.size == measured.size:
        step = np.zeros_like(checked.x)
        step[span] = 1e-6 * upstream
        forward = (checked.value(checked.x + step) - checked.value(checked.x - step)) / 2e-6
        if close(claimed, forward):
            yield (
                "The Jacobian is transposed: the rule moves g the way that the forward "
                "function moves its input, but it must move it back."
            )
    if close(np.sort(claimed), np.sort(measured.ravel())):
        yield "The right numbers are in the wrong places. Is something transposed or reshaped?"
