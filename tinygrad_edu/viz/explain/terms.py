"""A calculation as a row of terms, with enough digits to redo it. As text, and as HTML."""

import html
from collections.abc import Callable
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from ...tensor.values import Array
from ..draw.labels import minus, table
from ..text import aligned, grid, is_small, lines, visible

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
    is_float = hasattr(x, "dtype") and x.dtype.kind == "f"
    return np.strings.mod(f"%.{digits}g", x).astype(x.dtype) if is_float else x


def as_lines(terms: str | list[Term]) -> list[str]:
    """A sentence, or terms side by side. Summaries of large tensors go one below the other."""
    if isinstance(terms, str):
        return [terms]
    if not all(is_small(np.shape(term.value)) for term in terms):
        blocks = (lines(t.value, t.digits, f"  {t.sign:1} {t.role} {t.name}: ") for t in terms)
        return [line for block in blocks for line in block]
    columns = []
    for sign, role, name, value, digits in terms:
        columns += [["", "", sign], [role, name, *lines(value, digits)]]
    return aligned(list(zip_longest(*columns, fillvalue="")), str.ljust)


def as_html(terms: str | list[Term], style: str = "") -> str:
    """A sentence, letter for letter, or terms side by side."""
    if isinstance(terms, str):
        return f'<p class="{style}">{html.escape(visible(terms))}</p>'
    parts = []
    for sign, role, name, value, digits in terms:
        rows, captions = grid(value, digits)
        width, name = len(rows[0]), name + f"  {np.shape(value)}" * bool(captions)
        # A wide matrix is cut into blocks of columns, which can wrap.
        fitting = max(1, WIDEST_BLOCK // max(len(x) + 1 for row in rows for x in row))
        numbers = [f'<th class="column">col {j}</th>' for j in range(width) if width > fitting]
        cells = [[f"<th>{caption}</th>" for caption in captions] or numbers]
        cells += [[f"<td>{minus(x)}</td>" for x in row] for row in rows]
        starts, kind = range(0, width, fitting), "matrix" if np.ndim(value) else "scalar"
        tables = "".join(table("".join(row[j : j + fitting]) for row in cells) for j in starts)
        head = f'{as_html(role, "role")}{as_html(name, "name")}<span class="sign">{sign}</span>'
        parts.append(f'<div class="term">{head}<div class="{kind}">{tables}</div></div>')
    return f'<div class="calculation">{"".join(parts)}</div>' if parts else ""
