"""Figures for a lecture, drawn with matplotlib in colours that suit colour-blind readers.

Each function draws on `ax=`, or on a new figure, and returns the axes: `ax.figure.savefig(...)`
saves the picture, and `ax.set(title=...)` changes it.
"""

from .classifiers import boundary, points
from .networks import activations, filters, network
from .planes import lines, perceptron
from .training import descent, gradient_flow, history

__all__ = [
    "activations",
    "boundary",
    "descent",
    "filters",
    "gradient_flow",
    "history",
    "lines",
    "network",
    "perceptron",
    "points",
]
