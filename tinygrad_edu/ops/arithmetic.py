"""Elementwise ops. Each rule is the upstream gradient `g` times the local derivative."""

import math
import operator
from typing import Any

import numpy as np

from ..core.op import COPY, Op, has_nan, times
from ..tensor.dispatch import unwrap
from ..tensor.tensor import Tensor
from ..tensor.values import PLAIN, Array
from .registry import POSITIVE, Builtin, implements, operand, ufunc

LN2, LN10 = math.log(2), math.log(10)


def plain_quotient(g: Array, x: Array) -> Array:
    result = g / x
    if type(result) in PLAIN and not has_nan(result):
        return result
    return np.where((g == 0) | np.isinf(x), 0, result)


# times(g, 1 / x) for rules, but without the overflow of 1 / x for a tiny x.
quotient: Op = Builtin(
    "quotient",
    plain_quotient,
    lambda g, out, a, b: quotient(g, b),
    lambda g, out, a, b: -quotient(times(g, out), b),
    formula="{0} / {1}",
    elementwise=True,
    prepare=lambda a, b: (a, abs(b) + 0.01),
)


def widened(x: Array, out: Array) -> Array:
    """`x` in the precision of `out`, so that a rule rounds no more than the forward pass."""
    return x.astype(out.dtype) if getattr(x, "dtype", out.dtype) != out.dtype else x


def power_slope(x: Array, p: Array) -> Array:
    """p * x ** (p - 1). The square is so common that it skips the x ** 1."""
    return 2 * x if type(p) is int and p == 2 else times(p, x ** (p - 1))


def flat(g: Array, out: Array, *inputs: Array, **constants: Any) -> Array:
    """The rule of a staircase: its slope is zero wherever it has one."""
    return np.zeros(out.shape, out.dtype)


# Arithmetic. Python's operators are many times quicker than the ufuncs on single numbers.

