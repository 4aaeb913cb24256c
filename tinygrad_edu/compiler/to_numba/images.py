"""Convolution and pooling for the loops. Each function stands for its twin in `ops.windows`.

Here the channel is the innermost axis in memory. A convolution is then a matrix product that
reads its patches from the images, with no copy of them.
"""

from functools import partial, reduce
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ...ops import windows as ops
from .builder import Builder
from .formulas import Shape, cast

CHANNELS_LAST = (0, 2, 3, 1)


def framed(
    work: Builder, x: Any, size: Shape, stride: Shape, padding: Shape = (0, 0), fill: float = 0
) -> tuple[Any, Any]:
    """New images like `x`, with a border: their patches, and the view of their inside."""
    (n, channels, height, width), (top, left) = x.shape, padding
    shape = n, channels, height + 2 * top, width + 2 * left
    whole = work.write(work.empty(shape, x.dtype, CHANNELS_LAST), fill)
    inside = whole[:, :, top : top + height, left : left + width]
    return ops.windows(whole, size, stride), inside


def patches_of(work: Builder, x: Any, size: Shape, stride: Shape, **how: Any) -> Any:
    """What the filters see: a view of shape (N, C, rows, columns, *size)."""
    if not any(how.get("padding", ())):
        return ops.windows(work.stored(x), size, stride)
    patches, inside = framed(work, x, size, stride, **how)
    work.write(inside, x)
    return patches


def convolve(work: Builder, x: Any, weight: Any, bias: Any, **how: Any) -> Any:
    patches = np.moveaxis(patches_of(work, x, weight.shape[2:], **how), 1, -1)  # as in memory
    z = work.stored(work.einsum("nhwijc,fcij->nhwf", patches, weight)).transpose(0, 3, 1, 2)
    bias = work.stored(bias)[:, None, None] if np.shape(bias) else bias
    return work.map(np.add, z, cast(bias, z.dtype))


def filter_sums(work: Builder, x: Any, g: Any, **how: Any) -> Any:
    sums = work.einsum("nchwij,nfhw->ijcf", patches_of(work, x, **how), g)
    return work.stored(sums).transpose(3, 2, 0, 1)


def convolve_back(work: Builder, g: Any, weight: Any, shape: Shape, **how: Any) -> Any:
    border = tuple(np.subtract(weight.shape[2:], how["padding"]) - 1)
    if how["stride"] == (1, 1) and min(border) >= 0:  # a convolution by the mirrored filters
        mirrored = work.stored(weight)[..., ::-1, ::-1].swapaxes(0, 1)
        return convolve(work, g, mirrored, 0, stride=(1, 1), padding=border)
    parts = work.stored(work.einsum("nfhw,fcij->ijnhwc", g, weight)).transpose(2, 5, 3, 4, 0, 1)
    patches, inside = framed(work, np.empty(shape, g.dtype), weight.shape[2:], **how)
    work.write(patches, parts, adds=True)
    return inside


def largest(work: Builder, x: Any, **how: Any) -> Any:
    pixels = ops.offsets(patches_of(work, x, fill=-np.inf, **how))
    return reduce(partial(work.map, np.maximum), pixels)


def share_out(work: Builder, g: Any, x: Any, top: Any, **how: Any) -> Any:
    patches, top = patches_of(work, x, fill=np.nan, **how), work.stored(top)
    equals = partial(work.map, np.equal, dtype=bool)
    winners = (cast(equals(pixels, top), g.dtype) for pixels in ops.offsets(patches))
    share = work.stored(work.map(np.divide, g, reduce(partial(work.map, np.add), winners)))
    won = equals(patches, top[..., None, None])
    places, inside = framed(work, x, **how)
    work.write(places, work.map(np.where, won, share[..., None, None], cast(0, g.dtype)), True)
    return inside


def overlap_add(work: Builder, parts: Any, shape: Shape, **how: Any) -> Any:
    total = work.write(work.empty(shape, parts.dtype, CHANNELS_LAST * (len(shape) == 4)), 0)
    work.write(sliding_window_view(total, **how), parts, adds=True)
    return total


TWINS = convolve, filter_sums, convolve_back, largest, share_out, overlap_add
