"""The linear support vector machine."""

from collections.abc import Iterator
from typing import Self

import numpy as np

from .. import Tensor
from . import inputs, subgradient
from .base import Examples
from .duality import Solution
from .inputs import Array, ClassWeight, Data
from .newton import Newton
from .scaling import centred
from .svm import SVM, Task, linear_graph


class LinearSVM(SVM):
    """Minimises ½‖w‖² + C·Σ max(0, 1 − y·(w·x + b)), and proves it by the duality gap.

    `classes_[1]` is the +1 side. With more classes, each is set against the rest.
    `coef_` holds w, of shape (1, features); `SVM` lists the other attributes.

    Args:
        C: The price of slack. `np.inf` is the hard margin.
        solver: "newton", or "sgd" for plain subgradient descent.
        tol: The relative duality gap to reach. With "newton", up to 500 examples are
            solved exactly whatever it is.
        max_iter: The most steps to take; None means 1,000, or 5,000 for "sgd".
        lr: A factor on the steps of "sgd".
        class_weight: A dict from class to a factor on C, or "balanced".

    >>> X = [[0, 0], [-1, -1], [2, 0], [0, 1], [2, 2]]
    >>> svm = LinearSVM(C=np.inf).fit(X, [-1, -1, 1, 1, 1])
    >>> svm.coef_, svm.intercept_
    (array([[1., 2.]]), array([-1.]))
    >>> svm.alpha_
    array([2.5, 0. , 0.5, 2. , 0. ])
    """

    def __init__(
        self,
        C: float = 1.0,
        *,
        solver: str = "newton",
        tol: float = 1e-4,
        max_iter: int | None = None,
        lr: float = 1.0,
        class_weight: ClassWeight = None,
    ) -> None:
        self.C = C
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.lr = lr
        self.class_weight = class_weight

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Find the widest margin. An example's weight multiplies its C."""
        self._check_parameters()
        with self._fitting(X, y) as X:
            data = self._learn_classes(X, y, sample_weight)
            # Moving the origin changes only b, and keeps the digits that an offset would take.
            X, center = centred(data.weighted().X)
            newton = Newton(X) if self.solver == "newton" else None

            def solve(task: Task) -> Solution:
                if newton:
                    return newton.solve(task.y, task.C, self.tol, self.max_iter)
                steps = self.max_iter or 5000
                return subgradient.descend(X, task.y, task.C, self.lr, self.tol, steps)

            tasks = list(self._tasks(data))
            solutions = self._solve_each(tasks, solve, cure="KernelSVM")
            self._keep_support(data, tasks, solutions)
            self.coef_ = np.array([solution.w for solution in solutions])
            self.intercept_ = [solution.b for solution in solutions] - self.coef_ @ center
            self._report(data, tasks, solutions)
        return self

    def _check_parameters(self) -> None:
        super()._check_parameters()
        inputs.check_choice("solver", self.solver, ["newton", "sgd"])
        inputs.check_number("lr", self.lr)
        if self.solver == "sgd" and np.isinf(self.C):
            raise ValueError(
                'A hard margin has no subgradient: use solver="newton" or a finite C.'
            )

    def _tasks(self, data: Examples) -> Iterator[Task]:
        rows = np.flatnonzero(data.weights)
        C, labels = self._prices(data.weights[rows]), self._one_vs_rest(data.codes[rows])
        positives = self.classes_[self._positives()].tolist()
        for machine, (positive, y) in enumerate(zip(positives, labels, strict=True)):
            slots = np.broadcast_to(machine, len(rows))
            yield Task(f"class {positive!r} against the rest", rows, y, C, slots)

    def _scores(self, X: Array) -> Array:
        scores: Array = X @ self.coef_.T + self.intercept_
        return scores

    _machine_scores = _scores

    def _graph(self, X: Array, machine: int, suffix: str) -> tuple[Tensor, Tensor]:
        return linear_graph(X, self.coef_[machine], self.intercept_[machine], suffix)
