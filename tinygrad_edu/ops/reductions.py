"""Ops along axes: sums, products, extremes, spreads, running totals and sorting."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ..core.op import Op
from ..core.ops import SUM, keep_axes, sum_rule, times
from ..tensor.tensor import Tensor
from ..tensor.values import Array
from .arithmetic import over
from .registry import Builtin, implements, operand
from .tuning import total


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


def reduction(
    name: str, slope: Callable[..., Array] | None, rule: Any = None, **extra: Any
) -> Op:
    """Define the op behind ndarray's method `name`, from its rule or its local derivative."""

    def chain(g: Array, out: Array, x: Array, axis: Any, keepdims: bool, **rest: Any) -> Array:
        assert slope is not None
        return times(keep_axes(g, x, axis), slope(keep_axes(out, x, axis), x, axis, **rest))

    return Builtin(
        name,
        lambda x, **constants: getattr(x, name)(**constants),
        rule or chain,
        signature="(...,m,n)",
        samples=[
            {"axis": axis, "keepdims": keepdims, **extra}
            for axis, keepdims in [(None, False), (0, False), (-1, True), ((-1, -2), False)]
        ],
    )


def share_of_extreme(out: Array, x: Array, axis: Any) -> Array:
    """1 for the element that won; k elements that tie get 1/k each."""
    winners = (x == out).astype(x.dtype)
    return winners / winners.sum(axis, keepdims=True)


def product_of_others(out: Array, x: Array, axis: Any) -> Array:
    """For each element, the product of those before it times the product of those after it.

    That equals out / x, but stays right where x is 0.
    """
    if x.size == 0:
        return x
    axes = axes_of(x, axis)
    last = range(-len(axes), 0)
    moved = np.moveaxis(x, axes, last)
    rows = moved.reshape(-1, count(x, axis))
    ones = np.ones((len(rows), 1), x.dtype)
    before = np.cumprod(np.concatenate([ones, rows[:, :-1]], axis=1), axis=1)
    after = np.cumprod(np.concatenate([ones, rows[:, :0:-1]], axis=1), axis=1)[:, ::-1]
    return np.moveaxis(times(before, after).reshape(moved.shape), last, axes)


def variance_slope(out: Array, x: Array, axis: Any, ddof: float) -> Array:
    return 2 * (x - x.mean(axis, keepdims=True)) / (count(x, axis) - ddof)


def deviation_slope(out: Array, x: Array, axis: Any, ddof: float) -> Array:
    if x.size == 0:
        return x
    # Rounding can leave the std of a constant a little above 0, so look at the data itself.
    constant = x.max(axis, keepdims=True) == x.min(axis, keepdims=True)
    return over(variance_slope(out, x, axis, ddof), np.where(constant, 0, 2 * out))


def mean_rule(g: Array, out: Array, x: Array, axis: Any, keepdims: bool) -> Array:
    return sum_rule(g / count(x, axis), out, x, axis, keepdims)


def mean(x: Array, axis: Any, keepdims: bool) -> Array:
    if type(x) is np.ndarray and x.dtype.char in "fd" and x.size:  # NumPy's has more to check
        return total(x, axis, keepdims) / count(x, axis)
    return x.mean(axis, keepdims=keepdims)


MEAN = reduction("mean", None, mean_rule)
MEAN.forward = mean
SUM.signature, SUM.samples = MEAN.signature, MEAN.samples
PROD = reduction("prod", product_of_others)
MAX = reduction("max", share_of_extreme)
MIN = reduction("min", share_of_extreme)
VAR = reduction("var", variance_slope, ddof=1)
STD = reduction("std", deviation_slope, ddof=0)
PROD.rule_formulas = ["{g} * the product of the other elements"]
STD.rule_formulas = ["{g} * ({0} - its mean) / ((N - {ddof}) * {out})"]


def typed(a: Array, dtype: Any, out: None) -> Array:
    """Apply the `dtype` and `out` arguments that NumPy's reductions share."""
    if out is not None:
        raise TypeError("A reduction of a tensor takes no out=. Assign its result instead.")
    return a if dtype is None else a.astype(dtype)


def accumulating(op: Op) -> Callable[..., Array]:
    """Give `op` the arguments of `np.sum`."""

    def function(
        a: Array,
        axis: Any = None,
        dtype: Any = None,
        out: None = None,
        keepdims: bool = False,
    ) -> Array:
        return op(typed(a, dtype, out), axis=axis, keepdims=keepdims)

    function.__qualname__ = op.name
    return function


def extreme(op: Op) -> Callable[..., Array]:
    """Give `op` the arguments of `np.max`."""

    def function(a: Array, axis: Any = None, out: None = None, keepdims: bool = False) -> Array:
        return op(typed(a, None, out), axis=axis, keepdims=keepdims)

    function.__qualname__ = op.name
    return function


