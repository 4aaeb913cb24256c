"""The estimators beside scikit-learn's.

    python benchmarks/estimators.py FASHION_FOLDER [TABLE ...]

Both sides use their default tolerances. The objective is ½‖w‖² + C·Σ hinge, computed here in
the same way for both; a ratio of 1 or less means that ours is at least as good.
"""

import argparse
import itertools
import tracemalloc
import warnings
from functools import partial

import numpy as np
from sklearn import datasets, linear_model, neural_network, svm
from sklearn.metrics.pairwise import pairwise_kernels
from timing import header, milliseconds, race, ratio, row

# The tables show how near each side came, so their warnings would add nothing.
warnings.filterwarnings("ignore", message=".*converge")


def ours(name, **options):
    """One of our estimators. Only the process that is handed it will import the library."""
    from tinygrad_edu import models

    return getattr(models, name)(**options)


def job(model, method, *data):
    return partial(getattr(model, method), *data)


def timed(method, data, *models):
    """A `Result` for each model's `method`."""
    contenders = {i: partial(job, model, method, *data) for i, model in enumerate(models)}
    return list(race(contenders, rounds=1, first_calls=1).values())


def split(X, y):
    """Keep the last fifth for testing."""
    n = len(X) * 4 // 5
    return X[:n], y[:n], X[n:], y[n:]


