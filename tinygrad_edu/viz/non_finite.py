"""Where a NaN or an infinity began, on the way forward or on the way back."""

from typing import NamedTuple

import numpy as np

from ..core.node import Node
from ..core.sweep import sweep
from ..tensor.errors import first_non_finite, is_finite
from ..tensor.values import Array
from .graph import Edge, Graph


class NonFinite(NamedTuple):
    """The node whose value went wrong first; or whose gradient did, and along which edge."""

    node: Node
    kind: str
    edge: Edge | None = None
    is_discarded: bool = False  # as a mask of -inf is


def kind_of(value: Array) -> str:
    """What to call the elements of `value` that are not finite."""
    return "NaN" if np.isnan(value).any() else "infinity"


def find_non_finite(graph: Graph, grads: dict[Node, Array]) -> NonFinite | None:
    """The start of a NaN or infinity that reaches the result, or the gradient of a leaf."""
    node = first_non_finite(graph.root)
    if node is not None:
        # That search stops at the op which was given a plain array. Here the array has a node.
        given = (edge.source for edge in graph.inputs[node] if not is_finite(edge.source.value))
        node = next(given, node)
        return NonFinite(node, kind_of(node.value))
    spoiled = [leaf for leaf in graph.leaves if not is_finite(grads.get(leaf, 0.0))]
    if not spoiled:
        return None
    blamed: dict[Node, NonFinite] = {}

    def watch(node: Node, position: int, upstream: Array, part: Array, total: Array) -> None:
        source = node.inputs[position]
        if source is not None and source not in blamed and not is_finite(total):
            blamed[source] = NonFinite(source, kind_of(total), Edge(source, node, position))

    sweep({graph.root: grads[graph.root]}, watch=watch)
    origin = blamed.get(spoiled[0])
    while origin is not None and origin.edge is not None and origin.edge.node in blamed:
        origin = blamed[origin.edge.node]
    return origin
