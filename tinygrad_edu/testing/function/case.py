"""One check with its options: the engine's gradient or one by hand, and `strict`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...core.op import Array
from ...tensor.op import Op
from ...transforms.trees import leaves, leaves_like, map_leaves
from .call import Call, numbers_in
from .checked import CheckedFunction, Misbehaviour
from .names import input_names
from .state import is_module


@dataclass
class Case:
    """One point to check, as the user would pass it to `gradcheck`."""

    f: Any
    inputs: Sequence[Any]
    order: int = 1
    grad: Any = None
    strict: bool = False
    reference: Any = None
    checked: CheckedFunction | None = None
    upstream: Array = None

    def start(self, call: Call, checked: CheckedFunction) -> CheckedFunction:
        """Give the function the gradient that is under test, and apply `strict`."""
        if self.grad is not None:
            checked = by_hand(call, self.grad, self.strict)
        elif self.strict:
            check_strictly(call.checked(call.wanted()))
        self.checked = checked
        return checked


def check_strictly(checked: CheckedFunction) -> None:
    """Refuse a rule of the user's that is None, or that leaves a sum to the engine."""
    for node, g in checked.upstreams(np.ones(checked.out.size)).items():
        if not isinstance(op := node.op, Op):
            continue
        names = input_names(op, len(op.rules))
        for rule, source, name in zip(op.rules, node.inputs, names, strict=True):
            if source is None or not source.tracked:
                continue
            if rule is None:
                raise Misbehaviour(f"The rule of {op.name} for its input {name} is None.", op)
            shape = np.shape(rule(g, node.value, *node.values, **node.constants))
            if shape != source.value.shape:
                raise Misbehaviour(
                    f"The rule of {op.name} returns shape {shape} for {name}, which has shape "
                    f"{source.value.shape}. Sum over the axes along which it was broadcast.",
                    op,
                )


def by_hand(call: Call, grad: Any, strict: bool) -> CheckedFunction:
    """Check `grad`, which is a function of the inputs, or the result of one."""

    def gradients(chosen: Sequence[int], arrays: Sequence[Array]) -> dict[int, Array]:
        try:
            result = call.invoke(grad, chosen, arrays) if callable(grad) else grad
            return paired(call, result, strict)
        except Exception as error:
            if isinstance(error, Misbehaviour) or not call.drawn:
                raise
            # The user has not seen this input, so the error must show it.
            raise Misbehaviour(f"grad failed: {type(error).__name__}: {error}") from error

    # A first call shows which inputs it has gradients for.
    chosen = list(gradients(call.wanted(), call.checked(call.wanted()).arrays))
    checked = call.on_arrays(chosen)
    checked.by_hand = lambda *arrays: list(gradients(chosen, arrays).values())
    checked.fixed = not callable(grad)
    return checked


def paired(call: Call, result: Any, strict: bool) -> dict[int, Array]:
    """Pair gradients with the call's arrays: with all of them, or with those of floats."""
    parts, wanted = split(call, result), call.wanted()
    numbers = (
        range(len(call.candidates)) if len(parts) == len(call.candidates) else call.floats()
    )
    pairs = zip(numbers, parts, strict=True) if len(parts) == len(numbers) else ()
    gradients = {}
    for number, part in pairs:
        name, shape = call.names[number], numbers_in(call.candidates[number]).shape
        if part is None and strict and number in wanted:
            raise Misbehaviour(f"grad returns None for {name}, which needs a gradient.")
        if part is None or (call.drawn and number not in wanted):
            continue
        gradients[number] = numbers_in(part)
        if (found := np.shape(gradients[number])) != shape:
            hint = " Is it transposed?" if found == shape[::-1] else ""
            raise Misbehaviour(
                f"The gradient of {name} has shape {found}, but {name} has shape {shape}.{hint}"
            )
    if not gradients:
        raise ValueError(
            f"grad must return one gradient for each of {', '.join(call.names)}, laid out "
            "as the inputs are, with None for any that has none."
        )
    return gradients


def split(call: Call, result: Any) -> list[Any]:
    """The single gradients in what `grad` returned. Dicts match the inputs' by key."""
    if not isinstance(result, list | tuple | dict):
        return [result]
    if len(call.candidates) == 1 and isinstance(result, list) and leaves(result)[0] is result:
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
