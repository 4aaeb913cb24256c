"""Notice what goes past the tracers: random draws, and writes to what cannot be replaced."""

import random
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import numpy as np

from ..tensor.data import plain
from ..tensor.values import Array
from .trace.recording import Trace
from .trace.tracer import active, refuse

GLOBAL_NUMPY_RANDOM: Any = np.random.random.__self__  # type: ignore[attr-defined]
GLOBAL_PYTHON_RANDOM: Any = random.random.__self__  # type: ignore[attr-defined]


class Tripwires:
    """Each one ends the trace, and leaving `undo` takes back the change that set it off."""

    def __init__(self, trace: Trace, undo: ExitStack) -> None:
        self.trace, self.undo = trace, undo
        self.watch_generator(GLOBAL_NUMPY_RANDOM, "np.random")
        self.watch_generator(GLOBAL_PYTHON_RANDOM, "Python's random module")
        # These two are where a generator without a seed gets one: NumPy's, and Python's.
        self.intercept(random, "_urandom", lambda size: True)
        self.intercept(random.Random, "seed", lambda generator, a=None, version=2: a is None)

    def intercept(self, owner: Any, name: str, is_unseeded: Callable[..., bool]) -> None:
        function = getattr(owner, name)

        def watched(*args: Any, **options: Any) -> Any:
            if active.get() is self.trace and is_unseeded(*args, **options):
                refuse("creates a random generator without a seed; create it outside, once")
            return function(*args, **options)

        setattr(owner, name, watched)
        self.undo.callback(setattr, owner, name, function)

    def watch_generator(self, generator: Any, path: str) -> None:
        if not isinstance(generator, random.SystemRandom):
            cause = f"draws from {path}, which jit cannot follow; use a NumPy Generator"
            self.watch(generator, state_of(generator), state_of, set_state, cause)

    def watch(self, thing: Any, before: Any, read: Any, write: Any, cause: str) -> None:
        """If `read(thing)` stops being `before`, refuse with `cause` and write it back."""

        def check() -> None:
            if not is_unchanged(read(thing), before):
                self.trace.refusal = self.trace.refusal or f"it {cause}"
                write(thing, before)

        self.undo.callback(check)


def as_plain(array: Array) -> Array:
    """The ordinary array behind a tensor's `.data` or a memory map."""
    return np.asarray(plain(array))


def is_unchanged(now: Any, before: Any) -> bool:
    """Compare arrays bit by bit, and the states of generators part by part."""
    if isinstance(before, np.ndarray):
        return bool(as_plain(now).tobytes() == before.tobytes())
    if isinstance(before, dict):
        return all(is_unchanged(now[key], part) for key, part in before.items())
    return bool(now == before)


def refill(container: Any, before: Any) -> None:
    """Give a set or a bytearray its old contents."""
    if isinstance(container, set):
        container.clear()
        container.update(before)
    else:
        container[:] = before


def state_of(generator: Any) -> Any:
    """What `set_state` needs to take a generator back to this point."""
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    if isinstance(generator, np.random.RandomState):
        return generator.get_state(legacy=False)
    return generator.getstate()


def set_state(generator: Any, state: Any) -> None:
    """Take a generator back to `state`."""
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state
    elif isinstance(generator, np.random.RandomState):
        generator.set_state(state)
    else:
        generator.setstate(state)
