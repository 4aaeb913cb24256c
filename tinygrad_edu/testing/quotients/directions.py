"""Choose the directions along which to probe a gradient."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ...core.op import Array
from .judge import Comparison, Verdict, compare
from .measure import Probe

MAX_ELEMENTS = 100  # an input up to this size is checked element by element
MAX_TOTAL = 400  # unless there are so many of them that they add up to more than this
RANDOM_DIRECTIONS = 3  # for a larger one
MAX_TIES = 8  # groups of equal elements to try, the lowest and the highest among them


def compare_inputs(
    probe: Probe, spans: Sequence[slice], sampled: bool
) -> Iterator[tuple[int, Comparison]]:
    """Comparisons for each input, given by its span of the flat x, with the input's number.

    With `sampled`, all inputs count as large. At the end, tied elements move together.
    """
    sizes = np.sort([span.stop - span.start for span in spans])
    large = sizes[np.cumsum(sizes) > MAX_TOTAL].min(initial=MAX_ELEMENTS + 1)
    limit = RANDOM_DIRECTIONS if sampled else max(large - 1, RANDOM_DIRECTIONS)
    rng = np.random.default_rng(0)
    suspect = np.zeros(len(probe.x), dtype=bool)  # may be part of a kink
    excess = np.zeros_like(probe.x)  # how far each claim is from the middle of its kink
    for number, span in enumerate(spans):
        indices = span.start + np.flatnonzero(np.isfinite(probe.x[span]))
        if len(indices) > limit:
            for comparison in sample(probe, indices, rng, singles=min(limit, 10)):
                suspect[span] |= comparison.verdict in (Verdict.SUBGRADIENT, Verdict.KINKS)
                yield number, comparison
            continue
        suspect[span] = True
        for index in indices:
            comparison = compare(probe, along(probe.x, index))
            if comparison.verdict is Verdict.SUBGRADIENT:
                excess[index] = comparison.claimed - comparison.measured
            yield number, comparison

    # Each of two tied maxima may get a gradient of 1, but not both. That shows when both move.
    values, counts = np.unique(probe.x[suspect], return_counts=True)
    tied = values[(counts > 1) & np.isfinite(values)]
    tied = tied[np.linspace(0, len(tied) - 1, min(len(tied), MAX_TIES), dtype=int)]
    directions = [along(probe.x, suspect & (probe.x == value)) for value in tied]
    if np.count_nonzero(excess) > 1:
        directions.append((excess / np.abs(excess).max()).round(2))
    for direction in directions:
        comparison = compare(probe, direction)
        if comparison.verdict is Verdict.WRONG and np.isfinite(comparison.claimed):
            yield 0, comparison


def along(x: Array, index: Array, steps: Array = 1.0) -> Array:
    """The direction in which only the elements at `index` move."""
    direction = np.zeros_like(x)
    direction[index] = steps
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
        steps = (weights + np.copysign(0.5, weights)) * sizes[count % 2]
        found = compare(probe, along(probe.x, indices, steps / np.abs(steps).max()))
        doubtful |= found.verdict not in (Verdict.AGREES, Verdict.NOISE)
        yield find_element(probe, found) if found.verdict is Verdict.WRONG else found
    if doubtful:
        # One element on a kink or a jump affects every direction, so try some on their own.
        for index in rng.choice(indices, singles, replace=False):
            yield compare(probe, along(probe.x, index))


def find_element(probe: Probe, wrong: Comparison) -> Comparison:
    """Find an element that is the cause of a wrong direction, by halving."""

    def mismatch(indices: Array) -> float:
        direction = along(probe.x, indices, wrong.direction[indices])
        claimed = probe.terms(direction).sum()
        if not np.isfinite(claimed):
            return np.inf
        sides = probe.sides(direction, 1e-6 * probe.scale_along(direction)).sum(axis=1)
        return float(np.abs(claimed - np.clip(claimed, *sorted(sides))))

    indices = np.flatnonzero(wrong.direction)
    while len(indices) > 1:
        indices = max(np.array_split(indices, 2), key=mismatch)
    element = compare(probe, along(probe.x, indices[0]))
    if element.verdict is Verdict.WRONG:
        return element
    return replace(wrong, verdict=Verdict.KINKS) if wrong.low < wrong.high else wrong
