"""What a picture shows, read from the rendered SVG: Graphviz drops a bad label in silence."""

import os
import shutil
import sys
from xml.etree import ElementTree

import graphviz
import numpy as np
import pytest

import tinygrad_edu as te
from tinygrad_edu import Tensor, datasets, nn, optim
from tinygrad_edu.viz import use_layout
from tinygrad_edu.viz.draw.folding import MAX_BOXES
from tinygrad_edu.viz.text import number

SVG = "{http://www.w3.org/2000/svg}"


def texts(element):
    found = ("".join(text.itertext()) for text in element.iter(f"{SVG}text"))
    return [words for text in found if (words := text.replace("\xa0", " ").strip())]


class Seen:
    """The words in a rendered picture."""

    def __init__(self, tensor, **options):
        svg = ElementTree.fromstring(te.draw(tensor, **options).pipe("svg"))
        groups = list(svg.iter(f"{SVG}g"))
        boxes, edges, frames = (
            [texts(group) for group in groups if group.get("class") == kind]
            for kind in ("node", "edge", "cluster")
        )
        self.boxes = {box[0].split(" = ")[0]: box for box in boxes}
        self.count, self.arrows = len(boxes), len(edges)
        self.rules = sorted(rule for edge in edges for rule in edge)
        self.frames = sorted(frame[0] for frame in frames)
        self.all = "\n".join(texts(svg))


def T(value, name=None):
    return Tensor(value, True, name)


def backward(loss):
    loss.backward()
    return loss


def xor_network():
    weights = [[[1.2, -0.8, 0.5], [0.9, 1.1, -1.4]], [[1.5], [-0.7], [0.9]]]
    model = nn.MLP.from_weights(weights, [[-0.3, 0.4, 0.2], [0.6]], "tanh", "sigmoid")
    X, t = datasets.xor()
    return model, nn.squared_error(model(X), t)


def deep_network(layers):
    rng = np.random.default_rng(0)
    model = nn.MLP([4] * layers + [1], "tanh", seed=0)
    return model, lambda: nn.mse(model(rng.normal(size=(16, 4))), rng.normal(size=16))


def test_the_xor_network_takes_eleven_boxes():
    seen = Seen(backward(xor_network()[1]))
    assert set(seen.boxes) == {"x", "W1", "b1", "z1", "a1", "W2", "b2", "z2", "a2", "t", "L"}
    assert seen.frames == ["Layer 1 · tanh", "Layer 2 · sigmoid"]
    assert seen.boxes["z1"][:4] == ["z1 = x @ W1 + b1", "(4, 3)", "value", "gradient dz1"]
    assert seen.boxes["W2"][4:] == ["1.50", "−0.700", "0.900", "0.00664", "0.00632", "0.00985"]
    assert seen.rules == [
        "dW1 = x.T @ dz1",
        "dW2 = a1.T @ dz2",
        "da1 = dz2 @ W2.T",
        "da2 = dL / 4 * (a2 − t)",
        "db1 = dz1.sum(0)",
        "db2 = dz2.sum(0)",
        "dz1 = da1 * (1 − a1²)",
        "dz2 = da2 * a2 * (1 − a2)",
    ]


def test_each_kind_of_tensor_has_its_own_colour():
    svg = ElementTree.fromstring(te.draw(xor_network()[1]).pipe("svg"))
    fills = {
        texts(g)[0].split(" = ")[0]: [p.get("fill") for p in g.iter(f"{SVG}polygon")][1]
        for g in svg.iter(f"{SVG}g")
        if g.get("class") == "node"
    }
    assert len({fills[name] for name in ("x", "W1", "z1", "L")}) == 4
    assert (fills["x"], fills["W1"], fills["z1"]) == (fills["t"], fills["b2"], fills["a2"])


