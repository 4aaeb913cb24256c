"""Pictures of a network's parts: its neurons and weights, its activations, and its filters."""

import math
from itertools import pairwise
from typing import Any

import numpy as np

from ..nn.activations import as_function, name_of
from ..nn.convolution import Conv2d
from ..nn.layers import Apply, Layer, Linear
from ..nn.module import walk
from ..tensor.tensor import Tensor
from ..tensor.values import Array
from ..transforms.gradients import grad
from . import style
from .style import BLUE, GREY, INK, ORANGE, PALE, Axes

MOST_NEURONS = 10  # of a wider layer, only the first four and the last four are drawn
MOST_LAYERS = 12
MOST_NUMBERS = 12  # with more weights than this in a layer, their values are left out


def network(model: Any, ax: Axes = None, *, values: bool | None = None) -> Axes:
    """Draw neurons as circles, and weights as lines that are thicker where they are larger.

    `model` is a stack of `Linear` layers, or a fitted perceptron, linear SVM or MLP estimator.
    `values` writes each weight on its line and each bias in its neuron, which is the default
    for small networks.
    """
    weights, biases, names = zip(*layers_of(model), strict=True)
    depth, sizes = len(weights), [len(weights[0]), *(weight.shape[1] for weight in weights)]
    if depth > MOST_LAYERS:
        raise ValueError(f"{depth} layers are more than the limit, {MOST_LAYERS}. Try te.draw.")
    shown = [np.arange(n) if n <= MOST_NEURONS else np.r_[:4, n - 4 : n] for n in sizes]
    tallest = max(map(len, shown))
    if values is None:
        values = max(map(np.size, weights)) <= MOST_NUMBERS and tallest <= 5 and depth <= 4
    gap = max(2.6, 0.8 * tallest, 1.6 * tallest / depth) if depth < 6 else 3.2
    width, height = depth * gap + 2, tallest + 1.6
    ax = style.axes(ax, min(max(3.9 * width / height, 4.5), 14), 4.2)

    places = []
    for i, kind in enumerate(("input", *names)):
        neurons, size = shown[i], sizes[i]
        heights = (len(neurons) - 1) / 2 - np.arange(len(neurons))
        if size > len(neurons):  # leave a gap for the others
            heights += np.sign(heights) / 2
            ax.text(i * gap, 0, "⋮", ha="center", va="center", fontsize="large")
        places.append(np.column_stack([np.full(len(neurons), i * gap), heights]))
        look = {"facecolor": "white" if i else PALE, "edgecolor": INK, "zorder": 2}
        for n, place in zip(neurons, places[i], strict=True):
            ax.add_patch(style.matplotlib("patches").Circle(place, 0.34, linewidth=1.2, **look))
            if i == 0 and (values or size <= MOST_NEURONS):
                ax.text(*place, f"$x_{{{n + 1}}}$", ha="center", va="center_baseline")
            elif values and len(bias := biases[i - 1]):
                ax.text(*place, style.short(bias[n], 2), ha="center", va="center_baseline")
        kind += "s" if size > 1 and kind in ("input", "output") else ""
        caption = f"{size} {kind}" if depth < 6 else f"{size}\n{kind}"
        ax.text(i * gap, -tallest / 2 - 0.45, caption, ha="center", va="top")
    largest = max(abs(weight[np.isfinite(weight)]).max(initial=0) for weight in weights) or 1
    for i, weight in enumerate(weights):
        drawn = weight[np.ix_(shown[i], shown[i + 1])]
        draw_weights(ax, places[i], places[i + 1], drawn, largest, values)

    style.key(ax, "positive weight", color=BLUE, linewidth=2)
    style.key(ax, "negative weight", color=ORANGE, linewidth=2)
    title = "The number in a neuron is its bias." if values else None
    ax.legend(loc="upper center", bbox_to_anchor=(0.5, 0), ncols=2, frameon=False, title=title)
    bottom = -tallest / 2 - (1.1 if depth < 6 else 1.8)
    ax.set(xlim=(-1, width - 1), ylim=(bottom, tallest / 2 + 0.5), aspect="equal")
    ax.set_axis_off()
    return ax


def layers_of(model: Any) -> list[tuple[Array, Array, str]]:
    """The weights, the biases and the activation's name for each layer of a chain."""
    if hasattr(model, "coefs_"):
        names = [label_of(model.activation)] * (len(model.coefs_) - 1) + ["output"]
        return list(zip(model.coefs_, model.intercepts_, names, strict=True))
    if hasattr(model, "coef_"):
        name = "sign" if len(getattr(model, "classes_", ())) == 2 else "output"
        return [(np.atleast_2d(model.coef_).T, np.atleast_1d(model.intercept_), name)]
    found: list[tuple[Array, Array, str]] = []
    parts = [part for _, part in walk(model) if isinstance(part, Layer | Apply)]
    for part in parts:
        if isinstance(part, Linear):
            bias = style.numbers([] if part.bias is None else part.bias)
            name = label_of(part.activation or "linear")
            found.append((style.numbers(part.weight), bias, name))
        elif found and found[-1][2] == "linear":
            found[-1] = (*found[-1][:2], label_of(part.describe()))
    is_chain = all(a[0].shape[1] == len(b[0]) for a, b in pairwise(found))
    if not found or not is_chain or any(isinstance(part, Conv2d) for part in parts):
        raise ValueError(
            "network needs a chain of Linear layers, each feeding the next, or a fitted "
            "estimator with weights. For any other model, see plot.filters or te.draw."
        )
    return found


