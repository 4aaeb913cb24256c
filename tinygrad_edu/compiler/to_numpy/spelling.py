"""How one step is written in Python: its names, its literals and its expression."""

import ast
import builtins
import keyword
import operator
import re
import sys
import unicodedata
from collections.abc import Callable, Iterable
from types import FunctionType
from typing import Any

import numpy as np

from ...expressions import OPERATORS, call, nested, operation, subscript
from ..passes import update
from ..trace.labels import PACKAGE
from ..trace.program import TRANSPOSE, Instruction, Method, Program, Untraceable, Var, expect
from .helpers import definitions

SMALL_PRODUCT = 50_000  # elements; below it, `a.dot(b)` takes half the time of `a @ b`


def identifier(text: str) -> str:
    """A legal name made from any text. A path such as `opt.state[0]['mean']` gives `mean`."""
    text = unicodedata.normalize("NFKC", str(text))
    quoted = re.search(r"\['(\w+)'\]$", text)
    text = quoted[1] if quoted else re.sub(r".*\.(?=\D)", "", text)
    name = "".join(c if f"_{c}".isidentifier() else "_" for c in text).strip("_")[:40]
    return name if name.isidentifier() else f"v{name}"


class Speller:
    """Names the Vars of one program, and spells its steps."""

    def __init__(self, program: Program) -> None:
        self.definitions: dict[str, str] = {}  # what the source needs before its function
        self.objects: dict[str, Any] = {}  # the constants, and functions without a source
        for step in program.steps:
            if is_ours(function := step.function) and function not in (expect, update):
                self.definitions.update(definitions(function.__module__, function.__name__))
        self.taken = {
            "np",
            "math",
            "operator",
            "scipy",
            *keyword.kwlist,
            *vars(builtins),
            *self.definitions,
        }
        self.counts: dict[str, int] = {}
        self.names: dict[Var, str] = {}
        self.inlined: dict[Var, ast.expr] = {}
        for var in program.inputs:
            self.name(var)
        self.function = self.new_name(program.name if program.name != "<lambda>" else "f")

    def new_name(self, wish: str, numbered: bool = False) -> str:
        """A name like `wish` that is not in use."""
        stem = identifier(wish)
        name = "" if numbered else stem
        while not name or name in self.taken:
            self.counts[stem] = count = self.counts.get(stem, 0 if numbered else 1) + 1
            name = f"{stem}{count}" if numbered else f"{stem}_{count}"
        self.taken.add(name)
        return name

    def name(self, var: Var, wish: str | None = None) -> str:
        """The variable that holds `var`."""
        if var not in self.names:
            stem, wish = "t" if var.constant is None else "c", var.name or wish
            self.names[var] = self.new_name(wish or stem, numbered=not wish)
            if var.constant is not None:
                self.objects[self.names[var]] = var.constant
        return self.names[var]

    def define(self, source: str) -> Callable[..., Any]:
        """Run the function's source. It is handed its constants, which need no parsing."""
        namespace = {"np": np, **self.objects}
        text = "\n".join([*self.definitions.values(), source])
        exec(compile(text, "<te.jit>", "exec", optimize=0), namespace)  # -O drops assertions
        function: Callable[..., Any] = namespace.pop(self.function)
        return function

    def atom(self, thing: Any) -> ast.expr:
        """A Var, or a single constant."""
        if isinstance(thing, Var):
            return self.inlined.get(thing) or ast.Name(self.name(thing))
        text = literal(thing)
        return ast.UnaryOp(ast.USub(), ast.Name(text[1:])) if text[0] == "-" else ast.Name(text)

    def text(self, thing: Any) -> str:
        """Any argument."""
        return ast.unparse(nested(thing, self.atom))

    def expression(self, step: Instruction) -> ast.expr:
        """The right-hand side of `step`."""
        function, options, atom = step.function, step.options, self.atom
        args = plain_numbers(step)
        on_numpy = any(isinstance(a, np.generic) or getattr(a, "is_numpy", 0) for a in args)
        as_operator = not options and (on_numpy or not isinstance(function, np.ufunc))
        if function is np.matmul and not options and is_small_product(*args):
            function = Method("dot")
        if function in OPERATORS and as_operator and function is not np.power:  # ** differs
            return operation(function, [nested(arg, atom) for arg in args])
        if function is np.absolute and as_operator:
            function = abs
        if function is operator.getitem:
            return subscript(atom(args[0]), args[1], atom)
        if function is TRANSPOSE and list(args[1]) == sorted(args[1], reverse=True):
            return ast.Attribute(atom(args[0]), "T")
        if isinstance(function, Method):
            method = ast.Attribute(atom(args[0]), function.name)
            return call(method, args[1:], usual(step), atom)
        return call(self.function_name(function), args, options, atom)

    def function_name(self, function: Any) -> str:
        name = getattr(function, "__name__", "function")
        if function in (abs, len, round) or is_ours(function):
            return name
        if in_numpy := numpy_name(function):
            return in_numpy
        for module in ("math", "operator", "scipy.special"):
            if getattr(sys.modules.get(module), name, None) is function:
                self.definitions[module] = f"import {module}"
                return f"{module}.{name}"
        self.objects[name := self.new_name(name)] = function
        return name


