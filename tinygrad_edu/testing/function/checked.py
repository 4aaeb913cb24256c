"""The function under test at one point, as a map between flat vectors, with its gradient."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from ...core.node import Node
from ...core.op import Array, Op
from ...core.sweep import sweep
from ...tensor.modes import no_grad
from ...tensor.tensor import Tensor, wrap
from ...tensor.values import read_only, to_array
from ...transforms.pullback import Pullback
from ...transforms.trees import leaves
from ..inputs.layouts import duplicate
from ..inputs.value_sets import Interval


class Misbehaviour(Exception):
    """A rule or a function failed in some other way than by a wrong slope."""

    def __init__(self, message: str, op: Op | None = None) -> None:
        super().__init__(message)
        self.op = op


@dataclass
class CheckedFunction:
    """A function, and the point at which to check it. The engine supplies the gradient."""

    function: Callable[..., Any]  # takes one tensor for each of `arrays`
    arrays: list[Array]
    names: list[str]
    plain: Callable[..., Any] | None = None  # the same on plain arrays, if that is possible
    by_hand: Callable[..., list[Array]] | None = None  # takes the engine's place
    fixed: bool = False  # whether `by_hand` knows the gradient at this point only
    op: Op | None = None  # if the function is this one op and nothing else
    domains: dict[int, Interval] = field(default_factory=dict)
    order: int = 1
    sample_higher_orders: bool = False  # enough when this is one point of many

    def __post_init__(self) -> None:
        self.x = flatten(self.arrays)
        self.spans = spans_of(self.arrays)  # where each array lies in x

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
        if self.plain is not None:
            result = self.plain(*arrays)
        else:
            with no_grad():
                result = self.function(*[wrap(Node(array)) for array in arrays])
        if type(result) in (np.ndarray, np.float64) and result.dtype == np.float64:
            return [np.asarray(result)]
        if result is None:
            raise TypeError("The function returned None. Is a return statement missing?")
        parts = leaves(result)
        return [to_array(p.node.value if isinstance(p, Tensor) else p, float) for p in parts]

    def value(self, x: Array) -> Array:
        """The flat outputs at a point near ours; NaN where the function has none."""
        arrays = self.unflatten(x)
        for i, (low, high) in self.domains.items():
            if not (low < arrays[i].min() and arrays[i].max() < high):
                return np.nan
        try:
            out = flatten(self.outputs(arrays))
        except Exception:  # we chose this point, so it is no fault of the function
            return np.nan
        return out if out.shape == self.out.shape else np.nan

    @cached_property
    def results(self) -> list[Array]:
        """The outputs at our own point."""
        return [np.copy(out) for out in self.outputs([*map(duplicate, self.arrays)])]

    @cached_property
    def out(self) -> Array:
        return flatten(self.results)

    def shaped(self, upstream: Array) -> list[Array]:
        """A flat upstream gradient, as one array for each output."""
        pairs = zip(spans_of(self.results), self.results, strict=True)
        return [upstream[span].reshape(out.shape) for span, out in pairs]

    def record(self, arrays: Sequence[Array]) -> Pullback:
        """Run the function on tracked copies of `arrays`, with their layouts and names."""

        def call(*tensors: Tensor) -> Any:
            for tensor, array, name in zip(tensors, arrays, self.names, strict=True):
                tensor.node.value, tensor.node.name = duplicate(array), name
            return self.function(*tensors)

        with no_grad():
            return Pullback(call, tuple(arrays))

    def gradient(self, x: Array, upstream: Array) -> Array:
        """The flat gradient of `upstream @ value(x)` that is under test."""
        arrays = self.arrays if x is self.x else self.unflatten(x)
        if self.by_hand is not None:
            return flatten(self.by_hand(*map(duplicate, arrays))) * upstream.max()
        with no_grad():
            return flatten(self.record(arrays).pull(self.shaped(upstream), watched_sweep))

    def upstreams(self, upstream: Array) -> dict[Node, Array]:
        """The gradient at each node of the function's graph, oldest node first."""
        pullback = self.record(self.arrays)
        seeds = dict(zip(pullback.outputs, self.shaped(upstream), strict=True))
        grads = watched_sweep(seeds, wanted=pullback.between)
        return dict(sorted(grads.items(), key=lambda item: item[0].number))

    def derivative(self, upstream: Array) -> "CheckedFunction":
        """The backward pass as a function, of our inputs and of the upstream gradient."""
        count, seeds = len(self.arrays), self.shaped(upstream)

        def backward(*inputs: Array) -> tuple[Array, ...]:
            return tuple(Pullback(self.function, inputs[:count]).pull(inputs[count:], sweep))

        name = "g" + "'" * (self.order - 1)
        names = [name] if len(seeds) == 1 else [f"{name}[{i}]" for i in range(len(seeds))]
        return replace(
            self,
            function=backward,
            arrays=self.arrays + seeds,
            names=self.names + names,
            plain=no_grad(backward),
            order=self.order + 1,
        )


def watched_sweep(seeds: dict[Node, Array], **options: Any) -> dict[Node, Array]:
    """The sweep, but rules get read-only arrays, and the op of one that fails is named."""
    ops: list[Any] = []

    def arguments(node: Node) -> list[Array]:
        ops.append(node.op)
        return [
            read_only(x) if type(x) is np.ndarray else x for x in (node.value, *node.values)
        ]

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
        raise Misbehaviour(message, ops[-1]) from error


def flatten(arrays: Sequence[Array]) -> Array:
    if len(arrays) == 1:
        return np.asarray(arrays[0], np.float64).ravel()
    return np.concatenate([np.zeros(0), *map(np.ravel, arrays)])


def spans_of(arrays: Sequence[Array]) -> list[slice]:
    ends = accumulate((array.size for array in arrays), initial=0)
    return [slice(start, stop) for start, stop in pairwise(ends)]
