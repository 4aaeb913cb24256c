"""The kernel SVM with many classes, whose machines are trained all at once."""

import itertools
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits, make_blobs, make_classification
from sklearn.metrics.pairwise import pairwise_kernels, rbf_kernel
from sklearn.svm import SVC

from tinygrad_edu.models import ConvergenceWarning, KernelSVM, NotSeparableError

pytestmark = pytest.mark.filterwarnings("error")

DIGITS = tuple(part[:300] for part in load_digits(return_X_y=True))
BLOBS = make_blobs(240, centers=6, cluster_std=1.5, random_state=0)
UNBALANCED = make_classification(
    300, 8, n_informative=5, n_classes=5, weights=[0.7, 0.2, 0.06, 0.03, 0.01], random_state=0
)
CASES = {
    "digits": (DIGITS, {}),
    "digits, linear": (DIGITS, {"kernel": "linear"}),
    "digits, poly": (DIGITS, {"kernel": "poly", "coef0": 1}),
    "precomputed": ((rbf_kernel(DIGITS[0] / 4), DIGITS[1]), {"kernel": "precomputed"}),
    "callable": (UNBALANCED, {"kernel": rbf_kernel}),
    "blobs": (BLOBS, {}),
    "blobs, linear": (BLOBS, {"kernel": "linear"}),
    "small C": (BLOBS, {"C": 1e-3}),
    "large C": (BLOBS, {"C": 300}),
    "a few rows in each class": ((DIGITS[0][:27], DIGITS[1][:27]), {"C": 3}),
    "unbalanced": (UNBALANCED, {}),
    "class weights": (UNBALANCED, {"class_weight": "balanced"}),
}


def fit(together, X, y, weights=None, **options):
    """Machines are trained one by one if their shared Gram matrix does not fit the cache."""
    megabytes = 500 if together else 15 * len(X) ** 2 / 2**20
    return KernelSVM(**options, cache_size=megabytes).fit(X, y, weights)


def assert_kkt(model, X, y, C):
    scores = model._machine_scores(X)
    for k, (plus, minus) in enumerate(itertools.combinations(range(y.max() + 1), 2)):
        rows = np.flatnonzero((y == plus) | (y == minus))
        signs = np.where(y[rows] == plus, 1, -1)
        alpha = model.alpha_[np.where(signs > 0, minus - 1, plus), rows]
        margins = signs * scores[rows, k]
        assert ((alpha >= 0) & (alpha <= C[rows])).all()
        assert abs(alpha @ signs) <= 1e-9 * alpha.sum()
        assert (margins[alpha < C[rows]] >= 1 - 1e-8).all()
        assert (margins[alpha > 0] <= 1 + 1e-8).all()


@pytest.mark.parametrize("case", [*CASES, "hard margin"])
def test_together_and_one_by_one_agree(case):
    (X, y), options = CASES.get(case, (DIGITS, {"C": np.inf}))
    together, apart = (fit(choice, X, y, **options) for choice in (True, False))
    for name in ["alpha_", "slack_", "intercept_", "margin_", "primal_objective_"]:
        expected = getattr(apart, name)
        assert_allclose(getattr(together, name), expected, 1e-8, 1e-8, err_msg=name)
    assert_array_equal(together.support_, apart.support_)
    assert_array_equal(together.on_margin_, apart.on_margin_)


@pytest.mark.parametrize("case", CASES)
def test_the_objectives_are_those_of_svc(case):
    (X, y), options = CASES[case]
    ours, svc = KernelSVM(**options).fit(X, y), SVC(**options, tol=1e-10).fit(X, y)
    assert ours.loss(X, y).item() == pytest.approx(ours.dual_objective_.sum(), rel=1e-8)
    # SVC keeps kernel values in float32. The dual, flat at its optimum, hardly notices.
    beta = np.zeros_like(ours.alpha_)
    beta[:, svc.support_] = svc.dual_coef_
    shape = {"gamma": 1 / (X.shape[1] * X.var()), "coef0": svc.coef0, "filter_params": True}
    K = svc.kernel(X) if callable(svc.kernel) else pairwise_kernels(X, X, svc.kernel, **shape)
    for k, (plus, minus) in enumerate(itertools.combinations(range(y.max() + 1), 2)):
        own = np.where(y == plus, beta[minus - 1], 0) + np.where(y == minus, beta[plus], 0)
        dual = np.abs(own).sum() - own @ K @ own / 2
        assert ours.dual_objective_[k] == pytest.approx(dual, rel=1e-7)


