"""Each diagnosis is provoked, and healthy networks get none."""

import itertools

import numpy as np
import pytest

import tinygrad_edu as te
from tinygrad_edu import Tensor, datasets, nn, optim
from tinygrad_edu.models import MLPClassifier

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

X = np.random.default_rng(0).normal(size=(32, 4))
y = (X[:, 0] * X[:, 1] > 0).astype(int)
IMAGES = np.random.default_rng(0).random((32, 1, 6, 6))


def T(value, name=None):
    return Tensor(value, True, name)


def only(loss, model=None):
    (finding,) = te.diagnose(loss, model)
    assert finding.cure
    assert any(c.isdigit() for c in finding.evidence)
    return finding


def kinds(loss, model=None):
    return [finding.kind for finding in te.diagnose(loss, model)]


def convolutional(seed=0):
    first = nn.Conv2d(1, 6, 3, activation="relu", seed=seed)
    return nn.Sequential(first, nn.MaxPool2d(2), nn.Flatten(), nn.Linear(24, 2, seed=seed))


# NaN and infinity


def test_a_nan_on_the_way_forward():
    p = T([0.5, -2.0], "p")
    finding = only((np.log(p).named("logs") * 2).sum())
    assert (finding.kind, finding.where) == ("non-finite value", "logs")
    assert "logs = log(p) is NaN at [1]" in finding.evidence
    assert "p = -2" in finding.evidence


def test_an_overflow_is_blamed_and_not_the_nan_that_follows():
    e = np.exp(T([1.0, 800.0], "z")).named("e")
    finding = only((e / e.sum()).sum())
    assert "e = exp(z) is inf at [1]" in finding.evidence
    assert "z = 800" in finding.evidence


def test_an_infinity_on_the_way_back():
    w = T([0.0, 0.0], "w")
    finding = only(np.sqrt((w + 0).named("s")).named("r").sum())
    assert (finding.kind, finding.where) == ("non-finite gradient", "r")
    assert "ds = dr * 0.5 / r is inf" in finding.evidence
    assert "s = 0" in finding.evidence


def test_a_nan_in_the_data_the_targets_or_the_weights():
    model, spoiled = nn.MLP([4, 8, 1], seed=0), X.copy()
    spoiled[3, 2] = np.nan
    assert "x, which is NaN at [3, 2]" in only(nn.mse(model(spoiled), y)).evidence
    assert only(nn.mse(model(X), spoiled[:, 2])).where == "t"
    model[1].weight.data[5] = np.inf
    assert only(nn.mse(model(X), y)).where == "W2 (Layer 2)"


def test_a_discarded_nan_is_harmless():
    x = T([-1.0, 2.0])
    assert not te.diagnose(np.where(x > 0, np.log(x), 0).sum())


# Slips


@pytest.mark.parametrize(
    "loss",
    [
        lambda out: ((out - y) ** 2).mean(),
        lambda out: ((Tensor(y) - out) ** 2).mean(),
        lambda out: abs(out.ravel() - y[:, None]).mean(),
        lambda out: np.maximum(0, 1 - (2 * y - 1) * out).mean(),
    ],
)
def test_a_column_against_a_vector(loss):
    finding = only(loss(nn.MLP([4, 8, 1], seed=0)(X)))
    assert finding.kind == "silent broadcast"
    assert all(shape in finding.evidence for shape in ("(32, 1)", "(32,)", "(32, 32)"))


def test_all_pairs_on_purpose():
    a, b = T([1.0, 2.0, 3.0]), T([2.0, 1.0, 0.0])
    layer = np.ones((3, 1)) * b
    assert not te.diagnose(
        (a[:, None] - b + np.outer(a, b) + np.subtract.outer(a, a) + layer).sum()
    )


