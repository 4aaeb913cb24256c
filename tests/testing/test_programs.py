"""Random programs, checked against difference quotients, another engine, and the laws."""

import autograd
import autograd.numpy as anp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from testing.effort import profile

import tinygrad_edu as te
from tinygrad_edu.testing import gradcheck
from tinygrad_edu.testing.strategies import programs

pytestmark = pytest.mark.filterwarnings("ignore:Output seems independent")


def gradient(f, inputs):
    return te.grad(f, tuple(range(len(inputs))))(*inputs)


def flat(arrays):
    return np.concatenate([np.ravel(x) for x in arrays])


def agree(actual, expected, tolerance=1e-9):
    scale = 1 + np.abs(expected).max()
    np.testing.assert_allclose(
        actual, expected, rtol=0, atol=tolerance * scale, equal_nan=False
    )


def on_a_vector(program, numpy=np):
    """The program as a function of all its inputs in one vector, and that vector."""
    f = program.function(numpy)
    ends = np.cumsum([x.size for x in program.inputs])

    def of_vector(v):
        pairs = zip(program.inputs, ends, strict=True)
        return f(*(numpy.reshape(v[end - x.size : end], x.shape) for x, end in pairs))

    return of_vector, flat(program.inputs)


@profile(40)
@given(programs())
def test_against_difference_quotients(program):
    report = gradcheck(program.function(), *program.inputs, order=2)
    assert report.compared > report.inconclusive


@profile(80)
@given(programs())
def test_value_and_gradient_against_autograd(program):
    tensors = [te.Tensor(x, requires_grad=True) for x in program.inputs]
    out = program(*tensors)
    out.backward()
    expected = autograd.grad(program.function(anp), tuple(range(len(tensors))))(*program.inputs)
    agree(out.item(), program(*program.inputs))
    agree(flat(t.grad for t in tensors), flat(expected))


@profile(30)
@given(programs(kinks=False))
def test_the_hessian_is_symmetric_and_is_autograds(program):
    f, x = on_a_vector(program)
    hessian = te.hessian(f)(x)
    agree(hessian, hessian.T)
    v = np.cos(np.arange(x.size))
    slope = autograd.grad(on_a_vector(program, anp)[0])
    agree(hessian @ v, autograd.grad(lambda x: anp.sum(slope(x) * v))(x))


@profile(30)
@given(programs(), st.floats(-10, 10), st.floats(-10, 10))
def test_the_gradient_is_linear(program, a, b):
    f, x = on_a_vector(program)
    g = lambda x: np.sin(f(x[::-1]))
    combined = te.grad(lambda x: a * f(x) + b * g(x))(x)
    agree(combined, a * te.grad(f)(x) + b * te.grad(g)(x))


@profile(30)
@given(programs(), st.integers(0, 100))
def test_forward_and_reverse_mode_are_adjoint(program, seed):
    f, x = on_a_vector(program)
    vector_valued = lambda x: np.stack([f(x), f(x[::-1]), f(np.sin(x))])
    rng = np.random.default_rng(seed)
    u, v = rng.normal(size=3), rng.normal(size=x.size)
    forward = te.jvp(vector_valued, (x,), (v,))[1]
    (reverse,) = te.vjp(vector_valued, x)[1](u)
    agree(u @ forward, reverse @ v)


@profile(40)
@given(programs(max_steps=5, kinks=False))
def test_float32_agrees_with_float64(program):
    singles = [x.astype(np.float32) for x in program.inputs]
    found = gradient(program, singles)
    assert all(g.dtype == np.float32 for g in found)
    agree(flat(found), flat(gradient(program, [x.astype(float) for x in singles])), 1e-3)


def test_programs_share_broadcast_and_index():
    seen = []

    @profile(60)
    @given(programs())
    def collect(program):
        seen.append(program)

    collect()
    assert any(len({x.shape for x in program.inputs}) > 1 for program in seen)
    assert any(program.source.count("v1") > 2 for program in seen)
    assert any("[np.array(" in program.source for program in seen)
    namespace = {"np": np}
    exec(repr(seen[-1]), namespace)
    assert namespace["program"](*namespace["inputs"]) == seen[-1](*seen[-1].inputs)
