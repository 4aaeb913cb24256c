"""Ops that read and write elements. A gradient goes back to where its element came from."""

import math
import operator
from typing import Any

import numpy as np

from ..core.node import recording
from ..core.op import Op
from ..core.ops import PLAIN
from ..tensor.dispatch import unwrap
from ..tensor.stand_in import interceptable, stand_ins
from ..tensor.tensor import Tensor, as_view
from ..tensor.values import Array, is_basic, untracked_value
from ..tensor.versions import LARGE, Version, is_watchable, release, watchable, write_into
from ..tensor.writes import Slice, current
from .reductions import along, axes_of
from .registry import Builtin, implements, operand

INDICES = [
    {"index": (slice(None, None, -1), 0)},
    {"index": ([0, 0, -1],)},
    {"index": np.array([[0, -1], [-1, 0]])},
    {"index": ([0, 0], [-1, -1])},
]


@interceptable
def add_at(g: Array, index: Any, shape: tuple[int, ...]) -> Array:
    """Zeros of `shape`, with `g` added at `index`. A position picked twice gets both parts."""
    total = np.zeros(shape, g.dtype)
    add_into(total, g, index)
    return total


def add_into(total: Array, g: Array, index: Any) -> None:
    if is_basic(index):
        total[index] += g
    else:  # np.add.at is far quicker on flat positions
        np.add.at(total.reshape(-1), flat_positions(index, total.shape).ravel(), g.ravel())


def flat_positions(index: Any, shape: tuple[int, ...]) -> Array:
    """Where the elements at `index` lie in the flattened array."""
    steps = [math.prod(shape[i + 1 :]) for i in range(len(shape))]
    if type(index) is np.ndarray and index.dtype.kind == "i":  # rows, as of an embedding table
        return index.astype(np.intp)[..., None] * steps[0] + np.arange(steps[0])
    # A broadcast grid has no memory of its own, so this costs only as much as is picked.
    grids = zip(np.indices(shape, sparse=True), steps, strict=True)
    parts = (np.broadcast_to(grid * step, shape)[index] for grid, step in grids)
    return sum(parts, np.broadcast_to(0, shape)[index])


@interceptable
def replace_at(x: Array, value: Array, index: Any) -> Array:
    """A copy of `x` with `value` written at `index`."""
    edited = np.array(x)
    edited[index] = value
    return edited


@interceptable
def last_writes(index: Any, shape: tuple[int, ...]) -> Array:
    """Which of the values written at `index` stay: at a repeated position, only the last."""
    writer = np.zeros(shape, int)
    order = np.arange(writer[index].size).reshape(writer[index].shape)
    writer[index] = order
    return writer[index] == order


@interceptable
def pick(x: Array, index: Any) -> Array:
    """`x[index]`."""
    return x[index]


class Pieces:
    """A gradient that is still a list of pieces. The sweep calls it to get the array.

    A loop that reads n parts of a tensor then needs one array of zeros, and not n of them.
    """

    __array_ufunc__ = None  # so that `array + pieces` comes to `__radd__`

    def __init__(self, x: Array, pieces: list[tuple[Any, Array]], erased: Any = None) -> None:
        self.x, self.shape, self.dtype, self.pieces = x, x.shape, x.dtype, pieces
        self.erased = erased  # (array, index): start from that array, with 0 at the index

    def __add__(self, other: Any) -> "Pieces":
        is_list = type(other) is Pieces and other.erased is None
        self.pieces += other.pieces if is_list else [(..., other)]  # one piece that covers all
        return self

    __radd__ = __add__

    def __call__(self) -> Array:
        total, index = self.erased or (np.zeros(self.shape, self.dtype), None)
        if self.erased:
            total[index] = 0
        for index, g in self.pieces:
            add_into(total, g() if type(g) is Pieces else g, index)
        if type(self.x) is Version:
            self.x.gradient = total  # nobody else keeps it, so `kept_rule` may write to it
        return total


def pick_with_work(x: Array, index: Any) -> tuple[Array, Any]:
    """`x[index]`, and whether its gradient may be `Pieces`."""
    is_plain = type(x) is np.ndarray and not stand_ins(index)
    picked = x[index] if is_plain else pick(x, index=index)
    return picked, (type(picked) in PLAIN) or None


def index_rule(g: Array, out: Array, x: Array, index: Any, work: Any = None) -> Array:
    if work and type(g) in PLAIN:
        return Pieces(x, [(index, g)])
    return SCATTER(g, index=index, shape=x.shape)


