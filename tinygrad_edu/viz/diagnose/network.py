"""Recognise a network in a graph, whether it was built from modules or written by hand."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ...console import printable
from ...core.node import Node
from ...tensor.values import Array
from .. import op_kinds as ops
from ..named_graph import NamedGraph


@dataclass(frozen=True)
class Finding:
    """One reason why a network may not be learning."""

    kind: str  # such as "dead ReLUs"
    where: str  # the tensor, and its layer
    evidence: str
    cure: str

    def __str__(self) -> str:
        return printable(f"{self.kind} at {self.where}: {self.evidence} {self.cure}")


class Layer(NamedTuple):
    """A weighted sum, z = x @ W + b, or a convolution."""

    x: Node
    weight: Node
    z: Node
    axis: int  # the axis of z that runs over the neurons
    rows: Array  # each neuron's incoming weights
    bias: Array  # each neuron's; zeros if there is none


class Fit(NamedTuple):
    """How well the predictions match the targets."""

    is_squared: bool
    predictions: Node
    targets: Node
    loss: Array  # the mean squared error, or the loss of a classifier
    constant: Array  # the same for the best constant answer


class Network(NamedGraph):
    """A graph with its gradients, its layers, how well it fits, and the findings so far."""

    def __init__(self, loss: Any, variables: Any) -> None:
        super().__init__(loss, variables)
        self.run_backward(np.ones_like(self.root.value))
        self.findings: list[Finding] = []
        self.layers = list(filter(None, map(self.layer_at, self.ops)))
        self.layer_of = {layer.z: layer for layer in self.layers}
        self.hidden = {layer.x for layer in self.layers}  # all that feeds some layer
        for node in reversed(self.ops):
            if node in self.hidden:
                self.hidden.update(self.sources(node))
        self.fit = next(filter(None, map(self.fit_at, reversed(self.ops))), None)

    def report(self, kind: str, at: Node | str, *evidence: str, cure: str) -> None:
        """Add a finding about a tensor and its layer, or about a place given in words."""
        if isinstance(at, Node):
            name, layers = self.names[at], self.layers_around(at)
            at = f"{name} ({layers[-1]})" if layers else name
        self.findings.append(Finding(kind, at, " ".join(evidence), cure))

    def behind(self, node: Node) -> Node:
        """The node whose elements `node` only rearranges."""
        while node.op in ops.REARRANGING:
            node = self.sources(node)[0]
        return node

    def is_parameter(self, node: Node) -> bool:
        """Whether `node` is a tracked leaf, or one rearranged, as W.T is."""
        return node.tracked and self.behind(node).op is None

    def layer_at(self, node: Node) -> Layer | None:
        """The layer that `node` is the product of, if one of its factors is a parameter."""
        is_empty = not all(map(np.size, node.values))
        if node.op not in (ops.LINEAR, ops.CONV2D, ops.MATMUL) or is_empty:
            return None
        x, factor, *bias = self.sources(node)
        # In W @ x, a single example x may be tracked as well.
        is_example = x.tracked and x.op is None and x.value.ndim > factor.value.ndim == 1
        if node.op is ops.CONV2D:
            axis, rows = 1, factor.value.reshape(len(factor.value), -1)
        elif self.is_parameter(factor) and factor.value.ndim <= 2 and not is_example:
            axis, rows = -1, np.atleast_2d(factor.value.T)
        elif node.op is ops.MATMUL and x.value.ndim == 2 and factor.value.ndim <= 2:
            x, factor = factor, x  # W @ x, as in many textbooks
            axis, rows = 0, factor.value
        else:
            return None
        if not self.is_parameter(factor) or x is factor:  # w @ w is a penalty
            return None
        users = [edge.node for edge in self.users[node]]
        if not bias and len(users) == 1 and users[0].op is ops.ADD:
            bias = [n for n in self.sources(users[0]) if n.op is None and n.tracked]
            node = users[0] if users[0].value.shape == node.value.shape else node
        fits = bias and bias[0].value.size == len(rows)
        offsets = bias[0].value.ravel() if fits else np.zeros(len(rows))
        return Layer(x, self.behind(factor), node, axis, rows, offsets)

    def stages(self) -> list[list[Node]]:
        """The weighted sums of each layer, first to last, that a gradient reaches.

        A weight that is used many times, as in a recurrent network, is one layer. Without
        matrix products, as in a network of scalars, the activations mark off the layers.
        """
        stages: dict[Node | int, list[Node]] = {}
        for layer in self.layers:
            if layer.z in self.grads and (layer.z in self.hidden or layer is self.layers[-1]):
                stages.setdefault(layer.weight, []).append(layer.z)
        if self.layers:
            return list(stages.values())
        depths = dict.fromkeys(self.leaves, 0)
        for node in self.ops:
            sources = self.sources(node)
            depths[node] = max(depths[source] for source in sources)
            if node.op in (ops.SIGMOID, ops.TANH, ops.RELU) and sources[0] in self.grads:
                depths[node] += 1
                stages.setdefault(depths[node], []).append(sources[0])
        return list(stages.values())

    def activations(self, *kinds: object) -> list[Node]:
        """Where these ops are activations, and not part of a loss such as the hinge."""
        found = [node for node in self.ops if node.op in kinds and node.value.size]
        return [n for n in found if n in self.hidden or self.sources(n)[0] in self.layer_of]

    def fit_at(self, node: Node) -> Fit | None:
        """The fit that `node` measures, if it compares predictions with targets."""
        sources = sorted(self.sources(node), key=lambda source: not source.tracked)
        if node.op not in (*ops.LOSSES, ops.SUBTRACT) or node in self.hidden or not sources[1:]:
            return None
        y, t = sources
        if t.tracked or not t.value.size or y.value.shape != t.value.shape:
            return None
        loss, targets = np.mean(node.value), np.atleast_1d(t.value).astype(np.float64)
        if node.op is ops.HINGE:
            return Fit(False, y, t, loss, 1 - abs(targets.mean()) or 1)
        if node.op is ops.BINARY_CROSS_ENTROPY:
            targets = np.stack([targets, 1 - targets], -1)
        elif node.op is not ops.CROSS_ENTROPY:
            constant = np.mean(targets.var(0)) or np.mean(targets**2)
            return Fit(True, y, t, np.mean((y.value - targets) ** 2), constant)
        shares = targets.reshape(-1, targets.shape[-1]).mean(0)
        entropy = -np.sum(shares * np.log(shares), where=shares > 0)
        return Fit(False, y, t, loss, entropy or 0.5)  # a batch of one class has no entropy