def test_a_shared_input_has_an_edge_for_each_use():
    x = T(3.0, "x")
    seen = Seen(backward(x * x + 2))
    assert seen.rules == ["du₁ = dL", "dx += du₁ * x", "dx += du₁ * x"]
    assert seen.boxes["x"] == ["x", "value", "3", "dx", "6"]
    assert "L = x * x + 2" in seen.all


def test_a_convolutional_network():
    layers = (
        nn.Conv2d(1, 2, 3, activation="relu"),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(8, 3),
    )
    images = np.random.default_rng(0).random((5, 1, 6, 6))
    seen = Seen(backward(nn.cross_entropy(nn.Sequential(*layers)(images), [0, 1, 2, 0, 1])))
    assert seen.frames == ["Flatten", "Layer 1 · relu", "Layer 2"]
    assert seen.boxes["z1"][0] == "z1 = conv2d(x, W1, stride=1, padding=0) + b1"
    assert "max_pool2d(a1, size=2, stride=2, padding=0)" in seen.boxes["MaxPool2d"][1]
    assert "dW1 = conv2d_filters(x, dz1, stride=1, padding=0)" in seen.rules
    assert not any("rule of" in rule for rule in seen.rules)


# Names


def test_names_come_from_a_scripts_variables():
    model = nn.MLP([2, 1], seed=0)
    X, labels = np.eye(2), np.array([3.0, 4.0])
    gain, own = T(2.0), T(1.0, "chosen")
    prediction = model(X)
    _ = error = nn.mse(prediction * gain + own, labels)
    error.backward()
    for p in [*model.parameters(), gain]:  # `p` must not become a name
        p.data -= p.grad
    variables = {"_": _, **locals()}
    expected = {"W1", "b1", "x", "prediction", "gain", "chosen", "labels", "error", "u₁", "u₂"}
    assert set(Seen(error, names=variables).boxes) == expected


def test_no_two_tensors_or_gradients_share_a_name():
    seen = Seen(T(1.0, "x") * T(2.0, "x") * T(3.0, "x_2") * T(4.0, "dx") * T(5.0, "u") * T(6.0))
    assert len(seen.boxes) == seen.count == 11
    assert {"x", "x_2", "x_3", "dx", "u"} <= set(seen.boxes)
    assert seen.boxes["x"][-1] == "δx"


def test_an_invented_name_cannot_be_a_variable():
    w, x, b = T(2.0), T(3.0), T(1.0)
    loss = backward((w * x + b) ** 2)
    seen = Seen(loss)
    assert [name for name in seen.boxes if name.isidentifier()] == ["L"]
    assert seen.boxes["param₃"][-1] == "14" == number(b.grad)
    assert "names=locals()" in seen.all
    assert "db = 14" in str(te.explain(loss, names=locals()))
    assert set(Seen(T(1.0, "u1") * 2 * 3).boxes) == {"u1", "v₁", "L"}


def test_an_invented_name_is_the_same_in_the_picture_and_the_walk():
    loss = backward(np.tanh(np.tanh(T(1.0, "x") * 2 + 1) * 3 + 1).exp())
    assert Seen(loss).boxes["u₆"][0] == "u₆ = tanh(u₃ * 3 + 1)"
    assert "u₆ = tanh(u₅)" in str(te.explain(loss))


def test_the_result_does_not_take_the_name_of_another_variable():
    L = np.eye(2)
    assert set(Seen(T(1.0, "w") * 2, names={"L": L}).boxes) == {"w", "u₁"}


def test_an_array_used_twice_is_one_box():
    X, w = np.array([[1.0, 2.0], [3.0, 4.0]]), T([1.0, 1.0], "w")
    assert set(Seen(X @ (X @ w)).boxes) == {"data₁", "w", "u₁", "out"}


AWKWARD = [
    *(
        'w"1\\',
        "<a> <b>",
        "a & b",
        "&lt;",
        "&amp;amp;",
        "&#65;",
        "it's",
        "δ₁",
        "权重",
        "{0}",
        "{",
    ),
    *("\\N \\G \\E \\T \\H \\L", "\\n\\l", "\\\\", "]]>", "<!-- c -->", "</font>", "a-b ** 2"),
    *("$x", "%s", "_0", "node", "a:b", "a -> b", "x" * 2000),
]


