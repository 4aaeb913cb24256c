"""Averages, quantiles, standardising, covariances, and the reductions that skip NaN."""

from functools import partial
from typing import Any

import numpy as np

from ..core.ops import times
from ..tensor.dispatch import TABLE, unwrap
from ..tensor.tensor import Tensor
from ..tensor.values import Array, to_array, untracked_value
from .indexing import SCATTER
from .reductions import MEAN, axes_of, count, reduce, reduction, share_of_extreme
from .registry import Builtin, implements, operand, through


@implements(np.average)
def average(
    a: Any, axis: Any = None, weights: Any = None, returned: bool = False, **options: Any
) -> Array:
    a, axes = 1.0 * operand(a), axes_of(operand(a), axis)
    weights = np.ones(a.shape, a.dtype) if weights is None else operand(weights)
    if weights.shape != a.shape:  # one weight for each position along the axes
        if weights.shape != tuple(a.shape[i] for i in axes):
            raise ValueError(f"Weights of shape {weights.shape} do not fit {a.shape}, {axis=}.")
        weights = weights[..., *[None] * (a.ndim - len(axes))]
        weights = np.moveaxis(weights, range(len(axes)), axes)
    weight = np.broadcast_to(weights, a.shape).sum(axis, **options)
    if np.any(weight == 0):
        raise ZeroDivisionError("average: the weights sum to zero.")
    result = (a * weights).sum(axis, **options) / weight
    return (result, weight) if returned else result


