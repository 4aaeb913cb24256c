"""The kernel SVM's dual problem, as its solvers see it.

In terms of β = α·y, the task is to maximise y·β − ½βᵀKβ, with Σβ = 0 and each β between
`low` and `high`. The gradient is y − Kβ. At the optimum it equals the bias b for every free
point, that is, one strictly between its bounds.
"""

import numpy as np

from ...tensor.values import Array
from ..errors import NotSeparableError
from .duality import ALWAYS_EXACT, Solution, certify_kernel, snap
from .gram import Gram


class Dual:
    """A feasible β and the gradient there."""

    def __init__(self, gram: Gram, y: Array, C: Array, steps: int = 0) -> None:
        self.gram, self.y, self.C = gram, y, C
        self.low, self.high = np.minimum(y * C, 0), np.maximum(y * C, 0)
        self.beta, self.gradient = np.zeros(len(y)), y.copy()
        self.lengths = np.sqrt(np.abs(gram.diagonal))  # of the points, in feature space
        self.size = float(self.lengths.max()) ** 2 or 1.0
        self.steps = self.head_start = steps  # above 0 for what is left of a larger problem
        self.must_be_exact = len(y) <= ALWAYS_EXACT and not steps

    def free(self, beta: Array) -> Array:
        """Mark the entries strictly between their bounds."""
        return (beta > self.low) & (beta < self.high)

    def times_kernel(self, vector: Array) -> Array:
        """Return K @ vector, for a vector that is mostly zeros."""
        (rows,) = vector.nonzero()
        return self.gram.combine(rows, vector[rows])

    def gradient_at(self, beta: Array) -> Array:
        """Return the gradient at another β."""
        return self.gradient - self.times_kernel(beta - self.beta)

    def move_to(self, beta: Array) -> None:
        """Move to another feasible β."""
        self.beta, self.gradient = beta, self.gradient_at(beta)

    def objective(self) -> float:
        """Return y·β − ½βᵀKβ."""
        return float(self.beta @ (self.y + self.gradient)) / 2

    def check_separable(self) -> None:
        """The dual never exceeds ½‖w‖², so a huge value proves that the margin is nearly 0."""
        if self.C[0] == np.inf and self.objective() * np.median(self.lengths) ** 2 > 5e13:
            raise NotSeparableError

    def certify(self) -> Solution:
        """Return the current solution with its duality gap."""
        alpha = snap(np.abs(self.beta), self.C, self.lengths)
        return certify_kernel(self.y, self.C, alpha, self.y - self.gradient, self.steps)
