"""Numbers, sums and tables, as they are written on paper."""

import math
from fractions import Fraction
from functools import partial

import numpy as np

from ...console import printable
from ...plot.style import weighted_sum
from ...tensor.values import Array
from ..text import aligned


def number(x: float) -> str:
    """A short decimal such as 0.3, a simple fraction such as 22/3, or else x rounded."""
    short = f"{x + 0.0:.7g}"  # adding 0 turns -0.0 into 0.0
    if not math.isfinite(x) or math.isclose(float(short), x, rel_tol=1e-11):
        return short
    fraction = Fraction(float(x)).limit_denominator(500)
    if abs(fraction.numerator) < 10_000 and abs(fraction - x) < 1e-10 * min(1, abs(x)):
        return str(fraction)
    return f"{x:.0f}" if 1000 <= abs(x) < 1e15 else f"{x:#.4g}"


def show(x: Array) -> str:
    """A number, or a vector such as "(1, -1/3)". A long vector ends in dots."""
    if not np.ndim(x):
        return number(x)
    return f"({', '.join(map(number, x[:20]))}{', ...' * (len(x) > 20)})"


added = partial(weighted_sum, write=number, times="·", minus="-")  # such as -x1 + 2/3·x3 - 1


def table(rows: list[list[str]]) -> str:
    """Symbols are spelled for the output before columns are lined up, as that widens them."""
    return "\n".join(aligned([list(map(printable, row)) for row in rows]))


def tidy(values: Array, size: Array) -> Array:
    """Set to 0 what is only the rounding error of a sum of terms of this size."""
    return np.where(np.abs(values) <= 1e-12 * size, 0, values)
