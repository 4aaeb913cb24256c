"""Turn the steps of a program into runs of kernels, with NumPy calls for all other steps."""

import operator
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ...ops import windows
from ...ops.indexing import add_at
from ...tensor.nests import substitute
from ..passes import update
from ..to_numpy.source import Source
from ..trace.program import ASTYPE, REDUCTIONS, Instruction, Program, Var, expect
from .builder import Builder
from .formulas import COMPUTED, Formula, Unsupported, cast, memory_order, reads
from .images import TWINS

# Each takes a `Builder` and the step's arguments, with views and formulas for its Vars.
LOWERINGS: dict[Any, Any] = {
    **{method: partial(Builder.reduce, ufunc=ufunc) for method, ufunc in REDUCTIONS.items()},
    **{getattr(windows, twin.__name__): twin for twin in TWINS},
    np.count_nonzero: lambda work, x: work.reduce(cast(x, bool), ufunc=np.add),
    np.matmul: Builder.matmul,
    np.einsum: Builder.einsum,
    np.concatenate: Builder.concatenate,
    np.stack: Builder.stack,
    operator.getitem: Builder.pick,
    add_at: Builder.add_at,
    np.array: Builder.copy,
    ASTYPE: lambda work, x, dtype: cast(x, np.dtype(dtype)),
}
# A lowering raises one of the others for arguments that it does not take, such as a list.
LEFT_TO_NUMPY = (Unsupported, TypeError, ValueError, AttributeError, OverflowError)
# The dtypes that the loops read and write, as constants for np.empty
DTYPES = {d: Var(d, str(d), True) for d in (*COMPUTED, np.dtype("i4"), np.dtype("u1"))}
CHEAP = 8  # a formula that costs more is stored, if several steps read it
# One product of this many multiplications decides a program's time, and BLAS is faster at it.
# Its threads then have the cores, so it gets the products of medium size as well.
LARGE_PRODUCT, MEDIUM_PRODUCT = 2**28, 2**21


