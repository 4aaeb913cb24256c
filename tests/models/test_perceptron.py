import itertools
import warnings
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose

from tinygrad_edu import datasets
from tinygrad_edu.models import ConvergenceWarning, LinearSVM, NotSeparableError, Perceptron

pytestmark = pytest.mark.filterwarnings("ignore:Perceptron did not converge")


def textbook(**options):
    return Perceptron(**{"lr": 0.5, "shuffle": False, "standardize": False, **options})


def by_hand(X, d, lr, epochs):
    """The rule in exact fractions, as a table of updates."""
    w, table = [Fraction(0)] * (len(X[0]) + 1), []
    for epoch, (row, x) in itertools.product(range(epochs), enumerate(X)):
        y = 1 if sum(a * b for a, b in zip(w, [*x, 1], strict=True)) >= 0 else -1
        if y != d[row]:
            w = [a + lr * (d[row] - y) * b for a, b in zip(w, [*x, 1], strict=True)]
            table.append([epoch, row, *map(float, w)])
    return table


@pytest.mark.parametrize("gate", ["and", "or", "nand", "xor"])
def test_gates(worked, gate):
    given, expected = (
        worked[f"perceptron-{gate}"]["given"],
        worked[f"perceptron-{gate}"]["expected"],
    )
    model = textbook(record=True, pocket=False, max_iter=3 if gate == "xor" else None)
    model.fit(given["X"], given["d"], coef_init=given["w"], intercept_init=given["b"])
    assert model.updates_.tolist() == expected["updates"]
    assert model.coef_.tolist() == [expected["w"]]
    assert model.intercept_.tolist() == [expected["b"]]
    assert model.mistakes_ == expected["mistakes_per_epoch"]
    assert model.n_updates_ == expected["n_updates"]
    assert model.converged_ is expected["converged"]
    assert (model.score(given["X"], given["d"]) == 1) is expected["converged"]


def test_xor_cycles_and_warns(worked):
    case = worked["perceptron-xor"]
    with pytest.warns(ConvergenceWarning, match="may not be linearly separable") as caught:
        model = textbook(record=True).fit(case["given"]["X"], case["given"]["d"])
    assert caught[0].filename == __file__
    assert model.updates_[-8:, 2:].tolist() == 2 * case["expected"]["cycle"]["states"]


def test_mistake_bound(worked):
    given, expected = (worked["perceptron-mistake-bound"][key] for key in ("given", "expected"))
    Z = np.c_[given["X"], np.ones(4)] * np.c_[given["d"]]
    # Mirrored data have their widest margin through the origin.
    u = LinearSVM(C=np.inf).fit(np.r_[Z, -Z], [1] * 4 + [-1] * 4).coef_[0]
    assert_allclose(u, expected["u"], atol=1e-9)
    assert (Z**2).sum(axis=1).max() * (u @ u) == pytest.approx(expected["bound"])
    assert textbook().fit(given["X"], given["d"]).n_updates_ == expected["n_updates"]


def is_separable(X, d):
    try:
        return LinearSVM(C=np.inf).fit(X, d).converged_
    except NotSeparableError:
        return False


@pytest.mark.parametrize("n", [2, 3])
@pytest.mark.parametrize(
    "judge", [is_separable, lambda X, d: textbook(max_iter=40).fit(X, d).converged_]
)
def test_separable_boolean_functions(worked, n, judge):
    X = list(itertools.product([0, 1], repeat=n))
    tables = list(itertools.product([-1, 1], repeat=2**n))
    count = sum(len(set(d)) == 1 or judge(X, d) for d in tables)
    assert count == worked["separable-boolean-functions"]["expected"]["separable"][n - 2]


@settings(max_examples=40, deadline=None, database=None)
@given(st.data(), st.integers(1, 4), st.integers(2, 25))
def test_novikoff_bound(data, width, n):
    X = data.draw(arrays(float, (n, width), elements=st.floats(-3, 3), fill=st.nothing()))
    u = data.draw(arrays(float, width + 1, elements=st.floats(-1, 1), fill=st.nothing()))
    assume(u @ u > 0.01)
    distances = np.c_[X, np.ones(n)] @ u / np.linalg.norm(u)
    X, distances = X[abs(distances) > 0.1], distances[abs(distances) > 0.1]
    # A mirror image of each point makes sure that there are two classes.
    assume(len(X) and u[:-1] @ u[:-1] > 0.01)
    shift = 2 * distances[:, None] * np.linalg.norm(u) * u[:-1] / (u[:-1] @ u[:-1])
    X, distances = np.r_[X, X - shift], np.r_[distances, -distances]
    bound = (1 + (X**2).sum(axis=1).max()) / abs(distances).min() ** 2
    model = textbook(max_iter=int(bound) + 2).fit(X, distances > 0)
    assert model.converged_
    assert model.n_updates_ <= bound
    assert model.score(X, distances > 0) == 1


