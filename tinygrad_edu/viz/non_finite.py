"""Where a NaN or an infinity began, on the way forward or on the way back."""

from typing import NamedTuple

import numpy as np

from ..core.node import Node
from ..core.sweep import backpropagate
from ..tensor.errors import first_non_finite, is_finite
from ..tensor.values import Array
from .graph import Edge, Graph


class NonFinite(NamedTuple):
    """The node whose value went wrong first; or whose gradient did, and along which edge."""

    node: Node
    kind: str
    edge: Edge | None = None
    is_discarded: bool = False  # as by `where`


def kind_of(value: Array) -> str:
    """What to call the elements of `value` that are not finite."""
    return "NaN" if np.isnan(value).any() else "infinity"


def find_non_finite(graph: Graph, grads: dict[Node, Array]) -> NonFinite | None:
    """The start of a NaN or infinity that reaches the result, or the gradient of a leaf."""
    node = first_non_finite(graph.root)
    if node is not None:
        # That search stops at the op which was given a plain array. Here the array has a node.
        node = next((s for s in graph.sources(node) if not is_finite(s.value)), node)
        is_masked = graph.root.value.size > 1 and kind_of(graph.root.value) != "NaN"
        return None if is_masked and is_mask(node) else NonFinite(node, kind_of(node.value))
    spoiled = [leaf for leaf in graph.leaves if not is_finite(grads.get(leaf, 0.0))]
    if not spoiled:
        return None
    blamed: dict[Node, NonFinite] = {}

    def watch(node: Node, position: int, upstream: Array, part: Array, total: Array) -> None:
        source = node.inputs[position]
        if source is not None and source not in blamed and not is_finite(total):
            blamed[source] = NonFinite(source, kind_of(total), Edge(source, node, position))

    backpropagate({graph.root: grads[graph.root]}, watch=watch)
    first = blamed.get(spoiled[0])
    while first is not None and first.edge is not None and first.edge.node in blamed:
        first = blamed[first.edge.node]
    return first


def find_discarded(graph: Graph) -> NonFinite | None:
    """The oldest NaN or infinity that is no mask, in a graph whose result is finite."""
    spoiled = (node for node in graph.nodes if not is_finite(node.value) and not is_mask(node))
    node = next(spoiled, None)
    return None if node is None else NonFinite(node, kind_of(node.value), is_discarded=True)


def is_mask(node: Node) -> bool:
    """Whether the infinities in `node` were put in on purpose, and did not arise there."""
    if kind_of(node.value) == "NaN":
        return False
    return not all(map(is_finite, node.values)) if node.op else not node.tracked
