"""NumPy functions whose result has no gradient: comparisons, positions, shapes."""

from typing import Any

import numpy as np

from ..tensor.dispatch import unwrap
from ..tensor.tensor import Tensor
from .registry import implements, through

QUERIES = """
    equal not_equal less less_equal greater greater_equal isclose allclose array_equal
    isnan isinf isfinite isposinf isneginf signbit isin any all count_nonzero
    logical_and logical_or logical_xor logical_not bitwise_and bitwise_or bitwise_xor invert
    argmax argmin nanargmax nanargmin argsort argpartition argwhere nonzero flatnonzero
    searchsorted digitize shape ndim size result_type iscomplexobj isrealobj
    tril_indices_from triu_indices_from diag_indices_from array2string array_str
"""


def on_values(function: Any, *args: Any, **options: Any) -> Any:
    """Call `function` with arrays in place of the tensors."""
    return function(*unwrap(args), **unwrap(options))


through(on_values, *(getattr(np, name) for name in QUERIES.split()), np.linalg.matrix_rank)


def new_like(function: Any, *args: Any, **options: Any) -> Tensor:
    """A tensor and not an array, so that tracked values can be written into it."""
    return Tensor(on_values(function, *args, **options))


through(new_like, np.zeros_like, np.ones_like)
implements(np.empty_like)(np.zeros_like)


@implements(np.full_like)
def full_like(a: Tensor, fill_value: Any, *args: Any, **options: Any) -> Tensor:
    filled = new_like(np.zeros_like, a, *args, **options)
    filled[...] = fill_value
    return filled
