"""One trace, turned into a function that checks the guards, runs the program and commits."""

import contextvars
from collections.abc import Callable
from typing import Any

import numpy as np

from ..core.node import recording
from ..tensor.tensor import Tensor
from ..transforms.arguments import argument_names
from .capture.commit import Commit
from .capture.contract import author
from .capture.copier import Copier
from .passes import give_own_memory, optimize
from .to_numpy.source import Source
from .trace.program import QUIET
from .trace.recording import Trace
from .trace.tracer import Untraceable, active, refuse


class Variant:
    """The program for one kind of call, or the `refusal` that says why there is none.

    `run(args, keywords)` returns the function's result, or a `Miss` and no effect at all.
    """

    def __init__(self, function: Any, args: Any, keywords: Any, numbers: Any, backend: str):
        trace = Trace(getattr(function, "__name__", type(function).__name__))
        copier, self.backend = Copier(trace, numbers), backend
        try:  # in a context of its own, which nothing has to restore afterwards
            contextvars.copy_context().run(self.trace, copier, function, args, keywords)
        except (Untraceable, Exception) as error:
            trace.refusal = trace.refusal or f"on recording arrays it raised {error!r}"
        self.refusal = trace.refusal
        # The copies are in cycles. Empty them, so that the trace's arrays are freed at once.
        lazy = [*copier.scopes.values(), *copier.records.values()]
        for holder in (*lazy, *map(vars, [*lazy, copier, trace])):
            holder.clear()

    def trace(self, copier: Copier, function: Any, args: Any, keywords: Any) -> None:
        """Run a copy of the call, and compile what it did."""
        trace, program = copier.trace, copier.trace.program
        active.set(trace)
        copier.require(f"{copier.bind(recording.get)}() is {recording.get()}", "no_grad")
        for name, part in vars(Tensor).items():  # it is not copied, so these see live objects
            if author(getattr(getattr(part, "fget", part), "__module__", "sys")) == "user":
                refuse(f"may use Tensor.{name}, which was added; write it as a function")

        names = argument_names(function, len(args))  # a float among them is an input at once
        copier.numbers |= {names[i]: None for i, x in enumerate(args) if type(x) is float}
        twins = [*map(copier.copy, args, copier.unpack("args", len(args), "the call"), names)]
        options = copier.fill({}, keywords, "keywords", "keywords")
        commit = Commit(copier, copier.fixed(function, program.name)(*twins, **options))
        for codes in copier.alike.values():
            copier.require_distinct(codes)

        guards = dict(copier.guards)  # what is read from here on, for a name, needs no guard
        trace.give_names()
        self.compile(copier, guards, commit)

    def compile(self, copier: Copier, guards: dict[str, str], commit: Commit) -> None:
        """Make `run`: the guards, the call of the program, and the commit."""
        program = copier.trace.program
        optimize(program)
        give_own_memory(program, commit.writable)
        source = Source(program)
        self.source, self.loops = source.text, None
        if self.backend == "numba":
            from .to_numba.kernels import lowered

            # The loops keep their memory, and a context lets only one thread in. A second
            # caller gets an error at once, and goes on to another program.
            compiled, self.loops = lowered(program)
            enter = copier.bind(QUIET.copy().run)
        else:
            compiled, enter = source.compile(), f"{copier.bind(QUIET.copy)}().run"
        if any(step.is_random for step in program.steps):
            compiled = undoing_draws(compiled)

        inputs = ", ".join(copier.inputs[var] for var in program.inputs)
        outputs = ", ".join(commit.outputs.values())
        call = [
            "try:",
            f"    [{outputs}] = {enter}({copier.bind(compiled)}, {inputs})",
            "except Exception as error:",
            "    return Miss(str(error), True)",
        ]
        self.run = copier.define(guards, call + commit.lines)


def undoing_draws(program: Callable[..., Any]) -> Callable[..., Any]:
    """If `program` fails, set its generators back: the plain function will draw again."""

    def run(*inputs: Any) -> Any:
        sources = [x.bit_generator for x in inputs if type(x) is np.random.Generator]
        states = {source: source.state for source in sources}
        try:
            return program(*inputs)
        except Exception:
            for source, state in states.items():
                source.state = state
            raise

    return run
