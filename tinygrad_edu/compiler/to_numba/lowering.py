"""Turn a step into work for a loop, by its kind: elementwise, reduction, product or indexing.

Nothing here knows an op or a derivative. A step with no lowering stays a NumPy call.
"""

import math
import operator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.lib.stride_tricks import as_strided

from ...core.ops import TIMES
from ...ops.indexing import add_at
from ...ops.windows import windows
from ..passes import is_elementwise
from ..trace.program import (
    ASTYPE,
    REDUCTIONS,
    RESHAPE,
    TRANSPOSE,
    Instruction,
    Program,
    Var,
    expect,
    find,
)

Shape = tuple[int, ...]

DTYPES = [np.dtype(name) for name in ("float32", "float64", "int64", "int32", "uint8", "bool")]
FLOAT64, INT64, BOOL = DTYPES[1], DTYPES[2], DTYPES[5]
PYTHON_DTYPES: dict[type, Any] = {float: FLOAT64, int: INT64, bool: BOOL}

# One element of each elementwise function, with the kinds of dtype for which that is right.
FORMULAS: dict[Any, tuple[str, str]] = {
    np.add: ("{0} + {1}", "fiu"),
    np.subtract: ("{0} - {1}", "fiu"),
    np.multiply: ("{0} * {1}", "fiu"),
    np.negative: ("-{0}", "fi"),
    np.square: ("{0} * {0}", "fiu"),
    np.divide: ("{0} / {1}", "f"),
    np.power: ("{0} ** {1}", "f"),
    np.absolute: ("abs({0})", "fi"),
    np.maximum: ("select(({0} > {1}) | ({0} != {0}), {0}, {1})", "fiub"),  # NaN is passed on
    np.minimum: ("select(({0} < {1}) | ({0} != {0}), {0}, {1})", "fiub"),
    np.less: ("{0} < {1}", "fiu"),
    np.less_equal: ("{0} <= {1}", "fiu"),
    np.greater: ("{0} > {1}", "fiu"),
    np.greater_equal: ("{0} >= {1}", "fiu"),
    np.equal: ("{0} == {1}", "fiub"),
    np.not_equal: ("{0} != {1}", "fiub"),
    np.isnan: ("{0} != {0}", "f"),
    np.isinf: ("abs({0}) == np.inf", "f"),
    np.isfinite: ("abs({0}) < np.inf", "f"),
    np.bitwise_and: ("{0} & {1}", "iub"),
    np.bitwise_or: ("{0} | {1}", "iub"),
    np.bitwise_xor: ("{0} ^ {1}", "iub"),
    np.logical_and: ("{0} & {1}", "b"),
    np.logical_or: ("{0} | {1}", "b"),
    np.logical_not: ("not {0}", "b"),
    np.invert: ("not {0}", "b"),
}
# NumPy has vector code for these, and a loop has not. Past this many elements, NumPy wins.
SLOW_IN_LOOPS: dict[Any, int] = dict.fromkeys([np.exp, np.log, np.power, np.log1p], 4096)
SLOW_IN_LOOPS |= dict.fromkeys([np.tanh, np.sin, np.cos, np.expm1, np.arctan], 200)
for function in (np.sqrt, np.sign, np.floor, np.ceil, *SLOW_IN_LOOPS):
    FORMULAS.setdefault(function, (f"np.{function.__name__}({{0}})", "f"))
TIMES_FORMULA = (
    "select(({0} * {1} != {0} * {1}) & (({0} == {2}) | ({1} == {2})), {2}, {0} * {1})"
)

VIEWS = {RESHAPE, TRANSPOSE, operator.getitem, np.broadcast_to, np.flip, np.squeeze, windows}
VIEWS |= {np.expand_dims, np.moveaxis, np.swapaxes}

TINY_PRODUCT = 256  # up to this many multiplications, a loop is done before BLAS has started
WORTH_A_COPY = 4096  # larger arrays that are not contiguous stay with NumPy


@dataclass(frozen=True)
class Access:
    """Where a loop finds each element: in the contiguous memory of `root`, by strides."""

    root: Var
    offset: int
    strides: Shape  # in elements, and 0 along an axis of length 1

    def stretched(self, ndim: int) -> "Access":
        """The same, broadcast to `ndim` axes."""
        return replace(self, strides=(0,) * (ndim - len(self.strides)) + self.strides)


