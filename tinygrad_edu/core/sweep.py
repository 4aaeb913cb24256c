"""Backpropagation: the chain rule, applied to a graph from its newest node to its oldest."""

import math
from collections.abc import Callable, Container
from contextvars import copy_context
from heapq import heappop, heappush
from typing import Any

import numpy as np

from .node import Node
from .op import Array
from .ops import NUMBERS, conform, overflowed


@np.errstate(all="ignore")  # rules meet 0 * inf on purpose; see `times`
def sweep(
    seeds: dict[Node, Array],
    wanted: Container[Node] | None = None,
    lift: Callable[[Node], list[Array]] | None = None,
    watch: Callable[[Node, int, Array, Array, Array], None] | None = None,
) -> dict[Node, Array]:
    """Return the gradient at every tracked node behind `seeds`, which hold the starting ones.

    A node is newer than its inputs. So when the newest waiting node is handled, all nodes
    that use it have been handled, and its gradient is complete.

    `wanted` limits the sweep to some nodes. `lift` gives a node's output and inputs as
    variables, so that the sweep is itself recorded. `watch` is called for each edge.
    """
    grads = dict(seeds)
    waiting = sorted([(-node.number, node) for node in seeds])
    while waiting:
        node = heappop(waiting)[1]
        g = grads[node]
        if callable(g):  # a rule may put off adding up its result until it is needed
            g = grads[node] = g()
        if node.op is None:
            continue
        arguments = (g, node.value, *node.values) if lift is None else (g, *lift(node))
        keywords = node.constants
        if node.work is not None and lift is None and watch is None:
            keywords = {**keywords, "work": node.work}
        for position, source in enumerate(node.inputs):
            rule = node.op.rules[position]
            if source is None or rule is None or not source.tracked:
                continue
            if wanted is not None and source not in wanted:
                continue
            part = rule(*arguments, **keywords) if keywords else rule(*arguments)
            part = conform(part, source.value)
            if source in grads:  # where paths meet, their gradients add
                grads[source] = grads[source] + part
            else:
                grads[source] = part
                heappush(waiting, (-source.number, source))
            if watch is not None:
                watch(node, position, g, part, grads[source])
    return grads


def backpropagate(seeds: dict[Node, Array], **options: Any) -> dict[Node, Array]:
    """`sweep`, but a result that is not finite gets NaN as its gradient.

    After an overflow, rules give zeros such as 1 / inf, which `times` would take as true.
    """
    if all(is_finite(node.value) for node in seeds):
        return sweep(seeds, **options)
    nans = {n: np.where(np.isfinite(n.value) | (g == 0), g, np.nan) for n, g in seeds.items()}
    (context := copy_context()).run(overflowed.set, True)  # set it for this one sweep
    return context.run(sweep, nans, **options)


def is_finite(value: Array) -> bool:
    """Whether `value` holds no NaN and no infinity."""
    return math.isfinite(value) if type(value) in NUMBERS else bool(np.isfinite(value).all())
