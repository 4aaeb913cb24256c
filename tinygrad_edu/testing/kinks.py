"""What a gradient may be at a kink.

Where smooth pieces meet, a valid subgradient is any average of the pieces' gradients
(Clarke's definition). So along every direction, its slope lies between the least and the
greatest slope that the pieces have. Slopes to the left and right show two of the pieces.
This file looks for the others, and for the directions that show a wrong claim up.
"""

from collections.abc import Iterator

import numpy as np

from ..core.values import Array
from .probe import Probe

MAX_TIES = 8  # groups of equal elements to try
SEARCH_STEPS = 200
SEARCH_WORK = 2_000_000  # elements moved in one search, which is shorter for a large input


def joint_directions(x: Array, kinked: Array, excess: Array) -> Iterator[Array]:
    """Directions that move several elements at once.

    Each of two tied maxima may get a gradient of 1, but not both, and that only shows when
    both move. `excess` is how far each claim is from the middle of its own kink.
    """
    for key, weight in ((x, np.ones_like(x)), (np.abs(x), np.sign(x))):
        values, counts = np.unique(key, return_counts=True)
        for value in values[(counts > 1) & np.isfinite(values)][:MAX_TIES]:
            direction = np.where(key == value, weight, 0.0)
            if key is x or direction.min() < 0 < direction.max():
                yield direction
    outward = np.where(kinked, excess, 0.0)
    if np.count_nonzero(outward) > 1 and np.isfinite(outward).all():
        outward = (outward / np.abs(outward).max()).round(2)
        yield outward


def furthest_slope(
    probe: Probe, direction: Array, noise: float, edge: float, gap: float
) -> float:
    """How far above `edge` the slope along a direction gets on the pieces nearby.

    The search stops once it has got `gap` above. It stays as close to the point as the noise
    allows, so that a smooth function's slope hardly varies.
    """
    change, magnitudes, longest = probe.change, probe.magnitudes, np.abs(direction).max()
    shortest = 1e-13 * magnitudes[direction != 0].max() / longest  # that still moves x
    h = max(100 * noise / gap, shortest, 1e-100)
    radius = np.maximum(30 * h * longest, 1e-12 * magnitudes)
    rng = np.random.default_rng(0)

    def is_smooth() -> bool:
        # A function's failure to add up grows with the square of the distance if it is
        # smooth, and with the distance itself at a kink.
        a, b = radius * rng.normal(size=(2, len(radius)))
        near, far = (change(k * (a + b)) - change(k * a) - change(k * b) for k in (1, 2))
        return bool(np.abs(near - far / 4).sum() < gap * h / 2)

    def slope_at(offset: Array) -> float:
        start = radius * offset
        rise = change(start + h * direction) - change(start - h * direction)
        return float(np.nan_to_num(rise.sum() / (2 * h), nan=-np.inf))

    if all(is_smooth() for _ in range(3)):
        return 0.0
    # Climb from the pieces that the one-sided slopes saw, one element at a time, and now and
    # then try somewhere new.
    starts = [
        side * np.sign(direction) + 0.1 * rng.normal(size=len(radius)) for side in (1, -1)
    ]
    best = max(starts, key=slope_at)
    highest = slope_at(best)
    for step in range(min(SEARCH_STEPS, 10 + SEARCH_WORK // len(radius), 20 * len(radius))):
        if highest - edge >= gap:
            break
        offset = best.copy()
        if step % 3:
            offset[rng.integers(len(radius))] = rng.normal()
        else:
            offset = rng.normal(size=len(radius))
        slope = slope_at(offset)
        if slope > highest - gap / 20:
            best, highest = offset, max(slope, highest)
    return max(highest - edge, 0.0)
