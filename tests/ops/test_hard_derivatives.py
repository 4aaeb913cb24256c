"""Derivatives at masks, kinks, zeros and extremes, where a plain chain rule gives NaN."""

import numpy as np
import pytest
from helpers import A, T, close

import tinygrad_edu as te
from tinygrad_edu import nn

inf = np.inf
MASK = A([[0, 0], [-inf, -inf]])

# The forward pass warns as NumPy does, in the cases that compute a NaN and discard it.
discards = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@discards
@pytest.mark.parametrize(
    ("f", "x", "expected"),
    [
        (lambda x: np.where(x > 0, x * np.log(x), 0), [0, -2, 1], [0, 0, 1]),
        (lambda x: np.where(x != 0, np.sin(x) / x, 1), [0], [0]),
        (lambda x: np.where(x < 700, np.exp(x), x), [0, 1000], [1, 1]),
        (lambda x: np.log(x)[x > 0], [-1, 0, 2], [0, 0, 0.5]),
        (lambda x: np.maximum(np.log(x), -5), [0, 1], [0, 1]),
        (lambda x: np.sqrt(x).std(axis=1)[1], [[-1, 1], [1, 4]], [[0, 0], [-0.25, 0.125]]),
        (lambda x: np.log(x).prod(axis=1)[1], [[0, -1], [1, 1]], [[0, 0], [0, 0]]),
        (lambda x: te.softmax(np.sqrt(x))[1, 0], [[-1, 1], [1, 1]], [[0, 0], [1 / 8, -1 / 8]]),
        (lambda x: np.nansum(np.sqrt(x)), [-1, 4], [0, 0.25]),
        (lambda x: np.where(False, x / 0, x), [1], [1]),
    ],
)
def test_a_discarded_value_sends_back_no_nan(f, x, expected):
    close(te.grad(lambda x: f(x).sum())(A(x)), expected)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("f", "x", "expected"),
    [
        (lambda x: np.sqrt(te.relu(x)), [-1, 4], [0, 0.25]),
        (lambda x: np.sqrt(np.clip(x, 0, None)), [-1, 4], [0, 0.25]),
        (lambda x: np.sqrt(np.floor(x)), [0.5], [0]),
        (lambda x: np.sqrt(x) ** 2, 0, 1),
        (lambda x: np.sqrt((x**2).sum()), [0, 0], [0, 0]),
        (lambda x: np.sqrt(x @ x), [0, 0], [0, 0]),
        (lambda x: np.sqrt(x.var()), [2, 2], [0, 0]),
        (lambda x: np.sqrt(nn.mse(x, [1, 2])), [1, 2], [0, 0]),
        (
            lambda x: te.logsumexp(te.logsumexp(x + MASK, axis=1), axis=0),
            np.zeros((2, 2)),
            [[0.5, 0.5], [0, 0]],
        ),
        (
            lambda x: te.softmax(x + MASK, axis=1)[0, 0],
            np.zeros((2, 2)),
            [[0.25, -0.25], [0, 0]],
        ),
        (lambda x: te.log_softmax(x + MASK)[0, 0], np.zeros((2, 2)), [[0.5, -0.5], [0, 0]]),
        (lambda x: np.logaddexp(np.logaddexp(x - inf, x - inf), x), 0, 1),
        (lambda x: te.softmax(x, None)[0, 0], [[0], [0]], [[0.25], [-0.25]]),
        (lambda x: te.log_softmax(x, None)[0, 0], [[0], [0]], [[0.5], [-0.5]]),
        (np.std, [2, 2, 2], [0, 0, 0]),
        (np.std, [0.1, 0.1, 0.1], [0, 0, 0]),
        (lambda x: np.linalg.norm(x, axis=1), [[0, 0], [5, 12]], [[0, 0], [5 / 13, 12 / 13]]),
        (lambda x: np.linalg.norm(x, 3), [0, 0], [0, 0]),
        (lambda x: np.hypot(x[0], x[1]), [0, 0], [0, 0]),
        (lambda x: np.prod(x, axis=1), [[3, 0, 5], [0, 7, 0]], [[0, 15, 0], [0, 0, 0]]),
        (np.cumprod, [2, 0, 3], [1, 8, 0]),
        (np.linalg.det, [[1, 2], [2, 4]], [[4, -2], [-2, 1]]),
        (np.linalg.det, np.diag([0, 1, 2, 3, 4, 5]), np.diag([120, 0, 0, 0, 0, 0])),
        (lambda x: np.maximum(x, x), 2, 1),
        (np.max, [4, 1, 4], [0.5, 0, 0.5]),
        (lambda x: abs(x) + te.relu(x), 0, 0),
        (lambda x: x ** A([0, 1, 2, 3]), 0, 1),
        (lambda x: x ** np.arange(3, dtype=np.uint8), 0, 1),
        (lambda p: 0.0**p, 1.5, 0),
        (lambda x: te.logsumexp(x, axis=0), [1e17, 1e17], [0.5, 0.5]),
        (lambda x: np.logaddexp(x[0], x[1]), [1e17, 1e17], [0.5, 0.5]),
        (lambda x: te.sigmoid(x) + te.softplus(x) + np.tanh(x), [-800, 0, 800], [0, 1.75, 1]),
        (
            lambda a: np.einsum("iij,j->", a, A([2, 3])),
            np.ones((2, 2, 2)),
            [[[2, 3], [0, 0]], [[0, 0], [2, 3]]],
        ),
        (lambda x: x[[1, 1, 2, 1]] * A([1, 2, 3, 4]), [0, 0, 0], [0, 7, 3]),
        (lambda x: A([1, 2]) @ (A([6, 8]) / x), [1, 2], [-6, -4]),
    ],
)
def test_first_derivative(f, x, expected):
    close(te.grad(lambda x: f(x).sum())(A(x)), expected)


