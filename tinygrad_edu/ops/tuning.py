"""Quicker forward functions for some ops of `core`. They compute the same, up to rounding."""

import math
from typing import Any

import numpy as np

from ..core.op import Array
from ..core.ops import MATMUL, POWER, SUM

SMALL = 64  # up to this many elements, the number of NumPy calls decides the time
WHOLE_POWERS = frozenset(range(-8, 9)) - {-1, 0, 1, 2}  # NumPy is quick at those four


def power(x: Array, p: Array) -> Array:
    """x ** p. For a small whole p, multiplying is up to 100 times as quick."""
    is_floats = type(x) is np.ndarray and x.dtype.char in "fd" and x.size > SMALL
    if not is_floats or type(p) not in (int, float) or p not in WHOLE_POWERS:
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
    if a.ndim == 2 and a.size + b.size < 50_000:
        return a.dot(b)  # for small matrices, it starts in half the time
    if a.ndim > 2:  # one large product is quicker than a small one for each matrix of a stack
        rows = a.reshape(math.prod(a.shape[:-1]), a.shape[-1])
        return (rows @ b).reshape(*a.shape[:-1], b.shape[1])
    return a @ b


def total(x: Array, axis: Any, keepdims: bool) -> Array:
    """x.sum(axis)."""
    if type(x) is not np.ndarray:
        return x.sum(axis, keepdims=keepdims)
    return np.add.reduce(x, axis, keepdims=keepdims)


POWER.forward, MATMUL.forward, SUM.forward = power, product, total
