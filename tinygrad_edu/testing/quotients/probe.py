"""A function near one point: how it changes along a direction, and what its gradient claims.

The function is seen as a map between flat vectors. With an upstream gradient u, the claim
is the gradient of `u @ f(x)`, so along a direction v it gives the slope `claim @ v`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...core.op import Array

EPSILON = float(np.finfo(np.float64).eps)
AGREEMENT = 1e-7  # numbers this close, relatively, are the same number
MAX_OUTPUTS = 1024  # more outputs are summed in groups, to keep a table small


@dataclass
class Probe:
    """A function, its gradient, a point, the output there, and an upstream gradient."""

    value: Callable[[Array], Array]
    gradient: Callable[[Array], Array]  # at x, for an upstream gradient
    x: Array
    out: Array
    upstream: Array

    def __post_init__(self) -> None:
        self.unweighted = np.flatnonzero(self.upstream == 0)  # outputs that do not count
        self.size = self.pool(np.abs(self.upstream * self.out))
        self.magnitudes = np.where(np.isfinite(self.x), np.abs(self.x), 0.0)
        # What a step is measured against: each element's own size, if it has one.
        self.scales = np.where(self.magnitudes < 1e-290, 1e-2, self.magnitudes)

    @cached_property
    def claim(self) -> Array:
        return self.gradient(self.upstream)

    def terms(self, direction: Array) -> Array:
        """The terms of the claimed slope. Only the elements that move have one."""
        return self.claim[direction != 0] * direction[direction != 0]

    def pool(self, terms: Array) -> Array:
        """Set the unweighted outputs to 0, even a NaN, and sum the rest in groups if many."""
        terms[self.unweighted] = 0
        if len(terms) <= MAX_OUTPUTS:
            return terms
        return np.add.reduceat(terms, np.arange(0, len(terms), len(terms) // MAX_OUTPUTS))

    def change(self, step: Array) -> Array:
        """How far each output moves when x moves by `step`, times its upstream gradient."""
        return self.pool(self.upstream * (self.value(self.x + step) - self.out))

    def scale_along(self, direction: Array) -> float:
        """The multiple of a direction that changes some element by its own size."""
        return float(1 / (np.abs(direction) / self.scales).max())

    def sides(self, direction: Array, h: float) -> Array:
        """The textbook quotients of each output: to the left, and to the right."""
        return np.array([-self.change(-h * direction), self.change(h * direction)]) / h

    def confirm(self, direction: Array, slope: float, size: float) -> tuple[float, ...]:
        """A central quotient that matches `slope` to seven digits of `size`, and its error.

        Empty if there is none. Such a match is not chance. It takes a few calls, and a table
        takes sixty.
        """
        scale = self.scale_along(direction)
        h = 1e-5 * scale
        if slope == 0:
            error = EPSILON * self.size.sum() / (1000 * h)
            moves = (self.change(k * h * direction).any() for k in (1000, -1000, 1, -1))
            return (0.0, error) if error < 1e-9 and not any(moves) else ()
        for _ in range(2):
            left, right = self.sides(direction, h)
            central = float((left + right).sum() / 2)
            noise = EPSILON * self.size[right != 0].sum() / h
            error = abs(central - slope) + noise
            if error <= AGREEMENT * size and np.abs(right - left).sum() <= 1e-2 * size:
                return central, error
            # Try once more: with a longer step if noise is the problem, else a shorter one.
            excess = 20 * noise / (AGREEMENT * size)
            h = min(h * excess, 1e-2 * max(scale, 1)) if excess > 2 else h / 100
        return ()
