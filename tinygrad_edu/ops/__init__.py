"""The built-in ops, a file per family. Importing them teaches NumPy about tensors."""

from importlib import import_module
from pkgutil import iter_modules

from .registry import OPS

__all__ = ["OPS"]

for family in iter_modules(__path__):
    import_module(f"{__name__}.{family.name}")