@pytest.mark.parametrize(
    ("output", "size", "loss", "kind"),
    [
        ("softmax", 2, nn.cross_entropy, "softmax applied twice"),
        ("softmax", 2, lambda p, y: te.log_softmax(p).sum(), "softmax applied twice"),
        ("sigmoid", 1, nn.binary_cross_entropy, "sigmoid applied twice"),
        (
            "sigmoid",
            1,
            lambda p, y: nn.binary_cross_entropy(p[:, 0], y),
            "sigmoid applied twice",
        ),
        ("sigmoid", 2, nn.cross_entropy, "sigmoid before softmax"),
    ],
)
def test_probabilities_in_place_of_logits(output, size, loss, kind):
    finding = only(loss(nn.MLP([4, 8, size], output=output, seed=0)(X), y))
    assert (finding.kind, finding.where) == (kind, "a2 (Layer 2)")
    assert "0.731" in finding.evidence
    assert "z2" in finding.cure


@pytest.mark.parametrize(
    ("size", "loss", "kind"),
    [
        (2, nn.cross_entropy, "relu before softmax"),
        (1, nn.binary_cross_entropy, "relu before sigmoid"),
    ],
)
def test_a_relu_on_the_logits(size, loss, kind):
    finding = only(loss(nn.MLP([4, 8, size], "tanh", output="relu", seed=0)(X), y))
    assert (finding.kind, finding.where) == (kind, "a2 (Layer 2)")


def test_layers_without_an_activation_between_them():
    stack = nn.Sequential(nn.Linear(4, 8, seed=0), nn.Linear(8, 2, seed=1))
    for model in (stack, nn.MLP([4, 8, 2], "identity", seed=0)):
        finding = only(nn.cross_entropy(model(X), y))
        assert (finding.kind, finding.where) == ("missing activation", "z1 (Layer 1)")
        assert "4 × 2" in finding.evidence
    W1, b1, W2, b2 = (T(p.numpy()) for p in stack.parameters())
    assert kinds(nn.cross_entropy((X @ W1 + b1) @ W2 + b2, y)) == ["missing activation"]


def test_linear_layers_in_a_row_on_purpose():
    autoencoder = nn.MLP([4, 2, 4], "identity", seed=0)
    assert not te.diagnose(nn.mse(autoencoder(X), X))
    embedded = nn.Linear(4, 8, seed=0)(X)
    residual = embedded + nn.Linear(8, 8, "tanh", seed=1)(embedded)
    assert not te.diagnose(residual.sum())
    convolutions = nn.Sequential(nn.Conv2d(1, 9, 3, seed=0), nn.Conv2d(9, 2, 3, seed=1))
    assert not te.diagnose(convolutions(IMAGES).sum())


def test_a_softmax_over_one_output():
    finding = only(nn.mse(nn.MLP([4, 8, 1], output="softmax", seed=0)(X), y))
    assert (finding.kind, finding.where) == ("blocked gradient", "a2 (Layer 2)")
    scores = nn.Linear(4, 1, seed=0)(X)
    assert not te.diagnose((te.softmax(scores, axis=0) * X).sum())  # attention over the rows


def test_an_estimator_stands_for_its_network():
    first, second = (MLPClassifier(8, tol=0.1, random_state=s).fit(X, y) for s in (0, 1))
    assert kinds(first.loss(X, y), first) == []
    assert kinds(first.loss(X, y), second) == ["unreached parameters"]


def test_a_step_function_blocks_the_gradient():
    finding = only(nn.mse(nn.MLP([4, 8, 1], "sign", seed=0)(X), y))
    assert (finding.kind, finding.where) == ("blocked gradient", "a1 (Layer 1)")


def test_parameters_that_the_loss_never_reaches():
    model = nn.MLP([4, 8, 1], seed=0)
    loss = nn.mse(model[1](model[0](X).detach()), y)
    finding = only(loss, model)
    assert finding.where == "W1 (layers.0.weight), b1 (layers.0.bias)"
    assert "40 of the model's 49 parameters" in finding.evidence
    assert kinds(loss, model.parameters()) == ["unreached parameters"]
    for frozen in model[0].parameters():
        frozen.requires_grad = False
    assert not te.diagnose(loss, model)


def test_parameters_are_still_reached_after_a_step():
    model = nn.MLP([4, 8, 1], seed=0)
    loss = nn.mse(model(X), y)
    loss.backward()
    optim.SGD(model.parameters(), lr=0.1).step()
    assert te.diagnose(loss, model) == []


