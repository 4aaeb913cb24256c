"""The linear support vector machine: its objective, subgradient descent, and the estimator."""

from collections.abc import Iterator
from dataclasses import KW_ONLY
from functools import partial
from typing import Any, Self

import numpy as np

from ..ops.activations import relu
from ..tensor.tensor import Tensor
from ..tensor.values import Array
from .inputs import ClassWeight, Data
from .parameters import ALLOWED, estimator
from .scaling import centred
from .solvers.duality import Solution, Task, balance, certify_linear
from .solvers.newton import Newton
from .svm import SVM


def objective(w: Tensor, b: Tensor, X: Tensor, y: Tensor, C: Tensor) -> Tensor:
    """½‖w‖² + Σ C·max(0, 1 − y·(w·x + b)), for labels y = ±1."""
    margins = ((X @ w + b) * y).named("margin")
    slack: Tensor = relu(1 - margins).named("slack")
    value: Tensor = 0.5 * (w @ w) + (C * slack).sum()
    return value


def descend(X: Array, y: Array, C: Array, lr: float, tol: float, max_iter: int) -> Solution:
    """Subgradient descent with shrinking steps. The result is the average of the path."""
    X, center = centred(X)  # moving the origin changes only b
    data = Tensor(X), Tensor(y), Tensor(C)
    w, b = Tensor(np.zeros(X.shape[1]), requires_grad=True), Tensor(0.0, requires_grad=True)
    spread = np.vdot(X, X) / len(X) or 1.0  # a step in w moves a margin this much more than b
    mean_w, mean_b, mean_alpha = np.zeros(X.shape[1]), 0.0, np.zeros(len(X))
    for t in range(1, max_iter + 1):
        loss = objective(w, b, *data)
        w.zero_grad()
        b.zero_grad()
        loss.backward()
        step = lr / (t / 2 + spread * C.sum() / 10)
        w.data -= step * w.grad
        b.data -= step * spread * b.grad
        # The path jumps back and forth across the hinge's kinks, but its average converges.
        # So does the average of −∂loss/∂margin, and its limit is the dual's α.
        share = 3 / (t + 2)
        mean_w += share * (w.data - mean_w)
        mean_b += share * (b.item() - mean_b)
        mean_alpha += share * (-loss.find("margin").grad - mean_alpha)
        if t % 100 == 0 or t == max_iter:
            alpha = balance(np.minimum(mean_alpha, C), y, C)
            solution = certify_linear(X, y, C, mean_w, mean_b, alpha, t)
            if solution.gap <= tol:
                break
    return solution._replace(b=solution.b - center @ solution.w)


@estimator
class LinearSVM(SVM):
    """The linear SVM, which minimises ½‖w‖² + C·Σ max(0, 1 − y·(w·x + b)).

    `classes_[1]` is the +1 side. With more classes, each is set against the rest.
    `coef_` holds w, of shape (1, features); `SVM` lists the other attributes.

    Args:
        C: The penalty for slack. `np.inf` is the hard margin.
        solver: "newton", or "sgd" for plain subgradient descent.
        tol: The relative duality gap to reach. With "newton", up to 500 examples are
            solved exactly whatever it is.
        max_iter: The most steps to take; None means 1,000, or 5,000 for "sgd".
        lr: A factor on the steps of "sgd".
        class_weight: A dict from class to a factor on C, or "balanced".
        random_state: Accepted as in scikit-learn. It has no effect: no solver is random.

    >>> X = [[0, 0], [-1, -1], [2, 0], [0, 1], [2, 2]]
    >>> svm = LinearSVM(C=np.inf).fit(X, [-1, -1, 1, 1, 1])
    >>> svm.coef_, svm.intercept_
    (array([[1., 2.]]), array([-1.]))
    >>> svm.alpha_
    array([2.5, 0. , 0.5, 2. , 0. ])
    """

    C: float = 1.0
    _: KW_ONLY
    solver: str = "newton"
    tol: float = 1e-4
    max_iter: int | None = None
    lr: float = 1.0
    class_weight: ClassWeight = None
    random_state: Any = None

    _allowed = ALLOWED | {"solver": ["newton", "sgd"]}

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Find the widest margin. An example's weight multiplies its C."""
        with self._fitting(X, y) as X:
            if self.solver == "sgd" and np.isinf(self.C):
                raise ValueError('A hard margin has no subgradient: use solver="newton".')
            data = self._examples(X, y, sample_weight)
            tasks, X = list(self._tasks(data.codes, data.weights)), data.weighted().X
            if self.solver == "sgd":
                solve = partial(descend, X, lr=self.lr, max_iter=self._max_iter or 5000)
            else:
                solve = partial(Newton(X).solve, max_iter=self._max_iter)
            solving = (solve(task.y, task.C, tol=self.tol) for task in tasks)
            solutions = self._solve(data, tasks, solving, cure="KernelSVM")
            self.coef_ = np.array([solution.w for solution in solutions])
            self.intercept_ = np.array([solution.b for solution in solutions])
            self._report(data, tasks, solutions)
        return self

    def _tasks(self, codes: Array, weights: Array) -> Iterator[Task]:
        rows = np.flatnonzero((weights > 0) & (codes >= 0))
        C, labels = float(self.C) * weights[rows], self._one_vs_rest(codes[rows])
        positives = self.classes_[self._positives()].tolist()
        rest = "the rest" if len(positives) > 1 else repr(self.classes_.tolist()[0])
        for machine, (positive, y) in enumerate(zip(positives, labels, strict=True)):
            yield Task(f"class {positive!r} against {rest}", rows, y, C, machine)

    def _loss(self, machine: int, X: Array, y: Tensor, C: Tensor) -> Tensor:
        w = self._leaf("w", machine, self.coef_[machine])
        b = self._leaf("b", machine, self.intercept_[machine])
        return objective(w, b, Tensor(X, name="X"), y, C)