@pytest.mark.parametrize("name", AWKWARD, ids=lambda name: name[:12])
def test_a_name_is_shown_letter_for_letter(name, capfd):
    seen = Seen(backward(2 * T(1.0, name)))
    assert seen.boxes[name][:3] == [name, "value", "1"]
    assert seen.boxes["L"][0] == f"L = 2 * {name}"
    assert seen.rules == [f"d{name} = dL * 2"]
    assert f"L = 2 * {name}" in seen.all.splitlines()[0]
    assert name in Seen(T([1.0, 2.0]).sum(), title=name).all
    assert "Error" not in capfd.readouterr().err


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("a\nb", "a\nb"),
        ("\n\na", "a"),
        ("a\0\x1b\t", "a\\x00\\x1b\\t"),
        ("\ud800", "\\ud800"),
        (7, "7"),
    ],
)
def test_names_that_cannot_stand_on_one_line(name, shown):
    assert f"\n{shown}\nvalue\n1\n" in Seen(2 * T(1.0, name)).all


def test_a_modules_name_is_text():
    class Strange(nn.Module):
        def forward(self, x):
            return np.sin(x)

    Strange.__name__ = '<b>"\\N&'
    assert Seen(Strange()(T(1.0))).frames == ['<b>"\\N&']
    assert '<b>"\\N&' in Seen(Strange()(T(1.0)), depth=0).boxes


# Values and gradients


def test_it_shows_the_values_from_before_the_step():
    model, loss = xor_network()
    before = Seen(backward(loss)).boxes
    optimizer = optim.SGD(model.parameters(), lr=10)
    optimizer.step()
    assert Seen(loss).boxes == before
    optimizer.zero_grad()
    assert Seen(loss).boxes == before


def test_gradients_are_empty_before_backward():
    x = T(3.0, "x")
    (5 * x).backward()  # another graph's pass is not this one's
    seen = Seen(x**2)
    assert seen.boxes["x"] == ["x", "value", "3", "dx"]
    assert "empty until backward()" in seen.all


def test_a_gradient_that_has_added_up_says_so():
    x = T(3.0, "x")
    loss = backward(backward(x**2))
    assert Seen(loss).boxes["x"][4:] == [
        "6",
        "this pass only; x.grad = 12",
        "has added up over 2 passes",
    ]
    assert x.grad == 12


def test_a_later_pass_through_the_same_tensors_does_not_leak_in():
    x = T(3.0, "x")
    shared = (2 * x).named("s")
    first = backward(shared**2)
    x.zero_grad()
    (7 * shared).backward()
    seen = Seen(first)
    assert seen.boxes["s"][-1] == "12"
    assert seen.boxes["x"][4:] == ["24", "this graph only;", "x.grad = 14 differs"]


def test_the_key_does_not_claim_the_wrong_derivative():
    inner = (2 * T(3.0, "x")).named("s")
    (inner**2).backward()
    assert "dx means ∂loss/∂x" in Seen(inner).all


def test_a_handout_has_no_gradients():
    loss = backward(T([1.0, 2.0], "w") @ np.array([37.0, 41.0]) * 3)
    assert "111" in Seen(loss).all
    seen = Seen(loss, blank=True)
    assert seen.boxes["w"] == ["w", "(2,)", "value", "gradient dw", "1", "2"]
    assert "111" not in te.draw(loss, blank=True).source.replace("#111111", "")
    assert seen.rules
    assert not Seen(loss, blank=True, rules=False).rules


def test_digits():
    assert Seen(T(np.pi, "x") * 2, digits=7).boxes["x"][2] == "3.141593"


