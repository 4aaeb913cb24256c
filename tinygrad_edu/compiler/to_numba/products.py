"""The kernel for matrix products, stacks of them, and convolutions.

It finds its elements through tables of offsets, so one kernel serves every shape and layout.
BLAS would need a copy of the patches, and its threads would compete with those of the loops.
"""

import math
from functools import lru_cache
from typing import Any

from llvmlite import binding, ir  # type: ignore[import-untyped]
from numba import types
from numba.core import cgutils

from .elementary import FUSED
from .formulas import View
from .intrinsics import SCRATCH, at, instruction, native, no_overlap, scratch, vectorize
from .runner import MOST_PARTS, cut

FEATURES = binding.get_host_cpu_features()
VECTOR = 64 if FEATURES.get("avx512f") else 32 if FEATURES.get("avx") else 16  # bytes
ROWS = 6  # a tile of the result is 6 rows of 2 vectors, which fit in the registers
DEPTH = SCRATCH // (2 * VECTOR)  # this many rows of b are copied at a time, and stay in cache


@instruction(lambda *args: types.none)
def tile(builder: Any, a: Any, rows: Any, depth: Any, panel: Any, count: Any, out: Any) -> None:
    """Sum `count` outer products, of a column of `a` and a row of `panel`, in `out`."""
    number, index = builder.load(panel).type, count.type
    lanes = VECTOR // (4 if number == ir.FloatType() else 8)
    vector = ir.VectorType(number, lanes)
    panel, out = (builder.bitcast(x, vector.as_pointer()) for x in (panel, out))
    item: Any = lambda pointer, i: builder.load(builder.gep(pointer, [i]))
    starts = [builder.gep(a, [item(rows, index(2 * i))]) for i in range(ROWS)]
    sums = [cgutils.alloca_once_value(builder, vector(None)) for _ in range(2 * ROWS)]
    with cgutils.for_range(builder, count) as loop:
        p = builder.add(loop.index, loop.index)
        factors = [item(panel, builder.add(p, index(half))) for half in (0, 1)]
        for i, start in enumerate(starts):
            x = builder.insert_element(vector(None), item(start, item(depth, p)), index(0))
            x = builder.shuffle_vector(x, x, ir.VectorType(ir.IntType(32), lanes)(None))
            for total, y in zip(sums[2 * i :], factors, strict=False):
                term = builder.fmul(x, y, flags=[*FUSED])
                builder.store(builder.fadd(builder.load(total), term, flags=[*FUSED]), total)
    for i, total in enumerate(sums):
        builder.store(builder.load(total), builder.gep(out, [index(i)]))


@lru_cache
def product_kernel(dtype: Any) -> Any:
    """The kernel for `count` products of (m, k) by (k, n) matrices."""
    width, zero = 2 * VECTOR // dtype.itemsize, dtype.type(0)

    def product(a, b, c, stack, rows, depth, count, m, k, n, step):  # type: ignore[no-untyped-def]
        panel, sums = scratch(zero), scratch(zero)
        for s in range(count):
            x, z = at(a, stack[3 * s]), at(c, stack[3 * s + 2])
            for first in range(0, k, DEPTH):
                deep, down = min(DEPTH, k - first), at(depth, 2 * first)
                for left in range(0, n, width):
                    wide, y = min(width, n - left), at(b, stack[3 * s + 1] + left * step)
                    if wide == width and step == 1:  # copy columns of b into the panel
                        for p in range(deep):
                            for j in range(width):
                                panel[p * width + j] = y[down[2 * p + 1] + j]
                    else:
                        for j in range(width):
                            for p in range(deep):
                                number = y[down[2 * p + 1] + j * step] if j < wide else zero
                                panel[p * width + j] = number
                    for top in range(0, m, ROWS):
                        tile(x, at(rows, 2 * top), down, panel, deep, sums)
                        for i in range(min(ROWS, m - top)):
                            row = at(z, rows[2 * (top + i) + 1] + left)
                            if wide == width and not first:  # this is two vector stores
                                for j in range(width):
                                    row[j] = sums[i * width + j]
                                continue
                            for j in range(wide):
                                row[j] = sums[i * width + j] + (row[j] if first else zero)
        no_overlap()
        vectorize()
        return 0

    return native(product)


def product_calls(a: View, b: View, c: View, cost: int, offsets: Any) -> list[list[Any]]:
    """The arguments for `c = sum(a * b)`. They have one shape, with the columns last."""
    (*sizes, n), step = c.shape, b.strides[-1] // b.itemsize

    def table(axes: list[int], *views: View) -> tuple[Any, int]:
        shape = tuple(sizes[i] for i in axes)
        strides = (tuple(view.strides[i] // view.itemsize for i in axes) for view in views)
        return offsets(shape, *strides), math.prod(shape)

    kept = [i for i in range(len(sizes)) if c.strides[i]]
    depth, k = table([i for i in range(len(sizes)) if i not in kept], a, b)
    rows, m = table([i for i in kept if not b.strides[i]], a, c)
    stack, count = table([i for i in kept if b.strides[i]], a, b, c)

    def call(s: Any = (0, count), i: Any = (0, m), j: Any = (0, n)) -> list[Any]:
        """The arguments, for a start and a number of matrices, of rows and of columns."""
        views = (view[..., j[0] :] for view in (a, b, c))
        return [*views, stack[s[0] :], rows[i[0] :], depth, s[1], i[1], k, j[1], step]

    if count >= MOST_PARTS:
        return [call(s=part) for part in cut(count, cost)]
    if m >= n:
        return [call(i=part) for part in cut(m, cost, ROWS)]
    return [call(j=part) for part in cut(n, cost, 2 * VECTOR // c.itemsize)]
