"""Check gradients against difference quotients: at one point, or by a search for a bad one.

Read it in this order: quotients (the numbers), probe, judge and kinks (one slope), survey
and examine (one point), check and search (`gradcheck` and `verify`). The rest adapts users'
functions (binding, subject, state), draws inputs (strategies, palettes, programs), or
explains a failure (messages, blame, hints).
"""

from . import strategies
from .check import gradcheck, numerical_grad
from .report import GradientError, Report
from .search import verify

__all__ = ["GradientError", "Report", "gradcheck", "numerical_grad", "strategies", "verify"]
