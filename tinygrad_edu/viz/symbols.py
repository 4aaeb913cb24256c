"""Arrays that write down what is done to them. A rule that runs on them gives its formula."""

import ast
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.op import Op
from ..core.ops import SUM
from ..expressions import OPERATORS, call, operation
from ..tensor.nests import substitute
from ..tensor.stand_in import Method, StandIn
from ..tensor.values import Array
from .notation import formula, written
from .op_kinds import INDEX

MOST_PARTS = 1000  # of a formula; a loop that reuses its result doubles them with each turn


class Symbol(StandIn):
    """An expression together with its value, so that code can still branch on shapes.

    >>> x = Symbol(ast.Name("x"), np.ones((2, 3)))
    >>> ast.unparse((1 - np.tanh(x.T) ** 2).tree)
    '1 - tanh(x.T) ** 2'
    """

    def __init__(self, tree: ast.expr, value: Array, function: Any = None, *args: Any) -> None:
        self.tree, self.value = tree, value
        self.function, self.args = function, args  # the call that made it
        self.shape, self.ndim, self.size = np.shape(value), np.ndim(value), np.size(value)
        self.dtype = np.result_type(value)

    def stand_for(self, function: Any, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
        options.pop("out", None)  # `a += b` rebinds a to the result
        if function is operator.getitem:
            return applied(INDEX, args[:1], {"index": args[1]})
        if function == Method("astype") and np.dtype(args[1]).kind == "f":
            return self  # a change of precision is not written
        return applied(function, args, options)

    def apply(self, op: Op, args: tuple[Any, ...], constants: dict[str, Any]) -> Any:
        return op.forward(*args, **constants) if op is SUM else applied(op, args, constants)

    def sum(self, axis: Any = None, keepdims: bool = False) -> Any:
        """The sum, with its axes in their shortest form."""
        axes = tuple(np.atleast_1d(() if axis is None else axis).tolist())
        shown = [] if len(axes) in (0, self.ndim) else [axes if len(axes) > 1 else axes[0]]
        return applied(Method("sum"), [self, *shown], {"keepdims": True} if keepdims else {})

    def __len__(self) -> int:
        return len(self.value)

    def __bool__(self) -> bool:
        return bool(self.value)  # the branch that this edge took is the one to print

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        raise TypeError("A rule did something that symbols cannot record.")


def applied(function: Any, args: Sequence[Any], options: dict[str, Any]) -> Any:
    """The symbol for an op, a method or a NumPy function of `args`. A shape stays plain."""
    values, settings = substitute(Symbol, lambda symbol: symbol.value, (args, options))
    value = function(*values, **settings)
    if function in (np.shape, np.ndim, np.size, np.result_type):
        return value
    is_ufunc = isinstance(function, np.ufunc) and not function.signature
    if is_ufunc or getattr(function, "elementwise", False):  # it broadcasts by itself
        bare = [unbroadcast(arg) for arg in args]
        if any(a is not b for a, b in zip(args, bare, strict=True)):
            result = applied(function, bare, options)
            same = result.shape == value.shape
            return result if same else applied(np.broadcast_to, [result, value.shape], {})
    tree = tree_of(function, args, options)
    if len(list(ast.walk(tree))) > MOST_PARTS:
        raise TypeError("The expression is too long to write down.")
    return Symbol(simplified(tree), value, function, *args)


def tree_of(function: Any, args: Sequence[Any], options: dict[str, Any]) -> ast.expr:
    """How a call is written."""
    if isinstance(function, Op):
        return formula(function, args, options)
    if function in OPERATORS:
        return operation(function, [written(arg) for arg in args])
    if function in (np.transpose, np.matrix_transpose) and len(args) + len(options) == 1:
        return ast.Attribute(args[0].tree, "T" if function is np.transpose else "mT")
    if isinstance(function, Method):
        return call(ast.Attribute(args[0].tree, function.name), args[1:], options, written)
    owner = getattr(function, "__self__", None)  # as in np.add.reduce
    prefix = f"{owner.__name__}." if isinstance(owner, np.ufunc) else ""
    return call(prefix + function.__name__, args, options, written)


def unbroadcast(x: Any) -> Any:
    """`x` without a last `broadcast_to`, which need not be written."""
    return x.args[0] if isinstance(x, Symbol) and x.function is np.broadcast_to else x


def simplified(tree: ast.expr) -> ast.expr:
    """Simplify the outermost operation, as one would by hand: a * (1 / b) is a / b."""
    match tree:
        case ast.Subscript(x) | ast.Call(ast.Attribute(x, "reshape")) if ast.unparse(x) == "1":
            return x  # an upstream gradient of 1 is still 1 in another shape
        case ast.UnaryOp(ast.USub(), ast.UnaryOp(ast.USub(), x)):
            return x
        case ast.UnaryOp(ast.USub(), ast.BinOp(a, ast.Mult() | ast.Div() as sign, b)):
            return ast.BinOp(simplified(ast.UnaryOp(ast.USub(), a)), sign, b)
        case ast.BinOp(x, ast.Mult() | ast.Div() | ast.Pow(), ast.Constant(1)):
            return x
        case ast.BinOp(ast.Constant(1), ast.Mult(), x):
            return x
        case ast.BinOp(x, ast.Mult(), ast.BinOp(a, ast.Mult() | ast.Div() as sign, b)):
            return simplified(ast.BinOp(simplified(ast.BinOp(x, ast.Mult(), a)), sign, b))
        case ast.BinOp(x, ast.Mult(), ast.UnaryOp(ast.USub(), a)):
            return simplified(ast.UnaryOp(ast.USub(), simplified(ast.BinOp(x, ast.Mult(), a))))
    return tree
