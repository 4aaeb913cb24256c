"""Layers for images, in PyTorch's layout: (examples, channels, height, width)."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..ops.windows import CONV2D, MAX_POOL2D
from ..tensor.errors import check_count, describe
from ..tensor.tensor import Tensor
from ..tensor.values import Seed
from .activations import Activation, initial_weights
from .arguments import as_generator, as_input, check_sizes, wrong_shape
from .layers import Layer
from .module import Module, readable

Pair = tuple[int, int]


class Conv2d(Layer):
    """Slide `out_channels` small filters over images, then apply the activation, if any.

    `weight` has shape (out_channels, in_channels, height, width), and as in PyTorch a filter
    is not flipped. `kernel_size`, `stride` and `padding` are each a number or a pair
    (down, across). `padding` is the width of a border of zeros; "same" keeps the image's size.

    >>> layer = Conv2d(1, 8, kernel_size=3, padding="same", activation="relu", seed=0)
    >>> layer(np.ones((5, 1, 28, 28))).shape
    (5, 8, 28, 28)
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int | Pair,
        stride: int | Pair = 1,
        padding: int | Pair | str = 0,
        activation: Activation = None,
        seed: Seed = None,
        dtype: Any = np.float64,
        *,
        bias: bool = True,
    ) -> None:
        check_sizes("Conv2d", in_channels=in_channels, out_channels=out_channels)
        self.kernel_size = as_pair("Conv2d: kernel_size", kernel_size)
        self.stride = as_pair("Conv2d: stride", stride)
        self.padding = padding_for(padding, self.kernel_size, self.stride)
        area = math.prod(self.kernel_size)
        shape = (out_channels, in_channels, *self.kernel_size)
        fans = in_channels * area, out_channels * area
        weight = initial_weights(shape, fans, activation, as_generator(seed))
        super().__init__(weight, out_channels, activation, dtype, bias)

    def forward(self, x: Any) -> Tensor:
        x = as_input(x, self.weight.dtype)
        check_images(self, x, channels=self.weight.shape[1])
        images = x if x.ndim == 4 else x[None]
        bias = 0 if self.bias is None else self.bias
        z = CONV2D(images, self.weight, bias, stride=self.stride, padding=self.padding)
        return self.activate(z if x.ndim == 4 else z[0])

    def describe(self) -> str:
        out_channels, in_channels = readable(self.weight).shape[:2]
        return self.describe_with(in_channels, out_channels, *window_settings(self, (1, 1)))


