"""What the two SVMs share: several two-class machines, and what is reported about them."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from .. import Tensor
from . import inputs
from .base import Classifier, Examples, per_machine
from .duality import ON_MARGIN, Solution, is_free, primal
from .errors import NotSeparableError, warn
from .inputs import Array, Data


class Task(NamedTuple):
    """One two-class problem."""

    name: str
    rows: Array  # the examples that take part
    y: Array  # their labels, ±1
    C: Array  # the price of their slack
    slots: Array  # the row of `alpha_` in which each is reported


class SVM(Classifier):
    """The base of `LinearSVM` and `KernelSVM`.

    With more than two classes, `alpha_`, `slack_` and `dual_coef_` have several rows, and
    each figure of a machine becomes an array.

    Attributes:
        alpha_: The multiplier α of each training example.
        support_: The indices of the examples with α > 0, in rising order.
        on_margin_: The indices of the examples with y·f(x) = 1. A support vector with
            α = C may lie inside the margin, and a point on the margin may have α = 0.
        support_vectors_: The rows of X that `support_` names.
        n_support_: The number of support vectors in each class.
        dual_coef_: α·y for the support vectors, of shape (1, len(support_)).
        intercept_: The bias b, of shape (1,).
        margin_: The width of the margin, 2/‖w‖.
        slack_: max(0, 1 − y·f(x)) for each training example.
        primal_objective_, dual_objective_: The optimum lies between these two.
        duality_gap_: Their difference, relative to the primal.
        converged_: Whether every gap is within `tol`.
        n_iter_: The number of steps that the solver took.
    """

    C: float
    tol: float
    max_iter: int | None
    intercept_: Array

    def loss(self, X: Data, y: Data, sample_weight: Data = None) -> Tensor:
        """Return ½‖w‖² + C·Σ hinge at the fitted model, as a graph to draw or differentiate.

        Its leaves are named "w" and "b", or "beta" (α·y) and "b" where w is implicit. With
        several classes it is the sum over the machines, whose leaves are "w0", "b0", ...
        """
        data = self._examples(X, y, sample_weight)
        losses = []
        for machine, task in enumerate(self._tasks(data)):
            if not len(task.rows):  # neither class is here, but ½‖w‖² still counts
                task = task._replace(rows=np.array([0]), y=np.ones(1), C=np.zeros(1))
            suffix = str(machine) if len(self.classes_) > 2 else ""
            norm_squared, scores = self._graph(data.X[task.rows], machine, suffix)
            margins = (scores * Tensor(task.y, name="y")).named("margin")
            losses.append(primal(norm_squared, margins, task.C))
        return sum(losses[1:], losses[0]).named("loss")

    def _tasks(self, data: Examples) -> Iterator[Task]:
        """Split a problem of any number of classes into problems of two."""
        raise NotImplementedError

    def _machine_scores(self, X: Array) -> Array:
        """f(x), with a column for each machine."""
        raise NotImplementedError

    def _graph(self, X: Array, machine: int, suffix: str) -> tuple[Tensor, Tensor]:
        """One machine's ‖w‖² and f(x), as tensors."""
        raise NotImplementedError

    def _check_parameters(self) -> None:
        inputs.check_number("C", self.C, inf=True)
        inputs.check_number("tol", self.tol)
        if self.max_iter is not None:
            inputs.check_number("max_iter", self.max_iter, whole=True)

    def _prices(self, weights: Array) -> Array:
        """The price of each example's slack."""
        if np.isinf(self.C):
            return np.full(len(weights), np.inf)
        C = float(self.C) * weights
        if len(C) and not 1e-100 <= C.max() <= 1e100:
            raise ValueError(
                f"C times the weights reaches {C.max():g}: keep it between 1e-100 and 1e100, "
                "or use C=np.inf for a hard margin."
            )
        return C

    def _solve_each(
        self, tasks: list[Task], solve: Callable[[Task], Solution], cure: str
    ) -> list[Solution]:
        """Solve the tasks one by one, and name any whose hard margin has no solution."""
        solutions = []
        for task in tasks:
            try:
                solutions.append(solve(task))
                if solutions[-1].gap == self.C == np.inf and not self.max_iter:
                    raise NotSeparableError
            except NotSeparableError:
                raise NotSeparableError(
                    f"The data are not separable ({task.name}), or only by a margin lost in "
                    f"rounding, so a hard margin has no solution. Use a finite C, or {cure}."
                ) from None
        return solutions

    def _keep_support(
        self, data: Examples, tasks: list[Task], solutions: list[Solution]
    ) -> None:
        """Set the attributes that describe the dual solution."""
        beta = np.zeros((1 + tasks[-1].slots.max(), len(data.X)))
        for task, solution in zip(tasks, solutions, strict=True):
            beta[task.slots, task.rows] = solution.alpha * task.y
        self.alpha_ = per_machine(list(np.abs(beta)))
        self.support_ = np.flatnonzero(beta.any(axis=0))
        self.support_vectors_ = data.X[self.support_]
        self.n_support_ = np.bincount(data.codes[self.support_], minlength=len(self.classes_))
        self.dual_coef_ = beta[:, self.support_]

    def _report(self, data: Examples, tasks: list[Task], solutions: list[Solution]) -> None:
        """Set the attributes that describe margins and gaps. The model can predict by now."""
        margins = np.full((len(self.dual_coef_), len(data.X)), np.inf)
        self._measure_ignored(data, margins)
        gaps, near = [solution.gap for solution in solutions], np.zeros(len(data.X), bool)
        for task, solution, gap in zip(tasks, solutions, gaps, strict=True):
            margins[task.slots, task.rows] = solution.margins
            if 1000 * gap > ON_MARGIN:  # a free support vector is only nearly on the margin
                close = np.abs(solution.margins - 1) < min(0.01, 1000 * gap)
                near[task.rows[close & is_free(solution.alpha, task.C)]] = True
        margins[np.abs(margins - 1) <= ON_MARGIN] = 1
        self.on_margin_ = np.flatnonzero(near | (margins == 1).any(axis=0))
        self.slack_ = per_machine(list(np.maximum(1 - margins, 0)))
        self.margin_ = per_machine([s.width for s in solutions])
        self.primal_objective_ = per_machine([s.primal for s in solutions])
        self.dual_objective_ = per_machine([s.dual for s in solutions])
        self.duality_gap_ = per_machine(gaps)
        self.n_iter_ = per_machine([s.n_iter for s in solutions])
        worst = max(gaps)
        self.converged_ = bool(worst <= max(self.tol, 1e-13))
        if not self.converged_:
            warn(
                f"{type(self).__name__} did not converge: its duality gap is {worst:.1e}, "
                f"above tol={self.tol:g}. Raise max_iter or tol, lower C, or standardise X."
            )

    def _measure_ignored(self, data: Examples, margins: Array) -> None:
        """Fill in the margins of the examples of weight zero, which no solver saw."""
        rows = np.flatnonzero((data.weights == 0) & (data.codes >= 0))
        if len(rows):
            ignored = Examples(data.X[rows], data.codes[rows], np.ones(len(rows)))
            scores = self._machine_scores(ignored.X)
            for machine, task in enumerate(self._tasks(ignored)):
                margins[task.slots, rows[task.rows]] = task.y * scores[task.rows, machine]


def linear_graph(X: Array, w: Array, b: float, suffix: str) -> tuple[Tensor, Tensor]:
    """‖w‖² and X·w + b, as tensors."""
    weights = Tensor(w, requires_grad=True, name=f"w{suffix}")
    bias = Tensor(b, requires_grad=True, name=f"b{suffix}")
    return weights @ weights, Tensor(X, name="X") @ weights + bias
