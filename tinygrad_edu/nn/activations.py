"""Activations by name, and the starting weights that suit each."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from ..ops.activations import leaky_relu, relu, sgn, sigmoid, softmax, softplus
from ..tensor.values import Array, Seed

Activation: TypeAlias = str | Callable[[Any], Any] | None

ACTIVATIONS: dict[str, Callable[[Any], Any] | None] = {
    "identity": None,
    "relu": relu,
    "leaky_relu": leaky_relu,
    "tanh": np.tanh,
    "sigmoid": sigmoid,
    "softplus": softplus,
    "softmax": softmax,
    "sign": sgn,
}
RENAMED = {"sgn": "sign", "<lambda>": "custom"}


def as_function(activation: Activation) -> Callable[[Any], Any] | None:
    """The function that `activation` stands for; None for the identity."""
    if activation is None or callable(activation):
        return activation
    if not isinstance(activation, str) or activation not in ACTIVATIONS:
        raise ValueError(
            f"There is no activation {activation!r}. "
            f"Pass a function, or one of: {', '.join(ACTIVATIONS)}."
        )
    return ACTIVATIONS[activation]


def name_of(function: Any) -> str:
    """What to call an activation in print."""
    name = getattr(function, "__name__", None)
    name = name or getattr(function, "name", type(function).__name__)
    return RENAMED.get(name, name)


def initial_weights(
    shape: tuple[int, ...], fan_in: int, fan_out: int, activation: Any, seed: Seed
) -> Array:
    """Random weights under which signals keep their size from layer to layer.

    A rectifier silences half its units, so He's variance 2 / fan_in makes up for that.
    Otherwise it is Xavier's, 2 / (fan_in + fan_out).
    """
    rectifies = "relu" in name_of(activation) or activation is softplus
    variance = 2 / fan_in if rectifies else 2 / (fan_in + fan_out)
    return np.random.default_rng(seed).normal(0, math.sqrt(variance), shape)
