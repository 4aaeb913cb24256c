"""Pictures of training: the loss, the path of the weights, and the gradient of each layer."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from ..core import node
from ..nn.activations import Function
from ..nn.module import Module
from ..nn.training import History
from ..tensor.modes import no_grad
from ..tensor.tensor import Tensor, wrap
from ..tensor.values import Array
from . import style
from .style import DASHES, GREY, INK, MARKERS, PALE, Axes

MOST_TICKS = 12
MOST_DOTS = 150  # a longer path is drawn as a plain line


def history(runs: Any, ax: Axes = None, *, log: bool | None = None) -> Axes:
    """Draw the loss against the epoch, and the validation loss if there is one.

    `runs` is what `nn.fit` returned, a fitted MLP estimator, a list of losses, or a dict of
    those by name. The scale is logarithmic if the losses range widely, unless `log` is set.
    """
    runs = {label: as_history(run) for label, run in style.labelled(runs).items()}
    ax = style.axes(ax)
    for i, (label, run) in enumerate(runs.items()):
        dashes = "-" if any(len(r.val_loss) for r in runs.values()) else DASHES[i % len(DASHES)]
        curve(ax, run.loss, style.colour(i), linestyle=dashes, label=label or "training")
        if len(run.val_loss):
            name = f"{label}, validation" if label else "validation"
            curve(ax, run.val_loss, style.colour(i if label else 1), linestyle="--", label=name)
        if run.best_epoch is not None and len(runs) == 1:
            ax.axvline(run.best_epoch + 1, color=GREY, linestyle=":", label="weights kept")
    losses = np.concatenate([[*run.loss, *run.val_loss] for run in runs.values()])
    losses = losses[np.isfinite(losses)]
    if log is None:
        log = bool(len(losses)) and 0 < 30 * losses.min() < losses.max()
    ax.set(xlabel="epoch", ylabel="loss", yscale="log" if log else "linear")
    ax.locator_params("x", integer=True, min_n_ticks=1)
    ax.grid(axis="y", color=PALE, linewidth=0.6)
    return style.add_legend(ax, len(ax.lines) > 1 or "" not in runs, beside=False)


def as_history(run: Any) -> Any:
    """The record of one run, in whichever form it came."""
    run = getattr(run, "loss_curve_", run)
    if isinstance(run, Iterable) and not isinstance(run, Module):
        run = History([float(style.numbers(loss).item()) for loss in run])
    if not isinstance(run, History):
        raise TypeError("history takes what nn.fit returned, a fitted MLP or a list of losses.")
    if not run.loss:
        raise ValueError("There is nothing to draw: the run has no epochs.")
    return run


def curve(ax: Axes, losses: list[float], color: str, **look: Any) -> None:
    look.update(color=color, marker="o" if len(losses) <= 20 else None, markersize=4)
    ax.plot(range(1, len(losses) + 1), losses, linewidth=2, **look)
    if len(lost := np.flatnonzero(~np.isfinite(losses))):
        mark_edge(ax, lost[:1] + 1, 1, marker="*", color=color, label="not finite")


def mark_edge(ax: Axes, places: Array, height: int, **look: Any) -> None:
    """Mark values that the axis cannot show, at the bottom (0) or the top (1) of the axes."""
    edge = {"transform": ax.get_xaxis_transform(), "clip_on": False, "markersize": 9}
    ax.plot(places, np.full(len(places), height), linestyle="", **edge, **look)


def gradient_flow(models: Any, ax: Axes = None) -> Axes:
    """Draw the size of each layer's weight gradient (its root mean square), after `backward`.

    `models` is a network, a loss, or a dict of those by name. A gradient that is zero or
    missing is marked at the bottom edge, and one that is not finite at the top.
    """
    flows = {label: gradient_sizes(model) for label, model in style.labelled(models).items()}
    ax = style.axes(ax)
    ax.set_yscale("log")
    for i, (label, (_, sizes)) in enumerate(flows.items()):
        layers, fits = np.arange(1, len(sizes) + 1), np.isfinite(sizes) & (sizes > 0)
        look = {"color": style.colour(i), "marker": MARKERS[i % len(MARKERS)], "label": label}
        ax.plot(layers, np.where(fits, sizes, np.nan), linewidth=2, markersize=5, **look)
        outliers = [(sizes == 0, 0, "x", "zero"), (~np.isfinite(sizes), 1, "*", "not finite")]
        for where, height, marker, what in outliers:
            if where.any():
                look.update(marker=marker, label=f"{label}: {what}" if label else what)
                mark_edge(ax, layers[where], height, **look)
    names = max((names for names, _ in flows.values()), key=len)
    step = math.ceil(len(names) / MOST_TICKS)
    ax.set_xticks(range(1, len(names) + 1, step), names[::step])
    ax.set(xlabel="layer, from input to output", ylabel="size of the gradient (RMS)")
    low, high = ax.get_ylim()
    spare = max(100 * low / high, 1) ** 0.5  # show two decades, so that equal sizes look equal
    ax.set(xlim=(0.5, len(names) + 0.5), ylim=(low / spare, high * spare))
    ax.grid(axis="y", color=PALE, linewidth=0.6)
    return style.add_legend(ax, ax.get_legend_handles_labels()[1], beside=False)


def gradient_sizes(model: Any) -> tuple[list[str], Array]:
    """The names of the weight matrices, and the root mean square of each one's gradient."""
    model = getattr(model, "network_", model)  # a fitted MLP estimator
    if isinstance(model, Tensor):
        leaves = {n.total: wrap(n) for n in node.history(model.node) if n.total and n.tracked}
        tensors = list(leaves.values())
    elif hasattr(model, "parameters"):
        tensors = model.parameters()
    else:
        raise TypeError(f"gradient_flow takes a network or a loss, not {type(model).__name__}.")
    weights = [tensor for tensor in tensors if tensor.ndim > 1] or tensors
    if all(weight.grad is None for weight in weights):
        raise ValueError("There are no gradients yet. Call loss.backward() first.")
    names = [style.literal(weight.name or i) for i, weight in enumerate(weights, 1)]
    grads = [np.ravel(0.0 if w.grad is None else w.grad).astype(float) for w in weights]
    # hypot neither overflows nor underflows, and extreme sizes are what this picture is for.
    return names, np.array([np.hypot.reduce(abs(g)) / np.sqrt(g.size) for g in grads])


