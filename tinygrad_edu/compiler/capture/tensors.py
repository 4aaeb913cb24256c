"""The twin of a tensor. Only the fields that the function reads are guarded."""

from collections.abc import Callable
from functools import cache
from types import MethodType
from typing import Any

import numpy as np

from ...core.node import Total
from ...core.op import Op
from ...tensor.ledger import Pass
from ...tensor.tensor import Tensor, View
from ..trace.tracer import Tracer


def no_graph(*args: Any) -> None:
    raise RuntimeError(
        "This tensor came from a te.jit function that has called backward() already, and such "
        "a step keeps no graph. Do all the differentiating inside it, or all of it outside."
    )


CUT = Op("jit", no_graph, no_graph)  # takes the place of the graph behind a tensor
NO_HISTORY: dict[str, Any] = {
    "inputs": (),
    "values": (),
    "constants": {},
    "work": None,
    "marks": (),
}


class Watched:
    """Stands for a `kind` of object. `load` gives a field, until it is written to in `vars`."""

    __slots__ = ("__dict__", "__weakref__", "kind", "load")

    def __init__(self, kind: type, load: Callable[[str], Any]) -> None:
        self.kind, self.load = kind, cache(load)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self.kind

    def __getattr__(self, name: str) -> Any:
        if name == "handed_out" and self.grad is None:  # loading `grad` finds out the other
            return None
        method = getattr(self.kind, name, None)
        return MethodType(method, self) if callable(method) else self.load(name)


def copy_tensor(copier: Any, real: Tensor, code: str, path: str) -> Tensor:
    """A tensor whose value is an input of the program. Its graph is left behind."""
    script, node = copier.script, real.node
    name = path if path in copier.arguments else node.name or path
    node_code = script.read(f"{code}.node", path)
    fields = NO_HISTORY | {"number": node.number, "op": node.op and CUT, "total": None}
    fields["value"] = graph_input(copier, node.value, f"{node_code}.value", name)
    if node.total is None:
        script.require(f"{node_code}.total is None", path)
        script.require(f"{node_code}.op is {'not ' * bool(node.op)}None", path)
    else:
        ledger = script.read(f"{node_code}.total", path)
        script.require(f"{ledger}.moved <= {node_code}.number", f"an old value of {path}")
        fields["total"] = watched(copier, node.total, ledger, name, {"moved": -1})
        copier.alike[Total].append(ledger)  # the same leaf in two places needs another program

    twin = object.__new__(Tensor if type(real) is View else type(real))
    twin.node = watched(copier, node, node_code, name, fields)
    twin.origin = twin.memory = None
    copier.know(twin, code, real, is_distinct=node.total is None)
    copier.tensors.append((twin, twin.node, path))
    if type(real) is View:
        copier.viewed.append(f"{code}.memory")
    return twin


def graph_input(copier: Any, value: Any, place: str, name: str) -> Tracer:
    """A tracer for an array of a graph, which never changes. It may be a NumPy scalar."""
    code = copier.script.read(place, name)
    copier.script.require_layout(value, code, name)
    tracer: Tracer = copier.input(np.asarray(value)[()], code, name)
    return tracer


def watched(copier: Any, real: Any, code: str, name: str, fields: dict[str, Any]) -> Any:
    """The twin of a node, a ledger or a pass. Its `fields` are known already."""
    script, path = copier.script, f"the gradient of {name}"

    def load(field: str) -> Any:
        if field in fields or field == "handed_out":  # which matters only if it is `grad`
            return fields.get(field)
        value, place = getattr(real, field), f"{code}.{field}"
        if field == "grad" and value is not None:
            is_held = value is real.handed_out  # then it is an array like the user's others
            script.require(f"({place} is {code}.handed_out) is {is_held}", path)
            if is_held:
                return fields.setdefault("handed_out", copier.copy(value, place, path))
            return graph_input(copier, value, place, f"{name}_grad")
        if field == "passes" and value:  # any count above 0 will do
            script.require(place, path)
            return copier.input(value, script.read(place, path), "passes")
        if type(value) is Pass and id(value) not in copier.twins:
            copier.alike[Pass].append(place := script.read(place, path))
            script.require(f"{place} is not None", path)
            return copier.know(watched(copier, value, place, name, {}), place, value)
        return copier.copy(value, place, f"{name}.{field}")

    copier.records.append(copier.know(Watched(type(real), load), code))
    return copier.records[-1]
