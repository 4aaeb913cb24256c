"""Arrays that write down what is done to them. A rule that runs on them gives its formula."""

import ast
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.op import Op
from ..core.ops import SUM
from ..expressions import OPERATORS, call, operation
from ..tensor.stand_in import Method, StandIn
from ..tensor.values import Array
from .notation import formula, is_one, simplified, written
from .op_kinds import INDEX, TRANSPOSE

MOST_TERMS = 200  # a loop that reuses its result doubles the text with each turn


class Symbol(StandIn):
    """An expression together with its value, so that code can still branch on shapes.

    >>> x = Symbol(ast.Name("x"), np.ones((2, 3)))
    >>> ast.unparse((1 - np.tanh(x.T) ** 2).tree)
    '1 - tanh(x.T) ** 2'
    """

    def __init__(
        self, tree: ast.expr, value: Array, function: Any = None, *operands: Any, **options: Any
    ) -> None:
        self.tree, self.value = tree, value
        self.function, self.operands, self.options = function, operands, options  # made it
        self.shape, self.ndim, self.size = np.shape(value), np.ndim(value), np.size(value)
        self.dtype = np.result_type(value)
        inner = [x for x in operands if isinstance(x, Symbol)]
        self.history: list[Any] = [function, *(f for x in inner for f in x.history)]
        if len(self.history) > MOST_TERMS:
            raise TypeError("The expression is too long to write down.")

    def stand_for(self, function: Any, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
        options.pop("out", None)  # `a += b` rebinds a to the result
        if function in (np.shape, np.ndim, np.size, np.result_type):
            return function(*plain(args), **options)
        if function is operator.getitem:
            return applied(INDEX, args[:1], {"index": args[1]})
        return applied(function, args, options)

    def apply(self, op: Op, args: tuple[Any, ...], constants: dict[str, Any]) -> Any:
        return op.forward(*args, **constants) if op is SUM else applied(op, args, constants)

    def sum(self, axis: Any = None, keepdims: bool = False) -> "Symbol":
        """The sum, with its axes in their shortest form."""
        axes = tuple(np.atleast_1d(() if axis is None else axis).tolist())
        shown = [] if len(axes) in (0, self.ndim) else [axes if len(axes) > 1 else axes[0]]
        return applied(Method("sum"), [self, *shown], {"keepdims": True} if keepdims else {})

    def astype(self, dtype: Any, copy: bool = True) -> "Symbol":
        """A change to floats is not written."""
        if np.dtype(dtype).kind != "f":
            return applied(Method("astype"), [self, dtype], {})
        value = self.value.astype(dtype)
        return Symbol(self.tree, value, self.function, *self.operands, **self.options)

    def __len__(self) -> int:
        return len(self.value)

    def __bool__(self) -> bool:
        return bool(self.value)  # the branch that this edge took is the one to print

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        raise TypeError("A rule did something that symbols cannot record.")


def plain(thing: Any) -> Any:
    """Replace the symbols in nested arguments by their values."""
    if isinstance(thing, Symbol):
        return thing.value
    if type(thing) in (list, tuple):
        return type(thing)(map(plain, thing))
    if type(thing) is dict:
        return {key: plain(part) for key, part in thing.items()}
    return thing


def applied(function: Any, args: Sequence[Any], options: dict[str, Any]) -> Symbol:
    """The symbol for an op, a method or a NumPy function of `args`."""
    value = function(*plain(args), **plain(options))
    is_ufunc = isinstance(function, np.ufunc) and not function.signature
    if is_ufunc or getattr(function, "elementwise", False):  # it broadcasts by itself
        bare = [unbroadcast(arg) for arg in args]
        if any(a is not b for a, b in zip(args, bare, strict=True)):
            result = applied(function, bare, options)
            same = result.shape == value.shape
            return result if same else applied(np.broadcast_to, [result, value.shape], {})
    tree = tree_of(function, args, options)
    match tree:  # an upstream gradient of 1 is still 1 in another shape
        case ast.Subscript(inner) | ast.Call(ast.Attribute(inner, "reshape")) if is_one(inner):
            tree = inner
    operands = [x for arg in args for x in (arg if type(arg) in (list, tuple) else [arg])]
    return Symbol(simplified(tree), value, function, *operands, **options)


def tree_of(function: Any, args: Sequence[Any], options: dict[str, Any]) -> ast.expr:
    """How a call is written."""
    if isinstance(function, Op):
        return formula(function, args, options)
    if function in OPERATORS:
        return operation(function, [written(arg) for arg in args])
    if function in (np.transpose, np.matrix_transpose) and len(args) + len(options) == 1:
        return ast.Attribute(args[0].tree, "T" if function is np.transpose else "mT")
    if not isinstance(function, Method):
        owner = getattr(function, "__self__", None)  # as in np.add.reduce
        prefix = f"{owner.__name__}." if isinstance(owner, np.ufunc) else ""
        return call(prefix + function.__name__, args, options, written)
    x, *rest = args[:-1] if args[-1] is None else args
    if function in (Method("reshape"), Method("transpose")) and rest:
        rest = np.ravel(rest).tolist() or rest  # x.reshape(2, 1)
        if function == Method("transpose"):
            return formula(TRANSPOSE, [x], {"axes": tuple(rest)})
    return call(ast.Attribute(x.tree, function.name), rest, options, written)


def unbroadcast(x: Any) -> Any:
    """`x` without a last `broadcast_to`, which need not be written."""
    return x.operands[0] if isinstance(x, Symbol) and x.function is np.broadcast_to else x
