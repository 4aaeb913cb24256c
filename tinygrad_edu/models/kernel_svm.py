"""The support vector machine with a kernel: its two objectives, SMO, and the estimator.

Both objectives are written in β = α·y, for labels y = ±1. Then w = Σ β·φ(x), and with the
Gram matrix K, ‖w‖² = β·K·β.
"""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np

from ..ops.activations import relu
from ..tensor.tensor import Tensor
from ..tensor.values import Array
from . import inputs, kernels, linear_svm
from .base import Examples
from .inputs import ClassWeight, Data
from .parameters import ALLOWED, estimator
from .scaling import blocks, moments
from .solvers import machines
from .solvers.duality import ALWAYS_EXACT, Solution, Task, certify_kernel
from .solvers.newton import Newton
from .svm import SVM


def primal(beta: Tensor, b: Tensor, K: Tensor, K_X: Tensor, y: Tensor, C: Tensor) -> Tensor:
    """½‖w‖² + Σ C·max(0, 1 − y·f(x)), to be minimised. K_X has a row for each example."""
    margins = ((K_X @ beta + b) * y).named("margin")
    slack: Tensor = relu(1 - margins).named("slack")
    value: Tensor = 0.5 * (beta @ K @ beta) + (C * slack).sum()
    return value


def dual(beta: Tensor, K: Tensor, y: Array) -> Tensor:
    """Σα − ½‖w‖², to be maximised subject to 0 ≤ α ≤ C and Σβ = 0."""
    value: Tensor = beta @ y - 0.5 * (beta @ K @ beta)
    return value


def smo(K: Array, y: Array, C: Array, tol: float, max_iter: int) -> Solution:
    """Sequential minimal optimisation: move an amount from one β to another, so Σβ stays 0."""
    low, high = np.minimum(y * C, 0), np.maximum(y * C, 0)
    beta, gram = np.zeros(len(y)), Tensor(K)
    for step in range(max_iter + 1):
        solution = certify_kernel(y, C, beta, K @ beta, step)
        if solution.gap <= tol:
            break
        point = Tensor(beta, requires_grad=True)
        dual(point, gram, y).backward()
        i = np.where(beta < high, point.grad, -np.inf).argmax()  # the best β to raise
        j = np.where(beta > low, point.grad, np.inf).argmin()  # the best β to lower
        # Along this pair the dual is a parabola. Go to its top, or to the nearest bound.
        curvature = max(K[i, i] + K[j, j] - 2 * K[i, j], 1e-100)
        top = (point.grad[i] - point.grad[j]) / curvature
        amount = min(top, high[i] - beta[i], beta[j] - low[j])
        beta[i], beta[j] = min(beta[i] + amount, high[i]), max(beta[j] - amount, low[j])
    return solution


