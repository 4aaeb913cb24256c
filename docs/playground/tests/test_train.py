"""The three models, and the scripts that reproduce them."""

import re

import pytest
from driver import expect, number

from tinygrad_edu.plot.style import COLOURS

PAIR = {"data": "own", "points": [[-1, 0, 0], [1, 0, 1]], "view": [[-2, 2], [-2, 2]]}


def shown(value):
    """The page shows four significant digits."""
    return pytest.approx(float(value), rel=6e-4)


def loss(app, part):
    return number(app.main.locator(f"#{part} td").first.inner_text())


def figure(app, name):
    return number(app.main.locator(f"dt:has-text('{name}') + dd").inner_text())


def pixel(app, a, b):
    """Where a point lies on the screen, if the view is that of PAIR."""
    box = app.main.locator(".paper").bounding_box()
    return box["x"] + box["width"] * (a + 2) / 4, box["y"] + box["height"] * (2 - b) / 4


def test_the_default_network_separates_the_circles(app):
    app.train()
    app.press("Play")
    expect(app.main.locator("#train td").last).to_have_text("100%")
    app.press("Pause")
    app.settle()
    assert app.main.locator(".neuron").count() == 2 + 6 + 4 + 1
    app.main.get_by_role("img", name="Layer 2, neuron 1").click()
    expect(app.main.locator(".caption")).to_contain_text(re.compile(r"weights (\S+, ){5}\S+$"))
    colours = app.main.locator(".point").evaluate_all(
        "a => a.map(p => p.getAttribute('color'))"
    )
    assert len(colours) == 200 and set(colours) == set(COLOURS[:2])
    app.press("Reset")
    expect(app.counter).to_have_text("step 0 · epoch 0")


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"data": "three blobs", "activation": "relu", "optimizer": "momentum", "seed": "3"},
        {"data": "spirals", "penalty": "L1", "optimizer": "RMSprop", "standardise": True},
        {"data": "xor", "penalty": "L2", "optimizer": "SGD", "lr": "0.5", "batch": "1"},
    ],
)
def test_the_script_gives_the_network_s_losses(app, settings):
    app.train(**settings)
    start = loss(app, "train")
    app.press("Step", 12)  # into the second epoch
    app.settle()
    printed = app.exported()
    assert start != loss(app, "train") == shown(printed["train loss"])
    if settings.get("data") != "xor":
        assert loss(app, "test") == shown(printed["test loss"])


def test_the_script_gives_the_loss_after_play(app):
    # Small steps on the full batch do not amplify rounding, however long Play goes on.
    app.train(data="moons", optimizer="SGD", lr="0.05", batch="150")
    app.press("Play")
    expect(app.counter).to_contain_text(re.compile(r"step [\d,]{3}"))
    app.press("Pause")
    app.settle()
    assert loss(app, "train") == shown(app.exported()["train loss"])


def test_layers_can_be_changed_and_diagnose_reports(app):
    app.train(activation="identity")
    app.press("More hidden layers")
    app.press("Fewer neurons in layer 1")
    expect(app.main.locator(".neuron")).to_have_count(2 + 5 + 4 + 4 + 1)
    expect(app.main.locator(".findings b").first).to_contain_text("activation")


def test_explain_walks_through_the_next_step(app):
    app.train(data="xor", hidden=[2], batch="4")
    app.press("Step", 3)
    app.settle()
    present = loss(app, "train")
    app.press("Explain this step")
    frame = app.page.frame_locator("dialog iframe")
    expect(frame.locator("svg").first).to_contain_text("W1")
    frame.locator("[type=range]").press("End")
    expect(frame.locator("svg").first).to_contain_text(f"{present:.3f}")
    app.page.keyboard.press("Escape")
    expect(app.page.locator("dialog")).to_have_count(0)


def test_the_perceptron_learns_and_one_update_at_a_time(app):
    app.train(model="perceptron", data="and")
    app.press("Step", 2)
    expect(app.counter).to_have_text("update 2 · epoch 1")
    results = app.main.locator(".working b").all_inner_texts()
    assert results == ["+1", "−1", "−1, a mistake", "+2", "(1, 1)", "1", "(1, 1)", "0"]
    app.press("Explain this step")
    working = app.page.frame_locator("dialog iframe").locator("body")
    expect(working).to_contain_text("w = (1, 1), b = 0")
    app.press("Close")
    app.press("Step", 9)
    expect(app.main.get_by_text("learning has ended")).to_be_visible()
    expect(app.button("Step")).to_be_disabled()
    assert app.main.locator(".working b").all_inner_texts()[-2:] == ["(2, 1)", "−3"]


