"""What a function calls its arguments, for messages and for generated source."""

import inspect
from contextlib import suppress
from typing import Any


def argument_names(f: Any, count: int, skip: int = 0) -> list[str]:
    """The names of `count` positional arguments after the first `skip`, or x0, x1, ..."""
    with suppress(TypeError, ValueError):  # not every callable has a signature
        parameters = inspect.signature(f).parameters.values()
        names = [p.name for p in parameters if p.kind < p.VAR_POSITIONAL][skip : skip + count]
        if len(names) == count and "_" not in names:
            return names
    return ["x"] if count == 1 else [f"x{i}" for i in range(count)]
