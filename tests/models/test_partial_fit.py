"""Online learning."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from tinygrad_edu import datasets
from tinygrad_edu.models import MLPClassifier, MLPRegressor, Perceptron

pytestmark = pytest.mark.filterwarnings("error")

X, y = datasets.blobs(90, noise=0.3, seed=0, centers=[[0, 0], [5, 0], [0, 5]])


@pytest.fixture(params=[Perceptron(), MLPClassifier(random_state=0)], ids=repr)
def model(request):
    return clone(request.param)


@pytest.mark.parametrize("size", [1, 4])
def test_the_perceptron_makes_the_textbooks_updates(size):
    X, d = datasets.logic_gate("and")
    whole = Perceptron(shuffle=False, standardize=False, record=True).fit(X, d)
    online = Perceptron(record=True)
    for start in list(range(0, 4, size)) * whole.n_iter_:
        online.partial_fit(X[start : start + size], d[start : start + size], np.unique(d))
    assert_array_equal(online.updates_[:, 2:], whole.updates_[:, 2:])
    assert_array_equal(online.updates_[:, 1] % 4, whole.updates_[:, 1])
    assert_array_equal(online.coef_, whole.coef_)
    assert online.n_updates_ == whole.n_updates_


@pytest.mark.parametrize("size", [1, 30])
def test_a_stream_is_learned(model, size):
    words = np.array(["ash", "elm", "oak"])[y]
    for start in list(range(0, 90, size)) * (2 if size == 1 else 10):
        rows = slice(start, start + size)
        model.partial_fit(X[rows], words[rows], classes=["oak", "elm", "ash"])
    assert model.score(X, words) > 0.97


def test_a_regressor_learns_large_numbers_one_row_at_a_time():
    x = np.random.default_rng(0).uniform(1000, 2000, (300, 1))
    model = MLPRegressor(random_state=0)
    for row in x:
        model.partial_fit([row], 1e4 * row)
    assert model.score(x, 1e4 * x[:, 0]) > 0.98
    assert model.n_iter_ == len(model.loss_curve_) == 300


def test_it_goes_on_from_fit(model):
    far = 1000 * X + 1e6
    model.fit(far, y).partial_fit(far[:5], y[:5])
    assert model.score(far, y) == 1
    assert_allclose(
        model.fit(X, y).decision_function(X), clone(model).fit(X, y).decision_function(X)
    )


def test_a_pickled_model_resumes(model):
    copy = pickle.loads(pickle.dumps(model.partial_fit(X[:9], y[:9], [0, 1, 2])))
    expected = model.partial_fit(X, y).decision_function(X)
    assert_array_equal(copy.partial_fit(X, y).decision_function(X), expected)


def test_a_bad_call_is_named_and_changes_nothing(model):
    with pytest.raises(ValueError, match="classes must be passed on the first call"):
        model.partial_fit(X, y)
    assert not hasattr(model, "n_features_in_")
    before = model.partial_fit(X, y, [0, 1, 2]).decision_function(X)
    for arguments, message in [
        ((X, y + 1), "not among the classes"),
        ((X, y, [0, 1, 2, 3]), "the same in each call"),
        ((X[:, :1], y), "expecting 2 features"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.partial_fit(*arguments)
    assert_array_equal(model.decision_function(X), before)
