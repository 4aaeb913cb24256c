"""The built-in ops, a file per family. Importing them teaches NumPy about tensors."""

from . import (  # noqa: F401
    activations,
    arithmetic,
    indexing,
    linalg,
    losses,
    normalization,
    products,
    queries,
    recipes,
    reductions,
    roots,
    shapes,
    tuning,
    windows,
)
from .registry import OPS

__all__ = ["OPS"]
