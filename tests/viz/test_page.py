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

    def open_file(path, address=""):
        page.on("pageerror", problems.append)
        page.on("request", lambda r: r.url.startswith(path.as_uri()) or problems.append(r.url))
        page.goto(path.as_uri() + address)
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
    words = [[text.replace("\xa0", " ").strip() for text in box] for box in found]
    return {box[0].split(" = ")[0]: list(filter(None, box)) for box in words}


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
    assert boxes(page)["u"][-1] == "8"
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
    assert sorted(numbers(page.locator("#panel td").all_inner_texts())) == pytest.approx(
        sorted(everything), 1e-7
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
    assert boxes(page)["x"][-1] == "6"
    assert page.locator("#panel td").all_inner_texts() == ["1", "3", "3", "3", "3", "6"]
    assert page.eval_on_selector("#panel", "e => e.scrollHeight <= e.clientHeight")


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "build",
    [
        lambda: nn.MLP([4] * 30 + [1], "tanh", seed=0)(np.ones((16, 4))).sum(),
        lambda: sum([T(1.0)] * 5000),
        lambda: np.log(T(np.arange(-5.0, 45))).sum(),
        lambda: nn.Sequential(nn.Linear(2, 2), nn.BatchNorm(2), nn.Dropout())(np.eye(2)).sum(),
        lambda: T(1.0),
    ],
)
def test_every_scene_of_an_unusual_graph(build, walk_through):
    page = walk_through(build())
    page.evaluate("scenes.forEach((_, i) => i % Math.ceil(scenes.length / 8) || show(i))")
    press(page, "End")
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


def recurrent(steps):
    Wx, Wh, h = T(np.eye(2) / 2, "Wx"), T(np.eye(2) / 3, "Wh"), np.zeros((1, 2))
    for i in range(steps):
        h = np.tanh(np.array([[i, 1.0]]) @ Wx + h @ Wh)
    return (h**2).mean()


def transformer_block():
    x = nn.Embedding(9, 8, seed=0)(np.arange(12).reshape(2, 6) % 9)
    x = x + nn.SelfAttention(8, 2, causal=True, seed=0)(nn.LayerNorm(8)(x))
    return nn.cross_entropy(x, np.ones((2, 6), int))


def convnet():
    layers = nn.Conv2d(1, 2, 3, activation="relu", seed=0), nn.MaxPool2d(2), nn.Flatten()
    images = np.random.default_rng(0).random((3, 1, 6, 6))
    return nn.cross_entropy(nn.Sequential(*layers, nn.Linear(8, 3, seed=0))(images), [0, 1, 2])


X, TARGETS = datasets.xor()
MODELS = {
    "formula": square,
    "2-3-1": lambda: nn.mse(nn.MLP([2, 3, 1], "tanh", "sigmoid", seed=0)(X), TARGETS),
    "2-8-1": lambda: 1e-4 * nn.mse(nn.MLP([2, 8, 1], "tanh", seed=0)(X), TARGETS),
    "convnet": convnet,
    "loop": lambda: recurrent(4),
    "transformer": transformer_block,
}

# Goes through all scenes, and lists what a reader could not see.
FAULTS = """() => scenes.flatMap((scene, i) => {
  if (scenes.length > 60 && i % 4) return [];
  show(i);
  const all = (selector) => [...document.querySelectorAll(selector)];
  const [pane, panel] = ["picture", "panel"].map((id) => byId(id).getBoundingClientRect());
  const across = (a, b) => a.left >= b.left - 1 && a.right <= b.right + 1;
  const inside = (a, b) => across(a, b) && a.top >= b.top - 1 && a.bottom <= b.bottom + 1;
  const size = (e) => parseFloat(getComputedStyle(e).fontSize) * (e.getScreenCTM?.().a ?? 1);
  const isText = (node) => node.nodeType === 3 && node.data.trim();
  const hasText = (e) => e.tagName !== "title" && [...e.childNodes].some(isText);
  const arrows = scene[0].startsWith("backward") ? all(".edge.current") : [];
  const ends = arrows.flatMap((arrow) => picture.parts[arrow.id].ends).map(byId);
  const box = (e) => e.getBoundingClientRect();
  const list = (fault, found) => found.map((e) => fault + " " + e.textContent);
  return [
    ...list("small", all("body :not(script)").filter((e) => hasText(e) && size(e) < 13.99)),
    ...list("clipped", all("#panel td").filter((e) => !across(box(e), panel))),
    ...list("hidden", [...ends, ...all(".node.current")].filter((e) => !inside(box(e), pane))),
    ...(/backward-[1-9]/.test(scene[0]) && arrows.length !== 1 ? ["no single arrow"] : []),
    ...(document.documentElement.scrollWidth > innerWidth ? ["page too wide"] : []),
  ].slice(0, 1).map((fault) => scene[0] + ": " + fault.replace(/\\s+/g, " ").slice(0, 70));
})"""


