"""The habits of a quick NumPy programmer, applied to a program for the NumPy back end."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from ...ops.tuning import product
from ..trace.program import Instruction, Method, Program, Var

ARITHMETIC = {np.add, np.subtract, np.multiply, np.divide, np.maximum, np.greater, np.where}
MANY_ROWS = 32
SHORT_ROW = 32
LONGEST_PRODUCT = 4096  # a longer sum is more accurate in NumPy's own order


def in_quick_idioms(program: Program) -> Program:
    """The same program, but for the rounding of some sums."""
    idioms = Idioms(program)
    for step in program.steps:
        idioms.add(step)
    return replace(program, steps=idioms.steps)


def is_stack_times_matrix(step: Instruction) -> bool:
    return not step.options and len(step.args[0].shape) > 2 == len(step.args[1].shape)


class Idioms:
    """Collects the rewritten steps."""

    def __init__(self, program: Program) -> None:
        self.uses = Counter(var for step in program.steps for var in step.inputs)
        self.steps: list[Instruction] = []
        self.known: dict[Any, Var] = {}

    def add(self, step: Instruction) -> None:
        if step.function in ARITHMETIC and step.out.shape and not step.options:
            step = self.with_arrays_for_numbers(step)
        elif step.function in (Method("sum"), Method("max")) and not step.check:
            step = self.reduction(step)
        elif step.function is np.matmul and is_stack_times_matrix(step):
            step = replace(step, function=product)
        self.steps.append(step)

    def constant(self, value: Any, name: str) -> Var:
        return self.known.setdefault((name, value.shape, value.dtype), Var(value, name, True))

    def with_arrays_for_numbers(self, step: Instruction) -> Instruction:
        """NumPy converts a Python number at each use, which costs more than the arithmetic."""
        dtypes = {var.dtype for var in step.inputs if var.is_numpy and var.dtype != bool}
        if len(dtypes) != 1 or (dtype := dtypes.pop()).kind != "f":
            return step
        if step.out.dtype not in (dtype, bool):  # it is that of a condition: where(x, 1, 0)
            return step
        args = list(step.args)
        for i, arg in enumerate(args):
            if type(arg) is int and arg in (0, 1):
                args[i] = self.constant(np.array(arg, dtype), ("ZERO", "ONE")[arg])
            elif isinstance(arg, Var) and arg.kind is float and self.uses[arg] > 2:
                if (arg, dtype) not in self.known:
                    self.known[arg, dtype] = array = Var(np.zeros((), dtype))
                    self.steps.append(
                        Instruction(np.array, (arg, dtype), {}, array, step.label)
                    )
                args[i] = self.known[arg, dtype]
        return replace(step, args=tuple(args))

    def reduction(self, step: Instruction) -> Instruction:
        """NumPy reduces a matrix row by row, which is slow when there are many short rows."""
        x, axis, out = step.args[0], step.options.get("axis"), step.out
        if (
            len(x.shape) != 2
            or x.shape[0] < MANY_ROWS
            or x.dtype not in (np.float32, np.float64)
        ):
            return step
        has_short_rows = axis == (1,) and 0 < x.shape[1] <= SHORT_ROW
        is_plain = step.options.keys() == {"axis", "keepdims"} and len(step.args) == 1
        if step.function.name == "sum" and is_plain:
            if has_short_rows:
                ones = self.constant(np.ones((x.shape[1], *out.shape[1:]), x.dtype), "ONES")
                return replace(step, function=np.matmul, args=(x, ones), options={})
            if axis == (0,) and x.shape[0] <= LONGEST_PRODUCT:
                ones = self.constant(np.ones((*out.shape[:-1], x.shape[0]), x.dtype), "ONES")
                return replace(step, function=np.matmul, args=(ones, x), options={})
        if step.function.name == "max" and has_short_rows and len(step.args) == 1:
            # By columns, the same maximum takes a few long passes.
            columns = Var(np.broadcast_to(np.zeros((), x.dtype), x.shape))
            self.steps.append(
                Instruction(np.asfortranarray, (x,), {}, columns, step.label, (x,))
            )
            return replace(step, args=(columns,))
        return step
