"""Find the arrays in what the user passed: an op, a function, tensors, lists, models."""

import inspect
from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from numbers import Number
from typing import Any

import numpy as np

from ...core.node import Node
from ...core.op import Op
from ...tensor.modes import no_grad
from ...tensor.tensor import Tensor, wrap
from ...tensor.values import Array, to_array
from ...transforms.trees import is_numbers, leaves, map_leaves, refill
from ..inputs.layouts import duplicate
from .checked import CheckedFunction
from .names import input_names, op_behind, paths
from .state import is_module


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


def as_arrays(tree: Any) -> Any:
    """Turn tuples of numbers into arrays where they hold floats; (2, 3) is a shape."""
    if type(tree) is tuple and is_numbers(list(tree)) and np.asarray(tree).dtype.kind == "f":
        return np.asarray(tree)
    return tree


def lone_op(
    op: Op, values: Sequence[Any], constants: dict[str, Any], chosen: list[int]
) -> CheckedFunction:
    """One op, as a function of the chosen ones of its input values."""

    def call(f: Callable[..., Any], *new: Any) -> Any:
        arguments = list(values)
        for position, value in zip(chosen, new, strict=True):
            arguments[position] = value
        return f(*arguments, **constants)

    names = input_names(op, len(values))
    arrays = [duplicate(values[i]) for i in chosen]
    # Our own arrays are copies already, so the guard around a user's function need not run.
    forward = inspect.unwrap(op.forward) if len(chosen) == len(values) else op.forward
    plain = partial(call, forward)
    return CheckedFunction(partial(call, op), arrays, [names[i] for i in chosen], plain, op=op)


