"""Track 1: build an engine, one part at a time, in the shape of `tinygrad_edu.core`."""

import operator
from functools import partial
from typing import Any

import numpy as np

from ..testing.engines.check import first_fault
from ..testing.engines.slips import BASIC, probes
from ..transforms.gradients import value_and_grad, vjp
from .checks import Function, as_array, expect, for_all, parts, same_as
from .exercise import add
from .grading import WrongAnswer, explain

VALUE = '''

class Value:
    """A number, or later an array, that remembers how it was computed."""

    def __init__(self, data, inputs=(), rules=()):
        self.data = data
        self.inputs = inputs  # the Values that it was computed from
        self.rules = rules  # one for each input: from our gradient g to that input's share
        self.grad = 0.0

    def __neg__(self):  # an example: -x
        return Value(-self.data, [self], [lambda g: -g])
'''


def check_rules(Value: Any, x: float, y: float, g: float) -> None:
    for sign, op in (("+", operator.add), ("*", operator.mul)):
        a, b, text = Value(x), Value(y), f"(Value(x) {sign} Value(y))"
        out = op(a, b)
        expect(f"{text}.data", getattr(out, "data", None), op(x, y))
        wanted = dict(zip((id(a), id(b)), vjp(op, x, y)[1](g), strict=True))
        if len(out.rules) != 2 or sorted(map(id, out.inputs)) != sorted(wanted):
            raise WrongAnswer(f"{text} must have the two Values as inputs, and two rules.")
        for i, source in enumerate(out.inputs):
            expect(f"{text}.rules[{i}](g)", out.rules[i](g), wanted[id(source)])


def check_order(Value: Any) -> None:
    for program, _, _ in probes(BASIC):
        lines, scope = program.lines()[:-1], {"Value": Value}
        exec("\n".join(lines), scope)
        names = {id(scope[name]): name for name in program.leaves | program.steps}
        got = [names.get(id(node), "?") for node in scope["y"].order() or ()]
        faults = [f"{x} must be in it once" for x in names.values() if got.count(x) != 1]
        faults += ["it must hold only these Values"] * ("?" in got)
        faults = faults or [
            f"{name} must come before its input {source}"
            for name, step in program.steps.items()
            for source in step.split()[::2]
            if got.index(source) < got.index(name)
        ]
        if faults:
            result = f"y.order() is [{', '.join(got)}], but {faults[0]}."
            raise WrongAnswer("\n".join(["With", *(f"    {line}" for line in lines), result]))


def check_scalars(forms: list[str], Value: Any) -> None:
    """The test of `verify_engine`, for operations that must be there."""
    if error := first_fault(Value, [*BASIC, *forms], seed=0):
        lines, crash = str(error).splitlines(), error.__cause__
        if crash:  # show the student's line in place of the first, and keep the hint last
            lines[0] = "With"
            lines.insert(len(lines) - bool(error.hint), explain(crash))
        raise WrongAnswer("\n".join(lines)) from crash


def on_arrays(expression: str, signature: str, examples: int) -> Function:
    """A test of the value and the gradients of an expression in a, b and c."""
    f = eval(f"lambda a, b, c: {expression}")

    def check(Value: Any, **arrays: Any) -> None:
        value, gradients = value_and_grad(f, (0, 1, 2))(*arrays.values())
        values = [Value(np.array(x)) for x in arrays.values()]
        expect(f"{expression}.data", (out := f(*values)).data, value)
        out.backward()
        for name, leaf, want in zip(arrays, values, gradients, strict=True):
            expect(f"After {expression}.backward(), {name}.grad", leaf.grad, want)

    return for_all(check, signature, None, lambda a, b, c: {"a": a, "b": b, "c": c}, examples)


def check_broadcasting(Value: Any) -> None:
    summed = Value(np.ones(2)).conform(np.ones((3, 2)))
    expect("Value(np.ones(2)).conform(np.ones((3, 2)))", summed, [3, 3])
    for shapes in ("(2),(2),(2)", "(2),(2,2),()", "(2,1),(1,3),(1)", "(1,2,1),(2,2,2,3),()"):
        on_arrays("(a * b + c).sum()", shapes, 4)(Value)


def check_xor(train: Function) -> None:
    X, y = np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]]), np.array([[0.0], [1], [1], [0]])
    shapes = {"W1": (2, 8), "b1": (8,), "W2": (8, 1), "b2": (1,)}
    rng = np.random.default_rng(0)
    result = train(X.copy(), y.copy(), *[rng.uniform(-1, 1, s) for s in shapes.values()])
    arrays = [x.data if hasattr(x, "grad") else x for x in parts(result, [*shapes])]
    W1, b1, W2, b2 = map(as_array, shapes, arrays, shapes.values())
    out = np.tanh(X @ W1 + b1) @ W2 + b2
    if not np.abs(out - y).max() < 0.1:
        got = ", ".join(f"{x:.3g}" for x in out.ravel())
        raise WrongAnswer(f"The outputs are {got}, but should be within 0.1 of 0, 1, 1, 0.")


