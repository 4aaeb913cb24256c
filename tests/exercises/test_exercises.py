"""Right answers pass, and the starter and wrong answers fail with feedback that helps."""

import re
from pathlib import Path

import pytest
from exercises.solutions import SOLUTIONS

from tinygrad_edu.exercises import EXERCISES, feedback

NUMPY = "\nimport numpy as np\n"


def test_each_exercise_has_solutions():
    assert list(SOLUTIONS) == list(EXERCISES) and len(EXERCISES) >= 24


@pytest.mark.parametrize("style", [0, 1])
@pytest.mark.parametrize("name", EXERCISES)
def test_a_right_answer_passes(name, style):
    assert feedback(name, SOLUTIONS[name][style] + NUMPY) == (True, f"{name}: passed.")


@pytest.mark.parametrize("name", EXERCISES)
def test_the_starter_is_not_started(name):
    starter = EXERCISES[name].starter
    passed, text = feedback(name, starter)
    assert not passed and text.startswith(f"{name}: not started.")
    assert set(re.findall(r"\w+\.py", text)) == {Path(EXERCISES[name].file).name}
    assert starter.isascii() and max(map(len, starter.splitlines())) <= 96


@pytest.mark.parametrize("name", EXERCISES)
def test_wrong_answers_get_useful_feedback(name):
    solution, _, slips = SOLUTIONS[name]
    assert len(slips) >= 2
    for old, new, words in slips:
        assert old in solution
        passed, text = feedback(name, solution.replace(old, new) + NUMPY)
        assert not passed and words in text and "Hint: " in text, text
        assert len(text.splitlines()) <= 13 and "tinygrad_edu" not in text, text
