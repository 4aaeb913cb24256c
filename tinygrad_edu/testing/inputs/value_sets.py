"""The values that searches draw from.

Random floats are almost never equal, and almost never all tiny together. So each
array takes its elements from one value set, which is made to show one kind of fault.
A value set lists its simplest values first, because Hypothesis shrinks towards the front.
Sizes stay between 1e-6 and 1e3: enough to overflow `exp`, but not a product.
"""

from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np

Interval = tuple[float, float]

REALS = (-np.inf, np.inf)
SMALLEST, LARGEST = 1e-6, 1e3


def signed(sizes: Iterable[float]) -> list[float]:
    return [sign * size for size in sizes for sign in (1.0, -1.0)]


def decades(first: int, last: int) -> list[float]:
    """Two-digit numbers from 10**first up to 10**last, round ones first."""
    digits = (1, 2, 5, 3, 8, 1.3, 1.7, 2.4, 3.7, 4.3, 6.1, 7.3, 9.1)
    return [float(f"{digit}e{power}") for digit in digits for power in range(first, last)]


def grid(limit: float, step: float) -> list[float]:
    """The multiples of a step up to a limit, those with the fewest decimals first."""
    numbers = [round(n * step, 9) for n in range(1, round(limit / step) + 1)]
    return sorted(numbers, key=lambda number: len(f"{number:g}".partition(".")[2]))


# Hypothesis draws evenly from up to 256 values. The simplest value sets come first.
VALUE_SETS = {
    "ordinary": signed(grid(3, 0.025)),
    "whole": [1.0, 2.0, 0.0, -1.0, 3.0, -2.0],
    "positive": grid(5, 0.02),
    "negative": [-size for size in grid(5, 0.02)],
    "ties": [1.0, 0.0, -1.0, 0.0],
    "zeros": [1.0, *[0.0] * 7],
    "halves": [*signed(grid(6, 0.5)), 0.0],
    "fractions": signed(grid(1, 0.008)),
    "wide": [*signed(grid(25, 0.2)), 0.0],
    "small": signed(decades(-4, -1)),
    "tiny": [*signed(decades(-6, -5)), 0.0, 0.0],
    "huge": signed([*grid(1000, 100), *grid(1000, 37)]),
    "mixed": [*signed([1.0, *decades(-6, 3), LARGEST]), *[0.0] * 20],
}


@cache
def value_sets(domain: Interval) -> list[list[float]]:
    """Every value set, fitted to an open interval, and one more that is close to its ends."""
    low, high = domain
    fitted = [[fit(x, low, high) for x in values] for values in VALUE_SETS.values()]
    gaps = [min(high - low, 1.0) * gap for gap in decades(-6, -1)]
    ends = [float(f"{x:.15g}") for gap in gaps for x in (low + gap, high - gap)]
    inside = [[x for x in value_set if low < x < high] for value_set in [*fitted, ends]]
    return [value_set for value_set in inside if value_set] or [[low / 2 + high / 2]]


def fit(value: float, low: float, high: float) -> float:
    """Keep a value that lies inside an interval, and move one that does not."""
    if low < value < high:
        return value
    size = abs(value) or 1.0
    if high - low == np.inf:
        return round(low + size if high == np.inf else high - size, 12)
    share = size / (1 + size) if value > 0 else 1 / (1 + size)
    return low + (high - low) * round(share, 3)


def interval(domain: Any) -> Interval | range:
    """Check one input's domain. None, for the whole or for one end, means no limit."""
    if isinstance(domain, range) and domain:
        return domain
    with suppress(TypeError, ValueError):
        low, high = REALS if domain is None else domain
        ends = float(-np.inf if low is None else low), float(np.inf if high is None else high)
        if ends[0] < ends[1]:
            return ends
    raise ValueError(
        "A domain is an open interval (low, high) such as (0, np.inf), or a range of whole "
        f"numbers such as range(3). But {domain!r} is neither, or holds no number."
    )


def intervals(domain: Any, count: int) -> list[Interval | range]:
    """One interval or range for each input, from one for all of them or from a list."""
    entries = domain if isinstance(domain, list | tuple) else [domain]
    if all(entry is None for entry in entries):
        return [REALS] * count
    if entries is not domain or not any(isinstance(x, list | tuple | range) for x in entries):
        return [interval(domain)] * count
    if len(domain) != count:
        raise ValueError(
            f"The domain has {len(domain)} entries, but the signature has {count} inputs. "
            "Give one interval for all inputs, or one interval or None for each."
        )
    return [interval(entry) for entry in domain]
