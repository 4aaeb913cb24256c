"""Compiled training steps, and gradients through compiled functions."""

import copy
import gc
import math
import weakref
from math import sqrt
from pathlib import Path

import numpy as np
import pytest
from helpers import A, T, close
from jit_helpers import agrees, assert_alike, both_backends, compare, must_compile

import tinygrad_edu as te
from tinygrad_edu import nn, optim
from tinygrad_edu.core.node import history

pytestmark = must_compile

rng = np.random.default_rng(0)
X, Y = rng.normal(size=(10, 3)), rng.integers(2, size=10)


def training_step(model, optimizer, loss_of=nn.cross_entropy):
    def step(x, y):
        loss = loss_of(model(x), y)
        loss.backward()
        optimizer.step()
        return loss

    return step


def state(model):
    return [(t.numpy(), t.grad, t.name) for t in model.tensors().values()]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "make",
    [
        optim.SGD,
        lambda p: optim.SGD(p, momentum=0.9, nesterov=True, weight_decay=0.1),
        lambda p: optim.RMSprop(p, momentum=0.5),
        optim.Adam,
        optim.AdamW,
    ],
)
def test_a_schedule_needs_no_new_program(make, dtype):
    def script(jit):
        model = nn.MLP([3, 4, 2], seed=0, dtype=dtype)
        optimizer = make(model.parameters())
        step = jit(training_step(model, optimizer))
        for i in range(1, 70):  # more than the programs that jit would make
            optimizer.lr = 0.1 / i
            yield step(X, Y), state(model), [dict(s) for s in optimizer.state]

    compare(script, tolerance=0)


@both_backends
def test_all_that_happens_in_a_training_run(backend, tmp_path):
    def script(jit):
        model = nn.Sequential(
            nn.Linear(3, 4, "tanh", seed=0),
            nn.BatchNorm(4),
            nn.Dropout(0.3, seed=1),
            nn.Linear(4, 2, seed=2),
        )
        optimizer = optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
        step = jit(training_step(model, optimizer))
        for change in [
            lambda: None,
            lambda: nn.save(tmp_path / "model.npz", model, optimizer),
            lambda: model[0].weight.data.__setitem__((0, 0), 5.0),
            lambda: nn.load(tmp_path / "model.npz", model, optimizer),
            lambda: nn.mse(model(X), np.ones((10, 2))).backward(),
            model.eval,
            model.train,
            lambda: setattr(model[0].bias, "requires_grad", False),
            lambda: setattr(optimizer, "momentum", 0.5),
            lambda: setattr(model[2], "p", 0.6),
            lambda: setattr(model[0], "activation", te.relu),
            lambda: model.layers.pop(2),
        ]:
            change()
            yield step(X, Y), step(X, Y), state(model)
        yield step(X[:3], Y[:3]), state(model)

    compare(script, backend, 1e-9)


@both_backends
def test_convolutions(backend):
    def script(jit):
        images = np.random.default_rng(0).normal(size=(10, 1, 6, 6))
        model = nn.Sequential(
            nn.Conv2d(1, 2, 3, padding=1, activation="relu", seed=0),
            nn.MaxPool2d(2),
            nn.Flatten(),
            nn.Linear(18, 2, seed=0),
        )
        step = jit(training_step(model, optim.SGD(model.parameters(), lr=0.1)))
        for _ in range(3):
            yield step(images, Y), state(model)

    exec(compare(script, backend).source, {})


@pytest.mark.parametrize("loss", [nn.mse, nn.squared_error, nn.binary_cross_entropy, nn.hinge])
def test_losses(loss):
    def script(jit):
        model = nn.MLP([3, 4, 1], "sigmoid", seed=0)
        step = jit(training_step(model, optim.SGD(model.parameters(), lr=0.1), loss))
        for y in (Y, 1 - Y, Y):
            yield step(X, y), state(model)

    compare(script, tolerance=0)


def by_data(p):
    p.data -= 0.1 * p.grad


def by_assignment(p):
    p.data = p.data - 0.1 * p.grad
    p.grad = 0


