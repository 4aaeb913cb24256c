"""A recorded graph as people read it: with its plain arrays, its edges and its modules."""

import ast
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..core.node import Node, history
from ..tensor.stand_in import StandIn
from ..tensor.tensor import Tensor
from .notation import fingerprint, written_array


@dataclass(eq=False)
class Scope:
    """One call of a module."""

    label: str
    start: int
    is_layer: bool
    is_closed: bool  # whether it is drawn as one box

    @property
    def name(self) -> str:
        """The label without the activation, such as "Layer 1"."""
        return self.label.partition(" · ")[0]


class Edge(NamedTuple):
    """The link from `source` to `node`, which takes it as input number `position`."""

    source: Node
    node: Node
    position: int  # -1 for a constant, such as an array of indices

    @property
    def carries_gradient(self) -> bool:
        """Whether the backward sweep goes along it."""
        op = self.node.op
        return self.source.tracked and op is not None and op.rules[self.position] is not None


def root_of(tensor: Any, function: str) -> Node:
    """The node behind what the user passed to `function`."""
    if not isinstance(tensor, Tensor):
        raise TypeError(
            f"{function} takes a Tensor, such as the loss, not {type(tensor).__name__}. "
            "For a model, pass what it computes: nn.mse(model(x), y), without .item()."
        )
    if isinstance(tensor.node.value, StandIn):
        raise TypeError(f"{function} needs real values, so call it outside jit.")
    return tensor.node


class Graph:
    """All that `root` was computed from. Plain arrays get a node too, to have a name."""

    def __init__(self, root: Node) -> None:
        self.root = root
        self.nodes: list[Node] = []  # each comes after its inputs
        self.inputs: dict[Node, list[Edge]] = {}
        self.users: dict[Node, list[Edge]] = {}
        self.arrays: dict[str, Node] = {}  # by fingerprint
        for node in history(root):
            self.add(node)
        self.ops = [node for node in self.nodes if node.op is not None]
        self.leaves = [node for node in self.nodes if node.op is None]
        self.scopes = self.find_scopes()

    def add(self, node: Node) -> None:
        """Enter `node`, whose inputs have been entered. Plain numbers get no edge."""
        edges = [
            Edge(source or self.array_node(value), node, position)
            for position, (source, value) in enumerate(
                zip(node.inputs, node.values, strict=True)
            )
            if source is not None or np.ndim(value)
        ]
        for constant in node.constants.values():
            for part in constant if isinstance(constant, tuple) else [constant]:
                is_array = isinstance(part, np.ndarray) and part.ndim
                if is_array and isinstance(written_array(part), ast.Name):
                    edges.append(Edge(self.array_node(part), node, -1))
        for edge in edges:
            self.users[edge.source].append(edge)
        self.nodes.append(node)
        self.inputs[node], self.users[node] = edges, []

    def array_node(self, value: Any) -> Node:
        """The node for a plain array."""
        key = fingerprint(value)
        if key not in self.arrays:
            self.arrays[key] = Node(value)
            self.add(self.arrays[key])
        return self.arrays[key]

    def sources(self, node: Node) -> list[Node]:
        """The inputs of `node`, without plain numbers."""
        return [edge.source for edge in self.inputs[node]]

    def find_scopes(self) -> dict[Node, tuple[Scope, ...]]:
        """The modules around each node, outermost first. A leaf goes with its first use."""
        scopes: dict[Node, tuple[Scope, ...]] = {}
        around: tuple[Scope, ...] = ()
        for node in reversed(self.ops):
            while around and node.number < around[-1].start:
                around = around[:-1]
            for frame in reversed(node.marks):
                if not around or frame.start > around[-1].start:  # else it has several outputs
                    around += (
                        Scope(frame.label, frame.start, bool(frame.output), frame.closed),
                    )
            scopes[node] = around
        for leaf in self.leaves:
            scopes[leaf] = scopes[self.users[leaf][0].node] if self.users[leaf] else ()
        return scopes