def clusters(n, features, classes=2):
    informative = min(max(2, features // 2), 25)
    return split(
        *datasets.make_classification(
            n * 5 // 4,
            features,
            n_informative=informative,
            n_classes=classes,
            random_state=0,
        )
    )


def moons(n):
    return split(*datasets.make_moons(n * 5 // 4, noise=0.25, random_state=0))


def digits(n):
    X, y = datasets.load_digits(return_X_y=True)
    return X[:n], y[:n], X[n:], y[n:]


def half_space(n, features, gap=0.0, flipped=0.0):
    """Points on either side of a plane, none within `gap` of it, some labels flipped."""
    rng = np.random.default_rng(0)
    X, normal = rng.normal(size=(n * 5 // 4, features)), rng.normal(size=features)
    normal /= np.linalg.norm(normal)
    y = np.sign(X @ normal)
    X += gap * y[:, None] * normal
    return split(X, np.where(rng.random(len(y)) < flipped, -y, y))


def images(fashion, n, classes=range(10)):
    """The first n images of the given classes, and up to 2,000 test images."""
    X, y, X_test, y_test = fashion
    train, test = np.isin(y, classes), np.isin(y_test, classes)
    return (
        X[np.flatnonzero(train)[:n]].astype(float),
        y[train][:n],
        X_test[test][:2000].astype(float),
        y_test[test][:2000],
    )


def objective(model, X, y):
    """The primal objective of a fitted SVM of either library, summed over its machines."""
    machines = pair_machines if hasattr(model, "kernel") else linear_machines
    return sum(
        0.5 * norm_squared + model.C * np.maximum(0, 1 - margins).sum()
        for norm_squared, margins in machines(model, X, y)
    )


def linear_machines(model, X, y):
    """‖w‖² and the margins, for each class against the rest."""
    positives = model.classes_[-len(model.coef_) :]
    for positive, w, b in zip(positives, model.coef_, model.intercept_, strict=True):
        yield w @ w, np.where(y == positive, 1, -1) * (X @ w + b)


def pair_machines(model, X, y):
    """‖w‖² and the margins, for each pair of classes."""
    codes, count = np.searchsorted(model.classes_, y), len(model.classes_)
    pairs = itertools.combinations(range(count), 2) if count > 2 else [(1, 0)]
    for (plus, minus), b in zip(pairs, model.intercept_, strict=True):
        rows = np.flatnonzero((codes == plus) | (codes == minus))
        (own,) = np.isin(model.support_, rows).nonzero()
        support = model.support_[own]
        rival = np.where(codes[support] == plus, minus, plus)
        beta = model.dual_coef_[rival - (rival > codes[support]), own]
        K = pairwise_kernels(
            X[rows], X[support], model.kernel, filter_params=True, gamma=model.gamma
        )
        scores = K @ beta
        signs = np.where(codes[rows] == plus, 1, -1)
        yield beta @ scores[np.searchsorted(rows, support)], signs * (scores + b)


def comparison(title, *columns):
    header(title, "ours, ms", "speed", *columns)


def scores(results, X, y):
    return " / ".join(f"{result.value.score(X, y):.3f}" for result in results)


def compare_fits(name, data, *models):
    X, y, X_test, y_test = data
    we, they = results = timed("fit", (X, y), *models)
    objectives = f"{objective(we.value, X, y) / objective(they.value, X, y):.6f}"
    row(name, milliseconds(we), ratio(we, they), scores(results, X_test, y_test), objectives)


def kernel_pair(X, **options):
    gamma = 1 / (X.shape[1] * X.var())
    return ours("KernelSVM", gamma=gamma, **options), svm.SVC(gamma=gamma, **options)


def mlp(fashion):
    """The default network of 100 units, with equal dtype, learning rate and epochs."""
    comparison("`MLPClassifier.fit`", "training accuracy")
    pixels, kinds, _, _ = digits(None)
    jobs = [("digits", pixels / 16, kinds, 200), ("Fashion-MNIST", *fashion[:2], 10)]
    for (name, X, y, epochs), dtype in itertools.product(jobs, ("float64", "float32")):
        same = {"max_iter": epochs, "n_iter_no_change": epochs, "random_state": 0}
        models = ours("MLPClassifier", lr=1e-3, **same), neural_network.MLPClassifier(**same)
        we, they = results = timed("fit", (X.astype(dtype), y), *models)
        assert we.value.n_iter_ == they.value.n_iter_ == epochs
        title = f"{name}, {dtype}, {epochs} epochs"
        row(title, milliseconds(we), ratio(we, they), scores(results, X, y))


def kernel(fashion):
    comparison("`KernelSVM.fit` against `SVC`", "test accuracy", "objective ratio")
    for name, data, C in [
        ("5,000 images, T-shirt or shirt", images(fashion, 5000, [0, 6]), 1),
        ("8,000 × 50", clusters(8000, 50), 1),
        ("1,000 × 20", clusters(1000, 20), 1),
        ("1,000 × 2, moons", moons(1000), 1),
        ("300 × 10", clusters(300, 10), 1),
        ("100 × 2, moons", moons(100), 1),
        ("20 × 2, moons", moons(20), 1),
        ("wide: 500 × 5,000", clusters(500, 5000), 1),
        ("C = 1,000: 4,000 × 10", clusters(4000, 10), 1000),
        ("C = 100,000: 2,000 × 2, moons", moons(2000), 1e5),
        ("20,000 × 20", clusters(20_000, 20), 1),
    ]:
        compare_fits(name, data, *kernel_pair(data[0], C=C))


def multiclass(fashion):
    comparison(
        "`KernelSVM.fit` against `SVC`, several classes", "test accuracy", "objective ratio"
    )
    for name, data, options in [
        ("5,000 images, 10 classes", images(fashion, 5000), {}),
        ("1,000 images, 10 classes", images(fashion, 1000), {}),
        ("1,000 digits, 10 classes", digits(1000), {}),
        ("the same, linear kernel", digits(1000), {"kernel": "linear"}),
        ("the same, C = 100", digits(1000), {"C": 100}),
        ("3 classes: 150 × 6", clusters(150, 6, 3), {}),
        ("10 classes: 1,000 × 20", clusters(1000, 20, 10), {}),
        ("10 classes: 5,000 × 20", clusters(5000, 20, 10), {}),
        ("30 classes: 3,000 × 30", clusters(3000, 30, 30), {}),
    ]:
        compare_fits(name, data, *kernel_pair(data[0], **options))


def predict(fashion):
    comparison("`KernelSVM.predict` against `SVC`", "same predictions")
    for name, (X, y, X_test, _) in [
        ("2,000 images, T-shirt or shirt", images(fashion, 2000, [0, 6])),
        ("2,000 images, 10 classes", images(fashion, 2000)),
        ("4,000 × 50", clusters(4000, 50)),
        ("4,000 × 2, moons", moons(4000)),
    ]:
        we, they = timed("predict", [X_test], *(model.fit(X, y) for model in kernel_pair(X)))
        row(name, milliseconds(we), ratio(we, they), f"{np.mean(we.value == they.value):.2%}")


def linear(fashion):
    comparison(
        '`LinearSVM.fit` against `LinearSVC(loss="hinge")`', "test accuracy", "objective ratio"
    )
    for name, data, C in [
        ("20,000 × 50", clusters(20_000, 50), 1),
        ("12,000 × 784, T-shirt or shirt", images(fashion, 12_000, [0, 6]), 1),
        ("200 × 10", clusters(200, 10), 1),
        ("wide: 500 × 10,000", clusters(500, 10_000), 1),
        ("20 classes: 5,000 × 30", clusters(5000, 30, 20), 1),
        ("C = 10,000: 10,000 × 50", clusters(10_000, 50), 1e4),
    ]:
        theirs = svm.LinearSVC(loss="hinge", C=C, random_state=0)
        compare_fits(name, data, ours("LinearSVM", C=C), theirs)


def perceptron(fashion):
    """Both sides run the same number of epochs: up to 20, or until ours converges."""
    comparison("`Perceptron.fit`", "with our defaults", "updates", "test accuracy")
    for name, (X, y, X_test, y_test) in [
        ("wide gap: 20,000 × 50", half_space(20_000, 50, gap=0.2)),
        ("wide gap: 200,000 × 20", half_space(200_000, 20, gap=0.05)),
        ("12,000 images, trousers or boots", images(fashion, 12_000, [1, 9])),
        ("12,000 images, T-shirt or trousers", images(fashion, 12_000, [0, 1])),
        ("narrow gap: 20,000 × 50", half_space(20_000, 50, gap=0.05)),
        ("narrow gap: 100,000 × 10", half_space(100_000, 10, gap=0.005)),
        ("no gap: 20,000 × 50", half_space(20_000, 50)),
        ("5% of labels wrong: 20,000 × 50", half_space(20_000, 50, flipped=0.05)),
    ]:
        # scikit-learn's has no pocket and does not standardise, so that is the same work.
        plain = ours("Perceptron", max_iter=20, standardize=False, pocket=False).fit(X, y)
        epochs = plain.n_iter_
        theirs = linear_model.Perceptron(max_iter=epochs, tol=None)
        we, they, default = timed(
            "fit", (X, y), plain, theirs, ours("Perceptron", max_iter=epochs)
        )
        cells = (
            ratio(default, they),
            f"{plain.n_updates_:,}",
            scores([we, they], X_test, y_test),
        )
        row(f"{name}, {epochs} epochs", milliseconds(we), ratio(we, they), *cells)


def size(fashion):
    """Ten times the rows, where scikit-learn would take minutes."""
    header("ours alone", "rows", "ms", "peak memory, MB", "duality gap")
    for model, features, counts in [
        (ours("LinearSVM"), 50, [20_000, 200_000]),
        (ours("KernelSVM"), 20, [5000, 50_000]),
    ]:
        for n in counts:
            X, y, _, _ = clusters(n, features)
            (result,) = timed("fit", (X, y), model)
            tracemalloc.start()
            model.fit(X, y)
            peak = tracemalloc.get_traced_memory()[1] / 2**20
            tracemalloc.stop()
            cells = f"{n:,}", milliseconds(result), f"{peak:,.0f}", f"{model.duality_gap_:.0e}"
            row(f"`{model}`, {features} features", *cells)


def main():
    from tinygrad_edu.datasets import fashion_mnist

    everything = mlp, kernel, multiclass, predict, linear, perceptron, size
    tables = {table.__name__: table for table in everything}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", help="the folder that holds Fashion-MNIST's files")
    parser.add_argument("tables", nargs="*", help=f"any of {', '.join(tables)}; all by default")
    arguments = parser.parse_args()
    fashion = fashion_mnist(arguments.folder)
    for name in arguments.tables or tables:
        tables[name](fashion)


if __name__ == "__main__":
    main()
