"""Sliding windows, and what is built on them: convolution and pooling.

Images have the shape (N, C, H, W). In memory these ops put the batch axis N last, so that
each copy and each comparison runs along one pixel of many images, and not along three pixels
of one. Nothing but the speed depends on that.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.lib.stride_tricks import sliding_window_view

from ..core.op import Op, plain_times, times
from ..core.values import Array, interceptable
from .reductions import share_of_extreme
from .registry import Builtin, implements
from .shapes import view_of

Sizes = tuple[int, ...]

PIXELS = (2, 3)  # the axes of an image that a window slides along
BAND = 2**17  # this many numbers of the patch matrix are made at a time, to stay in the cache


def slide(x: Array, size: Sizes, axis: Sizes, stride: Sizes, writeable: bool = False) -> Array:
    """A view of the windows of `x`: first a window's position, then the offset inside it."""
    every = [slice(None)] * x.ndim
    for i, step in zip(axis, stride, strict=True):
        every[i] = slice(None, None, step)
    view = sliding_window_view(x, size, axis, writeable=writeable)  # type: ignore[call-overload]
    return view[tuple(every)]


def add_windows(total: Array, parts: Array, size: Sizes, axis: Sizes, stride: Sizes) -> None:
    """Add each window in `parts` to its place in `total`. Within a turn, none overlap."""
    places = slide(total, size, axis, stride, writeable=True)
    positions = places.shape[: total.ndim]
    if math.prod(positions) < math.prod(size) and len(set(axis)) == len(axis):
        turns: Any = np.ndindex(positions)  # a few long windows
    else:
        turns = ((..., *offset) for offset in np.ndindex(size))
    for turn in turns:
        place = places[turn]
        place += parts[turn]


@interceptable
def windows(x: Array, size: Sizes, axis: Sizes, stride: Sizes) -> Array:
    """The windows of `size` along `axis`, one every `stride` elements."""
    return slide(np.asarray(x), size, axis, stride)


@interceptable
def overlap_add(parts: Array, shape: Sizes, size: Sizes, axis: Sizes, stride: Sizes) -> Array:
    """Lay windows back on zeros of `shape`. An element gets the sum of all that cover it."""
    total = np.zeros(shape, parts.dtype)
    add_windows(total, parts, size, axis, stride)
    return total


WINDOWS: Op = Builtin(
    "sliding_window_view",
    windows,
    lambda g, out, x, **how: OVERLAP_ADD(g, shape=x.shape, **how),
    formula="sliding_window_view({0}, {size})",
    signature="(3,5)",
    samples=[
        {"size": (2, 2), "axis": (0, 1), "stride": (1, 2)},
        {"size": (2, 3), "axis": (1, 1), "stride": (1, 1)},
        {"size": (3, 4), "axis": (0, 1), "stride": (1, 1)},
    ],
)
OVERLAP_ADD: Op = Builtin(
    "overlap_add",
    overlap_add,
    lambda g, out, parts, shape, **how: WINDOWS(g, **how),
    formula="overlap_add({0})",
    signature="(2,3)",
    samples=[{"shape": (n,), "size": (3,), "axis": (0,), "stride": (n - 3,)} for n in (4, 5)],
)


@implements(sliding_window_view)
def window_view(
    x: Array, window_shape: Any, axis: Any = None, *, subok: Any = False, writeable: Any = False
) -> Array:
    size = tuple(np.atleast_1d(window_shape).tolist())
    axes = normalize_axis_tuple(range(x.ndim) if axis is None else axis, x.ndim, None, True)
    return view_of(x, WINDOWS(x, size=size, axis=axes, stride=(1,) * len(axes)))


# Convolution: every patch of the images becomes a column, and one product applies all filters.


def blank(shape: Sizes, dtype: Any, make: Any = np.zeros) -> Array:
    """New images of `shape`, with the batch axis last in memory."""
    return make((*shape[1:], shape[0]), dtype).transpose(3, 0, 1, 2)


