"""Each lesson runs as a student would run it, and must make the point that it states."""

import ast
import gzip
import io
import os
import runpy
import sys
from fractions import Fraction
from pathlib import Path
from types import SimpleNamespace

import matplotlib.pyplot as plt
import nbformat
import numpy as np
import pytest
from helpers import no_warnings
from nbclient import NotebookClient
from numpy.testing import assert_allclose

from tinygrad_edu import nn, optim

EXAMPLES = Path(__file__).parents[1] / "examples"
LESSONS = sorted(EXAMPLES.glob("[0-9][0-9]_*.py"))

plt.switch_backend("agg")
pytestmark = no_warnings


@pytest.fixture
def lesson(tmp_path, monkeypatch):
    """Run a lesson in an empty folder, and return its variables.

    Its output goes to a file in Windows' default encoding, which has no Greek letters.
    """

    def run(number, *arguments):
        script = LESSONS[number - 1]
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", [str(script), *map(str, arguments)])
        monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "cp1252"))
        with plt.rc_context(), np.printoptions():
            variables = runpy.run_path(str(script), run_name="__main__")
        assert list(tmp_path.glob(f"figures/{number:02}_*.png"))
        return SimpleNamespace(**variables)

    yield run
    plt.close("all")


def floats(values):
    """Numbers from the worked examples, where fractions are text."""
    return np.vectorize(lambda value: float(Fraction(value)))(np.array(values, object))


def falls(values):
    return bool(np.all(np.diff(list(values)) < 0))


def test_every_lesson_states_its_point_and_is_listed():
    course = (EXAMPLES.parent / "docs" / "course.md").read_text(encoding="utf-8")
    assert len(LESSONS) == 15
    for number, script in enumerate(LESSONS, 1):
        source = script.read_text(encoding="utf-8")
        assert source.startswith(f'"""Lesson {number}: ') and "\nThe point: " in source
        assert script.name in course


def test_linear_systems(lesson, worked):
    seen, vectors = lesson(1), worked["vector-sum-dot"]
    assert {"a": seen.u.tolist(), "b": seen.v.tolist()} == vectors["given"]
    assert {"sum": seen.total.tolist(), "dot": seen.inner} == vectors["expected"]
    assert [result.kind for result in seen.results] == ["unique", "infinite", "none"]
    assert len(seen.wide.null_basis) == 1


def test_perceptron(lesson, worked):
    seen = lesson(2)
    for name, (w, b) in seen.by_design.items():
        assert (seen.X @ w + b >= 0).tolist() == (seen.truth[name] > 0).tolist()
    assert list(seen.hebb.values()) == [True, True, False]
    for name, unit in seen.trained.items():
        expected = worked[f"perceptron-{name.lower()}"]["expected"]
        assert unit.converged_ == expected["converged"]
        assert unit.updates_[: expected["n_updates"]].tolist() == expected["updates"]
    assert seen.bound == pytest.approx(worked["perceptron-mistake-bound"]["expected"]["bound"])
    assert seen.unlearned == [(-1, 1, 1, -1), (1, -1, -1, 1)]
    cycle = seen.trained["XOR"].updates_[6:14, 1:]
    assert cycle[:4].tolist() == cycle[4:].tolist()


def test_backpropagation(lesson, worked):
    seen, expected = lesson(3), worked["backprop-2-2-2-sigmoid"]["expected"]
    for i, layer in enumerate(expected["layers"], 1):
        for name, key in ((f"z{i}", "delta"), (f"W{i}", "dW"), (f"b{i}", "db")):
            assert_allclose(seen.by_hand[name], layer[key], rtol=1e-10)
            assert_allclose(seen.by_engine[name], layer[key], rtol=1e-10)
    assert seen.E_after.item() == pytest.approx(expected["E_after"])
    assert Path("figures/03_walk.html").exists()


def test_difference_quotients(lesson):
    seen = lesson(4)
    one_sided, central = seen.errors.values()
    for error in (one_sided, central):
        assert min(error[0], error[-1]) > 1e4 * error.min()  # both ends are far worse
    assert seen.backward_error < 1e-15 < central.min() < one_sided.min()
    for n in seen.sizes:
        assert seen.counts["difference quotients", n] == 2 * n
        assert seen.counts["backpropagation", n] == 1
    assert max(seen.gaps) < 1e-8


