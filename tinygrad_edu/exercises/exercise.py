"""An exercise is one record. Its starter file and its test file are made from it."""

import inspect
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from textwrap import indent
from typing import Any

from ..console import printable

TRACKS = {"engine": "Build your own engine", "rules": "Backward rules", "models": "The models"}
EXERCISES: dict[str, "Exercise"] = {}  # in the order of the course

TEST = """\
from pathlib import Path

import pytest

from tinygrad_edu.exercises import feedback


def test_{name}():
    passed, text = feedback("{name}", Path(__file__).parent.parent / "{file}")
    if not passed:
        pytest.fail(text, pytrace=False)
"""
README = """\
Each task is a comment in its file. Replace `raise NotImplementedError` by your code.
Install `tinygrad_edu` and `pytest`. Then `pytest -x` grades up to the first wrong answer.
"""


@dataclass
class Exercise:
    """A task, and the test of an answer to it."""

    name: str
    track: str
    text: str
    write: str  # what to write, such as "f(x)", or "Value.f(self); Value.g(self)" for methods
    test: Callable[[Any], object]  # raises an AssertionError for a wrong answer
    title: str = ""  # by default the name
    hint: str = ""  # shown with a wrong answer
    file: str = ""  # by default a file of its own; exercises may share one
    given: str = ""  # code that the starter has before the task

    def __post_init__(self) -> None:
        if not (self.name.isidentifier() and self.track.isidentifier()):
            raise ValueError("An exercise's name and track must be single words, like my_loss.")
        self.text = inspect.cleandoc(self.text)
        self.title = self.title or self.name.replace("_", " ").capitalize()
        self.file = self.file or f"{self.track}/{self.name}.py"

    @property
    def defines(self) -> str:
        """The name of the function or class that is the answer."""
        return re.split(r"[.(]", self.write)[0]

    @property
    def task(self) -> str:
        """Its part of the starter, which is the text as a comment and the empty functions."""
        heading = f'Exercise "{self.name}": {self.title}\n\n{self.text}'
        comment = "\n".join(f"# {line}".rstrip() for line in heading.splitlines())
        heads = self.write.replace(f"{self.defines}.", "").split("; ")
        stubs = "\n\n".join(f"def {head}:\n    raise NotImplementedError" for head in heads)
        is_method = self.write.startswith(f"{self.defines}.")
        task = f"{comment}\n{stubs}\n"
        return self.given + (f"\n{indent(task, '    ')}" if is_method else f"\n\n{task}")

    @property
    def starter(self) -> str:
        """The whole file that a student starts from."""
        tasks = [other.task for other in EXERCISES.values() if other.file == self.file]
        return "import numpy as np\n" + "".join(tasks)


def add(name: str, **record: Any) -> None:
    """Put an `Exercise` with these fields into the course, or replace the one of that name."""
    exercise = EXERCISES[name] = Exercise(name, **record)
    TRACKS.setdefault(exercise.track, exercise.track)


def find(name: str) -> Exercise:
    if name not in EXERCISES:
        raise ValueError(f"There is no exercise {name!r}. There are: {', '.join(EXERCISES)}.")
    return EXERCISES[name]


def show(name: str | None = None) -> None:
    """Print the starter of an exercise, or without a name, the list of all exercises."""
    rows = [f"{e.track:<8}{e.name:<24}{e.title}" for e in EXERCISES.values()]
    print(printable("\n".join(rows) if name is None else find(name).starter))


def homework_files(only: Sequence[str] = ()) -> dict[str, str]:
    """The text of each file, by its path. `only` may list tracks and exercises."""
    for name in set(only) - set(TRACKS):
        find(name)
    files = {"README.md": README, "pytest.ini": "[pytest]\npython_files = tests/test_*.py\n"}
    for number, e in enumerate(EXERCISES.values(), 1):
        if not only or e.name in only or e.track in only:
            files[e.file] = e.starter
            files[f"tests/test_{number:02}_{e.track}_{e.name}.py"] = TEST.format(**vars(e))
    return files
