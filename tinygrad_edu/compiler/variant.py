"""One trace, turned into a function that guards, runs the program and commits."""

import gc
import inspect
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from ..core.node import recording
from .commit import Commit
from .mentions import Habit
from .passes import give_own_memory, optimize
from .reach import Reach
from .script import Miss, Script
from .stand_ins import StandIns
from .to_numpy.idioms import in_quick_idioms
from .to_numpy.source import Source
from .to_numpy.spelling import indented
from .trace.program import GENERATORS, QUIET, Untraceable
from .trace.recording import Trace
from .trace.tracer import OTHER_THREAD, Tracer, active
from .tripwires import set_state, state_of


class Interrupted(Exception):
    """The traced call warned. Only a plain run does that properly; another call may compile."""


class Variant:
    """The program for one kind of call.

    `run(args, keywords)` returns the function's result, or a `Miss` and no effect at all.
    """

    def __init__(self, function: Callable[..., Any], call: list[Any], reach: Reach) -> None:
        name = getattr(function, "__name__", type(function).__name__)
        trace = Trace(name, decides_at_once=Habit.IS in reach.names.habits)
        self.program, self.readings = trace.program, trace.readings
        with collector_paused():
            wiring = record_call(function, call, reach, trace)
            reach.forget()
            if trace.refusal is not OTHER_THREAD:  # that thread may hold tracers for a while
                check_for_leaks(trace, name)
        if trace.refusal is not None:
            raise Untraceable(trace.refusal)
        if wiring is None:
            raise Interrupted

        optimize(self.program)
        give_own_memory(self.program, wiring.roles, wiring.editable)
        self.source = Source(in_quick_idioms(self.program))
        self.loops: str | None = None
        self.namespace = reach.script.namespace
        self.namespace.update(program=self.source.compile(), hits=0)
        inputs = [wiring.inputs[var] for var in self.program.inputs]
        generators = [
            wiring.inputs[var] for var in self.program.inputs if var.kind in GENERATORS
        ]
        self.run = wiring.function(reach.script, inputs, generators)

    @property
    def hits(self) -> int:
        """How many calls it has served."""
        return int(self.namespace["hits"])

    def fits(self, args: Any, keywords: dict[str, Any]) -> bool:
        """Whether the guards let this call through."""
        return self.run(args, keywords, True) is None

    def lower(self, after: int = 0) -> None:
        """Switch to the numba back end: now, or once it has served `after` calls."""
        from .to_numba.kernels import lowered

        plain = self.source.compile()

        def lower_when_due(*inputs: Any) -> Any:
            if self.hits >= after:
                self.lower()
            return plain(*inputs)

        if after:
            self.namespace["program"] = lower_when_due
        elif self.loops is None:
            self.namespace["program"], self.loops = lowered(self.program, plain)


class Wiring:
    """The code round a program. It holds no stand-in, so that they can all be freed."""

    def __init__(self, stand_ins: StandIns, result: Any) -> None:
        script = stand_ins.script
        script.miss_if(f"{script.bind(recording.get)}() is not {recording.get()}", "no_grad")
        self.guards = script.take()
        commit = Commit(stand_ins)
        commit.write(result)
        self.commit = script.take()
        for guard in commit.guards:
            script.miss_if(*guard)
        self.guards += script.take()
        outputs = commit.outputs.values()
        stand_ins.trace.program.outputs = [output.var for output in outputs]
        self.outputs = [output.code for output in outputs]
        self.roles = [output.role for output in outputs]
        self.inputs, self.editable = stand_ins.inputs, stand_ins.editable

    def function(self, script: Script, inputs: list[str], generators: list[str]) -> Any:
        """Define `run`. If the program stops early, its random draws are taken back."""
        paths = [script.paths.get(line, "what it can reach") for line in self.guards]
        changed = lambda error: Miss(paths[error.__traceback__.tb_lineno - 4])
        stopped = lambda error: Miss(str(error), ran=True)
        states = {script.variable(): generator for generator in generators}
        save, restore = script.bind(state_of), script.bind(set_state)
        quietly = script.bind(QUIET.copy)
        body = [
            "global hits",
            "try:",
            *indented(self.guards),
            "except Exception as error:",
            f"    return {script.bind(changed)}(error)",
            "if only_guards:",
            "    return None",
            *(f"{state} = {save}({generator})" for state, generator in states.items()),
            "try:",
            f"    [{', '.join(self.outputs)}] = {quietly}().run(program, {', '.join(inputs)})",
            "except Exception as error:",
            *(f"    {restore}({generator}, {state})" for state, generator in states.items()),
            f"    return {script.bind(stopped)}(error)",
            "hits += 1",
            *self.commit,
        ]
        return script.define(["def run(args, keywords, only_guards=False):", *indented(body)])


def record_call(function: Any, call: list[Any], reach: Reach, trace: Trace) -> Wiring | None:
    """Run `function` on stand-ins, and undo all that it did. None if it did not go through."""
    trace.origins.boundary = sys._getframe()
    with ExitStack() as undo:
        undo.callback(trace.origins.forget)
        undo.callback(active.reset, active.set(trace))
        try:
            stand_ins = StandIns(reach, trace, undo)
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always", RuntimeWarning)
                result = function(*call[0], **call[1])
            for name, value in trace.origins.named_values():
                if type(value) is Tracer and not value.symbol.name:
                    value.symbol.name = name
            return None if caught else Wiring(stand_ins, result)
        except Untraceable as refusal:
            trace.refusal = trace.refusal or str(refusal)
        except Exception as error:
            trace.refusal = trace.refusal or f"on recording arrays it raised {error!r}"
    return None


@contextmanager
def collector_paused() -> Iterator[None]:
    """Keep the trace's objects in the youngest generation, which is quick to collect."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def check_for_leaks(trace: Trace, name: str) -> None:
    """A tracer that is still alive sits in state that the walk did not find."""
    for generation in (0, 2):
        gc.collect(generation)
        if all(tracer() is None for tracer in trace.tracers):
            return
    raise RuntimeError(
        f"te.jit cannot compile {name}: it keeps a result, or updates a tensor, in a place "
        "that jit cannot see, such as a cache or a generator. Pass such things as "
        "arguments and return the results, or leave out te.jit."
    )


def argument_names(function: Any, count: int) -> list[str]:
    """What the function calls its first `count` positional arguments."""
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        parameters = []
    names = [
        p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)
    ]
    return [*names, *(f"x{i}" for i in range(len(names), count))][:count]
