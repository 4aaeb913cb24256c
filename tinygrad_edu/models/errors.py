"""What the estimators raise and warn."""

import functools
import os
import sys
import warnings
from typing import Any


class NotFittedError(ValueError, AttributeError):
    """A model was used before `fit`."""


class NotSeparableError(ValueError):
    """A hard margin was asked for, but the classes overlap."""


class NotNumericError(ValueError, TypeError):
    """Data holds something other than numbers."""


class ConvergenceWarning(UserWarning):
    """A solver stopped before it reached the optimum."""


class DataConversionWarning(UserWarning):
    """Data came in another shape than expected, and was converted."""


def compatible(kind: type) -> Any:
    """Make `kind` also an instance of scikit-learn's class of that name, if that is loaded."""
    theirs = getattr(sys.modules.get("sklearn.exceptions"), kind.__name__, None)
    return kind if theirs is None else _both(kind, theirs)


@functools.cache
def _both(ours: type, theirs: type) -> type:
    # A class made at run time cannot be pickled by name, so it is pickled as ours.
    members = {"__module__": __name__, "__reduce__": lambda self: (ours, self.args)}
    return type(ours.__name__, (ours, theirs), members)


def warn(message: str, kind: type[Warning] = ConvergenceWarning) -> None:
    """Warn, pointing at the first caller outside this package."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(os.path.dirname(__file__)):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, compatible(kind), stacklevel=level)
