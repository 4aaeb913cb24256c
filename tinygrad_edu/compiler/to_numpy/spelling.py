"""How one step is written in Python: its names, its literals and its expression."""

import ast
import builtins
import enum
import keyword
import math
import operator
import re
import sys
import unicodedata
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ...expressions import OPERATORS, call, nested, operation, subscript
from ..trace.program import (
    TRANSPOSE,
    Instruction,
    Method,
    Program,
    Untraceable,
    Var,
    expect,
)
from .helpers import definitions, is_ours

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
            if is_ours(step.function):
                self.definitions.update(definitions(step.function))
        self.taken = {"np", "math", "scipy", *keyword.kwlist, *vars(builtins)}
        self.taken.update(self.definitions)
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
        return (
            operation(np.negative, [ast.Name(text[1:])]) if text[0] == "-" else ast.Name(text)
        )

    def expression(self, step: Instruction) -> ast.expr:
        """The right-hand side of `step`."""
        function, args, atom = step.function, with_plain_numbers(step), self.atom
        on_numpy = any(isinstance(a, np.generic) or getattr(a, "is_numpy", 0) for a in args)
        as_operator = not step.options and (on_numpy or not isinstance(function, np.ufunc))
        if function is np.matmul and is_small_product(step):
            return call(ast.Attribute(atom(args[0]), "dot"), args[1:], {}, atom)
        if function in OPERATORS and function is not np.power and as_operator:
            return operation(
                function, [nested(arg, atom) for arg in args]
            )  # `**` has shortcuts of its own
        if function is np.absolute and as_operator:
            return call("abs", args, {}, atom)
        if function is operator.getitem:
            return subscript(atom(args[0]), args[1], atom)
        if function is operator.contains:
            return ast.Compare(nested(args[1], atom), [ast.In()], [atom(args[0])])
        if isinstance(function, Method):
            return self.method_call(step)
        return call(self.function_name(function), args, step.options, atom)

    def method_call(self, step: Instruction) -> ast.expr:
        owner, *args = step.args
        options = dict(step.options)
        if step.function is TRANSPOSE and list(args[0]) == sorted(args[0], reverse=True):
            return ast.Attribute(self.atom(owner), "T")
        if options.get("keepdims") is False:
            del options["keepdims"]
        if isinstance(options.get("initial"), np.floating):
            options["initial"] = shortest(options["initial"])
        if isinstance(axes := options.get("axis"), tuple) and step.check is None:
            if len(axes) == len(owner.shape):
                del options["axis"]
            elif len(axes) == 1:
                options["axis"] = axes[0]
        return call(
            ast.Attribute(self.atom(owner), step.function.name), args, options, self.atom
        )

    def function_name(self, function: Any) -> str:
        if is_ours(function) or function in (abs, len, round):
            return str(function.__name__)
        if name := numpy_name(function):
            return name
        name = getattr(function, "__name__", "function")
        for module in ("math", "scipy.special"):
            if getattr(sys.modules.get(module), name, None) is function:
                self.definitions[module] = f"import {module}"
                return f"{module}.{name}"
        self.objects[name := self.new_name(name)] = function
        return name

    def check(self, step: Instruction) -> str:
        """The assertion that the program still holds after `step`."""
        if step.function is expect:
            condition, outcome = step.args
            test = ast.unparse(
                self.atom(condition) if outcome else negated(self.atom(condition))
            )
        elif step.out.is_numpy:
            name, dtype = self.name(step.out), dtype_name(step.out.dtype)
            test = f"{name}.shape == {step.out.shape} and {name}.dtype == {dtype}"
        else:
            test = f"type({self.name(step.out)}).__name__ == {step.out.kind.__name__!r}"
        return f"assert {test}, {step.check!r}"


def negated(condition: ast.expr) -> ast.expr:
    """The opposite of `condition`. Only for `!=` is the opposite sign right with NaN too."""
    match condition:
        case ast.Compare(left, [ast.NotEq()], [right]):
            return operation(np.equal, [left, right])
    return ast.UnaryOp(ast.Not(), condition)


