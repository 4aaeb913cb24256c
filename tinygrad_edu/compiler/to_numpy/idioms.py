"""Quicker ways to write some steps in NumPy. The results are the same, but for rounding."""

import operator
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from ...core.ops import TIMES
from ...ops import tuning
from ...ops.tuning import WHOLE_POWERS
from ...tensor.stand_in import Method
from ..passes import LARGE
from ..trace.program import ASTYPE, Instruction, Var

ARITHMETIC = {np.add, np.subtract, np.multiply, np.divide, np.maximum, np.greater, np.where}


class Idioms:
    """Rewrites the `steps` that compute in one dtype of floats."""

    def __init__(self, steps: list[Instruction]) -> None:
        self.uses = Counter(var for step in steps for var in step.inputs)
        self.before_cast = {step.out: step.args[0] for step in steps if step.function is ASTYPE}
        self.steps: list[Instruction] = []
        self.known: dict[Any, Var] = {}
        for step in steps:
            floats = {var.dtype for var in step.inputs if var.is_numpy and var.dtype != bool}
            if len(floats) == 1 and (dtype := floats.pop()) in tuning.ONES and not step.check:
                step = self.tuned(step, step.inputs[0])
                step = replace(step, args=tuple(self.array(x, dtype, step) for x in step.args))
            self.steps.append(step)

    def constant(self, value: Any, name: str) -> Var:
        return self.known.setdefault((name, value.shape, value.dtype), Var(value, name, True))

    def tuned(self, step: Instruction, x: Var) -> Instruction:
        """On large arrays, these are the tuned functions that the ops call too."""
        function, args, options = step.function, step.args, step.options

        def calling(function: Any, *args: Any) -> Instruction:
            return replace(step, function=function, args=args, options={})

        if function is TIMES.forward and 1 < step.out.size <= tuning.SMALL and step.inputs[1:]:
            for factor, other in (args, args[::-1]):  # a choice need not look for NaN
                mask = self.before_cast.get(factor, factor)
                if mask.dtype == bool and other.dtype == step.out.dtype:
                    return calling(np.where, mask, other, 0)
        if function is operator.pow and x.size > tuning.SMALL and args[1] in WHOLE_POWERS:
            return calling(tuning.power, *args)
        if function is np.matmul and not options and len(x.shape) > 2 == len(args[1].shape):
            return calling(tuning.product, *args)
        if function is np.isfinite and x.kind is not np.ndarray:  # a ufunc is slow on a scalar
            self.steps.append(
                replace(calling(np.absolute, x), out=(size := Var(x.dtype.type(0))))
            )
            return calling(np.less, size, np.inf)
        if function == Method("sum") and {"axis"} <= options.keys() <= {"axis", "keepdims"}:
            # NumPy sums row by row, which is slow when there are many short rows.
            is_tall, axis = len(x.shape) == 2 and 32 <= x.shape[0] <= 4096, options["axis"]
            if is_tall and axis in (-1, 1) and x.shape[1] <= tuning.SHORT:
                ones = np.ones((x.shape[1], *step.out.shape[1:]), x.dtype)
                return calling(np.matmul, x, self.constant(ones, "ONES"))
            if is_tall and axis == 0:
                ones = np.ones((*step.out.shape[:-1], x.shape[0]), x.dtype)
                return calling(np.matmul, self.constant(ones, "ONES"), x)
            if x.size >= LARGE:
                return calling(tuning.total, x, axis, "keepdims" in options)
        return step

    def array(self, arg: Any, dtype: Any, step: Instruction) -> Any:
        """NumPy converts a Python number at each use, which costs more than the arithmetic."""
        out = step.out  # its dtype may come from the numbers, as in where(x, 1, 0)
        if step.function not in ARITHMETIC or not out.shape or out.dtype not in (dtype, bool):
            return arg
        if type(arg) is int and arg in (0, 1):
            return self.constant(np.array(arg, dtype), ("ZERO", "ONE")[arg])
        if not isinstance(arg, Var) or arg.kind is not float or self.uses[arg] <= 2:
            return arg
        if (arg, dtype) not in self.known:
            self.known[arg, dtype] = made = Var(np.zeros((), dtype))
            self.steps.append(Instruction(np.array, (arg, dtype), {}, made, step.label))
        return self.known[arg, dtype]
