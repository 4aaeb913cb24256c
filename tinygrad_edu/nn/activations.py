"""Activations by name, and the starting weights that suit each."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from ..ops.activations import gelu, leaky_relu, relu, sgn, sigmoid, softmax, softplus
from ..tensor.values import Array

Function: TypeAlias = Callable[[Any], Any]
Activation: TypeAlias = str | Function | None

ACTIVATIONS: dict[str, Function | None] = {
    "identity": None,
    "relu": relu,
    "leaky_relu": leaky_relu,
    "gelu": gelu,
    "tanh": np.tanh,
    "sigmoid": sigmoid,
    "softplus": softplus,
    "softmax": softmax,
    "sign": sgn,
}
RENAMED = {"sgn": "sign", "<lambda>": "custom"}


def as_function(activation: Any) -> Function | None:
    """The function that `activation` stands for; None for the identity."""
    if isinstance(activation, str) and activation in ACTIVATIONS:
        return ACTIVATIONS[activation]
    if activation is None or (callable(activation) and not isinstance(activation, type)):
        return activation
    raise ValueError(
        f"There is no activation {activation!r}. Pass a function, a layer with its brackets, "
        f"or one of: {', '.join(ACTIVATIONS)}. Write bias=False and dtype=... by name."
    )


def name_of(function: Any) -> str:
    """What to call an activation in print."""
    name = getattr(function, "__name__", None)
    name = name or getattr(function, "name", type(function).__name__)
    return RENAMED.get(name, name)


def initial_weights(
    shape: tuple[int, ...], fans: tuple[int, int], activation: Any, rng: np.random.Generator
) -> Array:
    """Random weights under which signals keep their size from layer to layer.

    `fans` counts a neuron's inputs and the neurons that an input reaches. A rectifier such as
    relu sets half its units to 0, and He's variance 2 / fan_in makes up for that. A layer with
    no activation of its own gets it too, since relu often follows. For any other activation,
    "identity" included, the variance is Xavier's, 2 / (fan_in + fan_out).
    """
    function = as_function(activation)
    rectifies = function in (gelu, softplus) or "relu" in name_of(function)
    variance = 2 / fans[0] if rectifies or activation is None else 2 / sum(fans)
    return rng.normal(0, math.sqrt(variance), shape)