def test_a_loss_without_a_graph():
    with te.no_grad():
        assert only(nn.mse(nn.MLP([4, 1])(X), y)).kind == "no graph"


# Symptoms


@pytest.mark.parametrize("value", [0.0, 0.5])
@pytest.mark.parametrize("steps", [0, 100])
def test_identical_neurons(value, steps):
    model = nn.MLP([4, 8, 1], "sigmoid")
    for layer in model:
        layer.weight.data = value
    optimizer = optim.SGD(model.parameters(), lr=0.5)
    for _ in range(steps):
        nn.mse(model(X), X[:, 0]).backward()
        optimizer.step()
    finding = only(nn.mse(model(X), X[:, 0]))
    assert (finding.kind, finding.where) == ("identical neurons", "W1 (Layer 1)")


def test_equal_weights_by_chance_or_by_decay_are_no_finding():
    wide = nn.MLP([1, 20_000, 1], seed=0, dtype=np.float32)
    assert not te.diagnose(nn.mse(wide(X[:, :1]), y))
    decayed = nn.MLP([4, 16, 1], "tanh", seed=0)
    decayed[0].weight.data[:, :3] = 0
    assert not te.diagnose(nn.mse(decayed(X), y))


@pytest.mark.parametrize("name", ["linear", "conv2d", "softmax", "mse", "index", "maximum"])
def test_a_users_op_may_have_any_name(name):
    loss = te.Op(name, lambda x: 2 * x, lambda g, out, x: 2 * g)(T([1.0, 2.0])).sum()
    assert not te.diagnose(loss)
    assert f"{name}(param₁)" in te.draw(loss).source


def test_an_output_layer_may_start_at_zero():
    assert not te.diagnose(nn.cross_entropy(X @ T(np.zeros((4, 2))) + T(np.zeros(2)), y))


@pytest.mark.parametrize("dead", [8, 16])
def test_dead_relus(dead):
    model = nn.MLP([4, 16, 1], seed=0)
    model[0].bias.data[:dead] = -100
    finding = only(nn.mse(model(X), y))
    assert (finding.kind, finding.where) == ("dead ReLUs", "a1 (Layer 1)")
    assert f"{dead} of 16 units" in finding.evidence


@pytest.mark.parametrize("activation", ["tanh", "sigmoid"])
def test_saturated_units(activation):
    model = nn.MLP([4, 16, 1], activation, seed=0)
    model[0].weight.data *= 50
    finding = only(nn.mse(model(X), y))
    assert (finding.kind, finding.where) == ("saturated units", "a1 (Layer 1)")


@pytest.mark.parametrize("data", [X * 255, X + 1000, X * 1e-5, X * [1, 1, 5000, 1]])
def test_inputs_off_scale(data):
    finding = te.diagnose(nn.mse(nn.MLP([4, 16, 1], seed=0)(data), y))[0]
    assert (finding.kind, finding.where) == ("inputs off scale", "x")


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("depth", [10, 100])
def test_vanishing_gradients(depth, dtype):
    model = nn.MLP([4] + [8] * depth + [1], "sigmoid", seed=0, dtype=dtype)
    assert only(nn.mse(model(X), y)).kind == "vanishing gradients"


@pytest.mark.parametrize(("depth", "expected"), [(2, []), (12, ["vanishing gradients"])])
def test_vanishing_gradients_in_a_network_of_scalars(depth, expected):
    rng, units = np.random.default_rng(0), [0.5, -1.0]
    for _ in range(depth):
        units = [te.sigmoid(sum(T(rng.normal()) * a for a in units)) for _ in range(3)]
    assert kinds((sum(units) - 10) ** 2) == expected


def test_the_deep_sigmoid_network_that_does_not_learn_the_moons():
    data, labels = datasets.moons(80, noise=0.15, seed=0)
    model = nn.MLP([2, *[16] * 5, 1], "sigmoid", seed=0)
    assert kinds(nn.binary_cross_entropy(model(data), labels)) == ["vanishing gradients"]
    nn.fit(model, data, labels, nn.binary_cross_entropy)
    assert kinds(nn.binary_cross_entropy(model(data), labels)) == ["vanishing gradients"]


