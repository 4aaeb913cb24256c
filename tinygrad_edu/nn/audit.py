"""Mistakes that `fit` finds in the graph of its first step. Each would train on in silence."""

from typing import Any

import numpy as np

from ..core.node import Node, history
from ..ops.activations import LOG_SOFTMAX, SIGMOID, SOFTMAX
from ..ops.indexing import INDEX
from ..ops.losses import BINARY_CROSS_ENTROPY, CROSS_ENTROPY
from ..ops.shapes import RESHAPE, TRANSPOSE
from ..tensor.errors import describe
from ..tensor.tensor import Tensor, wrap
from .module import Module, parameters_of, walk
from .records import LISTINGS, WEIGHTS, hidden_weight, refuse_lost_weights

# The activations whose work each of these ops would do a second time.
REPEATS: dict[Any, Any] = {
    CROSS_ENTROPY: (SOFTMAX,),
    LOG_SOFTMAX: (SOFTMAX,),
    BINARY_CROSS_ENTROPY: (SIGMOID, SOFTMAX),
}


def audit(
    model: Module, chosen: list[Tensor], output: Any, loss: Any, start: int, n: int
) -> list[Tensor]:
    """Check a pass over `n` examples that began at node number `start`.

    Return the leaves that get a gradient from `loss`, and are not `chosen` for the optimizer.
    """
    if not isinstance(loss, Tensor) or loss.size != 1:
        raise ValueError(
            "fit needs a loss that returns a tensor with a single number. "
            "Use reduction='mean', or end the loss with .mean()."
        )
    refuse_lost_weights(model.parts(object), strict=True)
    graph, trained = history(loss.node), {tensor.node.total for tensor in chosen}
    for node in graph:
        check_pairing(node, n)
        check_logits(node)
    untrained = [n for n in graph if n.tracked and n.total and n.total not in trained]
    held = {t.node.total: (path, id(t)) for path, t in parameters_of(model).items()}
    # A layer was replaced if the optimizer holds a tensor that is nowhere in use. One was added
    # if `parameters()` once listed the optimizer's tensors without it.
    was_replaced = trained - held.keys() - {node.total for node in graph}
    kept = {held[total][1] for total in trained & held.keys()}
    lists = [ids for ids in LISTINGS.get(id(model), ()) if kept <= ids]
    outputs = [part.node for _, part in walk([output]) if isinstance(part, Tensor)]
    for leaf in (node for node in history(*outputs) if node in untrained):
        if leaf.total not in held:
            if leaf.number < start or leaf.total in WEIGHTS:  # `forward` may track its data
                raise hidden_weight(describe(leaf))
        elif was_replaced or any(held[leaf.total][1] not in ids for ids in lists):
            raise ValueError(
                f"{held[leaf.total][0]} was put into the model after the optimizer was made, "
                "so it would not be trained. Make the optimizer again from model.parameters(). "
                "If it should stay fixed, set requires_grad = False on it."
            )
    return list(map(wrap, untrained))


def check_pairing(node: Node, n: int) -> None:
    """Refuse an op that compares each prediction with every target."""
    if n > 1 and node.value.shape == (n, n):
        pairs = zip(node.inputs, node.values, strict=True)
        if {(np.shape(v), s is None) for s, v in pairs} == {((n, 1), False), ((n,), True)}:
            raise ValueError(
                f"The loss broadcasts shape ({n}, 1) against ({n},), which pairs every example "
                "with every other. Pass y.reshape(-1, 1), or use a loss from nn."
            )


def check_logits(node: Node) -> None:
    """Refuse probabilities where a loss takes logits."""
    source = node.inputs[0] if node.op in REPEATS else None
    while source and source.op in (INDEX, RESHAPE, TRANSPOSE):
        source = source.inputs[0]
    if source and source.op and node.op and source.op in REPEATS[node.op]:
        own = REPEATS[node.op][0].name
        raise ValueError(
            f"{node.op.name} applies the {own} itself, but the model already ends in a "
            f"{source.op.name}, so this would be a second one. Take it off the last layer "
            f"(output=None), and write te.{own}(model(X)) where you need probabilities."
        )
