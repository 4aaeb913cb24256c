"""The Exercises tab."""

import runpy
from zipfile import ZipFile

from driver import HERE, expect, link, python

from tinygrad_edu.exercises import EXERCISES

SOLUTIONS = runpy.run_path(HERE.parents[1] / "tests/exercises/solutions.py")["SOLUTIONS"]
RIGHT = "import numpy as np\n" + SOLUTIONS["sigmoid"][0]


def check(app):
    app.press("Check")
    verdict = app.output.locator(".passed, .error")
    expect(verdict).to_be_visible()
    return verdict.get_attribute("class") == "passed", verdict.inner_text()


def test_an_answer_is_checked_kept_and_downloaded(server, visit, tmp_path):
    with visit(server.url + link("exercises", exercise="sigmoid")) as app:
        expect(app.field("Exercise").locator("option")).to_have_count(len(EXERCISES))
        passed, words = check(app)
        assert not passed and "not started" in words.lower()
        app.write(RIGHT.replace("return ", "return 2 * "))
        assert not check(app)[0]

        app.write("while True: pass")
        app.press("Check")
        app.press("Stop")
        expect(app.output).to_contain_text("Stopped.")
        app.write(RIGHT)
        assert check(app)[0]

        app.page.reload()
        expect(app.counter).to_have_text(f"1 of {len(EXERCISES)} solved")
        ZipFile(app.download("Download answers")).extractall(tmp_path)
    assert (tmp_path / "homework" / EXERCISES["sigmoid"].file).read_text("utf-8") == RIGHT
    graded = python("-m", "pytest", "-q", "homework", cwd=tmp_path).stdout
    assert f"{len(EXERCISES) - 1} failed, 1 passed" in graded
