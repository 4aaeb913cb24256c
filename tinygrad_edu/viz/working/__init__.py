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
        if not isinstance(model, Perceptron | LinearSVM | KernelSVM):
            raise TypeError(
                f"explain takes this library's Perceptron or SVMs, not {type(model).__name__}. "
                "For a network, write te.explain(loss); for a pipeline, te.explain(model[-1])."
            )
        if not hasattr(model, "intercept_"):
            raise NotFittedError("The model is not fitted yet: call fit(X, y).")
        lines = perceptron.lines(model) if isinstance(model, Perceptron) else svm.lines(model)
        note = "\nNumbers without a short exact form are rounded to 4 digits."
        self.text = "\n".join([*lines, note]).strip()

    def __repr__(self) -> str:
        return printable(self.text)

    def _repr_html_(self) -> str:
        return f"<pre style='font-size: 14px; overflow-x: auto'>{html.escape(self.text)}</pre>"

    def html(self) -> str:
        """The working as one page."""
        return f"<!DOCTYPE html><meta charset='utf-8'><title>Steps</title>{self._repr_html_()}"

    def write(self, path: str | os.PathLike[str]) -> None:
        """Save the page as .html, or the text as .txt."""
        save(path, html=self.html, htm=self.html, txt=lambda: self.text)
