"""`te.Op`: an op of your own. Its functions are wrapped so that they cannot spoil a graph."""

from collections.abc import Callable
from functools import partial, update_wrapper
from typing import Any

import numpy as np

from ..core import op as core
from ..core.ops import NUMBERS
from .tensor import Tensor
from .values import Array, read_only, to_array


class Op(core.Op):
    """A differentiable operation: a forward function, and one rule for each input.

    `forward(*inputs, **constants)` computes on plain arrays. Each rule,
    `rule(g, out, *inputs, **constants)`, turns the gradient `g` of the output into the
    gradient of one input. None stands for an input that has no gradient. A rule written with
    NumPy's functions also gives the higher derivatives. The engine sums over broadcast axes.

    These keywords describe the op to the pictures and the tests:

    - `formula`: how it prints, such as `"{0} + {1}"`. Constants go by name.
    - `rule_formulas`: the same for each rule, with `{g}` and `{out}`.
    - `elementwise`: each output element depends on the matching input elements alone.
    - `signature`, `domain`: the shapes and values that it takes, as `verify` reads them.
    - `samples`: sets of constants to test it with.
    - `prepare`: turns arbitrary inputs into valid ones, where a domain cannot say which.

    >>> cube = Op("cube", lambda x: x**3, lambda g, out, x: g * 3 * x**2)
    >>> x = Tensor(2.0, requires_grad=True)
    >>> cube(x).backward()
    >>> x.grad
    array(12.)
    """

    def __init__(
        self, name: str, forward: Callable[..., Array], *rules: core.Rule | None, **facts: Any
    ) -> None:
        if not isinstance(name, str) or not callable(forward) or not rules:
            raise TypeError("Write Op(name, forward, rule, ...), with one rule per input.")
        elementwise = facts.get("elementwise", False)
        guarded = [
            rule and guard(guarded_rule, rule, name, position, elementwise)
            for position, rule in enumerate(rules)
        ]
        super().__init__(name, guard(guarded_forward, forward, name), *guarded, **facts)

    def __call__(self, *args: Any, **constants: Any) -> Array:
        if len(args) != len(self.rules):
            raise TypeError(
                f"{self.name} has rules for {len(self.rules)} input(s), but was given "
                f"{len(args)}. Give each input a rule (or None), and pass constants by keyword."
            )
        out = super().__call__(*map(operand, args), **constants)
        if isinstance(out, Tensor) and out.requires_grad and out.dtype.kind != "f":
            out.node.value = out.node.value.astype(np.float64)  # only floats carry a gradient
        return out


def operand(x: Any) -> Array:
    return x if isinstance(x, core.Operand) or type(x) in NUMBERS else to_array(x, copy=None)


def guard(wrapper: Callable[..., Array], function: Any, *facts: Any) -> Callable[..., Array]:
    """`function` inside `wrapper`. `inspect.unwrap` gives the function back."""
    return update_wrapper(partial(wrapper, function, *facts), function, updated=())


def private(value: Array) -> Array:
    return value.copy("K") if isinstance(value, np.ndarray) else value


def guarded_forward(forward: Any, name: str, /, *values: Array, **constants: Any) -> Array:
    """Give `forward` copies to work in, and keep a copy of its result, which it may reuse."""
    out = forward(*map(private, values), **constants)
    if isinstance(out, tuple | list) and any(map(np.ndim, out)):
        raise TypeError(
            f"The forward function of {name} returned {len(out)} arrays, but an op has one "
            "result. Make an op for each of them, or join them with np.stack."
        )
    return out if isinstance(out, np.floating) else to_array(out)


def guarded_rule(
    rule: core.Rule,
    name: str,
    position: int,
    elementwise: bool,
    /,
    *args: Array,
    **constants: Any,
) -> Array:
    """Call `rule` on read-only arguments, and check what it returns."""
    g, *values = (read_only(arg) if isinstance(arg, np.ndarray) else arg for arg in args)
    recorded = getattr(g, "requires_grad", False)
    try:
        part = private(rule(g.copy() if recorded else g, *values, **constants))
    except ValueError as error:
        if "read-only" not in str(error):
            raise
        raise ValueError(
            f"The rule of {name} writes to one of its arguments, which other parts of the "
            "graph share. Compute a new array, or begin with g = g.copy()."
        ) from error
    part = checked(part, name, getattr(values[1 + position], "shape", ()))
    if recorded and not getattr(part, "requires_grad", False) and np.any(part):
        raise TypeError(
            f"The rule of {name} leaves the graph (does it read g.data?), so it has no higher "
            "derivatives. Compute with g itself."
        )
    if elementwise:  # zero times anything is zero
        part = np.where((g == 0) & np.isnan(part), 0, part)
    return part


def checked(part: Array, name: str, shape: tuple[int, ...]) -> Array:
    """Refuse a rule's result unless the input, which has `shape`, broadcasts to it."""
    result = "None"
    if part is not None:
        part = part if hasattr(part, "shape") else np.asarray(part)
        sizes = zip(shape[::-1], part.shape[::-1], strict=False)
        if len(shape) <= len(part.shape) and all(n in (1, m) for n, m in sizes):
            return part
        result = f"a gradient of shape {part.shape}"
    raise ValueError(
        f"The rule of {name} returned {result} for its input of shape {shape}. A rule must "
        "return the input's shape, or a shape that the input broadcasts to."
    )
