"""How ops and constants are written in a formula.

Tensors stand in it as placeholders. Their names go in last, so that nothing here changes them.
"""

import ast
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..expressions import call, nested, subscript
from ..tensor.values import Array
from .op_kinds import LOG_SOFTMAX, SOFTMAX

PLACEHOLDER = re.compile(r"_[a-z][0-9]+_")
MOST_WRITTEN = 8  # elements of a constant
SHORT_FORMS = {
    r"\b(size|stride|padding)=\((\d+),( \2)?\)": r"\1=\2",  # stride=2 for stride=(2, 2)
    r"\.(reshape|transpose)\([(\[]([-\d, ]+?),?[)\]]\)": r".\1(\2)",  # x.reshape(2, 1)
    r"\.transpose\(1, 0\)": ".T",
    r"\.transpose\((0, 2, 1|0, 1, 3, 2)\)": ".mT",
    r"\.T\.T\b|,(?=\])": "",  # x for x.T.T, and x[1:] for x[1:,]
}


def fingerprint(array: Array) -> str:
    """The placeholder for a plain array. Each op holds its own copy, and equal ones are one."""
    return f"_a{abs(hash((array.shape, array.dtype, array.tobytes())))}_"


def written(thing: Any) -> ast.expr:
    """The expression for a symbol or for a single constant."""
    if isinstance(thing, np.ndarray | np.generic):
        if thing.size > 3 and np.array_equal(thing, np.arange(thing.size)):
            return call("arange", [thing.size], {}, written)
        is_short = thing.size <= MOST_WRITTEN
        return nested(thing.tolist(), written) if is_short else ast.Name(fingerprint(thing))
    if isinstance(tree := getattr(thing, "tree", None), ast.expr):
        return tree
    if isinstance(thing, int | float):
        text = f"{thing:.6g}" if isinstance(thing, float) else str(thing)
        return ast.parse(text, mode="eval").body
    text = str(thing) if isinstance(thing, np.dtype) else getattr(thing, "__name__", "")
    return ast.Name(text or (repr(thing) if len(repr(thing)) <= 40 else "..."))


def formula(op: Any, inputs: Sequence[Any], constants: Mapping[str, Any]) -> ast.expr:
    """How `op` of `inputs` is written, such as `x @ W + b`."""
    usual = {"keepdims": False, "ddof": 0, "axis": -1 if op in (SOFTMAX, LOG_SOFTMAX) else None}
    shown = {k: v for k, v in constants.items() if k not in usual or repr(v) != repr(usual[k])}
    return filled_in(op.formula, inputs, constants) or call(op.name, inputs, shown, written)


def filled_in(pattern: Any, inputs: Sequence[Any], named: Mapping[str, Any]) -> ast.expr | None:
    """A formula from an op's record, with its fields filled. None if there is none to fit."""
    fields = {key: x if isinstance(x, str) else field(x, key) for key, x in named.items()}
    try:
        text: str = pattern.format(*map(field, inputs), **fields)
        return ast.parse(text, mode="eval").body
    except SyntaxError:  # mathematics or words; `as_text` takes the brackets off again
        return ast.Name(f"({text})")
    except (AttributeError, LookupError, ValueError):
        return None


def field(thing: Any, key: str = "") -> str:
    """`thing` as it stands in the field `key` of a formula."""
    if key == "index":
        return ast.unparse(subscript(ast.Name(""), thing, written))[1:-1]
    tree = nested(thing, written)
    is_compound = isinstance(tree, ast.BinOp | ast.UnaryOp | ast.Compare)
    return f"({ast.unparse(tree)})" if is_compound else ast.unparse(tree)


def as_text(tree: ast.expr) -> str:
    """A whole formula. `a * b @ c` gets brackets around `a * b`, and a long list gets dots."""
    for part in ast.walk(tree):
        match part:
            case ast.BinOp(ast.BinOp(_, ast.Mult() | ast.Div()) as left, ast.MatMult()):
                part.left = ast.Call(ast.Name(""), [left], [])
            case ast.List([first, second, *_, last] as items) if len(items) > MOST_WRITTEN:
                part.elts = [first, second, ast.Name("..."), last]
    text = ast.unparse(tree)
    for long, short in SHORT_FORMS.items():
        text = re.sub(long, short, text)
    return text[1:-1] if isinstance(tree, ast.Name) and text.startswith("(") else text


def length(tree: ast.expr) -> int:
    """About how many characters `tree` takes, whatever the names are."""
    return len(PLACEHOLDER.sub("xx", as_text(tree)))


def is_plain(tree: ast.expr) -> bool:
    """Whether `tree` is Python throughout, with no dots and no `broadcast_to` in it."""
    names = (part.id for part in ast.walk(tree) if isinstance(part, ast.Name))
    return not any(name.startswith(("(", "...", "broadcast_to")) for name in names)


def typeset(text: str) -> str:
    """Give a formula real minus signs and raised powers."""
    text = re.sub(r" \*\* ([23])(?![\w.]| \*\*)", lambda power: "²³"[int(power[1]) - 2], text)
    return re.sub(r"(?<![a-zA-Z,'])-(?!>)", "−", text)
