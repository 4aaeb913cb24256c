"""What the two SVMs share: several two-class machines, and what is reported about them."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any, ClassVar

import numpy as np

from ..tensor.tensor import Tensor
from ..tensor.values import Array
from .base import Classifier, Examples, per_machine
from .errors import NotSeparableError, warn
from .inputs import Data
from .solvers.duality import ON_MARGIN, Solution, Task, charged, is_free

MOST_KEPT = 30  # `problems_` is kept for up to this many examples


class SVM(Classifier):
    """The base of `LinearSVM` and `KernelSVM`.

    With more than two classes, `alpha_`, `slack_` and `dual_coef_` have several rows, and
    each number that describes a machine becomes an array.

    Attributes:
        alpha_: The multiplier α of each training example.
        support_: The indices of the examples with α > 0, in rising order.
        on_margin_: The indices of the examples with y·f(x) = 1. A support vector with
            α = C may lie inside the margin, and a point on the margin may have α = 0.
        support_vectors_: The rows of X at the indices `support_`.
        n_support_: The number of support vectors in each class.
        dual_coef_: α·y for the support vectors, of shape `(1, len(support_))`.
        intercept_: The bias b, of shape (1,).
        margin_: The width of the margin, 2/‖w‖.
        slack_: max(0, 1 − y·f(x)) for each training example.
        primal_objective_, dual_objective_: The optimum lies between these two.
        duality_gap_: Their difference, relative to the primal.
        converged_: Whether every gap is within `tol`.
        n_iter_: The number of steps that the solver took.
        problems_: For up to 30 examples, a dict of each machine's data and solution.
    """

    C: float
    tol: float
    problems_: Sequence[dict[str, Any]] = ()
    _read_only: ClassVar[tuple[str, ...]] = ("alpha_", "dual_coef_", "support_vectors_")
    _tasks: Callable[..., Iterable[Task]]  # splits a problem into problems of two classes
    _loss: Callable[..., Tensor]  # one machine's primal objective
    _machine_scores = Classifier._scores  # f(x), with a column for each machine

    def loss(self, X: Data, y: Data, sample_weight: Data = None) -> Tensor:
        """Return ½‖w‖² + C·Σ hinge at the fitted model, as a graph to draw or differentiate.

        Its leaves are named "w" and "b", or "beta" (α·y) and "b" where w is implicit. With
        several classes it is the sum over the machines, whose leaves are "w0", "b0", ...
        """
        X, codes, weights = self._examples(self._matrix(X), y, sample_weight).weighted()
        scores, losses = self._machine_scores(X), []
        for machine, task in enumerate(self._tasks(codes, weights)):
            if not len(task.rows):  # neither class is here, but ½‖w‖² still counts
                task = task._replace(rows=np.array([0]), y=np.ones(1), C=np.zeros(1))
            C = Tensor(charged(task.C, task.y * scores[task.rows, machine]), name="C")
            losses.append(self._loss(machine, X[task.rows], Tensor(task.y, name="y"), C))
        return sum(losses[1:], losses[0]).named("loss")

    def _leaf(self, name: str, machine: int, value: Array | float) -> Tensor:
        suffix = machine if len(self.classes_) > 2 else ""
        return Tensor(value, requires_grad=True, name=f"{name}{suffix}")

    def _solve(
        self, data: Examples, tasks: list[Task], solving: Iterable[Solution], cure: str
    ) -> list[Solution]:
        """Collect the tasks' solutions, and set the attributes that describe their α."""
        solutions: list[Solution] = []
        with suppress(NotSeparableError):
            for solution in solving:
                if solution.gap == self.C == np.inf and not self._max_iter:
                    break
                solutions.append(solution)
        if unsolved := tasks[len(solutions) :]:
            raise NotSeparableError(
                f"The data are not separable ({unsolved[0].name}), or only within rounding "
                f"error, so a hard margin has no solution. Use a finite C, or {cure}."
            )
        beta = np.zeros((1 + np.max(tasks[-1].slots), len(data.X)))
        for task, solution in zip(tasks, solutions, strict=True):
            beta[task.slots, task.rows] = solution.alpha * task.y
        self.alpha_ = per_machine(list(np.abs(beta)))
        self.support_ = np.flatnonzero(beta.any(axis=0))
        self.support_vectors_ = data.X[self.support_]
        self.n_support_ = np.bincount(data.codes[self.support_], minlength=len(self.classes_))
        self.dual_coef_ = beta[:, self.support_]
        if len(data.X) <= MOST_KEPT:
            self.problems_ = [
                task._asdict() | found._asdict() | {"X": data.X[task.rows]}
                for task, found in zip(tasks, solutions, strict=True)
            ]
        return solutions

    def _report(self, data: Examples, tasks: list[Task], solutions: list[Solution]) -> None:
        """Set the attributes that describe margins and gaps. The model can predict by now."""
        margins = np.full((len(self.dual_coef_), len(data.X)), np.inf)
        near = np.zeros(len(data.X), bool)
        for task, solution in zip(tasks, solutions, strict=True):
            margins[task.slots, task.rows] = solution.margins
            if 1000 * solution.gap > ON_MARGIN:  # a free α is only nearly on the margin
                close = np.abs(solution.margins - 1) < min(0.01, 1000 * solution.gap)
                near[task.rows[close & is_free(solution.alpha, task.C)]] = True
        if not data.weights.all():  # no solver saw the examples of weight zero
            rows = np.flatnonzero(data.weights == 0)
            scores = self._machine_scores(data.X[rows])
            for machine, task in enumerate(self._tasks(data.codes[rows], np.ones(len(rows)))):
                margins[task.slots, rows[task.rows]] = task.y * scores[task.rows, machine]
        margins[np.abs(margins - 1) <= ON_MARGIN] = 1
        self.on_margin_ = np.flatnonzero(near | (margins == 1).any(axis=0))
        self.slack_ = per_machine(list(np.maximum(1 - margins, 0)))
        norms = [max(s.norm_squared, 0) ** 0.5 for s in solutions]
        self.margin_ = per_machine([2 / norm if norm else np.inf for norm in norms])
        self.primal_objective_ = per_machine([s.primal for s in solutions])
        self.dual_objective_ = per_machine([s.dual for s in solutions])
        self.duality_gap_ = per_machine([s.gap for s in solutions])
        self.n_iter_ = per_machine([s.n_iter for s in solutions])
        worst = max(s.gap for s in solutions)
        self.converged_ = bool(worst <= max(self.tol, 1e-13))
        if not self.converged_:
            warn(
                f"{type(self).__name__} did not converge: its duality gap is {worst:.1e}, "
                f"above tol={self.tol:g}. Raise max_iter or tol, lower C, or standardise X."
            )
