"""Data from pandas, which is never imported here."""

import sys
from functools import cache, wraps
from typing import Any

import numpy as np

from ..core.op import Array
from ..core.variable import Variable


def from_table(cells: Array, columns: Any) -> Array:
    """Convert pandas data that mixes types, such as booleans and floats."""
    array = np.array(cells.tolist())
    if array.dtype.kind not in "fiub":
        for (row, column), cell in np.ndenumerate(cells.reshape(len(cells), -1)):
            if not isinstance(cell, int | float | np.number | np.bool_):
                raise TypeError(
                    f"Column {columns[column]!r} holds {cell!r} in row {row}, which is no "
                    "number. Encode text (pd.get_dummies), and fill in missing values."
                )
    return array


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
