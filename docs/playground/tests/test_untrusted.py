"""Links, cells and Python's output are text, whatever they hold."""

import pytest
from driver import expect, link

MARKUP = "<img id=planted src=x onerror=parent.planted=1>"


def is_clean(app):
    return app.page.evaluate("!('planted' in window) && !document.querySelector('#planted')")


def test_code_from_a_link_waits_for_a_click(app):
    app.follow(link("code", code="import sys; sys.ran = True"))
    expect(app.output).to_contain_text("came from a link")
    assert "False" in app.run("import sys; hasattr(sys, 'ran')")


def test_names_and_cells_stay_text(app):
    app.train()
    app.load(f"{MARKUP},b,c\n1,2,{MARKUP}\n3,5,'); raise SystemExit #\n")
    expect(app.main.locator(".legend")).to_contain_text(MARKUP)
    assert "train loss" in app.exported()
    assert is_clean(app)


@pytest.mark.parametrize(
    ("model", "keys"),
    [
        ("network", "data n noise seed activation optimizer lr batch penalty strength"),
        ("perceptron", "rate positive"),
        ("svm", "kernel C gamma degree"),
    ],
)
def test_a_setting_in_a_link_never_becomes_python(app, model, keys):
    for key in keys.split():
        text = f"1 + 1 # {MARKUP}"
        app.train(**{"model": model, "penalty": "L2", "kernel": "poly", key: text})
        expect(app.alert).to_contain_text(f"not “{text}”")
    assert is_clean(app)


@pytest.mark.parametrize(
    "address",
    [
        link("train", n="50")[:-9],
        "#train=%%%",
        link("train", points=[["1 + 1", 0, 0]]),
        link("train", hidden=7),
        link("train", model="constructor"),
        link("code", code="x" * 5_000_000),
    ],
    ids=range(6),
)
def test_a_damaged_link_gets_a_sentence(app, address):
    app.train()
    app.follow(address)
    expect(app.page.locator("body > .notice")).to_contain_text("damaged")


def test_output_cannot_run_script_in_the_page_or_reach_a_server(app, other_server):
    page = f"""<img src="{other_server.url}"><script>
        try {{ parent.planted = 1 }} catch {{ document.write("no parent, ") }}
        try {{ localStorage.length }} catch {{ document.write("no storage, ") }}
        fetch("{other_server.url}").catch(() => document.body.append("no network"))
    </script>"""
    picture = '<svg xmlns="http://www.w3.org/2000/svg" width="9" onload="top.planted = 1"/>'
    text = app.run(
        f"print({MARKUP!r})\nopen('a.html', 'w').write({page!r})\n"
        f"open('b.svg', 'w').write({picture!r})\nraise ValueError({MARKUP!r})"
    )
    assert text.count(MARKUP) >= 2
    body = app.output.frame_locator("iframe").locator("body")
    expect(body).to_contain_text("no parent, no storage, no network")
    expect(app.output.locator("img")).to_have_js_property("naturalWidth", 9)
    assert is_clean(app) and not other_server.asked


def test_a_program_cannot_reach_another_server(app, other_server):
    request = "import js\nr = js.XMLHttpRequest.new()\nr.open('GET', {!r}, False)\nr.send()"
    assert "NetworkError" in app.run(request.format(other_server.url))
    assert not other_server.asked


def test_the_frame_does_nothing_outside_its_sandbox(server, visit):
    with visit(server.url + "frame.html") as app:
        assert app.page.evaluate("onmessage") is None