part = partial(add, track="engine", file="engine/engine.py")

part(
    "difference_quotient",
    text="""Estimate the derivative of f at x from two values of f: one at x + h and one at
    x - h. This is the central difference quotient. Use it later to test your engine.""",
    write="slope(f, x, h)",
    test=same_as(
        lambda x, h: {"slope(lambda x: x**3, x, h)": 3 * x**2 + h**2},  # exact for any step
        "(),()",
        [None, (0, 1)],
        lambda slope, x, h: slope(lambda x: x**3, x, h),
    ),
    hint="Divide the change in f by the distance between the two points.",
)
part(
    "add_and_multiply",
    given=VALUE,
    text="""Return a new Value, as __neg__ does. `other` is a Value too. Each rule gets the
    gradient g of the result, and returns g times the derivative for its input.
    Rules compute with plain numbers, such as other.data, and not with Values.""",
    write="Value.__add__(self, other); Value.__mul__(self, other)",
    test=for_all(check_rules, "(),()", None, lambda x, y: {"x": x, "y": y + 2, "g": 4}, 24),
    hint="Give two inputs and two rules, in the same order. In a * b, the slope for a is b.",
)
part(
    "sweep_order",
    text="""Return a list of this Value and all that it was computed from. List each one
    once, and before all of its inputs. So the list starts with self.""",
    write="Value.order(self)",
    test=check_order,
    hint="Visit a Value's inputs first, then append it. Skip what you have seen. Then reverse.",
)
part(
    "backward",
    text="""Give self the gradient 1. Then go through self.order(). For each Value, call its
    rules with its gradient, and pass each share to the .grad of that input.
    A Value may be used more than once.""",
    write="Value.backward(self)",
    test=partial(check_scalars, []),
)
part(
    "plain_numbers",
    text="""Change __add__ and __mul__, so that x + 4 and x * 4 work: if `other` is not a
    Value, make it one. For 2 + x and 2 * x, Python calls the two methods below.""",
    write="Value.__radd__(self, other); Value.__rmul__(self, other)",
    test=partial(check_scalars, ["2.5 * a", "2.5 + a", "a * 4", "a + 4"]),
    hint="isinstance(other, Value) tells a Value from a plain number.",
)
part(
    "more_ops",
    text="""Write x ** n for a plain number n. Then write x - y and x / y for two Values.
    These two need no rules of their own: build them from what you have.""",
    write="Value.__pow__(self, n); Value.__sub__(self, other); Value.__truediv__(self, other)",
    test=partial(check_scalars, ["a ** 3", "a ** -2", "a ** 0.5", "a - b", "a / b"]),
)
part(
    "functions",
    text="""The derivative of tanh(x) is 1 - tanh(x)**2, and relu(x) is max(x, 0).
    Use NumPy's functions, so that these will work on arrays too.""",
    write="Value.exp(self); Value.tanh(self); Value.relu(self)",
    test=partial(check_scalars, ["a.exp()", "a.tanh()", "a.relu()"]),
)
part(
    "matrix_product",
    text="""From here on, .data may be an array. sum adds up all elements; its rule returns
    an array of the input's shape. x @ y is for two matrices.""",
    write="Value.sum(self); Value.__matmul__(self, other)",
    # The factor gives the rule of sum a gradient other than 1.
    test=on_arrays("((a @ b * c).sum() * 2)", "(m,k),(k,n),(m,n)", 36),
    hint="Each share has the shape of its input. Each rule must use g, also that of sum.",
)
part(
    "broadcasting",
    text="""In x + b, NumPy may copy b along new leading axes, and along its axes of size 1.
    Each copy sends a gradient back. Sum g over those axes, and return it in the shape
    of self.data. Then change backward: pass each share through its input's conform.
    Plain numbers must still work, so write np.shape(g) and not g.shape.""",
    write="Value.conform(self, g)",
    test=check_broadcasting,
    hint="Sum the extra axes away, and keep those of size 1. Does backward call conform?",
)
part(
    "xor",
    title="A network that learns XOR",
    text="""Train the network (X @ W1 + b1).tanh() @ W2 + b2 with your engine. The arguments
    are arrays: X and y are the four rows of XOR, and the rest are starting weights.
    Take 500 steps of gradient descent on the sum of squared errors, with a learning
    rate of 0.02. Each step needs gradients that start at 0.
    Return the trained W1, b1, W2, b2.

    You have now written all of an engine. Compare it with tinygrad_edu/core/: read
    node.py, ops.py and sweep.py.""",
    write="train(X, y, W1, b1, W2, b2)",
    test=check_xor,
    hint="Compute the loss inside the loop. Subtract the gradient, then set .grad to 0.",
)
