"""`diagnose`: why a network is not learning."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ...core.sweep import backpropagate
from ...tensor.tensor import Tensor
from ..formulas import Formulas
from ..graph import Graph, root_of
from ..non_finite import find_non_finite
from ..text import listing
from . import mistakes, symptoms
from .findings import Finding, Findings
from .network import Network


def diagnose(
    loss: Tensor, model: Any = None, *, names: Mapping[str, Any] | None = None
) -> list[Finding]:
    """Look through the graph of `loss` for the usual reasons why a network does not learn.

    Each finding has a `kind`, says `where`, gives its `evidence` and suggests a `cure`. A
    healthy network gives an empty list, which prints as a sentence.
    No `.grad` changes, and `backward()` need not have run.

    With `model` (a module, or a list of tensors), it also finds parameters that the loss
    never reaches. `names` is as in `draw`.

    >>> from tinygrad_edu import nn
    >>> model = nn.MLP([2, 8, 3], output="softmax", seed=0)
    >>> loss = nn.cross_entropy(model(np.eye(2)), [0, 2])
    >>> [finding.kind for finding in diagnose(loss, model)]
    ['softmax applied twice']
    """
    root = root_of(loss, "diagnose")
    parameters = parameters_of(model)
    graph = Graph(root)
    grads = backpropagate({root: np.ones_like(root.value)}) if root.tracked else {}
    net, first = Network(Formulas(graph, names), grads), find_non_finite(graph, grads)
    with np.errstate(all="ignore"):  # the numbers under examination may be anything
        found = [] if first is None else [mistakes.non_finite(net, first)]
        if not root.tracked:
            return Findings([*found, no_graph(net)])
        found += mistakes.silent_broadcasts(net)
        found += mistakes.probabilities_as_logits(net)
        found += mistakes.rectified_logits(net)
        found += mistakes.unreachable_targets(net)
        found += mistakes.missing_activations(net)
        found += mistakes.unreached(net, parameters)
        found += mistakes.lone_softmaxes(net)
        found += mistakes.blocked_gradients(net)
        found += symptoms.identical_neurons(net)
        if first is not None:  # statistics of NaNs mean nothing, but the data may be the cause
            found += symptoms.inputs_off_scale(net)
        elif not net.has_learned():
            found += symptoms.inputs_off_scale(net)
            found += symptoms.blown_up_loss(net)
            found += symptoms.dead_relus(net)
            found += symptoms.saturated_units(net)
            found += symptoms.uneven_gradients(net)
    return merged(found)


def parameters_of(model: Any) -> list[tuple[str, Tensor]]:
    """The parameters of a module or in a list, each with the way to reach it."""
    if model is None:
        return []
    model = getattr(model, "network_", model)  # a fitted MLP estimator
    if hasattr(model, "named_parameters"):
        return list(model.named_parameters())
    tensors = model.parameters() if hasattr(model, "parameters") else model
    tensors = [tensors] if isinstance(tensors, Tensor) else tensors
    if isinstance(tensors, Iterable):
        pairs = tensors.items() if isinstance(tensors, Mapping) else enumerate(tensors)
        named = [(f"parameter {key}", tensor) for key, tensor in pairs]
        if all(isinstance(tensor, Tensor) for _, tensor in named):
            return named
    raise TypeError(f"model must be a module or a list of tensors, not {type(model).__name__}.")


def no_graph(net: Network) -> Finding:
    """The finding for a loss that no gradient can start from."""
    return Finding(
        "no graph",
        net.names[net.graph.root],
        "The loss was computed from 0 tracked tensors, so it reaches no parameter.",
        "Create the parameters with requires_grad=True, and compute the loss outside no_grad() "
        "and jit, without .detach(), .numpy() or .item().",
    )


def merged(found: list[Finding]) -> Findings:
    """One finding of each kind: the first, which names the other places too."""
    by_kind: dict[str, list[Finding]] = {}
    for finding in found:
        by_kind.setdefault(finding.kind, []).append(finding)
    findings = Findings()
    for first, *others in by_kind.values():
        also = f" Likewise at {listing([other.where for other in others])}."
        findings.append(replace(first, evidence=first.evidence + also) if others else first)
    return findings