def batch_last(x: Array) -> Array:
    """The same images, with the batch axis last in memory."""
    return np.ascontiguousarray(x.transpose(1, 2, 3, 0)).transpose(3, 0, 1, 2)


def by_channel(x: Array) -> Array:
    """Images as a matrix with a row for each channel. For a band of `blank` ones, a view."""
    return x.transpose(1, 2, 3, 0).reshape(x.shape[1], math.prod(x.shape) // x.shape[1])


def framed(shape: Sizes, padding: Sizes, dtype: Any) -> tuple[Array, Array]:
    """Zeros for images of `shape` with a border, and the view of them without it."""
    n, channels, height, width = shape
    top, left = padding
    whole = blank((n, channels, height + 2 * top, width + 2 * left), dtype)
    return whole, whole[:, :, top : top + height, left : left + width]


def patches_of(x: Array, size: Sizes, stride: Sizes, padding: Sizes) -> Array:
    """What the filters see: a view of shape (N, C, rows, columns, *size)."""
    if not any(padding):
        return slide(batch_last(x), size, PIXELS, stride)
    whole, inside = framed(x.shape, padding, x.dtype)
    inside[...] = x
    return slide(whole, size, PIXELS, stride)


def bands(patches: Array) -> Iterator[tuple[slice, ...]]:
    """Cut the rows of the output into bands whose patches hold about `BAND` numbers."""
    rows = patches.shape[2]
    step = max(1, BAND * rows // max(patches.size, 1))
    return (np.s_[:, :, start : start + step] for start in range(0, rows, step))


def as_columns(patches: Array) -> Array:
    """Copy the patches into a matrix, one to a column."""
    n, channels, rows, columns, height, width = patches.shape
    moved = patches.transpose(1, 4, 5, 2, 3, 0)
    return moved.reshape(channels * height * width, rows * columns * n)


@interceptable
def convolve(x: Array, weight: Array, bias: Array, stride: Sizes, padding: Sizes) -> Array:
    """Each filter's weighted sum over each patch: filters @ patches + bias."""
    patches = patches_of(x, weight.shape[2:], stride, padding)
    filters = weight.reshape(len(weight), -1)
    shape = (len(x), len(weight), *patches.shape[2:4])
    z = blank(shape, np.result_type(x, weight, bias), np.empty)
    for band in bands(patches):
        sums = np.matmul(filters, as_columns(patches[band]), out=by_channel(z[band]))
        sums += np.reshape(bias, (-1, 1))
    return z


@interceptable
def filter_sums(x: Array, g: Array, size: Sizes, stride: Sizes, padding: Sizes) -> Array:
    """The gradient of the filters: g @ patches.T."""
    patches, g = patches_of(x, size, stride, padding), batch_last(g)
    total: Array = sum(as_columns(patches[b]) @ by_channel(g[b]).T for b in bands(patches))
    return total.T.reshape(g.shape[1], x.shape[1], *size)


@interceptable
def convolve_back(
    g: Array, weight: Array, shape: Sizes, stride: Sizes, padding: Sizes
) -> Array:
    """The gradient of the images: filters.T @ g, with each patch added back to its place."""
    whole, inside = framed(shape, padding, np.result_type(g, weight))
    size, g = weight.shape[2:], batch_last(g)
    places = slide(whole, size, PIXELS, stride, writeable=True)
    filters = weight.reshape(len(weight), -1)
    for band in bands(places):
        place = places[band].transpose(1, 4, 5, 2, 3, 0)
        parts = (filters.T @ by_channel(g[band])).reshape(place.shape)
        for i, j in np.ndindex(size):  # at one offset, no two patches overlap
            place[:, i, j] += parts[:, i, j]
    return inside


# All three are the one product of images, filters and g, so each one's rules are the others.
SLIDES = [{"stride": (1, 1), "padding": (0, 0)}, {"stride": (2, 2), "padding": (1, 1)}]

CONV2D: Op = Builtin(
    "conv2d",
    convolve,
    lambda g, out, x, weight, bias, **how: CONV2D_BACK(g, weight, shape=x.shape, **how),
    lambda g, out, x, weight, bias, **how: CONV2D_FILTERS(x, g, size=weight.shape[2:], **how),
    lambda g, out, x, weight, bias, **how: g.sum((0, 2, 3)),
    formula="conv2d({0}, {1}) + {2}",
    signature="(n,c,3,4),(f,c,2,3),(f)",
    samples=[*SLIDES, {"stride": (1, 3), "padding": (2, 0)}],
)
CONV2D_BACK: Op = Builtin(
    "conv2d_transpose",
    convolve_back,
    lambda h, out, g, weight, shape, **how: CONV2D(h, weight, 0, **how),
    lambda h, out, g, weight, shape, **how: CONV2D_FILTERS(h, g, size=weight.shape[2:], **how),
    formula="conv2d_transpose({0}, {1})",
    signature="(2,f,2,2),(f,2,3,3)",
    samples=[{"shape": (2, 2, 4, 4), **how} for how in SLIDES],
)
CONV2D_FILTERS: Op = Builtin(
    "conv2d_filters",
    filter_sums,
    lambda h, out, x, g, size, **how: CONV2D_BACK(g, h, shape=x.shape, **how),
    lambda h, out, x, g, size, **how: CONV2D(x, h, 0, **how),
    formula="conv2d_filters({0}, {1})",
    signature="(n,c,4,4),(n,f,2,2)",
    samples=[{"size": (3, 3), **how} for how in SLIDES],
)


# Pooling. NumPy reduces short axes slowly, so these take one offset of all windows at a time.


def offsets(x: Array, size: Sizes, stride: Sizes, writeable: bool = False) -> list[Array]:
    """For each offset in the window, the pixels that all the windows have there."""
    view = slide(x, size, PIXELS, stride, writeable)
    return [view[..., i, j] for i, j in np.ndindex(size)]


@interceptable
def largest(x: Array, size: Sizes, stride: Sizes) -> Array:
    """The maximum of each window."""
    first, *others = offsets(x, size, stride)
    top = first.copy("K")
    for pixels in others:
        np.maximum(top, pixels, out=top)
    return top


@interceptable
def share_out(g: Array, x: Array, top: Array, size: Sizes, stride: Sizes) -> Array:
    """Hand each window's gradient to the pixel that equals its `top`. Ties share evenly."""
    winners = [pixels == top for pixels in offsets(x, size, stride)]
    ties = np.zeros_like(top, np.min_scalar_type(len(winners)))
    for won in winners:
        ties += won.view(np.uint8)
    share = np.empty_like(top, np.result_type(g, 1.0))
    share[...] = g
    share /= ties
    total = np.zeros_like(x, share.dtype)
    multiply = np.multiply if np.isfinite(share).all() else plain_times
    for place, won in zip(offsets(total, size, stride, writeable=True), winners, strict=True):
        place += multiply(share, won)
    return total


def collect_shares(h: Array, out: Array, g: Array, x: Array, top: Array, **how: Any) -> Array:
    """The rule of `share_out`: the mean of `h` over each window's winners."""
    shares = share_of_extreme(top[..., None, None], WINDOWS(x, axis=PIXELS, **how), (-2, -1))
    return times(WINDOWS(h, axis=PIXELS, **how), shares).sum((-2, -1))


OVERLAPPING = {"size": (2, 3), "stride": (1, 1)}

MAX_POOL2D = Builtin(
    "max_pool2d",
    largest,
    lambda g, out, x, **how: MAX_UNPOOL2D(g, x, out, **how),
    formula="max_pool2d({0}, {size})",
    signature="(n,c,3,4)",
    samples=[{"size": (2, 2), "stride": (2, 2)}, OVERLAPPING],
)
MAX_UNPOOL2D = Builtin(
    "max_unpool2d",
    share_out,
    collect_shares,
    None,
    None,
    formula="max_unpool2d({0}, {1})",
    signature="(n,c,2,2),(n,c,3,4),(n,c,2,2)",
    samples=[OVERLAPPING],
    prepare=lambda g, x, top: (g, x, MAX_POOL2D(x, **OVERLAPPING)),
)
