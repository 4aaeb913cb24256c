"""The source of the library's one-step functions, so that a program needs NumPy alone."""

import ast
import inspect
import textwrap
from functools import cache
from types import CodeType, FunctionType, ModuleType
from typing import Any

from ..trace.labels import PACKAGE


def is_ours(function: Any) -> bool:
    """Whether `function` is one of the library's own."""
    return type(function) is FunctionType and function.__code__.co_filename.startswith(PACKAGE)


@cache
def definitions(function: FunctionType) -> dict[str, str]:
    """The source that defines `function` and each global that it uses, by name."""
    function = inspect.unwrap(function)
    found = {}
    for name in sorted(names_in(function.__code__) & function.__globals__.keys()):
        found.update(definition(name, function.__globals__[name]))
    tree = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
    assert isinstance(tree, ast.FunctionDef)
    tree.decorator_list, tree.returns = [], None
    return {**found, function.__name__: ast.unparse(WithoutTypes().visit(tree))}


def names_in(code: CodeType) -> set[str]:
    """The names that `code` and the functions inside it use."""
    inner = (names_in(part) for part in code.co_consts if isinstance(part, CodeType))
    return set(code.co_names).union(*inner)


def definition(name: str, thing: Any) -> dict[str, str]:
    """The source that gives the global `name` its value."""
    if isinstance(thing, ModuleType):
        return {} if name == "np" else {name: f"import {thing.__name__}"}
    if is_ours(thing):
        return definitions(thing)
    if callable(thing):
        return {name: f"from {thing.__module__} import {name}"}
    return {name: f"{name} = {thing!r}"}


class WithoutTypes(ast.NodeTransformer):
    """Annotations name the library's types, which the program does not import."""

    def visit_arg(self, node: ast.arg) -> ast.arg:
        return ast.arg(node.arg)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        assert node.value is not None
        return ast.copy_location(ast.Assign([node.target], node.value), node)
