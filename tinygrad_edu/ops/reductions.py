"""Ops along axes: sums, products, extremes, spreads and running totals."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ..core.op import Op, Rule
from ..core.ops import SUM, keep_axes, sum_rule, times
from ..tensor.tensor import Tensor
from ..tensor.values import Array
from .arithmetic import over
from .registry import Builtin, implements, newer
from .tuning import total

CHOICES = [(None, False), (0, False), (-1, True), ((-1, -2), False)]
SUM.signature, SUM.samples = "(...,m,n)", [{"axis": a, "keepdims": k} for a, k in CHOICES]


def axes_of(x: Array, axis: Any) -> tuple[int, ...]:
    """The axes that `axis` stands for, counted from 0."""
    if axis is None or not x.shape:
        return tuple(range(len(x.shape)))
    if type(axis) is int:
        return (normalize_axis_index(axis, len(x.shape)),)
    return normalize_axis_tuple(axis, len(x.shape))


def count(x: Array, axis: Any) -> int:
    """How many elements of `x` go into each result."""
    return int(x.size) if axis is None else math.prod([x.shape[i] for i in axes_of(x, axis)])


def along(a: Array, axis: int | None) -> tuple[Array, int]:
    """NumPy's convention for functions of one axis: None means the flattened array."""
    return (a if a.ndim == 1 else a.ravel(), 0) if axis is None else (a, axis)


def part(a: Array, axis: int, start: int | None, stop: int | None) -> Array:
    """`a[start:stop]` along `axis`."""
    return a[(*[slice(None)] * axes_of(a, axis)[0], slice(start, stop))]


def reduction(name: str, slope: Rule, forward: Any = None, **ddof: float) -> Op:
    """Define a reduction from its local derivative. By default it is ndarray's method."""

    def rule(g: Array, out: Array, x: Array, axis: Any, keepdims: bool, **ddof: float) -> Array:
        return times(keep_axes(g, x, axis), slope(keep_axes(out, x, axis), x, axis, **ddof))

    forward = forward or (lambda x, **constants: getattr(x, name)(**constants))
    samples = [{**choice, **ddof} for choice in SUM.samples]
    return Builtin(name, forward, rule, signature=SUM.signature, samples=samples)


def share_of_extreme(out: Array, x: Array, axis: Any) -> Array:
    """1 for the element that won; k elements that tie get 1/k each."""
    winners = (x == out).astype(x.dtype)
    return winners / winners.sum(axis, keepdims=True)


def product_of_others(out: Array, x: Array, axis: Any) -> Array:
    """For each element, the product of those before it times the product of those after it.

    That equals out / x, but stays right where x is 0.
    """
    axes = axes_of(x, axis)
    moved = np.moveaxis(x, axes, range(len(axes)))
    rows, ones = moved.reshape(count(x, axis), out.size), np.ones((1, out.size), x.dtype)
    before = np.cumprod(np.concatenate([ones, rows]), 0)[:-1]
    after = np.cumprod(np.concatenate([ones, rows[::-1]]), 0)[-2::-1]
    return np.moveaxis(times(before, after).reshape(moved.shape), range(len(axes)), axes)


def variance_slope(out: Array, x: Array, axis: Any, ddof: float) -> Array:
    return 2 * (x - x.mean(axis, keepdims=True)) / (count(x, axis) - ddof)


def deviation_slope(out: Array, x: Array, axis: Any, ddof: float) -> Array:
    if x.size == 0:
        return x
    # Rounding can leave the std of a constant a little above 0, so look at the data itself.
    constant = x.max(axis, keepdims=True) == x.min(axis, keepdims=True)
    return over(variance_slope(out, x, axis, ddof), np.where(constant, 0, 2 * out))


def mean(x: Array, axis: Any, keepdims: bool) -> Array:
    if x.dtype.char in "fd" and x.size:  # NumPy's has more to check
        return total(x, axis, keepdims) / count(x, axis)
    return x.mean(axis, keepdims=keepdims)


