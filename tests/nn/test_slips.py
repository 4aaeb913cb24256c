"""A learner's slips are refused or do what was meant, and sound programs still run."""

import copy
import pickle
import sys
from collections import deque
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import T, close

import tinygrad_edu as te
from tinygrad_edu import Tensor, datasets, nn, optim

X, y = datasets.moons(40, seed=0)
W = np.random.default_rng(0).normal(size=(2, 2))


def fit(model, parameters=None, loss=nn.cross_entropy, **options):
    optimizer = optim.SGD(parameters or model.parameters(), lr=0.1)
    return nn.fit(model, X, y, loss, optimizer, **{"epochs": 3, "batch_size": 10, **options})


def state(model):
    return [tensor.tolist() for tensor in model.tensors().values()]


def module(build, run):
    """A module whose `__init__` calls `build`, and whose `forward` calls `run`."""

    class Custom(nn.Module):
        def __init__(self):
            self.first, self.last = nn.Linear(2, 2, seed=0), nn.Linear(2, 2, seed=1)
            self.more = []
            build(self)

        def forward(self, x):
            return self.last(run(self, self.first(x)))

    return Custom()


# Weights that were computed once


@pytest.mark.parametrize(
    ("build", "run"),
    [
        (lambda m: setattr(m, "table", nn.Parameter(W) * 0.1), lambda m, x: x @ m.table),
        (lambda m: setattr(m, "table", T(W) / 3), lambda m, x: x @ m.table),
        (lambda m: m.more.append(nn.Parameter(W) * 0.1), lambda m, x: x @ m.more[0]),
        (lambda m: setattr(m.last, "weight", m.first.weight.T), lambda m, x: x),
    ],
)
def test_a_weight_that_init_computes_is_refused(build, run, tmp_path):
    model = copy.deepcopy(nn.Sequential(module(build, run)))
    for call in (
        model.parameters,
        lambda: nn.fit(model, X, y),
        lambda: nn.save(tmp_path, model),
    ):
        with pytest.raises(ValueError, match=r"layers\.0\..*neither trained nor saved"):
            call()


@pytest.mark.parametrize("times", [1, 2])
@pytest.mark.parametrize(
    "new", [lambda m: m[1].weight * 0.5, lambda m: m[1].weight + m[0].weight]
)
def test_a_weight_that_is_replaced_by_a_computed_one_is_refused(new, times, tmp_path):
    model = nn.MLP([2, 2, 2], seed=0)
    for _ in range(times):
        model[1].weight = new(model)
    for call in (lambda: fit(model), lambda: nn.save(tmp_path / "m", model)):
        with pytest.raises(ValueError, match=r"layers\.1\.weight was computed"):
            call()
    model[1].weight = nn.Parameter(model[1].weight)
    fit(model)
    nn.save(tmp_path / "m", model)


def test_parameters_refuses_a_weight_whose_leaf_is_gone():
    layer = nn.Linear(2, 2)
    layer.weight = layer.weight * 0.5
    with pytest.raises(ValueError, match="weight was computed"):
        layer.parameters()


def test_a_weight_that_is_computed_without_a_graph_is_refused():
    model = nn.MLP([2, 2, 2], seed=0)
    with te.no_grad():
        model[1].weight = model[1].weight * 0.5
    with pytest.raises(ValueError, match=r"layers\.1\.weight was computed"):
        fit(model)


@pytest.mark.parametrize("new", [Tensor, lambda W: 0.5 * Tensor(W), lambda W: T(W).detach()])
def test_a_plain_tensor_does_not_freeze_a_weight(new, tmp_path):
    layer = nn.Linear(2, 2, seed=0)
    with pytest.raises(ValueError, match=r"nn\.Parameter.*weight\.data ="):
        layer.weight = new(W)
    assert len(layer.parameters()) == 2
    with te.no_grad():
        layer.weight = new(W)
        layer.weight = new(W)
    for call in (layer.parameters, lambda: nn.save(tmp_path / "m", layer)):
        with pytest.raises(ValueError, match="neither trained nor saved"):
            call()


def normalise(m, x=None):
    m.last.weight = m.gain * m.direction / np.linalg.norm(m.direction, axis=0)
    return x


def unit_length(m, x=None):
    m.last.weight = m.direction / np.linalg.norm(m.direction, axis=0)
    return x


def with_gain(m):
    m.gain, m.direction = nn.Parameter([1.0, 1.0]), nn.Parameter(W)


