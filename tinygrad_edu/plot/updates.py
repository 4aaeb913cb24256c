"""The perceptron's line, update by update."""

from typing import Any

import numpy as np

from ..tensor.values import Array
from .classifiers import TINT
from .points import Points, read_points
from .style import (
    GREY,
    INK,
    Axes,
    add_legend,
    axes,
    colour,
    draw_line,
    grid_over,
    is_grid,
    matplotlib,
    show_plane,
    view_of,
    weighted_sum,
)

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
    update alone, counting from 1: the mistake, the line before and the line after. Given a
    grid of axes, it draws one update on each, evenly spread from the first to the last.
    """
    points, updates = read_points(X, y), getattr(model, "updates_", None)
    if updates is None:
        raise ValueError("This needs the updates: fit a Perceptron(record=True) first.")
    if points.X.shape[1] != 2 or len(model.classes_) != 2 or np.shape(updates)[1:] != (5,):
        raise ValueError("A perceptron's line needs two features and two classes.")
    updates = np.asarray(updates, float)
    if len(updates) and updates[:, 1].max() >= len(points.X):
        raise ValueError("Pass the X and y that the perceptron was fitted on.")
    view = view_of(points.X, margin=0.6 if len(points.X) <= 4 else 0.15)

    if is_grid(ax):
        panels = np.ravel(ax)
        chosen = spread(len(updates), len(panels))
        for panel, k in zip(panels, chosen, strict=False):
            one_update(axes(panel), updates, k, points, model.classes_, view)
            panel.label_outer()
        for panel in panels[len(chosen) :]:
            panel.set_axis_off()
        return ax
    if update is not None and not 1 <= update <= len(updates):
        raise ValueError(f"update must be from 1 to {len(updates)}, not {update}.")
    ax = axes(ax, 6.2, 4)
    if update is None:
        all_updates(ax, updates, points, model.classes_, view)
    else:
        one_update(ax, updates, update - 1, points, model.classes_, view)
    if legend:
        add_legend(ax, beside=True)
    return ax


def spread(n: int, most: int) -> list[int]:
    """Up to `most` of the numbers below `n`, evenly spaced and ending with the last."""
    return sorted(np.linspace(n - 1, 0, min(n, most)).round().astype(int).tolist())


def tint_sides(ax: Axes, w: Array, b: float, view: Array) -> None:
    """Colour the two sides of a line by the class that they are given."""
    grid = grid_over(view, 2)
    f = grid @ w + b if w.any() else np.full((2, 2), 1.0 if b >= 0 else -1.0)
    top = abs(f).max() + 1
    colours = [colour(0), colour(1)]
    ax.contourf(*grid.transpose(2, 0, 1), f, [-top, 0, top], colors=colours, alpha=TINT)


def one_update(
    ax: Axes, updates: Array, k: int, points: Points, classes: Array, view: Array
) -> None:
    """Draw the update in row `k`."""
    row, w, b = int(updates[k, 1]), updates[k, 2:4], updates[k, 4]
    tint_sides(ax, w, b, view)
    points.draw(ax, classes)
    points.ring(ax, points.X[[row]], "mistake")
    if k:
        before = updates[k - 1]
        draw_line(ax, before[2:4], before[4], view, color=GREY, linestyle="--", label="before")
    draw_line(ax, w, b, view, color=INK, linewidth=2, label="after")
    ax.set_title(f"{k + 1}:  f = {weighted_sum([*w, b], ['x₁', 'x₂', ''])}", fontsize="medium")
    show_plane(ax, view)


def all_updates(ax: Axes, updates: Array, points: Points, classes: Array, view: Array) -> None:
    """Draw the lines on top of each other, and the sides of the last."""
    points.draw(ax, classes)
    shades = matplotlib("pyplot").get_cmap("Greys")
    chosen = [k for k in spread(len(updates), MOST_LINES) if updates[k, 2:4].any()]
    earlier = [k for k in chosen if k < len(updates) - 1]
    named = {earlier[i] for i in spread(len(earlier), 3)}
    for k in earlier:
        look = {"color": shades(0.4 + 0.35 * k / len(updates)), "linewidth": 1}
        label = f"update {k + 1}" if k in named else None
        draw_line(ax, updates[k, 2:4], updates[k, 4], view, label=label, **look)
    if len(updates):
        w, b = updates[-1, 2:4], updates[-1, 4]
        tint_sides(ax, w, b, view)
        draw_line(ax, w, b, view, color=INK, linewidth=2.5, label=f"update {len(updates)}")
        ax.set_title(f"f = {weighted_sum([*w, b], ['x₁', 'x₂', ''])}")
    show_plane(ax, view)
