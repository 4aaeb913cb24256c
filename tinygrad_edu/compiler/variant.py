"""One trace, turned into a function that checks the guards, runs the program and commits."""

import contextvars
from typing import Any

import numpy as np

from ..core.node import recording
from ..transforms.arguments import argument_names
from .capture.commit import Commit
from .capture.contract import refuse_added_methods
from .capture.copier import CHANGING, Copier
from .capture.script import Miss, variable
from .passes import give_own_memory, optimize
from .to_numpy.idioms import in_quick_idioms
from .to_numpy.source import Source
from .trace.program import QUIET, Untraceable
from .trace.recording import Trace
from .trace.tracer import Tracer, active


class Variant:
    """The program for one kind of call, or the reason why there is none.

    `run(args, keywords)` returns the function's result, or a `Miss` and no effect at all.
    After a refusal it only checks the guards, and returns None if they hold.
    """

    def __init__(
        self, function: Any, args: Any, keywords: Any, numbers: Any, backend: str
    ) -> None:
        trace = Trace(getattr(function, "__name__", type(function).__name__))
        copier, body = Copier(trace, numbers), []
        self.backend = backend
        self.loops: str | None = None
        try:  # in a context of its own, which nothing has to restore afterwards
            body = contextvars.copy_context().run(self.trace, copier, function, args, keywords)
        except Untraceable as refusal:
            trace.refusal = trace.refusal or str(refusal)
        except Exception as error:
            trace.refusal = trace.refusal or f"on recording arrays it raised {error!r}"
        self.refusal = trace.refusal
        self.run = copier.script.define([] if self.refusal else body)
        for cycle in (*copier.scopes.values(), vars(copier), vars(trace)):
            cycle.clear()  # so that the trace's arrays are freed at once

    def trace(self, copier: Copier, function: Any, args: Any, keywords: Any) -> list[str]:
        """Run a copy of the call. Return the lines that run its program and commit."""
        trace, script, program = copier.trace, copier.script, copier.trace.program
        active.set(trace)
        script.require(f"{script.bind(recording.get)}() is {recording.get()}", "no_grad")
        refuse_added_methods()
        twins = []
        places = script.unpack("args", len(args), "the arguments")
        copier.arguments = argument_names(function, len(args))
        for arg, place, name in zip(args, places, copier.arguments, strict=True):
            if type(arg) is float:
                copier.numbers[name] = CHANGING
            twins.append(copier.copy(arg, place, name))
        script.require("keywords" if keywords else "not keywords", "the keywords")
        options = copier.copy(keywords, "keywords", "") if keywords else {}
        result = copier.copy(function, script.bind(function), program.name)(*twins, **options)

        commit = Commit(copier, result)
        for codes in copier.alike.values():
            script.require_distinct(codes, "which object is which")
        guards = dict(script.guards)
        for name, value in trace.labels.named_values():
            if type(value) is Tracer and not value.symbol.name:
                value.symbol.name = name
        script.guards = guards  # what was read only for a name needs no guard

        outputs = commit.outputs.values()
        program.outputs = [var for var, _, _ in outputs]
        optimize(program)
        give_own_memory(program, [writable for _, writable, _ in outputs], commit.editable)
        self.source = Source(in_quick_idioms(program))
        compiled = self.source.compile()
        if self.backend == "numba":
            from .to_numba.kernels import lowered

            compiled, self.loops = lowered(program, compiled)

        inputs = [copier.inputs[var] for var in program.inputs]
        generators = [copier.inputs[v] for v in program.inputs if v.kind is np.random.Generator]
        states = {variable(): f"{code}.bit_generator.state" for code in generators}
        call = f"{script.bind(QUIET.copy)}().run({', '.join([script.bind(compiled), *inputs])})"
        return [
            *(f"{saved} = {state}" for saved, state in states.items()),
            "try:",
            f"    [{', '.join(code for _, _, code in outputs)}] = {call}",
            "except Exception as error:",  # the plain function will draw the same numbers
            *(f"    {state} = {saved}" for saved, state in states.items()),
            f"    return {script.bind(Miss)}(str(error), True)",
            *commit.lines,
        ]
