"""Scalar programs: draw one at random, and run it on any engine."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from hypothesis import strategies as st

from ...tensor.tensor import Tensor

Engine = Callable[[float], Any]
NAME = r"\b[a-z]\b"  # every variable is one letter


@dataclass
class Program:
    """The leaves' values, and an expression for each other variable. The last is the output."""

    leaves: dict[str, float]
    steps: dict[str, str]

    def __post_init__(self) -> None:
        """Drop whatever the output does not depend on."""
        needed = set(list(self.steps)[-1:])
        for name in reversed(self.steps):
            needed.update(re.findall(NAME, self.steps[name]) if name in needed else ())
        self.leaves = {name: x for name, x in self.leaves.items() if name in needed}
        self.steps = {name: step for name, step in self.steps.items() if name in needed}

    def lines(self, engine: str = "Value") -> list[str]:
        """The program in Python."""
        lines = [f"{name} = {engine}({x})" for name, x in self.leaves.items()]
        lines += [f"{name} = {step}" for name, step in self.steps.items()]
        return [*lines, f"{list(self.steps)[-1]}.backward()"]

    def run(self, engine: Engine) -> dict[str, float]:
        """Every value and each leaf's gradient, under keys such as "y.data" and "a.grad"."""
        scope: dict[str, Any] = {"Value": engine}
        exec("\n".join(self.lines()), scope)
        keys = [f"{name}.data" for name in self.leaves | self.steps]
        keys += [f"{name}.grad" for name in self.leaves]
        return {key: number(eval(key, scope), type(scope[key[0]])) for key in keys}

    def expected(self) -> dict[str, float] | None:
        """What our engine gives. None near a kink or a pole, where right engines may differ."""
        right = self.run(partial(Tensor, requires_grad=True))
        for step in self.steps.values():
            operands = np.array([right[f"{name}.data"] for name in re.findall(NAME, step)])
            smallest = 0.05 if re.search(r"/|\*\*|log|relu", step) else 0
            if not smallest <= abs(operands).min() <= abs(operands).max() < 40:
                return None
            if re.fullmatch(rf"{NAME} \*\* {NAME}", step) and operands[0] < 0:
                return None
        return right if all(abs(x) < 1e3 for x in right.values()) else None


def number(x: Any, value_type: type[Any]) -> float:
    """A `.data` or a `.grad` as a float. None counts as 0, and a gradient may be a Value."""
    x = x.data if isinstance(x, value_type) else x
    return 0.0 if x is None else float(np.asarray(x).item()) + 0.0


def rename(expression: str, **names: str) -> str:
    return re.sub(NAME, lambda name: names.get(name[0], name[0]), expression)


def random_programs(forms: Sequence[str]) -> st.SearchStrategy[Program]:
    """Steps that mostly use the results just before them, so that many are shared."""
    numbers = st.sampled_from([n / 4 for n in (*range(4, 13), 1, 2, 3, *range(-1, -13, -2))])
    back = st.sampled_from([0, 1, 0, 1, 2, 2, 3, 4, 6])  # how far back an operand lies
    # Hypothesis shrinks a step towards the empty form, which leaves it out.
    step = st.tuples(st.sampled_from(["", *forms, *(x for x in forms if "b" in x)]), back, back)

    def build(leaves: dict[str, float], choices: list[tuple[str, int, int]]) -> Program:
        steps: dict[str, str] = {}
        for name, (form, i, j) in zip("pqrstuvwxy", choices, strict=True):
            known = [*leaves, *steps][::-1] * 3
            longer = steps | {name: rename(form, a=known[i], b=known[j])}
            steps = longer if form and Program(leaves, longer).expected() else steps
        return Program(leaves, steps or {"y": forms[0]})

    leaves = st.fixed_dictionaries(dict.fromkeys("abc", numbers))
    return st.builds(build, leaves, st.lists(step, min_size=10, max_size=10))