@pytest.mark.parametrize("loss", [nn.mse, lambda out, t: ((out - t[:, None]) ** 2).mean()])
@pytest.mark.parametrize("hidden", [[], [16]])
def test_a_loss_that_has_blown_up(loss, hidden):
    model = nn.MLP([4, *hidden, 1], "tanh", seed=0)
    optimizer = optim.SGD(model.parameters(), lr=2)
    for _ in range(12):
        optimizer.zero_grad()
        loss(model(X), y).backward()
        optimizer.step()
    assert kinds(loss(model(X), y))[0] == "loss blown up"


def test_a_large_loss_is_not_always_blown_up():
    assert kinds(nn.mse(nn.MLP([4, 8, 1], seed=0)(X), 1e6 * y + 1e8)) == []
    assert kinds(nn.mse(nn.MLP([4, 8, 1], seed=0)(X), 1e-6 * y)) == []
    assert kinds(nn.cross_entropy(X @ T(1e4 * np.eye(4)), y)) == ["loss blown up"]
    assert kinds((T([1e20, 1e20]) ** 2).sum()) == ["loss blown up"]


@pytest.mark.parametrize(
    ("output", "targets", "expected"),
    [
        ("sigmoid", 2 * y - 1, ["unreachable targets"]),
        ("tanh", 5 * y, ["unreachable targets"]),
        ("relu", X[:, 0], ["unreachable targets"]),
        ("tanh", 2 * y - 1, []),
        ("sigmoid", y, []),
    ],
)
def test_targets_that_the_output_cannot_reach(output, targets, expected):
    out = nn.MLP([4, 8, 1], "tanh", output, seed=0)(X)
    assert kinds(nn.squared_error(out, targets)) == expected
    assert kinds(((targets - out[:, 0]) ** 2).mean()) == expected


def test_no_findings_print_as_a_sentence():
    findings = te.diagnose(nn.mse(nn.MLP([4, 8, 1], seed=0)(X), y))
    assert findings == []
    assert str(findings) == repr(findings) == "No problems found."


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", [nn.RNN, nn.GRU, nn.LSTM, nn.SelfAttention])
def test_healthy_sequence_models(kind, seed):
    rng = np.random.default_rng(seed)
    ids = rng.integers(9, size=(8, 12))
    x = nn.Embedding(9, 16, seed=rng)(ids)
    for _ in range(3):
        if kind is nn.SelfAttention:
            x = x + kind(16, 2, causal=True, seed=rng)(nn.LayerNorm(16)(x))
            x = x + nn.MLP([16, 32, 16], "gelu", seed=rng)(nn.LayerNorm(16)(x))
        else:
            x = kind(16, 16, seed=rng)(x)[0]
    assert te.diagnose(nn.cross_entropy(nn.Linear(16, 9, seed=rng)(x), ids)) == []


def test_exploding_gradients():
    model = nn.MLP([4] + [16] * 10 + [1], seed=0)
    for layer in model:
        layer.weight.data *= 3
    blown_up, finding = te.diagnose(nn.mse(model(X), y))
    assert blown_up.kind == "loss blown up"
    assert (finding.kind, finding.where) == ("exploding gradients", "z1 (Layer 1)")


@pytest.mark.parametrize(
    "forward",
    [
        lambda W, b: np.maximum(0, X @ W + b),
        lambda W, b: te.relu(W.T @ X.T + b[:, None]).T,
        lambda W, b: te.relu(b + np.dot(X, W.T.T)),
    ],
)
def test_a_network_written_by_hand(forward):
    rng = np.random.default_rng(0)

    def loss(W, b):
        return ((forward(T(W), T(b)) @ T(rng.normal(size=8)) - y) ** 2).mean()

    assert kinds(loss(rng.normal(size=(4, 8)), np.zeros(8))) == []
    assert kinds(loss(np.ones((4, 8)), np.zeros(8))) == ["identical neurons"]
    assert kinds(loss(rng.normal(size=(4, 8)), np.full(8, -50))) == ["dead ReLUs"]


