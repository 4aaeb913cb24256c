"""Labelled examples, and the regions into which a classifier divides its inputs."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..tensor.values import Array
from .examples import Points, read_points
from .scores import Scorer
from .space import draw_box
from .style import (
    GREY,
    INK,
    Axes,
    add_legend,
    axes,
    colour,
    flat,
    grid_over,
    is_grid,
    key,
    new_figure,
    numbers,
    short,
    show_plane,
    span,
    view_of,
)

Scores = Callable[[Array], Array]

TINT = 0.16  # the opacity of a region
MARGIN = {"color": GREY, "alpha": 0.22}


def points(X: Any, y: Any, ax: Axes = None, *, legend: bool = True) -> Axes:
    """Draw examples of one or two features, with a colour and a shape for each class."""
    data = read_points(X, y)
    view, ax = view_of(data.X), axes(ax, 6.2, 4 if len(data.names) == 2 else 1.5)
    data.draw(ax, np.unique(data.y), np.column_stack([data.X, 0 * data.X])[:, :2])
    if len(view) == 2:
        show_plane(ax, view)
    else:
        ax.set(xlim=tuple(view[0]), yticks=[])
    if legend:
        add_legend(ax, beside=True)
    return ax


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
    ratio = 0.8 if feature_map is None else 1  # two panels look best as equal squares
    view = view_of(points.X, limits, ratio=ratio)
    if feature_map is None:
        scorer = Scorer(model, points, flat(grid_over(view, 20)), threshold)
        ax = axes(ax, 6.2, 4)
        Picture(ax, scorer, scorer, points, support_of(model, points)).draw(view, resolution)
        if legend:
            add_legend(ax, beside=True)
        return ax

    features = read_points(feature_map(points.X), y, "φ", most=3)
    check_fitted_on_features(model, points, features)
    phi: Scores = lambda inputs: numbers(feature_map(inputs)).reshape(len(inputs), -1)
    scorer = Scorer(model, features, phi(flat(grid_over(view, 20))), threshold)
    left, right = pair = two_axes(ax, solid=len(features.names) == 3)
    support = support_of(model, features)
    inputs = Picture(left, scorer, lambda x: scorer(phi(x)), points, support)
    inputs.draw(view, resolution)
    mapped = Picture(right, scorer, scorer, features, support)
    mapped.draw(view_of(features.X, ratio=ratio), resolution)
    left.set_title("input space")
    right.set_title("feature space")
    if legend and ax is None:
        entries = left.get_legend_handles_labels()
        left.figure.legend(*entries, loc="outside lower center", ncols=4, frameon=False)
    elif legend:
        add_legend(left)
    return pair


class Picture:
    """One panel of `boundary`. `support` marks an SVM's support vectors, and is else None."""

    def __init__(
        self, ax: Axes, scorer: Scorer, f: Scores, points: Points, support: Array
    ) -> None:
        self.ax, self.scorer, self.f = ax, scorer, f
        self.points, self.support = points, support
        self.has_margins = support is not None and len(scorer.classes) == 2

    def draw(self, view: Array, resolution: int) -> None:
        """Draw the classifier in as many dimensions as there are features."""
        if len(view) == 1:
            self.curve(view, 4 * resolution)
        elif len(view) == 2:
            self.regions(view, resolution)
        else:
            self.examples(self.points.X)
            draw_box(self.ax, self.f, self.scorer.threshold, view)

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
        key(self.ax, f"f = {short(self.scorer.threshold)}", **border)
        if not self.has_margins:
            return [(self.scorer.threshold, border)]
        margin = {"linewidth": 1.3, "linestyle": "--"}
        key(self.ax, "f = ±1", color=GREY, **margin)
        key(self.ax, "margin", linewidth=9, solid_capstyle="butt", **MARGIN)
        sides = [(level, {"color": colour(i), **margin}) for i, level in enumerate((-1.0, 1.0))]
        return [(self.scorer.threshold, border), *sides]

    def regions(self, view: Array, resolution: int) -> None:
        """Tint each class's part of the plane, and draw the borders."""
        ax, grid = self.ax, grid_over(view, resolution)
        scores = self.f(flat(grid))

        def field(values: Array) -> tuple[Array, ...]:
            return *grid.transpose(2, 0, 1), values.reshape(grid.shape[:2])

        def line(values: Array, level: float, **look: Any) -> None:
            if (values < level).any() and (values > level).any():
                ax.contour(*field(values), [level], **{f"{k}s": [v] for k, v in look.items()})

        self.examples(self.points.X)
        for i, lead in enumerate(self.scorer.leads(scores)):
            if (lead > 0).any():
                ax.contourf(*field(lead), [0, np.inf], colors=[colour(i)], alpha=TINT)
            if scores.ndim == 2:
                line(lead, 0, color=INK, linewidth=1.2, linestyle="-")
        if self.has_margins:
            ax.contourf(*field(scores), [-1, 1], colors=GREY, alpha=MARGIN["alpha"])
        for level, look in self.levels(1.8) if scores.ndim == 1 else ():
            line(scores, level, **look)
        show_plane(ax, view)

    def curve(self, view: Array, resolution: int) -> None:
        """For one feature: the curve f(x), its examples, and the range of each class."""
        ax, x = self.ax, grid_over(view, resolution)[:, 0]
        scores, at_points = self.f(x[:, None]), self.f(self.points.X)
        full_height = {"transform": ax.get_xaxis_transform(), "alpha": TINT, "linewidth": 0}
        for i, lead in enumerate(self.scorer.leads(scores)):
            ax.fill_between(x, 0, 1, where=lead > 0, color=colour(i), **full_height)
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
                ax.plot(x, score, color=colour(i))
            shown = at_points
        ax.set(xlim=tuple(view[0]), ylim=span(shown, 0.25), ylabel="f(x)")


