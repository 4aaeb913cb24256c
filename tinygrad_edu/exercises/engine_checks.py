"""The tests of track 1, which take a student's class."""

import operator
import re
from typing import Any

import numpy as np

from .. import vjp
from ..testing.engines.check import first_fault
from ..testing.engines.slips import probes
from .checks import Function, as_array, expect, expect_gradients, for_all, parts
from .grading import WrongAnswer, explain


def check_slope(answer: Function, x: float, h: float) -> None:
    # For a cubic, the central quotient is known exactly, whatever the step.
    expect("slope(lambda x: x**3, x, h)", answer(lambda x: x**3, x, h), 3 * x**2 + h**2)


def check_rules(Value: Any, x: float, y: float, g: float) -> None:
    for sign, op in (("+", operator.add), ("*", operator.mul)):
        a, b, text = Value(x), Value(y), f"(Value(x) {sign} Value(y))"
        out = op(a, b)
        expect(f"{text}.data", getattr(out, "data", None), op(x, y))
        if len(out.rules) != 2 or sorted(map(id, out.inputs)) != sorted([id(a), id(b)]):
            raise WrongAnswer(f"{text} must have the two Values as inputs, and two rules.")
        wanted = dict(zip((id(a), id(b)), vjp(op, x, y)[1](g), strict=True))
        for i, source in enumerate(out.inputs):
            expect(f"{text}.rules[{i}](g)", out.rules[i](g), wanted[id(source)])


def order(Value: Any) -> None:
    for program, _, _ in probes(["a * b", "a + b"]):
        lines, scope = program.lines()[:-1], {"Value": Value}
        exec("\n".join(lines), scope)
        names = {id(scope[name]): name for name in program.leaves | program.steps}
        got = [names.get(id(node), "?") for node in scope["y"].order() or ()]
        faults = [f"{x} must be in it once" for x in names.values() if got.count(x) != 1]
        faults = faults or [
            f"{name} must come before its input {source}"
            for name, step in program.steps.items()
            for source in step.split()[::2]
            if got.index(source) < got.index(name)
        ]
        if faults:
            result = f"y.order() is [{', '.join(got)}], but {faults[0]}."
            raise WrongAnswer("\n".join(["With", *(f"    {line}" for line in lines), result]))


def scalars(*forms: str) -> Function:
    """The test of `verify_engine`, for operations that must be there."""

    def test(Value: Any) -> None:
        if error := first_fault(Value, forms, seed=0):
            if isinstance(crash := error.__cause__, NotImplementedError):
                raise crash
            lines = str(error).splitlines()
            raise WrongAnswer(
                "\n".join(["With", *lines[1:], explain(crash)] if crash else lines)
            )

    return test


def on_arrays(expression: str, signature: str, examples: int = 36) -> Function:
    """A test of the value and the gradients of an expression in a, b, c."""
    names = sorted(set(re.findall(r"\b[abc]\b", expression)))

    def check(Value: Any, **arrays: Any) -> None:
        def backward(point: dict[str, Any]) -> list[Any]:
            values = {name: Value(np.array(x)) for name, x in point.items()}
            out = eval(expression, {}, values)
            expect(f"{expression}.data", out.data, eval(expression, {}, point))
            out.backward()
            return [value.grad for value in values.values()]

        label = f"After {expression}.backward(), {{}}.grad"
        expect_gradients(lambda point: eval(expression, {}, point), backward, arrays, label)

    prepare = lambda *arrays: dict(zip(names, map(np.asarray, arrays), strict=True))
    return for_all(check, signature, None, prepare, examples)


def broadcasting(Value: Any) -> None:
    summed = Value(np.ones(2)).conform(np.ones((3, 2)))
    expect("Value(np.ones(2)).conform(np.ones((3, 2)))", summed, [3, 3])
    for shapes in ("(2),(2)", "(),(2)", "(2),(2,2)", "(2,1),(1,3)", "(1,2,1),(2,2,2,3)"):
        on_arrays("(a * b + b).sum()", shapes, examples=4)(Value)


def xor(train: Function) -> None:
    X, y = np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]]), np.array([[0.0], [1], [1], [0]])
    shapes = {"W1": (2, 8), "b1": (8,), "W2": (8, 1), "b2": (1,)}
    rng = np.random.default_rng(0)
    result = train(X.copy(), y.copy(), *[rng.uniform(-1, 1, s) for s in shapes.values()])
    arrays = [x.data if hasattr(x, "grad") else x for x in parts(result, [*shapes])]
    W1, b1, W2, b2 = map(as_array, shapes, arrays, shapes.values())
    out = np.tanh(X @ W1 + b1) @ W2 + b2
    if not np.abs(out - y).max() < 0.1:
        got = ", ".join(f"{x:.3g}" for x in out.ravel())
        raise WrongAnswer(
            f"The network gives {got}, but it should be within 0.1 of 0, 1, 1, 0."
        )


slope = for_all(check_slope, "(),()", [None, (0, 1)], lambda x, h: {"x": x, "h": h}, 24)
add_multiply = for_all(
    check_rules, "(),()", None, lambda x, y: {"x": x, "y": y + 2, "g": 4.0}, 24
)
