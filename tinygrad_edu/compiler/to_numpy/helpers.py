"""The source of the library's own functions, so that a program needs NumPy alone."""

import ast
import inspect
import sys
from functools import cache
from importlib.util import resolve_name


@cache
def definitions(module: str, name: str) -> dict[str, str]:
    """The source that defines a global of `module`, and each global that it uses, by name."""
    for node in statements(module):
        match node:
            case ast.Import([ast.alias(imported, None)]) if imported == name:
                return {name: f"import {name}"}
            case ast.ImportFrom(origin, names, level) if name in [x.name for x in names]:
                if not level:
                    return {name: f"from {origin} import {name}"}
                package = module.rpartition(".")[0]
                return definitions(resolve_name(f"{'.' * level}{origin}", package), name)
            case ast.FunctionDef(defined) | ast.Assign([ast.Name(defined)]) if defined == name:
                words = [x for x in ast.walk(node) if isinstance(x, ast.Name)]
                own = {x.id for x in words if isinstance(x.ctx, ast.Store)}
                own |= {x.arg for x in ast.walk(node) if isinstance(x, ast.arg)}
                found = {}
                for used in sorted({x.id for x in words} - own - {name}):
                    found.update(definitions(module, used))
                return {**found, name: ast.unparse(node)}
    return {}  # a builtin, or np


@cache
def statements(module: str) -> list[ast.stmt]:
    """The module without annotations and decorators, which need more imports."""
    tree = ast.parse(inspect.getsource(sys.modules[module]))
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef):
            node.decorator_list, node.returns = [], None
        elif isinstance(node, ast.arg):
            node.annotation = None
        elif isinstance(node, ast.AnnAssign) and node.value:
            node.__class__, node.targets = ast.Assign, [node.target]  # type: ignore
    return tree.body
