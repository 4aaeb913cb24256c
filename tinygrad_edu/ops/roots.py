"""The square of a root or of a norm, as one op.

At 0 the root has an infinite slope and the square has the slope 0, so the chain rule cannot
give the slope of the two together. But ½‖w‖² is smooth there, and is the SVM's objective.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..core.node import Node
from ..core.op import Op
from ..core.ops import MULTIPLY, POSITIVE, POWER
from ..tensor.tensor import Tensor, wrap
from ..tensor.values import Array
from .arithmetic import ABS, HYPOT, SQRT, SQUARE
from .linalg import LENGTH
from .reductions import STD, VAR
from .registry import Builtin, implements

ROOT_SQUARED = Builtin(
    "root_squared",
    lambda x: np.sqrt(x) ** 2,
    lambda g, out, x: g,
    formula="sqrt({0}) ** 2",
    elementwise=True,
    domain=POSITIVE,
)

# For each op that is a square root: what it is the root of, from the op's arguments.
UNDER_THE_ROOT: dict[Op | None, Callable[..., Array]] = {
    SQRT: lambda x: x,
    POWER: lambda x, p: x if np.isscalar(p) and p == 0.5 else None,
    ABS: lambda x: x**2,
    HYPOT: lambda a, b: a**2 + b**2,
    LENGTH: lambda x, **axes: (x**2).sum(**axes),
    STD: VAR,
}


def squared_root(root: Node) -> Array:
    """The square of `root` as one op. None if the chain rule does as well, as away from 0."""
    if type(root.value) in (np.ndarray, np.float64, np.float32) and root.value.all():
        return None
    args = [wrap(n) if n else value for n, value in zip(root.inputs, root.values, strict=True)]
    inside = UNDER_THE_ROOT[root.op](*args, **root.constants)
    return None if inside is None else ROOT_SQUARED(inside)


def squaring(op: Op, x: Any, *other: Any) -> Array:
    """`op(x, *other)`, which is known to be the square of `x`."""
    is_root = isinstance(x, Tensor) and x.node.op in UNDER_THE_ROOT
    square = squared_root(x.node) if is_root else None
    return op(x, *other) if square is None else square


@implements(np.power)
def power(x: Any, p: Any) -> Array:
    return squaring(POWER, x, p) if type(p) in (int, float) and p == 2 else POWER(x, p)


POWER.rule_formulas = [None, "{g} * ({out} * log({0}))"]


implements(np.multiply)(lambda a, b: squaring(MULTIPLY, a, b) if a is b else MULTIPLY(a, b))
implements(np.square)(lambda x: squaring(SQUARE, x))