@estimator
class KernelSVM(SVM):
    """The SVM f(x) = Σ α·y·k(xᵢ, x) + b, found through its dual.

    `classes_[1]` is the +1 side. With more classes, each pair has a machine and they vote.
    `gamma_` is the gamma used, and the linear kernel has `coef_`; `SVM` lists the other
    attributes.

    Args:
        kernel: "linear", x·z; "poly", (gamma·x·z + coef0)^degree; "rbf",
            exp(−gamma·‖x − z‖²); a function of two vectors, or from two matrices to their
            Gram matrix; or "precomputed", where X holds kernel values against the training
            examples.
        C: The penalty for slack. `np.inf` is the hard margin.
        gamma: A number; "scale" for 1 / (features · variance of X); "auto" for 1 / features.
        degree, coef0: Settings of the polynomial kernel.
        solver: "auto", or "smo" for the textbook's loop on the whole Gram matrix.
        tol: The relative duality gap to reach. With "auto", up to 500 examples are solved
            exactly whatever it is.
        max_iter: The most steps for each machine; None means 200,000 plus 200 per example,
            or 20,000 for "smo".
        cache_size: The megabytes of kernel values to keep.
        class_weight: A dict from class to a factor on C, or "balanced".
        random_state: Accepted as in scikit-learn. It has no effect: no solver is random.

    >>> X, y = [[-1, -1], [-1, 1], [1, -1], [1, 1]], [-1, 1, 1, -1]
    >>> svm = KernelSVM("poly", C=np.inf, degree=2, gamma=1, coef0=1).fit(X, y)
    >>> svm.alpha_
    array([0.125, 0.125, 0.125, 0.125])
    >>> svm.predict([[2, -3]])
    array([1])
    """

    kernel: str | Callable[[Array, Array], Data] = "rbf"
    C: float = 1.0
    gamma: float | str = "scale"
    degree: int = 3
    coef0: float = 0
    _: KW_ONLY
    solver: str = "auto"
    tol: float = 1e-4
    max_iter: int | None = None
    cache_size: float = 500
    class_weight: ClassWeight = None
    random_state: Any = None

    _allowed = ALLOWED | {"solver": ["auto", "smo"]}
    _read_only = (*SVM._read_only, "coef_", "intercept_")

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Find the widest margin in feature space. An example's weight multiplies its C."""
        with self._fitting(X, y) as X:
            data = self._examples(X, y, sample_weight)
            self._kernel: Any = self._make_kernel(X, inputs.as_weights(sample_weight, len(X)))
            points, tasks = self._kernel.points(X), list(self._tasks(data.codes, data.weights))
            cure = 'try solver="auto"' if self.solver == "smo" else "a richer kernel"
            solutions = self._solve(data, tasks, self._solving(data, tasks, points), cure)
            self._keep_predictor(data.codes, points, solutions)
            self._report(data, tasks, solutions)
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        return tags

    def _make_kernel(self, X: Array, weights: Array) -> kernels.Kernel:
        if callable(self.kernel):
            return kernels.check_symmetric(kernels.Custom(self.kernel, X), X)
        if self.kernel == "precomputed":
            return kernels.check_symmetric(kernels.Precomputed(X), X)
        center, variances = moments(X, weights)
        if self.kernel == "linear":
            return kernels.Linear(center)
        self.gamma_ = self._choose_gamma(center, variances)
        if self.kernel == "rbf":
            return kernels.RBF(self.gamma_, center)
        largest = self.gamma_ * np.vecdot(X, X).max() + abs(self.coef0)
        if largest > inputs.LARGEST ** (1 / self.degree):
            raise ValueError(
                "The polynomial kernel's values overflow: lower gamma or degree, or rescale X."
            )
        if center @ center > 100 * variances.sum():
            return kernels.CentredPolynomial(self.degree, self.gamma_, self.coef0, center)
        return kernels.Polynomial(self.degree, self.gamma_, self.coef0)

    def _choose_gamma(self, means: Array, variances: Array) -> float:
        if not isinstance(self.gamma, str):
            return float(self.gamma)
        within = float(variances.sum())
        overall = within + float(np.square(means - means.mean()).sum())  # features · X.var()
        if self.kernel == "rbf" and overall > 10 * within > 0:
            overall = within  # offsets between columns raise X.var(), but change no distance
        return 1 / (len(means) if self.gamma == "auto" or overall < 1e-300 else overall)

    def _tasks(self, codes: Array, weights: Array) -> Iterator[Task]:
        classes = self.classes_.tolist()
        for plus, minus in self._pairs():
            rows = np.flatnonzero(((codes == plus) | (codes == minus)) & (weights > 0))
            y = np.where(codes[rows] == plus, 1.0, -1.0)
            slots = np.where(y > 0, _slot(plus, minus), _slot(minus, plus))
            name = f"class {classes[plus]!r} against {classes[minus]!r}"
            yield Task(name, rows, y, float(self.C) * weights[rows], slots)

    def _pairs(self) -> list[tuple[int, int]]:
        """Each machine's +1 and −1 class, as scikit-learn's SVC has them."""
        n_classes = len(self.classes_)
        return list(itertools.combinations(range(n_classes), 2)) if n_classes > 2 else [(1, 0)]

    def _solving(self, data: Examples, tasks: list[Task], points: Array) -> Iterator[Solution]:
        """Choose a solver, and yield each task's solution."""
        kernel, tol, steps, megabytes = self._kernel, self.tol, self._max_iter, self.cache_size
        if self.solver == "smo":
            if 16 * len(points) ** 2 > megabytes * 2**20:
                raise ValueError('The Gram matrix does not fit cache_size: use solver="auto".')
            for _, rows, y, C, _ in tasks:
                yield smo(kernel(points[rows], points[rows]), y, C, tol, steps or 20_000)
        elif isinstance(kernel, kernels.Polynomial) and self._needs_map(kernel, points, data):
            features = kernel.features(data.X)  # a linear SVM avoids the rounding error of K
            for _, rows, y, C, _ in tasks:
                yield Newton(features[rows]).solve(y, C, tol, steps)
        else:
            yield from machines.solve_all(kernel, points, tasks, tol, steps, megabytes)

    def _needs_map(self, kernel: kernels.Polynomial, points: Array, data: Examples) -> bool:
        """Whether the feature map is small, and the problem hard for pair steps."""
        n, n_features = data.X.shape
        width = kernels.count_monomials(n_features, kernel.degree, kernel.coef0)
        fits = width <= 2000 and 32 * n * width <= self.cache_size * 2**20
        if kernel.coef0 < 0 or not (fits or self.kernel == "linear"):
            return False
        # The steps needed grow with C times the size of the kernel's values.
        size = float(kernel.diagonal(points[:: 1 + n // 64]).mean())
        stiffness = float(self.C) * float(data.weights.mean()) * size
        per_machine = 2 * n / len(self.classes_)
        if len(self.classes_) > 2 and per_machine <= 300 and stiffness < 1e4:
            return False  # most pairs of classes lie far apart, and take few steps all the same
        is_narrow = per_machine > width * (2 if per_machine > ALWAYS_EXACT else 20)
        return stiffness > 1e6 or (is_narrow and stiffness * per_machine > 3000)

    def _keep_predictor(self, codes: Array, points: Array, solutions: list[Solution]) -> None:
        """Keep w if it is known, and the support vectors of each class side by side."""
        self._order = order = np.argsort(codes[self.support_], kind="stable")
        self._points, self._beta = points[self.support_[order]], self.dual_coef_[:, order]
        self._bias, self._weights = np.array([solution.b for solution in solutions]), None
        if solutions[0].w is not None:
            self._weights = np.array([solution.w for solution in solutions])
            self.intercept_ = self._bias
        else:
            shifts = self._kernel.shift(self._points)
            self.intercept_ = self._bias - self._combine(shifts[None])[0]
            if self.kernel == "linear":
                self._weights = self._combine(self._points[:, :-1].T).T
        if self.kernel == "linear":
            self.coef_ = self._weights
        if self.kernel == "precomputed":
            self._kernel = kernels.Columns()  # the training matrix is no longer needed

    def _combine(self, values: Array) -> Array:
        """Σ α·y·value for each machine, given a column of values per support vector."""
        ends = self.n_support_.cumsum().tolist()
        groups = map(slice, [0, *ends], ends)
        by_class = np.array([self._beta[:, own] @ values[:, own].T for own in groups])
        plus, minus = np.transpose(self._pairs())
        sums: Array = by_class[plus, _slot(plus, minus)] + by_class[minus, _slot(minus, plus)]
        return sums.T

    def _machine_scores(self, X: Array) -> Any:
        if self._weights is not None:
            return self._kernel.features(X) @ self._weights.T + self.intercept_
        return self._combine(self._kernel(self._kernel.points(X), self._points)) + self._bias

    def _scores(self, X: Array) -> Array:
        terms = len(self.support_) if self._weights is None else self._weights.shape[1]
        parts = blocks(len(X), terms + len(self.intercept_), kernels.LARGE_BLOCK)
        return np.concatenate([self._vote(self._machine_scores(X[rows])) for rows in parts])

    def _vote(self, scores: Array) -> Array:
        """Count each class's wins. Its summed scores add less than ⅓, to break ties."""
        if scores.shape[1] == 1:
            return scores
        plus, minus = np.transpose(self._pairs())
        votes = np.empty((len(scores), len(self.classes_)))
        for code in range(len(self.classes_)):
            ahead, behind = scores[:, plus == code], scores[:, minus == code]
            total = ahead.sum(axis=1) - behind.sum(axis=1)
            wins = (ahead >= 0).sum(axis=1) + (behind < 0).sum(axis=1)
            votes[:, code] = wins + total / (3 * (np.abs(total) + 1))
        return votes

    def _loss(self, machine: int, X: Array, y: Tensor, C: Tensor) -> Tensor:
        kernel = self._kernel
        if self._weights is not None:
            w = self._leaf("w", machine, self._weights[machine])
            b = self._leaf("b", machine, self.intercept_[machine])
            return linear_svm.objective(w, b, Tensor(kernel.features(X), name="X"), y, C)
        plus, minus = self._pairs()[machine]
        places = np.argsort(self._order)  # of `support_` among the `_points`
        codes = np.repeat(np.arange(len(self.classes_)), self.n_support_)[places]
        coefficients = (codes == plus) * self.dual_coef_[_slot(plus, minus)]
        coefficients += (codes == minus) * self.dual_coef_[_slot(minus, plus)]
        own = np.flatnonzero(coefficients)
        support, rows = self._points[places[own]], kernel.points(self.support_vectors_[own])
        beta = self._leaf("beta", machine, coefficients[own])
        b = self._leaf("b", machine, self._bias[machine])
        K = Tensor(kernel(rows, support), name="K(support, support)")
        K_X = Tensor(kernel(kernel.points(X), support), name="K(X, support)")
        return primal(beta, b, K, K_X, y, C)


def _slot(own: Any, rival: Any) -> Any:
    """The row of `dual_coef_` for a class's machine against `rival`: rivals in their order."""
    return rival - (rival > own)
