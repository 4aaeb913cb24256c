"""The MLP estimators compile their steps, and learn what they would learn without."""

import numpy as np
import pytest
from helpers import close
from jit_helpers import must_compile

from tinygrad_edu import datasets
from tinygrad_edu.models import MLPClassifier, MLPRegressor, mlp

pytestmark = [must_compile, pytest.mark.filterwarnings("ignore:.*did not converge")]

X, y = datasets.moons(100, seed=0)


@pytest.mark.parametrize(
    ("kind", "weights", "backend"),
    [
        (MLPClassifier, None, "numba"),
        (MLPClassifier, 1 + np.arange(100) % 3, "numpy"),
        (MLPRegressor, None, "numpy"),
    ],
)
def test_each_back_end_learns_the_same(kind, weights, backend, monkeypatch):
    curves = []
    for jit in (False, backend):
        monkeypatch.setattr(mlp, "_back_end", lambda *job, jit=jit: jit)
        model = kind(8, alpha=0.1, batch_size=50, max_iter=10, random_state=0)
        curves.append(model.fit(X, y, weights).loss_curve_)
    close(*curves, 1e-9)


@pytest.mark.parametrize("kind", [MLPClassifier, MLPRegressor])
def test_the_fused_loss_is_the_weighted_one_with_equal_weights(kind):
    model = kind(8, max_iter=20, lr=0.05, random_state=0).fit(X, y)
    almost_equal = 1 + 1e-12 * np.arange(100)
    close(model.loss(X, y).item(), model.loss(X, y, almost_equal).item(), 1e-9)


def test_float32_data_gives_the_same_model_up_to_rounding():
    fit = lambda X: MLPClassifier(8, max_iter=150, random_state=0).fit(X, y)
    single, double = fit(np.float32(X)), fit(X)
    assert single.predict_proba(X).dtype == np.float64
    close(single.predict_proba(X), double.predict_proba(X), 1e-3)
