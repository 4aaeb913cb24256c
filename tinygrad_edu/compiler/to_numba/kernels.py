"""Split a program into turns: steps for NumPy, and then kernels that run without Python."""

import operator
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numba
import numpy as np

from ..passes import update
from ..to_numpy.idioms import in_quick_idioms
from ..to_numpy.source import Source
from ..trace.program import Instruction, Program, Var
from .lowering import Lowering, array_for
from .runner import THREADS, Turn, Workspace
from .schedule import allocate, stages_of
from .values import Unsupported, View

WORTH_THREADS = 8_000_000  # work that costs less is done before another thread has started


class Plan(Lowering):
    """Lowers each step that it can. The others go to NumPy, before the kernels if they may."""

    def __init__(self, program: Program) -> None:
        super().__init__(program.steps, program.outputs)
        self.steps, self.turns = [list[Instruction]()], [self.work]
        self.lowered: dict[Var, Instruction] = {}  # the values that NumPy does not have
        for step in program.steps:
            try:
                self.lower(step)
                self.lowered[step.out] = step
            except (Unsupported, OverflowError):  # a Python integer may not fit 64 bits
                self.in_numpy([step], step.inputs)
        self.in_numpy([], program.outputs)

    def in_numpy(self, steps: list[Instruction], inputs: list[Var]) -> None:
        """Add `steps`. They begin a new turn if they must wait for the kernels so far."""
        self.must_wait = any(step.function is update for step in steps)
        steps = self.fetch(inputs) + steps
        if self.must_wait:
            self.work = []
            self.turns.append(self.work)
            self.steps.append([])
        self.steps[-1] += steps

    def fetch(self, wanted: list[Var]) -> list[Instruction]:
        """Let the kernels leave `wanted` in arrays. Returns the steps that NumPy must add."""
        steps = []
        for var in wanted:
            step = self.lowered.pop(var, None)
            if step and step.views and step.function is not np.einsum:
                steps += [*self.fetch(step.inputs), step]
            elif step:
                view, array, self.must_wait = self.values[var], array_for(var), True
                is_free = isinstance(view, View) and not view.buffer.var
                if not is_free or (view.buffer.size, view.strides) != (var.size, array.strides):
                    view = self.values[var] = self.write(array, view)
                view.buffer.var = var
                if var.kind is not np.ndarray:
                    view.buffer.var = single = Var(np.zeros((), var.dtype))
                    steps.append(Instruction(operator.getitem, (single, ()), {}, var))
        return steps


def lowered(program: Program, plain: Callable[..., Any]) -> tuple[Callable[..., Any], str]:
    """The program as a function that runs kernels, and the source of it all."""
    if numba.config.DISABLE_JIT:
        return plain, ""
    plan = Plan(program)
    turns = list(stages_of(plan.turns))
    everything = [stage for stages in turns for stage in stages]
    workspace, steps = Workspace(*allocate(everything)), []
    known = {*program.inputs, *(step.out for before in plan.steps for step in before)}
    for before, stages in zip(plan.steps, turns, strict=True):
        steps += before
        arrays = {v.buffer.var: v for stage in stages for v in stage.views if v.buffer.var}
        inputs = {x: view for x, view in arrays.items() if x in known or x.constant is not None}
        results = {x: view for x, view in arrays.items() if x not in inputs}
        known.update(results)
        shared = sum(stage.cost for stage in stages if len(stage.calls) > 1)
        threads = 1 if plan.uses_blas or shared < WORTH_THREADS else THREADS
        turn = Turn(stages, inputs, results, workspace, threads)
        made = Var([], "results")  # with a name, it keeps its place in the source
        made.size = sum(var.size for var in results)
        steps += [Instruction(turn.kernels, tuple(inputs), {}, made)] if stages else []
        steps += [
            Instruction(operator.getitem, (made, i), {}, x) for i, x in enumerate(results)
        ]
    source = Source(in_quick_idioms(replace(program, steps=steps)))
    texts = dict.fromkeys(stage.source for stage in everything if stage.source)
    return source.compile(), "\n\n".join([*texts, "\n".join(source.lines)]) + "\n"
