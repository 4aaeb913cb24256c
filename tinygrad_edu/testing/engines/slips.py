"""The classic slips in a first engine, and a small program that shows each of them.

Each program adds one new thing to those before it. So the first that fails names the slip.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product
from math import isclose

from .programs import Program, rename

LEAVES = {"a": 2.0, "b": 5.0, "c": 3.0, "d": 0.75, "e": 2.0, "f": 5.0, "h": 0.25}

RULE = "The backward rule of {} is wrong. It must add local derivative * result's gradient."
UPSTREAM = "The rule of {} lacks the upstream factor: multiply by the result's gradient."
UNRECORDED = "The sweep does not reach the inputs of {}. Does the result record each of them?"
MERGED = "Two Values with equal data count as one. The sweep must tell them apart by identity."
OVERWRITES = "A gradient is overwritten in the backward pass of {}. Write += in place of =."
BOTH_SIDES = "In {} with one Value on both sides, both gradients must add up. Write +=, not =."
TWICE = "A node is visited twice in the sweep. Run each node's rule exactly once."
ORDER = (
    "The order of the sweep is wrong. A node's rule must run after the rules of all nodes "
    "that use it: in reverse topological order, from the output back to every input."
)

# A pair such as ("a", "b") stands for the operation under test, on those two variables.
PROBES: list[tuple[str, dict[str, str | tuple[str, str]]]] = [
    (UPSTREAM, {"u": ("a", "b"), "y": "u * c"}),
    (UNRECORDED, {"u": "a * d", "v": "b * h", "y": ("u", "v")}),
    (MERGED, {"u": ("a", "b"), "v": ("e", "f"), "y": "u + v"}),
    (OVERWRITES, {"u": ("a", "b"), "v": ("a", "b"), "y": "u + v"}),
    (BOTH_SIDES, {"y": ("a", "a")}),
    (ORDER, {"u": ("a", "b"), "y": "u + u"}),
    (ORDER, {"u": ("a", "b"), "v": "u * c", "w": "u * d", "y": "v + w"}),
    (ORDER, {"u": ("a", "b"), "v": "u * c", "w": "v * d", "y": "u + w"}),
]


def probes(forms: Sequence[str]) -> Iterator[tuple[Program, str, str]]:
    """Each program, the form that it is about, and the slip that its failure shows."""
    basic = [form for form in forms if form in ("a * b", "a + b")]  # the probes rely on these
    for group in [basic, *([form] for form in forms if form not in basic)]:
        points = [LEAVES, {"a": -1.5, "b": 0.5}, {"a": 0.5, "b": -3.0}]
        for form, leaves in product(group, points):
            yield Program(leaves, {"y": form}), form, RULE
        for (slip, outline), form in product(PROBES if len(basic) == 2 else [], group):
            steps = {
                name: step if isinstance(step, str) else rename(form, a=step[0], b=step[1])
                for name, step in outline.items()
            }
            yield Program(LEAVES, steps), form, slip


def name_slip(program: Program, slip: str, key: str, got: float) -> str:
    """Make a probe's slip more exact, from the wrong number that the engine gave for `key`."""
    right = program.expected() or {}
    fits = partial(isclose, got, rel_tol=1e-4)
    if key[0] in program.leaves and key.endswith(".data"):
        return "{} changes its operand. It must return a new Value."
    if slip is RULE or key.endswith(".data"):
        swapped = " ".join(program.steps["y"].split()[::-1])
        mirrored = Program(program.leaves, {"y": swapped}).expected() if slip is RULE else None
        other = rename(key, a="b", b="a")
        if key.endswith(".data"):
            fitting = mirrored and fits(mirrored[key])
            return "The operands of {} are swapped." if fitting else "The value of {} is wrong."
        if got == 0:
            return (
                "No gradient arrives through {}. Does backward() start with self.grad = 1? "
                "Does the result keep its rule, and does the rule use the result's gradient?"
            )
        if fits(-right[key]):
            return "The sign is flipped in the rule of {}, or its operands are swapped."
        if any(
            other in numbers and fits(numbers[other]) for numbers in (right, mirrored or {})
        ):
            return "The operands are swapped in the backward rule of {}."
        return RULE
    if slip is UPSTREAM and not fits(right[key] / LEAVES["c"]):
        return ORDER if got == 0 else TWICE if fits(2 * right[key]) else RULE
    return TWICE if slip is not UPSTREAM and abs(got) > abs(right[key]) else slip
