"""Copy all that a call can reach, with tracers for its data, and guard each thing copied.

The function then runs on the copies, or twins, so it cannot change a live object. A thing's
`code` is the expression that finds it again at a later call. Messages call it by its `path`.
"""

import builtins
import re
from collections import defaultdict
from copy import deepcopy
from functools import partial
from types import CellType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from ...core.node import Node
from ...tensor.tensor import Tensor, View
from ..trace.program import Var
from ..trace.recording import Trace
from ..trace.tracer import Tracer, refuse
from . import contract
from .contract import CUT, OURS, Lazy, author, foreign, is_plain_class, is_pure, is_value, proxy
from .script import Script, is_same

MOST_GUARDS = 100_000
# What Python itself keeps in a class. A copy gets its own, or needs none.
NOTES = re.compile("__(dict|weakref|abstractmethods|annotat.*|dataclass.*|static_attributes)__")
# Objects that cannot change, and the attributes to build them from.
PARTS: dict[Any, str] = {MethodType: "__func__ __self__", property: "fget fset fdel"}
PARTS |= {staticmethod: "__func__", classmethod: "__func__", slice: "start stop step"}


def contents(holder: Any) -> dict[Any, Any]:
    """What a list, dict, class or closure cell holds, by key."""
    if type(holder) is CellType:
        return {"cell_contents": holder.cell_contents}
    return dict(enumerate(holder) if type(holder) is list else holder)


