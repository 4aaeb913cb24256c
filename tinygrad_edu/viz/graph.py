"""A recorded graph as people read it: its edges, plain arrays, modules and first NaN."""

import ast
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from ..core.node import Node, history
from ..core.ops import plain_times
from ..core.sweep import backpropagate, is_finite
from ..nn.module import Frame
from ..tensor.errors import first_non_finite
from ..tensor.nests import find
from ..tensor.stand_in import StandIn
from ..tensor.tensor import Tensor
from ..tensor.values import Array
from .notation import MOST_WRITTEN, fingerprint, written


class Edge(NamedTuple):
    """The link from `source` to `node`, which takes it as input number `position`."""

    source: Node
    node: Node
    position: int  # -1 for a constant, such as an array of indices
    op: Any  # that of `node`

    @property
    def carries_gradient(self) -> bool:
        """Whether the backward sweep goes along it."""
        return self.source.tracked and self.op.rules[self.position] is not None

    def apply(self, g: Array, *operands: Array) -> Array:
        """What its rule makes of `g`. `operands` replace the node's output and inputs."""
        operands = operands or (self.node.value, *self.node.values)
        return np.asarray(self.op.rules[self.position](g, *operands, **self.node.constants))

    @np.errstate(all="ignore")
    def local_derivative(self) -> Array:
        """What its rule multiplies the upstream gradient by; None if it does something else."""
        g = probe(self.node)
        local = self.apply(np.ones_like(g))
        with suppress(ValueError):  # their shapes do not even broadcast
            return local if agree(plain_times(g, local), self.apply(g)) else None
        return None


class Graph:
    """The graph of a tensor. Plain arrays get a node too, to have a name."""

    def __init__(self, tensor: Any) -> None:
        if not isinstance(tensor, Tensor):
            raise TypeError(
                f"This takes a Tensor, such as the loss, not {type(tensor).__name__}. "
                "For a model, pass what it computes: nn.mse(model(x), y), without .item()."
            )
        if isinstance(tensor.node.value, StandIn):
            raise TypeError("This needs real values, so call it outside jit.")
        self.root: Node = tensor.node
        self.inputs: dict[Node, list[Edge]] = {}
        self.users: dict[Node, list[Edge]] = {}
        self.constants: dict[Node, dict[str, Any]] = {}  # as they are written
        self.arrays: dict[str, Node] = {}  # by fingerprint
        self.grads: dict[Node, Array] = {}  # see `run_backward`
        for node in history(self.root):
            self.add(node)
        self.nodes = list(self.inputs)  # each comes after its inputs
        self.ops = [node for node in self.nodes if node.op is not None]
        self.leaves = [node for node in self.nodes if node.op is None]
        self.frames = self.find_frames()

    def add(self, node: Node) -> None:
        """Enter `node`, whose inputs have been entered. Plain numbers get no edge."""
        edges = [
            Edge(node.inputs[position] or self.array_node(value), node, position, node.op)
            for position, value in enumerate(node.values)
            if node.inputs[position] or np.ndim(value)
        ]
        self.constants[node] = dict(node.constants)
        if "index" in node.constants:
            self.constants[node]["index"] = with_arrays(node.constants["index"])
        for array in find(np.ndarray, self.constants[node]):
            if array.ndim and isinstance(written(array), ast.Name):  # too long to write out
                edges.append(Edge(self.array_node(array), node, -1, node.op))
        for edge in edges:
            self.users[edge.source].append(edge)
        self.inputs[node], self.users[node] = edges, []

    def array_node(self, value: Array) -> Node:
        """The node for a plain array."""
        if (key := fingerprint(value)) not in self.arrays:
            self.arrays[key] = Node(value)
            self.add(self.arrays[key])
        return self.arrays[key]

    def sources(self, node: Node) -> list[Node]:
        """The inputs of `node`, without plain numbers."""
        return [edge.source for edge in self.inputs[node]]

    def find_frames(self) -> dict[Node, tuple[Frame, ...]]:
        """The modules around each node, outermost first. A leaf goes with its first use."""
        frames: dict[Node, tuple[Frame, ...]] = {}
        around: tuple[Frame, ...] = ()
        for node in reversed(self.ops):
            around = tuple(frame for frame in around if frame.start <= node.number)
            # A module with several outputs has marked each of them.
            around += tuple(frame for frame in reversed(node.marks) if frame not in around)
            frames[node] = around
        for leaf in self.leaves:
            frames[leaf] = frames[self.users[leaf][0].node] if self.users[leaf] else ()
        return frames

    def layers_around(self, *nodes: Node) -> list[str]:
        """The layers that `nodes` lie in, such as "Layer 1"."""
        frames = dict.fromkeys(frame for node in nodes for frame in self.frames[node])
        return [frame.label.partition(" · ")[0] for frame in frames if frame.output]

    def run_backward(self, seed: Array, watch: Any = None) -> None:
        """Fill `grads` from the root's gradient `seed`, if any, and find the first NaN.

        `non_finite` is the node whose value went wrong first. If all values are right, it is
        the node whose gradient did, and `bad_edge` is the edge along which that came.
        """
        blamed: dict[Node, Edge] = {}

        def note(node: Node, position: int, upstream: Array, part: Array, total: Array) -> None:
            edge = Edge(node.inputs[position] or node, node, position, node.op)
            if edge.source not in blamed and not is_finite(total):
                blamed[edge.source] = blamed.get(node, edge)
            if watch is not None:
                watch(edge, upstream, part, total)

        if seed is not None and self.root.tracked:
            self.grads = backpropagate({self.root: seed}, watch=note)
        self.bad_edge = next((blamed[leaf] for leaf in self.leaves if leaf in blamed), None)
        self.non_finite = self.bad_edge.source if self.bad_edge else None
        if node := first_non_finite(self.root):
            # That search stops at the op which was given a plain array. Here it has a node.
            node = next((s for s in self.sources(node) if not is_finite(s.value)), node)
            is_masked = self.root.value.size > 1 and kind_of(self.root.value) != "NaN"
            self.non_finite, self.bad_edge = None if is_masked and is_mask(node) else node, None


def with_arrays(index: Any) -> Any:
    """`index`, with an array in place of each long list, so that it gets a name."""
    if isinstance(index, tuple):
        return tuple(map(with_arrays, index))
    return np.array(index) if isinstance(index, list) and len(index) > MOST_WRITTEN else index


def kind_of(value: Array) -> str:
    """What to call the elements of `value` that are not finite."""
    return "NaN" if np.isnan(value).any() else "infinity"


def is_mask(node: Node) -> bool:
    """Whether the infinities in `node` were put in on purpose, and did not arise there."""
    is_given = not all(map(is_finite, node.values)) if node.op else not node.tracked
    return is_given and kind_of(node.value) != "NaN"


def probe(node: Node) -> Array:
    """An upstream gradient without a pattern: all ones would hide a permutation."""
    return np.random.default_rng(0).uniform(1, 2, node.value.shape).astype(node.value.dtype)


def agree(a: Array, b: Array) -> bool:
    """Whether two results differ by rounding at most, wherever both are finite."""
    if np.shape(a) != np.shape(b):
        return False
    a, b = np.where(np.isfinite(a) & np.isfinite(b), [a, b], 0.0)
    return bool(np.allclose(a, b, rtol=1e-3, atol=1e-4 * np.abs(b).max(initial=0)))
