"""A small array library whose functions compute nothing, and list the work for the loops."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ...core.ops import QUOTIENT, TIMES
from .values import (
    BOOL,
    FLOAT64,
    Formula,
    Product,
    Shape,
    Store,
    Unsupported,
    View,
    memory_order,
)

# One element of each elementwise function, with the kinds of dtype for which that is right.
# `{bits}` is the width of the dtype.
FORMULAS: dict[Any, tuple[str, str]] = {
    np.add: ("{0} + {1}", "fiu"),
    np.subtract: ("{0} - {1}", "fiu"),
    np.multiply: ("{0} * {1}", "fiu"),
    np.negative: ("-{0}", "fi"),
    np.square: ("{0} * {0}", "fiu"),
    np.divide: ("{0} / {1}", "f"),
    np.reciprocal: ("np.reciprocal({0})", "f"),
    np.absolute: ("abs({0})", "fi"),
    np.maximum: ("select(({0} > {1}) | ({0} != {0}), {0}, {1})", "fiub"),  # NaN is passed on
    np.minimum: ("select(({0} < {1}) | ({0} != {0}), {0}, {1})", "fiub"),
    np.less: ("{0} < {1}", "fiu"),
    np.less_equal: ("{0} <= {1}", "fiu"),
    np.greater: ("{0} > {1}", "fiu"),
    np.greater_equal: ("{0} >= {1}", "fiu"),
    np.equal: ("{0} == {1}", "fiub"),
    np.not_equal: ("{0} != {1}", "fiub"),
    np.isnan: ("{0} != {0}", "f"),
    np.isinf: ("abs({0}) == np.inf", "f"),
    np.isfinite: ("abs({0}) < np.inf", "f"),
    np.bitwise_and: ("{0} & {1}", "iub"),
    np.bitwise_or: ("{0} | {1}", "iub"),
    np.bitwise_xor: ("{0} ^ {1}", "iub"),
    np.logical_and: ("{0} & {1}", "b"),
    np.logical_or: ("{0} | {1}", "b"),
    np.logical_not: ("not {0}", "b"),
    np.invert: ("not {0}", "b"),
    np.where: ("select({0}, {1}, {2})", "fb"),
    TIMES.forward: ("times({0}, {1})", "f"),
    QUOTIENT.forward: ("quotient{bits}({0}, {1})", "f"),
    np.power: ("{0} ** {1}", "f"),
}
POLYNOMIALS = (np.exp, np.log, np.log1p, np.tanh)  # see `elementary`
# A loop calls these for one element at a time. On more elements than this, NumPy is faster.
NOT_VECTORIZED = {np.power: 4096, np.sin: 200, np.cos: 200, np.expm1: 200, np.arctan: 200}
FORMULAS |= {f: (f.__name__ + "{bits}({0})", "f") for f in POLYNOMIALS}
for ufunc in (np.sqrt, np.sign, np.floor, np.ceil, *NOT_VECTORIZED):
    FORMULAS.setdefault(ufunc, (f"np.{ufunc.__name__}({{0}})", "f"))
COSTS: dict[Any, int] = dict.fromkeys([*POLYNOMIALS, *NOT_VECTORIZED], 20) | {np.sqrt: 3}

CAST = "np.{}({{0}})"

LONGEST = 80  # a formula that costs more is stored
MOST_READS = 12  # and so is one that reads more arrays
LONG_SUM = 1024  # a sum of more terms is taken in float64
SMALL_COPY = 2**15
TINY_PRODUCT = 256  # up to this many multiplications, a plain loop is the fastest


def cast(value: Any, dtype: Any) -> Any:
    """`value` as an array or a scalar of `dtype`."""
    if isinstance(value, int | float | np.number | np.bool_):
        with np.errstate(all="ignore"):
            return dtype.type(value)
    if not isinstance(value, View | Formula):
        raise Unsupported
    if value.dtype == dtype:
        return value
    if value.dtype.kind == "f" and dtype.kind in "iu":
        raise Unsupported  # what NaN becomes as an integer is up to the processor
    text = "{0} != 0" if dtype == BOOL else CAST.format(dtype)
    return Formula(text, (value,), value.shape, dtype, value.cost + 1)


class Builder:
    """Collects the work. Its functions take views, formulas and NumPy scalars."""

    def __init__(self) -> None:
        self.work: list[Store | Product] = []
        self.rearranged: dict[View, View | None] = {}

    def write(self, out: View, value: Any, adds: bool = False) -> View:
        """`out[...] = value`, or `out += value`."""
        value = cast(value, out.dtype)
        if len(value.shape) > len(out.shape):  # NumPy allows spare axes of length 1
            raise Unsupported
        self.work.append(Store(out, value, out.order, adds=adds))
        return out

    def copy(self, value: Any, order: Shape = ()) -> View:
        """`value` in new memory, with its axes in `order`; by default, in C's order."""
        return self.write(View.new(value.shape, value.dtype, order), value)

    def stored(self, value: Any) -> View:
        """`value` in memory."""
        if isinstance(value, View):
            return value
        return self.copy(value, memory_order(value.shape, value))

    def map(self, function: Any, *operands: Any, dtype: Any = None) -> Any:
        """An elementwise function. Its operands have the dtypes that it computes in."""
        if function is TIMES.forward:  # by a mask, as in relu's rule, it is only a choice
            for mask, other in (operands, operands[::-1]):
                if isinstance(mask, Formula) and mask.text == CAST.format(mask.dtype):
                    if mask.operands[0].dtype == BOOL:
                        return self.map(np.where, mask.operands[0], other, mask.dtype.type(0))
        (text, kinds), inner = FORMULAS[function], operands[-1].dtype
        shape = np.broadcast_shapes(*(operand.shape for operand in operands))
        if inner.kind not in kinds or math.prod(shape) > NOT_VECTORIZED.get(function, math.inf):
            raise Unsupported
        dtype = inner if dtype is None else dtype
        text = text.replace("{bits}", str(8 * inner.itemsize))
        if dtype.kind in "iu":  # numba computes with integers in 64 bits
            text = f"np.{dtype}({text})"
        operands = tuple(self.for_broadcast(x, shape, operands) for x in operands)
        cost = COSTS.get(function, 1) + sum(getattr(x, "cost", 0) for x in set(operands))
        result = Formula(text, operands, shape, dtype, cost)
        return (
            self.stored(result) if cost > LONGEST or len(result.reads) > MOST_READS else result
        )

    def for_broadcast(self, value: Any, shape: Shape, operands: Any) -> Any:
        """Store a smaller formula, unless it stays the same along the innermost loop."""
        if not isinstance(value, Formula) or math.prod(value.shape) == math.prod(shape):
            return value
        innermost = memory_order(shape, *operands)[-1]
        varies = any(view.stretched(shape).strides[innermost] for view in value.reads)
        return self.stored(value) if varies else value

    def reduce(self, ufunc: Any, value: Any, axes: Shape) -> Any:
        """`ufunc.reduce(value, axes, keepdims=True)`."""
        dtype = value.dtype
        if ufunc in (np.maximum, np.minimum):
            # Only comparisons that meet no NaN are vectorized, so NaN is looked for separately.
            is_nan = self.map(np.isnan, value, dtype=BOOL)
            extreme, last = (np.fmax, -np.inf) if ufunc is np.maximum else (np.fmin, np.inf)
            top = self.fold(extreme, self.map(np.where, is_nan, dtype.type(last), value), axes)
            nan = self.fold(np.add, self.map(np.where, is_nan, value, dtype.type(0)), axes)
            return self.map(np.where, self.map(np.isnan, nan, dtype=BOOL), nan, top)
        is_long = dtype.kind == "f" and math.prod(value.shape[i] for i in axes) > LONG_SUM
        wide = cast(value, FLOAT64) if is_long and ufunc is np.add else value
        return cast(self.fold(ufunc, wide, axes), dtype)

    def fold(self, ufunc: Any, value: Any, axes: Shape) -> View:
        """A reduction as one piece of work. The axes stay, with the length 1."""
        order = memory_order(value.shape, value)
        kept = tuple(1 if i in axes else n for i, n in enumerate(value.shape))
        out = View.new(kept, value.dtype, order)
        self.work.append(Store(out.stretched(value.shape), value, order, ufunc))
        return out

    def scatter(self, like: View, place: Callable[[View], View], value: Any) -> View:
        """Fill the new array `like` with zeros, and add `value` to the view `place(like)`."""
        part = place(like)
        repeats = bool(part.indices) or overlaps(part)
        if repeats or math.prod(part.shape) < like.buffer.size:
            self.write(like, 0)
        self.write(part, value, adds=repeats)
        return like

    def contract(self, subscripts: str, a: View, b: View) -> Any:
        """`np.einsum(subscripts, a, b)`, with the result in C's order."""
        left, right, result = subscripts.replace("->", ",").split(",")
        if a.dtype != b.dtype or a.dtype.kind != "f":
            raise Unsupported
        sizes = dict(sorted(zip(left + right, a.shape + b.shape, strict=True)))
        summed = "".join(dict.fromkeys(c for c in left + right if c not in result))
        axes = result[:-1] + summed + result[-1:]  # of the loops
        shape = tuple(sizes[c] for c in axes)

        def spread(view: View, term: str) -> View:
            pairs = list(zip(term, view.strides, strict=True))
            strides = tuple(sum(s for letter, s in pairs if letter == c) for c in axes)
            return replace(view, shape=shape, strides=strides)

        if result and spread(a, left).strides[-1]:
            a, b, left, right = b, a, right, left
        x, y = spread(a, left), spread(b, right)
        out = View.new(tuple(sizes[c] for c in result), a.dtype)
        rows = math.prod(sizes[c] for c in result if not y.strides[axes.index(c)])
        is_thin = rows == 1 or out.buffer.size == math.prod(shape) or not y.strides[-1]
        if is_thin or x.strides[-1] or math.prod(shape) <= TINY_PRODUCT:
            terms = self.map(np.multiply, x, y)
            inner = tuple(i for i, c in enumerate(axes) if c in summed)
            is_outer_product = out.buffer.size == math.prod(shape)
            total = terms if is_outer_product else self.reduce(np.add, terms, inner)
            return self.stored(total).seen(np.squeeze, inner)
        # The kernel is slower on x @ W.T. A copy of W.T pays if it is small or is used again.
        if y.strides[-1] != 1 and (b in self.rearranged or math.prod(b.shape) <= SMALL_COPY):
            last = right.index(result[-1])
            order = (*(axis for axis in b.order if axis != last), last)
            self.rearranged[b] = self.rearranged.get(b) or self.copy(b, order)
        y = spread(self.rearranged.setdefault(b, None) or b, right) if y.strides[-1] != 1 else y
        self.work.append(Product(spread(out, result), x, y))
        return out


def overlaps(view: View) -> bool:
    """Whether two positions of `view` may be the same element, as in sliding windows."""
    span = 0
    for axis in reversed(view.order):
        if view.shape[axis] > 1 and abs(view.strides[axis]) <= span:
            return True
        span += abs(view.strides[axis]) * (view.shape[axis] - 1)
    return False