@pytest.mark.parametrize(
    ("x", "text"),
    [
        *(
            (0.0, "0"),
            (-0.0, "0"),
            (1e-9, "1e-9"),
            (1.234e-300, "1.23e-300"),
            (5e-324, "4.94e-324"),
        ),
        *((0.9999, "1.00"), (100, "100"), (123.4, "123"), (12345.6, "12346"), (1e7, "1e7")),
        *((-np.inf, "-inf"), (np.nan, "NaN"), (0.1 + 0.2, "0.3")),
    ],
)
def test_numbers(x, text):
    assert number(x) == text


def test_a_tiny_gradient_is_not_zero():
    assert (
        Seen(backward(T([1.0, 1.0], "w") @ np.array([1e-9, 5.0]))).boxes["w"][-2] == "1.00e−9"
    )
    assert "1e−9" in Seen(backward(T(np.ones(100), "w").sum() * 1e-9)).boxes["w"]


def test_a_large_tensor_is_a_summary():
    values = np.arange(100.0).reshape(10, 10)
    box = Seen(T(values, "w").sum()).boxes["w"]
    assert box[2:11] == ["mean", "std", "min", "max", "value", "49.5", "28.9", "0", "99"]
    assert "2.89e301" in Seen(T(values * 1e300, "w").max()).boxes["w"]


@pytest.mark.filterwarnings("error")
def test_infinities_that_cancel_in_a_rule_give_no_warning():
    with np.errstate(all="ignore"):
        total = (T([[1.0]], "w") * np.array([[np.inf, -np.inf]])).sum()
    assert "dw = " in Seen(total).all


@pytest.mark.parametrize("shape", [(0,), (0, 3), (1,), (1, 1, 2, 2), (2, 2, 2), (8,), (3, 50)])
@pytest.mark.parametrize("dtype", [np.float16, np.float32, int, bool])
def test_any_shape_and_dtype(shape, dtype):
    loss = backward((T(np.ones(shape, dtype), "w") * np.ones(shape, dtype)).sum())
    assert Seen(loss).boxes["w"][1] == str(shape)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("function", "banner"),
    [
        (lambda w: np.log(w).named("bad") * 2, "first NaN: in bad"),
        (lambda w: (1 / w).named("bad") - 1, "first infinity: in bad"),
        (lambda w: np.sqrt((w + 1).named("s")), "first infinity: in the gradient ds"),
        (lambda w: w * np.array([1, np.nan]), "first NaN: in data₁"),
        (
            lambda w: np.where(w > 0, np.log(w).named("bad"), 0),
            "first NaN: in bad, but discarded later",
        ),
    ],
)
def test_the_first_nan_stands_out(function, banner):
    seen = Seen(backward(function(T([0.0, -1.0], "w")).sum()))
    assert [name for name in seen.boxes if name.startswith("first")] == [banner]


@pytest.mark.parametrize(
    "masked",
    [
        lambda s: s + np.triu(np.full((3, 3), -np.inf), 1),
        lambda s: np.where(np.tri(3, dtype=bool), s, -np.inf),
        lambda s: (s + Tensor(np.triu(np.full((3, 3), -np.inf), 1))) / 2,
    ],
)
def test_a_causal_mask_is_no_first_infinity(masked):
    scores = masked(T(np.eye(3)))
    for result in (scores, backward((te.softmax(scores) ** 2).sum())):
        assert "first" not in Seen(result).all


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_the_gradient_from_an_overflow_is_the_nan_that_backward_gives():
    x = T(1000.0, "x")
    loss = backward(np.log(1 + np.exp(x)))
    assert np.isnan(x.grad)
    assert Seen(loss).boxes["x"][-1] == "NaN"
    assert np.isnan(te.explain(loss).gradients["x"])


# Real models


def recurrent(steps):
    Wx, Wh, b = T(np.eye(2), "Wx"), T(np.eye(2), "Wh"), T([0.1, 0.2], "b")
    h = Tensor([[0.0, 0.0]], name="h0")
    for i in range(1, steps + 1):
        h = np.tanh(Tensor([[i, 1.0]], name=f"x{i}") @ Wx + h @ Wh + b).named(f"h{i}")
    return backward((h**2).mean())


