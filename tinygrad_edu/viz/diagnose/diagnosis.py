"""`diagnose`: why a network is not learning."""

import textwrap
from collections.abc import Mapping
from typing import Any

import numpy as np

from ...console import printable
from ...tensor.tensor import Tensor
from ..text import listing, visible
from . import mistakes, symptoms
from .network import Finding, Network


class Findings(list[Finding]):
    """A list that prints as numbered paragraphs."""

    def __repr__(self) -> str:
        indented = textwrap.TextWrapper(88, initial_indent="   ", subsequent_indent="   ").fill
        paragraphs = (
            f"{i}. {f.kind} at {f.where}\n{indented(f.evidence)}\n{indented('Cure: ' + f.cure)}"
            for i, f in enumerate(self, 1)
        )
        return printable(visible("\n".join(paragraphs))) or "No problems found."


@np.errstate(all="ignore")  # the numbers under examination may be anything
def diagnose(
    loss: Tensor, model: Any = None, *, names: Mapping[str, Any] | None = None
) -> list[Finding]:
    """Look through the graph of `loss` for the usual reasons why a network does not learn.

    Each finding has a `kind`, says `where`, gives its `evidence` and suggests a `cure`. A
    healthy network gives an empty list, which prints as a sentence.
    No `.grad` changes, and `backward()` need not have run.

    With `model` (a module, or a list of tensors), it also finds parameters that the loss
    does not depend on. `names` is as in `draw`.

    >>> from tinygrad_edu import nn
    >>> model = nn.MLP([2, 8, 3], output="softmax", seed=0)
    >>> loss = nn.cross_entropy(model(np.eye(2)), [0, 2])
    >>> [finding.kind for finding in diagnose(loss, model)]
    ['softmax applied twice']
    """
    net, parameters = Network(loss, names), named_tensors(model)
    mistakes.non_finite(net)
    if not net.root.tracked:
        seen = "The loss was computed from 0 tracked tensors, so no parameter gets a gradient."
        cure = "Use requires_grad=True, and compute it without no_grad(), .detach() or .item()."
        net.report("no graph", net.root, seen, cure=cure)
        return Findings(net.findings)
    mistakes.silent_broadcasts(net)
    mistakes.activated_logits(net)
    mistakes.unreachable_targets(net)
    mistakes.missing_activations(net)
    mistakes.unreached(net, parameters)
    mistakes.blocked_gradients(net)
    symptoms.identical_neurons(net)
    # Saturation and dead units are normal in a network that fits its data.
    has_learned = net.fit is not None and net.fit.loss < net.fit.constant / 2
    if net.non_finite or not has_learned:
        symptoms.inputs_off_scale(net)
    if not net.non_finite and not has_learned:  # statistics of NaNs mean nothing
        symptoms.blown_up_loss(net)
        symptoms.dead_relus(net)
        symptoms.saturated_units(net)
        symptoms.uneven_gradients(net)
    findings = Findings()  # one of each kind: the first, which names the other places too
    for kind in dict.fromkeys(finding.kind for finding in net.findings):
        first, *others = (finding for finding in net.findings if finding.kind == kind)
        also = f" Likewise at {listing([other.where for other in others])}." if others else ""
        findings.append(Finding(kind, first.where, first.evidence + also, first.cure))
    return findings


def named_tensors(model: Any) -> list[tuple[str, Tensor]]:
    """The parameters of a module or in a list, each with the way to reach it."""
    model = getattr(model, "network_", [] if model is None else model)  # a fitted MLP has one
    if hasattr(model, "named_parameters"):
        return list(model.named_parameters())
    tensors = list(model.parameters() if hasattr(model, "parameters") else model)
    if isinstance(model, Tensor) or not all(isinstance(tensor, Tensor) for tensor in tensors):
        raise TypeError(f"model must be a module or a list of tensors, not {type(model)}.")
    return [(f"parameter {i}", tensor) for i, tensor in enumerate(tensors)]
