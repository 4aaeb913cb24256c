"""More of NumPy, each a few lines on top of the ops. They need no rule of their own."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..tensor.dispatch import unwrap
from ..tensor.values import Array
from .registry import implements, operand

implements(np.float_power)(lambda x, p: operand(x).astype(np.float64) ** p)
implements(np.copysign)(lambda x, sign: np.where(np.signbit(sign), -np.abs(x), np.abs(x)))
implements(np.divmod)(lambda a, b: (np.floor_divide(a, b), np.remainder(a, b)))
implements(np.modf)(lambda x: (x - np.trunc(1.0 * x), np.trunc(1.0 * x)))


def skipping_nan(choose: Any, a: Any, b: Any) -> Array:
    return np.where(np.isnan(a), b, np.where(np.isnan(b), a, choose(a, b)))


implements(np.fmax)(lambda a, b: skipping_nan(np.maximum, a, b))
implements(np.fmin)(lambda a, b: skipping_nan(np.minimum, a, b))


@implements(np.sinc)
def sinc(x: Array) -> Array:
    """sin(y) / y for y = πx. Near 0 its series is used, so that the derivatives are right."""
    y = np.pi * x
    near = np.abs(y) < 0.2
    far, square = np.where(near, 1, y), np.where(near, y, 0) ** 2
    series = 1
    for k in (10, 8, 6, 4, 2):
        series = 1 - series * square / (k * (k + 1))
    return np.where(near, series, np.sin(far) / far)


@implements(np.select)
def select(condlist: Any, choicelist: Any, default: Any = 0) -> Array:
    for condition, choice in list(zip(condlist, choicelist, strict=True))[::-1]:
        default = np.where(condition, choice, default)
    return default


@implements(np.apply_along_axis)
def apply_along_axis(func1d: Any, axis: int, arr: Array, *args: Any, **options: Any) -> Array:
    moved = np.moveaxis(arr, axis, -1)
    results = [func1d(moved[i], *args, **options) for i in np.ndindex(moved.shape[:-1])]
    stacked, new = np.stack(results), np.shape(results[0])
    places = np.arange(len(new)) + axis % arr.ndim
    return np.moveaxis(stacked.reshape(moved.shape[:-1] + new), range(-len(new), 0), places)


@implements(np.meshgrid)
def meshgrid(*vectors: Any, indexing: str = "xy") -> tuple[Array, ...]:
    positions = np.meshgrid(*(np.arange(np.size(v)) for v in vectors), indexing=indexing)  # type: ignore[call-overload]
    return tuple(np.take(v, at) for v, at in zip(vectors, positions, strict=True))


def rearranged(arrange: Callable[[Any], Array], arrays: Any) -> Array:
    """Do what `arrange` does to nested lists of arrays, whose elements it only copies.

    Given the elements' numbers in place of their values, NumPy shows where each one goes.
    """
    pool: list[Array] = []

    def numbered(x: Any) -> Any:
        if type(x) is list:
            return [numbered(part) for part in x]
        start = sum(earlier.size for earlier in pool)
        pool.append(np.ravel(x))
        return np.arange(start, start + np.size(x)).reshape(np.shape(x))

    places = arrange(numbered(arrays))
    return np.concatenate(pool)[places]


implements(np.block)(partial(rearranged, np.block))
implements(np.resize)(lambda a, new_shape: rearranged(lambda i: np.resize(i, new_shape), a))
implements(np.choose)(lambda a, choices: rearranged(partial(np.choose, unwrap(a)), choices))
implements(np.compress)(
    lambda condition, a, axis=None: rearranged(
        partial(np.compress, unwrap(condition), axis=axis), a
    )
)
implements(np.extract)(lambda condition, arr: np.compress(np.ravel(condition), arr))
implements(np.diagflat)(lambda v, k=0: np.diag(v.ravel(), k))


@implements(np.insert)
def insert(arr: Any, obj: Any, values: Any, axis: int | None = None) -> Array:
    arr = operand(arr)
    # The values take the array's dtype. np.asarray refuses to round tracked ones.
    values = (operand if arr.dtype.kind == "f" else np.asarray)(values).astype(arr.dtype)
    return rearranged(lambda i: np.insert(i[0], unwrap(obj), i[1], axis), [arr, values])


def cumulative(
    run: Any, first: int, x: Array, *, axis: Any = None, include_initial: bool = False
) -> Array:
    if axis is None and x.ndim > 1:
        raise ValueError("A tensor with more than one axis needs axis=.")
    totals = run(np.atleast_1d(x), axis or 0)
    return insert(totals, 0, first, axis) if include_initial else totals


NEWER: dict[str, Any] = {  # than NumPy 2.0
    "cumulative_sum": partial(cumulative, np.cumsum, 0),
    "cumulative_prod": partial(cumulative, np.cumprod, 1),
    "unstack": lambda x, *, axis=0: tuple(np.moveaxis(x, axis, 0)),
    "matvec": lambda a, x: (a @ operand(x)[..., None]).squeeze(-1),
    "vecmat": lambda x, a: (operand(x)[..., None, :] @ a).squeeze(-2),
}
for name in NEWER.keys() & vars(np).keys():
    implements(getattr(np, name))(NEWER[name])