def test_a_recurrent_step_is_one_box_with_its_weights_beside_it():
    seen = Seen(recurrent(3))
    assert seen.count == 13  # three of them are the weights, and two their repeats
    assert seen.boxes["h2"][0] == "h2 = tanh(x2 @ Wx + h1 @ Wh + b)"
    assert "dh1 = (dh2 * (1 − h2²)) @ Wh.T" in seen.rules
    for i in (1, 2, 3):
        assert f"dWh += h{i - 1}.T @ (dh{i} * (1 − h{i}²))" in seen.all
    assert "Wh.T" not in Seen(recurrent(3), rules=False).all


def test_a_long_loop_keeps_its_weights_in_view():
    seen = Seen(recurrent(40))
    assert {"Wx", "Wh", "b", "h1", "h40"} < set(seen.boxes)
    assert sum("left out" in name for name in seen.boxes) == 1


def test_makemore_fits_on_a_page():
    rng = np.random.default_rng(0)
    C, W1, b1, W2 = (T(rng.normal(size=s) / 4) for s in [(27, 10), (30, 64), 64, (64, 27)])
    X, Y = rng.integers(27, size=(32, 3)), rng.integers(27, size=32)
    emb = C[X]
    counts = np.exp(np.tanh(emb.reshape(32, -1) @ W1 + b1) @ W2)
    prob = counts / counts.sum(1, keepdims=True)
    loss = backward(-np.log(prob[np.arange(32), Y]).mean())
    names = locals()
    rules = Seen(loss, names=names).rules
    assert "dC[X] += demb  (repeats add up)" in rules
    assert any(rule.startswith("dprob[arange(32), Y] += ") for rule in rules)
    svg = ElementTree.fromstring(te.draw(loss, names=names).pipe("svg"))
    assert int(svg.get("height").removesuffix("pt")) < 1200


@pytest.mark.parametrize(
    ("layer", "shape"),
    [
        (nn.Embedding(5, 4), (2, 6)),
        (nn.LayerNorm(4), (2, 4)),
        (nn.AvgPool2d(2), (1, 1, 4, 4)),
        (nn.RNN(4, 4), (2, 3, 4)),
        (nn.GRU(4, 4), (2, 3, 4)),
        (nn.LSTM(4, 4), (2, 3, 4)),
        (nn.SelfAttention(4, 2, causal=True), (2, 3, 4)),
    ],
    ids=lambda x: type(x).__name__,
)
def test_a_layer_is_one_box_with_all_its_parameters(layer, shape):
    out = layer(np.ones(shape, int) if isinstance(layer, nn.Embedding) else T(np.ones(shape)))
    loss = backward(
        sum(x.sum() for x in (out[0], out[1][0])) if type(out) is tuple else out.sum()
    )
    seen = Seen(loss)
    assert seen.count == 3
    assert {p.name for p in layer.parameters()} <= set(seen.boxes[type(layer).__name__])
    assert "first" not in seen.all
    assert Seen(loss, depth=9, max_boxes=200).count > 3


def test_folding_says_which_weights_and_terms_it_hides():
    model, error = deep_network(30)
    assert "parameters not shown: W5, b5, W6" in Seen(error(), depth=0).all
    seen = Seen(error().named("error") + 0.1 * sum((layer.weight**2).sum() for layer in model))
    assert "error" in seen.boxes
    assert "terms of the loss not shown" in seen.all
    assert "parameters not shown" in seen.all


def test_an_early_term_of_the_loss_stays_in_view():
    model, x = deep_network(50)[0], np.ones((2, 4))
    for i, layer in enumerate(model):
        x = layer(x)
        if i == 20:
            extra = (x**2).mean().named("extra")
    assert "extra" in Seen(x.sum() + extra).boxes


# Big graphs


