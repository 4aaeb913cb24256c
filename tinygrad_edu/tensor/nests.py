"""Nested arguments: the tuples, lists, dicts and slices that NumPy's functions take."""

from collections.abc import Callable
from typing import Any


def substitute(kind: Any, replace: Callable[[Any], Any], nest: Any) -> Any:
    """Rebuild `nest` with each object of `kind` in it replaced."""
    container = type(nest)
    if container is tuple or container is list:
        return container([substitute(kind, replace, part) for part in nest])
    if container is dict:
        return {key: substitute(kind, replace, part) for key, part in nest.items()}
    if container is slice:
        return slice(*substitute(kind, replace, (nest.start, nest.stop, nest.step)))
    return replace(nest) if issubclass(container, kind) else nest


def find(kind: Any, nest: Any) -> list[Any]:
    """The objects of `kind` in `nest`, in order."""
    found: list[Any] = []
    substitute(kind, found.append, nest)
    return found
