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
from .lowering import Lowering
from .runner import NUMBER, THREADS, Stages, Workspace
from .schedule import Stage, allocate, stages_of
from .values import Buffer, Product, Store, Unsupported, View

WORTH_THREADS = 16  # with fewer parts to share, the work is done before a thread has woken


class Turns:
    """Lowers each step that it can. The others go to NumPy, before the kernels if they may."""

    def __init__(self, program: Program) -> None:
        self.lowering = Lowering(program)
        self.steps: list[list[Instruction]] = [[]]
        self.work: list[list[Store | Product]] = [self.lowering.work]
        self.lowered: dict[Var, Instruction] = {}  # the values that NumPy does not have
        for step in program.steps:
            try:
                self.lowering.lower(step)
                self.lowered[step.out] = step
            except Unsupported:
                self.in_numpy([step], step.inputs)
        self.in_numpy([], program.outputs)

    def in_numpy(self, steps: list[Instruction], inputs: list[Var]) -> None:
        """Add `steps`. They begin a new turn if they must wait for the kernels so far."""
        self.must_wait = any(step.function is update for step in steps)
        steps = self.fetch(inputs) + steps
        if self.must_wait:
            self.lowering.work = []
            self.work.append(self.lowering.work)
            self.steps.append([])
        self.steps[-1] += steps

    def fetch(self, wanted: list[Var]) -> list[Instruction]:
        """Let the kernels leave `wanted` in arrays. Returns the steps that NumPy must add."""
        steps = []
        for var in wanted:
            if (step := self.lowered.pop(var, None)) is None:
                continue
            if step.views and step.function is not np.einsum:
                steps += [*self.fetch(step.inputs), step]
                continue
            view, self.must_wait = self.lowering.values[var], True
            array = View.like(var, var.dtype)
            if not isinstance(view, View) or not is_whole(view, array):
                view = self.lowering.values[var] = self.lowering.write(array, view)
            view.buffer.var = var if var.kind is np.ndarray else Var(np.zeros((), var.dtype))
            if var.kind is not np.ndarray:
                steps.append(Instruction(operator.getitem, (view.buffer.var, ()), {}, var))
        return steps


def is_whole(view: View, array: View) -> bool:
    """Whether `view` is all of a buffer of the workspace, in the layout of `array`."""
    fills = (view.buffer.size, view.strides) == (array.buffer.size, array.strides)
    return fills and view.buffer.var is None


def lowered(program: Program, plain: Callable[..., Any]) -> tuple[Callable[..., Any], str]:
    """The program as a function that runs kernels, and the source of it all."""
    if numba.config.DISABLE_JIT:
        return plain, ""
    turns = Turns(program)
    stages = stages_of(turns.work)
    everything = [stage for turn in stages for stage in turn]
    places, size = allocate(everything)
    workspace, steps = Workspace(size), []
    known = set(program.inputs)
    for before, turn in zip(turns.steps, stages, strict=True):
        steps += before
        known.update(step.out for step in before)
        if turn:
            shared = sum(len(stage.calls) for stage in turn if len(stage.calls) > 1)
            threads = 1 if turns.lowering.uses_blas or shared < WORTH_THREADS else THREADS
            steps += call_of(turn, known, places, workspace, threads)
    source = Source(in_quick_idioms(replace(program, steps=steps)))
    texts = dict.fromkeys(stage.source for stage in everything if stage.source)
    return source.compile(), "\n\n".join([*texts, "\n".join(source.lines)]) + "\n"


def call_of(
    stages: list[Stage],
    known: set[Var],
    places: dict[Buffer, int],
    workspace: Any,
    threads: int,
) -> list[Instruction]:
    """The steps that run `stages`, and take out their results. These are added to `known`."""
    arrays = {buffer: buffer.var for stage in stages for buffer in stage.buffers if buffer.var}
    inputs = [b for b, var in arrays.items() if var in known or var.constant is not None]
    results = [buffer for buffer in arrays if buffer not in inputs]
    positions = {buffer: i for i, buffer in enumerate([*inputs, *results], 3)}

    def argument(arg: Any) -> tuple[int, int]:
        if not isinstance(arg, View):
            return NUMBER, arg.ctypes.data if isinstance(arg, np.ndarray) else arg
        offset = places.get(arg.buffer, 0) + arg.offset * arg.dtype.itemsize
        return positions.get(arg.buffer, 2), offset

    table = [[(s.address, s.message, [*map(argument, c)]) for c in s.calls] for s in stages]
    function = Stages(table, inputs, results, workspace, threads).kernels
    made = Var([], "results")  # with a name, it keeps its place in the source
    made.size = sum(buffer.size for buffer in results)
    known.update(arrays[buffer] for buffer in results)
    return [
        Instruction(function, tuple(arrays[buffer] for buffer in inputs), {}, made),
        *(
            Instruction(operator.getitem, (made, i), {}, arrays[b])
            for i, b in enumerate(results)
        ),
    ]
