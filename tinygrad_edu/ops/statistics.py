"""Quantiles, covariances, and the reductions that skip NaN. They need no rule of their own."""

from functools import partial
from typing import Any

import numpy as np

from ..tensor.dispatch import unwrap
from ..tensor.values import Array
from .indexing import SCATTER
from .reductions import axes_of, count
from .registry import implements, operand


def quantile(
    whole: int,
    skip_nan: bool,
    a: Any,
    q: Any,
    axis: Any = None,
    *,
    method: str = "linear",
    keepdims: bool = False,
) -> Array:
    """Sort, and go the fraction q / whole of the way along the known values."""
    a, q = 1.0 * operand(a), q / whole if q.__class__ in (int, float) else operand(q) / whole
    if not np.all((q >= 0) & (q <= 1)):
        raise ValueError(f"q must be from 0 to {whole}.")
    axes, n, dtype = axes_of(a, axis), count(a, axis), np.result_type(a, q)
    moved = np.moveaxis(a, axes, range(len(axes)))
    ordered = np.sort(moved.reshape(n, *moved.shape[len(axes) :]), 0)  # NaN goes to the end
    known = np.sum(~np.isnan(ordered), 0)
    known = known if skip_nan else np.where(known < n, 0, n)
    fractions, last = np.reshape(q, (-1, *[1] * known.ndim)), np.maximum(known - 1, 0)
    place = fractions * last
    if method != "linear":  # NumPy's quantile of the positions says where the method looks
        find = partial(np.quantile, method=method)
        place = np.vectorize(lambda q, last: find(np.arange(last + 1.0), q))(fractions, last)
    below = np.minimum(unwrap(place).astype(int), last)
    low = np.take_along_axis(ordered, below, 0)
    high = np.take_along_axis(ordered, np.minimum(below + 1, last), 0)
    share = (place - below).astype(dtype)
    result = low + share * np.where((share == 0) & np.isinf(high), 0, high - low)
    result = np.where(known > 0, result, np.nan)
    kept = [1 if i in axes else size for i, size in enumerate(a.shape)]
    return result.reshape((*np.shape(q), *(kept if keepdims else known.shape)))


implements(np.quantile)(partial(quantile, 1, False))
implements(np.percentile)(partial(quantile, 100, False))
implements(np.nanquantile)(partial(quantile, 1, True))
implements(np.nanpercentile)(partial(quantile, 100, True))
implements(np.nanmedian)(
    lambda a, axis=None, *, keepdims=False: quantile(1, True, a, 0.5, axis, keepdims=keepdims)
)


@implements(np.partition)
def partition(a: Array, kth: Any, axis: int | None = -1) -> Array:
    ranks = np.partition(unwrap(a), unwrap(kth), axis).argsort(axis).argsort(axis)
    return np.take_along_axis(np.sort(a, axis), ranks, axis)


def filled(a: Array, value: float) -> Array:
    """`a` with `value` in place of each NaN."""
    return np.where(np.isnan(a), value, a) if a.dtype.kind == "f" else a


def nan_extreme(
    pick: Any, never: float, a: Array, axis: Any = None, *, keepdims: bool = False
) -> Array:
    best = pick(filled(a, never), axis, keepdims=keepdims)
    unknown = np.isnan(a).all(axis, keepdims=keepdims)
    return np.where(unknown, np.nan, best) if a.dtype.kind == "f" else best


implements(np.nanmax)(partial(nan_extreme, np.max, -np.inf))
implements(np.nanmin)(partial(nan_extreme, np.min, np.inf))
implements(np.nanprod)(
    lambda a, axis=None, *, keepdims=False: filled(a, 1).prod(axis, keepdims=keepdims)
)
implements(np.nancumsum)(lambda a, axis=None: filled(a, 0).cumsum(axis))
implements(np.nancumprod)(lambda a, axis=None: filled(a, 1).cumprod(axis))


@implements(np.nanvar)
def nanvar(a: Array, axis: Any = None, *, ddof: float = 0, keepdims: bool = False) -> Array:
    centred = np.where(np.isnan(a), 0, a - np.nanmean(a, axis, keepdims=True))
    free = np.sum(~np.isnan(a), axis, keepdims=keepdims) - ddof
    divisor = np.where(free > 0, free, np.nan).astype(centred.dtype)
    return (centred * centred).sum(axis, keepdims=keepdims) / divisor


@implements(np.nanstd)
def nanstd(a: Array, axis: Any = None, *, ddof: float = 0, keepdims: bool = False) -> Array:
    variance = nanvar(a, axis, ddof=ddof, keepdims=keepdims)
    constant = np.nanmax(a, axis, keepdims=keepdims) == np.nanmin(a, axis, keepdims=keepdims)
    return np.where(constant & ~np.isnan(variance), 0, np.sqrt(variance))  # as for std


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
    weights = operand(weights).astype(np.float64)
    return SCATTER(weights, index=np.asarray(x, np.intp), shape=counts.shape)
