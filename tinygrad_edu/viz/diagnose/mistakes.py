"""Mistakes that matter even if the loss is low: a NaN, wrong shapes, a blocked gradient."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from ...core.node import Node
from ...tensor.tensor import Tensor
from .. import op_kinds as ops
from ..text import counted, listing, number, span
from .network import Finding, Network

TOO_LARGE = "Lower the learning rate, and standardise the inputs."
CURES = {
    op: cure
    for names, cure in {
        "log log2 log10 log1p": "Keep its input above 0. For the log of a probability, give "
        "the logits to log_softmax, cross_entropy or binary_cross_entropy.",
        "sqrt cbrt": "Keep its input above 0: add a small number such as 1e-12.",
        "divide reciprocal": "Keep the divisor away from 0: add a small number such as 1e-12.",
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


def non_finite(net: Network) -> Iterator[Finding]:
    """The op that made the first NaN or infinity, and the inputs that it made it from."""
    if net.non_finite is None:
        return
    node, kind, edge, _ = net.non_finite
    value, node = (net.grads[node], edge.node) if edge else (node.value, node)
    bad = np.isnan(value) if kind == "NaN" else np.isinf(value)
    index = tuple(map(int, np.unravel_index(np.argmax(bad), np.shape(value))))
    what = f"is {number(value[index])}"
    if index:
        what += f" at {list(index)} ({kind} in {bad.sum():,} of {bad.size:,} elements)"
    inputs = []
    for source in [s for s in dict.fromkeys(net.sources(node)) if s.value.size][:4]:
        name, x = net.names[source], source.value
        if node.op and node.op.elementwise and np.shape(value) == node.value.shape:
            x = np.broadcast_to(x, node.value.shape)[index]
        inputs.append(f"{name} {span(x)}" if x.shape else f"{name} = {number(x)}")
    what += f", where {' and '.join(inputs)}." if inputs else "."
    evidence = f"The first {kind} arises in the forward pass: {net.definition(node)} {what}"
    cure = CURES.get(node.op, f"Keep its inputs small and in its domain. {TOO_LARGE}")
    if edge:
        evidence = f"The first {kind} arises going back through {net.definition(node)}: "
        evidence += f"{net.rule(edge)} {what}"
    elif node.op is None:
        evidence = f"The {kind} came in with {net.names[node]}, which {what}"
        cure = "Drop those examples, or fill in the missing values."
        if node.tracked:
            cure = f"If training made it so, start again from new random weights. {TOO_LARGE}"
    yield Finding(
        f"non-finite {'gradient' if edge else 'value'}", net.place(node), evidence, cure
    )


def silent_broadcasts(net: Network) -> Iterator[Finding]:
    """A column and a vector of the same length were broadcast to all pairs."""
    for node in net.ops:
        by_shape = {source.value.shape: source for source in net.sources(node)}
        n = len(node.value) if node.value.ndim == 2 else 0
        if (
            n < 2
            or set(by_shape) - {()} != {(n, 1), (n,)}
            or not net.inputs[node][0].op.elementwise
        ):
            continue
        column, vector = by_shape[n, 1], by_shape[n,]
        # x[:, None] asks for all pairs, and inputs times a row of weights are a layer.
        index = column.constants["index"] if column.op is ops.INDEX else ()
        adds_axis = isinstance(index, tuple) and any(part is None for part in index)
        is_weights = vector.op is None and vector.tracked and node.op is ops.MULTIPLY
        if not adds_axis and not is_weights and net.behind(column) is not net.behind(vector):
            a, b = net.names[column], net.names[vector]
            yield Finding(
                "silent broadcast",
                net.place(node),
                f"In {net.definition(node)}, {a} has shape ({n}, 1) and {b} has shape ({n},), "
                f"so the result has shape ({n}, {n}): it pairs every example with every other.",
                f"Give both one shape, with {b}.reshape(-1, 1) or {a}.ravel(). "
                "The losses in nn pair them up for you.",
            )


def activated_logits(net: Network) -> Iterator[Finding]:
    """The output of an activation was given to an op that takes logits."""
    for edge in (net.inputs[node][0] for node in net.ops if node.op in APPLIES):
        again, output = APPLIES[edge.op], net.behind(edge.source)
        if output.op is None or not output.value.size:
            continue
        z, name = net.sources(output)[0], output.op.name
        # A gate before a softmax, or the reverse, is usually on purpose.
        if output.op is again or (
            output.op in (ops.SOFTMAX, ops.SIGMOID) and edge.op is not again
        ):
            classes = math.prod(edge.source.value.shape[-1:]) if again is ops.SOFTMAX else 2
            effect = f"no probability can rise above {number(math.e / (math.e + classes - 1))}"
        elif output.op is ops.RELU and edge.op in ops.LOSSES and z in net.layer_of:
            effect = "the logits that should be negative get no gradient"
        else:
            continue
        yield Finding(
            f"{name} applied twice" if output.op is again else f"{name} before {again.name}",
            net.place(output),
            f"{net.definition(output)} goes into {edge.op.name}, which applies {again.name} "
            f"itself. Its input {span(output.value)}, and {effect}.",
            f"Pass the logits, {net.names[z]}: leave out the {name}, as MLP does by default.",
        )


def unreachable_targets(net: Network) -> Iterator[Finding]:
    """Targets outside the range of the output's activation, such as -1 for a sigmoid."""
    if net.fit is None or not net.fit.is_squared:
        return
    output, targets = net.behind(net.fit.predictions), net.fit.targets.value
    low, high = RANGES.get(output.op, (-np.inf, np.inf))
    outside = np.mean((targets < low - 0.1) | (targets > high + 0.1))  # a little may be noise
    if outside >= 0.05:
        yield Finding(
            "unreachable targets",
            net.place(output),
            f"{net.definition(output)} lies between {low} and {high}, but the target "
            f"{span(targets)}: {outside:.0%} of its values lie outside.",
            "Rescale the targets to that range, or leave out the last activation.",
        )


