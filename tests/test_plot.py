"""The figures: what is drawn must be what the model, the run or the equations say."""

import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from helpers import no_warnings
from matplotlib.colors import to_hex
from matplotlib.contour import ContourSet
from mpl_toolkits.mplot3d import Axes3D
from numpy.testing import assert_allclose
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import tinygrad_edu as te
from tinygrad_edu import Tensor, datasets, nn, plot
from tinygrad_edu.models import KernelSVM, LinearSVM, MLPClassifier, Perceptron
from tinygrad_edu.plot.style import BLUE, COLOURS, ORANGE

plt.switch_backend("agg")
pytestmark = no_warnings

X, y = datasets.moons(40, noise=0.15, seed=0)
AND = [[0, 0], [0, 1], [1, 0], [1, 1]], [-1, -1, -1, 1]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def line(ax, label):
    (found,) = [each for each in ax.lines if each.get_label() == label]
    return found.get_xydata()


def contours(ax):
    """The points of each contour line, by its level."""
    sets = [c for c in ax.collections if isinstance(c, ContourSet) and not c.filled]
    return {float(c.levels[0]): c.get_paths()[0].vertices for c in sets}


def ringed(ax, label="support vector"):
    (rings,) = [c for c in ax.collections if c.get_gid() == label]
    return rings.get_offsets().tolist()


def tinted_as(ax, points):
    """The number of the class whose colour lies under each point."""
    found = np.full(len(points), -1)
    for region in ax.collections:
        if isinstance(region, ContourSet) and region.filled and region.levels[0] == 0:
            rings = region.get_paths()[0].to_polygons()
            depth = sum(plt.matplotlib.path.Path(r).contains_points(points) for r in rings)
            found[depth % 2 == 1] = COLOURS.index(to_hex(region.get_facecolor()[0]).upper())
    return found


def after_backward(model):
    nn.mse(model(X), y).backward()
    return model


def recorded():
    return Perceptron(shuffle=False, standardize=False, record=True).fit(*AND)


FIGURES = {
    "points": lambda **ax: plot.points(X, y, **ax),
    "history": lambda **ax: plot.history({"a": [3, 2, 1], "b": [3, 1, 0.01]}, **ax),
    "boundary": lambda **ax: plot.boundary(KernelSVM().fit(X, y), X, y, resolution=50, **ax),
    "gradient_flow": lambda **ax: plot.gradient_flow(after_backward(nn.MLP([2, 4, 1])), **ax),
    "network": lambda **ax: plot.network(nn.MLP([2, 3, 1], seed=0), **ax),
    "activations": lambda **ax: plot.activations(**ax),
    "descent": lambda **ax: plot.descent(np.sum, [[0, 0], [2, 1]], resolution=9, **ax),
    "perceptron": lambda **ax: plot.perceptron(recorded(), *AND, **ax),
    "lines": lambda **ax: plot.lines([[1, -1], [1, 1]], [7, 5], **ax),
    "filters": lambda **ax: plot.filters(nn.Conv2d(2, 3, 3, seed=0), **ax),
}


@pytest.mark.parametrize("name", plot.__all__)
def test_a_new_figure_cuts_nothing_off(name):
    figure = FIGURES[name]().figure
    figure.canvas.draw()
    drawn, page = figure.get_tightbbox(), figure.bbox_inches
    assert page.padded(0.01).contains(*drawn.min) and page.padded(0.01).contains(*drawn.max)


@pytest.mark.parametrize("name", plot.__all__)
def test_given_axes_are_used_and_returned(name):
    ax, settings = plt.subplots()[1], dict(plt.rcParams)
    assert FIGURES[name](ax=ax) is ax
    assert ax.has_data() and len(plt.get_fignums()) == 1
    assert dict(plt.rcParams) == settings


