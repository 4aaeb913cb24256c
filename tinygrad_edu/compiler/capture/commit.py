"""Write the code that hands over a program's outputs: as results, and as the new state.

That code runs only after the whole program has, so a call that falls back has changed nothing.
"""

from types import CellType, MappingProxyType
from typing import Any

import numpy as np

from ...core.node import Node, history, next_number
from ...tensor.tensor import FOUND, Tensor, View
from ...tensor.values import read_only
from ...tensor.writes import Alias
from ..to_numpy.spelling import identifier
from ..trace.tracer import Tracer, refuse
from .contract import CUT, NO_GRAPH, is_plain_class, is_pure, is_value
from .copier import Copier, contents
from .script import VARIABLES

LOCKED = Alias(FOUND)  # the origin of a tensor that refuses writes


class Commit:
    """Compares the twins after the trace with how they began."""

    def __init__(self, copier: Copier, result: Any) -> None:
        self.copier, self.bind = copier, copier.bind
        self.codes = {id(twin): code for twin, code, _ in copier.known.values()}
        self.codes |= {id(thing): self.bind(thing) for thing in (*CUT.values(), LOCKED)}
        self.outputs: dict[Any, str] = {}  # the code for each output of the program
        self.writable: list[bool] = []  # for each, whether the user can write to it
        # The memory that users can write to, by id. They get each only once.
        self.taken = {*self.codes, *(id(tensor.memory) for tensor, *_ in copier.tensors)}
        self.lines = [f"now = {self.bind(next_number)}()"]  # older than all the new nodes
        returned = self.spell(result)
        writes = [*self.tensor_writes(), *self.array_writes(), *self.holder_writes()]
        self.lines += [*writes, f"return {returned}"]

    def tensor_writes(self) -> list[str]:
        views = [code for *_, code, kind in self.copier.tensors if kind is View]
        writes = []
        for tensor, node, code, _ in self.copier.tensors:
            if tensor.node is not node:
                alone = "".join(f" and {code}.memory is not {view}.memory" for view in views)
                self.copier.require(f"{code}.origin is None{alone}", "a write to a view")
                if type(new := tensor.node.value) is Tracer and not new.symbol.name:
                    new.symbol.name = f"new_{identifier(node.value.symbol.name)}"
                writes.append(f"{code}.node = {self.spell(tensor.node)}")
                writes.append(f"if {code}.memory is not None: {code}.memory.note({code}, ...)")
        for code, fields in self.copier.records.items():
            writes += self.field_writes(code, changes(fields, fields.loaded))
        return writes

    def field_writes(self, code: str, fields: dict[str, Any]) -> list[str]:
        """Set fields of a node or a ledger. Users can write to a gradient that they hold."""
        fresh = {"moved": "now", "number": f"{self.bind(next_number)}()"}
        spell: Any = lambda x: (self.spell if x is fields.get("handed_out") else self.shared)(x)
        return [f"{code}.{key} = {fresh.get(key) or spell(x)}" for key, x in fields.items()]

    def array_writes(self) -> list[str]:
        arrays = self.copier.arrays
        written = {code: twin for twin, var, code in arrays if twin.symbol is not var}
        if written:
            every = ", ".join(code for *_, code in arrays)
            condition = f"{self.bind(can_write)}([{', '.join(written)}], [{every}])"
            self.copier.require(condition, "a write to an array that is read-only or overlaps")
        return [f"{code}[...] = {self.shared(twin)}" for code, twin in written.items()]

    def holder_writes(self) -> list[str]:
        writes = []
        for holder, before, code, path in self.copier.holders:
            after = contents(holder)
            is_resized = len(after) != len(before) and type(holder) is list
            if is_resized or [key for key in after if key in before] != list(before):
                refuse(f"adds or removes items of {path}; do that outside")
            for key, value in changes(after, before).items():
                if type(holder) is MappingProxyType:
                    refuse(f"changes the class {path}")
                place = f".{key}" if type(holder) is CellType else f"[{self.spell(key)}]"
                writes.append(f"{code}{place} = {self.spell(value)}")
        return writes

    # Code for the objects that the call made

    def shared(self, thing: Any) -> str:
        """The same as `spell`, for a value that is never written to, as in a graph."""
        if type(thing) is np.ndarray or (type(thing) is dict and not thing):
            return self.bind(thing.copy())
        if type(thing) is not Tracer:
            return self.spell(thing)
        return self.output(thing, writable=False)

    def output(self, tracer: Tracer, writable: bool) -> str:
        """Make `tracer` an output of the program. Those that nobody writes to may be one."""
        var = tracer.fresh().symbol
        key = id(tracer) if writable else var
        if key not in self.outputs:
            self.outputs[key] = next(VARIABLES)
            self.writable.append(writable)
            self.copier.trace.program.outputs.append(var)
        return self.outputs[key]

    def spell(self, thing: Any) -> str:
        """Code that gives, at each call, the object that stands where `thing` does."""
        if id(thing) not in self.codes:
            self.copier.know(thing, "", thing)  # so that its id stays in use
            self.codes[id(thing)] = self.build(thing)
        return self.codes[id(thing)]

    def keep(self, expression: str) -> str:
        self.lines.append(f"{(name := next(VARIABLES))} = {expression}")
        return name

    def build(self, thing: Any) -> str:
        kind = type(thing)
        if kind is Tracer:
            return self.array(thing) if thing.symbol.kind is np.ndarray else self.shared(thing)
        if is_value(thing) or is_pure(thing):
            return self.bind(thing)
        if kind is np.ndarray:
            return self.spell(self.copier.trace.constant(thing))
        if kind is dict:
            items = (f"{self.spell(key)}: {self.spell(part)}" for key, part in thing.items())
            return self.keep(f"{{{', '.join(items)}}}")
        if kind in (list, tuple):
            parts = "".join(f"{self.spell(part)}, " for part in thing)
            return self.keep(f"[{parts}]" if kind is list else f"({parts})")
        if issubclass(kind, Tensor) and is_pure(kind):
            return self.tensor(thing)
        if kind is Node:
            return self.node(thing)
        if is_pure(kind) and is_plain_class(kind):  # a ledger, or the like
            return self.new(kind, vars(thing))
        refuse(f"returns or stores a new {kind.__name__}; use arrays, lists, tuples and dicts")

    def take(self, memory: Any) -> None:
        """Hand `memory` to the user. A program cannot give two views of it."""
        if id(memory) in self.taken:
            refuse("returns or stores a view of an array or tensor that is in use; use .copy()")
        self.taken.add(id(memory))

    def array(self, tracer: Tracer) -> str:
        """An array of the user's own. But the values of a tensor come back read-only."""
        self.take(tracer.memory())
        if tracer.memory().store is not None:
            return self.keep(f"{self.bind(read_only)}({self.shared(tracer)})")
        return self.output(tracer, writable=True)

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
        sources = [n for n in history(node) if n.tracked and not n.inputs]
        is_outdated = any(n.total and n.number < n.total.moved for n in sources)
        # A node from outside that is no leaf may belong to a te.grad round this call.
        is_inside = all(n.total or (type(n) is Node and n is not NO_GRAPH) for n in sources)
        if node.op and not (is_inside and (is_outdated or node.grad is not None)):
            refuse("returns or stores a tensor with its graph; use no_grad() or .detach()")
        return self.new(Node, fields | CUT if node.op else fields)


def can_write(written: list[Any], arrays: list[Any]) -> bool:
    """Whether each of `written` takes a write, and no other of `arrays` would show it."""
    views = [array for array in arrays if array.base is not None]
    for a in written:
        for b in views if a.base is None else arrays:
            if b is not a and np.may_share_memory(a, b):
                return False
    return all(a.flags.writeable for a in written)


def changes(after: dict[Any, Any], before: dict[Any, Any]) -> dict[Any, Any]:
    return {k: new for k, new in after.items() if k not in before or before[k] is not new}
