"""Compare a forward value with that of a trusted function."""

from functools import partial

import numpy as np

from ...core.op import Array
from ..function.call import Call
from ..function.case import Case
from ..function.checked import CheckedFunction, flatten
from ..function.names import op_behind, title
from ..quotients.probe import AGREEMENT

ROUNDING = 1e-13  # two right formulas may differ by this much where a value is nearly zero


def compare_forward(results: list[Array] | None, case: Case) -> str | None:
    """Say how `results` differ from the reference's, if they do. None stands for no value."""
    if case.reference is None:
        return None
    call = Call(partial(case.reference, **op_behind(case.f)[1]), case.inputs, lambda: None)
    trusted = call.on_arrays(call.wanted())
    try:
        expected = trusted.results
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
    excess = np.where(np.isfinite(want), np.abs(got - want) - AGREEMENT * np.abs(want), 0)
    if np.all(excess <= ROUNDING):
        return None
    wrong = np.flatnonzero(~(excess <= ROUNDING + sensitivity(trusted, want)))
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