def descent(
    f: Function, paths: Any, ax: Axes = None, *, limits: Any = None, resolution: int = 80
) -> Axes:
    """Draw paths over the loss `f`: its contours for two weights, and its curve for one.

    `f` takes a tensor like one point of a path. `paths` lists the weights after each step, or
    is a dict of such lists by name. `limits` is (low, high), or such a pair for each weight.
    """
    routes = {label: read_path(path) for label, path in style.labelled(paths).items()}
    shape = next(iter(routes.values())).shape[1:]
    routes = {label: route.reshape(len(route), -1) for label, route in routes.items()}
    # Always a square, since a straight path would give a very thin picture.
    view = style.view_of(np.concatenate(list(routes.values())), limits, 0.2, most=np.inf)

    def heights(points: Array) -> Array:
        with no_grad(), np.errstate(all="ignore"):
            return np.array([style.numbers(f(Tensor(w.reshape(shape)))).item() for w in points])

    ax = style.axes(ax, 6.2, 4)
    grid = style.grid_over(view, resolution if len(view) == 2 else 4 * resolution)
    if len(view) == 2:
        draw_contours(ax, heights(grid).reshape(resolution, -1), view)
    else:
        ax.plot(grid, heights(grid), color=GREY, linewidth=2)
        ax.set(xlabel="w", ylabel="loss", xlim=tuple(view[0]), ylim=ax.get_ylim())
        routes = {label: np.column_stack([w, heights(w)]) for label, w in routes.items()}
    for i, (label, route) in enumerate(routes.items()):
        look = {"color": style.colour(i), "marker": MARKERS[i % len(MARKERS)], "label": label}
        every = 1 if len(route) <= MOST_DOTS else 0.05  # a float spaces them along the line
        ax.plot(*route.T, linewidth=1.5, markersize=3.5, markevery=every, **look)
    starts = np.unique([route[0] for route in routes.values()], axis=0)
    ax.plot(*starts.T, "o", color=INK, markerfacecolor="white", markersize=8, label="start")
    return style.add_legend(ax)


def read_path(path: Any) -> Array:
    """The points of a path, up to where it stopped being finite."""
    points = list(path)
    if len(points) > 1 and isinstance(points[0], Tensor) and points[0] is points[-1]:
        raise ValueError("The path repeats one tensor. Collect w.numpy() at each step.")
    route = np.array([style.numbers(point) for point in points])
    if not len(route) or route[0].size not in (1, 2) or not np.isfinite(route[0]).all():
        raise ValueError(f"A path lists points of one or two finite weights: {route.shape}.")
    is_finite = np.isfinite(route).reshape(len(route), -1).all(axis=1)
    return route[np.logical_and.accumulate(is_finite)]


def draw_contours(ax: Axes, surface: Array, view: Array) -> None:
    """Shade the surface, darker where it is higher, with more contours near the bottom."""
    finite = surface[np.isfinite(surface)]
    levels = np.unique(np.quantile(finite if finite.size else 0, np.linspace(0, 1, 13) ** 2))
    if len(levels) > 2:
        greys = [str(light) for light in np.linspace(1, 0.75, len(levels) - 1)]
        look = {"colors": "#999999", "linewidths": 0.5, "linestyles": "-"}
        ax.contourf(surface, levels, extent=view.ravel(), colors=greys)
        ax.contour(surface, levels[1:-1], extent=view.ravel(), **look)
    ax.set(xlabel="w₁", ylabel="w₂")
    style.show_plane(ax, view)
