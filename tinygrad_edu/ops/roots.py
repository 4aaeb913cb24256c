"""The square of a root or of a norm, as one op.

At 0 the root has an infinite slope and the square has the slope 0, so the chain rule cannot
give the slope of the two together. But ½‖w‖² is smooth there, and is the SVM's objective.
"""

from typing import Any

import numpy as np

from ..core.node import Node
from ..core.op import Op, Rule
from ..core.ops import DIVIDE, MULTIPLY, POSITIVE, POWER
from ..tensor.tensor import Tensor, wrap
from ..tensor.values import Array
from .arithmetic import ABS, HYPOT, SQRT, SQUARE
from .linalg import LENGTH
from .reductions import STD, VAR
from .registry import elementwise, implements

ROOT_SQUARED = elementwise(
    "root_squared",
    lambda x: np.sqrt(x) ** 2,
    lambda g, out, x: g,
    formula="sqrt({0}) ** 2",
    domain=POSITIVE,
)

# For each op that is a square root: what it is the root of, from the op's arguments.
UNDER_THE_ROOT: dict[Op | None, Rule] = {
    SQRT: lambda x: x,
    POWER: lambda x, p: x if np.isscalar(p) and p == 0.5 else None,
    ABS: lambda x: x**2,
    HYPOT: lambda a, b: a**2 + b**2,
    LENGTH: lambda x, **axes: (x**2).sum(**axes),
    STD: VAR,
}


def is_root(node: Node | None, depth: int = 3) -> bool:
    """Whether `node` is a root, or a few factors times a root, as in norm(x - c) / sigma."""
    if node is None or node.op not in (MULTIPLY, DIVIDE):
        return node is not None and node.op in UNDER_THE_ROOT
    return depth > 0 and any(is_root(source, depth - 1) for source in node.inputs)


def squaring(op: Op, x: Any, *other: Any) -> Array:
    """`op(x, *other)`, which is known to be the square of `x`."""
    if not isinstance(x, Tensor) or not is_root(root := x.node) or root.value.all():
        return op(x, *other)  # away from 0, the chain rule does as well
    args = [wrap(n) if n else value for n, value in zip(root.inputs, root.values, strict=True)]
    if root.op is MULTIPLY or root.op is DIVIDE:
        return root.op(*(arg**2 for arg in args))
    inside = UNDER_THE_ROOT[root.op](*args, **root.constants)
    return op(x, *other) if inside is None else ROOT_SQUARED(inside)


@implements(np.power)
def power(x: Any, p: Any) -> Array:
    return squaring(POWER, x, p) if type(p) in (int, float) and p == 2 else POWER(x, p)


@implements(np.multiply)
def multiply(a: Any, b: Any) -> Array:
    """The product is a square too if `a` and `b` are the same root of the same tensor."""
    is_square = a is b
    if isinstance(b, Tensor) and b.node.op in (SQRT, LENGTH) and isinstance(a, Tensor):
        m, n = a.node, b.node
        is_square = (m.op, m.inputs, m.constants) == (n.op, n.inputs, n.constants)
    return squaring(MULTIPLY, a, b) if is_square else MULTIPLY(a, b)


implements(np.square)(lambda x: squaring(SQUARE, x))
