"""How NumPy's own functions find their op when they meet a tensor."""

from collections.abc import Callable
from typing import Any

from ..core.node import Node, recording
from ..core.variable import Variable
from .errors import would_drop_gradient
from .values import read_only

# A NumPy function, or the name of one that NumPy lacks -> the same on tensors. `ops` fills it.
TABLE: dict[Any, Callable[..., Any]] = {}

# Each takes a ufunc of another library, such as SciPy, and gives its implementation or None.
FOREIGN: list[Callable[[Any], Callable[..., Any] | None]] = []


def unwrap(thing: Any, found: list[Node] | None = None) -> Any:
    """Replace the tensors in nested arguments by read-only arrays; list them in `found`."""
    if isinstance(thing, Variable):
        if found is not None:
            found.append(thing.node)
        return read_only(thing.node.value)
    if type(thing) in (list, tuple):
        return type(thing)(unwrap(part, found) for part in thing)
    if type(thing) is dict:
        return {key: unwrap(part, found) for key, part in thing.items()}
    return thing


def without_rule(function: Any, name: str, args: Any, options: dict[str, Any]) -> Any:
    """Run a NumPy function that has no rule, provided that no gradient is at stake."""
    nodes: list[Node] = []
    args, options = unwrap((args, options), nodes)
    for node in nodes:
        if node.tracked and recording.get():
            cure = "Build it from functions that have a rule, or give it one with te.Op."
            if "out" in options:
                cure = "An array cannot hold a graph: write a = a + t, not a += t or out=a."
            raise would_drop_gradient(node, f"{name} has no gradient rule, and", cure)
    return function(*args, **options)


def call_ufunc(ufunc: Any, how: str, args: Any, options: dict[str, Any]) -> Any:
    """Run `ufunc`, or its method `how`, on arguments that include a tensor."""
    function = ufunc if how == "__call__" else getattr(ufunc, how)
    if function not in TABLE and (found := [f for find in FOREIGN if (f := find(function))]):
        TABLE[function] = found[0]
    if function in TABLE and (not options or (how != "__call__" and "out" not in options)):
        return TABLE[function](*args, **options)
    target = options.get("out", (None,))[0]
    if isinstance(target, Variable) and len(options) == 1:
        target[...] = function(*args)  # type: ignore[index]
        return target
    name = f"np.{ufunc.__name__}" + ("" if how == "__call__" else f".{how}")
    if how == "at" and isinstance(args[0], Variable):
        raise TypeError(f"{name} cannot write to a tensor. Write t[index] = value.")
    name += "".join(f" with {key}=" for key in options)
    return without_rule(function, name, args, options)


def call_function(function: Any, args: Any, options: dict[str, Any]) -> Any:
    """Run one of NumPy's functions on arguments that include a tensor."""
    if function in TABLE:
        return TABLE[function](*args, **options)
    name = f"{function.__module__}.{function.__name__}".replace("numpy", "np", 1)
    return without_rule(function, name, args, options)
