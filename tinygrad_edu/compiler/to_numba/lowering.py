"""Turn the steps of a program into work for the loops. All other steps stay NumPy calls."""

import operator
import re
from collections import Counter
from dataclasses import replace
from functools import partial, reduce
from string import ascii_uppercase
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ...ops.indexing import add_at
from ...ops.tuning import WHOLE_POWERS
from ...tensor.nests import find, substitute
from ...tensor.values import is_basic
from ..passes import is_elementwise, update
from ..trace.program import ASTYPE, REDUCTIONS, RESHAPE, TRANSPOSE, Instruction, Var, expect
from .builder import FORMULAS, Builder, cast
from .images import LOWERINGS
from .values import BOOL, FLOAT32, FLOAT64, INT64, Store, Unsupported, View, empty, whole_reads

COMPUTED = (BOOL, INT64, FLOAT32, FLOAT64)  # the dtypes that the loops compute in
PYTHON_DTYPES: dict[type, Any] = {float: FLOAT64, int: INT64, bool: BOOL}
VIEWS = {TRANSPOSE, sliding_window_view, np.broadcast_to, np.flip, np.squeeze}
VIEWS |= {np.expand_dims, np.moveaxis, np.swapaxes}
SHORTCUTS = {2: np.square, 0.5: np.sqrt, -1: np.reciprocal}  # for powers, as in NumPy
CHEAP = 8  # a formula that costs more is stored, if several steps read it
# One product of this many multiplications decides a program's time, and BLAS is faster at it.
# Its threads then have the cores, so it gets the products of medium size as well.
LARGE_PRODUCT, MEDIUM_PRODUCT = 2**28, 2**21


def array_for(var: Var) -> View:
    """New memory for `var`, in the layout that it had in the trace: C's or Fortran's."""
    dtype = var.dtype if var.is_numpy else PYTHON_DTYPES.get(var.kind)
    if dtype is None or dtype not in (*COMPUTED, np.int32, np.uint8) or not var.size:
        raise Unsupported
    axes = tuple(range(len(var.shape)))
    return empty(var.shape, dtype, axes[::-1] if var.order == "F" else axes)


def weak_type(arg: Any) -> Any:
    """An argument's type as `ufunc.resolve_dtypes` takes it: Python's numbers yield."""
    kind = arg.kind if isinstance(arg, Var) else type(arg)
    return BOOL if kind is bool else kind if kind in (int, float) else arg.dtype


def multiplications(step: Instruction) -> int:
    """The size of a step that multiplies by a matrix; otherwise 0."""
    is_product = step.function is np.matmul and len(step.args[1].shape) == 2
    return int(step.out.size * step.args[1].shape[0]) if is_product else 0


