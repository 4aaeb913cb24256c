"""Fuse lowered work into loops, and write them as one function for numba: a kernel."""

import itertools
from typing import Any

import numpy as np

from ..to_numpy.spelling import dtype_name, indented, scalar
from ..trace.program import Var
from .lowering import BOOL, FLOAT64, FORMULAS, Access, Item, Product, Shape, Work, dtype_of

ALIGNMENT = 64  # bytes

Group = list[Item] | Product


def fuse(work: Work) -> list[Group]:
    """Put each item into the first loop of its shape that comes late enough.

    It may share a loop with the item that feeds it, if it reads the element just computed.
    """
    groups: list[Group] = []
    written: dict[Var, int] = {}  # the last group that writes to each array
    at_hand: set[tuple[Access, Shape]] = set()
    for item in work:
        earliest = 0
        for access in item.reads:
            if access.root in written:
                is_direct = isinstance(item, Item) and (access, item.shape) in at_hand
                earliest = max(earliest, written[access.root] + (not is_direct))
        position = len(groups)
        if isinstance(item, Item) and not item.indices:
            fitting = (i for i in range(earliest, position) if takes(groups[i], item))
            position = next(fitting, position)
        if position == len(groups):
            groups.append(item if isinstance(item, Product) else [])
        if isinstance(item, Item):
            groups[position].append(item)  # type: ignore[union-attr]
            if item.out and not item.combine and not item.indices and covers(item):
                at_hand.add((item.out, item.shape))
        if item.out:
            written[item.out.root] = max(position, written.get(item.out.root, 0))
    return groups


def takes(group: Group, item: Item) -> bool:
    """Whether `item` can join the loop `group`."""
    return isinstance(group, list) and group[0].shape == item.shape and not group[0].indices


def covers(item: Item) -> bool:
    """Whether `item` writes all of its array, as the parts of a concatenation do not."""
    return item.out is not None and np.prod(item.shape) == item.out.root.size


def merged_axes(shape: Shape, accesses: list[Access]) -> list[tuple[int, int]]:
    """The loops that cover `shape`, each with its length and the axis that gives its strides.

    Neighbouring axes share a loop if every array runs on evenly from one to the other.
    """
    loops: list[tuple[int, int]] = []
    for axis, size in enumerate(shape):
        if size == 1:
            continue
        if loops and all(a.strides[loops[-1][1]] == a.strides[axis] * size for a in accesses):
            size *= loops.pop()[0]
        loops.append((size, axis))
    return loops


