"""Mistakes that matter even if the loss is low: a NaN, wrong shapes, a blocked gradient."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from ...core.node import Node
from ...tensor.tensor import Tensor
from ...tensor.values import Array
from .. import op_kinds as ops
from ..non_finite import NonFinite
from ..text import counted, listing, number
from .findings import Finding
from .network import Network

TOO_LARGE = "Lower the learning rate, and standardise the inputs."
LOG = (
    "Keep its input above 0. For the log of a probability, give the logits to log_softmax, "
    "cross_entropy or binary_cross_entropy."
)
ROOT = "Keep its input above 0, where the slope is finite: add a small number such as 1e-12."
DIVISION = "Keep the divisor away from 0: add a small number such as 1e-12."
CURES = {
    op: cure
    for names, cure in {
        "log log2 log10 log1p": LOG,
        "sqrt cbrt": ROOT,
        "divide reciprocal remainder": DIVISION,
        "arcsin arccos arctanh": "Clip its input to just inside -1 and 1.",
        "power": "Keep the base above 0 for a fractional or negative power, and small.",
        "exp": f"Use softmax, logsumexp or sigmoid, which do not overflow. {TOO_LARGE}",
    }.items()
    for op in ops.builtins(names)
}
APPLIES = {  # what each of these ops applies to its input
    **dict.fromkeys((ops.CROSS_ENTROPY, ops.LOG_SOFTMAX, ops.SOFTMAX), ops.SOFTMAX),
    **dict.fromkeys((ops.BINARY_CROSS_ENTROPY, ops.SIGMOID), ops.SIGMOID),
}
RANGES = {ops.SIGMOID: (0, 1), ops.SOFTMAX: (0, 1), ops.TANH: (-1, 1), ops.RELU: (0, np.inf)}


def op_name(node: Node) -> str:
    """The name of the op that made `node`, for a message."""
    return node.op.name if node.op else ""


def non_finite(net: Network, first: NonFinite) -> Finding:
    """The op that made the first NaN or infinity, and the input that it made it from."""
    node, kind, edge, _ = first
    if edge is not None:
        op = edge.node
        evidence = (
            f"The first {kind} arises on the way back through {net.definition(op)}: "
            f"{net.rule(edge)} is {spoiled(net.grads[node])}"
            f"{inputs_at(net, op, net.grads[node])}."
        )
        cure = CURES.get(op.op, f"Check the rule of {op_name(op)} there. {TOO_LARGE}")
        return Finding("non-finite gradient", net.place(op), evidence, cure)
    if node.op is None:
        evidence = f"The {kind} came in with {net.names[node]}, which is {spoiled(node.value)}."
        cure = "Drop those examples, or fill in the missing values."
        if node.tracked:
            cure = f"If training made it so, start again from fresh weights. {TOO_LARGE}"
    else:
        evidence = (
            f"The first {kind} arises in the forward pass: {net.definition(node)} is "
            f"{spoiled(node.value)}{inputs_at(net, node, node.value)}."
        )
        cure = CURES.get(node.op, f"Keep its inputs small and in its domain. {TOO_LARGE}")
    return Finding("non-finite value", net.place(node), evidence, cure)


def first_bad(value: Array) -> tuple[int, ...]:
    """The index of the first NaN, or else of the first infinity."""
    bad = np.isnan(value) if np.isnan(value).any() else np.isinf(value)
    return tuple(map(int, np.unravel_index(np.argmax(bad), np.shape(value))))


def spoiled(value: Array) -> str:
    """Such as "NaN at [0, 2] (3 of 12 elements are not finite)"."""
    index = first_bad(value)
    if not index:
        return number(value)
    share = f"{np.count_nonzero(~np.isfinite(value)):,} of {value.size:,}"
    return f"{number(value[index])} at {list(index)} (not finite in {share} elements)"


def inputs_at(net: Network, node: Node, result: Array) -> str:
    """What the inputs of `node` hold at the place where `result` went wrong."""
    assert node.op is not None
    parts = []
    for source in list(dict.fromkeys(net.graph.sources(node)))[:4]:
        name, value = net.names[source], source.value
        if not value.shape:
            parts.append(f"{name} = {number(value)}")
        elif node.op.elementwise and np.shape(result) == node.value.shape:
            element = np.broadcast_to(value, node.value.shape)[first_bad(result)]
            parts.append(f"{name} = {number(element)}")
        elif value.size:
            parts.append(f"{name} runs from {number(value.min())} to {number(value.max())}")
    return f", where {' and '.join(parts)}" if parts else ""


def silent_broadcasts(net: Network) -> Iterator[Finding]:
    """A column and a vector of the same length were broadcast to all pairs."""
    graph = net.graph
    for node in graph.ops:
        shape = node.value.shape
        if len(shape) != 2 or not 1 < shape[0] == shape[1] or not node.op.elementwise:  # type: ignore[union-attr]
            continue
        n, by_shape = (
            shape[0],
            {source.value.shape: source for source in net.graph.sources(node)},
        )
        if set(by_shape) - {()} != {(n, 1), (n,)}:
            continue
        column, vector = by_shape[n, 1], by_shape[n,]
        # x[:, None] asks for all pairs, and inputs times a row of weights are a layer.
        on_purpose = adds_axis(column) or net.behind(column) is net.behind(vector)
        is_weights = vector.op is None and vector.tracked and node.op is ops.MULTIPLY
        if not on_purpose and not is_weights:
            a, b = net.names[column], net.names[vector]
            yield Finding(
                "silent broadcast",
                net.place(node),
                f"In {net.definition(node)}, {a} has shape ({n}, 1) and {b} has shape "
                f"({n},), so the result has shape {shape}: it pairs every example with "
                "every other.",
                f"Give both one shape, with {b}.reshape(-1, 1) or {a}.ravel(). "
                "The losses in nn pair them up for you.",
            )


def adds_axis(node: Node) -> bool:
    """Whether `node` was made by indexing with None."""
    index = node.constants.get("index") if node.op is ops.INDEX else ()
    return isinstance(index, tuple) and any(part is None for part in index)


def probabilities_as_logits(net: Network) -> Iterator[Finding]:
    """Probabilities were given to an op that takes logits."""
    graph = net.graph
    for node in graph.ops:
        applied = APPLIES.get(node.op)
        first = net.behind(graph.sources(node)[0]) if applied else node
        if (
            applied is None
            or first.op not in (ops.SOFTMAX, ops.SIGMOID)
            or not first.value.size
        ):
            continue
        again, twice = applied.name, first.op is applied
        if node.op is applied and not twice:
            continue  # a gate before a softmax, or the reverse, is usually on purpose
        classes = math.prod(node.values[0].shape[-1:]) if applied is ops.SOFTMAX else 2
        yield Finding(
            f"{again} applied twice" if twice else f"{op_name(first)} before {again}",
            net.place(first),
            f"{net.definition(first)} goes into {op_name(node)}, which applies {again} "
            f"itself. Its inputs lie between 0 and 1 (here {number(first.value.min())} to "
            f"{number(first.value.max())}), so no probability can rise above "
            f"{number(math.e / (math.e + classes - 1))}.",
            f"Pass the logits, {net.names[net.graph.sources(first)[0]]}: leave out the "
            f"{op_name(first)}, as with MLP(..., output=None).",
        )


def rectified_logits(net: Network) -> Iterator[Finding]:
    """The output layer has a relu, so the loss never sees a negative logit."""
    graph = net.graph
    for node in graph.ops:
        if node.op not in (ops.CROSS_ENTROPY, ops.BINARY_CROSS_ENTROPY):
            continue
        last = net.behind(net.graph.sources(node)[0])
        if last.op is ops.RELU and (z := net.graph.sources(last)[0]) in net.layer_of:
            yield Finding(
                f"relu before {'softmax' if node.op is ops.CROSS_ENTROPY else 'sigmoid'}",
                net.place(last),
                f"{net.definition(last)} goes into {op_name(node)}, so no logit can fall "
                "below 0, and those that would get no gradient.",
                f"Pass the logits, {net.names[z]}: the last layer needs no activation.",
            )


def unreachable_targets(net: Network) -> Iterator[Finding]:
    """Targets outside the range of the output's activation, such as -1 for a sigmoid."""
    if net.fit is None or net.fit.node.op not in (ops.MSE, ops.SQUARED_ERROR, ops.SUBTRACT):
        return
    output, targets = net.behind(net.fit.predictions), net.fit.targets.value
    low, high = RANGES.get(output.op, (-np.inf, np.inf))
    outside = np.mean((targets < low - 0.1) | (targets > high + 0.1))  # a little may be noise
    if outside >= 0.05:
        yield Finding(
            "unreachable targets",
            net.place(output),
            f"{net.definition(output)} lies between {low} and {high}, but the targets run from "
            f"{number(targets.min())} to {number(targets.max())}: {outside:.0%} lie outside.",
            f"Rescale the targets to that range, or leave out the {op_name(output)}.",
        )


