"""Turn the steps of a program into work for the loops. All other steps stay NumPy calls."""

import operator
from collections import Counter
from dataclasses import replace
from string import ascii_letters
from typing import Any

import numpy as np

from ...ops.indexing import add_at
from ...ops.windows import windows
from ...tensor.nests import find, substitute
from ...tensor.values import is_basic
from ..passes import is_elementwise, update
from ..trace.program import (
    ASTYPE,
    REDUCTIONS,
    RESHAPE,
    TRANSPOSE,
    Instruction,
    Program,
    Var,
    expect,
)
from .builder import FORMULAS, Builder, cast
from .images import LOWERINGS
from .values import (
    BOOL,
    FLOAT64,
    INT64,
    Formula,
    Store,
    Unsupported,
    View,
    memory_order,
    whole_reads,
)

DTYPES = [BOOL, INT64, FLOAT64, *map(np.dtype, ("float32", "int32", "uint8"))]
PYTHON_DTYPES: dict[type, Any] = {float: FLOAT64, int: INT64, bool: BOOL}
VIEWS = {TRANSPOSE, np.broadcast_to, np.flip, np.squeeze, windows}
VIEWS |= {np.expand_dims, np.moveaxis, np.swapaxes}

SHORTCUTS = {2: np.square, 0.5: np.sqrt, -1: np.reciprocal}  # NumPy takes these too

CHEAP = 8  # a formula that costs more is stored, if several steps read it
# One product of this many multiplications decides a program's time, and BLAS is faster at it.
# Its threads then have the cores, so it gets the products of medium size as well.
LARGE_PRODUCT, MEDIUM_PRODUCT = 2**28, 2**21


def dtype_of(var: Var) -> Any:
    """The dtype in which a loop holds `var`."""
    dtype = var.dtype if var.is_numpy else PYTHON_DTYPES.get(var.kind)
    if dtype is None or dtype not in DTYPES or not var.size:
        raise Unsupported
    return dtype


def weak_type(arg: Any) -> Any:
    """An argument's type as `ufunc.resolve_dtypes` takes it: Python's numbers yield."""
    kind = arg.kind if isinstance(arg, Var) else type(arg)
    return BOOL if kind is bool else kind if kind in (int, float) else arg.dtype


def fits(arg: Any, dtype: Any) -> bool:
    """Whether `arg` keeps its value as an integer of `dtype`."""
    if isinstance(arg, Var):
        return arg.is_numpy or dtype == INT64
    return bool(np.iinfo(dtype).min <= arg <= np.iinfo(dtype).max)


def multiplications(step: Instruction) -> int:
    """The size of a step that multiplies by a matrix; otherwise 0."""
    is_product = step.function is np.matmul and len(step.args[1].shape) == 2
    return int(step.out.size * step.args[1].shape[0]) if is_product else 0


