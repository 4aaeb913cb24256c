"""What a tensor promises about dtypes, gradients, conversions and errors."""

import copy
import math
import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import A, T, close

import tinygrad_edu as te
from tinygrad_edu import Tensor, optim


def test_float32_stays_float32():
    x = Tensor(np.float32([1, 2]), requires_grad=True)
    top = np.max(x / 3)
    top.backward()
    assert top.dtype == x.grad.dtype == np.float32
    wide = (x * A([1, 1])).sum()
    wide.backward()
    assert (wide.dtype, x.grad.dtype) == (np.float64, np.float32)


def test_integers_become_floats_only_to_take_a_gradient():
    assert Tensor([1, 2]).dtype == np.int64
    assert Tensor([1, 2], requires_grad=True).dtype == np.float64
    assert not T([1.5]).astype(int).requires_grad


@pytest.mark.parametrize("data", [[1j], ["a"], [None], np.ma.array([1, 2], mask=[0, 1])])
def test_only_real_numbers_get_in(data):
    with pytest.raises(TypeError):
        Tensor(data)
    with pytest.raises(TypeError):
        T([1]) * data


def test_pandas_goes_by_position():
    frame = pd.DataFrame({"a": [True, False], "b": pd.array([1, 2], "Int64")}, index=[9, 3])
    close(Tensor(frame).data, [[1, 1], [0, 2]])
    close(te.grad(lambda x: (frame["b"] * x).sum())(A([0, 0])), [1, 2])


def test_leaves_add_up_and_intermediates_hold_the_last_pass():
    x = T(3)
    u = x * x
    s = 2 * u
    s.backward()
    s.backward()
    assert (x.grad, u.grad) == (24, 2)
    assert isinstance(x.grad, np.ndarray)
    x.zero_grad()
    assert x.grad is None


def test_a_new_value_starts_a_new_gradient():
    x = T(3)
    (x * x).backward()
    x.data -= 1
    assert x.grad == 6
    (x * x).backward()
    assert x.grad == 4


def test_an_optimizer_applies_a_gradient_once():
    x = T(3)
    optimizer = optim.SGD([x], lr=0.25)
    (x * x).backward()
    x.data += 1  # an edit between backward and step does not use the gradient up
    optimizer.step()
    with pytest.warns(RuntimeWarning, match="no new gradient"):
        optimizer.step()
    assert x.item() == 2.5


def test_gradients_share_no_memory():
    a, b, seed = T([1, 2]), T([3, 4]), A([1, 1])
    total = a + b
    total.backward(seed)
    a.grad[:] = 0
    close(a.grad, [0, 0])
    for other in (b.grad, seed, total.grad):
        close(other, [1, 1])
    seed[:] = 7
    close(b.grad, [1, 1])


def test_grad_can_be_set():
    x = T([1, 2])
    x.grad = 0
    x.sum().backward()
    x.grad *= 3
    close(x.grad, [3, 3])
    with pytest.raises(ValueError, match=r"\(3,\)"):
        x.grad = [1, 2, 3]


def test_freezing():
    x, y = T(1), T(2)
    x.requires_grad = False
    (x * y).backward()
    assert x.grad is None
    assert y.grad == 1


def test_a_buffer_refuses_a_tracked_tensor():
    with pytest.raises((TypeError, ValueError)) as caught:
        np.zeros(3)[0] = T(1)
    # NumPy raises an error of its own here, and shows ours above it as the cause.
    assert "np.stack" in str(caught.value.__cause__ or caught.value)


def add_into_array(x):
    total = np.zeros(())
    total += x


@pytest.mark.parametrize(
    ("escape", "cure"),
    [
        (math.exp, "np.exp"),
        (float, r"\.item\(\)"),
        (lambda x: np.array([x, x]), "np.stack"),
        (lambda x: Tensor([x, x]), "np.stack"),
        (Tensor, "detach"),
        (lambda x: A([2]).dot(x[None]), "a @ t"),
        (add_into_array, r"a = a \+ t"),
        (np.i0, "np.i0 has no gradient rule"),
        (lambda x: np.exp(x, where=True), "where="),
        (lambda x: te.leaky_relu(x, slope=x), "drop the gradient"),
    ],
)
def test_a_gradient_is_never_dropped_in_silence(escape, cure):
    with pytest.raises(TypeError, match=cure):
        escape(T(1))


def test_the_ways_out():
    x = T(1.5)
    assert x.item() == x.numpy() == x.data == float(x.detach()) == 1.5
    assert f"{x:.3f}" == "1.500"
    with te.no_grad():
        assert math.exp(x) == math.exp(1.5)
        assert np.i0(x) == np.i0(1.5)


def test_backward_says_what_it_needs():
    with pytest.raises(RuntimeError, match="requires_grad"):
        (Tensor(1.0) * 2).backward()
    with pytest.raises(ValueError, match=r"\.sum\(\)"):
        T([1, 2]).backward()
    with pytest.raises(ValueError, match=r"\(3,\)"):
        T([1, 2]).backward([1, 2, 3])


def test_backward_names_the_op_where_a_nan_began():
    x = T([-1, 1], "x")
    with np.errstate(all="ignore"):
        harmless = np.where(x > 0, np.sqrt(x), 0)
        loss = (harmless + np.exp(np.log(x))).sum()
    with pytest.warns(RuntimeWarning, match="NaN came from log, applied to 'x'"):
        loss.backward()


def test_errors_name_the_op_and_the_tensors():
    with pytest.raises(
        ValueError, match=r"matmul failed on 'W' of shape \(2, 3\) and 'v'.*\.T"
    ):
        T(np.ones((2, 3)), "W") @ T([1, 2], "v")
    with pytest.raises(IndexError, match="'v' of shape"):
        T([1, 2], "v")[2]
    wrong = te.Op("wrong", np.sum, lambda g, out, x: np.ones(5))
    with pytest.raises(ValueError, match=r"rule of wrong .* \(5,\)"):
        wrong(T([1, 2])).backward()


def test_a_users_op_replaces_no_builtin():
    te.Op("relu", np.negative, lambda g, out, x: -g)
    assert T(2).relu().item() == 2


def test_repr_and_find():
    x = T([1, 2], "x")
    y = (2 * x).named("y")
    assert repr(x) == "Tensor([1., 2.], name='x', requires_grad=True)"
    assert repr(y) == "Tensor([2., 4.], name='y', op=multiply)"
    loss = (y * y).sum()
    loss.backward()
    close(loss.find("y").grad, [4, 8])
    with pytest.raises(KeyError, match="'x', 'y'"):
        loss.find("z")


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda t: pickle.loads(pickle.dumps(t))]
)
def test_a_copied_leaf_is_independent(clone):
    x = T([1, 2], "x")
    x.sum().backward()
    twin = clone(x)
    twin.sum().backward()
    close(twin.grad, [2, 2])
    close(x.grad, [1, 1])
    assert twin.name == "x"


def test_a_copied_intermediate_stays_in_the_graph():
    assert te.grad(lambda x: copy.deepcopy(x * x))(3.0) == 6
