"""scikit-learn's conventions, and data as users bring it."""

import enum
import pickle
import subprocess
import sys
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import exceptions
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

import tinygrad_edu as te
from tinygrad_edu import models
from tinygrad_edu.models import KernelSVM, LinearSVM, MLPClassifier, MLPRegressor, Perceptron

X = np.array([[0.0], [1], [3], [4]])
y = [0, 0, 1, 1]
CLASSIFIERS = [Perceptron(), LinearSVM(), KernelSVM(), MLPClassifier(random_state=0)]

# The checks that are expected to fail, and why.
EXCEPTIONS = {
    Perceptron: {
        "check_sample_weight_equivalence_on_dense_data": (
            "One update of double size is not two visits: the second may be no mistake."
        )
    },
}


@pytest.fixture(params=CLASSIFIERS, ids=repr)
def classifier(request):
    return clone(request.param)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "model",
    [
        Perceptron(max_iter=10),
        LinearSVM(),
        KernelSVM(),
        KernelSVM("linear"),
        KernelSVM("precomputed"),
        MLPClassifier(20, max_iter=40, lr=0.03),
        MLPRegressor(20, max_iter=40, lr=0.03),
    ],
    ids=repr,
)
def test_estimator_checks(model):
    results = estimator_checks.check_estimator(
        model, expected_failed_checks=EXCEPTIONS.get(type(model)), on_fail=None
    )
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}
    estimator_checks.check_dataframe_column_names_consistency(type(model).__name__, model)


def test_numpy_alone_is_enough():
    script = """if True:
        import sys
        from tinygrad_edu import models
        for name in ["Perceptron", "LinearSVM", "KernelSVM", "MLPClassifier", "MLPRegressor"]:
            getattr(models, name)().fit([[0], [1]], [0, 1]).predict([[2]])
        assert not {"sklearn", "scipy", "numba", "pandas"} & set(sys.modules)
    """
    subprocess.run([sys.executable, "-c", script], check=True)


def test_pipeline_grid_search_and_pickle():
    X, y = te.datasets.moons(90, seed=0)
    grid = {"kernelsvm__C": [0.001, 10]}
    search = GridSearchCV(make_pipeline(StandardScaler(), KernelSVM()), grid, cv=3).fit(X, y)
    assert search.best_params_ == {"kernelsvm__C": 10}
    assert pickle.loads(pickle.dumps(search)).score(X, y) > 0.95
    by_gram = cross_val_score(KernelSVM("precomputed"), X @ X.T, y)
    assert_allclose(by_gram, cross_val_score(LinearSVM(), X, y))


def test_not_fitted(classifier):
    with pytest.raises(exceptions.NotFittedError, match="call fit") as caught:
        classifier.predict(X)
    assert isinstance(pickle.loads(pickle.dumps(caught.value)), models.NotFittedError)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("offset", [0, 1000, 1e9])
def test_the_origin_does_not_matter(classifier, offset):
    assert classifier.fit(X + offset, y).score(X + offset, y) == 1


def test_a_single_class_is_refused(classifier):
    with pytest.raises(ValueError, match="only one class"):
        classifier.fit(X, [7, 7, 7, 7])


class Fruit(enum.Enum):
    APPLE, PEAR = 1, 2


@pytest.mark.parametrize(
    "pair", [("no", "yes"), (False, True), (0.5, 1.5), ("a", 1), tuple(Fruit), (b"a", b"b")]
)
def test_labels_of_any_type(classifier, pair):
    labels = [pair[code] for code in y]
    assert classifier.fit(X, labels).predict(X).tolist() == labels
    assert classifier.score(X, labels) == 1
    assert np.isfinite(classifier.loss(X, labels).item())


def test_containers_agree(classifier):
    expected = classifier.fit(X, y).decision_function(X)
    frame = pd.DataFrame(X, index=[3, 2, 1, 0])
    exact = [[Fraction(x)] for (x,) in X]
    for data in [
        X.tolist(),
        X.astype(np.uint8),
        exact,
        frame,
        frame.astype("Int64"),
        te.Tensor(X),
    ]:
        classifier.fit(data, pd.Series(y, dtype="category"))
        assert_allclose(classifier.decision_function(data), expected)


def test_fit_works_under_no_grad(classifier):
    with te.no_grad():
        assert classifier.fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("names", [["a", "b"], [0, 1], ["a", 1]])