def under_no_grad(p):
    with te.no_grad():
        p -= 0.1 * p.grad
    p.zero_grad()


def by_element(p):
    p.data[0] -= 0.1 * p.grad[0]


def with_clipping(p):
    p.grad *= min(1.0, 0.01 / np.linalg.norm(p.grad))
    p.grad[...] = np.clip(p.grad, -0.005, 0.005)
    by_data(p)


def not_at_all(p):
    """Gradients add up."""


@pytest.mark.parametrize(
    "update", [by_data, by_assignment, under_no_grad, by_element, with_clipping, not_at_all]
)
def test_updates_written_by_hand(update):
    def script(jit):
        model = nn.MLP([3, 4, 2], seed=0)

        @jit
        def step(x, y):
            loss = nn.cross_entropy(model(x), y)
            loss.backward()
            for p in model.parameters():
                update(p)
            return loss.item()

        for _ in range(6):
            yield (
                step(X, Y),
                [
                    (p.numpy(), np.copy(p.grad))
                    for p in model.parameters()
                    if p.grad is not None
                ],
            )

    compare(script)


@agrees
def test_a_step_every_few_calls_with_its_own_schedule(jit):
    model, calls = nn.MLP([3, 2], seed=0), 0
    optimizer = optim.Adam(model.parameters())

    @jit
    def step(x, y):
        nonlocal calls
        calls += 1
        nn.cross_entropy(model(x), y).backward()
        if calls % 3 == 0:
            optimizer.lr = 0.1 * np.cos(calls / 100)
            optimizer.step()
            optimizer.zero_grad()

    for _ in range(40):
        yield step(X, Y), state(model), optimizer.lr


@both_backends
def test_a_schedule_and_a_check_written_with_math(backend):
    def script(jit):
        model = nn.MLP([3, 2], seed=0)
        optimizer = optim.SGD(model.parameters())
        plain_step = training_step(model, optimizer)

        @jit
        def step(i):
            optimizer.lr = (1 + math.cos(math.pi * i / 50)) / sqrt(100 + i)
            loss = plain_step(X, Y)
            assert not math.isnan(loss.item())
            return math.exp(loss.numpy()), math.floor(i / 2)

        for i in range(70):
            yield step(i), state(model)

    step = compare(script, backend)
    assert "import math" in step.source


@agrees
def test_an_optimizer_written_from_scratch(jit):
    class Momentum:
        def __init__(self, params):
            self.params, self.steps = params, 0
            self.velocities = [np.zeros_like(p.data) for p in params]

        def step(self):
            self.steps += 1
            for p, velocity in zip(self.params, self.velocities, strict=True):
                velocity *= 0.9
                velocity += p.grad
                p.data -= 0.1 * velocity / (1 - 0.9**self.steps)

    model = nn.MLP([3, 2], seed=0)
    step = jit(training_step(model, Momentum(model.parameters())))
    for _ in range(70):
        yield step(X, Y), [p.numpy() for p in model.parameters()]


@agrees
def test_momentum_kept_by_parameter(jit):
    model, velocity = nn.MLP([3, 2], seed=0), {}

    @jit
    def step(x, y):
        nn.cross_entropy(model(x), y).backward()
        for p in model.parameters():
            velocity[p] = 0.9 * velocity.get(p, 0) + p.grad
            p.data -= 0.1 * velocity[p]

    for _ in range(4):
        yield step(X, Y), state(model)


@pytest.mark.filterwarnings("ignore:step.. has no new gradient")
@agrees(gives_up="no new gradient")
def test_backward_inside_and_the_update_outside(jit):
    model = nn.MLP([3, 2], seed=0)
    optimizer = optim.SGD(model.parameters(), lr=0.1)
    backward, update = (
        jit(lambda: nn.cross_entropy(model(X), Y).backward()),
        jit(optimizer.step),
    )
    for plan in ("bu", "bU", "bbu", "uu", "Bu", "bUu"):
        for letter in plan:
            {"b": backward, "u": update, "U": optimizer.step}.get(
                letter, lambda: nn.cross_entropy(model(X), Y).backward()
            )()
        yield state(model)


