"""Labelled examples, and the regions into which a classifier divides its inputs."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..tensor.values import Array
from . import style
from .examples import Points, read_points
from .scores import Scorer
from .style import BLUE, GREY, INK, ORANGE, TINT, Axes

MARGIN = {"color": GREY, "alpha": 0.22}


def points(X: Any, y: Any, ax: Axes = None, *, legend: bool = True) -> Axes:
    """Draw examples of one or two features, with a colour and a shape for each class."""
    data = read_points(X, y)
    view, ax = style.view_of(data.X), style.axes(ax, 6.2, 4 if len(data.names) == 2 else 1.5)
    data.draw(ax, np.unique(data.y), np.column_stack([data.X, 0 * data.X])[:, :2])
    if len(view) == 2:
        style.show_plane(ax, view)
    else:
        ax.set(xlim=tuple(view[0]), yticks=[])
    return style.add_legend(ax, legend)


def boundary(
    model: Any,
    X: Any,
    y: Any,
    ax: Axes = None,
    *,
    feature_map: Callable[[Array], Any] | None = None,
    threshold: float | None = None,
    limits: Any = None,
    resolution: int = 300,
    legend: bool = True,
) -> Axes:
    """Draw the examples on the regions of a classifier; for one feature, its decision curve.

    `model` is a fitted estimator, a network, or a function of a matrix of points. For an SVM,
    the margin is shaded, and support vectors are ringed. A square marks a point that lies on
    the margin but has α = 0.

    - `feature_map`: the function that gave the features, one to three for each row of X, on
      which the model was fitted. Input space is then drawn beside feature space, and `ax` and
      the result are a pair of axes.
    - `threshold`: where a single output divides two classes. By default that is ½ for a
      probability, 0 for a logit or a margin, and half way for an output fitted to the labels.
    - `limits`: (low, high) for all axes of input space, or such a pair for each.
    - `resolution`: the number of points along each axis at which the model is evaluated.
    """
    points = read_points(X, y)
    view = style.view_of(points.X, limits)
    if feature_map is None:
        scorer = Scorer(model, points, style.grid_over(view, 20), threshold)
        ax = style.axes(ax, 6.2, 4)
        Picture(ax, scorer, scorer, points, support_of(model, points)).draw(view, resolution)
        return style.add_legend(ax, legend)

    features = read_points(feature_map(points.X), y, "φ", most=3)
    fits = getattr(model, "n_features_in_", len(features.names)) == len(features.names)
    support, in_X = support_of(model, features), support_of(model, points)
    if not fits or (support is not None and in_X.sum() > support.sum()):
        raise ValueError("This model was fitted on X itself. Fit it on feature_map(X).")
    phi: Any = lambda inputs: style.numbers(feature_map(inputs)).reshape(len(inputs), -1)
    scorer = Scorer(model, features, phi(style.grid_over(view, 20)), threshold)
    left, right = pair = two_axes(ax, solid=len(features.names) == 3)
    Picture(left, scorer, lambda x: scorer(phi(x)), points, support).draw(view, resolution)
    view = style.view_of(features.X)
    Picture(right, scorer, scorer, features, support).draw(view, resolution)
    left.set_title("input space")
    right.set_title("feature space")
    if legend and ax is None:
        entries = left.get_legend_handles_labels()
        left.figure.legend(*entries, loc="outside lower center", ncols=4, frameon=False)
    style.add_legend(left, legend and ax is not None)
    return pair


class Picture:
    """One panel of `boundary`. `support` marks an SVM's support vectors, and is else None."""

    def __init__(self, ax: Axes, scorer: Scorer, f: Any, points: Points, support: Any) -> None:
        self.ax, self.scorer, self.f = ax, scorer, f
        self.points, self.support = points, support
        self.has_margins = support is not None and len(scorer.classes) == 2

    def draw(self, view: Array, resolution: int) -> None:
        """Draw the classifier in as many dimensions as there are features."""
        (self.curve, self.regions, self.box)[len(view) - 1](view, resolution)

    def examples(self, places: Array) -> None:
        self.points.draw(self.ax, self.scorer.classes, places)
        if self.support is None or not self.support.any():
            return
        self.points.ring(self.ax, places[self.support], "support vector")
        if self.has_margins:
            side = np.where(self.points.y == self.scorer.classes[1], 1, -1)
            unused = (abs(side * self.f(self.points.X) - 1) < 1e-6) & ~self.support
            if unused.any():
                self.points.ring(self.ax, places[unused], "on the margin, α = 0", "s")

    def levels(self, width: float) -> list[tuple[float, dict[str, Any]]]:
        """The values of f at which a line is drawn, each with its look. Adds legend entries."""
        border = {"color": INK, "linewidth": width, "linestyle": "-"}
        style.key(self.ax, f"f = {style.short(self.scorer.threshold)}", **border)
        if not self.has_margins:
            return [(self.scorer.threshold, border)]
        margin = {"linewidth": 1.3, "linestyle": "--"}
        style.key(self.ax, "f = ±1", color=GREY, **margin)
        style.key(self.ax, "margin", linewidth=9, solid_capstyle="butt", **MARGIN)
        sides = [(-1.0, {"color": BLUE, **margin}), (1.0, {"color": ORANGE, **margin})]
        return [(self.scorer.threshold, border), *sides]

    def regions(self, view: Array, n: int) -> None:
        """Tint each class's part of the plane, and draw the borders."""
        ax, scores = self.ax, self.f(style.grid_over(view, n))
        fill = partial(ax.contourf, extent=view.ravel())

        def line(values: Array, level: float, **look: Any) -> None:
            if (values < level).any() and (values > level).any():
                look = {f"{name}s": [value] for name, value in look.items()}
                ax.contour(values.reshape(n, n), [level], extent=view.ravel(), **look)

        self.examples(self.points.X)
        for i, lead in enumerate(self.scorer.leads(scores)):
            if (lead > 0).any():
                fill(lead.reshape(n, n), [0, np.inf], colors=[style.colour(i)], alpha=TINT)
            if scores.ndim == 2:
                line(lead, 0, color=INK, linewidth=1.2, linestyle="-")
        if self.has_margins:
            fill(scores.reshape(n, n), [-1, 1], colors=GREY, alpha=MARGIN["alpha"])
        if scores.ndim == 1:
            for level, look in self.levels(1.8):
                line(scores, level, **look)
        style.show_plane(ax, view)

    def box(self, view: Array, n: int) -> None:
        """For three features: the examples, and if f is linear, the plane of the border."""
        ax, probe = self.ax, style.grid_over(view, 3)
        self.examples(self.points.X)
        scores, affine = self.f(probe), np.column_stack([probe, np.ones(len(probe))])
        *w, b = fitted = np.linalg.lstsq(affine, scores)[0]
        if scores.ndim == 1 and np.allclose(affine @ fitted, scores, atol=1e-6) and any(w):
            slope = w * np.ptp(view, axis=1)
            k = abs(slope).argmax()  # solve for this feature, on a grid of the other two
            grid = np.insert(style.grid_over(np.delete(view, k, 0), 100), k, 0, axis=1)
            grid[:, k] = (self.scorer.threshold - b - grid @ w) / w[k]
            grid[(grid[:, k] < view[k, 0]) | (grid[:, k] > view[k, 1])] = np.nan
            ax.plot_surface(*grid.reshape(-1, 100, 3).T, color=GREY, alpha=0.3, shade=False)
            ax.view_init(12, np.degrees(np.arctan2(slope[1], slope[0])) + 80)  # from the side
        ax.set(xlim=tuple(view[0]), ylim=tuple(view[1]), zlim=tuple(view[2]))
        ax.set_box_aspect((1, 1, 1), zoom=0.88)
        ax.locator_params(nbins=4)

    def curve(self, view: Array, n: int) -> None:
        """For one feature: the curve f(x), its examples, and the range of each class."""
        ax, x = self.ax, style.grid_over(view, 4 * n)[:, 0]
        scores, at_points = self.f(x[:, None]), self.f(self.points.X)
        full_height = {"transform": ax.get_xaxis_transform(), "alpha": TINT, "linewidth": 0}
        for i, lead in enumerate(self.scorer.leads(scores)):
            ax.fill_between(x, 0, 1, where=lead > 0, color=style.colour(i), **full_height)
        heights = at_points if scores.ndim == 1 else at_points.max(axis=1)
        self.examples(np.column_stack([self.points.X, heights]))
        if scores.ndim == 1:
            ax.plot(x, scores, color=INK, linewidth=2, label="f(x)")
            for level, look in self.levels(0.8):
                ax.axhline(level, **look)
            if self.has_margins:
                ax.axhspan(-1, 1, linewidth=0, **MARGIN)
            shown = np.append(at_points, [-1, 1] if self.has_margins else self.scorer.threshold)
        else:
            for i, score in enumerate(scores.T):
                ax.plot(x, score, color=style.colour(i))
            shown = at_points
        ax.set(xlim=tuple(view[0]), ylim=style.limits_for(shown, 0.25), ylabel="f(x)")


def two_axes(ax: Axes, solid: bool) -> Array:
    """The axes for input space and feature space. The second is 3-D if `solid`."""
    if ax is None:
        figure = style.new_figure(8.6, 4.2)
        projection = "3d" if solid else None
        ax = figure.add_subplot(121), figure.add_subplot(122, projection=projection)
    if np.size(ax) != 2 or hasattr(np.ravel(ax)[1], "zaxis") != solid:
        raise ValueError("ax must be a pair of axes. For three features, the second is 3-D.")
    return np.array([style.axes(each) for each in np.ravel(ax)])


def support_of(model: Any, points: Points) -> Array:
    """Which of the points are the model's support vectors; None if it is no SVM."""
    if len(getattr(model, "steps", ())) > 1 and hasattr(model[-1], "support_vectors_"):
        # A pipeline of scikit-learn's, whose SVM saw the points transformed.
        seen = model[:-1].transform(points.as_input(points.X, model))
        return support_of(model[-1], points._replace(X=style.numbers(seen)))
    if not hasattr(model, "support_vectors_"):
        return None
    known = set(map(tuple, style.numbers(model.support_vectors_).tolist()))
    return np.array([tuple(point) in known for point in points.X.tolist()])
