"""Arrays that write down what is done to them. A rule that runs on them spells itself out."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..core.op import Op
from ..core.ops import MATMUL, POWER, SUM, TIMES
from ..tensor.stand_in import StandIn
from ..tensor.values import Array

ARITHMETIC: dict[Any, ast.operator] = {
    np.add: ast.Add(),
    np.subtract: ast.Sub(),
    np.multiply: ast.Mult(),
    np.divide: ast.Div(),
    np.floor_divide: ast.FloorDiv(),
    np.remainder: ast.Mod(),
    np.power: ast.Pow(),
    np.matmul: ast.MatMult(),
    np.bitwise_and: ast.BitAnd(),
    np.bitwise_or: ast.BitOr(),
}
COMPARISONS: dict[Any, ast.cmpop] = {
    np.less: ast.Lt(),
    np.less_equal: ast.LtE(),
    np.greater: ast.Gt(),
    np.greater_equal: ast.GtE(),
    np.equal: ast.Eq(),
    np.not_equal: ast.NotEq(),
}
USUAL = {"keepdims": False, "ddof": 0, "stride": (1, 1), "padding": (0, 0)}
TOO_LARGE = "…"  # stands for an array that is too large to write out
MOST_TERMS = 200  # a loop that reuses its result doubles the text with each turn


class Unwritable(Exception):
    """The computation has left the symbols, or has grown too long to write down."""


class Symbol(StandIn):
    """An expression together with its value, so that code can still branch on shapes.

    >>> x = Symbol(ast.Name("x"), np.ones((2, 3)))
    >>> print(1 - np.tanh(x.T) ** 2)
    1 - tanh(x.T) ** 2
    """

    def __init__(self, tree: ast.expr, value: Array, operands: Sequence[Any] = ()) -> None:
        self.tree, self.value, self.operands = tree, value, operands
        self.terms: int = 1 + sum(x.terms for x in operands if isinstance(x, Symbol))
        if self.terms > MOST_TERMS:
            raise Unwritable

    def __str__(self) -> str:
        return ast.unparse(self.tree)

    def __array_ufunc__(self, ufunc: Any, how: str, *args: Any, **options: Any) -> Any:
        options.pop("out", None)  # `a += b` rebinds a to the result
        if how != "__call__":
            return called(f"{ufunc.__name__}.{how}", getattr(ufunc, how), args, options)
        trees = [written(arg) for arg in args]
        tree: ast.expr
        if ufunc in ARITHMETIC:
            tree = combined(trees[0], ARITHMETIC[ufunc], trees[1])
        elif ufunc in COMPARISONS:
            tree = ast.Compare(trees[0], [COMPARISONS[ufunc]], trees[1:])
        elif ufunc is np.negative:
            tree = negated(trees[0])
        else:
            return called(ufunc.__name__.replace("absolute", "abs"), ufunc, args, options)
        return Symbol(tree, ufunc(*plain(args), **options), args)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if function in (np.shape, np.ndim, np.size, np.result_type):
            return function(*plain(args), **options)
        return called(function.__name__, function, args, options)

    def apply(self, op: Op, args: Sequence[Any], constants: dict[str, Any]) -> Any:
        if op in (MATMUL, POWER, SUM):
            return op.forward(*args, **constants)
        value = op(*plain(args), **plain(constants))
        if op.name == "quotient":
            return Symbol(combined(written(args[0]), ast.Div(), written(args[1])), value, args)
        if op is TIMES:
            return Symbol(combined(written(args[0]), ast.Mult(), written(args[1])), value, args)
        if op.name == "index" and "index" in constants:
            return Symbol(subscript(written(args[0]), constants["index"]), value, args)
        if op.name == "einsum":
            return Symbol(call("einsum", [*constants.values(), *args], {}), value, args)
        return Symbol(call(op.name, args, unusual(op, constants)), value, args)

    def __getitem__(self, index: Any) -> Symbol:
        return Symbol(subscript(self.tree, index), self.value[plain(index)], [self])

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name in ("item", "tolist", "fill", "sort"):
            raise AttributeError(name)
        found = getattr(self.value, name)
        tree = ast.Attribute(self.tree, name)
        if name in ("T", "mT"):
            return Symbol(tree, found, [self])
        if not callable(found):
            return found  # the shape and its like
        return lambda *args, **options: Symbol(
            call(tree, args, options), found(*plain(args), **plain(options)), [self, *args]
        )

    def sum(self, axis: Any = None, keepdims: bool = False) -> Symbol:
        """The sum, with its axes in their shortest form."""
        axes = [] if axis is None else np.atleast_1d(axis).tolist()
        shown = [] if axis is None or len(axes) == self.ndim else [tuple(axes)]
        if shown and len(axes) == 1:
            shown = axes
        options = {"keepdims": True} if keepdims else {}
        tree = call(ast.Attribute(self.tree, "sum"), shown, options)
        return Symbol(tree, self.value.sum(axis, keepdims=keepdims), [self])

    def astype(self, dtype: Any, copy: bool = True) -> Symbol:
        """A change of precision is no mathematics, so it goes unwritten."""
        if np.dtype(dtype).kind != "f":
            raise Unwritable
        return Symbol(self.tree, self.value.astype(dtype), self.operands)

    def __len__(self) -> int:
        return len(self.value)

    def __bool__(self) -> bool:
        return bool(self.value)  # the branch that this edge took is the one to print

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        raise Unwritable


def plain(thing: Any) -> Any:
    """Replace the symbols in nested arguments by their values."""
    if isinstance(thing, Symbol):
        return thing.value
    if type(thing) in (list, tuple):
        return type(thing)(map(plain, thing))
    if type(thing) is dict:
        return {key: plain(part) for key, part in thing.items()}
    return thing


def called(name: str, function: Callable[..., Any], args: Any, options: Any) -> Symbol:
    """The symbol for `function(*args, **options)`."""
    operands = [x for arg in args for x in (arg if type(arg) in (list, tuple) else [arg])]
    return Symbol(call(name, args, options), function(*plain(args), **plain(options)), operands)


def call(function: str | ast.expr, args: Sequence[Any], options: dict[str, Any]) -> ast.expr:
    """The expression for a call."""
    keywords = [ast.keyword(key, written(option)) for key, option in options.items()]
    head = word(function) if isinstance(function, str) else function
    return ast.Call(head, [written(arg) for arg in args], keywords)


def unusual(op: Op, constants: dict[str, Any]) -> dict[str, Any]:
    """The constants of an op, without those that go without saying."""
    usual = USUAL | {"axis": -1 if op.name.endswith("softmax") else None}
    return {
        key: constant
        for key, constant in constants.items()
        if key not in usual or repr(constant) != repr(usual[key])
    }


def subscript(tree: ast.expr, index: Any) -> ast.expr:
    """The expression for `tree[index]`."""
    return ast.Subscript(tree, written(index, in_brackets=True))


def word(text: str) -> ast.expr:
    """`text` as it stands. Braces are doubled, since they mark the places for names."""
    return ast.Name(text.replace("{", "{{").replace("}", "}}"))


def written(thing: Any, in_brackets: bool = False) -> ast.expr:
    """The expression for a symbol or a constant."""
    if isinstance(thing, Symbol):
        return thing.tree
    if isinstance(thing, np.ndarray | np.generic):
        return written_array(thing)
    if isinstance(thing, int | float) and not isinstance(thing, bool):
        size = word(f"{abs(thing):.6g}" if isinstance(thing, float) else str(abs(thing)))
        return negated(size) if thing < 0 else size
    if isinstance(thing, slice):
        ends = [thing.start, thing.stop, thing.step]
        if not in_brackets:
            return call("slice", ends[: 2 if thing.step is None else 3], {})
        return ast.Slice(*(None if end is None else written(end) for end in ends))
    if isinstance(thing, tuple):
        return ast.Tuple([written(part, in_brackets) for part in thing])
    if isinstance(thing, list | range):
        return ast.List([written(x) for x in thing]) if len(thing) <= 8 else word(TOO_LARGE)
    if thing is ...:
        return word("...")
    return word(str(thing) if isinstance(thing, np.dtype) else name_or_repr(thing))


def name_or_repr(thing: Any) -> str:
    """A function by its name, and anything else as Python shows it, if that is short."""
    text = str(getattr(thing, "__name__", None) or repr(thing))
    return text if len(text) <= 40 else TOO_LARGE


def written_array(array: Array) -> ast.expr:
    """A small array in full, and a plain one by the function that makes it."""
    if array.ndim and array.dtype.kind == "f":
        for name, filling in (("zeros", 0), ("ones", 1)):
            if (array == filling).all():
                return call(name, [array.shape], {})
    return written(array.tolist()) if array.size <= 8 else word(TOO_LARGE)


def is_one(tree: ast.expr) -> bool:
    return isinstance(tree, ast.Name) and tree.id == "1"


def negated(tree: ast.expr) -> ast.expr:
    """`-tree`, with the sign on the first factor, where it needs no brackets."""
    match tree:
        case ast.UnaryOp(ast.USub(), operand):
            return operand
        case ast.BinOp(left, ast.Mult() | ast.Div() as operator, right):
            return ast.BinOp(negated(left), operator, right)
    return ast.UnaryOp(ast.USub(), tree)


def combined(left: ast.expr, operator: ast.operator, right: ast.expr) -> ast.expr:
    """`left operator right`, tidied as one would by hand: a * (1 / b) is a / b."""
    if is_one(right) and isinstance(operator, ast.Mult | ast.Div | ast.Pow):
        return left
    if isinstance(operator, ast.Mult):
        if is_one(left):
            return right
        match right:
            case ast.BinOp(first, ast.Mult() | ast.Div() as inner, second):
                return combined(combined(left, operator, first), inner, second)
            case ast.UnaryOp(ast.USub(), operand):
                return negated(combined(left, operator, operand))
    return ast.BinOp(left, operator, right)