def test_other_columns_are_never_misread(classifier, names):
    frame = pd.DataFrame(np.c_[X, -X], columns=names)
    classifier.fit(frame, y)
    with pytest.raises(ValueError, match="same order"):
        classifier.predict(frame[names[::-1]])
    with pytest.raises(ValueError, match="unseen at fit time:\n- c"):
        classifier.predict(frame.rename(columns={names[0]: "c"}))
    assert not hasattr(classifier.fit(X, y), "feature_names_in_")


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ([[0, 1], [2, np.nan]], [0, 1], "NaN in row 1, column 1"),
        (pd.DataFrame({"age": [1, np.inf]}), [0, 1], "infinity in row 1, column 'age'"),
        (pd.DataFrame({"a": [1, 2], "b": ["3", "n/a"]}), [0, 1], "'b' holds 'n/a' in row 1"),
        (pd.DataFrame({"a": [1, 2], "b": [1, pd.NA]}), [0, 1], "'b'.*row 1.*missing"),
        (pd.DataFrame({"a": [1, 2], "b": pd.Timestamp(0)}), [0, 1], "'b'.*row 0"),
        ([[1, 2], [3, "x"]], [0, 1], "1 holds 'x' in row 1"),
        (np.ma.masked_equal([[1], [9]], 9), [0, 1], "row 1.*missing"),
        ([[1, 2], [3]], [0, 1], "row 1 has 1 values"),
        ([[1], [1e200]], [0, 1], "too large"),
        ([], [], "no rows"),
        ([1, 2], [0, 1], "Reshape your data"),
        (sparse.eye(2), [0, 1], "sparse.*toarray"),
        (X, [7, 7, 7, 7], r"only one class, \[7\]"),
        (X, [0, 1], "4 rows, but y has shape"),
        (X, ["a", "b", np.nan, "a"], "missing label.*row 2"),
        (X, np.eye(4), "one-hot"),
        (X, [0.1, 0.2, 0.3, 0.4], "continuous"),
    ],
)
def test_bad_data_is_named_and_costs_nothing(X, y, message):
    model = LinearSVM().fit([[0], [4]], ["left", "right"])
    with pytest.raises((ValueError, TypeError), match=message):
        model.fit(X, y)
    assert model.predict([[1]]) == "left"


@pytest.mark.parametrize(
    "model",
    [
        Perceptron(lr=0),
        Perceptron(max_iter=2.5),
        LinearSVM(C=-1),
        LinearSVM(C=np.nan),
        LinearSVM(solver="lbfgs"),
        LinearSVM(class_weight={"0": 2}),
        KernelSVM(kernel="gaussian"),
        KernelSVM(gamma="big"),
        KernelSVM(degree=1.5),
        KernelSVM(coef0=None),
        MLPClassifier(alpha=-1),
        MLPClassifier(momentum=9),
        MLPRegressor(hidden_layer_sizes=(4, 0)),
        MLPRegressor(hidden_layer_sizes=(4, True)),
        MLPRegressor(activation=10),
        MLPRegressor(activation=True),
        MLPRegressor(early_stopping=10),
        MLPRegressor(standardize="no"),
        MLPRegressor(batch_size="all"),
        MLPClassifier(random_state=True),
        Perceptron(lr=True),
        Perceptron(shuffle="False"),
        LinearSVM(C=True),
        LinearSVM(max_iter=-2),
        KernelSVM(kernel=1.0),
    ],
    ids=repr,
)
def test_a_bad_parameter_is_named(model):
    with pytest.raises((ValueError, TypeError), match=repr(model).split("(")[1].split("=")[0]):
        model.fit(X, y)


def test_a_class_without_weight_is_not_learned(classifier):
    classifier.fit(np.r_[X, [[1e9]]], [*y, -5], sample_weight=[1, 1, 1, 1, 0])
    assert classifier.classes_.tolist() == [0, 1]
    assert classifier.score(X, y) == 1


def test_balanced_class_weights_are_sample_weights(classifier):
    X, y = [[0], [1], [2], [4]], [0, 0, 0, 1]
    if isinstance(classifier, KernelSVM):
        classifier.set_params(gamma=1)
    expected = classifier.fit(X, y, [2 / 3, 2 / 3, 2 / 3, 2]).decision_function(X)
    classifier.set_params(class_weight="balanced")
    assert_allclose(classifier.fit(X, y).decision_function(X), expected)


