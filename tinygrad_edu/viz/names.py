"""A name for each tensor of a graph: the user's, or one that cannot be taken for the user's."""

from collections.abc import Iterator, Mapping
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
        outputs = [frame.output for frame in node.marks if frame.output]
        if node not in given or any(node.name in (out, "z" + out[1:]) for out in outputs):
            given[node] = name  # it also replaces the name that a layer gave to its output
    taken = set(given.values())

    def versions(name: str) -> Iterator[str]:
        return chain([name], (f"{name}_{n}" for n in count(2) if f"{name}_{n}" not in taken))

    supplies = {name: versions(name) for name in taken}
    names = {node: next(supplies[given[node]]) for node in graph.nodes if node in given}
    usual = {"L" if graph.root.value.size == 1 else "out": graph.root} if graph.ops else {}
    for leaf in graph.leaves:
        for edge in graph.users[leaf][:1]:
            if not leaf.tracked and leaf not in names and (edge.op, edge.position) in ROLES:
                usual.setdefault(ROLES[edge.op, edge.position], leaf)
    return {usual[name]: name for name in usual.keys() - taken - variables.keys()} | names


def invented_names(nodes: list[Node], given: dict[Node, str]) -> dict[Node, str]:
    """param₁, data₁ and u₁ for parameters, data and computed tensors, and so on."""
    stems = {name.rstrip("0123456789₀₁₂₃₄₅₆₇₈₉") for name in given.values()}

    def supply(*choices: str) -> Iterator[str]:
        primed = (choices[0] + "′" * n for n in count(1))
        stem = next(stem for stem in chain(choices, primed) if stem not in stems)
        return (stem + str(n).translate(SUBSCRIPTS) for n in count(1))

    computed, parameters, data = supply(*"uvs"), supply("param"), supply("data", "array")
    unnamed = (node for node in nodes if node not in given)
    return {n: next(computed if n.op else parameters if n.tracked else data) for n in unnamed}


def variable_names(graph: Graph, variables: Mapping[str, Any]) -> dict[Node, str]:
    """The nodes that a script's variables refer to."""
    # After an optimizer's step a tensor points to a new node, but keeps its Total.
    nodes = {node.total or node: node for node in graph.nodes}
    found: dict[Node, str] = {}
    for name, thing in list(variables.items()):
        if str(name).startswith("_"):  # a notebook keeps its outputs under such names
            continue
        if isinstance(thing, Tensor) and (key := thing.node.total or thing.node) in nodes:
            found.setdefault(nodes[key], str(name))
        for node in graph.arrays.values() if isinstance(thing, np.ndarray) else ():
            # A loss may have turned a vector into a column.
            if any(np.array_equal(node.value, array) for array in (thing, thing[..., None])):
                found.setdefault(node, str(name))
    return found
