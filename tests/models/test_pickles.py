"""Estimators that a released version pickled. `samples/make.py` wrote them."""

import copy
import pickle
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

pytestmark = pytest.mark.filterwarnings("ignore::tinygrad_edu.models.ConvergenceWarning")

SAVED = Path(__file__).with_name("samples").joinpath("estimators_0.1.pickle").read_bytes()


@pytest.fixture(params=list(pickle.loads(SAVED)))
def sample(request):
    sample = pickle.loads(SAVED)[request.param]
    if sample["columns"]:
        sample["X"] = pd.DataFrame(sample["X"], columns=sample["columns"])
    return sample


def scores(model, X):
    return getattr(model, "decision_function", model.predict)(X)


def test_it_predicts_as_it_did(sample):
    model, X = sample["model"], sample["X"]
    for opened in (model, pickle.loads(pickle.dumps(model)), copy.deepcopy(model)):
        assert_allclose(scores(opened, X), sample["scores"], rtol=1e-9, atol=1e-9)
        if hasattr(model, "classes_"):
            assert_array_equal(opened.predict(X), sample["predicted"])
        loss = opened.loss(X, sample["y"])
        loss.backward()
        assert loss.item() == pytest.approx(sample["loss"], rel=1e-6)


def test_it_prints_clones_and_fits_again(sample):
    model, X, y = sample["model"], sample["X"], sample["y"]
    assert repr(clone(model)) == repr(model)
    expected = scores(clone(model).fit(X, y), X)
    assert_array_equal(scores(model.fit(X, y), X), expected)


def test_it_can_go_on_learning(sample):
    model = sample["model"]
    if hasattr(model, "partial_fit") and not getattr(model, "early_stopping", False):
        epochs = model.n_iter_
        assert model.partial_fit(sample["X"], sample["y"]).n_iter_ == epochs + 1
