"""The course's SVM and kernel exercises, to the last digit."""

from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tinygrad_edu.models import KernelSVM, LinearSVM, NotSeparableError, polynomial_features

pytestmark = pytest.mark.filterwarnings("error")


def numbers(value):
    return np.vectorize(lambda v: float(Fraction(v)))(np.array(value, dtype=object))


def phi(X):
    X = np.asarray(X, dtype=float)
    return np.column_stack([X[:, 0] ** 2, X[:, 0] * X[:, 1]])


GRAMS = {
    "x.z": lambda A, B: A @ B.T,
    "(1 + x.z)^2": lambda A, B: (1 + A @ B.T) ** 2,
    "phi(x).phi(z)": lambda A, B: phi(A) @ phi(B).T,
}
MAPS = {
    "x.z": lambda X: X,
    "(1 + x.z)^2": lambda X: polynomial_features(X, 2, 1, 1),
    "phi(x).phi(z)": phi,
}
CASES = [
    "svm-hard-margin",
    "svm-soft-margin",
    "svm-xor-kernel",
    "svm-five-points",
    "svm-feature-map",
]


def fitted(given, way):
    """The model, and the function that turns points into its input."""
    X, kernel = numbers(given["X"]), given["kernel"]
    C = np.inf if given["C"] is None else float(Fraction(given["C"]))
    named = KernelSVM("poly", C, gamma=1, degree=2, coef0=1), lambda Z: Z
    model, prepare = {
        "explicit": (LinearSVM(C), MAPS[kernel]),
        "callable": (KernelSVM(GRAMS[kernel], C), lambda Z: Z),
        "precomputed": (KernelSVM("precomputed", C), lambda Z: GRAMS[kernel](Z, X)),
        "named": named if "^2" in kernel else (KernelSVM("linear", C), MAPS[kernel]),
    }[way]
    return model.fit(prepare(X), given["d"]), prepare


@pytest.mark.parametrize("way", ["explicit", "callable", "precomputed", "named"])
@pytest.mark.parametrize("name", CASES)
def test_exercise(worked, name, way):
    given, expected = worked[name]["given"], worked[name]["expected"]
    model, prepare = fitted(given, way)
    X, d = prepare(numbers(given["X"])), np.array(given["d"])
    found = {
        "b": model.intercept_[0],
        "f": model.decision_function(X),
        "slack": model.slack_,
        "margin_width": model.margin_,
        "w_norm_squared": 4 / model.margin_**2,
        "primal": model.loss(X, d).item(),
        "dual": model.dual_objective_,
    }
    if hasattr(model, "coef_"):
        found["w"] = model.coef_[0]
    for key in found.keys() & expected.keys():
        assert_allclose(found[key], numbers(expected[key]), atol=1e-9, rtol=0, err_msg=key)
    assert model.on_margin_.tolist() == expected["on_margin"]
    assert model.duality_gap_ < 1e-10
    assert_allclose(model.dual_coef_[0], (model.alpha_ * d)[model.support_])
    assert np.array_equal(model.support_vectors_, X[model.support_])
    if expected["alpha_unique"]:
        assert_allclose(model.alpha_, numbers(expected["alpha"]), atol=1e-9, rtol=0)
        assert model.support_.tolist() == expected["support"]
    else:
        low, high = numbers(expected["alpha_range"]).T
        assert ((low - 1e-9 <= model.alpha_) & (model.alpha_ <= high + 1e-9)).all()
        assert model.alpha_ @ d == pytest.approx(0, abs=1e-9)
        assert 7 not in model.support_
    if "at_bound" in expected:
        assert np.flatnonzero(model.alpha_ == model.C).tolist() == expected["at_bound"]
    if "formula" in expected:
        Z = np.random.default_rng(0).normal(size=(20, len(given["X"][0])))
        formula = eval(expected["formula"], {"x": Z[:, 0], "x1": Z[:, 0], "x2": Z[:, -1]})
        assert_allclose(model.decision_function(prepare(Z)), formula, atol=1e-8)
    if "roots" in expected:
        assert_allclose(
            model.decision_function(prepare(np.c_[expected["roots"]])), 0, atol=1e-8
        )


def test_every_exercise_is_covered(worked):
    assert sorted(CASES) == sorted(name for name in worked if name.startswith("svm-"))


def test_the_feature_map_is_needed(worked):
    given = worked["svm-feature-map"]["given"]
    with pytest.raises(NotSeparableError, match="finite C"):
        LinearSVM(C=np.inf).fit(given["X"], given["d"])


@pytest.mark.parametrize(
    ("name", "coef0"), [("kernel-quadratic", 0), ("kernel-quadratic-offset", 1)]
)
def test_quadratic_maps(worked, name, coef0):
    given, expected = worked[name]["given"], worked[name]["expected"]
    x, z = polynomial_features([given["x"], given["z"]], degree=2, gamma=1, coef0=coef0)
    order = [*range(len(x) - 2), -1, -2]  # the exercise lists x₂² before x₁x₂
    assert_allclose(x[order], expected["phi_x"], atol=1e-9)
    assert_allclose(z[order], expected["phi_z"], atol=1e-9)
    assert x @ z == pytest.approx(expected["k"], abs=1e-12)


def test_a_sum_of_kernels_joins_their_maps(worked):
    case = worked["kernel-one-dimensional"]
    X = np.array([case["given"]["x"], case["given"]["z"]])
    x, z = np.hstack([polynomial_features(X, degree) for degree in (1, 2)])
    assert [x.tolist(), z.tolist()] == [case["expected"]["phi_x"], case["expected"]["phi_z"]]
    assert x @ z == case["expected"]["k"]
    model = KernelSVM(lambda A, B: A @ B.T * (1 + A @ B.T), C=np.inf).fit(X, [0, 1])
    assert model.margin_ == pytest.approx(np.linalg.norm(x - z))
