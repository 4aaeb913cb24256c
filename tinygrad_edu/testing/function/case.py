"""One check of one point, with its options as the user gave them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...core.op import Array
from ...tensor.op import Op
from .by_hand import by_hand
from .call import Call
from .checked import CheckedFunction, Misbehaviour
from .names import input_names


@dataclass
class Case:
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