@discards
@pytest.mark.parametrize(
    ("f", "x", "expected"),
    [
        (lambda x: (np.exp(x) - 1) ** 2, 0, 2),
        (lambda x: np.where(x > 0, np.sqrt(x), x**2).sum(), [-1, 4], [[2, 0], [0, -1 / 32]]),
        (np.prod, [0, 0, 5], [[0, 5, 0], [5, 0, 0], [0, 0, 0]]),
        (lambda v: v[0] ** v[1], [4, 0], [[0, 0.25], [0.25, np.log(4) ** 2]]),
        (te.grad(lambda x: x**2.0), 0, 0),
        (te.softplus, 0, 0.25),
        (lambda x: np.logaddexp(x, 0), 0, 0.25),
        (lambda z: nn.binary_cross_entropy(z, 1), 0, 0.25),
        (lambda z: nn.cross_entropy(z[None], [0]), [0, 0], [[0.25, -0.25], [-0.25, 0.25]]),
        (lambda v: np.linalg.det(np.diag(v)), [0, 0], [[0, 1], [1, 0]]),
    ],
)
def test_second_derivative(f, x, expected):
    close(te.hessian(f)(A(x)), expected)


@pytest.mark.filterwarnings("error")
def test_stable_values():
    close(te.logsumexp(MASK, axis=1), [np.log(2), -inf])
    close(te.logsumexp([inf, 1.0]), inf)
    close(te.log_softmax(T([1e17, 1e17]), axis=0).data, [-np.log(2)] * 2)
    close(te.softmax(MASK), [[0.5, 0.5], [0, 0]])
    close(te.sigmoid(np.uint8([0, 200])), [0.5, 1])
    close(te.softplus([-800, 800]), [0, 800])


@pytest.mark.parametrize(("dtype", "gap"), [(np.float32, 95), (np.float64, 720)])
def test_entropy_of_a_subnormal_probability(dtype, gap):
    def entropy(z):
        p = te.softmax(z)
        return -(p * np.log(p)).sum()

    close(te.grad(entropy)(np.array([0, -gap], dtype)), [0, 0], 1e-30)


def test_curvature_of_a_determinant_that_is_singular_up_to_rounding():
    rng = np.random.default_rng(0)
    a, direction = rng.normal(size=(2, 5, 5))
    a[-1] = a[0] + 0.3 * a[1]
    slope, h = te.grad(np.linalg.det), 1e-5
    quotient = (slope(a + h * direction) - slope(a - h * direction)) / (2 * h)
    close(np.tensordot(te.hessian(np.linalg.det)(a), direction), quotient, 1e-6)


def test_a_narrow_constant_does_not_narrow_the_rule():
    three = np.uint8(3)
    close(te.grad(lambda x: np.arctan2(three, x))(4.0), -0.12)
    close(te.grad(lambda x: three**x)(2.0), 9 * np.log(3))
    close(te.grad(lambda x: x / np.float32(3))(2.0), 1 / 3)


@discards
def test_a_users_elementwise_op_sends_back_no_nan_either():
    root = te.Op("root", np.sqrt, lambda g, out, x: g * 0.5 / out, elementwise=True)
    close(te.grad(lambda x: np.where(x > 0, root(x), 0).sum())([-1, 0, 4]), [0, 0, 0.25])
