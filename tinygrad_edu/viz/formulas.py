"""Write down an op and its backward rules, as templates with places for the tensors' names.

In a template, `{0}`, `{1}`, ... are the inputs, `{out}` is the output and `{g}` its gradient.
"""

import ast
import re
from inspect import unwrap
from string import Formatter
from typing import Any

import numpy as np

from ..core.node import Node
from ..core.sweep import conform
from ..tensor.values import Array, read_only
from .symbols import TOO_LARGE, Symbol, call, plain, unusual, written

POWERS = {"2": "²", "3": "³"}


def is_number(node: Node, position: int) -> bool:
    """Whether an input is a plain number, which goes into the formula and gets no box."""
    return node.inputs[position] is None and not np.ndim(node.values[position])


def arguments(node: Node) -> list[Any]:
    """The inputs of `node` as symbols; plain numbers stay themselves."""
    return [
        value if is_number(node, i) else Symbol(ast.Name(f"{{{i}}}"), read_only(value))
        for i, value in enumerate(node.values)
    ]


def formula(node: Node) -> str:
    """The template for how `node` was computed, such as `{0} @ {1} + {2}`."""
    op, inputs = node.op, arguments(node)
    assert op is not None
    if op.name == "transpose" and node.constants == {"axes": (1, 0)}:
        return "{0}.T"
    if op.formula is not None:
        try:
            return filled_in(op.formula, inputs, node.constants)
        except (KeyError, ValueError):
            pass  # a formula that does not fit its op should not cost the picture
    return ast.unparse(call(op.name, inputs, unusual(op, node.constants)))


def filled_in(pattern: str, inputs: list[Any], constants: dict[str, Any]) -> str:
    """Put the numbers and constants into an op's own formula."""
    known = {str(i): x for i, x in enumerate(inputs)} | constants
    text = ""
    for before, field, _, _ in Formatter().parse(pattern):
        text += before.replace("{", "{{").replace("}", "}}")
        if field is None:
            continue
        tree = written(known[field], in_brackets=before.endswith("["))
        part = ast.unparse(tree)
        if before.endswith("[") and isinstance(tree, ast.Tuple) and tree.elts:
            part = part[1:-1]  # x[0, 1], not x[(0, 1)]
        elif part.startswith("-") and field.isdigit() and not before.endswith(("(", ", ")):
            part = f"({part})"
        text += part
    return text


def run_rule(node: Node, position: int, g: Array) -> Array:
    """What the rule for one input makes of `g`, before broadcasting is undone."""
    assert node.op is not None
    rule = node.op.rules[position]
    assert rule is not None
    with np.errstate(all="ignore"):
        return rule(g, node.value, *node.values, **node.constants)


def probe(node: Node) -> Array:
    """An upstream gradient without a pattern: all ones would hide a permutation."""
    values = np.random.default_rng(0).uniform(1, 2, node.value.shape)
    return values.astype(node.value.dtype)


def agree(a: Array, b: Array) -> bool:
    """Whether two results differ by rounding at most, wherever both are finite."""
    if np.shape(a) != np.shape(b):
        return False
    finite = np.isfinite(a) & np.isfinite(b)
    a, b = np.where(finite, a, 0.0), np.where(finite, b, 0.0)
    with np.errstate(all="ignore"):
        return bool(np.allclose(a, b, rtol=1e-3, atol=1e-4 * np.abs(b).max(initial=0)))


def traced(node: Node, position: int, g: Symbol, summed: bool = True) -> Any:
    """Run the real rule on symbols. None if they cannot follow it."""
    op, source = node.op, node.inputs[position]
    assert op is not None and source is not None
    rule = op.rules[position]
    assert rule is not None
    out = Symbol(ast.Name("{out}"), read_only(node.value))
    try:
        with np.errstate(all="ignore"):
            result = unwrap(rule)(g, out, *arguments(node), **node.constants)
            if not agree(plain(result), run_rule(node, position, g.value)):
                return None
            if not isinstance(result, Symbol):
                return None if np.any(result) else 0
            result = conform(result, node, source) if summed else result
    except Exception:  # a rule may do anything, and the symbols follow only NumPy
        return None
    return None if TOO_LARGE in str(result) else result


def traced_rule(node: Node, position: int) -> Any:
    """The symbol for what an edge sends back, or 0; None if it cannot be derived."""
    return traced(node, position, Symbol(ast.Name("{g}"), probe(node)))


def rule(node: Node, position: int, longest: int) -> str | None:
    """The template for what an edge sends back; None if there is no short one."""
    result = traced_rule(node, position)
    return None if result is None or len(str(result)) > longest else str(result)


def local_derivative(node: Node, position: int, longest: int) -> str | None:
    """The template for what the rule multiplies by: the rule itself, with 1 for `g`."""
    one = Symbol(ast.Name("1"), np.ones_like(node.value))
    result = traced(node, position, one, summed=False)
    return None if result is None or len(str(result)) > longest else str(result)


def typeset(template: str) -> str:
    """Give a template real minus signs and raised powers. Names go in later, untouched."""
    template = re.sub(r" \*\* ([23])(?![\w.]| \*\*)", lambda m: POWERS[m[1]], template)
    return re.sub(r"-(?!>)", "−", template)
