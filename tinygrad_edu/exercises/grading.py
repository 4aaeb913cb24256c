"""Grade one answer, and say in a few lines what is wrong with it."""

import io
import linecache
import sys
import traceback
from contextlib import redirect_stdout
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from ..console import printable
from ..testing.inputs.shrinking import quietly
from .exercise import Exercise, find

LIBRARIES = {"tinygrad_edu", "numpy", *sys.stdlib_module_names}


class WrongAnswer(AssertionError):
    """An answer is wrong or not started. The message is the feedback."""

    __module__ = "tinygrad_edu.exercises"  # as tracebacks should name it

    def _render_traceback_(self) -> list[str]:
        """Make a notebook show the feedback, and no traceback."""
        return str(self).splitlines()


class Feedback(NamedTuple):
    """Whether an answer passed, and what to tell the student."""

    passed: bool
    text: str


def check(name: str, answer: Any) -> None:
    """Print that `answer`, a function or a class, passed. Or else raise `WrongAnswer`."""
    __tracebackhide__ = True
    passed, text = feedback(name, answer)
    if not passed:
        raise WrongAnswer(text)
    print(text)


def feedback(name: str, answer: Any) -> Feedback:
    """Grade a function or a class, or the student's file, given as its text or as a `Path`."""
    exercise = find(name)
    try:
        if isinstance(answer, str | Path):
            answer = load(exercise, answer)
        if not callable(answer):
            raise WrongAnswer(f"Expected a function or a class named {exercise.defines}.")
    except (Exception, SystemExit) as error:
        return Feedback(False, printable(f"{name}: cannot be run.\n{explain(error)}"))
    try:
        with quietly(), redirect_stdout(io.StringIO()):  # it is called hundreds of times
            exercise.test(answer)
    except (Exception, SystemExit) as error:
        text = f"wrong.\n{explain(error)}" + f"\nHint: {exercise.hint}" * bool(exercise.hint)
        if isinstance(cause := error.__cause__ or error, NotImplementedError):
            called_from = "\nIt is called".join(places(cause)[:-3:-1])
            text = f"not started.\nWrite the code that is missing{called_from}"
        return Feedback(False, printable(f"{name}: {text}"))
    return Feedback(True, f"{name}: passed.")


def load(exercise: Exercise, source: str | Path) -> Any:
    """Run a student's file, and return what it defines for the exercise."""
    if isinstance(source, Path):
        source = source.read_text("utf-8-sig", errors="replace")
    # Tracebacks look for source lines in linecache, and dataclasses for their module.
    linecache.cache[exercise.file] = (0, None, source.splitlines(True), exercise.file)
    module = sys.modules["__homework__"] = ModuleType("__homework__")
    exec(compile(source, exercise.file, "exec"), vars(module))
    return getattr(module, exercise.defines, None)


def explain(error: BaseException) -> str:
    """Our own message, or the error that the student's code raised and where."""
    if isinstance(error, WrongAnswer):
        return str(error)
    summary = "".join(traceback.format_exception_only(error)[-4:]).rstrip()
    return f"Error{where[-1]}\n{summary}" if (where := places(error)) else summary


def places(error: BaseException) -> list[str]:
    """The lines of a traceback that are the student's, the innermost last."""
    found = []
    for frame, number in traceback.walk_tb(error.__traceback__):
        name, file = frame.f_code.co_name, frame.f_code.co_filename
        if frame.f_globals.get("__name__", "builtins").split(".")[0] not in LIBRARIES:
            line = linecache.getline(file, number).strip()
            found.append(f" in {name}, at line {number} of {Path(file).name}:\n    {line}")
    return found
