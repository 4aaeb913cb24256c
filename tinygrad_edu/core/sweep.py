"""Backpropagation: the chain rule, applied to a graph from its newest node to its oldest."""

from collections.abc import Callable, Container
from functools import lru_cache
from heapq import heappop, heappush

import numpy as np

from ..tensor.errors import impossible_gradient
from ..tensor.guards import guarded_rule
from ..tensor.values import Array
from .node import Node

# Called for each edge with (node, position of the input, upstream, contribution, running sum).
Watcher = Callable[[Node, int, Array, Array, Array], None]


@np.errstate(all="ignore")  # rules meet 0 * inf on purpose; see `times`
def sweep(
    seeds: dict[Node, Array],
    wanted: Container[Node] | None = None,
    lift: Callable[[Node], list[Array]] | None = None,
    watch: Watcher | None = None,
) -> dict[Node, Array]:
    """Return the gradient at every tracked node behind `seeds`, which hold the starting ones.

    A node is newer than its inputs. So when the newest waiting node has its turn, all its
    users have had theirs, and its gradient is complete.

    `wanted` limits the sweep to some nodes. `lift` gives a node's output and inputs as
    tensors, so that the sweep is itself recorded and can be differentiated again.
    """
    grads = dict(seeds)
    waiting = sorted([(-node.number, node) for node in seeds])
    while waiting:
        node = heappop(waiting)[1]
        if node.op is None:
            continue
        g, constants = grads[node], node.constants
        arguments = (g, node.value, *node.values) if lift is None else (g, *lift(node))
        for position, source in enumerate(node.inputs):
            rule = node.op.rules[position]
            if source is None or rule is None or not source.tracked:
                continue
            if wanted is not None and source not in wanted:
                continue
            if node.op.guarded:
                part = guarded_rule(node, rule, arguments, lift is not None)
            else:
                part = rule(*arguments, **constants) if constants else rule(*arguments)
            part = conform(part, node, source)
            if source in grads:  # where paths meet, their gradients add
                grads[source] = grads[source] + part
            else:
                grads[source] = part
                if source.op is not None:
                    heappush(waiting, (-source.number, source))
            if watch is not None:
                watch(node, position, g, part, grads[source])
    return grads


def conform(g: Array, node: Node, source: Node) -> Array:
    """Give what a rule of `node` returned the shape and dtype of its input `source`."""
    value = source.value
    if type(g) is type(value) is np.float64:  # the usual case in a graph of scalars
        return g
    if not hasattr(g, "shape"):
        if g is None:
            raise impossible_gradient(node, source, None)
        g = np.asarray(g)
    if g.shape != value.shape:
        axes = broadcast_axes(value.shape, g.shape)
        if axes is None:
            raise impossible_gradient(node, source, g.shape)
        g = g.sum(axes)  # broadcasting copied the input, and each copy sends a gradient back
        if g.shape != value.shape:
            g = g.reshape(value.shape)
    return g if g.dtype == value.dtype else g.astype(value.dtype)


@lru_cache(1024)
def broadcast_axes(small: tuple[int, ...], large: tuple[int, ...]) -> tuple[int, ...] | None:
    """The axes along which broadcasting stretches `small` to `large`; None if it cannot."""
    added = len(large) - len(small)
    if added < 0:
        return None
    axes = list(range(added))
    for axis, size in enumerate(small, added):
        if size != large[axis]:
            if size != 1:
                return None
            axes.append(axis)
    return tuple(axes)
