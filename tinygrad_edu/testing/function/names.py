"""What the user calls things: functions, arguments, and the parts of nested inputs."""

import inspect
from functools import partial
from typing import Any

import numpy as np

from ...core.op import Op
from ...transforms.arguments import argument_names
from ...transforms.trees import is_numbers

PACKAGE = "tinygrad_edu."


def op_behind(f: Any) -> tuple[Op | None, dict[str, Any]]:
    """The op that `f` is, with the constants that `functools.partial` gave it."""
    if isinstance(f, partial) and isinstance(f.func, Op) and not f.args:
        return f.func, f.keywords
    return (f if isinstance(f, Op) else None), {}


def input_names(f: Any, count: int) -> list[str]:
    """What `f` calls its inputs. An op's rule has them after `g` and `out`."""
    op = op_behind(f)[0]
    if op is None:
        return argument_names(f, count)
    return argument_names(next(filter(None, op.rules), None), count, skip=2)


def paths(tree: Any, name: str) -> list[str]:
    """How to write each leaf of `tree`, such as `params['w']`."""
    if isinstance(tree, dict):
        return [path for key in tree for path in paths(tree[key], f"{name}[{key!r}]")]
    if isinstance(tree, list | tuple) and not is_numbers(tree):
        return [path for i, part in enumerate(tree) for path in paths(part, f"{name}[{i}]")]
    return [] if tree is None else [name]


def title(f: Any) -> str:
    """What to call `f` in a sentence."""
    op = op_behind(f)[0]
    name = op.name if op else getattr(f, "__name__", type(f).__name__)
    return "the function" if name in ("<lambda>", "partial") else str(name)


def variable_for(thing: Any, otherwise: str) -> str:
    """The name under which the code that called us knows `thing`."""
    frame = inspect.currentframe()
    while frame is not None and frame.f_globals.get("__name__", "").startswith(PACKAGE):
        frame = frame.f_back
    known = {**frame.f_globals, **frame.f_locals} if frame else {}
    names = [name for name, value in known.items() if value is thing]
    name = getattr(thing, "name", None) or getattr(thing, "__name__", "")
    if not names and getattr(np, str(name), None) is thing:
        return f"np.{name}"
    plain = [n for n in [*names, str(name)] if n.isidentifier() and not n.startswith("_")]
    return plain[0] if plain else otherwise
