"""Pictures of what is inside a layer: its activation function, and its filters."""

import math
from typing import Any

import numpy as np

from ..nn.activations import Activation, as_function, name_of
from ..nn.convolution import Conv2d
from ..nn.module import Module
from ..tensor.tensor import Tensor
from ..tensor.values import Array
from ..transforms.gradients import grad
from . import style
from .networks import name_of_activation
from .style import BLUE, ORANGE, PALE, Axes


def activations(*functions: Any, ax: Axes = None, limits: Any = (-4, 4)) -> Axes:
    """Draw activation functions, each with the derivative that the engine finds for it.

    Give names or functions; the default is sigmoid, tanh and relu. On a grid of axes, each
    gets a panel of its own. `limits` is the range of the input.
    """
    if len(functions) == 1 and isinstance(functions[0], list | tuple):
        functions = tuple(functions[0])
    functions = functions or ("sigmoid", "tanh", "relu")
    if style.is_grid(ax) and np.size(ax) != len(functions):
        raise ValueError(f"{len(functions)} functions need as many axes, not {np.size(ax)}.")
    z = np.linspace(limits[0], limits[1], 801)
    curves = [with_slope(function, z) for function in functions]
    shared = None if style.is_grid(ax) else style.axes(ax)
    for i, (function, (g, slope)) in enumerate(zip(functions, curves, strict=True)):
        panel = shared or style.axes(np.ravel(ax)[i])
        name = name_of_activation(function)
        panel.plot(z, broken_at_jumps(g), color=style.colour(i), linewidth=2.2, label=name)
        panel.plot(z, broken_at_jumps(slope), "--", color=style.colour(i), label=f"{name}′")
    for panel in [shared] if shared else np.ravel(ax):
        panel.axhline(0, color=PALE, zorder=0)
        panel.axvline(0, color=PALE, zorder=0)
        panel.set(xlabel="z", xlim=tuple(limits))
        if len(functions) > 1:  # limit the height, so that bounded functions stay readable
            slopes = np.concatenate([slope for _, slope in curves])
            middle = np.concatenate([g[300:501] for g, _ in curves])
            shown = np.concatenate([slopes, middle, [-1, 1.5]])
            panel.set_ylim(style.span(shown[np.isfinite(shown)], 0.06))
        style.add_legend(panel, beside=True)
    return shared or ax


def with_slope(activation: Activation, z: Array) -> tuple[Array, Array]:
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
    found = list(layer.parts(Conv2d).values()) if isinstance(layer, Module) else []
    if not found:
        raise ValueError("filters needs a Conv2d, or a network that has one.")
    weight = style.numbers(found[0].weight)
    count, channels, height, width = weight.shape
    tiles = np.pad(weight, [(0, 0), (0, 0), (0, 1), (0, 1)], constant_values=np.nan)
    if channels == 1:  # break the single row into several
        across = min(count, max(8, math.ceil(math.sqrt(2 * count))))
        spare = [(0, -count % across), (0, 0), (0, 0), (0, 0)]
        tiles = np.pad(tiles, spare, constant_values=np.nan)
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
