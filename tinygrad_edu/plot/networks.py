"""A network as neurons and the weights between them."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ..nn.activations import name_of
from ..nn.layers import Apply, Layer, Linear
from ..nn.module import Module
from ..tensor.values import Array
from . import style
from .style import BLUE, GREY, INK, ORANGE, PALE, Axes

MOST_NEURONS = 10  # of a wider layer, only the first and the last few are drawn
MOST_LAYERS = 12
MOST_NUMBERS = 12  # with more weights than this in a layer, their values are left out


class Stage(NamedTuple):
    """One layer of neurons."""

    weight: Array
    bias: Array  # None for a layer without one
    activation: str


def network(model: Any, ax: Axes = None, *, values: bool | None = None) -> Axes:
    """Draw neurons as circles, and weights as lines that are thicker where they are larger.

    `model` is a stack of `Linear` layers, or a fitted perceptron, linear SVM or MLP estimator.
    `values` writes each weight on its line and each bias in its neuron, which is the default
    for small networks.
    """
    stages = stages_of(model)
    if len(stages) > MOST_LAYERS:
        raise ValueError(
            f"{len(stages)} layers are more than the {MOST_LAYERS} that this picture has room "
            "for. See te.draw, which folds deep networks, or plot.gradient_flow."
        )
    sizes = [len(stages[0].weight), *(stage.weight.shape[1] for stage in stages)]
    shown = [drawn_neurons(size) for size in sizes]
    tallest = max(map(len, shown))
    if values is None:
        values = max(stage.weight.size for stage in stages) <= MOST_NUMBERS and tallest <= 5
        values = values and len(stages) <= 4
    gap = max(2.6, 0.8 * tallest, 1.6 * tallest / len(stages)) if len(stages) < 6 else 3.2
    places = [column(i * gap, len(shown[i]), size) for i, size in enumerate(sizes)]
    width, height = len(stages) * gap + 2, tallest + 1.6
    ax = style.axes(ax, min(max(3.9 * width / height, 4.5), 14), 4.2)

    largest = max(abs(s.weight[np.isfinite(s.weight)]).max(initial=0) for s in stages)
    for i, stage in enumerate(stages):
        weight = stage.weight[np.ix_(shown[i], shown[i + 1])]
        draw_weights(ax, places[i], places[i + 1], weight, largest or 1, values)
    for i, (neurons, size, at) in enumerate(zip(shown, sizes, places, strict=True)):
        texts, kind = [""] * len(neurons), stages[i - 1].activation if i else "input"
        if i == 0 and (values or size <= MOST_NEURONS):
            texts = [f"$x_{{{n + 1}}}$" for n in neurons]
        elif values and stages[i - 1].bias is not None:
            texts = [style.short(b, 2) for b in stages[i - 1].bias[neurons]]
        kind += "s" * (size > 1 and kind in ("input", "output"))
        caption = f"{size} {kind}" if len(stages) < 6 else f"{size}\n{kind}"
        look = {"facecolor": "white" if i else PALE, "edgecolor": INK, "zorder": 2}
        for place, text in zip(at, texts, strict=True):
            ax.add_patch(style.matplotlib("patches").Circle(place, 0.34, linewidth=1.2, **look))
            ax.text(*place, text, ha="center", va="center_baseline")
        if size > len(neurons):
            ax.text(at[0, 0], 0, "⋮", ha="center", va="center", fontsize="large")
        ax.text(at[0, 0], -tallest / 2 - 0.45, caption, ha="center", va="top")

    style.key(ax, "positive weight", color=BLUE, linewidth=2)
    style.key(ax, "negative weight", color=ORANGE, linewidth=2)
    title = "The number in a neuron is its bias." if values else None
    ax.legend(loc="upper center", bbox_to_anchor=(0.5, 0), ncols=2, frameon=False, title=title)
    bottom = -tallest / 2 - (1.1 if len(stages) < 6 else 1.8)
    ax.set(xlim=(-1, width - 1), ylim=(bottom, tallest / 2 + 0.5), aspect="equal")
    ax.set_axis_off()
    return ax


def stages_of(model: Any) -> list[Stage]:
    """The layers of `model`, which must form a chain."""
    if hasattr(model, "coefs_"):
        names = [name_of_activation(model.activation)] * (len(model.coefs_) - 1) + ["output"]
        return list(map(Stage, model.coefs_, model.intercepts_, names))
    if hasattr(model, "coef_"):
        weight, bias = np.atleast_2d(model.coef_).T, np.atleast_1d(model.intercept_)
        is_threshold_unit = len(getattr(model, "classes_", ())) == 2
        return [Stage(weight, bias, "sign" if is_threshold_unit else "output")]
    stages: list[Stage] = []
    for part in model.parts(Module).values() if isinstance(model, Module) else ():
        if isinstance(part, Linear):
            name = "linear" if part.activation is None else name_of_activation(part.activation)
            biases = None if part.bias is None else style.numbers(part.bias)
            stages.append(Stage(style.numbers(part.weight), biases, name))
        elif isinstance(part, Apply) and stages and stages[-1].activation == "linear":
            stages[-1] = stages[-1]._replace(activation=style.literal(part.describe()))
        elif isinstance(part, Layer):
            raise ValueError("network needs Linear layers. Try plot.filters or te.draw.")
    if not stages or any(a.weight.shape[1] != len(b.weight) for a, b in pairwise(stages)):
        raise ValueError(
            "network needs a chain of Linear layers, each feeding the next, or a fitted "
            "estimator with weights. For any other model, see te.draw."
        )
    return stages


def name_of_activation(activation: Any) -> str:
    return style.literal(activation if isinstance(activation, str) else name_of(activation))


def drawn_neurons(size: int) -> list[int]:
    """The numbers of the neurons that there is room for."""
    half = MOST_NEURONS // 2 - 1
    return [*range(size)] if size <= MOST_NEURONS else [*range(half), *range(size - half, size)]


def column(x: float, drawn: int, size: int) -> Array:
    """Where a layer's neurons go, with a gap in the middle if some are left out."""
    heights = (drawn - 1) / 2 - np.arange(drawn)
    if drawn < size:
        heights += np.sign(heights) / 2
    return np.column_stack([np.full(drawn, x), heights])


def draw_weights(
    ax: Axes, sources: Array, targets: Array, weight: Array, largest: float, values: bool
) -> None:
    """Join two columns of neurons, with the strongest weights on top."""
    # The numbers go near the larger layer, where the lines are furthest apart.
    along = 0.3 if weight.size <= 4 else 0.78 if len(targets) > len(sources) else 0.22
    for (i, j), w in sorted(np.ndenumerate(weight), key=lambda entry: abs(entry[1])):
        strength = min(1, abs(w) / largest)
        shade = BLUE if w > 0 else ORANGE if w < 0 else GREY
        look: Any = {"linewidth": 0.3 + 3 * strength, "alpha": 0.3 + 0.6 * strength}
        ax.plot(*np.transpose([sources[i], targets[j]]), color=shade, zorder=1, **look)
        if values:
            x, y = sources[i] + along * (targets[j] - sources[i])
            box = {"facecolor": "white", "edgecolor": "none", "pad": 0.8}
            size = "medium" if weight.size <= 8 else "x-small"
            look = {"size": size, "bbox": box, "ha": "center", "va": "center"}
            ax.text(x, y, style.short(w, 2), color=shade, **look)