def mean_rule(g: Array, out: Array, x: Array, axis: Any, keepdims: bool) -> Array:
    return sum_rule(g / count(x, axis), out, x, axis, keepdims)


MEAN = Builtin("mean", mean, mean_rule, signature=SUM.signature, samples=SUM.samples)
PROD = reduction("prod", product_of_others)
MAX = reduction("max", share_of_extreme)
MIN = reduction("min", share_of_extreme)
VAR = reduction("var", variance_slope, ddof=1)
STD = reduction("std", deviation_slope, ddof=0)
PROD.rule_formulas = ["{g} * the product of the other elements"]
STD.rule_formulas = ["{g} * ({0} - its mean) / ((N - {ddof}) * {out})"]


def typed(a: Array, dtype: Any = None, out: None = None, *more: Any) -> Array:
    """Apply the `dtype` and `out` arguments that NumPy's reductions share."""
    if out is not None or more or isinstance(dtype, bool):
        raise TypeError(
            "Assign the result in place of out=, and give keepdims= or ddof= by name."
        )
    return a if dtype is None else a.astype(dtype)


def reduce(
    op: Any, a: Array, axis: Any = None, *args: Any, keepdims: bool = False, **options: Any
) -> Array:
    """Call `op` with the arguments of `np.sum`."""
    return op(typed(a, *args, **options), axis=axis, keepdims=keepdims)


def spread(op: Op, *args: Any, ddof: float = 0, correction: float = 0, **options: Any) -> Array:
    """The same for `np.var`, which has two names for one more argument."""
    return reduce(partial(op, ddof=ddof or correction), *args, **options)


for op, pairwise in {SUM: np.add, PROD: np.multiply, MAX: np.maximum, MIN: np.minimum}.items():
    implements(getattr(np, op.name))(partial(reduce, op))
    implements(pairwise.reduce)(lambda a, axis=0, op=op, **more: reduce(op, a, axis, **more))
implements(np.mean)(partial(reduce, MEAN))
implements(np.amax)(partial(reduce, MAX))
implements(np.amin)(partial(reduce, MIN))
implements(np.var)(partial(spread, VAR))
implements(np.std)(partial(spread, STD))
implements(np.ptp)(lambda a, *args, **more: a.max(*args, **more) - a.min(*args, **more))

# Running totals

one_axis_op = partial(Builtin, signature="(...,n)", samples=[{"axis": 0}, {"axis": -1}])
CUMSUM = one_axis_op(
    "cumsum", np.cumsum, lambda g, out, x, axis: np.flip(np.flip(g, axis).cumsum(axis), axis)
)


@implements(np.cumsum)
def cumsum(a: Array, axis: int | None = None, dtype: Any = None, out: None = None) -> Array:
    a, axis = along(typed(a, dtype, out), axis)
    return CUMSUM(a, axis=axis)


@implements(np.cumprod)
def cumprod(a: Array, axis: int | None = None, dtype: Any = None, out: None = None) -> Array:
    """By doubling, from multiplications alone, so that zeros need no special rule."""
    a, axis = along(typed(a, dtype, out).copy(), axis)
    if a.dtype.kind != "f":
        return Tensor(np.cumprod(a.numpy(), axis, dtype))
    reach = 1  # each element is the product of this many of the original ones
    while reach < a.shape[axis]:
        longer = part(a, axis, reach, None) * part(a, axis, None, -reach)
        a = np.concatenate([part(a, axis, None, reach), longer], axis)
        reach *= 2
    return a


def cumulative(run: Any, x: Array, *, axis: Any = None, include_initial: bool = False) -> Array:
    if axis is None and x.ndim > 1:
        raise ValueError("A tensor with more than one axis needs axis=.")
    totals = run(np.atleast_1d(x), axis or 0)
    initial = 1 if run is cumprod else 0
    return np.insert(totals, 0, initial, axis) if include_initial else totals


implements(newer("cumulative_sum"))(partial(cumulative, cumsum))
implements(newer("cumulative_prod"))(partial(cumulative, cumprod))
