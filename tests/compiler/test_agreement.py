"""Eager, NumPy and numba runs agree: on random programs, on every op, and on tuned paths."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from jit_helpers import both_backends, compare, must_compile

import tinygrad_edu as te
from tinygrad_edu.compiler.to_numpy import source
from tinygrad_edu.ops import OPS
from tinygrad_edu.testing import strategies

pytestmark = must_compile

quick = settings(deadline=None, database=None, suppress_health_check=list(HealthCheck))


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


def twice(function, *inputs):
    """A script with two calls."""
    return lambda jit: [f(*inputs) for f in [jit(function)] * 2]


@both_backends
def test_whole_powers(backend):
    x = np.float32([-np.inf, -1.5, -0.0, 0, 0.3, 2, np.inf, np.nan] * 50)
    powers = lambda x: [x**p for p in (-8, -3, -2, -1, 0, 1, 2, 3, 3.0, 8, 9)]
    with np.errstate(all="ignore"):
        compare(twice(powers, x), backend, 1e-6)


@both_backends
@pytest.mark.parametrize("width", [3, 600])
def test_gradients_of_slices(backend, width):
    def loss(x):
        y = np.tanh(x)
        parts = [y[t] * y[t - 1, ::-1] for t in range(4)] + [y[1:3, :2], y[0, 1], y, x[..., 0]]
        return sum((part**2).sum() for part in parts)

    x = np.random.default_rng(0).normal(size=(4, width))
    compiled = compare(twice(te.grad(loss), x), backend)
    assert compiled.source.count("= add_at(") <= 2


@both_backends
@pytest.mark.parametrize("width", [3, 600])
def test_writes_leave_earlier_values_alone(backend, width):
    def loss(x):
        H = x * 2
        for t in range(3):
            H[t + 1] = np.tanh(H[t] * x[t])
        before = H[1].copy()
        H[1:] = H[:-1]
        H[0, 0] = 5
        H[[2, 0, 2]] = x[:3]
        return (H * x).sum() + (before**2).sum()

    def script(jit):
        x, f = np.random.default_rng(0).normal(size=(4, width)), jit(te.value_and_grad(loss))
        yield f(x), f(x + 1), x

    compare(script, backend)


def test_a_loop_of_writes_copies_its_array_once_each_way():
    def loss(x):
        H = te.Tensor(np.zeros((21, 200)))
        for t in range(20):
            H[t + 1] = np.tanh(H[t] + x)
        return (H * H).sum()

    compiled, x = te.jit(te.grad(loss)), np.ones(200)
    compiled(x)
    tracemalloc.start()
    compiled(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 21 * x.nbytes


def test_a_long_loop_of_writes_to_a_large_array_runs_plain_in_little_memory(monkeypatch):
    monkeypatch.setattr("tinygrad_edu.compiler.trace.recording.MOST_COPIED", 2**23)

    def loss(x):
        H = te.Tensor(np.zeros((301, 200)))
        for t in range(300):
            H[t + 1] = np.tanh(H[t] + x)
        return (H * H).sum()

    x = np.ones(200)
    tracemalloc.start()
    compare(twice(te.grad(loss), x), gives_up="writes to a large array in a loop")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50 * 301 * x.nbytes


def test_tuned_functions_on_large_arrays():
    def function(a, b):
        powers, products = (a**3, a**-2), (a @ b, a.T[:, :, :4] @ b[:4], b.T @ a.mT)
        sums = [a.sum(axis, keepdims=True) for axis in (0, 2, (0, 1), (0, 2))]
        return powers, products, sums, a.max(-1), te.relu(a), te.softmax(a)

    rng = np.random.default_rng(0)
    compiled = compare(twice(function, rng.normal(size=(9, 70, 8)), rng.normal(size=(8, 5))))
    exec(compiled.source, namespace := {})
    namespace["function"](np.ones((9, 70, 8)), np.ones((8, 5)))
