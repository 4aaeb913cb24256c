"""The names that a piece of code uses, read from its bytecode."""

import dis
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
ANY_ATTRIBUTE |= {"methodcaller", "asdict", "astuple", "replace", "deepcopy", "eval", "exec"}
ANY_ATTRIBUTE |= {"__getattribute__", "getmembers"}
ANY_GLOBAL = {"globals", "eval", "exec"}

# The way to a list: a name, and any constant keys after it, as in `history["loss"]`.
Route = tuple[Any, ...]


@dataclass
class Mentions:
    """A name that is only ever used to `.append` to is listed under `appended` alone."""

    variables: set[str] = field(default_factory=set)  # globals and closure variables
    attributes: set[str] = field(default_factory=set)
    appended: set[Route] = field(default_factory=set)
    imports: set[str] = field(default_factory=set)
    takes_next: bool = False  # whether it uses what `next` returns
    compares: bool = False  # whether it has an `is` whose right side is no constant
    matches_classes: bool = False  # `case Point(x, y)` reads attributes by position

    @property
    def reads_any_attribute(self) -> bool:
        """Whether the code may read attributes that it does not name."""
        return self.matches_classes or bool(ANY_ATTRIBUTE & (self.variables | self.attributes))

    @property
    def reads_any_global(self) -> bool:
        """Whether the code may read globals that it does not name."""
        return bool(ANY_GLOBAL & self.variables)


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
                found.takes_next |= step.argval in ("next", "__next__") and is_used(steps[i:])
            elif step.opname == "IMPORT_NAME":
                found.imports.add(step.argval)
            elif step.opname == "IS_OP":
                found.compares |= steps[i - 1].opname not in CONSTANTS
            elif step.opname == "MATCH_CLASS":
                found.matches_classes = True
    return found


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