def missing_activations(net: Network) -> Iterator[Finding]:
    """One dense layer feeds the next directly, and one matrix could do the work of both."""
    for second in net.layers:
        first = net.layer_of.get(second.x)
        if first is None or first.weight is second.weight or len(net.users[first.z]) > 1:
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


def blocked_gradients(net: Network) -> Iterator[Finding]:
    """An op with a slope of 0 is all that links some parameters to the loss."""
    for node in net.activations(ops.SOFTMAX):
        layer = net.layer_of.get(net.sources(node)[0])
        if (
            layer
            and node not in net.hidden
            and len(layer.rows) == 1
            and np.all(node.value == 1)
        ):
            evidence = (
                f"{net.definition(node)} is the softmax of one output, which is always 1."
            )
            cure = "Use a sigmoid for one output, or give each class an output of its own."
            yield Finding("blocked gradient", net.place(node), evidence, cure)
    blocked: dict[Node, Node] = {}  # a node without gradient -> a parameter behind it
    for node in filter(net.grads.__contains__, net.nodes):
        parameter = (
            next(filter(None, map(blocked.get, net.sources(node))), None) if node.op else node
        )
        if parameter and not np.any(net.grads[node]):
            blocked[node] = parameter
        elif parameter and node.op in ops.STEP_FUNCTIONS:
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
    reached = {leaf.total for leaf in net.leaves if leaf in net.grads}
    trained = [(path, p) for path, p in parameters if p.requires_grad]
    if missed := [(path, p) for path, p in trained if p.node.total not in reached]:
        names = [f"{p.name} ({at})" if p.name not in (None, at) else at for at, p in missed]
        size, whole = (sum(p.size for _, p in group) for group in (missed, trained))
        yield Finding(
            "unreached parameters",
            listing(names),
            f"The loss does not depend on {size:,} of the model's "
            f"{counted(whole, 'parameter')}, so they get no gradient and never change.",
            "Use them in forward(), and look for a .detach(), .numpy(), .data or no_grad() "
            "between them and the loss.",
        )
