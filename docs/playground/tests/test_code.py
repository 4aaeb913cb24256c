"""The Code tab."""

import pytest
from driver import HERE, expect, link

TITLES = [f.read_text("utf-8").split("\n")[0][2:] for f in sorted(HERE.glob("examples/*.py"))]
GRAPH = "import tinygrad_edu as te\nx = te.Tensor(3.0, True, name='x')\nloss = x * x\n"


@pytest.mark.parametrize("title", TITLES)
def test_each_example_runs(app, title):
    app.follow(link("code"))
    app.field("Program").select_option(title)
    assert "Finished." in app.run()
    assert app.output.locator("figure").count() > 0


def test_output_comes_in_order(app):
    text = app.run(GRAPH + "print('one')\nte.draw(loss, 'g.svg')\nte.explain(loss)\n6 * 7")
    assert text.index("one") < text.index("Enlarge") < text.index("42")
    expect(app.output.locator("img")).not_to_have_js_property("naturalWidth", 0)
    expect(app.output.frame_locator("iframe").locator("svg").first).to_contain_text("x")
    assert app.output.locator("figure").count() == 4


def test_a_saved_picture_is_shown(app):
    app.run(GRAPH + "picture = te.draw(loss, 'graph.svg')")
    expect(app.output.locator("img")).not_to_have_js_property("naturalWidth", 0)


@pytest.mark.parametrize(
    ("code", "line", "words"),
    [
        ("def f():\n    return 1 / 0\n\nf()", 2, "ZeroDivisionError"),
        ("x = 1\ny = (2 +\n", 2, "SyntaxError"),
        (GRAPH + "te.Tensor([1.0, 2.0]) + te.Tensor([1.0, 2.0, 3.0])", 4, "(3,)"),
        ("import pandas", 1, "no other packages"),
    ],
)
def test_an_error_shows_its_line(app, code, line, words):
    text = app.run(code)
    assert words in text and f"line {line}" in text.lower() and "site-packages" not in text
    marked = app.editor.locator(".cm-line:has(.cm-lintRange-error)")
    expect(marked).to_have_text(code.split("\n")[line - 1])


def test_runs_do_not_share_variables(app):
    app.run("secret = 1")
    assert "NameError" in app.run("secret")


def test_stop_ends_an_endless_loop_and_keeps_the_text(app):
    app.follow(link("code", code=""))
    app.write("while True: print('again')")
    app.page.keyboard.press("ControlOrMeta+Enter")
    expect(app.output).to_contain_text("characters are shown")
    app.press("Stop")
    expect(app.output.get_by_role("status")).to_have_text("Stopped.")
    expect(app.editor).to_have_text("while True: print('again')")
    app.write("print(6 * 7)")
    assert "42" in app.run()


def test_a_link_does_not_replace_the_user_s_program(app):
    app.follow(link("code"))
    app.field("Program").select_option(TITLES[0])
    app.write("mine = 1")
    address = app.share()
    app.follow(link("code", code="theirs = 2"))
    expect(app.editor).to_have_text("theirs = 2")
    app.field("Program").select_option(TITLES[0])
    expect(app.editor).to_have_text("mine = 1")
    app.press("Restore")
    expect(app.editor).to_contain_text("te.draw")
    app.follow(address)
    expect(app.editor).to_have_text("mine = 1")
