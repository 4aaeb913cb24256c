"""One trace, turned into a function that checks the guards, runs the program and commits."""

import contextvars
from typing import Any

import numpy as np

from ..core.node import recording
from ..tensor.tensor import Tensor
from ..transforms.arguments import argument_names
from .capture.commit import Commit
from .capture.contract import author
from .capture.copier import Copier
from .capture.script import VARIABLES
from .passes import give_own_memory, optimize
from .to_numpy.source import Source
from .trace.program import QUIET
from .trace.recording import Trace
from .trace.tracer import Tracer, Untraceable, active, refuse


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
        lazy = [*copier.scopes.values(), *copier.records.values()]
        for holder in (*lazy, *map(vars, [*lazy, copier, trace])):
            holder.clear()  # they are in cycles, and the trace's arrays should be freed at once

    def trace(self, copier: Copier, function: Any, args: Any, keywords: Any) -> None:
        """Run a copy of the call, and compile what it did."""
        trace, program = copier.trace, copier.trace.program
        active.set(trace)
        copier.require(f"{copier.bind(recording.get)}() is {recording.get()}", "no_grad")
        for name, part in vars(Tensor).items():  # it is not copied, so these see live objects
            if author(getattr(getattr(part, "fget", part), "__module__", "sys")) == "user":
                refuse(f"may use Tensor.{name}, which was added; write it as a function")
        names = argument_names(function, len(args))
        copier.numbers |= {names[i]: None for i, x in enumerate(args) if type(x) is float}
        twins = [*map(copier.copy, args, copier.unpack("args", len(args), "the call"), names)]
        options = copier.fill({}, keywords, "keywords", "keywords")
        commit = Commit(copier, copier.fixed(function, program.name)(*twins, **options))
        for codes in copier.alike.values():
            copier.require_distinct(codes)

        guards = dict(copier.guards)  # what is read from here on, for a name, needs no guard
        for name, value in trace.labels.named_values():
            if type(value) is Tracer and not value.symbol.name:
                value.symbol.name = name
        outputs = commit.outputs.values()
        program.outputs = [var for var, _, _ in outputs]
        optimize(program)
        give_own_memory(program, [writable for _, writable, _ in outputs])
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

        inputs = [copier.inputs[var] for var in program.inputs]
        generators = [copier.inputs[v] for v in program.inputs if v.kind is np.random.Generator]
        states = {next(VARIABLES): f"{code}.bit_generator.state" for code in generators}
        call = f"{enter}({', '.join([copier.bind(compiled), *inputs])})"
        lines = [
            *(f"{saved} = {state}" for saved, state in states.items()),
            "try:",
            f"    [{', '.join(code for _, _, code in outputs)}] = {call}",
            "except Exception as error:",  # if it began, undo its draws
            *(
                f"    if error.__traceback__.tb_next: {x} = {saved}"
                for saved, x in states.items()
            ),
            "    return Miss(str(error), True)",
        ]
        self.run = copier.define(guards, lines + commit.lines)
