"""Run one backward rule by itself, on numbers or on symbols."""

import ast
from contextlib import suppress
from inspect import unwrap
from typing import Any

import numpy as np

from ..core.node import Node
from ..core.ops import plain_times
from ..tensor.values import Array
from .symbols import Symbol, plain


@np.errstate(all="ignore")
def run_rule(node: Node, position: int, g: Array, *operands: Any) -> Array:
    """What the rule for one input makes of `g`, before broadcasting is undone.

    `operands` take the place of the node's own output and inputs.
    """
    rule = node.op and node.op.rules[position]
    assert rule is not None
    # The guards around a user's rule work on numbers only.
    rule = unwrap(rule) if isinstance(g, Symbol) else rule
    return rule(g, *(operands or (node.value, *node.values)), **node.constants)


def probe(node: Node) -> Array:
    """An upstream gradient without a pattern: all ones would hide a permutation."""
    values = np.random.default_rng(0).uniform(1, 2, node.value.shape)
    return values.astype(node.value.dtype)


@np.errstate(all="ignore")
def agree(a: Array, b: Array) -> bool:
    """Whether two results differ by rounding at most, wherever both are finite."""
    if np.shape(a) != np.shape(b):
        return False
    finite = np.isfinite(a) & np.isfinite(b)
    a, b = np.where(finite, a, 0.0), np.where(finite, b, 0.0)
    return bool(np.allclose(a, b, rtol=1e-3, atol=1e-4 * np.abs(b).max(initial=0)))


@np.errstate(all="ignore")
def local_derivative(node: Node, position: int) -> Array:
    """What the rule multiplies the upstream gradient by. None if it does something else."""
    g = probe(node)
    local = np.asarray(run_rule(node, position, np.ones_like(g)))
    with suppress(ValueError):  # their shapes do not even broadcast
        if agree(plain_times(g, local), run_rule(node, position, g)):
            return local
    return None


def traced(node: Node, position: int, g: Symbol, operands: list[Any]) -> Symbol | None:
    """Run the real rule on symbols. None if they cannot follow it."""
    with suppress(Exception):  # a rule may do anything, and the symbols follow only NumPy
        result = run_rule(node, position, g, *operands)
        if agree(plain(result), run_rule(node, position, g.value)):
            if isinstance(result, Symbol):
                return result
            return None if np.any(result) else Symbol(ast.Name("0"), np.asarray(result))
    return None
