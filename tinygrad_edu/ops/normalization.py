"""Standardising as a single op, for `BatchNorm` and `LayerNorm`."""

from functools import partial
from typing import Any

from ..core.ops import times
from ..tensor.values import Array
from .reductions import MEAN
from .registry import Builtin

Axes = tuple[int, ...]
mean = partial(MEAN, keepdims=True)


def standardize(x: Array, axes: Axes, eps: float) -> tuple[Array, tuple[Array, Array]]:
    """(x − mean) / √(variance + eps) along `axes`, and then the mean and the variance."""
    centre = mean(x, axis=axes)
    centred = x - centre
    variance = mean(centred * centred, axis=axes)
    return centred * (variance + eps) ** -0.5, (centre, variance)


def standardize_rule(
    g: Array, out: Array, x: Array, axes: Axes, eps: float, work: Any = None
) -> Array:
    """Each x moves its own result, and all the results through the mean and the variance."""
    _, variance = work or standardize(x, axes, eps)[1]
    through_variance = times(mean(times(g, out), axis=axes), out)
    return times(g - mean(g, axis=axes) - through_variance, (variance + eps) ** -0.5)


STANDARDIZE = Builtin(
    "standardize",
    lambda x, axes, eps: standardize(x, axes, eps)[0],
    standardize_rule,
    with_work=standardize,
    formula="standardize({0})",
    rule_formulas=[
        "({g} - mean({g}) - {out} * mean({g} * {out})) / std({0}), along the axes {axes}"
    ],
    signature="(m,n)",
    samples=[{"axes": (-1,), "eps": 0.1}, {"axes": (0,), "eps": 1.0}],
)
