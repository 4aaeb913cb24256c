"""Make a program shorter without changing its results."""

import operator
from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np

from ..core.ops import QUOTIENT, TIMES
from ..ops.indexing import add_at, replace_at
from ..tensor.nests import substitute
from ..tensor.stand_in import Method
from ..tensor.values import Array, is_basic
from .trace.program import Instruction, Program, Var, roots_of

LARGE = 2048  # from this many elements on, an array's memory is worth using again
SAME_IF_ALIKE = {Method("reshape"), np.reshape, np.broadcast_to, Method("all"), Method("any")}


def optimize(program: Program) -> None:
    """Simplify each step, do repeated work once, and drop what nothing uses."""
    replaced: dict[Var, Var] = {}
    known: dict[Any, Var] = {}
    steps = []

    def current(nest: Any) -> Any:
        return substitute(Var, lambda var: replaced.get(var, var), nest)

    for step in program.steps:
        args, options, views = current((step.args, step.options, step.views))
        step = simplified(replace(step, args=args, options=options, views=views))
        key = step.function, repr(substitute(object, fingerprint, (step.args, step.options)))
        same = unchanged_input(step) or known.setdefault(key, step.out)
        if same is step.out or step.is_random:
            steps.append(step)
        else:
            replaced[step.out] = same
            same.name = same.name or step.out.name
    program.steps, program.outputs = steps, current(program.outputs)
    drop_dead_work(program)
    update_in_place(program)
    drop_dead_work(program)


def drop_dead_work(program: Program) -> None:
    """Remove the steps and the inputs that no output and no check depends on."""
    live = set(program.outputs)
    needed = []
    for step in reversed(program.steps):
        if step.out in live or step.has_effect:
            needed.append(step)
            live.update(step.inputs)
    program.steps = needed[::-1]
    program.inputs = [var for var in program.inputs if var in live]


def fingerprint(arg: Any) -> Any:
    """Something whose `repr` is equal for single arguments that act alike."""
    if isinstance(arg, Var) and arg.constant is not None and arg.size < LARGE:
        arg = arg.constant
    is_numpy = isinstance(arg, np.ndarray | np.generic)
    return (arg.dtype, arg.shape, arg.tobytes()) if is_numpy else arg


def is_ordinary(arg: Any) -> bool:
    """Whether `arg` is constant, finite and not 0, so that a product by it needs no repair."""
    value = arg.constant if isinstance(arg, Var) else arg
    return value is not None and bool(np.all(np.isfinite(value) & (value != 0)))


def simplified(step: Instruction) -> Instruction:
    """A cheaper step in the place of an elementwise one."""
    function, args = step.function, list(step.args)
    if not step.is_elementwise or function is operator.pow:
        return step
    for i, arg in enumerate(step.args):
        args[i] = unstretched(arg)
        if args[i] is not arg and np.broadcast_shapes(*map(np.shape, args)) != step.out.shape:
            args[i] = arg
    if function is TIMES.forward and any(map(is_ordinary, args)):
        function = np.multiply
    elif function is QUOTIENT.forward and is_ordinary(args[1]):
        function = np.divide
    return replace(step, function=function, args=tuple(args))


def unstretched(arg: Any) -> Any:
    """The one number of a constant whose elements are all the same; otherwise `arg`."""
    return arg.constant.flat[0] if isinstance(arg, Var) and is_uniform(arg.constant) else arg


def is_uniform(array: Array) -> bool:
    """Whether `array` has elements, and all have the same bits."""
    if array is None or not array.size:
        return False
    return bool(array.tobytes() == array.flat[0].tobytes() * array.size)


def unchanged_input(step: Instruction) -> Var | None:
    """The input that `step` merely hands on, if it does: x * 1, or a reshape to x's shape."""
    function, args = step.function, step.args
    if step.check or step.options or not step.inputs[0].is_like(step.out):
        return None
    is_one = [isinstance(arg, int | float | np.number) and arg == 1 for arg in args]
    is_by_one = function in (np.multiply, np.divide, operator.pow) and is_one[1]
    is_same = function in SAME_IF_ALIKE or is_by_one or (function is np.multiply and is_one[0])
    return step.inputs[0] if is_same else None


def update(array: Array, index: Any, value: Array, adds: bool) -> None:
    """The step `array[index] += value`, or `= value`. Its result is `array` itself."""


def update_in_place(program: Program) -> None:
    """Let a loop over the slices of an array write to one array, and not make one per turn."""
    makers = {step.out: step for step in program.steps}
    becomes = {step.out: [step] for step in program.steps}
    readers: dict[Var, list[Any]] = defaultdict(list, {var: [None] for var in program.outputs})
    for step in program.steps:
        for var in step.inputs:
            readers[var].append(step)

    def take_over(var: Var, step: Instruction) -> bool:
        """Whether `step` may write to `var`. The slices of `var` are then copied beforehand."""
        views = [s for s in readers[var] if s and s.views and s.inputs == [var]]
        slices = [s for s in views if s.function is operator.getitem and var.size >= LARGE]
        if var not in makers or makers[var].views or len(readers[var]) > 1 + len(slices):
            return False
        for reader in slices:
            view, becomes[reader.out] = like(reader.out), []
            becomes[var] += [replace(reader, out=view), copying(view, reader.out, reader.label)]
        return True

    for step in (step for step in program.steps if step.out.shape):
        if step.function is replace_at and step.args[0].is_like(step.out):
            whole, value = step.args
            if not take_over(whole, step):
                becomes[step.out].insert(0, copying(whole, whole := like(whole), step.label))
            args = whole, step.options["index"], value, False
            becomes[step.out][-1] = Instruction(update, args, {}, step.out, step.label)
        elif step.function is np.add and len(step.inputs) == 2 and not step.options:
            total, part = step.inputs  # the sweep adds each new gradient on the right
            maker = makers.get(part, step)
            is_slice = maker.function is add_at and is_basic(maker.options["index"])
            if is_slice and part.is_like(total) and take_over(total, step):
                args = total, maker.options["index"], maker.args[0], True
                becomes[step.out] = [Instruction(update, args, {}, step.out, step.label)]
    program.steps = [step for steps in becomes.values() for step in steps]


def like(var: Var) -> Var:
    """A new Var for an array with the shape and the dtype of `var`."""
    return Var(np.broadcast_to(np.zeros((), var.dtype), var.shape))


def copying(var: Var, out: Var, label: str) -> Instruction:
    return Instruction(np.array, (var,), {}, out, label)


def give_own_memory(program: Program, writable: list[bool]) -> None:
    """Copy the outputs that could be changed through another array, or could change one.

    The caller may write to the inputs, and to the outputs that are `writable`.
    """
    roots, inputs, taken = roots_of(program.steps), set(program.inputs), set[Var]()
    for i in sorted(range(len(writable)), key=writable.__getitem__):
        var = program.outputs[i]
        is_shared = var.constant is not None or var in taken or roots(var) != {var}
        if var.kind is np.ndarray and (roots(var) & inputs or (writable[i] and is_shared)):
            program.outputs[i] = like(var)
            program.steps.append(copying(var, program.outputs[i], "Copies for the caller"))
        taken |= roots(program.outputs[i])