def test_hidden_layers(lesson, worked):
    seen, example = lesson(5), worked["xor-threshold-net"]
    assert seen.weights == [layer["W"] for layer in example["given"]["layers"]]
    assert seen.biases == [layer["b"] for layer in example["given"]["layers"]]
    out = seen.designed(example["given"]["X"])
    for i, layer in enumerate(example["expected"]["layers"], 1):
        assert out.find(f"z{i}").tolist() == layer["z"]
        assert out.find(f"a{i}").tolist() == layer["a"]

    assert_allclose(seen.learned["lucky"](seen.X).numpy().ravel(), seen.y, atol=0.05)
    stuck = seen.learned["unlucky"]
    sgd = optim.SGD(stuck.parameters(), lr=1, momentum=0.9)
    assert nn.fit(stuck, seen.X, seen.y, nn.squared_error, sgd, epochs=2000).loss[-1] > 0.06
    assert falls(seen.misfit.values()) and min(seen.misfit.values()) < 0.005


def test_gradient_descent(lesson):
    seen = lesson(6)
    assert falls(run.loss[-1] for run in seen.runs.values())
    assert_allclose(list(seen.ends.values()), [(1 - 2 * lr) ** 7 for lr in seen.rates])
    assert abs(seen.ends[0.3]) < 0.01 and seen.ends[0.03] > 0.5 and abs(seen.ends[1.05]) > 1
    assert max(seen.distance["momentum"], seen.distance["Adam"]) < seen.distance["plain"] / 10


def test_vanishing_gradients(lesson, worked):
    seen = lesson(7)
    ordinary, *others = seen.one_neuron.values()
    assert max(others) < ordinary / 500
    assert_allclose(seen.along_chain, worked["vanishing-gradient"]["expected"]["dout_db"])
    for name in ("sigmoid", "relu, weights ÷ 4"):
        assert seen.first_layer[name] < 1e-4 * seen.first_layer["tanh"]
        assert seen.runs[name].loss[-1] > 0.68  # log 2 is a coin's loss
    assert seen.runs["relu"].loss[-1] < 0.05 and seen.runs["tanh"].loss[-1] < 0.5
    assert "vanishing" in str(seen.findings["sigmoid"]) and not seen.findings["relu"]


def test_overfitting(lesson):
    seen = lesson(8)
    small, fitting, large, *cures = seen.trials
    assert seen.on_train[small] < seen.on_train[fitting] < seen.on_train[large]
    assert seen.on_test[small] < seen.on_test[fitting] > seen.on_test[large]
    for cure in cures:
        assert seen.on_train[cure] < seen.on_train[large] - 0.03
        assert seen.on_test[cure] > seen.on_test[large] + 0.03
    assert seen.overfitted.val_loss[-1] > 2 * min(seen.overfitted.val_loss)


def test_maximum_margin(lesson, worked):
    seen, expected = lesson(9), worked["svm-hard-margin"]["expected"]
    for w in (seen.w, seen.w_from_alpha, seen.support_only.coef_[0]):
        assert_allclose(w, expected["w"])
    assert_allclose(seen.alpha, floats(expected["alpha"]), atol=1e-9)
    assert_allclose([seen.primal, seen.dual], floats(expected["primal"]))
    assert falls(svm.margin_ for svm in seen.soft.values())
    assert falls(svm.slack_.sum() for svm in seen.soft.values())


def test_kernel_trick(lesson, worked):
    seen = lesson(10)
    assert seen.phi_x @ seen.phi_z == pytest.approx(16)
    assert_allclose(seen.by_map, seen.by_kernel, atol=1e-6)

    five = worked["svm-five-points"]["expected"]
    assert_allclose(seen.five.alpha_, floats(five["alpha"]), atol=1e-8)
    assert_allclose(seen.roots, five["roots"])

    given, expected = (worked["svm-feature-map"][part] for part in ("given", "expected"))
    assert (seen.X.tolist(), seen.d.tolist()) == (given["X"], given["d"])
    assert seen.straight.score(seen.X, seen.d) < 1
    assert_allclose([seen.w1, seen.w2, seen.b], floats([*expected["w"], expected["b"]]))
    assert_allclose(seen.mapped.decision_function(expected["features"]), floats(expected["f"]))
    assert seen.mapped.margin_ == pytest.approx(expected["margin_width"])
    assert seen.X[seen.mapped.on_margin_].tolist() == expected["margin_points"]


def write_idx(path, array):
    header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
    path.write_bytes(gzip.compress(header + array.astype(np.uint8).tobytes()))