@dataclass
class Item:
    """`out = formula(*operands)` at each position of `shape`. An operand may be a number."""

    shape: Shape
    formula: str
    operands: list[tuple[Any, Any]]  # each with the dtype that it is cast to
    out: Access | None  # None for a check, which fails with `message` where it is false
    combine: Any = None  # for a reduction: the ufunc, and `start`, the value it begins with
    start: Any = None
    message: str = ""
    # For indexing by arrays: each index with its axis's length and stride. They move the first
    # operand, or with `scatters` the place that the result is added to.
    indices: list[tuple[Access, int, int]] = field(default_factory=list)
    scatters: bool = False

    @property
    def reads(self) -> list[Access]:
        """The memory that it reads."""
        operands = [operand for operand, _ in self.operands if isinstance(operand, Access)]
        return operands + [index for index, _, _ in self.indices]


@dataclass
class Product:
    """A call of BLAS. `numbers`: three offsets, two transposes, m, n, k, and two strides."""

    reads: list[Access]
    out: Access
    numbers: tuple[int, ...]


Work = list[Item | Product]


def contiguous(root: Var, shape: Shape | None = None) -> Access:
    """All of `root`, seen as an array of `shape`."""
    shape = root.shape if shape is None else shape
    strides = [math.prod(shape[i + 1 :]) * (size != 1) for i, size in enumerate(shape)]
    return Access(root, 0, tuple(strides))


def dtype_of(var: Var) -> Any:
    """The dtype in which a loop holds `var`; None if it cannot."""
    dtype = var.dtype if var.is_numpy else PYTHON_DTYPES.get(var.kind)
    return dtype if dtype is not None and dtype in DTYPES and var.size else None


def weak_type(arg: Any) -> Any:
    """An argument's type as `ufunc.resolve_dtypes` takes it: Python's numbers yield."""
    kind = arg.kind if isinstance(arg, Var) else type(arg)
    return BOOL if kind is bool else kind if kind in (int, float) else arg.dtype