def missing_activations(net: Network) -> Iterator[Finding]:
    """One dense layer feeds the next directly, and one matrix could do the work of both."""
    for second in net.layers:
        first = net.layer_of.get(second.x)
        if first is None or first.weight is second.weight or len(net.graph.users[first.z]) > 1:
            continue
        if first.axis != second.axis or first.weight.value.ndim > 2:
            continue  # two convolutions cover more pixels than one
        (width, n_in), n_out = first.rows.shape, len(second.rows)
        if width >= min(n_in, n_out):  # a bottleneck lowers the rank, and may be on purpose
            yield Finding(
                "missing activation",
                net.place(first.z),
                f"It goes straight into {net.definition(second.z)}. A linear map of a "
                f"linear map is linear, so the two can learn no more than one {n_in} × {n_out} "
                "matrix can.",
                'Put an activation between them, as in nn.Linear(..., "relu").',
            )


def lone_softmaxes(net: Network) -> Iterator[Finding]:
    """A softmax over a single output, which is 1 whatever the weights."""
    for node in net.activations(ops.SOFTMAX):
        layer = net.layer_of.get(net.graph.sources(node)[0])
        if layer and not layer.is_hidden and len(layer.rows) == 1 and np.all(node.value == 1):
            yield Finding(
                "blocked gradient",
                net.place(node),
                f"{net.definition(node)} is the softmax of a single output, which is "
                "always 1. So no gradient passes through it.",
                "Use a sigmoid for one output, or give each class an output of its own.",
            )