def replace_with_work(x: Array, value: Array, index: Any) -> tuple[Array, Any]:
    """`replace_at`, and for a large array its `Version`."""
    if type(x) in (np.ndarray, Version) and x.size >= LARGE and not stand_ins(value, index):
        return write_into(x, value, index)
    return replace_at(x, value, index=index), None


def kept_rule(g: Array, out: Array, x: Array, _: Array, index: Any, work: Any = None) -> Array:
    """The elements that were overwritten get no gradient."""
    if work is None or type(g) is not np.ndarray:
        return ASSIGN(g, 0, index=index)
    is_spare, work.gradient = work.gradient is g and type(out) is Version, None
    return Pieces(x, [], (g if is_spare else np.array(g, order="C"), index))


def new_rule(g: Array, out: Array, x: Array, _: Array, index: Any, work: Any = None) -> Array:
    """Each written value gets the gradient of its place, unless a later one replaced it."""
    picked = INDEX(g, index=index)
    if not is_basic(index):
        return np.where(last_writes(index, x.shape), picked, 0)
    return picked if work is None else picked.copy()  # the other rule may write to g


INDEX: Op = Builtin(
    "index",
    pick,
    index_rule,
    with_work=pick_with_work,
    formula="{0}[{index}]",
    signature="(m,n)",
    samples=INDICES,
)
SCATTER: Op = Builtin(
    "scatter",
    add_at,
    lambda g, out, x, index, shape: INDEX(g, index=index),
    formula="zeros({shape}) with [{index}] += {0}",
    signature="(3)",
    samples=[{"index": [1, 1, 0], "shape": (4,)}, {"index": (slice(3), 1), "shape": (4, 2)}],
)
ASSIGN: Op = Builtin(
    "assign",
    replace_at,
    kept_rule,
    new_rule,
    formula="{0} with [{index}] = {1}",
    with_work=replace_with_work,
    signature="(3,n),(n)",
    samples=[{"index": 1}, {"index": slice(2)}, {"index": [2, 0, 2]}],
)


@implements(operator.getitem)
def getitem(x: Tensor, index: Any) -> Array:
    picked = INDEX(x, index=index)
    if is_watchable(x.node.value):  # do not hold the array, so that the next write can take it
        picked.node.value = picked.node.value.copy()
        if picked.node.op and type(x.node.work) is Version:
            picked.node.values = (x.node.work,)
    return as_view(picked, Slice(x, index)) if is_basic(index) else picked


@implements(operator.setitem)
def with_item(x: Tensor, index: Any, value: Any) -> Array:
    """What `x` becomes after `x[index] = value`."""
    if isinstance(value, Tensor) and value.requires_grad:
        if x.dtype.kind != "f":
            untracked_value(value, f"Writing into a tensor of {x.dtype}", "Use dtype=float.")
        while value.ndim and len(value) == 1:  # NumPy lets a value have spare leading axes
            value = value.reshape(value.shape[1:])
    node = x.node
    if type(node.work) is not Version or x.origin is not None or not recording.get():
        return ASSIGN(x, value, index=index)
    if type(node.value) is np.ndarray:
        release(node)
    try:
        return ASSIGN(x, value, index=index)
    except BaseException:
        node.value = watchable(node.work)
        raise


@implements(np.add.at)
def scatter_add(a: Any, indices: Any, b: Any) -> None:
    if not isinstance(a, Tensor):
        return np.add.at(a, unwrap(indices), np.asarray(b))
    parts = np.broadcast_to(operand(b), a.detach()[indices].shape)
    a[...] = current(a) + SCATTER(parts, index=indices, shape=a.shape)
    return None


@implements(np.take)
def take(a: Array, indices: Any, axis: int | None = None, *, mode: Any = "raise") -> Array:
    (a, axis), index = along(a, axis), operand(indices)
    if mode != "raise" or index.dtype.kind != "i":  # NumPy knows which positions are meant
        index = np.take(np.arange(a.shape[axis]), indices, mode=mode)
    before = (slice(None),) * axes_of(a, axis)[0]
    return INDEX(a, index=(*before, index) if before else index)


@implements(np.put_along_axis)
def put_along_axis(arr: Any, indices: Any, values: Any, axis: int) -> None:
    index = list(np.indices(arr.shape, sparse=True))
    index[axis] = indices
    arr[tuple(index)] = values
