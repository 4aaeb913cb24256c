"""A classifier of three features, in a box."""

from collections.abc import Callable

import numpy as np

from ..extras import require
from ..tensor.values import Array
from .style import GREY, Axes, flat, grid_over


def draw_box(ax: Axes, f: Callable[[Array], Array], threshold: float, view: Array) -> None:
    """Show `view`, and if `f` is linear, the plane on which it equals `threshold`."""
    probe = flat(grid_over(view, 3))
    scores, affine = f(probe), np.column_stack([probe, np.ones(len(probe))])
    fitted = np.linalg.lstsq(affine, scores)[0]
    if scores.ndim == 1 and np.allclose(affine @ fitted, scores, atol=1e-6):
        corners = cross_section(fitted[:3], fitted[3] - threshold, view)
        if len(corners):
            art = require("mpl_toolkits.mplot3d.art3d", "plot")
            ax.add_collection3d(art.Poly3DCollection([corners], color=GREY, alpha=0.3))
            ax.view_init(*nearly_edge_on(fitted[:3] * np.ptp(view, axis=1)))
    ax.set(xlim=tuple(view[0]), ylim=tuple(view[1]), zlim=tuple(view[2]))
    ax.set_box_aspect((1, 1, 1), zoom=0.88)
    ax.locator_params(nbins=4)


def cross_section(w: Array, b: float, view: Array) -> Array:
    """The corners, in order, of the polygon in which w·x + b = 0 cuts the box `view`."""
    box = flat(grid_over(view, 2))
    f = box @ w + b
    is_edge = (box[:, None] != box).sum(axis=2) == 1
    below, above = np.nonzero(is_edge & (f[:, None] < 0) & (f >= 0))
    share = f[below] / (f[below] - f[above])
    corners = box[below] + share[:, None] * (box[above] - box[below])
    if not len(corners):
        return corners
    u, v = np.delete(corners - corners.mean(axis=0), abs(w).argmax(), axis=1).T
    return corners[np.arctan2(v, u).argsort()]


def nearly_edge_on(normal: Array) -> tuple[float, float]:
    """An elevation and an azimuth, in degrees, from which both sides of a plane are seen."""
    return 12, float(np.degrees(np.arctan2(normal[1], normal[0]))) + 80
