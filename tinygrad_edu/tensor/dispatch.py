"""How NumPy's own functions find their op when they meet a tensor."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from ..core.node import Node, recording
from ..core.variable import Variable
from .errors import would_drop_gradient
from .habits import cure, refuse_keywords, unknown_keyword
from .nests import find, substitute
from .values import read_only

# A NumPy function, or the name of one that NumPy lacks -> the same on tensors. `ops` fills it.
TABLE: dict[Any, Callable[..., Any]] = {}

# Each takes a ufunc of another library, such as SciPy, and gives its implementation or None.
FOREIGN: list[Callable[[Any], Callable[..., Any] | None]] = []


def unwrap(nest: Any) -> Any:
    """Replace the tensors in nested arguments by read-only arrays."""
    return substitute(Variable, lambda tensor: read_only(tensor.node.value), nest)


def tracked_among(*nests: Any) -> list[Node]:
    """The nodes in nested arguments whose gradient is at stake."""
    return [t.node for t in find(Variable, nests) if t.node.tracked and recording.get()]


def without_rule(function: Any, args: Any, options: dict[str, Any], case: str = "") -> Any:
    """Run a function that has no rule, or none in this `case`, if no gradient is at stake."""
    for node in tracked_among(args, options):
        name = name_of(function) + case
        advice = "Build it from functions that have a rule, or give it one with te.Op."
        if "out" in options:
            advice = "An array cannot hold a graph: write a = a + t, not a += t or out=a."
        raise would_drop_gradient(node, f"{name} has no gradient rule, and", advice)
    return function(*unwrap(args), **unwrap(options))


def call_ufunc(ufunc: Any, how: str, args: Any, options: dict[str, Any]) -> Any:
    """Run `ufunc`, or its method `how`, on arguments that include a tensor."""
    function = ufunc if how == "__call__" else getattr(ufunc, how)
    if function not in TABLE and (found := [f for ask in FOREIGN if (f := ask(function))]):
        TABLE[function] = found[0]
    if function in TABLE and not options:
        return TABLE[function](*args)
    if how == "at" and isinstance(args[0], Variable):
        raise TypeError(f"{name_of(function)} cannot write to a tensor. Write t[index] = x.")
    if how != "__call__" and "out" not in options:
        return call_function(function, args, options)
    target = options.get("out", (None,))[0]
    if isinstance(target, Variable) and len(options) == 1:
        target[...] = function(*args)  # type: ignore[index]
        return target
    return without_rule(function, args, options, "".join(f" with {key}=" for key in options))


def call_function(function: Any, args: Any, options: dict[str, Any]) -> Any:
    """Run one of NumPy's functions on arguments that include a tensor."""
    if function not in TABLE:
        return without_rule(function, args, options)
    try:
        return TABLE[function](*args, **options)
    except TypeError as error:  # it may be an option that has no rule, such as where=
        keyword = unknown_keyword(error)
        is_too_many = "positional argument" in str(error) and "given" in str(error)
        if not (keyword or is_too_many) and tracked_among(args, options):
            raise
    if keyword and cure("keyword", keyword):
        refuse_keywords(name_of(function), [keyword])
    case = f" with {keyword}=" if keyword else " with so many arguments"
    return without_rule(function, args, options, case)


def name_of(function: Any) -> str:
    """What the user calls `function`, such as np.linalg.eig or np.add.outer."""
    name = function.__name__
    if isinstance(getattr(function, "__self__", None), np.ufunc):
        return f"{name_of(function.__self__)}.{name}"
    if isinstance(function, np.ufunc):  # it does not know its module
        homes = (
            m
            for m in ("numpy", "scipy.special")
            if getattr(sys.modules.get(m), name, 0) is function
        )
        module = next(homes, "")
    else:
        module = function.__module__
    return f"{module}.{name}".replace("numpy", "np", 1).lstrip(".")
