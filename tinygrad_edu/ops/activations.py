"""Activation functions, written so that large inputs do not overflow."""

import math
from typing import Any, Never

import numpy as np

from ..core.ops import RELU, times
from ..tensor.habits import refuse_keywords
from ..tensor.values import Array
from .arithmetic import LN2, both, flat
from .reductions import one_axis_op, reduction
from .registry import elementwise, implements, operand, ufunc
from .tuning import greatest, total


def relu(x: Any) -> Array:
    """max(x, 0). Its slope at 0 is taken to be 0.

    >>> relu([-1.0, 2.0])
    array([0., 2.])
    """
    return RELU(operand(x))


LEAKY_RELU = elementwise(
    "leaky_relu",
    lambda x, slope: np.where(x > 0, x, slope * x),
    lambda g, out, x, slope: np.where(x > 0, g, times(g, slope)),
    samples=[{"slope": 0.1}],
)


def leaky_relu(x: Any, slope: float = 0.01) -> Array:
    """x where it is positive, and `slope` * x elsewhere."""
    if isinstance(slope, bool):
        raise TypeError(f"The slope of leaky_relu is a number, such as 0.01, not {slope}.")
    return LEAKY_RELU(operand(x), slope=slope)


@np.errstate(over="ignore")  # far to the left this is 1 / inf, which is rightly 0
def logistic(x: Array) -> Array:
    return 1 / (1 + np.exp(-1.0 * x))


SIGMOID = elementwise("sigmoid", logistic, lambda g, out, x: times(g, out * (1 - out)))


@implements("sigmoid")
def sigmoid(x: Any) -> Array:
    """1 / (1 + exp(-x)): a smooth step from 0 to 1."""
    return SIGMOID(operand(x))


SOFTPLUS = elementwise(
    "softplus",
    lambda x: np.maximum(x, 0) + np.log1p(np.exp(-1.0 * np.abs(x))),
    lambda g, out, x: times(g, sigmoid(x)),
)


def softplus(x: Any) -> Array:
    """log(1 + exp(x)): a smooth relu."""
    return SOFTPLUS(operand(x))


def gelu_gate(x: Array) -> Array:
    """The part of x that `gelu` lets through: nearly the normal distribution's Φ(x)."""
    return 0.5 + 0.5 * np.tanh(x * (GELU_LINEAR + GELU_CUBIC * (x * x)))


def gelu_rule(g: Array, out: Array, x: Array) -> Array:
    gate, inner_slope = gelu_gate(x), GELU_LINEAR + 3 * GELU_CUBIC * (x * x)
    return times(g, gate + times(2 * gate * (1 - gate), x * inner_slope))


GELU_LINEAR = math.sqrt(2 / math.pi)
GELU_CUBIC = 0.044715 * GELU_LINEAR
GELU = elementwise("gelu", lambda x: x * gelu_gate(x), gelu_rule)


def gelu(x: Any) -> Array:
    """½ x (1 + tanh(√(2/π) (x + 0.044715 x³))): the smooth relu that transformers use."""
    return GELU(operand(x))


SGN = elementwise("sgn", lambda x: np.sign(x) + (x == 0), flat)


def sgn(x: Any) -> Array:
    """The threshold unit's activation: -1 below zero, and +1 from zero on."""
    return SGN(operand(x))


def gap(a: Array, b: Array) -> Array:
    """a - b, where equal infinities count as a tie."""
    return np.where((a == b) & np.isinf(a), 0, a - b)


ufunc(np.logaddexp, *both(lambda g, out, a, b: times(g, sigmoid(gap(a, b)))))
implements(np.logaddexp2)(lambda a, b: np.logaddexp(a * LN2, b * LN2) / LN2)


def shifted_exp(x: Array, axis: Any) -> tuple[Array, Array, Array]:
    """Shift the largest entry to 0, where exp is safe. Return that, its exp, and the sum.

    The sum is at least exp(0) = 1, except in a row that is all -inf. The two floors make
    such a row come out as probability 0, and not as NaN.
    """
    if x.dtype.kind != "f":
        x = np.multiply(x, 1.0)
    shifted = x - greatest(x, axis, np.finfo(x.dtype).min)
    e = np.exp(shifted)
    return shifted, e, np.maximum(total(e, axis, keepdims=True), 1)


def plain_softmax(x: Array, axis: Any) -> Array:
    _, e, sums = shifted_exp(x, axis)
    return e / sums


def plain_log_softmax(x: Array, axis: Any) -> Array:
    shifted, _, sums = shifted_exp(x, axis)
    return shifted - np.log(sums)


@np.errstate(invalid="ignore")  # inf - inf, in a row whose answer is inf
def plain_logsumexp(x: Array, axis: Any, keepdims: bool) -> Array:
    top = np.max(x, axis, keepdims=True)
    out = np.where(top == np.inf, top, top + np.log(shifted_exp(x, axis)[2]))
    return out if keepdims else np.squeeze(out, axis)


SOFTMAX = one_axis_op(
    "softmax",
    plain_softmax,
    lambda g, out, x, axis: times(g - total(times(g, out), axis, keepdims=True), out),
)
LOG_SOFTMAX = one_axis_op(
    "log_softmax",
    plain_log_softmax,
    lambda g, out, x, axis: g - times(g.sum(axis, keepdims=True), np.exp(out)),
)
LOGSUMEXP = reduction("logsumexp", lambda out, x, axis: softmax(x, axis), plain_logsumexp)


def softmax(x: Any, axis: Any = -1, **others: Never) -> Array:
    """exp(x), scaled to sum to 1 along `axis`. An entry of -inf gets probability 0.

    >>> softmax([1000.0, 1000.0, -np.inf])
    array([0.5, 0.5, 0. ])
    """
    refuse_keywords("softmax", others)
    return SOFTMAX(operand(x), axis=axis)


def log_softmax(x: Any, axis: Any = -1, **others: Never) -> Array:
    """log(softmax(x)), accurate also where the probability would round to 0."""
    refuse_keywords("log_softmax", others)
    return LOG_SOFTMAX(operand(x), axis=axis)


def logsumexp(x: Any, axis: Any = None, keepdims: bool = False, **others: Never) -> Array:
    """log(sum(exp(x))) along `axis`, or over everything: a smooth maximum."""
    refuse_keywords("logsumexp", others)
    return LOGSUMEXP(operand(x), axis=axis, keepdims=keepdims)
