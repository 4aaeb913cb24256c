"""Linear systems by Gauss–Jordan elimination, with each step shown."""

from dataclasses import dataclass, field
from decimal import Decimal
from fractions import Fraction
from functools import cache
from itertools import cycle
from numbers import Rational, Real
from typing import Any, Literal, NamedTuple

import numpy as np

from .console import printable
from .tensor.values import Array

__all__ = ["Elimination", "RowOperation", "gauss_jordan"]

LARGEST_EXACT, LARGEST_FLOAT = 150, 1000  # equations and unknowns; other shapes by equal work
MOST_SHOWN = 200  # `print` shows the working for an [A | b] of up to this many entries
EPS = float(np.finfo(float).eps)


class RowOperation(NamedTuple):
    """One row operation. Rows count from 0 here, and from 1 in print."""

    kind: Literal["swap", "scale", "add"]
    row: int  # the row that changes
    other: int | None = None  # the row that it swaps with, or gets a multiple of
    factor: Any = None

    def __str__(self) -> str:
        row, other = f"R{self.row + 1}", f"R{(self.other or 0) + 1}"
        if self.kind == "swap":
            return printable(f"{row} ↔ {other}")
        if self.kind == "scale":
            return printable(f"{row} ← {multiple(self.factor, row)}")
        sign = "-" if self.factor < 0 else "+"
        return printable(f"{row} ← {row} {sign} {multiple(abs(self.factor), other)}")


@dataclass(frozen=True, eq=False)
class Elimination:
    """What `gauss_jordan` found. `print` it to see the steps.

    Every solution is `solution` plus a combination of the rows of `null_basis`.
    """

    kind: Literal["unique", "infinite", "none"]
    solution: Array  # with the free unknowns at 0; None if there is no solution
    null_basis: Array  # a row for each free unknown; together they span all x with Ax = 0
    rank: int  # of A
    rank_augmented: int = field(repr=False)  # of [A | b]
    pivots: tuple[int, ...] = field(repr=False)  # the columns of the unknowns that are not free
    rref: Array = field(repr=False)  # the reduced row echelon form of [A | b]
    steps: list[RowOperation] = field(repr=False)
    stages: list[tuple[int, Array]] = field(repr=False)  # steps taken so far, and the matrix

    def __str__(self) -> str:
        paragraphs, done = [], 0
        for taken, matrix in self.stages:
            paragraphs.append("\n".join([*map(str, self.steps[done:taken]), table(matrix)]))
            done = taken
        return "\n\n".join([*paragraphs, self.conclusion()])

    def conclusion(self) -> str:
        """The answer, in a sentence."""
        if self.kind == "none":
            return f"No solution: row {self.rank + 1} says 0 = 1."
        free = [f" + t{i}·{vector(v)}" for i, v in enumerate(self.null_basis, 1)]
        count = "Infinitely many solutions" if free else "One solution"
        return printable(f"{count}: x = {vector(self.solution)}{''.join(free)}")


def gauss_jordan(A: Any, b: Any, *, exact: bool | None = None) -> Elimination:
    """Solve Ax = b, for m equations in n unknowns, by row operations on [A | b].

    Integers, fractions and text such as "2/3" are solved exactly, and give fractions. With any
    float among them, it pivots on large entries, and the rank is that of
    `np.linalg.matrix_rank`, except that equations in very different units all count.
    `exact=True` reads floats as the decimals that they print as, and `exact=False` always
    computes in floats.

    >>> result = gauss_jordan([[1, -1], [1, 1]], [7, 5])
    >>> result.kind, result.rank
    ('unique', 2)
    >>> print(result)
    [ 1  -1 | 7 ]
    [ 1   1 | 5 ]
    <BLANKLINE>
    R2 ← R2 - R1
    [ 1  -1 |  7 ]
    [ 0   2 | -2 ]
    <BLANKLINE>
    R2 ← 1/2·R2
    R1 ← R1 + R2
    [ 1  0 |  6 ]
    [ 0  1 | -1 ]
    <BLANKLINE>
    One solution: x = (6, -1)
    """
    matrix, precision = augmented(A, b, exact)
    try:
        with np.errstate(over="raise", under="ignore"):
            work = Exact(matrix) if matrix.dtype == object else Rounded(matrix, precision)
            work.reduce()
    except FloatingPointError:
        raise OverflowError(
            "The elimination overflowed. Rescale the equations, or pass exact=True."
        ) from None

    n = matrix.shape[1] - 1
    pivots = [column for column in work.pivots if column < n]
    free = sorted(set(range(n)) - set(pivots))
    rank, zero = len(pivots), work.number(0)
    solution = np.full(n, zero)
    solution[pivots] = matrix[:rank, n]
    null_basis = np.full((len(free), n), zero)
    null_basis[range(len(free)), free] = work.number(1)
    null_basis[:, pivots] = zero - matrix[:rank, free].T
    solvable = n not in work.pivots  # a pivot in the column of b says 0 = 1
    return Elimination(
        kind="none" if not solvable else "infinite" if free else "unique",
        solution=solution if solvable else None,
        null_basis=null_basis,
        rank=rank,
        rank_augmented=len(work.pivots),
        pivots=tuple(pivots),
        rref=matrix,
        steps=work.steps,
        stages=work.stages,
    )


