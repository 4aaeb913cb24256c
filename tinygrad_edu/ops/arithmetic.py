"""Elementwise ops. Each rule is the upstream gradient `g` times the local derivative."""

import math
from typing import Any

import numpy as np

from ..core.ops import (
    ADD,
    DIVIDE,
    EXP,
    LOG,
    NEGATIVE,
    POSITIVE,
    POWER,
    QUOTIENT,
    SUBTRACT,
    TANH,
    times,
)
from ..tensor.dispatch import unwrap
from ..tensor.tensor import Tensor
from ..tensor.values import Array, not_real
from .registry import Builtin, implements, operand, ufunc

LN2, LN10 = math.log(2), math.log(10)


def flat(g: Array, out: Array, *inputs: Array, **constants: Any) -> Array:
    """The rule of a staircase: its slope is zero wherever it has one."""
    return np.zeros(out.shape, out.dtype)


# The first ops are those of `core`. `roots` connects np.multiply and np.power.

for op in (ADD, SUBTRACT, DIVIDE, NEGATIVE, EXP, LOG, TANH):
    implements(getattr(np, op.name))(op)
POWER.rule_formulas = [None, "{g} * ({out} * log({0}))"]  # printed without the case 0 ** 0

# A new node with the same value: a place to read a gradient, or a tensor of its own to edit.
COPY = Builtin("copy", lambda x: x, lambda g, out, x: g, elementwise=True)

remainder = ufunc(
    np.remainder,
    lambda g, out, a, b: g,
    lambda g, out, a, b: times(g, -(a // b)),
    formula="{0} % {1}",
)
ufunc(np.reciprocal, lambda g, out, x: times(g, -(out**2)), formula="1 / {0}")
SQUARE = ufunc(np.square, lambda g, out, x: times(g, 2 * x), formula="{0} ** 2")
SQRT = ufunc(np.sqrt, lambda g, out, x: times(g, 0.5 / out), domain=POSITIVE)
ufunc(np.cbrt, lambda g, out, x: times(g, 1 / (3 * out**2)))
implements(np.positive, np.conjugate)(COPY)
implements(np.real)(lambda val: val)

# Exponentials and logarithms

ufunc(np.exp2, lambda g, out, x: times(g, LN2 * out))
ufunc(np.expm1, lambda g, out, x: times(g, np.exp(x)))
ufunc(np.log2, lambda g, out, x: QUOTIENT(g / LN2, x), domain=POSITIVE)
ufunc(np.log10, lambda g, out, x: QUOTIENT(g / LN10, x), domain=POSITIVE)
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
ufunc(np.arcsinh, lambda g, out, x: times(g, 1 / np.hypot(x, 1)))
ufunc(np.arccosh, lambda g, out, x: times(g, 1 / np.sinh(out)), domain=(1, np.inf))
ufunc(np.arctanh, lambda g, out, x: times(g, 1 / ((1 - x) * (1 + x))), domain=(-1, 1))
implements(np.deg2rad, np.radians)(lambda x: x * (math.pi / 180))
implements(np.rad2deg, np.degrees)(lambda x: x * (180 / math.pi))


def over(x: Array, length: Array) -> Array:
    """x / length, but 0 where the length is 0: the slope that we give the tip of a cone."""
    return x / np.where(length == 0, np.inf, length)


HYPOT = ufunc(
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
ABS = ufunc(np.absolute, lambda g, out, x: times(g, np.sign(x)), formula="abs({0})")
implements(np.fabs)(ABS)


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
    a: Any,
    a_min: Any = None,
    a_max: Any = None,
    out: Any = None,
    *,
    min: Any = None,
    max: Any = None,
) -> Array:
    if out is not None:
        out[...] = clip(a, a_min, a_max, min=min, max=max)
        return out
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
    dtype = np.dtype(dtype)
    if dtype.kind not in "fiub":
        raise not_real(dtype)
    return cast(x if dtype.kind == "f" else x.detach(), dtype=dtype)  # only floats are tracked


@implements(np.copy)
def copy(a: Any, order: str = "K") -> Array:
    return COPY(operand(a))