class Kernel:
    """The source of one kernel. `results` are the Vars that it must leave in arrays.

    It takes a workspace for everything else, the values in `given`, and an array for each
    result. It returns 0, or the number in `messages` of the check that failed.
    """

    def __init__(self, work: Work, results: list[Var]) -> None:
        self.groups, self.results = fuse(work), results
        made = {item.out.root for item in work if item.out}
        read = dict.fromkeys(access.root for item in work for access in item.reads)
        self.given = [var for var in read if var not in made and var.constant is None]
        self.constants = [var for var in read if var.constant is not None]
        self.messages = [""]
        self.literals: dict[str, str] = {}
        self.numbers = itertools.count(1)
        self.places: dict[Var, tuple[str, int]] = {}  # a pointer, and an offset from it
        self.size = 0  # of the workspace, in bytes
        self.spaces: dict[Any, str] = {}  # a pointer to the workspace for each dtype
        self.allocate()
        self.source = self.write()

    # Memory

    def allocate(self) -> None:
        """Give a place to each array that outlives its loop. Spent places are used again."""
        for i, var in enumerate([*self.given, *self.results]):
            self.places[var] = f"{'p' if var.is_numpy else 'a'}{i}", 0
        for var in self.constants:
            self.place(var, [])
        last_read = {}
        for position, group in enumerate(self.groups):
            last_read.update({a.root: position for item in items(group) for a in item.reads})
        free: dict[int, list[int]] = {}
        ending: dict[int, list[tuple[int, int]]] = {}
        for position, group in enumerate(self.groups):
            for item in items(group):
                if item.out is None or (root := item.out.root) in self.places:
                    continue
                if last_read.get(root, position) > position or getattr(item, "combine", None):
                    size = root.size * root.dtype.itemsize
                    start = self.place(root, free.setdefault(size, []))
                    ending.setdefault(last_read.get(root, -1), []).append((size, start))
            for size, start in ending.get(position, []):
                free[size].append(start)

    def place(self, var: Var, free: list[int]) -> int:
        start = free.pop() if free else self.size
        self.size = max(
            self.size, start + -(-var.size * var.dtype.itemsize // ALIGNMENT) * ALIGNMENT
        )
        pointer = self.spaces.setdefault(var.dtype, f"{var.dtype.name}s")
        self.places[var] = pointer, start // var.dtype.itemsize
        return start

    def workspace(self) -> Any:
        """New memory for the kernel to work in, with its constants in place."""
        memory = np.empty(self.size + ALIGNMENT, np.uint8)
        memory = memory[-memory.ctypes.data % ALIGNMENT :][: self.size]
        for var in self.constants:
            start = self.places[var][1]
            memory.view(var.dtype)[start : start + var.size] = var.constant.ravel()
        return memory

    # Source

    def write(self) -> str:
        body = []
        for group in self.groups:
            body += (
                self.product(group) if isinstance(group, Product) else Nest(self, group).lines()
            )
        arrays = [(f"a{i}", var) for i, var in enumerate([*self.given, *self.results])]
        pointers = [(f"p{a[1:]}", a, var.dtype) for a, var in arrays if var.is_numpy]
        pointers += [(name, "work", dtype) for dtype, name in self.spaces.items()]
        head = [
            f"{p} = pointer({a}, {self.literal(stored(dtype).type(0))})"
            for p, a, dtype in pointers
        ]
        signature = f"def kernel({', '.join(['work', *(name for name, _ in arrays)])}):"
        literals = [f"{name} = {text}" for text, name in self.literals.items()]
        return "\n".join([*literals, "", signature, *indented([*head, *body, "return 0"]), ""])

    def literal(self, number: Any) -> str:
        """A constant with its own dtype: numba would widen a float32 that meets a plain 0.5."""
        return self.literals.setdefault(scalar(number), f"k{len(self.literals)}")

    def fail(self, condition: str, message: str) -> str:
        """A statement that leaves the kernel if `condition` holds."""
        self.messages.append(message)
        return f"if {condition}: return {len(self.messages) - 1}"

    def product(self, product: Product) -> list[str]:
        places = [self.places[access.root] for access in (*product.reads, product.out)]
        numbers = list(product.numbers)
        for i, (_, start) in enumerate(places):
            numbers[i] += start
        return [f"gemm({', '.join(pointer for pointer, _ in places)}, {tuple(numbers)})"]


def items(group: Group) -> Work:
    """The work in a group."""
    return [group] if isinstance(group, Product) else list(group)


def stored(dtype: Any) -> Any:
    """The dtype of a pointer to `dtype`. numba's pointers cannot hold booleans."""
    return np.dtype(np.uint8) if dtype == BOOL else dtype


def cast(text: str, have: Any, want: Any) -> str:
    """`text`, a value of dtype `have`, as one of dtype `want`."""
    if have == want:
        return text
    return f"({text} != 0)" if want == BOOL else f"{dtype_name(want)}({text})"


class Nest:
    """One nest of loops. Values pass from item to item in variables, and not through memory."""

    def __init__(self, kernel: Kernel, group: list[Item]) -> None:
        self.kernel, self.group = kernel, group
        accesses = [a for item in group for a in (*item.reads, item.out) if a]
        self.loops = merged_axes(group[0].shape, accesses)
        self.values: dict[tuple[Access, Any], str] = {}
        self.before: list[str] = []  # the innermost loop
        self.body: list[str] = []
        self.after: list[str] = []

    def lines(self) -> list[str]:
        for item in self.group:
            self.add(item)
        lines = self.body
        for depth, (size, _) in reversed(list(enumerate(self.loops))):
            lines = [f"for i{depth} in range({size}):", *indented(lines)]
            if depth == len(self.loops) - 1:
                lines = [*self.before, *lines, *self.after]
        return lines

    def keep(self, text: str) -> str:
        if text.isidentifier():
            return text
        name = f"v{next(self.kernel.numbers)}"
        self.body.append(f"{name} = {text}")
        return name

    def element(self, access: Access, *shifts: str) -> str:
        """The element of `access` at the loops' position."""
        pointer, start = self.kernel.places[access.root]
        if not access.root.is_numpy:
            return pointer
        strides = [access.strides[axis] for _, axis in self.loops]
        terms = [f"i{d}" + f" * {s}" * (s != 1) for d, s in enumerate(strides) if s]
        start += access.offset
        return f"{pointer}[{' + '.join([*terms, *shifts, *[str(start)] * bool(start)]) or 0}]"

    def load(self, access: Access, *shifts: str) -> str:
        dtype = dtype_of(access.root)
        return cast(self.element(access, *shifts), stored(dtype), dtype)

    def read(self, operand: Any, dtype: Any, *shifts: str) -> str:
        if not isinstance(operand, Access):
            return self.kernel.literal(operand)
        own = dtype_of(operand.root)
        if (operand, own) not in self.values:
            self.values[operand, own] = self.keep(self.load(operand, *shifts))
        if (operand, dtype) not in self.values:
            self.values[operand, dtype] = self.keep(cast(self.values[operand, own], own, dtype))
        return self.values[operand, dtype]

    def shift(self, index: Access, length: int, stride: int) -> str:
        """How far an index moves an access. One that is out of range is left to NumPy."""
        i = self.read(index, np.dtype(np.int64))
        self.body.append(self.kernel.fail(f"({i} < {-length}) | ({i} >= {length})", "an index"))
        return f"select({i} < 0, {i} + {length}, {i}) * {stride}"

    def add(self, item: Item) -> None:
        shifts = [self.shift(*index) for index in item.indices]
        operands = [self.read(*o, *([] if item.scatters else shifts)) for o in item.operands]
        value = item.formula.format(*operands)
        if item.out is None:
            self.body.append(self.kernel.fail(f"not ({value})", item.message))
            return
        dtype = item.out.root.dtype
        if dtype.kind in "iu":  # numba computes with integers in 64 bits
            value = f"{dtype_name(dtype)}({value})"
        value = self.keep(value)
        if item.combine:
            self.reduce(item, item.out, value)
        elif item.scatters:
            self.body.append(f"{self.element(item.out, *shifts)} += {value}")
        else:
            self.values[item.out, dtype] = value
            if item.out.root in self.kernel.places:
                self.body.append(f"{self.element(item.out)} = {value}")

    def reduce(self, item: Item, out: Access, value: str) -> None:
        """Along the innermost loop, gather in a variable; along the others, in the result."""
        dtype, place, start = out.root.dtype, self.element(out), self.kernel.literal(item.start)
        formula = FORMULAS[item.combine][0]
        reduced = [depth for depth, (_, axis) in enumerate(self.loops) if not out.strides[axis]]
        lines = self.body
        if len(self.loops) - 1 in reduced:
            reduced.pop()
            total, lines = f"v{next(self.kernel.numbers)}", self.after
            is_sum = item.combine is np.add and dtype.kind == "f"  # in float64, for accuracy
            neutral = item.start if item.combine.identity is None else item.combine.identity
            self.before.append(
                f"{total} = {self.kernel.literal((FLOAT64 if is_sum else dtype).type(neutral))}"
            )
            step = "add_in_any_order({0}, {1})" if is_sum else formula
            self.body.append(f"{total} = {step.format(total, value)}")
            value = cast(total, FLOAT64, dtype) if is_sum else total
            if not reduced and neutral == item.start:
                lines.append(f"{place} = {value}")
                return
        if reduced:
            is_first = " + ".join(f"i{depth}" for depth in reduced) + " == 0"
            so_far = f"v{next(self.kernel.numbers)}"
            lines.append(f"{so_far} = select({is_first}, {start}, {self.load(out)})")
            start = so_far
        lines.append(f"{place} = {formula.format(start, value)}")
