"""Many small kernel SVMs at once: one for each pair of classes.

On a small problem, a NumPy call costs more than its arithmetic. So here each array has a row
per machine, and one call serves them all. This is only the common path, of pair steps and a
few linear solves. A machine that is not exact by then goes on alone, in `smo.py`.
"""

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ...tensor.values import Array
from ..kernels import Kernel, Precomputed
from ..scaling import blocks
from . import smo
from .dual import Dual
from .duality import EXACT, TINY, Solution, Task, primal
from .finish import equalise
from .gram import Gram

TOLERANCES = [3e-2, 3e-3, 3e-4, 3e-5, 3e-6]
STRIDE = 8  # the pair steps between two checks of which machines are done
FEWEST = 3  # fewer machines than this are faster one by one


def pays(points: Array, codes: Array, megabytes: float) -> bool:
    """Whether the machines are many and small, and K fits into half the `megabytes`."""
    (n, width), counts = points.shape, np.bincount(codes[codes >= 0])
    # The more features, the more is saved by sharing the kernel values.
    small = counts.max() <= 400 + width / 4
    return bool(len(counts) >= 5 and small and 16 * n**2 <= megabytes * 2**20)


def solve(
    kernel: Kernel,
    points: Array,
    codes: Array,
    tasks: list[Task],
    tol: float,
    max_iter: int | None,
    megabytes: float,
) -> list[Solution]:
    """Solve soft-margin tasks. `codes` are the examples' classes, or -1 if in no task."""
    order, unused = np.argsort(codes, kind="stable"), np.count_nonzero(codes < 0)
    K = Gram(kernel, points[order[unused:]], megabytes, dense=True).store
    places = np.argsort(order) - unused
    widths = np.array([len(task.y) + abs(task.y.sum()) for task in tasks], dtype=int)
    solutions = {}
    for group in _alike(widths, cells=2**15):
        batch = Batch(K, places, [tasks[k] for k in group])
        batch.ascend(np.minimum(100 + batch.sizes, max_iter or np.inf))
        exact = batch.is_exact()
        for k, solution in enumerate(batch.certify()):
            if not (exact[k] and solution.gap <= tol):
                solution = smo.solve(batch.alone(k, megabytes / 2), tol, max_iter)
            solutions[group[k]] = solution
    return [solutions[k] for k in range(len(tasks))]


