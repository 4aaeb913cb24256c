"""Make calls of kernels from the work: compile it, cut it into parts, and give it memory."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numba
import numpy as np

from . import intrinsics
from .elementary import FUNCTIONS
from .loops import SHORT, Nest, fuse, loops_of
from .products import ROWS, VECTOR, offsets, product_kernel
from .runner import ALIGNMENT, MOST_PARTS, Stage
from .values import BOOL, Buffer, Store, View, empty

PART = 300_000  # a part of a stage has at least this cost, in multiplications
LOAD = 4  # the cost of reading or writing an element


@lru_cache(4096)
def nest_kernel(source: str) -> Any:
    """The kernel with this source. All nests of all programs share it."""
    namespace = {"np": np, **vars(intrinsics), **FUNCTIONS}
    exec(source, namespace)
    return intrinsics.native(namespace["kernel"])


def address_of(kernel: Any, args: list[Any]) -> int:
    """Compile a kernel for `args`, which are integers or arrays, and find its machine code."""
    types = tuple(numba.int64 if type(x) is int else pointer_to(x.dtype) for x in args)
    kernel.compile(types)
    compiled = kernel.overloads[types]
    return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))


def pointer_to(dtype: Any) -> Any:
    return numba.types.CPointer(numba.uint8 if dtype == BOOL else numba.from_dtype(dtype))


def cut(length: int, cost: int, unit: int = 1) -> list[tuple[int, int]]:
    """The start and the size of each part of `length`. A start is a multiple of `unit`."""
    units = -(-length // unit)
    count = max(n for n in (1, 2, MOST_PARTS) if n == 1 or n <= min(cost // PART, units))
    ends = [min(units * i // count * unit, length) for i in range(count + 1)]
    return [(start, end - start) for start, end in itertools.pairwise(ends)]


def moved(view: View, offset: int) -> View:
    return replace(view, offset=view.offset + offset)


def stages_of(turns: list[list[Store]]) -> Iterator[list[Stage]]:
    """The stages for each turn's work."""
    fused = list(map(fuse, turns))
    nests = itertools.chain(*fused)
    last_reader = {view.buffer: nest for nest in nests for x in nest for view in x.reads}
    for groups in fused:
        stages: list[Stage] = []
        for group in groups:
            written = (x.out.buffer for x in group if not x.out.buffer.var)
            private = {buffer for buffer in written if last_reader.get(buffer) is group}
            is_product = group[0].is_product
            stages += [product_stage(*group)] if is_product else nest_stages(group, private)
        yield stages


def nest_stages(group: list[Store], private: Any, whole: bool = False) -> Iterator[Stage]:
    """Cut a nest along its outer loop. A reduction along that loop needs a second stage."""
    (length, axis), *_ = *loops_of(group), (1, None)
    step: Any = lambda view: 0 if axis is None else view.strides[axis]
    size = math.prod(group[0].out.shape)
    cost = size * sum(getattr(x.value, "cost", 0) + LOAD * (1 + len(x.reads)) for x in group)
    whole = whole or size < SHORT or any(x.may_fail or x.adds for x in group)
    parts, group, gaps, totals = cut(length, 0 if whole else cost), list(group), {}, []
    for i, item in enumerate(group):
        if item.combine and not step(item.out) and len(parts) > 1:
            out, n = item.out, item.out.buffer.size  # each part gets a row for its own result
            rows = empty((len(parts), n + ALIGNMENT), out.dtype)[:, :n]
            group[i] = replace(item, out=replace(out, buffer=rows.buffer))
            gaps[rows.buffer] = rows.strides[0]
            total = replace(out, shape=rows.shape, strides=(0, rows.strides[1]))
            totals.append(Store(total, rows, (0, 1), item.combine))
    nest = Nest(group, private)
    calls = [
        [n, *(moved(v, start * step(v) + i * gaps.get(v.buffer, 0)) for v in nest.pointers)]
        for i, (start, n) in enumerate(parts)
    ]
    address = address_of(nest_kernel(source := nest.source()), calls[0])
    yield Stage(address, calls, cost, group[0].message or "an index", source)
    for item in totals:
        yield from nest_stages([item], set(), whole=True)


def product_stage(product: Store) -> Stage:
    """Sort the axes into those of the stack, the rows and the sum, and cut the longest."""
    (a, b), c = product.value.operands, product.out
    *sizes, n = c.shape
    depth = [i for i, size in enumerate(sizes) if not c.strides[i]]
    rows = [i for i, size in enumerate(sizes) if c.strides[i] and not b.strides[i]]
    stack = [i for i, size in enumerate(sizes) if c.strides[i] and b.strides[i]]
    count, m, k = (math.prod(sizes[i] for i in axes) for axes in (stack, rows, depth))

    def table(axes: list[int], *views: View) -> Any:
        strides = (tuple(view.strides[i] for i in axes) for view in views)
        return offsets(tuple(sizes[i] for i in axes), *strides)

    def call(s: Any = (0, count), i: Any = (0, m), j: Any = (0, n)) -> list[Any]:
        """The arguments, for a start and a number of matrices, of rows and of columns."""
        views = a, moved(b, j[0] * b.strides[-1]), moved(c, i[0] * n + j[0])
        starts = table(stack, a, b, c)[3 * s[0] :], table(rows, a)[i[0] :]
        numbers = s[1], i[1], k, j[1], b.strides[-1], n
        return [*views, *starts, table(depth, a), table(depth, b), *numbers]

    cost = math.prod(c.shape) * c.dtype.itemsize // 4
    if count >= MOST_PARTS:
        calls = [call(s=part) for part in cut(count, cost)]
    elif m >= n:
        calls = [call(i=part) for part in cut(m, cost, ROWS)]
    else:
        calls = [call(j=part) for part in cut(n, cost, 2 * VECTOR // c.dtype.itemsize)]
    return Stage(address_of(product_kernel(c.dtype), calls[0]), calls, cost)


def allocate(stages: list[Stage]) -> tuple[dict[Buffer, int], int]:
    """The offset of each buffer in the workspace, and its size. Spent memory is used again."""
    last = {view.buffer: stage for stage in stages for view in stage.views}
    places: dict[Buffer, int] = {}
    free: dict[int, list[int]] = {}
    end = 0
    for stage in stages:
        views = [view for view in stage.views if not view.buffer.var]
        sizes = {v.buffer: v.buffer.size * v.dtype.itemsize // ALIGNMENT for v in views}
        for buffer, lines in sizes.items():
            if buffer not in places and free.get(lines):
                places[buffer] = free[lines].pop()
            elif buffer not in places:  # the gap keeps equal sizes from the same cache lines
                places[buffer], end = end, end + (lines + 3) * ALIGNMENT
        for buffer, lines in sizes.items():
            if last[buffer] is stage:
                free.setdefault(lines, []).append(places[buffer])
    return places, end
