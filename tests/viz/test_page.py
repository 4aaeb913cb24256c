"""The walk-through page, in a real browser."""

import shutil

import numpy as np
import pytest

import tinygrad_edu as te
from tinygrad_edu import Tensor, datasets, nn

playwright = pytest.importorskip("playwright.sync_api", reason="needs playwright")
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on the PATH")

OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM, args=OFFLINE)


@pytest.fixture
def visit(browser):
    """Open a file. The test fails on a script error, or a request for anything else."""
    page, problems = browser.new_page(offline=True), []

    def open_file(path):
        page.on("pageerror", problems.append)
        page.on("request", lambda r: r.url == path.as_uri() or problems.append(r.url))
        page.goto(path.as_uri())
        return page

    yield open_file
    page.close()
    assert not problems


@pytest.fixture
def walk_through(visit, tmp_path):
    def explain(loss, **options):
        te.explain(loss, tmp_path / "walk.html", **options)
        return visit(tmp_path / "walk.html")

    return explain


def T(value, name=None):
    return Tensor(value, True, name)


def square():
    u = (T(2.0, "a") * T(-3.0, "b")).named("u")
    return (u + T(10.0, "c")) ** 2


def boxes(page):
    """The words in each box, by its tensor's name."""
    found = page.eval_on_selector_all(
        ".node",
        "all => all.map(box => [...box.querySelectorAll('text')].map(t => t.textContent))",
    )
    words = [[text.replace("\xa0", " ").strip() for text in box[:-1]] for box in found]
    return {box[0].split(" = ")[0]: box for box in words}


def numbers(words):
    return [float(word.replace("−", "-")) for word in words]


def press(page, key, times=1):
    for _ in range(times):
        page.keyboard.press(key)


def test_forward_then_backward(walk_through):
    page = walk_through(square())
    assert boxes(page)["a"] == ["a", "value", "2", "da", "?"]
    assert boxes(page)["u"] == ["u = a * b", "value", "?", "du", "?"]
    press(page, "ArrowRight")
    assert page.inner_text("h1") == "L = (a * b + c)²: forward pass, step 1 of 3"
    assert boxes(page)["u"][2] == "−6"
    press(page, "ArrowRight", 5)
    assert page.inner_text("#title") == "backward pass, step 2 of 5"
    assert boxes(page)["u"][-1] == "0 → 8"
    assert page.locator("#panel td").all_inner_texts() == ["8", "1", "8"]
    assert [page.locator(f".node.{s}").count() for s in ("current", "waiting")] == [1, 3]
    assert page.get_by_text("8 × 1 = 8").locator("visible=true").count() == 1


def test_it_steps_both_ways_through_the_same_scenes(walk_through):
    page = walk_through(square())

    def scene():
        styles = page.eval_on_selector_all(
            ".node, .edge", "all => all.map(e => [...e.classList].sort())"
        )
        places = page.eval_on_selector_all(
            ".outline", "all => all.map(e => e.getBoundingClientRect().toJSON())"
        )
        return page.inner_text("#title"), page.inner_text("#panel"), boxes(page), styles, places

    scenes = [scene()]
    for _ in range(10):
        page.click("#next")
        scenes.append(scene())
    assert len({title for title, *_ in scenes}) == 11
    assert all(places == scenes[0][-1] for *_, places in scenes)  # nothing moves
    press(page, "ArrowRight")
    assert scene() == scenes[-1]
    for i, expected in enumerate(reversed(scenes[:-1])):
        page.click("#back") if i % 2 else press(page, "ArrowLeft")
        assert scene() == expected
    press(page, "ArrowLeft")
    assert scene() == scenes[0]
    page.fill("#slider", "7")
    assert scene() == scenes[7]
    press(page, "ArrowRight")  # the slider has the focus now
    assert scene() == scenes[8]


def test_the_last_step_shows_what_backward_gives(walk_through):
    model, (X, t) = nn.MLP([2, 3, 1], "tanh", "sigmoid", seed=0), datasets.xor()
    loss = nn.squared_error(model(X), t) + 0.1 * (model[0].weight ** 2).sum()
    page = walk_through(loss, digits=8)
    press(page, "End")
    loss.backward()
    for p in model.parameters():
        assert numbers(boxes(page)[p.name][-p.size :]) == pytest.approx(p.grad.ravel(), 1e-7)
    everything = np.concatenate([p.grad.ravel() for p in model.parameters()])
    assert numbers(page.locator("#panel td").all_inner_texts()) == pytest.approx(
        everything, 1e-7
    )
    assert not page.locator(".waiting").count()


def test_a_folded_layer_is_finished_only_with_its_last_gradient(walk_through):
    page = walk_through(nn.MLP([2, 2, 2], "tanh", seed=0)(np.eye(2)).sum(), depth=1)
    finished = []
    for _ in range(int(page.get_attribute("#slider", "max"))):
        press(page, "ArrowRight")
        assert not page.locator(".node.finished", has_text="?").count()
        finished.append(page.locator(".node.finished").count())
    assert finished == sorted(finished)
    assert finished[-1] == 3


def test_the_running_sum_where_paths_meet(walk_through):
    x = T(3.0, "x")
    page = walk_through(x * x)
    press(page, "ArrowRight", 4)
    assert boxes(page)["x"][-1] == "3 → 6"
    assert page.locator("#panel td").all_inner_texts() == ["1", "3", "3", "3", "3", "6"]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "build",
    [
        lambda: nn.MLP([4] * 50 + [1], "tanh", seed=0)(np.ones((16, 4))).sum(),
        lambda: sum([T(1.0)] * 5000),
        lambda: np.log(T(np.arange(-5.0, 45))).sum(),
        lambda: nn.Sequential(nn.Linear(2, 2), nn.BatchNorm(2), nn.Dropout())(np.eye(2)).sum(),
        lambda: T(1.0),
    ],
)
def test_every_scene_of_an_unusual_graph(build, walk_through):
    page = walk_through(build())
    press(page, "ArrowRight", int(page.get_attribute("#slider", "max")))
    assert page.inner_text("#title") == "the backward pass is finished"
    assert not any("?" in box for box in boxes(page).values())


@pytest.mark.parametrize("name", ["</script><i>\"'&amp;", "<!--<script>", "δ\\N $title ${x}"])
def test_names_stay_text(name, walk_through):
    page = walk_through(T(3.0, name) * 2)
    assert name in boxes(page)
    press(page, "ArrowRight", 3)
    assert page.inner_text("h1").startswith(f"L = {name} * 2")
    assert f"d{name} = dL * 2" in page.inner_text("#panel")
    assert not page.locator("i").count()


def test_two_in_one_notebook_do_not_interfere(visit, tmp_path):
    outputs = te.explain(square())._repr_html_() * 2
    (tmp_path / "notebook.html").write_text(f'<meta charset="utf-8">{outputs}', "utf-8")
    page = visit(tmp_path / "notebook.html")
    first, second = page.main_frame.child_frames
    first.click("#next")
    second.click("#next")
    press(page, "ArrowRight", 2)
    assert first.inner_text("#title") == "forward pass, step 1 of 3"
    assert second.inner_text("#title") == "forward pass, step 3 of 3"
    assert (boxes(first)["L"][2], boxes(second)["L"][2]) == ("?", "16")