def test_a_convolutional_network():
    model = convolutional()
    assert "inputs off scale" in kinds(nn.cross_entropy(model(IMAGES * 255), y))
    model[0].bias.data = -50
    assert "6 of 6 units" in only(nn.cross_entropy(model(IMAGES), y)).evidence
    model[0].bias.data, model[0].weight.data = 0, 0.1
    assert only(nn.cross_entropy(model(IMAGES), y)).kind == "identical neurons"


def test_findings_print_as_paragraphs_and_repeats_merge():
    model = nn.MLP([4, 8, 8, 8, 1], "tanh")
    for layer in model:
        layer.weight.data = 0.1
    text = " ".join(str(te.diagnose(nn.mse(model(X), y))).split())
    assert text.startswith("1. identical neurons at W1 (Layer 1) 8 of its neurons")
    assert "Likewise at W2 (Layer 2), W3 (Layer 3). Cure:" in text


def test_bad_arguments():
    with pytest.raises(TypeError, match="takes a Tensor"):
        te.diagnose(0.5)
    with pytest.raises(TypeError, match="module or a list"):
        te.diagnose(T(1.0) * 2, "model")


# Healthy networks

LINE = np.linspace(-2, 2, 40)[:, None]
TASKS = {
    "xor": (*datasets.xor(), 1, nn.mse),
    "moons": (*datasets.moons(60, seed=0), 1, nn.binary_cross_entropy),
    "pixels": (IMAGES.reshape(32, -1), np.arange(32) % 5, 5, nn.cross_entropy),
    "curve": (LINE, np.sin(2 * LINE), 1, nn.squared_error),
    "margin": (*datasets.blobs(40, seed=0), 1, nn.hinge),
    "by hand": (X, y[:, None], 1, lambda out, t: ((out - t) ** 2).mean()),
}


def assert_healthy(model, data, labels, loss, steps=(0, 10, 70)):
    optimizer = optim.Adam(model.parameters(), lr=0.01)
    for count in steps:
        for _ in range(count):
            loss(model(data), labels).backward()
            optimizer.step()
        assert te.diagnose(loss(model(data), labels), model) == []


@pytest.mark.parametrize("activation", ["relu", "tanh", "sigmoid"])
@pytest.mark.parametrize("task", TASKS)
def test_healthy_networks_before_and_after_training(task, activation):
    data, labels, outputs, loss = TASKS[task]
    for hidden, seed in itertools.product([[], [4], [32], [8, 8], [16] * 3], range(4)):
        model = nn.MLP([data.shape[1], *hidden, outputs], activation, seed=seed)
        assert te.diagnose(loss(model(data[:1]), labels[:1]), model) == []
        assert_healthy(model, data, labels, loss)


@pytest.mark.parametrize("seed", range(4))
def test_other_healthy_models(seed):
    rng = np.random.default_rng(seed)
    parts = nn.Linear(4, 16, seed=rng), nn.BatchNorm(16), "relu", nn.Dropout(0.2, seed=rng)
    assert_healthy(nn.Sequential(*parts, nn.Linear(16, 2, seed=rng)), X, y, nn.cross_entropy)
    assert_healthy(convolutional(seed), IMAGES, y, nn.cross_entropy)
    for activation in ("relu", "tanh"):
        assert_healthy(nn.MLP([4] + [32] * 12 + [1], activation, seed=seed), X, y, nn.mse, [0])


def test_a_network_may_saturate_once_it_has_learned():
    model, (data, labels) = nn.MLP([2, 4, 1], "tanh", "sigmoid", seed=0), datasets.xor()
    assert_healthy(model, data, labels, nn.mse, [600])
    for layer in model:
        layer.weight.data, layer.bias.data = 20 * layer.weight.data, 20 * layer.bias.data
    assert_healthy(model, data, labels, nn.mse, [0])


def test_a_hinge_that_is_met_is_no_dead_relu():
    w, labels = T([100.0, 0, 0, 0]), np.sign(X[:, 0])
    assert not te.diagnose(w @ w / 2 + te.relu(1 - labels * (X @ w + T(0.0))).sum())
