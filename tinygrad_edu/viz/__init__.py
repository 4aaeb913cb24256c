"""See backpropagation happen: a picture of a graph, a walk through it, and a diagnosis."""

from .drawing import draw

__all__ = ["draw"]
