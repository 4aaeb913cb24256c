"""The built-in ops, a file per family. Importing them teaches NumPy about tensors."""

from . import (  # noqa: F401
    activations,
    arithmetic,
    curves,
    decompositions,
    indexing,
    linalg,
    losses,
    moves,
    normalization,
    products,
    queries,
    recipes,
    reductions,
    roots,
    shapes,
    special,
    statistics,
    tuning,
    windows,
)
from .registry import OPS

__all__ = ["OPS"]