@settings(max_examples=40, deadline=None, database=None)
@given(st.data(), st.sampled_from(["linear", "poly", "rbf"]), st.sampled_from([0.01, 1, 20]))
def test_kkt_conditions_with_ties_repeats_and_weights(data, kernel, C):
    def integers(shape, low, high):
        return data.draw(arrays(int, shape, elements=st.integers(low, high), fill=st.nothing()))

    extra, width = data.draw(st.integers(0, 40)), data.draw(st.integers(1, 3))
    X, y = integers((5 + extra, width), -6, 6) / 4, np.r_[:5, integers(extra, 0, 4)]
    weights = np.r_[np.ones(5), integers(extra, 0, 3)]
    model = fit(True, X, y, weights, kernel=kernel, C=C, gamma=0.5, degree=2, coef0=1)
    assert_kkt(model, X, y, C * weights)


def test_more_machines_than_one_batch_holds():
    X, y = make_blobs(1000, 5, centers=45, cluster_std=3, random_state=0)
    assert_kkt(KernelSVM().fit(X, y), X, y, np.ones(1000))


def test_a_class_without_weight_is_left_out():
    X, y = BLOBS
    weighted, without = KernelSVM().fit(X, y, y != 2), KernelSVM().fit(X[y != 2], y[y != 2])
    assert_allclose(weighted.alpha_[:, y != 2], without.alpha_, atol=1e-8)


@pytest.mark.parametrize("max_iter", [1, 8, 13])
def test_max_iter_holds_for_each_machine(max_iter):
    with pytest.warns(ConvergenceWarning, match="duality gap"):
        model = KernelSVM(max_iter=max_iter).fit(*DIGITS)
    assert model.n_iter_.max() == max_iter
    best = KernelSVM().fit(*DIGITS).primal_objective_
    assert (model.dual_objective_ <= best + 1e-9).all()
    assert (model.primal_objective_ >= best - 1e-9).all()


@pytest.mark.parametrize("cache_size", [4, 40])
def test_the_cache_bounds_memory(cache_size):
    X, y = make_blobs(1600, 5, centers=8, cluster_std=4, random_state=0)
    tracemalloc.start()
    model = KernelSVM(cache_size=cache_size).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < cache_size * 2**20
    assert_kkt(model, X, y, np.ones(1600))


def test_a_hard_margin_names_the_classes_that_overlap():
    X, y = [[0], [2], [4], [6], [8], [6]], [0, 1, 2, 3, 4, 4]
    with pytest.raises(NotSeparableError, match="class 3 against 4"):
        KernelSVM(C=np.inf).fit(X, y)


def test_an_indefinite_kernel_does_as_well_as_one_by_one():
    X, y = BLOBS
    options = {"kernel": lambda A, B: np.tanh(0.02 * A @ B.T - 1)}
    together, apart = (fit(choice, X, y, **options).score(X, y) for choice in (True, False))
    assert together == pytest.approx(apart, abs=0.03)


def test_pure_noise_with_a_large_c_reaches_the_optimum_in_few_steps():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(1500, 2)), rng.integers(0, 3, 1500)
    model = KernelSVM(C=1e4).fit(X, y)
    assert_allclose(model.dual_objective_, model.primal_objective_, rtol=1e-10)
    assert model.loss(X, y).item() == pytest.approx(model.dual_objective_.sum(), rel=1e-8)
    assert model.n_iter_.max() < 5000
