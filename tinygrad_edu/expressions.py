"""Python expressions as syntax trees, for the compiler's source and the pictures' formulas.

`ast.unparse` prints a tree, with only the brackets that are needed.

>>> a, b = ast.Name("a"), ast.Name("b")
>>> ast.unparse(operation(np.multiply, [operation(np.add, [a, b]), b]))
'(a + b) * b'
"""

import ast
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

# The operator for each of Python's functions, and for the ufunc that does the same.
OPERATORS: dict[Any, ast.AST] = {
    function: sign
    for sign, *functions in [
        (ast.Add(), operator.add, np.add),
        (ast.Sub(), operator.sub, np.subtract),
        (ast.Mult(), operator.mul, np.multiply),
        (ast.Div(), operator.truediv, np.divide),
        (ast.FloorDiv(), operator.floordiv, np.floor_divide),
        (ast.Mod(), operator.mod, np.remainder),
        (ast.Pow(), operator.pow, np.power),
        (ast.MatMult(), operator.matmul, np.matmul),
        (ast.BitAnd(), operator.and_, np.bitwise_and),
        (ast.BitOr(), operator.or_, np.bitwise_or),
        (ast.BitXor(), operator.xor, np.bitwise_xor),
        (ast.LShift(), operator.lshift, np.left_shift),
        (ast.RShift(), operator.rshift, np.right_shift),
        (ast.Lt(), operator.lt, np.less),
        (ast.LtE(), operator.le, np.less_equal),
        (ast.Gt(), operator.gt, np.greater),
        (ast.GtE(), operator.ge, np.greater_equal),
        (ast.Eq(), operator.eq, np.equal),
        (ast.NotEq(), operator.ne, np.not_equal),
        (ast.USub(), operator.neg, np.negative),
        (ast.UAdd(), operator.pos, np.positive),
        (ast.Invert(), operator.invert, np.invert),
    ]
    if isinstance(sign, ast.AST)
    for function in functions
}

Atom = Callable[[Any], ast.expr]  # writes a variable, a number or any other single thing


def operation(function: Any, operands: Sequence[ast.expr]) -> ast.expr:
    """One of the `OPERATORS`, applied to `operands`."""
    sign = OPERATORS[function]
    if isinstance(sign, ast.unaryop):
        return ast.UnaryOp(sign, operands[0])
    if isinstance(sign, ast.cmpop):
        return ast.Compare(operands[0], [sign], [operands[1]])
    assert isinstance(sign, ast.operator)
    return ast.BinOp(operands[0], sign, operands[1])


def call(
    function: str | ast.expr, args: Sequence[Any], options: Mapping[str, Any], atom: Atom
) -> ast.expr:
    """`function(*args, **options)`."""
    keywords = [ast.keyword(key, nested(option, atom)) for key, option in options.items()]
    head = ast.Name(function) if isinstance(function, str) else function
    return ast.Call(head, [nested(arg, atom) for arg in args], keywords)


def nested(thing: Any, atom: Atom) -> ast.expr:
    """An argument: tuples, lists and slices, with `atom` for what they hold."""
    if isinstance(thing, tuple | list):
        parts = [nested(part, atom) for part in thing]
        return ast.Tuple(parts) if isinstance(thing, tuple) else ast.List(parts)
    if isinstance(thing, slice):
        return call("slice", (thing.start, thing.stop, thing.step), {}, atom)
    return ast.Constant(thing) if thing is None or thing is ... else atom(thing)


def subscript(tree: ast.expr, index: Any, atom: Atom) -> ast.expr:
    """`tree[index]`, with colons for the slices."""

    def position(part: Any) -> ast.expr:
        if not isinstance(part, slice):
            return nested(part, atom)
        ends = (part.start, part.stop, part.step)
        return ast.Slice(*(None if end is None else atom(end) for end in ends))

    inside = ast.Tuple([*map(position, index)]) if isinstance(index, tuple) else position(index)
    return ast.Subscript(tree, inside)
