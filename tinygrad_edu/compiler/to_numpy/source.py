"""The NumPy back end: a program as a Python function that a person can read."""

import ast
import re
from collections import Counter
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from ...expressions import call, subscript
from ..passes import LARGE, is_elementwise, update
from ..trace.program import Instruction, Program, Var, expect
from .spelling import Speller, array_literal, dtype_name, indented, plain_numbers

IN_PLACE = {np.add: "+=", np.subtract: "-=", np.multiply: "*=", np.divide: "/="}
LONGEST_INLINED = 48  # characters
WIDTH = 96


class Source:
    """Lays out the steps: short ones inside each other, large ones in each other's memory."""

    def __init__(self, program: Program) -> None:
        self.program, self.speller = program, Speller(program)
        self.roots = program.roots()
        self.uses = Counter(var for step in program.steps for var in step.inputs)
        self.uses.update(program.outputs * 2)
        self.last_use: dict[Var, int] = {}  # the last step that needs each array's memory
        for position, read in enumerate([*(s.inputs for s in program.steps), program.outputs]):
            self.last_use.update((root, position) for var in read for root in self.roots(var))
        self.own = {step.out for step in program.steps if not step.views}
        self.wishes: dict[Var, str | None] = {}
        self.targets = self.plan_reuse()
        self.lines = self.function()

    def function(self) -> list[str]:
        program, speller = self.program, self.speller
        readers = {var: step for step in program.steps for var in step.inputs}
        body: list[str] = []
        label = ""
        for position, step in enumerate(program.steps):
            if self.is_inlined(step, readers.get(step.out)):
                continue
            if step.label != label:
                label = step.label
                body += ["", comment(label)] if label else [""]
            body += self.statements(step, position)
        outputs = [speller.name(var) for var in program.outputs]
        body += ["", *wrapped("return (", outputs, ",)" if len(outputs) == 1 else ")")]
        inputs = [speller.name(var) for var in program.inputs]
        head = wrapped(f"def {speller.function}(", inputs, "):")
        return head + indented(body[1:] if not body[0] else body)

    def is_inlined(self, step: Instruction, reader: Instruction | None) -> bool:
        """Write a step inside its only reader, unless it has a name or touches large arrays."""
        out = step.out
        if step.has_effect or out.name or self.uses[out] != 1 or reader is None:
            return False
        if step.function is update or self.targets.get(reader) is out:
            return False
        touched = [root for var in (out, *step.inputs) for root in self.roots(var)]
        is_view = bool(step.views) and len(step.inputs) == 1
        is_large = not is_view and any(var.size >= LARGE for var in touched)
        if reader.label != step.label or is_large:
            return False
        tree = self.speller.expression(step)
        if len(ast.unparse(tree)) > LONGEST_INLINED:
            return False
        self.speller.inlined[out] = tree
        return True

    def spent(self, step: Instruction, position: int) -> list[Var]:
        """The program's own large arrays that nothing needs after `step`."""
        roots = dict.fromkeys(root for var in step.inputs for root in self.roots(var))
        large = [root for root in roots if root in self.own and root.size >= LARGE]
        return [root for root in large if self.last_use[root] == position]

    def plan_reuse(self) -> dict[Instruction, Var]:
        """For each step that can, choose a spent input to put the result in."""
        targets = {}
        for position, step in enumerate(self.program.steps):
            if step.function is update:
                targets[step] = step.args[0]
            if not isinstance(step.function, np.ufunc) or not is_elementwise(step):
                continue
            for var in self.spent(step, position):
                is_viewed = any(var in self.roots(v) for v in step.inputs if v is not var)
                if var.is_like(step.out) and var.kind is np.ndarray and not is_viewed:
                    targets[step] = var
                    break
        for step, var in reversed(targets.items()):  # name the memory after what it will hold
            self.wishes[var] = var.name or self.wishes.get(step.out) or step.out.name
        return targets

    def statements(self, step: Instruction, position: int) -> list[str]:
        speller, target = self.speller, self.targets.get(step)
        if step.function is expect:
            test = speller.text(step.args[0])
            if not step.args[1]:  # only for != is the opposite sign right with NaN too
                is_simple = re.fullmatch(r"[\w.()]+ != \w+", test)
                test = test.replace("!=", "==") if is_simple else f"not {test}"
            return [f"assert {test}, {step.check!r}"]
        if target is None:
            name = speller.name(step.out, self.wishes.get(step.out))
            lines = [f"{name} = {ast.unparse(speller.expression(step))}"]
        else:
            lines = [self.in_place(step, target)]
        if step.check:
            out, name = step.out, speller.name(step.out)
            test = f"type({name}).__name__ == {out.kind.__name__!r}"
            if out.is_numpy:
                dtype = dtype_name(out.dtype)
                test = f"{name}.shape == {out.shape} and {name}.dtype == {dtype}"
            lines.append(f"assert {test}, {step.check!r}")
        freed = sorted(speller.name(v) for v in self.spent(step, position) if v is not target)
        return [*lines, f"del {', '.join(freed)}"] if freed else lines

    def in_place(self, step: Instruction, target: Var) -> str:
        speller, args, text = self.speller, list(plain_numbers(step)), self.speller.text
        wish = self.wishes.get(step.out) or step.out.name
        keeps_name = step.function is update or not wish or wish == self.wishes[target]
        if keeps_name:
            speller.names[step.out] = speller.name(target)
        if step.function is update:
            part = ast.unparse(subscript(speller.atom(target), args[1], speller.atom))
            return f"{part} {'+=' if args[3] else '='} {text(args[2])}"
        if step.function in (np.add, np.multiply) and args[0] is not target:
            args.reverse()
        if keeps_name and step.function in IN_PLACE and args[0] is target:
            return f"{text(target)} {IN_PLACE[step.function]} {text(args[1])}"
        name = speller.function_name(step.function)
        line = ast.unparse(call(name, args, {"out": target}, speller.atom))
        return line if keeps_name else f"{speller.name(step.out, wish)} = {line}"

    def compile(self) -> Callable[..., Any]:
        """The function."""
        return self.speller.define("\n".join(self.lines))

    @cached_property
    def text(self) -> str:
        """A module that defines the same function."""
        definitions = self.speller.definitions.values()
        helpers = [text for text in definitions if text.startswith("def ")]
        imports = sorted(text for text in definitions if text.startswith(("import ", "from ")))
        constants = [text for text in definitions if text not in helpers + imports]
        for name, thing in self.speller.objects.items():
            is_array = isinstance(thing, np.ndarray)
            missing = f"# {name} is a ufunc of your own: import it here."
            constants.append(f"{name} = {array_literal(thing)}" if is_array else missing)
        head = "\n".join(["import numpy as np", *imports, *[""] * bool(constants), *constants])
        return "\n\n\n".join([head, "\n".join(self.lines), *helpers]) + "\n"


def comment(text: str) -> str:
    """`text` as a comment of one line, whatever it holds."""
    return "# " + "".join(c if c.isprintable() else " " for c in text)[: WIDTH - 6]


def wrapped(start: str, items: list[str], end: str) -> list[str]:
    """`items` between `start` and `end`, on as many lines as they need."""
    if len(line := start + ", ".join(items) + end) <= WIDTH - 4:
        return [line]
    rows = [""]
    for item in items:
        if len(rows[-1]) + len(item) > WIDTH - 10:
            rows.append("")
        rows[-1] += f"{item}, "
    return [start, *indented(row.rstrip() for row in rows), end.lstrip(",")]