@pytest.mark.parametrize(
    ("build", "run"),
    [
        (with_gain, normalise),
        (lambda m: (with_gain(m), normalise(m)), normalise),
        (lambda m: (with_gain(m), unit_length(m)), unit_length),
        (lambda m: None, lambda m, x: setattr(m.last, "weight", m.first.weight.T) or x),
        (lambda m: None, lambda m, x: setattr(m, "kept", np.tanh(x)) or m.kept),
        (lambda m: None, lambda m, x: m.more.append(x) or x),
        (lambda m: None, lambda m, x: setattr(m, "kept", x.detach()) or x),
    ],
)
def test_what_forward_computes_may_stay_in_an_attribute(build, run, tmp_path):
    model, twin = module(build, run), module(build, run)
    model(X)
    history = fit(model)
    assert history.loss[-1] < history.loss[0]
    best = copy.deepcopy(model)
    nn.save(tmp_path / "m", model)
    nn.load(tmp_path / "m", twin)
    close(best(X).numpy(), model(X).numpy())
    close(twin(X).numpy(), model(X).numpy())


@pytest.mark.parametrize(
    ("build", "run"),
    [
        (lambda m: (with_gain(m), normalise(m)), lambda m, x: x),
        (lambda m: m.more.append(2 * m.first.weight), lambda m, x: x @ m.more[0]),
        (lambda m: m.more.append(m.first.weight.T), lambda m, x: x @ m.more[0]),
    ],
)
def test_fit_refuses_a_weight_that_forward_does_not_compute_again(build, run):
    with pytest.raises((ValueError, RuntimeError), match=r"computed|view of another"):
        fit(module(build, run))


def test_a_module_may_compute_its_weights_in_call(tmp_path):
    class Masked(nn.Module):
        def __init__(self):
            self.layer, self.raw = nn.Linear(2, 2, seed=0), nn.Parameter(W)

        def __call__(self, x):
            self.layer.weight = self.raw * np.eye(2)
            return self.layer(x)

    class Experiment:
        def __init__(self):
            self.model = Masked()
            self.model(X)

    model = Experiment().model
    fit(model)
    nn.save(tmp_path / "m", model)
    assert (model.raw.numpy() != W).tolist() == [[True, False], [False, True]]


def test_a_meta_learning_step(tmp_path):
    layer = nn.Linear(2, 2, seed=0)
    start = layer.weight

    def loss(weight):
        layer.weight = weight
        return nn.cross_entropy(layer(X), y)

    def adapted(weight):
        return loss(weight - 0.5 * te.grad(loss)(weight))

    outer = adapted(start)
    assert len(layer.parameters()) == 1
    outer.backward()
    close(start.grad, te.testing.numerical_grad(adapted, start.numpy()), 1e-6)
    layer.weight = start
    nn.save(tmp_path / "m", layer)


# Parameters that would not be trained


class NoModule:
    def __init__(self, layer):
        self.layer = layer


@pytest.mark.parametrize(
    ("hide", "find"),
    [
        (lambda layer: SimpleNamespace(f=layer), lambda box: box.f),
        (NoModule, lambda box: box.layer),
        (lambda layer: deque([layer]), lambda box: box[0]),
        (lambda layer: partial(layer), lambda box: box),
        (lambda layer: layer.forward, lambda box: box),
        (lambda layer: lambda x: x + layer(x), lambda box: box),
    ],
)
def test_a_layer_that_the_model_does_not_hold_is_refused(hide, find, tmp_path):
    layer = nn.Linear(2, 2)
    model = module(lambda m: setattr(m, "box", hide(layer)), lambda m, x: find(m.box)(x))
    calls = lambda: fit(model), lambda: nn.save(tmp_path / "m", model)
    for call in calls:
        with pytest.raises(ValueError, match=r"parameters\(\) cannot find"):
            call()
    model.layer = layer
    for call in calls:
        call()


@pytest.mark.parametrize("batch_size", [2, 10])
@pytest.mark.parametrize(
    "run", [lambda m, x: nn.Linear(2, 2)(x), lambda m, x: x @ nn.Parameter(W)]
)
def test_a_parameter_that_forward_creates_is_refused(run, batch_size):
    with pytest.raises(ValueError, match=r"parameters\(\) cannot find"):
        fit(module(lambda m: None, run), batch_size=batch_size)


