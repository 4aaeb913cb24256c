"""Reverse-mode automatic differentiation. This folder works alone, and needs only NumPy.

Read it in this order: `op`, `ops`, `node`, `sweep`, `variable`.
"""

from .variable import Variable as Variable
