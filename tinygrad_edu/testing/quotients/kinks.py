"""What a gradient may be at a kink.

Where smooth pieces meet, a valid subgradient is any average of the pieces' gradients
(Clarke's definition). So along every direction, its slope lies between the least and the
greatest slope that the pieces have. Slopes to the left and right show two of the pieces.
This file looks for the others, and for the directions that reveal a wrong claim.
"""

from collections.abc import Iterator

import numpy as np

from ...core.op import Array
from .probe import Probe

MAX_TIES = 8  # groups of equal elements to try, the lowest and the highest among them
MAX_FLIPS = MAX_TRIES = 150
SEARCH_WORK = 2_000_000  # elements moved in one search, which is shorter for a large input


def joint_directions(x: Array, excess: Array) -> Iterator[Array]:
    """Directions that move several elements at once.

    Each of two tied maxima may get a gradient of 1, but not both, and that only shows when
    both move. `excess` is how far each claim is from the middle of its own kink, if any.
    """
    values, counts = np.unique(x, return_counts=True)
    tied = values[(counts > 1) & np.isfinite(values)]
    for value in tied[np.linspace(0, len(tied) - 1, min(len(tied), MAX_TIES), dtype=int)]:
        yield np.where(x == value, 1.0, 0.0)
    if np.count_nonzero(excess) > 1:
        yield (excess / np.abs(excess).max()).round(2)


class Neighbourhood:
    """The surroundings of a probe's point, seen along one direction.

    It is as small as it can be while slopes that are `gap` apart still stand out from the
    noise, so that within one piece the slope hardly varies.
    """

    def __init__(self, probe: Probe, direction: Array, noise: float, gap: float) -> None:
        self.change, self.direction = probe.change, direction
        longest = np.abs(direction).max()
        shortest = 1e-13 * probe.magnitudes[direction != 0].max() / longest  # still moves x
        self.h = max(100 * noise / gap, shortest, 1e-100)
        self.radius = np.maximum(30 * self.h * longest, 1e-12 * probe.magnitudes)
        self.visible = gap * self.h / 2  # a smaller change may be noise
        self.budget = 10 + SEARCH_WORK // len(direction)
        self.rng = np.random.default_rng(0)

    def anywhere(self) -> Array:
        return self.rng.normal(size=len(self.direction))

    def bend(self) -> Array:
        """How far each output's changes fail to add up, over two random steps."""
        a, b = self.radius * self.anywhere(), self.radius * self.anywhere()
        near, far = (
            self.change(k * (a + b)) - self.change(k * a) - self.change(k * b) for k in (1, 2)
        )
        # At a kink this grows with the distance. On a smooth function it grows with its square.
        return near - far / 4

    def is_smooth(self) -> bool:
        return all(np.abs(self.bend()).sum() < self.visible for _ in range(3))

    def is_saddle(self) -> bool:
        """Whether some output has kinks that bend both upwards and downwards."""
        bends = np.array([self.bend() for _ in range(min(60, self.budget // 3))])
        up, down = bends > self.visible, bends < -self.visible
        return bool(np.any(up.any(axis=0) & down.any(axis=0)))

    def slope_at(self, offset: Array) -> float:
        start, step = self.radius * offset, self.h * self.direction
        return float((self.change(start + step) - self.change(start - step)).sum()) / self.h / 2

    def slopes(self, goal: float) -> list[float]:
        """The slopes on as many pieces as it takes to reach `goal`, or as there is time for."""
        # Start on the pieces to the left and right. Send each element to its other side in
        # turn, keeping what helps, and then try pieces at random.
        starts = [side * np.sign(self.direction) + 0.1 * self.anywhere() for side in (1, -1)]
        found = [self.slope_at(start) for start in starts]
        best = starts[np.argmax(found)]
        moved_first = np.argsort(self.direction == 0, kind="stable")
        for index in moved_first[: min(MAX_FLIPS, self.budget)]:
            best[index] *= -1
            found.append(self.slope_at(best))
            if found[-1] < max(found):
                best[index] *= -1
        for _ in range(min(MAX_TRIES, 20 * len(best), self.budget)):
            if max(found) >= goal:
                break
            found.append(self.slope_at(self.anywhere()))
        return [slope for slope in found if np.isfinite(slope)]
