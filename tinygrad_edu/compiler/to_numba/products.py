"""The kernel for matrix products, stacks of them, and convolutions.

It finds its elements through tables of offsets, so one kernel serves every shape and layout.
BLAS is as fast on large matrices, but needs copies of patches, and has threads of its own that
would compete with the loops' threads.
"""

from functools import cache
from typing import Any

import numpy as np
from llvmlite import binding, ir  # type: ignore[import-untyped]
from numba import types
from numba.core import cgutils

from .intrinsics import INTEGERS, SCRATCH, at, instruction, native, scratch, vectorize

FEATURES = binding.get_host_cpu_features()
VECTOR = 64 if FEATURES.get("avx512f") else 32 if FEATURES.get("avx") else 16  # bytes
ROWS = 6  # a tile of the result is 6 rows of 2 vectors, which fit in the registers
DEPTH = SCRATCH // (2 * VECTOR)  # this many rows of b are copied at a time, and stay in cache


@instruction(lambda *args: types.none)
def tile(builder: Any, *args: Any) -> None:
    """Add `count` outer products, of a column of `a` and a row of `panel`, to a tile of `c`."""
    a, a_rows, a_depth, panel, count, c, c_rows, is_first = args
    number = builder.load(panel).type
    lanes = VECTOR // (4 if number == ir.FloatType() else 8)
    vector, index = ir.VectorType(number, lanes), count.type
    name = f"llvm.fmuladd.v{lanes}{number.intrinsic_name}"
    kind = ir.FunctionType(vector, [vector] * 3)
    multiply_add = cgutils.get_or_insert_function(builder.module, kind, name)

    def moved(pointer: Any, table: Any, i: Any) -> Any:
        return builder.gep(pointer, [builder.load(builder.gep(table, [i]))])

    def halves(row: Any) -> list[Any]:
        return [
            builder.bitcast(builder.gep(row, [index(j)]), vector.as_pointer())
            for j in (0, lanes)
        ]

    starts = [moved(a, a_rows, index(i)) for i in range(ROWS)]
    sums = [cgutils.alloca_once_value(builder, vector(None)) for _ in range(2 * ROWS)]
    with cgutils.for_range(builder, count) as loop:
        row = builder.gep(panel, [builder.mul(loop.index, index(2 * lanes))])
        factors = [builder.load(half) for half in halves(row)]
        for i, start in enumerate(starts):
            x = builder.load(moved(start, a_depth, loop.index))
            x = builder.insert_element(vector(None), x, index(0))
            x = builder.shuffle_vector(x, x, ir.VectorType(ir.IntType(32), lanes)(None))
            for total, y in zip(sums[2 * i :], factors, strict=False):
                builder.store(builder.call(multiply_add, [x, y, builder.load(total)]), total)
    places = [half for i in range(ROWS) for half in halves(moved(c, c_rows, index(i)))]
    with builder.if_then(builder.not_(is_first)):
        for total, place in zip(sums, places, strict=True):
            builder.store(
                builder.fadd(builder.load(total), builder.load(place, align=1)), total
            )
    for total, place in zip(sums, places, strict=True):
        builder.store(builder.load(total), place, align=1)


@cache
def product_kernel(dtype: Any) -> tuple[Any, tuple[Any, ...]]:
    """The kernel for one dtype, and the types of its arguments."""
    width, zero = 2 * VECTOR // dtype.itemsize, dtype.type(0)

    def product(a, b, c, stack, a_rows, c_rows, a_depth, b_depth, matrices, m, k, n, step):  # type: ignore[no-untyped-def]
        panel, edge, edge_rows = scratch(zero), scratch(zero), scratch(m)
        for i in range(ROWS):
            edge_rows[i] = i * width
        for s in range(matrices):
            x, y, z = at(a, stack[3 * s]), at(b, stack[3 * s + 1]), at(c, stack[3 * s + 2])
            for first in range(0, k, DEPTH):
                count, depth = min(DEPTH, k - first), at(a_depth, first)
                for left in range(0, n, width):
                    columns = min(width, n - left)
                    corner, down = at(y, left * step), at(b_depth, first)
                    if columns == width and step == 1:
                        for p in range(count):
                            row, copy = at(corner, down[p]), at(panel, p * width)
                            for j in range(width):
                                copy[j] = row[j]
                    else:
                        for j in range(width):
                            for p in range(count):
                                panel[p * width + j] = (
                                    corner[down[p] + j * step] if j < columns else zero
                                )
                    for top in range(0, m, ROWS):
                        rows = at(a_rows, top)
                        if columns == width:
                            tile(
                                x,
                                rows,
                                depth,
                                panel,
                                count,
                                at(z, left),
                                at(c_rows, top),
                                first == 0,
                            )
                            continue
                        tile(x, rows, depth, panel, count, edge, edge_rows, True)
                        for i in range(min(ROWS, m - top)):
                            row = at(z, c_rows[top + i] + left)
                            for j in range(columns):
                                row[j] = edge[i * width + j] + (row[j] if first else zero)
        vectorize()
        return 0

    numbers = types.CPointer(getattr(types, dtype.name))
    return native(product), (*[numbers] * 3, *[INTEGERS] * 5, *[types.int64] * 5)


@cache
def offsets(shape: tuple[int, ...], *strides: tuple[int, ...]) -> Any:
    """For each position in `shape`, its offset under each of `strides`.

    The last row is repeated, so that the last tile of a matrix has `ROWS` rows too.
    """
    positions = np.indices(shape).reshape(len(shape), -1 if shape else 1)
    table = positions.T @ np.array(strides, np.int64).T
    return np.pad(table, [(0, ROWS), (0, 0)], "edge").flatten()
