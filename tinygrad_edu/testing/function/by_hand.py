"""A gradient that the user wrote in plain NumPy, in the place of the engine's."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...tensor.values import Array
from ...transforms.trees import leaves, leaves_like, map_leaves
from .call import Call, numbers_in
from .checked import CheckedFunction, Misbehaviour
from .state import is_module


def by_hand(call: Call, grad: Any) -> CheckedFunction:
    """Check `grad`, which is a function of the inputs, or the result of one."""

    def gradients(chosen: Sequence[int], arrays: Sequence[Array]) -> dict[int, Array]:
        return paired(call, call.invoke(grad, chosen, arrays) if callable(grad) else grad)

    # A first call shows which inputs it has gradients for.
    passed = call.floats() or list(range(len(call.things)))
    chosen = list(gradients(passed, call.checked(passed).arrays))
    checked = call.on_arrays(chosen)
    checked.by_hand = lambda *arrays: list(gradients(chosen, arrays).values())
    checked.fixed = not callable(grad)
    return checked


def paired(call: Call, result: Any) -> dict[int, Array]:
    """Pair gradients with the call's arrays: with all of them, or with those of floats."""
    parts = split(call, result)
    numbers = range(len(call.things)) if len(parts) == len(call.things) else call.floats()
    if len(parts) != len(numbers) or all(part is None for part in parts):
        raise ValueError(
            f"grad must return one gradient for each of {', '.join(call.names)}, laid out "
            "as the inputs are, with None for any that has none."
        )
    pairs = zip(numbers, parts, strict=True)
    gradients = {number: numbers_in(part) for number, part in pairs if part is not None}
    for number, gradient in gradients.items():
        name, wanted = call.names[number], numbers_in(call.things[number]).shape
        if np.shape(gradient) != wanted:
            hint = " Is it transposed?" if np.shape(gradient) == wanted[::-1] else ""
            raise Misbehaviour(
                f"The gradient of {name} has shape {np.shape(gradient)}, but {name} has shape "
                f"{wanted}.{hint}"
            )
    return gradients


def split(call: Call, result: Any) -> list[Any]:
    """The single gradients in what `grad` returned. Dicts match the inputs' by key."""
    if not isinstance(result, list | tuple | dict):
        return [result]
    if len(call.things) == 1 and isinstance(result, list) and leaves(result)[0] is result:
        return [result]  # one array, written as a list
    if not any(map(is_module, call.leaves)):
        inputs = call.inputs[0] if len(call.inputs) == 1 else call.inputs
        outline = map_leaves(lambda leaf: "array", inputs)
        try:
            return leaves(result) if outline == "array" else leaves_like(outline, result)
        except KeyError as error:
            raise ValueError(f"grad must return a dict with the input's key {error}.") from None
        except (ValueError, TypeError):
            pass  # it may list only the gradients that there are
    return list(result.values() if isinstance(result, dict) else result)
