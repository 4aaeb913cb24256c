"""Write a formula as a nest of loops, in a function for numba: a kernel."""

import math
from functools import lru_cache
from textwrap import indent
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ..to_numpy.spelling import literal
from . import intrinsics
from .elementary import FUNCTIONS
from .formulas import Formula, Picked, Shape, View, reads, strides_of
from .runner import cut

SHORT = 8  # elements in a vector; a loop of less than two vectors is quicker unrolled
LOAD = 4  # the cost of reading or writing an element, in multiplications


class Nest:
    """`out[i] = value[i]` for each position i, in loops over the axes in `order`.

    Without an `out`, the kernel is a check: it fails if an element of `value` is false.
    """

    def __init__(self, out: Any, value: Any, order: Shape) -> None:
        shape = np.broadcast_shapes(getattr(out, "shape", ()), value.shape)
        self.out, self.value, self.views = out, value, reads(out, value)
        # Each loop's length, and the stride of each view in it. Neighbouring axes share a loop
        # if every view runs on evenly from one to the other.
        self.sizes, self.strides = list[int](), list[list[int]]()
        for axis in (axis for axis in order if shape[axis] > 1):
            size, strides = shape[axis], [strides_of(view, shape)[axis] for view in self.views]
            if self.strides[-1:] == [[stride * size for stride in strides]]:
                size *= self.sizes.pop()
                self.strides.pop()
            self.sizes.append(size)
            self.strides.append(strides)
        self.size = math.prod(self.sizes)
        self.cost = self.size * (getattr(value, "cost", 0) + LOAD * len(self.views))
        self.variables: dict[str, str] = {}  # an expression -> the name that holds it
        self.literals: dict[str, str] = {}

    def element(self, array: View | Picked) -> str:
        """The element of `array` at the loops' position."""
        view, *shift = array.operands if isinstance(array, Picked) else [array]
        p = list(map(id, self.views)).index(id(view))
        strides = enumerate(loop[p] for loop in self.strides)
        terms = [f"i{depth}" + f" * {s}" * (s != 1) for depth, s in strides if s]
        return f"p{p}[{' + '.join([*terms, *map(self.read, shift)]) or 0}]"

    def read(self, value: Any) -> str:
        """A variable with the element of `value` at the loops' position."""
        if isinstance(value, View | Picked):  # numba's pointers hold a boolean as a byte
            text = self.element(value) + " != 0" * (value.dtype == bool)
        elif isinstance(value, Formula):
            text = value.text.format(*map(self.read, value.operands))
        else:  # a constant with its own dtype: numba would widen a float32 that meets 0.5
            return self.literals.setdefault(literal(value), f"k{len(self.literals)}")
        return self.variables.setdefault(text, f"v{len(self.variables)}")

    def source(self) -> str:
        """The outer length `n` and the pointers are arguments, so that many nests share it."""
        x = self.read(self.value)
        end = f"if not {x}: return 1" if self.out is None else f"{self.element(self.out)} = {x}"
        body = "".join(f"{name} = {text}\n" for text, name in self.variables.items()) + end
        for depth, size in reversed(list(enumerate(self.sizes))):
            length = size if depth or self.size < SHORT else "n"
            body = f"for i{depth} in range({length}):\n{indent(body, '    ')}"
        body += "\nno_overlap()"
        body += "\nvectorize()" if self.sizes and self.sizes[-1] >= 2 * SHORT else ""
        literals = "".join(f"{name} = {text}\n" for text, name in self.literals.items())
        pointers = ", ".join(f"p{i}" for i in range(len(self.views)))
        return f"{literals}def kernel(n, {pointers}):\n{indent(body, '    ')}\n    return 0\n"

    def calls(self) -> list[list[Any]]:
        """Cut the outer loop into parts, if each of its turns writes to memory of its own."""
        spans = [(n - 1) * abs(s[0]) for n, s in zip(self.sizes, self.strides, strict=True)]
        can_cut = isinstance(self.out, View) and self.size >= SHORT
        if not can_cut or abs(self.strides[0][0]) <= sum(spans[1:]):
            return [[math.prod(self.sizes[:1]), *self.views]]
        pairs = zip(self.views, self.strides[0], strict=True)
        rows = [as_strided(view, self.sizes[:1], [s * view.itemsize]) for view, s in pairs]
        return [[n, *(x[start:] for x in rows)] for start, n in cut(self.sizes[0], self.cost)]


@lru_cache(4096)
def kernel_from(source: str) -> Any:
    """The kernel with this source. All nests of all programs share it."""
    namespace = {"np": np, **vars(intrinsics), **FUNCTIONS}
    exec(source, namespace)
    return intrinsics.native(namespace["kernel"])
