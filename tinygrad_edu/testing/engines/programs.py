"""Scalar programs: write one, run it on any engine, and make it shorter."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from random import Random
from typing import Any

import numpy as np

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

    def shorter(self) -> Iterator["Program"]:
        """The programs in which one step is left out, or is replaced by a leaf."""
        right = self.expected() or {}
        for name, step in self.steps.items():
            others = {other: text for other, text in self.steps.items() if other != name}
            for operand in re.findall(NAME, step) if others else ():
                steps = {k: rename(text, **{name: operand}) for k, text in others.items()}
                yield Program(self.leaves, steps)
            if others:
                yield Program(self.leaves | {name: round(right[f"{name}.data"], 2)}, others)


def number(x: Any, value_type: type[Any]) -> float:
    """A `.data` or a `.grad` as a float. None counts as 0, and a gradient may be a Value."""
    x = x.data if isinstance(x, value_type) else x
    return 0.0 if x is None else float(np.asarray(x).item()) + 0.0


def rename(expression: str, **names: str) -> str:
    return re.sub(NAME, lambda name: names.get(name[0], name[0]), expression)


def random_program(forms: Sequence[str], length: int, rng: Random) -> Program:
    """Steps that mostly use the results just before them, so that many are shared."""
    leaves = {name: rng.choice([1, 1, -1]) * rng.randint(1, 12) / 4 for name in "abc"}
    steps: dict[str, str] = {}
    binary = [form for form in forms if "b" in form] or forms
    for name in "pqrstuvwxy"[-length:]:
        known = [*leaves, *steps]
        a, b = rng.choices(known, weights=[1.5**i for i in range(len(known))], k=2)
        step = rename(rng.choice(rng.choice([forms, binary])), a=a, b=b)
        if Program(leaves, steps | {name: step}).expected():
            steps[name] = step
    return Program(leaves, steps or {"y": forms[0]})