def in_order(a: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    """The values along `axis`, sorted on a new last axis. NaN goes to the end."""
    axes = axes_of(a, axis)
    moved = np.moveaxis(1.0 * a, axes, range(-len(axes), 0))
    rows = np.sort(moved.reshape(*moved.shape[: a.ndim - len(axes)], count(a, axis)))
    return np.expand_dims(rows, axes) if keepdims else rows


@implements(np.median)
def median(a: Array, *args: Any, **options: Any) -> Array:
    rows = in_order(a, *args, **options)
    middle = rows[..., (rows.shape[-1] - 1) // 2 : rows.shape[-1] // 2 + 1].mean(-1)
    return np.where(np.isnan(rows).any(-1), np.nan, middle)


def quantile(function: Any, a: Any, q: Any, *args: Any, **options: Any) -> Array:
    """A quantile lies between two neighbours among the sorted values."""
    if isinstance(q, Tensor):
        q = untracked_value(q, "A quantile has no rule for q, and", "Pass plain numbers as q.")
    q = q if isinstance(q, int | float) else to_array(q)
    rows = in_order(operand(a), *args, **options)
    known = np.sum(~np.isnan(rows), -1)
    fractions = function([0.0, 1.0], q)  # NumPy checks q, and turns 30 per cent into 0.3
    place = np.multiply.outer(fractions, known - 1)[..., None]
    rows = rows[(None,) * np.ndim(q)]  # the axes of q come first
    low = np.take_along_axis(rows, np.floor(place).astype(int), -1)
    high = np.take_along_axis(rows, np.ceil(place).astype(int), -1)
    step = np.where(np.isinf(low), 0, high - low)  # so that -inf does not become NaN
    found = (low + (place % 1).astype(np.result_type(rows, q)) * step).squeeze(-1)
    skips_nan = function in (np.nanquantile, np.nanpercentile)
    return found if skips_nan else np.where(known < rows.shape[-1], np.nan, found)


through(quantile, np.quantile, np.percentile, np.nanquantile, np.nanpercentile)
implements(np.nanmedian)(lambda a, *args, **options: np.nanquantile(a, 0.5, *args, **options))


def filled(function: Any, value: float, a: Array, *args: Any, **options: Any) -> Array:
    """Call `function` with `value` in place of each NaN of `a`."""
    a = np.where(np.isnan(a), value, a) if a.dtype.kind == "f" else a
    return function(a, *args, **options)


def share_of_known(out: Array, x: Array, axis: Any) -> Array:
    """1/k for each of the k elements that are not NaN."""
    return ~np.isnan(x) / np.sum(~np.isnan(x), axis, keepdims=True)


for name, neutral in {"sum": 0, "cumsum": 0, "prod": 1, "cumprod": 1}.items():
    implements(getattr(np, f"nan{name}"))(partial(filled, TABLE[getattr(np, name)], neutral))
implements(np.nanmax)(partial(reduce, reduction("nanmax", share_of_extreme, np.nanmax)))
implements(np.nanmin)(partial(reduce, reduction("nanmin", share_of_extreme, np.nanmin)))
implements(np.nanmean)(partial(reduce, reduction("nanmean", share_of_known, np.nanmean)))


@implements(np.nanvar)
def nanvar(a: Array, axis: Any = None, *, ddof: float = 0, keepdims: bool = False) -> Array:
    # After this shift a constant is exactly 0, so that its nanstd has the slope 0, as std has.
    a = a - np.fmax.reduce(1.0 * unwrap(a), axis, keepdims=True, initial=-np.inf)
    centred = np.where(np.isnan(a), 0, a - np.nanmean(a, axis, keepdims=True))
    free = np.sum(~np.isnan(a), axis, keepdims=keepdims) - ddof  # the degrees of freedom
    divisor = np.where(free > 0, free, np.nan).astype(centred.dtype)
    return (centred * centred).sum(axis, keepdims=keepdims) / divisor


implements(np.nanstd)(lambda *args, **options: np.sqrt(nanvar(*args, **options)))


# Standardising is a single op, for `BatchNorm` and `LayerNorm`.

mean = partial(MEAN, keepdims=True)


def standardize(x: Array, axes: Any, eps: float) -> tuple[Array, tuple[Array, Array]]:
    """(x − mean) / √(variance + eps) along `axes`, and then the mean and the variance."""
    centre = mean(x, axis=axes)
    centred = x - centre
    variance = mean(centred * centred, axis=axes)
    return centred * (variance + eps) ** -0.5, (centre, variance)


def standardize_rule(
    g: Array, out: Array, x: Array, axes: Any, eps: float, work: Any = None
) -> Array:
    """Each x moves its own result, and all the results through the mean and the variance."""
    _, variance = work or standardize(x, axes, eps)[1]
    through_variance = times(mean(times(g, out), axis=axes), out)
    return times(g - mean(g, axis=axes) - through_variance, (variance + eps) ** -0.5)


STANDARDIZE = Builtin(
    "standardize",
    lambda x, axes, eps: standardize(x, axes, eps)[0],
    standardize_rule,
    with_work=standardize,
    formula="standardize({0})",
    rule_formulas=[
        "({g} - mean({g}) - {out} * mean({g} * {out})) / std({0}), along the axes {axes}"
    ],
    signature="(m,n)",
    samples=[{"axes": (-1,), "eps": 0.1}, {"axes": (0,), "eps": 1.0}],
)


@implements(np.cov)
def cov(
    m: Any, y: Any = None, rowvar: bool = True, bias: bool = False, ddof: Any = None
) -> Array:
    parts = [operand(x) for x in (m, y) if x is not None]
    rows = np.vstack([x if rowvar else x.T for x in parts]).astype(np.float64)
    centred = rows - rows.mean(1, keepdims=True)
    free = rows.shape[1] - (not bias if ddof is None else ddof)
    return (centred @ centred.T / max(free, 0)).squeeze()


@implements(np.corrcoef)
def corrcoef(x: Any, y: Any = None, rowvar: bool = True) -> Array:
    c = np.atleast_2d(cov(x, y, rowvar))
    spread = np.sqrt(np.diag(c))
    r = (c / spread[:, None] / spread).squeeze()
    return r + (np.clip(unwrap(r), -1, 1) - unwrap(r))  # rounding must not take it beyond ±1


@implements(np.bincount)
def bincount(x: Any, weights: Any, minlength: int = 0) -> Array:
    """The sum of the weights in each bin. Without weights, NumPy's own function does it."""
    shape = np.bincount(unwrap(x), minlength=minlength).shape
    return SCATTER(operand(weights).astype(float), index=np.asarray(x, int), shape=shape)
