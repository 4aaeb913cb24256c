"""Averages, quantiles, covariances, and the reductions that skip NaN. They need no rule."""

from functools import partial
from typing import Any

import numpy as np

from ..tensor.dispatch import TABLE, unwrap
from ..tensor.values import Array, to_array
from .activations import gap
from .indexing import SCATTER
from .reductions import axes_of, count
from .registry import implements, operand, through


@implements(np.average)
def average(
    a: Any, axis: Any = None, weights: Any = None, returned: bool = False, **keepdims: Any
) -> Array:
    a, axes = 1.0 * operand(a), axes_of(operand(a), axis)
    weights = np.ones(a.shape, a.dtype) if weights is None else operand(weights)
    if weights.shape != a.shape:  # one weight for each position along the axes
        if weights.shape != tuple(a.shape[i] for i in axes):
            raise ValueError(f"Weights of shape {weights.shape} do not fit {a.shape}, {axis=}.")
        weights = weights[..., *[None] * (a.ndim - len(axes))]
        weights = np.moveaxis(weights, range(len(axes)), axes)
    weight = np.broadcast_to(weights, a.shape).sum(axis, **keepdims)
    if np.any(weight == 0):
        raise ZeroDivisionError("average: the weights sum to zero.")
    result = (a * weights).sum(axis, **keepdims) / weight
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


def quantile(find: Any, a: Any, q: Any, *args: Any, method: str = "linear", **more: Any) -> Any:
    """A quantile lies between two sorted values. `find`, run on positions, says where."""
    q = q if isinstance(q, int | float) else to_array(q)  # this refuses a tracked q
    rows = in_order(operand(a), *args, **more)
    positions = np.where(np.isnan(rows), np.nan, np.arange(rows.shape[-1]))
    place = find(positions, q, -1, method=method)[..., None]
    known, rows = np.nan_to_num(place), rows[(None,) * np.ndim(q)]
    low = np.take_along_axis(rows, np.floor(known).astype(int), -1)
    high = np.take_along_axis(rows, np.ceil(known).astype(int), -1)
    return (low + (place % 1).astype(np.result_type(rows, q)) * gap(high, low)).squeeze(-1)


through(quantile, np.quantile, np.percentile, np.nanquantile, np.nanpercentile)
centre = lambda positions, q, axis, method: np.nanmean(positions, axis)
implements(np.nanmedian)(lambda a, *args, **more: quantile(centre, a, 0.5, *args, **more))


@implements(np.partition)
def partition(a: Array, kth: Any, axis: int | None = -1) -> Array:
    ranks = np.partition(unwrap(a), unwrap(kth), axis).argsort(axis).argsort(axis)
    return np.take_along_axis(np.sort(a, axis), ranks, axis)


def filled(function: Any, value: float, a: Array, *args: Any, **options: Any) -> Array:
    """Call `function` with `value` in place of each NaN of `a`."""
    a = np.where(np.isnan(a), value, a) if a.dtype.kind == "f" else a
    return function(a, *args, **options)


def nan_extreme(pick: Any, never: float, a: Array, axis: Any = None, **keepdims: bool) -> Array:
    best = filled(pick, never, a, axis, **keepdims)
    unknown = np.isnan(a).all(axis, **keepdims)
    return np.where(unknown, np.nan, best) if a.dtype.kind == "f" else best


for name, neutral in {"sum": 0, "cumsum": 0, "prod": 1, "cumprod": 1}.items():
    implements(getattr(np, f"nan{name}"))(partial(filled, TABLE[getattr(np, name)], neutral))
implements(np.nanmax)(partial(nan_extreme, TABLE[np.max], -np.inf))
implements(np.nanmin)(partial(nan_extreme, TABLE[np.min], np.inf))


@implements(np.nanmean)
def nanmean(a: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    known = np.sum(~np.isnan(a), axis, keepdims=keepdims).astype(np.result_type(a.dtype, 1.0))
    return np.nansum(a, axis, keepdims=keepdims) / known


@implements(np.nanvar)
def nanvar(a: Array, axis: Any = None, *, ddof: float = 0, keepdims: bool = False) -> Array:
    # After this shift a constant is exactly 0, so that its nanstd has the slope 0, as std has.
    a = a - np.fmax.reduce(1.0 * unwrap(a), axis, keepdims=True, initial=-np.inf)
    centred = np.where(np.isnan(a), 0, a - np.nanmean(a, axis, keepdims=True))
    free = np.sum(~np.isnan(a), axis, keepdims=keepdims) - ddof
    divisor = np.where(free > 0, free, np.nan).astype(centred.dtype)
    return (centred * centred).sum(axis, keepdims=keepdims) / divisor


implements(np.nanstd)(lambda *args, **options: np.sqrt(nanvar(*args, **options)))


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
def bincount(x: Any, weights: Any = None, minlength: int = 0) -> Array:
    counts = np.bincount(unwrap(x), minlength=minlength)
    if weights is None:
        return counts
    return SCATTER(operand(weights).astype(float), index=np.asarray(x, int), shape=counts.shape)
