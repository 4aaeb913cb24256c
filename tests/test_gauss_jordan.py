"""Gauss–Jordan elimination, against worked examples and against SymPy."""

import contextlib
import io
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import sympy
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from tinygrad_edu import Tensor
from tinygrad_edu.linalg import gauss_jordan

thorough = settings(max_examples=120, deadline=None)

CASES = ["unique", "infinite", "none", "underdetermined", "overdetermined", "row-swap"]


def fractions(nested):
    return (
        [fractions(part) for part in nested] if isinstance(nested, list) else Fraction(nested)
    )


@st.composite
def systems(draw, entries):
    """Systems of every rank, half of them solvable by construction."""
    m, n, rank = (draw(st.integers(1, 5)) for _ in range(3))

    def matrix(rows, columns):
        flat = draw(st.lists(entries, min_size=rows * columns, max_size=rows * columns))
        return np.array(flat, object).reshape(rows, columns)

    A = matrix(m, rank) @ matrix(rank, n) if draw(st.booleans()) else matrix(m, n)
    b = A @ matrix(n, 1) if draw(st.booleans()) else matrix(m, 1)
    return A, b[:, 0]


SMALL = st.integers(-3, 3)
EXACT = systems(SMALL | st.fractions(-9, 9, max_denominator=7))


@pytest.mark.parametrize("case", CASES)
def test_worked_examples(worked, case):
    example = worked[f"system-{case}"]
    exact = gauss_jordan(**example["given"])
    rounded = gauss_jordan(**example["given"], exact=False)
    for name, right in example["expected"].items():
        if isinstance(right, list):
            assert getattr(exact, name).tolist() == fractions(right)
            assert_allclose(
                getattr(rounded, name), getattr(exact, name).astype(float), atol=1e-14
            )
        else:
            assert getattr(exact, name) == getattr(rounded, name) == right
    assert (exact.solution is None) == (case == "none")


@thorough
@given(EXACT)
def test_exact_results_agree_with_sympy(system):
    A, b = system
    result, theirs = gauss_jordan(A, b), sympy.Matrix(A)
    rref, pivots = theirs.row_join(sympy.Matrix(b)).rref()
    assert sympy.Matrix(result.rref) == rref
    assert (result.rank, result.rank_augmented) == (theirs.rank(), len(pivots))
    assert [sympy.Matrix(v) for v in result.null_basis] == theirs.nullspace()
    assert {type(entry) for entry in result.rref.flat} == {Fraction}

    solutions = sympy.linsolve((theirs, sympy.Matrix(b)))
    if solutions == sympy.EmptySet:
        assert result.kind == "none"
    else:
        assert result.kind == ("infinite" if solutions.free_symbols else "unique")
        assert (A @ result.solution).tolist() == b.tolist()


@thorough
@given(EXACT, st.booleans())
def test_the_steps_lead_to_the_rref(system, exact):
    result, matrix = gauss_jordan(*system, exact=exact), np.column_stack(system)
    for kind, row, other, factor in result.steps:
        if kind == "swap":
            matrix[[row, other]] = matrix[[other, row]]
        elif kind == "scale":
            matrix[row] *= factor
        else:
            matrix[row] += factor * matrix[other]
    if exact:
        assert matrix.tolist() == result.rref.tolist()
    else:
        assert_allclose(matrix.astype(float), result.rref, rtol=1e-7, atol=1e-7)


@thorough
@given(systems(SMALL), st.integers(0, 2**32))
def test_floats_agree_with_fractions_in_any_units(system, seed):
    A, b = system
    rng = np.random.default_rng(seed)
    rows, columns = 10 ** rng.uniform(-30, 30, len(A)), 10 ** rng.uniform(-3, 3, A.shape[1])
    assume(b.any())  # or a lone tiny entry is taken for the error of an eigenvalue
    right = gauss_jordan(A, b)
    result = gauss_jordan(A.astype(float) * rows[:, None] * columns, b.astype(float) * rows)
    assert (result.kind, result.pivots) == (right.kind, right.pivots)
    if right.kind != "none":
        assert_allclose(result.solution * columns, right.solution.astype(float), 1e-7, 1e-7)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(
    ("m", "n", "rank"), [(8, 8, 7), (60, 40, 25), (30, 50, 30), (80, 80, 80)]
)
def test_rounding_hides_no_rank_and_invents_none(m, n, rank, dtype):
    rng = np.random.default_rng(0)
    for _ in range(5):
        A = rng.normal(size=(m, n))
        if rank < min(m, n):
            A = rng.normal(size=(m, rank)) @ rng.normal(size=(rank, n))
        A, b = A.astype(dtype), (A @ rng.normal(size=n)).astype(dtype)
        result = gauss_jordan(A, b)
        assert result.rank == result.rank_augmented == rank
        tolerance = 1e5 * np.finfo(dtype).eps
        assert_allclose(A @ result.solution, b, atol=tolerance)
        assert_allclose(A @ result.null_basis.T, 0, atol=tolerance)
        assert (gauss_jordan(A, b + rng.normal(size=m)).kind == "none") == (rank < m)


