"""The classic slips in a first engine, and a small program that shows each of them.

Each program adds one new thing to those before it. So the first that fails names the slip.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product
from math import isclose, nan

from .programs import Program, rename

LEAVES = {"a": 2.0, "b": 5.0, "c": 3.0, "d": 0.75, "e": 2.0, "f": 5.0, "h": 0.25}
BASIC = ("a * b", "a + b")  # the probes use these around the operation under test

RULE = "The backward rule of {} is wrong. It must add local derivative * result's gradient."
UPSTREAM = "The rule of {} lacks the upstream factor: multiply by the result's gradient."
UNRECORDED = "The sweep does not reach the inputs of {}. Does the result record each of them?"
MERGED = "Two Values with equal data count as one. The sweep must tell them apart by identity."
OVERWRITES = "A gradient is overwritten in the backward pass of {}. Write += in place of =."
BOTH_SIDES = "In {} with one Value on both sides, both gradients must add up. Write +=, not =."
TWICE = "A node is visited twice in the sweep. Run each node's rule exactly once."
NO_GRADIENT = (
    "No gradient arrives through {}. Does backward() start with self.grad = 1? Does the "
    "result keep its rule, and does the rule use the result's gradient?"
)
ORDER = (
    "The order of the sweep is wrong. A node's rule must run after the rules of all nodes "
    "that use it: in reverse topological order, from the output back to every input."
)
# The usual causes of a crash, by some words of Python's error.
CRASHES = {
    "'NoneType' object has no attribute": "Does each method return its result?",
    "'NoneType' object is not callable": "Store the rule itself, with no () after its name.",
    "object is not iterable": "A tuple of one input needs a comma: (self,).",
    "unhashable type": "A class with __eq__ cannot be in a set. In a dataclass, set eq=False.",
}

# A pair such as ("a", "b") stands for the operation under test, on those two variables.
PROBES: list[tuple[str, dict[str, str | tuple[str, str]]]] = [
    (RULE, {"y": ("a", "b")}),
    (UPSTREAM, {"u": ("a", "b"), "y": "u * c"}),
    (ORDER, {"u": ("a", "b"), "v": "u * c", "w": "v * d", "y": "w * h"}),
    (UNRECORDED, {"u": "a * d", "v": "b * h", "y": ("u", "v")}),
    (MERGED, {"u": ("a", "b"), "v": ("e", "f"), "y": "u + v"}),
    (OVERWRITES, {"u": ("a", "b"), "v": ("a", "b"), "y": "u + v"}),
    (OVERWRITES, {"u": ("a", "b"), "y": "u + a"}),
    (BOTH_SIDES, {"y": ("a", "a")}),
    (ORDER, {"u": ("a", "b"), "y": "u + u"}),
    (ORDER, {"u": ("a", "b"), "v": "u * c", "w": "u * d", "y": "v + w"}),
    (ORDER, {"u": ("a", "b"), "v": "u * c", "w": "v * d", "y": "u + w"}),
]


def probes(forms: Sequence[str]) -> Iterator[tuple[Program, str, str]]:
    """Each program, the form that it is about, and the slip that its failure shows."""
    basic = [form for form in forms if form in BASIC]
    points = [LEAVES, LEAVES | {"a": -1.5, "e": -1.5}, LEAVES | {"b": -3.0, "f": -3.0}]
    for group in [basic, *([form] for form in forms if form not in BASIC)]:
        outlines = PROBES if len(basic) == 2 else PROBES[:1]
        for (slip, outline), form, leaves in product(outlines, group, points):
            steps = {
                name: step if isinstance(step, str) else rename(form, a=step[0], b=step[1])
                for name, step in outline.items()
            }
            yield Program(leaves, steps), form, slip


def name_slip(program: Program, slip: str, key: str, got: float) -> str:
    """Make a probe's slip more exact, from the wrong number that the engine gave for `key`."""
    right = program.expected() or {}
    fits = partial(isclose, got, rel_tol=1e-4)
    if key[0] in program.leaves and key.endswith(".data"):
        if fits(int(right[key])):
            return "A Value turns its number into an integer. It must keep a float."
        return "{} changes its operand. It must return a new Value."
    swapped = Program(program.leaves, {"y": " ".join(program.steps["y"].split()[::-1])})
    mirror = (slip is RULE and swapped.expected()) or {}
    other = rename(key, a="b", b="a")
    if key.endswith(".data"):
        is_mirrored = fits(mirror.get(key, nan))
        return "The operands of {} are swapped." if is_mirrored else "The value of {} is wrong."
    if slip is ORDER:
        return TWICE if abs(got) > abs(right[key]) else ORDER
    if got and fits(2 * right[key]) and (slip is not RULE or program.steps["y"] in BASIC):
        return TWICE
    if slip is UPSTREAM and not fits(right[key] / LEAVES["c"]):
        return RULE if got else ORDER
    if slip is not RULE:
        return slip
    if fits(-right[key]):
        return "The sign is flipped in the rule of {}, or its operands are swapped."
    if fits(right.get(other, nan)) or fits(mirror.get(other, nan)):
        return "The operands are swapped in the backward rule of {}."
    return RULE if got else NO_GRADIENT
