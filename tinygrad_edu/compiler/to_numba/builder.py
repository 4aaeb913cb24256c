"""A small array library whose functions compute nothing, and list the kernels that will.

The functions take views, formulas and NumPy scalars, and are named after NumPy's.
"""

import math
import operator
import re
from functools import partial, reduce
from string import ascii_uppercase
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.lib.stride_tricks import as_strided

from ...ops.tuning import WHOLE_POWERS
from ...tensor.values import is_basic
from .formulas import FORMULAS, Formula, Picked, Unsupported, cast, memory_order, strides_of
from .loops import Nest, kernel_from
from .products import product_calls, product_kernel
from .runner import PART, Schedule

# A loop calls these for one element at a time, so NumPy is faster on many elements.
NOT_VECTORIZED, MANY = {operator.pow, np.log, np.log1p, np.sin, np.cos}, 4096
SHORTCUTS = {2: np.square, 0.5: np.sqrt, -1: np.reciprocal}  # for powers, as in NumPy
LONGEST, MOST_READS = 80, 10  # a formula that costs more, or reads more arrays, is stored
LONG_SUM = 1024  # a sum of more terms is taken in float64
TINY_PRODUCT = 256  # up to this many multiplications, a plain loop is the fastest


class Builder(Schedule):
    """Writes kernels, and adds their calls to the turn."""

    def loop(self, out: Any, value: Any, order: Any) -> None:
        """Run a `Nest`."""
        nest = Nest(out, value, order)
        source = nest.source()
        self.sources[source] = None
        self.add(kernel_from(source), nest.calls(), nest.cost)

    def write(self, out: Any, value: Any, adds: bool = False) -> Any:
        """`out[...] = value`, or `out += value`."""
        value = cast(value, out.dtype)
        if value.ndim > out.ndim:  # NumPy allows spare axes of length 1
            raise Unsupported
        value = Formula("{0} + {1}", out.dtype, out, value) if adds else value
        self.loop(out, value, memory_order(out))
        return out

    def copy(self, value: Any) -> Any:
        return self.write(self.empty(value.shape, value.dtype), value)

    def stored(self, value: Any) -> Any:
        """`value` in memory."""
        if isinstance(value, Formula) and value.stored is None:
            out = self.empty(value.shape, value.dtype, memory_order(value))
            value.stored = self.write(out, value)
        return getattr(value, "stored", value)

    def map(self, function: Any, *operands: Any, dtype: Any = None) -> Any:
        """An elementwise function. Its operands have the dtypes that it computes in."""
        (text, kinds), inner = FORMULAS.get(function, ("", "")), operands[-1].dtype
        size = math.prod(np.broadcast_shapes(*(operand.shape for operand in operands)))
        if inner.kind not in kinds or (function in NOT_VECTORIZED and size > MANY):
            raise Unsupported
        # A formula that is broadcast would be computed again for each copy.
        operands = tuple(self.stored(x) if 1 < x.size < size else x for x in operands)
        cost = 20 if function in (np.exp, np.tanh, *NOT_VECTORIZED) else 1
        text = text.replace("{bits}", str(8 * inner.itemsize))
        formula = Formula(text, dtype or inner, *operands, cost=cost)
        is_long = formula.cost > LONGEST or len(formula.views) > MOST_READS
        return self.stored(formula) if is_long else formula

    def power(self, x: Any, exponent: float) -> Any:
        if exponent in SHORTCUTS:
            return self.map(SHORTCUTS[exponent], x)
        if exponent not in WHOLE_POWERS:
            return self.map(operator.pow, x, cast(exponent, x.dtype))
        x = x if exponent > 0 else self.map(np.reciprocal, x)
        return reduce(partial(self.map, np.multiply), [x] * abs(int(exponent)))

    def reduce(
        self, x: Any, axis: Any = None, *, ufunc: Any, keepdims: Any = 0, initial: Any = None
    ) -> Any:
        axes = normalize_axis_tuple(range(x.ndim) if axis is None else axis, x.ndim)
        (text, kinds), dtype = FORMULAS[ufunc], ufunc.reduce(np.zeros(1, x.dtype)).dtype
        x, order = cast(x, dtype), memory_order(x)
        if dtype.kind not in kinds:
            raise Unsupported
        if x.size > PART // 32 and {*order[:1]} < {*axes}:
            # The outermost axis comes last, so that threads can share the rest along it.
            x = self.reduce(x, tuple({*axes} - {order[0]}), ufunc=ufunc, keepdims=True)
        if ufunc is np.add and dtype.kind == "f":
            is_long = math.prod(x.shape[i] for i in axes) > LONG_SUM
            text, x = "add({0}, {1})", cast(x, np.float64 if is_long else dtype)
        neutral = {np.maximum: -np.inf, np.minimum: np.inf}.get(ufunc, ufunc.identity)
        out = self.empty([1 if i in axes else n for i, n in enumerate(x.shape)], x.dtype, order)
        self.write(out, neutral if initial is None else initial)
        self.loop(out, Formula(text, x.dtype, out, x), order)
        return cast(out if keepdims else out.squeeze(axes), dtype)

    def einsum(self, subscripts: str, a: Any, b: Any, optimize: Any = False) -> Any:
        terms = re.fullmatch(r"(\w*),(\w*)->(\w*)", subscripts)
        if not terms or a.dtype != b.dtype or a.dtype.kind != "f":
            raise Unsupported
        left, right, result = terms.groups()
        if result and result[-1] not in right:
            a, b, left, right = b, a, right, left
        sizes = dict(sorted(zip(left + right, a.shape + b.shape, strict=True)))
        summed = "".join(dict.fromkeys(c for c in left + right if c not in result))
        letters = result[:-1] + summed + result[-1:]

        def spread(view: Any, term: str) -> Any:
            """`view` with an axis for each of `letters`."""
            pairs = list(zip(term, strides_of(view, view.shape), strict=True))
            strides = [view.itemsize * sum(s for own, s in pairs if own == c) for c in letters]
            return as_strided(view, [sizes[c] for c in letters], strides)

        x, y = spread(self.stored(a), left), spread(self.stored(b), right)
        # The product kernel needs rows that only x has, and columns that only y has.
        has_rows = any(n > 1 and not s for n, s in zip(y.shape, y.strides, strict=True))
        if x.size <= TINY_PRODUCT or not has_rows or x.strides[-1] or not y.strides[-1]:
            inner = tuple(map(letters.index, summed))
            return self.reduce(self.map(np.multiply, x, y), inner, ufunc=np.add)
        out, cost = self.empty([sizes[c] for c in result], a.dtype), x.size * x.itemsize // 4
        calls = product_calls(x, y, spread(out, result), cost, self.offsets)
        self.add(product_kernel(a.dtype), calls, cost)
        return out

    def matmul(self, a: Any, b: Any) -> Any:
        stack = ascii_uppercase[: max(a.ndim, b.ndim, 2) - 2]
        left = (stack + "mk")[-a.ndim :]
        right = (stack + "kn")[-b.ndim :] if b.ndim > 1 else "k"
        result = "".join(c for c in stack + "mn" if c in left + right)
        return self.einsum(f"{left},{right}->{result}", a, b)

    def concatenate(self, parts: Any, axis: int = 0) -> Any:
        shape, ends = list(parts[0].shape), np.cumsum([part.shape[axis] for part in parts])
        shape[axis] = ends[-1]
        whole = self.empty(shape, np.result_type(*(part.dtype for part in parts)))
        for place, part in zip(np.split(whole, ends[:-1], axis), parts, strict=True):
            self.write(place, part)
        return whole

    def stack(self, parts: Any, axis: int = 0) -> Any:
        return self.concatenate([np.expand_dims(self.stored(x), axis) for x in parts], axis)

    def pick(self, x: Any, index: Any) -> Any:
        """`x[index]`, for slices, or for integer arrays on the first axes."""
        x, parts = self.stored(x), index if isinstance(index, tuple) else (index,)
        if is_basic(index):
            return x[parts if ... in parts else (*parts, ...)]  # a view, even of one element
        if not all(isinstance(p, np.ndarray | Formula) and p.dtype != bool for p in parts):
            raise Unsupported
        shift: Any = np.int64(0)
        for part, length, stride in zip(parts, x.shape, strides_of(x, x.shape), strict=False):
            i, n, step = (cast(number, np.int64) for number in (part, length, stride))
            is_inside = Formula("(-{1} <= {0}) & ({0} < {1})", bool, i, n)
            self.loop(None, is_inside, memory_order(i))
            shift = self.stored(Formula("{0} + {1} % {2} * {3}", np.int64, shift, i, n, step))
        first = x[*[0] * len(parts), ...]
        return Picked("", x.dtype, first, shift[..., *[None] * first.ndim], cost=20)

    def add_at(self, g: Any, index: Any, shape: Any) -> Any:
        whole = self.write(self.empty(shape, g.dtype), 0)
        self.write(self.pick(whole, index), g, adds=True)
        return whole
