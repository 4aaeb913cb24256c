"""Write the code that hands a program's outputs over: as results, and as the new state.

It runs only after the whole program has, so a call that falls back has changed nothing.
"""

import bisect
from dataclasses import dataclass
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

import numpy as np

from ..core.node import Node, Total, history, next_number
from ..core.op import Op
from ..tensor.tensor import Tensor
from ..tensor.writes import Alias, Slice
from .kinds import OPAQUE, PLAIN, is_record
from .places import Items, Log, Mapping
from .script import any_coincide
from .stand_ins import FIELDS, StandIns
from .to_numpy.spelling import identifier
from .trace.labels import has_gradient
from .trace.program import Role, Untraceable, Var
from .trace.tracer import Tracer


def no_graph(*args: Any) -> None:
    raise RuntimeError(
        "This tensor came from a te.jit function that has called backward() already, and such "
        "a step keeps no graph. Do all the differentiating inside it, or all of it outside."
    )


# What the results of a training step hang on, in place of their graph.
COMPILED = Op("jit", no_graph, no_graph)
NO_GRAPH = Node(np.float64(0), tracked=True)
NO_GRAPH.name = "(te.jit keeps no graph after backward())"


@dataclass
class Output:
    """A value that leaves the program, into the variable `code`."""

    var: Var
    code: str
    role: Role


