"""Numbers, vectors, sums and tables, as they are written on paper."""

import math
from fractions import Fraction
from typing import Any

import numpy as np

LONGEST_VECTOR = 20  # a longer one ends in dots


def show(x: Any) -> str:
    """A short decimal, a simple fraction, or else `x` rounded. A vector gets brackets.

    >>> show([0.1 + 0.2, 22 / 3, 2**0.5])
    '(0.3, 22/3, 1.414)'
    """
    if np.ndim(x):
        entries = ", ".join(map(show, x[:LONGEST_VECTOR]))
        return f"({entries}, ...)" if len(x) > LONGEST_VECTOR else f"({entries})"
    short = f"{x + 0.0:.7g}"  # adding 0 turns -0.0 into 0.0
    if not math.isfinite(x) or math.isclose(float(short), x, rel_tol=1e-11):
        return short
    fraction = Fraction(float(x)).limit_denominator(500)
    if abs(fraction.numerator) < 10_000 and abs(fraction - x) < 1e-10 * min(1, abs(x)):
        return str(fraction)
    return f"{x:.0f}" if 1000 <= abs(x) < 1e15 else f"{x:#.4g}"


def added(terms: Any, write: Any = show, times: str = "·") -> str:
    """Such as `2·x - y + 1`, from pairs of a factor and a name. A constant has the name ""."""
    text = ""
    for factor, name in terms:
        if factor:
            size, sign = write(abs(factor)), "-" if factor < 0 else "+"
            parts = [name] if name and size == "1" else [size, name]
            text += f" {sign} {times.join(filter(None, parts))}"
    return "-" + text[3:] if text.startswith(" -") else text[3:] or "0"


def aligned(rows: Any, pad: Any = str.rjust) -> list[str]:
    """The lines of a table. `pad` brings each cell to the width of its column."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(pad, row, widths)).rstrip() for row in rows]