class Plan(Builder):
    """Makes the `steps` of a new program, in which each run of kernels is one step."""

    def __init__(self, program: Program) -> None:
        super().__init__()
        self.steps: list[Instruction] = []
        self.values: dict[Var, Any] = {}  # a view or a formula for each Var that is in use
        self.lowered: dict[Var, Instruction] = {}  # the values that NumPy does not have
        self.due: dict[Var, Var] = {}  # those that it has after this turn, and their arrays
        self.constants: dict[Var, Any] = {}  # the kernels know their addresses
        self.uses = Counter(var for step in program.steps for var in set(step.inputs))
        self.outputs = set(program.outputs)
        self.uses_blas = any(multiplications(step) >= LARGE_PRODUCT for step in program.steps)
        last_use = {var: step for step in program.steps for var in step.inputs}
        for step in program.steps:
            try:
                self.lower(step)
            except LEFT_TO_NUMPY:
                self.in_numpy(step)
            for var in step.inputs:  # so that its memory can be used again
                if last_use[var] is step:
                    self.values.pop(var, None)
        self.end_turn()
        self.values.clear()
        self.outside.clear()

    def value(self, var: Var) -> Any:
        """The view or the formula for `var`."""
        if var.constant is not None and var not in self.values:
            self.values[var] = self.constants[var] = np.asarray(var.constant, order=var.order)
        elif var not in self.values:  # NumPy has it, in any layout
            array, self.values[var] = self.array_for(var)
            if var.kind is np.ndarray:
                function = np.ascontiguousarray if var.order == "C" else np.asfortranarray
                self.steps.append(Instruction(function, (var,), {}, array, views=(var,)))
            else:
                self.steps.append(Instruction(update, (array, (), var, False), {}, Var(None)))
        stored = getattr(self.values[var], "stored", None)
        return self.values[var] if stored is None else stored

    def lower(self, step: Instruction) -> None:
        """Add the kernels for `step`, or raise one of `LEFT_TO_NUMPY`."""
        if step.function is expect and step.args[0].dtype == bool:
            x, text = self.value(step.args[0]), "{0}" if step.args[1] else "not {0}"
            return self.loop(None, Formula(text, bool, x), memory_order(x))
        out, is_for_blas = step.out, self.uses_blas and multiplications(step) > MEDIUM_PRODUCT
        fit = all(x.size and np.dtype(x.dtype or x.kind) in DTYPES for x in [out, *step.inputs])
        if step.check or not out.is_numpy or not fit or is_for_blas:
            raise Unsupported
        value = self.result(step)
        if (value.shape, value.dtype) != (out.shape, out.dtype):
            raise Unsupported
        self.values[out], self.lowered[out] = value, step
        loads = sum(view.size == out.size for view in reads(value))
        if out in self.outputs:
            self.export(out)
        elif self.uses[out] > 1 and (getattr(value, "cost", 0) > CHEAP or loads > 1):
            self.values[out] = self.stored(value)  # loading it is quicker than computing it
        elif self.uses[out] > 4 and out.order == "F" and step.views:
            self.values[out] = self.copy(value)  # products read rows quicker than columns

    def result(self, step: Instruction) -> Any:
        """The view or the formula for the result of `step`."""
        function, dtype = step.function, step.out.dtype
        args, options = substitute(Var, self.value, (step.args, step.options))
        if step.is_elementwise:
            dtypes: Any = [bool, dtype, dtype] if function is np.where else [dtype, dtype]
            if isinstance(function, np.ufunc):  # a Python number counts by its type alone
                kind: Any = lambda x: getattr(x, "dtype", None) or getattr(x, "kind", type(x))
                *dtypes, _ = function.resolve_dtypes((*map(kind, step.args), None))
            if any(inner not in COMPUTED for inner in dtypes):
                raise Unsupported
            if function is operator.pow:  # the exponent must be constant, to choose a shortcut
                return self.power(cast(args[0], dtype), float(step.args[1]))
            return self.map(function, *map(cast, args, dtypes), dtype=dtype)
        if function is update:  # the first of a series of writes takes a copy
            before, whole = self.lowered.get(step.args[0]), args[0]
            whole = whole if before and before.function is update else self.copy(whole)
            self.write(self.pick(whole, args[1]), args[2], adds=args[3])
            return whole
        if function in LOWERINGS:
            return LOWERINGS[function](self, *args, **options)
        for place in (self.stored, self.copy) if step.views else ():  # a reshape may copy
            view = function(x := place(args[0]), *args[1:], **options)
            if np.may_share_memory(view, x):
                return view
        raise Unsupported

    def in_numpy(self, step: Instruction) -> None:
        """Let NumPy do `step`: before the kernels so far, unless it must wait for them."""
        for var in filter(self.lowered.get, step.inputs):
            if self.lowered[var].views and self.lowered[var].inputs[0] not in self.lowered:
                self.in_numpy(self.lowered.pop(var))  # a view is quicker than a copy
            else:
                self.export(var)
        if step.function is update or not self.due.keys().isdisjoint(step.inputs):
            self.end_turn()
        self.steps.append(step)

    def export(self, var: Var) -> None:
        """Let the kernels leave `var` in a new array."""
        self.due[var], view = self.array_for(var, var)
        if var.kind is np.ndarray:
            args = var.shape, DTYPES[var.dtype], *var.order.strip("C")
            self.steps.append(Instruction(np.empty, args, {}, var))
        self.values[var] = self.write(view, self.value(var))
        del self.lowered[var]

    def end_turn(self) -> None:
        if self.calls:
            self.steps.append(self.turn(may_share=not self.uses_blas))
        for var, array in self.due.items():
            if array is not var:  # a scalar
                self.steps.append(Instruction(operator.getitem, (array, ()), {}, var))
        self.due = {}

    def array_for(self, var: Var, array: Var | None = None) -> tuple[Var, Any]:
        """An array that NumPy holds for `var`, laid out as in the trace, and its view."""
        view = np.empty(var.shape, var.dtype or var.kind, var.order)
        if var.kind is not np.ndarray:  # a scalar goes through the same array in each call
            return Var(view, constant=True), view
        self.outside[id(view)] = array or Var(view), view
        return self.outside[id(view)]


def multiplications(step: Instruction) -> int:
    """The size of a step that multiplies by a matrix; otherwise 0."""
    is_product = step.function is np.matmul and len(step.args[1].shape) == 2
    return int(step.out.size * step.args[1].shape[0]) if is_product else 0


def lowered(program: Program) -> tuple[Callable[..., Any], str]:
    """The program as a function that runs kernels, and the source of it all."""
    plan = Plan(program)
    source = Source(replace(program, steps=plan.steps))
    function: Any = source.compile()
    plan.steps.clear()  # some refer to the plan, and a cycle would keep its memory for long
    function.plan = plan  # it owns the memory that the tables point to
    return function, "\n\n".join([*plan.sources, source.function]) + "\n"
