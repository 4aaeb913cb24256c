"""The working of the perceptron and the SVMs: every printed number is the one on paper."""

import io
import re
import sys
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tinygrad_edu import datasets, explain
from tinygrad_edu.models import KernelSVM, LinearSVM, MLPClassifier, NotFittedError, Perceptron
from tinygrad_edu.paper import show

pytestmark = pytest.mark.filterwarnings("ignore::tinygrad_edu.models.ConvergenceWarning")
AND = [[0, 0], [0, 1], [1, 0], [1, 1]], [-1, -1, -1, 1]


def exact(values):
    return [float(Fraction(value)) for value in values]


def tables(model):
    """The rows of each table, split into cells."""
    parts = [part.splitlines() for part in str(explain(model)).split("\n\n")]
    parts = [[re.split(" {2,}", line.strip()) for line in part] for part in parts]
    found = [[row for row in part if len(row) > 2] for part in parts]
    return [rows for rows in found if rows]


def columns(table):
    """A table's numbers and vectors, by the name of the column."""
    read = lambda cell: cell if re.search("[a-z]{2}", cell) else eval(cell)
    return {name: list(map(read, cells)) for name, *cells in zip(*table, strict=True)}


def lines(model, start):
    unbroken = re.sub(r"\n {4}(?! )", " ", str(explain(model)))
    return [line for line in unbroken.splitlines() if line.startswith(start)]


def value(text, **names):
    """Evaluate a printed formula."""
    python = text.replace("·", "*").replace("²", "**2").replace("^", "**").replace("α", "a")
    return eval(python.replace("[", "(").replace("]", ")"), names)


def unit(**settings):
    return Perceptron(**{"record": True, "standardize": False, "shuffle": False} | settings)


@pytest.mark.parametrize("gate", ["and", "or", "nand", "xor"])
def test_the_perceptrons_rows_are_the_worked_ones(worked, gate):
    given, expected = (worked[f"perceptron-{gate}"][part] for part in ("given", "expected"))
    epochs = len(expected["mistakes_per_epoch"])
    (table,) = tables(unit(max_iter=epochs).fit(given["X"], given["d"]))
    seen = columns(table)
    assert len(table) == 1 + 4 * epochs
    rows = zip(*(seen[name] for name in ("ε", "epoch", "point", "new w", "new b")), strict=True)
    assert [[e - 1, i - 1, *w, b] for error, e, i, w, b in rows if error] == expected["updates"]


def test_each_row_follows_from_the_one_before():
    rng = np.random.default_rng(0)
    X, weights = rng.integers(-5, 5, (9, 2)) / 10, rng.integers(0, 3, 9)
    model = unit(lr=0.1, shuffle=True, max_iter=6)
    model.fit(X, np.arange(9) % 3, weights, coef_init=[[0.3, -0.1]] * 3)
    assert len(tables(model)) == 3
    for table in tables(model):
        w, b = np.array([0.3, -0.1]), 0
        for _, i, x, d, f, y, error, dw, db, new_w, new_b in zip(
            *columns(table).values(), strict=True
        ):
            assert list(x) == X[i - 1].tolist()
            assert (y, error) == (1 if f >= 0 else -1, d - y)
            assert_allclose([*dw, db], 0.1 * weights[i - 1] * error * np.append(x, 1))
            assert_allclose([f, *new_w, new_b], [w @ x + b, *(w + dw), b + db], atol=1e-12)
            w, b = np.array(new_w), new_b


def test_numbers_are_exact_where_that_is_short():
    shown = show([0.1 + 0.2, 22 / 3, 2**0.5, 1.00000002, 12345.678, -0.0])
    assert shown == "(0.3, 22/3, 1.414, 1.000, 12346, 0)"


def test_a_long_run_shows_both_ends():
    (table,) = tables(unit(max_iter=500).fit(*datasets.xor()))
    assert len(table) == 122 and "1,880 more steps" in table[101] and table[-1][0] == "500"


def phi(X):
    return np.array(X)[:, :1] * X


@pytest.mark.parametrize(
    "name", ["hard-margin", "soft-margin", "xor-kernel", "five-points", "feature-map"]
)
@pytest.mark.parametrize("way", ["named", "function", "precomputed"])
def test_an_svms_numbers_are_the_worked_ones(worked, name, way):
    given, expected = (worked[f"svm-{name}"][part] for part in ("given", "expected"))
    C, y = exact([given["C"]])[0] if given["C"] else np.inf, np.array(given["d"])
    X = phi(given["X"]) if "phi" in given else np.array(given["X"])
    squared = "^2" in given["kernel"]
    k = lambda x, z: (1 + x @ z) ** 2 if squared else x @ z
    K = np.array([[k(x, z) for z in X] for x in X])
    named = KernelSVM("poly", C, 1, 2, 1) if squared else LinearSVM(C)
    model = {"named": named, "function": KernelSVM(k, C), "precomputed": KernelSVM(way, C)}[way]
    model.fit(K if way == "precomputed" else X, y)

    gram, points = map(columns, tables(model))
    assert list(gram.values())[1:] == K.tolist()
    assert_allclose(points["f(x)"], exact(expected["f"]))
    assert_allclose(points["margin"], y * exact(expected["f"]))
    assert_allclose(points["slack"], exact(expected.get("slack", [0] * len(y))))
    if expected["alpha_unique"]:
        assert_allclose(points["α"], exact(expected["alpha"]))
    having = lambda words: [i for i, role in enumerate(points["role"]) if words in role]
    assert having("on the margin") == expected["on_margin"]
    assert having("α = C") == expected.get("at_bound", [])
    assert having("support vector") == model.support_.tolist()

    a = np.random.default_rng(0).normal(size=len(y))
    dual, optimum = (line.split(" = ")[1] for line in lines(model, ("Q(α)", "3. ")))
    names = {f"a{i}": alpha for i, alpha in enumerate(a, 1)}
    assert value(dual, **names) == pytest.approx(a.sum() - (a * y) @ K @ (a * y) / 2)
    assert value(lines(model, "subject")[0][11:].split(" = ")[0], **names) == pytest.approx(
        a @ y
    )
    assert optimum in (expected["dual"], str(exact([expected["dual"]])[0]))
    calculation, b = map(value, lines(model, "b = ")[0].split(" = ")[2:])
    assert_allclose([calculation, b], exact([expected["b"]] * 2), atol=1e-12)
    assert lines(model, "The width")[0].endswith(f"{expected['margin_width']:.4g}.")
    if way == "named":
        z = a[: X.shape[1]]
        f = value(lines(model, "f(x)")[-1][7:], x1=z[0], x2=z[-1])
        assert f == pytest.approx(model.decision_function([z])[0])


