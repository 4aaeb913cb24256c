"""Sliding windows, and what is built on them: convolution and pooling.

Images have the shape (N, C, H, W). In memory these ops keep them in another order (see
`memory_order`), in which each copy and each comparison has a long run of numbers to work on.
Nothing but the speed depends on that.
"""

import math
from functools import reduce
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..core.op import Op
from ..core.ops import plain_times, times
from ..tensor.stand_in import interceptable
from ..tensor.values import Array
from .moves import mover
from .reductions import share_of_extreme
from .registry import Builtin

Sizes = tuple[int, ...]

SMALL_BATCH = 16  # with fewer images than this, a row of pixels is the longer run
BAND = 2**21  # this many numbers of the patch matrix are made at a time, to limit memory


@interceptable
def overlap_add(parts: Array, shape: Sizes, **how: Any) -> Array:
    """Lay windows back on zeros of `shape`. An element gets the sum of all that cover it."""
    total = np.zeros(shape, parts.dtype)
    places = sliding_window_view(total, **{**how, "writeable": True})
    for offset in np.ndindex(places.shape[total.ndim :]):  # at one offset, none overlap
        places[..., *offset] += parts[..., *offset]
    return total


OVERLAP_ADD = Builtin(
    "overlap_add",
    overlap_add,
    lambda g, out, parts, shape, **how: sliding_window_view(g, **how),
    signature="(2,3)",
    samples=[{"shape": (4,), "window_shape": 3}],
)
mover(
    sliding_window_view,
    {"window_shape": (2, 2)},
    {"window_shape": (2, 3), "axis": (1, 1)},
    rule=lambda g, out, x, **how: OVERLAP_ADD(g, shape=x.shape, **how),
    view=True,
    signature="(3,5)",
)


def windows(x: Array, size: Sizes, stride: Sizes, **options: bool) -> Array:
    """A view of the windows of images, of shape (N, C, rows, columns, *size)."""
    return sliding_window_view(x, size, (2, 3), **options)[:, :, :: stride[0], :: stride[1]]


# Convolution: every patch of the images becomes a column, and one product applies all filters.


def memory_order(shape: Sizes) -> Sizes:
    """The order of the axes in memory: channel, row, and then column and batch."""
    return (1, 2, 3, 0) if shape[0] >= SMALL_BATCH else (1, 2, 0, 3)


def blank(shape: Sizes, dtype: Any) -> Array:
    """Memory for images of `shape`, in that order."""
    order = memory_order(shape)
    return np.empty([shape[i] for i in order], dtype).transpose(*map(order.index, range(4)))


def in_order(x: Array) -> Array:
    """Images with their axes in that order. Patches have their offsets after the channel."""
    return x.transpose(1, *range(4, x.ndim), *memory_order(x.shape)[1:])


def as_matrix(x: Array) -> Array:
    """Each pixel or patch as a column. Patches are copied, and `blank` images are not."""
    x = in_order(x)
    return x.reshape(math.prod(x.shape[:-3]), math.prod(x.shape[-3:]))


def framed(shape: Sizes, padding: Sizes, dtype: Any, fill: float = 0) -> tuple[Array, Array]:
    """Images of `shape` with a border, full of `fill`, and the view of them without it."""
    (n, channels, height, width), (top, left) = shape, padding
    whole = blank((n, channels, height + 2 * top, width + 2 * left), dtype)
    whole[...] = fill
    return whole, whole[:, :, top : top + height, left : left + width]


def patches_of(x: Array, size: Sizes, stride: Sizes, padding: Sizes, fill: float = 0) -> Array:
    """What the filters see: a view of shape (N, C, rows, columns, *size)."""
    if not any(padding) and in_order(x).flags.c_contiguous:
        return windows(x, size, stride)
    fill = fill if any(padding) else 0  # without a border, whole numbers keep their type
    whole, inside = framed(x.shape, padding, np.result_type(x, fill), fill)
    inside[...] = x
    return windows(whole, size, stride)


def bands(patches: Array) -> list[tuple[slice, ...]]:
    """Cut the rows of the output into bands whose patches hold about `BAND` numbers."""
    rows = patches.shape[2]
    step = max(1, BAND * rows // max(patches.size, 1))
    return [np.s_[:, :, start : start + step] for start in range(0, rows, step)]


@interceptable
def convolve(x: Array, weight: Array, bias: Array, stride: Sizes, padding: Sizes) -> Array:
    """Each filter's weighted sum over each patch: filters @ patches + bias."""
    patches = patches_of(x, weight.shape[2:], stride, padding)
    filters = weight.reshape(len(weight), -1)
    shape = (len(x), len(weight), *patches.shape[2:4])
    z = blank(shape, np.result_type(x, weight, bias))
    for band in bands(patches):
        sums = np.matmul(filters, as_matrix(patches[band]), out=as_matrix(z[band]))
        sums += np.reshape(bias, (-1, 1))
    return z


@interceptable
def filter_sums(x: Array, g: Array, size: Sizes, stride: Sizes, padding: Sizes) -> Array:
    """The gradient of the filters: g @ patches.T."""
    patches = patches_of(x, size, stride, padding)
    total: Array = sum(as_matrix(patches[b]) @ as_matrix(g[b]).T for b in bands(patches))
    return total.T.reshape(g.shape[1], x.shape[1], *size)


@interceptable
def convolve_back(
    g: Array, weight: Array, shape: Sizes, stride: Sizes, padding: Sizes
) -> Array:
    """The gradient of the images: filters.T @ g, with each patch added back to its place."""
    whole, inside = framed(shape, padding, np.result_type(g, weight))
    size, filters = weight.shape[2:], weight.reshape(len(weight), -1)
    places = windows(whole, size, stride, writeable=True)
    for band in bands(places):
        place = in_order(places[band])
        parts = (filters.T @ as_matrix(g[band])).reshape(place.shape)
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
    return reduce(np.maximum, offsets(patches_of(x, size, stride, padding, fill=-np.inf)))


@interceptable
def share_out(
    g: Array, x: Array, top: Array, size: Sizes, stride: Sizes, padding: Sizes = (0, 0)
) -> Array:
    """Hand each window's gradient to the pixel that equals its `top`. Ties share evenly."""
    patches = patches_of(x, size, stride, padding, fill=np.nan)  # the border equals nothing
    winners = [pixels == top for pixels in offsets(patches)]
    zero = np.min_scalar_type(len(winners)).type(0)  # small integers are the quickest to add
    ties = sum((won.view(np.uint8) for won in winners), zero)
    share = blank(top.shape, g.dtype)
    share[...] = g
    share /= ties
    whole, inside = framed(x.shape, padding, share.dtype)
    places = offsets(windows(whole, size, stride, writeable=True))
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
    pixels = windows(np.pad(x, border, constant_values=np.nan), **how)
    shares = share_of_extreme(top[..., None, None], pixels, (-2, -1))
    return times(windows(np.pad(h, border), **how), shares).sum((-2, -1))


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
