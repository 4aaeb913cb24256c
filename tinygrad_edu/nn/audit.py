"""Mistakes that `fit` finds in the graph of its first step. Each would train on in silence."""

from typing import Any

import numpy as np

from ..core.node import Node, history
from ..ops.activations import LOG_SOFTMAX, SIGMOID, SOFTMAX
from ..ops.indexing import INDEX
from ..ops.losses import BINARY_CROSS_ENTROPY, CROSS_ENTROPY
from ..ops.shapes import RESHAPE, TRANSPOSE
from ..optim import Optimizer
from ..tensor.errors import describe
from ..tensor.tensor import Tensor, wrap
from .layers import Layer
from .module import Module, parameters_of, walk
from .records import WEIGHTS, came_later, hidden_weight, lost_weight

# The activations whose work each of these ops would do a second time.
REPEATS = {
    CROSS_ENTROPY: (SOFTMAX,),
    LOG_SOFTMAX: (SOFTMAX,),
    BINARY_CROSS_ENTROPY: (SIGMOID, SOFTMAX),
}


def audit(
    model: Module, optimizer: Optimizer, output: Any, loss: Any, start: int, n: int
) -> list[Tensor]:
    """Check a pass over `n` examples that began at node number `start`.

    Return the leaves that get a gradient from `loss`, and that the optimizer does not hold.
    """
    if not isinstance(loss, Tensor) or loss.size != 1:
        raise ValueError(
            "fit needs a loss that returns a tensor with a single number. "
            "Use reduction='mean', or end the loss with .mean()."
        )
    outputs = [part.node for _, part in walk([output]) if isinstance(part, Tensor)]
    behind_output, behind_loss = history(*outputs), history(loss.node)
    check_weights(model, behind_output, start)
    trained = {parameter.node.total for parameter in optimizer.params}
    unused = trained - {node.total for node in behind_loss}
    # Leave out data that `forward` tracks, in order to take a derivative by it.
    new = [x for x in leaves(behind_output) if x.number > start and x.total not in WEIGHTS]
    data = {x for x in new if not x.name or n in x.value.shape}
    weights = [leaf for leaf in leaves(behind_output) if leaf not in data]
    check_leaves(model, weights, trained, unused)
    for node in behind_loss:
        check_pairing(node, n)
        check_logits(node)
    return [wrap(leaf) for leaf in leaves(behind_loss) if leaf.total not in trained]


def leaves(graph: list[Node]) -> list[Node]:
    """The nodes that add up a gradient."""
    return [node for node in graph if node.tracked and node.total is not None]


def check_weights(model: Module, graph: list[Node], start: int) -> None:
    """Refuse a weight that was computed before this pass, and so can never change."""
    paths = {tensor.node: path for path, tensor in model.parts(Tensor).items()}
    layers = model.parts(Layer).values()
    weights = {t.node for m in layers for t in (m.weight, m.bias) if isinstance(t, Tensor)}
    for node in reversed(graph):
        if node.number < start and node.total is None and (node.tracked or node in weights):
            raise lost_weight(paths.get(node) or describe(node).capitalize())


def check_leaves(model: Module, used: list[Node], trained: set[Any], unused: set[Any]) -> None:
    """Refuse a parameter behind the output that stays untrained, unless the user chose so.

    `trained` holds the totals of the optimizer's tensors; `unused` those not behind the loss.
    """
    held = {t.node.total: (path, t) for path, t in parameters_of(model).items()}
    kept = [tensor for total, (_, tensor) in held.items() if total in trained]
    for leaf in (leaf for leaf in used if leaf.total not in trained):
        if leaf.total not in held:
            raise hidden_weight(describe(leaf))
        path, parameter = held[leaf.total]
        if unused - held.keys() or came_later(model, parameter, kept):
            raise ValueError(
                f"{path} was put into the model after the optimizer was made, so it would not "
                "be trained. Make the optimizer again from model.parameters(). If it should "
                "stay fixed, set requires_grad = False on it."
            )


def check_pairing(node: Node, n: int) -> None:
    """Refuse an op that compares each prediction with every target."""
    if n > 1 and node.value.shape == (n, n):
        pairs = zip(node.inputs, node.values, strict=True)
        if {(np.shape(v), s is None) for s, v in pairs} == {((n, 1), False), ((n,), True)}:
            raise ValueError(
                f"The loss broadcasts a column of shape ({n}, 1) against an array of "
                f"shape ({n},), which pairs every example with every other. "
                "Pass y.reshape(-1, 1), or use a loss from nn."
            )


def check_logits(node: Node) -> None:
    """Refuse probabilities where a loss takes logits."""
    if node.op not in REPEATS:
        return
    source = node.inputs[0]
    while source is not None and source.op in (INDEX, RESHAPE, TRANSPOSE):
        source = source.inputs[0]
    if source is not None and source.op in REPEATS[node.op]:
        own = REPEATS[node.op][0].name
        raise ValueError(
            f"{node.op.name} applies the {own} itself, but the model already ends in a "
            f"{source.op.name}, so this would be a second one. Take it off the last layer "
            f"(output=None), and write te.{own}(model(X)) where you need probabilities."
        )
