"""Fuse stores into nests of loops, and write each nest as a function for numba: a kernel."""

import math
from typing import Any

import numpy as np

from ..to_numpy.spelling import indented, literal
from .builder import FORMULAS, cast
from .intrinsics import MOST_ARGUMENTS
from .values import BOOL, INT64, Buffer, Formula, Store, View

SHORT = 8  # a loop that is shorter than this does not fill a vector


def fuse(work: list[Store]) -> list[list[Store]]:
    """Group the stores that follow each other, and can share their loops."""
    groups: list[list[Store]] = []
    for item in work:
        if not groups or not takes(groups[-1], item):
            groups.append([])
        groups[-1].append(item)
    return groups


def takes(group: list[Store], item: Store) -> bool:
    """Whether `item` passes over the data of `group`, and needs only the element at hand."""
    shape, first = item.out.shape, group[0]
    if (first.out.shape, first.order) != (shape, item.order):
        return False
    if any(x.is_product or x.may_fail for x in (first, item)):
        return False
    views = {view for x in group for view in (x.out, *x.reads)}
    buffers, written = {view.buffer for view in views}, {x.out.buffer for x in group}
    at_hand = {x.out for x in group if not x.combine and not x.adds}
    shared = [view.stretched(shape) for view in item.reads if view.buffer in buffers]
    is_ready = all(view in at_hand or view.buffer not in written for view in shared)
    has_room = len(views) + len(item.reads) + 2 <= MOST_ARGUMENTS
    shares_data = any(any(view.strides) for view in shared)
    return is_ready and has_room and shares_data and item.out.buffer not in buffers


def loops_of(group: list[Store]) -> list[tuple[int, int]]:
    """The loops of a nest, each with its length and the axis that gives its strides.

    Neighbouring axes share a loop if every array runs on evenly from one to the other.
    """
    shape = group[0].out.shape
    strides = {v.stretched(shape).strides for item in group for v in (item.out, *item.reads)}
    loops: list[tuple[int, int]] = []
    for axis in group[0].order:
        if (size := shape[axis]) > 1:
            if loops and all(s[loops[-1][1]] == s[axis] * size for s in strides):
                size *= loops.pop()[0]
            loops.append((size, axis))
    return loops


class Nest:
    """The source of one kernel. It takes the length of its outer loop, and the `pointers`.

    Neither is part of the source, so that many nests have the same. Values pass from store to
    store in variables, and do not go to memory if their buffer is `private` to the nest.
    """

    def __init__(self, group: list[Store], private: set[Buffer]) -> None:
        self.shape, self.loops = group[0].out.shape, loops_of(group)
        self.pointers: dict[View, str] = {}
        self.literals: dict[str, str] = {}
        self.names: dict[Any, str] = {}  # the variable that holds a view, or an expression
        self.before, self.body, self.after = (list[str]() for _ in range(3))  # the inner loop
        for item in group:
            value = self.read(item.value)
            if item.message:
                self.body.append(f"if not {value}: return 1")
            elif item.combine:
                self.reduce(item.out, item.combine, value)
            else:
                self.names[item.out] = value
                if item.out.buffer not in private:
                    sign = "+=" if item.adds else "="
                    self.body.append(f"{self.element(item.out)} {sign} {value}")

    def source(self) -> str:
        lines, sizes = self.body, [size for size, _ in self.loops]
        for depth, size in reversed(list(enumerate(sizes))):
            length = size if depth or math.prod(sizes) < SHORT else "n"
            lines = [f"for i{depth} in range({length}):", *indented(lines)]
            if depth == len(sizes) - 1:
                lines = [*self.before, *lines, *self.after]
        lines += ["vectorize()"] if sizes and sizes[-1] >= SHORT else []
        head = f"def kernel({', '.join(['n', *self.pointers.values()])}):"
        literals = [f"{name} = {text}" for text, name in self.literals.items()]
        return "\n".join([*literals, head, *indented([*lines, "return 0"]), ""])

    def keep(self, text: str) -> str:
        """A variable that holds the expression `text`."""
        if not text.isidentifier() and text not in self.names:
            self.names[text] = name = f"v{len(self.names)}"
            self.body.append(f"{name} = {text}")
        return self.names.get(text, text)

    def element(self, view: View, in_body: bool = True) -> str:
        """The element of `view` at the loops' position."""
        strides = [view.strides[axis] for _, axis in self.loops]
        terms = [f"i{depth}" + f" * {s}" * (s != 1) for depth, s in enumerate(strides) if s]
        for index, length, stride in view.indices:
            i = self.read(cast(index, INT64))
            self.body.append(f"if ({i} < {-length}) | ({i} >= {length}): return 1")
            terms.append(f"select({i} < 0, {i} + {length}, {i}) * {stride}")
        position = " + ".join(terms) or "0"
        pointer = self.pointers.setdefault(view, f"p{len(self.pointers)}")
        return f"{pointer}[{self.keep(position) if in_body and len(terms) > 1 else position}]"

    def read(self, value: Any) -> str:
        """A variable with the element of `value` at the loops' position."""
        if isinstance(value, Formula):
            return self.keep(value.text.format(*map(self.read, value.operands)))
        if isinstance(value, View):
            view = value.stretched(self.shape)
            return self.names.get(view) or self.keep(loaded(self.element(view), view.dtype))
        # A constant with its own dtype: numba would widen a float32 that meets a plain 0.5.
        return self.literals.setdefault(literal(value), f"k{len(self.literals)}")

    def reduce(self, out: View, ufunc: Any, value: str) -> None:
        """Along the innermost loop, gather in a variable; along the others, in the result."""
        neutral = {np.maximum: -np.inf, np.minimum: np.inf}.get(ufunc, ufunc.identity)
        start, lines = self.read(out.dtype.type(neutral)), self.body
        is_float_sum = ufunc is np.add and out.dtype.kind == "f"
        text = "add({0}, {1})" if is_float_sum else FORMULAS[ufunc][0]
        along = [f"i{i}" for i, (_, axis) in enumerate(self.loops) if not out.strides[axis]]
        if f"i{len(self.loops) - 1}" in along:
            along.pop()
            total, lines = f"total{len(self.before)}", self.after
            self.before.append(f"{total} = {start}")
            self.body.append(f"{total} = {text.format(total, value)}")
            value = total
        place = self.element(out, lines is self.body)
        if along:
            so_far = f"select({' + '.join(along)} == 0, {start}, {loaded(place, out.dtype)})"
            value = text.format(so_far, value)
        lines.append(f"{place} = {value}")


def loaded(element: str, dtype: Any) -> str:
    """The value at `element`. numba's pointers cannot hold booleans, so those are bytes."""
    return f"{element} != 0" if dtype == BOOL else element
