"""Many gradients in one sweep: a stack of arrays that the rules take for a single array."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..core.ops import TIMES
from ..ops.indexing import add_at, pick
from ..ops.reductions import axes_of
from ..tensor.stand_in import Method, StandIn
from ..tensor.values import Array, is_basic


class Batch(StandIn):
    """Acts as each of `rows[0]`, `rows[1]`, ... at once.

    The common steps of a rule are one NumPy call on all rows. The others go row by row.
    """

    def __init__(self, rows: Array) -> None:
        self.rows, self.dtype = rows, rows.dtype
        self.shape, self.ndim, self.size = rows.shape[1:], rows.ndim - 1, rows[0].size

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        raise TypeError("A batch of gradients is not one array.")

    def __bool__(self) -> bool:
        raise TypeError("A batch of gradients has no single truth value.")

    def stand_for(self, function: Any, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
        if "out" in options:
            raise TypeError("A batch of gradients cannot be written to.")
        if isinstance(function, np.ufunc) and function.signature is None and not options:
            return elementwise(function, *args)
        return AT_ONCE.get(function, partial(row_by_row, function))(*args, **options)


def row_by_row(function: Callable[..., Array], *args: Any, **options: Any) -> Array:
    """Call `function` for each row of the batches among `args`."""
    batches = [arg for arg in args if isinstance(arg, Batch)]
    if not batches:
        raise TypeError("A batch of gradients cannot be passed inside a list.")
    results = [
        function(*(a.rows[i, ...] if isinstance(a, Batch) else a for a in args), **options)
        for i in range(len(batches[0].rows))
    ]
    if not isinstance(results[0], np.ndarray | np.generic):
        raise TypeError("Only arrays can form a batch.")
    return Batch(np.array(results))


def aligned(x: Any, ndim: int) -> Array:
    """The rows of a batch, with axes added so that they broadcast as `ndim` axes would."""
    return x.rows[:, *[None] * (ndim - x.ndim)] if isinstance(x, Batch) else x


def elementwise(function: Callable[..., Array], *args: Any) -> Array:
    ndim = max(arg.ndim if isinstance(arg, Batch) else np.ndim(arg) for arg in args)
    return Batch(function(*(aligned(arg, ndim) for arg in args)))


def matmul(a: Array, b: Array) -> Array:
    if not isinstance(b, Batch) and np.ndim(b) <= 2:
        return Batch(a.rows @ b)
    if not isinstance(a, Batch) and np.ndim(a) <= 2 and b.ndim == 1:
        return Batch(b.rows @ np.transpose(a))
    if min(len(np.shape(x.rows[0] if isinstance(x, Batch) else x)) for x in (a, b)) >= 2:
        return elementwise(np.matmul, a, b)  # stacks of matrices broadcast in the same way
    return row_by_row(np.matmul, a, b)


def in_each_row(index: Any) -> tuple[Any, ...]:
    return (slice(None), *(index if isinstance(index, tuple) else (index,)))


def select(x: Batch, index: Any) -> Array:
    return Batch(x.rows[in_each_row(index)]) if is_basic(index) else row_by_row(pick, x, index)


def reshape(x: Batch, *shape: Any) -> Array:
    return Batch(x.rows.reshape(len(x.rows), *x.rows[0].reshape(*shape).shape))


def total(x: Batch, axis: Any = None, keepdims: bool = False) -> Array:
    return Batch(x.rows.sum(tuple(i + 1 for i in axes_of(x, axis)), keepdims=keepdims))


def broadcast_to(x: Batch, shape: tuple[int, ...]) -> Array:
    return Batch(np.broadcast_to(aligned(x, len(shape)), (len(x.rows), *shape)))


def scatter(g: Batch, index: Any, shape: tuple[int, ...]) -> Array:
    if not is_basic(index):
        return row_by_row(add_at, g, index, shape)
    return Batch(add_at(g.rows, in_each_row(index), (len(g.rows), *shape)))


AT_ONCE: dict[Any, Callable[..., Array]] = {
    TIMES.forward: partial(elementwise, TIMES.forward),
    np.where: partial(elementwise, np.where),
    np.broadcast_to: broadcast_to,
    np.matmul: matmul,
    Method("reshape"): reshape,
    Method("sum"): total,
    Method("astype"): lambda x, dtype, copy=True: Batch(x.rows.astype(dtype, copy=copy)),
    operator.getitem: select,
    pick: select,
    add_at: scatter,
}
