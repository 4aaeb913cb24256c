"""Compare a forward value with that of a trusted function."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...tensor.values import Array
from ..function.checked import CheckedFunction, flatten
from ..function.names import op_behind, title
from ..quotients.probe import AGREEMENT
from .messages import Case

ROUNDING = 1e-13  # two right formulas may differ by this much where a value is nearly zero


def compare_forward(
    results: list[Array] | None, reference: Callable[..., Any], case: Case
) -> str | None:
    """Say how `results` differ from the reference's, if they do. None stands for no value."""
    constants = op_behind(case.f)[1]

    def call(*arrays: Array) -> Any:
        return reference(*arrays, **constants)

    trusted = CheckedFunction(call, list(case.inputs), [], plain=call)
    try:
        expected = trusted.outputs([np.copy(x) for x in case.inputs])
    except (np.linalg.LinAlgError, ArithmeticError):
        return None
    start = f"The value of {title(case.f)}"
    if results is None:
        finite = np.isfinite(flatten(expected)).all()
        return f"{start} cannot be computed, but the reference has one." if finite else None
    shapes, wanted = [r.shape for r in results], [e.shape for e in expected]
    if shapes != wanted:
        found, right = (", ".join(map(str, group)) for group in (shapes, wanted))
        return f"{start} has shape {found}, but the reference's has shape {right}."

    got, want = flatten(results), flatten(expected)
    excess = np.abs(got - want) - AGREEMENT * np.abs(want) - ROUNDING
    if np.any(np.isfinite(want) & ~(excess <= 0)):
        excess -= sensitivity(trusted, want)
    wrong = np.flatnonzero(np.isfinite(want) & ~(excess <= 0))
    if not len(wrong):
        return None
    element = np.unravel_index(wrong[0], wanted[0]) if len(wanted) == 1 else ()
    where = f" at element {list(map(int, element))}" if element else ""
    return (
        f"{start} differs from the reference{where}:\n"
        f"  the function gives     {got[wrong[0]]:.12g}\n"
        f"  the reference gives    {want[wrong[0]]:.12g}"
    )


def sensitivity(trusted: CheckedFunction, want: Array) -> Array:
    """How far rounding errors in the inputs could move each output. A jump does not count."""
    rng = np.random.default_rng(0)
    moves = []
    for _ in range(3):
        shake = 1e-12 * trusted.x * rng.normal(size=trusted.x.shape)
        either = [np.abs(trusted.value(trusted.x + side * shake) - want) for side in (1, -1)]
        moves.append(np.nan_to_num(np.minimum(*either)))
    return np.max(moves, axis=0)
