"""Make calls of kernels from the work: fuse it, cut it into parts, and give it memory."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numba
import numpy as np

from . import intrinsics
from .builder import overlaps
from .elementary import FUNCTIONS
from .loops import SHORT, Group, Nest, fuse, loops_of
from .products import ROWS, VECTOR, offsets, product_kernel
from .runner import ALIGNMENT, MOST_PARTS
from .values import BOOL, Buffer, Product, Store, View, reads

PART = 300_000  # a part of a stage has at least this cost, in multiplications
LOAD = 4  # the cost of reading or writing an element


@dataclass
class Stage:
    """Calls of one kernel that may run at the same time. Arguments are views or numbers."""

    address: int
    calls: list[list[Any]]
    message: str = "an index"  # what it means if the kernel fails
    source: str = ""

    @property
    def buffers(self) -> list[Buffer]:
        return [arg.buffer for arg in self.calls[0] if isinstance(arg, View)]


def address_of(kernel: Any, types: tuple[Any, ...]) -> int:
    """Compile a kernel, and find its machine code."""
    kernel.compile(types)
    compiled = kernel.overloads[types]
    return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))


@lru_cache(4096)
def compiled(source: str, dtypes: tuple[Any, ...]) -> int:
    """The address of a nest's kernel. All nests of all programs with this source share it."""
    namespace = {"np": np, **vars(intrinsics), **FUNCTIONS}
    exec(source, namespace)
    numbers = (numba.uint8 if dtype == BOOL else numba.from_dtype(dtype) for dtype in dtypes)
    types = (numba.int64, *map(numba.types.CPointer, numbers))
    return address_of(intrinsics.native(namespace["kernel"]), types)


