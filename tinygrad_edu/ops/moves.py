"""NumPy's functions that copy elements to other places: tile, roll, flip, pad and others."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..core.op import Op
from ..tensor.values import Array
from .indexing import SCATTER
from .registry import Builtin, implements
from .shapes import view_of


def mover(function: Callable[..., Array], *names: str, **facts: Any) -> Callable[..., Array]:
    """Define the op for a NumPy function that copies elements about, and at most adds zeros.

    Run on the elements' numbers, the function itself shows where each one goes. `names` are
    its arguments after the first.
    """

    def rule(g: Array, out: Array, x: Array, **constants: Any) -> Array:
        numbers = np.arange(1, x.size + 1).reshape(x.shape)  # 0 marks an added zero
        sums = SCATTER(g, index=function(numbers, **constants), shape=(x.size + 1,))
        return sums[1:].reshape(x.shape)

    op = Builtin(facts.pop("name", function.__name__), function, rule, **facts)
    op.rule_formulas = ["{g}, with each element added back where it came from"]
    return by_keyword(op, *names)


def by_keyword(op: Op, *names: str) -> Callable[..., Array]:
    """Let `op` take its constants by position as well, under `names`."""

    def function(x: Any, *args: Any, **constants: Any) -> Array:
        if len(args) > len(names) or constants.get("out") is not None:
            raise TypeError(f"{op.name} of a tensor takes only {', '.join(names)}.")
        return op(x, **dict(zip(names, args, strict=False)), **constants)

    return function


def moves(function: Any, names: str, *samples: dict[str, Any]) -> Callable[..., Array]:
    """Define a mover, and make it what NumPy's `function` does to tensors."""
    moved = mover(function, *names.split(), signature="(m,n)", samples=samples)
    return implements(function)(moved)


moves(np.tile, "reps", {"reps": (2, 1, 2)})
moves(np.repeat, "repeats axis", {"repeats": 2, "axis": 0}, {"repeats": 3})
moves(np.take, "indices axis", {"indices": [0, -1, 0], "axis": 1}, {"indices": [[0], [-1]]})
moves(np.take_along_axis, "indices axis", {"indices": np.array([[0, -1, 0]]), "axis": 1})
moves(np.delete, "obj axis", {"obj": 0, "axis": 1})
moves(np.roll, "shift axis", {"shift": 1}, {"shift": (1, -2), "axis": (0, 1)})
ROT90 = moves(np.rot90, "k axes", {"k": 1})
DIAG = moves(np.diag, "k", {"k": 0})
DIAGONAL = moves(np.diagonal, "offset axis1 axis2", {"offset": 0})
implements(np.rot90)(lambda m, *args, **options: view_of(m, ROT90(m, *args, **options)))
implements(np.diag)(lambda v, k=0: view_of(v, DIAG(v, k)) if v.ndim == 2 else DIAG(v, k))
implements(np.diagonal)(lambda a, *args, **options: view_of(a, DIAGONAL(a, *args, **options)))

FLIP = Builtin(
    "flip",
    np.flip,
    lambda g, out, x, axis: np.flip(g, axis),
    signature="(...,n)",
    samples=[{"axis": None}, {"axis": -1}],
)
implements(np.flip)(lambda m, axis=None: view_of(m, FLIP(m, axis=axis)))
implements(np.flipud)(lambda m: np.flip(m, 0))
implements(np.fliplr)(lambda m: np.flip(m, 1))

for triangle in (np.tril, np.triu):
    keep = Builtin(
        triangle.__name__,
        triangle,
        lambda g, out, x, k=0, triangle=triangle: triangle(g, k),
        signature="(...,n)",
        samples=[{"k": 0}, {"k": -1}],
    )
    implements(triangle)(by_keyword(keep, "k"))


def unpad(g: Array, out: Array, x: Array, pad_width: Any, constant_values: Any) -> Array:
    before = np.broadcast_to(pad_width, (x.ndim, 2))[:, 0].tolist()
    return g[tuple(slice(i, i + size) for i, size in zip(before, x.shape, strict=True))]


PAD = Builtin(
    "pad",
    np.pad,
    unpad,
    signature="(m,n)",
    samples=[{"pad_width": ((1, 0), (2, 1)), "constant_values": 0.5}],
)
COPYING_MODES = ("edge", "reflect", "symmetric", "wrap")
pad_with_copies = mover(
    np.pad,
    name="pad_with_copies",
    signature="(m,n)",
    samples=[{"pad_width": (1, 2), "mode": mode} for mode in COPYING_MODES],
)


@implements(np.pad)
def pad(array: Any, pad_width: Any, mode: str = "constant", constant_values: Any = 0) -> Array:
    if isinstance(pad_width, dict):
        by_axis = {axis % array.ndim: width for axis, width in pad_width.items()}
        pad_width = [np.broadcast_to(by_axis.get(i, 0), 2).tolist() for i in range(array.ndim)]
    if mode == "constant":
        return PAD(array, pad_width=pad_width, constant_values=constant_values)
    if mode not in COPYING_MODES:
        raise TypeError(
            f"pad has no rule for mode {mode!r}. Use 'constant' or {COPYING_MODES}."
        )
    return pad_with_copies(array, pad_width=pad_width, mode=mode)
