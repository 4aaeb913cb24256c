"""The NumPy back end: a program as a Python function that a person can read."""

import ast
import re
import textwrap
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from types import ModuleType
from typing import Any

import numpy as np

from ...expressions import subscript
from ..passes import LARGE, update
from ..trace.program import Instruction, Program, expect, roots_of
from .idioms import Idioms
from .spelling import Speller, literal

LONGEST_INLINED = 48  # characters
WIDTH = 88


class Source(Speller):
    """Lays out the steps: short ones inside each other, large ones in each other's memory."""

    def __init__(self, program: Program) -> None:
        steps = Idioms(program.steps).steps
        super().__init__(steps)
        self.roots = roots_of(steps)
        self.uses = Counter(var for step in steps for var in step.inputs)
        self.uses.update(program.outputs * 2)
        self.readers = {var: step for step in steps for var in step.inputs}
        # The last step that needs the memory of each large array of the program's own
        own = {s.out for s in steps if not s.views and s.out.shape and s.out.size >= LARGE}
        own.difference_update(*map(self.roots, program.outputs))
        self.last_use = {x: s for s in steps for v in s.inputs for x in self.roots(v) & own}

        inputs, body, label = ", ".join(map(self.name, program.inputs)), [], ""
        self.title = self.new_name(program.name if program.name != "<lambda>" else "f")
        for step in (step for step in steps if not self.is_inlined(step)):
            if step.label != label:
                label = step.label  # as a comment, it must stay on one line whatever it holds
                text = "".join(c if c.isprintable() else " " for c in label[:WIDTH])
                body += ["", f"# {text}"] if label else [""]
            body += self.statements(step)
        body += ["", *wrapped(f"return {self.spell(tuple(program.outputs))}")]
        head = "\n".join(wrapped(f"def {self.title}({inputs}):"))
        self.function = head + "\n" + textwrap.indent("\n".join(body).lstrip(), "    ")

    def is_inlined(self, step: Instruction) -> bool:
        """Write a step inside its only reader, unless it has a name or touches large arrays."""
        out = step.out
        if step.has_effect or out.name or self.uses[out] != 1 or step.function is update:
            return False
        touched = [root for var in (out, *step.inputs) for root in self.roots(var)]
        is_view = bool(step.views) and len(step.inputs) == 1
        is_large = not is_view and any(var.size >= LARGE for var in touched)
        reader = self.readers[out]
        if reader.label != step.label or reader.function is update or is_large:
            return False
        if len(ast.unparse(tree := self.expression(step))) <= LONGEST_INLINED:
            self.inlined[out] = tree
        return out in self.inlined

    def statements(self, step: Instruction) -> list[str]:
        """The step, its check, and a `del` for the large arrays that are no longer needed."""
        out, args = step.out, step.args
        if step.function is expect:
            test = self.spell(args[0]) if args[1] else f"not {self.spell(args[0])}"
            test = re.sub(r"^not ([\w.()]+) != (\w+)$", r"\1 == \2", test)  # right for NaN too
            return [f"assert {test}, {step.check!r}"]
        # Large arrays that it reads for the last time. One of them may take its result.
        roots = [root for var in dict.fromkeys(step.inputs) for root in self.roots(var)]
        spent = [root for root in dict.fromkeys(roots) if self.last_use.get(root) is step]
        free = [x for x in step.inputs if x in spent and roots.count(x) == 1 and x.is_like(out)]
        if step.function is update:
            target, self.names[out] = args[0], self.name(args[0])
            part = ast.unparse(subscript(self.atom(target), args[1], self.atom))
            lines = [f"{part} {'+=' if args[3] else '='} {self.spell(args[2])}"]
        elif free and step.is_elementwise and isinstance(step.function, np.ufunc):
            target = free[0]  # its memory takes the result, and the name of what it now holds
            call = ast.unparse(self.expression(replace(step, options={"out": target})))
            if not out.name and not target.name:
                self.names[out] = self.name(target)
            lines = [f"{self.name(out)} = {call}" if out.name or target.name else call]
        else:
            target, lines = None, [f"{self.name(out)} = {ast.unparse(self.expression(step))}"]
        if step.check:
            name = self.name(out)
            test = f"type({name}).__name__ == {out.kind.__name__!r}"
            if out.is_numpy:
                test = f"{name}.shape == {out.shape} and {name}.dtype == {literal(out.dtype)}"
            lines.append(f"assert {test}, {step.check!r}")
        freed = sorted(self.name(var) for var in spent if var is not target)
        return [*lines, f"del {', '.join(freed)}"] if freed else lines

    def compile(self) -> Callable[..., Any]:
        """The function. It is handed its constants, which need no parsing."""
        numpy = ModuleType("numpy")  # Python finds a name faster without NumPy's `__getattr__`
        vars(numpy).update({name: x for name, x in vars(np).items() if name != "__getattr__"})
        namespace: dict[str, Any] = {"np": numpy, **self.objects}
        text = "\n".join([*self.definitions.values(), self.function])
        exec(compile(text, "<te.jit>", "exec", optimize=0), namespace)  # -O drops assertions
        function: Callable[..., Any] = namespace.pop(self.title)
        return function

    @property
    def text(self) -> str:
        """A module that defines the same function."""
        helpers = [text for text in self.definitions.values() if text.startswith("def ")]
        head = [text for text in self.definitions.values() if text not in helpers]
        head.sort(key=lambda text: not text.startswith(("import ", "from ")))
        for name, thing in self.objects.items():
            missing = f"# {name} is a ufunc of your own: import it here."
            head.append(missing if callable(thing) else f"{name} = {literal(thing)}")
        parts = ["\n".join(["import numpy as np", *head]), self.function, *helpers]
        return "\n\n\n".join(parts) + "\n"


def wrapped(line: str) -> list[str]:
    """A long list of names in brackets, on as many lines as it needs."""
    return textwrap.wrap(line, WIDTH, subsequent_indent=" " * 8, break_long_words=False)
