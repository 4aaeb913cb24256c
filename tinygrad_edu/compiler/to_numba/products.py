"""The kernel for matrix products, stacks of them, and convolutions.

It finds its elements through tables of offsets, so one kernel serves every shape and layout.
BLAS would need a copy of the patches, and its threads would compete with those of the loops.
"""

from functools import lru_cache
from typing import Any

import numpy as np
from llvmlite import binding, ir  # type: ignore[import-untyped]
from numba import types
from numba.core import cgutils

from .intrinsics import SCRATCH, at, instruction, native, scratch, vectorize

FEATURES = binding.get_host_cpu_features()
VECTOR = 64 if FEATURES.get("avx512f") else 32 if FEATURES.get("avx") else 16  # bytes
ROWS = 6  # a tile of the result is 6 rows of 2 vectors, which fit in the registers
DEPTH = SCRATCH // (2 * VECTOR)  # this many rows of b are copied at a time, and stay in cache


@instruction(lambda *args: types.none)
def tile(builder: Any, *args: Any) -> None:
    """Sum `count` outer products, of a column of `a` and a row of `panel`, in a tile of `c`."""
    a, rows, depth, panel, count, c, pitch, adds = args
    number, index = builder.load(panel).type, count.type
    lanes = VECTOR // (4 if number == ir.FloatType() else 8)
    vector = ir.VectorType(number, lanes)
    name = f"llvm.fmuladd.v{lanes}{number.intrinsic_name}"
    fma = builder.module.declare_intrinsic(name, fnty=ir.FunctionType(vector, [vector] * 3))

    def moved(pointer: Any, table: Any, i: Any) -> Any:
        return builder.gep(pointer, [builder.load(builder.gep(table, [i]))])

    def halves(matrix: Any, row: Any, pitch: Any) -> list[Any]:
        starts = (builder.add(builder.mul(row, pitch), index(j)) for j in (0, lanes))
        return [builder.bitcast(builder.gep(matrix, [j]), vector.as_pointer()) for j in starts]

    starts = [moved(a, rows, index(i)) for i in range(ROWS)]
    places = [half for i in range(ROWS) for half in halves(c, index(i), pitch)]
    sums = [cgutils.alloca_once_value(builder, vector(None)) for _ in places]
    with cgutils.for_range(builder, count) as loop:
        factors = [builder.load(half) for half in halves(panel, loop.index, index(2 * lanes))]
        for i, start in enumerate(starts):
            x = builder.load(moved(start, depth, loop.index))
            x = builder.insert_element(vector(None), x, index(0))
            x = builder.shuffle_vector(x, x, ir.VectorType(ir.IntType(32), lanes)(None))
            for total, y in zip(sums[2 * i :], factors, strict=False):
                builder.store(builder.call(fma, [x, y, builder.load(total)]), total)
    for total, place in zip(map(builder.load, sums), places, strict=True):
        more = builder.fadd(total, builder.load(place, align=1))
        builder.store(builder.select(adds, more, total), place, align=1)


@lru_cache
def product_kernel(dtype: Any) -> Any:
    """The kernel for `count` products of (m, k) by (k, n) matrices, into rows of `pitch`."""
    width, zero = 2 * VECTOR // dtype.itemsize, dtype.type(0)

    def product(a, b, c, stack, rows, a_depth, b_depth, count, m, k, n, step, pitch):  # type: ignore[no-untyped-def]
        panel, edge = scratch(zero), scratch(zero)
        for s in range(count):
            for first in range(0, k, DEPTH):
                deep = min(DEPTH, k - first)
                across, down = at(a_depth, first), at(b_depth, first)
                for left in range(0, n, width):
                    wide, y = min(width, n - left), at(b, stack[3 * s + 1] + left * step)
                    if wide == width and step == 1:  # copy columns of b into the panel
                        for p in range(deep):
                            for j in range(width):
                                panel[p * width + j] = y[down[p] + j]
                    else:
                        for j in range(width):
                            for p in range(deep):
                                number = y[down[p] + j * step] if j < wide else zero
                                panel[p * width + j] = number
                    for top in range(0, m, ROWS):
                        x, z = at(a, stack[3 * s]), at(c, stack[3 * s + 2] + top * pitch + left)
                        if wide == width and top + ROWS <= m:
                            tile(x, at(rows, top), across, panel, deep, z, pitch, first > 0)
                            continue
                        # At the edge of the matrix, only a part of the tile is kept.
                        tile(x, at(rows, top), across, panel, deep, edge, width, False)
                        for i in range(min(ROWS, m - top)):
                            for j in range(wide):
                                so_far = z[i * pitch + j] if first else zero
                                z[i * pitch + j] = so_far + edge[i * width + j]
        vectorize()
        return 0

    return native(product)


@lru_cache(256)
def offsets(shape: tuple[int, ...], *strides: tuple[int, ...]) -> Any:
    """For each position in `shape`, its offset under each of `strides`."""
    positions = np.indices(shape).reshape(len(shape), -1 if shape else 1)
    table = positions.T @ np.array(strides, np.int64).T
    return np.pad(table, [(0, ROWS), (0, 0)]).flatten()  # the last tile has `ROWS` rows too
