"""Figures for a lecture, drawn with matplotlib in colours that suit colour-blind readers.

Each function draws on `ax=`, or on a new figure, and returns the axes: `ax.figure.savefig(...)`
saves the picture, and `ax.set(title=...)` changes it.
"""

from .classifiers import boundary, points
from .layers import activations, filters
from .networks import network
from .systems import lines
from .training import descent, gradient_flow, history
from .updates import perceptron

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
