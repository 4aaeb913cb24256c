"""The working of a fitted perceptron or SVM: its calculation as it is done on paper."""

import os
from typing import Any

from ...models import KernelSVM, LinearSVM, NotFittedError, Perceptron
from . import perceptron, svm
from .sheet import Working

__all__ = ["Working", "working"]


def working(model: Any, path: str | os.PathLike[str] | None = None) -> Working:
    """Show how a perceptron or an SVM reached its result. `path` saves it as .html or .txt."""
    name = type(model).__name__
    if not isinstance(model, Perceptron | LinearSVM | KernelSVM):
        raise TypeError(
            "explain takes a tensor, or tinygrad_edu's Perceptron, LinearSVM or KernelSVM, "
            f"not a {name}. For a network, explain its loss: te.explain(loss)."
        )
    if not hasattr(model, "intercept_"):
        raise NotFittedError(f"This {name} is not fitted yet: call fit(X, y).")
    blocks = perceptron.blocks(model) if isinstance(model, Perceptron) else svm.blocks(model)
    sheet = Working(list(blocks))
    if path is not None:
        sheet.write(path)
    return sheet
