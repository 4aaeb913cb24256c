"""Judge a claimed gradient at one point, along one direction at a time.

The function is seen as a map between flat vectors. With an upstream gradient u, the claim
is the gradient of `u @ f(x)`, so along a direction v it promises the slope `claim @ v`.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum
from functools import cached_property

import numpy as np

from ..core.values import Array
from .kinks import furthest_slope
from .quotients import EPSILON, SAFETY, Ladder, Slopes

AGREEMENT = 1e-7  # numbers this close, relatively, are the same number
USEFUL = 1e-2  # agreement within a wider relative error bar than this proves nothing
MAX_OUTPUTS = 1024  # more outputs are summed in groups, to keep a ladder small


class Verdict(Enum):
    """How one comparison came out."""

    AGREES = "agrees"
    SUBGRADIENT = "a valid subgradient"
    INCONCLUSIVE = "inconclusive"
    WRONG = "wrong"


@dataclass(frozen=True)
class Comparison:
    """A claimed slope beside the measured one. At a kink, `low` and `high` differ."""

    verdict: Verdict
    direction: Array
    upstream: Array
    claimed: float
    low: float
    high: float
    error: float = 0.0
    doubt: str = ""  # why it is inconclusive

    @property
    def measured(self) -> float:
        return self.low / 2 + self.high / 2


@dataclass
class Probe:
    """A function, a point, an upstream gradient, and the gradient claimed for them."""

    value: Callable[[Array], Array]
    gradient: Callable[[Array, Array], Array]
    x: Array
    out: Array
    upstream: Array

    @cached_property
    def claim(self) -> Array:
        return self.gradient(self.x, self.upstream)

    @cached_property
    def size(self) -> Array:
        return self.pool(np.abs(self.upstream * self.out))

    def pool(self, terms: Array) -> Array:
        """Drop outputs that have no upstream gradient; sum the rest in groups if many."""
        if self.muted is not None:
            terms = np.where(self.muted, 0.0, terms)
        if len(terms) <= MAX_OUTPUTS:
            return terms
        return np.add.reduceat(terms, np.arange(0, len(terms), len(terms) // MAX_OUTPUTS))

    @cached_property
    def muted(self) -> Array | None:
        return None if self.upstream.all() else self.upstream == 0

    @cached_property
    def magnitudes(self) -> Array:
        return np.where(np.isfinite(self.x), np.abs(self.x), 0.0)

    @cached_property
    def scales(self) -> Array:
        """What a step is measured against: each element's own size, if it has one."""
        return np.where(self.magnitudes < 1e-290, 1e-2, self.magnitudes)

    def change(self, step: Array) -> Array:
        """How far each output moves when x moves by `step`, times its upstream gradient."""
        return self.pool(self.upstream * (self.value(self.x + step) - self.out))

    def scale_along(self, direction: Array) -> float:
        """The multiple of a direction that changes some element by its own size."""
        moved = direction != 0
        return float((self.scales[moved] / np.abs(direction[moved])).min())

    def ladder(self, direction: Array) -> Ladder:
        """Steps from a few hundred rounding errors of x to beyond the size of any input."""
        largest = 4 * max(1.0, self.magnitudes.max()) / np.abs(direction).max()
        smallest = 1e-13 * self.scale_along(direction)
        return Ladder(lambda h: self.change(h * direction), self.size, smallest, largest)

    def central(self, direction: Array, h: float) -> float:
        """The textbook quotient."""
        return float((self.change(h * direction) - self.change(-h * direction)).sum() / (2 * h))

    def slope(self, direction: Array) -> float:
        """The best measurement of the slope, with no claim in view. NaN if there is none."""
        guess = self.central(direction, 3e-5 * self.scale_along(direction))
        found = self.quick_look(direction, guess, abs(guess))
        if found is not None:
            return found[0]
        ladder = self.ladder(direction)
        slopes = ladder.readings()[-1]
        return float(np.where(ladder.diverges().any(axis=0), np.nan, slopes.best).sum())

    def compare(self, direction: Array) -> Comparison:
        """Judge the claim along a direction, spending only as much effort as it takes."""
        claimed = slope_along(self.claim, direction)
        found = self.quick_look(direction, claimed, typical_slope(self.claim, direction))
        if found is not None:
            slope, error = found
            return Comparison(
                Verdict.AGREES, direction, self.upstream, claimed, slope, slope, error
            )
        ladder = self.ladder(direction)
        comparison = self.close_look(ladder, direction, claimed)
        still = ladder.still()
        unpooled = len(still) == len(self.out)
        if comparison.verdict is Verdict.INCONCLUSIVE and unpooled and not still.all():
            # A huge output that this direction does not move drowns the others in its noise.
            upstream = np.where(still, 0.0, self.upstream)
            if np.any(upstream != self.upstream):
                return replace(self, upstream=upstream).compare(direction)
        return comparison

    def quick_look(
        self, direction: Array, claimed: float, size: float
    ) -> tuple[float, float] | None:
        """A central quotient that matches the claim, with its error. Seven digits are no luck."""
        scale = self.scale_along(direction)
        if claimed == 0:
            steps = scale * np.array([1e-2, -1e-2, 1e-5, -1e-5])
            error = EPSILON * self.size.sum() / steps[0]
            flat = error < 1e-9 and not any(self.change(h * direction).any() for h in steps)
            return (0.0, error) if flat else None
        for h in (1e-5 * scale, 1e-7 * scale, 1e-3 * scale) if np.isfinite(claimed) else ():
            left, right = -self.change(-h * direction) / h, self.change(h * direction) / h
            central = float((left + right).sum() / 2)
            error = abs(central - claimed) + EPSILON * self.size[right != 0].sum() / h
            smooth = np.abs(right - left).sum() <= 1e-2 * size
            if smooth and error <= AGREEMENT * size:
                return central, error
        return None

    def close_look(self, ladder: Ladder, direction: Array, claimed: float) -> Comparison:
        """Judge the claim by every reading of the ladder, and give it the benefit of doubt."""
        found = [self.weigh(slopes, ladder, direction, claimed) for slopes in ladder.readings()]
        order = list(Verdict)
        return min(found, key=lambda comparison: order.index(comparison.verdict))

    def weigh(
        self, slopes: Slopes, ladder: Ladder, direction: Array, claimed: float
    ) -> Comparison:
        """Judge the claim by one reading of the slopes."""
        low = float(np.where(slopes.kinked, slopes.sides.min(axis=0), slopes.best).sum())
        high = float(np.where(slopes.kinked, slopes.sides.max(axis=0), slopes.best).sum())
        error = float(slopes.error.max(axis=0).sum())

        def result(verdict: Verdict, doubt: str = "") -> Comparison:
            return Comparison(
                verdict, direction, self.upstream, claimed, low, high, error, doubt
            )

        if not np.isfinite(error):
            if np.isnan(ladder.changes[:, 0]).any():
                return result(Verdict.INCONCLUSIVE, "at the edge of the function's domain")
            return result(Verdict.INCONCLUSIVE, "at a jump or a vertical tangent")

        size = float(np.abs(slopes.sides).max(axis=0).sum())
        unit = np.abs(self.upstream).max() * np.abs(direction).max()
        # A rule rounds too: 1 - tanh(x)**2 is only good to 1e-16, however small it is. What
        # counts is how steep the function is elsewhere, and in a flat tail we cannot see that.
        steep = ladder.steepest()
        steep = max(steep, unit) if steep >= 1e4 * size else steep
        rounding = AGREEMENT * size + 1e-13 * min(steep, 1e3 * unit)
        negligible = error <= 1e-6 * unit and size <= error
        if not np.isfinite(claimed):
            # An overflow or a NaN in one output spreads through a rule that is right.
            tame = np.isfinite(self.out).all() and max(size, self.size.max()) < 1e150
            if tame and (negligible or error <= 1e-3 * size):
                return result(Verdict.WRONG)
            return result(Verdict.INCONCLUSIVE, "where the slope may not be finite")

        gap = max(slopes.low.sum() - claimed, claimed - slopes.high.sum()) - rounding
        agreed = Verdict.SUBGRADIENT if slopes.kinked.any() else Verdict.AGREES
        if gap <= 0:
            both_zero = negligible and abs(claimed) <= 1e-12 * unit
            if both_zero or error <= USEFUL * size:
                return result(agreed)
            return result(Verdict.INCONCLUSIVE, "lost in the function's rounding noise")

        # A narrow ripple no higher than the noise has a slope that no quotient can see.
        scale = self.scale_along(direction)
        longest = np.abs(direction).max()
        narrow = max(min(1e-3 * scale, 1e-3 / longest), 1e-6 * scale, 1e-8 / longest)
        if gap <= SAFETY * slopes.noise.sum() / narrow:
            return result(Verdict.INCONCLUSIVE, "lost in the function's rounding noise")
        if gap <= SAFETY * self.rule_noise(direction):
            return result(Verdict.INCONCLUSIVE, "lost in the rule's rounding noise")

        sign = 1.0 if claimed > high else -1.0
        edge = sign * (high if sign > 0 else low)
        beyond = furthest_slope(
            self.change, self.magnitudes, sign * direction, slopes.noise, edge, gap
        )
        if beyond >= gap:
            low, high = min(low, claimed), max(high, claimed)
            return result(Verdict.SUBGRADIENT)
        if 3 * beyond >= gap:
            return result(Verdict.INCONCLUSIVE, "where many kinks meet")
        return result(Verdict.WRONG)

    def rule_noise(self, direction: Array) -> float:
        """How much the claim jitters over a few points very close to x."""
        ray = (
            np.sign(self.x)
            * self.magnitudes
            * np.random.default_rng(0).uniform(0.5, 1, self.x.shape)
        )
        points = [self.x - 1e-8 * k * ray for k in (1, 2, 3, 4, 5)]
        nearby = [slope_along(self.gradient(x, self.upstream), direction) for x in points]
        return float(np.nan_to_num(np.abs(np.diff(nearby, 2))).max())


def slope_along(gradient: Array, direction: Array) -> float:
    """The slope that a gradient promises. A NaN in an element that stays put is left out."""
    moved = direction != 0
    return float(gradient[moved] @ direction[moved])


def typical_slope(gradient: Array, direction: Array) -> float:
    """How large that slope would be if its terms had random signs."""
    moved = direction != 0
    terms = gradient[moved] * direction[moved]
    return float(np.abs(terms).sum() / np.sqrt(len(terms)))