def test_depth_folds_modules():
    loss = backward(xor_network()[1])
    assert set(Seen(loss, depth=0).boxes) == {"x", "MLP", "t", "L"}
    layers = Seen(loss, depth=1)
    assert set(layers.boxes) == {"x", "Layer 1 · tanh", "Layer 2 · sigmoid", "t", "L"}
    assert "da1 = dz2 @ W2.T" in layers.rules
    assert "too many" not in layers.all
    assert Seen(loss, depth=2).count == Seen(loss, depth=9).count == 11


def test_a_deep_network_folds_by_itself_and_says_so():
    folded = Seen(backward(deep_network(15)[1]()))
    assert folded.count == 18
    assert "modules are folded." in folded.all
    loss = backward(deep_network(50)[1]())
    seen = Seen(loss)
    assert {"Layer 1 · tanh", "45 layers left out: Layer 4 to Layer 48", "Layer 50"} < set(
        seen.boxes
    )
    assert f"max_boxes={MAX_BOXES}" in seen.all
    assert Seen(loss, depth=1, max_boxes=200).count == 53


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_folding_keeps_the_first_nan_in_view():
    model, loss = deep_network(50)
    model[24].weight.data[0, 0] = np.nan
    assert "Layer 25 · tanh" in Seen(loss()).boxes["first NaN: in W25"]


def test_folding_stops_at_the_layers_however_they_are_wrapped():
    model = deep_network(15)[0]
    loose = np.ones((2, 4))
    for layer in model:
        loose = layer(loose)
    for out in (loose, nn.Sequential(nn.Sequential(model))(np.ones((2, 4)))):
        assert {f"Layer {i} · tanh" for i in range(1, 15)} < set(Seen(out.sum()).boxes)


def doubled(x):
    for _ in range(500):
        x = x + x
    return x


@pytest.mark.parametrize(
    "build",
    [
        lambda: sum([T(1.0)] * 20_000),
        lambda: sum(T(1.0) * T(2.0) for _ in range(2000)),
        lambda: np.stack([T(1.0) for _ in range(3000)]).sum(),
        lambda: np.concatenate([T([1.0]) for _ in range(64)]),
        lambda: doubled(T(1.0)),
    ],
)
def test_a_huge_graph_gives_a_small_picture(build):
    seen = Seen(build())
    assert seen.count <= MAX_BOXES
    assert "left out" in seen.all


def random_graph(rng):
    layers = [nn.Linear(2, 2, "tanh", rng), nn.BatchNorm(2), nn.MLP([2, 3, 2], seed=rng)]
    pool = [T(rng.normal(size=(3, 2)))]
    for _ in range(rng.integers(1, 14)):
        a, b = pool[-1], pool[rng.integers(len(pool))]
        choices = [
            a * b,
            b + T([1.0, 2.0]),
            a - rng.random((3, 2)),
            layers[rng.integers(3)](b) + a,
        ]
        pool.append(choices[rng.integers(4)])
    return pool[-1].sum()


@pytest.mark.parametrize("seed", range(12))
def test_any_mix_of_modules_and_shared_tensors_renders(seed, capfd):
    loss = backward(random_graph(np.random.default_rng(seed)))
    for options in ({}, {"depth": 0}, {"max_boxes": 12}):
        seen = Seen(loss, **options)
        assert "L" in seen.boxes
        assert 1 < seen.count <= options.get("max_boxes", MAX_BOXES)
    assert "Error" not in capfd.readouterr().err


# Files and rendering


