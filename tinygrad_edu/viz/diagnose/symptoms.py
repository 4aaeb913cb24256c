"""Findings about the numbers in a network's layers. Healthy ones are far from the limits."""

import math
from itertools import pairwise

import numpy as np

from ...core.sweep import is_finite
from .. import op_kinds as ops
from ..text import counted, number, rms, span
from .network import Network

SMALLEST_INPUT, LARGEST_INPUT = 1e-3, 30  # the rms of the largest feature
FLAT_SLOPE, SATURATED_SHARE = 0.02, 0.6  # the slope is relative to its peak
DEAD_SHARE, DEAD_BY_BIAS_SHARE = 0.8, 0.4
VANISHING, EXPLODING = 1e-4, 1e3  # a layer's gradient, relative to the last layer's
SHRINKING, SHRUNK = 0.5, 0.02  # it also vanishes if most layers halve it, down to this
BLOWN_UP, BLOWN_UP_CLASSIFIER, BLOWN_UP_OTHER = 1e3, 50, 1e12  # see `blown_up_loss`


def identical_neurons(net: Network) -> None:
    """Hidden neurons with the same weights. Output neurons differ by their targets."""
    hidden = {layer.weight: layer for layer in net.layers if layer.z in net.hidden}
    for weight, layer in hidden.items():
        rows = np.column_stack([layer.rows, layer.bias])
        sizes = np.abs(rows).max(1)
        rows = rows[sizes >= 1e-12 * sizes.max()]  # weight decay takes unused neurons to 0
        # Single precision hides the rounding errors of training, and + 0.0 turns -0.0 into 0.0.
        distinct = len({row.tobytes() for row in rows.astype(np.float32) + 0.0})
        by_chance = len(rows) // 10 if layer.rows.shape[1] == 1 else 0
        if len(rows) - distinct > by_chance and is_finite(rows):
            seen = f"{len(rows):,} of its neurons share {counted(distinct, 'set')} of weights."
            effect = "Equal neurons give equal outputs, and equal gradients keep them equal."
            cure = "Start from random weights, as nn.Linear does."
            net.report("identical neurons", weight, seen, effect, cure=cure)


def inputs_off_scale(net: Network) -> None:
    """Data that is far larger or smaller than the starting weights were chosen for."""
    for x, axis in {layer.x: layer.axis for layer in net.layers if not layer.x.op}.items():
        features = np.moveaxis(x.value, axis, 0)
        sizes = [rms(feature) for feature in features]
        worst = int(np.argmax(sizes))
        too_small = 0 < sizes[worst] < SMALLEST_INPUT and not x.tracked  # else it may grow
        if too_small or (sizes[worst] > LARGEST_INPUT and is_finite(x.value)):
            seen = f"Its largest feature, number {worst}, {span(features[worst])}."
            effect = "Starting weights and learning rates are made for a scale of about 1."
            cure = "Standardise them with (X - X.mean(0)) / X.std(0), or divide pixels by 255."
            net.report("inputs off scale", net.names[x], seen, effect, cure=cure)


def blown_up_loss(net: Network) -> None:
    """A finite loss that is far above that of an untrained model."""
    fit, loss, limit = net.fit, net.root.value.max(initial=0), BLOWN_UP_OTHER
    seen = f"The loss is {number(loss)}."
    if fit is not None:
        # An untrained model answers about 0 ± 1, however small or far from 0 the targets are.
        untrained = max(rms(fit.targets.value) ** 2, 1)
        loss, limit = fit.loss, BLOWN_UP * untrained if fit.is_squared else BLOWN_UP_CLASSIFIER
        seen += f" The prediction {span(fit.predictions.value)}."
    if loss > limit:
        cure = "Start again from new weights, with a learning rate ten times lower. If the "
        cure += "loss starts this high, standardise the inputs and use smaller weights."
        net.report("loss blown up", net.root, seen, cure=cure)


def dead_relus(net: Network) -> None:
    """ReLUs that output 0 for every example, if there are too many for a healthy layer."""
    for node in net.activations(ops.RELU, ops.MAXIMUM):
        z = net.sources(node)[0]
        layer = net.layer_of.get(z)
        is_relu = node.op is ops.RELU or any(np.array_equal(v, 0) for v in node.values)
        if not is_relu or (layer and not np.any(layer.x.value)):  # or its input is all zeros
            continue
        usual_axis = 1 if z.value.ndim == 4 else -1  # it runs over the neurons, or the channels
        values = np.moveaxis(np.atleast_1d(z.value), layer.axis if layer else usual_axis, -1)
        units = len(layer.rows) if layer else values.shape[-1]
        dead = np.count_nonzero(values.reshape(-1, units).max(0) <= 0)
        # On similar examples each healthy unit is off with a chance of up to a half.
        too_many = dead >= max(DEAD_SHARE * units, units / 2 + 2 * math.sqrt(units))
        if layer:  # a bias may keep its neuron off even for inputs twice as large
            reach = 2 * np.abs(layer.rows).sum(1) * np.abs(layer.x.value).max()
            too_many |= np.mean(layer.bias < -reach) >= DEAD_BY_BIAS_SHARE
        if too_many or (dead == units and values.size >= 4 * units):
            seen = f"{dead:,} of {counted(units, 'unit')} output 0 for the whole batch."
            effect = f"No gradient passes through them. Their input {span(values)}."
            cure = "Start again with a lower learning rate and biases of 0, or use leaky_relu."
            net.report("dead ReLUs", node, seen, effect, cure=cure)


def saturated_units(net: Network) -> None:
    """Sigmoids and tanhs that are in the flat parts of their curves."""
    for edge in (net.inputs[node][0] for node in net.activations(ops.TANH, ops.SIGMOID)):
        z, node, _, op = edge
        share = np.mean(edge.apply(1.0) < FLAT_SLOPE * edge.apply(1.0, op(np.float64(0)), 0.0))
        if share >= SATURATED_SHARE:
            seen = f"Its input {net.names[z]} {span(z.value)}. At {share:.0%} of these values"
            effect = f"the curve of {op.name} is flat, so almost no gradient passes."
            cure = "Standardise the inputs, use smaller weights, or lower the learning rate."
            net.report("saturated units", node, seen, effect, cure=cure)


def uneven_gradients(net: Network) -> None:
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
        cure = "Replace sigmoid with relu, or use fewer layers, BatchNorm or skip connections."
    elif max(sizes)[0] > EXPLODING * last:
        kind, (norm, start) = "exploding gradients", max(sizes)
        cure = "Use the starting weights of nn.Linear, a lower learning rate, or BatchNorm."
    else:
        return
    z, top, n = stages[start][0], stages[end][0], end - start
    ends = f"{number(last)} at {net.names[top]} to {number(norm)} at {net.names[z]}"
    rate = f"That is a factor of {number((norm / last) ** (1 / n))} for each layer."
    net.report(kind, z, f"The norm of the gradient goes from {ends}.", rate, cure=cure)
