"""Check the value at a drawn input: that it exists, and matches a trusted function's."""

from contextlib import suppress
from functools import partial

import numpy as np

from ...core.op import Array
from ..function.case import Case, title
from ..function.checked import CheckedFunction, flatten
from ..quotients.probe import AGREEMENT
from ..results import GradientError

ROUNDING = 1e-13  # two right formulas may differ by this much where a value is nearly zero
NO_VALUE = (np.linalg.LinAlgError, ArithmeticError)  # as for the inverse of a singular matrix


def check_forward(checked: CheckedFunction) -> bool:
    """Raise if the function crashes or has a wrong value. Return whether it is finite."""
    case, name = checked.case, title(checked.case.f)
    try:
        results = checked.results
    except NO_VALUE:
        results = None
    except Exception as error:
        raise GradientError(
            f"The forward pass of {name} failed: {type(error).__name__}: {error}\n"
            "If it need not take this input, narrow the signature or give a domain. For "
            "labels or indices, the domain is a range.",
            op=checked.op,
        ) from error
    if case.reference is not None:
        other = Case(partial(case.reference, **case.constants), case.inputs)
        with suppress(*NO_VALUE):
            if story := difference(results, CheckedFunction(other, other.wanted, plain=True)):
                raise GradientError(f"The value of {name} {story}", op=checked.op)
        case.reference = None  # the value is right, so any fault is in the gradient
    return results is not None and bool(np.isfinite(checked.out).all())


def difference(results: list[Array] | None, trusted: CheckedFunction) -> str | None:
    """Say how `results` differ from the reference's, if they do. None stands for no value."""
    want = trusted.out
    if results is None:
        return "is missing, but the reference has one." if np.isfinite(want).all() else None
    shapes, wanted = ([x.shape for x in each] for each in (results, trusted.results))
    if shapes != wanted:
        found, right = (", ".join(map(str, group)) for group in (shapes, wanted))
        return f"has shape {found}, but the reference's has shape {right}."
    got = flatten(results)
    excess = np.where(np.isfinite(want), np.abs(got - want) - AGREEMENT * np.abs(want), 0)
    allowed = ROUNDING if np.all(excess <= ROUNDING) else ROUNDING + sensitivity(trusted)
    for index in np.flatnonzero(~(excess <= allowed)):
        element = np.unravel_index(index, wanted[0]) if len(wanted) == 1 else ()
        where = f" at element {list(map(int, element))}" if element else ""
        return (
            f"differs from the reference{where}:\n"
            f"  the function gives     {got[index]:.12g}\n"
            f"  the reference gives    {want[index]:.12g}"
        )
    return None


def sensitivity(trusted: CheckedFunction) -> Array:
    """How far rounding errors in the inputs could move each output. A jump does not count."""
    rng = np.random.default_rng(0)
    moves = []
    for _ in range(3):
        shake = 1e-12 * trusted.x * rng.normal(size=trusted.x.shape)
        up, down = (trusted.value(trusted.x + side * shake) - trusted.out for side in (1, -1))
        moves.append(np.nan_to_num(np.minimum(abs(up), abs(down))))
    return np.max(moves, axis=0)
