"""See backpropagation happen: a picture of a graph, a walk through it, and a diagnosis."""

from .diagnosis import diagnose
from .drawing import draw
from .findings import Finding
from .picture import Picture
from .steps import Step
from .walk import Explanation, explain

__all__ = ["Explanation", "Finding", "Picture", "Step", "diagnose", "draw", "explain"]
