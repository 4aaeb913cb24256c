"""The names that a piece of code uses, read from its bytecode."""

import dis
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import pairwise
from types import CodeType

VARIABLES = {"LOAD_GLOBAL", "STORE_GLOBAL", "DELETE_GLOBAL", "LOAD_NAME"}
VARIABLES |= {"LOAD_DEREF", "STORE_DEREF", "DELETE_DEREF", "LOAD_CLASSDEREF"}
ATTRIBUTES = {"LOAD_ATTR", "LOAD_METHOD", "STORE_ATTR", "DELETE_ATTR"}
ATTRIBUTES |= {"LOAD_SUPER_ATTR", "IMPORT_FROM"}

# With these, code reaches attributes or globals that it does not name.
ANY_ATTRIBUTE = {"getattr", "setattr", "hasattr", "vars", "dir", "__dict__", "attrgetter"}
ANY_ATTRIBUTE |= {"methodcaller", "asdict", "astuple", "replace", "deepcopy", "eval", "exec"}
ANY_ATTRIBUTE |= {"__getattribute__", "getmembers"}
ANY_GLOBAL = {"globals", "eval", "exec"}


@dataclass
class Mentions:
    """A name that is only ever followed by `.append` is listed under `appended` alone."""

    variables: set[str] = field(default_factory=set)  # globals and closure variables
    attributes: set[str] = field(default_factory=set)
    appended: set[str] = field(default_factory=set)
    imports: set[str] = field(default_factory=set)
    takes_next: bool = False  # whether it uses what `next` returns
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
        for i, (step, following) in enumerate(pairwise(steps)):
            if step.opname in VARIABLES or step.opname in ATTRIBUTES:
                names = found.variables if step.opname in VARIABLES else found.attributes
                appends = following.opname in ATTRIBUTES and following.argval == "append"
                (found.appended if appends else names).add(step.argval)
                found.takes_next |= step.argval in ("next", "__next__") and is_used(steps[i:])
            elif step.opname == "IMPORT_NAME":
                found.imports.add(step.argval)
            elif step.opname == "MATCH_CLASS":
                found.matches_classes = True
    return found


def is_used(steps: list[dis.Instruction]) -> bool:
    """Whether the result of the first call among `steps` is kept."""
    calls = (after.opname for step, after in pairwise(steps) if step.opname == "CALL")
    return next(calls, "") != "POP_TOP"
