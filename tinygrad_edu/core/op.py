"""An op is one record: a forward function, and one backward rule per input."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ..tensor.errors import explain_failure
from ..tensor.guards import guarded_forward
from ..tensor.tensor import Tensor, wrap
from ..tensor.values import NUMBERS, PLAIN, Array, Symbolic, frozen, interceptable, to_array
from .node import Node, recording

Rule = Callable[..., Array]


class Op:
    """A differentiable operation.

    `forward(*inputs, **constants)` computes on plain arrays. Each rule,
    `rule(g, out, *inputs, **constants)`, turns the gradient `g` of the output into the
    gradient of one input; None stands for an input without one. A rule written with NumPy's
    functions also gives the higher derivatives. The engine undoes broadcasting for it.

    The rest describes the op to the pictures and the tests:

    - `formula`: how it prints, such as `"{0} + {1}"`. Constants go by name.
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

    guarded = True  # see `guards`

    def __init__(
        self,
        name: str,
        forward: Callable[..., Array],
        *rules: Rule | None,
        formula: str | None = None,
        elementwise: bool = False,
        signature: str | None = None,
        domain: Any = None,
        samples: Sequence[dict[str, Any]] = ({},),
        prepare: Callable[..., tuple[Array, ...]] | None = None,
    ) -> None:
        if not isinstance(name, str) or not callable(forward) or not rules:
            raise TypeError("Write Op(name, forward, rule, ...), with one rule per input.")
        self.name = name
        self.forward = forward
        self.rules = rules
        self.formula = formula
        self.elementwise = elementwise
        self.signature = signature or ",".join(["(...)"] * len(rules))
        self.domain = domain
        self.samples = samples
        self.prepare = prepare

    def __call__(self, *args: Any, **constants: Any) -> Array:
        """Compute the op, and record it if an input is tracked. Arrays alone give an array."""
        if len(args) != len(self.rules):
            raise TypeError(
                f"{self.name} has rules for {len(self.rules)} input(s), but was given "
                f"{len(args)}. Give each input a rule (or None), and pass constants by keyword."
            )
        inputs: list[Node | None] = []
        values = []
        any_tensor = tracked = False
        for arg in args:
            if isinstance(arg, Tensor):
                source = arg.node
                inputs.append(source)
                values.append(source.value)
                any_tensor = True
                tracked = tracked or source.tracked
            elif arg.__class__ in NUMBERS:  # left a Python number, it does not promote float32
                inputs.append(None)
                values.append(arg)
            elif isinstance(arg, Symbolic):
                return arg.stand_for(self, args, constants)
            else:  # a graph keeps its own copy, which later writes cannot reach
                inputs.append(None)
                kept = tracked or any(isinstance(other, Tensor) for other in args)
                values.append(to_array(arg, copy=(kept and recording.get()) or None))
        if constants:
            constants = {key: frozen(constant) for key, constant in constants.items()}

        forward = partial(guarded_forward, self.forward) if self.guarded else self.forward
        try:
            out = forward(*values, **constants) if constants else forward(*values)
        except Exception as error:
            explain_failure(error, self.name, inputs, values)
            raise
        if not any_tensor:
            return out
        if type(out) is not np.float64:
            out = as_output(out, tracked)
        if tracked and recording.get():
            return wrap(Node(out, True, self, tuple(inputs), tuple(values), constants))
        return wrap(Node(out))

    def __repr__(self) -> str:
        return f"Op({self.name!r})"


class TrustedOp(Op):
    """One of the library's own ops, whose tests show that it needs no guards."""

    guarded = False


def as_output(out: Array, tracked: bool) -> Array:
    """Check what a forward function returned. Only floats can carry a gradient."""
    if hasattr(out, "dtype") and out.dtype.kind == "f":
        return out
    out = to_array(out, copy=None)
    return out.astype(np.float64) if tracked else out


def times(a: Array, b: Array) -> Array:
    """Multiply, taking zero times anything to be zero, even infinity or NaN.

    Rules write `times(g, local derivative)`, so that a value which had no effect on the
    result (g is 0) sends back no NaN, and a flat stretch blocks an infinite gradient.

    >>> with np.errstate(invalid="ignore"):
    ...     times(np.array([0.0, 2.0]), np.array([np.inf, 3.0]))
    array([0., 6.])
    """
    if type(a) in PLAIN and type(b) in PLAIN:
        return plain_times(a, b)
    return TIMES(a, b)


def plain_times(a: Array, b: Array) -> Array:
    """`times` on arrays. It repairs only a product that holds a NaN, which is rare."""
    product = a * b
    if not has_nan(product):
        return product
    return np.where((a == 0) | (b == 0), np.zeros_like(product), product)


def has_nan(x: Array) -> Array:
    """Whether a plain array or number holds a NaN."""
    if type(x) is np.ndarray:  # argmax stops at a NaN, and is quicker than isnan
        x = x.ravel("K")
        x = x.item(x.argmax()) if x.size else 0
    return x != x


TIMES = TrustedOp(
    "times",
    interceptable(plain_times),
    lambda g, out, a, b: times(g, b),
    lambda g, out, a, b: times(g, a),
    formula="{0} * {1}",
    elementwise=True,
)

# A new node with the same value: a place to read a gradient, or a tensor of its own to edit.
COPY = TrustedOp("copy", lambda x: x, lambda g, out, x: g, elementwise=True)
