"""Follow a function into the objects, classes, modules and other functions that it names."""

import array
import copy
import enum
import functools
import gc
import itertools
import operator
import random
import sys
import weakref
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from types import (
    BuiltinMethodType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any

from ..core.op import Op
from ..tensor.modes import no_grad
from ..tensor.tensor import Tensor
from .kinds import CACHED, OPAQUE, PLAIN, QUESTIONS, VIEWS, is_plain, is_replaceable, is_sealed
from .mentions import Habit, Mentions, mentions, routes_from
from .places import Attributes, Globals, Holder, Items
from .reach import Leaf, Names, Put, Reach
from .trace.labels import PACKAGE, is_library, is_library_class, is_users
from .trace.program import Untraceable

# Wrappers, and the attributes that hold what they wrap.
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

Part = tuple[Any, str, str]  # an object, the code that gives it, and its path
# Whether to look at the attribute with this name and value.
Follows = Callable[[str, Any], bool]


class Survey(Reach):
    """A walk that reads code, to find which globals and attributes need a guard."""

    def __init__(self, names: Names, varying: set[str]) -> None:
        super().__init__(names, varying)
        self.classes: set[tuple[type, bool]] = set()

    def visit_object(self, thing: Any, code: str, path: str, put: Put | None) -> None:
        if is_replaceable(thing) or isinstance(thing, random.Random):
            puts = [] if isinstance(thing, random.Random) else [put]
            self.leaves[id(thing)] = Leaf(thing, code, path, puts)
            if isinstance(thing, CACHED):
                self.visit_instance(thing, code, path)
        elif isinstance(thing, FunctionType):
            self.visit_function(thing, code, path)
        elif isinstance(thing, ModuleType):
            if not is_library(thing.__name__):
                self.visit_namespace(vars(thing), path, lambda name, _: self.is_used(name))
        elif isinstance(thing, type):
            self.visit_class(thing, path, constructed=True)
        elif isinstance(thing, enum.Enum):  # a member is a constant, but its methods read state
            self.visit_class(type(thing), path, constructed=False)
        elif isinstance(thing, set | frozenset | bytearray | array.array):
            self.visit_members(thing, code, path)
        elif (parts := self.wrapped_in(thing, code, path)) is not None:
            for part in parts:
                self.visit(*part)
        elif is_sealed(thing) or not isinstance(thing, OPAQUE):
            self.refuse_hidden_state(thing, path)
            self.visit_instance(thing, code, path)

    def wrapped_in(self, thing: Any, code: str, path: str) -> list[Part] | None:
        """What `thing` holds, if it is a wrapper whose parts cannot be swapped for tracers."""
        bind = self.script.bind
        if isinstance(thing, VIEWS):
            return [(viewed, bind(viewed), path) for viewed in gc.get_referents(thing)]
        if isinstance(thing, weakref.ref):
            return [(thing(), f"{code}()", path)]
        if isinstance(thing, ContextVar):
            return [(thing.get(None), f"{code}.get(None)", path)]
        if isinstance(thing, BuiltinMethodType):
            owner = thing.__self__
            return [] if isinstance(owner, ModuleType | None) else [(owner, bind(owner), path)]
        known = (WRAPPERS[kind] for kind in type(thing).__mro__ if kind in WRAPPERS)
        parts = []
        for name in next(known, getattr(type(thing), "jit_follows", ())):
            fixed = isinstance(thing, MethodType | property)  # these cannot be reassigned
            part = getattr(thing, name)
            where = "self" if name == "__self__" else f"{path}.{name}"
            parts.append((part, bind(part) if fixed else f"{code}.{name}", where))
        return parts or None

    def refuse_hidden_state(self, thing: Any, path: str) -> None:
        """A counter whose numbers nobody uses may stay, as it changes no result."""
        is_idle = isinstance(thing, itertools.count) and Habit.NEXT not in self.names.habits
        if isinstance(thing, Iterator) and not is_idle:
            raise Untraceable(f"{path} is an iterator; take its items outside, and pass them")
        if is_sealed(thing):
            raise Untraceable(f"jit cannot look into {path}; use NumPy's arrays and Generator")

    def visit_members(self, thing: Any, code: str, path: str) -> None:
        if not isinstance(thing, frozenset):
            self.sets.append((thing, before := copy.copy(thing)))
            self.script.miss_if(f"{code} != {self.script.bind(before)}", path)
        if isinstance(thing, set):  # equal sets may differ in order, or as 1 and 1.0 do
            self.guard_items(thing, code, path)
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
        self.names.habits |= used.habits
        self.script.miss_if(
            f"{code}.__code__ is not {self.script.bind(function.__code__)}", path
        )
        defaults = [n for n in ("__defaults__", "__kwdefaults__") if getattr(function, n)]
        holder = self.hold(Attributes(function, code, path, defaults))
        for name in defaults:
            self.visit_place(holder, name, f"{path}.{name}")
        if vars(function):
            self.visit_namespace(vars(function), path, lambda name, _: self.is_used(name))
        self.visit_globals(function, used)
        self.visit_imports(used.imports, function.__globals__.get("__package__") or "")

    def visit_globals(self, function: FunctionType, used: Mentions) -> None:
        scope = function.__globals__
        named = sorted(used.variables | {route[0] for route in used.appended})
        if reads_all := Habit.ANY_GLOBAL in used.habits:
            named = [name for name in scope if not name.startswith("__")]
        named = [name for name in named if name not in function.__code__.co_freevars]
        holder = self.hold(Globals(scope, self.script.bind(scope), named))
        for name in named:
            is_read = name in used.variables or reads_all
            routes = [] if is_read else routes_from(name, used.appended)
            self.visit_place(holder, name, name, routes)
            if name in QUESTIONS and name not in scope:  # a global will hide the builtin
                builtin = QUESTIONS[name]
                leaf = self.leaves.setdefault(
                    name, Leaf(builtin, self.script.bind(builtin), name)
                )
                leaf.puts.append(functools.partial(holder.put, name))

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
        if isinstance(thing, operator.attrgetter | operator.methodcaller):
            self.names.habits |= Habit.ANY_ATTRIBUTE

        def is_followed(name: str, value: Any) -> bool:
            # Other libraries' code is not read, and ours finds parameters without naming them.
            return unread or self.is_used(name) or (ours and not is_plain(value))

        self.varying.update(f"{path}.{name}" for name in getattr(type(thing), "jit_inputs", ()))
        if isinstance(getattr(thing, "__dict__", None), dict):
            self.visit_namespace(vars(thing), path, is_followed, f"{code}.__dict__")
            if "parts" in self.names.used and ours and hasattr(type(thing), "parts"):
                self.guard_unnamed(thing, code, path, is_followed)
            if not is_library_class(type(thing)):
                self.guard_outline(thing, code, path)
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

    def guard_unnamed(self, thing: Any, code: str, path: str, is_followed: Follows) -> None:
        """`Module.parts` would find a parameter that replaces a None, or joins a list."""
        for name, value in vars(thing).items():
            if not is_followed(name, value):
                place = f"{code}.__dict__[{self.script.bind(name)}]"
                self.script.miss_if(
                    f"not {self.script.bind(is_plain)}({place})", f"{path}.{name}"
                )

    def guard_outline(self, thing: Any, code: str, path: str) -> None:
        """A user's object may trade one attribute for another, or be reloaded."""
        kind, names = self.script.bind(type(thing)), self.script.bind([*vars(thing)])
        self.script.miss_if(f"type({code}) is not {kind}", f"the class of {path}")
        self.script.miss_if(f"[*{code}.__dict__] != {names}", f"the attributes of {path}")

    def visit_namespace(
        self,
        namespace: dict[str, Any],
        path: str,
        is_followed: Follows,
        code: str | None = None,
    ) -> None:
        code = self.script.keep(code or self.script.bind(namespace))
        holder = self.hold(Holder(namespace, code, path))
        self.script.miss_if(f"len({code}) != {len(namespace)}", f"the attributes of {path}")
        self.visit_attributes(holder, list(namespace), is_followed)

    def visit_attributes(self, holder: Holder, names: list[str], is_followed: Follows) -> None:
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
                if self.is_used(name)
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

    def is_used(self, name: str) -> bool:
        """Whether reachable code may read or write the attribute `name`."""
        reads_all = Habit.ANY_ATTRIBUTE in self.names.habits
        return name in self.names.used or (reads_all and not name.startswith("__"))


def is_special(name: str, value: Any, constructed: bool) -> bool:
    """Whether Python may call this method of a class without the code naming it."""
    is_method = isinstance(value, functools.partialmethod | classmethod) or callable(value)
    is_dunder = name.startswith("__") and is_method and not isinstance(value, type)
    return is_dunder and (constructed or name not in CONSTRUCTORS)


def survey(function: Any, call: list[Any], names: list[str], varying: set[str]) -> Reach:
    """Walk from the function and from `call` (arguments, keywords) until no name is new."""
    used = Names()
    while True:
        size, reach = used.size(), Survey(used, varying)
        script = reach.script
        reach.visit(function, script.bind(function), getattr(function, "__name__", "f"))
        reach.in_arguments = True
        args = reach.hold(Items(call[0], "args", ""))
        for i, code in enumerate(script.unpack("args", len(call[0]), "the arguments")):
            reach.visit(call[0][i], code, names[i], functools.partial(args.put, i))
        keywords = reach.hold(Holder(call[1], "keywords", ""))
        order = f"[*keywords] != {script.bind([*call[1]])}" if call[1] else "keywords"
        script.miss_if(order, "the keyword arguments")
        for name in call[1]:
            reach.visit_place(keywords, name, name)
        reach.visit_logs()
        if used.size() == size:
            reach.keep_apart()
            return reach
