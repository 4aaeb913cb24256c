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
    _slope: Any = None  # a wrong slope, to be put into words once the input has been shrunk

    def __init__(self, message: str = "", **parts: Any) -> None:
        super().__init__(message)
        vars(self).update(parts)


class Report:
    """The outcome of a check that passed. Print it to see what was compared.

    `compared` counts the slopes that were found right, and `kinks` those of them at a kink.
    `inconclusive` counts the others. `max_error` is the largest relative difference.
    """

    passed = True  # a check that fails raises instead

    def __init__(self, name: str, seed: int | None = None, examples: int = 1) -> None:
        self.name, self.seed = name, seed
        self.compared = self.kinks = self.inconclusive = 0
        self.max_error = 0.0
        self.examples = examples  # how many points were tried
        self.skipped = 0  # those at which the function has no finite value
        self.held: list[str] = []  # the inputs that were held constant
        self.tallies: dict[Row, Counter[Verdict]] = defaultdict(Counter)
        self.worst: dict[Row, float] = defaultdict(float)  # `max_error`, for each row
        self.sampled: set[Row] = set()  # the rows that were checked along random directions

    def add(self, row: Row, found: Comparison) -> None:
        self.tallies[row][found.verdict] += 1
        self.compared += found.verdict not in DOUBTS
        self.inconclusive += found.verdict in DOUBTS
        self.kinks += found.verdict is Verdict.SUBGRADIENT
        if np.count_nonzero(found.direction) > 1:
            self.sampled.add(row)
        size = max(abs(found.claimed), abs(found.measured))
        if found.verdict is Verdict.AGREES and size > 100 * found.error:  # else both are zero
            self.worst[row] = max(self.worst[row], abs(found.claimed - found.measured) / size)
            self.max_error = max(self.max_error, self.worst[row])

    def notes(self) -> list[str]:
        """What was not compared, and why."""
        counts = sum(self.tallies.values(), Counter()).most_common()
        lines = [f"{n} inconclusive: {why}" for why, n in counts if why in DOUBTS]
        if self.skipped:
            lines.append(f"{self.skipped} inputs skipped: the function is not finite there")
        return [*lines, f"Held constant: {', '.join(self.held)}"] if self.held else lines

    def require_comparisons(self, order: int) -> None:
        """Fail a check that compared nothing at some order, or only zeros for a noisy input."""
        done = {n for (n, _), tally in self.tallies.items() if tally.keys() - DOUBTS}
        missing = [derivative(n) for n in range(1, order + 1) if n not in done]
        for (n, name), tally in self.tallies.items():
            if tally[Verdict.COARSE] and (n, name) not in self.worst:
                missing.append(f"{derivative(n)} of {name}")
        if missing:
            start = f"The check of {self.name} is inconclusive"
            cure = ["Give it a domain."] if self.skipped else []
            lines = [f"{start}: no {missing[0]} could be compared.", *self.notes(), *cure]
            raise GradientError("\n".join(lines))

    def __repr__(self) -> str:
        checked = self.examples - self.skipped
        where = "" if self.seed is None else f" at {checked} inputs (seed {self.seed})"
        rows = [("input", "agree  at kinks  inconclusive  largest difference")]
        for row in sorted(self.tallies, key=lambda row: row[0]):
            (order, name), tally = row, self.tallies[row]
            label = name + "*" * (row in self.sampled) + f" (order {order})" * (order > 1)
            agree, kinks = tally[Verdict.AGREES], tally[Verdict.SUBGRADIENT]
            worst = f"{self.worst[row]:.0e}" if self.worst[row] else "0" if agree else "-"
            doubts = tally.total() - agree - kinks
            rows.append((label, f"{agree:5}{kinks:10}{doubts:14}{worst:>20}"))
        width = max(len(label) for label, _ in rows)
        lines = [f"{label:<{width}}  {counts}" for label, counts in rows]
        lines += ["* checked along random directions"] if self.sampled else []
        return "\n".join([f"The gradient of {self.name} passed{where}.", *lines, *self.notes()])


def derivative(order: int) -> str:
    return {1: "gradient", 2: "second derivative"}.get(order, f"derivative of order {order}")
