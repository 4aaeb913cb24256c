"""Decide whether a claimed slope is right, is wrong, or cannot be told.

A claim is right if it lies within narrow error bars. It is wrong only if it lies outside
them and no harmless explanation is left. All else is inconclusive.
"""

from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np

from ...core.op import Array
from .measure import AGREEMENT, EPSILON, FINE_ROWS, SAFETY, Probe, QuotientTable, Slopes

USEFUL = 1e-2  # agreement within a wider relative error bar than this proves nothing
MAX_FLIPS = MAX_TRIES = 150
SEARCH_WORK = 2_000_000  # elements moved in one search, which is shorter for a large input


class Verdict(StrEnum):
    """The outcome of a comparison. All but the first three are inconclusive, and say why."""

    AGREES = "right"
    SUBGRADIENT = "valid at a kink"
    WRONG = "wrong"
    EDGE = "at the edge of the function's domain"
    JUMP = "at a jump or a vertical tangent"
    INFINITE = "where a slope may not be finite"
    NOISE = "lost in the function's rounding noise"
    COARSE = "lost in rounding noise like that of float32"
    RULE_NOISE = "lost in the rule's rounding noise"
    KINKS = "where many kinks meet"


DOUBTS = list(Verdict)[3:]
RANK = {Verdict.AGREES: -2, Verdict.SUBGRADIENT: -1, Verdict.WRONG: 1}  # the others have 0


@dataclass
class Comparison:
    """A claimed slope beside the measured one. At a kink, `low` and `high` differ."""

    probe: Probe
    direction: Array
    claimed: float
    low: float
    high: float
    error: float = 0.0
    verdict: Verdict = Verdict.AGREES

    @property
    def measured(self) -> float:
        return self.low / 2 + self.high / 2


def compare(probe: Probe, direction: Array) -> Comparison:
    """Judge the probe's claim along a direction, with only as much effort as it takes."""
    terms = probe.terms(direction)
    claimed = float(terms.sum())
    typical = np.abs(terms).sum() / len(terms) ** 0.5  # of a sum with random signs
    if np.isfinite(claimed) and (confirmed := probe.confirm(direction, claimed, typical)):
        slope, error = confirmed
        return Comparison(probe, direction, claimed, slope, slope, error)

    table, comparisons = QuotientTable(probe, direction), []
    for slopes in table.readings():
        found = Comparison(probe, direction, claimed, *slopes.ends)
        found.verdict = weigh(found, table, slopes)
        comparisons.append(found)
    best = min(comparisons, key=lambda found: RANK.get(found.verdict, 0))
    if best.verdict is Verdict.NOISE and len(table.span) == len(probe.out):
        # A huge output that this direction does not move may hide the others in its noise.
        upstream = np.where(table.span == 0, 0.0, probe.upstream)
        if np.any(upstream != probe.upstream) and table.span.any():
            return compare(replace(probe, upstream=upstream), direction)
    if best.verdict is Verdict.NOISE and abs(claimed) > 1e-6 * probe.size.sum():
        best.verdict = Verdict.COARSE if probe.is_coarse(direction) else Verdict.NOISE
    return best


def weigh(found: Comparison, table: QuotientTable, slopes: Slopes) -> Verdict:
    """Judge a claim by one reading of a table, and give `found` its error bar."""
    probe, claimed = found.probe, found.claimed
    size = float(np.abs(slopes.sides).max(axis=0).sum())
    unit = np.abs(probe.upstream).max() * np.abs(found.direction).max()
    # A rule rounds too: 1 - tanh(x)**2 is only good to 1e-16, however small it is. That error
    # depends on how steep the function is elsewhere, which we cannot see where it is flat.
    steep = np.nan_to_num(np.abs(table.quotients[:, -FINE_ROWS:])).max(axis=(0, 1)).sum()
    steep = max(steep, unit) if steep >= 1e4 * size else steep
    rounding = 1e-13 * min(steep, 1e3 * unit)
    error = found.error = float(slopes.error.max(axis=0).sum() + rounding)

    if not np.isfinite(error):
        return Verdict.EDGE if np.isnan(table.changes[:, 0]).any() else Verdict.JUMP
    is_zero = size <= error <= 1e-6 * unit
    if not np.isfinite(claimed):
        # An overflow or a NaN in one output spreads through a rule that is right.
        moderate = np.isfinite(probe.out).all() and max(size, probe.size.max()) < 1e150
        sure = moderate and (is_zero or error <= 1e-3 * size)
        return Verdict.WRONG if sure else Verdict.INFINITE

    lowest, highest = (slopes.sides - slopes.error).min(0), (slopes.sides + slopes.error).max(0)
    gap = max(lowest.sum() - claimed, claimed - highest.sum()) - rounding - AGREEMENT * size
    if gap > 0:
        return explain_gap(found, gap, table, slopes)
    if error <= USEFUL * size or (is_zero and abs(claimed) <= 1e-12 * unit):
        return Verdict.SUBGRADIENT if found.high - found.low > rounding else Verdict.AGREES
    return Verdict.NOISE


