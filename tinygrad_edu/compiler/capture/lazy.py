"""Twins that copy each part when it is first read, so that only those parts need a guard."""

from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np

from ...core.node import Node
from ...core.op import Op
from ...tensor.tensor import Tensor, View
from ..trace.tracer import active, refuse


class Lazy(dict[str, Any]):
    """A dict that starts with the items `given`, and asks `load` for the others."""

    def __init__(self, load: Callable[[str], Any], given: dict[str, Any]) -> None:
        super().__init__(given)
        self.load, self.loaded = load, given

    def __missing__(self, name: str) -> Any:
        self[name] = self.loaded[name] = self.load(name)
        return self[name]


def proxy(kind: type, fields: Lazy) -> Any:
    """An object that acts as a `kind`, with `fields` as its attributes."""

    def read(self: Any, name: str) -> Any:
        if isinstance(method := getattr(kind, name, None), FunctionType | property):
            return method.__get__(self)
        try:
            return kind if name == "__class__" else fields[name]
        except KeyError:
            refuse(f"looks for .{name} in a {kind.__name__}")

    return type("Proxy", (), {"__getattribute__": read, "__setattr__": fields.__setitem__})()


def no_graph(*args: Any) -> None:
    if active.get(None):
        refuse("calls backward() through a tensor that was computed before the call")
    raise RuntimeError(
        "This tensor came from a te.jit function that has called backward() already, and such "
        "a step keeps no graph. Do all the differentiating inside it, or all of it outside."
    )


# These fields of a node take the place of the graph behind it.
NO_GRAPH = Node(np.float64(0), tracked=True, name="(te.jit keeps no graph after backward())")
CUT: dict[str, Any] = {"op": Op("jit", no_graph, no_graph), "inputs": (NO_GRAPH,), "marks": ()}
CUT |= {"values": (NO_GRAPH.value,), "constants": {}, "work": None}


def copy_tensor(copier: Any, real: Tensor, code: str, path: str) -> Tensor:
    """A tensor whose value is an input of the program. Its graph is left behind."""
    node, name = real.node, real.name or path
    copier.numbers[f"{name}.grad"] = None  # a gradient that is one number changes too

    def record(real: Any, code: str, given: dict[str, Any]) -> Any:
        load = lambda key: copier.copy(getattr(real, key), f"{code}.{key}", f"{name}.{key}")
        copier.records[code] = Lazy(load, given)
        return copier.know(twin := proxy(type(real), copier.records[code]), code, twin)

    at = copier.read(f"{code}.node", path)
    value = copier.input(np.asarray(node.value)[()], copier.read(f"{at}.value", path), name)
    given = CUT | {"value": value, "number": node.number, "total": None}
    if node.op is None:
        given |= {"op": None, "inputs": (), "values": ()}
    if node.total is None:
        copier.require(f"{at}.total is None and ({at}.op is None) is {not node.op}", path)
        copier.alike[Tensor].append(code)
    else:
        ledger = copier.read(f"{at}.total", path)
        copier.require(f"{ledger}.moved <= {at}.number", f"an old value of {path}")
        given["total"] = record(node.total, ledger, {"moved": -1})
        copier.alike[Node].append(ledger)  # the same leaf in two places needs another program

    twin = object.__new__(Tensor if type(real) is View else type(real))
    twin.node, twin.origin, twin.memory = record(node, at, given), None, None
    copier.tensors.append((twin, twin.node, code, type(real)))
    return copier.know(twin, code, real)  # type: ignore[no-any-return]
