"""The kernel SVM's dual by sequential minimal optimisation (SMO).

In terms of β = α·y, the dual is to maximise y·β − ½βᵀKβ, with Σβ = 0 and each β between
`low` and `high`. Its gradient is y − Kβ. Moving an amount from one β to another keeps the
sum, and pays as long as the receiver's gradient is the larger.
"""

import numpy as np

from .duality import EXACT, HOMEWORK, Solution, certify_kernel, snap
from .errors import NotSeparableError
from .gram import SMALL, Gram
from .inputs import Array
from .newton import Newton

WORKING_SET = 128


def solve(gram: Gram, y: Array, C: Array, tol: float, max_iter: int | None) -> Solution:
    """Take pair steps to ever finer tolerances, and try to finish exactly after each."""
    problem = Dual(gram, y, C)
    max_iter = max_iter or 200_000 + 200 * len(y)
    patience = 1000 + 5 * len(y)
    for tolerance in [3e-2, *np.logspace(-3, -13, 11)]:
        while not problem.ascend(tolerance, min(patience, max_iter)):
            if problem.steps >= max_iter:
                return problem.certify()
            if solution := _solve_on_features(problem, tol):
                return solution
            patience *= 3
        exact = problem.finish()
        if exact or (len(y) > HOMEWORK and tolerance <= 1e-3):
            solution = problem.certify()
            if solution.gap <= tol:
                return solution
    return problem.certify()


def _solve_on_features(problem: "Dual", tol: float) -> Solution | None:
    """Pair steps crawl when K is nearly singular. But then a few features reproduce K."""
    gram = problem.gram
    affordable = int(np.sqrt(2e4 * problem.steps / gram.n))  # about the time spent so far
    max_rank = gram.n if gram.n <= HOMEWORK else min(affordable, gram.capacity // 4)
    features = gram.factor(max_rank)
    if features is None:
        return None
    found = Newton(features - features.mean(axis=0)).solve(problem.y, problem.C, tol / 10)
    crawled = problem.certify()
    problem.move_to(found.alpha * problem.y)
    problem.finish()
    return min(problem.certify(), crawled, key=lambda solution: solution.gap)


class Dual:
    """A feasible β and the gradient there."""

    def __init__(self, gram: Gram, y: Array, C: Array) -> None:
        self.gram, self.y, self.C = gram, y, C
        self.low, self.high = np.minimum(y * C, 0), np.maximum(y * C, 0)
        self.beta, self.gradient = np.zeros(len(y)), y.copy()
        self.steps = 0

    def certify(self) -> Solution:
        """Return the current solution with its duality gap."""
        return certify_kernel(self.y, self.C, self.beta, self.y - self.gradient, self.steps)

    def move_to(self, beta: Array) -> None:
        """Jump to another feasible β."""
        self.beta, self.gradient = beta, self._gradient_at(beta)
        # The dual never exceeds ½‖w‖², so it bounds the margin's width from above.
        if self.C[0] == np.inf and beta @ (self.y + self.gradient) * self._size() > 1e14:
            raise NotSeparableError

    def ascend(self, tolerance: float, max_steps: int) -> bool:
        """Take pair steps until no two gradients differ by `tolerance`; say if that was met."""
        rows = np.arange(0)
        while True:
            receivers = np.where(self.beta < self.high, self.gradient, -np.inf)
            givers = np.where(self.beta > self.low, self.gradient, np.inf)
            violation = receivers.max() - givers.min()
            if violation <= tolerance or self.steps >= max_steps:
                return bool(violation <= tolerance)
            rows = self._working_set(receivers, givers, rows)
            whole = len(rows) == len(self.y)
            beta = self.beta.copy()
            beta[rows], steps = pair_steps(
                self.gram.block(rows),
                self.gradient[rows],
                self.beta[rows],
                self.low[rows],
                self.high[rows],
                tolerance if whole else max(tolerance, violation / 5),
                min(max_steps - self.steps, 4 * len(rows)),
            )
            self.steps += max(steps, 1)
            self.move_to(beta)

    def _working_set(self, receivers: Array, givers: Array, previous: Array) -> Array:
        """The worst offenders on each side, with some free points of the last set."""
        if len(self.y) <= SMALL:
            return np.arange(len(self.y))
        free = previous[receivers[previous] == givers[previous]]
        free = free[:: 1 + 2 * len(free) // WORKING_SET]
        half = (WORKING_SET - len(free)) // 2
        up, down = (
            np.argpartition(-receivers, half)[:half],
            np.argpartition(givers, half)[:half],
        )
        return np.unique(np.concatenate([free, up, down]))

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
        fewest = len(beta)
        for _ in range(10):
            rows = np.flatnonzero(free)
            # Give up on a system that would take longer than the pair steps did.
            if not 0 < len(rows) ** 3 <= max(1e5 * self.steps, self._always_affordable()):
                return False
            beta = beta.copy()
            change, b = _equalise(self.gram.block(rows), gradient[rows], -beta.sum())
            beta[rows] += change
            outside = (beta < self.low) | (beta > self.high)
            beta = np.clip(beta, self.low, self.high)
            gradient = self._gradient_at(beta)
            noise = EXACT + 1e-15 * self._size() * np.abs(beta).max()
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

    def _always_affordable(self) -> int:
        return HOMEWORK**3 if len(self.y) <= HOMEWORK else 0

    def _gradient_at(self, beta: Array) -> Array:
        moved = np.flatnonzero(beta != self.beta)
        gradient: Array = self.gradient - self.gram.combine(moved, (beta - self.beta)[moved])
        return gradient

    def _size(self) -> float:
        return float(np.abs(self.gram.diagonal).max()) or 1.0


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
        return np.zeros(n), np.inf
    return solution[:n], size * solution[n]


def pair_steps(
    K: Array,
    gradient: Array,
    beta: Array,
    low: Array,
    high: Array,
    tolerance: float,
    max_steps: int,
) -> tuple[list[float], int]:
    """SMO's inner loop, on one working set. Returns the new β and the number of steps."""
    # A pair's curvature is the squared distance of its two points in feature space.
    diagonal = K.diagonal()
    curvature = diagonal[:, None] + diagonal - 2 * K
    np.maximum(curvature, 1e-15 * (np.abs(diagonal).max() or 1.0), out=curvature)
    worth = 1 / np.sqrt(curvature, dtype=np.float64)
    # Adding an infinity takes a point that is at its bound out of the choice.
    full, empty = np.where(beta < high, 0, -np.inf), np.where(beta > low, 0, np.inf)
    values, lows, highs = beta.tolist(), low.tolist(), high.tolist()  # lists index faster
    for steps in range(max_steps):
        i = (gradient + full).argmax()
        slopes = gradient[i] - (gradient + empty)
        j = (slopes * worth[i]).argmax()  # the gain of a step is ½·slope²/curvature
        slope = slopes.item(j)
        if slope <= tolerance and slopes[slopes.argmax()] <= tolerance:
            return values, steps
        room, stock = highs[i] - values[i], values[j] - lows[j]
        amount = min(slope / curvature.item(i, j), room, stock)
        values[i] = highs[i] if amount == room else values[i] + amount
        values[j] = lows[j] if amount == stock else values[j] - amount
        full[i], empty[i] = -np.inf if values[i] >= highs[i] else 0, 0
        full[j], empty[j] = 0, np.inf if values[j] <= lows[j] else 0
        gradient -= amount * (K[i] - K[j])
    return values, max_steps
