"""Put stand-ins in place of all that a function can reach, and take them out again."""

import copy
import random
from collections.abc import Callable
from contextlib import ExitStack
from contextvars import Context
from functools import partial
from typing import Any

import numpy as np

from ..core.node import Node, Total
from ..tensor.data import Data
from ..tensor.ledger import Ledger
from ..tensor.tensor import Tensor
from ..tensor.values import Array
from .kinds import bound_to, is_plain, is_replaceable, is_table
from .libraries import Libraries
from .reach import Leaf, Reach
from .trace.program import GENERATORS, Untraceable, Var
from .trace.recording import Trace
from .trace.tracer import Tracer, active, refuse
from .tripwires import Tripwires, as_plain, is_unchanged, refill

FIELDS = ("applied", "grad", "handed_out", "passes")


class WatchedTotal(Ledger):
    def __init__(self, load: Callable[[str], Any]) -> None:
        self.load = load

    def __getattribute__(self, name: str) -> Any:
        if name in FIELDS and name not in vars(self):
            return self.load(name)
        return super().__getattribute__(name)


class WatchedNode(Node):
    """A node from before the call. Its own `grad` is not an input of the program."""

    __slots__ = ()

    def __getattr__(self, name: str) -> Any:
        if name == "grad":
            refuse("reads the gradient of a tensor that was computed before the call")
        raise AttributeError(name)


class OutsideOrigin:
    """The origin of a tensor that is a view of another, which the trace does not hold."""

    def write(self, new: Tensor, recorded: bool) -> None:
        refuse("writes to a view of another tensor")


