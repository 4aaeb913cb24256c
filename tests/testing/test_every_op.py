"""Tests generated from the op records. A new op is tested as soon as it is registered."""

from contextlib import suppress
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from testing.definitions import by_definition
from testing.effort import SEED, THOROUGH, profile

import tinygrad_edu as te
from tinygrad_edu.ops import OPS
from tinygrad_edu.testing import GradientError, gradcheck, strategies, verify
from tinygrad_edu.testing.inputs.signature import parse
from tinygrad_edu.testing.inputs.value_sets import fit, intervals

every_op = pytest.mark.parametrize("op", OPS.values(), ids=list(OPS))
RULES = [(name, i) for name, op in OPS.items() for i, rule in enumerate(op.rules) if rule]


def prepared(op, arrays):
    return [np.asarray(x) for x in (op.prepare(*arrays) if op.prepare else arrays)]


def point(op, values):
    """Inputs for `op`, with elements from `values(size)` moved into its domain."""
    inputs = parse(op.signature)
    sizes = {axis: 2 + i % 2 for axes in inputs for i, axis in enumerate(axes)}
    shapes = strategies.fill_in(inputs, sizes, [(2,)] * len(inputs))
    return [
        np.reshape([fit(float(x), *domain) for x in values(int(np.prod(shape)))], shape)
        for shape, domain in zip(shapes, intervals(op.domain, len(inputs)), strict=True)
    ]


def search_for_a_wrong_gradient(op):
    return verify(op, order=2, seed=SEED, examples=180 if THOROUGH else 10)


def check_at_zeros_and_ties(op):
    """A short search could miss these, so every op meets them for certain."""
    compared = 0
    for pattern in ([0.0, 0.72, -0.27, 0.72, 0.0], [1.73, -1.21, 0.26]):
        numbers = iter(np.resize(pattern, 1000))
        arrays = prepared(
            op, point(op, lambda size, it=numbers: [next(it) for _ in range(size)])
        )
        for constants in op.samples:
            with np.errstate(all="ignore"):
                finite = np.isfinite(op(*arrays, **constants)).all()
            compared += gradcheck(partial(op, **constants), *arrays).compared if finite else 0
    return compared


@every_op
def test_first_and_second_derivatives(op):
    report = search_for_a_wrong_gradient(op)
    assert {order for order, _ in report.tallies} == {1, 2}


@every_op
def test_gradient_at_zeros_and_ties(op):
    assert check_at_zeros_and_ties(op) > 0


@every_op
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@profile(5)
@given(data=st.data())
def test_value_is_numpys(op, data):
    arrays = prepared(op, data.draw(strategies.arrays(op.signature, op.domain, max_side=3)))
    constants = data.draw(st.sampled_from(op.samples))
    tensors = [te.Tensor(x, requires_grad=x.dtype.kind == "f") for x in arrays]
    definition = by_definition(op.name) or op.forward
    expected = definition(*arrays, **constants)
    results = [op(*tensors, **constants)]
    if definition is getattr(np, op.name, None) or definition is getattr(
        np.linalg, op.name, None
    ):
        results.append(definition(*tensors, **constants))  # as a user would call it
    for result in results:
        assert result.shape == np.shape(expected)
        np.testing.assert_allclose(result.numpy(), expected, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize(("name", "position"), RULES)
def test_the_generated_tests_notice_a_rule_that_is_off_by_a_thousandth(
    name, position, monkeypatch
):
    op = OPS[name]
    rules = list(op.rules)
    rule, ever_nonzero = rules[position], []

    def broken(*args, **constants):
        g = rule(*args, **constants)
        ever_nonzero.append(bool(np.any(g != 0)))
        return g * 1.001

    rules[position] = broken
    monkeypatch.setattr(op, "rules", tuple(rules))
    noticed = True
    with suppress(GradientError):
        check_at_zeros_and_ties(op)
        search_for_a_wrong_gradient(op)
        noticed = False
    assert ever_nonzero, "the rule was never run"
    assert noticed == any(ever_nonzero)
    assert noticed or rule.__name__ == "flat", "only a staircase's rule is zero everywhere"


# The laws, for every op at one generic point. test_programs.py tries them on whole graphs.


def each_call(op):
    """The op with each of its sets of constants, and inputs and directions for it."""
    rng = np.random.default_rng(0)
    inputs = tuple(point(op, lambda size: rng.uniform(-2, 2, size)))
    for constants in op.samples:

        def f(*xs, constants=constants):
            return op(*(op.prepare(*xs) if op.prepare else xs), **constants)

        yield f, inputs, lambda: tuple(rng.normal(size=x.shape) for x in inputs)


def dot(us, vs):
    return sum(np.sum(u * v) for u, v in zip(us, vs, strict=True))


@every_op
def test_forward_and_reverse_mode_are_adjoint(op):
    for f, inputs, direction in each_call(op):
        v = direction()
        out, pull = te.vjp(f, *inputs)
        u = np.cos(np.arange(out.size)).reshape(out.shape)
        assert np.sum(u * te.jvp(f, inputs, v)[1]) == pytest.approx(dot(pull(u), v), abs=1e-10)


@every_op
def test_the_hessian_is_symmetric(op):
    for f, inputs, direction in each_call(op):
        slope = te.grad(lambda *xs, f=f: np.sin(f(*xs)).sum(), tuple(range(len(inputs))))
        pull = te.vjp(slope, *inputs)[1]
        u, v = direction(), direction()
        assert dot(u, pull(v)) == pytest.approx(dot(v, pull(u)), rel=1e-9, abs=1e-10)


@every_op
def test_float32_agrees_with_float64(op):
    for f, inputs, _ in each_call(op):
        singles = [x.astype(np.float32) for x in inputs]
        out, pull = te.vjp(f, *singles)
        exact_out, exact_pull = te.vjp(f, *(x.astype(np.float64) for x in singles))
        u = np.cos(np.arange(out.size)).reshape(out.shape)
        for single, exact in zip((out, *pull(u)), (exact_out, *exact_pull(u)), strict=True):
            np.testing.assert_allclose(single, exact, atol=1e-4 * (1 + np.abs(exact).max()))
        assert all(g.dtype == np.float32 for g in pull(u))