def test_whole_numbers_that_seldom_repeat_may_be_quantities():
    X = np.arange(44.0)[:, None]
    with pytest.warns(UserWarning, match=r"22 different values in 44 rows.*MLPRegressor"):
        KernelSVM().fit(X, 1000 * (X[:, 0] // 2))


@pytest.mark.parametrize(
    ("at_fit", "later"), [([0, 1], [-1, 1]), ([-1, 1], [0, 1]), ([0, 1, 2], [1, 2, 3])]
)
def test_score_refuses_another_coding_of_the_classes(at_fit, later):
    X = np.eye(len(at_fit))
    with pytest.raises(ValueError, match="as they were at fit"):
        LinearSVM().fit(X, at_fit).score(X, later)


def test_a_class_that_fit_never_saw_counts_as_a_mistake():
    model = LinearSVM().fit(np.eye(3), [0, 1, 2])
    assert model.score(np.eye(3), [0, 1, 9]) == pytest.approx(2 / 3)


def test_a_column_of_dates_is_named():
    X = pd.DataFrame({"size": [1, 2], "day": pd.to_datetime(["2020-01-01", "2020-01-02"])})
    with pytest.raises(TypeError, match=r"only numbers.*'day'"):
        LinearSVM().fit(X, [0, 1])


def test_scikit_learns_spellings_of_the_defaults(classifier):
    expected = classifier.fit(X, y).decision_function(X)
    classifier.set_params(max_iter=-1, random_state=0)
    if isinstance(classifier, MLPClassifier):
        classifier.set_params(batch_size="auto")
    assert_allclose(classifier.fit(X, y).decision_function(X), expected)


@pytest.mark.parametrize(
    ("kind", "name", "cure"),
    [
        (Perceptron, "eta0", "called lr"),
        (MLPRegressor, "learning_rate_init", "called lr"),
        (MLPClassifier, "warm_start", "partial_fit"),
        (KernelSVM, "probability", "CalibratedClassifierCV"),
        (LinearSVM, "dual", r"Leave it out, or use one of \['C', 'solver'"),
    ],
)
def test_a_parameter_of_scikit_learns_gets_its_cure(kind, name, cure):
    with pytest.raises(TypeError, match=f"{name}.*{cure}"):
        kind(**{name: 1})
    with pytest.raises(ValueError, match=f"{name}.*{cure}"):
        kind().set_params(**{name: 1})


def test_weights_are_routed_to_partial_fit():
    with sklearn.config_context(enable_metadata_routing=True):
        unit = Perceptron().set_partial_fit_request(sample_weight=True)
        wrapped = OneVsRestClassifier(unit).partial_fit(X, y, [0, 1], sample_weight=[3] * 4)
    plain = Perceptron().partial_fit(X, y, [0, 1])
    assert_allclose(wrapped.decision_function(X), 3 * plain.decision_function(X))


def test_metadata_routing(classifier):
    weights = np.array([1, 2, 3, 4])
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(StandardScaler(), classifier).fit(X, y)
        assert pipeline.score(X, y) == 1
        assert cross_val_score(pipeline, np.r_[X, X], y + y, cv=2).tolist() == [1, 1]
        with pytest.raises(exceptions.UnsetMetadataPassedError):
            make_pipeline(classifier).fit(X, y, sample_weight=weights)
        classifier.set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
        pipeline = clone(make_pipeline(classifier)).fit(X, y, sample_weight=weights)
        assert pipeline.score(X, [1, 0, 1, 1], sample_weight=weights) == pytest.approx(0.9)
    expected = classifier.fit(X, y, weights).decision_function(X)
    assert_allclose(pipeline.decision_function(X), expected)


def test_polars_frames(classifier):
    pl = pytest.importorskip("polars")
    frame = pl.DataFrame({"size": [0, 1, 3, 4], "big": [False, False, True, True]})
    labels = ["no", "no", "yes", "yes"]
    expected = classifier.fit(np.c_[X, y], labels).decision_function(np.c_[X, y])
    for column in (pl.Series(labels), pl.Series(labels, dtype=pl.Categorical)):
        assert_allclose(classifier.fit(frame, column).decision_function(frame), expected)
        assert classifier.score(frame, column) == 1
    assert classifier.feature_names_in_.tolist() == ["size", "big"]
    with pytest.raises(ValueError, match="same order"):
        classifier.predict(frame.select("big", "size"))
    with pytest.raises(ValueError, match="'big' holds 'x' in row 0"):
        classifier.fit(frame.with_columns(big=pl.lit("x")), labels)
    with pytest.raises(ValueError, match="row 1, column 'size'"):
        classifier.fit(pl.DataFrame({"size": [0, None, 3, 4]}), labels)


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (KernelSVM("linear"), "coef_"),
        (KernelSVM(), "intercept_"),
        (KernelSVM(), "dual_coef_"),
        (MLPClassifier(2, random_state=0), "coefs_"),
        (MLPRegressor(2, random_state=0), "intercepts_"),
    ],
)
def test_a_result_that_prediction_does_not_read_cannot_be_changed(model, name):
    for fitted in (model.fit(X, y), pickle.loads(pickle.dumps(model))):
        with pytest.raises(AttributeError, match="would not change the predictions"):
            setattr(fitted, name, getattr(fitted, name))
        with pytest.raises((ValueError, TypeError), match=r"read-only|item assignment"):
            getattr(fitted, name)[0] = 0


@pytest.mark.parametrize("kind", [LinearSVM, Perceptron])
def test_weights_that_prediction_reads_can_be_changed(kind):
    model = kind().fit(X, y)
    model.coef_, model.intercept_ = np.array([[2.0]]), np.array([1.0])
    assert model.decision_function([[3]]) == 7
