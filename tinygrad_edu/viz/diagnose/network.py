"""Recognise a network in a graph, whether it was built from modules or written by hand."""

from dataclasses import dataclass

import numpy as np

from ...core.node import Node
from ...tensor.values import Array
from ..graph import Graph

REARRANGING = ("reshape", "copy", "astype", "index", "transpose")


def op_name(node: Node) -> str:
    """The name of the op that made `node`; empty for a leaf."""
    return node.op.name if node.op else ""


@dataclass(eq=False)
class Layer:
    """A weighted sum, z = x @ W + b, or a convolution."""

    x: Node
    weight: Node
    bias: Node | None
    z: Node
    axis: int  # the axis of z that runs over the neurons
    rows: Array  # each neuron's incoming weights
    is_hidden: bool = False  # whether another layer comes after it


class Network:
    """The layers in a graph, and its gradients."""

    def __init__(self, graph: Graph, grads: dict[Node, Array]) -> None:
        self.graph, self.grads = graph, grads
        self.layers = [layer for node in graph.ops if (layer := self.layer_at(node))]
        self.layer_of = {layer.z: layer for layer in self.layers}
        self.hidden = {layer.x for layer in self.layers}  # all that feeds some layer
        for node in reversed(graph.ops):
            if node in self.hidden:
                self.hidden.update(self.sources(node))
        for layer in self.layers:
            layer.is_hidden = layer.z in self.hidden

    def sources(self, node: Node) -> list[Node]:
        """The inputs of `node`, without plain numbers."""
        return [edge.source for edge in self.graph.inputs[node]]

    def behind(self, node: Node) -> Node:
        """The node whose elements `node` only rearranges."""
        while op_name(node) in REARRANGING and self.sources(node):
            node = self.sources(node)[0]
        return node

    def is_parameter(self, node: Node) -> bool:
        """Whether `node` is a tracked leaf, or one rearranged, as W.T is."""
        return node.tracked and self.behind(node).op is None

    def layer_at(self, node: Node) -> Layer | None:
        """The layer that `node` is the product of, if one of its factors is a parameter."""
        # A user's own op may have such a name, and nothing else in common.
        arrays = sum(np.ndim(value) > 0 and np.size(value) > 0 for value in node.values[:2])
        if op_name(node) not in ("linear", "conv2d", "matmul") or arrays < 2:
            return None
        x, factor, *bias = self.sources(node)
        if op_name(node) == "conv2d":
            axis, rows = 1, factor.value.reshape(len(factor.value), -1)
        elif (
            self.is_parameter(factor)
            and factor.value.ndim <= 2
            and not is_vector_input(x, factor)
        ):
            axis, rows = -1, np.atleast_2d(factor.value.T)
        elif op_name(node) == "matmul" and x.value.ndim == 2 and factor.value.ndim <= 2:
            x, factor = factor, x  # W @ x, as in many textbooks
            axis, rows = 0, factor.value
        else:
            return None
        if not self.is_parameter(factor) or x is factor:  # w @ w is a penalty
            return None
        users = [edge.node for edge in self.graph.users[node]]
        if not bias and len(users) == 1 and op_name(users[0]) == "add":
            bias = [n for n in self.sources(users[0]) if n.op is None and n.tracked]
            node = users[0] if users[0].value.shape == node.value.shape else node
        fits = bias and bias[0].value.size == len(rows)
        return Layer(x, self.behind(factor), bias[0] if fits else None, node, axis, rows)

    def stages(self) -> list[list[Node]]:
        """The weighted sums of each layer, first to last, that a gradient reaches.

        A weight that is used many times, as in a recurrent network, is one layer. Without
        matrix products, as in a network of scalars, the activations mark off the layers.
        """
        stages: dict[Node | int, list[Node]] = {}
        for layer in self.layers:
            if layer.z in self.grads and (layer.is_hidden or layer is self.layers[-1]):
                stages.setdefault(layer.weight, []).append(layer.z)
        depths = dict.fromkeys(self.graph.leaves, 0)
        for node in [] if self.layers else self.graph.ops:
            sources = self.sources(node)
            depths[node] = max(depths[source] for source in sources)
            if op_name(node) in ("sigmoid", "tanh", "relu") and sources[0] in self.grads:
                depths[node] += 1
                stages.setdefault(depths[node], []).append(sources[0])
        return list(stages.values())

    def activations(self, *ops: str) -> list[Node]:
        """The uses of `ops` that are activations, and not part of a loss such as the hinge."""
        return [
            node
            for node in self.graph.ops
            if op_name(node) in ops
            and node.value.size
            and (node in self.hidden or self.sources(node)[0] in self.layer_of)
        ]

    def by_neuron(self, z: Node) -> Array:
        """The values of `z`, with a column for each neuron."""
        axis = 1 if z.value.ndim == 4 else -1
        if z in self.layer_of:
            layer = self.layer_of[z]
            if len(layer.rows) == 1:
                return z.value.reshape(-1, 1)
            axis = layer.axis
        values = np.moveaxis(np.atleast_1d(z.value), axis, -1)
        return values.reshape(-1, values.shape[-1])

    def place(self, node: Node) -> str:
        """The name of `node`, and the layer that it is in."""
        name, scopes = self.graph.names[node], self.graph.scopes[node]
        layers = [scope.name for scope in scopes if scope.is_layer]
        return f"{name} ({layers[-1]})" if layers else name

    @np.errstate(all="ignore")
    def has_learned(self) -> bool:
        """Whether it does far better than the best constant answer on this batch.

        Saturation and silent units are normal in a network that fits its data.
        """
        for node in reversed(self.graph.ops):
            if node not in self.hidden and (scores := self.against_constant(node)):
                loss, constant = scores
                return bool(np.mean(loss) < constant / 2)
        return False

    def against_constant(self, node: Node) -> tuple[float, float] | None:
        """If `node` compares predictions with targets: its loss, and a constant's."""
        name, sources = op_name(node), self.sources(node)
        if len(sources) != 2 or sources[0].value.shape != sources[1].value.shape:
            return None
        y, t = (np.atleast_1d(n.value) for n in sorted(sources, key=lambda n: not n.tracked))
        if all(source.tracked for source in sources) or not t.size:
            return None
        if name in ("mse", "squared_error", "subtract"):
            t = t.astype(np.float64)
            return np.mean((y - t) ** 2), np.mean(t.var(0)) or np.mean(t**2)
        if name == "hinge":
            return node.value, 1 - abs(t.mean()) or 1
        if name == "binary_cross_entropy":
            t = np.stack([t, 1 - t], -1)
        elif name != "cross_entropy":
            return None
        shares = t.reshape(-1, t.shape[-1]).mean(0)
        entropy = -np.sum(shares * np.log(shares), where=shares > 0)
        return node.value, entropy or 0.5  # a batch of one class has no entropy to beat


def is_vector_input(left: Node, right: Node) -> bool:
    """Whether `left @ right` is W @ x for a single example x that is tracked as well."""
    return bool(left.tracked and left.op is None and left.value.ndim > right.value.ndim == 1)
