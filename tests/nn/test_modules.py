import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import A, close

import tinygrad_edu as te
from tinygrad_edu import datasets, nn


def test_mlp_names_its_parameters_in_order():
    model = nn.MLP([2, 3, 4, 1], activation=["tanh", te.softplus], output="sigmoid", seed=0)
    assert [p.name for p in model.parameters()] == ["W1", "b1", "W2", "b2", "W3", "b3"]
    assert "Linear(3, 4, softplus)" in str(model)
    assert "30 parameters" in str(model)


def test_a_seed_fixes_the_weights_and_the_global_state_is_unused():
    before = np.random.get_state()[1].copy()  # noqa: NPY002
    first, again, other = (nn.MLP([3, 3], seed=s).layers[0].weight.data for s in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)
    assert np.array_equal(before, np.random.get_state()[1])  # noqa: NPY002


@pytest.mark.parametrize(("activation", "variance"), [("relu", 2 / 300), ("tanh", 2 / 500)])
def test_initial_weights_suit_the_activation(activation, variance):
    weight = nn.Linear(300, 200, activation, seed=0).weight
    assert weight.data.var() == pytest.approx(variance, rel=0.03)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_data_in_any_form_gives_the_same_output(dtype):
    model, rows = nn.MLP([2, 3, 1], seed=0, dtype=dtype), [[1, 0], [2, 1]]
    frame = pd.DataFrame({"a": [1, 2], "b": [False, True]}, index=[5, 2])
    for X in (rows, np.array(rows), frame):
        assert model(X).dtype == dtype
        close(model(X).data, model(A(rows)).data)


def test_a_vector_is_a_column_to_a_model_of_one_feature():
    model = nn.MLP([1, 3, 2], seed=0)
    close(model(pd.Series([1, 2, 3])).data, model([[1], [2], [3]]).data)


def test_a_wrong_width_names_the_layer():
    with pytest.raises(ValueError, match=r"Layer 2 takes 4 features.*'z1' of shape \(5, 3\)"):
        nn.Sequential(nn.Linear(2, 3), nn.Linear(4, 1))(np.ones((5, 2)))


def test_sign_is_plus_one_at_zero():
    model = nn.MLP.from_weights([[[1]]], output="sign")
    close(model([[-2], [0], [2]]).data, [[-1], [1], [1]])


def test_a_module_finds_each_parameter_once():
    class Tied(nn.Module):
        def __init__(self):
            self.first = nn.Linear(2, 2)
            self.rest = {"again": self.first, "more": [nn.Parameter([1.0])], "loop": self}

    paths = [path for path, _ in Tied().named_parameters()]
    assert paths == ["first.weight", "first.bias", "rest.more.0"]


def test_dropout_keeps_the_mean_and_is_off_in_eval():
    dropout, x = nn.Dropout(0.25, seed=0), np.ones((200, 200), np.float32)
    out = dropout(x)
    assert out.dtype == np.float32
    assert (out == 0).mean() == pytest.approx(0.25, abs=0.01)
    assert out.mean().item() == pytest.approx(1, abs=0.02)
    assert np.array_equal(dropout.eval()(x), x)


@pytest.mark.parametrize("shape", [(50, 3), (5, 3, 4, 2)])
def test_batch_norm(shape):
    x, axes = np.random.default_rng(0).normal(5, 2, shape), (0, *range(2, len(shape)))
    norm = nn.BatchNorm(3, eps=0, momentum=1)
    out = norm(x).numpy()
    close(out.mean(axes), np.zeros(3))
    close(out.var(axes), np.ones(3))
    close(norm.running_var.data, x.var(axes, ddof=1))
    close(norm.eval()(x).numpy().var(axes, ddof=1), np.ones(3))
    assert len(norm.parameters()) == 2


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
def test_models_survive_copying(clone):
    X, y = datasets.moons(20, seed=0)
    model = nn.Sequential(
        nn.Linear(2, 4, "sign", seed=0), nn.BatchNorm(4), "relu", np.tanh, nn.Dropout(seed=0),
        nn.Linear(4, 1, te.sigmoid, seed=1),
    )  # fmt: skip
    twin = clone(model)
    assert str(twin) == str(model)
    assert nn.fit(twin, X, y, epochs=3).loss == nn.fit(model, X, y, epochs=3).loss


@pytest.mark.parametrize("name", ["tag", "parts", "frame", "tensors", "parameters", "train"])
def test_an_attribute_cannot_hide_what_a_module_needs(name):
    for value in (3, [nn.Linear(2, 2)], nn.Linear(2, 2)):
        with pytest.raises(AttributeError, match=f"uses the name '{name}'"):
            setattr(nn.Module(), name, value)
