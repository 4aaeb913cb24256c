"""The perceptron's line, update by update."""

from typing import Any

import numpy as np

from ..tensor.values import Array
from . import style
from .classifiers import TINT
from .examples import read_points
from .style import COLOURS, INK, Axes

MOST_LINES = 60


def perceptron(
    model: Any,
    X: Any,
    y: Any,
    ax: Axes = None,
    *,
    update: int | None = None,
    legend: bool = True,
) -> Axes:
    """Draw how the line of a `Perceptron(record=True)` moved while it learned X and y.

    By default all its lines share one picture, from pale to dark. `update=k` shows the k-th
    update alone, counting from 1: the regions before it, a ring around the point that they
    get wrong, and the new line in dashes. Given a grid of axes, it draws one update on each,
    evenly spread from the first to the last, and the result on one that is left over.
    """
    points, updates = read_points(X, y), getattr(model, "updates_", None)
    if not isinstance(updates, np.ndarray) or (points.X.shape[1], updates.shape[1]) != (2, 5):
        raise ValueError("Fit a Perceptron(record=True) on two features and two classes first.")
    if len(updates) and updates[:, 1].max() >= len(points.X):
        raise ValueError("Pass the X and y that the perceptron was fitted on.")
    lines = np.vstack([model.visits_[0]["start"] if model.visits_ else [0] * 3, updates[:, 2:]])
    view = style.view_of(points.X, margin=0.6 if len(points.X) <= 4 else 0.15)

    def draw(ax: Axes, k: int) -> None:
        """The regions after k updates, and the next update if there is one."""
        tint_sides(ax, lines[k], view)
        points.draw(ax, model.classes_)
        title = f"result: {formula(lines[k])}"
        style.draw_line(ax, lines[k], view, color=INK, linewidth=2, label="before")
        if k < len(updates):
            points.ring(ax, points.X[[int(updates[k, 1])]], "mistake")
            style.draw_line(ax, lines[k + 1], view, color=INK, linestyle="--", label="after")
            title = f"{k + 1}. before: {formula(lines[k])}\nafter: {formula(lines[k + 1])}"
        ax.set_title(title, fontsize="medium")
        style.show_plane(ax, view)

    if style.is_grid(ax):
        panels = np.ravel(ax)
        chosen = [*spread(len(updates), len(panels)), len(updates)]
        for panel, k in zip(panels, chosen, strict=False):
            draw(style.axes(panel), k)
            panel.label_outer()
        for panel in panels[len(chosen) :]:
            panel.set_axis_off()
        return ax
    if update is not None and not 1 <= update <= len(updates):
        raise ValueError(f"update must be from 1 to {len(updates)}, not {update}.")
    ax = style.axes(ax, 6.2, 4)
    if update is None:
        points.draw(ax, model.classes_)
        all_updates(ax, lines, view)
    else:
        draw(ax, update - 1)
    return style.add_legend(ax, beside=True) if legend else ax


def spread(n: int, most: int) -> list[int]:
    """Up to `most` of the numbers below `n`, evenly spaced and ending with the last."""
    return sorted(np.linspace(n - 1, 0, min(n, most)).round().astype(int).tolist())


def formula(line: Array) -> str:
    """The score of the line [w₁, w₂, b], written out."""
    return "f = " + style.weighted_sum(zip(line, ["x₁", "x₂", ""], strict=True))


def tint_sides(ax: Axes, line: Array, view: Array) -> None:
    """Colour the two sides of a line by the class that they are given."""
    grid, w, b = style.grid_over(view, 2), line[:2], line[2]
    f = grid @ w + b if w.any() else np.full((2, 2), 1.0 if b >= 0 else -1.0)
    levels = np.array([-1, 0, 1]) * (abs(f).max() + 1)
    ax.contourf(*grid.transpose(2, 0, 1), f, levels, colors=COLOURS[:2], alpha=TINT)


def all_updates(ax: Axes, lines: Array, view: Array) -> None:
    """Draw the lines on top of each other, and the sides of the last. Line 0 is the start."""
    shades, last = style.matplotlib("pyplot").get_cmap("Greys"), len(lines) - 1
    earlier = [k for k in spread(last, MOST_LINES) if lines[k, :2].any()]
    named = {earlier[i] for i in spread(len(earlier), 3)}
    for k in earlier:
        look = {"color": shades(0.4 + 0.35 * k / last), "linewidth": 1}
        name = f"update {k}" if k else "start"
        style.draw_line(ax, lines[k], view, label=name if k in named else None, **look)
    tint_sides(ax, lines[last], view)
    style.draw_line(ax, lines[last], view, color=INK, linewidth=2.5, label=f"update {last}")
    ax.set_title(formula(lines[last]))
    style.show_plane(ax, view)
