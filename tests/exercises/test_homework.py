"""The homework folder, `check` in a notebook, and a teacher's own exercise."""

import os
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
from exercises.solutions import SOLUTIONS

from tinygrad_edu import exercises
from tinygrad_edu.exercises import Exercise, WrongAnswer, backward_of, check, feedback, same_as

RELU = "import numpy as np\n" + SOLUTIONS["relu"][0]
OWN = """
import numpy as np
from tinygrad_edu.exercises import add, backward_of

add("cube", track="extra", title="The cube of α", text="out = x³", write="cube_backward(g, x)",
    test=backward_of(lambda x: x**3, "(n)"), hint="Use 3·x², as for δ.")
"""


def python(folder, *arguments):
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    command = [sys.executable, "-m", *arguments]
    return subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, encoding="cp1252"
    )


def test_a_class_is_set_done_and_graded(tmp_path):
    (tmp_path / "own.py").write_text(OWN, "utf-8")
    write = ["tinygrad_edu.exercises", "homework", "--add", "own.py"]
    assert python(tmp_path, *write, "--only", "relu").returncode == 0
    folder = tmp_path / "homework"
    (folder / "rules/relu.py").write_text(RELU)
    assert "kept 5" in python(tmp_path, *write).stdout
    assert (folder / "rules/relu.py").read_text() == RELU
    (folder / "extra/cube.py").write_text("def cube_backward(g, x):\n    return g * x**2")
    (folder / "models/margin.py").unlink()

    done = python(tmp_path, "pytest", "homework", "--junitxml=marks.xml")
    assert done.returncode == 1 and "Traceback" not in done.stdout
    cases = ElementTree.parse(tmp_path / "marks.xml").iter("testcase")
    found = {case.get("name"): [(part.tag, part.text) for part in case] for case in cases}
    assert found.pop("test_relu") == []
    assert "as for δ" in found.pop("test_cube")[0][1]
    assert "No such file" in found.pop("test_margin")[0][1]
    assert len(found) == len(exercises.EXERCISES) - 2
    assert all(tag == "failure" and "not started" in text for [(tag, text)] in found.values())


def test_a_name_that_is_unknown_lists_the_others(tmp_path):
    done = python(tmp_path, "tinygrad_edu.exercises", "homework", "--only", "rleu")
    assert done.returncode == 2 and "relu" in done.stderr and not list(tmp_path.iterdir())
    with pytest.raises(ValueError, match="relu"):
        check("rleu", abs)


def test_a_teacher_is_told_about_a_changed_or_broken_file(tmp_path):
    write = ["tinygrad_edu.exercises", "homework", "--add", "own.py", "--only", "cube"]
    (tmp_path / "homework").mkdir()
    (tmp_path / "homework/conftest.py").write_text("# last week's")
    for text, words in [(OWN, "Copy own.py over it"), (OWN + "add(", "SyntaxError")]:
        (tmp_path / "own.py").write_text(text, "utf-8")
        done = python(tmp_path, *write)
        assert done.returncode == 2 and words in done.stderr and "Traceback" not in done.stderr
    assert (tmp_path / "homework/conftest.py").read_text() == "# last week's"


def test_labels_may_get_none_as_their_gradient():
    assert feedback("hinge", lambda g, s, y: (-g * y * (y * s < 1) / len(s), None)).passed


def test_check_prints_a_pass_and_raises_the_feedback(capsys):
    check("relu", lambda g, x: print(x) or g * (x > 0))
    assert capsys.readouterr().out == "relu: passed.\n"
    with pytest.raises(WrongAnswer, match=r"dx\[0, 0\] is 2, but it should be 0") as found:
        check("relu", lambda g, x: g)
    assert "\n".join(found.value._render_traceback_()) == str(found.value)


def test_show_prints_the_list_or_a_task(capsys):
    exercises.show()
    assert len(capsys.readouterr().out.splitlines()) == len(exercises.EXERCISES)
    exercises.show("relu")
    assert "def relu_backward(g, x):" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        ("def relu_backward(g, x)\n    return g", "SyntaxError"),
        ("def relu_backward(g, x):\nreturn g", "line 2"),
        ("def relu(g, x): return g", "named relu_backward"),
        ("import no_such_module", "line 1 of relu.py"),
        ("import sys\ndef relu_backward(g, x): sys.exit(0)", "SystemExit"),
        ("def relu_backward(g, x): return np.maximum(x, 0)", "'np' is not defined"),
        ("def relu_backward(g, x): assert x.ndim == 1", "assert x.ndim == 1"),
        ("def relu_backward(x): return x", "takes 1 positional argument"),
        ("def relu_backward(g, x): return 'g'", "should be numbers"),
        ("def relu_backward(g, x): return g, x", "must return dx, and nothing else"),
        ("def relu_backward(g, x): return g, x[0]", "must return dx, and nothing else"),
        (np.ones(3), "Expected a function"),
    ],
)
def test_any_mistake_gives_feedback(answer, words):
    passed, text = feedback("relu", answer)
    assert not passed and words in text and "tinygrad_edu" not in text


def test_a_missing_part_is_shown_with_the_line_that_calls_it():
    starter = exercises.EXERCISES["add_and_multiply"].starter
    answer = starter.replace(
        "other):\n        raise NotImplementedError", "other): return 1 + self", 1
    )
    text = feedback("add_and_multiply", answer).text
    assert "missing in __radd__" in text and "return 1 + self" in text


def test_an_answer_that_is_wrong_only_at_times_fails():
    rng = np.random.default_rng(0)
    assert not feedback("relu", lambda g, x: g * (x > 0) + (rng.random() < 0.01)).passed


@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp1252"])
def test_a_file_as_an_editor_saves_it(tmp_path, encoding):
    (tmp_path / "relu.py").write_text("# é\n" + RELU, encoding, newline="\r\n")
    assert feedback("relu", tmp_path / "relu.py").passed


@pytest.mark.parametrize("make", [same_as, backward_of])
def test_a_test_that_suits_no_input_passes_nothing(make, monkeypatch):
    empty = Exercise("empty", "extra", "", "f(x)", make(lambda x: None, "(n)"))
    monkeypatch.setitem(exercises.EXERCISES, "empty", empty)
    assert "no input suits" in feedback("empty", abs).text
