"""Convolution and pooling for the loops. The functions are those of `ops.windows`.

Here the channel is the innermost axis in memory. A convolution is then a matrix product that
reads its patches from the images, with no copy of them.
"""

from functools import reduce
from typing import Any

import numpy as np

from ...core.ops import TIMES
from ...ops import windows as ops
from .builder import Builder, cast
from .values import BOOL, Shape, View

CHANNELS_LAST = (0, 2, 3, 1)


def framed(shape: Shape, padding: Shape, dtype: Any) -> tuple[View, View]:
    """New images of `shape` with a border, and the view of them without it."""
    n, channels, height, width = shape
    top, left = padding
    whole = View.new((n, channels, height + 2 * top, width + 2 * left), dtype, CHANNELS_LAST)
    return whole, whole[:, :, top : top + height, left : left + width]


def patches_of(
    work: Builder, x: Any, size: Shape, stride: Shape, padding: Shape, fill: float = 0
) -> View:
    """What the filters see: a view of shape (N, C, rows, columns, *size)."""
    if any(padding):
        whole, inside = framed(x.shape, padding, x.dtype)
        work.write(whole, fill)
        work.write(inside, x)
        x = whole
    return work.stored(x).seen(ops.windows, size, ops.PIXELS, stride)


def convolve(work: Builder, x: Any, weight: Any, bias: Any, **how: Any) -> Any:
    patches = patches_of(work, x, weight.shape[2:], **how)
    z = work.contract("nijchw,fcij->nhwf", by_offset(patches), work.stored(weight))
    bias = work.stored(bias).seen(np.reshape, (-1, 1, 1)) if np.shape(bias) else bias
    return work.map(np.add, z.seen(np.moveaxis, 3, 1), cast(bias, z.dtype))


def filter_sums(work: Builder, x: Any, g: Any, **how: Any) -> Any:
    sums = work.contract("nchwij,nfhw->ijcf", patches_of(work, x, **how), work.stored(g))
    return sums.seen(np.transpose, (3, 2, 0, 1))


def convolve_back(
    work: Builder, g: Any, weight: Any, shape: Shape, stride: Shape, padding: Shape
) -> Any:
    """A convolution with flipped filters, of `g` with zeros round it and between its pixels."""
    size, (top, left) = weight.shape[2:], padding
    sides = [n + 2 * p + k - 1 for n, p, k in zip(shape[2:], padding, size, strict=True)]
    spots = [
        slice(k - 1, k - 1 + n * s, s)
        for k, n, s in zip(size, g.shape[2:], stride, strict=True)
    ]
    whole = View.new((*g.shape[:2], *sides), g.dtype, CHANNELS_LAST)
    work.scatter(whole, lambda whole: whole[..., *spots], g)
    patches = patches_of(work, whole[:, :, top:, left:], size, (1, 1), (0, 0))
    patches = by_offset(patches[:, :, : shape[2], : shape[3]])
    dx = work.contract("nijfhw,fcij->nhwc", patches, work.stored(weight)[:, :, ::-1, ::-1])
    return dx.seen(np.moveaxis, 3, 1)


def by_offset(patches: View) -> View:
    """The patches with the axes (N, offset down, offset across, channel, rows, columns)."""
    return patches.seen(np.transpose, (0, 4, 5, 1, 2, 3))


def largest(work: Builder, x: Any, size: Shape, stride: Shape, padding: Shape = (0, 0)) -> Any:
    patches = patches_of(work, x, size, stride, padding, fill=-np.inf)
    return reduce(lambda a, b: work.map(np.maximum, a, b), ops.offsets(patches))


def share_out(
    work: Builder, g: Any, x: Any, top: Any, size: Shape, stride: Shape, padding: Shape = (0, 0)
) -> Any:
    patches = patches_of(work, x, size, stride, padding, fill=np.nan)
    won = lambda pixels, top: cast(work.map(np.equal, pixels, top, dtype=BOOL), g.dtype)
    ties = reduce(
        lambda a, b: work.map(np.add, a, b), (won(p, top) for p in ops.offsets(patches))
    )
    share, top = (work.stored(v)[..., None, None] for v in (work.map(np.divide, g, ties), top))
    whole, inside = framed(x.shape, padding, g.dtype)
    places = lambda whole: whole.seen(ops.windows, size, ops.PIXELS, stride)
    work.scatter(whole, places, work.map(TIMES.forward, share, won(patches, top)))
    return inside


def overlap_add(work: Builder, parts: Any, shape: Shape, **how: Any) -> Any:
    total = View.new(shape, parts.dtype, CHANNELS_LAST if len(shape) == 4 else ())
    return work.scatter(total, lambda total: total.seen(ops.windows, **how), parts)


LOWERINGS: dict[Any, Any] = {
    ops.convolve: convolve,
    ops.filter_sums: filter_sums,
    ops.convolve_back: convolve_back,
    ops.largest: largest,
    ops.share_out: share_out,
    ops.overlap_add: overlap_add,
}