@pytest.mark.parametrize("seed", range(5))
def test_decimals_tie_as_they_do_by_hand(seed):
    rng = np.random.default_rng(seed)
    X, d = rng.integers(-3, 4, (150, 2)), rng.choice([-1, 1], 150).tolist()
    expected = by_hand(X.tolist(), d, Fraction(1, 10), epochs=4)
    model = textbook(lr=0.1, max_iter=4, record=True).fit(X, d)
    assert_allclose(model.updates_, expected, atol=1e-12)


@pytest.mark.parametrize("seed", range(20))
def test_converged_means_every_example_is_right(seed):
    X = np.array(list(itertools.product([0.1, 0.7], repeat=3)))
    for y in [X.sum(axis=1) > 1, X[:, 0] > X[:, 1], X.min(axis=1) > 0.5]:
        model = Perceptron(random_state=seed).fit(X, y)
        assert model.converged_
        assert model.score(X, y) == 1


def test_the_pocket_holds_the_best_weights_seen():
    X, y = datasets.moons(200, seed=0)
    X = X * [1000, 0.01] + 50
    model = Perceptron(max_iter=20, record=True).fit(X, y)
    accuracies = ((model.updates_[:, 2:] @ np.c_[X, np.ones(200)].T >= 0) == y).mean(axis=1)
    assert model.score(X, y) == accuracies.max()
    last = Perceptron(max_iter=20, pocket=False).fit(X, y)
    assert_allclose(np.c_[last.coef_, last.intercept_][0], model.updates_[-1, 2:])


def test_the_pocket_works_on_large_data():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(8000, 5))
    y = (X[:, 0] > 0) ^ (rng.random(8000) < 0.05)
    assert Perceptron(max_iter=3).fit(X, y).score(X, y) > 0.93


def test_starting_weights_are_in_the_users_units():
    X, y = [[1000], [1001], [1003], [1004]], [0, 0, 1, 1]
    model = Perceptron().fit(X, y, coef_init=[1], intercept_init=-1002)
    assert model.n_updates_ == 0
    assert_allclose([model.coef_[0, 0], model.intercept_[0]], [1, -1002])
    with pytest.raises(ValueError, match="coef_init must have shape"):
        model.fit(X, y, coef_init=[1, 2])


def test_weights_scale_updates_and_zero_skips_a_row():
    model = textbook(record=True, max_iter=1).fit([[9], [1], [2]], [0, 0, 1], [0, 3, 1])
    assert model.updates_.tolist() == [[0, 1, -3, -3], [0, 2, -1, -2]]


def test_the_gradient_of_the_loss_is_the_rule():
    X, d = datasets.logic_gate("and")
    model = textbook(max_iter=1, pocket=False).fit(X, d)
    loss = model.loss(X, d)
    loss.backward()
    errors = 2 * (d == d.max()) - 2 * (model.predict(X) == d.max())
    assert errors.any()
    assert_allclose(loss.find("w").grad, -errors @ X)
    assert loss.find("b").grad == -errors.sum()


def test_several_classes():
    X, y = datasets.blobs(90, noise=0.3, seed=0, centers=[[0, 0], [5, 0], [0, 5]])
    with warnings.catch_warnings(action="error"):
        model = Perceptron(record=True).fit(X, y)
    assert model.score(X, y) == 1
    assert sum(map(len, model.updates_)) == model.n_updates_
    assert model.loss(X, y).item() == 0


def test_it_stops_only_after_a_clean_epoch():
    X, y = [[1], [2], [3], [4], [5], [6]], [0, 0, 0, 0, 1, 1]
    assert Perceptron().fit(X, y).score(X, y) == 1


def test_starting_weights_switch_standardising_off():
    X, d = [[0, 0], [0, 1], [1, 0], [1, 1]], [-1, -1, -1, 1]
    start = {"coef_init": [0.3, -0.1], "intercept_init": 0.2}
    model = Perceptron(lr=0.1, shuffle=False, record=True).fit(X, d, **start)
    assert_allclose(model.updates_[0, 2:], [0.3, -0.1, 0], atol=1e-15)
    model.set_params(standardize=True).fit(X, d, **start)
    assert_allclose(model.updates_[0, 2:], [0.7, 0.3, -0.4])


@pytest.mark.parametrize("n", [5, 30, 300])
def test_short_and_long_runs_follow_the_same_rule(n):
    rng = np.random.default_rng(n)
    X, d = rng.integers(-3, 4, (n, 3)), [-1, 1, *rng.choice([-1, 1], n - 2).tolist()]
    model = textbook(max_iter=6, record=True).fit(X, d)
    assert model.updates_.tolist() == by_hand(X.tolist(), d, Fraction(1, 2), epochs=6)
