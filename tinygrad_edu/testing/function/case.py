"""What the user passed: an op or a function, and arrays, tensors, lists, dicts or models."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain
from numbers import Number
from typing import Any

import numpy as np

from ...core.node import Node
from ...core.op import Array, Op
from ...tensor.tensor import Tensor
from ...tensor.values import to_array
from ...transforms.arguments import argument_names
from ...transforms.trees import is_numbers, leaves, refill


@dataclass
class Case(AbstractContextManager["Case"]):
    """`f(*inputs)` and the options of its check. It can call `f` again with other values.

    Dropout draws a new mask on every call, and batch normalisation updates its averages.
    Restoring them before each call makes a model one fixed function. At the end of a `with`
    block they are restored once more, so that the model is left as it was found.
    """

    f: Any
    inputs: tuple[Any, ...]
    order: int = 1
    grad: Any = None
    strict: bool = False
    domains: Sequence[Any] = ()  # one for each input, if a search drew them
    reference: Any = None
    upstream: Array = None  # flat; it is chosen once the size of the output is known

    def __post_init__(self) -> None:
        if not callable(self.f):
            raise TypeError(
                f"The first argument must be a function, not a {type(self.f).__name__}. For a "
                "loss that you have already computed, write gradcheck(lambda: ..., model)."
            )
        self.op = op_behind(self.f)
        self.constants = getattr(self.f, "keywords", {}) if self.op else {}
        # By name: every array among the inputs, and the parameters of every model.
        self.arrays: dict[str, Array] = {}
        self.tensors: dict[str, Tensor] = {}  # those that `f` may hold, as a model does
        self.inputs = tuple(np.array(x) if is_floats(x) else x for x in self.inputs)
        self.leaves = [to_array(x) if is_numbers(x) else x for x in leaves(self.inputs)]
        places = chain(*map(paths, self.inputs, input_names(self.f, len(self.inputs))))
        self.leaf_names = list(map(self.add, self.leaves, places))
        if is_module(self.f):
            self.add(self.f, "f")
        if not self.arrays:
            raise TypeError(
                "There is nothing to differentiate. Pass arrays, tensors or a model after "
                "the function, as in gradcheck(f, x)."
            )
        floats = [name for name, x in self.arrays.items() if x.dtype.kind == "f"]
        self.wanted = floats or list(self.arrays)  # those that surely need a gradient
        near = [*self.leaves, *within_reach(self.f)]
        moving = [x for x in near if is_module(x) or isinstance(x, np.random.Generator)]
        self.restorers = list(restorers([moving, self.tensors], set()))

    def add(self, leaf: Any, name: str) -> str:
        """Keep the array that `leaf` is, and return its name. All else gets an empty name."""
        for number, parameter in enumerate(leaf.parameters() if is_module(leaf) else ()):
            self.add(parameter, f"parameters()[{number}]")
        array = numbers_in(leaf)
        if array is None or any(leaf is known for known in self.tensors.values()):
            return ""
        if isinstance(leaf, Tensor) and leaf.name and leaf.name not in self.arrays:
            name = leaf.name
        while name in self.arrays:
            name += "_"
        self.arrays[name] = array
        if isinstance(leaf, Tensor) and leaf.node.total is not None:
            self.tensors[name] = leaf
        return name

    def rewind(self, *error: object) -> None:
        for restore in self.restorers:
            restore()

    __exit__ = rewind

    def call(self, f: Callable[..., Any], values: dict[str, Any]) -> Any:
        """Call `f` with `values`, tensors or arrays, in place of the arrays of those names."""
        self.rewind()
        for name in self.tensors.keys() & values:
            value = values[name]
            self.tensors[name].node = value.node if isinstance(value, Tensor) else Node(value)
        if takes_arguments(f):
            return f(*refill(self.inputs, map(values.get, self.leaf_names, self.leaves)))
        if values.keys() - self.tensors:
            raise TypeError(
                "A function without arguments can only be checked against tensors or a model. "
                "Let it take the arrays as its arguments."
            )
        return f()


def is_floats(x: Any) -> bool:
    """Whether `x` is an array written as a tuple. Whole numbers, as in (2, 3), are a shape."""
    return type(x) is tuple and is_numbers(list(x)) and np.asarray(x).dtype.kind == "f"


def numbers_in(leaf: Any) -> Array:
    """The array that `leaf` holds, or None if it is no input to differentiate."""
    if isinstance(leaf, Tensor):
        leaf = leaf.node.value
    if not (hasattr(leaf, "__array__") or isinstance(leaf, Number | list)):
        return None
    if not hasattr(leaf, "iloc") and np.asarray(leaf).dtype.kind in "US":
        return None
    array = to_array(leaf, copy=None)
    return None if array.dtype.kind == "b" else array


def takes_arguments(f: Callable[..., Any]) -> bool:
    """False for a function that finds its tensors by itself."""
    code = getattr(f, "__code__", None)
    if code is None or code.co_flags & inspect.CO_VARARGS:
        return True
    return bool(code.co_argcount > inspect.ismethod(f))


def op_behind(f: Any) -> Op | None:
    """The op that `f` is, perhaps with constants from `functools.partial`."""
    op = f.func if isinstance(f, partial) and not f.args else f
    return op if isinstance(op, Op) else None


def title(f: Any) -> str:
    """What to call `f` in a sentence."""
    name = op.name if (op := op_behind(f)) else getattr(f, "__name__", type(f).__name__)
    return "the function" if name in ("<lambda>", "partial") else name


def input_names(f: Any, count: int) -> list[str]:
    """What `f` calls its inputs. An op's rule has them after `g` and `out`."""
    if op := op_behind(f):
        return argument_names(next(filter(None, op.rules), None), count, skip=2)
    return argument_names(f, count)


def paths(tree: Any, name: str) -> list[str]:
    """How to write each leaf of `tree`, such as `params['w']`."""
    if not isinstance(tree, dict | list | tuple) or is_numbers(tree):
        return [] if tree is None else [name]
    keys = tree if isinstance(tree, dict) else range(len(tree))
    return [path for key in keys for path in paths(tree[key], f"{name}[{key!r}]")]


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
    if isinstance(thing, np.random.Generator):
        yield partial(setattr, thing.bit_generator, "state", thing.bit_generator.state)
    elif isinstance(thing, Tensor):
        yield partial(setattr, thing, "node", thing.node)
    elif isinstance(thing, np.ndarray) and thing.flags.writeable:
        yield partial(np.copyto, thing, thing.copy())
    elif isinstance(thing, list | tuple | dict):
        for part in thing.values() if isinstance(thing, dict) else thing:
            yield from restorers(part, seen)
    elif is_module(thing) and hasattr(thing, "__dict__"):
        yield partial(vars(thing).update, dict(vars(thing)))
        yield from restorers(vars(thing), seen)
