"""Mistakes that matter even if the loss is low: a NaN, wrong shapes, a blocked gradient."""

import math

import numpy as np

from ...core.node import Node
from ...tensor.tensor import Tensor
from .. import op_kinds as ops
from ..graph import kind_of
from ..text import listing, number, span
from .network import Network

TOO_LARGE = "Lower the learning rate, and standardise the inputs."
CURES = {  # for the op that made a NaN
    **dict.fromkeys(ops.LOGS, "Keep its input above 0. For probabilities, use log_softmax."),
    ops.SQRT: "Keep its input above 0: add a small number such as 1e-12.",
    ops.DIVIDE: "Keep the divisor away from 0: add a small number such as 1e-12.",
    ops.POWER: "Keep the base small, and above 0 if the power is a fraction or negative.",
    ops.EXP: f"Use softmax, logsumexp or sigmoid, which do not overflow. {TOO_LARGE}",
}
APPLIES = {  # what each of these ops applies to its input
    **dict.fromkeys((ops.CROSS_ENTROPY, ops.LOG_SOFTMAX, ops.SOFTMAX), ops.SOFTMAX),
    **dict.fromkeys((ops.BINARY_CROSS_ENTROPY, ops.SIGMOID), ops.SIGMOID),
}
RANGES = {ops.SIGMOID: (0, 1), ops.SOFTMAX: (0, 1), ops.TANH: (-1, 1), ops.RELU: (0, np.inf)}


def non_finite(net: Network) -> None:
    """The op that made the first NaN or infinity, and the inputs that it made it from."""
    if (node := net.non_finite) is None:
        return
    edge = net.bad_edge
    value, node = (net.grads[node], edge.node) if edge else (node.value, node)
    kind = kind_of(value)
    bad = np.isnan(value) if kind == "NaN" else np.isinf(value)
    index = tuple(map(int, np.argwhere(bad)[0]))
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
    place = f"arises in the forward pass: {net.definition(node)}"
    cure = CURES.get(node.op, f"Keep its inputs in the range where it is defined. {TOO_LARGE}")
    if edge:
        place = f"arises going back through {net.definition(node)}: {net.rule(edge)}"
    elif node.op is None:
        place = f"came in with {net.names[node]}, which"
        cure = "Drop those examples, or fill in the missing values."
        if node.tracked:
            cure = f"If training made it so, start again from new random weights. {TOO_LARGE}"
    seen = f"The first {kind} {place} {what}"
    net.report(f"non-finite {'gradient' if edge else 'value'}", node, seen, cure=cure)


def silent_broadcasts(net: Network) -> None:
    """A column and a vector of the same length were broadcast to all pairs."""
    for node in (node for node in net.ops if node.op and node.op.elementwise):
        by_shape = {source.value.shape: source for source in net.sources(node)}
        n = len(node.value) if node.value.ndim == 2 else 0
        if n < 2 or set(by_shape) - {()} != {(n, 1), (n,)}:
            continue
        column, vector = by_shape[n, 1], by_shape[n,]
        # x[:, None] asks for all pairs, and inputs times a row of weights are a layer.
        index = column.constants["index"] if column.op is ops.INDEX else ()
        adds_axis = isinstance(index, tuple) and any(part is None for part in index)
        is_weights = vector.op is None and vector.tracked and node.op is ops.MULTIPLY
        if not adds_axis and not is_weights and net.behind(column) is not net.behind(vector):
            a, b = net.names[column], net.names[vector]
            shapes = f"{a} has shape ({n}, 1) and {b} has shape ({n},)"
            seen = f"In {net.definition(node)}, {shapes}, so the result has shape ({n}, {n}):"
            effect = "it pairs every example with every other."
            cure = f"Give both one shape, with {b}.reshape(-1, 1) or {a}.ravel(). "
            cure += "The losses in nn pair them up for you."
            net.report("silent broadcast", node, seen, effect, cure=cure)


