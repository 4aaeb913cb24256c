"""Record one call of a function, and sweep it on demand. `transforms` is built on this."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..core.node import Node, history, next_number, recording
from ..core.sweep import backpropagate
from ..ops.arithmetic import COPY
from ..tensor.errors import describe
from ..tensor.modes import set_recording
from ..tensor.tables import allow_products_with_pandas
from ..tensor.tensor import Tensor, wrap
from ..tensor.values import Array, to_array
from .trees import leaves, leaves_like, map_leaves, refill

Function = Callable[..., Any]
Sweep = Callable[..., dict[Node, Array]]


class Pullback:
    """One recorded call of `f`. Calling it carries gradients from the outputs to the inputs."""

    def __init__(self, f: Function, primals: tuple[Any, ...], has_aux: bool = False) -> None:
        allow_products_with_pandas()
        self.start = start = next_number()
        self.primals = map_leaves(variable, primals)
        self.inputs = [tensor.node for tensor in leaves(self.primals)]
        with set_recording(True):
            result = f(*map_leaves(lambda x: wrap(x.node), self.primals))
        self.aux: Any = None
        if has_aux:
            result, self.aux = result
        self.result = map_leaves(as_tensor, result)
        self.outputs = [tensor.node for tensor in leaves(self.result)]
        if not self.outputs:
            raise TypeError(f"The function returned {result!r}. Is a return statement missing?")

        # Gradients need only flow through the nodes that depend on our inputs.
        graph = history(*self.outputs, *self.inputs, since=start)
        self.between = dependents(self.inputs, graph)
        # If a tracked tensor came from outside, its owner may differentiate our results.
        self.nested = recording.get() and reaches_outside(graph, start)

    def value(self) -> Any:
        """What `f` returned."""
        return map_leaves(lambda out: export(out, self.nested), self.result)

    def extras(self) -> Any:
        """The auxiliary data that `f` returned, as arrays where no gradient is at stake."""

        def release(thing: Any) -> Any:
            if not isinstance(thing, Tensor):
                return thing
            graph = history(thing.node, since=self.start)
            return export(thing, recording.get() and reaches_outside(graph, self.start))

        return map_leaves(release, self.aux)

    def __call__(self, cotangent: Any, run: Sweep = backpropagate) -> tuple[Any, ...]:
        pulled = self.pull(leaves_like(self.result, cotangent), run)
        return tuple(refill(self.primals, pulled))

    def pull(self, cotangents: Sequence[Any], run: Sweep = backpropagate) -> list[Array]:
        """Given a gradient for each output, return the gradient of each input."""
        record = recording.get() and (self.nested or any(map(is_tracked, cotangents)))
        seeds: dict[Node, Array] = {}
        for node, cotangent in zip(self.outputs, cotangents, strict=True):
            seed = as_seed(cotangent, node, record)
            if node in self.between:
                seeds[node] = seeds[node] + seed if node in seeds else seed
        lift = self.lift if record else None
        grads = run(seeds, wanted=self.between, lift=lift)
        return [
            export(grads[node] if node in grads else np.zeros_like(node.value), record)
            for node in self.inputs
        ]

    def lift(self, node: Node) -> list[Array]:
        """A node's output and inputs as tensors, for a rule to compute with."""
        sources = zip((node, *node.inputs), (node.value, *node.values), strict=True)
        return [
            value if source is None else wrap(source if self.nested else Node(value))
            for source, value in sources
        ]


def dependents(inputs: list[Node], graph: list[Node]) -> dict[Node, None]:
    """`inputs`, and the nodes of a `history` that depend on them, as an ordered set."""
    found = dict.fromkeys(inputs)
    for node in graph:
        if not found.keys().isdisjoint(node.inputs):
            found[node] = None
    return found


def is_tracked(x: Any) -> bool:
    """Whether `x` is a tensor that gradients flow to."""
    return isinstance(x, Tensor) and x.node.tracked


def reaches_outside(graph: list[Node], start: int) -> bool:
    """Whether `graph` holds a tracked node from before the call that began at `start`."""
    return any(node.tracked and node.number < start for node in graph)


def as_tensor(x: Any) -> Tensor:
    """`x` itself if it is a tensor, or else a constant tensor."""
    return x if isinstance(x, Tensor) else Tensor(x)


def variable(x: Any) -> Tensor:
    """A fresh node for an argument, so that each level of nesting has variables of its own."""
    if is_tracked(x) and recording.get():
        fresh: Tensor = COPY(x)
        return fresh
    value = to_array(x)
    return wrap(Node(value if value.dtype.kind == "f" else value.astype(np.float64), True))


def as_seed(cotangent: Any, node: Node, record: bool) -> Array:
    """Check a gradient that the user gave for `node`, and cast it."""
    dtype = node.value.dtype
    seed = as_tensor(cotangent).astype(dtype) if record else to_array(cotangent, dtype)
    if seed.shape != node.value.shape:
        raise ValueError(f"A vector of shape {seed.shape} does not fit {describe(node)}.")
    return seed


def export(x: Array, as_graph: bool) -> Array:
    """Hand a result to the user: as a tensor of its own, or as an array of its own."""
    if as_graph:
        return wrap(x.node) if isinstance(x, Tensor) else Tensor(x)
    return np.copy(x.node.value if isinstance(x, Tensor) else x)
