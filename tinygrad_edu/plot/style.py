"""What the figures share: colours, fresh axes, legends, and the reading of users' numbers."""

from typing import Any, TypeAlias

import numpy as np

from ..extras import require
from ..tensor.modes import no_grad
from ..tensor.values import Array, to_array

Axes: TypeAlias = Any  # matplotlib's, which loads only when something is drawn

# Okabe and Ito's colours, then Paul Tol's. Shapes and dashes give the same information.
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]
COLOURS += ["#882255", "#999933", "#332288", "#F0E442", "#663333"]
MARKERS = "o^sDvPX<>"
DASHES = ("-", "--", "-.", ":")
BLUE, ORANGE = COLOURS[:2]
INK, GREY, PALE = "#1A1A1A", "#707070", "#DDDDDD"
TINT = 0.16  # the opacity of a region

GRID = (np.ndarray, list, tuple)  # several axes, as `plt.subplots(2, 3)` gives them
OWN = "tinygrad_edu"  # marks the axes that fill a figure of our making


def colour(i: int) -> str:
    """The colour of the i-th class or curve."""
    return COLOURS[i % len(COLOURS)]


def matplotlib(module: str) -> Any:
    """One of matplotlib's modules."""
    return require(f"matplotlib.{module}", "plot")


def new_figure(width: float, height: float) -> Any:
    """A figure small enough for its text to be legible when it fills a slide."""
    return matplotlib("pyplot").figure(figsize=(width, height), dpi=130, layout="compressed")


def axes(ax: Axes, width: float = 5.8, height: float = 3.8) -> Axes:
    """`ax`, or the axes of a new figure, without the frame's top and right."""
    ax = new_figure(width, height).add_subplot(gid=OWN) if ax is None else ax
    if not hasattr(ax, "spines"):
        raise TypeError(f"ax must be one matplotlib Axes, not {type(ax).__name__}: pass ax[0].")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def literal(text: Any) -> str:
    """Users' text, escaped: matplotlib reads $ as a formula, and hides labels such as _x."""
    text = str(text).replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text


def key(ax: Axes, label: str, **look: Any) -> None:
    """Add an entry to the legend, for something that makes none itself."""
    ax.add_line(matplotlib("lines").Line2D([], [], label=label, **look))


def add_legend(ax: Axes, wanted: Any = True, beside: bool = True) -> Axes:
    """Add the legend and return `ax`. It can go `beside` the axes if the figure is ours."""
    if wanted and beside and ax.get_gid() == OWN:
        ax.legend(loc="center left", bbox_to_anchor=(1.02, 0.5), frameon=False)
    elif wanted:
        ax.legend(loc="best", fontsize="small", framealpha=0.9, edgecolor="none")
    return ax


def numbers(data: Any) -> Array:
    """Lists, tables and tensors, tracked or not, as an array of floats."""
    with no_grad():
        return to_array(data, float)


def labelled(things: Any) -> dict[str, Any]:
    """A dict with its keys as labels; anything else as one entry without a label."""
    if not isinstance(things, dict) or not things:
        return {"": things}
    return {literal(label): thing for label, thing in things.items()}


def limits_for(values: Array, margin: float = 0.15) -> tuple[float, float]:
    """Limits that hold `values`, with room to spare."""
    low, high = float(np.min(values)), float(np.max(values))
    room = margin * (high - low) or max(1.0, margin * abs(high))
    return low - room, high + room


def view_of(points: Array, limits: Any = None, margin: float = 0.15, most: float = 3) -> Array:
    """A row (low, high) for each column of `points`: the user's `limits`, or room for all.

    A plane is widened to a square, unless one side is `most` times as long as the other.
    """
    if limits is None:
        view = np.array([limits_for(column, margin) for column in points.T])
        sides = np.ptp(view, axis=1)
        square = view.mean(axis=1, keepdims=True) + sides.max() * np.array([-0.5, 0.5])
        return square if len(view) == 2 and sides.max() < most * sides.min() else view
    view = np.atleast_2d(numbers(limits))
    if view.shape not in ((1, 2), (points.shape[1], 2)) or not (view[:, 0] < view[:, 1]).all():
        raise ValueError(f"limits must be (low, high), or such a pair for each axis: {limits}.")
    return np.broadcast_to(view, (points.shape[1], 2))


def grid_over(view: Array, n: int) -> Array:
    """Points that cover `view`, n to a side. Each row is one point."""
    mesh = np.meshgrid(*(np.linspace(low, high, n) for low, high in view))
    return np.column_stack([coordinate.ravel() for coordinate in mesh])


def show_plane(ax: Axes, view: Array) -> None:
    """Set the limits of both axes, with one scale (true angles) unless the picture is thin."""
    ax.set(xlim=tuple(view[0]), ylim=tuple(view[1]))
    ax.locator_params(nbins=6, steps=[1, 2, 5, 10])
    if np.ptp(view, axis=1).max() < 3 * np.ptp(view, axis=1).min():
        ax.set_aspect("equal")


def short(number: float, digits: int = 3) -> str:
    """A number for a label, with a proper minus sign."""
    return f"{number + 0.0:.{digits}g}".replace("-", "−")
