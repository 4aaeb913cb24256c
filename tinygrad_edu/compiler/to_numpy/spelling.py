"""How one step is written in Python: its names, its literals and its expression.

The library's own functions are written out too, so that a program needs NumPy alone.
"""

import ast
import builtins
import inspect
import keyword
import operator
import re
import sys
import unicodedata
from collections import Counter
from functools import cache, partial
from importlib.util import resolve_name
from typing import Any

import numpy as np

from ...expressions import OPERATORS, call, nested, operation, subscript
from ...ops.tuning import SMALL_PRODUCT
from ...tensor.stand_in import Method
from ..passes import is_uniform
from ..trace.program import Instruction, Var
from ..trace.tracer import refuse

LIBRARIES = ("math", "operator", "scipy.special")  # whose functions a program may call
RESERVED = {"np", "math", "operator", "scipy", *keyword.kwlist, *vars(builtins)}


def identifier(text: str) -> str:
    """A legal name made from any text. A path such as `opt.state[0]['mean']` gives `mean`."""
    text = unicodedata.normalize("NFKC", str(text))
    quoted = re.search(r"\['(\w+)'\]$", text)
    text = quoted[1] if quoted else re.sub(r".*\.(?=\D)", "", text)
    name = "".join(c if f"_{c}".isidentifier() else "_" for c in text).strip("_")[:40]
    return name if name.isidentifier() else f"v{name}"


class Speller:
    """Names the Vars of one program, and spells its steps."""

    def __init__(self, steps: list[Instruction]) -> None:
        self.definitions: dict[str, str] = {}  # what the source needs before its function
        self.objects: dict[str, Any] = {}  # the constants, and functions without a source
        self.names: dict[Any, str] = {}  # of Vars and functions
        for function in dict.fromkeys(step.function for step in steps):
            module = getattr(function, "__module__", None) or ""
            if module.startswith(("tinygrad_edu.ops", "tinygrad_edu.core")):
                self.definitions.update(definitions(module, function.__name__))
                self.names[function] = function.__name__
        self.taken, self.counts = RESERVED | {*self.definitions}, Counter[str]()
        self.inlined: dict[Var, ast.expr] = {}

    def new_name(self, wish: str | None, letter: str = "t") -> str:
        """A name like `wish` that is not in use. Without a wish, a `letter` with a number."""
        name = identifier(wish) if wish else ""
        stem = f"{name}_" if wish else letter
        while not name or name in self.taken:
            self.counts[stem] += 1
            name = f"{stem}{self.counts[stem] + bool(wish)}"
        self.taken.add(name)
        return name

    def name(self, var: Var) -> str:
        """The variable that holds `var`."""
        if var not in self.names:
            self.names[var] = self.new_name(var.name, "t" if var.constant is None else "c")
            if var.constant is not None:
                self.objects[self.names[var]] = var.constant
        return self.names[var]

    def atom(self, thing: Any) -> ast.expr:
        """A Var, or a single constant."""
        if isinstance(thing, Var):
            return self.inlined.get(thing) or ast.Name(self.name(thing))
        text = literal(thing)
        return ast.UnaryOp(ast.USub(), ast.Name(text[1:])) if text[0] == "-" else ast.Name(text)

    def spell(self, thing: Any) -> str:
        """Any argument."""
        return ast.unparse(nested(thing, self.atom))

    def expression(self, step: Instruction) -> ast.expr:
        """The right-hand side of `step`."""
        function, options, atom = step.function, step.options, self.atom
        # 0.5 will do for np.float32(0.5) where another argument has that dtype.
        dtypes = [x.dtype for x in step.inputs if x.is_numpy and x.dtype.char in "fd"]
        is_plain = isinstance(function, np.ufunc) and options.keys() <= {"out"}
        is_set: Any = lambda x: is_plain and isinstance(x, np.floating) and x.dtype in dtypes
        args = tuple(shortest(arg) if is_set(arg) else arg for arg in step.args)
        on_numpy = any(isinstance(a, np.generic) or getattr(a, "is_numpy", 0) for a in args)
        as_operator = not options and (on_numpy or not isinstance(function, np.ufunc))
        is_plain_product = function is np.matmul and all(len(x.shape) <= 2 for x in args)
        if is_plain_product and not options and sum(x.size for x in args) < SMALL_PRODUCT:
            function = Method("dot")
        if function in OPERATORS and as_operator and function is not np.power:  # ** differs
            return operation(function, [nested(arg, atom) for arg in args])
        if function is np.absolute and as_operator:
            function = abs
        if function is operator.getitem:
            return subscript(atom(args[0]), args[1], atom)
        if function == Method("transpose") and args[1:] in [(), (None,), ((1, 0),)]:
            return ast.Attribute(atom(args[0]), "T")
        if isinstance(function, Method):
            return call(ast.Attribute(atom(args[0]), function.name), args[1:], options, atom)
        return call(self.function_name(function), args, options, atom)

    def function_name(self, function: Any) -> str:
        name = getattr(function, "__name__", "function")
        if known := self.names.get(function) or public_name(function):
            return known
        for module in LIBRARIES:
            if getattr(sys.modules.get(module), name, None) is function:
                self.definitions[module] = f"import {module}"
                return f"{module}.{name}"
        self.objects[name := self.new_name(name)] = function
        return name


def public_name(function: Any) -> str | None:
    """The name under which Python or NumPy has `function`, if one of them does."""
    owner, name = getattr(function, "__self__", None), getattr(function, "__name__", "")
    if isinstance(owner, np.ufunc):
        return (ufunc := public_name(owner)) and f"{ufunc}.{name}"
    module = getattr(function, "__module__", None) or "numpy"
    if module.split(".")[0] == "numpy" and getattr(sys.modules[module], name, None) is function:
        return f"np{module.removeprefix('numpy')}.{name}"
    return name if function in (abs, len, round, float, int, bool) else None


def literal(thing: Any) -> str:
    """A constant that holds no others."""
    with_np = partial(re.sub, "inf|nan", r"np.\g<0>")
    if type(thing) is float:
        return with_np(repr(thing))
    if type(thing) in (bool, int, str, range):
        return repr(thing)
    if isinstance(thing, np.dtype):
        return f"np.{thing.type.__name__}" if thing.isbuiltin else f"np.dtype({thing.str!r})"
    if isinstance(thing, np.generic) and thing.dtype.kind in "fiub" and thing.itemsize <= 8:
        return f"{literal(thing.dtype)}({literal(shortest(thing))})"
    if isinstance(thing, np.ndarray):
        if thing.size > 1 and is_uniform(thing):
            text = f"full({thing.shape}, {thing.item(0)}"
        else:
            text = f"array({thing.tolist()}"
        return f"np.{with_np(text)}, {literal(thing.dtype)})"
    if callable(thing) and (name := public_name(thing)):
        return name
    refuse(f"passes a {type(thing).__name__} to a NumPy function")


def shortest(x: Any) -> Any:
    """The Python number with the fewest digits that rounds to the NumPy scalar `x`."""
    is_short = x.dtype.kind == "f" and x.dtype.type(float(str(x))) == x
    return float(str(x)) if is_short else x.item()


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