def label_of(activation: Any) -> str:
    return style.literal(activation if isinstance(activation, str) else name_of(activation))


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
            look = {"size": "medium" if weight.size <= 8 else "x-small", "bbox": box}
            ax.text(x, y, style.short(w, 2), color=shade, ha="center", va="center", **look)


def activations(*functions: Any, ax: Axes = None, limits: Any = (-4, 4)) -> Axes:
    """Draw activation functions, each with the derivative that the engine finds for it.

    Give names or functions; the default is sigmoid, tanh and relu. On a grid of axes, each
    gets a panel of its own. `limits` is the range of the input.
    """
    if len(functions) == 1 and isinstance(functions[0], list | tuple):
        functions = tuple(functions[0])
    functions = functions or ("sigmoid", "tanh", "relu")
    is_grid, z = isinstance(ax, style.GRID), np.linspace(limits[0], limits[1], 801)
    if is_grid and np.size(ax) != len(functions):
        raise ValueError(f"{len(functions)} functions need as many axes, not {np.size(ax)}.")
    curves = [with_slope(function, z) for function in functions]
    panels = list(map(style.axes, np.ravel(ax)))
    for i, (g, slope) in enumerate(curves):
        panel, name = panels[i % len(panels)], label_of(functions[i])
        panel.plot(z, broken_at_jumps(g), color=style.colour(i), linewidth=2.2, label=name)
        panel.plot(z, broken_at_jumps(slope), "--", color=style.colour(i), label=f"{name}′")
    shown = np.concatenate([[-1, 1.5], *(np.append(g[300:501], slope) for g, slope in curves)])
    for panel in panels:
        panel.axhline(0, color=PALE, zorder=0)
        panel.axvline(0, color=PALE, zorder=0)
        panel.set(xlabel="z", xlim=tuple(limits))
        if len(functions) > 1:  # limit the height, so that bounded functions stay readable
            panel.set_ylim(style.limits_for(shown[np.isfinite(shown)], 0.06))
        style.add_legend(panel)
    return ax if is_grid else panels[0]


def with_slope(activation: Any, z: Array) -> tuple[Array, Array]:
    """The values of an elementwise function at `z`, and of its derivative."""
    function = as_function(activation) or (lambda x: x)
    if name_of(function) == "softmax":
        raise ValueError("softmax depends on several inputs at once, so it has no curve.")
    with np.errstate(all="ignore"):
        return style.numbers(function(Tensor(z))), grad(lambda x: function(x).sum())(z)


def broken_at_jumps(y: Array) -> Array:
    """Put NaN where `y` jumps, so that no vertical line is drawn there."""
    steps = np.pad(abs(np.diff(y)), 1)
    jumps = steps[1:-1] > 10 * (steps[:-2] + steps[2:]) + 1e-6
    return np.where(np.append(jumps, False), np.nan, y)


def filters(layer: Any, ax: Axes = None) -> Axes:
    """Draw the filters of a `Conv2d`, or of a network's first one, as small images.

    With several input channels, each filter is a column that has an image for each channel.
    """
    found = [part for _, part in walk(layer) if isinstance(part, Conv2d)]
    if not found:
        raise ValueError("filters needs a Conv2d, or a network that has one.")
    weight = style.numbers(found[0].weight)
    count, channels, height, width = weight.shape
    tiles = np.pad(weight, [(0, 0), (0, 0), (0, 1), (0, 1)], constant_values=np.nan)
    if channels == 1:  # break the single row into several
        across = min(count, max(8, math.ceil(math.sqrt(2 * count))))
        tiles = np.concatenate([tiles, np.full((-count % across, *tiles.shape[1:]), np.nan)])
        tiles = tiles.reshape(-1, across, height + 1, width + 1).swapaxes(0, 1)
    mosaic = np.block([list(row) for row in tiles.swapaxes(0, 1)])[:-1, :-1]

    ax = style.axes(ax, 6.4, float(np.clip(5.4 * len(mosaic) / mosaic.shape[1] + 0.6, 1.8, 5)))
    colours = [ORANGE, "#F4F4F4", BLUE]
    shades = style.matplotlib("colors").LinearSegmentedColormap.from_list("", colours)
    largest = abs(weight).max() or 1
    image = ax.imshow(mosaic, shades, vmin=-largest, vmax=largest, interpolation="nearest")
    ax.figure.colorbar(image, cax=ax.inset_axes([1.03, 0, 0.025, 1]), label="weight")
    ax.set(xticks=[], yticks=[], title=f"{count} filters of {height} × {width}", frame_on=False)
    if channels > 1:
        ax.set(xlabel="filter", ylabel="input channel")
    return ax
