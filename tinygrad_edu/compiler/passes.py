"""Make a program shorter without changing its results."""

import operator
from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any

import numpy as np

from ..core.ops import QUOTIENT, TIMES
from ..ops.indexing import add_at, replace_at
from ..tensor.nests import substitute
from ..tensor.values import Array, is_basic
from .trace.program import REDUCTIONS, RESHAPE, TRANSPOSE, Instruction, Program, Var

LARGE = 2048  # from this many elements on, an array's memory is worth using again
SMALL = 4096  # larger constants are not compared with each other


def optimize(program: Program) -> None:
    """Simplify each step, do repeated work once, and drop what nothing uses."""
    replaced: dict[Var, Var] = {}
    known: dict[Any, Var] = {}
    makers: dict[Var, Instruction] = {}
    current: Callable[[Var], Var] = lambda var: replaced.get(var, var)
    steps = []
    for step in program.steps:
        if not replaced.keys().isdisjoint(step.inputs):
            step.rewrite(step.function, *substitute(Var, current, (step.args, step.options)))
            step.views = tuple(map(current, step.views))
        if step.function is np.broadcast_to:  # also of a scalar, it must not be written to
            step.views = tuple(step.inputs[:1])
        simplify(step, makers)
        same = unchanged_input(step)
        if same is None and not step.is_random:
            key = step.function, fingerprint((step.args, step.options))
            same = known.setdefault(key, step.out)
        if same is None or same is step.out:
            steps.append(step)
            makers[step.out] = step
        else:
            replaced[step.out] = same
            same.name = same.name or step.out.name
    program.steps = steps
    program.outputs = list(map(current, program.outputs))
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


def fingerprint(nest: Any) -> Any:
    """A key that is equal for arguments that act alike."""
    if isinstance(nest, Var):
        if nest.constant is None or nest.size > SMALL:
            return nest
        return nest.dtype, nest.shape, nest.constant.tobytes()
    if isinstance(nest, tuple | list):
        return type(nest), *map(fingerprint, nest)
    if isinstance(nest, dict):
        return fingerprint(list(nest.items()))
    if isinstance(nest, slice):
        return slice, fingerprint((nest.start, nest.stop, nest.step))
    return type(nest), repr(nest)


def is_elementwise(step: Instruction) -> bool:
    """Whether `step` broadcasts its arguments, and computes each element from theirs."""
    if step.options or not step.out.is_numpy:
        return False
    if isinstance(step.function, np.ufunc):
        return step.function.signature is None
    return step.function in (TIMES.forward, QUOTIENT.forward, operator.pow, np.where)


def is_ordinary(arg: Any) -> bool:
    """Whether `arg` is constant, finite and not 0, so that a product by it needs no repair."""
    value = arg.constant if isinstance(arg, Var) else arg
    return value is not None and bool(np.all(np.isfinite(value) & (value != 0)))


def simplify(step: Instruction, makers: dict[Var, Instruction]) -> None:
    """Rewrite an elementwise step in place, to a cheaper one."""
    if not is_elementwise(step) or step.function is operator.pow:
        return
    args = list(step.args)
    for i, arg in enumerate(args):
        if (smaller := unstretched(arg, makers)) is not arg:
            shapes = [getattr(a, "shape", ()) for a in (*args[:i], smaller, *args[i + 1 :])]
            args[i] = smaller if np.broadcast_shapes(*shapes) == step.out.shape else arg
    step.rewrite(step.function, args, {})
    if step.function is TIMES.forward and any(map(is_ordinary, args)):
        step.function = np.multiply
    elif step.function is QUOTIENT.forward and is_ordinary(args[1]):
        step.function = np.divide


def unstretched(arg: Any, makers: dict[Var, Instruction]) -> Any:
    """What broadcasts to `arg`: the one number of a uniform constant, or a smaller array."""
    if not isinstance(arg, Var):
        return arg
    if arg.constant is not None and arg.size:
        first = arg.constant.flat[0]
        if arg.constant.tobytes() == first.tobytes() * arg.size:
            return first
    maker = makers.get(arg)
    if maker and maker.function in (np.broadcast_to, np.array) and not maker.check:
        source = maker.args[0]
        if isinstance(source, Var) and source.is_numpy and source.dtype == arg.dtype:
            return source
    return arg


def unchanged_input(step: Instruction) -> Var | None:
    """The input that `step` merely hands on, if it does: x * 1, or a reshape to x's shape."""
    function, args, candidate = step.function, step.args, None
    if function in REDUCTIONS and step.options == {"axis": (), "keepdims": False}:
        return args[0] if args[0].is_like(step.out) else None  # such as .all() of one number
    if step.check or step.options:
        return None
    is_one = [isinstance(arg, int | float | np.number) and arg == 1 for arg in args]
    keeps_axes = function is TRANSPOSE and list(args[1]) == sorted(args[1])
    is_by_one = function in (np.multiply, np.divide, operator.pow) and is_one[1]
    if function in (RESHAPE, np.broadcast_to) or keeps_axes or is_by_one:
        candidate = args[0]
    elif function is np.multiply and is_one[0]:
        candidate = args[1]
    return candidate if isinstance(candidate, Var) and candidate.is_like(step.out) else None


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
            step.rewrite(update, (whole, step.options["index"], value, False), {})
        elif step.function is np.add and len(step.inputs) == 2 and not step.options:
            total, part = step.inputs  # the sweep adds each new gradient on the right
            maker = makers.get(part, step)
            is_slice = maker.function is add_at and is_basic(maker.options["index"])
            if is_slice and part.is_like(total) and take_over(total, step):
                step.rewrite(update, (total, maker.options["index"], maker.args[0], True), {})
    program.steps = [step for steps in becomes.values() for step in steps]


def like(var: Var) -> Var:
    """A new Var for an array with the shape and the dtype of `var`."""
    return Var(np.broadcast_to(np.zeros((), var.dtype), var.shape))


def copying(var: Var, out: Var, label: str) -> Instruction:
    return Instruction(np.array, (var,), {}, out, label)


def give_own_memory(program: Program, writable: list[bool], editable: Collection[Var]) -> None:
    """Copy the outputs that could be changed through another array, or could change one.

    The caller may write to the outputs that are `writable`, and to the inputs in `editable`.
    """
    roots = program.roots()
    inputs = set(program.inputs)
    taken: set[Var] = set()
    for i in sorted(range(len(writable)), key=writable.__getitem__):
        var = program.outputs[i]
        if var.kind is not np.ndarray:
            continue
        if writable[i]:
            is_new = var.constant is None and var not in inputs and var not in taken
            is_own = is_new and roots(var) == {var}
        else:
            is_own = roots(var).isdisjoint(editable)
        if not is_own:
            label = program.steps[-1].label if program.steps else ""
            program.outputs[i] = like(var)
            program.steps.append(copying(var, program.outputs[i], label))
        taken |= roots(program.outputs[i])