@pytest.mark.parametrize("chosen", [lambda m: m.parameters(), lambda m: [m[0].bias, m[1].bias]])
def test_a_layer_that_was_replaced_is_refused(chosen):
    model = nn.MLP([2, 2, 2], seed=0)
    parameters = chosen(model)
    model[1] = nn.Linear(2, 2)
    with pytest.raises(ValueError, match="after the optimizer was made"):
        fit(model, parameters)


def test_a_layer_that_was_added_is_refused_unless_it_is_frozen():
    model, head = nn.MLP([2, 2, 2], seed=0), nn.Linear(2, 2)
    parameters = model.parameters()
    model.layers.append(head)
    with pytest.raises(ValueError, match=r"layers\.2\.weight was put into"):
        fit(model, parameters)
    for parameter in head.parameters():
        parameter.requires_grad = False
    assert fit(model, parameters).loss


@pytest.mark.parametrize("name", ["requires_grad", "trainable"])
def test_a_flag_does_not_freeze_a_layer(name):
    with pytest.raises(AttributeError, match=r"p\.requires_grad = False"):
        setattr(nn.Linear(2, 2), name, False)


def test_fit_leaves_no_sum_of_gradients_in_what_it_does_not_train():
    model, critic = nn.MLP([2, 4, 2], seed=0), nn.Linear(2, 2, seed=1)
    loss = lambda out, y: nn.cross_entropy(critic(out), y)
    before = state(model[0]) + state(critic)
    fit(model, model[1].parameters(), loss)
    assert state(model[0]) + state(critic) == before
    parameters = model.parameters() + critic.parameters()
    loss(model(X), y).backward()
    after_fit = [parameter.grad for parameter in parameters]
    model.zero_grad(), critic.zero_grad()
    loss(model(X), y).backward()
    for parameter, grad in zip(parameters, after_fit, strict=True):
        close(grad, parameter.grad)


def test_forward_may_track_its_input():
    model = module(lambda m: None, lambda m, x: x + Tensor(np.ones(x.shape), True, "noise"))
    assert fit(model).loss


# Modes


class AlwaysPredicts(nn.Sequential):
    def train(self, mode=True):
        return super().train(False)


def normalised(kind=nn.Sequential):
    body = kind(nn.Linear(2, 4, seed=0), nn.BatchNorm(4), nn.Dropout(seed=0))
    return nn.Sequential(body, nn.Dropout(seed=1), nn.Linear(4, 2, seed=1))


@pytest.mark.parametrize("how", ["frozen", "not chosen", "override"])
def test_a_frozen_part_keeps_its_mode_and_statistics(how):
    model, modes = normalised(AlwaysPredicts if how == "override" else nn.Sequential), set()
    model[0].eval()
    for parameter in model[0].parameters():
        parameter.requires_grad = how != "frozen"

    def loss(out, y):
        modes.add((model[0][2].training, model[1].training))
        return nn.cross_entropy(out, y)

    for _ in range(2):
        fit(model, model[2].parameters() if how == "not chosen" else None, loss)
    assert modes == {(False, True)}
    close(model[0][1].running_mean.numpy(), np.zeros(4))


def test_in_mode_restores_each_parts_own_mode():
    model = normalised()
    model[0].eval()
    with pytest.raises(KeyError), nn.in_mode(model, training=False):
        assert not model[1].training
        raise KeyError
    assert [m.training for m in (model, model[0], model[0][1], model[1])] == [1, 0, 0, 1]


def test_a_callback_that_predicts_changes_nothing():
    watched, alone = normalised(), normalised()
    fit(watched, callbacks=[lambda model, history: model(X + 100).sum().backward()])
    fit(alone)
    assert state(watched) == state(alone)


@pytest.mark.parametrize("patience", [None, 50])
def test_ctrl_c_leaves_whole_steps(patience):
    class Interrupted(optim.SGD):
        changes = 0

        def change(self, w, g, state):
            self.changes += 1
            if self.changes == 3 * len(self.params) + 2:
                raise KeyboardInterrupt
            return super().change(w, g, state)

    model, twin = normalised(), normalised()
    options = {"batch_size": None, "patience": patience, "validation": (X, 1 - y)}
    with pytest.raises(KeyboardInterrupt):
        nn.fit(model, X, y, nn.cross_entropy, Interrupted(model.parameters(), 0.1), **options)
    history = fit(twin, **options)
    assert history.best_epoch != 2
    assert state(model) == state(twin)
    assert not any(part.training for part in model.parts(nn.Module).values())