class StandIns:
    """The stand-ins of one trace. Leaving `undo` brings back the state from before."""

    def __init__(self, reach: Reach, trace: Trace, undo: ExitStack) -> None:
        self.reach, self.script, self.trace, self.undo = reach, reach.script, trace, undo
        self.codes = dict(reach.codes)  # id of an object or its stand-in -> the real one's code
        self.inputs: dict[Var, str] = {}  # the code that gives each input of the program
        self.editable: set[Var] = set()  # inputs that somebody may write to later
        self.tensors: list[tuple[Leaf, Node]] = []
        self.arrays: list[tuple[Leaf, Tracer, Var]] = []
        self.nodes: dict[int, tuple[Node, str | None]] = {}  # by the real one's id
        self.totals: dict[int, WatchedTotal] = {}
        self.generators: dict[int, Tracer] = {}
        self.kept: list[Any] = []
        self.reals: dict[int, Any] = {}  # by the id of the stand-in
        self.libraries = Libraries(
            lambda rng: self.generator(rng, self.script.bind(rng), "rng")
        )
        self.tripwires = Tripwires(trace, undo)

        for holder in reach.holders:
            undo.callback(holder.restore)
        for leaf in sorted(reach.leaves.values(), key=lambda leaf: not leaf.is_argument):
            self.replace(leaf)
        for holder in reach.holders:
            holder.before = holder.read()
        for thing, before in reach.sets:
            self.tripwires.watch(
                thing, before, copy.copy, refill, f"changes a {type(thing).__name__}"
            )

    def replace(self, leaf: Leaf) -> None:
        thing = leaf.thing
        if isinstance(thing, Tensor):
            return self.replace_node(leaf)
        if isinstance(thing, np.ndarray):
            self.check_array(leaf)
            if thing.dtype.hasobject:  # such as text labels
                leaf.puts.append(None)
        if isinstance(thing, (*GENERATORS, random.Random)):
            self.tripwires.watch_generator(thing, leaf.path)
        if not leaf.puts or None in leaf.puts:
            return self.hold_fixed(leaf)
        stand_in = self.stand_in(leaf)
        self.know(stand_in, leaf.code)
        self.reals[id(stand_in)] = thing
        for put in leaf.puts:
            put(stand_in)  # type: ignore[misc]

    def stand_in(self, leaf: Leaf) -> Any:
        thing = leaf.thing
        if isinstance(thing, GENERATORS):
            return self.generator(thing, leaf.code, leaf.path)
        if is_replaceable(thing):
            if isinstance(bound_to(thing), GENERATORS):
                self.tripwires.watch_generator(thing.__self__, leaf.path)
            return self.libraries.stand_in(thing)
        if callable(thing):  # one of the builtins that ask what a thing is
            return self.real_id if thing is id else partial(self.ask, thing)
        code = leaf.code
        if isinstance(thing, np.ndarray) and type(thing) is not np.ndarray:
            thing, code = as_plain(thing), f"{self.script.bind(as_plain)}({code})"
        tracer = self.input(thing, code, leaf.path)
        self.editable.add(tracer.symbol)
        if isinstance(thing, np.ndarray):
            self.arrays.append((leaf, tracer, tracer.symbol))
        return tracer

    def input(self, value: Any, code: str, name: str) -> Tracer:
        tracer = self.trace.input(value, name)
        self.inputs[tracer.symbol] = code
        return tracer

    def know(self, stand_in: Any, code: str) -> None:
        self.codes[id(stand_in)] = code
        self.kept.append(stand_in)

    def guard_layout(self, array: Array, code: str, path: str) -> None:
        shape, dtype = self.script.bind(array.shape), self.script.bind(array.dtype)
        self.script.miss_if(f"{code}.shape != {shape}", f"the shape of {path}")
        differs = f"{code}.dtype is not {dtype} and {code}.dtype != {dtype}"
        self.script.miss_if(differs, f"the dtype of {path}")

    def ask(self, question: Any, thing: Any, *more: Any) -> Any:
        """What `type`, `isinstance` and `hasattr` are meanwhile: they see the real thing."""
        if type(thing) is Tracer:
            if question is hasattr and is_table(thing.value):
                refuse("asks a table for its attributes")
            thing = self.reals.get(id(thing), thing.value)
        return question(thing, *more)

    def real_id(self, thing: Any) -> int:
        """What `id` is meanwhile. The program then holds only for this very object."""
        if active.get() is not self.trace or id(thing) not in self.codes:
            return id(thing)
        real = self.reals.get(id(thing), thing)
        code = self.codes[id(thing)]
        self.script.miss_if(f"{code} is not {self.script.bind(real)}", "what id() is asked")
        return id(real)

    # Arrays

    def check_array(self, leaf: Leaf) -> None:
        hides_state = leaf.thing.dtype.hasobject and not is_plain(leaf.thing.tolist())
        if hides_state or type(leaf.thing) not in (np.ndarray, np.memmap, Data):
            raise Untraceable(f"{leaf.path} is not a plain array of numbers")
        self.guard_layout(leaf.thing, leaf.code, leaf.path)

    def hold_fixed(self, leaf: Leaf) -> None:
        """Data that no tracer can replace is built into the program, and guarded in full."""
        if isinstance(leaf.thing, np.ndarray):
            before = np.array(as_plain(leaf.thing))
            same = f"{self.script.bind(is_unchanged)}({leaf.code}, {self.script.bind(before)})"
            self.script.miss_if(f"not {same}", leaf.path)
            self.tripwires.watch(
                leaf.thing, before, np.array, np.copyto, f"writes to {leaf.path}"
            )
        elif is_table(leaf.thing) or type(leaf.thing) is list:
            raise Untraceable(f"{leaf.path} is not an array, and is kept out of jit's reach")

    # Tensors

    def replace_node(self, leaf: Leaf) -> None:
        tensor, real = leaf.thing, leaf.thing.node
        code = self.script.keep(f"{leaf.code}.node")
        if id(real) in self.nodes:
            node = self.nodes[id(real)][0]
            self.script.miss_if(f"{code} is not {self.codes[id(node)]}", leaf.path)
        else:
            node = self.watched_node(real, code, leaf)
        self.undo.callback(setattr, tensor, "node", real)
        self.undo.callback(setattr, tensor, "origin", tensor.origin)
        tensor.node, tensor.origin = node, tensor.origin and OutsideOrigin()
        self.tensors.append((leaf, node))

    def watched_node(self, real: Node, code: str, leaf: Leaf) -> Node:
        script, path = self.script, leaf.path
        name = path if leaf.is_argument and path.isidentifier() else real.name or path
        value = script.keep(f"{code}.value")
        self.guard_layout(real.value, value, path)
        script.miss_if(f"{code}.tracked is not {real.tracked}", f"{path}.requires_grad")
        script.miss_if(f"{code}.name != {script.bind(real.name)}", f"the name of {path}")
        example = real.value if real.value.shape else real.value[()]
        node = WatchedNode(self.input(example, value, name), real.tracked, real.op)
        del node.grad
        node.name = real.name
        total = script.keep(f"{code}.total")
        script.miss_if(f"{total} is {'not ' * (real.total is None)}None", path)
        if real.total is None:
            script.miss_if(f"{code}.op is {'not ' * (real.op is None)}None", path)
        else:
            node.total = self.watched_total(real.total, total, name)
        self.nodes[id(real)] = node, real.name
        self.know(node, code)
        return node

    def watched_total(self, real: Total, code: str, name: str) -> Total:
        if id(real) in self.totals:
            known = self.totals[id(real)]
            self.script.miss_if(f"{code} is not {self.codes[id(known)]}", name)
            return known
        loaded: dict[str, Any] = {}

        def load(slot: str) -> Any:
            if slot == "handed_out" and slot not in loaded:
                is_old = total.grad is not None and total.grad is loaded.get("grad")
                loaded[slot] = self.handed_out(real, code, name, total.grad) if is_old else None
            elif slot not in loaded:
                loaded[slot] = self.read_total(real, code, name, slot)
            return loaded[slot]

        total = self.totals[id(real)] = WatchedTotal(load)
        self.know(total, code)
        self.undo.callback(loaded.clear)
        return total

    def read_total(self, real: Total, code: str, name: str, slot: str) -> Any:
        """Guard one slot of a gradient, and return its stand-in."""
        value, place, path = getattr(real, slot), f"{code}.{slot}", f"the gradient of {name}"
        if slot != "grad":  # of the count of passes, only whether it is 0 matters
            self.script.miss_if(f"not {place}" if value else place, path)
            return bool(value)
        self.script.miss_if(f"{place} is {'not ' * (value is None)}None", path)
        if value is None:
            return None
        grad = self.script.keep(place)
        self.guard_layout(value, grad, path)
        tracer = self.input(value if value.shape else value[()], grad, f"{name}_grad")
        self.editable.add(tracer.symbol)
        return tracer

    def handed_out(self, real: Total, code: str, name: str, grad: Tracer) -> Tracer | None:
        """`grad`, if the caller has read this `.grad`, and so must see a write to it."""
        is_held, path = real.handed_out is real.grad, f"the gradient of {name}"
        self.script.miss_if(f"{code}.handed_out is {'not ' * is_held}{code}.grad", path)
        if not is_held or not grad.shape:
            return None
        leaf = Leaf(real.grad, self.inputs[grad.symbol], path)
        self.arrays.append((leaf, grad, grad.symbol))
        self.know(grad, leaf.code)
        return grad

    # Randomness

    def generator(self, real: Any, code: str, name: str) -> Tracer:
        """The trace draws from a copy, so the program's first draws are the same ones."""
        if id(real) not in self.generators:
            name = name if name.isidentifier() else "rng"
            twin = Context().run(copy.deepcopy, real)  # outside the trace, as this seeds anew
            self.generators[id(real)] = self.input(twin, code, name)
        return self.generators[id(real)]