def cut(length: int, cost: int, unit: int = 1) -> list[tuple[int, int]]:
    """The start and the size of each part of `length`. A start is a multiple of `unit`."""
    units = -(-length // unit)
    count = max(n for n in (1, 2, MOST_PARTS) if n == 1 or n <= min(cost // PART, units))
    ends = [min(units * i // count * unit, length) for i in range(count + 1)]
    return [(start, end - start) for start, end in itertools.pairwise(ends)]


def moved(view: View, offset: int) -> View:
    return replace(view, offset=view.offset + offset)


def stages_of(turns: list[list[Store | Product]]) -> list[list[Stage]]:
    """The stages for each turn's work."""
    fused = list(map(fuse, turns))
    last_reader: dict[Buffer, Group] = {}
    for group in itertools.chain(*fused):
        for item in group if isinstance(group, list) else [group]:
            used = [*item.reads, *[item.out] * getattr(item, "adds", False)]
            last_reader.update((view.buffer, group) for view in used)

    def stages(group: Group) -> Iterator[Stage]:
        if isinstance(group, Product):
            return iter([product_stage(group)])
        return nest_stages(group, lambda b: b.var or last_reader.get(b, group) is not group)

    return [[stage for group in groups for stage in stages(group)] for groups in fused]


def nest_stages(group: list[Store], is_read_later: Any, whole: bool = False) -> Iterator[Stage]:
    """Cut a nest along its outer loop. A reduction along it needs a second stage."""
    (length, axis), *_ = *loops_of(group), (1, None)
    step = lambda view: 0 if axis is None else view.strides[axis]
    whole = whole or math.prod(group[0].out.shape) < SHORT
    cost = sum(getattr(x.value, "cost", 0) + LOAD * (1 + len(reads(x.value))) for x in group)
    is_serial = any(x.may_fail or (x.adds and collides(x.out, axis, length)) for x in group)
    parts = cut(length, 0 if whole or is_serial else cost * math.prod(group[0].out.shape))
    group, partial, totals = list(group), {}, []
    for i, item in enumerate(group):
        if item.combine and not step(item.out) and len(parts) > 1:
            size = item.out.buffer.size  # each part gets a result of its own
            rows = View.new((len(parts), size + ALIGNMENT), item.out.dtype)[:, :size]
            group[i] = replace(item, out=replace(item.out, buffer=rows.buffer))
            partial[rows.buffer] = rows.strides[0]
            total = View(item.out.buffer, rows.shape, (0, int(size > 1)))
            totals.append(Store(total, rows, (0, 1), item.combine))
    nest = Nest(group, is_read_later)
    calls = [
        [n, *(moved(v, start * step(v) + i * partial.get(v.buffer, 0)) for v in nest.pointers)]
        for i, (start, n) in enumerate(parts)
    ]
    source = nest.source()
    address = compiled(source, tuple(view.dtype for view in nest.pointers))
    yield Stage(address, calls, group[0].message or Stage.message, source)
    for item in totals:
        yield from nest_stages([item], is_read_later, whole=True)


def collides(view: View, axis: int | None, length: int) -> bool:
    """Whether two turns of the outer loop, along `axis`, may write to the same element."""
    if axis is None or not overlaps(view):
        return False
    inner = view.order[view.order.index(axis) + 1 :]
    span = sum(abs(view.strides[i]) * (view.shape[i] - 1) for i in inner)
    return span >= abs(view.strides[axis])


def product_stage(product: Product) -> Stage:
    """Sort the axes into those of the stack, the rows and the sum, and cut the longest."""
    a, b, c = product.a, product.b, product.out
    *others, n = c.shape
    axes = [i for i, size in enumerate(others) if size > 1]
    depth = [i for i in axes if not c.strides[i]]
    rows = [i for i in axes if c.strides[i] and not b.strides[i]]
    stack = [i for i in axes if c.strides[i] and b.strides[i]]
    matrices, m, k = (math.prod(others[i] for i in part) for part in (stack, rows, depth))

    def table(part: list[int], *views: View) -> Any:
        strides = (tuple(view.strides[i] for i in part) for view in views)
        return offsets(tuple(others[i] for i in part), *strides)

    def call(s: Any = (0, matrices), i: Any = (0, m), j: Any = (0, n)) -> list[Any]:
        """The arguments for a start and a number of matrices, of rows and of columns."""
        views = [a, moved(b, j[0] * b.strides[-1]), moved(c, j[0])]
        tables = [
            table(stack, a, b, c)[3 * s[0] :],
            table(rows, a)[i[0] :],
            table(rows, c)[i[0] :],
        ]
        return [
            *views,
            *tables,
            table(depth, a),
            table(depth, b),
            s[1],
            i[1],
            k,
            j[1],
            b.strides[-1],
        ]

    cost, width = math.prod(c.shape) * c.dtype.itemsize // 4, 2 * VECTOR // c.dtype.itemsize
    if matrices >= MOST_PARTS:
        calls = [call(s=part) for part in cut(matrices, cost)]
    elif m >= n:
        calls = [call(i=part) for part in cut(m, cost, ROWS)]
    else:
        calls = [call(j=part) for part in cut(n, cost, width)]
    return Stage(address_of(*product_kernel(c.dtype)), calls)


def allocate(stages: list[Stage]) -> tuple[dict[Buffer, int], int]:
    """The offset of each buffer in the workspace, and its size. Spent memory is used again."""
    last = {buffer: stage for stage in stages for buffer in stage.buffers}
    places: dict[Buffer, int] = {}
    free: dict[int, list[int]] = {}
    end = 0
    for stage in stages:
        sizes = {b: b.size * b.dtype.itemsize // ALIGNMENT for b in stage.buffers if not b.var}
        for buffer, lines in sizes.items():
            if buffer not in places and free.get(lines):
                places[buffer] = free[lines].pop()
            elif buffer not in places:  # the gap keeps equal sizes from the same cache lines
                places[buffer], end = end, end + (lines + 3) * ALIGNMENT
        for buffer, lines in sizes.items():
            if last[buffer] is stage:
                free.setdefault(lines, []).append(places[buffer])
    return places, end
