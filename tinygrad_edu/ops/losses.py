"""The losses as single ops, for speed and stability. `nn` checks their inputs."""

import math
from functools import partial
from typing import Any

import numpy as np

from ..core.ops import times
from ..tensor.values import Array
from .activations import log_softmax, shifted_exp, sigmoid, softmax, softplus
from .registry import Builtin

loss = partial(Builtin, signature="(m,n),(m,n)")
total = partial(np.add.reduce, axis=None)  # the sum of all elements, by NumPy's shortest route


def examples(y: Array) -> int:
    """How many examples `y` holds, when its last axis runs over the outputs of each."""
    return math.prod(y.shape[:-1])


@np.errstate(invalid="ignore")  # 0 * inf, for a class that is masked out
def cross_entropy(z: Array, t: Array) -> tuple[Array, tuple[Array, Array]]:
    """The loss, and the two parts of softmax(z), which the rule needs again."""
    shifted, e, sums = shifted_exp(z, -1)
    return total(times(t, np.log(sums) - shifted)) / examples(z), (e, sums)


def logits_rule(g: Array, out: Array, z: Array, t: Array, work: Any = None) -> Array:
    p = softmax(z) if work is None else work[0] / work[1]
    return times(g / examples(z), p - t)


# One op, because the weights can be many: `(w * w).sum()` passes over them five times.
HALF_SQUARE = Builtin(
    "half_square",
    lambda w: 0.5 * (w.ravel() @ w.ravel()),
    lambda g, out, w: times(g, w),
    formula="½ ‖{0}‖²",
)
SQUARED_ERROR = loss(
    "squared_error",
    lambda y, t: total((y - t) ** 2) / (2 * examples(y)),
    lambda g, out, y, t: times(g / examples(y), y - t),
    lambda g, out, y, t: times(g / examples(y), t - y),
    formula="mean(½ ‖{0} - {1}‖²)",
)
MSE = loss(
    "mse",
    lambda y, t: total((y - t) ** 2) / y.size,
    lambda g, out, y, t: times(2 * g / y.size, y - t),
    lambda g, out, y, t: times(2 * g / y.size, t - y),
    formula="mean(({0} - {1})²)",
)

# Each row of t sums to 1: it is one-hot, or holds probabilities.
CROSS_ENTROPY = loss(
    "cross_entropy",
    lambda z, t: cross_entropy(z, t)[0],
    logits_rule,
    lambda g, out, z, t, work=None: times(g / examples(z), -log_softmax(z)),
    with_work=cross_entropy,
    prepare=lambda z, t: (z, softmax(t)),
)
BINARY_CROSS_ENTROPY = loss(
    "binary_cross_entropy",
    np.errstate(invalid="ignore")(  # 0 * inf, for an infinite logit on the right side
        lambda z, t: total(times(t, softplus(-z)) + times(1 - t, softplus(z))) / z.size
    ),
    lambda g, out, z, t: times(g / z.size, sigmoid(z) - t),
    lambda g, out, z, t: times(g / z.size, -z),
    domain=[None, (0.0, 1.0)],
)
HINGE = loss(
    "hinge",
    lambda f, d: total(np.maximum(1 - d * f, 0)) / f.size,
    lambda g, out, f, d: times(g / f.size, -d * (d * f < 1)),
    None,
    formula="mean(max(0, 1 - {1} * {0}))",
    prepare=lambda f, d: (f, np.where(d > 0, 1.0, -1.0)),
)