def literal(thing: Any) -> str:
    """A constant that holds no others."""
    if isinstance(thing, np.str_ | np.bytes_):
        return repr(thing.item())
    if isinstance(thing, np.generic):
        return scalar(thing)
    if type(thing) is float:
        return number(thing)
    if type(thing) in (bool, int, str, bytes, range):
        return repr(thing)
    if isinstance(thing, np.dtype) or thing in (float, int, bool):
        return dtype_name(np.dtype(thing))
    if callable(thing) and (name := numpy_name(thing)):
        return name
    if isinstance(thing, enum.Enum) and isinstance(thing, int | float | str):
        return literal(thing.value)
    raise Untraceable(f"it passes a {type(thing).__name__} to a NumPy function")


def is_small_product(step: Instruction) -> bool:
    """Whether `step` multiplies small matrices or vectors."""
    a, b = step.args
    plain = not step.options and len(a.shape) <= 2 >= len(b.shape)
    return plain and a.size + b.size < SMALL_PRODUCT


def with_plain_numbers(step: Instruction) -> tuple[Any, ...]:
    """The arguments, with 0.5 for np.float32(0.5) where another one sets the same dtype."""
    if not isinstance(step.function, np.ufunc) or step.options:
        return step.args
    dtypes = [arg.dtype for arg in step.args if isinstance(arg, Var) and arg.is_numpy]
    return tuple(
        shortest(arg) if isinstance(arg, np.floating) and arg.dtype in dtypes else arg
        for arg in step.args
    )


def shortest(x: Any) -> Any:
    """The Python float with the fewest digits that rounds to the NumPy float `x`."""
    if x.dtype.itemsize > 8:
        return x
    return float(str(x)) if x.dtype.type(float(str(x))) == x else float(x)


def number(x: float) -> str:
    """A Python float."""
    return repr(x) if math.isfinite(x) else re.sub("inf|nan", r"np.\g<0>", repr(x))


def scalar(x: Any) -> str:
    """One of NumPy's scalars."""
    if x.dtype.kind not in "fiub":
        raise Untraceable(f"it computes with {x.dtype}")
    if x.dtype.kind == "f":
        text = number(shortest(x)) if x.dtype.itemsize <= 8 else repr(str(x))
    else:
        text = repr(x.item())
    return f"{dtype_name(x.dtype)}({text})"


def dtype_name(dtype: np.dtype[Any]) -> str:
    """A dtype."""
    if dtype.kind in "fiubc" and dtype.isnative:
        return f"np.{dtype.type.__name__}"
    return f"np.dtype({dtype.str!r})"


def numpy_name(function: Any) -> str | None:
    """The name under which NumPy has `function`, if it does."""
    owner = getattr(function, "__self__", None)
    if isinstance(owner, np.ufunc):
        return (name := numpy_name(owner)) and f"{name}.{function.__name__}"
    module = getattr(function, "__module__", None) or "numpy"
    name = getattr(function, "__name__", "")
    if (
        module.partition(".")[0] == "numpy"
        and getattr(sys.modules[module], name, None) is function
    ):
        return f"np{module.removeprefix('numpy')}.{name}"
    return None


def array_literal(array: Any) -> str:
    """A constant array, in full."""
    dtype = dtype_name(array.dtype)
    if not array.size:
        return f"np.zeros({array.shape}, {dtype})"
    uniform = array.size > 1 and array.tobytes() == array.flat[0].tobytes() * array.size
    text = repr(array.flat[0].item() if uniform else array.tolist())
    if array.dtype.kind in "fc":
        text = re.sub("inf|nan", r"np.\g<0>", text)
    return (
        f"np.full({array.shape}, {text}, {dtype})" if uniform else f"np.array({text}, {dtype})"
    )


def indented(lines: Iterable[str], depth: int = 1) -> list[str]:
    """`lines`, moved in by `depth` levels."""
    return ["    " * depth + line if line else line for line in lines]
