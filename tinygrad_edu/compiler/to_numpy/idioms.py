"""Quicker ways to write some steps in NumPy. The results are the same, but for rounding."""

import operator
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from ...core.ops import TIMES
from ...ops import tuning
from ...ops.tuning import WHOLE_POWERS
from ..passes import LARGE, like
from ..trace.program import ASTYPE, Instruction, Method, Program, Var

ARITHMETIC = {np.add, np.subtract, np.multiply, np.divide, np.maximum, np.greater, np.where}
SUM, MAX = Method("sum"), Method("max")
MANY_ROWS = 32


def in_quick_idioms(program: Program) -> Program:
    """`program`, with its steps rewritten."""
    idioms = Idioms(program)
    for step in program.steps:
        floats = {var.dtype for var in step.inputs if var.is_numpy and var.dtype != bool}
        if len(floats) == 1 and (dtype := floats.pop()) in tuning.ONES and not step.check:
            step = idioms.with_arrays_for_numbers(idioms.rewritten(step), dtype)
        idioms.steps.append(step)
    return replace(program, steps=idioms.steps)


def calling(step: Instruction, function: Any, *args: Any, **options: Any) -> Instruction:
    return replace(step, function=function, args=args, options=options)


class Idioms:
    """Rewrites the steps that compute in one dtype of floats."""

    def __init__(self, program: Program) -> None:
        self.uses = Counter(var for step in program.steps for var in step.inputs)
        self.before_cast = {s.out: s.args[0] for s in program.steps if s.function is ASTYPE}
        self.steps: list[Instruction] = []
        self.known: dict[Any, Var] = {}

    def constant(self, value: Any, name: str) -> Var:
        return self.known.setdefault((name, value.shape, value.dtype), Var(value, name, True))

    def rewritten(self, step: Instruction) -> Instruction:
        """On large arrays, these are the tuned functions that the ops call too."""
        function, args, options, x = step.function, step.args, step.options, step.inputs[0]
        is_small = 1 < step.out.size <= tuning.SMALL
        if function is TIMES.forward and is_small and len(step.inputs) == 2:
            for factor, other in (args, args[::-1]):  # a choice need not look for NaN
                mask = self.before_cast.get(factor, factor)
                if mask.dtype == bool and other.dtype == step.out.dtype:
                    return calling(step, np.where, mask, other, 0)
        if function is operator.pow and x.size > tuning.SMALL and args[1] in WHOLE_POWERS:
            return calling(step, tuning.power, *args)
        if function is np.matmul and not options and len(x.shape) > 2 == len(args[1].shape):
            return calling(step, tuning.product, *args)
        if function is np.maximum and x.size > LARGE and not options and repr(args[1]) == "0":
            return calling(step, tuning.rectify, x)
        if function in (SUM, MAX) and len(args) == 1 and x.size >= MANY_ROWS:
            return self.reduction(step, x, options.get("axis"))
        return step

    def reduction(self, step: Instruction, x: Var, axis: Any) -> Instruction:
        """NumPy reduces row by row, which is slow when there are many short rows."""
        is_tall = len(x.shape) == 2 and MANY_ROWS <= x.shape[0] <= 4096
        is_short = axis == (len(x.shape) - 1,) and x.shape[-1] <= tuning.SHORT
        if step.function == SUM and step.options.keys() == {"axis", "keepdims"}:
            if is_tall and is_short:
                ones = np.ones((x.shape[1], *step.out.shape[1:]), x.dtype)
                return calling(step, np.matmul, x, self.constant(ones, "ONES"))
            if is_tall and axis == (0,):
                ones = np.ones((*step.out.shape[:-1], x.shape[0]), x.dtype)
                return calling(step, np.matmul, self.constant(ones, "ONES"), x)
            return calling(step, tuning.total, x, **step.options) if x.size >= LARGE else step
        if step.function == MAX and is_short and is_tall:  # by columns, in a few long passes
            by_columns = Instruction(np.asfortranarray, (x,), {}, like(x), step.label, (x,))
            self.steps.append(by_columns)
            return replace(step, args=(by_columns.out,))
        if step.function == MAX and is_short and x.size >= LARGE:
            return calling(step, tuning.greatest, x, **step.options | {"axis": -1})
        return step

    def with_arrays_for_numbers(self, step: Instruction, dtype: Any) -> Instruction:
        """NumPy converts a Python number at each use, which costs more than the arithmetic."""
        if step.function not in ARITHMETIC or step.options or not step.out.shape:
            return step
        if step.out.dtype not in (dtype, bool):  # it is that of a condition: where(x, 1, 0)
            return step
        args = list(step.args)
        for i, arg in enumerate(args):
            if type(arg) is int and arg in (0, 1):
                args[i] = self.constant(np.array(arg, dtype), ("ZERO", "ONE")[arg])
            elif isinstance(arg, Var) and arg.kind is float and self.uses[arg] > 2:
                if (arg, dtype) not in self.known:
                    self.known[arg, dtype] = made = Var(np.zeros((), dtype))
                    self.steps.append(Instruction(np.array, (arg, dtype), {}, made, step.label))
                args[i] = self.known[arg, dtype]
        return replace(step, args=tuple(args))
