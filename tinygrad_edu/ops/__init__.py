"""The built-in ops, a file per family. Importing this teaches NumPy's functions about tensors."""

from . import (  # noqa: F401
    activations,
    arithmetic,
    indexing,
    linalg,
    losses,
    products,
    queries,
    reductions,
    shapes,
)
from .registry import OPS

__all__ = ["OPS"]