def is_ours(function: Any) -> bool:
    return type(function) is FunctionType and function.__code__.co_filename.startswith(PACKAGE)


def usual(step: Instruction) -> dict[str, Any]:
    """The options of a method, as a person would write them."""
    options = {key: x for key, x in step.options.items() if (key, x) != ("keepdims", False)}
    if isinstance(options.get("initial"), np.floating):
        options["initial"] = shortest(options["initial"])
    if isinstance(axes := options.get("axis"), tuple) and step.check is None:
        if len(axes) == len(step.args[0].shape):
            del options["axis"]
        elif len(axes) == 1:
            options["axis"] = axes[0]
    return options


def literal(thing: Any) -> str:
    """A constant that holds no others."""
    if isinstance(thing, np.generic) and thing.dtype.kind in "fiub" and thing.itemsize <= 8:
        return f"{dtype_name(thing.dtype)}({literal(shortest(thing))})"
    if type(thing) is float:
        return re.sub("inf|nan", r"np.\g<0>", repr(thing))
    if type(thing) in (bool, int, str, range):
        return repr(thing)
    if isinstance(thing, np.dtype) or thing in (float, int, bool):
        return dtype_name(np.dtype(thing))
    if callable(thing) and (name := numpy_name(thing)):
        return name
    raise Untraceable(f"it passes a {type(thing).__name__} to a NumPy function")


def is_small_product(a: Var, b: Var) -> bool:
    return len(a.shape) <= 2 >= len(b.shape) and a.size + b.size < SMALL_PRODUCT


def plain_numbers(step: Instruction) -> tuple[Any, ...]:
    """The arguments, with 0.5 for np.float32(0.5) where another one sets the same dtype."""
    if not isinstance(step.function, np.ufunc) or step.options:
        return step.args
    dtypes = [var.dtype for var in step.inputs if var.is_numpy and var.dtype.char in "fd"]
    is_implied: Any = lambda arg: isinstance(arg, np.floating) and arg.dtype in dtypes
    return tuple(shortest(arg) if is_implied(arg) else arg for arg in step.args)


def shortest(x: Any) -> Any:
    """The Python number with the fewest digits that rounds to the NumPy scalar `x`."""
    is_short = x.dtype.kind == "f" and x.dtype.type(float(str(x))) == x
    return float(str(x)) if is_short else x.item()


def dtype_name(dtype: np.dtype[Any]) -> str:
    is_usual = dtype.kind in "fiubc" and dtype.isnative
    return f"np.{dtype.type.__name__}" if is_usual else f"np.dtype({dtype.str!r})"


def numpy_name(function: Any) -> str | None:
    """The name under which NumPy has `function`, if it does."""
    owner, name = getattr(function, "__self__", None), getattr(function, "__name__", "")
    if isinstance(owner, np.ufunc):
        return (ufunc := numpy_name(owner)) and f"{ufunc}.{name}"
    module = getattr(function, "__module__", None) or "numpy"
    if module.split(".")[0] == "numpy" and getattr(sys.modules[module], name, None) is function:
        return f"np{module.removeprefix('numpy')}.{name}"
    return None


def array_literal(array: Any) -> str:
    """A constant array, in full."""
    if array.size != 1 and array.tobytes() == array.flat[:1].tobytes() * array.size:
        text = f"np.full({array.shape}, {array.flat[0].item() if array.size else 0!r}"
    else:
        text = f"np.array({array.tolist()!r}"
    text = re.sub("inf|nan", r"np.\g<0>", text) if array.dtype.kind in "fc" else text
    return f"{text}, {dtype_name(array.dtype)})"


def indented(lines: Iterable[str], depth: int = 1) -> list[str]:
    """`lines`, moved in by `depth` levels."""
    return ["    " * depth + line if line else line for line in lines]
