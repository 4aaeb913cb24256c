"""Loading, links, and the two screen sizes."""

from driver import expect, link


def test_a_visit_shows_progress_and_opens_a_shared_state(app, other_server, visit):
    app.train(model="svm", data="moons")
    app.enter("C", "2.5")
    figures, address = app.main.locator(".figures").inner_text(), app.share()
    other_server.gate.clear()
    with visit(other_server.url + address[address.index("#") :]) as student:
        expect(student.main.get_by_role("progressbar")).not_to_have_js_property("value", 0)
        other_server.gate.set()
        student.settle()
        assert student.main.locator(".figures").inner_text() == figures
        expect(student.main.get_by_role("progressbar")).to_have_count(0)


def test_a_missing_file_gets_a_sentence(other_server, visit):
    other_server.broken = True
    with visit(other_server.url) as app:
        expect(app.alert).to_contain_text("packages.zip gave the status 404")


def test_a_projector_needs_no_scrolling(app):
    for model in ("network", "perceptron", "svm"):
        app.train(model=model)
        assert app.fits() and app.page.evaluate("document.documentElement.scrollHeight") <= 720


def test_a_phone_works_by_touch(server, visit):
    pair = {"data": "own", "points": [[-1, 0, 0], [1, 0, 1]], "view": [[-2, 2], [-2, 2]]}
    with visit(server.url + link("train", model="svm", **pair), phone=True) as app:
        app.settle()
        box = app.main.locator(".paper").bounding_box()
        touch = app.page.context.new_cdp_session(app.page)
        for kind, up in [("Start", 0.5), ("Move", 0.6), ("Move", 0.75), ("End", None)]:
            at = {"x": box["x"] + 0.75 * box["width"], "y": box["y"]}
            points = [at | {"y": box["y"] + (1 - up) * box["height"]}] if up else []
            touch.send(
                "Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points}
            )
        app.button("Add class 0").tap()
        app.main.locator(".paper").tap()
        expect(app.main.locator(".point")).to_have_count(3)
        points = [[round(x, 1) for x in point] for point in app.settings()["points"]]
        assert points == [[-1, 0, 0], [1, 1, 1], [0, 0, 0]]
        for model in ("Perceptron", "Network", "SVM"):
            app.button(model).tap()
            app.settle()
            assert app.fits()
        for tab in ("Code", "Exercises"):
            app.page.get_by_role("link", name=tab).tap()
            expect(app.editor).to_be_visible()
            assert app.fits()
