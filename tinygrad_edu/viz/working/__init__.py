"""The working of a fitted perceptron or SVM: its calculation as it is done on paper."""

import html
import os
from typing import Any

from ...console import printable
from ...models import KernelSVM, LinearSVM, NotFittedError, Perceptron
from ..draw.picture import save
from . import perceptron, svm


class Working:
    """How a perceptron or an SVM reached its result. Print it, or let a notebook show it."""

    def __init__(self, model: Any) -> None:
        name = type(model).__name__
        if not isinstance(model, Perceptron | LinearSVM | KernelSVM):
            raise TypeError(
                f"explain takes a Perceptron, LinearSVM or KernelSVM, not {name}. "
                "For a network, write te.explain(loss); for a pipeline, te.explain(model[-1])."
            )
        if not hasattr(model, "intercept_"):
            raise NotFittedError(f"This {name} is not fitted: call fit(X, y).")
        lines = perceptron.lines(model) if isinstance(model, Perceptron) else svm.lines(model)
        note = "\nNumbers without a short exact form are rounded to 4 digits."
        self.text = "\n".join([*lines, note]).strip()

    def __repr__(self) -> str:
        return printable(self.text)

    def _repr_html_(self) -> str:
        return f"<pre style='font-size: 14px; overflow-x: auto'>{html.escape(self.text)}</pre>"

    def write(self, path: str | os.PathLike[str]) -> None:
        """Save it as .html or .txt."""
        page = f"<!DOCTYPE html><meta charset='utf-8'><title>Steps</title>{self._repr_html_()}"
        save(path, html=lambda: page, txt=lambda: self.text)
