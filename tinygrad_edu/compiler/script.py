"""A generated Python function, line by line, with the objects that its lines refer to."""

import itertools
from collections.abc import Callable, Collection, Iterable
from typing import Any


class Miss:
    """What a generated function returns when its program does not hold for this call."""

    __slots__ = ("cause", "ran")

    def __init__(self, cause: str, ran: bool = False) -> None:
        self.cause = cause
        self.ran = ran  # whether the guards passed, and a check on the values failed


class Script:
    """Objects are bound to names and never pasted in, so users' text cannot become code."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.namespace: dict[str, Any] = {}
        self.bound: dict[int, str] = {}
        self.paths: dict[str, str] = {}  # a line that may raise -> what has changed if it does
        self.numbers = itertools.count()

    def bind(self, thing: Any) -> str:
        """Source code that stands for this very object."""
        if thing is None or type(thing) is bool:
            return repr(thing)
        if id(thing) not in self.bound:
            self.bound[id(thing)] = name = f"c{next(self.numbers)}"
            self.namespace[name] = thing
        return self.bound[id(thing)]

    def variable(self) -> str:
        """The name of a new local variable."""
        return f"v{next(self.numbers)}"

    def keep(self, expression: str) -> str:
        """Put `expression` in a local variable, unless it is a name already."""
        if expression.isidentifier():
            return expression
        name = self.variable()
        self.lines.append(f"{name} = {expression}")
        return name

    def unpack(self, expression: str, count: int, path: str) -> list[str]:
        """Put the `count` parts of `expression` in variables. Another count is a miss."""
        names = [self.variable() for _ in range(count)]
        self.lines.append(f"[{', '.join(names)}] = {expression}")
        self.paths[self.lines[-1]] = f"the length of {path}"
        return names

    def miss_if(self, condition: str, path: str) -> None:
        """Add a guard."""
        self.lines.append(f"if {condition}: return {self.bind(Miss(path))}")

    def take(self) -> list[str]:
        """Hand over the lines so far, and start afresh."""
        lines, self.lines = self.lines, []
        return lines

    def define(self, lines: Iterable[str]) -> Callable[..., Any]:
        """Run the source of one function, `run`, and return it."""
        exec(compile("\n".join(lines), "<te.jit>", "exec"), self.namespace)
        function: Callable[..., Any] = self.namespace.pop("run")  # no cycle with its globals
        return function


def any_coincide(codes: Collection[str]) -> str:
    """The source of the test that two of the variables in `codes` hold one object."""
    return f"len({{{', '.join(f'id({code})' for code in codes)}}}) != {len(codes)}"
