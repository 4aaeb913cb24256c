"""More of NumPy, each a few lines on top of the ops. They need no rule of their own."""

from typing import Any

import numpy as np

from ..tensor.values import Array
from .reductions import part
from .registry import implements, operand

implements(np.float_power)(lambda x, p: operand(x).astype(np.float64) ** p)
implements(np.copysign)(lambda x, sign: np.where(np.signbit(sign), -np.abs(x), np.abs(x)))


def skipping_nan(choose: Any, a: Any, b: Any) -> Array:
    return np.where(np.isnan(a), b, np.where(np.isnan(b), a, choose(a, b)))


implements(np.fmax)(lambda a, b: skipping_nan(np.maximum, a, b))
implements(np.fmin)(lambda a, b: skipping_nan(np.minimum, a, b))


@implements(np.polyval)
def polyval(p: Any, x: Any) -> Array:
    x = operand(x)
    y = np.zeros_like(x)
    for coefficient in operand(p):  # Horner's scheme
        y = y * x + coefficient
    return y


@implements(np.trapezoid)
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Array:
    y = np.moveaxis(operand(y), axis, -1)
    if x is not None:
        dx = np.diff(x if np.ndim(x) == 1 else np.moveaxis(x, axis, -1))
    return (dx * (part(y, -1, 1, None) + part(y, -1, None, -1)) / 2).sum(-1)


@implements(np.convolve)
def convolve(a: Any, v: Any, mode: str = "full") -> Array:
    short, long = sorted((np.atleast_1d(a), np.atleast_1d(v)), key=len)
    k = len(short)
    padding = {"full": (k - 1, k - 1), "same": (k // 2, (k - 1) // 2), "valid": (0, 0)}[mode]
    return np.lib.stride_tricks.sliding_window_view(np.pad(long, padding), k) @ short[::-1]


@implements(np.meshgrid)
def meshgrid(*vectors: Any, indexing: str = "xy") -> tuple[Array, ...]:
    positions = np.meshgrid(*(np.arange(np.size(v)) for v in vectors), indexing=indexing)  # type: ignore[call-overload]
    return tuple(np.take(v, at) for v, at in zip(vectors, positions, strict=True))


@implements(np.cov)
def cov(m: Array, *, rowvar: bool = True, bias: bool = False, ddof: int | None = None) -> Array:
    rows = np.atleast_2d(m if rowvar else m.T).astype(np.float64)
    centred = rows - rows.mean(1, keepdims=True)
    return (
        centred @ centred.T / (rows.shape[1] - (not bias if ddof is None else ddof))
    ).squeeze()
