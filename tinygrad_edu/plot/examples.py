"""Labelled examples, as the pictures of classifiers read and draw them."""

from typing import Any, NamedTuple

import numpy as np

from ..paper import show
from ..tensor.modes import no_grad
from ..tensor.values import Array
from .style import INK, MARKERS, Axes, colour, key, literal, numbers

CLOUD = 2000  # points
MOST_CLASSES = 30
SUBSCRIPTS = "₁₂₃"


class Points(NamedTuple):
    """Examples with a few features each."""

    X: Array
    y: Array
    names: list[str]  # of the features
    table: Any  # X as the user gave it

    def as_input(self, X: Array, model: Any) -> Any:
        """`X` in a table like the user's, if that is what `model` was fitted on."""
        if hasattr(model, "feature_names_in_") and hasattr(self.table, "columns"):
            return type(self.table)(dict(zip(self.table.columns, X.T, strict=True)))
        return X

    def draw(self, ax: Axes, classes: Array, places: Array = None) -> None:
        """Give each of `classes` its colour and shape, at `X` or at other `places`."""
        places = self.X if places is None else places
        look = {"s": self.marker_area(), "edgecolors": "white", "linewidths": 0.5, "zorder": 3}
        if len(places) > CLOUD:  # it must not hide the borders, nor make an SVG huge
            look.update(linewidths=0, zorder=1.5, alpha=0.6, rasterized=True)
        for i, label in enumerate(classes.tolist()):
            marker, name = MARKERS[i % len(MARKERS)], class_name(label)
            ax.scatter(*places[self.y == label].T, color=colour(i), marker=marker, **look)
            key(ax, name, color=colour(i), marker=marker, linestyle="")
        ax.set(**dict(zip(("xlabel", "ylabel", "zlabel"), self.names, strict=False)))

    def ring(self, ax: Axes, places: Array, label: str, marker: str = "o") -> None:
        """Put a ring, or another outline, around some of the points."""
        area = 3.6 * self.marker_area()
        look = {"facecolors": "none", "edgecolors": INK, "linewidths": min(1.2, area / 130)}
        ax.scatter(*places.T, s=area, marker=marker, zorder=4, gid=label, **look)
        key(ax, label, color=INK, marker=marker, markersize=10, fillstyle="none", linestyle="")

    def marker_area(self) -> float:
        """Large for a truth table, and small for a cloud."""
        return float(np.clip(320 / np.sqrt(len(self.X)), 4, 80))


def read_points(X: Any, y: Any, letter: str = "x", most: int = 2) -> Points:
    """Check the data. A vector is one feature, and one-hot rows become class numbers."""
    table, columns = X, getattr(X, "columns", [])
    with no_grad():
        X, y = numbers(X), np.asarray(y)
    X = X[:, None] if X.ndim == 1 else X
    if y.ndim == 2:
        y = y[:, 0] if y.shape[1] == 1 else y.argmax(axis=1)
    if X.ndim != 2 or not 1 <= X.shape[1] <= most:
        raise ValueError(
            f"A picture has room for 1 to {most} features, but the data has shape {X.shape}. "
            "Choose two of the columns, and fit any model on those."
        )
    if y.shape != (len(X),) or not len(X):
        raise ValueError(f"X and y need a row for each example, not {X.shape} and {y.shape}.")
    if not np.isfinite(X).all():
        raise ValueError("X holds NaN or infinity. Drop those rows, or fill them in.")
    if len(np.unique(y)) > MOST_CLASSES:
        raise ValueError(f"y has over {MOST_CLASSES} different values. Is this a regression?")
    names = [letter + i for i in SUBSCRIPTS[: X.shape[1]]] if X.shape[1] > 1 else [letter]
    if len(columns) and all(isinstance(column, str) for column in columns):
        names = [literal(column) for column in columns]
    return Points(X, y, names, table)


def class_name(label: Any) -> str:
    """How the legend calls a class."""
    if isinstance(label, str):
        return literal(label)
    return f"class {show(label) if isinstance(label, float) else label}".replace("-", "−")