class Exact:
    """The elimination as it is done by hand. It changes `matrix` in place."""

    number: Any = Fraction

    def __init__(self, matrix: Array) -> None:
        self.matrix = matrix
        self.pivots: list[int] = []  # the column of each finished row's leading 1
        self.steps: list[RowOperation] = []
        self.stages: list[tuple[int, Array]] = []

    def reduce(self) -> None:
        """Column by column: bring a pivot up, make it 1, and clear the rest of its column."""
        self.record_stage()
        for column in range(self.matrix.shape[1]):
            row = len(self.pivots)
            found = self.find_pivot(row, column) if row < len(self.matrix) else None
            if found is not None:
                self.swap(row, found)
                self.scale(row, column)
                self.clear(row, column)
                self.pivots.append(column)
                self.record_stage()

    def find_pivot(self, row: int, column: int) -> int | None:
        """The first row from `row` on whose entry in `column` is not zero."""
        candidates = np.flatnonzero(self.matrix[row:, column])
        return row + int(candidates[0]) if len(candidates) else None

    def swap(self, row: int, other: int) -> None:
        if row != other:
            self.steps.append(RowOperation("swap", row, other))
            self.matrix[[row, other]] = self.matrix[[other, row]]

    def scale(self, row: int, column: int) -> None:
        pivot = self.matrix.item(row, column)
        if pivot != 1:
            self.steps.append(RowOperation("scale", row, None, 1 / pivot))
            self.matrix[row] = self.matrix[row] / pivot + 0  # adding 0 turns -0.0 into 0.0

    def clear(self, row: int, column: int) -> None:
        others = [i for i in np.flatnonzero(self.matrix[:, column]).tolist() if i != row]
        factors = -self.matrix[others, column]
        self.steps += [
            RowOperation("add", i, row, f)
            for i, f in zip(others, factors.tolist(), strict=True)
        ]
        change = np.outer(factors, self.matrix[row, column:])
        self.matrix[others, column:] = self.add(self.matrix[others, column:], change)

    def add(self, a: Array, b: Array) -> Array:
        return a + b

    def record_stage(self) -> None:
        is_new = not self.stages or self.stages[-1][0] < len(self.steps)
        if is_new and self.matrix.size <= MOST_SHOWN:
            self.stages.append((len(self.steps), self.matrix.copy()))


class Rounded(Exact):
    """The elimination in floats, where a small entry may be a zero with a rounding error.

    So the singular values decide beforehand which columns get a pivot.
    """

    number = float

    def __init__(self, matrix: Array, precision: Array) -> None:
        super().__init__(matrix)
        self.columns, self.row_sizes = independent_columns(matrix, precision)

    def find_pivot(self, row: int, column: int) -> int | None:
        """The largest entry, relative to its own equation."""
        if column not in self.columns:
            self.matrix[row:, column] = 0
        entries = abs(self.matrix[row:, column]) / self.row_sizes[row:]
        return row + int(entries.argmax()) if entries.any() else None

    def swap(self, row: int, other: int) -> None:
        super().swap(row, other)
        self.row_sizes[[row, other]] = self.row_sizes[[other, row]]

    def add(self, a: Array, b: Array) -> Array:
        total = a + b
        total[abs(total) <= EPS * abs(a)] = 0  # they differed in their last bit at most
        return total