@both_backends
def test_gradients_that_were_read_stay_as_they_were(backend):
    w = T([1, 2])

    @te.jit(backend=backend)
    def step(x):
        w.zero_grad()
        z = w + x
        (z * z).sum().backward()
        return w.grad, z

    seen = [step(A([i, i])) for i in range(3)]
    w.grad[:] = 0
    for i, (gradient, z) in enumerate(seen):
        close(z.grad, [2 + 2 * i, 4 + 2 * i])
        close(gradient, z.grad * (i < 2))  # the last one is w.grad itself


@agrees
def test_a_write_to_a_gradient_that_the_caller_holds(jit):
    w = T([1, 2])

    @jit
    def clip():
        w.grad[0] = 5
        return w.grad

    for is_held in (True, False, True, False):
        (w * w).sum().backward()
        held = w.grad if is_held else None
        yield clip() is held, copy.copy(held), w.grad.copy()


@both_backends
def test_momentum_in_plain_arrays(backend):
    def script(jit):
        w, velocity, previous = T([1, 2]), np.zeros(2), np.ones(2)

        @jit
        def step(x):
            w.zero_grad()
            (w * w * x).sum().backward()
            before = velocity.copy()
            velocity[:] = 0.9 * previous + w.grad
            previous[:] = before
            w.data -= 0.1 * velocity
            return before

        results = [step(np.full(2, k)) for k in (1.0, 2.0, 3.0, 4.0)]
        yield results, w, velocity, previous

    compare(script, backend)


@both_backends
def test_a_loss_that_stops_being_finite_warns(backend):
    w = T(1)
    step = te.jit(lambda x: np.log(w * x).backward(), backend)
    step(1.0), step(2.0)
    for _ in range(5):
        with pytest.warns(RuntimeWarning) as caught:
            step(0.0)
        assert "came from log" in str(caught[-1].message)


@agrees
def test_settings_that_change_keep_float32(jit):
    model = nn.MLP([3, 4, 2], seed=0, dtype=np.float32)
    optimizer = optim.SGD(model.parameters(), lr=0.1)

    @jit
    def step(temperature):
        scores = model(X) / temperature
        loss = nn.cross_entropy(scores, Y)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return 10 * loss, te.softmax(scores)

    for temperature in (1.0, 2.0, 4.0):
        yield step(temperature), state(model)


@agrees
def test_a_weight_that_is_computed_in_each_step(jit):
    layer, direction = nn.Linear(3, 2, seed=0), nn.Parameter(X[:3, :2])
    plain_step = training_step(layer, optim.SGD([direction], lr=0.1))

    @jit
    def step():
        layer.weight = direction / np.linalg.norm(direction)
        return plain_step(X, Y)

    for _ in range(3):
        yield step(), direction.numpy()


# The bookkeeping of gradients


@both_backends
def test_a_graph_from_before_a_compiled_step_is_refused(backend):
    model = nn.MLP([3, 2], seed=0)
    step = te.jit(training_step(model, optim.SGD(model.parameters())), backend)
    for _ in range(3):
        old, column = model(X).sum(), model[0].weight[:, 0]
        step(X, Y)
        with pytest.raises(RuntimeError, match="out of date"):
            old.backward()
        close(column.numpy(), model[0].weight.numpy()[:, 0])


@pytest.mark.parametrize("zeroes", [True, False])
@pytest.mark.parametrize("compiled", ["d", "g", "dg"])
def test_a_gradient_left_by_another_optimizers_pass(compiled, zeroes):
    def script(jit):
        d, g = T(1), T(1)
        for_d, for_g = optim.SGD([d], lr=0.1), optim.SGD([g], lr=0.1)

        def train(optimizer, loss):
            if zeroes:
                optimizer.zero_grad()
            loss.backward()
            optimizer.step()

        steps = {"d": lambda: train(for_d, 2 * d), "g": lambda: train(for_g, 10 * d * g)}
        steps |= {name: jit(steps[name]) for name in compiled}
        for name in "dgdgdg":
            try:
                steps[name]()
            except RuntimeError as error:
                yield str(error)
                for_d.zero_grad()
            yield d.item(), g.item(), copy.copy(d.grad), copy.copy(g.grad)

    compare(script)


