"""`gradcheck` and `numerical_grad`: difference quotients at a point that you choose."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..tensor.errors import check_count, non_finite_story
from ..tensor.modes import no_grad
from ..tensor.values import Array, to_array
from ..transforms.trees import leaves, refill
from .examine import check_point, check_repeatable
from .function.case import Case, is_module, takes_arguments, title
from .function.checked import CheckedFunction, flatten, under_test
from .quotients.directions import along
from .quotients.measure import measure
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
    report = Report(title(f))
    with np.errstate(all="ignore"), no_grad(), Case(f, inputs, order, grad, strict) as case:
        checked = under_test(case)
        check_value(checked)
        try:
            check_point(checked, flat_upstream(checked, upstream), report)
        except GradientError as fault:
            raise failure(checked, fault) from fault.__cause__
        # A loss that does not use the model has a gradient of zero, which proves nothing.
        holds_tensors = case.arrays.keys() - case.leaf_names or not takes_arguments(f)
        if grad is None and holds_tensors and not checked.reached():
            raise GradientError(
                f"The function does not use {', '.join(checked.names)}, so there is nothing to "
                "check. It must compute the loss anew on each call, from this very model."
            )
    report.require_comparisons(order)
    return report


def check_options(order: int, grad: Any, upstream: Any = None) -> None:
    check_count("order", order)
    if grad is not None and (order > 1 or upstream is not None):
        raise ValueError(
            "grad= gives the first derivative of a sum, so it takes no order or upstream. For "
            "a second derivative, check the gradient itself: gradcheck(grad, x, grad=...)."
        )


def check_value(checked: CheckedFunction) -> None:
    """Refuse a function that has no value here."""
    out = checked.out
    if np.isnan(out).any() or (out.size and not np.isfinite(out).any()):
        roots = [] if checked.by_hand else checked.record().outputs
        bad = [root for root in roots if not np.isfinite(root.value).all()]
        story = " " + non_finite_story(bad[0]) if bad else ""
        kind = "NaN" if np.isnan(out).any() else "infinite"
        raise GradientError(f"The function is {kind} here, so it has no gradient.{story}")


def flat_upstream(checked: CheckedFunction, given: Any) -> Array:
    """The flat upstream gradient: the one given, or a suitable one."""
    if given is None:
        return checked.upstream()
    parts = list(map(to_array, [given] if len(checked.results) == 1 else leaves(given)))
    shapes, wanted = [part.shape for part in parts], [out.shape for out in checked.results]
    if shapes != wanted:
        raise ValueError(f"upstream has shape {shapes}, but the output has shape {wanted}.")
    flat = flatten(parts)
    if not (np.isfinite(flat).all() and flat.any()):
        raise ValueError("upstream must be finite, and not all zero.")
    return flat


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
    with np.errstate(all="ignore"), no_grad(), Case(f, (x,)) as case:
        names = [name for name in case.arrays if name in case.leaf_names or is_module(x)]
        checked = CheckedFunction(case, names, plain=True)
        try:
            check_repeatable(checked)
        except AttributeError:  # it uses a method that only tensors have
            check_repeatable(checked := CheckedFunction(case, names))
        probe = checked.probe(np.ones(checked.out.size))
        slopes = np.full(checked.x.size, np.nan)
        for index in np.flatnonzero(np.isfinite(checked.x) & np.isfinite(checked.out).all()):
            axis = along(checked.x, index)
            slopes[index] = probe.sides(axis, h).sum() / 2 if h else measure(probe, axis)
    gradients = checked.unflatten(slopes)
    return gradients if is_module(x) else refill(case.inputs[0], gradients)
