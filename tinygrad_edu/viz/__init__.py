"""A picture of a graph, its backward pass step by step, and a diagnosis of a network.

Each of the three has a folder. The files beside this one are what they share.
"""

from .diagnose.diagnosis import diagnose
from .diagnose.network import Finding
from .draw.drawing import draw
from .draw.picture import Picture, use_layout
from .explain.steps import BackwardStep
from .explain.walk import Explanation, explain

__all__ = [
    "BackwardStep",
    "Explanation",
    "Finding",
    "Picture",
    "diagnose",
    "draw",
    "explain",
    "use_layout",
]