@pytest.mark.parametrize(
    ("A", "b", "solution"),
    [
        ([[1e-20, 1], [1, 1]], [1, 2], [1, 1]),
        ([[2, 1e20], [1, 1]], [1e20, 2], [1, 1]),
        ([[1e-20, 0], [0, 1e20]], [1, 1], [1e20, 1e-20]),
        ([[1, 1], [1, 1 + 2.0**-40]], [2, 2 + 2.0**-40], [1, 1]),
    ],
)
def test_small_pivots_are_avoided_but_not_mistaken_for_zero(A, b, solution):
    assert_allclose(gauss_jordan(A, b).solution, solution)


def test_dependent_columns_among_the_others_get_no_pivot():
    rng = np.random.default_rng(0)
    A = np.repeat(rng.normal(size=(90, 30)), 3, axis=1) * rng.normal(size=90)
    assert gauss_jordan(A, A.sum(axis=1)).pivots == tuple(range(0, 90, 3))


@pytest.mark.parametrize("n", [12, 16, 25])
def test_the_rank_of_a_nearly_singular_matrix_is_numpys(n):
    hilbert = 1 / (1 + np.add.outer(np.arange(n), np.arange(n)))
    assert gauss_jordan(hilbert, np.zeros(n)).rank == np.linalg.matrix_rank(hilbert)


def test_decimals_that_binary_cannot_hold():
    A, b = np.arange(1, 10).reshape(3, 3) / 10, [0.6, 1.5, 2.4]
    assert gauss_jordan(A, b).kind == "infinite"
    for stored in (A, A.astype(np.float32)):
        assert gauss_jordan(stored, b, exact=True).solution.tolist() == [0, 3, 0]


def test_the_hilbert_matrix_is_solved_exactly():
    A = np.array([[Fraction(1, i + j + 1) for j in range(15)] for i in range(15)])
    assert gauss_jordan(A, A.sum(axis=1)).solution.tolist() == [1] * 15


def test_large_integers_do_not_overflow():
    big = 2**62
    rows = [[np.int64(big), np.int64(big - 1)], [np.int64(big + 1), np.int64(big)]]
    for A in (rows, np.array(rows)):
        assert gauss_jordan(A, [1, 0]).solution.tolist() == [big, -big - 1]
    assert gauss_jordan([[10**400]], [1]).solution[0] == Fraction(1, 10**400)


@pytest.mark.parametrize(
    ("A", "b"),
    [
        (np.array([[3, 0], [1, 1]], np.uint8), np.array([[1], [1]])),
        (pd.DataFrame({"x": [3, 1], "y": [False, True]}), pd.Series([1, 1], index=[7, 2])),
        ([["3/2", "0"], [Decimal("0.1"), "0.1"]], (Fraction(1, 2), "1/10")),
        (sympy.Matrix([[3, 0], [1, 1]]) / 2, sympy.Matrix([1, 1]) / 2),
        (Tensor([[3, 0], [1, 1]]), [np.True_, True]),
    ],
)
def test_data_as_users_bring_it(A, b):
    assert gauss_jordan(A, b).solution.tolist() == [Fraction(1, 3), Fraction(2, 3)]


def test_the_inputs_are_left_alone():
    A, b = np.array([[0.0, 2], [1, 1]]), np.array([2.0, 3])
    gauss_jordan(A, b)
    assert (A.tolist(), b.tolist()) == ([[0, 2], [1, 1]], [2, 3])


def test_the_working_prints():
    result = gauss_jordan([[0, -1, 2], [2, 4, 0], [2, 3, 2]], [1, 6, 7])
    assert list(map(str, result.steps)) == [
        "R1 ↔ R2",
        "R1 ← 1/2·R1",
        "R3 ← R3 - 2·R1",
        "R2 ← -R2",
        "R1 ← R1 - 2·R2",
        "R3 ← R3 + R2",
    ]
    assert str(result).endswith("Infinitely many solutions: x = (5, -1, 0) + t1·(-4, 2, 1)")
    assert str(gauss_jordan([[0, 0]], [3])).endswith("No solution: row 1 says 0 = 1.")
    assert "-0" not in str(gauss_jordan([[-2.0, 0, 0], [0, -1, 0]], [0, 0])).replace("-0.5", "")
    assert str(gauss_jordan(np.eye(20), np.ones(20))).startswith("One solution")


