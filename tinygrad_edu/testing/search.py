"""`verify`: let Hypothesis search for an input at which a gradient is wrong."""

import inspect
import secrets
from collections.abc import Callable
from functools import partial
from typing import Any

import hypothesis
import numpy as np
from hypothesis import strategies as st

from ..core.op import Array, Op
from ..tensor.errors import check_count
from .check import check_options, check_repeatable, require_comparisons
from .examine import Mismatch, examine
from .function.call import Call
from .function.case import Case
from .function.checked import Misbehaviour
from .function.names import op_behind, title
from .function.state import held_still
from .inputs.shrinking import quietly, smallest_fault
from .inputs.signature import parse
from .inputs.value_sets import REALS, intervals
from .report.messages import failure
from .report.reference import compare_forward
from .results import Report
from .strategies import arrays_by_value_set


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
    op = op_behind(f)[0]
    if op is not None:
        signature = op.signature if signature is None else signature
        domain = op.domain if domain is None else domain
    signature = checked_usage(f, signature, grad)
    samples = f.samples if isinstance(f, Op) else [{}]
    variants = st.sampled_from([partial(f, **kept) if kept else f for kept in samples])
    kinds = [
        st.tuples(variants, arrays, st.integers(0, 99))
        for arrays in arrays_by_value_set(signature, domain)
    ]
    seed = secrets.randbelow(10**6) if seed is None else int(seed)
    report = Report(title(f), seed=seed)

    def attempt(drawn: tuple[Any, Any, int]) -> tuple[Case, Any] | None:
        variant, arrays, choice = drawn
        arrays = [*map(np.asarray, op.prepare(*arrays))] if op and op.prepare else arrays
        case = Case(variant, arrays, order, grad, strict, reference)
        try:
            check_case(case, Call(variant, arrays, rewind, drawn=True), domain, choice, report)
        except (Mismatch, Misbehaviour) as fault:
            return case, fault
        return None

    with quietly(), held_still(f) as rewind:
        if found := smallest_fault(attempt, kinds, seed, examples):
            error = failure(*found)
            raise error from error.__cause__
    require_comparisons(report, order)
    return report


def checked_usage(f: Any, signature: str | None, grad: Any) -> str:
    """Refuse a call of `verify` that cannot work, and return its signature."""
    if hypothesis.currently_in_test_context():
        raise RuntimeError(
            "verify runs a search of its own, which cannot be nested in a @given test. There, "
            "draw the inputs from testing.strategies and call gradcheck(f, *inputs)."
        )
    if signature is None:
        raise TypeError('verify needs the shapes of the inputs, as in verify(f, "(m,n)").')
    if grad is not None and not callable(grad):
        raise TypeError("verify tries many inputs, so grad must be a function of them.")
    count = len(parse(signature))
    for function in filter(inspect.isfunction, (f, grad)):
        try:
            inspect.signature(function).bind(*range(count))
        except TypeError as error:
            no_g = " grad gets no upstream gradient: the outputs count as their sum."
            raise TypeError(
                f"The signature {signature!r} gives {count} input(s), which "
                f"{'grad' if function is grad else title(f)} cannot take: {error}."
                + no_g
                * (function is grad)
            ) from None
    return signature


def check_case(case: Case, call: Call, domain: Any, choice: int, report: Report) -> None:
    """Check one drawn input, with the upstream gradient of the number `choice`."""
    report.examples += 1
    checked = call.through_engine() if case.grad is None else call.on_arrays(call.wanted())
    try:
        results = checked.results
    except (np.linalg.LinAlgError, ArithmeticError):
        results = None  # it has no value here
    except Exception as error:
        raise Misbehaviour(
            f"The forward pass of {title(case.f)} failed: {type(error).__name__}: {error}\n"
            "If it need not take this input, narrow the signature or give a domain. For "
            "labels or indices, the domain is a range.",
            checked.op,
        ) from error
    if story := compare_forward(results, case):
        raise Misbehaviour(story, checked.op)
    case.reference = None  # the value is right, so any fault is in the gradient
    if results is None or not np.isfinite(checked.out).all():
        report.skipped += 1
        return
    check_repeatable(checked)
    checked = case.start(call, checked)
    limits = dict(zip(call.input_names, intervals(domain, len(call.inputs)), strict=True))
    for i, name in enumerate(checked.names):
        if (limit := limits.get(name, REALS)) != REALS and not isinstance(limit, range):
            checked.domains[i] = limit
    checked.sample_higher_orders = True
    case.upstream = upstream(checked.out.size, choice if case.grad is None else 0)
    examine(checked, case.upstream, case.order, report)


def upstream(size: int, number: int) -> Array:
    """The upstream gradient of that number: ones, then 1, 2, 3, ..., then random ones."""
    if number < 2:
        return 1.0 + number * np.arange(size)
    rng = np.random.default_rng(number)
    values = rng.integers(1, 10, size) * rng.choice([-1.0, 1.0], size)
    if number % 4 == 3:
        values[rng.permutation(size)[: size // 3]] = 0
    return values * {5: 100, 6: 0.125, 7: 1e-4}.get(number % 10, 1)
