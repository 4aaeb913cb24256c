"""A small array library whose functions compute nothing, and list the work for the loops."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from ...core.ops import QUOTIENT, TIMES
from .values import BOOL, FLOAT64, Formula, Shape, Store, Unsupported, View, empty, memory_order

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
    np.isinf: ("abs({0}) == np.inf", "f"),
    np.isfinite: ("abs({0}) < np.inf", "f"),
    np.where: ("select({0}, {1}, {2})", "fb"),
    np.power: ("{0} ** {1}", "f"),
    TIMES.forward: ("times({0}, {1})", "f"),
    QUOTIENT.forward: ("quotient{bits}({0}, {1})", "f"),  # {bits} is the dtype's width
    **dict.fromkeys([np.bitwise_and, np.logical_and], ("{0} & {1}", "b")),
    **dict.fromkeys([np.bitwise_or, np.logical_or], ("{0} | {1}", "b")),
    **dict.fromkeys([np.invert, np.logical_not], ("not {0}", "b")),
}
POLYNOMIALS = (np.exp, np.log, np.log1p, np.tanh)  # see `elementary`
# A loop calls these for one element at a time. On more elements than this, NumPy is faster.
NOT_VECTORIZED: dict[Any, int] = {np.power: 4096, np.sin: 200, np.cos: 200}
FORMULAS |= {f: (f.__name__ + "{bits}({0})", "f") for f in POLYNOMIALS}
for ufunc in (np.sqrt, np.absolute, np.sign, np.reciprocal, np.sin, np.cos):
    FORMULAS[ufunc] = f"np.{ufunc.__name__}({{0}})", "f"

LONGEST, MOST_READS = 80, 10  # a formula that costs more, or reads more arrays, is stored
LONG_SUM = 1024  # a sum of more terms is taken in float64
TINY_PRODUCT = 256  # up to this many multiplications, a plain loop is the fastest
SMALL_MATRIX = 2**16


def cast(value: Any, dtype: Any) -> Any:
    """`value` as an array or a scalar of `dtype`."""
    if isinstance(value, int | float | np.number | np.bool_):
        with np.errstate(all="ignore"):
            return dtype.type(value)
    if not isinstance(value, View | Formula) or value.dtype.kind + dtype.kind in ("fi", "fu"):
        raise Unsupported  # what NaN becomes as an integer is up to the processor
    text = "{0} != 0" if dtype == BOOL else f"np.{dtype}({{0}})"
    cast = Formula(text, (value,), value.shape, dtype, getattr(value, "cost", 0) + 1)
    return value if value.dtype == dtype else cast


class Builder:
    """Collects the work. Its functions take views, formulas and NumPy scalars."""

    def __init__(self) -> None:
        self.work: list[Store] = []
        self.copies: dict[View, View] = {}

    def write(self, out: View, value: Any, adds: bool = False) -> View:
        """`out[...] = value`, or `out += value`."""
        value = cast(value, out.dtype)
        if len(value.shape) > len(out.shape):  # NumPy allows spare axes of length 1
            raise Unsupported
        self.work.append(Store(out, value, out.order, adds=adds))
        return out

    def copy(self, value: Any, order: Shape = ()) -> View:
        """`value` in new memory."""
        return self.write(empty(value.shape, value.dtype, order), value)

    def stored(self, value: Any) -> View:
        """`value` in memory."""
        return value if isinstance(value, View) else self.copy(value, memory_order(value))

    def map(self, function: Any, *operands: Any, dtype: Any = None) -> Any:
        """An elementwise function. Its operands have the dtypes that it computes in."""
        (text, kinds), inner = FORMULAS[function], operands[-1].dtype
        shape = np.broadcast_shapes(*(operand.shape for operand in operands))
        if inner.kind not in kinds or math.prod(shape) > NOT_VECTORIZED.get(function, math.inf):
            raise Unsupported
        text = text.replace("{bits}", str(8 * inner.itemsize))
        whole = Formula(text, operands, shape, inner if dtype is None else dtype, 0)
        operands = tuple(self.stored(x) if is_repeated(x, whole) else x for x in operands)
        cost = 20 if function in POLYNOMIALS or function in NOT_VECTORIZED else 1
        cost += sum(getattr(x, "cost", 0) for x in operands)
        whole = replace(whole, operands=operands, cost=cost)
        return self.stored(whole) if cost > LONGEST or len(whole.views) > MOST_READS else whole

    def reduce(self, ufunc: Any, value: Any, axes: Shape) -> Any:
        """`ufunc.reduce(value, axes, keepdims=True)`."""
        dtype, order = value.dtype, memory_order(value)
        if dtype.kind not in FORMULAS[ufunc][1]:
            raise Unsupported
        if ufunc is np.add and math.prod(value.shape[i] for i in axes) > LONG_SUM:
            value = cast(value, FLOAT64) if dtype.kind == "f" else value
        kept = tuple(1 if i in axes else n for i, n in enumerate(value.shape))
        out = empty(kept, value.dtype, order)
        self.work.append(Store(out.stretched(value.shape), value, order, ufunc))
        return cast(out, dtype)

    def scatter(self, whole: View, part: View, value: Any, repeats: bool) -> View:
        """Fill `whole` with zeros, and add `value` to its `part`, which may repeat elements."""
        if repeats or math.prod(part.shape) < whole.buffer.size:
            self.write(whole, 0)
        self.write(part, value, adds=repeats)
        return whole

    def contract(self, subscripts: str, a: View, b: View) -> View:
        """`np.einsum(subscripts, a, b)`. The last axis of the result is innermost in memory."""
        left, right, result = subscripts.replace("->", ",").split(",")
        if a.dtype != b.dtype or a.dtype.kind != "f":
            raise Unsupported
        if result and result[-1] not in right:
            a, b, left, right = b, a, right, left
        sizes = dict(sorted(zip(left + right, a.shape + b.shape, strict=True)))
        summed = "".join(dict.fromkeys(c for c in left + right if c not in result))
        letters = result[:-1] + summed + result[-1:]
        shape = tuple(sizes[c] for c in letters)
        inner = tuple(i for i, c in enumerate(letters) if c in summed)

        def spread(view: View, term: str) -> View:
            pairs = list(zip(term, view.strides, strict=True))
            strides = tuple(sum(s for letter, s in pairs if letter == c) for c in letters)
            return replace(view, shape=shape, strides=strides)

        x, y = spread(a, left), spread(b, right)
        terms, kept = self.map(np.multiply, x, y), [sizes[c] for c in result]
        has_rows = any(n > 1 and not s for n, s in zip(shape, y.strides, strict=True))
        if math.prod(kept) == math.prod(shape):  # an outer product
            return self.stored(terms).seen(np.squeeze, inner)
        has_columns = y.strides[-1] and not x.strides[-1]
        if math.prod(shape) <= TINY_PRODUCT or not has_rows or not has_columns:
            return self.stored(self.reduce(np.add, terms, inner)).seen(np.squeeze, inner)
        if y.strides[-1] != 1 and math.prod(b.shape) <= SMALL_MATRIX:
            # The kernel is slower on x @ W.T, and a loop over time needs this copy only once.
            order = sorted(b.order, key=lambda axis: right[axis] == result[-1])
            self.copies[b] = self.copies.get(b) or self.copy(b, tuple(order))
            terms = self.map(np.multiply, x, spread(self.copies[b], right))
        is_inside = lambda i: i == len(result) - 1 or not y.strides[letters.index(result[i])]
        out = empty(tuple(kept), a.dtype, tuple(sorted(range(len(result)), key=is_inside)))
        self.work.append(Store(spread(out, result), terms, (), np.add, is_product=True))
        return out


def is_repeated(part: Any, whole: Formula) -> bool:
    """Whether a loop over `whole` would compute the formula `part` again in each row."""
    if not isinstance(part, Formula) or math.prod(part.shape) == math.prod(whole.shape):
        return False
    innermost = memory_order(whole)[-1]
    return any(view.stretched(whole.shape).strides[innermost] for view in part.views)
