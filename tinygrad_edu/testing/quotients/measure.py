"""Measure a slope with difference quotients, and estimate the error of the result.

A quotient (f(x + h) - f(x)) / h has two errors. Truncation grows with h, because f is curved.
Rounding noise grows as h shrinks, because it is divided by h. No one step suits every
function, so we make a table with a row for each of many steps, on each side of x. We remove
most of the truncation by Richardson extrapolation, measure the noise, and keep the best row
for each output. The table's arrays have the axes (side, row, output).
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ...core.op import Array

EPSILON = float(np.finfo(np.float64).eps)
AGREEMENT = 1e-7  # numbers this close, relatively, are the same number
MAX_OUTPUTS = 1024  # more outputs are summed in groups, to keep a table small
RATIO = 3.3  # between rows; with a power of two, every row would round alike
SAFETY = 20  # error estimates are rough, so error bars are this many of them wide
FINE_ROWS = 6  # steps so small that all a smooth function shows there is its noise


@dataclass
class Probe:
    """A function, its gradient, a point, the output there, and an upstream gradient.

    The function is seen as a map between flat vectors. With an upstream gradient u, the claim
    is the gradient of `u @ f(x)`, so along a direction v it gives the slope `claim @ v`.
    """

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

    def is_coarse(self, direction: Array) -> bool:
        """Whether the function ignores a tiny step from an ordinary point, as float32 does."""
        x = np.random.default_rng(0).uniform(0.1, 0.2, len(self.x))
        here, near, far = (self.value(x + h * (direction != 0)) for h in (0, 1e-12, 1e-2))
        return bool(np.any((here == near) & (np.abs(here - far) > 0)))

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


@dataclass
class Slopes:
    """The slope of each output to the left and to the right of a point."""

    sides: Array  # (side, output)
    error: Array  # (side, output); infinite where a side has no slope
    noise: Array  # (output,): the rounding error in one value of the function

    def __post_init__(self) -> None:
        # An output has a kink if its two slopes differ by more than their error bars.
        kinked = np.abs(self.sides[1] - self.sides[0]) > self.error.sum(axis=0)
        precise = np.where(self.error[0] < self.error[1], self.sides[0], self.sides[1])
        precise[np.isinf(self.error).all(axis=0)] = np.nan
        self.best = np.where(kinked, self.sides.mean(axis=0), precise)  # one for each output
        # The least and the greatest slope of the outputs' sum: equal, except at a kink.
        self.ends = np.where(kinked, np.sort(self.sides, axis=0), precise).sum(axis=1).tolist()


class QuotientTable:
    """A function's changes along a direction, for a geometric range of steps on both sides.

    The steps run from a few hundred rounding errors of x to beyond the size of any input.
    """

    def __init__(self, probe: Probe, direction: Array) -> None:
        self.size, self.scale = probe.size, probe.scale_along(direction)
        largest = 4 * max(1.0, probe.magnitudes.max()) / np.abs(direction).max()
        bottom, rise = np.log(1e-13 * self.scale), np.log(RATIO)
        self.steps = np.exp(np.arange(bottom, np.log(largest) + rise, rise))[:, None]
        # Negating the left side makes both sides rise where the function does.
        left = [-probe.change(-h * direction) for h in self.steps.flat]
        self.changes = np.array([left, [probe.change(h * direction) for h in self.steps.flat]])
        self.changes[~np.isfinite(self.changes)] = np.nan
        self.quotients = self.changes / self.steps
        # What is left of five neighbouring values once the cubic through them is taken out.
        self.roughness = np.fmax(*np.abs(cancel(self.changes, range(4))))
        self.span = np.nan_to_num(np.abs(self.changes)).max(axis=(0, 1))  # the largest change

    def readings(self) -> list[Slopes]:
        """The slopes, and a second reading if the function may be noisier than it looks.

        Near 0, `log(1 + x)` is constant on intervals of 1e-16, only because of rounding.
        `round(x, 9)` is constant on intervals on purpose. Values alone cannot always tell
        which is which, so a gradient that fits either reading is not wrong.
        """
        fine = self.fine_noise()
        coarse = np.maximum(fine, self.coarse_noise())
        if np.all(coarse <= SAFETY * fine):
            return [self.slopes(coarse)]
        return [self.slopes(fine), self.slopes(coarse)]

    def slopes(self, noise: Array) -> Slopes:
        """Extrapolate the quotients to a step of zero, and keep the best row."""
        # Richardson extrapolation: remove the errors in h, h**2 and h**3.
        estimates = cancel(self.quotients, range(1, 4)) / np.prod(1 - RATIO ** -np.arange(1, 4))
        drift = np.abs(np.diff(estimates, axis=1))
        drift[:, 1:] = np.maximum(drift[:, 1:], drift[:, :-1])  # one could be small by chance
        rows = drift.shape[1]
        rounding = noise + EPSILON * np.abs(self.changes[:, :rows])
        errors = SAFETY * (drift + rounding / self.steps[:rows])
        errors[np.isnan(errors)] = np.inf
        estimates = np.nan_to_num(estimates[:, :rows])

        # Large steps can agree on a false slope, as they do when they span whole periods
        # of a sine. So a row counts only if it agrees with every row below it.
        floor = np.maximum.accumulate(estimates - errors, axis=1)
        ceiling = np.minimum.accumulate(estimates + errors, axis=1)
        undefined = np.logical_or.accumulate(np.isinf(errors), axis=1)
        errors[(floor > ceiling) | undefined] = np.inf

        sides = np.take_along_axis(estimates, errors.argmin(axis=1, keepdims=True), axis=1)
        return Slopes(sides[:, 0], np.where(self.diverges(), np.inf, errors.min(axis=1)), noise)

    def diverges(self) -> Array:
        """Where quotients keep growing as the step shrinks: a jump or a vertical tangent."""
        lowest = self.quotients[:, : 2 * FINE_ROWS]
        growing = np.all(lowest[:, :-1] / lowest[:, 1:] > 1.001, axis=1)
        return growing & (np.abs(self.changes[:, 0]) > SAFETY * EPSILON * self.size)

    def fine_noise(self) -> Array:
        """The roughness of each output at the smallest steps that move it."""
        first = (self.changes != 0).any(axis=0).argmax(axis=0)
        rough = np.nan_to_num(self.roughness)
        row = np.arange(len(rough))[:, None]
        # An output that is constant over large steps is flat, not rounded.
        rounded = self.steps[first, 0] < 1e-11 * self.steps[-1]
        lowest = row < np.where(rounded, first, 0) + FINE_ROWS
        noise = np.maximum((rough * lowest).max(axis=0), EPSILON * self.size)
        return noise + np.finfo(np.float64).tiny

    def coarse_noise(self) -> Array:
        """The highest roughness that is small and about equal over several rows, like noise."""
        windows = sliding_window_view(self.roughness, 4, axis=0)
        top = windows.max(axis=-1)
        level = top < 30 * windows.min(axis=-1)
        # Small is what float32 would lose, rounding either the output or the input.
        slope = np.nan_to_num(np.abs(self.quotients[:, 2 : len(top) + 2])).max(axis=0)
        output = np.clip(self.size, self.span, 1000 * self.span)
        small = top < 1e-6 * np.maximum(output, self.scale * slope)
        return np.where(level & small, top, 0).max(axis=0)


def cancel(rows: Array, powers: range) -> Array:
    """Combine neighbouring rows so that the terms in these powers of h drop out."""
    for power in powers:
        rows = rows[:, :-1] - rows[:, 1:] / RATIO**power
    return rows


def measure(probe: Probe, direction: Array) -> float:
    """The best measurement of the slope, without using the claim. NaN if there is none."""
    guess = probe.sides(direction, 3e-5 * probe.scale_along(direction)).sum() / 2
    if found := probe.confirm(direction, guess, abs(guess)):
        return found[0]
    table = QuotientTable(probe, direction)
    return np.nan if table.diverges().any() else float(table.readings()[-1].best.sum())
