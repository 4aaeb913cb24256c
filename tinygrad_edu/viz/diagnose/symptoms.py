"""Findings about the numbers in a network's layers. Healthy ones are far from the limits."""

import math
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from ...core.sweep import is_finite
from .. import op_kinds as ops
from ..text import counted, number, rms, span
from .network import Finding, Layer, Network

SMALLEST_INPUT, LARGEST_INPUT = 1e-3, 30  # the rms of the largest feature
FLAT_SLOPE, SATURATED_SHARE = 0.02, 0.6  # the slope is relative to its peak
DEAD_SHARE, DEAD_BY_BIAS_SHARE = 0.8, 0.4
VANISHING, EXPLODING = 1e-4, 1e3  # a layer's gradient, relative to the last layer's
SHRINKING, SHRUNK = 0.5, 0.02  # it also vanishes if most layers halve it, down to this
BLOWN_UP, BLOWN_UP_CLASSIFIER, BLOWN_UP_OTHER = 1e3, 50, 1e12  # see `blown_up_loss`


def identical_neurons(net: Network) -> Iterator[Finding]:
    """Hidden neurons with the same weights. Output neurons differ by their targets."""
    for layer in {
        layer.weight: layer for layer in net.layers if layer.z in net.hidden
    }.values():
        rows = layer.rows
        if layer.bias is not None:
            rows = np.column_stack([rows, layer.bias.value.ravel()])
        sizes = np.abs(rows).max(1, initial=0)
        rows = rows[sizes >= 1e-12 * sizes.max()]  # weight decay takes unused neurons to 0
        # Single precision hides the rounding errors of training, and + 0.0 turns -0.0 into 0.0.
        distinct = len({row.tobytes() for row in rows.astype(np.float32) + 0.0})
        by_chance = len(rows) // 10 if layer.rows.shape[1] == 1 else 0
        if len(rows) - distinct > by_chance and is_finite(rows):
            values = np.unique(layer.rows)
            alike = f" Every weight is {number(values[0])}." if len(values) == 1 else ""
            yield Finding(
                "identical neurons",
                net.place(layer.weight),
                f"{len(rows):,} of its neurons have only {counted(distinct, 'distinct set')} "
                f"of weights.{alike} Equal neurons compute the same thing, and stay equal "
                "for as long as they get the same gradient.",
                "Start from random weights, as nn.Linear does.",
            )


def inputs_off_scale(net: Network) -> Iterator[Finding]:
    """Data that is far larger or smaller than the starting weights were chosen for."""
    for x, layer in {layer.x: layer for layer in net.layers}.items():
        if x.op is not None or not x.value.size:
            continue
        features = np.moveaxis(x.value, layer.axis if x.value.ndim > 1 else 0, 0)
        squares = np.square(features, dtype=np.float64)
        sizes = np.sqrt(squares.mean(tuple(range(1, features.ndim))))
        worst = int(np.argmax(sizes))
        too_small = 0 < sizes[worst] < SMALLEST_INPUT and not x.tracked  # else it may grow
        if too_small or (sizes[worst] > LARGEST_INPUT and is_finite(x.value)):
            yield Finding(
                "inputs off scale",
                net.names[x],
                f"Its largest feature, number {worst}, {span(features[worst])}. Starting "
                "weights and learning rates are made for a scale of about 1.",
                "Standardise the inputs, (X - X.mean(0)) / X.std(0), or divide pixels by 255.",
            )


def blown_up_loss(net: Network) -> Iterator[Finding]:
    """A finite loss that is far above that of an untrained model."""
    fit, loss, limit = net.fit, net.root.value.max(initial=0), BLOWN_UP_OTHER
    evidence = f"The loss is {number(loss)}."
    if fit is not None:
        # An untrained model answers about 0 ± 1, however small or far from 0 the targets are.
        untrained = max(rms(fit.targets.value) ** 2, 1)
        loss, limit = fit.loss, BLOWN_UP * untrained if fit.is_squared else BLOWN_UP_CLASSIFIER
        evidence += f" The prediction {span(fit.predictions.value)}."
    if loss > limit:
        yield Finding(
            "loss blown up",
            net.place(net.root),
            evidence,
            "Start again from new weights, with a learning rate ten times lower. If the loss "
            "starts this high, standardise the inputs and use smaller weights.",
        )


