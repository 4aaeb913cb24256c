"""Tests of an answer. Each searches for the simplest input on which the answer is wrong."""

import inspect
import operator
from collections.abc import Callable, Sequence
from copy import deepcopy
from typing import Any

import numpy as np
from hypothesis import strategies as st

from ..core.op import Array
from ..tensor.tensor import Tensor
from ..testing import GradientError, gradcheck, strategies
from ..testing.inputs.layouts import source
from ..testing.inputs.shrinking import smallest_fault
from ..testing.inputs.signature import parse
from ..testing.inputs.value_sets import fit, intervals
from .grading import WrongAnswer, explain

Function = Callable[..., Any]

# Easy to work with on paper. Their sums and products are exact, in whichever order.
NUMBERS = [1.0, 2.0, -1.0, 3.0, 0.5, -2.0, 0.0, 1.5, -0.5, -3.0, 0.25, -1.5, 0.75]
TIES = [1.0, -1.0, 0.0, 2.0]
UPSTREAM = [2.0, 5.0, -3.0, 0.5, -1.5, 4.0, 3.0]  # not 1, which would hide a missing g


def for_all(
    check: Function, signature: str, domain: Any, prepare: Function, examples: int = 96
) -> Function:
    """The test that calls `check(answer, **prepare(*arrays))`, where that is not None."""

    def arrays(numbers: list[float]) -> st.SearchStrategy[Any]:
        elements = [
            st.sampled_from(
                each if isinstance(each, range) else [fit(x, *each) for x in numbers]
            )
            for each in intervals(domain, len(parse(signature)))
        ]
        shapes = strategies.shapes(signature, max_side=4)
        return shapes.flatmap(lambda each: st.tuples(*map(strategies.filled, each, elements)))

    def test(answer: Any) -> None:
        tried = []

        def fault(*arrays: Array) -> tuple[list[str], Exception] | None:
            if (inputs := prepare(*[x if x.ndim else x.item() for x in arrays])) is None:
                return None
            tried.append(inputs)
            try:
                check(answer, **deepcopy(inputs))
            except Exception as error:
                return [f"    {name} = {source(x)}" for name, x in inputs.items()], error
            return None

        if found := smallest_fault(fault, [arrays(NUMBERS), arrays(TIES)], 0, examples):
            _, (lines, error) = found
            raise WrongAnswer("\n".join(["With", *lines, explain(error)])) from error
        if not tried:
            raise WrongAnswer("The exercise is at fault: no input suits its test.")

    return test


def named(f: Function, inputs: Sequence[Any]) -> dict[str, Any]:
    return dict(zip(inspect.signature(f).parameters, inputs, strict=False))


def as_array(name: str, got: Any, shape: tuple[int, ...]) -> Array:
    """What the student returned for `name`, once it is known to be numbers of this shape."""
    if np.asarray(got).dtype.kind not in "biuf":
        what = "None" if got is None else f"of type {type(got).__name__}"
        raise WrongAnswer(f"{name} is {what}, but it should be numbers.")
    if np.shape(got) != shape:
        raise WrongAnswer(f"{name} has shape {np.shape(got)}, but should have shape {shape}.")
    return np.asarray(got, float)


def parts(result: Any, names: Sequence[str]) -> Sequence[Any]:
    """One part of a result for each name."""
    while isinstance(result, tuple) and len(result) > len(names) and result[-1] is None:
        result = result[:-1]  # the gradient of labels
    if len(names) == 1 and not (isinstance(result, tuple) and any(map(np.ndim, result))):
        return result if isinstance(result, tuple) and len(result) == 1 else [result]
    if not isinstance(result, tuple | list) or len(result) != len(names):
        raise WrongAnswer(f"The function must return {', '.join(names)}, and nothing else.")
    return result


def differs(name: str, index: Sequence[int], got: float, allowed: Sequence[Any]) -> str:
    """Both numbers for one element. At a kink, `allowed` has the two ends of a range."""
    element = str([int(i) for i in index]) if index else ""
    want = " to ".join(f"{round(float(x), 10) + 0.0:.8g}" for x in allowed)
    return f"{name}{element} is {got + 0.0:.8g}, but it should be {want}."


def expect(name: str, got: Any, want: Any) -> None:
    """Fail unless `got` has the shape and, up to rounding, the values of `want`."""
    got, want = as_array(name, got, np.shape(want)), np.asarray(want)
    for index in map(tuple, np.argwhere(~np.isclose(got, want, rtol=1e-6, atol=1e-7))):
        raise WrongAnswer(differs(name, index, got[index], [want[index]]))


def same_as(
    reference: Function, signature: str, domain: Any = None, call: Function = operator.call
) -> Function:
    """A test that `call(answer, *inputs)` returns what `reference(*inputs)` does.

    `signature` and `domain` are as in `verify`. For several results, `reference` returns a
    dict that names them. For inputs that do not suit the task, it returns None.
    """

    def prepare(*inputs: Any) -> dict[str, Any] | None:
        return None if reference(*deepcopy(inputs)) is None else named(reference, inputs)

    def check(answer: Function, **inputs: Any) -> None:
        wanted = reference(**deepcopy(inputs))
        wanted = wanted if isinstance(wanted, dict) else {"result": wanted}
        results = parts(call(answer, *inputs.values()), [*wanted])
        for name, got in zip(wanted, results, strict=True):
            expect(name, got, wanted[name])

    return for_all(check, signature, domain, prepare)


def backward_of(forward: Function, signature: str, domain: Any = None) -> Function:
    """A test that `answer(g, *inputs)` returns the gradient of each input of floats.

    `g` is the gradient of the result of `forward`, which is written in plain NumPy and may
    return None for inputs that do not suit it. No solution is needed.
    """

    def prepare(*inputs: Any) -> dict[str, Any] | None:
        if (out := forward(*inputs)) is None:
            return None
        g = np.resize(UPSTREAM, np.shape(out))
        return {"g": g if g.ndim else g.item()} | named(forward, inputs)

    def check(answer: Function, g: Array, **inputs: Any) -> None:
        floats = {name: x for name, x in inputs.items() if np.asarray(x).dtype.kind == "f"}
        names = [f"d{name}" for name in floats]

        def total(*arrays: Array) -> Array:
            return np.sum(g * forward(**inputs | dict(zip(floats, arrays, strict=True))))

        def backward(*arrays: Array, g: Array = g) -> list[Array]:
            arguments = inputs | dict(zip(floats, arrays, strict=True))
            results = parts(answer(*deepcopy([g, *arguments.values()])), names)
            return list(map(as_array, names, results, map(np.shape, arrays)))

        try:
            gradcheck(total, *[Tensor(floats[x], name=x) for x in floats], grad=backward)
        except GradientError as error:
            if error.claimed is None:  # nothing can be measured at this input
                return
            if error.index is None:  # it is wrong only for several tied elements together
                raise WrongAnswer(str(error)) from None
            allowed = error.allowed or [error.measured]
            text = differs(f"d{error.input}", error.index, error.claimed, allowed)
            once, twice = (backward(*floats.values(), g=k * g) for k in (1, 2))
            if error.claimed and all(map(np.array_equal, once, twice)):
                error.hint = "The result does not depend on g. Multiply by g."
            raise WrongAnswer(text + f"\nHint: {error.hint}" * bool(error.hint)) from None

    return for_all(check, signature, domain, prepare, examples=60)
