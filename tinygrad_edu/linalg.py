"""Linear systems by Gauss–Jordan elimination, with each step shown."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from fractions import Fraction
from itertools import cycle
from numbers import Rational, Real
from typing import Any, Literal, NamedTuple

import numpy as np

from .console import printable
from .paper import added, aligned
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
            return printable(f"{row} ← {added([(self.factor, row)], text)}")
        return printable(f"{row} ← {added([(1, row), (self.factor, other)], text)}")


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
            columns, steps, stages = eliminate(matrix, precision)
    except FloatingPointError:
        raise OverflowError(
            "The elimination overflowed. Rescale the equations, or pass exact=True."
        ) from None

    n = matrix.shape[1] - 1
    pivots = [column for column in columns if column < n]
    free = sorted(set(range(n)) - set(pivots))
    rank, zero = len(pivots), Fraction(0) if matrix.dtype == object else 0.0
    solution = np.full(n, zero)
    solution[pivots] = matrix[:rank, n]
    null_basis = np.full((len(free), n), zero)
    null_basis[range(len(free)), free] = zero + 1
    null_basis[:, pivots] = zero - matrix[:rank, free].T
    solvable = n not in columns  # a pivot in the column of b says 0 = 1
    return Elimination(
        kind="none" if not solvable else "infinite" if free else "unique",
        solution=solution if solvable else None,
        null_basis=null_basis,
        rank=rank,
        rank_augmented=len(columns),
        pivots=tuple(pivots),
        rref=matrix,
        steps=steps,
        stages=list(stages.items()),
    )


def eliminate(matrix: Array, precision: Array) -> tuple[list[int], Any, dict[int, Array]]:
    """Reduce `matrix` in place. Return the columns with a pivot, the steps and the stages."""
    exact, is_shown = matrix.dtype == object, matrix.size <= MOST_SHOWN
    allowed, sizes = list(range(matrix.shape[1])), np.ones(len(matrix))
    if not exact:  # a small entry may be a zero with a rounding error, so decide beforehand
        allowed, sizes = independent_columns(matrix, precision)
    pivots: list[int] = []
    steps: list[RowOperation] = []
    stages = {0: matrix.copy()} if is_shown else {}
    for column in range(matrix.shape[1]):
        row = len(pivots)
        if column not in allowed:
            matrix[row:, column] = 0
        # Take the first entry that is not 0, or in floats the largest relative to its equation.
        entries = matrix[row:, column]
        merits = entries != 0 if exact else abs(entries) / sizes[row:]
        if merits.any():
            best = row + int(merits.argmax())
            sizes[[row, best]] = sizes[[best, row]]
            steps += pivot_on(matrix, row, column, best)
            pivots.append(column)
            if is_shown:
                stages.setdefault(len(steps), matrix.copy())
    return pivots, steps, stages


def pivot_on(matrix: Array, row: int, column: int, source: int) -> Iterator[RowOperation]:
    """Bring the pivot up from row `source`, make it 1, and clear the rest of its column."""
    if row != source:
        yield RowOperation("swap", row, source)
        matrix[[row, source]] = matrix[[source, row]]
    if (pivot := matrix.item(row, column)) != 1:
        yield RowOperation("scale", row, None, 1 / pivot)
        matrix[row] = matrix[row] / pivot + 0  # adding 0 turns -0.0 into 0.0
    others = [i for i in np.flatnonzero(matrix[:, column]).tolist() if i != row]
    yield from (RowOperation("add", i, row, -matrix.item(i, column)) for i in others)
    old = matrix[others, column:]
    new = old - np.outer(old[:, 0], matrix[row, column:])
    if matrix.dtype != object:
        new[abs(new) <= EPS * abs(old)] = 0  # the two differed in their last bit at most
    matrix[others, column:] = new


def independent_columns(matrix: Array, precision: Array) -> tuple[list[int], Array]:
    """The columns of [A | b] that raise its rank, and the size of each equation.

    The rank is that of `np.linalg.matrix_rank`. But NumPy takes an equation in tiny units for
    zero, so the rank is higher if it clearly is with all rows and columns scaled to size 1.
    """
    A, eps = matrix[:, :-1], precision[0]
    longest = max(A.shape)
    clean = np.where(is_residue(matrix, precision.max()), 0, matrix)
    sizes = abs(clean[:, :-1]).max(axis=1)
    sizes[sizes == 0] = sizes.max() or 1
    scaled = clean / sizes[:, None]
    scaled /= np.where(scaled.any(axis=0), abs(scaled).max(axis=0), 1)
    zero_rows = ~A.any(axis=1)
    scaled[zero_rows, -1] = clean[zero_rows, -1] != 0  # 0 = b is false in any units
    values = np.append(np.linalg.svdvals(scaled[:, :-1]), 0)
    # Scaling a row up also scales up its errors, such as those of λ in A - λ·I.
    clearly = eps / max(sizes.min() / sizes.max() / 1000 / longest, eps**0.5)
    answers = rising(A, longest * eps), rising(scaled[:, :-1], clearly)
    columns = min(answers, key=lambda found: (-len(found), found))  # the most, and the first
    noise = max(longest * precision.max() * values[0], values[len(columns)])
    is_solvable = np.linalg.matrix_rank(scaled, 10 * noise) <= len(columns)
    return columns if is_solvable else [*columns, A.shape[1]], sizes


def rising(A: Array, error: float) -> list[int]:
    """The columns that raise the rank, if A is known up to this relative `error`."""
    _, values, rows = np.linalg.svd(A, full_matrices=False)
    rank = int((values > error * values[0]).sum())
    rows = rows[:rank] * (values[:rank, None] / values[0])
    found = list(range(rank)) if rank == A.shape[1] else []
    while len(found) < rank:  # near the limit, it can take a second try with a lower one
        # Gram–Schmidt. `rest` is what is new in each column, and `mix` what was taken from it.
        rest, mix = work = np.stack([rows, np.zeros_like(rows)])
        found = []
        for j in range(A.shape[1]):
            new = rest[:, j] @ rest[:, j]
            if len(found) < rank and new > error**2 * (1 + mix[:, j] @ mix[:, j]):
                mix[len(found), j] = 1
                work[..., j:] -= work[..., [j]] * (rest[:, j] @ rest[:, j:] / new)
                found.append(j)
        error /= 4
    return found


def is_residue(matrix: Array, eps: float) -> Array:
    """Mark the tiny entries of [A | b] that are all rounding error."""
    is_tiny = abs(matrix) < min(10 * eps * abs(matrix[:, :-1]).max(), eps**0.75)
    has_few_bits = np.frexp(matrix)[0] % 2**-6 == 0  # as 0.1 + 0.2 - 0.3 has
    # In (A - λ·I)x = 0, a computed λ may leave any tiny number in a row or column of zeros.
    used = matrix != 0
    is_alone = (used.sum(axis=0) == 1) | (used.sum(axis=1, keepdims=True) == 1)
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
    # The kind of float that each column was stored in. The shorter kinds have fewer digits.
    kinds = [np.asarray(A).dtype.type] * n + [np.asarray(b).dtype.type]
    stored_as = [kind if kind in (np.float16, np.float32) else np.float64 for kind in kinds]
    if exact:
        pairs = zip(numbers, cycle(stored_as))
        numbers = [Fraction(str(kind(x))) if isinstance(x, float) else x for x, kind in pairs]
    precision = np.array([np.finfo(kind).eps for kind in stored_as], float)
    return np.array(numbers, object if exact else float).reshape(entries.shape), precision


def check_size(m: int, n: int, exact: bool) -> None:
    """Refuse a system that would take minutes."""
    largest = LARGEST_EXACT if exact else LARGEST_FLOAT
    if m * n * min(m, n) > largest**3:
        cure = "Pass exact=False." if exact else "Use np.linalg.solve or np.linalg.lstsq."
        limit = f"the limit is as much work as {largest} equations in {largest} unknowns"
        raise ValueError(f"{m} equations in {n} unknowns are too many: {limit}. {cure}")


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


def text(number: Any) -> str:
    return f"{number:.6g}" if isinstance(number, float) else str(number)


def vector(entries: Array) -> str:
    return f"({', '.join(map(text, entries))})"


def table(matrix: Array) -> str:
    """[A | b] with its columns aligned."""
    cells = np.vectorize(text)(matrix)
    rows = zip(aligned(cells[:, :-1]), aligned(cells[:, -1:]), strict=True)
    return "\n".join(f"[ {left} | {right} ]" for left, right in rows)
