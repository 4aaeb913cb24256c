"""A linear system in two unknowns, as lines in the plane."""

from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from ..linalg import augmented, gauss_jordan, vector
from . import style
from .style import DASHES, INK, PALE, Axes

MOST_EQUATIONS = 20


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
    # In view are the crossings, each line's point nearest to the origin, and the origin.
    pairs = np.array(list(combinations_with_replacement(system, 2)))
    seen = (np.linalg.pinv(pairs[..., :2], 1e-9) @ pairs[..., 2:])[..., 0]
    centre = (seen.min(axis=0) + seen.max(axis=0)) / 2
    reach = max(abs(seen - centre).max(), abs(centre).max()) or 1
    view = style.view_of(centre + np.array([[-reach], [reach]]), limits, margin=0.25)
    ax = style.axes(ax, 6, 4)
    ax.axhline(0, color=PALE, zorder=0)
    ax.axvline(0, color=PALE, zorder=0)
    for i, (*w, c) in enumerate(system):
        # Dashes let a line show through another that lies on top of it.
        look = {"color": style.colour(i), "linestyle": DASHES[i % len(DASHES)]}
        left = style.weighted_sum(zip(w, "xy", strict=True), lambda x: style.short(x, 4))
        label = f"{left} = {style.short(c, 4)}"
        style.draw_line(ax, np.array([*w, -c]), view, label=label, linewidth=2.2, **look)
    if result.kind == "unique":
        label = vector(result.solution).replace("-", "−")
        ax.plot(*result.solution.astype(float), "o", color=INK, markersize=8, label=label)
    ax.set(xlabel="x", ylabel="y", title=result.conclusion().partition(":")[0].lower())
    style.show_plane(ax, view)
    return style.add_legend(ax, beside=True)
