"""The kernel SVM's dual by sequential minimal optimisation (SMO).

In terms of β = α·y, the dual is to maximise y·β − ½βᵀKβ, with Σβ = 0 and each β between
`low` and `high`. Its gradient is y − Kβ. Moving an amount from one β to another keeps the
sum, and pays as long as the receiver's gradient is the larger.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from .duality import EXACT, HOMEWORK, Solution, certify_kernel, snap
from .errors import NotSeparableError
from .gram import Gram
from .inputs import Array
from .newton import Newton
from .scaling import centred

TOLERANCES = [0.03, *(10.0**-k for k in range(3, 14))]
RETURNING = 768  # the most free points in a working set


def solve(problem: "Dual", tol: float, max_iter: int | None) -> Solution:
    """Take pair steps to ever finer tolerances, and try to finish exactly after each."""
    n = len(problem.y)
    max_iter = max_iter or problem.steps + 200_000 + 200 * n
    patience = problem.steps + 1000 + 5 * n
    for tolerance in TOLERANCES:
        while not problem.ascend(tolerance, min(patience, max_iter)):
            if problem.steps >= max_iter:
                return problem.certify()
            if solution := _solve_on_features(problem, tol):
                return solution
            patience *= 3
        exact = problem.finish()
        if exact or (not problem.is_homework and tolerance <= 1e-3):
            solution = problem.certify()
            if solution.gap <= tol:
                return solution
    return problem.certify()


def _solve_on_features(problem: "Dual", tol: float) -> Solution | None:
    """Pair steps crawl when K is nearly singular. But then a few features reproduce K."""
    gram = problem.gram
    affordable = int(np.sqrt(5e3 * problem.steps / gram.n))  # about the time spent so far
    max_rank = gram.n if gram.n <= HOMEWORK else min(affordable, gram.max_rank)
    features = gram.factor(max_rank)
    if features is None:
        return None
    found = Newton(centred(features)[0]).solve(problem.y, problem.C, tol / 10)
    crawled = problem.certify()
    problem.move_to(found.alpha * problem.y)
    problem.check_separable()
    problem.finish()
    return min(problem.certify(), crawled, key=lambda solution: solution.primal)


class Dual:
    """A feasible β and the gradient there."""

    def __init__(self, gram: Gram, y: Array, C: Array, steps: int = 0) -> None:
        self.gram, self.y, self.C = gram, y, C
        self.low, self.high = np.minimum(y * C, 0), np.maximum(y * C, 0)
        self.beta, self.gradient = np.zeros(len(y)), y.copy()
        self.size = float(np.abs(gram.diagonal).max()) or 1.0  # of the kernel's values
        self.steps = steps  # above 0 for what is left of a larger problem
        self.is_homework = len(y) <= HOMEWORK and not steps

    def certify(self) -> Solution:
        """Return the current solution with its duality gap."""
        return certify_kernel(self.y, self.C, self.beta, self.y - self.gradient, self.steps)

    def move_to(self, beta: Array) -> None:
        """Jump to another feasible β."""
        self.beta, self.gradient = beta, self._gradient_at(beta)

    def check_separable(self) -> None:
        """The dual never exceeds ½‖w‖², so a huge one proves that there is no real margin."""
        if self.C[0] == np.inf and self.beta @ (self.y + self.gradient) * self.size > 1e14:
            raise NotSeparableError

    def ascend(self, tolerance: float, max_steps: int) -> bool:
        """Take pair steps until no two gradients differ by `tolerance`; say if that was met."""
        while True:
            receivers = np.where(self.beta < self.high, self.gradient, -np.inf)
            givers = np.where(self.beta > self.low, self.gradient, np.inf)
            violation = receivers.max() - givers.min()
            if violation <= tolerance or self.steps >= max_steps:
                return bool(violation <= tolerance)
            if self.gram.rows_are_cheap:
                self.beta, self.gradient = self._pair_steps(
                    self.gram.row_reader(), np.arange(self.gram.n), tolerance, max_steps
                )
            else:
                self._ascend_subset(receivers, givers, max(tolerance, violation / 8), max_steps)
            self.check_separable()

    def _ascend_subset(
        self, receivers: Array, givers: Array, tolerance: float, max_steps: int
    ) -> None:
        """Work on the worst offenders and the free points; then update the rest in one go."""
        newcomers = min(192, 16 + self.gram.n // 32)  # from each side
        free = np.flatnonzero(receivers == givers)
        free = free[self.steps % 7 :: 1 + len(free) // RETURNING]
        if self.steps < self.gram.n:  # early on, few of them stay free
            free = free[:: 1 + len(free) // newcomers]
        up = np.argpartition(-receivers, newcomers)[:newcomers]
        down = np.argpartition(givers, newcomers)[:newcomers]
        middle = (receivers.max() + givers.min()) / 2
        up, down = up[receivers[up] > middle], down[givers[down] < middle]
        rows = np.unique(np.concatenate([free, up, down]))
        K, beta = self.gram.block(rows), self.beta.copy()
        max_steps = min(max_steps, self.steps + 4 * len(rows))
        beta[rows], _ = self._pair_steps(K.__getitem__, rows, tolerance, max_steps)
        self.move_to(beta)

    def _pair_steps(
        self, row: Callable[[int], Array], rows: Array, tolerance: float, max_steps: int
    ) -> tuple[Array, Array]:
        """SMO's inner loop over `rows`, whose K[i] is `row(i)`. Returns β and the gradient."""
        beta, low, high = self.beta[rows], self.low[rows], self.high[rows]
        gradient, halves = self.gradient[rows], self.gram.diagonal[rows] / 2
        floor = 1e-15 * self.size
        # Adding an infinity takes a point that is at its bound out of the choice.
        full, empty = np.where(beta < high, 0, -np.inf), np.where(beta > low, 0, np.inf)
        distances: dict[int, Array] = {}
        while self.steps < max_steps:
            self.steps += 1
            i = int((gradient + full).argmax())
            Ki, slopes = row(i), gradient.item(i) - (gradient + empty)
            # A pair's curvature is its squared distance in feature space, here halved. A step
            # gains slope²/curvature, so the best partner has the largest slope/distance.
            if i not in distances:
                distances[i] = np.sqrt(np.maximum(halves - Ki + halves.item(i), floor))
            j = int((slopes / distances[i]).argmax())
            slope = slopes.item(j)
            if slope <= tolerance and slopes.item(slopes.argmax()) <= tolerance:
                break
            room, stock = high.item(i) - beta.item(i), beta.item(j) - low.item(j)
            amount = min(slope / (2 * distances[i].item(j) ** 2), room, stock)
            beta[i] = high.item(i) if amount == room else beta.item(i) + amount
            beta[j] = low.item(j) if amount == stock else beta.item(j) - amount
            full[i], empty[i] = (-np.inf if amount == room else 0.0), 0.0
            full[j], empty[j] = 0.0, (np.inf if amount == stock else 0.0)
            gradient -= amount * (Ki - row(j))
        return beta, gradient

    def finish(self) -> bool:
        """Try to land on the exact optimum, by linear solves; say whether that worked.

        Once it is known which points are free, the rest is a linear system: their margins
        are 1, and Σβ = 0. If its solution shows that the guess was wrong, correct the guess
        and solve again.
        """
        beta, gradient = self.beta, self.gradient
        free = (beta > self.low) & (beta < self.high)
        if not free.any():
            return bool(gradient[beta < self.high].max() <= gradient[beta > self.low].min())
        fewest: Any = len(beta)
        for _ in range(10):
            rows = np.flatnonzero(free)
            # Give up on a system that would take longer than the pair steps did.
            if not len(rows) or (len(rows) ** 3 > 4e4 * self.steps and not self.is_homework):
                return False
            beta = beta.copy()
            change, b = _equalise(self.gram.block(rows), gradient[rows], -beta.sum())
            if not np.abs(change).max() * self.size < 1e12:  # all digits would be lost
                return False
            beta[rows] += change
            outside = (beta < self.low) | (beta > self.high)
            beta = np.clip(beta, self.low, self.high)
            gradient = self._gradient_at(beta)
            noise = EXACT + 1e-15 * self.size * np.abs(beta).max()
            wants_up = (gradient > b + noise) & (beta < self.high)
            wants_down = (gradient < b - noise) & (beta > self.low)
            wrong = np.count_nonzero(outside | ((wants_up | wants_down) & ~free))
            if not (wrong or wants_up.any() or wants_down.any()):
                self.beta, self.gradient = self.y * snap(np.abs(beta), self.C), gradient
                return True
            if wrong > 2 * fewest + 2:
                return False
            fewest, free = min(fewest, wrong), (free | wants_up | wants_down) & ~outside
        return False

    def _gradient_at(self, beta: Array) -> Array:
        moved = np.flatnonzero(beta != self.beta)
        gradient: Array = self.gradient - self.gram.combine(moved, (beta - self.beta)[moved])
        return gradient


def _equalise(K: Array, gradient: Array, total: float) -> tuple[Array, float]:
    """Solve K·change + b = gradient and Σ change = total."""
    n = len(K)
    size = np.abs(K.diagonal()).max() or 1.0
    system = np.full((n + 1, n + 1), size)
    system[:n, :n], system[n, n] = K, 0
    system.flat[: -1 : n + 2] += 1e-11 * size  # repeated points would make it singular
    try:
        solution = np.linalg.solve(system, np.append(gradient, size * total))
    except np.linalg.LinAlgError:
        return np.full(n, np.inf), 0.0
    change = solution[:n]
    return change + (total - change.sum()) / n, size * solution[n]