def explain_gap(found: Comparison, gap: float, table: QuotientTable, slopes: Slopes) -> Verdict:
    """A claim lies `gap` outside the error bars. See if it could be right all the same."""
    probe, direction, claimed = found.probe, found.direction, found.claimed
    # A narrow wave no higher than the noise has a slope that no quotient can see.
    scale, longest = probe.scale_along(direction), np.abs(direction).max()
    height = gap * max(min(1e-3 * scale, 1e-3 / longest), 1e-6 * scale, 1e-8 / longest)
    size = abs(found.measured)
    is_clear = found.error < size / 10
    if height <= SAFETY * slopes.noise.sum() and not (is_clear and gap > USEFUL * size):
        return Verdict.NOISE
    # In float32, tanh(10) is exactly 1, so its noise does not show there.
    unseen = not is_clear and height <= 1e-7 * (table.size + table.span).sum()
    if unseen and probe.is_coarse(direction):
        return Verdict.NOISE
    # What we took for noise may be the function itself, oscillating very fast.
    finest = table.quotients[:, :3].sum(axis=-1)
    if np.all((finest != 0) & (np.abs(finest - claimed) < gap / 10)):
        return Verdict.NOISE
    # Or it may be a step function, too fine to tell from rounding, whose slope is zero.
    # Such an output is flat at first, and then jumps further than float64 would round.
    flat = (table.changes[:, :2] == 0).all(axis=1).any(axis=0) & (table.span > 0)
    stairs = flat & (slopes.noise > 1000 * EPSILON * (table.size + table.span))
    if stairs.any() and abs(claimed - slopes.best[~stairs].sum()) < gap / 10:
        return Verdict.JUMP
    # A number below 1e-308 has few digits, so log(softmax(z)) may be right only in long steps.
    if np.any(np.abs(table.quotients.sum(axis=-1) - claimed) < gap / 10):
        with np.errstate(under="raise"):
            if np.isnan(probe.value(probe.x)).all():
                return Verdict.NOISE
    # A rule may cancel terms of ordinary size, as softmax's does where one class is certain.
    # An input may be a factor of those terms, as g is in a second derivative.
    rounding = 1e-13 * longest * np.clip(probe.magnitudes.max(), 1, 1e3)
    if gap <= rounding * np.abs(probe.upstream).max():
        a, b = map(probe.value, np.random.default_rng(0).uniform(0.1, 1, (2, len(probe.x))))
        if not gap > rounding * np.abs(probe.pool(probe.upstream * (a - b))).sum():
            return Verdict.RULE_NOISE
    return try_other_pieces(found, gap, slopes.noise.sum())


def try_other_pieces(found: Comparison, gap: float, noise: float) -> Verdict:
    """At a kink, there may be more pieces than the two that lie to the left and right.

    Where smooth pieces meet, a valid subgradient is any average of the pieces' gradients
    (Clarke's definition). So along every direction, its slope lies between the least and the
    greatest slope that the pieces have.
    """
    sign = 1 if found.claimed > found.high else -1  # so that the claim is too high
    low, high = sorted([sign * found.low, sign * found.high])
    around = Neighbourhood(found.probe, sign * found.direction, noise, gap)
    if np.abs(around.bends(3)).sum(axis=1).max() < around.visible:
        return Verdict.WRONG  # the function is smooth here
    seen = [low, high, *around.slopes(goal=high + gap)]
    beyond, width = max(seen) - high, max(seen) - min(seen)
    # The two sides agree, and the claim is nearly the same: that is no sign of another piece.
    slight = low == high and gap < USEFUL * abs(found.claimed)
    # Much noise sends the search so far that any curve looks like a kink.
    far = low == high and np.any(around.radius > 1e-2 + 1e-4 * found.probe.magnitudes)
    if beyond >= gap:
        if slight or far:
            return Verdict.NOISE
        found.low, found.high = min(found.low, found.claimed), max(found.high, found.claimed)
        return Verdict.SUBGRADIENT

    # At a convex or concave kink, the two sides have the extreme slopes. At any other kink,
    # the search may have missed the steepest piece.
    moved = int(np.count_nonzero(found.direction))
    irregular = max(beyond, low - min(seen)) > gap / 20
    near = gap <= beyond + width
    if moved == 1:
        missed = irregular and near and not slight
    else:
        missed = irregular or gap < width / 200
        missed = missed or (near and (moved > MAX_FLIPS or around.is_saddle()))
    if missed:
        return Verdict.NOISE if far else Verdict.KINKS
    return Verdict.WRONG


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

    def bends(self, count: int) -> Array:
        """How far each output's changes fail to add up, for some pairs of random steps."""
        found, change = [], self.change
        for a, b in self.radius * self.rng.normal(size=(count, 2, len(self.direction))):
            near, far = (change(k * (a + b)) - change(k * a) - change(k * b) for k in (1, 2))
            # At a kink this grows with the distance, and on a smooth function with its square.
            found.append(near - far / 4)
        return np.array(found)

    def is_saddle(self) -> bool:
        """Whether some output has kinks that bend both upwards and downwards."""
        bends = self.bends(min(60, self.budget // 3))
        up, down = bends > self.visible, bends < -self.visible
        return bool(np.any(up.any(axis=0) & down.any(axis=0)))

    def slope_at(self, offset: Array) -> float:
        start, step = self.radius * offset, self.h * self.direction
        return float((self.change(start + step) - self.change(start - step)).sum()) / self.h / 2

    def slopes(self, goal: float) -> list[float]:
        """The slopes on as many pieces as it takes to reach `goal`, or as there is time for."""
        # Start on the pieces to the left and right. Send each element to its other side in
        # turn, keeping what helps, and then try pieces at random.
        starts = self.rng.normal(np.outer([1, -1], np.sign(self.direction)), 0.1)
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
            found.append(self.slope_at(self.rng.normal(size=len(best))))
        return [slope for slope in found if np.isfinite(slope)]