def scatter_measure(op: Op) -> Callable[..., Array]:
    """Give `op` the arguments of `np.var`."""

    def function(
        a: Array,
        axis: Any = None,
        dtype: Any = None,
        out: None = None,
        ddof: float = 0,
        keepdims: bool = False,
        correction: float = 0,
    ) -> Array:
        return op(typed(a, dtype, out), axis=axis, keepdims=keepdims, ddof=ddof or correction)

    function.__qualname__ = op.name
    return function


implements(np.sum)(accumulating(SUM))
implements(np.mean)(accumulating(MEAN))
implements(np.prod)(accumulating(PROD))
implements(np.max, np.amax)(extreme(MAX))
implements(np.min, np.amin)(extreme(MIN))
implements(np.var)(scatter_measure(VAR))
implements(np.std)(scatter_measure(STD))
implements(np.add.reduce)(lambda a, axis=0, **options: a.sum(axis, **options))
implements(np.multiply.reduce)(lambda a, axis=0, **options: a.prod(axis, **options))
implements(np.maximum.reduce)(lambda a, axis=0, **options: a.max(axis, **options))
implements(np.minimum.reduce)(lambda a, axis=0, **options: a.min(axis, **options))


@implements(np.ptp)
def ptp(a: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    return a.max(axis, keepdims=keepdims) - a.min(axis, keepdims=keepdims)


@implements(np.nansum)
def nansum(a: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    return np.where(np.isnan(a), 0, a).sum(axis, keepdims=keepdims)


@implements(np.nanmean)
def nanmean(a: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    known = np.sum(~np.isnan(a), axis, keepdims=keepdims).astype(np.result_type(a.dtype, 1.0))
    return nansum(a, axis, keepdims=keepdims) / known


@implements(np.average)
def average(
    a: Any,
    axis: Any = None,
    weights: Any = None,
    returned: bool = False,
    keepdims: bool = False,
) -> Array:
    a = operand(a)
    a = a if a.dtype.kind == "f" else a.astype(np.float64)
    weights = np.ones(a.shape, a.dtype) if weights is None else operand(weights)
    if weights.shape != a.shape:  # one weight for each position along the axes
        axes = axes_of(a, axis)
        if axis is None or weights.shape != tuple(a.shape[i] for i in axes):
            raise ValueError(
                f"average: weights of shape {weights.shape} fit neither the shape {a.shape} "
                f"nor its axis {axis}."
            )
        weights = np.moveaxis(
            weights[(..., *[None] * (a.ndim - len(axes)))], range(len(axes)), axes
        )
    weight = np.broadcast_to(weights, a.shape).sum(axis, keepdims=keepdims)
    if np.any(weight == 0):
        raise ZeroDivisionError("average: the weights sum to zero.")
    result = (a * weights).sum(axis, keepdims=keepdims) / weight
    return (result, weight) if returned else result


# Running totals and order


def along(a: Array, axis: int | None) -> tuple[Array, int]:
    """NumPy's convention for functions of one axis: None means the flattened array."""
    return (a.ravel(), 0) if axis is None else (a, axis)


def part(a: Array, axis: int, start: int | None, stop: int | None) -> Array:
    """`a[start:stop]` along `axis`."""
    return a[(*[slice(None)] * axes_of(a, axis)[0], slice(start, stop))]


CUMSUM = Builtin(
    "cumsum",
    np.cumsum,
    lambda g, out, x, axis: np.flip(np.cumsum(np.flip(g, axis), axis), axis),
    signature="(...,n)",
    samples=[{"axis": 0}, {"axis": -1}],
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


@implements(np.diff)
def diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Array:
    if n < 0:
        raise ValueError(f"diff: the order must not be negative, but it is {n}.")
    a = operand(a)
    edge = list(a.shape)
    edge[axis] = 1
    pieces = [operand(piece) for piece in (prepend, a, append) if piece is not None]
    if n and len(pieces) > 1:
        a = np.concatenate([p if p.ndim else np.broadcast_to(p, edge) for p in pieces], axis)
    for _ in range(n):
        a = part(a, axis, 1, None) - part(a, axis, None, -1)
    return a


def unsort(g: Array, out: Array, x: Array, axis: int) -> Array:
    """Each element takes the gradient of the place that it was sorted to."""
    rank = np.argsort(np.argsort(x, axis, kind="stable"), axis)
    return np.take_along_axis(g, rank, axis)


SORT = Builtin(
    "sort", np.sort, unsort, signature="(...,n)", samples=[{"axis": 0}, {"axis": -1}]
)


@implements(np.sort)
def sort(a: Array, axis: int | None = -1, kind: Any = None, stable: Any = None) -> Array:
    a, axis = along(a, axis)
    return SORT(a, axis=axis)


@implements(np.median)
def median(a: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    axes, n = axes_of(a, axis), count(a, axis)
    moved = np.moveaxis(a, axes, range(-len(axes), 0))
    rows = moved.reshape(*moved.shape[: a.ndim - len(axes)], n)
    middle = sort(rows)[..., (n - 1) // 2 : n // 2 + 1].mean(-1)
    middle = np.where(np.isnan(rows).any(-1), np.nan, middle)
    return np.expand_dims(middle, axes) if keepdims else middle
