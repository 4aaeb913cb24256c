"""Sliding windows, and what is built on them: convolution and pooling.

Images have the shape (N, C, H, W). In memory these ops keep them in another order (see
`memory_order`), in which each copy and each comparison has a long run of numbers to work on.
Nothing but the speed depends on that.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.lib.stride_tricks import sliding_window_view

from ..core.op import Op
from ..core.ops import plain_times, times
from ..tensor.stand_in import interceptable
from ..tensor.values import Array
from .reductions import share_of_extreme
from .registry import Builtin, implements
from .shapes import view_of

Sizes = tuple[int, ...]

PIXELS = (2, 3)  # the axes of an image that a window slides along
SMALL_BATCH = 16  # with fewer images than this, a row of pixels is the longer run
BAND = 2**21  # this many numbers of the patch matrix are made at a time, to limit memory


def slide(x: Array, size: Sizes, axis: Sizes, stride: Sizes, writeable: bool = False) -> Array:
    """A view of the windows of `x`: first a window's position, then the offset inside it."""
    every = [slice(None)] * x.ndim
    for i, step in zip(axis, stride, strict=True):
        every[i] = slice(None, None, step)
    axes: Any = axis  # NumPy takes a tuple, though some versions' annotations say otherwise
    view = sliding_window_view(x, size, axes, writeable=writeable)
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
    formula="windows({0}, size={size}, stride={stride})",
    rule_formulas=["{g}, with each window added back at its place"],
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


def memory_order(shape: Sizes) -> Sizes:
    """The order of the axes in memory: channel, row, and then column and batch."""
    return (1, 2, 3, 0) if shape[0] >= SMALL_BATCH else (1, 2, 0, 3)


def blank(shape: Sizes, dtype: Any, make: Any = np.zeros) -> Array:
    """New images of `shape`, in that order."""
    order = memory_order(shape)
    return make([shape[i] for i in order], dtype).transpose([order.index(i) for i in range(4)])


def arranged(x: Array) -> Array:
    """The same images in that order: a copy, unless they have it already."""
    if x.transpose(memory_order(x.shape)).flags.c_contiguous:
        return x
    copy = blank(x.shape, x.dtype, np.empty)
    copy[...] = x
    return copy