class Lowering(Builder):
    """Knows each Var of one program as a view or a formula."""

    def __init__(self, steps: list[Instruction], outputs: list[Var]) -> None:
        super().__init__()
        self.values: dict[Var, Any] = {}
        self.uses = Counter(var for step in steps for var in set(step.inputs))
        self.outputs = set(outputs)
        self.uses_blas = any(multiplications(step) >= LARGE_PRODUCT for step in steps)

    def value(self, arg: Any) -> Any:
        if isinstance(arg, Var) and arg not in self.values:  # NumPy has it
            self.values[arg] = array_for(arg)
            self.values[arg].buffer.var = arg
        return self.values[arg] if isinstance(arg, Var) else arg

    def view(self, var: Any) -> View:
        if not isinstance(var, Var):
            raise Unsupported
        view = self.values[var] = self.stored(self.value(var))
        return view

    def lower(self, step: Instruction) -> None:
        """Add the work for `step`, or raise `Unsupported`."""
        if step.function is expect and step.args[0].is_numpy:
            condition = cast(self.value(step.args[0]), BOOL)
            holds = self.map(np.equal, condition, np.bool_(step.args[1]))
            nowhere = empty(holds.shape, BOOL)
            return self.work.append(Store(nowhere, holds, (), message=str(step.check)))
        if step.has_effect or not step.out.is_numpy:
            raise Unsupported
        array, value = array_for(step.out), self.result(step)
        if (value.shape, value.dtype) != (array.shape, array.dtype):
            raise Unsupported
        if isinstance(value, View):
            given = (getattr(self.values.get(var), "buffer", None) for var in step.inputs)
            if not step.views and step.function is not update and value.buffer in given:
                value = self.write(array, value)  # such as a copy, which needs its own memory
        elif step.out in self.outputs:
            value = self.write(array, value)
        elif self.uses[step.out] > 1 and (value.cost > CHEAP or len(whole_reads(value)) > 1):
            value = self.stored(value)  # loading it is quicker than computing it again
        self.values[step.out] = value

    def result(self, step: Instruction) -> Any:
        function, args, options, out = step.function, step.args, step.options, step.out
        if is_elementwise(step):
            return self.elementwise(function, args, out.dtype)
        if function in LOWERINGS:
            args, options = substitute(Var, self.value, (args, options))
            return LOWERINGS[function](self, *args, **options)
        if function in (np.concatenate, np.stack):
            return self.joined(step)
        if function is np.einsum and re.fullmatch(r"\w*,\w*->\w*", str(args[0])):
            return self.contract(args[0], self.view(args[1]), self.view(args[2]))
        if not args or not isinstance(x := args[0], Var):
            raise Unsupported
        if function in VIEWS and step.inputs == [x]:
            return self.view(x).seen(function, *args[1:], **options)
        if function in REDUCTIONS and step.inputs == list(args):
            return self.reduction(REDUCTIONS[function], cast(self.value(x), out.dtype), options)
        if function is add_at:
            whole = empty(out.shape, out.dtype)
            part = self.picked(whole, options["index"])
            return self.scatter(whole, part, self.value(x), repeats=bool(part.indices))
        if options or (self.uses_blas and multiplications(step) > MEDIUM_PRODUCT):
            raise Unsupported
        if function is np.matmul:
            return self.product(*args)
        if function is ASTYPE:
            return cast(self.value(x), out.dtype)
        if function is np.array:
            return self.write(array_for(out), self.value(x))
        if function is np.count_nonzero and len(args) == 1:
            ones = cast(cast(self.value(x), BOOL), out.dtype)
            return self.reduction(np.add, ones, {"axis": tuple(range(len(x.shape)))})
        if function is RESHAPE:
            try:
                return self.view(x).seen(np.reshape, out.shape)
            except Unsupported:  # no strides describe it
                return self.copy(self.value(x)).seen(np.reshape, out.shape)
        if function is operator.getitem:
            part = self.picked(self.view(x), args[1])
            return self.copy(part) if part.indices else part
        if function is update:  # the loops write only to their own memory
            whole = self.copy(self.value(x)) if self.view(x).buffer.var else self.view(x)
            self.write(self.picked(whole, args[1]), self.value(args[2]), adds=args[3])
            return whole
        raise Unsupported

    def elementwise(self, function: Any, args: Any, dtype: Any) -> Any:
        if function in (operator.pow, np.power):
            if function is np.power and repr(args[1]) == "0.5":
                raise Unsupported  # NumPy's versions disagree on whether that is a root
            function, (base, exponent) = np.power, args
            if isinstance(exponent, Var) and exponent.size == 1 < np.size(base):
                raise Unsupported  # only the call tells whether NumPy takes a shortcut
            if isinstance(exponent, int | float) and exponent in SHORTCUTS:
                return self.map(SHORTCUTS[exponent], cast(self.value(base), dtype))
            if isinstance(exponent, int | float) and exponent in WHOLE_POWERS:
                x = cast(self.value(base), dtype)
                x = x if exponent > 0 else self.map(np.reciprocal, x)
                return reduce(partial(self.map, np.multiply), [x] * abs(int(exponent)))
        values = list(map(self.value, args))
        if function not in FORMULAS or any(isinstance(x, list | tuple | str) for x in values):
            raise Unsupported
        dtypes = [BOOL, dtype, dtype] if function is np.where else [dtype] * len(args)
        if isinstance(function, np.ufunc):
            *dtypes, _ = function.resolve_dtypes((*map(weak_type, args), None))
        if any(inner not in COMPUTED for inner in dtypes):
            raise Unsupported
        return self.map(function, *map(cast, values, dtypes), dtype=dtype)

    def reduction(self, ufunc: Any, x: Any, options: dict[str, Any]) -> Any:
        is_usual = options.keys() <= {"axis", "keepdims", "initial"} and x.dtype in COMPUTED
        if not is_usual or type(options.get("axis")) is not tuple:
            raise Unsupported
        total = self.reduce(ufunc, x, axes := tuple(i % len(x.shape) for i in options["axis"]))
        if "initial" in options:
            total = self.map(ufunc, total, cast(options["initial"], x.dtype))
        return total if options.get("keepdims") else self.stored(total).seen(np.squeeze, axes)

    def product(self, a: Var, b: Var) -> View:
        stack = ascii_uppercase[: max(len(a.shape), len(b.shape), 2) - 2]
        left = (stack + "mk")[-len(a.shape) :]
        right = (stack + "kn")[-len(b.shape) :] if len(b.shape) > 1 else "k"
        result = "".join(c for c in stack + "mn" if c in left + right)
        return self.contract(f"{left},{right}->{result}", self.view(a), self.view(b))

    def joined(self, step: Instruction) -> View:
        """`np.concatenate` and `np.stack`."""
        parts, axis, *rest = *step.args, *step.options.values(), 0
        is_usual = step.options.keys() <= {"axis"} and len(rest) <= 1 and type(axis) is int
        if not is_usual or not isinstance(parts, tuple | list) or list(parts) != step.inputs:
            raise Unsupported
        whole, start = empty(step.out.shape, step.out.dtype), 0
        before = [slice(None)] * (axis % len(whole.shape))
        for part in parts:
            end = start + (1 if step.function is np.stack else part.shape[axis])
            along = start if step.function is np.stack else slice(start, end)
            self.write(whole[*before, along], self.value(part))
            start = end
        return whole

    def picked(self, table: View, index: Any) -> View:
        """`table[index]`, for slices, or for integer arrays on the first axes."""
        if is_basic(index) and not find(Var, index):
            return table[index]
        parts = index if isinstance(index, tuple) else (index,)
        if list(parts) != find(Var, parts) or any(self.view(p).dtype == BOOL for p in parts):
            raise Unsupported
        rest = table.shape[len(parts) :]
        indices = [self.view(part)[..., *[None] * len(rest)] for part in parts]
        batch = np.broadcast_shapes(*(part.shape for part in parts))
        axes = tuple(zip(indices, table.shape, table.strides, strict=False))
        return replace(table[(0,) * len(parts)].stretched(batch + rest), indices=axes)