def test_without_matplotlib_the_extra_is_named():
    code = (
        "import sys; sys.modules['matplotlib'] = None\n"
        "from tinygrad_edu import plot; plot.activations()"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "'plot' extra" in result.stderr


def test_users_text_stays_text():
    names = [r"$\broken{$", "_hidden"]
    table, labels = pd.DataFrame(X, columns=names), np.array(names)[y]
    for ax in (
        plot.boundary(SVC().fit(table, labels), table, labels, resolution=20),
        plot.history({name: [2, 1] for name in names}),
    ):
        ax.figure.canvas.draw()  # a broken formula would raise here
        assert legend(ax)[:2] == [r"\$\broken{\$", " _hidden"]


# points and boundary


def test_points_shows_each_class_before_any_fit():
    ax = plot.points(pd.DataFrame(X, columns=["a", "b"]), np.array(["no", "yes"])[y])
    assert (legend(ax), ax.get_ylabel()) == (["no", "yes"], "b")
    assert [c.get_offsets().tolist() for c in ax.collections] == [
        X[y == k].tolist() for k in (0, 1)
    ]
    assert plot.points([3, 5], [0, 1]).collections[1].get_offsets().tolist() == [[5, 0]]


def test_twelve_classes_have_twelve_colours():
    X, y = datasets.blobs(48, noise=0.1, seed=0, centers=12)
    ax = plot.boundary(KNeighborsClassifier(1).fit(X, y), X, y, resolution=60)
    assert (tinted_as(ax, X) == y).all()


def test_boundary_takes_polars_frames():
    pl = pytest.importorskip("polars")
    table, labels = (
        pl.DataFrame({"a": X[:, 0], "b": X[:, 1]}),
        pl.Series(np.array(["n", "y"])[y]),
    )
    for model in (KernelSVM(), make_pipeline(StandardScaler(), SVC())):
        ax = plot.boundary(model.fit(table, labels), table, labels, resolution=80)
        assert (model.classes_[tinted_as(ax, X)] == model.predict(table)).all()
        assert ax.get_xlabel() == "a" and ringed(ax)


def test_boundary_leaves_every_mode_as_it_was():
    model = nn.Sequential(nn.BatchNorm(2), nn.Dropout(0.5), nn.Linear(2, 1, seed=0))
    model[0].eval()
    plot.boundary(model, X, y, resolution=10)
    assert [part.training for part in (model, *model)] == [True, False, True, True]


@pytest.mark.parametrize(
    ("model", "classes"),
    [
        (KernelSVM(), 2),
        (KernelSVM(), 4),
        (LinearSVM(), 3),
        (KNeighborsClassifier(3), 3),
        (SVC(decision_function_shape="ovo"), 3),  # three scores, but one for each pair
    ],
)
def test_regions_are_the_predictions(model, classes):
    X, y = datasets.blobs(60, noise=1.2, seed=0, centers=classes)
    labels = np.array(list("dcba"))[y]
    ax = plot.boundary(model.fit(X, labels), X, labels, resolution=120)
    points = np.random.default_rng(0).uniform(X.min(0), X.max(0), (300, 2))
    assert np.mean(model.classes_[tinted_as(ax, points)] == model.predict(points)) > 0.98
    assert legend(ax)[:classes] == sorted(set(labels))


def test_networks_and_functions_have_regions_too():
    X, y = datasets.blobs(30, seed=0, centers=3)
    model = nn.Sequential(nn.Linear(2, 3, seed=0), nn.Dropout(0.5, seed=0))
    right = model[0](X).argmax(1)
    for classifier in (model, lambda X: model[0](X).argmax(1)):
        assert (tinted_as(plot.boundary(classifier, X, np.eye(3)[y]), X) == right).all()
    assert model.training


@pytest.mark.parametrize(
    ("labels", "output", "threshold"),
    [
        ((0, 1), lambda z: 4 * z, 0),  # logits
        ((0, 1), lambda z: z, 0),  # the scores of a hinge loss
        ((0, 1), lambda z: te.sigmoid(z), 0.5),
        ((0, 1), lambda z: 0.5 + z / 2, 0.5),  # fitted to the labels by mse
        ((-1, 1), lambda z: z, 0),
        ((3, 7), lambda z: 5 + 2 * z, 5),
        (("no", "yes"), lambda z: 4 * z, 0),
        ((False, True), lambda z: z > 0, 0.5),
    ],
)
def test_a_single_output_is_divided_where_it_was_meant_to_be(labels, output, threshold):
    X, y = datasets.blobs(40, noise=0.2, seed=0, centers=[[-1, 0], [1, 0]])
    ax = plot.boundary(lambda X: output(X[:, :1]), X, np.array(labels)[y], resolution=100)
    assert list(contours(ax)) == [threshold]
    assert_allclose(contours(ax)[threshold][:, 0], 0, atol=0.02)


def test_threshold_and_limits_can_be_given():
    ax = plot.boundary(lambda X: X[:, 0], X, y, threshold=2, limits=(-3, 3), legend=False)
    assert_allclose(contours(ax)[2][:, 0], 2)
    assert ax.get_xlim() == ax.get_ylim() == (-3, 3) and ax.get_legend() is None


def test_a_model_that_always_says_the_same_has_one_region():
    ax = plot.boundary(lambda X: np.full(len(X), 3.0), X, y)
    assert (tinted_as(ax, X) == 1).all() and not contours(ax)


def test_an_svm_shows_its_margins_and_support_vectors(worked):
    given, expected = (worked["svm-hard-margin"][part] for part in ("given", "expected"))
    ax = plot.boundary(LinearSVM(C=np.inf).fit(given["X"], given["d"]), given["X"], given["d"])
    assert sorted(contours(ax)) == [-1, 0, 1]
    for level, points in contours(ax).items():
        assert_allclose(points @ expected["w"] + expected["b"], level, atol=1e-9)
    assert ringed(ax) == [given["X"][i] for i in expected["support"]]
    (band,) = [c for c in ax.collections if list(getattr(c, "levels", ())) == [-1, 1]]
    inside = band.get_paths()[0].contains_points([[0.5, 0.1], [1, 1], [-0.5, -0.5]])
    assert inside.tolist() == [True, False, False]


def test_support_vectors_are_found_in_a_pipeline_and_in_shuffled_data():
    table = pd.DataFrame(100 * X, columns=["length", "width"])
    pipeline = make_pipeline(StandardScaler(), KernelSVM()).fit(table, y)
    ax = plot.boundary(pipeline, table, y, resolution=30)
    assert ringed(ax) == table.to_numpy()[pipeline[-1].support_].tolist()
    assert ax.get_xlabel() == "length"

    svm = KernelSVM().fit(X, y)
    ax = plot.boundary(svm, X[::-1], y[::-1], resolution=30)
    assert sorted(ringed(ax)) == sorted(svm.support_vectors_.tolist())


def test_one_feature_gives_the_decision_curve(worked):
    given = worked["svm-five-points"]["given"]
    svm = KernelSVM("poly", C=100, degree=2, gamma=1, coef0=1).fit(given["X"], given["d"])
    ax = plot.boundary(svm, np.ravel(given["X"]), given["d"])
    x, f = line(ax, "f(x)").T
    assert_allclose(f, 2 * x**2 / 3 - 16 * x / 3 + 9, atol=1e-6)
    assert_allclose(ringed(ax), [[2, 1], [5, -1], [6, 1]], atol=1e-6)


def test_one_feature_and_several_classes_give_a_curve_each():
    x, labels = np.arange(6.0), [0, 0, 1, 1, 2, 2]
    ax = plot.boundary(lambda X: -((X - [0.5, 2.5, 4.5]) ** 2), x, labels)
    curves = [each.get_xydata() for each in ax.lines if len(each.get_xdata())]
    assert_allclose([c[c[:, 1].argmax(), 0] for c in curves], [0.5, 2.5, 4.5], atol=0.01)


def test_input_space_beside_feature_space(worked):
    given = worked["svm-feature-map"]["given"]
    X, phi = np.array(given["X"]), lambda X: X[:, :1] * X
    svm = LinearSVM(C=np.inf).fit(phi(X), given["d"])
    inputs, features = plot.boundary(svm, X, given["d"], feature_map=phi)
    for level in (-1, 0, 1):
        assert_allclose(phi(contours(inputs)[level]) @ [0.4, 0.8] - 1, level, atol=1e-3)
        assert_allclose(contours(features)[level] @ [0.4, 0.8] - 1, level, atol=1e-6)
    assert phi(np.array(ringed(inputs))).tolist() == ringed(features)
    unused = sorted(set(svm.on_margin_) - set(svm.support_))
    assert 7 in unused and ringed(inputs, "on the margin, α = 0") == X[unused].tolist()

    with pytest.raises(ValueError, match=r"Fit it on feature_map\(X\)"):
        plot.boundary(KernelSVM().fit(X, given["d"]), X, given["d"], feature_map=phi)


def test_three_features_are_cut_by_the_plane(monkeypatch):
    drawn, draw = [], Axes3D.plot_surface

    def spy(ax, *xyz, **look):
        drawn.extend(p for p in np.reshape(xyz, (3, -1)).T if np.isfinite(p).all())
        return draw(ax, *xyz, **look)

    monkeypatch.setattr(Axes3D, "plot_surface", spy)
    phi = lambda X: np.column_stack([X, (X**2).sum(axis=1)])
    svm = LinearSVM().fit(phi(X), y)
    _, box = plot.boundary(svm, X, y, feature_map=phi, resolution=20)
    assert sum(type(c).__name__ == "Poly3DCollection" for c in box.collections) == 1
    assert len(drawn) > 100
    assert_allclose(svm.decision_function(drawn), 0, atol=1e-9)
    box.figure.canvas.draw()


# Training


def test_history_shows_both_losses_and_the_weights_kept():
    run = nn.History(loss=[4, 2, 1], val_loss=[5, 3, 4], best_epoch=1)
    ax = plot.history(run)
    assert line(ax, "training").tolist() == [[1, 4], [2, 2], [3, 1]]
    assert line(ax, "validation")[:, 1].tolist() == [5, 3, 4]
    assert line(ax, "weights kept")[0, 0] == 2


@pytest.mark.parametrize(
    ("losses", "scale"),
    [
        ([2, 1], "linear"),
        ([2, 1e-3], "log"),
        ([2, 1e-3, 0], "linear"),
        ([2, 1e-3, np.nan], "log"),
    ],
)
def test_history_is_logarithmic_only_where_that_shows_every_loss(losses, scale):
    tracked = [Tensor(loss, requires_grad=True) for loss in losses]
    assert plot.history(tracked).get_yscale() == scale


def test_history_marks_where_a_run_diverged():
    ax = plot.history([2, 1, np.inf, np.nan])
    assert line(ax, "not finite")[:, 0].tolist() == [3] and ax.get_xlim()[1] > 3


def test_mlp_estimators_are_drawn_like_networks():
    estimator = MLPClassifier(hidden_layer_sizes=(5,), random_state=0).fit(X, y)
    assert line(plot.history(estimator), "training")[:, 1].tolist() == estimator.loss_curve_
    assert {text.get_text() for text in plot.network(estimator).texts} >= {
        "5 relu",
        "2 outputs",
    }
    assert (tinted_as(plot.boundary(estimator, X, y), X) == estimator.predict(X)).all()


def test_gradient_flow_shows_each_layers_gradient():
    model = nn.MLP([2, 4, 4, 1], "sigmoid", seed=0)
    loss = nn.mse(model(X), y)
    loss.backward()
    right = [np.sqrt(np.mean(layer.weight.grad**2)) for layer in model]
    ax = plot.gradient_flow({"model": model, "loss": loss})
    assert_allclose(line(ax, "model")[:, 1], right)
    assert_allclose(line(ax, "loss")[:, 1], right)
    assert [tick.get_text() for tick in ax.get_xticklabels()] == ["W1", "W2", "W3"]


def test_gradient_flow_takes_an_estimator():
    X, y = datasets.xor()
    model = MLPClassifier(4, tol=0.1, random_state=0).fit(X, y)
    model.loss(X, y).backward()
    sizes = [np.sqrt(np.mean(layer.weight.grad**2)) for layer in model.network_]
    assert plot.gradient_flow(model).lines[0].get_ydata() == pytest.approx(sizes)


def test_gradient_flow_hides_no_extreme():
    model = nn.MLP([2, 2, 2, 2, 2], seed=0)
    for layer, gradient in zip(model, [0, 1e-200, np.nan, None], strict=True):
        layer.weight.grad = gradient
    ax = plot.gradient_flow(model)
    ax.figure.canvas.draw()
    assert line(ax, "zero")[:, 0].tolist() == [1, 4]
    assert line(ax, "not finite")[:, 0].tolist() == [3]
    assert_allclose(ax.lines[0].get_ydata()[1], 1e-200)


def test_descent_draws_paths_on_true_contours():
    f = lambda w: w[0] ** 2 + 4 * w[1].exp()
    ax = plot.descent(
        f, {"run": [[2, 1], [1, 0], [0.5, -1], [np.inf, 0], [0, 0]]}, resolution=40
    )
    assert line(ax, "run").tolist() == [[2, 1], [1, 0], [0.5, -1]]
    ((level, points),) = contours(ax).items()
    assert_allclose([f(Tensor(point)).item() for point in points], level, rtol=0.01)


def test_descent_of_one_weight_walks_on_the_curve():
    ax = plot.descent(lambda w: w**2, {"run": [3, Tensor(-2.0, requires_grad=True), 1]})
    assert line(ax, "run").tolist() == [[3, 9], [-2, 4], [1, 1]]


# Networks


def test_network_shows_weights_by_colour_width_and_number():
    model = nn.MLP.from_weights([[[3, -1]], [[2], [-0.5]]], [[7, 8], [9]], "tanh")
    ax = plot.network(model)
    edges = sorted((e for e in ax.lines if len(e.get_xdata())), key=lambda e: e.get_linewidth())
    assert [edge.get_color() for edge in edges] == [ORANGE, ORANGE, BLUE, BLUE]
    assert edges[-1].get_xydata()[1].tolist() == list(ax.patches[1].center)
    texts = {text.get_text() for text in ax.texts}
    assert texts >= {"3", "−1", "2", "−0.5", "7", "8", "9", "1 input", "2 tanh", "1 linear"}


def test_a_wide_network_is_shortened_and_says_so():
    ax = plot.network(nn.Sequential(nn.Linear(784, 300), "relu", nn.Linear(300, 10)))
    assert len(ax.patches) == 8 + 8 + 10
    assert {text.get_text() for text in ax.texts} >= {"784 inputs", "300 relu", "⋮"}


def test_network_draws_a_layer_without_a_bias():
    assert len(plot.network(nn.Linear(2, 3, bias=False)).patches) == 5


def test_network_draws_a_perceptron():
    assert {text.get_text() for text in plot.network(recorded()).texts} >= {"2", "1", "−3"}


def test_activations_come_with_their_derivatives():
    ax = plot.activations("sigmoid", np.sin, "relu", "identity")
    z, slope = line(ax, "sigmoid′").T
    assert_allclose(slope, te.sigmoid(z) * te.sigmoid(-z))
    assert_allclose(line(ax, "sin′")[:, 1], np.cos(z))
    assert np.isnan(line(ax, "relu′")[:, 1]).sum() == 1  # no wall at the jump
    assert not np.isnan(line(ax, "relu")).any()

    grid = plt.subplots(1, 2)[1]
    assert plot.activations(["tanh", "sign"], ax=grid) is grid
    assert [legend(panel) for panel in grid] == [["tanh", "tanh′"], ["sign", "sign′"]]


@pytest.mark.parametrize(("channels", "corner"), [(1, (3, 4)), (2, (0, 36))])
def test_filters_are_laid_out_in_order(channels, corner):
    layer = nn.Conv2d(channels, 10, (2, 3), seed=0)
    mosaic = plot.filters(nn.Sequential(layer, nn.Flatten())).images[0].get_array()
    top, left = corner
    assert_allclose(mosaic[top : top + 2, left : left + 3], layer.weight.numpy()[9, 0])
    assert mosaic.count() == layer.weight.size


# Lines


def test_the_perceptrons_lines_are_its_updates(worked):
    updates = np.array(worked["perceptron-and"]["expected"]["updates"])
    ax = plot.perceptron(recorded(), *AND, update=5)
    for label, row in (("before", updates[3]), ("after", updates[4])):
        assert_allclose(line(ax, label) @ row[2:4] + row[4], 0, atol=1e-12)
    assert ringed(ax, "mistake") == [[1, 1]]

    last = line(plot.perceptron(recorded(), *AND), "update 11")
    assert_allclose(last @ [2, 1] - 3, 0, atol=1e-12)

    grid = plot.perceptron(recorded(), *AND, ax=plt.subplots(1, 3)[1])
    titles = [
        "1. before: f = 0\nafter: f = −1",
        "6. before: f = 2x₁ + x₂ − 1\nafter: f = 2x₁ − 2",
    ]
    titles += ["11. before: f = 2x₁ + 2x₂ − 2\nafter: f = 2x₁ + x₂ − 3"]
    assert [panel.get_title() for panel in grid] == titles


@pytest.mark.parametrize("start", [{}, {"coef_init": [1, -3], "intercept_init": 0.5}])
def test_a_ringed_mistake_lies_in_the_region_of_the_other_class(start):
    model = Perceptron(shuffle=False, standardize=False, record=True).fit(*AND, **start)
    grid = plot.perceptron(model, *AND, ax=plt.subplots(model.n_updates_ + 1)[1])
    for panel in grid[:-1]:
        (point,) = ringed(panel, "mistake")
        (regions,) = [c for c in panel.collections if isinstance(c, ContourSet)]
        # A score of 0 counts as +1, so test a small disc around the point.
        near = point + 1e-6 * np.random.default_rng(0).normal(size=(20, 2))
        in_positive = regions.get_paths()[1].contains_points(near).any()
        assert in_positive == (AND[1][AND[0].index(point)] < 0)
    assert grid[-1].get_title().startswith("result")


@pytest.mark.parametrize(
    ("A", "b", "title", "labels"),
    [
        ([[1, -1], [1, 1]], [7, 5], "one solution", ["x − y = 7", "x + y = 5", "(6, −1)"]),
        ([[3, 0], [0, -1]], [1, 0], "one solution", ["3x = 1", "−y = 0", "(1/3, 0)"]),
        (
            [[1, -1], [2, -2]],
            [7, 14],
            "infinitely many solutions",
            ["x − y = 7", "2x − 2y = 14"],
        ),
        ([[1, -1], [2, -2]], [7, 13], "no solution", ["x − y = 7", "2x − 2y = 13"]),
        ([[0, 0], [0.5, 1]], [1, 900], "no solution", ["0 = 1", "0.5x + y = 900"]),
    ],
)
def test_lines_satisfy_their_equations_and_are_in_view(A, b, title, labels):
    ax = plot.lines(A, b)
    assert (ax.get_title(), legend(ax)) == (title, labels)
    for row, right, label in zip(A, b, labels, strict=False):
        ends = line(ax, label)
        assert_allclose(ends @ row, right, atol=1e-9)
        assert not any(row) or ax.viewLim.contains(*ends.mean(axis=0))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: plot.boundary(np.sum, np.ones((4, 3)), [0, 1, 0, 1]), "two of the columns"),
        (lambda: plot.boundary(np.sum, X, y[1:]), "a row for each example"),
        (lambda: plot.boundary(np.sum, X * np.nan, y), "NaN"),
        (lambda: plot.boundary(lambda x: x[0], X, y), r"X\[:, 0\]"),
        (lambda: plot.boundary(X, X, y), "fitted estimator"),
        (lambda: plot.boundary(KernelSVM(), X, y), "not fitted"),
        (lambda: plot.boundary(LinearSVM().fit(X, y), X, y + 1), "fitted on"),
        (lambda: plot.boundary(nn.MLP([2, 1]), X, X[:, 0]), "regression"),
        (lambda: plot.boundary(nn.MLP([2, 1]), X, np.arange(40) % 3), "tell 2 classes apart"),
        (lambda: plot.boundary(nn.MLP([2, 1]), X, y, limits=(1, 0)), "limits"),
        (lambda: plot.boundary(nn.MLP([2, 1]), X, y, plt.gca(), feature_map=abs), "pair"),
        (lambda: plot.history(nn.MLP([2, 1])), "nn.fit returned"),
        (lambda: plot.history([]), "no epochs"),
        (lambda: plot.history([1], plt.subplots(2)[1]), "one matplotlib Axes"),
        (lambda: plot.gradient_flow(nn.MLP([2, 1])), r"backward\(\) first"),
        (lambda: plot.descent(np.sum, np.ones((5, 3))), "one or two"),
        (lambda: plot.descent(np.sum, [Tensor([1.0, 2.0])] * 3), r"w.numpy\(\)"),
        (lambda: plot.network(nn.Conv2d(1, 2, 3)), "plot.filters"),
        (lambda: plot.network(KernelSVM().fit(X, y)), "te.draw"),
        (lambda: plot.network(nn.MLP([2] * 20)), "19 layers"),
        (lambda: plot.boundary(lambda X: X * np.nan, X, y), "NaN everywhere"),
        (lambda: plot.filters(nn.MLP([2, 1])), "Conv2d"),
        (lambda: plot.activations("softmax"), "no curve"),
        (lambda: plot.activations("swish"), "no activation"),
        (lambda: plot.perceptron(Perceptron().fit(*AND), *AND), "record=True"),
        (lambda: plot.perceptron(recorded(), *AND, update=12), "1 to 11"),
        (lambda: plot.lines(np.eye(3), [1, 2, 3]), "two unknowns"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises((ValueError, TypeError), match=message):
        mistake()