def test_shallow_to_deep_on_generated_images(lesson, tmp_path):
    """A short bar, lying or standing, anywhere: only filters carry over to a new place."""
    rng = np.random.default_rng(0)
    for split, n in (("train", 256), ("t10k", 200)):
        images, labels = rng.integers(30, size=(n, 28, 28)), rng.integers(2, size=n)
        places = rng.integers(3, 20, (n, 2))
        for image, standing, (i, j) in zip(images, labels, places, strict=True):
            (image.T if standing else image)[i, j : j + 5] = 255
        write_idx(tmp_path / f"{split}-images-idx3-ubyte.gz", images)
        write_idx(tmp_path / f"{split}-labels-idx1-ubyte.gz", labels)
    seen = lesson(11, tmp_path)
    linear, hidden, convolutional = seen.accuracy.values()
    assert convolutional >= 0.9 > max(linear, hidden)
    assert seen.size["convolutional"] < seen.size["one hidden layer"]


@pytest.mark.skipif(
    not os.environ.get("FASHION_MNIST"), reason="takes minutes; set FASHION_MNIST to the folder"
)
def test_shallow_to_deep_on_fashion_mnist(lesson):
    seen = lesson(11, Path(os.environ["FASHION_MNIST"]).resolve())
    linear, hidden, convolutional = seen.accuracy.values()
    assert linear < hidden < convolutional and convolutional >= 0.9


def test_your_own_op(lesson):
    seen = lesson(12)
    assert seen.report.passed and "wrong" in seen.complaint
    assert seen.slopes[0] < 1e-10 < 1e-2 < seen.slopes[1]
    assert abs(seen.newton[-1][0] - 2) < abs(seen.squares[0] - 2) / 2
    assert "logcosh" in Path("figures/12_graph.svg").read_text(encoding="utf-8")
    assert_allclose(np.asarray(seen.compiled_gradient), seen.w.grad)
    assert "tanh" in seen.compiled.source


def test_your_own_data(lesson):
    seen = lesson(13)
    assert seen.X.isna().any(axis=None) and isinstance(seen.y.iloc[0], str)
    *scaled, unscaled = seen.scores.mean()
    assert len(scaled) == 3 and min(scaled) > 0.95 and unscaled < 0.8
    assert np.ptp(scaled) < seen.scores.std().max()

    def read(text, **settings):
        seen.read_table.__globals__.update({"TEXT_COLUMNS": [], "TITLE_ROWS": 0} | settings)
        Path("own.csv").write_text(text, encoding="utf-8")
        X, y = seen.read_table("own.csv")
        return X.fillna(-1).to_numpy().tolist(), y.tolist()

    table, right = "a,b,cultivar\n1,2.5,A\n?,1065,B\n", ([[1, 2.5], [-1, 1065]], ["A", "B"])
    for separator in (",", ";", "\t", ", "):
        assert read("\ufeff" + table.replace(",", separator)) == right
    assert read("My wines\n" + table, TITLE_ROWS=1) == right
    assert read(table.replace("2.5", "red"), TEXT_COLUMNS=["b"])[0] == [[1, 0, 1], [-1, 1, 0]]
    for wrong, message in [
        (table.replace("1065", '"1,065"'), "'b' has '1,065' in data row 2"),
        (table.replace("B", ""), "'cultivar' is empty in data row 2"),
        (table.replace("2.5", "2,5"), "Expected 3 fields in line 2"),
        ("My wines\n" + table, "set TITLE_ROWS"),
    ]:
        with pytest.raises(SystemExit, match=message):
            read(wrong)


def test_every_training_loop_calls_zero_grad():
    for script in EXAMPLES.glob("*.py"):
        for loop in ast.walk(ast.parse(script.read_text(encoding="utf-8"))):
            source = ast.unparse(loop) if isinstance(loop, ast.For | ast.While) else ""
            assert ".step()" not in source or ".zero_grad()" in source, script.name


@pytest.mark.filterwarnings("default")  # Jupyter's own are not ours to fix
def test_the_tour_runs(tmp_path, monkeypatch):
    notebook = nbformat.read(EXAMPLES / "tour.ipynb", as_version=4)
    nbformat.validate(notebook)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert not any(cell.outputs or cell.execution_count for cell in cells)

    monkeypatch.delenv("MPLBACKEND", raising=False)
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    NotebookClient(notebook, timeout=120, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in cells for output in cell.outputs]
    shown = {kind for output in outputs for kind in output.get("data", {})}
    assert shown >= {"image/svg+xml", "text/html", "image/png"}
    assert not [output.text for output in outputs if "Warning" in output.get("text", "")]
