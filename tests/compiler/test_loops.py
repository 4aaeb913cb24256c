"""The numba back end computes what NumPy does: each kind of loop, and at the edges."""

import gc
import re
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from jit_helpers import assert_alike, must_compile
from numpy.lib.stride_tricks import sliding_window_view

import tinygrad_edu as te
from tinygrad_edu import nn
from tinygrad_edu.compiler.to_numba import builder, formulas, kernels, runner
from tinygrad_edu.core.ops import QUOTIENT
from tinygrad_edu.ops.windows import CONV2D

pytestmark = must_compile

EDGES = np.array([np.nan, -np.inf, -1e30, -2.5, -1, -0.0, 0, 1e-30, 0.5, 1, 3, 1e30, np.inf])
normal = lambda *shape: np.random.default_rng(len(shape)).normal(size=shape)


@pytest.fixture
def on_threads(monkeypatch):
    """Cut all work into parts and share them out, as it is done for large arrays."""
    monkeypatch.setattr(runner, "PART", 1)
    monkeypatch.setattr(builder, "PART", 1)
    monkeypatch.setattr(runner, "WORTH_THREADS", 0)
    monkeypatch.setattr(runner, "THREADS", 3)


def from_loops(compiled, function, *inputs):
    """The result of a second call, in which the plain function has not stepped in."""
    called = set()
    compiled(*inputs)
    sys.setprofile(lambda frame, *_: called.add(frame.f_code))
    try:
        result = compiled(*inputs)
    finally:
        sys.setprofile(None)
    assert function.__code__ not in called
    return result


def on_numba(function, *inputs, tolerance=1e-6):
    """Check the kernels against NumPy, and return their caller, without its allocations."""
    compiled = te.jit(function, "numba")
    with np.errstate(all="ignore"):
        assert_alike(from_loops(compiled, function, *inputs), function(*inputs), tolerance)
    return re.sub(r"np\.(empty|as\w+array|float64)", "", compiled.loops.rpartition("def ")[2])


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64, bool])
def test_each_formula_keeps_numpys_arithmetic(dtype):
    kind = np.dtype(dtype).kind
    values = (EDGES if kind == "f" else np.array([0, 1, 2, 200, -7, 2**31 - 1])).astype(dtype)
    ufuncs = [ufunc for ufunc, (_, kinds) in formulas.FORMULAS.items() if kind in kinds]
    ufuncs = [f for f in ufuncs if isinstance(f, np.ufunc)]
    a, b = (x.ravel() for x in np.meshgrid(values, values))
    driver = on_numba(lambda a, b: [f(*(a, b)[: f.nin]) for f in ufuncs], a, b)
    assert "np." not in driver


def test_zero_times_anything_and_float32_constants():
    a, b = np.meshgrid(np.float32(EDGES), np.float32(EDGES))
    function = lambda a, b, k: (
        te.times(a, b),
        QUOTIENT(a, b),
        a * 0.1 + k * b,
        a**2,
        np.where(a > k, b, 0.3),
    )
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
        on_numba(f, x, 0.5)


def test_small_integers_wrap_round_and_counts_keep_their_type():
    function = lambda x: (x**2 > 100, x + x > 100, x * True, (x > 20).sum())
    on_numba(function, np.uint8([3, 16, 130]))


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
    driver = on_numba(function, table, i, j)
    assert "add_at" not in driver
    assert "= table[" not in driver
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


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("function", [np.exp, np.tanh, np.log, np.log1p])
def test_elementary_functions_are_within_a_few_units_in_the_last_place(function, dtype):
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    any_bits = rng.integers(256, size=info.bits * 5000, dtype=np.uint8).view(dtype)
    exponents = np.linspace(np.log(info.smallest_subnormal) - 3, np.log(info.max) + 3, 50_000)
    limits = [info.max, info.smallest_normal, info.smallest_subnormal]
    x = [any_bits, exponents, np.linspace(-2, 2, 50_001), EDGES, limits]
    with np.errstate(all="ignore"):
        x = np.concatenate(x, dtype=dtype)
        exact = function(x.astype(np.longdouble)).astype(dtype)
        plain = lambda x: function(x)
        actual = from_loops(te.jit(plain, "numba"), plain, x)
    finite = np.isfinite(exact)
    np.testing.assert_array_equal(actual[~finite], exact[~finite])
    np.testing.assert_array_equal(np.signbit(actual[finite]), np.signbit(exact[finite]))
    np.testing.assert_array_max_ulp(actual[finite], exact[finite], 4)


