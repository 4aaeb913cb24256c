"""Choose the directions along which to probe a gradient."""

from collections.abc import Iterator, Sequence

import numpy as np

from ...core.op import Array
from .judge import Comparison, Doubt, Verdict, compare
from .kinks import joint_directions
from .probe import Probe, terms_along

MAX_ELEMENTS = 100  # an input up to this size is checked element by element
MAX_TOTAL = 400  # unless there are so many of them that they add up to more than this
RANDOM_DIRECTIONS = 3  # for a larger one


def element_limit(spans: Sequence[slice]) -> int:
    """The size up to which these inputs are checked element by element."""
    sizes = np.sort([span.stop - span.start for span in spans])
    too_many = sizes[np.cumsum(sizes) > MAX_TOTAL]
    limit = too_many.min(initial=MAX_ELEMENTS + 1) - 1
    return max(int(limit), RANDOM_DIRECTIONS)


def compare_inputs(
    probe: Probe, spans: Sequence[slice], max_elements: int
) -> Iterator[tuple[int | None, Comparison]]:
    """Comparisons for each input, given by its span of the flat x, with the input's number.

    The last few move tied elements together, across the inputs, and have no number.
    """
    rng = np.random.default_rng(0)
    suspect = np.zeros(len(probe.x), dtype=bool)  # may be part of a kink
    excess = np.zeros_like(probe.x)
    for number, span in enumerate(spans):
        indices = span.start + np.flatnonzero(np.isfinite(probe.x[span]))
        if len(indices) > max_elements:
            for comparison in sample(probe, indices, rng, singles=min(max_elements, 10)):
                suspect[span] |= comparison.verdict is Verdict.SUBGRADIENT
                suspect[span] |= comparison.doubt is Doubt.KINKS
                yield number, comparison
            continue
        suspect[span] = True
        for index in indices:
            comparison = compare(probe, axis(probe.x, index))
            if comparison.verdict is Verdict.SUBGRADIENT:
                excess[index] = comparison.claimed - comparison.measured
            yield number, comparison

    for part in joint_directions(probe.x[suspect], excess[suspect]):
        direction = np.zeros_like(probe.x)
        direction[suspect] = part
        comparison = compare(probe, direction)
        if comparison.verdict is Verdict.WRONG:
            yield None, comparison


def axis(x: Array, index: int | np.integer) -> Array:
    """The direction in which one element moves alone."""
    direction = np.zeros_like(x)
    direction[index] = 1.0
    return direction


def sample(
    probe: Probe, indices: Array, rng: np.random.Generator, singles: int
) -> Iterator[Comparison]:
    """Probe a large input along random directions, each of which moves all its elements."""
    scales = probe.scales[indices]
    # Steps in proportion to each element suit a function like log. Steps of one size give
    # the small elements more weight.
    sizes = [scales, np.maximum(scales, np.median(scales))]
    doubtful = False
    for count in range(RANDOM_DIRECTIONS):
        weights = rng.uniform(-0.5, 0.5, len(indices))
        direction = np.zeros_like(probe.x)
        direction[indices] = (weights + np.copysign(0.5, weights)) * sizes[count % 2]
        comparison = compare(probe, direction / np.abs(direction).max())
        smooth = comparison.verdict is Verdict.AGREES or comparison.doubt is Doubt.NOISE
        doubtful |= not smooth
        yield (
            find_element(probe, comparison)
            if comparison.verdict is Verdict.WRONG
            else comparison
        )
    if doubtful:
        # One element on a kink or a jump affects every direction, so try some on their own.
        for index in rng.choice(indices, singles, replace=False):
            yield compare(probe, axis(probe.x, index))


def find_element(probe: Probe, wrong: Comparison) -> Comparison:
    """Find an element that is the cause of a wrong direction, by halving."""

    def mismatch(indices: Array) -> float:
        direction = np.zeros_like(probe.x)
        direction[indices] = wrong.direction[indices]
        claimed = terms_along(probe.claim, direction).sum()
        if not np.isfinite(claimed):
            return np.inf
        h = 1e-6 * probe.scale_along(direction)
        left, right = -probe.change(-h * direction).sum(), probe.change(h * direction).sum()
        return float(np.abs(claimed - np.clip(claimed, *sorted([left / h, right / h]))))

    indices = np.flatnonzero(wrong.direction)
    while len(indices) > 1:
        indices = max(np.array_split(indices, 2), key=mismatch)
    element = compare(probe, axis(probe.x, indices[0]))
    if element.verdict is Verdict.WRONG:
        return element
    if wrong.low < wrong.high:
        return wrong.doubted(Doubt.KINKS)
    return wrong
