"""Convolution and pooling for the loops. Each function stands for its twin in `ops.windows`.

Here the channel is the innermost axis in memory. A convolution is then a matrix product that
reads its patches from the images, with no copy of them.
"""

from functools import partial, reduce
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ...ops import windows as ops
from .builder import Builder, cast
from .values import BOOL, Shape, View, empty

CHANNELS_LAST = (0, 2, 3, 1)


def framed(shape: Shape, padding: Shape, dtype: Any) -> tuple[View, View]:
    """New images of `shape` with a border, and the view of them without it."""
    (n, channels, height, width), (top, left) = shape, padding
    whole = empty((n, channels, height + 2 * top, width + 2 * left), dtype, CHANNELS_LAST)
    return whole, whole[:, :, top : top + height, left : left + width]


def patches_of(
    work: Builder, x: Any, size: Shape, stride: Shape, padding: Shape = (0, 0), fill: float = 0
) -> View:
    """What the filters see: a view of shape (N, C, rows, columns, *size)."""
    if any(padding):
        whole, inside = framed(x.shape, padding, x.dtype)
        work.write(whole, fill)
        work.write(inside, x)
        x = whole
    return work.stored(x).seen(ops.windows, size, stride)


def filtered(work: Builder, patches: View, filters: View) -> View:
    """Each filter's weighted sum over each patch."""
    patches = patches.seen(np.moveaxis, 1, -1)  # so that the sum follows the memory
    return work.contract("nhwijc,fcij->nhwf", patches, filters).seen(np.moveaxis, -1, 1)


def convolve(work: Builder, x: Any, weight: Any, bias: Any, **how: Any) -> Any:
    z = filtered(work, patches_of(work, x, weight.shape[2:], **how), work.stored(weight))
    bias = work.stored(bias)[:, None, None] if np.shape(bias) else bias
    return work.map(np.add, z, cast(bias, z.dtype))


def filter_sums(work: Builder, x: Any, g: Any, **how: Any) -> Any:
    sums = work.contract("nchwij,nfhw->ijcf", patches_of(work, x, **how), work.stored(g))
    return sums.seen(np.transpose, (3, 2, 0, 1))


def convolve_back(
    work: Builder, g: Any, weight: Any, shape: Shape, stride: Shape, padding: Shape
) -> Any:
    """A convolution with flipped filters, of `g` with zeros round it and between its pixels."""
    (height, width), (top, left) = weight.shape[2:], padding
    sides = shape[2] + 2 * top + height - 1, shape[3] + 2 * left + width - 1
    whole = empty((*g.shape[:2], *sides), g.dtype, CHANNELS_LAST)
    spots = whole[:, :, height - 1 :: stride[0], width - 1 :: stride[1]]
    work.scatter(whole, spots[:, :, : g.shape[2], : g.shape[3]], g, repeats=False)
    patches = patches_of(work, whole[:, :, top:, left:], (height, width), (1, 1))
    flipped = work.stored(weight)[:, :, ::-1, ::-1].seen(np.swapaxes, 0, 1)
    return filtered(work, patches[:, :, : shape[2], : shape[3]], flipped)


def largest(work: Builder, x: Any, **how: Any) -> Any:
    pixels = ops.offsets(patches_of(work, x, fill=-np.inf, **how))
    return reduce(partial(work.map, np.maximum), pixels)


def share_out(work: Builder, g: Any, x: Any, top: Any, **how: Any) -> Any:
    patches, top = patches_of(work, x, fill=np.nan, **how), work.stored(top)
    equals = partial(work.map, np.equal, dtype=BOOL)
    winners = (cast(equals(pixels, top), g.dtype) for pixels in ops.offsets(patches))
    share = work.stored(work.map(np.divide, g, reduce(partial(work.map, np.add), winners)))
    won = equals(patches, top[..., None, None])
    parts = work.map(np.where, won, share[..., None, None], g.dtype.type(0))
    whole, inside = framed(x.shape, how.get("padding", (0, 0)), g.dtype)
    overlap = np.greater(how["size"], how["stride"]).any()
    work.scatter(whole, whole.seen(ops.windows, how["size"], how["stride"]), parts, overlap)
    return inside


def overlap_add(work: Builder, parts: Any, shape: Shape, **how: Any) -> Any:
    order = CHANNELS_LAST if len(shape) == 4 else ()
    total = empty(shape, parts.dtype, order)
    return work.scatter(total, total.seen(sliding_window_view, **how), parts, True)


LOWERINGS: dict[Any, Any] = {
    ops.convolve: convolve,
    ops.filter_sums: filter_sums,
    ops.convolve_back: convolve_back,
    ops.largest: largest,
    ops.share_out: share_out,
    ops.overlap_add: overlap_add,
}