@pytest.mark.parametrize(
    ("A", "b", "message"),
    [
        ([[1, 2], [3, 4]], [1, 2, 3], r"\(2, 2\) and \(3,\)"),
        ([[1, 2], [3]], [1, 2], "equal length"),
        ([1, 2], [3], "a row"),
        ([[]], [1], "a row"),
        ([[1, np.nan]], [1], "finite real numbers, not nan"),
        ([[1, 2]], [np.inf], "not inf"),
        ([[1, 2j]], [1], "not 2j"),
        ([[1, None]], [1], "not None"),
        ([["x", "1/0"]], [1], "not 'x'"),
        (np.ones((200, 200), int), np.ones(200, int), "exact=False"),
        (np.ones((1001, 1001), bool), np.ones(1001), "np.linalg.solve"),
    ],
)
def test_bad_input_is_named(A, b, message):
    with pytest.raises(ValueError, match=message):
        gauss_jordan(A, b)


def test_overflow_is_an_error_and_not_an_answer():
    with pytest.raises(OverflowError, match="exact=True"):
        gauss_jordan([[1e-300]], [1e300])


@pytest.mark.parametrize(
    ("A", "eigenvalue"),
    [
        ([[1, 1], [1, 10]], 10.109772228646445),
        ([[1, 1], [1, 1000]], 1000.001000999998),
        ([[1, 1, 0], [1, 10, 0], [0, 0, 4]], 10.109772228646445),
        ([[2, 0, 0], [1, 3, 1], [1, 1, 4]], 2.0000000000000004),
        ([[0, -9, 0], [-9, -18, -2], [0, -2, 0]], 1.53617003e-17),
    ],
)
def test_an_eigenvector_is_found(A, eigenvalue):
    shifted = A - eigenvalue * np.eye(len(A))
    result = gauss_jordan(shifted, np.zeros(len(A)))
    assert result.rank == np.linalg.matrix_rank(shifted) == len(A) - 1
    (v,) = result.null_basis
    assert_allclose(A @ v, eigenvalue * v, atol=1e-9)


def test_a_shifted_matrix_is_singular_for_any_right_side():
    shifted = [[1, 1], [1, 10]] - 10.109772228646445 * np.eye(2)
    assert gauss_jordan(shifted, shifted @ [1, 2]).kind == "infinite"
    assert gauss_jordan(shifted, [1, 2]).kind == "none"


def test_a_computed_eigenvalue_lowers_the_rank_as_in_numpy():
    rng = np.random.default_rng(0)
    for n in rng.integers(2, 6, 50):
        half = rng.integers(-9, 10, (n, n)) * (rng.random((n, n)) < 0.7)
        for eigenvalue in np.linalg.eigvalsh(half + half.T):
            shifted = half + half.T - eigenvalue * np.eye(n)
            rank = np.linalg.matrix_rank(shifted)
            assert gauss_jordan(shifted, np.zeros(n)).rank == rank
            if rank < n:
                assert gauss_jordan(shifted, shifted @ rng.normal(size=n)).kind == "infinite"
                assert gauss_jordan(shifted, rng.normal(size=n)).kind == "none"


def test_a_tiny_shift_of_a_row_of_zeros_is_no_equation():
    assert gauss_jordan([[1.53617003e-17, 0], [1, 3]], [0, 0]).rank == 1
    assert_allclose(gauss_jordan([[1.6e-19, 0], [0, 1]], [3.2e-19, 1]).solution, [2, 1])


@pytest.mark.parametrize("year", [2000.0, 1e5])
def test_four_points_lie_on_a_parabola_or_do_not(year):
    powers = np.vander(year + np.arange(4), 3)
    assert gauss_jordan(powers, [1, 2, 4, 7]).kind == "unique"
    assert gauss_jordan(powers, [1, 2, 4, 9]).kind == "none"


def test_badly_scaled_equations_keep_their_solution():
    years = np.vander([2000.0, 2001, 2002, 2003], increasing=True)
    result = gauss_jordan(years, years @ [0, 0, 0, 1])
    assert_allclose(result.solution, [0, 0, 0, 1], atol=1e-6)


def test_the_working_prints_in_any_encoding():
    output = io.TextIOWrapper(io.BytesIO(), "cp1252")
    with contextlib.redirect_stdout(output):
        result = gauss_jordan([[0, 2, 2], [1, 1, 0]], [2, 3])
        print(result, *result.steps, flush=True)
    assert b"R1 <-> R2" in output.buffer.getvalue()
