"""Walk all that a function can reach, and write the guards that notice a change in it.

Containers, arrays and tensors are guarded by their structure, so that new ones of the same
shape fit the same program. Other objects are guarded by identity, and looked into.
"""

import array
import copy
import dataclasses
import enum
import functools
import io
import itertools
import logging
import operator
import random
import re
import sys
import weakref
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from types import (
    BuiltinMethodType,
    FunctionType,
    MappingProxyType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any

import numpy as np

from ..core.node import no_grad
from ..core.op import Op
from ..core.tensor import Tensor
from ..core.trees import is_numbers
from .mentions import Mentions, Route, mentions
from .origins import PACKAGE, is_library, is_library_class, is_users
from .places import Attributes, Globals, Holder, Items, Log, Mapping
from .program import GENERATORS, Untraceable
from .script import Script
from .trace import is_table

MOST_OBJECTS = 20_000
LONG = 32  # a longer container of plain values is guarded by one comparison

NUMBERS = (int, float, np.integer, np.floating)
PLAIN = (*NUMBERS, str, bytes, complex, np.generic, range, np.dtype, type(None), type(...))
OPAQUE = (logging.Logger, io.IOBase, enum.Enum, np.ufunc, random.Random)
SEALED = (memoryview, np.random.BitGenerator, np.random.SeedSequence)
# Objects whose state cannot be swapped for tracers, and the attributes that hold it.
WRAPPERS: dict[Any, tuple[str, ...]] = {
    MethodType: ("__func__", "__self__"),
    functools.partial: ("func", "args", "keywords"),
    property: ("fget", "fset"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    slice: ("start", "stop", "step"),
    Op: ("forward", "rules"),
    type(no_grad()): ("func", "args", "kwds"),  # any decorator from @contextmanager
}
CONSTRUCTORS = {"__init__", "__new__", "__post_init__"}
UNUSED = {"__repr__", "__init_subclass__", "__dict__", "__weakref__", "__doc__", "__module__"}

Put = Callable[[Any], None]


@dataclass
class Leaf:
    """Something that gets a stand-in during the trace, through each of `puts`."""

    thing: Any
    code: str
    path: str
    puts: list[Put | None] = field(default_factory=list)  # None: a place that cannot be written
    is_argument: bool = False


@dataclass
class Names:
    """The attribute names that the reachable code uses. Only those are followed."""

    used: set[str] = field(default_factory=set)
    appended: set[Route] = field(default_factory=set)
    everything: bool = False
    takes_next: bool = False

    def size(self) -> int:
        """A number that grows whenever more is learned."""
        return len(self.used) + len(self.appended) + self.everything + self.takes_next


class Reach:
    """One walk. `varying` holds the paths of the numbers that are inputs of the program."""

    def __init__(self, names: Names, varying: set[str]) -> None:
        self.names, self.varying = names, varying
        self.script = Script()
        self.codes: dict[int, str] = {}  # id of each object met -> its name in the script
        self.kept: list[Any] = []  # so that no id is used twice
        self.leaves: dict[Any, Leaf] = {}
        self.holders: list[Holder] = []
        self.numbers: dict[str, Any] = {}  # the constant numbers, by path
        self.logs: list[tuple[Any, str, str, Route]] = []
        self.sets: list[tuple[Any, Any]] = []
        self.classes: set[tuple[type, bool]] = set()
        self.places: set[tuple[int, str]] = set()
        self.in_arguments = False

    def visit(self, thing: Any, code: str, path: str, put: Put | None = None) -> None:
        """Guard `thing`, which the expression `code` gives, and all that it holds."""
        self.kept.append(thing)
        if len(self.kept) > MOST_OBJECTS:
            raise Untraceable(
                f"it can reach more than {MOST_OBJECTS:,} objects, such as {path[:80]}; "
                "keep data in arrays"
            )
        if isinstance(thing, PLAIN):
            self.visit_plain(thing, code, path, put)
        elif id(thing) in self.codes:
            self.script.miss_if(f"{code} is not {self.codes[id(thing)]}", path)
            if id(thing) in self.leaves:
                self.leaves[id(thing)].puts.append(put)
        elif self.is_data(thing):
            self.leaves[id(thing)] = Leaf(thing, self.structure(thing, code, path), path, [put])
            self.leaves[id(thing)].is_argument = self.in_arguments
            if isinstance(thing, Tensor) and hasattr(thing, "__dict__"):
                self.visit_instance(thing, self.codes[id(thing)], path)
        elif isinstance(thing, tuple | list | deque):
            self.visit_sequence(thing, self.structure(thing, code, path), path, put)
        elif isinstance(thing, dict | MappingProxyType):
            self.visit_mapping(thing, self.structure(thing, code, path), path)
        elif self.in_arguments and is_record(thing):
            self.visit_instance(thing, self.structure(thing, code, path), path)
        else:
            outside, self.in_arguments = self.in_arguments, False
            self.visit_object(thing, self.identity(thing, code, path), path, put)
            self.in_arguments = outside

    def is_data(self, thing: Any) -> bool:
        """Whether `thing` is an input of the program as a whole."""
        if isinstance(thing, (Tensor, np.ndarray, *GENERATORS)) or is_table(thing):
            return True
        return self.in_arguments and type(thing) is list and is_numbers(thing)

    def structure(self, thing: Any, code: str, path: str) -> str:
        """Let any object of the same type stand here. Return its variable."""
        name = self.script.keep(code)
        self.script.miss_if(f"type({name}) is not {self.script.bind(type(thing))}", path)
        if not isinstance(thing, tuple):  # each place that holds a tuple gets its own copy
            self.codes[id(thing)] = name
        return name

    def identity(self, thing: Any, code: str, path: str) -> str:
        """Let only this very object stand here. Return its name."""
        name = self.codes[id(thing)] = self.script.bind(thing)
        if code != name:
            self.script.miss_if(f"{code} is not {name}", path)
        return name

    def visit_plain(self, thing: Any, code: str, path: str, put: Put | None) -> None:
        is_number = isinstance(thing, NUMBERS) and not isinstance(thing, bool | enum.Enum)
        is_rate = self.in_arguments and isinstance(thing, float | np.floating)
        if is_number and put is not None and (is_rate or self.is_varying(path)):
            name = self.script.keep(code)
            self.script.miss_if(f"type({name}) is not {self.script.bind(type(thing))}", path)
            self.leaves[name] = Leaf(thing, name, path, [put], self.in_arguments)
            return
        if is_number:
            self.numbers[path] = thing
        known, equal = self.script.bind(thing), self.script.bind(is_same)
        singleton = thing is None or isinstance(thing, bool)
        second_look = "" if singleton else f" and not {equal}({code}, {known})"
        self.script.miss_if(f"{code} is not {known}{second_look}", path)

    def is_varying(self, path: str) -> bool:
        """Whether the number at `path` varies, or the list or dict that it is in."""
        return path in self.varying or re.sub(r"(\[[^][]*\])+$", "", path) in self.varying

    def visit_sequence(self, thing: Any, code: str, path: str, put: Put | None) -> None:
        put_part: Any
        if isinstance(thing, tuple):
            put_part = put and functools.partial(put_in_tuple, list(thing), type(thing), put)
        else:
            put_part = self.hold(Items(thing, code, path)).put
        if type(thing) not in (tuple, list, deque):
            self.visit_instance(thing, code, path)
        if len(thing) > LONG and is_frozen(tuple(thing)):
            known = self.script.bind(list(thing))
            self.script.miss_if(f"list({code}) != {known}", path)
            return
        for i, part in enumerate(self.script.unpack(code, len(thing), path)):
            self.visit(
                thing[i], part, f"{path}[{i}]", put_part and functools.partial(put_part, i)
            )

    def visit_mapping(self, thing: Any, code: str, path: str) -> None:
        holder = self.hold(Mapping(thing, code, path)) if isinstance(thing, dict) else None
        if type(thing) not in (dict, MappingProxyType):
            self.visit_instance(thing, code, path)
        if len(thing) > LONG and is_frozen(tuple(thing.items())):
            known = self.script.bind(list(thing.items()))
            self.script.miss_if(f"list({code}.items()) != {known}", path)
            return
        keys = self.script.unpack(code, len(thing), path)
        for i, (key, value) in enumerate(list(thing.items())):
            self.visit(key, keys[i], f"the keys of {path}")
            place = f"{path}[{key!r}]" if isinstance(key, PLAIN) else f"{path}[key {i}]"
            put = functools.partial(holder.put, key) if holder else None
            self.visit(value, f"{code}[{keys[i]}]", place, put)

    def visit_object(self, thing: Any, code: str, path: str, put: Put | None) -> None:
        owner = getattr(thing, "__self__", None) if callable(thing) else None
        wrapped = next((WRAPPERS[kind] for kind in type(thing).__mro__ if kind in WRAPPERS), ())
        if thing is np or thing is np.random or isinstance(owner, GENERATORS):
            self.leaves[id(thing)] = Leaf(thing, code, path, [put])
        elif isinstance(thing, FunctionType):
            self.visit_function(thing, code, path)
        elif isinstance(thing, ModuleType):
            if not is_library(thing.__name__):
                self.visit_namespace(vars(thing), path, self.is_used)
        elif isinstance(thing, type):
            self.visit_class(thing, path, constructed=True)
        elif isinstance(thing, set | bytearray | array.array):
            self.sets.append((thing, before := copy.copy(thing)))
            self.script.miss_if(f"{code} != {self.script.bind(before)}", path)
            self.visit_members(thing, path)
        elif isinstance(thing, frozenset):
            self.visit_members(thing, path)
        elif isinstance(thing, random.Random):
            self.leaves[id(thing)] = Leaf(thing, code, path)
        elif isinstance(thing, weakref.ref):
            self.visit(thing(), f"{code}()", path)
        elif isinstance(thing, ContextVar):
            self.visit(thing.get(None), f"{code}.get(None)", path)
        elif isinstance(thing, BuiltinMethodType):
            if owner is not None and not isinstance(owner, ModuleType):
                self.visit(owner, self.script.bind(owner), path)
        elif wrapped or hasattr(type(thing), "jit_follows"):
            for name in wrapped or thing.jit_follows:
                fixed = isinstance(thing, MethodType | property)  # these cannot be reassigned
                part = getattr(thing, name)
                where = "self" if name == "__self__" else f"{path}.{name}"
                self.visit(part, self.script.bind(part) if fixed else f"{code}.{name}", where)
        elif isinstance(thing, Iterator) and not isinstance(thing, OPAQUE):
            if self.names.takes_next or not isinstance(thing, itertools.count):
                raise Untraceable(
                    f"{path} is an iterator; take its items outside, and pass them"
                )
        elif isinstance(thing, SEALED) or hasattr(type(thing), "__dlpack__"):
            raise Untraceable(f"jit cannot look into {path}; use NumPy's arrays and Generator")
        elif not isinstance(thing, OPAQUE):
            self.visit_instance(thing, code, path)

    def visit_members(self, thing: Any, path: str) -> None:
        for member in thing:
            if not isinstance(member, PLAIN):
                self.visit(member, self.script.bind(member), path)

    def visit_function(self, function: FunctionType, code: str, path: str) -> None:
        used = mentions(function.__code__)
        users = is_users(function.__code__, function.__globals__)
        if users or function.__code__.co_filename.startswith(PACKAGE):
            self.names.used |= used.attributes
            self.names.appended |= used.appended
        cells = dict(
            zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        )
        cells.pop("__class__", None)  # the cell behind `super()`
        for name, cell in cells.items():
            box = Attributes(cell, self.script.bind(cell), name, ["cell_contents"])
            routes = [] if name in used.variables else routes_from(name, used.appended)
            self.visit_place(self.hold(box), "cell_contents", name, routes)
        if not users:
            return
        self.names.everything |= used.reads_any_attribute
        self.names.takes_next |= used.takes_next
        self.script.miss_if(
            f"{code}.__code__ is not {self.script.bind(function.__code__)}", path
        )
        defaults = [n for n in ("__defaults__", "__kwdefaults__") if getattr(function, n)]
        holder = self.hold(Attributes(function, code, path, defaults))
        for name in defaults:
            self.visit_place(holder, name, f"{path}.{name}")
        if vars(function):
            self.visit_namespace(vars(function), path, self.is_used)
        self.visit_globals(function, used)
        self.visit_imports(used.imports, function.__globals__.get("__package__") or "")

    def visit_globals(self, function: FunctionType, used: Mentions) -> None:
        scope = function.__globals__
        named = sorted(used.variables | {route[0] for route in used.appended})
        if used.reads_any_global:
            named = [name for name in scope if not name.startswith("__")]
        named = [name for name in named if name not in function.__code__.co_freevars]
        holder = self.hold(Globals(scope, self.script.bind(scope), named))
        for name in named:
            is_read = name in used.variables or used.reads_any_global
            routes = [] if is_read else routes_from(name, used.appended)
            self.visit_place(holder, name, name, routes)

    def visit_imports(self, imports: set[str], package: str) -> None:
        """The user's modules that a function imports when it runs."""
        for name in sorted(imports):
            if is_library(name):
                continue
            relative = f"{package}.{name}".strip(".")
            for module in sorted({name, name.partition(".")[0], relative} - {""}):
                if module in sys.modules:
                    self.visit(
                        sys.modules[module], self.script.bind(sys.modules[module]), module
                    )
                else:
                    loaded = f"{self.script.bind(module)} in {self.script.bind(sys.modules)}"
                    self.script.miss_if(loaded, f"the import of {module}")

    def visit_instance(self, thing: Any, code: str, path: str) -> None:
        kinds = type(thing).__mro__[:-1]
        borrowed = [kind.__module__ for kind in kinds if is_library_class(kind)]
        ours = any(module.startswith(__name__.partition(".")[0]) for module in borrowed)
        unread = not ours and not {*borrowed} <= {"types", "argparse", "abc", "typing"}

        # A base class from elsewhere may call any method that the user's class defines.
        if unread and {*borrowed} != {"builtins"} and not is_library_class(type(thing)):
            self.names.used.update(
                *(vars(kind) for kind in kinds if not is_library_class(kind))
            )
        self.names.everything |= isinstance(thing, operator.attrgetter | operator.methodcaller)

        def is_followed(name: str, value: Any) -> bool:
            # Other libraries' code is not read, and ours finds parameters without naming them.
            return unread or self.is_used(name, value) or (ours and not is_plain(value))

        self.varying.update(f"{path}.{name}" for name in getattr(type(thing), "jit_inputs", ()))
        if isinstance(getattr(thing, "__dict__", None), dict):
            self.visit_namespace(vars(thing), path, is_followed, f"{code}.__dict__")
        slots = [
            name
            for kind in kinds
            if "__slots__" in vars(kind) and kind not in Tensor.__mro__
            for name, member in vars(kind).items()
            if isinstance(member, MemberDescriptorType)
        ]
        if slots:
            holder = self.hold(Attributes(thing, code, path, slots))
            self.visit_attributes(holder, slots, is_followed)
        self.visit_class(type(thing), path, constructed=False)

    def visit_namespace(
        self,
        namespace: dict[str, Any],
        path: str,
        is_followed: Callable[[str, Any], bool],
        code: str | None = None,
    ) -> None:
        code = self.script.keep(code or self.script.bind(namespace))
        holder = self.hold(Holder(namespace, code, path))
        self.script.miss_if(f"len({code}) != {len(namespace)}", f"the attributes of {path}")
        self.visit_attributes(holder, list(namespace), is_followed)

    def visit_attributes(
        self, holder: Holder, names: list[str], is_followed: Callable[[str, Any], bool]
    ) -> None:
        for name in names:
            if is_followed(name, holder.original.get(name)):
                self.visit_place(holder, name, f"{holder.path}.{name}")
            elif routes := routes_from(name, self.names.appended):
                self.visit_place(holder, name, f"{holder.path}.{name}", routes)

    def visit_class(self, kind: type, path: str, constructed: bool) -> None:
        for base in kind.__mro__:
            names = [
                name
                for name, value in vars(base).items()
                if name not in UNUSED and not isinstance(value, MemberDescriptorType)
                if self.is_used(name, value)
                or routes_from(name, self.names.appended)
                or is_special(name, value, constructed)
            ]
            if is_library_class(base):  # taken to stay as it is, but its code names things
                for name in names:
                    self.learn(vars(base)[name])
            elif (base, constructed) not in self.classes:
                self.classes.add((base, constructed))
                code = self.script.bind(base)
                watched = [*names, *sorted(self.names.used - vars(base).keys())]
                holder = self.hold(Attributes(base, code, base.__name__, watched))
                members = self.script.bind(vars(base))
                self.script.miss_if(f"len({members}) != {len(vars(base))}", base.__name__)
                for name in names:
                    place = f"{members}[{self.script.bind(name)}]"
                    put = functools.partial(holder.put, name)
                    self.visit(vars(base)[name], place, f"{base.__name__}.{name}", put)

    def learn(self, member: Any) -> None:
        """Note the attribute names that one of this library's methods uses."""
        functions = (member.fget, member.fset) if isinstance(member, property) else (member,)
        for function in functions:
            while isinstance(function, FunctionType):
                if is_users(function.__code__, function.__globals__):  # patched into the class
                    self.visit(function, self.script.bind(function), function.__name__)
                elif function.__code__.co_filename.startswith(PACKAGE):
                    self.names.used |= mentions(function.__code__).attributes
                function = getattr(function, "__wrapped__", None)

    def is_used(self, name: str, value: Any) -> bool:
        """Whether reachable code may read or write the attribute `name`."""
        return name in self.names.used or (self.names.everything and not name.startswith("__"))

    def visit_place(
        self, holder: Holder, key: str, path: str, routes: Sequence[Route] = ()
    ) -> None:
        """Visit what `holder` has at `key`. Code that only appends there takes `routes`."""
        if key not in holder.original:
            return self.script.miss_if(holder.presence(key, self.script.bind), path)
        thing, code = holder.original[key], holder.target(key, self.script.bind)
        if routes and all(leads_to_list(thing, keys) for keys in routes):
            self.logs += [(thing, code, path, keys) for keys in routes]
        elif (id(holder.thing), key) not in self.places:
            self.places.add((id(holder.thing), key))
            self.visit(thing, code, path, functools.partial(holder.put, key))

    def visit_logs(self) -> None:
        """Last of all, as another route may have reached the same lists in full."""
        for thing, code, path, keys in self.logs:
            if id(thing) in self.codes:
                self.visit(thing, code, path)
                code = self.codes[id(thing)]
            else:
                code = self.structure(thing, code, path)
                if type(thing) is list:
                    self.hold(Log(thing, code, path))
            if keys:  # one step on; this loop comes to it in its turn
                key, path = self.script.bind(keys[0]), f"{path}[{keys[0]!r}]"
                if type(thing) is defaultdict:  # a guard must not create the entry
                    self.script.miss_if(f"{key} not in {code}", path)
                self.logs.append((thing[keys[0]], f"{code}[{key}]", path, keys[1:]))

    def forget(self) -> None:
        """Let go of the stand-ins that the holders have seen."""
        self.holders.clear()
        self.leaves.clear()

    def hold(self, holder: Holder) -> Holder:
        """Watch `holder` for writes."""
        self.holders.append(holder)
        return holder


def put_in_tuple(parts: list[Any], kind: Any, put: Put, i: int, value: Any) -> None:
    """Tuples never change, so store a new one."""
    parts[i] = value
    put(tuple.__new__(kind, parts))


def is_same(a: Any, b: Any) -> bool:
    """Whether two plain values act alike. 1 and 1.0 do not, and neither do 0.0 and -0.0."""
    return type(a) is type(b) and (a == b if type(a) in (int, str) else repr(a) == repr(b))


def is_plain(thing: Any) -> bool:
    """Whether `thing` is made of numbers and text alone."""
    if type(thing) in (list, tuple, deque):
        return all(map(is_plain, thing))
    return is_plain(list(thing.items())) if type(thing) is dict else isinstance(thing, PLAIN)


def routes_from(name: str, routes: set[Route]) -> list[Route]:
    """The keys of the routes that begin at `name`."""
    return sorted((route[1:] for route in routes if route[0] == name), key=repr)


def leads_to_list(thing: Any, keys: Route) -> bool:
    """Whether `thing[key]...` is a list, with only plain dicts and lists on the way."""
    for key in keys:
        if type(thing) is list and type(key) is int and 0 <= key < len(thing):
            thing = thing[key]
        elif type(thing) in (dict, defaultdict):
            thing = thing.get(key)
        else:
            return False
    return type(thing) is list


def is_frozen(thing: Any) -> bool:
    """Whether `thing` is plain, and cannot be changed."""
    return all(map(is_frozen, thing)) if type(thing) is tuple else isinstance(thing, PLAIN)


def is_record(thing: Any) -> bool:
    """Whether `thing` is a bundle of values, with no identity that matters."""
    return type(thing) is SimpleNamespace or dataclasses.is_dataclass(type(thing))


def is_special(name: str, value: Any, constructed: bool) -> bool:
    """Whether Python may call this method of a class without the code naming it."""
    is_dunder = name.startswith("__") and isinstance(value, FunctionType | staticmethod)
    return is_dunder and (constructed or name not in CONSTRUCTORS)


def survey(function: Any, call: list[Any], names: list[str], varying: set[str]) -> Reach:
    """Walk from the function and from `call` (arguments, keywords) until no name is new."""
    used = Names()
    while True:
        size, reach = used.size(), Reach(used, varying)
        script = reach.script
        reach.visit(function, script.bind(function), getattr(function, "__name__", "f"))
        reach.in_arguments = True
        args = reach.hold(Items(call[0], "args", ""))
        for i, code in enumerate(script.unpack("args", len(call[0]), "the arguments")):
            reach.visit(call[0][i], code, names[i], functools.partial(args.put, i))
        keywords = reach.hold(Holder(call[1], "keywords", ""))
        script.miss_if(f"len(keywords) != {len(call[1])}", "the keyword arguments")
        for name in call[1]:
            reach.visit_place(keywords, name, name)
        reach.visit_logs()
        if used.size() == size:
            return reach
