"""Copy all that a call can reach, with tracers for its data, and guard each thing copied.

The function then runs on the copies, so it cannot change a live object. A thing is copied
together with its `code`, the expression that finds it again at a later call, and its `path`,
which is what messages call it.
"""

import copy
import functools
import re
from collections import defaultdict
from collections.abc import Callable
from types import CellType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from ...core.op import Op
from ...tensor.data import Data
from ...tensor.nests import find
from ...tensor.tensor import Tensor
from ..trace.labels import PACKAGE
from ..trace.program import Var
from ..trace.recording import Trace
from ..trace.tracer import Tracer, refuse
from . import contract
from .contract import ENGINE, Foreign, file_of, is_installed, is_pure, is_value
from .script import Script
from .tensors import copy_tensor

MOST_OBJECTS = 20_000
CHANGING = object()  # in `Copier.numbers`: this number is an input of the program
# What Python itself keeps in a class. A copy gets its own, or needs none.
NOTES = re.compile("__(dict|weakref|abstractmethods|annotat.*|dataclass.*|static_attributes)__")

# Objects that cannot change, and the attributes to build them from.
PARTS: dict[type, tuple[str, ...]] = {
    MethodType: ("__func__", "__self__"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    property: ("fget", "fset", "fdel"),
    slice: ("start", "stop", "step"),
}


class Transparent:
    """Base of a wrapper that acts as its `__wrapped__`. A trace calls that instead."""

    __wrapped__: Callable[..., Any]


def contents(holder: Any) -> dict[Any, Any]:
    """What a list, dict, class or closure cell holds, by key."""
    if type(holder) is CellType:
        return {} if holder == CellType() else {"cell_contents": holder.cell_contents}
    return dict(enumerate(holder) if type(holder) is list else holder)


class Globals(dict[str, Any]):
    """A copy of a module's variables. Each is copied when the function first reads it."""

    def __init__(self, load: Callable[[str], Any]) -> None:
        self.load, self.loaded = load, dict[str, Any]()

    def __missing__(self, name: str) -> Any:
        self[name] = self.loaded[name] = self.load(name)
        return self[name]


class Copier:
    """Makes the copies for one trace. `numbers` has what earlier traces saw, by path."""

    def __init__(self, trace: Trace, numbers: dict[str, Any]) -> None:
        self.trace, self.numbers, self.script = trace, numbers, Script()
        self.arguments: list[str] = []  # their names
        self.changing: tuple[str, ...] = ()  # numbers under these paths are inputs at once
        self.twins: dict[int, Any] = {}  # by the id of the real thing
        self.codes: dict[int, str] = {}  # by the id of the twin
        self.kept: list[Any] = []  # so that those ids stay in use
        self.alike: dict[type, list[str]] = defaultdict(list)  # must stay different objects
        self.inputs: dict[Var, str] = {}  # the code of each input of the program
        self.scopes: dict[int, Globals] = {}
        # What the function may change. `commit` compares each with how it began.
        self.holders: list[tuple[Any, dict[Any, Any], str, str]] = []
        self.arrays: list[tuple[Tracer, Var]] = []
        self.tensors: list[tuple[Tensor, Any, str]] = []
        self.viewed: list[str] = []  # the memories that views among them lie in
        self.records: list[Any] = []  # their nodes and ledgers

    def copy(self, thing: Any, code: str, path: str) -> Any:
        """The twin of `thing`."""
        script, kind = self.script, type(thing)
        if is_value(thing) and not self.is_changing(thing, path):
            known, is_same = script.bind(thing), script.bind(contract.is_same)
            if code != known:
                script.require(f"{code} is {known} or {is_same}({code}, {known})", path)
            return thing
        if id(thing) in self.twins:
            script.require_same(code, self.codes[id(self.twins[id(thing)])], path)
            return self.twins[id(thing)]
        if len(self.kept) > MOST_OBJECTS:
            refuse(f"reaches more than {MOST_OBJECTS:,} objects; use arrays in place of lists")
        if build := self.builder(thing):  # another object of the same kind may take its place
            code = script.read(code, path)
            if kind not in PARTS or code != script.bind(thing):
                script.require(f"type({code}) is {script.bind(kind)}", f"the type of {path}")
            return build(thing, code, path)
        script.require_same(code, script.bind(thing), path)
        return self.know(self.unique(thing, path), script.bind(thing), thing)

    def is_changing(self, thing: Any, path: str) -> bool:
        """Whether `thing` is a number that has changed, or is expected to."""
        if type(thing) not in (int, float) and not isinstance(thing, np.number):
            return False
        seen = self.numbers.setdefault(path, thing)
        if path.startswith(self.changing) or not contract.is_same(seen, thing):
            self.numbers[path] = CHANGING
        return self.numbers[path] is CHANGING

    def know(self, twin: Any, code: str, real: Any = None, is_distinct: bool = False) -> Any:
        """Note that `twin` stands for what `code` gives, and for `real` wherever it is met."""
        self.kept.append((twin, real))
        self.codes.setdefault(id(twin), code)
        if real is not None:
            self.twins[id(real)] = twin
        if is_distinct:
            self.alike[type(real)].append(code)
        return twin

    # Things that are guarded by their kind and their contents

    def builder(self, thing: Any) -> Callable[[Any, str, str], Any] | None:
        """The method that copies `thing`; None if only this very object will do."""
        kind = type(thing)
        if is_value(thing):
            return lambda *place: self.know(self.input(*place), place[1])
        if kind in (np.ndarray, Data) and thing.dtype.kind in "fiub":
            return self.array
        if kind is np.random.Generator:
            return self.generator
        if kind in (list, tuple, dict):
            return self.dictionary if kind is dict else self.sequence
        if kind in PARTS:
            return self.composite
        if issubclass(kind, Tensor):
            return functools.partial(copy_tensor, self) if is_pure(kind) else None
        if issubclass(kind, Transparent) or is_pure(thing):
            return None
        is_ours = is_pure(kind) and not issubclass(kind, Op)
        is_plain = contract.is_plain_class(kind) and not is_ours
        return self.instance if is_plain or kind is SimpleNamespace else None

    def input(self, value: Any, code: str, name: str) -> Tracer:
        """A tracer for a value that the program is given."""
        tracer = self.trace.input(value, name)
        self.inputs[tracer.symbol] = code
        return tracer

    def array(self, real: Any, code: str, path: str) -> Any:
        self.script.require_layout(real, code, path)
        plain = code if type(real) is np.ndarray else f"{self.script.bind(np.asarray)}({code})"
        twin = self.input(np.asarray(real), plain, path)
        self.arrays.append((twin, twin.symbol))
        return self.know(twin, code, real, is_distinct=True)

    def generator(self, real: Any, code: str, path: str) -> Any:
        """The trace draws from a copy, so the program's first draws are the same numbers."""
        return self.know(self.input(copy.deepcopy(real), code, path), code, real)

    def sequence(self, real: Any, code: str, path: str) -> Any:
        twin: list[Any] = []
        if type(real) is list:
            lengths = self.numbers.setdefault(f"len({path})", set())
            lengths.add(len(real))
            if len(lengths) > 3 and "." in path:  # a log in an attribute, which may go unused
                return self.know(Foreign(f"{path}, a growing list"), code, real, True)
            self.know(twin, code, real, is_distinct=True)
        places = self.script.unpack(code, len(real), path)
        twin += [self.copy(part, places[i], f"{path}[{i}]") for i, part in enumerate(real)]
        if type(real) is not list:
            return self.know(tuple(twin), code)
        return self.watch(twin, code, path)

    def dictionary(self, real: dict[Any, Any], code: str, path: str) -> Any:
        twin = self.know({}, code, real, is_distinct=True)
        for key, place in zip(real, self.script.unpack(code, len(real), path), strict=True):
            name = f"{path}[{key!r}]" if is_value(key) else f"{path}[key {len(twin)}]"
            key_twin = self.copy(key, place, f"the key of {name}")
            twin[key_twin] = self.copy(real[key], f"{code}[{place}]", name)
        return self.watch(twin, code, path)

    def composite(self, real: Any, code: str, path: str) -> Any:
        parts = []
        for name in PARTS[type(real)]:
            part = getattr(real, name)
            place = (
                self.script.bind(part) if code == self.script.bind(real) else f"{code}.{name}"
            )
            parts.append(self.copy(part, place, path))
        return self.know(type(real)(*parts), code)

    def instance(self, real: Any, code: str, path: str) -> Any:
        kind = self.fixed(type(real), type(real).__name__)
        twin = self.know(kind.__new__(kind), code, real, is_distinct=True)
        self.changing += tuple(f"{path}.{name}" for name in getattr(kind, "jit_inputs", ()))
        self.attributes(twin, real, code, path)
        return twin

    def attributes(self, twin: Any, real: Any, code: str, path: str) -> None:
        own, script = vars(twin), self.script
        code = script.read(f"{code}.__dict__", path)
        script.require(f"len({code}) == {len(vars(real))}", f"the attributes of {path}")
        if id(vars(real)) in self.twins:
            refuse(f"reaches both {path} and its __dict__")
        self.know(own, code, vars(real))
        for name, part in list(vars(real).items()):
            own[name] = self.copy(part, f"{code}[{script.bind(name)}]", f"{path}.{name}")
        self.watch(own, code, path)

    def watch(self, twin: Any, code: str, path: str) -> Any:
        self.holders.append((twin, contents(twin), code, path))
        return twin

    # Things that are guarded by their identity

    def fixed(self, thing: Any, path: str) -> Any:
        """The twin of something that is never replaced. A library's table needs none."""
        is_ours = file_of(type(thing).__module__).startswith(PACKAGE)
        parts = find(object, getattr(thing, "__dict__", thing) if is_ours else thing)
        if all(map(is_value, parts)):
            return thing
        return self.copy(thing, self.script.bind(thing), path)

    def unique(self, real: Any, path: str) -> Any:
        kind = type(real)
        if id(real) in contract.REPLACEMENTS or is_pure(real):
            return contract.REPLACEMENTS.get(id(real), real)
        if issubclass(kind, Transparent):
            return self.copy(real.__wrapped__, self.script.bind(real.__wrapped__), path)
        if kind is FunctionType and not is_installed(real.__globals__.get("__name__")):
            return self.function(real, path)
        if issubclass(kind, type) and contract.is_plain_class(real):
            return self.kind(real)
        if kind is ModuleType:
            return Foreign(path, member=functools.partial(self.member, real))
        if kind is functools.partial:
            code = self.script.bind(real)
            function = self.copy(real.func, f"{code}.func", path)
            args = self.copy(real.args, f"{code}.args", f"{path}.args")
            return kind(function, *args, **self.copy(real.keywords, f"{code}.keywords", path))
        # `isinstance` would be misled if one of its base classes has a twin.
        may_mislead = any(contract.is_plain_class(b) and not is_pure(b) for b in kind.__mro__)
        what = path if callable(real) else f"{path}, a {kind.__name__}"
        return Foreign(what, kind=None if may_mislead else kind)

    def function(self, real: Any, path: str) -> Any:
        """A function with the same code, which sees copies of its globals and its closure."""
        script, file, name = self.script, real.__code__.co_filename, real.__name__
        scope = real.__globals__ if file.startswith(ENGINE) else self.scope(real.__globals__)
        cells = real.__closure__ or ()
        new = [cell for cell in cells if id(cell) not in self.twins]
        for cell in new:  # they are filled last, since a function may reach itself
            self.know(CellType(), script.bind(cell), cell)
        closure = tuple(self.twins[id(cell)] for cell in cells)
        twin = FunctionType(real.__code__, scope, name, real.__defaults__, closure)
        twin.__kwdefaults__, code = real.__kwdefaults__, script.bind(real)
        twin.__module__ = real.__module__
        self.know(twin, code, real)
        if not file.startswith(PACKAGE):
            script.require_same(f"{code}.__code__", script.bind(real.__code__), path)
            for part in ("__defaults__", "__kwdefaults__"):
                default = self.copy(getattr(real, part), f"{code}.{part}", f"{name}.{part}")
                setattr(twin, part, default)
            self.attributes(twin, real, code, name)
        for variable, cell in zip(real.__code__.co_freevars, cells, strict=True):
            if any(cell is other for other in new):
                self.fill(self.twins[id(cell)], cell, variable)
        return twin

    def fill(self, twin: CellType, real: CellType, path: str) -> None:
        code = self.script.bind(real)
        if not contents(real):
            refuse(f"uses {path}, which has no value yet")
        thing = real.cell_contents  # the class that `super()` uses never changes
        place = self.script.bind(thing) if path == "__class__" else f"{code}.cell_contents"
        twin.cell_contents = self.copy(thing, place, path)
        self.watch(twin, code, path)

    def kind(self, real: type) -> type:
        """A class with copies of the methods, and of the base classes."""
        script, name = self.script, real.__name__
        bases = tuple(self.fixed(base, name) for base in real.__bases__)
        if id(real) in self.twins:  # a base class has led here already
            return self.twins[id(real)]  # type: ignore[no-any-return]
        twin = self.know(
            type(name, bases, {"__qualname__": real.__qualname__}), script.bind(real), real
        )
        is_ours, code = file_of(real.__module__).startswith(PACKAGE), script.bind(vars(real))
        if not is_ours:
            script.require(f"len({code}) == {len(vars(real))}", f"the attributes of {name}")
        for key, part in vars(real).items():
            if NOTES.fullmatch(key):
                continue
            place = script.bind(part) if is_ours else f"{code}[{script.bind(key)}]"
            path = f"{name}.{key}"
            setattr(
                twin, key, self.fixed(part, path) if is_ours else self.copy(part, place, path)
            )
        self.watch(vars(twin), code, name)
        return twin  # type: ignore[no-any-return]

    def scope(self, real: dict[str, Any]) -> Globals:
        """The copy of a module's variables."""
        if id(real) in self.scopes:
            return self.scopes[id(real)]
        script, code = self.script, self.script.bind(real)
        is_ours = str(real.get("__file__")).startswith(PACKAGE)

        def load(name: str) -> Any:
            if is_ours:
                return self.fixed(real[name], name)
            if name not in real:
                script.require(f"{script.bind(name)} not in {code}", name)
            return self.copy(real[name], f"{code}[{script.bind(name)}]", name)

        twin = self.scopes[id(real)] = Globals(load)
        allowed = contract.OUR_BUILTINS if is_ours else contract.BUILTINS
        twin["__builtins__"] = twin.loaded["__builtins__"] = allowed
        self.holders.append((twin, twin.loaded, code, "a global"))
        return twin

    def member(self, module: ModuleType, name: str) -> Any:
        """An attribute of a module. Those of libraries are taken to stay as they are."""
        path = f"{module.__name__}.{name}"
        if module.__name__.partition(".")[0] in ("numpy", "math", __name__.partition(".")[0]):
            return self.fixed(getattr(module, name), path)
        if name not in vars(module):
            refuse(f"looks for {path}")
        return self.scope(vars(module))[name]
