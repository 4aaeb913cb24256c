"""Check gradients against difference quotients: at one point, or by a search for a bad one.

Start with check.py (`gradcheck`) and search.py (`verify`). Both call examine.py for a point.
engines/ checks a student's own engine, and needs no difference quotients.
"""

from . import strategies
from .check import gradcheck, numerical_grad
from .engines.check import verify_engine
from .results import GradientError, Report
from .search import verify

__all__ = ["GradientError", "Report", "strategies"]
__all__ += ["gradcheck", "numerical_grad", "verify", "verify_engine"]