def test_long_float32_sums_down_columns_stay_accurate():
    x = np.full((200_000, 3), 0.1, np.float32)
    total = lambda x: x.sum(0)
    np.testing.assert_allclose(from_loops(te.jit(total, "numba"), total, x), 20_000, 1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_products_of_any_size_in_parts(on_threads, dtype):
    def function(a, b, c):
        sizes = [(2, 300, 2), (7, 9, 16), (31, 260, 17), (5, 3, 70), (40, 300, 130)]
        matrices = [(a[:m, :k] @ b[:k, :n], a[:m, :k] @ b[:n, :k].T) for m, k, n in sizes]
        stacks = [c @ a[:20], c @ c.mT, c[:, :1] @ c[0].mT, a[:8, :9] @ c, c @ a[0, :20]]
        sums = np.einsum("abij,bkj->kai", c, c[1]), np.einsum("ii,ij->j", a[:9, :9], b[:9])
        return matrices, stacks, sums, a.T @ a

    inputs = [normal(*shape).astype(dtype) for shape in [(40, 300), (300, 300), (2, 3, 9, 20)]]
    driver = on_numba(function, *inputs, tolerance=1000 * np.finfo(dtype).eps)
    assert "@" not in driver
    assert "einsum" not in driver


def test_large_products_are_left_to_blas(monkeypatch):
    monkeypatch.setattr(kernels, "LARGE_PRODUCT", 1000)
    monkeypatch.setattr(kernels, "MEDIUM_PRODUCT", 100)
    function = te.grad(lambda w: np.tanh(np.tanh(w @ w.T) @ w[:, :2]).sum())
    assert ".dot(" in on_numba(lambda w: function(w), normal(12, 10))


@pytest.mark.parametrize(
    ("size", "stride", "padding", "pool"),
    [
        ((3, 3), (1, 1), (1, 1), nn.MaxPool2d(2)),
        ((2, 3), (2, 3), (3, 0), nn.MaxPool2d(3, 2, 1)),
        ((1, 1), (1, 2), (0, 0), nn.AvgPool2d(3, 2, 1)),
    ],
)
def test_convolution_and_pooling(on_threads, size, stride, padding, pool):
    def loss(x, weight, bias):
        z = CONV2D(x, weight, bias, stride=stride, padding=padding)
        return (pool(te.relu(z)).reshape(len(x), -1) ** 3).sum()  # relu makes ties

    inputs = normal(4, 3, 8, 11), normal(9, 3, *size), normal(9)
    function = te.value_and_grad(loss, (0, 1, 2))
    driver = on_numba(lambda x, w, b: function(x, w, b), *inputs, tolerance=1e-10)
    assert "stride" not in driver


def test_loops_in_parts(on_threads):
    def function(x, i):
        windows = te.grad(lambda x: (sliding_window_view(x, 3, 0) ** 2).sum())(1.0 * (x > 0))
        joined = np.stack([x[0], x[1] + 1], -1), np.concatenate([x, 2 * x[:, :1]], axis=1)
        return x.sum(), x.sum(0), x.max((0, 2)), (x > 2).any(), x.T * 2, x[i], windows, joined

    x = normal(7, 5, 9)
    on_numba(function, x, np.array([6, 0]), tolerance=1e-12)
    x[3, 1, 1] = np.nan
    on_numba(function, np.asfortranarray(x), np.array([6, 0]), tolerance=1e-12)


def test_a_failed_check_stops_all_threads(on_threads):
    compiled = te.jit(lambda x, i: np.exp(np.exp(x)[i]).sum(0), "numba")
    x = normal(50, 8)
    for _ in range(20):
        assert_alike(compiled(x, np.arange(8)), np.exp(np.exp(x)[:8]).sum(0), 1e-12)
        with pytest.raises(IndexError):
            compiled(x, np.arange(8) * 10)


def test_callers_on_several_threads_keep_their_results(on_threads):
    function = lambda x: np.tanh(np.tanh(x) @ x.T).sum(0)
    compiled, inputs = te.jit(function, "numba"), list(normal(60, 40, 30))
    compiled(inputs[0])
    with ThreadPoolExecutor(3) as pool:
        assert_alike(list(pool.map(compiled, inputs)), list(map(function, inputs)), 1e-12)


def test_a_second_caller_does_not_wait_or_repeat_draws():
    rng = np.random.default_rng(0)
    draw = te.jit(lambda: np.tanh(rng.normal(size=20_000)).sum(), "numba")
    draw()
    with ThreadPoolExecutor(3) as pool:
        sums = list(pool.map(lambda _: draw(), range(150)))
    assert len(set(sums)) == 150


def test_a_loop_over_time_compiles_each_kernel_once():
    def kernels_for(steps):
        def function(x):
            for _ in range(steps):
                x = np.tanh(0.5 * x + x[::-1]) / x.sum()
            return x

        compiled, x = te.jit(function, "numba"), np.arange(1.0, 10)
        assert_alike(from_loops(compiled, function, x), function(x), 1e-9)
        return compiled.loops.count("def kernel(")

    assert kernels_for(5) == kernels_for(50)


def test_a_value_that_each_step_uses_twice():
    def function(x):
        for _ in range(60):
            x = x + x
        return x

    on_numba(function, np.arange(3.0))


def test_a_long_chain_uses_its_memory_again():
    def function(x):
        for _ in range(100):
            x = np.tanh(x[::-1] @ x)
        return x

    x = normal(100, 100) / 100
    on_numba(function, x, tolerance=1e-9)
    compiled = te.jit(function, "numba")
    tracemalloc.start()
    compiled(x)
    gc.collect()
    kept = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert kept < 30 * x.nbytes


@pytest.mark.skipif(type(np.count_nonzero([1])) is int, reason="needs a newer NumPy")
def test_a_training_step_is_one_run_of_kernels():
    model, x, y = nn.MLP([2, 3, 2], seed=0), normal(4, 2), np.array([0, 1, 1, 0])
    step = te.jit(lambda x, y: nn.cross_entropy(model(x), y).backward(), "numba")
    step(x, y)
    assert step.loops.count("= kernels") == 1


def test_writes_are_loops_and_leave_their_input_alone():
    def function(x, i):
        y = x * 2
        y[i], y[1:, 0] = x[:3], x[:-1, 1]
        return y, x + 1

    assert "replace_at" not in on_numba(function, normal(4, 5), np.array([2, -1, 2]))
