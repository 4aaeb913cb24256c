"""How one comparison of a claimed slope with a measured one can come out."""

from dataclasses import dataclass, replace
from enum import Enum, StrEnum, auto
from typing import Self

from ...core.op import Array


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