def independent_columns(matrix: Array, precision: Array) -> tuple[set[int], Array]:
    """The columns of [A | b] that raise its rank, and the size of each equation.

    The rank is that of `np.linalg.matrix_rank`. But NumPy takes an equation in tiny units for
    zero, so the rank is higher if it clearly is with all rows and columns scaled to size 1.
    """
    A, eps, longest = matrix[:, :-1], precision[0], max(matrix[:, :-1].shape)
    clean = np.where(is_residue(matrix, precision.max()), 0, matrix)
    sizes = abs(clean[:, :-1]).max(axis=1)
    sizes[sizes == 0] = sizes.max() or 1
    scaled = clean / sizes[:, None]
    scaled /= np.where(scaled.any(axis=0), abs(scaled).max(axis=0), 1)
    scaled[~A.any(axis=1), -1] = clean[~A.any(axis=1), -1] != 0  # 0 = b is false in any units
    values = np.append(np.linalg.svdvals(scaled[:, :-1]), 0)
    # Scaling a row up also scales up its errors, such as those of λ in A - λ·I.
    clearly = values[0] * eps / max(sizes.min() / sizes.max() / 1000 / longest, eps**0.5)
    views = [(A, longest * eps * np.linalg.norm(A, 2)), (scaled, clearly)]

    @cache
    def rank(n: int) -> int:
        """The rank of the first n columns."""
        return n and max(int(np.linalg.matrix_rank(M[:, :n], tol)) for M, tol in views)

    def rising(start: int, stop: int) -> set[int]:
        """The columns in this range that raise the rank. Bisection saves most of the work."""
        if (rise := rank(stop) - rank(start)) <= 0 or rise >= stop - start:
            return set(range(start, stop) if rise > 0 else ())
        return rising(start, middle := (start + stop) // 2) | rising(middle, stop)

    columns = rising(0, A.shape[1])
    noise = max(longest * precision.max() * values[0], values[len(columns)])
    is_solvable = np.linalg.matrix_rank(scaled, 10 * noise) <= len(columns)
    return columns if is_solvable else columns | {A.shape[1]}, sizes


def is_residue(matrix: Array, eps: float) -> Array:
    """Mark the tiny entries of [A | b] that are all rounding error."""
    is_tiny = abs(matrix) < min(10 * eps * abs(matrix[:, :-1]).max(), eps**0.75)
    has_few_bits = np.frexp(matrix)[0] % 2**-6 == 0  # as 0.1 + 0.2 - 0.3 has
    # In (A - λ·I)x = 0, a computed λ may leave any tiny number in a row or column of zeros.
    is_alone = ((matrix != 0).sum(axis=0) == 1) | ((matrix != 0).sum(axis=1) == 1)[:, None]
    is_shift = (np.eye(*matrix.shape) == 1) & is_alone & ~matrix[:, -1].any()
    return is_tiny & (has_few_bits | is_shift)


# Reading and printing


def augmented(A: Any, b: Any, exact: bool | None) -> tuple[Array, Array]:
    """[A | b], in fractions or in floats, and the relative precision of each column."""
    left, right = np.array(A, object), np.array(b, object)
    if left.ndim != 2 or not left.size or right.shape not in ((len(left),), (len(left), 1)):
        raise ValueError(
            "A needs a row of equal length for each equation, and b a number for each, "
            f"but their shapes are {left.shape} and {right.shape}."
        )
    m, n = left.shape
    check_size(m, n, exact=False)
    entries = np.column_stack([left, right])
    numbers = [as_number(entry) for entry in entries.flat]
    if exact is None:
        exact = not any(isinstance(number, float) for number in numbers)
    check_size(m, n, exact)
    stored_as = [float_type(A)] * n + [float_type(b)]
    if exact:
        pairs = zip(numbers, cycle(stored_as))
        numbers = [Fraction(str(kind(x))) if isinstance(x, float) else x for x, kind in pairs]
    precision = np.array([np.finfo(kind).eps for kind in stored_as], float)
    return np.array(numbers, object if exact else float).reshape(entries.shape), precision


def check_size(m: int, n: int, exact: bool) -> None:
    """Refuse a system that would take minutes."""
    largest = LARGEST_EXACT if exact else LARGEST_FLOAT
    if m * n * min(m, n) > largest**3:
        numbers = "fractions" if exact else "floats"
        cure = "Pass exact=False." if exact else "Use np.linalg.solve or np.linalg.lstsq."
        raise ValueError(
            f"{m} equations in {n} unknowns are too many: in {numbers}, the limit is as much "
            f"work as {largest} equations in {largest} unknowns. {cure}"
        )


def as_number(entry: Any) -> Fraction | float:
    """A float as it is, and any exact number as a fraction of Python's unbounded integers."""
    entry = entry.item() if isinstance(entry, np.bool_) else entry
    try:
        if isinstance(entry, Rational):
            return Fraction(int(entry.numerator), int(entry.denominator))
        if isinstance(entry, str | Decimal):
            return Fraction(entry)
        if isinstance(entry, Real) and abs(float(entry)) < np.inf:
            return float(entry)
    except (ValueError, ArithmeticError):
        pass
    raise ValueError(f"A and b must hold finite real numbers, not {entry!r}.")


def float_type(data: Any) -> Any:
    """The kind of float that `data` was stored in. The shorter kinds have fewer digits."""
    kind = np.asarray(data).dtype.type
    return kind if kind in (np.float16, np.float32) else np.float64


def text(number: Any) -> str:
    return f"{number:.6g}" if isinstance(number, float) else str(number)


def multiple(factor: Any, row: str) -> str:
    return {1: row, -1: f"-{row}"}.get(factor, f"{text(factor)}·{row}")


def vector(entries: Array) -> str:
    return f"({', '.join(map(text, entries))})"


def table(matrix: Array) -> str:
    """[A | b] with its columns aligned."""
    columns = [[text(entry) for entry in column] for column in matrix.T]
    aligned = [[cell.rjust(max(map(len, column))) for cell in column] for column in columns]
    return "\n".join(f"[ {'  '.join(a)} | {b} ]" for *a, b in zip(*aligned, strict=True))
