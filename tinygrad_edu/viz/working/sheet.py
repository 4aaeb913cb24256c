"""A sheet of headings, sentences and tables, as text or HTML, with numbers as on paper."""

import html
import math
import os
import textwrap
from collections.abc import Callable
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ...console import printable
from ...plot.style import weighted_sum
from ...tensor.values import Array
from ..draw.picture import ending_of

Block = str | list[list[str]]  # a heading ("# ..."), a paragraph, or the rows of a table
ROUNDING = "Numbers that are not short decimals or simple fractions are rounded to 4 digits."
INDENTS: Any = {"initial_indent": "   ", "subsequent_indent": "       "}


class Working:
    """The calculation of a fitted model. Print it, or let a notebook show it."""

    def __init__(self, blocks: list[Block]) -> None:
        self.blocks = [*blocks, f"\n{ROUNDING}"]

    def __repr__(self) -> str:
        return "\n".join(map(as_text, self.blocks)).strip()

    def _repr_html_(self) -> str:
        return f"<div style='overflow-x: auto'>{''.join(map(as_html, self.blocks))}</div>"

    def html(self) -> str:
        """The working as one page."""
        head = "<meta charset='utf-8'><meta name='viewport' content='width=device-width'>"
        body = f"<body style='font: 16px/1.4 sans-serif'>{self._repr_html_()}</body>"
        return f"<!DOCTYPE html><html lang='en'>{head}<title>Working</title>{body}</html>"

    def write(self, path: str | os.PathLike[str]) -> None:
        """Save the page as .html, or the text as .txt."""
        is_text = ending_of(path, (".html", ".htm", ".txt")) == ".txt"
        text = "".join(f"{as_text(block, str)}\n" for block in self.blocks).lstrip()
        Path(path).expanduser().write_text(text if is_text else self.html(), "utf-8")


def as_text(block: Block, spell: Callable[[str], str] = printable) -> str:
    """Symbols are spelled for the output before columns are lined up, as that widens them."""
    if isinstance(block, str):
        if block.startswith("# "):
            return f"\n{spell(block[2:])}"
        lines = spell(block).split("\n")
        return "\n".join(textwrap.fill(line, 96, **INDENTS) for line in lines)
    rows = [[spell(cell) for cell in row] for row in block]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(f"   {'  '.join(map(str.rjust, row, widths))}".rstrip() for row in rows)


def as_html(block: Block) -> str:
    if isinstance(block, str):
        tag = "h4" if block.startswith("# ") else "p"
        text = html.escape(block.removeprefix("# ").strip()).replace("\n", "<br>")
        return f"<{tag}>{text}</{tag}>"
    style = "padding: 2px 10px; text-align: right; white-space: nowrap; border: 1px solid #ccc"
    rows = (
        "".join(f"<{tag} style='{style}'>{html.escape(cell)}</{tag}>" for cell in row)
        for row, tag in zip(block, ["th"] + ["td"] * len(block), strict=False)
    )
    return f"<table style='border-collapse: collapse'><tr>{'</tr><tr>'.join(rows)}</tr></table>"


def number(x: float) -> str:
    """A short decimal or a simple fraction if x is one, and else x rounded.

    >>> [number(x) for x in (0.1 + 0.2, 22 / 3, 2**0.5, 1.00000002, 12345.678)]
    ['0.3', '22/3', '1.414', '1.000', '12346']
    """
    short = f"{x + 0.0:.7g}"  # adding 0 turns -0.0 into 0.0
    if not math.isfinite(x) or math.isclose(float(short), x, rel_tol=1e-11):
        return short
    fraction = Fraction(float(x)).limit_denominator(500)
    if abs(fraction.numerator) < 10_000 and abs(fraction - x) < 1e-10 * min(1, abs(x)):
        return str(fraction)
    return f"{x:.0f}" if 1000 <= abs(x) < 1e15 else f"{x:#.4g}"


def vector(values: Array, most: int = 10) -> str:
    """Such as "(1, -1/3)". A long vector ends in dots."""
    return f"({', '.join(map(number, values[:most]))}{', ...' * (len(values) > most)})"


added = partial(weighted_sum, write=number, times="·", minus="-")  # such as -x1 + 2/3·x3 - 1


def tidy(values: Array, size: Array) -> Array:
    """Set to 0 what is only the rounding error of a sum of terms of this size."""
    return np.where(np.abs(values) <= 1e-12 * size, 0, values)
