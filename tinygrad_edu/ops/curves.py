"""Sampled curves and polynomials: grids, interpolation, slopes, areas and fits."""

from typing import Any

import numpy as np

from ..tensor.dispatch import unwrap
from ..tensor.values import Array
from .reductions import axes_of, part
from .registry import Builtin, implements, operand


@implements(np.linspace)
def linspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True) -> Array:
    width = 1.0 * np.subtract(stop, start)
    t = np.linspace(0, 1, num, endpoint, dtype=width.dtype).reshape(-1, *[1] * width.ndim)
    return np.where(t == 1, stop, np.add(start, t * width))  # the end is exact


@implements(np.meshgrid)
def meshgrid(*vectors: Any, indexing: Any = "xy") -> tuple[Array, ...]:
    positions = np.meshgrid(*(np.arange(np.size(v)) for v in vectors), indexing=indexing)
    return tuple(np.take(v, at) for v, at in zip(vectors, positions, strict=True))


@implements(np.interp)
def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Array:
    x, xp, fp = (operand(values).astype(np.float64) for values in (x, xp, fp))
    if xp.shape != fp.shape or xp.ndim != 1:
        raise ValueError(f"interp needs vectors of one length, not {xp.shape} and {fp.shape}.")
    i = np.maximum(np.searchsorted(xp, x, "right") - 1, 0)  # x lies between the points i and j
    j = np.minimum(i + 1, len(xp) - 1)
    slope = (fp[j] - fp[i]) / np.where(xp[j] == xp[i], 1, xp[j] - xp[i])
    y = np.where(x < xp[0], fp[0] if left is None else left, fp[i] + slope * (x - xp[i]))
    return np.where(x > xp[-1], fp[-1] if right is None else right, y)


@implements(np.diff)
def diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Array:
    if n < 0:
        raise ValueError(f"diff: the order must not be negative, but it is {n}.")
    a = operand(a)
    pieces = [operand(piece) for piece in (prepend, a, append) if piece is not None]
    if n and len(pieces) > 1:  # a single number is repeated along the whole edge
        edge = [1 if i in axes_of(a, axis) else size for i, size in enumerate(a.shape)]
        a = np.concatenate([p if p.ndim else np.broadcast_to(p, edge) for p in pieces], axis)
    for _ in range(n):
        a = part(a, axis, 1, None) - part(a, axis, None, -1)
    return a


@implements(np.gradient)
def gradient(f: Any, *spacings: Any, axis: Any = None) -> Array:
    f, axes = 1.0 * operand(f), axes_of(operand(f), axis)
    if len(spacings) <= 1:
        spacings = (spacings or (1.0,)) * len(axes)
    slopes = [slope_along(f, i, h) for i, h in zip(axes, spacings, strict=True)]
    return tuple(slopes) if len(axes) > 1 else slopes[0]


def slope_along(f: Array, axis: int, spacing: Any) -> Array:
    """The slope of the parabola through each point and its neighbours; at an end, of a line."""
    f = np.moveaxis(f, axis, -1)
    h = np.diff(spacing) if np.ndim(spacing) else spacing
    chords = np.diff(f) / h
    if np.ndim(h):  # the shorter chord has the larger weight
        inner = (chords[..., :-1] * h[1:] + chords[..., 1:] * h[:-1]) / (h[:-1] + h[1:])
    else:
        inner = (f[..., 2:] - f[..., :-2]) / (2 * h)
    slopes = np.concatenate([chords[..., [0]], inner, chords[..., [-1]]], -1, dtype=f.dtype)
    return np.moveaxis(slopes, -1, axis)


@implements(np.trapezoid)
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Array:
    y = np.moveaxis(operand(y), axis, -1)
    if x is not None:
        dx = np.diff(x if np.ndim(x) == 1 else np.moveaxis(x, axis, -1))
    return (dx * (y[..., 1:] + y[..., :-1]) / 2).sum(-1)


# The sums of v times each window of a longer vector a. This is NumPy's mode "valid".
CORRELATE = Builtin(
    "correlate",
    np.correlate,
    lambda g, out, a, v: np.convolve(g, v),
    lambda g, out, a, v: np.correlate(a, g),
    signature="(5),(3)",
)


@implements(np.convolve)
def convolve(a: Any, v: Any, mode: str = "full") -> Array:
    short, long = sorted((np.atleast_1d(a), np.atleast_1d(v)), key=len)
    k = len(short)
    padding = {"full": (k - 1, k - 1), "same": (k // 2, (k - 1) // 2), "valid": (0, 0)}[mode]
    return CORRELATE(np.pad(long, padding), short[::-1])


@implements(np.correlate)
def correlate(a: Any, v: Any, mode: str = "valid") -> Array:
    if len(a) < len(v):  # as in NumPy, which decides where mode "same" is centred
        return correlate(v, a, mode)[::-1].copy()
    return convolve(a, np.flip(v), mode)


# Polynomials, with the highest power first


@implements(np.polyval)
def polyval(p: Any, x: Any) -> Array:
    x = operand(x)
    y = np.zeros_like(x)
    for coefficient in operand(p):  # Horner's scheme
        y = y * x + coefficient
    return y


@implements(np.vander)
def vander(x: Array, N: int | None = None, increasing: bool = False) -> Array:
    powers = np.arange(len(x) if N is None else N)
    return x[:, None] ** (powers if increasing else powers[::-1])


@implements(np.polyfit)
def polyfit(x: Any, y: Any, deg: int) -> Array:
    powers = vander(1.0 * operand(x), deg + 1)
    scale = np.linalg.norm(unwrap(powers), axis=0)  # columns of one size lose fewer digits
    return (np.linalg.lstsq(powers / scale, y)[0].T / scale).T
