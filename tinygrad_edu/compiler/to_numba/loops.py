"""Fuse stores into nests of loops, and write each nest as a function for numba: a kernel."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..to_numpy.spelling import indented, scalar
from .builder import FORMULAS, cast
from .intrinsics import MOST_ARGUMENTS
from .values import BOOL, INT64, Buffer, Formula, Product, Store, View

SHORT = 8  # a loop that is shorter than this does not fill a vector
# For each reduction: the value that it starts from, and how it takes in another.
FOLDS: dict[Any, tuple[Any, str]] = {
    np.add: (0, "add({0}, {1})"),
    np.fmax: (-np.inf, "larger({0}, {1})"),
    np.fmin: (np.inf, "smaller({0}, {1})"),
    **{f: (f.identity, FORMULAS[f][0]) for f in (np.multiply, np.logical_or, np.logical_and)},
}

Group = list[Store] | Product


def fuse(work: list[Store | Product]) -> list[Group]:
    """Put each store into the latest loop that passes over the same data, if it may run there.

    It may share a loop with the store that feeds it, if it reads the element just computed.
    """
    groups: list[Group] = []
    written: dict[Buffer, int] = {}  # the last group that writes to each buffer
    touched: dict[Buffer, int] = {}  # the last group that reads or writes it
    at_hand: dict[View, int] = {}  # the group that computes a view, element by element
    for item in work:
        out, position = item.out, len(groups)
        if isinstance(item, Store):
            earliest = touched.get(out.buffer, -1) + 1
            for view in item.reads:
                last = written.get(view.buffer, -1)
                earliest = max(
                    earliest, last + (at_hand.get(view.stretched(out.shape)) != last)
                )
            near = {touched.get(view.buffer, -1) for view in item.reads}
            fitting = [i for i in near if i >= earliest and takes(groups[i], item)]
            position = max(fitting, default=position)
        if position == len(groups):
            groups.append(item if isinstance(item, Product) else [])
        if isinstance(item, Store):
            groups[position].append(item)  # type: ignore[union-attr]
            if not item.combine and not item.adds:
                at_hand[out] = position
        written[out.buffer] = position
        for view in (out, *item.reads):
            touched[view.buffer] = max(position, touched.get(view.buffer, 0))
    return groups


def takes(group: Group, item: Store) -> bool:
    """Whether `item` can join the loop `group`."""
    if isinstance(group, Product) or group[0].may_fail or item.may_fail:
        return False
    views = {view for store in (*group, item) for view in (store.out, *store.reads)}
    same_loops = (group[0].out.shape, group[0].order) == (item.out.shape, item.order)
    return same_loops and len(views) < MOST_ARGUMENTS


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
    store in variables, and only those for which `is_read_later` holds go to memory.
    """

    def __init__(self, group: list[Store], is_read_later: Callable[[Buffer], bool]) -> None:
        self.shape, self.loops = group[0].out.shape, loops_of(group)
        self.pointers: dict[View, str] = {}
        self.literals: dict[str, str] = {}
        self.names: dict[Any, str] = {}  # the variable that holds a view, or an expression
        self.before: list[str] = []  # the innermost loop
        self.body: list[str] = []
        self.after: list[str] = []
        for item in group:
            value = self.read(item.value)
            if item.message:
                self.body.append(f"if not {value}: return 1")
            elif item.combine:
                self.fold(item, value)
            elif item.adds:
                self.body.append(f"{self.element(item.out)} += {value}")
            else:
                self.names[item.out] = value
                if is_read_later(item.out.buffer):
                    self.body.append(f"{self.element(item.out)} = {value}")

    def source(self) -> str:
        lines, sizes = self.body, [size for size, _ in self.loops]
        for depth, size in reversed(list(enumerate(sizes))):
            length = size if depth or math.prod(sizes) < SHORT else "n"
            lines = [f"for i{depth} in range({length}):", *indented(lines)]
            if depth == len(sizes) - 1:
                lines = [*self.before, *lines, *self.after]
        lines += ["vectorize()"] * (bool(sizes) and sizes[-1] >= SHORT)
        head = f"def kernel({', '.join(['n', *self.pointers.values()])}):"
        literals = [f"{name} = {text}" for text, name in self.literals.items()]
        return "\n".join([*literals, head, *indented([*lines, "return 0"]), ""])

    def keep(self, text: str) -> str:
        """A variable that holds the expression `text`."""
        if not text.isidentifier() and text not in self.names:
            self.names[text] = name = f"v{len(self.names)}"
            self.body.append(f"{name} = {text}")
        return self.names.get(text, text)

    def position(self, view: View) -> str:
        """How far the loops have moved through `view`."""
        strides = [view.strides[axis] for _, axis in self.loops]
        terms = [f"i{depth}" + f" * {s}" * (s != 1) for depth, s in enumerate(strides) if s]
        for index, length, stride in view.indices:
            i = self.read(cast(index, INT64))
            self.body.append(f"if ({i} < {-length}) | ({i} >= {length}): return 1")
            terms.append(f"select({i} < 0, {i} + {length}, {i}) * {stride}")
        return " + ".join(terms) or "0"

    def element(self, view: View, in_innermost: bool = True) -> str:
        pointer = self.pointers.setdefault(view, f"p{len(self.pointers)}")
        position = self.position(view)
        is_shared = in_innermost and "+" in position  # each operator takes time to compile
        return f"{pointer}[{self.keep(position) if is_shared else position}]"

    def read(self, value: Any) -> str:
        """A variable with the element of `value` at the loops' position."""
        if isinstance(value, Formula):
            return self.keep(value.text.format(*map(self.read, value.operands)))
        if isinstance(value, View):
            view = value.stretched(self.shape)
            return self.names.get(view) or self.keep(loaded(self.element(view), view.dtype))
        # A constant with its own dtype: numba would widen a float32 that meets a plain 0.5.
        return self.literals.setdefault(scalar(value), f"k{len(self.literals)}")

    def fold(self, item: Store, value: str) -> None:
        """Along the innermost loop, gather in a variable; along the others, in the result."""
        out, (neutral, text), lines = item.out, FOLDS[item.combine], self.body
        start = self.read(out.dtype.type(neutral))
        text = text if out.dtype.kind in "fb" else FORMULAS[item.combine][0]
        folded = [
            f"i{depth}" for depth, (_, axis) in enumerate(self.loops) if not out.strides[axis]
        ]
        if f"i{len(self.loops) - 1}" in folded:
            folded.pop()
            total, lines = f"total{len(self.before)}", self.after
            self.before.append(f"{total} = {start}")
            self.body.append(f"{total} = {text.format(total, value)}")
            value = total
        place = self.element(out, lines is self.body)
        if folded:
            so_far = f"select({' + '.join(folded)} == 0, {start}, {loaded(place, out.dtype)})"
            value = text.format(so_far, value)
        lines.append(f"{place} = {value}")


def loaded(element: str, dtype: Any) -> str:
    """The value at `element`. numba's pointers cannot hold booleans, so those are bytes."""
    return f"{element} != 0" if dtype == BOOL else element