class Lowering(Builder):
    """Knows each Var of one program as a view or a formula."""

    def __init__(self, program: Program) -> None:
        super().__init__()
        self.values: dict[Var, Any] = {}
        self.uses = Counter(var for step in program.steps for var in set(step.inputs))
        self.outputs = set(program.outputs)
        self.uses_blas = any(multiplications(step) >= LARGE_PRODUCT for step in program.steps)

    def value(self, arg: Any) -> Any:
        if not isinstance(arg, Var):
            return arg
        if arg not in self.values:  # NumPy has it
            self.values[arg] = View.like(arg, dtype_of(arg))
            self.values[arg].buffer.var = arg
        return self.values[arg]

    def view(self, var: Any) -> View:
        if not isinstance(var, Var):
            raise Unsupported
        view = self.values[var] = self.stored(self.value(var))
        return view

    def lower(self, step: Instruction) -> None:
        """Add the work for `step`, or raise `Unsupported`."""
        out = step.out
        if step.function is expect and step.args[0].is_numpy:
            holds = cast(self.value(step.args[0]), BOOL)
            holds = holds if step.args[1] else self.map(np.logical_not, holds)
            nowhere = View.new(holds.shape, BOOL)
            return self.work.append(
                Store(nowhere, holds, nowhere.order, message=str(step.check))
            )
        if step.has_effect or not out.is_numpy:
            raise Unsupported
        dtype, value = dtype_of(out), self.result(step)
        if (value.shape, value.dtype) != (out.shape, dtype):
            raise Unsupported
        given = [self.values.get(var) for var in step.inputs if step.function is not update]
        is_alias = not step.views and isinstance(value, View)
        is_alias = is_alias and any(getattr(x, "buffer", None) is value.buffer for x in given)
        if is_alias or (isinstance(value, Formula) and out in self.outputs):
            value = self.write(View.like(out, dtype), value)
        elif self.uses[out] > 1:  # computing it again must be quicker than loading it
            is_cheap = value.cost <= CHEAP and len(whole_reads(value.shape, value)) <= 1
            value = value if is_cheap else self.stored(value)
        self.values[out] = value

    def result(self, step: Instruction) -> Any:
        function, args, options, out = step.function, step.args, step.options, step.out
        if is_elementwise(step):
            return self.elementwise(function, args, out.dtype)
        if function in VIEWS and len(step.inputs) == 1:
            return self.view(args[0]).seen(function, *args[1:], **options)
        if function in REDUCTIONS and len(args) == 1 == len(step.inputs):
            return self.reduction(step)
        if function in LOWERINGS:
            args, options = substitute(Var, self.value, (args, options))
            return LOWERINGS[function](self, *args, **options)
        if function in (operator.getitem, add_at, update):
            return self.indexing(step)
        if function in (np.concatenate, np.stack):
            return self.joined(step)
        if function is np.pad:
            return self.padded(step)
        if function is np.einsum and len(args) == 3 and options.keys() <= {"optimize"}:
            return self.einsum(*args)
        if options or not args or not isinstance(args[0], Var):
            raise Unsupported
        if function is np.matmul and not (
            self.uses_blas and multiplications(step) > MEDIUM_PRODUCT
        ):
            return self.product(*args)
        if function is ASTYPE:
            return cast(self.value(args[0]), out.dtype)
        if function is np.array:
            return self.write(View.like(out, out.dtype), self.value(args[0]))
        if function is np.count_nonzero and len(args) == 1:
            ones = cast(cast(self.value(args[0]), BOOL), out.dtype)
            return self.fold(np.add, ones, tuple(range(len(ones.shape)))).seen(np.squeeze)
        if function is RESHAPE:
            try:
                return self.view(args[0]).seen(np.reshape, out.shape)
            except Unsupported:  # no strides describe it
                return self.copy(self.value(args[0])).seen(np.reshape, out.shape)
        raise Unsupported

    def elementwise(self, function: Any, args: Any, dtype: Any) -> Any:
        if not all(isinstance(arg, Var | int | float | np.number | np.bool_) for arg in args):
            raise Unsupported
        if function in (operator.pow, np.power):
            function, (base, exponent) = np.power, args
            if isinstance(exponent, Var) and exponent.size == 1 < np.size(base):
                raise Unsupported  # only the call tells whether NumPy takes it as a root
            if not isinstance(exponent, Var) and exponent in SHORTCUTS:
                return self.map(SHORTCUTS[exponent], cast(self.value(base), dtype))
        if function not in FORMULAS:
            raise Unsupported
        dtypes = [BOOL, dtype, dtype] if function is np.where else [dtype] * len(args)
        if isinstance(function, np.ufunc):
            *dtypes, _ = function.resolve_dtypes((*map(weak_type, args), None))
            if len(set(dtypes)) > 1 or dtypes[0] not in DTYPES:
                raise Unsupported
        if dtypes[-1].kind in "iu" and not all(fits(arg, dtypes[-1]) for arg in args):
            raise Unsupported
        return self.map(function, *map(cast, map(self.value, args), dtypes), dtype=dtype)

    def reduction(self, step: Instruction) -> Any:
        ufunc, options, out = REDUCTIONS[step.function], step.options, step.out
        axes = options.get("axis")
        if not isinstance(axes, tuple) or options.keys() - {"axis", "keepdims", "initial"}:
            raise Unsupported
        source = cast(self.value(step.args[0]), out.dtype)
        axes = tuple(axis % len(source.shape) for axis in axes)
        total = self.reduce(ufunc, source, axes)
        if "initial" in options:
            total = self.map(ufunc, total, cast(options["initial"], out.dtype))
        return total if total.shape == out.shape else self.stored(total).seen(np.squeeze, axes)

    def product(self, a: Var, b: Var) -> Any:
        stack = ascii_letters[-max(len(a.shape), len(b.shape)) : -2]
        left, right = (stack + "mk")[-len(a.shape) :], (stack + "kn")[-len(b.shape) :]
        right = right if len(b.shape) > 1 else "k"
        result = "".join(c for c in stack + "mn" if c in left + right)
        return self.einsum(f"{left},{right}->{result}", a, b)

    def einsum(self, subscripts: Any, a: Any, b: Any) -> Any:
        if (
            not isinstance(subscripts, str)
            or "->" not in subscripts
            or set(subscripts) & {*". "}
        ):
            raise Unsupported
        return self.contract(subscripts, self.view(a), self.view(b))

    def joined(self, step: Instruction) -> View:
        """`np.concatenate` and `np.stack`."""
        parts, axis, *rest = *step.args, *step.options.values(), 0
        if step.options.keys() - {"axis"} or len(rest) > 1 or type(axis) is not int:
            raise Unsupported
        if not isinstance(parts, tuple | list) or list(parts) != step.inputs:
            raise Unsupported
        whole, start = View.new(step.out.shape, step.out.dtype), 0
        for part in parts:
            end = start + (1 if step.function is np.stack else part.shape[axis])
            along = start if step.function is np.stack else slice(start, end)
            self.write(
                whole[*[slice(None)] * (axis % len(whole.shape)), along], self.value(part)
            )
            start = end
        return whole

    def padded(self, step: Instruction) -> View:
        options, x = dict(step.options), self.value(step.args[0])
        widths, fill = options.pop("pad_width", None), options.pop("constant_values", 0)
        if options or widths is None or len(step.inputs) > 1 or np.ndim(fill):
            raise Unsupported
        starts = np.broadcast_to(widths, (len(x.shape), 2))[:, 0].tolist()
        whole = self.write(View.new(step.out.shape, x.dtype, memory_order(x.shape, x)), fill)
        self.write(whole[*(slice(i, i + n) for i, n in zip(starts, x.shape, strict=True))], x)
        return whole

    def indexing(self, step: Instruction) -> Any:
        """`x[index]`, its reverse `add_at`, and `update`."""
        source, out = step.args[0], step.out
        if step.function is add_at:
            place = lambda zeros: self.picked(zeros, step.options.get("index", step.args))
            return self.scatter(View.new(out.shape, out.dtype), place, self.value(source))
        if step.function is operator.getitem:
            part = self.picked(self.view(source), step.args[1])
            return self.copy(part) if part.indices else part
        whole, (index, value, adds) = self.view(source), step.args[1:]
        if whole.buffer.var is not None:  # the loops write only to their own memory
            whole = self.copy(whole)
        self.write(self.picked(whole, index), self.value(value), adds)
        return whole

    def picked(self, table: View, index: Any) -> View:
        """`table[index]`, for slices, or for integer arrays on the first axes."""
        if is_basic(index) and not find(Var, index) and not find(bool, index):
            return table[index]
        parts = index if isinstance(index, tuple) else (index,)
        if list(parts) != find(Var, parts) or any(dtype_of(p).kind not in "iu" for p in parts):
            raise Unsupported
        batch = np.broadcast_shapes(*(part.shape for part in parts))
        rest, room = table.shape[len(parts) :], (None,) * (len(table.shape) - len(parts))
        indices = [self.view(part)[..., *room] for part in parts]
        row = table[(0,) * len(parts)].stretched(batch + rest)
        return replace(
            row, indices=tuple(zip(indices, table.shape, table.strides, strict=False))
        )
