"""Make a program shorter without changing its results."""

import operator
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from ..core.ops import QUOTIENT, TIMES
from ..ops.indexing import add_at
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
    add_in_place(program)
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


def add_to(array: Array, index: Any, value: Array) -> None:
    """The step `array[index] += value`. Its result is `array` itself."""


def add_in_place(program: Program) -> None:
    """Add the gradients of an array's slices to one array, and do not make one for each."""
    makers = {step.out: step for step in program.steps}
    uses = Counter(var for step in program.steps for var in step.inputs)
    uses.update(program.outputs)
    for step in program.steps:
        if step.function is np.add and step.out.shape and len(step.inputs) == 2:
            total, part = step.inputs  # the sweep adds each new gradient on the right
            maker = makers.get(part, step)
            is_slice = maker.function is add_at and is_basic(maker.options["index"])
            is_spare = total in makers and not makers[total].views and uses[total] == 1
            if is_slice and is_spare and part.is_like(total) and not step.options:
                args = total, maker.options["index"], maker.args[0]
                makers[step.out] = replace(step, function=add_to, args=args)
    program.steps = list(makers.values())


def give_own_memory(program: Program, writable: list[bool]) -> None:
    """Copy the outputs that could be changed through another array, or could change one.

    The caller may write to the inputs, and to the outputs that are `writable`.
    """
    roots, inputs, taken = roots_of(program.steps), set(program.inputs), set[Var]()
    for i in sorted(range(len(writable)), key=writable.__getitem__):
        var = program.outputs[i]
        is_shared = var.constant is not None or var in taken or roots(var) != {var}
        if var.kind is np.ndarray and (roots(var) & inputs or (writable[i] and is_shared)):
            copy = program.outputs[i] = Var(np.broadcast_to(var.dtype.type(0), var.shape))
            program.steps.append(
                Instruction(np.array, (var,), {}, copy, "Copies for the caller")
            )
        taken |= roots(program.outputs[i])
