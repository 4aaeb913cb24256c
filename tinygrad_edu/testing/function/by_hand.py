"""`grad=`: pair the gradients that a user has written by hand with the inputs."""

from typing import Any

import numpy as np

from ...core.op import Array
from ...tensor.modes import set_recording
from ...transforms.trees import is_numbers, leaves, leaves_like, map_leaves
from ..inputs.layouts import duplicate
from ..results import GradientError
from .case import Case, is_module, numbers_in


@set_recording(True)  # `grad` may call backward()
def gradients(case: Case, names: list[str], arrays: list[Array]) -> dict[str, Array]:
    """What `grad` gives for these arrays. It is a function of the inputs, or its result."""
    values = dict(zip(names, map(duplicate, arrays), strict=True))
    try:
        return paired(case, case.call(case.grad, values) if callable(case.grad) else case.grad)
    except Exception as error:
        if isinstance(error, GradientError) or not case.domains:
            raise
        # The user has not seen this input, so the error must show it.
        message = f"grad failed: {type(error).__name__}: {error}"
        if "positional argument" in message:
            message += "\nHint: It gets no upstream gradient: the outputs count as their sum."
        raise GradientError(message) from error


def paired(case: Case, result: Any) -> dict[str, Array]:
    """Pair gradients with the arrays: with all of them, or with those of floats."""
    parts, found = split(case, result), {}
    names = case.arrays if len(parts) == len(case.arrays) else case.wanted
    for name, part in zip(names, parts, strict=True) if len(parts) == len(names) else ():
        if part is None and case.strict and name in case.wanted:
            raise GradientError(f"grad returns None for {name}, which needs a gradient.")
        if part is None or (case.domains and name not in case.wanted):
            continue
        found[name] = numbers_in(part)
        shape, right = np.shape(found[name]), case.arrays[name].shape
        if shape != right:
            hint = " Is it transposed?" if shape == right[::-1] else ""
            raise GradientError(
                f"The gradient of {name} has shape {shape}, but {name} has shape {right}.{hint}"
            )
    if not found:
        raise ValueError(
            f"grad must return one gradient for each of {', '.join(case.arrays)}, in the same "
            "lists or dicts as the inputs, with None for any that has none."
        )
    return found


def split(case: Case, result: Any) -> list[Any]:
    """The single gradients in what `grad` returned. Dicts match the inputs' by key."""
    one_list = len(case.arrays) == 1 and is_numbers(result)  # one array, written as a list
    if one_list or not isinstance(result, list | tuple | dict):
        return [result]
    inputs = case.inputs[0] if len(case.inputs) == 1 else case.inputs
    if not any(map(is_module, case.leaves)):
        outline = map_leaves(lambda leaf: "array", inputs)
        try:
            return leaves(result) if outline == "array" else leaves_like(outline, result)
        except KeyError as error:
            raise ValueError(f"grad must return a dict with the input's key {error}.") from None
        except (ValueError, TypeError):
            pass  # it may list only the gradients that there are
    return list(result.values() if isinstance(result, dict) else result)
