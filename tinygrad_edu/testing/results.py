"""What a check hands back: a report if it passed, and an error if it did not."""

from collections import Counter, defaultdict
from typing import Any

import numpy as np

from ..core.op import Array, Op
from .quotients.judge import DOUBTS, Comparison, Verdict

Row = tuple[int, str]  # the order of a derivative, and the name of an input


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

    def __init__(self, message: str = "", **parts: Any) -> None:
        super().__init__(message)
        vars(self).update(parts)


class Report:
    """The outcome of a check that passed. Print it to see what was compared."""

    passed = True  # a check that fails raises instead

    def __init__(self, name: str, seed: int | None = None) -> None:
        self.name, self.seed = name, seed
        self.examples = 0  # how many points were tried
        self.skipped = 0  # those at which the function has no finite value
        self.tallies: dict[Row, Counter[Verdict]] = defaultdict(Counter)
        self.worst: dict[Row, float] = {}  # the largest relative differences
        self.sampled: set[Row] = set()  # those that were checked along random directions
        self.held: list[str] = []  # the inputs that were held constant

    def add(self, order: int, name: str, found: Comparison) -> None:
        row, size = (order, name), max(abs(found.claimed), abs(found.measured))
        self.tallies[row][found.verdict] += 1
        if np.count_nonzero(found.direction) > 1:
            self.sampled.add(row)
        if found.verdict is Verdict.AGREES and size > 100 * found.error:  # else both are zero
            difference = abs(found.claimed - found.measured) / size
            self.worst[row] = max(self.worst.get(row, 0.0), difference)

    def count(self, *verdicts: Verdict) -> int:
        return sum(tally[verdict] for tally in self.tallies.values() for verdict in verdicts)

    @property
    def compared(self) -> int:
        """How many slopes were compared and found right, those at kinks included."""
        return self.count(Verdict.AGREES, Verdict.SUBGRADIENT)

    @property
    def kinks(self) -> int:
        """How many of those lay at a kink."""
        return self.count(Verdict.SUBGRADIENT)

    @property
    def inconclusive(self) -> int:
        """How many slopes could be neither confirmed nor refuted."""
        return self.count(*DOUBTS)

    @property
    def max_error(self) -> float:
        """The largest relative difference between a gradient and its quotient."""
        return max(self.worst.values(), default=0.0)

    def doubts(self) -> Counter[str]:
        """The inconclusive comparisons, by their reason."""
        return +Counter({doubt.value: self.count(doubt) for doubt in DOUBTS})

    def gaps(self) -> list[str]:
        """What could not be compared, in words."""
        lines = [f"{n} inconclusive: {why}" for why, n in self.doubts().most_common()]
        skipped = f"{self.skipped} inputs skipped: the function is not finite there"
        return [*lines, skipped] if self.skipped else lines

    def require_comparisons(self, order: int) -> None:
        """Fail a check that has, at some order, compared nothing."""
        done = {n for (n, _), tally in self.tallies.items() if tally.keys() - DOUBTS}
        if missing := set(range(1, order + 1)) - done:
            what = "gradient" if 1 in missing else f"derivative of order {min(missing)}"
            start = f"The check of {self.name} is inconclusive: no {what} could be compared."
            cure = ["Give it a domain."] if self.skipped else []
            raise GradientError("\n".join([start, *self.gaps(), *cure]))

    def __repr__(self) -> str:
        rows = [("input", "agree  at kinks  inconclusive  largest difference")]
        for row in sorted(self.tallies, key=lambda row: row[0]):
            (order, name), tally = row, self.tallies[row]
            label = name + "*" * (row in self.sampled) + f" (order {order})" * (order > 1)
            agree, kinks = tally[Verdict.AGREES], tally[Verdict.SUBGRADIENT]
            worst = f"{self.worst[row]:.0e}" if self.worst.get(row) else "0" if agree else "-"
            doubts = tally.total() - agree - kinks
            rows.append((label, f"{agree:5}{kinks:10}{doubts:14}{worst:>20}"))
        width = max(len(label) for label, _ in rows)
        checked = self.examples - self.skipped
        where = "" if self.seed is None else f" at {checked} inputs (seed {self.seed})"
        lines = [f"The gradient of {self.name} passed{where}."]
        lines += [f"{label:<{width}}  {counts}" for label, counts in rows]
        lines += ["* checked along random directions"] if self.sampled else []
        held = [f"Held constant: {', '.join(self.held)}"] if self.held else []
        return "\n".join(lines + self.gaps() + held)
