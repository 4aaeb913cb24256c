"""Keep a model unchanged while it is called many times.

Dropout draws a new mask on every call, and batch normalisation updates its averages.
Restoring them before each call makes the model one fixed function, and restoring once
more at the end leaves it as it was found.
"""

import inspect
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from ...tensor.tensor import Tensor


def is_module(thing: Any) -> bool:
    """Whether `thing` is a model: anything that lists its tensors with `.parameters()`."""
    return callable(getattr(type(thing), "parameters", None))


def within_reach(f: Any) -> list[Any]:
    """`f`, or what it holds or names: its closure, its globals, its bound arguments."""
    if isinstance(f, partial):
        return [*f.args, *f.keywords.values(), *within_reach(f.func)]
    if inspect.isfunction(f):
        with suppress(ValueError):  # it uses a variable that has no value yet
            closure, used, *_ = inspect.getclosurevars(f)
            return [*closure.values(), *used.values(), *(f.__defaults__ or ())]
    return [f.__self__ if inspect.ismethod(f) else f]


def restorers(thing: Any, seen: set[int]) -> Iterator[Callable[[], object]]:
    """Functions that put each changeable part of `thing` back as it is now."""
    if id(thing) in seen:
        return
    seen.add(id(thing))
    parts: Iterable[Any] = ()
    if isinstance(thing, np.random.Generator):
        yield partial(setattr, thing.bit_generator, "state", thing.bit_generator.state)
    elif isinstance(thing, Tensor):
        yield partial(setattr, thing, "node", thing.node)
    elif isinstance(thing, np.ndarray) and thing.flags.writeable:
        yield partial(np.copyto, thing, thing.copy())
    elif isinstance(thing, list | tuple | dict):
        parts = thing.values() if isinstance(thing, dict) else thing
    elif is_module(thing) and hasattr(thing, "__dict__"):
        yield partial(vars(thing).update, dict(vars(thing)))
        parts = vars(thing).values()
    for part in parts:
        yield from restorers(part, seen)
