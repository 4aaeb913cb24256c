"""Nested lists, tuples and dicts of arrays, such as the parameters of a model."""

from collections.abc import Callable, Iterable
from numbers import Number
from typing import Any

import numpy as np


def is_numbers(thing: Any) -> bool:
    """Whether `thing` is an array written as a list, such as `[[1, 2], [3, 4]]`."""
    if not isinstance(thing, list) or not thing:
        return False
    if all(isinstance(part, Number) for part in thing):
        return True
    if not all(map(is_numbers, thing)):
        return False
    return len({np.shape(part) for part in thing}) == 1


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    """Rebuild `tree` with `function` applied to each array in it."""
    if not isinstance(tree, (dict, list, tuple)) or is_numbers(tree):
        return None if tree is None else function(tree)
    if isinstance(tree, dict):
        return {key: map_leaves(function, part) for key, part in tree.items()}
    parts = [map_leaves(function, part) for part in tree]
    return type(tree)(*parts) if hasattr(tree, "_fields") else type(tree)(parts)


def leaves(tree: Any) -> list[Any]:
    """The arrays in `tree`, in order."""
    found: list[Any] = []
    map_leaves(found.append, tree)
    return found


def refill(tree: Any, new_leaves: Iterable[Any]) -> Any:
    """Rebuild `tree` with its arrays replaced, in order."""
    remaining = iter(new_leaves)
    return map_leaves(lambda _: next(remaining), tree)


def leaves_like(model: Any, tree: Any) -> list[Any]:
    """The parts of `tree` that stand where `model` has its arrays; dicts match by key."""
    if not isinstance(model, dict | list | tuple):
        return [] if model is None else [tree]
    keys = list(model) if isinstance(model, dict) else range(len(model))
    if not hasattr(tree, "__len__") or len(tree) != len(model):
        raise ValueError(f"Expected a {type(model).__name__} of {len(model)}, not {tree!r}.")
    return [leaf for key in keys for leaf in leaves_like(model[key], tree[key])]
