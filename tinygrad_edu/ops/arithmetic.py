"""Elementwise ops. Each rule is the upstream gradient `g` times the local derivative."""

import math
from typing import Any

import numpy as np

from ..core.op import Rule
from ..core.ops import POSITIVE, POWER, QUOTIENT, times
from ..tensor.dispatch import unwrap
from ..tensor.tensor import Tensor
from ..tensor.values import Array, not_real
from .registry import OPS, elementwise, implements, operand, ufunc

LN2, LN10 = math.log(2), math.log(10)


def flat(g: Array, out: Array, *inputs: Array, **constants: Any) -> Array:
    """The rule of a staircase: its slope is zero wherever it has one."""
    return np.zeros(out.shape, out.dtype)


def both(rule: Rule) -> tuple[Rule, Rule]:
    """The two rules of an op whose inputs can change places, from the rule of the first."""
    return rule, lambda g, out, a, b: rule(g, out, b, a)


# The first ops are those of `core`. `roots` connects np.multiply and np.power.

for name in ("add", "subtract", "divide", "negative", "exp", "log", "tanh"):
    implements(getattr(np, name))(OPS[name])
POWER.rule_formulas = [None, "{g} * ({out} * log({0}))"]  # printed without the case 0 ** 0

# A new node with the same value: a place to read a gradient, or a tensor of its own to edit.
COPY = elementwise("copy", lambda x: x, lambda g, out, x: g)

MOD = ufunc(np.remainder, lambda g, *_: g, lambda g, out, a, b: times(g, -(a // b)))
MOD.formula = "{0} % {1}"
ufunc(np.reciprocal, lambda g, out, x: times(g, -(out**2)), formula="1 / {0}")
SQUARE = ufunc(np.square, lambda g, out, x: times(g, 2 * x), formula="{0} ** 2")
SQRT = ufunc(np.sqrt, lambda g, out, x: times(g, 0.5 / out), domain=POSITIVE)
ufunc(np.cbrt, lambda g, out, x: times(g, 1 / (3 * out**2)))
implements(np.positive, np.conjugate)(COPY)
implements(np.copy)(lambda a, order="K": COPY(a))
implements(np.float_power)(lambda x, p: operand(x).astype(np.float64) ** p)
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


@implements(np.sinc)
def sinc(x: Array) -> Array:
    """sin(y) / y for y = πx. Near 0 its series is used, so that the derivatives are right."""
    near = np.abs(x) < 0.06
    large, small = np.pi * np.where(near, 1, x), np.pi * np.where(near, x, 0)
    series = sum((-(small**2)) ** k / math.factorial(2 * k + 1) for k in range(6))
    return np.where(near, series, np.sin(large) / large)


def over(x: Array, length: Array) -> Array:
    """x / length, but 0 where the length is 0: the slope that we give the tip of a cone."""
    return x / np.where(length == 0, np.inf, length)


def turn(g: Array, out: Array, y: Array, x: Array) -> Array:
    """The angle of the point (x, y) grows with y by x / length²."""
    length = np.hypot(x, y)
    return times(g, over(over(x, length), length))


HYPOT = ufunc(np.hypot, *both(lambda g, out, a, b: times(g, over(a, out))))
ufunc(np.arctan2, turn, lambda g, out, y, x: -turn(g, out, x, y))

# Steps and kinks

for staircase in (np.sign, np.floor, np.ceil, np.trunc, np.rint):
    ufunc(staircase, flat)
ufunc(np.floor_divide, flat, flat, formula="{0} // {1}")
ufunc(np.heaviside, flat, lambda g, out, x, at_zero: times(g, x == 0))
rounding = elementwise("round", np.round, flat, samples=[{"decimals": 1}])
implements(np.round, np.around)(lambda a, decimals=0: rounding(a, decimals=decimals))
implements(np.fix)(np.trunc)
ABS = ufunc(np.absolute, lambda g, out, x: times(g, np.sign(x)), formula="abs({0})")
implements(np.fabs)(ABS)
ufunc(np.copysign, lambda g, out, x, sign: times(g, np.sign(x) * np.sign(out)), flat)
implements(np.divmod)(lambda a, b: (np.floor_divide(a, b), np.remainder(a, b)))
implements(np.modf)(lambda x: (x - np.trunc(1.0 * x), np.trunc(1.0 * x)))


def chosen(g: Array, out: Array, a: Array, b: Array) -> Array:
    """All of the gradient if `a` is the result, and half of it in a tie."""
    return times(g, (a == out) - (a == b) * out.dtype.type(0.5))


for extreme in (np.maximum, np.minimum, np.fmax, np.fmin):
    ufunc(extreme, *both(chosen))
choose = elementwise(
    "where",
    np.where,
    None,
    lambda g, out, condition, a, b: np.where(condition, g, 0),
    lambda g, out, condition, a, b: np.where(condition, 0, g),
    prepare=lambda condition, a, b: (condition > 0, a, b),
)


@implements(np.where)
def where(condition: Any, *choices: Any) -> Array:
    return choose(unwrap(condition), *choices) if choices else np.nonzero(condition)


@implements(np.select)
def select(condlist: Any, choicelist: Any, default: Any = 0) -> Array:
    choices = [x if np.isscalar(x) else operand(x) for x in choicelist]
    dtype = np.result_type(*choices, default)  # Python's numbers do not promote float32
    for condition, choice in list(zip(condlist, choices, strict=True))[::-1]:
        default = np.where(condition, choice, default)  # the first true condition decides
    return default.astype(dtype, copy=False)


@implements(np.clip)
def clip(a: Any, a_min: Any = None, a_max: Any = None, out: Any = None, **named: Any) -> Array:
    if out is None:
        return between(a, **{"min": a_min, "max": a_max, **named})  # each bound has two names
    out[...] = clip(a, a_min, a_max, **named)
    return out


def between(a: Any, min: Any, max: Any) -> Array:
    a = COPY(a) if min is None else np.maximum(a, min)
    return a if max is None else np.minimum(a, max)


@implements(np.nan_to_num)
def nan_to_num(x: Tensor, **replacements: Any) -> Array:
    return choose(np.isfinite(x), x, np.nan_to_num(x.numpy(), **replacements))


# Types

# The rule passes `g` on, since the engine casts a gradient to its tensor's dtype.
cast = elementwise("astype", lambda x, dtype: x.astype(dtype), lambda g, out, x, dtype: g)
cast.samples = [{"dtype": np.float64}]


@implements(np.astype)
def astype(x: Tensor, dtype: Any, copy: bool = True) -> Array:
    if (dtype := np.dtype(dtype)) == x.dtype and not copy:
        return x
    if dtype.kind not in "fiub":
        raise not_real(dtype)
    return cast(x if dtype.kind == "f" else x.detach(), dtype=dtype)  # only floats are tracked
