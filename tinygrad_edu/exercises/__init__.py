"""Exercises that grade themselves, in three tracks.

`python -m tinygrad_edu.exercises homework` writes the files, and `pytest homework` grades them.
In a notebook, `show(name)` prints a task and `check(name, answer)` grades it.

>>> check("relu", lambda g, x: g * (x > 0))
relu: passed.
"""

from . import engine, rules, models  # noqa: F401, I001 (they add their exercises in this order)
from .checks import backward_of, same_as
from .exercise import EXERCISES, TRACKS, Exercise, add, homework_files, show
from .grading import Feedback, WrongAnswer, check, feedback

__all__ = ["EXERCISES", "TRACKS", "Exercise", "Feedback", "WrongAnswer", "add", "backward_of"]
__all__ += ["check", "feedback", "homework_files", "same_as", "show"]