def blocked_gradients(net: Network) -> Iterator[Finding]:
    """A step function, whose slope is zero, is all that links some parameters to the loss."""
    graph, grads = net.graph, net.grads
    steps = [n for n in graph.ops if n.op in ops.STEP_FUNCTIONS and np.any(grads.get(n, 0))]
    if not steps:
        return
    blocked: dict[Node, Node] = {}  # a node without gradient -> a parameter behind it
    for node in graph.nodes:
        if node in grads and not np.any(grads[node]):
            behind = (
                blocked[source] for source in net.graph.sources(node) if source in blocked
            )
            if parameter := node if node.op is None else next(behind, None):
                blocked[node] = parameter
    for node in steps:
        if parameter := blocked.get(net.graph.sources(node)[0]):
            yield Finding(
                "blocked gradient",
                net.place(node),
                f"{net.definition(node)} is a step function, whose slope is 0. So the "
                f"gradient of {net.names[parameter]} is exactly 0, and it never changes.",
                "Train with a smooth function in its place, such as tanh or sigmoid.",
            )


def unreached(net: Network, parameters: Iterable[tuple[str, Tensor]]) -> Iterator[Finding]:
    """Parameters of the model that the loss was not computed from."""
    # After an optimizer's step a parameter points to a new node, but keeps its Total.
    reached = {leaf.total for leaf in net.graph.leaves if leaf in net.grads}
    trained = [(path, p) for path, p in parameters if p.requires_grad]
    missed = [(path, p) for path, p in trained if p.node.total not in reached]
    if missed:
        names = [
            f"{p.name} ({path})" if p.name and p.name != path else path for path, p in missed
        ]
        size, whole = (sum(p.size for _, p in group) for group in (missed, trained))
        yield Finding(
            "unreached parameters",
            listing(names),
            f"The loss does not depend on {size:,} of the model's "
            f"{counted(whole, 'parameter')}, so they get no gradient and never change.",
            "Use them in forward(), and look for a .detach(), .numpy(), .data or no_grad() "
            "between them and the loss.",
        )