@pytest.mark.parametrize("model", MODELS)
def test_large_type_and_nothing_clipped_on_a_projector_and_a_phone(model, walk_through):
    page = walk_through(MODELS[model]())
    for width, height in ((1280, 720), (390, 844)):
        page.set_viewport_size({"width": width, "height": height})
        assert page.evaluate(FAULTS) == []
    picture, panel = (page.locator(part).bounding_box() for part in ("#picture", "#panel"))
    assert panel["y"] >= picture["y"] + picture["height"]


def test_next_goes_through_every_step_of_a_long_loop(walk_through):
    loss = recurrent(20)
    page = walk_through(loss)
    assert "left out" in page.inner_text("#picture")
    addresses = page.evaluate("scenes.map((scene) => scene[0])")
    steps = range(len(te.explain(loss).steps) + 1)
    assert [a for a in addresses if "backward" in a] == [f"backward-{n}" for n in steps]
    page.fill("#slider", str(addresses.index("backward-30")))
    page.click("#next")
    assert page.inner_text("#title").startswith("backward pass, step 31 of")
    assert page.locator(".edge.current").count() == 1
    assert "left out" not in page.inner_text("#picture")


def test_steps_that_are_left_out_of_a_huge_graph_are_announced():
    assert "The steps before this one are left out" in te.explain(sum([T(1.0)] * 900)).html()


def test_a_folded_part_opens_on_a_click_and_folds_again(walk_through):
    page = walk_through(MODELS["2-3-1"](), depth=1)
    page.click("#whole")
    page.locator(".node", has_text="Layer 2").click()
    assert "W2" in boxes(page)
    assert "z2 = a1 @ W2 + b2" in page.inner_text("#panel")
    page.click("#fold")
    assert "Layer 2 · sigmoid" in boxes(page)
    assert page.locator(".node.current", has_text="Layer 2").count() == 1


def test_a_click_on_a_box_goes_to_its_step(walk_through):
    page = walk_through(square())
    page.locator(".node", has_text="u = a * b").click()
    assert page.inner_text("#title") == "forward pass, step 1 of 3"
    press(page, "End")
    page.locator(".node", has_text="u = a * b").click()
    assert page.inner_text("#title") == "backward pass, step 2 of 5"


def test_a_step_has_an_address(visit, tmp_path):
    te.explain(square(), tmp_path / "walk.html")
    page = visit(tmp_path / "walk.html", "#backward-3")
    assert page.inner_text("#title") == "backward pass, step 3 of 5"
    page.click("#next")
    assert page.evaluate("location.hash") == "#backward-4"
    page.evaluate("location.hash = '#forward-2'")
    playwright.expect(page.locator("#title")).to_have_text("forward pass, step 2 of 3")


def test_zoom_and_pan(walk_through):
    page = walk_through(square())
    box = page.locator(".outline").first
    before = box.bounding_box()
    page.click("#larger")
    zoomed = box.bounding_box()
    assert zoomed["width"] == pytest.approx(1.25 * before["width"], 0.02)
    page.mouse.move(600, 300)
    page.mouse.down()
    page.mouse.move(680, 260)
    page.mouse.up()
    assert box.bounding_box()["x"] == pytest.approx(zoomed["x"] + 80, abs=1)
    assert page.inner_text("#title") == "the inputs"


def test_it_says_that_it_rounds_and_shows_enough_digits(walk_through):
    page = walk_through(np.tanh(T(4.44, "z")))
    press(page, "ArrowRight", 3)
    a, upstream, local, result = numbers(page.locator("#panel td").all_inner_texts())
    assert upstream * (1 - a**2) == pytest.approx(result, 0.01)
    assert upstream * local == pytest.approx(result, 0.01)
    assert "rounded" in page.inner_text("footer")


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
