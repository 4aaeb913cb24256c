"""Walk all that a function can reach, and write the guards that notice a change in it.

Containers, arrays and tensors are guarded by their structure, so that new ones of the same
shape fit the same program. Other objects are guarded by identity, and `survey` looks into them.
"""

import enum
import functools
import re
from abc import ABC, abstractmethod
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any

import numpy as np

from ..tensor.tensor import Tensor
from ..transforms.trees import is_numbers
from .kinds import (
    NUMBERS,
    PLAIN,
    are_same,
    is_frozen,
    is_record,
    is_same,
    is_table,
    leads_to_list,
)
from .mentions import Habit, Route
from .places import Holder, Items, Log, Mapping
from .script import Script, any_coincide
from .trace.program import GENERATORS, Untraceable

MOST_OBJECTS = 20_000
LONG = 32  # a longer container of plain values is guarded by one comparison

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
    habits: Habit = Habit.NONE  # those of the user's code

    def size(self) -> int:
        """A number that grows whenever more is learned."""
        return len(self.used) + len(self.appended) + self.habits.value


class Reach(ABC):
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
        self.interchangeable: set[type] = set()  # the types that are guarded by structure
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
        if isinstance(thing, PLAIN) and not isinstance(thing, np.void):  # a record is a view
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

    @abstractmethod
    def visit_object(self, thing: Any, code: str, path: str, put: Put | None) -> None:
        """Look into something that is neither data nor a container."""

    @abstractmethod
    def visit_instance(self, thing: Any, code: str, path: str) -> None:
        """Look into the attributes and the class of `thing`."""

    def is_data(self, thing: Any) -> bool:
        """Whether `thing` is an input of the program as a whole."""
        if isinstance(thing, (Tensor, np.ndarray, *GENERATORS)) or is_table(thing):
            return True
        is_batch = self.in_arguments and type(thing) is list and is_numbers(thing)
        return is_batch and Habit.MATCH_SEQUENCE not in self.names.habits

    def structure(self, thing: Any, code: str, path: str) -> str:
        """Let any object of the same type stand here. Return its variable."""
        name = self.script.keep(code)
        self.script.miss_if(f"type({name}) is not {self.script.bind(type(thing))}", path)
        if not isinstance(thing, tuple):  # each place that holds a tuple gets its own copy
            self.codes[id(thing)] = name
            self.interchangeable.add(type(thing))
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
            return self.guard_items(thing, code, path)
        for i, part in enumerate(self.script.unpack(code, len(thing), path)):
            self.visit(
                thing[i], part, f"{path}[{i}]", put_part and functools.partial(put_part, i)
            )

    def visit_mapping(self, thing: Any, code: str, path: str) -> None:
        holder = self.hold(Mapping(thing, code, path)) if isinstance(thing, dict) else None
        if type(thing) not in (dict, MappingProxyType):
            self.visit_instance(thing, code, path)
        if len(thing) > LONG and is_frozen(tuple(thing.items())):
            self.guard_items(thing, code, path)
            return self.guard_items(thing.values(), f"{code}.values()", path)
        keys = self.script.unpack(code, len(thing), path)
        for i, (key, value) in enumerate(list(thing.items())):
            self.visit(key, keys[i], f"the keys of {path}")
            place = f"{path}[{key!r}]" if isinstance(key, PLAIN) else f"{path}[key {i}]"
            put = functools.partial(holder.put, key) if holder else None
            self.visit(value, f"{code}[{keys[i]}]", place, put)

    def guard_items(self, items: Any, code: str, path: str) -> None:
        same = f"{self.script.bind(are_same)}({code}, {self.script.bind(list(items))})"
        self.script.miss_if(f"not {same}", path)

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

    def keep_apart(self) -> None:
        """Objects that were two must not become one, if the code could tell.

        `commit` does the same for tensors, and for the arrays and lists that are written to.
        """
        codes = {
            self.codes[id(thing)]: None
            for thing in self.kept
            if id(thing) in self.codes and type(thing) in self.interchangeable
            if Habit.IS in self.names.habits or is_record(thing)
        }
        if len(codes) > 1:
            self.script.miss_if(any_coincide(codes), "which object is which")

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
