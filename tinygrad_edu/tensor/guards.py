"""Run the functions of a user's own op so that a slip in them cannot spoil the graph."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..core.node import Node
from .values import Array, read_only


def guarded_forward(forward: Callable[..., Array], *values: Array, **constants: Any) -> Array:
    """Give `forward` copies to work in, and keep a copy of its result, which it may reuse."""
    out = forward(*map(private, values), **constants)
    return private(out)


def private(value: Array) -> Array:
    return value.copy("K") if type(value) is np.ndarray else value


def guarded_rule(node: Node, rule: Callable[..., Array], arguments: Any, lifted: bool) -> Array:
    """Call one of the rules of `node` with `(g, out, *inputs)`."""
    assert node.op is not None
    g, *values = arguments
    recorded = getattr(g, "requires_grad", False)
    if not lifted:
        g, *values = (read_only(a) if type(a) is np.ndarray else a for a in arguments)
    try:
        part = private(rule(g.copy() if recorded else g, *values, **node.constants))
    except ValueError as error:
        if "read-only" not in str(error):
            raise
        raise ValueError(
            f"The rule of {node.op.name} writes to one of its arguments, which other parts "
            "of the graph share. Compute a new array, or begin with g = g.copy()."
        ) from error
    if recorded and not getattr(part, "requires_grad", False) and np.any(part):
        raise TypeError(
            f"The rule of {node.op.name} leaves the graph (does it read g.data?), so it has "
            "no higher derivatives. Compute with g itself."
        )
    if node.op.elementwise and part is not None:  # zero times anything is zero
        part = np.where((g == 0) & np.isnan(part), 0, part)
    return part
