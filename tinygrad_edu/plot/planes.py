"""Straight lines in the plane: the equations of a linear system, and a perceptron's updates."""

from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from ..linalg import augmented, gauss_jordan, vector
from ..paper import added
from ..tensor.values import Array
from . import style
from .examples import read_points
from .style import COLOURS, DASHES, INK, PALE, TINT, Axes

MOST_EQUATIONS, MOST_LINES = 20, 60


def lines(A: Any, b: Any, ax: Axes = None, *, limits: Any = None) -> Axes:
    """Draw each equation of Ax = b as a line. The solutions are where all the lines meet.

    `limits` is (low, high) for both axes, or such a pair for each.
    """
    system = augmented(A, b, exact=False)[0]
    if system.shape[1] != 3 or len(system) > MOST_EQUATIONS:
        raise ValueError(f"Lines need two unknowns, in at most {MOST_EQUATIONS} equations.")
    result = gauss_jordan(A, b)
    # In view are the crossings, each line's point nearest to the origin, and the origin.
    pairs = np.array(list(combinations_with_replacement(system, 2)))
    seen = (np.linalg.pinv(pairs[..., :2], 1e-9) @ pairs[..., 2:])[..., 0]
    view = style.view_of(np.vstack([seen, [0, 0]]), limits, margin=0.5, most=np.inf)
    ax = style.axes(ax, 6, 4)
    ax.axhline(0, color=PALE, zorder=0)
    ax.axvline(0, color=PALE, zorder=0)
    for i, (*w, c) in enumerate(system):
        # Dashes let a line show through another that lies on top of it.
        look = {"color": style.colour(i), "linestyle": DASHES[i % len(DASHES)]}
        left = added(zip(w, "xy", strict=True), lambda x: style.short(x, 4), times="")
        label = f"{left} = {style.short(c, 4)}".replace("-", "−")
        draw_line(ax, np.array([*w, -c]), view, label=label, linewidth=2.2, **look)
    if result.kind == "unique":
        label = vector(result.solution).replace("-", "−")
        ax.plot(*result.solution.astype(float), "o", color=INK, markersize=8, label=label)
    ax.set(xlabel="x", ylabel="y", title=result.conclusion().partition(":")[0].lower())
    style.show_plane(ax, view)
    return style.add_legend(ax)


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
    start = model.visits_[0]["start"] if model.visits_ else np.zeros(3)
    lines = np.vstack([start, updates[:, 2:]])
    view = style.view_of(points.X, margin=0.6 if len(points.X) <= 4 else 0.15)
    last = len(updates)

    def draw(ax: Axes, k: int) -> None:
        """The regions after k updates, and the next update if there is one."""
        points.draw(ax, model.classes_)
        draw_sides(ax, lines[k], view, linewidth=2, label="before")
        title = f"result: {formula(lines[k])}"
        if k < last:
            points.ring(ax, points.X[[int(updates[k, 1])]], "mistake")
            draw_line(ax, lines[k + 1], view, color=INK, linestyle="--", label="after")
            title = f"{k + 1}. before: {formula(lines[k])}\nafter: {formula(lines[k + 1])}"
        ax.set_title(title, fontsize="medium")

    if isinstance(ax, style.GRID):
        panels = np.ravel(ax)
        chosen = [*spread(last, len(panels)), last]
        for panel, k in zip(panels, chosen, strict=False):
            draw(style.axes(panel), k)
            panel.label_outer()
        for panel in panels[len(chosen) :]:
            panel.set_axis_off()
        return ax
    if update is not None and not 1 <= update <= last:
        raise ValueError(f"update must be from 1 to {last}, not {update}.")
    ax = style.axes(ax, 6.2, 4)
    if update is not None:
        draw(ax, update - 1)
        return style.add_legend(ax, legend)
    points.draw(ax, model.classes_)
    earlier = [k for k in spread(last, MOST_LINES) if lines[k, :2].any()]
    named = spread(len(earlier), 3)
    for i, k in enumerate(earlier):
        name = f"update {k}" if k else "start"
        look = {"color": str(0.7 - 0.4 * k / last), "linewidth": 1}
        draw_line(ax, lines[k], view, label=name if i in named else None, **look)
    draw_sides(ax, lines[last], view, linewidth=2.5, label=f"update {last}")
    ax.set_title(formula(lines[last]))
    return style.add_legend(ax, legend)


def spread(n: int, most: int) -> list[int]:
    """Up to `most` of the numbers below `n`, evenly spaced and ending with the last."""
    return sorted(np.linspace(n - 1, 0, min(n, most)).round().astype(int).tolist())


def formula(line: Array) -> str:
    """The score of the line [w₁, w₂, b], written out."""
    terms = zip(line, ["x₁", "x₂", ""], strict=True)
    return "f = " + added(terms, style.short, times="").replace("-", "−")


def draw_sides(ax: Axes, line: Array, view: Array, **look: Any) -> None:
    """Draw a line, and colour its two sides by the class that they are given."""
    f = style.grid_over(view, 2) @ line[:2] + line[2]  # at the four corners
    if not f.any():
        f += 1  # sgn(0) = +1
    levels = np.array([-1, 0, 1]) * (abs(f).max() + 1)
    ax.contourf(f.reshape(2, 2), levels, extent=view.ravel(), colors=COLOURS[:2], alpha=TINT)
    draw_line(ax, line, view, color=INK, **look)
    style.show_plane(ax, view)


def draw_line(ax: Axes, line: Array, view: Array, **look: Any) -> None:
    """Draw w·x + b = 0 across `view`, for `line` = [w₁, w₂, b]. For w = 0, only its label."""
    w, b, ends = line[:2], line[2], np.empty((0, 2))
    if w.any():
        length, centre = np.hypot(*w), view.mean(axis=1)
        normal, reach = w / length, np.hypot(*np.ptp(view, axis=1))
        nearest = centre - (normal @ centre + b / length) * normal
        ends = nearest + np.outer([-reach, reach], [-normal[1], normal[0]])
    ax.plot(*ends.T, **look)
