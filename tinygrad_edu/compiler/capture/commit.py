"""Write the code that hands over a program's outputs: as results, and as the new state.

That code runs only after the whole program has, so a call that falls back has changed nothing.
"""

from types import CellType, MappingProxyType
from typing import Any

import numpy as np

from ...core.node import Node, history, next_number
from ...tensor.ledger import Ledger, Pass
from ...tensor.tensor import FOUND, Tensor, View
from ...tensor.values import read_only
from ...tensor.writes import Alias
from ..to_numpy.spelling import identifier
from ..trace.program import Var
from ..trace.tracer import Tracer, refuse
from .contract import is_pure, is_value
from .copier import Copier, contents
from .script import variable
from .tensors import CUT, NO_HISTORY

NO_GRAPH = Node(np.float64(0), tracked=True)
NO_GRAPH.name = "(te.jit keeps no graph after backward())"
STUB = {"op": CUT, "inputs": (NO_GRAPH,), "values": (NO_GRAPH.value,)}
LOCKED = Alias(FOUND)  # the origin of a tensor that refuses writes


class Commit:
    """Compares the copies after the trace with how they began."""

    def __init__(self, copier: Copier, result: Any) -> None:
        self.copier, self.script, self.bind = copier, copier.script, copier.script.bind
        self.codes = copier.codes | {id(x): self.bind(x) for x in (*STUB.values(), LOCKED)}
        self.outputs: dict[Any, tuple[Var, bool, str]] = {}  # (Var, is it writable, its code)
        # The memory that users can write to, by id. They get each only once.
        self.taken = {*copier.codes, *(id(tensor.memory) for tensor, *_ in copier.tensors)}
        self.editable = {var for _, var in copier.arrays}  # inputs that users can write to
        self.lines = [f"now = {self.bind(next_number)}()"]  # older than all the new nodes
        returned = self.spell(result)
        writes = [*self.tensor_writes(), *self.array_writes(), *self.holder_writes()]
        self.lines += [*writes, f"return {returned}"]

    def tensor_writes(self) -> list[str]:
        writes = []
        for tensor, node, path in self.copier.tensors:
            if node.total is None and has_gradient(node):
                refuse(
                    f"calls backward() through {path}, which was computed before the call; "
                    "compute it inside, or pass its .detach()"
                )
            if tensor.node is not node:
                code = self.codes[id(tensor)]
                self.script.require(f"{code}.origin is None", f"a write to the view {path}")
                for memory in self.copier.viewed:
                    self.script.require(f"{memory} is not {code}.memory", f"a view of {path}")
                name_successor(tensor.node.value, node.value)
                writes.append(f"{code}.node = {self.spell(tensor.node)}")
                writes.append(f"if {code}.memory is not None: {code}.memory.note({code}, ...)")
        for record in self.copier.records:
            writes += self.field_writes(self.codes[id(record)], vars(record))
        return writes

    def field_writes(self, code: str, fields: dict[str, Any]) -> list[str]:
        """Set fields of a node or a ledger. Users can write to a gradient that they hold."""
        is_held, writes = fields.get("grad") is fields.get("handed_out"), []
        for field, value in fields.items():
            if field in ("moved", "number"):
                value = "now" if field == "moved" else f"{self.bind(next_number)}()"
            elif field in ("grad", "handed_out") and is_held:
                value = self.spell(value)
            else:
                value = "None" if field == "handed_out" else self.shared(value)
            writes.append(f"{code}.{field} = {value}")
        return writes

    def array_writes(self) -> list[str]:
        written, writes = [], []
        for tracer, var in self.copier.arrays:
            if tracer.symbol is not var:
                written.append(self.codes[id(tracer)])
                writes.append(f"{written[-1]}[...] = {self.shared(tracer)}")
        if written:
            every = ", ".join(self.codes[id(tracer)] for tracer, _ in self.copier.arrays)
            condition = f"{self.bind(can_write)}([{', '.join(written)}], [{every}])"
            self.script.require(condition, "a write to an array that is read-only or overlaps")
        return writes

    def holder_writes(self) -> list[str]:
        writes = []
        for holder, before, code, path in self.copier.holders:
            after = contents(holder)
            changes = {k: v for k, v in after.items() if k not in before or before[k] is not v}
            is_resized = len(after) != len(before) and type(holder) is list
            if is_resized or [key for key in after if key in before] != list(before):
                refuse(f"adds or removes items of {path}; do that outside")
            if changes and type(holder) is MappingProxyType:
                refuse(f"changes the class {path}")
            for key, value in changes.items():
                name_successor(value, before.get(key))
                place = f".{key}" if type(holder) is CellType else f"[{self.spell(key)}]"
                writes.append(f"{code}{place} = {self.spell(value)}")
        return writes

    # Code for the objects that the call made

    def shared(self, thing: Any) -> str:
        """The same as `spell`, for a value that is never written to, as in a graph."""
        if type(thing) is np.ndarray:
            return self.bind(thing.copy())
        if type(thing) is not Tracer:
            is_empty = type(thing) in (tuple, dict) and not thing
            return self.bind(thing) if is_empty else self.spell(thing)
        var = thing.fresh().symbol
        if var.constant is not None:
            return self.bind(var.constant)
        if var in self.copier.inputs and var not in self.editable:
            return self.copier.inputs[var]
        return self.outputs.setdefault(var, (var, False, variable()))[2]

    def spell(self, thing: Any) -> str:
        """Code that gives, at each call, the object that stands where `thing` does."""
        if id(thing) not in self.codes:
            self.copier.kept.append(thing)
            self.codes[id(thing)] = self.keep(self.build(thing))
        return self.codes[id(thing)]

    def keep(self, expression: str) -> str:
        if not expression.isidentifier():
            self.lines.append(f"{(name := variable())} = {expression}")
        return expression if expression.isidentifier() else name

    def build(self, thing: Any) -> str:
        kind = type(thing)
        if kind is Tracer:
            return self.array(thing) if thing.symbol.kind is np.ndarray else self.shared(thing)
        if is_value(thing) or is_pure(thing):
            return self.bind(thing)
        if kind is np.ndarray and not thing.dtype.hasobject:
            return self.spell(self.copier.trace.constant(thing))
        if kind is dict:
            items = (f"{self.spell(key)}: {self.spell(part)}" for key, part in thing.items())
            return f"{{{', '.join(items)}}}"
        if kind in (list, tuple):
            parts = "".join(f"{self.spell(part)}, " for part in thing)
            return f"[{parts}]" if kind is list else f"({parts})"
        if kind is Node:
            return self.node(thing)
        if kind in (Ledger, Pass):
            return self.new(kind, vars(thing))
        if issubclass(kind, Tensor) and is_pure(kind):
            return self.tensor(thing)
        refuse(f"returns or stores a new {kind.__name__}; use arrays, lists, tuples and dicts")

    def take(self, memory: Any) -> None:
        """Hand `memory` to the user. A program cannot give two views of it."""
        if id(memory) in self.taken:
            refuse("returns or stores a view of an array or tensor that is in use; use .copy()")
        self.taken.add(id(memory))

    def array(self, tracer: Tracer) -> str:
        """An array of the user's own. But the values of a tensor come back read-only."""
        if tracer.memory().store is not None:
            return f"{self.bind(read_only)}({self.shared(tracer)})"
        self.take(tracer.memory())
        self.outputs[id(tracer)] = (tracer.fresh().symbol, True, code := variable())
        return code

    def new(self, kind: type, fields: dict[str, Any]) -> str:
        """A new object, filled field by field: that is twice as quick as a constructor."""
        code = self.keep(f"{self.bind(object.__new__)}({self.bind(kind)})")
        self.lines += self.field_writes(code, fields)
        return code

    def tensor(self, tensor: Tensor) -> str:
        """A tensor of its own. One that refuses writes, such as `w.detach()`, still does."""
        if tensor.memory is not None:
            self.take(tensor.memory)
        kind = Tensor if type(tensor) is View else type(tensor)
        origin = LOCKED if tensor.origin and kind is type(tensor) else None
        return self.new(kind, {"node": tensor.node, "origin": origin, "memory": None})

    def node(self, node: Node) -> str:
        """A leaf, or the value and the gradient of a node whose graph has had its use."""
        fields = {field: getattr(node, field) for field in Node.__slots__}
        if node.op is not None:
            sources = [n for n in history(node) if n.tracked and not n.inputs]
            is_outdated = any(n.total and n.number < n.total.moved for n in sources)
            # A node from outside that is no leaf may belong to a te.grad round this call.
            is_from_leaves = all(n.total or type(n) is Node for n in sources)
            if not (is_from_leaves and (is_outdated or has_gradient(node))):
                refuse("returns or stores a tensor with its graph; use no_grad() or .detach()")
            fields |= NO_HISTORY | STUB
        return self.new(Node, fields)


def has_gradient(node: Node) -> bool:
    """Whether a backward pass of this trace came through `node`."""
    return node.grad is not None if type(node) is Node else "grad" in vars(node)


def name_successor(new: Any, old: Any) -> None:
    """Call the value that replaces `W1` `new_W1`, unless it has a name."""
    if type(new) is Tracer is type(old) and not new.symbol.name and old.symbol.name:
        new.symbol.name = f"new_{identifier(old.symbol.name)}"


def can_write(written: list[Any], arrays: list[Any]) -> bool:
    """Whether each of `written` takes a write, and no other of `arrays` would show it."""
    views = [array for array in arrays if array.base is not None]
    return all(
        a.flags.writeable
        and not any(
            b is not a and np.shares_memory(a, b) for b in (views if a.base is None else arrays)
        )
        for a in written
    )
