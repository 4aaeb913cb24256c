"""Write tensors that have no name into the formula of the tensor that uses them.

Five ops then take one box: `h1 = tanh(x1 @ Wx + h0 @ Wh + b)`.
"""

from collections.abc import Container

import numpy as np

from ...core.node import Node
from ..formulas import Formulas
from ..notation import has_words
from ..op_kinds import ACTIVATIONS, LOSSES, SCATTER
from ..symbols import unbroadcast

MOST_OPS = 6  # in one box
LONGEST = 44  # characters, of a definition or a rule


def merge(formulas: Formulas, keep: Container[Node], most: int) -> None:
    """Fill `formulas.merged`. Of more than `most` ops, only those at both ends are tried."""
    graph = formulas.graph
    ops = [node for node in graph.ops if node not in keep]
    members: dict[Node, list[Node]] = {}  # the nodes that share a box, its result first
    for node in reversed(ops if len(ops) <= most else ops[: most // 6] + ops[-most // 6 :]):
        members[node] = [node]
        if node in formulas.given or len(graph.users[node]) != 1:
            continue
        edge = graph.users[node][0]
        is_landmark = node.op in ACTIVATIONS or node.op in LOSSES or edge.node.op in LOSSES
        if is_landmark or edge.node not in members or not edge.carries_gradient:
            continue
        formulas.merged.add(node)
        box = members[edge.node]
        if graph.scopes[node] == graph.scopes[edge.node] and reads_well(formulas, [*box, node]):
            box.append(node)
            members[node] = box
        else:
            formulas.merged.remove(node)


def reads_well(formulas: Formulas, box: list[Node]) -> bool:
    """Whether the definition of a box and the rules on its edges are short and plain."""
    definition = formulas.formula(box[0])
    if len(box) > MOST_OPS or has_words(definition) or formulas.length(definition) > LONGEST:
        return False
    for edge in (edge for node in box for edge in formulas.graph.inputs[node]):
        if edge.carries_gradient and edge.source not in box:
            rule = formulas.contribution(edge)
            if rule is None:
                return False
            rule = unbroadcast(rule.operands[0] if rule.function is SCATTER else rule)
            is_awkward = SCATTER in rule.history or np.broadcast_to in rule.history
            if is_awkward or has_words(rule.tree) or formulas.length(rule.tree) > LONGEST:
                return False
    return True