@agrees
def test_an_update_by_a_gradient_that_was_read_outside(jit):
    d, g = T(1), T(1)

    @jit
    def update(p, change):
        p.data -= change

    for p, loss in [(d, lambda: 2 * d), (g, lambda: 10 * d * g)] * 2:
        loss().backward()
        try:
            update(p, 0.1 * p.grad)
        except RuntimeError as error:
            yield str(error)
        yield d.item(), g.item()


# The layers


class Net(nn.Module):
    """A module of one's own, with an array, a kept activation and a helper method."""

    def __init__(self, body):
        self.embedding, self.body = nn.Embedding(5, 4, seed=0), body
        self.norm, self.head = nn.LayerNorm(4), nn.Linear(4, 2, seed=0, bias=False)
        self.positions, self.folder = np.linspace(0, 1, 12).reshape(3, 4), Path()

    def features(self, tokens):
        out = self.body(self.embedding(tokens) + self.positions)
        return out[0] if isinstance(out, tuple) else out

    def forward(self, tokens):
        self.hidden = self.norm(self.features(tokens))
        return self.head(self.hidden[:, -1])


BODIES = {
    "RNN": lambda: nn.RNN(4, 4, seed=0),
    "GRU": lambda: nn.GRU(4, 4, seed=0),
    "LSTM": lambda: nn.LSTM(4, 4, seed=0),
    "attention": lambda: nn.SelfAttention(4, 2, causal=True, seed=0),
    "pooling": lambda: lambda x: x + nn.AvgPool2d(2)(x[:, None]).sum(),
}


@pytest.mark.parametrize("body", BODIES)
def test_sequence_models(body):
    def script(jit):
        model, draws = Net(BODIES[body]()), np.random.default_rng(0)
        optimizer = optim.Adam(model.parameters(), lr=0.1)

        @jit
        def step(tokens, y):
            losses = nn.multiclass_hinge(model(tokens), y, reduction="none")
            optimizer.zero_grad()
            losses.mean().backward()
            norm = optim.clip_grad_norm(model.parameters(), 1.0)
            optimizer.step()
            return losses, norm

        predict = jit(te.no_grad(model))
        for _ in range(6):
            tokens = draws.integers(5, size=(10, 3))
            yield step(tokens, Y), state(model), predict(tokens)
        with pytest.raises((ValueError, IndexError), match="-1"):
            step(tokens * 0 - 1, Y)

    compare(script, tolerance=1e-7)


# Gradients through a compiled function


@both_backends
def test_a_compiled_model_can_be_trained_from_outside(backend):
    def script(jit):
        model = nn.MLP([3, 4, 2], "tanh", seed=0)
        optimizer, forward = optim.SGD(model.parameters(), lr=0.1), jit(model)
        for _ in range(3):
            x = X.copy()
            loss = nn.cross_entropy(forward(x), Y)
            x[:] = 0
            loss.backward()
            yield loss, loss.find("z1").grad, state(model)
            optimizer.step()
        yield [(n.name, n.op, [f.label for f in n.marks]) for n in history(loss.node)]

    compare(script, backend, 1e-10, gives_up="with its graph")


@agrees
def test_transforms(jit):
    f = lambda x: (np.sin(x) * x[np.argsort(x)]).sum()
    w = T([1, 2, 3])
    functions = [
        jit(te.value_and_grad(f)),
        jit(te.hessian(f)),
        jit(lambda x: te.jvp(f, (x,), (x,))),
        jit(te.grad(jit(f))),
        jit(te.no_grad(te.grad(lambda x: f(x * w)))),
        jit(te.jacobian(te.softmax)),
    ]
    for x in X[:3]:
        yield [function(x) for function in functions]