class Lowering:
    """Lowers the steps of one program. Views need no work: they become other strides."""

    def __init__(self, program: Program) -> None:
        self.views: dict[Var, Access] = {}
        self.work: dict[Instruction, Work] = {}
        self.made: set[Var] = set()
        for step in program.steps:
            if step.function is not expect and (step.check or step.is_random):
                continue
            if not all(dtype_of(var) is not None for var in step.inputs):
                continue
            if step.views and step.function in VIEWS and (view := self.view(step)):
                self.views[step.out] = view
            elif self.is_worthwhile(step) and (work := self.lower(step)):
                self.work[step] = work
                self.made.add(step.out)

    def access(self, var: Var) -> Access:
        return self.views.get(var) or contiguous(var)

    def operand(self, arg: Any, dtype: Any, ndim: int) -> tuple[Any, Any]:
        if isinstance(arg, Var):
            return self.access(arg).stretched(ndim), dtype
        with np.errstate(all="ignore"):
            return dtype.type(arg), dtype

    def is_worthwhile(self, step: Instruction) -> bool:
        """A loop needs contiguous arrays, and copying a large one costs more than it gains."""
        given = {self.access(var).root for var in step.inputs} - self.made
        return not any(root.is_strided and root.size > WORTH_A_COPY for root in given)

    def view(self, step: Instruction) -> Access | None:
        """Let NumPy find the strides of a view, by taking it of an array with no contents."""
        source = step.args[0]
        if step.inputs != [source] or not step.out.size or step.out.dtype != source.dtype:
            return None
        base = self.access(source)
        memory = np.empty(base.root.size, np.uint8)
        dummy = as_strided(memory[base.offset :], source.shape, base.strides)
        view = step.function(dummy, *step.args[1:], **step.options)
        if not isinstance(view, np.ndarray) or not np.may_share_memory(view, memory):
            return None
        strides = tuple(s * (n != 1) for s, n in zip(view.strides, view.shape, strict=True))
        return Access(base.root, view.ctypes.data - memory.ctypes.data, strides)

    def lower(self, step: Instruction) -> Work | None:
        function, source = step.function, step.args[0]
        if function is expect:
            if not source.is_numpy:
                return None
            formula = "{0}" if step.args[1] else "not {0}"
            condition = replace(self.access(source), strides=())
            return [Item((), formula, [(condition, BOOL)], None, message=step.check or "")]
        if not step.out.is_numpy or dtype_of(step.out) is None:
            return None
        if is_elementwise(step):
            return self.elementwise(step)
        if function is np.concatenate:
            return self.concatenation(step)
        if not isinstance(source, Var):
            return None
        if function in REDUCTIONS or function is np.count_nonzero:
            return self.reduction(step)
        if function is np.matmul and not step.options:
            return self.product(step)
        if function in (RESHAPE, ASTYPE, np.array) and not step.options:
            return self.copy(step)
        if function is operator.getitem or function is add_at:
            return self.indexing(step)
        return None

    def elementwise(self, step: Instruction) -> Work | None:
        function, args, out = step.function, list(step.args), step.out
        if not all(isinstance(arg, Var | int | float | np.number | np.bool_) for arg in args):
            return None
        if function in (operator.pow, np.power):
            shortcuts = {2: np.square, 0.5: np.sqrt}  # NumPy takes these too
            function, exponent = np.power, args[1]
            if isinstance(exponent, Var) and exponent.size == 1 < out.size:
                return None  # only the call tells whether it does
            if type(exponent) in (int, float) and exponent in shortcuts:
                function, args = shortcuts[exponent], args[:1]
        if function is np.where:
            formula, kinds, dtypes = "select({0}, {1}, {2})", "fb", [BOOL, out.dtype, out.dtype]
        elif function is TIMES.forward:
            formula, kinds, dtypes, args = TIMES_FORMULA, "f", [out.dtype] * 3, [*args, 0]
        elif function in FORMULAS and out.size <= SLOW_IN_LOOPS.get(function, out.size):
            formula, kinds = FORMULAS[function]
            *dtypes, result = function.resolve_dtypes((*map(weak_type, args), None))
            if result != out.dtype or len(set(dtypes)) > 1:
                return None
        else:
            return None
        dtype = dtypes[-1]
        if dtype not in DTYPES or dtype.kind not in kinds:
            return None
        if dtype.kind in "iu" and not all(fits(arg, dtype) for arg in args):
            return None
        operands = [
            self.operand(a, d, len(out.shape)) for a, d in zip(args, dtypes, strict=True)
        ]
        return [Item(out.shape, formula, operands, contiguous(out))]

    def copy(self, step: Instruction) -> Work | None:
        source, out = step.args[0], step.out
        if source.size != out.size or (dtype_of(source).kind == "f" and out.dtype.kind in "iu"):
            return None  # what NaN becomes as an integer is up to the processor
        operand = self.access(source), out.dtype
        return [Item(source.shape, "{0}", [operand], contiguous(out, source.shape))]

    def concatenation(self, step: Instruction) -> Work | None:
        parts, *rest = step.args
        if step.options or len(rest) != 1 or type(rest[0]) is not int or len(parts) > 8:
            return None
        if not isinstance(parts, tuple | list) or list(parts) != step.inputs:
            return None
        whole, start, work = contiguous(step.out), 0, Work()
        for part in parts:
            strides = tuple(
                s * (n != 1) for s, n in zip(whole.strides, part.shape, strict=True)
            )
            place = Access(step.out, start * whole.strides[rest[0]], strides)
            work.append(Item(part.shape, "{0}", [(self.access(part), step.out.dtype)], place))
            start += part.shape[rest[0]]
        return work

    def reduction(self, step: Instruction) -> Work | None:
        source, out = step.args[0], step.out
        counts = step.function is np.count_nonzero
        options = {"axis": tuple(range(len(source.shape)))} if counts else step.options
        is_simple = options.keys() <= {"axis", "keepdims", "initial"} and "axis" in options
        if not is_simple or len(step.args) > 1 or (counts and step.options):
            return None
        if not isinstance(options["axis"], tuple) or len(step.inputs) > 1:
            return None
        combine = np.add if counts else REDUCTIONS[step.function]
        start = options.get("initial", combine.identity)
        if start is None:  # a maximum or a minimum
            if out.dtype.kind != "f":
                return None
            start = -np.inf if combine is np.maximum else np.inf
        axes = normalize_axis_tuple(options["axis"], len(source.shape))
        kept = tuple(1 if i in axes else n for i, n in enumerate(source.shape))
        operand = self.access(source), BOOL if counts else out.dtype
        place = contiguous(out, kept)
        return [Item(source.shape, "{0}", [operand], place, combine, out.dtype.type(start))]

    def product(self, step: Instruction) -> Work | None:
        (left, right), out = step.args, step.out
        if not (left.dtype == right.dtype == out.dtype and out.dtype.kind == "f"):
            return None
        if len(left.shape) > 2 or len(right.shape) > 2:
            return None
        m, k, n = math.prod(left.shape[:-1]), left.shape[-1], math.prod(right.shape[1:])
        a, b, c = self.access(left).stretched(2), self.access(right), contiguous(out, (m, n))
        b = replace(b, strides=(*b.strides, 0)[:2])
        if k == 1:  # an outer product
            return [Item((m, n), "{0} * {1}", [(a, out.dtype), (b, out.dtype)], c)]
        if m * n * k <= TINY_PRODUCT:
            a, b = replace(a, strides=(*a.strides, 0)), b.stretched(3)
            c = replace(c, strides=(c.strides[0], 0, c.strides[1]))
            factors = [(a, out.dtype), (b, out.dtype)]
            return [Item((m, k, n), "{0} * {1}", factors, c, np.add, out.dtype.type(0))]
        # BLAS reads by columns, so to it our matrices are transposed: it computes cᵀ = bᵀ aᵀ.
        first, second = blas_layout(b, k, n), blas_layout(a, m, k)
        if first is None or second is None or max(m, n, k, first[1], second[1]) >= 2**31:
            return None
        numbers = (b.offset, a.offset, 0, first[0], second[0], n, m, k, first[1], second[1])
        return [Product([b, a], c, numbers)]

    def indexing(self, step: Instruction) -> Work | None:
        """`x[i, j]` with integer arrays for the first axes, and its reverse, `add_at`."""
        source, out, scatters = step.args[0], step.out, step.function is add_at
        index = step.options.get("index") if scatters else step.args[1]
        parts = index if isinstance(index, tuple) else (index,)
        picked, table = (source, out) if scatters else (out, source)
        if all(type(part) is int for part in parts):
            parts = tuple(Var(np.array(part), constant=True) for part in parts)
        if not parts or list(parts) != find(Var, parts) or out.dtype.kind != "f":
            return None
        if any(dtype_of(part).kind not in "iu" for part in parts):
            return None
        batch = np.broadcast_shapes(*(part.shape for part in parts))
        rest = table.shape[len(parts) :]
        if picked.shape != batch + rest:
            return None
        whole, ndim = self.access(table), len(picked.shape)
        rows = replace(whole, strides=whole.strides[len(parts) :]).stretched(ndim)
        indices = []
        for axis, part in enumerate(parts):
            place = self.access(part).stretched(len(batch))
            place = replace(place, strides=place.strides + (0,) * len(rest))
            indices.append((place, table.shape[axis], whole.strides[axis]))
        if not scatters:
            return [
                Item(out.shape, "{0}", [(rows, out.dtype)], contiguous(out), indices=indices)
            ]
        zeros = Item(out.shape, "{0}", [self.operand(0, out.dtype, 0)], contiguous(out))
        values = [(self.access(source), out.dtype)]
        return [zeros, Item(source.shape, "{0}", values, rows, indices=indices, scatters=True)]


def fits(arg: Any, dtype: Any) -> bool:
    """Whether `arg` keeps its value as an integer of `dtype`."""
    if isinstance(arg, Var):
        return arg.is_numpy or dtype == INT64
    return bool(np.iinfo(dtype).min <= arg <= np.iinfo(dtype).max)


def blas_layout(matrix: Access, rows: int, columns: int) -> tuple[int, int] | None:
    """Whether BLAS must transpose the matrix, and its leading stride; None if unreadable."""
    down, across = matrix.strides
    if (across == 1 or columns == 1) and (down >= columns or rows == 1):
        return ord("N"), max(down, columns)
    if (down == 1 or rows == 1) and (across >= rows or columns == 1):
        return ord("T"), max(across, rows)
    return None
