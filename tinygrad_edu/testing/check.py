"""`gradcheck` and `numerical_grad`: difference quotients at a point that you choose."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..tensor.errors import check_count, non_finite_story
from ..tensor.values import Array, to_array
from ..transforms.trees import leaves, refill
from .examine import Mismatch, examine, probe_at, random_upstream
from .function.call import Call, takes_arguments
from .function.case import Case
from .function.checked import CheckedFunction, Misbehaviour, flatten
from .function.names import title
from .function.state import held_still, is_module
from .inputs.layouts import duplicate
from .quotients.directions import axis
from .report.messages import failure
from .results import GradientError, Report


def gradcheck(
    f: Callable[..., Any],
    *inputs: Any,
    order: int = 1,
    grad: Any = None,
    upstream: Any = None,
    strict: bool = False,
) -> Report:
    """Compare the gradient of `f` at `inputs` with difference quotients.

    `f` is an op or any function of tensors. An input is an array, a tensor, a model, or a
    list or dict of them. A function without arguments is checked against the tensors or the
    model that it uses: `gradcheck(lambda: nn.mse(model(X), y), model)`.

    - `order=2` checks the second derivative as well, and so on.
    - `grad` is a gradient written by hand: a function of the same inputs, or its result.
      Then `f` gets plain arrays, and several outputs count as their sum.
    - `upstream` is the gradient to give the output. By default it is random, or 1 for a
      single number.
    - `strict=True` is for homework. It refuses None as the gradient of an input of floats,
      and a rule of your own op that leaves the sum over broadcast axes to the engine.

    It returns a `Report`, and raises `GradientError` if the gradient is wrong or nothing
    could be compared. There is no tolerance to choose. Inputs and models stay as they were.

    >>> gradcheck(lambda x: np.tanh(x).sum(), [0.5, -2.0]).compared
    2
    >>> def cube(x):
    ...     return x**3
    >>> gradcheck(cube, 2.0, grad=lambda x: 3 * x)
    Traceback (most recent call last):
    tinygrad_edu.testing.GradientError: The gradient of cube is wrong for x = 2:
      grad gives             6
      the quotients give     12 ± ...
    """
    __tracebackhide__ = True
    check_options(order, grad, upstream)
    report = Report(title(f), examples=1)
    case = Case(f, inputs, order, grad, strict)
    with np.errstate(all="ignore"), held_still(f, leaves(inputs)) as rewind:
        call = Call(f, inputs, rewind)
        try:
            checked = call.through_engine() if grad is None else call.on_arrays(call.wanted())
            check_value(checked, grad is None)
            checked = case.start(call, checked)
            case.upstream = upstream_for(checked, upstream)
            examine(checked, case.upstream, order, report)
        except (Mismatch, Misbehaviour) as fault:
            error = failure(case, fault)
            raise error from error.__cause__
        if grad is None and (None in call.places or not takes_arguments(f)):
            require_use(checked)
    held = [name for name in call.names if name not in checked.names]
    report.notes += [f"Held constant: {', '.join(held)}"] if held else []
    require_comparisons(report, order)
    return report


def check_options(order: int, grad: Any, upstream: Any = None) -> None:
    check_count("order", order)
    if grad is not None and (order > 1 or upstream is not None):
        raise ValueError(
            "grad= gives the first derivative of a sum, so it takes no order or upstream. For "
            "a second derivative, check the gradient itself: gradcheck(grad, x, grad=...)."
        )


def check_value(checked: CheckedFunction, on_tensors: bool) -> None:
    """Refuse a function that has no value here, or not always the same one."""
    out = checked.out
    if np.isnan(out).any() or (out.size and not np.isfinite(out).any()):
        roots = checked.record(checked.arrays).outputs if on_tensors else []
        bad = [root for root in roots if not np.isfinite(root.value).all()]
        story = " " + non_finite_story(bad[0]) if bad else ""
        kind = "NaN" if np.isnan(out).any() else "infinite"
        raise GradientError(f"The function is {kind} here, so it has no gradient.{story}")
    check_repeatable(checked)


def check_repeatable(checked: CheckedFunction) -> None:
    out = checked.out
    again = flatten(checked.outputs([duplicate(array) for array in checked.arrays]))
    # Threads may add up in another order, which changes the last digits.
    if not np.array_equal(again, out) and not (
        again.shape == out.shape and np.allclose(again, out, 1e-13, 0, True)
    ):
        raise GradientError(
            "The function gives another value each time, so it has no difference quotients. "
            "Seed its random numbers inside it, or pass the model that draws them as an input."
        )


def require_use(checked: CheckedFunction) -> None:
    """A loss that does not use the tensors has a gradient of zero, which proves nothing."""
    pullback = checked.record(checked.arrays)
    if not any(out in pullback.between for out in pullback.outputs):
        raise GradientError(
            f"The function does not use {', '.join(checked.names)}, so there is nothing to "
            "check. It must compute the loss anew on each call, from this very model."
        )


def upstream_for(checked: CheckedFunction, given: Any) -> Array:
    """The flat upstream gradient: the one given, or a suitable one."""
    if checked.by_hand is not None:
        return np.ones(checked.out.size)
    if given is None:
        return random_upstream(checked.out.size)
    parts = [
        to_array(part) for part in ([given] if len(checked.results) == 1 else leaves(given))
    ]
    shapes, wanted = [part.shape for part in parts], [out.shape for out in checked.results]
    if shapes != wanted:
        raise ValueError(f"upstream has shape {shapes}, but the output has shape {wanted}.")
    flat = flatten(parts)
    if not (np.isfinite(flat).all() and flat.any()):
        raise ValueError("upstream must be finite, and not all zero.")
    return flat


def require_comparisons(report: Report, order: int) -> None:
    """Fail a check that has, at some order, compared nothing."""
    for wanted in range(1, order + 1):
        tallies = [tally for (n, _), tally in report.tallies.items() if n == wanted]
        if not any(tally.agreed or tally.kinks for tally in tallies):
            why = [f"{n} inconclusive: {doubt}" for doubt, n in report.doubts().most_common()]
            if report.skipped:
                why.append(
                    f"{report.skipped} inputs skipped: the function is NaN or infinite there. "
                    "Give it a domain."
                )
            what = "gradient" if wanted == 1 else f"derivative of order {wanted}"
            start = f"The check of {report.name} is inconclusive: no {what} could be compared."
            raise GradientError("\n".join([start, *why]))


def numerical_grad(f: Callable[..., Any], x: Any, h: float | None = None) -> Any:
    """The gradient of `f` at `x` from difference quotients alone, in float64.

    With `h`, each element is the textbook (f(x + h) - f(x - h)) / 2h. Without, the step is
    chosen for each element; a kink gives the middle of its two slopes, and a jump NaN.
    Several outputs count as their sum. `x` may be a list or dict of arrays, or a model, which
    gives a list with an array for each parameter.

    >>> numerical_grad(lambda x: x**3, 2.0).round(6)
    np.float64(12.0)
    >>> numerical_grad(lambda x: x**3, 2.0, h=0.5)
    array(12.25)
    """
    if h is not None and not 0 < h < np.inf:
        raise ValueError(f"The step h must be a positive number, not {h!r}.")
    with np.errstate(all="ignore"), held_still(f, leaves(x)) as rewind:
        call = Call(f, [x], rewind)
        wanted = [i for i, place in enumerate(call.places) if place is not None or is_module(x)]
        checked = call.on_arrays(wanted)
        try:
            size = checked.out.size
        except AttributeError:  # it uses a method that only tensors have
            checked = call.checked(wanted)
            size = checked.out.size
        check_repeatable(checked)
        probe = probe_at(checked, np.ones(size))
        slopes = np.full(checked.x.size, np.nan)
        for index in np.flatnonzero(np.isfinite(checked.x) & np.isfinite(checked.out).all()):
            direction = axis(checked.x, index)
            slopes[index] = probe.slope(direction) if h is None else probe.central(direction, h)
    gradients = checked.unflatten(slopes)
    return gradients if is_module(x) else refill(call.inputs[0], gradients)