@agrees(gives_up="with its graph")
def test_a_transform_of_a_compiled_function(jit):
    f = jit(lambda x: (np.sin(x) * x).sum())
    yield [(te.grad(f)(x), te.hessian(f)(x), f(x)) for x in X[:3]]


@agrees(gives_up="with its graph")
def test_no_grad_outside(jit):
    f = jit(lambda x: x * 2)
    for _ in range(2):
        yield f(T(1))
        with te.no_grad():
            yield f(T(1))


@agrees(gives_up="computed before the call")
def test_backward_into_a_graph_from_outside(jit):
    w = T([1, 2])
    step = jit(lambda h: (h * h).sum().backward())
    for _ in range(2):
        yield step(w * 3), w.grad


def test_a_second_backward_from_a_step_is_an_error():
    model = nn.MLP([3, 2], seed=0)
    loss = te.jit(training_step(model, optim.SGD(model.parameters())))(X, Y)
    with pytest.raises(RuntimeError, match="keeps no graph"):
        (2 * loss).backward()
    with pytest.raises(KeyError, match="keeps no graph"):
        loss.find("z1")


def test_a_write_to_a_detached_parameter_is_not_lost():
    with pytest.raises(ValueError, match="would not reach"):
        te.jit(lambda w: w.detach())(T([1, 2]))[0] = 5


@pytest.mark.parametrize("through_x", [True, False])
def test_a_transform_round_a_function_that_calls_backward(through_x):
    def script(jit):
        u = T([1, 2, 3])

        def f(x):
            used = (x * u if through_x else u * u).sum()
            used.backward()
            u.data -= 0.1
            return used + x.sum()

        yield te.grad(jit(f))(X[0])

    compare(script, gives_up="with its graph")


@agrees(gives_up="with its graph")
def test_a_second_loss_keeps_its_graph(jit):
    w = T([1, 2, 3])
    jit(lambda x: ((w * x).sum().backward(), (w * w).sum()))(X[0])[1].backward()
    yield w.grad


def test_arguments_and_old_weights_are_not_kept_alive():
    model = nn.MLP([3, 2], seed=0)
    step = te.jit(training_step(model, optim.SGD(model.parameters())))
    x = X.copy()
    references = [weakref.ref(x), weakref.ref(model[0].weight.node.value)]
    step(x, Y)
    del x
    gc.collect()
    assert [reference() for reference in references] == [None, None]


@pytest.mark.parametrize("jit", [True, "numba"])
def test_fit_gives_the_same_run(jit):
    def run(jit):
        model = nn.MLP([3, 4, 2], seed=0)
        options = {
            "validation": 0.2,
            "patience": 3,
            "schedule": lambda epoch: 0.1 / (1 + epoch),
        }
        history = nn.fit(model, X, Y, nn.cross_entropy, None, 8, 4, jit=jit, **options)
        return history, [p.numpy() for p in model.parameters()]

    assert_alike(run(jit), run(False), 1e-9)


def test_a_compiled_fit_that_diverges_keeps_finite_weights():
    def run(jit):
        model = nn.MLP([3, 4, 1], seed=0)
        with pytest.raises(FloatingPointError) as caught:
            nn.fit(model, X, Y, optimizer=optim.SGD(model.parameters(), lr=50), jit=jit)
        return str(caught.value), [p.numpy() for p in model.parameters()]

    assert_alike(run(True), run(False))


def test_copying_data_starts_a_new_gradient_after_a_compiled_copy():
    p, q = (te.Tensor([1.0], requires_grad=True) for _ in range(2))

    def copy_over():
        q.data = p.data

    te.jit(copy_over)()
    for _ in range(2):
        q.sum().backward()
        assert q.grad == 1
        copy_over()


def test_a_percentile_that_is_an_argument_keeps_float32():
    f = te.jit(lambda x, k: np.percentile(x, k))
    x = te.Tensor(np.arange(5, dtype=np.float32))
    assert [(f(x, k).item(), f(x, k).dtype) for k in (25.0, 50.0)] == [(1, "f4"), (2, "f4")]