class Batch:
    """The duals of `dual.py`, a row each, on a Gram matrix K that is sorted by class.

    A machine's points are then two runs of K's columns, which are quick to read. All runs
    are equally long: where one takes in points of another class, those get C = 0.

    The gradient is kept twice. `receivers` has −∞ where β cannot rise, and `givers` has +∞
    where it cannot fall. A *cell* is a position in these arrays, counted through all rows.
    """

    def __init__(self, K: Array, places: Array, tasks: list[Task]) -> None:
        """`places` gives each example's row in K."""
        self.K, self.sizes = K, np.array([len(task.y) for task in tasks])
        y = np.concatenate([task.y for task in tasks])
        place = places[np.concatenate([task.rows for task in tasks])]
        run = 2 * np.repeat(np.arange(len(tasks)), self.sizes) + (y < 0)
        length = int(np.bincount(run).max())
        starts = np.full(2 * len(tasks), len(K) - length)
        np.minimum.at(starts, run, place)
        self.runs, self.starts = sliding_window_view(K, length, axis=1), starts.reshape(-1, 2)
        self.points = (starts[:, None] + np.arange(length)).reshape(len(tasks), -1)
        cells = run * length + place - starts[run]
        self.cells = np.split(cells, self.sizes.cumsum()[:-1])  # of each task's examples

        self.y, self.C, self.beta = np.zeros((3, *self.points.shape))
        self.y.put(cells, y)
        self.C.put(cells, np.concatenate([task.C for task in tasks]))
        self.low, self.high = np.minimum(self.y * self.C, 0), np.maximum(self.y * self.C, 0)
        self.receivers = np.where(self.high > 0, self.y, -np.inf)
        self.givers = np.where(self.low < 0, self.y, np.inf)
        self.halves, self.size = K.diagonal()[self.points] / 2, abs(K.diagonal()).max() or 1.0
        self.steps = np.zeros(len(tasks), dtype=int)

    def ascend(self, max_steps: Array) -> None:
        """Take pair steps to ever finer tolerances, and try to finish exactly after each."""
        left = np.arange(len(self.beta))
        for tolerance in TOLERANCES:
            busy = left
            while len(busy := busy[self.steps[busy] + STRIDE <= max_steps[busy]]) >= FEWEST:
                self._pair_steps(busy)
                busy = busy[self._steepest(busy) > tolerance]
            busy = left = left[self.steps[left] + STRIDE <= max_steps[left]]
            for _ in range(3):
                busy = self._solve_free(busy)
            left = left[self._steepest(left) > EXACT]
            if len(left) < FEWEST:
                break

    def is_exact(self) -> Array:
        """Mark the machines at their optimum, with no β very near a bound but not on it."""
        distance = np.minimum(self.beta - self.low, self.high - self.beta)
        traces = (distance > 0) & (distance < TINY * abs(self.beta).max(axis=1, keepdims=True))
        return (self._steepest(slice(None)) <= EXACT) & ~traces.any(axis=1)

    def certify(self) -> list[Solution]:
        """Evaluate both objectives of every machine."""
        gradient = np.where(self.beta < self.high, self.receivers, self.givers)
        scores = np.where(self.C > 0, self.y - gradient, 0)
        b = (self.receivers.max(axis=1) + self.givers.min(axis=1)) / 2
        alpha, margins = np.abs(self.beta), self.y * (scores + b[:, None])
        norms = np.vecdot(self.beta, scores)
        upper, lower = primal(norms, margins, self.C), alpha.sum(axis=1) - 0.5 * norms
        figures = np.column_stack([b, norms, upper, lower]).tolist()
        return [
            Solution(alpha.take(own), None, bias, margins.take(own), norm, top, bottom, steps)
            for own, (bias, norm, top, bottom), steps in zip(
                self.cells, figures, self.steps.tolist(), strict=True
            )
        ]

    def alone(self, k: int, megabytes: float) -> Dual:
        """Return machine k's problem as it stands."""
        own = self.cells[k]
        gram = Gram(Precomputed(self.K), self.points.take(own)[:, None], megabytes)
        problem = Dual(gram, self.y.take(own), self.C.take(own))
        problem.move_to(self.beta.take(own))
        problem.steps = self.steps.item(k)
        return problem

    def _steepest(self, machines: Array | slice) -> Array:
        return self.receivers[machines].max(axis=1) - self.givers[machines].min(axis=1)

    def _pair_steps(self, machines: Array) -> None:
        """Take the steps of `smo.pair_steps`, `STRIDE` of them in each of these machines.

        One form cannot serve both. This one is three to five times slower for a single
        machine, and that one two to five times slower for many.
        """
        receivers, givers = self.receivers[machines], self.givers[machines]
        halves, starts = self.halves[machines], self.starts[machines]
        width = receivers.shape[1]
        firsts = np.arange(0, receivers.size, width)
        shift = machines * width - firsts  # from a position in these rows to its cell
        for _ in range(STRIDE):
            i = firsts + receivers.argmax(axis=1)
            Ki = self.runs[self.points.take(i + shift)[:, None], starts].reshape(-1, width)
            slopes = receivers.take(i)[:, None] - givers
            curvatures = np.maximum(halves - Ki + halves.take(i)[:, None], 1e-15 * self.size)
            j = firsts + (slopes * np.abs(slopes) / curvatures).argmax(axis=1)
            Kj = self.runs[self.points.take(j + shift)[:, None], starts].reshape(-1, width)
            best = np.maximum(slopes.take(j), 0) / (2 * curvatures.take(j))

            pair, gradient = np.array([i, j]), np.array([receivers.take(i), givers.take(j)])
            cells = pair + shift
            beta, low, high = self.beta.take(cells), self.low.take(cells), self.high.take(cells)
            bounds = np.array([high[0], low[1]])
            room = np.abs(bounds - beta)
            amount = np.minimum(best, np.minimum(room[0], room[1]))
            beta = np.where(amount == room, bounds, beta + np.array([amount, -amount]))
            self.beta.put(cells, beta)
            receivers.put(pair, np.where(beta < high, gradient, -np.inf))
            givers.put(pair, np.where(beta > low, gradient, np.inf))
            fall = amount[:, None] * (Ki - Kj)
            receivers -= fall
            givers -= fall
        self.receivers[machines], self.givers[machines] = receivers, givers
        self.steps[machines] += STRIDE

    def _solve_free(self, machines: Array) -> Array:
        """Give the free points equal gradients. Returns the machines that a bound stopped."""
        free = self.receivers[machines] == self.givers[machines]
        counts, stopped = free.sum(axis=1), np.zeros(len(machines), dtype=bool)
        for group in _alike(counts**2, cells=2**16):
            if (count := counts[group[0]]) > 1:
                columns = np.argsort(~free[group], axis=1, kind="stable")[:, :count]
                stopped[group] = self._equalise(machines[group], columns)
        return machines[stopped]

    def _equalise(self, machines: Array, columns: Array) -> Array:
        """Solve for the free points among `columns`; the others only fill up a system."""
        cells = machines[:, None] * self.beta.shape[1] + columns
        beta, low, high = self.beta.take(cells), self.low.take(cells), self.high.take(cells)
        free, points = (beta > low) & (beta < high), self.points.take(cells)
        gradient = np.where(free, self.receivers.take(cells), 0)
        K = self.K.take(points[:, :, None] * len(self.K) + points[:, None])
        change, _ = equalise(K, gradient, 0.0, ridge=np.where(free, 0, 1e30 * self.size))
        uphill = np.vecdot(change, gradient) > 0  # it need not be, if K is indefinite
        change = np.where(free & uphill[:, None], change, 0)

        bounds = np.where(change > 0, high, low)
        reach = np.where(change != 0, np.abs(bounds - beta) / (np.abs(change) + 1e-100), np.inf)
        share = reach.min(axis=1, keepdims=True, initial=1)
        change *= share
        beta = np.where(reach == share, bounds, np.clip(beta + change, low, high))
        self.beta.put(cells, beta)
        self.receivers.put(cells[beta == high], -np.inf)
        self.givers.put(cells[beta == low], np.inf)
        for part in blocks(len(machines), columns.shape[1] * self.beta.shape[1]):
            own = machines[part]
            rows = self.runs[points[part, :, None], self.starts[own, None]]
            fall = (change[part, None] @ rows.reshape(*rows.shape[:2], -1))[:, 0]
            self.receivers[own] -= fall
            self.givers[own] -= fall
        return share[:, 0] < 1


def _alike(sizes: Array, cells: int) -> Iterator[Array]:
    """Group the indices of `sizes`, largest first, to fill about `cells` when padded."""
    queue = np.argsort(-sizes, kind="stable")
    while len(queue):
        count = max(1, cells // max(1, sizes[queue[0]]))
        yield queue[:count]
        queue = queue[count:]