class Pool2d(Module):
    """Base of the layers that turn each window of an image into one number."""

    pool: Callable[..., Any]  # computes the result for a batch of images
    _one_box = True

    def __init__(
        self, kernel_size: int | Pair, stride: int | Pair | None = None, padding: int | Pair = 0
    ) -> None:
        name = type(self).__name__
        self.kernel_size = as_pair(f"{name}: kernel_size", kernel_size)
        self.stride = as_pair(f"{name}: stride", kernel_size if stride is None else stride)
        self.padding = as_pair(f"{name}: padding", padding, least=0)
        if any(p > k // 2 for p, k in zip(self.padding, self.kernel_size, strict=True)):
            raise ValueError(f"{name}: padding must be at most half of kernel_size.")

    def forward(self, x: Any) -> Any:
        x = as_input(x)
        check_images(self, x)
        return self.pool(x) if x.ndim == 4 else self.pool(x[None])[0]

    def describe(self) -> str:
        return f"{type(self).__name__}({', '.join(window_settings(self, self.kernel_size))})"


class MaxPool2d(Pool2d):
    """Keep the largest value of each window. Without a `stride`, windows do not overlap.

    Values that tie for a window's maximum share its gradient evenly.

    >>> MaxPool2d(2)(np.arange(16.0).reshape(1, 1, 4, 4)).numpy()
    array([[[[ 5.,  7.],
             [13., 15.]]]])
    """

    def pool(self, x: Tensor) -> Any:
        return MAX_POOL2D(x, size=self.kernel_size, stride=self.stride, padding=self.padding)


class AvgPool2d(Pool2d):
    """Take the mean of each window. The zeros of `padding` count in it, as in PyTorch.

    >>> AvgPool2d(2)(np.arange(16.0).reshape(1, 1, 4, 4)).numpy()
    array([[[[ 2.5,  4.5],
             [10.5, 12.5]]]])
    """

    def pool(self, images: Any) -> Any:
        if images.dtype.kind != "f":  # a sum of uint8 pixels would overflow
            images = images.astype(float)
        if any(self.padding):
            images = np.pad(images, [(width, width) for width in (0, 0, *self.padding)])
        # Add up the rows of each window, and then its columns.
        for axis, size, stride in zip((2, 3), self.kernel_size, self.stride, strict=True):
            before, span = (slice(None),) * axis, images.shape[axis] - size + 1
            parts = [images[(*before, slice(i, i + span, stride))] for i in range(size)]
            images = sum(parts[1:], parts[0])
        return images / math.prod(self.kernel_size)


class Flatten(Module):
    """Reshape each example to one row, as a `Linear` layer needs it.

    >>> Flatten()(np.ones((5, 8, 7, 7))).shape
    (5, 392)
    """

    def forward(self, x: Any) -> Any:
        x = as_input(x)
        if x.ndim < 2:
            raise wrong_shape(self, "a batch", x, "For a single example, pass x[None].")
        return x.reshape(len(x), math.prod(x.shape[1:]))


def as_pair(what: str, value: Any, least: int = 1) -> Pair:
    """Read a size that is given for both directions at once, or as (down, across)."""
    pair = tuple(value) if isinstance(value, tuple | list | np.ndarray) else (value, value)
    for size in pair if len(pair) == 2 else [value]:
        check_count(what, size, least)
    return int(pair[0]), int(pair[1])


def padding_for(padding: Any, size: Pair, stride: Pair) -> Pair:
    """The border that a convolution's `padding` stands for."""
    if not isinstance(padding, str):
        return as_pair("Conv2d: padding", padding, least=0)
    if padding == "same" and stride == (1, 1) and size[0] % 2 and size[1] % 2:
        return size[0] // 2, size[1] // 2
    if padding != "valid":
        raise ValueError(
            f"Conv2d cannot use padding={padding!r}. It is a number, 'same' or 'valid', and "
            "'same' needs stride 1 and an odd kernel_size."
        )
    return 0, 0


def check_images(layer: Conv2d | Pool2d, x: Tensor, channels: int | None = None) -> None:
    """Refuse what is neither a batch of images nor one image, or is too small for a window."""
    if x.ndim not in (3, 4) or channels not in (None, x.shape[-3]):
        raise ValueError(
            f"{layer.describe()} takes images (N, {channels or 'C'}, height, width), "
            f"not {describe(x.node)}. Flat rows need x.reshape(...), grey images x[:, None], "
            "and images with the channels last x.transpose(0, 3, 1, 2)."
        )
    sides = zip(x.shape[-2:], layer.padding, layer.kernel_size, strict=True)
    if any(side + 2 * border < window for side, border, window in sides):
        cure = "Its window does not fit. Make it smaller, pad more, or pool less before it."
        raise wrong_shape(layer, "larger images", x, cure)


def window_settings(layer: Conv2d | Pool2d, usual_stride: Pair) -> list[str]:
    """The window's size, and its stride and padding where they are not the default."""
    sizes = layer.kernel_size, layer.stride, layer.padding
    size, stride, padding = (str(pair[0] if pair[0] == pair[1] else pair) for pair in sizes)
    settings = [size, f"stride={stride}"] if layer.stride != usual_stride else [size]
    return [*settings, f"padding={padding}"] if any(layer.padding) else settings
