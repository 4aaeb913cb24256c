"""On large arrays, a program calls the same tuned functions as the ops do."""

import operator
from dataclasses import replace
from typing import Any

import numpy as np

from ...ops import tuning
from ..passes import LARGE
from ..trace.program import Instruction, Method, Program


def in_quick_idioms(program: Program) -> Program:
    """The same program, but for rounding."""
    return replace(program, steps=[tuned(step) for step in program.steps])


def tuned(step: Instruction) -> Instruction:
    function, args, options = step.function, step.args, step.options
    if not step.inputs or (x := step.inputs[0]) is not args[0] or x.dtype not in tuning.ONES:
        return step
    change: dict[str, Any] = {}
    if function is operator.pow and x.size > tuning.SMALL and args[1] in tuning.WHOLE_POWERS:
        change = {"function": tuning.power}
    elif function is np.matmul and not options and len(x.shape) > 2 == len(args[1].shape):
        change = {"function": tuning.product}
    elif x.size < LARGE:
        return step
    elif function is np.maximum and not options and type(args[1]) is int and args[1] == 0:
        change = {"function": tuning.rectify, "args": (x,)}
    elif function == Method("sum") and options.keys() == {"axis", "keepdims"}:
        change = {"function": tuning.total}
    elif function == Method("max") and options.get("axis") == (len(x.shape) - 1,):
        change = {"function": tuning.greatest, "options": {**options, "axis": -1}}
    return replace(step, **change)
