import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_diabetes, load_iris, load_wine, make_classification
from sklearn.model_selection import cross_val_score

from tinygrad_edu import datasets, nn
from tinygrad_edu.models import ConvergenceWarning, MLPClassifier, MLPRegressor

pytestmark = pytest.mark.filterwarnings("error")

X = np.array([[0.0], [1], [3], [4]])


def test_probabilities_agree_with_predictions():
    model = MLPClassifier(random_state=0).fit(X[1:3], [0, 1])
    probabilities = model.predict_proba(X)
    assert_allclose(probabilities.sum(axis=1), 1)
    assert model.classes_[probabilities.argmax(axis=1)].tolist() == [0, 0, 1, 1]
    assert model.predict(X).tolist() == [0, 0, 1, 1]


def test_defaults_work_on_raw_data():
    X, y = load_wine(return_X_y=True)
    model = MLPClassifier(random_state=0).fit(X[::2], y[::2])
    assert model.score(X[1::2], y[1::2]) > 0.94
    assert isinstance(model.network_, nn.MLP)
    assert len(model.loss_curve_) == model.n_iter_
    assert model.loss_curve_[-1] < model.loss_curve_[0] / 100


@pytest.mark.parametrize("solver", ["adam", "sgd"])
def test_large_targets(solver):
    model = MLPRegressor(solver=solver, random_state=0).fit(X * 1e3, X[:, 0] * 1e6)
    assert model.score(X * 1e3, X[:, 0] * 1e6) > 0.99


def test_weights_are_reported_in_the_users_units():
    targets = np.c_[X * 1e6 + 5, -X, np.full(4, 0.1)]
    model = MLPRegressor(8, "tanh", random_state=0).fit(X + 1000, targets)
    (W1, W2), (b1, b2) = model.coefs_, model.intercepts_
    assert_allclose(np.tanh((X + 1000) @ W1 + b1) @ W2 + b2, model.predict(X + 1000), rtol=1e-6)
    assert_allclose(model.predict(X)[:, 2], 0.1)


def test_the_loss_is_cross_entropy_plus_the_penalty():
    model = MLPClassifier(5, alpha=0.3, standardize=False, random_state=0).fit(X, [0, 0, 1, 1])
    penalty = 0.5 * 0.3 * sum(np.sum(W**2) for W in model.coefs_) / 4
    expected = nn.cross_entropy(model.network_(X), [0, 0, 1, 1]).item() + penalty
    assert model.loss(X, [0, 0, 1, 1]).item() == pytest.approx(expected)


def test_the_penalty_shrinks_the_weights():
    X, y = datasets.moons(60, seed=0)
    free, held = (MLPClassifier(10, alpha=a, random_state=0).fit(X, y) for a in (0, 3))
    assert np.linalg.norm(held.coefs_[1]) < np.linalg.norm(free.coefs_[1]) / 2


def test_early_stopping_ends_before_the_noise_is_learned():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(100, 20)), rng.integers(2, size=100)
    model = MLPClassifier(early_stopping=True, validation_fraction=0.3, random_state=0).fit(
        X, y
    )
    patience = 50  # steps, and here an epoch is one step
    assert model.n_iter_ == np.argmin(model.validation_loss_curve_) + 1 + patience
    assert model.score(X, y) < 0.9


def test_ending_short_warns():
    with pytest.warns(ConvergenceWarning, match="3 epochs"):
        assert not MLPClassifier(max_iter=3).fit(X, [0, 0, 1, 1]).converged_


def test_a_useless_fit_is_not_silent():
    with pytest.warns(ConvergenceWarning) as caught:
        MLPRegressor(lr=0.3, max_iter=1, random_state=0).fit(X, X[:, 0])
    assert "worse than their mean" in str(caught[-1].message)
    with pytest.raises(FloatingPointError, match="learning rate"):
        MLPRegressor(solver="sgd", standardize=False, random_state=0).fit(X * 1e30, X[:, 0])


@pytest.mark.parametrize("seed", range(5))
def test_small_problems_are_not_left_on_a_plateau(seed):
    points, labels = datasets.moons(100, seed=0)
    assert MLPClassifier(random_state=seed).fit(points, labels).score(points, labels) == 1
    x = np.linspace(-3, 3, 100)[:, None]
    wave = np.sin(2 * x[:, 0])
    assert MLPRegressor(random_state=seed).fit(x, wave).score(x, wave) > 0.99


@pytest.mark.filterwarnings("ignore:MLPClassifier did not converge")
def test_early_stopping_trains_on_every_class():
    X, y = (part[:103] for part in load_iris(return_X_y=True))
    options = {"early_stopping": True, "validation_fraction": 0.4, "class_weight": "balanced"}
    for seed in (7, 28, 37):
        model = MLPClassifier(16, **options, random_state=seed).fit(X, y)
        assert model.predict(X[100:]).tolist() == [2, 2, 2]
    lone = MLPClassifier(16, **options, random_state=0).fit(X[:101], y[:101])
    assert lone.predict(X[100:101]) == 2
    with pytest.raises(ValueError, match="too few rows"):
        lone.fit([[0], [1]], [0, 1])


def test_the_default_regressor_does_not_learn_the_noise():
    X, y = load_diabetes(return_X_y=True, scaled=False)
    assert cross_val_score(MLPRegressor(random_state=0), X, y).mean() > 0.42


def test_the_default_classifier_does_not_learn_the_noise():
    X, y = make_classification(2200, 20, n_informative=3, flip_y=0.2, random_state=2)
    chosen, weak = (
        MLPClassifier(alpha=alpha, random_state=0).fit(X[:200], y[:200])
        for alpha in (None, 1e-4)
    )
    assert weak.alpha_ == 1e-4
    assert chosen.score(X[200:], y[200:]) > weak.score(X[200:], y[200:]) + 0.02


def test_clean_tables_keep_a_weak_penalty():
    bits = np.array(list(itertools.product([0, 1], repeat=6)))
    for X, y in [datasets.moons(100, seed=0), (bits, bits.sum(axis=1) % 2)]:
        model = MLPClassifier(random_state=0).fit(X, y)
        assert (model.alpha_, model.score(X, y)) == (1e-4, 1)


def test_the_regressor_does_not_learn_the_noise_of_forty_rows():
    X, y = load_diabetes(return_X_y=True)
    assert MLPRegressor(random_state=0).fit(X[:40], y[:40]).score(X[40:], y[40:]) > 0.2


def test_a_few_points_of_a_wave_and_a_single_true_row_are_not_noise():
    x = np.linspace(-3, 3, 20)[:, None]
    assert MLPRegressor(random_state=0).fit(x, np.sin(3 * x)).score(x, np.sin(3 * x)) > 0.9
    bits = np.array(list(itertools.product([0, 1], repeat=6)))
    assert MLPClassifier(random_state=0).fit(bits, bits.all(1)).score(bits, bits.all(1)) == 1