def test_the_script_gives_the_perceptron_s_weights(app):
    app.train(model="perceptron", data="three blobs", noise="0.3", positive="2", rate="0.1")
    app.press("Step", 5)
    app.settle()
    *_, w, b = app.main.locator(".working b").all_inner_texts()
    printed = app.exported()
    on_page = [*map(number, w.strip("()").split(", ")), number(b)]
    assert on_page == [shown(printed[name]) for name in ("w1", "w2", "b")]


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
def test_the_script_gives_the_svm_s_numbers(app, kernel):
    app.train(model="svm", data="moons", n="60", kernel=kernel, C="3", gamma="2")
    printed = app.exported()
    assert figure(app, "margin") == shown(printed["margin"])
    assert figure(app, "bias") == shown(printed["b"])
    assert app.main.locator("circle.ring").count() == int(printed["support vectors"])
    largest = app.main.locator(".support td").nth(1).inner_text().split()[0]
    assert number(largest) == shown(printed["largest alpha"])


def test_the_svm_follows_a_point_while_it_is_dragged(app):
    app.train(model="svm", kernel="linear", **PAIR)
    app.press("Move")
    assert figure(app, "margin") == 2
    app.page.mouse.move(*pixel(app, 1, 0))
    app.page.mouse.down()
    app.page.mouse.move(*pixel(app, 0, 0), steps=5)
    app.settle()
    assert figure(app, "margin") == pytest.approx(1, abs=0.02)
    app.page.mouse.up()
    app.press("Explain this step")
    expect(app.page.frame_locator("dialog iframe").locator("body")).to_contain_text("Gram")
    app.press("Close")


def test_points_are_clicked_in_and_removed(app):
    app.train(model="svm", kernel="linear", **PAIR)
    app.press("Clear")
    expect(app.alert).to_contain_text("two classes")
    for k, a in [(0, -1.5), (1, 1.5), (1, 0.5)]:
        app.press(f"Add class {k}")
        app.page.mouse.click(*pixel(app, a, 1))
    app.settle()
    assert figure(app, "margin") == pytest.approx(2, abs=0.03)
    app.press("Remove")
    app.page.mouse.click(*pixel(app, 0.5, 1))
    app.settle()
    assert figure(app, "margin") == pytest.approx(3, abs=0.03)


def test_points_are_added_and_moved_by_keyboard(app):
    app.train(model="svm", kernel="linear", **PAIR)
    plane = app.main.get_by_role("application")
    app.button("Move").press("Enter")
    for key in ["ArrowRight", "Enter", *["ArrowRight"] * 5, "Enter"]:
        plane.press(key)
    app.button("Add class 0").press("Enter")
    for key in [*["ArrowUp"] * 10, "Enter"]:
        plane.press(key)
    assert app.settings()["points"] == [[-1, 0, 0], [1.5, 0, 1], [1.5, 1, 0]]


@pytest.mark.parametrize(
    ("label", "bad", "good", "words"),
    [
        ("Learning rate", "fast", "0.1", "learning rate must be a number"),
        ("Learning rate", "-1", "0.1", "learning rate must be a number"),
        ("Batch size", "2.5", "8", "batch size must be a whole number"),
        ("Points", "1000000", "50", "from 4 to 5,000"),
    ],
)
def test_a_bad_setting_gets_a_sentence(app, label, bad, good, words):
    app.train()
    app.enter(label, bad)
    expect(app.alert).to_contain_text(words)
    expect(app.button("Play")).to_be_disabled()
    app.enter(label, good)
    app.press("Step")
    expect(app.counter).to_contain_text("step 1 ")
    expect(app.alert).to_have_count(0)


def test_a_diverging_run_stops_with_a_sentence(app):
    app.train(activation="identity", optimizer="SGD", lr="1000")
    app.press("Play")
    expect(app.alert).to_contain_text("diverged")
    app.enter("Learning rate", "0.01")
    app.press("Step")
    expect(app.counter).to_contain_text("step 1 ")


def test_the_script_opens_in_the_code_tab(app):
    app.train(data="moons")
    app.press("Step", 2)
    app.settle()
    on_page = loss(app, "train")
    app.press("As Python")
    app.press("Open in Code")
    assert on_page == shown(re.search(r"train loss (\S+)", app.run())[1])
