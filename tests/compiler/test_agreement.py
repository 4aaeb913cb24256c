"""Eager, NumPy and numba runs agree: on random programs, on every op, and at the edges."""

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from jit_helpers import assert_alike, compare, must_compile

import tinygrad_edu as te
from tinygrad_edu.compiler.to_numba import builder
from tinygrad_edu.compiler.to_numpy import source
from tinygrad_edu.ops import OPS
from tinygrad_edu.testing import strategies

pytestmark = must_compile

quick = settings(deadline=None, database=None, suppress_health_check=list(HealthCheck))
EDGES = np.array([np.nan, -np.inf, -1e30, -2.5, -1, -0.0, 0, 1e-30, 0.5, 1, 3, 1e30, np.inf])


def differentiated(program, dtype):
    """A script that takes the program's value and gradients, on its inputs and on new ones."""

    def script(jit):
        function = program.function()

        @jit
        def step(*tensors):
            value = function(*tensors)
            value.backward()
            return value

        for shift in (0, 0.25, -0.5):
            tensors = [te.Tensor(x + shift, True, dtype=dtype) for x in program.inputs]
            yield step(*tensors), [tensor.grad for tensor in tensors]

    return script


@settings(quick, max_examples=150)
@given(strategies.programs(), st.sampled_from([np.float32, np.float64]), st.booleans())
def test_numpy_programs_agree(program, dtype, reuse_memory):
    with pytest.MonkeyPatch.context() as patch:
        if reuse_memory:  # as it is done for large arrays
            patch.setattr(source, "LARGE", 1)
        compare(differentiated(program, dtype), tolerance=1e4 * np.finfo(dtype).eps)


@settings(quick, max_examples=15)
@given(strategies.programs())
def test_numba_programs_agree(program):
    compare(differentiated(program, np.float64), "numba", 1e-9)


@pytest.mark.parametrize("name", OPS)
@settings(quick, max_examples=2)
@given(st.data())
def test_every_op_compiles_with_its_rules(name, data):
    op = OPS[name]
    inputs = data.draw(strategies.arrays(op.signature, op.domain))
    inputs = op.prepare(*inputs) if op.prepare else inputs

    def script(jit):
        for constants in op.samples:

            def value_and_pullback(*inputs, constants=constants):
                out, pull = te.vjp(lambda *x: op(*x, **constants), *inputs)
                pattern = np.cos(np.arange(out.size)).reshape(out.shape)
                return out, pull(pattern + np.tanh(out))

            with np.errstate(all="ignore"):
                yield jit(value_and_pullback)(*inputs)

    exec(compare(script, tolerance=1e-9).source, {})


@pytest.mark.parametrize("shape", [(40, 3), (40, 1), (300, 50), (40, 0)])
def test_reductions_of_many_rows(shape):
    x = np.random.default_rng(0).normal(size=shape)
    x.flat[: min(x.size, 2)] = np.nan

    def reductions(x):
        options = [
            {"axis": axis, "keepdims": keep} for axis in (0, 1) for keep in (False, True)
        ]
        return [(x.sum(**o), np.maximum.reduce(x, **o, initial=0.5)) for o in options]

    compare(lambda jit: [jit(reductions)(x)])


def on_numba(function, *inputs, tolerance=1e-6):
    """Check the kernels against NumPy, and return the Python function that calls them."""
    compiled = te.jit(function, "numba")
    with np.errstate(all="ignore"):
        compiled(*inputs)
        assert_alike(compiled(*inputs), function(*inputs), tolerance)
    return compiled.loops.rpartition("def ")[2]


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, np.uint8, bool])
def test_each_formula_keeps_numpys_arithmetic(dtype):
    kind = np.dtype(dtype).kind
    values = (EDGES if kind == "f" else np.array([0, 1, 2, 200, -7, 2**31 - 1])).astype(dtype)
    ufuncs = [ufunc for ufunc, (_, kinds) in builder.FORMULAS.items() if kind in kinds]
    ufuncs = [f for f in ufuncs if isinstance(f, np.ufunc)]
    a, b = (x.ravel() for x in np.meshgrid(values, values))
    driver = on_numba(lambda a, b: [f(*(a, b)[: f.nin]) for f in ufuncs], a, b)
    assert "np." not in driver


