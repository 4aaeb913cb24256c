"""The ways in which the same values can lie in memory. A rule must be right for each."""

import ast
import re
from typing import Any

import numpy as np

from ...core.op import Array
from ...expressions import nested

# How to write each layout, for an array written as {0}.
LAYOUTS = {
    "row-major": "{0}",
    "column-major": "np.asfortranarray({0})",
    "strided": "np.repeat({0}, 2, axis=-1)[..., ::2]",
}


def lay_out(x: Array, layout: str) -> Array:
    """A float64 copy of `x` in the given layout."""
    x = np.array(x, np.float64, order="F" if layout == "column-major" else "C")
    return np.repeat(x, 2, axis=-1)[..., ::2] if x.ndim and layout == "strided" else x


def layout_of(x: Array) -> str:
    """The layout that is most like that of `x`."""
    if x.flags.c_contiguous:
        return "row-major"
    return "column-major" if x.flags.f_contiguous else "strided"


def duplicate(x: Array) -> Array:
    """A float64 copy of `x` that is laid out as `x` is."""
    return lay_out(x, layout_of(np.asarray(x)))


def source(x: Any) -> str:
    """Python source for constants and arrays, with their exact values and their layouts."""
    return ast.unparse(nested(x, atom))


def atom(x: Any) -> ast.expr:
    if isinstance(x, type) and issubclass(x, np.generic):
        return ast.Name(f"np.{x.__name__}")
    if not isinstance(x, np.ndarray):
        return ast.Name(repr(x))
    text = re.sub(r"\b(nan|inf)\b", r"np.\1", repr(x.tolist()))
    return ast.Name(LAYOUTS[layout_of(x)].format(f"np.array({text})"))
