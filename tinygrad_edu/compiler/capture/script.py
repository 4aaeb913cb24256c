"""The generated code round a program: its guards, and the objects that its lines refer to."""

import itertools
from typing import Any, NamedTuple


class Miss(NamedTuple):
    """What the generated function returns when its program does not hold for the call."""

    cause: str
    ran: bool = False  # whether the guards passed, and a check on the values failed


class Script:
    """Objects are bound to names and never pasted in, so users' text cannot become code."""

    def __init__(self) -> None:
        self.guards: dict[str, str] = {}  # a line -> what has changed if it raises
        self.namespace: dict[str, Any] = {}

    def bind(self, thing: Any) -> str:
        """Code that stands for this very object."""
        if thing is None or type(thing) is bool:
            return repr(thing)
        self.namespace[name := f"c{id(thing)}"] = thing
        return name

    def read(self, expression: str, path: str) -> str:
        """Put `expression` in a variable before the program runs, unless it is one already."""
        if expression.isidentifier():
            return expression
        self.guards[f"{(name := variable())} = {expression}"] = path
        return name

    def unpack(self, expression: str, count: int, path: str) -> list[str]:
        """Put the parts of `expression` in variables. There must be `count` of them."""
        names = [variable() for _ in range(count)]
        line = f"[{', '.join(names)}] = {expression}" if count else f"assert not {expression}"
        self.guards[line] = f"the length of {path}"
        return names

    def require(self, condition: str, path: str) -> None:
        """Let the program run only if `condition` holds."""
        self.guards[f"assert {condition}"] = path

    def require_same(self, code: str, known: str, path: str) -> None:
        """`code` must give the object that `known` gives."""
        if code != known:
            self.require(f"{code} is {known}", path)

    def require_layout(self, array: Any, code: str, path: str) -> None:
        """`code` must give something with the shape and the dtype of `array`."""
        shape, dtype = self.bind(array.shape), self.bind(array.dtype)
        self.require(f"{code}.shape == {shape}", f"the shape of {path}")
        self.require(
            f"{code}.dtype is {dtype} or {code}.dtype == {dtype}", f"the dtype of {path}"
        )

    def require_distinct(self, codes: list[str], path: str) -> None:
        """No two of `codes` may be one object."""
        if len(codes) > 6:
            ids = ", ".join(f"id({code})" for code in codes)
            self.require(f"len({{{ids}}}) == {len(codes)}", path)
        else:  # quicker for a few
            for a, b in itertools.combinations(codes, 2):
                self.require(f"{a} is not {b}", path)

    def define(self, body: list[str]) -> Any:
        """Make the function. A guard fails by raising, and its line tells what has changed."""
        misses = self.bind([Miss(path) for path in self.guards.values()])
        lines = [
            "def run(args, keywords):",
            "try:",
            *(f"    {guard}" for guard in self.guards),
            "except Exception as error:",
            f"    return {misses}[error.__traceback__.tb_lineno - 3]",
            *body,
        ]
        exec(compile("\n    ".join(lines), "<te.jit>", "exec", optimize=0), self.namespace)
        return self.namespace.pop("run")  # no cycle with its globals


def variable(numbers: Any = itertools.count()) -> str:  # noqa: B008 (one count for all calls)
    """The name of a new local variable."""
    return f"v{next(numbers)}"