class Copier(Script):
    """Makes the twins for one trace, and writes their guards."""

    def __init__(self, trace: Trace, numbers: dict[str, Any]) -> None:
        super().__init__()
        self.trace = trace
        self.numbers = numbers  # what earlier traces saw, by path; None for one that changes
        self.changing: tuple[str, ...] = ()  # numbers under these paths are inputs at once
        self.known: dict[int, tuple[Any, str, Any]] = {}  # id(real) -> (twin, code, real)
        self.alike: dict[type, list[str]] = defaultdict(list)  # must stay different objects
        self.inputs: dict[Var, str] = {}  # the code of each input of the program
        self.scopes: dict[int, Lazy] = {}
        # What the function may change. `commit` compares each with how it began.
        self.holders: list[tuple[Any, dict[Any, Any], str, str]] = []
        self.arrays: list[tuple[Tracer, Var, str]] = []
        self.tensors: list[tuple[Tensor, Any, str, type]] = []
        self.records: dict[str, Lazy] = {}  # the fields of their nodes and ledgers, by code

    def copy(self, thing: Any, code: str, path: str) -> Any:
        """The twin of `thing`. Data may be replaced by other data of its type; code may not."""
        if len(self.guards) > MOST_GUARDS:
            refuse(f"needs over {MOST_GUARDS:,} guards; use arrays in place of lists")
        if is_value(thing) and not self.is_changing(thing, path):
            if code != (known := self.bind(thing)):
                self.require(f"{code} is {known} or is_same({code}, {known})", path)
            return thing
        if id(thing) not in self.known:
            if contract.is_data(thing):
                code = self.read(code, path)
                self.require(f"type({code}) is {self.bind(type(thing))}", f"the type of {path}")
                return self.data(thing, code, path)
            self.know(self.clone(thing, path), self.bind(thing), thing)
        twin, first, _ = self.known[id(thing)]
        if code != first:
            self.require(f"{code} is {first}", path)
        return twin

    def fixed(self, thing: Any, path: str) -> Any:
        """The twin of something that is never replaced."""
        return self.copy(thing, self.bind(thing), path)

    def is_changing(self, value: Any, path: str) -> bool:
        """Whether `value` is a number that has changed, or is expected to."""
        if type(value) not in (int, float) and not isinstance(value, np.number):
            return False
        if path.startswith(self.changing) or not is_same(self.numbers.get(path, value), value):
            self.numbers[path] = None
        return self.numbers.setdefault(path, value) is None

    def know(self, twin: Any, code: str, real: Any) -> Any:
        """Let `twin` stand for `real`, unless a cycle has given that a twin already."""
        return self.known.setdefault(id(real), (twin, code, real))[0]

    def watch(self, twin: Any, code: str, path: str) -> Any:
        self.holders.append((twin, contents(twin), code, path))
        return twin

    def input(self, value: Any, code: str, path: str) -> Tracer:
        """A tracer for a value that the program is given."""
        if isinstance(value, np.ndarray | np.generic):
            shape, dtype = self.bind(value.shape), self.bind(value.dtype)
            self.require(f"{code}.shape == {shape}", f"the shape of {path}")
            self.require(f"{code}.dtype is {dtype} or {code}.dtype == {dtype}", path)
        tracer = self.trace.input(value, path)
        self.inputs[tracer.symbol] = code
        return tracer

    # Data is guarded by its type and its contents

    def data(self, real: Any, code: str, path: str) -> Any:
        kind: Any = type(real)
        if is_value(real):
            return self.input(real, code, path)
        if issubclass(kind, Tensor):
            return self.tensor(real, code, path)
        if kind is tuple:
            return tuple(self.items(real, code, path))
        self.alike[kind].append(code)
        if kind is np.random.Generator:  # the trace draws from a copy, and so uses up nothing
            return self.know(self.input(deepcopy(real), code, path), code, real)
        if issubclass(kind, np.ndarray):
            plain = code if kind is np.ndarray else f"{self.bind(np.asarray)}({code})"
            array = self.input(np.asarray(real), plain, path)
            self.arrays.append((array, array.symbol, code))
            return self.know(array, code, real)
        if kind is dict:
            return self.fill({}, real, code, path)
        if kind is list:
            (lengths := self.numbers.setdefault(f"len({path})", set())).add(len(real))
            if len(lengths) > 3 and "." in path:  # a log in an attribute, which may go unused
                return self.know(foreign(f"{path}, a growing list"), code, real)
            (twin := self.know([], code, real)).extend(self.items(real, code, path))
            return self.watch(twin, code, path)
        twin = self.know(kind.__new__(self.fixed(kind, kind.__name__)), code, real)
        self.changing += tuple(f"{path}.{name}" for name in getattr(kind, "jit_inputs", ()))
        return self.attributes(twin, real, code, path)

    def tensor(self, real: Tensor, code: str, path: str) -> Any:
        """A tensor whose value is an input of the program. Its graph is left behind."""
        node, name = real.node, real.name or path
        self.numbers[f"{name}.grad"] = None  # a gradient that is one number changes too

        def record(real: Any, code: str, given: dict[str, Any]) -> Any:
            load = lambda key: self.copy(getattr(real, key), f"{code}.{key}", f"{name}.{key}")
            self.records[code] = Lazy(load, given)
            return self.know(twin := proxy(type(real), self.records[code]), code, twin)

        at = self.read(f"{code}.node", path)
        value = self.input(np.asarray(node.value)[()], self.read(f"{at}.value", path), name)
        given = CUT | {"value": value, "number": node.number, "total": None}
        if node.op is None:
            given |= {"op": None, "inputs": (), "values": ()}
        if node.total is None:
            self.require(f"{at}.total is None and ({at}.op is None) is {not node.op}", path)
            self.alike[Tensor].append(code)
        else:
            ledger = self.read(f"{at}.total", path)
            self.require(f"{ledger}.moved <= {at}.number", f"an old value of {path}")
            given["total"] = record(node.total, ledger, {"moved": -1})
            self.alike[Node].append(ledger)  # the same leaf in two places needs another program

        twin = object.__new__(Tensor if type(real) is View else type(real))
        twin.node, twin.origin, twin.memory = record(node, at, given), None, None
        self.tensors.append((twin, twin.node, code, type(real)))
        return self.know(twin, code, real)

    def items(self, real: Any, code: str, path: str) -> list[Any]:
        places = self.unpack(code, len(real), path)
        return [self.copy(part, places[i], f"{path}[{i}]") for i, part in enumerate(real)]

    def fill(self, twin: Any, real: Any, code: str, path: str, keys: Any = None) -> Any:
        """Copy the items of a dict into `twin`. `keys` has their codes, if those are fixed."""
        if self.know(twin, code, real) is not twin:
            refuse(f"reaches both {path} and its __dict__")
        places = keys or self.unpack(code, len(real), path)
        for (key, part), place in zip([*real.items()], places, strict=True):
            name = f"{path}.{key if is_value(key) else len(twin)}"
            key = self.copy(key, place, f"key {len(twin)} of {path}")
            twin[key] = self.copy(part, f"{code}[{place}]", name)
        return self.watch(twin, code, path)

    def attributes(self, twin: Any, real: Any, code: str, path: str) -> Any:
        code = self.read(f"{code}.__dict__", path)
        self.require(f"len({code}) == {len(vars(real))}", f"the attributes of {path}")
        self.fill(vars(twin), vars(real), code, path, map(self.bind, vars(real)))
        return twin

    # Code is guarded by its identity

    def clone(self, real: Any, path: str) -> Any:
        kind, code = type(real), self.bind(real)
        if id(real) in contract.REPLACEMENTS or is_pure(real):
            return contract.REPLACEMENTS.get(id(real), real)
        if author(kind.__module__) == "compiler":  # it came from `jit`
            return self.fixed(real.__wrapped__, path)
        if kind is FunctionType and author(real.__globals__.get("__name__")) != "installed":
            return self.function(real, code)
        if is_plain_class(real):
            return self.subclass(real, code)
        if kind is ModuleType:
            return proxy(ModuleType, self.scope(vars(real)))
        if kind is CellType:  # it is filled last, since a function may reach itself
            cell, thing = self.know(CellType(), code, real), real.cell_contents
            place = self.bind(thing) if path == "__class__" else f"{code}.cell_contents"
            cell.cell_contents = self.copy(thing, place, path)
            return self.watch(cell, code, path)
        if kind in PARTS:
            return kind(*(self.fixed(getattr(real, key), path) for key in PARTS[kind].split()))
        if kind is partial:
            function, args, options = self.fixed((real.func, real.args, real.keywords), path)
            return partial(function, *args, **options)
        # `isinstance` may ask for its class, unless a base has a twin and would not match.
        has_twin = any(is_plain_class(base) and not is_pure(base) for base in kind.__mro__)
        what = path if callable(real) else f"{path}, a {kind.__name__}"
        return foreign(what, None if has_twin else kind)

    def function(self, real: Any, code: str) -> Any:
        """A function with the same code, which sees copies of its globals and its closure."""
        whose, name = author(real.__globals__.get("__name__")), real.__name__
        scope = real.__globals__ if whose == "engine" else self.scope(real.__globals__)
        cells = tuple(map(self.fixed, real.__closure__ or (), real.__code__.co_freevars))
        twin = FunctionType(real.__code__, scope, name, real.__defaults__, cells)
        twin.__kwdefaults__, twin.__module__ = real.__kwdefaults__, real.__module__
        if self.know(twin, code, real) is twin and whose not in OURS:
            for key in ("__code__", "__defaults__", "__kwdefaults__"):
                setattr(twin, key, self.copy(getattr(real, key), f"{code}.{key}", name + key))
            self.attributes(twin, real, code, name)
        return twin

    def subclass(self, real: type, code: str) -> Any:
        """A class with copies of the methods, and of the base classes."""
        name, parts = real.__name__, vars(real)
        bases = tuple(self.fixed(base, name) for base in real.__bases__)
        twin = self.know(type(name, bases, {"__qualname__": real.__qualname__}), code, real)
        if author(real.__module__) not in OURS:
            self.require(f"len({self.bind(parts)}) == {len(parts)}", name)
        for key in [key for key in parts if not NOTES.fullmatch(key)]:
            setattr(twin, key, self.member(parts, real.__module__, f"{name}.", key))
        self.watch(vars(twin), code, name)
        return twin

    def scope(self, real: dict[str, Any]) -> Lazy:
        """The copy of a module's variables."""
        if id(real) not in self.scopes:
            module = real.get("__name__")
            # Our own code knows about tracers, and keeps no `id` after the call.
            kept = (*contract.QUESTIONS, id) if author(module) in OURS else ()
            given: dict[str, Any] = {f.__name__: f for f in kept}
            # NumPy's C code calls `__import__` too, but ignores the result.
            given["__import__"] = lambda name, *details: foreign(f"an import of {name}")
            builtin = Lazy(lambda name: self.fixed(vars(builtins)[name], name), given)
            prefix = "" if author(module) == "user" else f"{module}."
            twin = Lazy(partial(self.member, real, module, prefix), {"__builtins__": builtin})
            self.holders.append((twin, twin.loaded, self.bind(real), "the globals"))
            self.scopes[id(real)] = twin
        return self.scopes[id(real)]

    def member(self, names: Any, module: Any, prefix: str, name: str) -> Any:
        """One of the `names` of a class or a module. Ours and NumPy's are never replaced."""
        if author(module) in OURS or prefix.startswith(("numpy.", "math.")):
            is_code = callable(names[name]) or type(names[name]) in (ModuleType, *PARTS)
            return self.fixed(names[name], prefix + name) if is_code else names[name]
        code, key = self.bind(names), self.bind(name)
        if name not in names:  # so it is a builtin
            self.require(f"{key} not in {code}", name)
        return self.copy(names[name], f"{code}[{key}]", prefix + name)
