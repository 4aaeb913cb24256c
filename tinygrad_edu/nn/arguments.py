"""Checks on arguments, so that a value in the wrong position is refused and never misread."""

from typing import Any

import numpy as np

from ..tensor.errors import check_count, describe
from ..tensor.tensor import Tensor


def check_sizes(owner: str, least: int = 1, **sizes: Any) -> None:
    """Refuse a size that is not a whole number from `least` up."""
    for name, size in sizes.items():
        check_count(f"{owner}: {name}", size, least)


def check_flags(owner: str, **flags: Any) -> None:
    """Refuse a switch that is neither True nor False."""
    for name, flag in flags.items():
        if not isinstance(flag, bool | np.bool_):
            raise TypeError(f"{owner}: {name} must be True or False, not {flag!r}.")


def as_generator(seed: Any) -> np.random.Generator:
    """The source of random numbers that `seed` stands for."""
    if isinstance(seed, bool | np.bool_ | float | str | type):
        raise TypeError(f"seed is an int or a Generator, not {seed!r}. Pass options by name.")
    return np.random.default_rng(seed)


def as_input(x: Any, dtype: Any = None, name: str = "x") -> Tensor:
    """Let data enter a network: as a named tensor, in the network's precision."""
    if isinstance(x, Tensor):
        whole = dtype is not None and x.node.value.dtype.kind != "f"
        return Tensor(x, name=x.name, dtype=dtype) if whole else x
    if type(x) is tuple and any(isinstance(part, Tensor) and part.ndim > 1 for part in x):
        raise TypeError(
            "Expected one tensor, but got a tuple. A recurrent layer returns two things: write "
            "outputs, state = layer(x), or in a Sequential add `lambda result: result[0]`."
        )
    return Tensor(x, name=name, dtype=dtype)


def wrong_shape(layer: Any, wanted: str, x: Tensor, cure: str = "") -> ValueError:
    """The error for an input that does not have the shape `wanted`."""
    return ValueError(f"{layer.describe()} takes {wanted}, but got {describe(x.node)}. {cure}")


def values(t: Any) -> Any:
    """The numbers in a tensor or an array."""
    return t.node.value if isinstance(t, Tensor) else t