def dead_relus(net: Network) -> Iterator[Finding]:
    """ReLUs that output 0 for every example, if there are too many for a healthy layer."""
    for node in net.activations(ops.RELU, ops.MAXIMUM):
        if node.op is ops.MAXIMUM and not any(np.array_equal(v, 0) for v in node.values):
            continue
        z = net.sources(node)[0]
        layer, values = net.layer_of.get(z), net.by_neuron(z)
        if layer is not None and not np.any(layer.x.value):
            continue  # its input is all zeros
        examples, units = values.shape
        dead = np.count_nonzero(values.max(0) <= 0)
        # On similar examples each healthy unit is off with a chance of up to a half.
        beyond_chance = dead >= max(DEAD_SHARE * units, units / 2 + 2 * math.sqrt(units))
        all_dead = dead == units and examples >= 4
        if beyond_chance or all_dead or share_out_of_reach(layer) >= DEAD_BY_BIAS_SHARE:
            yield Finding(
                "dead ReLUs",
                net.place(node),
                f"{dead:,} of {counted(units, 'unit')} output 0 for the whole batch (the mean "
                f"of {net.names[z]} is {number(values.mean())}), so no gradient passes "
                "through them.",
                "Start again with a lower learning rate, biases of 0 and standardised inputs; "
                "or use leaky_relu, or a wider layer.",
            )


def share_out_of_reach(layer: Layer | None) -> float:
    """The share of neurons whose bias keeps them off even for inputs twice as large."""
    if layer is None or layer.bias is None:
        return 0
    reach = 2 * np.abs(layer.rows).sum(1) * np.abs(layer.x.value).max()
    return float(np.mean(layer.bias.value.ravel() < -reach))


def saturated_units(net: Network) -> Iterator[Finding]:
    """Sigmoids and tanhs that are in the flat parts of their curves."""
    for node in net.activations(ops.TANH, ops.SIGMOID):
        z, edge = net.sources(node)[0], net.inputs[node][0]
        peak = edge.apply(1.0, edge.op(np.float64(0)), 0.0)
        share = np.mean(edge.apply(1.0) < FLAT_SLOPE * peak)
        if share >= SATURATED_SHARE:
            yield Finding(
                "saturated units",
                net.place(node),
                f"{share:.0%} of its values lie where {edge.op.name} is flat, with under "
                f"{FLAT_SLOPE:.0%} of its greatest slope (the rms of {net.names[z]} is "
                f"{number(rms(z.value))}), so hardly any gradient passes.",
                "Standardise the inputs, use smaller weights, or lower the learning rate.",
            )


def uneven_gradients(net: Network) -> Iterator[Finding]:
    """Gradients that shrink or grow by orders of magnitude on their way through the layers."""
    stages = net.stages()
    norm_at = lambda z: rms(net.grads[z]) * math.sqrt(z.value.size)
    norms = [math.hypot(*map(norm_at, stage)) for stage in stages]
    sizes = [(norm, i) for i, norm in enumerate(norms) if 0 < norm < math.inf]
    if len(sizes) < 2:
        return
    last, end = sizes[-1]
    factors = [a / b for (a, _), (b, _) in pairwise(sizes)]
    is_steady = len(factors) >= 4 and np.median(factors) < SHRINKING
    if min(sizes)[0] < (SHRUNK if is_steady else VANISHING) * last:
        kind, (norm, start) = "vanishing gradients", min(sizes)
        cure = "Use relu or tanh and not sigmoid, fewer layers, BatchNorm or skip connections."
    elif max(sizes)[0] > EXPLODING * last:
        kind, (norm, start) = "exploding gradients", max(sizes)
        cure = "Use the starting weights of nn.Linear, a lower learning rate, or BatchNorm."
    else:
        return
    z, top = stages[start][0], stages[end][0]
    layers = max(abs(end - start), 1)
    factor = (norm / last) ** (1 / layers)
    yield Finding(
        kind,
        net.place(z),
        f"The norm of the gradient goes from {number(last)} at {net.place(top)} to "
        f"{number(norm)} at {net.place(z)}: a factor of {number(factor)} "
        f"per layer, over {counted(layers, 'layer')}.",
        cure,
    )
