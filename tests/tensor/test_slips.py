"""A learner's slip is right or refused, and the sound programs that look like it still run."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import A, T, close
from scipy.optimize import minimize

import tinygrad_edu as te
from tinygrad_edu import Tensor, nn, optim

quiet = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def sgd(*params):
    return optim.SGD(params, lr=0.1)


def by_optimizer(w):
    return sgd(w).step


def by_data(w):
    def update():
        w.data -= 0.1 * w.grad

    return update


def by_element(w):
    def update():
        w.data[0] -= 0.1 * w.grad[0]

    return update


def under_no_grad(w):
    return te.no_grad(lambda: w.__isub__(0.1 * w.grad))


def after_zeroing(w):
    def update():
        g, w.grad = w.grad, None
        w.data = w.data - 0.1 * g

    return update


UPDATES = [by_optimizer, by_data, by_element, under_no_grad, after_zeroing]

# Only a value's own gradient trains it


@pytest.mark.parametrize("updater", UPDATES)
def test_a_loss_from_before_the_update_is_refused(updater):
    w, other = T([1], "w"), T(1)
    update, loss = updater(w), (w**2).sum() + other
    loss.backward()
    update()
    with pytest.raises(RuntimeError, match=r"changed 'w'.*Compute the loss again"):
        loss.backward()
    assert (w.item(), other.grad) == (0.8, 1)


@pytest.mark.parametrize("carry", [lambda old, w: old + w**2, lambda h, w: np.tanh(w * h + 1)])
def test_a_running_loss_or_a_carried_state_is_refused(carry):
    w = T(1)
    optimizer, kept = sgd(w), carry(0, w)
    kept.backward()
    optimizer.step()
    optimizer.zero_grad()
    with pytest.raises(RuntimeError, match=r"loss\.item\(\).*\.detach\(\)"):
        carry(kept, w).backward()
    carry(kept.detach(), w).backward()


def test_a_check_by_hand_and_summed_batches_and_old_pictures_are_allowed():
    w = T([1, 2], "w")
    first, second = (w**2).sum(), (3 * w).sum()
    w.data[0] += 1e-6
    first.backward()
    second.backward()
    close(w.grad, [5, 7])
    sgd(w).step()
    assert "w" in te.draw(first).source and "w" in str(te.explain(first))


@pytest.mark.parametrize("updater", UPDATES[:4])
def test_a_gradient_left_by_the_other_network_is_refused(updater):
    d, g = T([1], "d"), T([1])
    step_d, step_g = updater(d), updater(g)
    (2 * d).backward()
    step_d()
    (10 * d * g).backward()
    step_g()
    (2 * d).backward()
    with pytest.raises(RuntimeError, match=r"'d'.*zero_grad\(\)"):
        step_d()
    assert d.item() == 0.8


@pytest.mark.parametrize(
    "zero", ["p.zero_grad()", "p.grad = 0", "p.grad[:] = 0", "p.grad *= 0", "p.grad = None"]
)
def test_a_gan_that_zeroes_its_gradients(zero):
    d, g = T([1]), T([1])
    d.grad, g.grad, for_d, for_g = 0, 0, sgd(d), sgd(g)
    for _ in range(3):
        exec(zero, {"p": d})
        (2 * d).backward()
        for_d.step()
        for _ in range(2):
            exec(zero, {"p": g})
            (d * g).backward()
            for_g.step()
    close(A([d.item(), g.item()]), [0.4, 1 - 0.2 * (0.8 + 0.6 + 0.4)])


def test_an_optimizer_that_steps_every_second_pass_gets_the_sum():
    fast, slow = T(0), T(0)
    often, seldom = sgd(fast), sgd(slow)
    for turn in range(6):
        (fast + slow).backward()
        for optimizer in (often, seldom)[: 1 + turn % 2]:
            optimizer.step()
            optimizer.zero_grad()
    close(A([fast.item(), slow.item()]), [-0.6, -0.6])


def test_two_optimizers_can_share_summed_batches_without_zero_grad():
    a, b = T(0), T(0)
    optimizers = sgd(a), sgd(b)
    for _ in range(3):
        (a + b).backward()
        (a + b).backward()
        for optimizer in optimizers:
            optimizer.step()
    close(A([a.item(), b.item()]), [-0.6, -0.6])


@pytest.mark.parametrize("compiled", [False, True])
def test_a_parameter_in_two_optimizers_takes_both_steps(compiled):
    shared, own, unused = T(0), T(0), T(0)
    first, second = sgd(shared, unused), sgd(shared, own, unused)
    unused.backward()
    first.step()

    def step():
        (shared + own).backward()
        first.step()
        second.step()

    step = te.jit(step) if compiled else step
    for _ in range(3):
        step()
    close(A([shared.item(), own.item(), unused.item()]), [-0.6, -0.3, -0.1])


def test_a_gradient_penalty_and_a_meta_learning_step():
    w = T(2)
    optimizer = sgd(w)
    for expected in (4, 3.2):  # the slope of (d(wx)/dx)² = w²
        optimizer.zero_grad()
        (te.grad(lambda x: w * x)(1.0) ** 2).backward()
        close(w.grad, expected)
        optimizer.step()
    w.zero_grad()
    adapted = w - 0.25 * te.grad(lambda v: v**2)(w)
    (adapted**2).backward()
    close(w.grad, w.item() / 2)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda t: pickle.loads(pickle.dumps(t))])
def test_a_copy_holds_no_node_number(clone):
    w, later = T(1), T(1)
    for leaf in (w, later):
        (leaf * leaf).backward()
        sgd(leaf).step()
    assert pickle.dumps(w) == pickle.dumps(later)
    twin = clone(w)
    (twin * twin).backward()
    assert twin.grad == 1.6


# No finite gradient from an overflow


@quiet
@pytest.mark.parametrize(
    ("f", "x"),
    [
        (lambda x: np.log(1 + np.exp(x)), 1000),
        (lambda z: -np.log(te.softmax(z))[1], [900, 0]),
        (lambda z: -np.log(te.sigmoid(z)), -1000),
        (lambda w: np.log(1 + np.exp(A([1000, -1]) * w)).sum(), 1),
        (lambda x: np.sqrt(x * x + 1), 1e200),
    ],
)
def test_an_overflow_gives_nan(f, x):
    leaf = T(x)
    with pytest.warns(RuntimeWarning, match=r"gradient is NaN.*came from.*te\.softplus"):
        f(leaf).backward()
    slopes = te.grad(f)(A(x)), te.jacobian(f)(A(x)), te.jvp(f, (A(x),), (A(x),))[1]
    assert all(np.isnan(slope).all() for slope in (leaf.grad, *slopes))


@quiet
@pytest.mark.parametrize("copies", [1, 40])
def test_the_finite_entries_keep_their_repair(copies):
    x = A([1000, -1, 4])
    f = lambda x: np.tile(np.where(x < 9, np.sqrt(te.relu(x)), np.log(1 + np.exp(x))), copies)
    expected, pull = A([np.nan, 0, 0.25]), te.vjp(f, x)[1]
    close(pull(np.tile([0, 1, 1], copies))[0], [0, 0, 0.25 * copies])
    np.testing.assert_equal(pull(np.ones(3 * copies))[0], expected * copies)
    np.testing.assert_equal(te.jacobian(f)(x)[:3], np.diag(expected))
    np.testing.assert_equal(te.jvp(f, (x,), (np.ones(3),))[1][:3], expected)


def test_masks_of_minus_infinity():
    x = T([0, 0, 0])
    te.log_softmax(x + A([0, 0, -np.inf]))[0].backward()
    close(x.grad, [0.5, -0.5, 0])


@quiet
def test_scipys_line_search_may_step_into_an_overflow():
    x, y, values = A([[1000], [2000], [-1000]]), A([1, -1, -1]), []

    def both(w):
        values.append(te.value_and_grad(lambda w: np.log(1 + np.exp(-y * (x @ w))).sum())(w))
        return values[-1]

    result = minimize(both, A([1e-3]), jac=True)
    assert any(np.isinf(value) for value, _ in values)
    assert result.success and abs(result.x) < 1e-8


@pytest.mark.parametrize(
    "square",
    [
        lambda w: np.linalg.norm(w) ** 2,
        lambda w: np.linalg.norm(w[None], "fro") ** 2.0,
        lambda w: np.square(np.sqrt(w @ w)),
        lambda w: (n := np.linalg.norm(w)) * n,
        lambda w: np.power((w @ w) ** 0.5, 2),
        lambda w: (np.linalg.norm(w[:, None], axis=1) ** 2).sum(),
        lambda w: np.hypot(*w) ** 2,
        lambda w: np.linalg.norm(w) * np.linalg.norm(w),
        lambda w: (3 * np.linalg.norm(w) / 6) ** 2 * 4,
        lambda w: (abs(w) ** 2).sum(),
        lambda w: 2 * np.std(np.concatenate([w, -w])) ** 2,
    ],
)
@pytest.mark.parametrize("at", [[0, 0], [3, 4]])
def test_the_square_of_a_norm_is_smooth(square, at):
    close(te.hessian(lambda w: 0.5 * square(w))(A(at)), np.eye(2))


def test_small_corners():
    assert te.grad(lambda p: 0.0**p)(0.0) == 0
    with pytest.warns(RuntimeWarning):
        assert te.grad(np.std)(np.zeros(0)).shape == (0,)


# Views


def test_a_slice_has_numpys_value_and_its_gradient():
    x = T([1, 2, 3])
    u = x * 1
    first = u[:2]
    u[0] = 10 * u[2]
    total = first.sum()
    total.backward()
    assert total.item() == 32
    close(x.grad, [0, 1, 10])


@pytest.mark.parametrize(
    "program",
    [
        "v = y[0]; y += 1",
        "v = y[:, 1]; y[[0, 0], 1] = 7",
        "v = y[:1][0]; y[0, 1] = 7",
        "v = y[0]; w = y[:, 0]; w[0] = 7",
        "v = y[0]; w = y[:, 0]; w *= 3",
        "v = y[0, 0]; y[0] = 7",
        "v = y[0][..., 0]; y[0] = 7",
        "v = y; w = y[0][..., 0]; w += 1",
        "v = y[0].copy(); y[0] = 7",
        "v, _ = y; y[y > 1] = 0",
        "a, b = y[0], y[1]; y[0] = b; y[1] = a; v = y",
    ],
)
def test_slices_follow_writes_as_in_numpy(program):
    ours, numpys = {"y": T([[1, 2], [3, 4]]) * 1}, {"y": A([[1, 2], [3, 4]])}
    for names in (ours, numpys):
        exec(program, names)
    close(ours["v"].numpy(), numpys["v"])


def test_a_slice_whose_elements_stay_keeps_its_gradient():
    H = Tensor(np.zeros((3, 1)))
    H[0] = T([1])
    states = []
    for t in range(2):
        states.append(H[t])
        H[t + 1] = 3 * states[t]
    H[2].backward()
    close([h.grad for h in states], [[9], [3]])


@pytest.mark.parametrize("view", [np.transpose, np.ravel, lambda y: y.T[0], np.flip])
def test_another_view_is_refused_after_a_write(view):
    y = T([[1, 2], [3, 4]]) * 1
    seen, kept = view(y), view(y).copy()
    y[0, 0] = 7
    with pytest.raises(ValueError, match=r"\.copy\(\)"):
        seen.sum()
    assert 7 not in kept


def test_a_row_of_a_parameter_follows_its_updates():
    W = T([[1, 2]])
    row, optimizer = W[0], sgd(W)
    for _ in range(2):
        row.sum().backward()
        optimizer.step()
    close(row.numpy(), [0.8, 1.8])


@pytest.mark.parametrize(
    "statement",
    [
        "w.detach()[0] = 5",
        "w.detach().data[0] = 5",
        "w[:1].detach().fill(5)",
        "d = w.detach(); d -= 1",
    ],
)
@pytest.mark.parametrize("make", [T, nn.Parameter])
def test_a_write_to_a_detached_parameter_is_refused(statement, make):
    with pytest.raises(ValueError, match=r"w\.data\[0\] = 5"):
        exec(statement, {"w": make([1.0, 2.0])})


@pytest.mark.parametrize("state", [T([1, 2]) * 1, Tensor([1.0, 2.0])])
def test_a_detached_state_can_be_written(state):
    h = state.detach()
    h[0] = 0
    assert (h.tolist(), state.tolist()) == ([0, 2], [1, 2])


@pytest.mark.parametrize(
    "write", ["w.grad[:] = 1", "w.grad.fill(1)", "w.grad = 1", "w.grad *= 1"]
)
def test_a_gradient_written_after_a_step_is_applied(write):
    w = T([0, 0])
    optimizer = sgd(w)
    w.sum().backward()
    optimizer.step()
    exec(write, {"w": w})
    optimizer.step()
    close(w.numpy(), [-0.2, -0.2])


# Arguments


@pytest.mark.parametrize(
    ("statement", "cure"),
    [
        ("k.transpose(0, 1)", "swapaxes"),
        ("k.transpose(-2, -1)", "swapaxes"),
        ("k[None].transpose(1, 2)", "swapaxes"),
        ("Tensor([1.0], np.float32)", "dtype=np.float32"),
        ("te.leaky_relu(k, True)", "a number"),
        ("optim.SGD([k], 0.1, 0.9, 0.5)", "by name"),
        ("optim.SGD([k], 0.1, True)", "by name"),
        ("optim.Adam([k], 0.1, 0.9)", "a pair"),
        ("optim.SGD([Tensor([1.0]), k])", "requires_grad=True"),
        ("optim.Adam([Tensor([1], True, dtype=np.float16)])", "float32"),
        ("te.Op('two', lambda x: (x, x), None)(k)", "returned 2 arrays"),
    ],
)
def test_an_argument_that_was_meant_otherwise_is_refused(statement, cure):
    with pytest.raises((TypeError, ValueError), match=cure):
        exec(statement, {**globals(), "k": T(np.eye(2))})


def test_arguments_keep_numpys_meaning():
    k, out = T([[1, 2], [3, 4]]), Tensor(np.zeros((2, 2)))
    close(np.transpose(k, (0, 1)).numpy(), [[1, 2], [3, 4]])
    close(k.transpose(1, 0).numpy(), [[1, 3], [2, 4]])
    assert np.clip(k, 2, 3, out) is out
    close(out.numpy(), [[2, 2], [3, 3]])


def test_an_optimizer_takes_a_frozen_tensor():
    w, frozen = T(1), T(1)
    frozen.requires_grad = False
    optimizer = sgd(w, frozen)
    (w * frozen).backward()
    optimizer.step()
    assert (w.item(), frozen.item()) == (0.9, 1)


def test_a_table_times_a_tensor():
    table = pd.DataFrame({"a": [1, 2], "b": [True, False]})
    close(te.grad(lambda w: (table @ w).sum())([0.0, 0.0]), [3, 1])
    close(te.grad(lambda w: table["a"] @ w)([0.0, 0.0]), [1, 2])
    assert isinstance(table[["a"]] @ A([1]), pd.Series)
