"""How ops and constants are written in a formula, and how a formula is simplified.

Tensors stand in it as placeholders. Their names go in last, so that nothing here changes them.
"""

import ast
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from string import Formatter
from typing import Any

import numpy as np

from ..expressions import call, nested, subscript
from ..tensor.values import Array
from .op_kinds import LOG_SOFTMAX, SOFTMAX, TRANSPOSE

PLACEHOLDER = re.compile(r"_[a-z][0-9]+_")
TOO_LARGE = "_x0_"  # the placeholder for a constant that is too large to write out
MOST_WRITTEN = 8  # elements of a constant


def fingerprint(array: Array) -> str:
    """The placeholder for a plain array. Each op holds its own copy, and equal ones are one."""
    return f"_a{abs(hash((array.shape, array.dtype, array.tobytes())))}_"


def with_arrays(constant: Any) -> Any:
    """`constant`, with each long list of indices as an array, which can have a name."""
    if type(constant) is dict:
        return {key: with_arrays(part) for key, part in constant.items()}
    if type(constant) is tuple:
        return tuple(map(with_arrays, constant))
    is_long = type(constant) is list and len(constant) > MOST_WRITTEN
    return np.array(constant) if is_long and all(map(np.isscalar, constant)) else constant


def written(thing: Any) -> ast.expr:
    """The expression for a symbol or for a single constant."""
    if isinstance(thing, np.ndarray | np.generic):
        return written_array(thing)
    if isinstance(tree := getattr(thing, "tree", thing), ast.expr):
        return tree
    if isinstance(thing, int | float) and not isinstance(thing, bool):
        size = ast.Name(f"{abs(thing):.6g}" if isinstance(thing, float) else str(abs(thing)))
        return negated(size) if thing < 0 else size
    text = str(thing) if isinstance(thing, np.dtype) else getattr(thing, "__name__", "")
    return ast.Name(text or (repr(thing) if len(repr(thing)) <= 40 else TOO_LARGE))


def written_array(array: Array) -> ast.expr:
    """A small array in full, and ones or a range as the call that makes them."""
    if array.ndim and array.dtype.kind == "f" and np.all(array == 1):
        return call("ones", [array.shape], {}, written)
    if array.size > 3 and np.array_equal(array, np.arange(array.size)):
        return call("arange", [array.size], {}, written)
    is_short = array.size <= MOST_WRITTEN
    return nested(array.tolist(), written) if is_short else ast.Name(fingerprint(array))


def formula(op: Any, inputs: Sequence[Any], constants: Mapping[str, Any]) -> ast.expr:
    """How `op` of `inputs` is written, such as `x @ W + b`."""
    n = len(constants["axes"]) if op is TRANSPOSE else 0
    if n and constants["axes"] == (*range(n - 2), n - 1, n - 2):
        return ast.Attribute(written(inputs[0]), "T" if n == 2 else "mT")
    if tree := filled_in(op.formula, inputs, constants):
        return tree
    usual = {"keepdims": False, "ddof": 0, "axis": -1 if op in (SOFTMAX, LOG_SOFTMAX) else None}
    shown = {k: v for k, v in constants.items() if k not in usual or repr(v) != repr(usual[k])}
    return call(op.name, inputs, shown, written)


def filled_in(
    pattern: str | None, inputs: Sequence[Any], others: Mapping[str, Any]
) -> ast.expr | None:
    """A formula from an op's record, with its fields filled. None if it does not fit."""
    known, text = {str(i): x for i, x in enumerate(inputs)} | dict(others), ""
    with suppress(KeyError, ValueError):
        for before, field, _, _ in Formatter().parse(pattern or ""):
            text += before + ("" if field is None else field_text(known[field], before))
        try:
            return ast.parse(text, mode="eval").body if text else None
        except SyntaxError:  # mathematics or words; `as_text` takes the brackets off again
            return ast.Name(f"({text})")
    return None


def field_text(thing: Any, before: str) -> str:
    """`thing` as it stands in a formula, after the text `before`."""
    if before.endswith("["):
        return ast.unparse(subscript(ast.Name(""), thing, written))[1:-1]
    if before.endswith(("size=", "stride=", "padding=")) and len(set(np.ravel(thing))) == 1:
        thing = np.ravel(thing)[0]  # stride=2 for stride=(2, 2)
    tree = nested(thing, written)
    if before.endswith((".reshape(", ".transpose(")) and isinstance(thing, tuple) and thing:
        return ast.unparse(tree)[1:-1].rstrip(",")
    is_compound = isinstance(tree, ast.BinOp | ast.UnaryOp | ast.Compare)
    return f"({ast.unparse(tree)})" if is_compound else ast.unparse(tree)


def as_text(tree: ast.expr) -> str:
    """A whole formula. Python reads `a * b @ c` as `(a * b) @ c`, and people need brackets."""
    copy = deepcopy(tree)
    for part in reversed(list(ast.walk(copy))):
        match part:
            case ast.BinOp(ast.BinOp(_, ast.Mult() | ast.Div()) as left, ast.MatMult()):
                part.left = ast.Name(f"({ast.unparse(left)})")
    text = ast.unparse(copy)
    return text[1:-1] if isinstance(tree, ast.Name) and has_words(tree) else text


def length(tree: ast.expr) -> int:
    """About how many characters `tree` takes, whatever the names are."""
    return len(PLACEHOLDER.sub("xx", ast.unparse(tree)))


def has_words(tree: ast.expr) -> bool:
    """Whether a part of `tree` is no Python."""
    return any(isinstance(part, ast.Name) and part.id[:1] == "(" for part in ast.walk(tree))


def typeset(text: str) -> str:
    """Give a formula real minus signs and raised powers."""
    text = re.sub(r" \*\* ([23])(?![\w.]| \*\*)", lambda power: "²³"[int(power[1]) - 2], text)
    return re.sub(r"(?<![a-zA-Z,'])-(?!>)", "−", text)


def is_one(tree: ast.expr) -> bool:
    """Whether `tree` is the number 1."""
    return isinstance(tree, ast.Name | ast.Constant) and ast.unparse(tree) == "1"


def negated(tree: ast.expr) -> ast.expr:
    """`-tree`, with the sign on the first factor, where it needs no brackets."""
    match tree:
        case ast.Attribute(ast.Attribute(x, "T"), "T"):
            return x
        case ast.UnaryOp(ast.USub(), operand):
            return operand
        case ast.BinOp(left, ast.Mult() | ast.Div() as operator, right):
            return ast.BinOp(negated(left), operator, right)
    return ast.UnaryOp(ast.USub(), tree)


def simplified(tree: ast.expr) -> ast.expr:
    """Simplify the outermost operation, as one would by hand: a * (1 / b) is a / b."""
    match tree:
        case ast.Attribute(ast.Attribute(x, "T"), "T"):
            return x
        case ast.UnaryOp(ast.USub(), operand):
            return negated(operand)
        case ast.BinOp(left, ast.Mult() | ast.Div() | ast.Pow(), right) if is_one(right):
            return left
        case ast.BinOp(left, ast.Mult(), right) if is_one(left):
            return right
        case ast.BinOp(left, ast.Mult(), ast.BinOp(a, ast.Mult() | ast.Div() as inner, b)):
            product = simplified(ast.BinOp(left, ast.Mult(), a))
            return simplified(ast.BinOp(product, inner, b))
        case ast.BinOp(left, ast.Mult(), ast.UnaryOp(ast.USub(), operand)):
            return negated(simplified(ast.BinOp(left, ast.Mult(), operand)))
    return tree
