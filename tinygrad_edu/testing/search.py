"""`verify`: let Hypothesis search for an input at which a gradient is wrong."""

import secrets
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import hypothesis
import numpy as np
from hypothesis import strategies as st

from ..core.op import Array, Op
from ..tensor.errors import check_count
from ..tensor.modes import no_grad
from .check import check_options
from .examine import check_point
from .function.case import Case, op_behind, title
from .function.checked import CheckedFunction, flatten, under_test
from .inputs.shrinking import quietly, shrunk, smallest_fault
from .inputs.signature import parse, shortened
from .inputs.value_sets import REALS, intervals
from .quotients.measure import AGREEMENT
from .report.messages import failure
from .results import GradientError, Report
from .strategies import arrays_by_value_set

ROUNDING = 1e-13  # two right formulas may differ by this much where a value is nearly zero
NO_VALUE = (np.linalg.LinAlgError, ArithmeticError)  # as for the inverse of a singular matrix


def verify(
    f: Callable[..., Any],
    signature: str | None = None,
    domain: Any = None,
    order: int = 1,
    seed: int | None = None,
    reference: Callable[..., Any] | None = None,
    examples: int = 180,
    *,
    grad: Callable[..., Any] | None = None,
    strict: bool = False,
) -> Report:
    """Search for an input at which the gradient of `f`, an op or a function, is wrong.

    - `signature` gives the inputs' shapes: `"(m,k),(k,n)"`, `"(...,n)"`, `"(3,3)"`. Equal
      names are equal sizes, and several `...` broadcast against each other.
    - `domain` is an open interval for all inputs, or a list with one, or None, for each.
      A `range` in place of an interval draws whole numbers, such as labels.
    - `order=2` checks the second derivative as well.
    - `reference` is a trusted function of arrays that the forward value must match.
    - `examples` is about how many inputs to try.
    - `grad` and `strict` are as in `gradcheck`.

    An op's own record supplies a signature, a domain and constants that are left out. It
    returns a `Report`, or raises `GradientError` with the simplest failing input it can find.

    >>> from tinygrad_edu import Op
    >>> cube = Op("cube", lambda x: x**3, lambda g, out, x: g * 3 * x**2)
    >>> verify(cube, "(...)").passed
    True
    """
    __tracebackhide__ = True
    check_options(order, grad)
    check_count("examples", examples)
    if grad is not None and not callable(grad):
        raise TypeError("verify tries many inputs, so grad must be a function of them.")
    if hypothesis.currently_in_test_context():
        raise RuntimeError(
            "verify runs a search of its own, which cannot be nested in a @given test. There, "
            "draw the inputs from testing.strategies and call gradcheck(f, *inputs)."
        )
    if op := op_behind(f):
        signature = op.signature if signature is None else signature
        domain = op.domain if domain is None else domain
    if not isinstance(signature, str):
        raise TypeError('verify needs the shapes, such as "(m,n)". For values, call gradcheck.')
    domains = intervals(domain, len(parse(signature)))
    limits = [None if each == REALS or isinstance(each, range) else each for each in domains]
    samples = st.sampled_from(f.samples if isinstance(f, Op) else [{}])
    upstreams = st.integers(0, 99)
    kinds = [st.tuples(samples, x, upstreams) for x in arrays_by_value_set(signature, domain)]
    seed = secrets.randbelow(10**6) if seed is None else int(seed)
    report = Report(title(f), seed, examples=0)

    def attempt(constants: dict[str, Any], arrays: tuple[Array, ...], number: int) -> Any:
        """The function at these arrays and its fault, if it has one."""
        arrays = tuple(map(np.asarray, op.prepare(*arrays))) if op and op.prepare else arrays
        variant = partial(f, **constants) if constants else f
        report.examples += 1
        with Case(variant, arrays, order, grad, strict, limits, reference) as case:
            checked = under_test(case)
            try:
                if check_forward(checked):
                    check_point(checked, checked.upstream(number), report)
                else:
                    report.skipped += 1
            except GradientError as fault:
                return checked, fault
        return None

    with quietly(), no_grad():
        if found := smallest_fault(attempt, kinds, seed, examples):
            # Hypothesis often cannot shorten an axis in several arrays at once.
            (constants, arrays, number), first = found
            retry = partial(attempt, constants, number=number)
            checked, fault = shrunk(retry, partial(shortened, signature), arrays, first)
            with checked.case:
                raise failure(checked, fault) from fault.__cause__
    report.require_comparisons(order)
    return report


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
    found, right = (", ".join(str(x.shape) for x in xs) for xs in (results, trusted.results))
    if found != right:
        return f"has shape {found}, but the reference's has shape {right}."
    # Rounding errors in the inputs may move an output this far. A jump does not count.
    shakes = 1e-12 * trusted.x * np.random.default_rng(0).normal(size=(3, trusted.x.size))
    moves = [[abs(trusted.value(trusted.x + k * x) - want) for k in (1, -1)] for x in shakes]
    allowed = ROUNDING + AGREEMENT * abs(want) + np.nan_to_num(np.min(moves, 1)).max(axis=0)
    got = flatten(results)
    for index in np.flatnonzero(np.isfinite(want) & ~(abs(got - want) <= allowed)):
        element = np.unravel_index(index, results[0].shape) if len(results) == 1 else ()
        where = f" at element {list(map(int, element))}" if element else ""
        return (
            f"differs from the reference{where}:\n"
            f"  the function gives     {got[index]:.12g}\n"
            f"  the reference gives    {want[index]:.12g}"
        )
    return None
