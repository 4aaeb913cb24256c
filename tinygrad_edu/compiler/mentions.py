"""The names that a piece of code uses, read from its bytecode."""

import dis
import enum
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import pairwise
from types import CodeType
from typing import Any

VARIABLES = {"LOAD_GLOBAL", "STORE_GLOBAL", "DELETE_GLOBAL", "LOAD_NAME"}
VARIABLES |= {"LOAD_DEREF", "STORE_DEREF", "DELETE_DEREF", "LOAD_CLASSDEREF"}
ATTRIBUTES = {"LOAD_ATTR", "LOAD_METHOD", "STORE_ATTR", "DELETE_ATTR"}
ATTRIBUTES |= {"LOAD_SUPER_ATTR", "IMPORT_FROM"}
CONSTANTS = {"LOAD_CONST", "LOAD_SMALL_INT"}

# With these, code reaches attributes or globals that it does not name.
ANY_ATTRIBUTE = {"getattr", "setattr", "hasattr", "vars", "dir", "__dict__", "attrgetter"}
ANY_ATTRIBUTE |= {"methodcaller", "asdict", "astuple", "replace", "deepcopy"}
ANY_ATTRIBUTE |= {"__getattribute__", "getmembers", "format", "format_map"}
ANY_GLOBAL = {"globals", "eval", "exec"}

# The way to a list: a name, and any constant keys after it, as in `history["loss"]`.
Route = tuple[Any, ...]


class Habit(enum.Flag):
    """What code may do that calls for more care."""

    NONE = 0
    ANY_ATTRIBUTE = enum.auto()  # it reads attributes that it does not name
    ANY_GLOBAL = enum.auto()
    NEXT = enum.auto()  # it uses what `next` returns
    IS = enum.auto()  # it has an `is` other than `is None`
    MATCH_SEQUENCE = enum.auto()  # `case [a, b]`, which no stand-in for a list satisfies


@dataclass
class Mentions:
    """A name that is only ever used to `.append` to is listed under `appended` alone."""

    variables: set[str] = field(default_factory=set)  # globals and closure variables
    attributes: set[str] = field(default_factory=set)
    appended: set[Route] = field(default_factory=set)
    imports: set[str] = field(default_factory=set)
    habits: Habit = Habit.NONE


@lru_cache(4096)
def mentions(code: CodeType) -> Mentions:
    """The names in `code` and in the functions and comprehensions inside it."""
    found = Mentions()
    pending = [code]
    while pending:
        inner = pending.pop()
        pending += [constant for constant in inner.co_consts if isinstance(constant, CodeType)]
        steps = [step for step in dis.get_instructions(inner) if step.opname != "EXTENDED_ARG"]
        for i, step in enumerate(steps):
            if step.opname in VARIABLES or step.opname in ATTRIBUTES:
                names = found.variables if step.opname in VARIABLES else found.attributes
                if route := route_to_append(steps, i):
                    found.appended.add(route)
                else:
                    names.add(step.argval)
            elif step.opname == "IMPORT_NAME":
                found.imports.add(step.argval)
            found.habits |= habit(steps, i)
    return found


def habit(steps: list[dis.Instruction], i: int) -> Habit:
    """What `steps[i]` shows of the code's habits."""
    kind, name = steps[i].opname, steps[i].argval
    if kind in VARIABLES and name in ANY_GLOBAL:
        return Habit.ANY_GLOBAL | Habit.ANY_ATTRIBUTE
    if kind in VARIABLES or kind in ATTRIBUTES:
        if name in ("next", "__next__") and is_used(steps[i:]):
            return Habit.NEXT
        return Habit.ANY_ATTRIBUTE if name in ANY_ATTRIBUTE else Habit.NONE
    if kind == "IS_OP" and (steps[i - 1].opname, steps[i - 1].argval) != ("LOAD_CONST", None):
        return Habit.IS
    if kind == "MATCH_CLASS":  # `case Point(x, y)` reads attributes by position
        return Habit.ANY_ATTRIBUTE
    return Habit.MATCH_SEQUENCE if kind == "MATCH_SEQUENCE" else Habit.NONE


def route_to_append(steps: list[dis.Instruction], i: int) -> Route:
    """The route that begins at `steps[i]`, if `.append` follows it; otherwise ()."""
    if not steps[i].opname.startswith("LOAD"):
        return ()
    route = [steps[i].argval]
    while steps[i + 1].opname in CONSTANTS and is_subscript(steps[i + 2]):
        route.append(steps[i + 1].argval)
        i += 2
    appends = steps[i + 1].opname in ATTRIBUTES and steps[i + 1].argval == "append"
    return tuple(route) if appends else ()


def is_subscript(step: dis.Instruction) -> bool:
    """Whether `step` is the `[]` of `a[b]`."""
    return step.opname == "BINARY_SUBSCR" or (step.opname, step.argrepr) == ("BINARY_OP", "[]")


def is_used(steps: list[dis.Instruction]) -> bool:
    """Whether the result of the first call among `steps` is kept."""
    calls = (after.opname for step, after in pairwise(steps) if step.opname == "CALL")
    return next(calls, "") != "POP_TOP"


def routes_from(name: str, routes: set[Route]) -> list[Route]:
    """The keys of the routes that begin at `name`."""
    return sorted((route[1:] for route in routes if route[0] == name), key=repr)
