"""Name the mistake behind a wrong gradient, where its pattern is clear."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ...core.op import Array
from ..function.checked import CheckedFunction
from ..quotients.directions import MAX_ELEMENTS, along
from ..quotients.judge import Comparison
from ..quotients.measure import Probe, measure


def hint(checked: CheckedFunction, comparison: Comparison) -> str | None:
    """A sentence on what may be wrong with the gradient."""
    moved = np.flatnonzero(comparison.direction)
    if not np.isfinite(comparison.claimed):
        return "Look for 0/0, inf/inf or an overflow in the rule, and write it another way."
    if 1 < len(moved) <= MAX_ELEMENTS:  # tied elements, and not a random direction
        return (
            "Each element's gradient is possible by itself, but not all of them together. "
            "Elements that tie must share the gradient."
        )
    with suppress(Exception):  # no pattern fits, or the function refuses the new input
        return next(patterns(nearby(checked, 0.9, 1), checked.locate(moved[0])[0]))
    if comparison.low < comparison.high:
        return "At a kink, the gradient must lie between the slopes on its two sides."
    return None


def nearby(checked: CheckedFunction, least: float, most: float) -> CheckedFunction:
    """The function at an irregular point: a shrunk one is so simple that many patterns fit."""
    shares = np.random.default_rng(0).uniform(least, most, checked.x.size)
    arrays = checked.unflatten(shares * checked.x + 0.01 * (checked.x == 0))
    return checked if checked.fixed else replace(checked, arrays=arrays)


def close(a: Array, b: Array, tolerance: float = 1e-5) -> bool:
    scale = np.abs(b).max()
    return np.shape(a) == np.shape(b) and bool(np.abs(a - b).max() <= tolerance * scale)


def patterns(checked: CheckedFunction, number: int) -> Iterator[str]:
    """The known mistakes that fit the whole gradient of one input, likeliest first."""
    g = np.abs(checked.upstream()) + 0.3
    indices = np.arange(checked.x.size)[checked.spans[number]]
    if len(indices) > MAX_ELEMENTS:
        indices = np.random.default_rng(0).choice(indices, 10, replace=False)

    def slopes(probe: Probe) -> tuple[Array, Array]:
        measured = [measure(probe, along(probe.x, index)) for index in indices]
        return probe.claim[indices], np.array(measured)

    claimed, measured = slopes(checked.probe(g))
    if claimed.any() and not checked.by_hand:
        if close(checked.gradient(2 * g)[indices], claimed):
            yield "The rule ignores the upstream gradient. Multiply by g."
        if not all(close(checked.gradient(k * g)[indices], k * claimed) for k in (-1, 1000)):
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
    # At one element and one point, any error is a factor. So try a second point as well.
    if close(claimed, factor * measured) and (checked.x.size > 1 or not checked.fixed):
        there, right = slopes(nearby(checked, 0.5, 0.8).probe(g))
        if close(there - right, (factor - 1) * right, 1e-3):
            part = f", that is 1/{1 / factor:.6g} of it" if 0 < abs(factor) < 0.51 else ""
            yield f"It is off by a constant factor: {factor:.6g} times the true gradient{part}."
    if len(indices) == checked.arrays[number].size:
        yield from mix_ups(checked, number, g, measured.reshape(checked.arrays[number].shape))


def mix_ups(checked: CheckedFunction, number: int, g: Array, right: Array) -> Iterator[str]:
    """The hints for right numbers in the wrong places, or a right rule given wrong values."""
    span, probe = checked.spans[number], checked.probe(g)
    claimed = probe.claim[span]
    if right.ndim > 1 and close(claimed, right.mT.ravel()):
        yield "The gradient is transposed."
    for other, x in enumerate(checked.arrays):
        if x.ndim > 1 and x.shape[-1] == x.shape[-2] and other != number:
            swapped = replace(checked, arrays=[a.mT if a is x else a for a in checked.arrays])
            if close(swapped.gradient(g)[span], right.ravel()):
                yield f"{checked.names[other]} should be transposed in the rule."
    if g.size == right.size:
        up, down = (checked.value(probe.x + along(probe.x, span, h * g)) for h in (1e-6, -1e-6))
        if close(claimed, (up - down) / 2e-6):
            yield "The Jacobian is transposed: the rule moves g forward, but must move it back."
    if close(np.sort(claimed), np.sort(right.ravel())):
        yield "The right numbers are in the wrong places. Is something transposed or reshaped?"
    values = [*checked.results, *checked.arrays]
    advice = "Another input's rule fits this one. Give the rules in the order of the inputs."
    if checked.op and len(checked.op.rules) == 1:
        values.reverse()
        advice = "The input and the output are mixed up. The order is (g, out, x)."
    for rule in filter(None, checked.op.rules if checked.op and checked.order == 1 else ()):
        with suppress(Exception):  # the rule was not written for these arguments
            if close(rule(*checked.shaped(g), *values), right):
                yield advice