class Commit:
    """Reads the state that the trace left, while the stand-ins are still in place."""

    def __init__(self, stand_ins: StandIns) -> None:
        self.stand_ins, self.script = stand_ins, stand_ins.script
        self.codes = dict(stand_ins.codes)
        self.kept: list[Any] = []
        self.outputs: dict[Any, Output] = {}
        self.guards: list[tuple[str, str]] = []  # conditions that the writes depend on

    def write(self, result: Any) -> None:
        """Add the statements for all effects of the call, and for returning `result`."""
        returned = self.spell(result)
        writes = [*self.tensor_writes(), *self.array_writes(), *self.container_writes()]
        self.script.lines += [*writes, f"return {returned}"]

    def tensor_writes(self) -> list[str]:
        writes = []
        for leaf, node in self.stand_ins.tensors:
            if node.total is None and has_gradient(node):
                raise Untraceable(
                    f"backward() passes through {leaf.path}, which was computed before the "
                    "call; compute it inside, or pass its .detach()"
                )
            if leaf.thing.node is not node:
                self.guards.append((f"{leaf.code}.origin is not None", leaf.path))
                name_successor(leaf.thing.node.value, node.value)
                writes.append(f"{leaf.code}.node = {self.spell(leaf.thing.node)}")
            elif has_gradient(node):
                writes.append(f"{self.codes[id(node)]}.grad = {self.shared(node.grad)}")
        for node, name in self.stand_ins.nodes.values():
            if node.name != name:
                writes.append(f"{self.codes[id(node)]}.name = {self.spell(node.name)}")
        for total in self.stand_ins.totals.values():
            writes += self.total_writes(total, self.codes[id(total)])
        keys = {
            self.codes[id(node.total or leaf.thing)]: 1 for leaf, node in self.stand_ins.tensors
        }
        if len(keys) > 1:  # the same tensor twice would need another program
            self.guards.append((any_coincide(keys), "which tensor is which"))
        return writes

    def total_writes(self, total: Total, code: str) -> list[str]:
        slots = {k: v for k, v in vars(total).items() if k in FIELDS}
        is_handed_out = slots.get("handed_out") is slots.get("grad")
        if not is_handed_out:
            slots.pop("handed_out", None)
        spell = self.spell if is_handed_out else self.shared
        return [f"{code}.{name} = {spell(value)}" for name, value in slots.items()]

    def array_writes(self) -> list[str]:
        writes = []
        for leaf, tracer, var in self.stand_ins.arrays:
            if tracer.seen != tracer.writes[0]:
                raise Untraceable(f"it writes to {leaf.path} through a view; use an index")
            if tracer.symbol is var:
                continue
            if type(leaf.thing) is not np.ndarray:
                raise Untraceable(f"it writes to {leaf.path}, which is not a plain array")
            others = [
                self.stand_ins.inputs[v]
                for v in self.stand_ins.editable
                if v.kind is np.ndarray
            ]
            others = [code for code in others if code != leaf.code]
            others += [
                other.code
                for other in self.stand_ins.reach.leaves.values()
                if isinstance(other.thing, np.ndarray) and None in other.puts
            ]
            unsafe = f"{self.script.bind(cannot_write)}({leaf.code}, [{', '.join(others)}])"
            self.guards.append((unsafe, f"{leaf.path}, which is read-only or overlaps another"))
            writes.append(f"{leaf.code}[...] = {self.shared(tracer)}")
        return writes

    def container_writes(self) -> list[str]:
        holders = self.stand_ins.reach.holders
        for holder in holders:
            for key, value in holder.changes(holder.before).items():
                name_successor(value, holder.before.get(key))
        writes = {holder: holder.replay(self.spell) for holder in holders}
        for kind in (Mapping, (Items, Log)):
            alike = [h for h in holders if isinstance(h, kind) and h.code != "args"]
            if len(alike) > 1 and any(writes[holder] for holder in alike):
                codes = [holder.code for holder in alike]
                self.guards.append((any_coincide(codes), "which list is which"))
        return [line for lines in writes.values() for line in lines]

    # Source code for the objects that the call made

    def shared(self, thing: Any) -> str:
        """The same as `spell`, for a value that is never written to, as in a graph."""
        if type(thing) is Tracer:
            var = thing.fresh().symbol
            if var.constant is not None:
                return self.script.bind(var.constant)
            if var in self.stand_ins.inputs and var not in self.stand_ins.editable:
                return self.stand_ins.inputs[var]
            return self.output(var, var, Role.SHARED)
        if type(thing) is np.ndarray:
            return self.script.bind(thing.copy())
        if type(thing) in (tuple, list, dict):
            return self.container(thing, self.shared)
        return self.spell(thing)

    def spell(self, thing: Any) -> str:
        """Source code that gives, at each call, the object that stands where `thing` does."""
        if id(thing) not in self.codes:
            self.kept.append(thing)
            self.codes[id(thing)] = ""
            self.codes[id(thing)] = self.script.keep(self.build(thing))
        if not self.codes[id(thing)]:
            raise Untraceable("it makes a structure that holds itself")
        return self.codes[id(thing)]

    def build(self, thing: Any) -> str:
        bind = self.script.bind
        if type(thing) is Tracer:
            if thing.symbol.kind is not np.ndarray:
                return self.shared(thing)
            role = Role.VIEW if self.views_input(thing) else Role.OWN
            return self.output(id(thing), thing.fresh().symbol, role)
        if isinstance(thing, (*PLAIN, *OPAQUE, type, Op, ModuleType, BuiltinFunctionType)):
            return bind(thing)
        if isinstance(thing, FunctionType) and not thing.__closure__ and not thing.__defaults__:
            return bind(thing)
        if type(thing) is np.ndarray and not thing.dtype.hasobject:
            return f"{bind(thing.copy())}.copy()"
        if isinstance(thing, Tensor):
            return self.tensor(thing)
        if isinstance(thing, Node):
            return self.graph(thing)
        if type(thing) is Total:
            code = self.script.keep(f"{bind(Total)}()")
            self.script.lines += self.total_writes(thing, code)
            return code
        if type(thing) is slice:
            return f"slice(*{self.spell((thing.start, thing.stop, thing.step))})"
        if type(thing) in (list, dict) or (isinstance(thing, tuple) and is_bare(thing)):
            return self.container(thing, self.spell)
        if is_record(thing) and hasattr(thing, "__dict__"):
            return self.instance(thing)
        raise Untraceable(
            f"it returns or stores a new {type(thing).__name__}; use tensors, arrays, numbers, "
            "lists, tuples, dicts and dataclasses"
        )

    def views_input(self, tracer: Tracer) -> bool:
        """Whether `tracer` is a view of one of the caller's arrays, as `x.T` is."""
        arrays = (array for _, array, var in self.stand_ins.arrays if array.symbol is var)
        return any(array.writes is tracer.writes for array in arrays)

    def output(self, key: Any, var: Var, role: Role) -> str:
        if key not in self.outputs:
            self.outputs[key] = Output(var, self.script.variable(), role)
        return self.outputs[key].code

    def container(self, thing: Any, spell: Any) -> str:
        if isinstance(thing, dict):
            return "{" + ", ".join(f"{spell(k)}: {spell(v)}" for k, v in thing.items()) + "}"
        parts = "".join(f"{spell(part)}, " for part in thing)
        if type(thing) in (list, tuple):
            return f"[{parts}]" if type(thing) is list else f"({parts})"
        return f"tuple.__new__({self.script.bind(type(thing))}, ({parts}))"

    def instance(self, thing: Any) -> str:
        kind = self.script.bind(type(thing))
        code = self.script.keep(f"{self.script.bind(type(thing).__new__)}({kind})")
        if getattr(thing, "__dict__", None):
            attributes = self.container(vars(thing), self.spell)
            self.script.lines.append(f"{code}.__dict__.update({attributes})")
        return code

    def tensor(self, tensor: Tensor) -> str:
        node, code = self.spell(tensor.node), self.instance(tensor)
        self.script.lines += [f"{code}.node = {node}", f"{code}.origin = {code}.memory = None"]
        return code

    def graph(self, root: Node) -> str:
        """Rebuild the graph behind `root`, unless a backward pass has already used it."""
        nodes = history(root)
        if root.op is not None and any(map(has_gradient, nodes)):
            stub = Node(root.value, True, COMPILED, (NO_GRAPH,), (NO_GRAPH.value,))
            stub.name, stub.grad = root.name, root.grad
            bind = self.script.bind
            return self.node(stub, inputs=bind(stub.inputs), values=bind(stub.values))
        numbers = [node.number for node in nodes]
        for node in nodes:
            if self.codes.get(id(node)):
                continue
            code = self.codes[id(node)] = self.node(node, marks="()")
            self.kept.append(node)
            for label, start, output, *_ in node.marks:
                first = self.codes[id(nodes[bisect.bisect(numbers, start)])]
                frame = f"{self.spell(label)}, {first}.number, {self.spell(output)}"
                self.script.lines.append(
                    f"{code}.marks += ({self.script.bind(type(node.marks[0]))}({frame}),)"
                )
        return self.codes[id(root)]

    def node(self, node: Node, **graph: str) -> str:
        """A node like `node`, filled slot by slot: that is twice as quick as `Node(...)`."""
        slots = {"number": f"{self.script.bind(next_number)}()", "handed_out": "None", **graph}
        for slot in Node.__slots__:
            if slot not in slots:
                part = getattr(node, slot)
                is_empty = type(part) in (tuple, dict) and not part
                slots[slot] = self.script.bind(part) if is_empty else self.shared(part)
        code = self.script.keep(f"{self.script.bind(object.__new__)}({self.script.bind(Node)})")
        self.script.lines += [f"{code}.{slot} = {value}" for slot, value in slots.items()]
        return code


def name_successor(new: Any, old: Any) -> None:
    """Call the value that replaces `W1` `new_W1`, unless it has a name."""
    if type(new) is Tracer is type(old) and not new.symbol.name and old.symbol.name:
        new.symbol.name = f"new_{identifier(old.symbol.name)}"


def owner_of(tensor: Tensor) -> Tensor | None:
    """The tensor that `tensor` is a view of, if it is one."""
    if not isinstance(tensor.origin, Slice | Alias):
        return None
    return Alias(tensor).owner()


def is_bare(thing: tuple[Any, ...]) -> bool:
    """Whether a tuple has nothing but its items, as a named tuple does."""
    return not getattr(thing, "__dict__", None)


def cannot_write(array: Any, others: list[Any]) -> bool:
    """Whether a write to `array` would fail, or would show in one of `others`."""
    return not array.flags.writeable or any(np.may_share_memory(array, x) for x in others)
