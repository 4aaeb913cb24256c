"""Properties of both SVMs, on generated and on awkward data."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose
from sklearn.datasets import load_breast_cancer, load_iris, make_classification
from sklearn.metrics.pairwise import pairwise_kernels, rbf_kernel
from sklearn.svm import SVC

from tinygrad_edu import datasets
from tinygrad_edu.models import (
    ConvergenceWarning,
    KernelSVM,
    LinearSVM,
    NotSeparableError,
    kernels,
    polynomial_features,
)
from tinygrad_edu.models.solvers import machines

pytestmark = pytest.mark.filterwarnings("error")
quick = settings(max_examples=40, deadline=None, database=None)

LINE = np.array([[0.0], [1], [3], [4]])
LINEAR = [LinearSVM, lambda **options: KernelSVM("linear", **options)]
prices = st.sampled_from([0.01, 0.3, 1, 20])


@st.composite
def problems(draw):
    """Small data on a coarse grid, so that ties, repeats and contradictions are common."""
    n, width = draw(st.integers(2, 25)), draw(st.integers(1, 4))
    X = draw(arrays(int, (n, width), elements=st.integers(-8, 8), fill=st.nothing())) / 4
    y = draw(arrays(int, n - 2, elements=st.sampled_from([-1, 1]), fill=st.nothing()))
    return X, np.r_[-1, 1, y]


def make(kernel, C, **options):
    if kernel is None:
        return LinearSVM(C, **options)
    return KernelSVM(kernel, C, gamma=0.5, degree=2, coef0=1, **options)


def gram(kernel, X):
    options = {"gamma": 0.5, "degree": 2, "coef0": 1}
    return pairwise_kernels(X, metric=kernel or "linear", filter_params=True, **options)


def assert_kkt(model, X, y, C, tolerance=1e-8):
    y = np.where(y == model.classes_[1], 1, -1)
    alpha, margins = model.alpha_, y * model.decision_function(X)
    assert ((alpha >= 0) & (alpha <= C)).all()
    assert abs(alpha @ y) <= 1e-9 * alpha.sum()
    assert (margins[alpha < C] >= 1 - tolerance).all()
    assert (margins[alpha > 0] <= 1 + tolerance).all()
    assert_allclose(model.slack_, np.maximum(1 - margins, 0), atol=tolerance)


each_kernel = pytest.mark.parametrize("kernel", [None, "linear", "poly", "rbf"])


@each_kernel
@quick
@given(problems(), prices)
def test_kkt_conditions(kernel, problem, C):
    X, y = problem
    model = make(kernel, C).fit(X, y)
    assert_kkt(model, X, y, C)
    expansion = gram(kernel, X) @ (model.alpha_ * y) + model.intercept_
    assert_allclose(model.decision_function(X), expansion, atol=1e-8)


@each_kernel
@quick
@given(problems(), prices)
def test_objectives_agree_with_svc(kernel, problem, C):
    X, y = problem
    K = gram(kernel, X)
    svc = SVC(kernel="precomputed", C=C, tol=1e-9).fit(K, y)
    beta = svc.dual_coef_[0]
    dual = np.abs(beta).sum() - beta @ K[np.ix_(svc.support_, svc.support_)] @ beta / 2
    assert make(kernel, C).fit(X, y).loss(X, y).item() == pytest.approx(dual, rel=1e-7)


@quick
@given(problems(), prices, st.integers(1, 3), st.sampled_from([0, 0.5, 2]))
def test_a_kernel_and_its_map_give_the_same_classifier(problem, C, degree, coef0):
    X, y = problem
    new = np.random.default_rng(0).normal(size=(10, X.shape[1]))
    phi = lambda X: polynomial_features(X, degree, 0.5, coef0)
    expected = LinearSVM(C).fit(phi(X), y).decision_function(phi(new))
    for kernel in ["poly", lambda A, B: (0.5 * A @ B.T + coef0) ** degree]:
        model = KernelSVM(kernel, C, 0.5, degree, coef0).fit(X, y)
        assert_allclose(model.decision_function(new), expected, atol=1e-6, rtol=1e-6)


@each_kernel
@quick
@given(problems(), st.randoms(use_true_random=False))
def test_a_weight_is_a_number_of_repeats(kernel, problem, random):
    X, y = problem
    counts = [1, 2, *(random.randrange(4) for _ in y[2:])]
    weighted = make(kernel, 0.3).fit(X, y, counts)
    repeated = make(kernel, 0.3).fit(X.repeat(counts, axis=0), y.repeat(counts))
    scores = repeated.decision_function(X)
    assert_allclose(weighted.decision_function(X), scores, atol=1e-7)
    assert_allclose(weighted.slack_, np.maximum(1 - y * scores, 0), atol=1e-7)


@pytest.mark.parametrize("kind", LINEAR)
def test_the_widest_margin_far_from_the_origin(kind):
    model = kind().fit(LINE + 1000, [0, 0, 1, 1])
    assert_allclose([model.coef_[0, 0], model.intercept_[0]], [1, -1002], atol=1e-8, rtol=0)


@pytest.mark.parametrize("kind", LINEAR)
def test_large_features_with_overlap(kind):
    model = kind(C=1e3).fit(LINE * 1e4, [0, 1, 0, 1])
    assert model.coef_[0, 0] == pytest.approx(0.5e-4)
    assert model.primal_objective_ == pytest.approx(3000)


@pytest.mark.parametrize("kind", [*LINEAR, lambda: KernelSVM(gamma=1)])
def test_an_offset_costs_no_accuracy(kind):
    X, y = datasets.moons(100, noise=0.3, seed=0)
    X = np.round(X * 64) / 64  # so that adding the offset is exact
    assert_allclose(kind().fit(X + [1e12, -1e6], y).alpha_, kind().fit(X, y).alpha_, atol=1e-8)  # noqa: RUF005


def test_gamma_is_scikit_learns_unless_offsets_dominate():
    X, y = load_iris(return_X_y=True)
    assert KernelSVM().fit(X, y).gamma_ == pytest.approx(1 / (4 * X.var()))
    X[:, 0] += 1e6
    assert KernelSVM().fit(X, y).score(X, y) > 0.96


def test_the_centred_polynomial_kernel_keeps_every_digit():
    center, X = np.array([10**5, -(10**4)]), np.array([[1, 2], [-3, 1], [0, 5]])
    exact = np.vstack([center, center + X]).astype(object)
    K = (exact @ exact.T + 1) ** 4
    expected = (K - K[:1] - K[:, :1] + K[0, 0])[1:, 1:].astype(float)
    kernel = kernels.CentredPolynomial(4, 1.0, 1.0, center.astype(float))
    points = kernel.points(center + X)
    assert_allclose(kernel(points, points), expected, rtol=1e-13)


def test_a_shifted_polynomial_kernel_reports_the_plain_intercept():
    X, y = make_classification(30, 70, random_state=0)
    model = KernelSVM("poly", gamma=0.01, coef0=1).fit(X + 12, y)
    K = (0.01 * (X + 12) @ model.support_vectors_.T + 1) ** 3
    assert_allclose(K @ model.dual_coef_[0] + model.intercept_, model.decision_function(X + 12))


def test_rbf_sees_small_distances_far_from_the_centre():
    X, y = datasets.moons(40, seed=0)
    X = np.round(X * 64) / 64
    both = KernelSVM(gamma=2).fit(np.r_[X, X + 2**26], np.r_[y, y])
    assert_allclose(both.alpha_[40:], KernelSVM(gamma=2).fit(X, y).alpha_, atol=1e-7)


AWKWARD = {
    "plain": lambda X: X,
    "wild scales": lambda X: X * np.logspace(-5, 6, X.shape[1]),
    "repeated columns": lambda X: np.c_[X, 3 * X, np.ones(len(X))],
    "an outlier": lambda X: np.r_[X[:1] * 1e5, X[1:]],
    "few distinct rows": np.sign,
    "wide": lambda X: np.sin(X @ np.random.default_rng(0).normal(size=(X.shape[1], 300))),
    "wide, of low rank": lambda X: np.tile(X, 60),
}


@pytest.mark.parametrize("C", [1e-8, 1, 1e8])
@pytest.mark.parametrize("change", AWKWARD)
@pytest.mark.parametrize("kind", [LinearSVM, KernelSVM])
def test_awkward_data(kind, change, C):
    X, y = make_classification(80, 5, flip_y=0.2, random_state=0)
    X = AWKWARD[change](X)
    model = kind(C=C).fit(X, y)
    assert model.duality_gap_ < (1e-8 if C <= 1 else model.tol)
    assert model.loss(X, y).item() == pytest.approx(model.primal_objective_, rel=1e-6)


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
def test_raw_measurements(kernel):
    X, y = load_breast_cancer(return_X_y=True)
    assert KernelSVM(kernel, C=100).fit(X, y).score(X, y) > 0.92


@pytest.mark.parametrize("n", [4, 60, 600])
@pytest.mark.parametrize("kernel", [None, "linear", "poly", "rbf", lambda A, B: A @ B.T])
def test_a_hard_margin_on_overlapping_classes(kernel, n):
    X, y = datasets.moons(n, seed=0)
    with pytest.raises(NotSeparableError, match=r"not separable.*finite C"):
        make(kernel, np.inf).fit(np.r_[X, X[:1]], np.r_[y, 1 - y[0]])


@pytest.mark.parametrize("kind", LINEAR)
def test_a_thin_hard_margin(kind):
    X, y = [[-1, 0], [0, 5], [0, -5], [1e-7, 1], [1, 0]], [0, 0, 0, 1, 1]
    model = kind(C=np.inf).fit(X, y)
    assert model.margin_ == pytest.approx(1e-7, rel=1e-6)
    assert model.loss(X, [1, 0, 0, 1, 1]).item() == np.inf


@pytest.mark.parametrize("kernel", [None, "rbf"])
@pytest.mark.parametrize("n", [700, 2500])
def test_tol_tightens_the_gap(kernel, n):
    X, y = make_classification(n, 6, random_state=0)
    loose, tight = (make(kernel, 1, tol=tol).fit(X, y) for tol in (1e-4, 1e-11))
    assert_kkt(tight, X, y, 1, tolerance=1e-6)
    best = tight.loss(X, y).item()
    assert loose.dual_objective_ <= best * (1 + 1e-11)
    assert loose.loss(X, y).item() <= best * (1 + 1e-4)


@pytest.mark.parametrize("model", [LinearSVM(), LinearSVM(solver="sgd"), KernelSVM()], ids=repr)
def test_ending_short_warns(model):
    with pytest.warns(ConvergenceWarning, match="duality gap"):
        model.set_params(max_iter=2).fit(*datasets.moons(100, seed=0))
    assert not model.converged_
    assert model.n_iter_ == 2


def test_subgradient_descent_reaches_the_same_optimum():
    X, y = datasets.moons(100, noise=0.3, seed=0)
    slow, fast = (LinearSVM(solver=solver).fit(X + 100, y) for solver in ("sgd", "newton"))
    assert slow.dual_objective_ <= fast.primal_objective_ <= slow.primal_objective_
    assert slow.primal_objective_ == pytest.approx(fast.primal_objective_, rel=1e-4)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_several_classes_are_laid_out_as_in_svc(kernel):
    X, y = datasets.blobs(120, noise=2.5, seed=0, centers=5)
    X, y = X[np.argsort(y)], np.sort(y)
    ours, svc = KernelSVM(kernel).fit(X, y), SVC(kernel=kernel, tol=1e-10).fit(X, y)
    for name in ["support_", "n_support_", "dual_coef_", "intercept_"]:
        assert_allclose(getattr(ours, name), getattr(svc, name), atol=2e-3, err_msg=name)
    assert ours.loss(X, y).item() == pytest.approx(ours.dual_objective_.sum())


def test_each_class_against_the_rest():
    X, y = load_iris(return_X_y=True)
    model = LinearSVM().fit(X, y)
    for k in range(3):
        assert_allclose(model.coef_[k], LinearSVM().fit(X, y == k).coef_[0], atol=1e-8)
    with pytest.raises(NotSeparableError, match="class 1 against the rest"):
        LinearSVM(C=np.inf).fit(X, y)


def test_the_cache_bounds_memory_and_changes_nothing():
    X, y = make_classification(3000, 8, flip_y=0.2, random_state=0)
    expected = KernelSVM().fit(X, y).primal_objective_
    tracemalloc.start()
    model = KernelSVM(cache_size=1).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 3000**2 / 3
    assert model.primal_objective_ == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("rough", [0.1, 1.5])
def test_screening_leaves_out_nothing_that_matters(monkeypatch, rough):
    X, y = make_classification(2100, 6, random_state=0)
    monkeypatch.setattr(machines, "ROUGH", rough)
    model = KernelSVM(tol=1e-11).fit(X, y)
    assert_kkt(model, X, y, 1, tolerance=1e-7)
    assert model.loss(X, y).item() == pytest.approx(model.primal_objective_, rel=1e-10)


@pytest.mark.parametrize(("width", "C"), [(10, 1e3), (4, 1e5), (2, 1e8)])
def test_a_large_c_takes_few_pair_steps(width, C):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, width))
    y = X[:, 0] + 0.5 * rng.normal(size=600) > 0
    model = KernelSVM(C=C).fit(X, y)
    assert model.n_iter_ < 20_000
    assert model.loss(X, y).item() == pytest.approx(model.dual_objective_, rel=1e-4)


@pytest.mark.parametrize("C", [10, 1e3, 1e5])
def test_a_singular_gram_matrix_gives_the_linear_svm(C):
    X, y = make_classification(300, 5, flip_y=0.2, random_state=0)
    model, linear = KernelSVM("precomputed", C).fit(X @ X.T, y), LinearSVM(C).fit(X, y)
    assert model.decision_function(X @ X.T) == pytest.approx(
        linear.decision_function(X), abs=1e-6
    )
    assert abs(model.dual_coef_.sum()) < 1e-12 * C


def test_wide_data_reaches_the_same_optimum_with_a_fine_tolerance():
    X, y = make_classification(700, 120, flip_y=0.2, random_state=0)
    model, kernel = LinearSVM(tol=1e-10).fit(X, y), KernelSVM("precomputed", tol=1e-10)
    assert model.converged_
    assert model.alpha_ == pytest.approx(kernel.fit(X @ X.T, y).alpha_, abs=1e-6)


def test_a_point_that_is_not_needed_keeps_no_trace_of_alpha():
    X = np.c_[[1, 0, -0.5, -2, 2, 1, 1]]
    alpha = make("poly", 0.1).fit(X, [0, 1, 1, 1, 1, 1, 1]).alpha_
    assert not ((alpha > 0) & (alpha < 1e-8)).any()


@pytest.mark.parametrize("seed", range(5))
def test_the_reported_objective_is_that_of_the_reported_alpha(seed):
    X, y = make_classification(80, 5, flip_y=0.2, random_state=seed)
    model = KernelSVM(C=1e8).fit(np.sign(X), y)
    assert model.loss(np.sign(X), y).item() == pytest.approx(model.primal_objective_, rel=1e-6)
    assert abs(model.dual_coef_.sum()) < 1e-5


def test_an_outlier_keeps_its_tiny_alpha():
    X, y = make_classification(20, 50, random_state=0)
    X[0] *= 1e5
    model = KernelSVM("poly", C=np.inf, gamma=0.02, coef0=1).fit(X, y)
    assert model.score(X, y) == 1


@each_kernel
def test_with_no_free_support_vector_the_bias_is_the_middle(kernel):
    model = make(kernel, 1e-3).fit([[-1], [-1], [1]], [0, 0, 1], [0.1, 0.2, 0.3])
    assert model.decision_function([[0]])[0] == pytest.approx(0, abs=1e-12)
    assert model.on_margin_.tolist() == []


def test_a_lone_example_stays_exactly_on_its_bound():
    X = np.array([[0, -1], [0, -4], [3, -4], [1, 4], [-1, -4], [0, -1], [-4, -1], [5, -4]]) / 4
    y = np.arange(8) == 1
    model = LinearSVM(C=0.01).fit(X, y)
    assert model.alpha_[1] == 0.01
    assert_kkt(model, X, y, 0.01)


def test_the_loss_of_examples_from_one_class():
    X, y = load_iris(return_X_y=True)
    model = KernelSVM().fit(X, y)
    expected = np.sum(2 / model.margin_**2) + model.slack_[:, :50].sum()
    assert model.loss(X[:50], y[:50]).item() == pytest.approx(expected)


def test_the_loss_is_a_graph():
    X, y = datasets.moons(30, seed=0)
    model = KernelSVM(gamma=1).fit(X, y)
    new, labels = datasets.moons(20, noise=0.4, seed=1)
    loss = model.loss(new, labels)
    loss.backward()
    signs = 2 * labels - 1
    pull = signs * (signs * model.decision_function(new) < 1)
    support, beta = model.support_vectors_, model.dual_coef_[0]
    expected = rbf_kernel(support, gamma=1) @ beta - pull @ rbf_kernel(new, support, gamma=1)
    assert_allclose(loss.find("beta").grad, expected)
    assert loss.find("b").grad == -pull.sum()


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (lambda A, B: A @ B.T[:, 0], "Gram matrix"),
        (lambda A, B: A @ (B + 1).T, "symmetric"),
        (lambda A, B: A @ B.T * np.nan, "NaN"),
        ("precomputed", "square"),
    ],
)
def test_a_bad_kernel_is_named(kernel, message):
    with pytest.raises(ValueError, match=message):
        KernelSVM(kernel).fit(LINE, [0, 0, 1, 1])


def test_an_indefinite_kernel_still_ends():
    X, y = datasets.moons(100, seed=0)
    assert KernelSVM(lambda A, B: np.tanh(0.2 * A @ B.T - 1)).fit(X, y).score(X, y) > 0.7


def test_a_map_too_large_to_build_is_refused():
    with pytest.raises(ValueError, match="too many"):
        polynomial_features(np.ones((10, 784)), degree=4)


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
@pytest.mark.parametrize("centers", [2, 5])
def test_the_plain_loop_agrees_with_the_fast_solvers(kernel, centers):
    X, y = datasets.blobs(30, noise=2.5, seed=0, centers=centers)
    plain, fast = (make(kernel, 1, solver=s, tol=1e-7).fit(X / 4, y) for s in ("smo", "auto"))
    assert_allclose(plain.dual_objective_, fast.dual_objective_, rtol=1e-6)
    assert_allclose(plain.decision_function(X / 4), fast.decision_function(X / 4), atol=1e-2)


@pytest.mark.parametrize("width", [1, 2, 3])
@pytest.mark.parametrize(
    "k",
    [
        lambda x, z: (1 + x @ z) ** 2,
        lambda x, z: (1 + np.dot(x, z.T)) ** 2,
        lambda x, z: np.exp(-np.sum((x - z) ** 2)),
        lambda x, z: x @ z.T / np.linalg.norm(x) / np.linalg.norm(z),  # runs on matrices too
        lambda x, z: sum(min(a, b) for a, b in zip(x, z, strict=True)),
    ],
)
def test_a_kernel_of_two_vectors(k, width):
    X, y = np.random.default_rng(0).uniform(1, 2, (9, width)), np.arange(9) % 2
    K = np.array([[k(x, z) for z in X] for x in X])
    expected = KernelSVM("precomputed").fit(K, y).decision_function(K)
    assert_allclose(KernelSVM(k).fit(X, y).decision_function(X), expected, atol=1e-8)


def test_a_kernel_of_two_vectors_is_refused_on_large_data():
    with pytest.raises(ValueError, match=r"too slow.*A @ B\.T"):
        KernelSVM(lambda x, z: x @ z).fit(np.ones((4000, 2)), np.arange(4000) % 2)
