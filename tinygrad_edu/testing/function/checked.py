"""The function under test at one point, as a map between flat vectors, with its gradient."""

import inspect
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import accumulate, compress, pairwise
from typing import Any

import numpy as np

from ...core.node import Node
from ...core.sweep import sweep
from ...tensor.modes import set_recording
from ...tensor.tensor import Tensor, wrap
from ...tensor.values import Array, read_only, to_array
from ...transforms.pullback import Pullback
from ...transforms.trees import is_numbers, leaves, leaves_like, map_leaves
from ..inputs.layouts import duplicate
from ..quotients.measure import Probe
from ..results import GradientError
from .case import Case, is_module, numbers_in

FLOAT = np.dtype(np.float64)


@dataclass
class CheckedFunction:
    """A case as a function of the arrays of these names. The others are held constant."""

    case: Case
    names: list[str]
    plain: bool = False  # whether it gets plain arrays where only its value is needed
    arrays: list[Array] = field(default_factory=list)  # the point; by default the case's
    primal: "CheckedFunction | None" = None  # if this is the backward pass of that function

    def __post_init__(self) -> None:
        self.arrays = self.arrays or [duplicate(self.case.arrays[name]) for name in self.names]
        self.x = flatten(self.arrays)
        ends = accumulate((array.size for array in self.arrays), initial=0)
        self.spans = [slice(*pair) for pair in pairwise(ends)]  # where each array lies in x
        self.order: int = self.primal.order + 1 if self.primal else 1
        self.by_hand = self.case.grad is not None
        self.fixed = self.by_hand and not callable(self.case.grad)  # known at this point only
        self.op = None if self.by_hand else self.case.op
        domains = dict(zip(self.case.leaf_names, self.case.domains, strict=False))
        self.domains = [domains.pop(name, None) for name in self.names]
        self.forward: Callable[..., Any] = self
        if self.op and self.plain and self.names == self.case.leaf_names:
            # All its inputs are our own copies, so save the time of an op's guards.
            self.forward = partial(inspect.unwrap(self.op.forward), **self.case.constants)

    def __call__(self, *values: Array) -> Any:
        if self.primal is None:
            return self.case.call(self.case.f, dict(zip(self.names, values, strict=True)))
        count = len(self.primal.names)
        return tuple(Pullback(self.primal, values[:count]).pull(values[count:], sweep))

    def derivative(self, upstream: Array) -> "CheckedFunction":
        """The backward pass as a function, of our inputs and of the upstream gradient."""
        seeds, name = self.shaped(upstream), "g" + "'" * (self.order - 1)
        names = [name] if len(seeds) == 1 else [f"{name}[{i}]" for i in range(len(seeds))]
        return CheckedFunction(self.case, self.names + names, True, self.arrays + seeds, self)

    def unflatten(self, x: Array) -> list[Array]:
        pairs = zip(self.spans, self.arrays, strict=True)
        return [x[span].reshape(array.shape) for span, array in pairs]

    def locate(self, index: int | np.integer) -> tuple[int, tuple[int, ...], str]:
        """Which input a flat index lies in, which element of it, and how to write that."""
        number = next(i for i, span in enumerate(self.spans) if index < span.stop)
        flat = index - self.spans[number].start
        element = tuple(map(int, np.unravel_index(flat, self.arrays[number].shape)))
        return number, element, self.names[number] + (str(list(element)) if element else "")

    def outputs(self, arrays: Sequence[Array]) -> list[Array]:
        """What the function returns, as a list of arrays."""
        result = self.forward(*(arrays if self.plain else map(wrap, map(Node, arrays))))
        if result is None:
            raise TypeError("The function returned None. Is a return statement missing?")
        parts = leaves(result) if isinstance(result, (tuple, list, dict)) else [result]
        return [to_array(p.node.value if isinstance(p, Tensor) else p, FLOAT) for p in parts]

    def value(self, x: Array) -> Array:
        """The flat outputs at a point near ours; NaN where the function has none."""
        arrays = self.unflatten(x)
        for array, domain in zip(arrays, self.domains, strict=True):
            if domain and not (domain[0] < array.min() and array.max() < domain[1]):
                return np.nan
        try:
            out = flatten(self.outputs(arrays))
        except Exception:  # we chose this point, so it is no fault of the function
            return np.nan
        return out if out.shape == self.out.shape else np.nan

    @cached_property
    def results(self) -> list[Array]:
        """The outputs at our own point."""
        return self.outputs([*map(duplicate, self.arrays)])

    @cached_property
    def out(self) -> Array:
        return flatten(self.results)

    def shaped(self, upstream: Array) -> list[Array]:
        """A flat upstream gradient, as one array for each output."""
        parts = np.split(upstream, list(accumulate(out.size for out in self.results)))
        return [part.reshape(out.shape) for part, out in zip(parts, self.results, strict=False)]

    def record(self) -> Pullback:
        """Run the function on tracked copies of the arrays, with their layouts and names."""

        def call(*tensors: Tensor) -> Any:
            for tensor, array, name in zip(tensors, self.arrays, self.names, strict=True):
                tensor.node.value, tensor.node.name = duplicate(array), name
            return self(*tensors)

        return Pullback(call, tuple(self.arrays))

    def gradient(self, upstream: Array) -> Array:
        """The flat gradient of `upstream @ value(x)` that is under test."""
        if self.by_hand:
            found = self.hand_gradients()
            return flatten([found[name] for name in self.names]) * upstream.max()
        return flatten(self.record().pull(self.shaped(upstream), watched_sweep))

    @set_recording(True)  # `grad` may call backward()
    def hand_gradients(self) -> dict[str, Array]:
        """What `grad` gives here, by name. It is a function of the inputs, or its result."""
        case, grad = self.case, self.case.grad
        values = dict(zip(self.names, map(duplicate, self.arrays), strict=True))
        try:
            return paired(case, case.call(grad, values) if callable(grad) else grad)
        except Exception as error:
            if isinstance(error, GradientError) or not case.domains:
                raise
            # The user has not seen this input, so the error must show it.
            message = f"grad failed: {type(error).__name__}: {error}"
            if "positional argument" in message:
                message += "\nHint: It gets no upstream gradient. The outputs are summed."
            raise GradientError(message) from error

    def upstream(self, number: int = 2) -> Array:
        """The upstream gradient of that number: ones, then 1, 2, 3, ..., then random ones.

        Those have mixed signs, because all ones would hide a transpose or a shuffle.
        """
        size = self.out.size
        if self.by_hand or (size, number) == (1, 2):  # `grad` is that of the outputs' sum
            return np.ones(size)
        if number < 2:
            return 1.0 + number * np.arange(size)
        rng = np.random.default_rng(number)
        values = rng.uniform(0.5, 2, size).round(2) * rng.permutation((-1) ** np.arange(size))
        if number % 4 == 3:
            values[rng.permutation(size)[: size // 3]] = 0
        return values * {4: 5, 5: 500, 7: 2e-4}.get(number % 10, 1)

    def probe(self, upstream: Array) -> Probe:
        """A probe that ignores the outputs that have no finite value."""
        upstream = np.where(np.isfinite(self.out), upstream, 0.0)
        return Probe(self.value, self.gradient, self.x, self.out, upstream)

    def reached(self) -> set[str]:
        """The names of the arrays that get a gradient. An index gets none."""
        pullback = self.record()
        nodes: set[Node | None] = set(pullback.outputs)
        for node in pullback.between:
            nodes.update(compress(node.inputs, node.op.rules if node.op else ()))
        return {x for x, node in zip(self.names, pullback.inputs, strict=True) if node in nodes}


def under_test(case: Case) -> CheckedFunction:
    """The case as a function of the arrays that should get a gradient."""
    if case.grad is not None:
        return CheckedFunction(case, case.wanted, plain=True)
    names = case.wanted if case.domains else list(case.arrays)  # drawn integers are labels
    if case.op:
        count, given = len(case.op.rules), len(case.inputs)
        if count != given:
            raise TypeError(f"{case.op.name} has rules for {count} input(s), not {given}.")
        ruled = [x for x in compress(case.leaf_names, case.op.rules) if x in names]
        return CheckedFunction(case, ruled or names, plain=True)
    floats = [name for name in names if case.arrays[name].dtype.kind == "f"]
    reached = set(floats)
    for name in set(names) - reached:
        with suppress(Exception):  # it may refuse a float for an index
            reached |= CheckedFunction(case, [*floats, name]).reached()
    return CheckedFunction(case, [name for name in names if name in reached] or case.wanted)


def watched_sweep(seeds: dict[Node, Array], **options: Any) -> dict[Node, Array]:
    """The sweep, but rules get read-only arrays, and the op of one that fails is named."""
    ops: list[Any] = []

    def arguments(node: Node) -> list[Array]:
        ops.append(node.op)
        values = (node.value, *node.values)
        return [read_only(x) if type(x) is np.ndarray else x for x in values]

    options["lift"] = arguments
    try:
        return sweep({node: read_only(seed) for node, seed in seeds.items()}, **options)
    except Exception as error:
        start = f"The rule of {ops[-1].name}"
        message = f"{start} failed: {type(error).__name__}: {error}"
        if str(error).startswith(start):
            message = str(error)
        elif "core dimension" in message or "not aligned" in message:
            message += "\nHint: Should a matrix be transposed?"
        elif "positional argument" in message:
            message += "\nHint: Does it take g, the output and each input, as in (g, out, x)?"
        raise GradientError(message, op=ops[-1]) from error


def flatten(arrays: Sequence[Array]) -> Array:
    return np.concatenate(arrays or [[]], axis=None, dtype=float)


def paired(case: Case, result: Any) -> dict[str, Array]:
    """Pair gradients with the arrays: with all of them, or with those of floats."""
    parts, found = split(case, result), {}
    names = case.arrays if len(parts) == len(case.arrays) else case.wanted
    for name, part in zip(names, parts, strict=True) if len(parts) == len(names) else ():
        if part is None and case.strict and name in case.wanted:
            raise GradientError(f"grad returns None for {name}, which needs a gradient.")
        if part is None or (case.domains and name not in case.wanted):
            continue
        found[name] = numbers_in(part)
        shape, right = np.shape(found[name]), case.arrays[name].shape
        if shape != right:
            hint = " Is it transposed?" if shape == right[::-1] else ""
            raise GradientError(
                f"The gradient of {name} has shape {shape}, but {name} has shape {right}.{hint}"
            )
    if not found:
        raise ValueError(
            f"grad must return one gradient for each of {', '.join(case.arrays)}, in the same "
            "lists or dicts as the inputs, with None for any that has none."
        )
    return found


def split(case: Case, result: Any) -> list[Any]:
    """The single gradients in what `grad` returned. Dicts match the inputs' by key."""
    one_list = len(case.arrays) == 1 and is_numbers(result)  # one array, written as a list
    if one_list or not isinstance(result, list | tuple | dict):
        return [result]
    inputs = case.inputs[0] if len(case.inputs) == 1 else case.inputs
    if not any(map(is_module, case.leaves)):
        outline = map_leaves(lambda leaf: "array", inputs)
        try:
            return leaves(result) if outline == "array" else leaves_like(outline, result)
        except KeyError as error:
            raise ValueError(f"grad must return a dict with the input's key {error}.") from None
        except (ValueError, TypeError):
            pass  # it may list only the gradients that there are
    return list(result.values() if isinstance(result, dict) else result)
