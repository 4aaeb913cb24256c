"""Decide whether a claimed slope is right, is wrong, or cannot be told.

A claim is right if it lies within narrow error bars. It is wrong only if it lies outside
them and no harmless explanation is left. All else is inconclusive.
"""

from dataclasses import dataclass, replace
from enum import Enum, StrEnum, auto
from typing import Self

import numpy as np

from ...core.op import Array
from .kinks import MAX_FLIPS, Neighbourhood
from .probe import AGREEMENT, Probe, terms_along
from .table import SAFETY, QuotientTable, Slopes

USEFUL = 1e-2  # agreement within a wider relative error bar than this proves nothing


class Verdict(Enum):
    """The outcomes, from the best to the worst."""

    AGREES = auto()
    SUBGRADIENT = auto()  # there is a kink, and the claim is valid for it
    INCONCLUSIVE = auto()
    WRONG = auto()


class Doubt(StrEnum):
    """Why a comparison is inconclusive."""

    EDGE = "at the edge of the function's domain"
    JUMP = "at a jump or a vertical tangent"
    INFINITE = "where a slope may not be finite"
    NOISE = "lost in the function's rounding noise"
    RULE_NOISE = "lost in the rule's rounding noise"
    KINKS = "where many kinks meet"


@dataclass(frozen=True)
class Comparison:
    """A claimed slope beside the measured one. At a kink, `low` and `high` differ."""

    verdict: Verdict
    direction: Array
    upstream: Array
    claimed: float
    low: float
    high: float
    error: float
    doubt: Doubt | None = None

    @property
    def measured(self) -> float:
        return self.low / 2 + self.high / 2

    def doubted(self, doubt: Doubt) -> Self:
        return replace(self, verdict=Verdict.INCONCLUSIVE, doubt=doubt)


def compare(probe: Probe, direction: Array) -> Comparison:
    """Judge the probe's claim along a direction, with only as much effort as it takes."""
    terms = terms_along(probe.claim, direction)
    claimed = float(terms.sum())
    typical = np.abs(terms).sum() / len(terms) ** 0.5  # of a sum with random signs
    found = probe.confirm(direction, claimed, typical) if np.isfinite(claimed) else None
    if found is not None:
        slope, error = found
        return Comparison(
            Verdict.AGREES, direction, probe.upstream, claimed, slope, slope, error
        )

    table = probe.table(direction)
    verdicts = [weigh(probe, direction, claimed, table, s) for s in table.readings()]
    best = min(verdicts, key=lambda comparison: comparison.verdict.value)
    still = table.still()
    if best.doubt is Doubt.NOISE and len(still) == len(probe.out) and not still.all():
        # A huge output that this direction does not move may hide the others in its noise.
        upstream = np.where(still, 0.0, probe.upstream)
        if np.any(upstream != probe.upstream):
            return compare(replace(probe, upstream=upstream), direction)
    return best


def weigh(
    probe: Probe, direction: Array, claimed: float, table: QuotientTable, slopes: Slopes
) -> Comparison:
    """Judge a claim by one reading of a table."""
    low, high = slopes.total()
    size = float(np.abs(slopes.sides).max(axis=0).sum())
    unit = np.abs(probe.upstream).max() * np.abs(direction).max()
    # A rule rounds too: 1 - tanh(x)**2 is only good to 1e-16, however small it is. That error
    # depends on how steep the function is elsewhere, which we cannot see where it is flat.
    steep = table.steepest()
    steep = max(steep, unit) if steep >= 1e4 * size else steep
    rounding = 1e-13 * min(steep, 1e3 * unit)
    error = float(slopes.error.max(axis=0).sum() + rounding)
    found = Comparison(Verdict.WRONG, direction, probe.upstream, claimed, low, high, error)

    if not np.isfinite(error):
        undefined = np.isnan(table.changes[:, 0]).any()
        return found.doubted(Doubt.EDGE if undefined else Doubt.JUMP)
    is_zero = size <= error <= 1e-6 * unit
    if not np.isfinite(claimed):
        # An overflow or a NaN in one output spreads through a rule that is right.
        moderate = np.isfinite(probe.out).all() and max(size, probe.size.max()) < 1e150
        sure = moderate and (is_zero or error <= 1e-3 * size)
        return found if sure else found.doubted(Doubt.INFINITE)

    lowest, highest = (slopes.sides - slopes.error).min(0), (slopes.sides + slopes.error).max(0)
    gap = max(lowest.sum() - claimed, claimed - highest.sum())
    gap -= rounding + AGREEMENT * size
    if gap > 0:
        return explain_gap(probe, found, gap, table, slopes)
    if error <= USEFUL * size or (is_zero and abs(claimed) <= 1e-12 * unit):
        kinked = high - low > rounding
        return replace(found, verdict=Verdict.SUBGRADIENT if kinked else Verdict.AGREES)
    return found.doubted(Doubt.NOISE)