def two_axes(ax: Axes, solid: bool) -> Array:
    """The axes for input space and feature space. The second is 3-D if `solid`."""
    if ax is None:
        figure = new_figure(8.6, 4.2)
        figure.get_layout_engine().set(wspace=0.1)
        projection = "3d" if solid else None
        ax = figure.add_subplot(121), figure.add_subplot(122, projection=projection)
    if not is_grid(ax) or np.size(ax) != 2 or hasattr(np.ravel(ax)[1], "zaxis") != solid:
        raise ValueError(
            "With a feature_map, ax must be a pair of axes, as plt.subplots(1, 2) gives. "
            'For three features, the second needs projection="3d".'
        )
    return np.array([axes(each) for each in np.ravel(ax)])


def support_of(model: Any, points: Points) -> Array:
    """Which of the points are the model's support vectors; None if it is no SVM."""
    if len(getattr(model, "steps", ())) > 1 and hasattr(model[-1], "support_vectors_"):
        # A pipeline of scikit-learn's, whose SVM saw the points transformed.
        seen = model[:-1].transform(points.as_input(points.X, model))
        return support_of(model[-1], points._replace(X=numbers(seen)))
    if not hasattr(model, "support_vectors_"):
        return None
    if is_training_set(model, points):  # of two equal points, only one may be in the support
        return np.isin(np.arange(len(points.X)), model.support_)
    known = set(map(tuple, numbers(model.support_vectors_).tolist()))
    return np.array([tuple(point) in known for point in points.X.tolist()])


def is_training_set(svm: Any, points: Points) -> bool:
    """Whether the support vectors are among `points`, in the rows that the SVM names."""
    in_range = np.all(svm.support_ < len(points.X))
    return bool(in_range) and np.array_equal(points.X[svm.support_], svm.support_vectors_)


def check_fitted_on_features(model: Any, points: Points, features: Points) -> None:
    """Refuse a model that takes the inputs themselves, for which the picture would be false."""
    fits = getattr(model, "n_features_in_", len(features.names)) == len(features.names)
    if fits and hasattr(model, "support_vectors_"):
        fits = is_training_set(model, features) or not is_training_set(model, points)
    if not fits:
        raise ValueError(
            "This model was fitted on X itself. To see both spaces, fit it on feature_map(X)."
        )
