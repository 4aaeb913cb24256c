"""A linear system in two unknowns, as lines in the plane."""

from itertools import combinations
from typing import Any

import numpy as np

from ..linalg import augmented, gauss_jordan, vector
from ..tensor.values import Array
from .style import (
    DASHES,
    INK,
    PALE,
    Axes,
    add_legend,
    axes,
    colour,
    draw_line,
    short,
    show_plane,
    view_of,
    weighted_sum,
)

MOST_EQUATIONS = 20
TITLES = {
    "unique": "one solution",
    "infinite": "infinitely many solutions",
    "none": "no solution",
}


def lines(A: Any, b: Any, ax: Axes = None, *, limits: Any = None) -> Axes:
    """Draw each equation of Ax = b as a line. The solutions are where all the lines meet.

    `limits` is (low, high) for both axes, or such a pair for each.
    """
    system = augmented(A, b, exact=False)[0]
    if system.shape[1] != 3 or len(system) > MOST_EQUATIONS:
        raise ValueError(
            f"Lines need two unknowns and at most {MOST_EQUATIONS} equations, "
            f"but A has shape {np.shape(A)}."
        )
    result = gauss_jordan(A, b)
    view = square_around(landmarks(system))
    view = view if limits is None else view_of(view.T, limits)
    ax = axes(ax, 6, 4)
    ax.axhline(0, color=PALE, zorder=0)
    ax.axvline(0, color=PALE, zorder=0)
    for i, (*w, c) in enumerate(system):
        # Dashes let a line show through another that lies on top of it.
        look = {"color": colour(i), "linewidth": 2.2, "linestyle": DASHES[i % len(DASHES)]}
        left = weighted_sum(zip(w, "xy", strict=True), lambda x: short(x, 4))
        draw_line(ax, np.array([*w, -c]), view, label=f"{left} = {short(c, 4)}", **look)
    if result.kind == "unique":
        label = vector(result.solution).replace("-", "−")
        ax.plot(*result.solution.astype(float), "o", color=INK, markersize=8, label=label)
    ax.set(xlabel="x", ylabel="y", title=TITLES[result.kind])
    show_plane(ax, view)
    add_legend(ax, beside=True)
    return ax


def landmarks(system: Array) -> Array:
    """What should be in view: each line's point nearest to the origin, and the crossings."""
    points = [row[:2] * row[2] / (row[:2] @ row[:2]) for row in system if row[:2].any()]
    for pair in map(np.array, combinations(system, 2)):
        crossing = gauss_jordan(pair[:, :2], pair[:, 2])
        if crossing.kind == "unique":
            points.append(crossing.solution)
    return np.array(points or [[0.0, 0.0]])


def square_around(points: Array) -> Array:
    """The limits of a square centred on `points`, that also holds the origin."""
    centre = (points.min(axis=0) + points.max(axis=0)) / 2
    reach = 1.5 * max(abs(points - centre).max(), abs(centre).max()) or 1
    return centre[:, None] + [-reach, reach]
