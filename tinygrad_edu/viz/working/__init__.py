"""The working of a fitted perceptron or SVM: its calculation as it is done on paper."""

import html
import os
from pathlib import Path
from typing import Any

from ...console import printable
from ...models import KernelSVM, LinearSVM, NotFittedError, Perceptron
from ..draw.picture import ending_of
from . import perceptron, svm


class Working:
    """The calculation of a fitted model. Print it, or let a notebook show it."""

    def __init__(self, text: str) -> None:
        self.text = f"{text}\n\nNumbers without a short exact form are rounded to 4 digits."

    def __repr__(self) -> str:
        return printable(self.text)

    def _repr_html_(self) -> str:
        return f"<pre style='font-size: 14px; overflow-x: auto'>{html.escape(self.text)}</pre>"

    def html(self) -> str:
        """The working as one page."""
        return f"<!DOCTYPE html><meta charset='utf-8'><title>Steps</title>{self._repr_html_()}"

    def write(self, path: str | os.PathLike[str]) -> None:
        """Save the page as .html, or the text as .txt."""
        is_text = ending_of(path, (".html", ".htm", ".txt")) == ".txt"
        Path(path).expanduser().write_text(self.text if is_text else self.html(), "utf-8")


def working(model: Any, path: str | os.PathLike[str] | None = None) -> Working:
    """Show how a perceptron or an SVM reached its result. `path` saves it as .html or .txt."""
    if not isinstance(model, Perceptron | LinearSVM | KernelSVM):
        raise TypeError(
            "explain takes a tensor, or tinygrad_edu's Perceptron, LinearSVM or KernelSVM, "
            f"but got {type(model).__name__}. For a network, write te.explain(loss). "
            "For the last step of a pipeline, write te.explain(pipeline[-1])."
        )
    if not hasattr(model, "intercept_"):
        raise NotFittedError(f"This {type(model).__name__} is not fitted yet: call fit(X, y).")
    lines = perceptron.lines(model) if isinstance(model, Perceptron) else svm.lines(model)
    sheet = Working("\n".join(lines).strip())
    if path is not None:
        sheet.write(path)
    return sheet
