"""The kinds of object that a function may reach, and how to tell them apart."""

import dataclasses
import enum
import functools
import io
import logging
import math
import operator
import queue
import random
from collections import defaultdict, deque
from types import BuiltinMethodType, MethodType, SimpleNamespace
from typing import Any

import numpy as np

from .trace.program import GENERATORS

NUMBERS = (int, float, np.integer, np.floating)
PLAIN = (*NUMBERS, str, bytes, complex, np.generic, range, np.dtype, type(None), type(...))
OPAQUE = (logging.Logger, io.IOBase, enum.Enum, np.ufunc, random.Random)
SEALED = (
    memoryview,
    np.void,
    queue.SimpleQueue,
    np.random.BitGenerator,
    np.random.SeedSequence,
)
# The builtins that could tell a stand-in from the real thing.
QUESTIONS = {"id": id, "type": type, "isinstance": isinstance, "hasattr": hasattr}
CACHED = type(functools.cache(len))
VIEWS: Any = (type({}.keys()), type({}.values()), type({}.items()))


def is_same(a: Any, b: Any) -> bool:
    """Whether two plain values act alike. 1 and 1.0 do not, and neither do 0.0 and -0.0."""
    return type(a) is type(b) and (a == b if type(a) in (int, str) else repr(a) == repr(b))


def are_same(items: Any, known: list[Any]) -> bool:
    """`is_same` for each of many values. Mostly they are the very same objects."""
    return len(items) == len(known) and (
        all(map(operator.is_, items, known)) or all(map(is_same, items, known))
    )


def is_plain(thing: Any) -> bool:
    """Whether `thing` is made of numbers and text alone."""
    if type(thing) in (list, tuple, deque):
        return all(map(is_plain, thing))
    return is_plain(list(thing.items())) if type(thing) is dict else isinstance(thing, PLAIN)


def leads_to_list(thing: Any, keys: tuple[Any, ...]) -> bool:
    """Whether `thing[key]...` is a list, with only plain dicts and lists on the way."""
    for key in keys:
        if type(thing) is list and type(key) is int and 0 <= key < len(thing):
            thing = thing[key]
        elif type(thing) in (dict, defaultdict):
            thing = thing.get(key)
        else:
            return False
    return type(thing) is list


def is_frozen(thing: Any) -> bool:
    """Whether `thing` is plain, and cannot be changed."""
    return all(map(is_frozen, thing)) if type(thing) is tuple else isinstance(thing, PLAIN)


def bound_to(thing: Any) -> Any:
    """The object of a bound method, or the module of a function written in C; else None."""
    return thing.__self__ if isinstance(thing, MethodType | BuiltinMethodType) else None


def is_replaceable(thing: Any) -> bool:
    """Whether `libraries` has a stand-in for `thing`."""
    owner = bound_to(thing)
    is_module = thing is np or thing is np.random or thing is math
    return is_module or owner is math or isinstance(owner, GENERATORS) or type(thing) is CACHED


def is_sealed(thing: Any) -> bool:
    """Whether `thing` has state that cannot be seen, as a ufunc from np.frompyfunc may."""
    runs_python = isinstance(thing, np.ufunc) and thing.__name__.endswith("(vectorized)")
    return runs_python or isinstance(thing, SEALED) or hasattr(type(thing), "__dlpack__")


def is_record(thing: Any) -> bool:
    """Whether `thing` is a bundle of values, with no identity that matters."""
    return type(thing) is SimpleNamespace or dataclasses.is_dataclass(type(thing))


def is_table(thing: Any) -> bool:
    """Whether `thing` is a DataFrame or a Series."""
    return hasattr(type(thing), "iloc") and hasattr(type(thing), "__array__")
