import numpy as np
import pytest
from helpers import A, T, close
from scipy.optimize import minimize

import tinygrad_edu as te

cube = te.Op("cube", lambda x: x**3, lambda g, out, x: g * 3 * x**2)


def test_any_order_through_a_users_op():
    f = cube
    for expected in (12, 12, 6, 0, 0):
        f = te.grad(f)
        assert f(2.0) == expected


def test_nested_variables_are_not_confused():
    assert te.grad(lambda x: x * te.grad(lambda y: x + y)(1.0))(1.0) == 1
    assert te.grad(lambda x: x * te.grad(lambda y: x * y)(x))(3.0) == 6


def test_forward_mode_nests_too():
    def slope(f):
        return lambda x: te.jvp(f, (x,), (1.0,))[1]

    assert (
        slope(slope(cube))(2.0) == te.grad(slope(cube))(2.0) == slope(te.grad(cube))(2.0) == 12
    )
    assert te.grad(lambda v: te.jvp(cube, (2.0,), (v,))[1])(5.0) == 12
    assert type(slope(cube)(2.0)) is np.ndarray


def test_trees_in_and_out():
    params = {"w": [A([1, 2]), A([3])], "b": (1, 2.0)}

    def f(p):
        return (p["w"][0] * p["w"][1]).sum() * p["b"][1]

    grads = te.grad(f)(params)
    close(grads["w"][0], [6, 6])
    close(grads["w"][1], [6])
    assert grads["b"] == (0, 9)

    out, pull = te.vjp(lambda x: {"a": x, "b": [x, x * x]}, 3.0)
    assert out == {"a": 3, "b": [3, 9]}
    assert pull({"b": [10, 100], "a": 1}) == (611,)
    tangent = te.jvp(
        lambda p: (p["a"] * p["b"], 1.0), ({"a": 2, "b": 3},), ({"b": 0, "a": 1},)
    )[1]
    assert tangent == (3, 0)


def test_a_list_of_numbers_is_an_array():
    close(te.grad(lambda x: (x**2).sum())([[1, 2], [3, 4]]), [[2, 4], [6, 8]])


def test_argnums_and_aux():
    def f(a, b, scale=1):
        return scale * a * b**2, {"twice": 2 * a, "note": "text"}

    grads, aux = te.grad(f, (1, 0), has_aux=True)(2.0, 3.0, scale=10)
    assert grads == (120, 90)
    assert aux == {"twice": 4, "note": "text"}
    assert type(aux["twice"]) is np.ndarray
    assert te.hessian(lambda a, b: f(a, b)[0], (0, 1))(2.0, 3.0) == ((0, 6), (6, 4))


@pytest.mark.parametrize("rows", [1, 3, 100])
def test_jacobian_has_the_outputs_shape_then_the_inputs(rows):
    M = np.arange(rows * 3.0).reshape(rows, 3)
    expected = np.einsum("ik,jl->ijkl", M, np.eye(2))
    close(te.jacobian(lambda x: M @ x)(np.ones((3, 2))), expected)
    blocks = te.jacobian(lambda a, b: {"y": M @ a * b}, (0, 1))(np.ones(3), 2.0)["y"]
    close(blocks[0], 2 * M)
    close(blocks[1], M.sum(1))
    assert te.jacobian(lambda x: M @ x)(np.ones(3, np.float32)).dtype == np.float32


def test_a_tall_jacobian_through_a_rule_for_plain_arrays_only():
    double = te.Op("double", lambda x: 2 * x, lambda g, out, x: 2 * np.asarray(g))
    close(te.jacobian(lambda x: double(x * np.ones(99)))(1.0), np.full(99, 2.0))


def test_a_rule_that_leaves_the_graph_gives_no_silent_zero():
    double = te.Op("double", lambda x: 2 * x, lambda g, out, x: 2 * np.array(g.data))
    close(te.jacobian(lambda x: double(x * np.ones(99)))(1.0), np.full(99, 2.0))
    with pytest.raises(TypeError, match="leaves the graph"):
        te.jvp(double, (np.ones(2),), (np.ones(2),))


def test_results_are_tensors_just_when_a_gradient_is_at_stake():
    w = T(3)
    slope = te.grad(lambda x: w * x**2)(2.0)
    assert w.grad is None
    slope.backward()
    assert w.grad == 4
    assert te.grad(cube)(w).requires_grad
    assert type(te.grad(cube)(w.detach())) is np.ndarray
    with te.no_grad():
        plain = te.grad(lambda x: w * cube(x))(w)
    assert type(plain) is np.ndarray
    assert plain == 81


def test_a_function_may_write_to_its_argument():
    def f(x):
        x[0] = 5
        x *= x
        return x.sum()

    x = A([1, 2])
    close(te.grad(f)(x), [0, 4])
    close(x, [1, 2])


def test_scipy_minimize():
    def rosenbrock(x):
        return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)

    both, start = te.value_and_grad(rosenbrock), np.zeros(4)
    close(minimize(both, start, jac=True).x, np.ones(4), 1e-5)
    newton = minimize(both, start, jac=True, hess=te.hessian(rosenbrock), method="trust-exact")
    close(newton.x, np.ones(4), 1e-4)


def test_misuse_is_named():
    with pytest.raises(TypeError, match="jacobian"):
        te.grad(np.sin)(np.ones(2))
    with pytest.raises(TypeError, match="return"):
        te.grad(lambda x: None)(1.0)
    with pytest.raises(TypeError, match="argnums"):
        te.grad(cube, 1)(1.0)
    with pytest.raises(ValueError, match=r"\(3,\)"):
        te.jvp(np.sin, (np.ones(2),), (np.ones(3),))
