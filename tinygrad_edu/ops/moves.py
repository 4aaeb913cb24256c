"""NumPy's functions that copy elements to other places: tile, roll, pad, sort and others.

Run on the elements' numbers in place of their values, such a function itself shows where each
element goes. So one rule serves for most of them.
"""

import inspect
from functools import partial
from typing import Any

import numpy as np

from ..tensor.dispatch import unwrap
from ..tensor.tensor import Tensor
from ..tensor.values import Array
from .indexing import SCATTER
from .registry import Builtin, implements, operand
from .shapes import view_of


def send_back(function: Any, g: Array, out: Array, x: Array, **constants: Any) -> Array:
    """Add each element of `g` to the place that `function` copied that element from."""
    numbers = np.arange(1, x.size + 1).reshape(x.shape)  # 0 marks an added zero
    sums = SCATTER(g, index=function(numbers, **constants), shape=(x.size + 1,))
    return sums[1:].reshape(x.shape)


def unsort(g: Array, out: Array, x: Array, axis: Any = -1, **how: Any) -> Array:
    """The k-th smallest element takes the gradient of the k-th smallest result."""
    in_order = np.take_along_axis(g, np.argsort(out, axis, kind="stable"), axis)
    rank = np.argsort(np.argsort(x, axis, kind="stable"), axis)
    return np.take_along_axis(in_order, rank, axis).reshape(x.shape)


def mover(
    function: Any, *samples: Any, rule: Any = None, view: bool = False, signature: str = "(m,n)"
) -> Any:
    """Define the op for NumPy's `function`. Without a `rule`, it has `send_back`."""
    op = Builtin(function.__name__, function, rule or partial(send_back, function))
    op.signature, op.samples = signature, samples or [{}]
    if rule in (None, unsort):
        op.rule_formulas = ["{g}, with each element added back where it came from"]
    names = list(inspect.signature(function).parameters)

    @implements(function)
    def move(*args: Any, **constants: Any) -> Array:
        if len(args) > len(names):  # as in PyTorch's x.repeat(2, 1, 1)
            raise TypeError(f"{op.name} of a tensor takes only {', '.join(names[1:])}.")
        constants.update(zip(names, args, strict=False))  # an op takes its constants by name
        x = constants.pop(names[0])
        moved = op(x if isinstance(x, Tensor) else Tensor(x), **constants)
        return view_of(x, moved) if view else moved

    return move


mover(np.tile, {"reps": (2, 1, 2)})
mover(np.repeat, {"repeats": 2, "axis": 0}, {"repeats": 3})
mover(np.resize, {"new_shape": (2, 5)})
mover(np.take_along_axis, {"indices": np.array([[0, -1, 0]]), "axis": 1})
mover(np.delete, {"obj": 0, "axis": 1})
mover(np.roll, {"shift": 1}, {"shift": (1, -2), "axis": (0, 1)})
mover(np.rot90, view=True)
mover(np.diagonal, view=True)
mover(np.diagflat)
diag = mover(np.diag)
implements(np.diag)(lambda v, k=0: view_of(v, diag(v, k)) if v.ndim == 2 else diag(v, k))
mover(np.tril, {"k": -1}, rule=lambda g, out, x, k=0: np.tril(g, k))
mover(np.triu, {"k": 1}, rule=lambda g, out, x, k=0: np.triu(g, k))
mover(np.flip, {}, {"axis": -1}, rule=lambda g, out, x, axis=None: np.flip(g, axis), view=True)
pass_on = lambda g, out, x, **shape: g  # the engine sums over the copies of a broadcast
mover(np.broadcast_to, {"shape": (2, 3, 4)}, rule=pass_on, view=True, signature="(3,1)")
implements(np.flipud)(lambda m: np.flip(m, 0))
implements(np.fliplr)(lambda m: np.flip(m, 1))
implements(np.compress)(lambda condition, a, axis=None: a.take(*np.where(condition), axis))
implements(np.extract)(lambda condition, arr: np.take(arr, np.flatnonzero(condition)))
mover(np.sort, {"axis": 0}, {"axis": None}, rule=unsort)
mover(np.partition, {"kth": 1, "axis": None}, rule=unsort, signature="(m,3)")


def unpad(g: Array, out: Array, x: Array, pad_width: Any, mode: str, **value: Any) -> Array:
    """A border of constants is cut off `g`. Any other border is made of copies."""
    if mode != "constant":
        return send_back(np.pad, g, out, x, pad_width=pad_width, mode=mode)
    one = np.ones([1] * x.ndim)  # padded, it shows where x begins
    corner = np.argwhere(np.pad(one, pad_width))[0].tolist()
    return g[tuple(slice(i, i + size) for i, size in zip(corner, x.shape, strict=True))]


MODES = ("constant", "edge", "reflect", "symmetric", "wrap")
padded = mover(np.pad, *({"pad_width": (1, 2), "mode": mode} for mode in MODES), rule=unpad)


@implements(np.pad)
def pad(array: Any, pad_width: Any, mode: str = "constant", constant_values: Any = 0) -> Array:
    if mode not in MODES:
        raise TypeError(f"pad has no rule for {mode=}. Use one of {MODES}.")
    value = {"constant_values": constant_values} if mode == "constant" else {}
    return padded(array, pad_width, mode, **value)


def rearranged(arrange: Any, arrays: Any) -> Array:
    """Do what `arrange` does to nested lists of arrays: join them, and pick by the numbers."""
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
implements(np.choose)(lambda a, choices: rearranged(partial(np.choose, unwrap(a)), [*choices]))


@implements(np.insert)
def insert(arr: Any, obj: Any, values: Any, axis: int | None = None) -> Array:
    arr = operand(arr)
    # The values take the array's dtype. np.asarray refuses to round tracked ones.
    values = (operand if arr.dtype.kind == "f" else np.asarray)(values).astype(arr.dtype)
    return rearranged(lambda i: np.insert(i[0], unwrap(obj), i[1], axis), [arr, values])
