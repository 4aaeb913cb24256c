"""Quicker forward functions for some ops of `core`. They compute the same, up to rounding."""

import ctypes
import math
import sys
from typing import Any

import numpy as np

from ..core.op import Array
from ..core.ops import MATMUL, POWER, QUOTIENT, RELU, SUM, TIMES
from ..tensor.stand_in import interceptable

SMALL = 256  # up to this many elements, NumPy's own way is quick enough
SHORT = 32  # NumPy reduces an array row by row, which is slow for rows as short as this
SMALL_PRODUCT = 50_000  # elements; below it, `a.dot(b)` takes half the time of `a @ b`
WHOLE_POWERS = frozenset(range(-8, 9)) - {-1, 0, 1, 2}  # NumPy is quick at those four
ONES = {np.dtype(dtype): np.ones(4096, dtype) for dtype in (np.float32, np.float64)}

# glibc gives the memory of a freed graph back to the system, and the next step then spends half
# its time waiting for new pages. So let it keep up to 1 GB, in blocks of up to 32 MB.
if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
    M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
    mallopt(M_TRIM_THRESHOLD, 1 << 30)
    mallopt(M_MMAP_THRESHOLD, 32 << 20)


def power(x: Array, p: Array) -> Array:
    """x ** p. For a small whole p, multiplying is up to 100 times as quick."""
    is_whole = type(p) in (int, float) and p in WHOLE_POWERS
    if not (is_whole and type(x) is np.ndarray and x.size > SMALL and x.dtype in ONES):
        return x**p
    base = x if p > 0 else 1 / x
    result = base * base
    for _ in range(abs(int(p)) - 2):
        result *= base
    return result


def product(a: Array, b: Array) -> Array:
    """a @ b."""
    if type(a) is not np.ndarray or type(b) is not np.ndarray or b.ndim != 2:
        return a @ b
    if a.ndim == 2 and a.size + b.size < SMALL_PRODUCT:
        return a.dot(b)
    if a.ndim > 2:  # one large product is quicker than a small one for each matrix of a stack
        rows = a.reshape(math.prod(a.shape[:-1]), a.shape[-1])
        return (rows @ b).reshape(*a.shape[:-1], b.shape[1])
    return a @ b


def total(x: Array, axis: Any, keepdims: bool) -> Array:
    """x.sum(axis). Over the last axis or the first ones, a product with ones is quicker."""
    if type(x) is not np.ndarray:
        return x.sum(axis, keepdims=keepdims)
    if x.size > SMALL and x.ndim > 1 and x.dtype in ONES and x.flags.c_contiguous:
        ones, axes = ONES[x.dtype], axis if type(axis) is tuple else (axis,)
        if axes == (0,) and x.ndim == 2 and len(x) <= 4096 and not keepdims:  # a bias
            return ones[: len(x)].dot(x)
        if axes in ((-1,), (x.ndim - 1,)) and (n := x.shape[-1]) <= SMALL:
            return x.reshape(-1, n).dot(ones[:n]).reshape(x.shape[:-1] + (1,) * keepdims)
        k = len(axes)
        if 0 < k < x.ndim and axes == (0, 1, 2)[:k] and (n := math.prod(x.shape[:k])) <= 4096:
            return ones[:n].dot(x.reshape(n, -1)).reshape((1,) * k * keepdims + x.shape[k:])
    return np.add.reduce(x, axis, keepdims=keepdims)  # type: ignore[call-overload]


def greatest(x: Array, axis: Any, least: Array) -> Array:
    """x.max(axis), from `least` up. Stored by columns, short rows take a few long passes."""
    if type(x) is np.ndarray and x.size >= 4096 and axis == -1 and x.shape[-1] <= SHORT:
        x = np.moveaxis(np.ascontiguousarray(np.moveaxis(x, -1, 0)), 0, -1)
    return np.maximum.reduce(x, axis, keepdims=True, initial=least)


def rectify(x: Array) -> Array:
    """max(x, 0). NumPy compares two arrays three times as fast as an array and a number."""
    if type(x) is not np.ndarray or x.size < 4096 or x.dtype not in ONES:
        return np.maximum(x, 0)
    out = np.zeros_like(x)
    return np.maximum(x, out, out=out)


POWER.forward, MATMUL.forward, SUM.forward, RELU.forward = power, product, total, rectify

# These two look for NaN in their result, which a stand-in cannot do.
TIMES.forward, QUOTIENT.forward = interceptable(TIMES.forward), interceptable(QUOTIENT.forward)
