"""Keep a model unchanged while it is called many times.

Dropout draws a new mask on every call, and batch normalisation updates its averages.
Restoring them before each call makes the model one fixed function, and restoring once
more at the end leaves it as it was found.
"""

import inspect
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import numpy as np

from ...tensor.tensor import Tensor


def is_module(thing: Any) -> bool:
    """Whether `thing` is a model: anything that lists its tensors with `.parameters()`."""
    return callable(getattr(type(thing), "parameters", None))


def within_reach(f: Any) -> list[Any]:
    """`f`, and what it holds or names: its closure, its globals, its bound arguments."""
    if isinstance(f, partial):
        return [*f.args, *f.keywords.values(), *within_reach(f.func)]
    if inspect.ismethod(f):
        return [f.__self__]
    found = [f]
    if inspect.isfunction(f):
        found += [f.__globals__.get(name) for name in f.__code__.co_names]
        found += f.__defaults__ or ()
        for cell in f.__closure__ or ():
            with suppress(ValueError):  # a variable that has no value yet
                found.append(cell.cell_contents)
    return found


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


@contextmanager
def held_still(f: Any, inputs: Iterable[Any] = ()) -> Iterator[Callable[[], None]]:
    """Give a function that restores the models and generators that `f` can be seen to use."""
    things = [*inputs, *within_reach(f)]
    moving = [x for x in things if is_module(x) or isinstance(x, np.random.Generator)]
    steps = list(restorers(moving, set()))

    def rewind() -> None:
        for restore in steps:
            restore()

    try:
        yield rewind
    finally:
        rewind()