add = ufunc(
    np.add,
    lambda g, out, a, b: g,
    lambda g, out, a, b: g,
    forward=operator.add,
    formula="{0} + {1}",
)
subtract = ufunc(
    np.subtract,
    lambda g, out, a, b: g,
    lambda g, out, a, b: -g,
    forward=operator.sub,
    formula="{0} - {1}",
)
multiply = ufunc(
    np.multiply,
    lambda g, out, a, b: times(g, b),
    lambda g, out, a, b: times(g, a),
    forward=operator.mul,
    formula="{0} * {1}",
)
divide = ufunc(
    np.divide,
    lambda g, out, a, b: quotient(g, b),
    lambda g, out, a, b: -quotient(times(g, out), b),
    forward=operator.truediv,
    formula="{0} / {1}",
)
power = ufunc(
    np.power,
    lambda g, out, x, p: times(g, power_slope(x, widened(p, out))),
    lambda g, out, x, p: times(g, times(out, np.log(widened(x, out)))),
    forward=operator.pow,
    formula="{0} ** {1}",
    domain=[POSITIVE, None],
)
remainder = ufunc(
    np.remainder,
    lambda g, out, a, b: g,
    lambda g, out, a, b: times(g, -(a // b)),
    formula="{0} % {1}",
)
ufunc(np.negative, lambda g, out, x: -g, forward=operator.neg, formula="-{0}")
ufunc(np.reciprocal, lambda g, out, x: times(g, -(out**2)), formula="1 / {0}")
ufunc(np.square, lambda g, out, x: times(g, 2 * x), formula="{0} ** 2")
ufunc(np.sqrt, lambda g, out, x: times(g, 0.5 / out), domain=POSITIVE)
ufunc(np.cbrt, lambda g, out, x: times(g, 1 / (3 * out**2)))
implements(np.positive, np.conjugate)(COPY)
implements(np.real)(lambda val: val)

# Exponentials and logarithms

ufunc(np.exp, lambda g, out, x: times(g, out))
ufunc(np.exp2, lambda g, out, x: times(g, LN2 * out))
ufunc(np.expm1, lambda g, out, x: times(g, np.exp(x)))
ufunc(np.log, lambda g, out, x: quotient(g, x), domain=POSITIVE)
ufunc(np.log2, lambda g, out, x: quotient(g / LN2, x), domain=POSITIVE)
ufunc(np.log10, lambda g, out, x: quotient(g / LN10, x), domain=POSITIVE)
ufunc(np.log1p, lambda g, out, x: times(g, 1 / (1 + x)), domain=(-1.0, np.inf))

# Trigonometric and hyperbolic functions

ufunc(np.sin, lambda g, out, x: times(g, np.cos(x)))
ufunc(np.cos, lambda g, out, x: times(g, -np.sin(x)))
ufunc(np.tan, lambda g, out, x: times(g, 1 + out**2))
ufunc(np.arcsin, lambda g, out, x: times(g, 1 / np.sqrt((1 - x) * (1 + x))), domain=(-1, 1))
ufunc(np.arccos, lambda g, out, x: times(g, -1 / np.sqrt((1 - x) * (1 + x))), domain=(-1, 1))
ufunc(np.arctan, lambda g, out, x: times(g, 1 / (1 + x**2)))
ufunc(np.sinh, lambda g, out, x: times(g, np.cosh(x)))
ufunc(np.cosh, lambda g, out, x: times(g, np.sinh(x)))
ufunc(np.tanh, lambda g, out, x: times(g, 1 - out**2))
ufunc(np.arcsinh, lambda g, out, x: times(g, 1 / np.hypot(x, 1)))
ufunc(np.arccosh, lambda g, out, x: times(g, 1 / np.sinh(out)), domain=(1, np.inf))
ufunc(np.arctanh, lambda g, out, x: times(g, 1 / ((1 - x) * (1 + x))), domain=(-1, 1))
implements(np.deg2rad, np.radians)(lambda x: x * (math.pi / 180))
implements(np.rad2deg, np.degrees)(lambda x: x * (180 / math.pi))


def over(x: Array, length: Array) -> Array:
    """x / length, but 0 where the length is 0: the slope that we give the tip of a cone."""
    return x / np.where(length == 0, np.inf, length)


ufunc(
    np.hypot,
    lambda g, out, a, b: times(g, over(a, out)),
    lambda g, out, a, b: times(g, over(b, out)),
)


def over_squared_length(x: Array, other: Array) -> Array:
    length = np.hypot(x, other)
    return over(over(x, length), length)


ufunc(
    np.arctan2,
    lambda g, out, y, x: times(g, over_squared_length(x, y)),
    lambda g, out, y, x: times(g, -over_squared_length(y, x)),
)

# Steps and kinks

for staircase in (np.sign, np.floor, np.ceil, np.trunc, np.rint):
    ufunc(staircase, flat)
ufunc(np.floor_divide, flat, flat, formula="{0} // {1}")
ufunc(np.heaviside, flat, lambda g, out, x, at_zero: times(g, x == 0))
rounding = Builtin("round", np.round, flat, elementwise=True, samples=[{"decimals": 1}])
implements(np.round, np.around)(lambda a, decimals=0: rounding(a, decimals=decimals))
implements(np.fix)(np.trunc)
implements(np.fabs)(
    ufunc(np.absolute, lambda g, out, x: times(g, np.sign(x)), formula="abs({0})")
)


def share(wins: Array, ties: Array, out: Array) -> Array:
    """All of the gradient for a winner, and half for each side of a tie."""
    return wins + ties * out.dtype.type(0.5)


maximum = ufunc(
    np.maximum,
    lambda g, out, a, b: times(g, share(a > b, a == b, out)),
    lambda g, out, a, b: times(g, share(b > a, a == b, out)),
)
minimum = ufunc(
    np.minimum,
    lambda g, out, a, b: times(g, share(a < b, a == b, out)),
    lambda g, out, a, b: times(g, share(b < a, a == b, out)),
)
choose = Builtin(
    "where",
    np.where,
    None,
    lambda g, out, condition, a, b: np.where(condition, g, 0),
    lambda g, out, condition, a, b: np.where(condition, 0, g),
    elementwise=True,
    prepare=lambda condition, a, b: (condition > 0, a, b),
)


@implements(np.where)
def where(condition: Any, *choices: Any) -> Array:
    if not choices:
        return np.nonzero(condition)
    return choose(unwrap(condition), *choices)


@implements(np.clip)
def clip(
    a: Any, a_min: Any = None, a_max: Any = None, min: Any = None, max: Any = None
) -> Array:
    low, high = a_min if min is None else min, a_max if max is None else max
    a = COPY(a) if low is None else maximum(a, low)
    return a if high is None else minimum(a, high)


@implements(np.nan_to_num)
def nan_to_num(x: Tensor, **replacements: Any) -> Array:
    return choose(np.isfinite(x), x, np.nan_to_num(x.numpy(), **replacements))


# Types

cast = Builtin(
    "astype",
    lambda x, dtype: x.astype(dtype),
    lambda g, out, x, dtype: g,  # the engine casts a gradient to its tensor's dtype
    elementwise=True,
    samples=[{"dtype": np.float64}],
)


@implements(np.astype)
def astype(x: Tensor, dtype: Any, copy: bool = True) -> Array:
    if not copy and x.dtype == dtype:
        return x
    whole = np.dtype(dtype).kind in "iub"  # whole numbers carry no gradient
    return cast(x.detach() if whole else x, dtype=np.dtype(dtype))


@implements(np.copy)
def copy(a: Any, order: str = "K") -> Array:
    return COPY(operand(a))