@pytest.mark.parametrize(
    ("name", "start"),
    [("g.svg", b"<?xml"), ("g.PNG", b"\x89PNG"), ("g.pdf", b"%PDF"), ("g.dot", b"digraph")],
)
def test_the_ending_chooses_the_format(name, start, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")  # no system Graphviz
    picture = te.draw(2 * T(1.0, "δ"), tmp_path / name)
    assert isinstance(picture, graphviz.Digraph)
    assert os.listdir(tmp_path) == [name]
    assert (tmp_path / name).read_bytes().startswith(start)


def test_the_methods_of_a_digraph_work_without_dot(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    picture = te.draw(2 * T(1.0))
    assert "<svg" in picture._repr_mimebundle_()["image/svg+xml"]
    assert "<svg" in picture.copy().pipe("svg", encoding="utf-8")
    picture.render(tmp_path / "a", format="png", cleanup=True)
    picture.render(outfile=tmp_path / "b.svg", cleanup=True)
    assert sorted(os.listdir(tmp_path)) == ["a.png", "b.svg"]


def test_without_any_graphviz_the_error_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    monkeypatch.setenv("PATH", "")
    (tmp_path / "g.svg").write_text("earlier")
    with pytest.raises(RuntimeError, match="apt install graphviz"):
        te.draw(2 * T(1.0), tmp_path / "g.svg")
    assert (tmp_path / "g.svg").read_text() == "earlier"
    picture = te.draw(2 * T(1.0), tmp_path / "g.dot")
    assert (tmp_path / "g.dot").read_text("utf-8") == picture.source


@pytest.mark.skipif(os.name != "posix", reason="stands a shell script in for dot")
def test_without_the_wheel_the_source_goes_to_dot(tmp_path, monkeypatch):
    (tmp_path / "dot").write_text('#!/bin/sh\necho "$@"\ncat\n')
    (tmp_path / "dot").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    picture = te.draw(2 * T(1.0, "δ"), tmp_path / "g.svg")
    assert (tmp_path / "g.svg").read_text("utf-8") == f"-Kdot -Tsvg\n{picture.source}"


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz's dot on the PATH")
def test_the_systems_dot_serves_where_the_wheel_cannot_load(monkeypatch):
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    assert Seen(backward(xor_network()[1])).count == 11
    assert 'w"1\\' in Seen(2 * T(1.0, 'w"1\\')).boxes


def test_a_tensor_without_a_graph_says_why():
    assert "requires_grad=True" in Seen(Tensor(2.0) * 3).all
    assert set(Seen(T(2.0, "x")).boxes) == {"x"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"path": "g.txt"}, r"\.svg, \.png"),
        ({"digits": 0}, "digits"),
        ({"depth": -1}, "depth"),
        ({"depth": 0.5}, "depth"),
        ({"max_boxes": 1}, "max_boxes"),
        ({"names": ["x"]}, "locals"),
        ({"t": 3.0}, "takes a Tensor"),
        ({"t": nn.MLP([1, 1])}, "For a model"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        te.draw(**{"t": 2 * T(1.0), **options})


def test_pictures_and_pages_take_their_layout_from_one_replaceable_place(tmp_path):
    calls = []

    def layout(source, format, engine):
        calls.append((source[:7], format, engine))
        return "<svg>δ</svg>"

    use_layout(layout)
    try:
        te.draw(2 * T(1.0), tmp_path / "g.svg")
        assert "<svg>δ</svg>" in te.explain(2 * T(1.0)).html()
    finally:
        use_layout(None)
    assert (tmp_path / "g.svg").read_text("utf-8") == "<svg>δ</svg>"
    assert calls == [("digraph", "svg", "dot")] * 2
    assert "polygon" in te.draw(2 * T(1.0)).pipe("svg", encoding="utf-8")


def test_a_long_list_of_indices_is_drawn_as_an_array_is():
    rows, W = [3, 1, 2] * 5, T(np.eye(4), "W")
    from_list, from_array = (te.draw(W[i, i].sum()).source for i in (rows, np.array(rows)))
    assert from_list == from_array and "dW[data₁, data₁" in from_list


def test_a_tall_picture_gives_a_large_tensor_one_line():
    loss = nn.mse(nn.MLP([16] * 8 + [1], "tanh", seed=0)(np.full((9, 16), 3.0)), np.ones(9))
    loss.backward()
    assert Seen(loss).boxes["x"][-3:] == ["rms of", "value", "3"]