def test_without_a_free_support_vector_b_has_an_interval():
    text = " ".join(str(explain(LinearSVM(C=0.1).fit([[0], [2]], [0, 1]))).split())
    assert "Any b from -1 to 0.6 gives the same loss." in text
    assert "2/‖w‖ = inf" in str(explain(LinearSVM().fit(*datasets.xor())))


@pytest.mark.parametrize("model", [LinearSVM(), KernelSVM()], ids=repr)
def test_several_classes_and_large_problems(model):
    model.fit(*datasets.blobs(9, seed=0, centers=3))
    assert len(tables(model)) == 3 * 2
    model.fit(*datasets.blobs(300, noise=1.5, seed=0, centers=3))
    text = str(explain(model))
    assert len(text.splitlines()) < 15 and f"Support vectors: {len(model.support_)}." in text
    assert_allclose(exact(re.findall(r"b = (.*?),", text)), model.intercept_, 1e-3)


def test_sums_that_would_lose_their_digits_are_not_shown():
    model = KernelSVM("poly", C=100, degree=2).fit(
        2000 + np.c_[[1, 2, 4, 5, 6]], [1, 1, 0, 0, 1]
    )
    assert "standardise X" in str(explain(model)) and not tables(model)


def test_it_is_saved_and_labels_stay_text(tmp_path):
    model = KernelSVM().fit(AND[0], ["<b>", "<b>", "<b>", "a"])
    for name in ("w.html", "w.txt"):
        sheet = explain(model, tmp_path / name)
    assert (tmp_path / "w.txt").read_text("utf-8").strip() == str(sheet)
    page = (tmp_path / "w.html").read_text("utf-8")
    assert page == sheet.html()
    assert sheet._repr_html_() in page and "&lt;b&gt;" in page and "<b>" not in page


def test_it_prints_without_greek_letters(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "cp1252"))
    for model in (unit(), KernelSVM("poly"), KernelSVM()):
        text = str(explain(model.fit(*AND)))
        print(text)
        assert "?" not in text


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: Perceptron().fit(*AND), ValueError, "record=True, standardize=False"),
        (lambda: Perceptron(record=True).fit(*AND), ValueError, "standardize=False"),
        (LinearSVM, NotFittedError, "not fitted"),
        (MLPClassifier, TypeError, r"te.explain\(loss\)"),
    ],
)
def test_what_has_no_working_is_told_why(make, error, message):
    with pytest.raises(error, match=message):
        explain(make())


def test_a_result_that_is_not_the_last_row_says_why():
    X, y = datasets.xor()
    assert "pocket=False keeps the last" in str(explain(unit(max_iter=2).fit(X, y)))
    online = unit().partial_fit([[0, 0]], [-1], classes=[-1, 1])
    assert "pocket" not in str(explain(online)) and lines(online, "Result after 1 update:")


@pytest.mark.parametrize("copies", [1, 20])
def test_each_machine_names_its_classes(copies):
    X, y = [[0], [1], [3]] * copies, list("abc") * copies
    assert "lass 'a' against 'c'" in str(explain(KernelSVM().fit(X, y)))
    assert "lass 'a' against the rest" in str(explain(LinearSVM().fit(X, y)))
    assert "lass 'b' against 'a'" in str(explain(LinearSVM().fit(X, list("abb") * copies)))


def test_a_model_that_changed_after_fit_has_no_working():
    linear, poly = LinearSVM().fit(*AND), KernelSVM("poly", coef0=1).fit(*AND)
    linear.coef_ = linear.coef_ + 1
    for model in (linear, poly.set_params(degree=2)):
        with pytest.raises(ValueError, match="fit the model again"):
            explain(model)


def test_a_weight_of_zero_shows_no_rounding_error():
    model = LinearSVM(C=np.inf).fit([[0, 3], [0, -3], [1, 3]], [1, 0, 1])
    assert lines(model, "f(x)")[-1] == "f(x) = 1/3·x2"
    assert lines(model, "b = ") == ["b = y1 - w·(point 1) = 1 - [1/3·(3)] = 0"]
