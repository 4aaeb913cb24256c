"""What a check hands back: a report if it passed, and an error if it did not."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from ..core.op import Array, Op
from .quotients.judge import Comparison, Verdict


class GradientError(AssertionError):
    """A gradient is wrong, or could not be checked at all. The message says why.

    Its parts are also attributes, each None where it does not apply.
    """

    __module__ = "tinygrad_edu.testing"  # as tracebacks should name it

    inputs: tuple[Any, ...] | None = None  # the arguments at which it is wrong
    upstream: Array = None  # the gradient that was given to the output
    order: int | None = None  # which derivative is wrong
    input: str | None = None  # the name of the input whose gradient is wrong
    index: tuple[int, ...] | None = None  # and the element
    claimed: float | None = None  # what the rule gives
    measured: float | None = None  # what difference quotients give
    allowed: tuple[float, float] | None = None  # at a kink, the range of right slopes
    op: Op | None = None  # the op whose rule is at fault
    hint: str | None = None
    reproduction: str | None = None  # Python source that fails in the same way


@dataclass
class Tally:
    """The comparisons for one input, at one order."""

    agreed: int = 0
    kinks: int = 0  # comparisons at a kink, where the gradient is a valid subgradient
    doubts: Counter[str] = field(default_factory=Counter)
    worst: float = 0.0
    sampled: bool = False  # whether it was checked along random directions

    def add(self, comparison: Comparison) -> None:
        if comparison.doubt is not None:
            self.doubts[comparison.doubt.value] += 1
        elif comparison.verdict is Verdict.SUBGRADIENT:
            self.kinks += 1
        else:
            self.agreed += 1
            size = max(abs(comparison.claimed), abs(comparison.measured))
            difference = abs(comparison.claimed - comparison.measured)
            if size > 100 * comparison.error:  # else both are zero, as far as one can tell
                self.worst = max(self.worst, difference / size)


@dataclass(repr=False)
class Report:
    """The outcome of a check that passed. Print it to see what was compared."""

    name: str
    tallies: dict[tuple[int, str], Tally] = field(default_factory=dict)  # by order and input
    examples: int = 0  # how many points were tried
    skipped: int = 0  # those at which the function has no finite value
    seed: int | None = None
    notes: list[str] = field(default_factory=list)
    passed = True  # a check that fails raises instead

    @property
    def compared(self) -> int:
        """How many slopes were compared and found right, those at kinks included."""
        return sum(tally.agreed + tally.kinks for tally in self.tallies.values())

    @property
    def kinks(self) -> int:
        """How many of those lay at a kink."""
        return sum(tally.kinks for tally in self.tallies.values())

    @property
    def inconclusive(self) -> int:
        """How many slopes could be neither confirmed nor refuted."""
        return self.doubts().total()

    @property
    def max_error(self) -> float:
        """The largest relative difference between a gradient and its quotient."""
        return max((tally.worst for tally in self.tallies.values()), default=0.0)

    def doubts(self) -> Counter[str]:
        """The inconclusive comparisons, by their reason."""
        return sum((tally.doubts for tally in self.tallies.values()), Counter())

    def table(self) -> list[str]:
        rows = [("input", "agree  at kinks  inconclusive  largest difference")]
        for (order, name), tally in sorted(self.tallies.items(), key=lambda item: item[0][0]):
            label = name + "*" * tally.sampled + (f" (order {order})" if order > 1 else "")
            worst = f"{tally.worst:.0e}" if tally.worst else "0" if tally.agreed else "-"
            doubts = tally.doubts.total()
            rows.append((label, f"{tally.agreed:5}{tally.kinks:10}{doubts:14}{worst:>20}"))
        width = max(len(label) for label, _ in rows)
        return [f"{label:<{width}}  {counts}" for label, counts in rows]

    def __repr__(self) -> str:
        checked = self.examples - self.skipped
        where = "" if self.seed is None else f" at {checked} inputs (seed {self.seed})"
        lines = [f"The gradient of {self.name} passed{where}.", *self.table()]
        if any(tally.sampled for tally in self.tallies.values()):
            lines.append("* checked along random directions")
        lines += [f"{n} inconclusive: {why}" for why, n in self.doubts().most_common()]
        if self.skipped:
            lines.append(f"{self.skipped} inputs skipped: the function is not finite there")
        return "\n".join(lines + self.notes)
