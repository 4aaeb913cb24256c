"""The homework folder: a starter and a test for each exercise."""

from collections.abc import Sequence

from .exercise import EXERCISES, TRACKS, find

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
# Exercises

Each task is a comment in its file. Replace `raise NotImplementedError` by your code.
You need `tinygrad_edu` and `pytest`. Each folder other than `tests` is one track.

    pytest -x          # stop at the first exercise that does not pass yet
    pytest -k rules    # grade one track, or one exercise
"""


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
