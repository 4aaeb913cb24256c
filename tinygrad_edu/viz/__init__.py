"""See backpropagation happen: a picture of a graph, a walk through it, and a diagnosis.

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
