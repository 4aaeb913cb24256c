"""The generated code round a program: its guards, and the objects that its lines refer to."""

import itertools
from typing import Any, NamedTuple

VARIABLES = map("v{}".format, itertools.count())  # names for new local variables


class Miss(NamedTuple):
    """What the generated function returns when its program does not hold for the call."""

    cause: str
    ran: bool = False  # whether the guards passed, and a check on the values failed


def is_same(a: Any, b: Any) -> bool:
    """Whether two values act alike. 1 and 1.0 do not, and neither do 0.0 and -0.0."""
    return type(a) is type(b) and (a == b if type(a) in (int, str) else repr(a) == repr(b))


class Script:
    """Objects are bound to names and never pasted in, so users' text cannot become code."""

    def __init__(self) -> None:
        self.guards: dict[str, str] = {}  # a line -> what has changed if it raises
        self.namespace: dict[str, Any] = {"Miss": Miss, "is_same": is_same}

    def bind(self, thing: Any) -> str:
        """Code that stands for this very object."""
        if thing is None or type(thing) is bool:
            return repr(thing)
        self.namespace[name := f"c{id(thing)}"] = thing
        return name

    def read(self, expression: str, path: str) -> str:
        """Put `expression` in a variable before the program runs."""
        if expression.isidentifier():
            return expression
        self.guards[f"{(name := next(VARIABLES))} = {expression}"] = path
        return name

    def unpack(self, expression: str, count: int, path: str) -> list[str]:
        """Put the parts of `expression` in variables. There must be `count` of them."""
        names = [next(VARIABLES) for _ in range(count)]
        line = f"[{', '.join(names)}] = {expression}" if count else f"assert not {expression}"
        self.guards[line] = f"the length of {path}"
        return names

    def require(self, condition: str, path: str) -> None:
        """Let the program run only if `condition` holds."""
        self.guards[f"assert {condition}"] = path

    def require_distinct(self, codes: list[str]) -> None:
        """No two of `codes` may be one object. For a few, comparing each pair is quicker."""
        ids = ", ".join(f"id({code})" for code in codes)
        pairs = (f"{a} is not {b}" for a, b in itertools.combinations(codes, 2))
        for condition in pairs if len(codes) <= 6 else [f"len({{{ids}}}) == {len(codes)}"]:
            self.require(condition, "which object is which")

    def define(self, guards: dict[str, str], body: list[str]) -> Any:
        """Make the function. A guard fails by raising, and its line tells what has changed."""
        misses = self.bind([Miss(path) for path in guards.values()])
        lines = [
            "def run(args, keywords):",
            "try:",
            *(f"    {guard}" for guard in guards),
            "except Exception as error:",
            f"    return {misses}[error.__traceback__.tb_lineno - 3]",
            *body,
        ]
        exec(compile("\n    ".join(lines), "<te.jit>", "exec", optimize=0), self.namespace)
        return self.namespace.pop("run")  # no cycle with its globals
