"""Data from pandas, which is never imported here."""

import re
import sys
from functools import cache, wraps
from numbers import Real
from typing import Any

import numpy as np

from ..core.op import Array
from ..core.variable import Variable

NUMERAL = re.compile(r"[-+.\deE ]*\d")


def from_table(cells: Array, columns: Any) -> Array:
    """Convert pandas data that mixes types, such as booleans and floats."""
    from decimal import Decimal  # as databases give; its import is slow

    number = Real | Decimal | np.bool_
    if all(issubclass(kind, number) for kind in set(map(type, cells.flat))):
        array = np.array(cells.tolist())
        return array.astype(float) if array.dtype == object else array
    table = np.ndenumerate(cells.reshape(len(cells), -1))
    others = [(place, cell) for place, cell in table if not isinstance(cell, number)]
    # One "?" makes a whole column of a CSV file text. Name it, and not a "3" above it.
    (row, column), cell = min(others, key=lambda other: bool(NUMERAL.fullmatch(str(other[1]))))
    raise TypeError(
        f"Column {columns[column]!r} holds {cell!r} in row {row}, which is no number. "
        "Encode text (pd.get_dummies), and fill in missing values."
    )


def allow_products_with_pandas() -> None:
    """Make `DataFrame @ tensor` work, if pandas is in use.

    pandas leaves all other operators to a tensor (see `__pandas_priority__`), but not this one.
    Its method is wrapped once. Nothing changes unless the other side is a tracked tensor.
    """
    for name in ("DataFrame", "Series") if "pandas" in sys.modules else ():
        if kind := getattr(sys.modules["pandas"], name, None):
            leave_product_to_tensors(kind)


@cache
def leave_product_to_tensors(kind: Any) -> None:
    product = kind.__matmul__

    @wraps(product)
    def deferring(table: Any, other: Any) -> Any:
        is_tracked = isinstance(other, Variable) and other.node.tracked
        return NotImplemented if is_tracked else product(table, other)

    kind.__matmul__ = deferring
