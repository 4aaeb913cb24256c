"""What is wrong however low the loss: a NaN, a slip in the shapes, a cut in the graph."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from ...core.node import Node
from ...tensor.tensor import Tensor
from ...tensor.values import Array
from ..non_finite import NonFinite
from ..text import counted, number
from .findings import Finding
from .network import Network, op_name

TOO_LARGE = "Lower the learning rate, and standardise the inputs."
LOG = (
    "Keep its input above 0. For the log of a probability, give the logits to log_softmax, "
    "cross_entropy or binary_cross_entropy."
)
ROOT = "Keep its input above 0, where the slope is finite: add a small number such as 1e-12."
DIVISION = "Keep the divisor away from 0: add a small number such as 1e-12."
CURES = {
    **dict.fromkeys(("log", "log2", "log10", "log1p"), LOG),
    **dict.fromkeys(("sqrt", "cbrt"), ROOT),
    **dict.fromkeys(("divide", "reciprocal", "remainder"), DIVISION),
    **dict.fromkeys(("arcsin", "arccos", "arctanh"), "Clip its input to just inside -1 and 1."),
    "power": "A fractional or negative power needs a base above 0, and a large one overflows.",
    "exp": f"Use softmax, logsumexp or sigmoid, which do not overflow. {TOO_LARGE}",
}
STAIRCASES = ("sgn", "sign", "floor", "ceil", "trunc", "rint", "round", "heaviside")
SQUASHES = {  # what each of these ops applies to its input
    "cross_entropy": "softmax",
    "log_softmax": "softmax",
    "softmax": "softmax",
    "binary_cross_entropy": "sigmoid",
    "sigmoid": "sigmoid",
}


def non_finite(net: Network, origin: NonFinite) -> Finding:
    """The op that made the first NaN or infinity, and the input that it made it from."""
    graph, (node, kind, edge, _) = net.graph, origin
    if edge is not None:
        op = edge.node
        evidence = (
            f"The first {kind} arises on the way back through {graph.definition(op)}: "
            f"{graph.rule(edge, 80)} is {spoiled(net.grads[node])}"
            f"{inputs_at(net, op, net.grads[node])}."
        )
        cure = CURES.get(op_name(op), f"Check the rule of {op_name(op)} there. {TOO_LARGE}")
        return Finding("non-finite gradient", net.place(op), evidence, cure)
    if node.op is None:
        evidence = (
            f"The {kind} came in with {graph.names[node]}, which is {spoiled(node.value)}."
        )
        cure = "Drop those examples, or fill in the missing values."
        if node.tracked:
            cure = f"If training made it so, start again from fresh weights. {TOO_LARGE}"
    else:
        evidence = (
            f"The first {kind} arises in the forward pass: {graph.definition(node)} is "
            f"{spoiled(node.value)}{inputs_at(net, node, node.value)}."
        )
        cure = CURES.get(op_name(node), f"Keep its inputs small and in its domain. {TOO_LARGE}")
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
    for source in list(dict.fromkeys(net.sources(node)))[:4]:
        name, value = net.graph.names[source], source.value
        if not value.shape:
            parts.append(f"{name} = {number(value)}")
        elif node.op.elementwise and np.shape(result) == node.value.shape:
            element = np.broadcast_to(value, node.value.shape)[first_bad(result)]
            parts.append(f"{name} = {number(element)}")
        elif value.size:
            parts.append(f"{name} runs from {number(value.min())} to {number(value.max())}")
    return f", where {' and '.join(parts)}" if parts else ""


def silent_broadcasts(net: Network) -> Iterator[Finding]:
    """A column met a vector of the same length, and every example met every other."""
    graph = net.graph
    for node in graph.ops:
        shape = node.value.shape
        if len(shape) != 2 or not 1 < shape[0] == shape[1] or not node.op.elementwise:  # type: ignore[union-attr]
            continue
        n, by_shape = shape[0], {source.value.shape: source for source in net.sources(node)}
        if set(by_shape) - {()} != {(n, 1), (n,)}:
            continue
        column, vector = by_shape[n, 1], by_shape[n,]
        # x[:, None] asks for all pairs, and inputs times a row of weights are a layer.
        on_purpose = adds_axis(column) or net.behind(column) is net.behind(vector)
        is_weights = vector.op is None and vector.tracked and op_name(node) == "multiply"
        if not on_purpose and not is_weights:
            a, b = graph.names[column], graph.names[vector]
            yield Finding(
                "silent broadcast",
                net.place(node),
                f"In {graph.definition(node)}, {a} has shape ({n}, 1) and {b} has shape "
                f"({n},), so the result has shape {shape}: it pairs every example with "
                "every other.",
                f"Give both one shape, with {b}.reshape(-1, 1) or {a}.ravel(). "
                "The losses in nn pair them up for you.",
            )


def adds_axis(node: Node) -> bool:
    """Whether `node` was made by indexing with None."""
    index = node.constants.get("index") if op_name(node) == "index" else ()
    return isinstance(index, tuple) and any(part is None for part in index)


def double_squashes(net: Network) -> Iterator[Finding]:
    """Probabilities were given to an op that takes logits."""
    graph = net.graph
    for node in graph.ops:
        again = SQUASHES.get(op_name(node))
        first = net.behind(net.sources(node)[0]) if again else node
        if (
            again is None
            or op_name(first) not in ("softmax", "sigmoid")
            or not first.value.size
        ):
            continue
        if op_name(node) in ("softmax", "sigmoid") and op_name(first) != again:
            continue  # a gate into a softmax, or the reverse, is a design and not a slip
        classes = math.prod(node.values[0].shape[-1:]) if again == "softmax" else 2
        twice = op_name(first) == again
        yield Finding(
            f"{again} applied twice" if twice else f"{op_name(first)} before {again}",
            net.place(first),
            f"{graph.definition(first)} goes into {op_name(node)}, which applies {again} "
            f"itself. Its inputs lie between 0 and 1 (here {number(first.value.min())} to "
            f"{number(first.value.max())}), so no probability can rise above "
            f"{number(math.e / (math.e + classes - 1))}.",
            f"Pass the logits, {graph.names[net.sources(first)[0]]}: leave out the "
            f"{op_name(first)}, as with MLP(..., output=None).",
        )


def rectified_logits(net: Network) -> Iterator[Finding]:
    """The output layer has a relu, so the loss never sees a negative logit."""
    graph = net.graph
    for node in graph.ops:
        if op_name(node) not in ("cross_entropy", "binary_cross_entropy"):
            continue
        last = net.behind(net.sources(node)[0])
        if op_name(last) == "relu" and (z := net.sources(last)[0]) in net.layer_of:
            yield Finding(
                f"relu before {SQUASHES[op_name(node)]}",
                net.place(last),
                f"{graph.definition(last)} goes into {op_name(node)}, so no logit can fall "
                "below 0, and those that would get no gradient.",
                f"Pass the logits, {graph.names[z]}: the last layer needs no activation.",
            )


def missing_activations(net: Network) -> Iterator[Finding]:
    """One dense layer feeds the next directly, and one matrix could do the work of both."""
    for second in net.layers:
        first = net.layer_of.get(second.x)
        if first is None or first.weight is second.weight or len(net.graph.users[first.z]) > 1:
            continue
        if first.axis != second.axis or first.weight.value.ndim > 2:
            continue  # convolutions in a row see further than one does
        (width, n_in), n_out = first.rows.shape, len(second.rows)
        if width >= min(n_in, n_out):  # a bottleneck lowers the rank, and may be on purpose
            yield Finding(
                "missing activation",
                net.place(first.z),
                f"It goes straight into {net.graph.definition(second.z)}. A linear map of a "
                f"linear map is linear, so the two can learn no more than one {n_in} × {n_out} "
                "matrix can.",
                'Put an activation between them, as in nn.Linear(..., "relu").',
            )


def lone_softmaxes(net: Network) -> Iterator[Finding]:
    """A softmax over a single output, which is 1 whatever the weights."""
    for node in net.activations("softmax"):
        layer = net.layer_of.get(net.sources(node)[0])
        if layer and not layer.is_hidden and len(layer.rows) == 1 and np.all(node.value == 1):
            yield Finding(
                "blocked gradient",
                net.place(node),
                f"{net.graph.definition(node)} is the softmax of a single output, which is "
                "always 1. So no gradient passes through it.",
                "Use a sigmoid for one output, or give each class an output of its own.",
            )


def blocked_gradients(net: Network) -> Iterator[Finding]:
    """A step function, whose slope is zero, is all that links some parameters to the loss."""
    graph, grads = net.graph, net.grads
    steps = [n for n in graph.ops if op_name(n) in STAIRCASES and np.any(grads.get(n, 0))]
    if not steps:
        return
    starved: dict[Node, Node] = {}  # a node without gradient -> a parameter behind it
    for node in graph.nodes:
        if node in grads and not np.any(grads[node]):
            behind = (starved[source] for source in net.sources(node) if source in starved)
            if parameter := node if node.op is None else next(behind, None):
                starved[node] = parameter
    for node in steps:
        if parameter := starved.get(net.sources(node)[0]):
            yield Finding(
                "blocked gradient",
                net.place(node),
                f"{graph.definition(node)} is a step function, whose slope is 0. So the "
                f"gradient of {graph.names[parameter]} is exactly 0, and it never changes.",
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


def listing(names: list[str]) -> str:
    """The first few of `names`."""
    return ", ".join(names[:6]) + f" and {len(names) - 6:,} more" * (len(names) > 6)
