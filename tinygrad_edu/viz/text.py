"""Numbers and names as text: a small tensor in full, and a large one as a summary."""

import math
import re

import numpy as np

from ..paper import aligned
from ..tensor.values import Array

LONGEST_SIDE, MOST_ELEMENTS = 8, 36  # of a tensor that is shown in full

# The rows of cells that show a tensor. A summary is one row, with a caption for each cell.
Grid = tuple[list[list[str]], list[str]]


def number(x: float, digits: int = 3, padded: bool = False) -> str:
    """`x` to so many significant digits. Only zero prints as 0, and only 1 as a bare 1.

    >>> [number(x) for x in (0.5, 0.99999, -1e-9, 1234.56, np.nan)]
    ['0.5', '1.00', '-1e-9', '1235', 'NaN']
    """
    x = float(x)
    if x == 0 or not math.isfinite(x):
        return "0" if x == 0 else str(x).replace("nan", "NaN")
    text = f"{x:.{digits}g}"
    if padded or not math.isclose(float(text), x, rel_tol=1e-15):
        text = f"{x:#.{digits}g}"
    mantissa, _, exponent = text.partition("e")
    if exponent and 0 < int(exponent) < 6:
        return f"{x:.0f}"
    return mantissa.rstrip(".") + (f"e{int(exponent)}" if exponent else "")


def rms(value: Array) -> float:
    """The root mean square: the size of a typical element. It does not overflow on the way."""
    value = np.asarray(value, np.float64)
    top = float(np.abs(value).max(initial=0))
    return top * math.sqrt(np.mean((value / top) ** 2)) if 0 < top < math.inf else top


def is_small(shape: tuple[int, ...], side: int = LONGEST_SIDE) -> bool:
    """Whether a tensor of this shape is shown in full."""
    rows, columns = math.prod(shape[:-1]), math.prod(shape[-1:])
    return max(rows, columns) <= side and 0 < rows * columns <= MOST_ELEMENTS


def grid(value: Array, digits: int) -> Grid:
    """The cells for `value`. The matrices of a stack stand one below the other."""
    value = np.atleast_1d(value)
    if not is_small(value.shape):
        return summary(value, digits)
    matrix = value.reshape(-1, value.shape[-1]).astype(np.float64)
    padded = value.size > 1 and bool(np.any(matrix > np.floor(matrix)))
    return [[number(x, near_one(x, digits), padded) for x in row] for row in matrix], []


def near_one(x: float, digits: int) -> int:
    """Up to three more digits, if `x` would round to 1: the slope of tanh depends on them."""
    enough = (n for n in range(digits, digits + 4) if float(f"{abs(x):.{n}g}") != 1)
    return next(enough, digits)


def summary(value: Array, digits: int) -> Grid:
    """Statistics of the finite elements, and a count of the others."""
    finite = value[np.isfinite(value)].astype(np.float64, copy=False)
    cells = dict.fromkeys(["mean", "std", "min", "max"], "none")
    if finite.size:
        low, high, mean = finite.min(), finite.max(), np.sum(finite / finite.size)
        figures = [mean, rms(finite - mean), low, high] if low < high else [low, 0, low, low]
        cells = {caption: number(x, digits) for caption, x in zip(cells, figures, strict=True)}
        if abs(mean) < 1e-14 * max(-low, high):  # rounding, where the elements cancel
            cells["mean"] = "≈ 0"
    if finite.size < value.size:
        counts = {"NaN": np.isnan(value).sum(), "inf": np.isinf(value).sum()}
        cells["other"] = ", ".join(f"{n:,} {kind}" for kind, n in counts.items() if n)
    return [list(cells.values())], list(cells)


def lines(value: Array, digits: int, label: str = "") -> list[str]:
    """`value` as lines of plain text, to the right of `label`."""
    rows, captions = grid(value, digits)
    if captions:
        parts = (f"{caption} {cell}" for caption, cell in zip(captions, rows[0], strict=True))
        return [f"{label}{np.shape(value)}: {', '.join(parts)}"]
    first, *others = [f"[{line}]" for line in aligned(rows)] if np.ndim(value) else rows[0]
    return [label + first, *(" " * len(label) + line for line in others)]


def counted(n: int, noun: str) -> str:
    """Such as "1 op" and "5,000 ops"."""
    return f"1 {noun}" if n == 1 else f"{n:,} {noun}s"


def span(value: Array) -> str:
    """Such as "runs from -1 to 2"."""
    return f"runs from {number(value.min())} to {number(value.max())}"


def listing(names: list[str], most: int = 6) -> str:
    """The first few of `names`."""
    first = ", ".join(names[:most])
    return f"{first} and {len(names) - most:,} more" if len(names) > most else first


def visible(text: str) -> str:
    """`text`, with escape codes for the characters that XML or a terminal cannot show."""
    unprintable = r"[\x00-\t\v-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]"
    return re.sub(unprintable, lambda found: ascii(found[0])[1:-1], text)
