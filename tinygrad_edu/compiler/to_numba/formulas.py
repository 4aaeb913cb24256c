"""What the loops compute with: views and formulas.

A view is a NumPy array whose numbers do not matter yet. So NumPy itself works out where a slice
or a transpose lies in memory.
"""

import operator
from collections import Counter
from typing import Any

import numpy as np

from ...core.ops import QUOTIENT, TIMES

Shape = tuple[int, ...]
View = np.ndarray

COMPUTED = tuple(map(np.dtype, (bool, np.int64, np.float32, np.float64)))

# Where the rule "zero times anything is zero" of `core.ops` replaces the result.
ZERO_PRODUCT = "({0} * {1} != {0} * {1}) & (({0} == 0) | ({1} == 0))"
ZERO_QUOTIENT = "({0} == 0) | ((abs({1}) == np.inf) & ({0} == {0}))"

# One element of each elementwise function, with the kinds of dtype for which that is right.
FORMULAS: dict[Any, tuple[str, str]] = {
    np.add: ("{0} + {1}", "fi"),
    np.subtract: ("{0} - {1}", "fi"),
    np.multiply: ("{0} * {1}", "fi"),
    np.negative: ("-{0}", "fi"),
    np.square: ("{0} * {0}", "fi"),
    np.divide: ("{0} / {1}", "f"),
    np.maximum: ("select(({0} > {1}) | ({0} != {0}), {0}, {1})", "f"),  # NaN is passed on
    np.minimum: ("select(({0} < {1}) | ({0} != {0}), {0}, {1})", "f"),
    np.less: ("{0} < {1}", "fi"),
    np.less_equal: ("{0} <= {1}", "fi"),
    np.greater: ("{0} > {1}", "fi"),
    np.greater_equal: ("{0} >= {1}", "fi"),
    np.equal: ("{0} == {1}", "fib"),
    np.not_equal: ("{0} != {1}", "fib"),
    np.isnan: ("{0} != {0}", "f"),
    np.isfinite: ("abs({0}) < np.inf", "f"),
    np.where: ("select({0}, {1}, {2})", "fb"),
    operator.pow: ("{0} ** {1}", "f"),
    np.exp: ("exp{bits}({0})", "f"),  # {bits} is the dtype's width; see `elementary`
    np.tanh: ("tanh{bits}({0})", "f"),
    TIMES.forward: (f"select({ZERO_PRODUCT}, np.float{{bits}}(0), {{0}} * {{1}})", "f"),
    QUOTIENT.forward: (f"select({ZERO_QUOTIENT}, np.float{{bits}}(0), {{0}} / {{1}})", "f"),
    **dict.fromkeys([np.bitwise_and, np.logical_and], ("{0} & {1}", "b")),
    **dict.fromkeys([np.bitwise_or, np.logical_or], ("{0} | {1}", "b")),
    **dict.fromkeys([np.invert, np.logical_not], ("not {0}", "b")),
}
for ufunc in (np.sqrt, np.abs, np.sign, np.reciprocal, np.log, np.log1p, np.sin, np.cos):
    FORMULAS[ufunc] = f"np.{ufunc.__name__}({{0}})", "f"


class Unsupported(Exception):
    """The loops cannot do this step, or NumPy does it faster."""


class Formula:
    """An array that is not stored: each loop that reads an element computes it from `text`.

    The `operands` are views, formulas and NumPy scalars. `cost` counts multiplications.
    """

    def __init__(self, text: str, dtype: Any, *operands: Any, cost: int = 1) -> None:
        self.text, self.dtype, self.operands = text, np.dtype(dtype), operands
        self.shape = np.broadcast_shapes(*(operand.shape for operand in operands))
        self.ndim, self.size = len(self.shape), int(np.prod(self.shape))
        self.cost: int = cost + sum(getattr(operand, "cost", 0) for operand in operands)
        self.views = reads(*operands)
        self.stored: View | None = None  # set once a loop has written it to memory


class Picked(Formula):
    """Elements picked by index arrays. Its operands are a view, and how far each is moved."""


def reads(*values: Any) -> list[View]:
    """The views that some views, formulas and scalars take their elements from."""
    views = ([x] if isinstance(x, View) else getattr(x, "views", []) for x in values)
    return list({id(view): view for group in views for view in group}.values())


def strides_of(view: View, shape: Shape) -> Shape:
    """The strides in elements of `view`, broadcast to `shape`. They are 0 where it repeats."""
    own = [s // view.itemsize * (n > 1) for s, n in zip(view.strides, view.shape, strict=True)]
    return (0,) * (len(shape) - view.ndim) + tuple(own)


def memory_order(value: Any) -> Shape:
    """The axes, outermost first, as in most of the whole arrays that `value` reads."""
    every = (strides_of(view, value.shape) for view in reads(value) if view.size == value.size)
    whole = [strides for strides in every if strides.count(0) == value.shape.count(1)]
    orders = Counter(tuple(np.argsort(-np.abs(strides), stable=True)) for strides in whole)
    return orders.most_common(1)[0][0] if orders else tuple(range(value.ndim))


def cast(value: Any, dtype: Any) -> Any:
    """`value` as an array or a scalar of `dtype`."""
    dtype = np.dtype(dtype)
    if isinstance(value, int | float | np.number | np.bool_):
        with np.errstate(all="ignore"):
            return dtype.type(value)
    if value.dtype.kind + dtype.kind in ("fi", "fu"):
        raise Unsupported  # what NaN becomes as an integer is up to the processor
    text = "{0} != 0" if dtype.kind == "b" else f"np.{dtype}({{0}})"
    return value if value.dtype == dtype else Formula(text, dtype, value)
