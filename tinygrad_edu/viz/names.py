"""A name for each tensor of a graph: the user's, or one that cannot be taken for the user's."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, count
from typing import Any

import numpy as np

from ..core.node import Node
from ..tensor.tensor import Tensor
from .graph import Graph
from .op_kinds import HINGE, LOSSES, WHERE

SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")  # no Python variable can hold these

# The textbook's names for the plain arrays that ops take, by op and position.
ROLES = {(loss, 1): "t" for loss in LOSSES} | {(HINGE, 1): "d", (WHERE, 0): "mask"}


def given_names(graph: Graph, variables: Mapping[str, Any]) -> dict[Node, str]:
    """The names of tensors and variables, of the result and of targets. None is used twice."""
    given = {node: str(node.name) for node in graph.nodes if node.name not in (None, "")}
    for node, name in variable_names(graph, variables).items():
        if node not in given or named_by_layer(node):
            given[node] = name
    names: dict[Node, str] = {}
    taken, seen = set(given.values()), Counter[str]()
    numbers = {name: count(2) for name in taken}
    for node in filter(given.__contains__, graph.nodes):
        name = given[node]
        seen[name] += 1
        repeats = (f"{name}_{n}" for n in numbers[name])
        names[node] = name if seen[name] == 1 else next(n for n in repeats if n not in taken)
        taken.add(names[node])
    usual = {graph.root: "L" if graph.root.value.size == 1 else "out"} if graph.ops else {}
    for leaf in graph.leaves:
        for edge in [] if leaf.tracked else graph.users[leaf][:1]:
            usual[leaf] = ROLES.get((edge.op, edge.position), "")
    for node, name in usual.items():
        if name and node not in names and name not in taken and name not in variables:
            names[node] = name
            taken.add(name)
    return names


def invented_names(nodes: Iterable[Node], taken: Iterable[str]) -> dict[Node, str]:
    """param₁, data₁ and u₁ for parameters, data and computed tensors, and so on."""
    stems = {name.rstrip("0123456789₀₁₂₃₄₅₆₇₈₉") for name in taken}

    def supply(*choices: str) -> Iterator[str]:
        primed = (choices[0] + "′" * n for n in count(1))
        stem = next(stem for stem in chain(choices, primed) if stem not in stems)
        return (stem + str(n).translate(SUBSCRIPTS) for n in count(1))

    computed, parameters, data = supply(*"uvs"), supply("param"), supply("data", "array")
    return {n: next(computed if n.op else parameters if n.tracked else data) for n in nodes}


def variable_names(graph: Graph, variables: Mapping[str, Any]) -> dict[Node, str]:
    """The nodes that a script's variables refer to."""
    # After an optimizer's step a tensor points to a new node, but keeps its Total.
    by_total: dict[Any, Node] = {leaf.total: leaf for leaf in graph.leaves if leaf.total}
    found: dict[Node, str] = {}
    for name, thing in list(variables.items()):
        matches: list[Node | None] = []
        if isinstance(thing, Tensor):
            node = thing.node
            matches = [node if node in graph.users else by_total.get(node.total)]
        elif isinstance(thing, np.ndarray):
            matches = [array for array in graph.arrays.values() if holds(array, thing)]
        for match in matches:
            if match is not None and not str(name).startswith("_"):  # _ is a notebook's
                found.setdefault(match, str(name))
    return found


def named_by_layer(node: Node) -> bool:
    """Whether `node` is a layer's output, and still has the name that the layer gave it."""
    outputs = [frame.output for frame in node.marks if frame.output]
    return any(node.name in (output, "z" + output[1:]) for output in outputs)


def holds(node: Node, array: Any) -> bool:
    """Whether `node` is a copy of `array`. A loss may have turned a vector into a column."""
    shapes = (array.shape, (*array.shape, 1))
    return node.value.shape in shapes and np.array_equal(node.value.ravel(), array.ravel())