def activated_logits(net: Network) -> None:
    """The output of an activation was given to an op that takes logits."""
    for source, _, _, op in (net.inputs[node][0] for node in net.ops if node.op in APPLIES):
        again, output = APPLIES[op], net.behind(source)
        if output.op is None or not output.value.size:
            continue
        z, name = net.sources(output)[0], output.op.name
        # A gate before a softmax, or the reverse, is usually on purpose.
        if output.op is again or (output.op in APPLIES.values() and op is not again):
            classes = math.prod(source.value.shape[-1:]) if again is ops.SOFTMAX else 2
            effect = f"no probability can rise above {number(math.e / (math.e + classes - 1))}"
        elif output.op is ops.RELU and op in ops.LOSSES and z in net.layer_of:
            effect = "the logits that should be negative get no gradient"
        else:
            continue
        kind = f"{name} applied twice" if output.op is again else f"{name} before {again.name}"
        seen = f"{net.definition(output)} goes into {op.name}, which applies {again.name} too."
        effect = f"Its input {span(output.value)}, and {effect}."
        cure = f"Pass the logits, {net.names[z]}: leave out the {name}, as MLP does by default."
        net.report(kind, output, seen, effect, cure=cure)


def unreachable_targets(net: Network) -> None:
    """Targets outside the range of the output's activation, such as -1 for a sigmoid."""
    if net.fit is None or not net.fit.is_squared:
        return
    output, targets = net.behind(net.fit.predictions), net.fit.targets.value
    low, high = RANGES.get(output.op, (-np.inf, np.inf))
    outside = np.mean((targets < low - 0.1) | (targets > high + 0.1))  # a little may be noise
    if outside >= 0.05:
        limits = f"{net.definition(output)} lies between {low} and {high},"
        seen = f"but the target {span(targets)}: {outside:.0%} of its values lie outside."
        cure = "Rescale the targets to that range, or leave out the last activation."
        net.report("unreachable targets", output, limits, seen, cure=cure)


def missing_activations(net: Network) -> None:
    """One dense layer feeds the next directly, and one matrix could do the work of both."""
    for second in net.layers:
        first = net.layer_of.get(second.x)
        if first is None or first.weight is second.weight or len(net.users[first.z]) > 1:
            continue
        if first.axis != second.axis or first.weight.value.ndim > 2:
            continue  # two convolutions cover more pixels than one
        (width, n_in), n_out = first.rows.shape, len(second.rows)
        if width >= min(n_in, n_out):  # a bottleneck lowers the rank, and may be on purpose
            seen = f"It goes straight into {net.definition(second.z)}. Both are linear,"
            effect = f"so the two can learn no more than one {n_in} × {n_out} matrix can."
            cure = 'Put an activation between them, as in nn.Linear(..., "relu").'
            net.report("missing activation", first.z, seen, effect, cure=cure)


def blocked_gradients(net: Network) -> None:
    """An op with a slope of 0 is all that links some parameters to the loss."""
    for node in net.activations(ops.SOFTMAX):
        if node not in net.hidden and np.all(node.value == 1):
            seen = f"{net.definition(node)} is the softmax of one output, which is always 1."
            cure = "Use a sigmoid for one output, or give each class an output of its own."
            net.report("blocked gradient", node, seen, cure=cure)
    blocked: dict[Node, Node] = {}  # a node without gradient -> a parameter behind it
    for node in filter(net.grads.__contains__, net.nodes):
        behind = [blocked[s] for s in net.sources(node) if s in blocked] if node.op else [node]
        if behind and not np.any(net.grads[node]):
            blocked[node] = behind[0]
        elif behind and node.op in ops.STEP_FUNCTIONS:
            seen = f"{net.definition(node)} is a step function, whose slope is 0."
            effect = f"So the gradient of {net.names[behind[0]]} is 0, and it never changes."
            cure = "Train with a smooth function in its place, such as tanh or sigmoid."
            net.report("blocked gradient", node, seen, effect, cure=cure)


def unreached(net: Network, parameters: list[tuple[str, Tensor]]) -> None:
    """Parameters of the model that the loss was not computed from."""
    # After an optimizer's step a parameter points to a new node, but keeps its Total.
    reached = {leaf.total for leaf in net.leaves if leaf in net.grads}
    trained = [(path, p) for path, p in parameters if p.requires_grad]
    if missed := [(path, p) for path, p in trained if p.node.total not in reached]:
        names = [f"{p.name} ({at})" if p.name not in (None, at) else at for at, p in missed]
        size, whole = (sum(p.size for _, p in group) for group in (missed, trained))
        seen = f"The loss does not depend on {size:,} of the model's {whole:,} parameters."
        cure = "Use them in forward(), with no .detach(), .data or no_grad() before the loss."
        net.report("unreached parameters", listing(names), seen, cure=cure)
