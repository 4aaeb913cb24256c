"""The thing being checked, reduced to a function of some arrays and a gradient for it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from ...core.node import Node, history, next_number
from ...core.op import Op
from ...core.sweep import sweep
from ...tensor.modes import set_recording
from ...tensor.tensor import Tensor, wrap
from ...tensor.values import Array, to_array
from ...transforms.gradients import vjp
from ...transforms.pullback import as_tensor, dependents
from ...transforms.trees import leaves
from ..inputs.layouts import duplicate
from ..inputs.value_sets import Interval
from .names import argument_names


class Misbehaviour(Exception):
    """A rule or a function did something that none may do, whatever its numbers."""

    def __init__(self, story: str, op: Op | None = None) -> None:
        super().__init__(story)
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
    sample_higher_orders: bool = (
        False  # one of many points, so that higher orders need only be sampled
    )

    @cached_property
    def spans(self) -> list[slice]:
        """Where each array lies in the flat vector of all of them."""
        return spans_of(self.arrays)

    @cached_property
    def x(self) -> Array:
        return flatten(self.arrays)

    def unflatten(self, x: Array) -> list[Array]:
        pairs = zip(self.spans, self.arrays, strict=True)
        return [x[span].reshape(array.shape) for span, array in pairs]

    def outputs(self, arrays: Sequence[Array]) -> list[Array]:
        """What the function returns, as a list of arrays."""
        if self.plain is not None:
            result = self.plain(*arrays)
        else:
            with set_recording(False):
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
        arrays = [duplicate(array) for array in self.arrays]
        results = self.outputs(arrays)
        if self.op is not None and self.order == 1 and not all(map(same, arrays, self.arrays)):
            story = f"The forward function of {self.op.name} writes to its input. {NO_WRITES}"
            raise Misbehaviour(story, self.op)
        return results

    @cached_property
    def out(self) -> Array:
        return flatten(self.results)

    def shaped(self, upstream: Array) -> list[Array]:
        """A flat upstream gradient, as one array for each output."""
        pairs = zip(spans_of(self.results), self.results, strict=True)
        return [upstream[span].reshape(out.shape) for span, out in pairs]

    def record(self, arrays: Sequence[Array]) -> "Recording":
        """Run the function on tracked copies of `arrays`."""
        return Recording(self.function, [duplicate(array) for array in arrays], self.names)

    def gradient(self, x: Array, upstream: Array) -> Array:
        """The flat gradient of `upstream @ value(x)` that is under test."""
        arrays = self.arrays if x is self.x else self.unflatten(x)
        if self.by_hand is not None:
            return flatten(self.by_hand(*map(duplicate, arrays))) * upstream.max()
        return flatten(self.record(arrays).pull(self.shaped(upstream)))

    def derivative(self, upstream: Array) -> "CheckedFunction":
        """The backward pass as a function, of our inputs and of the upstream gradient."""
        count = len(self.arrays)
        seeds = self.shaped(upstream)

        def flat(*tensors: Tensor) -> list[Tensor]:
            return [as_tensor(part) for part in leaves(self.function(*tensors))]

        def backward(*tensors: Tensor) -> Any:
            return vjp(flat, *tensors[:count])[1](list(tensors[count:]))

        def on_arrays(*arrays: Array) -> tuple[Array, ...]:  # the same, but quicker
            recording = Recording(self.function, list(arrays[:count]), self.names)
            return tuple(recording.pull(list(arrays[count:]), watched=False))

        name = "g" + "'" * (self.order - 1)
        names = [name] if len(seeds) == 1 else [f"{name}[{i}]" for i in range(len(seeds))]
        return replace(
            self,
            function=backward,
            arrays=self.arrays + seeds,
            names=self.names + names,
            plain=on_arrays,
            order=self.order + 1,
        )


NO_WRITES = "Other parts of the graph share that array, so compute a new one."


class Recording:
    """One recorded call, whose backward pass keeps an eye on every rule."""

    def __init__(
        self, function: Callable[..., Any], arrays: list[Array], names: list[str]
    ) -> None:
        start = next_number()
        self.inputs = [Node(array, tracked=True) for array in arrays]
        for node, name in zip(self.inputs, names, strict=True):
            node.name = name
        with set_recording(True):
            result = function(*map(wrap, self.inputs))
        self.outputs = [as_tensor(part).node for part in leaves(result)]
        self.graph = dependents(self.inputs, history(*self.outputs, since=start))
        self.upstreams: dict[Node, Array] = {}

    def pull(self, upstreams: list[Array], watched: bool = True) -> list[Array]:
        """The gradient of each input, given that of each output."""
        seeds: dict[Node, Array] = {}
        for node, upstream in zip(self.outputs, upstreams, strict=True):
            if node in self.graph:
                seeds[node] = np.array(seeds.get(node, 0) + upstream, node.value.dtype)
        grads = self.watched_sweep(seeds) if watched else sweep(seeds, self.graph)
        return [grads[n] if n in grads else np.zeros_like(n.value) for n in self.inputs]

    def watched_sweep(self, seeds: dict[Node, Array]) -> dict[Node, Array]:
        self.upstreams = {node: np.copy(seed) for node, seed in seeds.items()}
        try:
            return sweep(seeds, self.graph, self.before_rules, self.after_rule)
        except Misbehaviour:
            raise
        except Exception as error:
            story = f"The rule of {self.op.name} failed: {type(error).__name__}: {error}"
            if "core dimension" in story or "not aligned" in story:
                story += "\nHint: Should a matrix be transposed?"
            elif "positional argument" in story:
                story += "\nHint: Does it take g, the output and each input, as in (g, out, x)?"
            raise Misbehaviour(story, self.op) from error

    def before_rules(self, node: Node) -> list[Array]:
        """Hand the rules copies, so that one that writes to them does no harm."""
        assert node.op is not None
        self.op = node.op
        self.handed = [
            duplicate(value).astype(value.dtype, copy=False) if is_floats(value) else value
            for value in (node.value, *node.values)
        ]
        return self.handed

    def after_rule(
        self, node: Node, position: int, g: Array, part: Array, total: Array
    ) -> None:
        """See that the rule left its arguments alone."""
        before = (self.upstreams[node], node.value, *node.values)
        for number, (old, new) in enumerate(zip(before, (g, *self.handed), strict=True)):
            if not same(old, new):
                name = ("g", "out", *argument_names(self.op, len(node.values)))[number]
                story = f"The rule of {self.op.name} writes to its argument {name}. {NO_WRITES}"
                raise Misbehaviour(story, self.op)
        source = node.inputs[position]
        assert source is not None
        self.upstreams[source] = np.copy(total)


def is_floats(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind == "f"


def same(a: Array, b: Array) -> bool:
    """Whether two arrays hold the very same values, NaNs included."""
    return a is b or np.asarray(a).tobytes() == np.asarray(b).tobytes()


def flatten(arrays: Sequence[Array]) -> Array:
    if len(arrays) == 1:
        return np.asarray(arrays[0], np.float64).ravel()
    return np.concatenate([np.zeros(0), *map(np.ravel, arrays)])


def spans_of(arrays: Sequence[Array]) -> list[slice]:
    ends = accumulate((array.size for array in arrays), initial=0)
    return [slice(start, stop) for start, stop in pairwise(ends)]