class Call:
    """`f(*inputs)`, ready to be made again with other values in some of its arrays.

    `drawn` says that a search drew the inputs. Integers beside floats are then labels.
    """

    def __init__(
        self, f: Any, inputs: Sequence[Any], rewind: Callable[[], None], drawn: bool = False
    ) -> None:
        if not callable(f):
            raise TypeError(
                f"The first argument must be a function, not a {type(f).__name__}. For a "
                "loss that you have already computed, write gradcheck(lambda: ..., model)."
            )
        self.f, self.rewind, self.drawn = f, rewind, drawn
        self.inputs = tuple(map(as_arrays, inputs))
        self.leaves = [to_array(x) if is_numbers(x) else x for x in leaves(self.inputs)]
        # The candidates: every array among the inputs, and the parameters of every model.
        self.candidates: list[Any] = []
        self.names: list[str] = []
        self.places: list[int | None] = []  # which leaf; None if f finds it by itself
        self.input_names = input_names(f, len(inputs))
        names = chain(*map(paths, self.inputs, self.input_names))
        for place, (leaf, name) in enumerate(zip(self.leaves, names, strict=True)):
            if is_module(leaf):
                self.add_module(leaf)
            elif numbers_in(leaf) is not None:
                self.add(leaf, (isinstance(leaf, Tensor) and leaf.name) or name, place)
        if is_module(f):
            self.add_module(f)
        if not self.candidates:
            raise TypeError(
                "There is nothing to differentiate. Pass arrays, tensors or a model after "
                "the function, as in gradcheck(f, x)."
            )

    def add(self, candidate: Any, name: str, place: int | None) -> None:
        if not (is_leaf(candidate) and any(candidate is known for known in self.candidates)):
            self.candidates.append(candidate)
            self.names.append(str(name))
            self.places.append(place)

    def add_module(self, module: Any) -> None:
        for number, parameter in enumerate(module.parameters()):
            name = parameter.name
            taken = name is None or name in self.names
            self.add(parameter, f"parameters()[{number}]" if taken else name, None)

    def invoke(self, f: Callable[..., Any], chosen: Sequence[int], values: Any) -> Any:
        """Call `f` with `values`, tensors or arrays, in the place of the chosen candidates."""
        wanted = takes_arguments(f)
        if not wanted and not all(is_leaf(self.candidates[number]) for number in chosen):
            raise TypeError(
                "A function without arguments can only be checked against tensors or a model. "
                "Let it take the arrays as its arguments."
            )
        self.rewind()
        arguments = list(self.leaves)
        swapped = []
        for number, value in zip(chosen, values, strict=True):
            candidate, place = self.candidates[number], self.places[number]
            if place is not None:
                arguments[place] = value
            if is_leaf(candidate):  # f may keep this very tensor, as a model does
                swapped.append((candidate, candidate.node))
                candidate.node = value.node if isinstance(value, Tensor) else Node(value)
        try:
            result = f(*refill(self.inputs, arguments)) if wanted else f()
            # A result that is one of those tensors must not be swapped back with it.
            return map_leaves(fixed_tensor, result) if swapped else result
        finally:
            for candidate, node in swapped:
                candidate.node = node

    def checked(self, chosen: Sequence[int], **facts: Any) -> CheckedFunction:
        """The call as a function of the chosen candidates."""
        return CheckedFunction(
            lambda *tensors: self.invoke(self.f, chosen, tensors),
            [duplicate(numbers_in(self.candidates[number])) for number in chosen],
            [self.names[number] for number in chosen],
            **facts,
        )

    def floats(self) -> list[int]:
        return [i for i, x in enumerate(self.candidates) if numbers_in(x).dtype.kind == "f"]

    def wanted(self) -> list[int]:
        """The candidates that hold floats, or all of them if none does."""
        return self.floats() or list(range(len(self.candidates)))

    def through_engine(self) -> CheckedFunction:
        """The call, with the engine's own gradient."""
        op, constants = op_behind(self.f)
        if op is None:
            floats = self.floats()
            whole = [
                i for i in range(len(self.candidates)) if i not in floats and not self.drawn
            ]
            values = [i for i in whole if self.gets_gradient([*floats, i])]
            return self.checked(sorted(floats + values) or self.wanted())
        if len(self.inputs) != len(op.rules):
            raise TypeError(
                f"{op.name} has rules for {len(op.rules)} input(s), not {len(self.inputs)}."
            )
        inputs = [x.node.value if isinstance(x, Tensor) else x for x in self.inputs]
        able = [i for i, x in enumerate(inputs) if numbers_in(x) is not None]
        inputs = [numbers_in(x) if i in able else x for i, x in enumerate(inputs)]
        if self.drawn:
            able = [i for i in able if inputs[i].dtype.kind == "f"] or able
        return lone_op(op, inputs, constants, [i for i in able if op.rules[i]] or able)

    def gets_gradient(self, chosen: list[int]) -> bool:
        """Whether the last of these, which holds integers, is a value and not an index."""
        checked = self.checked(chosen)
        try:
            pullback = checked.record(checked.arrays)
        except Exception:
            return False
        last = pullback.inputs[-1]
        return last in pullback.outputs or any(
            source is last and rule is not None
            for node in pullback.between
            for source, rule in zip(node.inputs, node.op.rules if node.op else (), strict=True)
        )

    def on_arrays(self, chosen: Sequence[int]) -> CheckedFunction:
        """The call of a function in plain NumPy."""
        plain = no_grad(lambda *arrays: self.invoke(self.f, chosen, arrays))
        return self.checked(chosen, plain=plain)


def takes_arguments(f: Callable[..., Any]) -> bool:
    """False for a function that finds its tensors by itself."""
    code = getattr(f, "__code__", None)
    if code is None or code.co_flags & inspect.CO_VARARGS:
        return True
    return bool(code.co_argcount > inspect.ismethod(f))


def fixed_tensor(result: Any) -> Any:
    return wrap(result.node) if isinstance(result, Tensor) else result


def is_leaf(candidate: Any) -> bool:
    """Whether `candidate` is a tensor that the user made, such as a parameter."""
    return isinstance(candidate, Tensor) and candidate.node.total is not None