def explain_gap(
    probe: Probe, wrong: Comparison, gap: float, table: QuotientTable, slopes: Slopes
) -> Comparison:
    """A claim lies `gap` outside the error bars. See if it could be right all the same."""
    direction, claimed = wrong.direction, wrong.claimed
    # A narrow wave no higher than the noise has a slope that no quotient can see.
    scale, longest = probe.scale_along(direction), np.abs(direction).max()
    narrow = max(min(1e-3 * scale, 1e-3 / longest), 1e-6 * scale, 1e-8 / longest)
    if gap <= SAFETY * slopes.noise.sum() / narrow:
        return wrong.doubted(Doubt.NOISE)
    # And what we took for noise may be the function itself, oscillating very fast.
    finest = table.quotients[:, :3].sum(axis=-1)
    if np.all((finest != 0) & (np.abs(finest - claimed) < gap / 10)):
        return wrong.doubted(Doubt.NOISE)
    # Or it may be a step function, too fine to tell from rounding, whose slope is zero.
    stairs = table.stairs(slopes.noise)
    if stairs.any() and abs(claimed - slopes.best[~stairs].sum()) < gap / 10:
        return wrong.doubted(Doubt.JUMP)
    # A number below 1e-308 has few digits, so log(softmax(z)) may be right only in long steps.
    if np.any(np.abs(table.quotients.sum(axis=-1) - claimed) < gap / 10) and probe.underflows():
        return wrong.doubted(Doubt.NOISE)
    # A rule may cancel terms of ordinary size, as softmax's does where one class is certain.
    # An input may be a factor of those terms, as g is in a second derivative.
    rounding = 1e-13 * longest * np.clip(probe.magnitudes.max(), 1, 1e3)
    slight = gap <= rounding * np.abs(probe.upstream).max()
    if slight and not gap > rounding * probe.ordinary_change():
        return wrong.doubted(Doubt.RULE_NOISE)
    return try_other_pieces(probe, wrong, gap, slopes.noise.sum())


def try_other_pieces(probe: Probe, wrong: Comparison, gap: float, noise: float) -> Comparison:
    """At a kink, there may be more pieces than the two that lie to the left and right."""
    sign = 1 if wrong.claimed > wrong.high else -1  # so that the claim is too high
    low, high = sorted([sign * wrong.low, sign * wrong.high])
    around = Neighbourhood(probe, sign * wrong.direction, noise, gap)
    if around.is_smooth():
        return wrong
    seen = [low, high, *around.slopes(goal=high + gap)]
    beyond, width = max(seen) - high, max(seen) - min(seen)
    # The two sides agree, and the claim is nearly the same: that is no sign of another piece.
    slight = low == high and gap < USEFUL * abs(wrong.claimed)
    if beyond >= gap:
        if slight:
            return wrong.doubted(Doubt.NOISE)  # we looked so far that f was curved there
        low, high = min(wrong.low, wrong.claimed), max(wrong.high, wrong.claimed)
        return replace(wrong, verdict=Verdict.SUBGRADIENT, low=low, high=high)

    # At a convex or concave kink, the two sides have the extreme slopes. At any other kink,
    # the search may have missed the steepest piece.
    moved = int(np.count_nonzero(wrong.direction))
    irregular = max(beyond, low - min(seen)) > gap / 20
    near = gap <= beyond + width
    if moved == 1:
        missed = irregular and near and not slight
    else:
        missed = irregular or gap < width / 200
        missed = missed or (near and (moved > MAX_FLIPS or around.is_saddle()))
    return wrong.doubted(Doubt.KINKS) if missed else wrong