def by_channel(x: Array) -> Array:
    """Images as a matrix with a row for each channel. For a band of `blank` ones, a view."""
    return x.transpose(memory_order(x.shape)).reshape(x.shape[1], x.size // x.shape[1])


def framed(shape: Sizes, padding: Sizes, dtype: Any) -> tuple[Array, Array]:
    """Zeros for images of `shape` with a border, and the view of them without it."""
    n, channels, height, width = shape
    top, left = padding
    whole = blank((n, channels, height + 2 * top, width + 2 * left), dtype)
    return whole, whole[:, :, top : top + height, left : left + width]


def patches_of(x: Array, size: Sizes, stride: Sizes, padding: Sizes, fill: float = 0) -> Array:
    """What the filters see: a view of shape (N, C, rows, columns, *size)."""
    if not any(padding):
        return slide(arranged(x), size, PIXELS, stride)
    whole, inside = framed(x.shape, padding, np.result_type(x, fill))
    if fill:
        whole[...] = fill
    inside[...] = x
    return slide(whole, size, PIXELS, stride)


def bands(patches: Array) -> Iterator[tuple[slice, ...]]:
    """Cut the rows of the output into bands whose patches hold about `BAND` numbers."""
    rows = patches.shape[2]
    step = max(1, BAND * rows // max(patches.size, 1))
    return (np.s_[:, :, start : start + step] for start in range(0, rows, step))


def by_offset(patches: Array) -> Array:
    """The patches with the axes (channel, offset down, offset across, which patch...)."""
    return patches.transpose(1, 4, 5, *memory_order(patches.shape)[1:])


def as_columns(patches: Array) -> Array:
    """Copy the patches into a matrix, one to a column."""
    n, channels, rows, columns, height, width = patches.shape
    return by_offset(patches).reshape(channels * height * width, rows * columns * n)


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
    patches, g = patches_of(x, size, stride, padding), arranged(g)
    total: Array = sum(as_columns(patches[b]) @ by_channel(g[b]).T for b in bands(patches))
    return total.T.reshape(g.shape[1], x.shape[1], *size)


@interceptable
def convolve_back(
    g: Array, weight: Array, shape: Sizes, stride: Sizes, padding: Sizes
) -> Array:
    """The gradient of the images: filters.T @ g, with each patch added back to its place."""
    whole, inside = framed(shape, padding, np.result_type(g, weight))
    size, g = weight.shape[2:], arranged(g)
    places = slide(whole, size, PIXELS, stride, writeable=True)
    filters = weight.reshape(len(weight), -1)
    for band in bands(places):
        place = by_offset(places[band])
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
    formula="conv2d({0}, {1}, stride={stride}, padding={padding}) + {2}",
    signature="(n,c,3,4),(f,c,2,3),(f)",
    samples=[*SLIDES, {"stride": (1, 3), "padding": (2, 0)}],
)
CONV2D_BACK: Op = Builtin(
    "conv2d_transpose",
    convolve_back,
    lambda h, out, g, weight, shape, **how: CONV2D(h, weight, 0, **how),
    lambda h, out, g, weight, shape, **how: CONV2D_FILTERS(h, g, size=weight.shape[2:], **how),
    formula="conv2d_transpose({0}, {1}, stride={stride}, padding={padding})",
    signature="(2,f,2,2),(f,2,3,3)",
    samples=[{"shape": (2, 2, 4, 4), **how} for how in SLIDES],
)
CONV2D_FILTERS: Op = Builtin(
    "conv2d_filters",
    filter_sums,
    lambda h, out, x, g, size, **how: CONV2D_BACK(g, h, shape=x.shape, **how),
    lambda h, out, x, g, size, **how: CONV2D(x, h, 0, **how),
    formula="conv2d_filters({0}, {1}, stride={stride}, padding={padding})",
    signature="(n,c,4,4),(n,f,2,2)",
    samples=[{"size": (3, 3), **how} for how in SLIDES],
)


# Pooling. NumPy reduces short axes slowly, so these take one offset of all windows at a time.


def offsets(patches: Array) -> list[Array]:
    """For each offset in the window, the pixels that all the windows have there."""
    return [patches[..., i, j] for i, j in np.ndindex(patches.shape[-2:])]


@interceptable
def largest(x: Array, size: Sizes, stride: Sizes, padding: Sizes = (0, 0)) -> Array:
    """The maximum of each window."""
    first, *others = offsets(patches_of(x, size, stride, padding, fill=-np.inf))
    top = first.copy("K")
    for pixels in others:
        np.maximum(top, pixels, out=top)
    return top


@interceptable
def share_out(
    g: Array, x: Array, top: Array, size: Sizes, stride: Sizes, padding: Sizes = (0, 0)
) -> Array:
    """Hand each window's gradient to the pixel that equals its `top`. Ties share evenly."""
    patches = patches_of(x, size, stride, padding, fill=np.nan)  # the border equals nothing
    winners = [pixels == top for pixels in offsets(patches)]
    ties = blank(top.shape, np.min_scalar_type(len(winners)))
    for won in winners:
        ties += won.view(np.uint8)
    share = arranged(g) / ties.astype(g.dtype)
    whole, inside = framed(x.shape, padding, share.dtype)
    places = offsets(slide(whole, size, PIXELS, stride, writeable=True))
    is_simple = stride[0] >= size[0] and stride[1] >= size[1] and np.isfinite(share).all()
    for place, won in zip(places, winners, strict=True):
        if is_simple:  # no windows overlap, and there is no 0 * inf to repair
            np.multiply(share, won, out=place)
        else:
            place += plain_times(share, won)
    return inside


def collect_shares(
    h: Array, out: Array, g: Array, x: Array, top: Array, padding: Sizes = (0, 0), **how: Any
) -> Array:
    """The rule of `share_out`: the mean of `h` over each window's winners."""
    border = [(width, width) for width in (0, 0, *padding)]
    pixels = WINDOWS(np.pad(x, border, constant_values=np.nan), axis=PIXELS, **how)
    shares = share_of_extreme(top[..., None, None], pixels, (-2, -1))
    return times(WINDOWS(np.pad(h, border), axis=PIXELS, **how), shares).sum((-2, -1))


OVERLAPPING = {"size": (2, 3), "stride": (1, 1)}

MAX_POOL2D: Op = Builtin(
    "max_pool2d",
    largest,
    lambda g, out, x, **how: MAX_UNPOOL2D(g, x, out, **how),
    formula="max_pool2d({0}, size={size}, stride={stride}, padding={padding})",
    rule_formulas=["{g}, sent to the largest pixel of each window"],
    signature="(n,c,3,4)",
    samples=[{"size": (2, 2), "stride": (2, 2)}, OVERLAPPING],
)
MAX_UNPOOL2D: Op = Builtin(
    "max_unpool2d",
    share_out,
    collect_shares,
    None,
    None,
    formula="max_unpool2d({0}, {1})",
    rule_formulas=["{g}, taken at the largest pixel of each window"],
    signature="(n,c,2,2),(n,c,3,4),(n,c,2,2)",
    samples=[OVERLAPPING],
    prepare=lambda g, x, top: (g, x, MAX_POOL2D(x, **OVERLAPPING)),
)