@pytest.mark.parametrize("kind", [np.array, Tensor, sum])
def test_the_best_model_has_the_statistics_that_it_had_then(kind):
    def centre(m, x):
        if m.training:
            m.mean = 0.9 * m.mean + 0.1 * x.numpy().mean().item()
        return x - m.mean

    model = module(lambda m: setattr(m, "mean", kind([0.0, 0.0])), centre)
    history = fit(model, validation=(X, 1 - y), patience=3, epochs=20)
    assert history.stopped_early
    close(nn.cross_entropy(model(X), 1 - y).item(), min(history.val_loss))


@pytest.mark.parametrize("patience", [None, 20])
@pytest.mark.parametrize("epochs", [2, 10, 100])
def test_a_loss_that_blows_up_names_the_learning_rate(epochs, patience):
    X, y = datasets.moons(200, seed=0)
    model = nn.MLP([2, 16, 1], "tanh", seed=0)
    sgd = optim.SGD(model.parameters(), lr=1)
    with pytest.raises(FloatingPointError, match="learning rate below 1,"):
        nn.fit(model, X, y, nn.mse, sgd, epochs, patience=patience)
    assert not model.training
    assert np.isfinite(nn.mse(model(X), y).item())


@pytest.mark.filterwarnings("error")
def test_a_compiled_run_that_diverges_names_the_first_infinity():
    model = nn.MLP([2, 8, 1], seed=0)
    with pytest.raises(FloatingPointError, match=r"came from.*learning rate below 100"):
        nn.fit(model, X, y, nn.mse, optim.SGD(model.parameters(), lr=100), jit=True)


def test_a_low_first_loss_is_no_divergence():
    model, x = nn.MLP.from_weights([[[0.0]]]), np.linspace(0, 1, 10)
    assert nn.fit(model, x, 1e4 * x, epochs=1, batch_size=1, shuffle=False).loss[0] > 1e7
    assert model[0].weight.item() > 0


@pytest.mark.parametrize(
    ("output", "loss"),
    [
        ("softmax", nn.cross_entropy),
        ("softmax", lambda p, y: nn.cross_entropy(p.reshape(-1, 2), y, "sum")),
        ("sigmoid", lambda p, y: nn.binary_cross_entropy(p[:, 0], y)),
    ],
)
def test_probabilities_in_place_of_logits_are_refused(output, loss):
    with pytest.raises(ValueError, match=f"applies the {output} itself.*second"):
        fit(nn.MLP([2, 2], output=output), loss=loss)


def test_fit_needs_no_stderr(monkeypatch):
    monkeypatch.setattr(sys, "stderr", None)
    monkeypatch.setattr(nn.training, "BAR_DELAY", 0)
    assert len(fit(nn.Linear(2, 2)).loss) == 3


def test_a_vector_of_tokens_trains_an_embedding():
    model = nn.Embedding(3, 3, seed=0)
    sgd = optim.SGD(model.parameters(), lr=5)
    nn.fit(model, [0, 1, 2], [1, 2, 0], nn.cross_entropy, sgd, epochs=20)
    assert model([0, 1, 2]).argmax(1).tolist() == [1, 2, 0]


