"""The first ops. Each rule is the upstream gradient `g` times the local derivative."""

import math
import operator
from contextvars import ContextVar
from functools import lru_cache
from typing import Any

import numpy as np

from .op import Array, Op, Rule

NUMBERS = frozenset({float, int, bool, np.float64, np.float32, np.int64, np.bool_})
PLAIN = NUMBERS | {np.ndarray}
POSITIVE = (0.0, np.inf)

# True on the way back from a result that is not finite: then no zero may hide a NaN gradient.
overflowed = ContextVar("overflowed", default=False)


def times(a: Array, b: Array) -> Array:
    """Multiply, taking zero times anything to be zero, even infinity or NaN.

    Rules write `times(g, local derivative)`. Then a value that had no effect on the result
    (g is 0) sends back no NaN, and a slope of 0 blocks an infinite gradient.
    """
    if type(a) in PLAIN and type(b) in PLAIN and not has_nan(product := a * b):
        return product
    product = TIMES(a, b)
    return np.where(np.isnan(a), np.nan, product) if overflowed.get() else product


def plain_times(a: Array, b: Array) -> Array:
    product = a * b
    return np.where((a == 0) | (b == 0), 0, product) if has_nan(product) else product


def plain_quotient(a: Array, b: Array) -> Array:
    """`times(a, 1 / b)`, but without the overflow of 1 / b for a tiny b."""
    result = a / b
    if not has_nan(result):
        return result
    return np.where((a == 0) | (np.isinf(b) & ~np.isnan(a)), 0, result)


def has_nan(x: Array) -> Any:
    if type(x) is np.ndarray:  # argmax stops at a NaN, and is quicker than isnan
        x = x.ravel("K")
        x = x.item(x.argmax()) if x.size else 0
    return x != x


def conform(g: Array, value: Array) -> Array:
    """Give what a rule returned the shape and dtype of its input `value`."""
    if type(g) is type(value) is np.float64:  # the usual case in a graph of scalars
        return g
    if g.shape != value.shape:
        # Broadcasting copied the input, and each copy sends a gradient back: add them up.
        g = SUM.forward(g, broadcast_axes(value.shape, g.shape), keepdims=False)
        g = g.reshape(value.shape) if g.shape != value.shape else g
    return g if g.dtype == value.dtype else g.astype(value.dtype)


@lru_cache(1024)
def broadcast_axes(small: tuple[int, ...], large: tuple[int, ...]) -> tuple[int, ...]:
    padded = (None,) * (len(large) - len(small)) + small
    return tuple(axis for axis, size in enumerate(padded) if size != large[axis])


def base_rule(g: Array, out: Array, x: Array, p: Array) -> Array:
    """The slope of x ** p in x is p * x ** (p - 1)."""
    if type(p) is int and p == 2:
        return times(g, 2 * x)
    return times(g, times(p, POWER(x, widened(p, out) - 1)))


def power_rule(g: Array, out: Array, x: Array, p: Array) -> Array:
    """The slope of x ** p in p is x ** p * log(x). For 0 ** 0, where it jumps, it is 0."""
    return times(g, times(np.where((x == 0) & (p == 0), 0, out), np.log(widened(x, out))))


def widened(x: Array, out: Array) -> Array:
    """`x` in the precision of `out`, so that a rule rounds no more than the forward pass."""
    return x.astype(out.dtype) if getattr(x, "dtype", out.dtype) != out.dtype else x


def left_rule(g: Array, out: Array, a: Array, b: Array, *bias: Array) -> Array:
    """For out = a @ b: da = g @ b.T, also for vectors and for stacks of matrices."""
    if b.ndim == 1:
        return times(g if a.ndim == 1 else g[..., None], b)
    if b.ndim == 2:
        return MATMUL.forward(g, b.T)
    return (g[..., None, :] if a.ndim == 1 else g) @ b.mT


def right_rule(g: Array, out: Array, a: Array, b: Array, *bias: Array) -> Array:
    """For out = a @ b: db = a.T @ g."""
    if a.ndim == 1:
        return times(g, a) if b.ndim == 1 else times(a[:, None], g[..., None, :])
    if b.ndim > 2:
        return a.mT @ g
    if a.ndim > 2:  # the whole stack shares one b, so treat it as one tall matrix
        rows = math.prod(a.shape[:-1])
        a, g = a.reshape(rows, a.shape[-1]), g.reshape(rows, *b.shape[1:])
    return MATMUL.forward(a.T, g)


def keep_axes(reduced: Array, x: Array, axis: Any) -> Array:
    """Put the reduced axes back with length 1, so that the result broadcasts against `x`."""
    if reduced.ndim in (0, x.ndim):
        return reduced
    axes = np.lib.array_utils.normalize_axis_tuple(axis, x.ndim)
    return reduced.reshape([1 if i in axes else size for i, size in enumerate(x.shape)])


def sum_rule(g: Array, out: Array, x: Array, axis: Any, keepdims: bool) -> Array:
    """Each element gets the gradient of the sum that it went into."""
    return np.broadcast_to(keep_axes(g, x, axis), x.shape)


def unary(name: str, forward: Any, rule: Rule, **facts: Any) -> Op:
    return Op(name, forward, rule, elementwise=True, **facts)


def infix(name: str, symbol: str, forward: Any, *rules: Any, **facts: Any) -> Op:
    return Op(name, forward, *rules, formula=f"{{0}} {symbol} {{1}}", elementwise=True, **facts)


ADD = infix("add", "+", operator.add, lambda g, out, a, b: g, lambda g, out, a, b: g)
SUBTRACT = infix("subtract", "-", operator.sub, lambda g, out, a, b: g, lambda g, out, a, b: -g)
MULTIPLY = infix(
    "multiply",
    "*",
    operator.mul,
    lambda g, out, a, b: times(g, b),
    lambda g, out, a, b: times(g, a),
)
DIVIDE = infix(
    "divide",
    "/",
    operator.truediv,
    lambda g, out, a, b: QUOTIENT(g, b),
    lambda g, out, a, b: -QUOTIENT(conform(times(g, out), b), b),
)
POWER: Op = infix("power", "**", operator.pow, base_rule, power_rule, domain=[POSITIVE, None])
NEGATIVE = unary("negative", operator.neg, lambda g, out, x: -g, formula="-{0}")
EXP = unary("exp", np.exp, lambda g, out, x: times(g, out))
LOG = unary("log", np.log, lambda g, out, x: QUOTIENT(g, x), domain=POSITIVE)
TANH = unary("tanh", np.tanh, lambda g, out, x: times(g, 1 - out**2))
RELU = unary("relu", lambda x: np.maximum(x, 0), lambda g, out, x: times(g, x > 0))
MATMUL: Op = Op("matmul", operator.matmul, left_rule, right_rule, formula="{0} @ {1}")
SUM = Op("sum", lambda x, axis, keepdims: x.sum(axis, keepdims=keepdims), sum_rule)

# Rules use these two, so they are ops as well: that gives the higher derivatives.
TIMES = infix("times", "*", plain_times, *MULTIPLY.rules)
QUOTIENT: Op = infix(
    "quotient", "/", plain_quotient, *DIVIDE.rules, domain=[None, (0.01, np.inf)]
)
