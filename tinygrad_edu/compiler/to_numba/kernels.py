"""The numba back end: kernels for what can be lowered, with NumPy calls between them."""

import re
from collections import Counter
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numba
import numpy as np

from ..to_numpy.source import LARGE
from ..to_numpy.spelling import Speller, indented
from ..trace.program import Instruction, Program, Var, expect
from . import intrinsics
from .loops import Kernel
from .lowering import Lowering, dtype_of

FEWEST_STEPS = 2  # one step alone is quicker in NumPy
MOST_STEPS = 150  # in one kernel: numba's time grows faster than a function's length
MOST_KERNELS = 16  # what remains after these runs in NumPy


def plan(program: Program, lowering: Lowering) -> dict[int, list[Instruction]]:
    """Sort the steps into turns, each as early as it can go. Odd turns are kernels."""
    turns: dict[int, list[Instruction]] = {}
    ready: Counter[Any] = Counter()  # the turn in which each value is made
    last_draw = 0
    for step in program.steps:
        turn = max((ready[var] for var in step.inputs), default=0)
        turn = max(turn, last_draw) if step.is_random else turn  # draws keep their order
        if step.out in lowering.views:
            ready[step.out] = turn
            turns.setdefault(turn + turn % 2, []).append(step)
            continue
        if step in lowering.work:
            turn += 1 - turn % 2
            while len(turns.get(turn, ())) >= MOST_STEPS:
                turn += 2
        if step not in lowering.work or turn > 2 * MOST_KERNELS:
            turn += turn % 2
        ready[step.out] = turn
        last_draw = turn if step.is_random else last_draw
        turns.setdefault(turn, []).append(step)
    return dict(sorted(turns.items()))


class Driver:
    """The Python function that takes the turns."""

    def __init__(self, program: Program) -> None:
        self.program, self.lowering, self.speller = program, Lowering(program), Speller(program)
        self.kernels: list[str] = []
        needed = set(program.outputs)  # as arrays, by the turns that are still to come
        lines: list[str] = []
        for turn, steps in reversed(plan(program, self.lowering).items()):
            is_kernel = turn % 2 and len(steps) >= FEWEST_STEPS
            lines[:0] = self.kernel(steps, needed) if is_kernel else self.numpy(steps, needed)
        names = [
            ", ".join(map(self.speller.name, v)) for v in (program.inputs, program.outputs)
        ]
        body = indented([*self.with_deletions(lines), f"return [{names[1]}]"])
        self.source = "\n".join([f"def {self.speller.function}({names[0]}):", *body, ""])

    def with_deletions(self, lines: list[str]) -> list[str]:
        """Free each large array after the last line that names it."""
        program, names = self.program, self.speller.names
        made = {step.out for step in program.steps} - set(program.outputs)
        alive = {names[var] for var in made & names.keys() if var.size >= LARGE}
        backwards = []
        for line in reversed(lines):
            spent = alive.intersection(re.findall(r"(?<![.\w])\w+", line))
            alive -= spent
            backwards += [f"del {', '.join(sorted(spent))}", line] if spent else [line]
        return backwards[::-1]

    def numpy(self, steps: list[Instruction], needed: set[Var]) -> list[str]:
        speller, lines = self.speller, list[str]()
        for step in reversed(steps):
            if step.out not in needed and not step.has_effect:
                continue  # a view that only kernels read
            needed.update(step.inputs)
            if step.check:
                lines.append(speller.check(step))
            if step.function is not expect:
                lines.append(f"{speller.name(step.out)} = {speller.expression(step)[0]}")
        return lines[::-1]

    def kernel(self, steps: list[Instruction], needed: set[Var]) -> list[str]:
        work = [item for step in steps for item in self.lowering.work[step]]
        kernel = Kernel(work, [step.out for step in steps if step.out in needed])
        needed.update(kernel.given)
        self.kernels.insert(0, kernel.source)
        types = (*map(numba_type, kernel.given), *map(numba_type, kernel.results))
        name, bind = self.speller.name, self.bind
        contiguous, empty = bind("contiguous", np.ascontiguousarray), bind("empty", np.empty)
        given = [f"{contiguous}({name(v)})" if v.is_numpy else name(v) for v in kernel.given]
        args = [bind("work", kernel.workspace()), *given, *map(name, kernel.results)]
        run = bind("kernel", compiled(kernel.source, types))
        failed = self.speller.new_name("failed")

        before, after = [], []
        for var in kernel.results:
            dtype = bind(var.dtype.name, var.dtype)
            before.append(f"{name(var)} = {empty}({var.shape or 1}, {dtype})")
            if not var.shape:
                single = ".reshape(())" if var.kind is np.ndarray else "[0]"
                after.append(f"{name(var)} = {name(var)}{single}")
        call = f"{failed} = {run}({', '.join(args)})"
        return [*before, call, f"assert not {failed}, {kernel.messages!r}[{failed}]", *after]

    def bind(self, wish: str, thing: Any) -> str:
        """A global of the function that holds `thing`."""
        objects = self.speller.objects
        name = next((name for name in objects if objects[name] is thing), None)
        name = name or self.speller.new_name(wish)
        objects[name] = thing
        return name


def numba_type(var: Var) -> Any:
    """How a kernel is handed `var`. It writes through pointers, so read-only arrays will do."""
    number = numba.from_dtype(dtype_of(var))
    if not var.is_numpy:
        return number
    return numba.types.Array(number, max(len(var.shape), 1), "C", readonly=True)


@lru_cache(256)
def compiled(source: str, types: tuple[Any, ...]) -> Callable[..., int]:
    """Machine code for a kernel. Equal programs share it, so a second model needs no wait."""
    namespace = {"np": np, **vars(intrinsics)}
    exec(source, namespace)
    # No array is created or kept inside, so numba's reference counting (its NRT) can be off.
    dispatcher = numba.njit(error_model="numpy", _nrt=False, no_cfunc_wrapper=True)
    kernel = dispatcher(namespace["kernel"])
    # The guards have checked the types, so this skips numba's own check of them.
    entry: Callable[..., int] = kernel.compile((numba.uint8[::1], *types))
    return entry


def lowered(program: Program, plain: Callable[..., Any]) -> tuple[Callable[..., Any], str]:
    """The program as a function that runs kernels, and the source of it all."""
    if numba.config.DISABLE_JIT:
        return plain, ""
    driver = Driver(program)
    if not driver.kernels:
        return plain, ""
    return driver.speller.define(driver.source), "\n\n".join([*driver.kernels, driver.source])