def test_zero_times_anything_and_float32_constants():
    a, b = np.meshgrid(np.float32(EDGES), np.float32(EDGES))
    function = lambda a, b, k: (te.times(a, b), a * 0.1 + k * b, a**2, np.where(a > k, b, 0.3))
    assert "np." not in on_numba(function, a, b, 0.7, tolerance=0)


def test_reductions_along_any_axes():
    x = np.random.default_rng(0).normal(size=(3, 4, 5))
    x[1, 2, 3] = np.nan

    def function(x):
        sums = [x.sum(axis) for axis in (None, 0, 1, (0, 2))]
        return (
            sums,
            x.max(2),
            x.T.min(2),
            x.prod(1),
            (x > 1).any(0),
            (x > -2).all(),
            (x > 0).sum(2),
        )

    assert ".sum" not in on_numba(function, x)


def test_calls_with_rare_options():
    def function(x):
        y = x.T * 2
        return (
            y.reshape(-1, order="F") + 1,
            y.max(axis=(-1,), initial=3) + 1,
            y.view(np.int64) + 1,
        )

    on_numba(lambda x: function(x.T), np.arange(6.0).reshape(2, 3))


def test_a_float_condition_and_shifts():
    f = lambda x, k: (np.where(x, 1, 0), k >> 1 << k + 1, (1 << k) + 1, divmod(7, k + 1))
    x, k = np.float32([0, 1, 2]), np.arange(3)
    assert_alike(te.jit(f)(x, k), f(x, k))


def test_a_power_that_numpy_takes_as_a_root():
    f = lambda x, p: (x**p + 1, np.power(x, 0.5) + 1)
    x = np.array([-np.inf, 0, 4])
    with np.errstate(invalid="ignore"):
        assert_alike(te.jit(f, "numba")(x, 0.5), f(x, 0.5))


def test_a_long_float32_sum_stays_accurate():
    on_numba(lambda x: (x * x).sum(), np.full(10**6, 0.1, np.float32))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_products_of_any_layout(dtype):
    a, b = np.random.default_rng(0).normal(size=(2, 20, 30)).astype(dtype)

    def function(a, b):
        matrices = [a @ b.T, a.T @ b, a[2:, 3:9] @ b[:6, 1:], a[:, ::2].T @ b, a[::-1].T @ b]
        vectors = [a[0] @ b.T, a @ b[3], a[:, 1] @ b, a.T @ b[:, 2], a[0] @ b[0]]
        return matrices, vectors, a[:, :1] @ b[:1], a[:2, :3] @ b[:3, :4]

    on_numba(function, a, np.asfortranarray(b), tolerance=100 * np.finfo(dtype).eps)


def test_indexing_by_arrays():
    def function(table, i, j):
        picked = lambda table: (table[i] ** 2).sum() + table[i, j].prod() + table[1, 2]
        return te.value_and_grad(picked)(table)

    table, i, j = np.arange(12.0).reshape(4, 3), np.array([3, -1, 0]), np.array([[1], [-3]])
    assert "add_at" not in on_numba(function, table, i, j)
    compiled = te.jit(function, "numba")
    compiled(table, i, j)
    for wrong in (4, -5, 10**12):
        with pytest.raises(IndexError, match=f"index {wrong} is out of bounds"):
            compiled(table, np.array([0, wrong, 0]), j)


def test_an_op_without_a_lowering_runs_through_numpy():
    from scipy.special import erf

    op = te.Op("erf", erf, lambda g, out, x: g * 2 / np.sqrt(np.pi) * np.exp(-x * x))
    function = te.value_and_grad(lambda a: (np.sort(op(np.linalg.inv(a * 2 + 1))) * a).sum())
    driver = on_numba(function, np.array([[1.0, 2.0], [0.5, 4.0]]))
    assert "np.linalg.inv" in driver
    assert "scipy.special.erf" in driver
