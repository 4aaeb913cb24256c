"""A calculation as a row of terms, with enough digits to redo it. As text, and as HTML."""

import html
from collections.abc import Callable
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from ...tensor.values import Array
from ..draw.labels import minus
from ..text import grid, is_small, lines, visible

MOST_DIGITS = 12
WIDEST_BLOCK = 36  # characters of a matrix that fit across a phone


class Term(NamedTuple):
    """A number or a matrix in a calculation, with the sign before it and two lines above."""

    sign: str
    role: str
    name: str
    value: Array
    digits: int


@np.errstate(all="ignore")
def enough_digits(function: Callable[..., Array], operands: Array, digits: int) -> int:
    """How many digits `operands` need, so that `function` of them is right to `digits`."""
    if not all(is_small(np.shape(x)) for x in operands):
        return digits
    exact = function(*operands)
    noise = 1e-12 * np.max(np.abs(exact), initial=0, where=np.isfinite(exact))
    for more in range(digits, MOST_DIGITS + 1):
        redone = function(*(rounded(x, more) for x in operands))
        if np.allclose(redone, exact, 5 * 0.1**digits, noise, equal_nan=True):
            return more
    return digits


def rounded(x: Array, digits: int) -> Array:
    """An array of floats as it is printed. Anything else stays as it is."""
    if not hasattr(x, "dtype") or x.dtype.kind != "f":
        return x
    return np.array([f"{e:.{digits}g}" for e in np.ravel(x)], x.dtype).reshape(x.shape)


def as_lines(terms: list[Term]) -> list[str]:
    """The terms side by side. Summaries of large tensors go one below the other."""
    if not all(is_small(np.shape(term.value)) for term in terms):
        rows = (
            labelled(f"  {t.sign or ' '} {t.role} {t.name}: ", t.value, t.digits) for t in terms
        )
        return "\n".join(rows).split("\n")
    columns = []
    for sign, role, name, value, digits in terms:
        columns += [["", "", sign], [role, name, *lines(value, digits)]]
    widths = [max(map(len, column)) for column in columns]
    side_by_side = zip_longest(*columns, fillvalue="")
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in side_by_side]


def labelled(label: str, value: Array, digits: int) -> str:
    """`value` behind `label`, with the rows of a matrix below one another."""
    return label + f"\n{' ' * len(label)}".join(lines(value, digits))


def paragraph(words: str, style: str = "") -> str:
    """`words` as HTML, letter for letter."""
    return f'<p class="{style}">{html.escape(visible(words))}</p>'


def as_html(terms: list[Term]) -> str:
    """The terms side by side. A wide matrix is cut into blocks of columns, which can wrap."""
    parts = []
    for sign, role, name, value, digits in terms:
        rows, captions = grid(value, digits)
        width, name = len(rows[0]), name + f"  {np.shape(value)}" * bool(captions)
        fitting = max(1, WIDEST_BLOCK // max(len(x) + 1 for row in rows for x in row))
        numbers = [f'<th class="column">col {j}</th>' for j in range(width) if width > fitting]
        cells = [[f"<th>{caption}</th>" for caption in captions] or numbers]
        cells += [[f"<td>{minus(x)}</td>" for x in row] for row in rows]
        blocks = (
            "".join(f"<tr>{''.join(row[j : j + fitting])}</tr>" for row in cells if row)
            for j in range(0, width, fitting)
        )
        tables = "".join(f"<table>{block}</table>" for block in blocks)
        parts.append(
            f'<div class="term">{paragraph(role, "role")}{paragraph(name, "name")}'
            f'<span class="sign">{sign}</span>'
            f'<div class="{"matrix" if np.ndim(value) else "scalar"}">{tables}</div></div>'
        )
    return f'<div class="calculation">{"".join(parts)}</div>' if parts else ""