# Arguments and defaults


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nn.Linear(2, 3, False), "bias=False"),
        (lambda: nn.Linear(2, 3, np.float32), "dtype="),
        (lambda: nn.Linear(2, 3, "relu", True), "seed"),
        (lambda: nn.Linear(2, 3, dtype=int), "floats"),
        (lambda: nn.Linear(2, 3, bias=0.5), "bias must be True or False"),
        (lambda: nn.Linear(2, True), "n_out"),
        (lambda: nn.MLP([2, 3], "relu", None, False), "seed"),
        (lambda: nn.MLP([2, 3], True), "activation"),
        (lambda: nn.Dropout(0.5, True), "seed"),
        (lambda: nn.Dropout(False), "p must be a number"),
        (lambda: nn.BatchNorm(3, True), "eps"),
        (lambda: nn.BatchNorm(3, 1e-5, 0.1, True), "dtype|data type"),
        (lambda: nn.BatchNorm(3, momentum=None), "momentum"),
        (lambda: nn.LayerNorm(3, 4), "eps"),
        (lambda: nn.Conv2d(1, 2, 3, 1, True), "padding"),
        (lambda: nn.Conv2d(1, 2, 3, 1, 0, 2), "activation"),
        (lambda: nn.AvgPool2d(2, True), "stride"),
        (lambda: nn.LSTM(2, 3, 2), "positional"),
        (lambda: nn.GRU(2, 3, batch_first=True), "always the first axis"),
        (lambda: nn.LSTM(2, 3, num_layers=2), "one layer after another"),
        (lambda: nn.Linear(in_features=2, out_features=3), "'n_in' and 'n_out'"),
        (lambda: nn.Linear(2, 3, out_features=3), "sizes by position"),
        (lambda: nn.Embedding(2, 3, padding_idx=0), "a mask"),
        (lambda: nn.Embedding(2, 3, 0), "positional"),
        (lambda: nn.SelfAttention(4, 2, 0.1), "causal"),
        (lambda: nn.attention(X, X, X, None, 0.1), "causal"),
        (lambda: nn.attention(X, X, X, True), "causal=True"),
        (lambda: nn.Parameter([1.0], False), "requires_grad = False"),
        (lambda: nn.Linear(2, 3).train("eval"), "True or False"),
        (lambda: nn.Sequential(nn.Flatten), "Flatten.*with its brackets"),
        (lambda: nn.fit(nn.Linear(2, 1), X, y, nn.mse, None, 5, True), "batch_size"),
        (lambda: nn.fit(nn.Linear(2, 1), X, y, validation=True), "fraction"),
        (lambda: nn.fit(nn.Linear(2, 1), X, y, shuffle="no"), "shuffle"),
        (lambda: nn.fit(X, y, nn.Linear(2, 1)), "takes a Module"),
        (lambda: fit(nn.Linear(2, 1), loss=lambda p, y: nn.mse(p, y, "none")), "single number"),
        (lambda: nn.save("m", nn.Linear(2, 1), True), "optimizer or None"),
        (lambda: nn.load(nn.Linear(2, 1), "m"), r"load\(path, model"),
    ],
)
def test_a_wrong_type_in_a_position_is_refused(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_padding_is_not_read_as_a_mask_for_each_query():
    layer, x = nn.SelfAttention(2, 1, seed=0), X[:9].reshape(3, 3, 2)
    with pytest.raises(ValueError, match=r"mask\[:, None, :\]"):
        layer(x, np.arange(3) < np.array([[3], [1], [2]]))
    causal = nn.SelfAttention(2, 1, causal=True, seed=0)
    close(layer(x, np.tri(3, dtype=bool)).numpy(), causal(x).numpy())


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
def test_copies_of_dropout(clone):
    ones = np.ones(40_000)

    def kept(layer):
        return (nn.Sequential([clone(layer) for _ in range(3)])(ones) != 0).mean()

    assert kept(nn.Dropout(0.5)) == pytest.approx(1 / 8, abs=0.02)
    assert kept(nn.Sequential(nn.Dropout(0.5))) == pytest.approx(1 / 8, abs=0.02)
    assert kept(nn.Dropout(0.5, seed=0)) == pytest.approx(1 / 2, abs=0.02)
    in_training = nn.Dropout(0.5)
    in_training(ones)
    close(clone(in_training)(ones).numpy(), in_training(ones).numpy())


@pytest.mark.parametrize(
    ("layer", "shape"),
    [
        (lambda *how: nn.Linear(64, 64, *how), (50, 64)),
        (lambda *how: nn.Conv2d(16, 16, 1, 1, 0, *how), (2, 16, 3, 3)),
    ],
)
def test_a_separate_relu_keeps_the_signal(layer, shape):
    x = np.random.default_rng(0).normal(size=shape)
    apart = nn.Sequential([part for i in range(20) for part in (layer(None, i), "relu")])
    together = nn.Sequential([layer("relu", i) for i in range(20)])
    close(apart(x).numpy(), together(x).numpy())


def test_the_last_layer_of_an_mlp_starts_with_xaviers_variance():
    close(
        nn.MLP([3, 5], seed=0)[0].weight.data, np.random.default_rng(0).normal(0, 0.5, (3, 5))
    )


def test_a_slice_shares_the_layers_and_keeps_their_names():
    model = nn.MLP([2, 3, 4, 1], seed=0).eval()
    close(model[1:](model[:1](X)).numpy(), model(X).numpy())
    assert [p.name for p in model[1:].parameters()] == ["W2", "b2", "W3", "b3"]
    assert model[::2][1] is model[2] and not model[1:].training
