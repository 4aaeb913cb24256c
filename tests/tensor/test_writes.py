"""A graph keeps its values, and every write either takes effect or raises."""

import numpy as np
import pytest
from helpers import A, T, close

import tinygrad_edu as te
from tinygrad_edu import Tensor


def test_later_writes_do_not_reach_a_graph():
    source, a, i, picks = A([1, 1]), A([2, 5]), np.array([0, 0]), [1]
    x = Tensor(source, requires_grad=True)
    s = (x * x * a).sum() + x[i].sum() + np.take(x, picks).sum()
    source[:] = a[:] = 0
    i[:] = 1
    picks[0] = 0
    x.data[0] = 100
    s.backward()
    close(x.grad, [6, 11])


@pytest.mark.parametrize(
    "statement",
    [
        "W.data -= 0.5",
        "W.data *= W.data",
        "W.data[0, 0] += 1",
        "W.data[0] += 1",
        "W.data[:, 1] *= 2",
        "W.data[0][1] = 9",
        "W.data[W.data > 2] = 0",
        "W.data[[0, 0]] += 1",
        "W.data.fill(7)",
        "W.data.T[0] = 0",
        "W.data.ravel()[1] += 1",
        "W.data = W.data.T",
        "d = W.data; d[0] = 9; W.data = np.array(d) + np.linalg.norm(d)",
        "np.clip(W.data, 0, 2, out=W.data)",
        "np.add.at(W.data, ([0, 0], [1, 1]), 1)",
        "d = W.data; d[0, 0] += 1; d[0, 0] += 1; d -= 3; d[1] = 0",
        "for row in W.data: row += 1",
    ],
)
def test_writes_to_data_do_what_they_do_to_an_array(statement):
    class Plain:
        data = A([[1, 2], [3, 4]])

    W = T(Plain.data)
    loss = (W * W).sum()
    for target in (W, Plain):
        exec(statement, {"W": target, "np": np})
    close(W.data, Plain.data)
    loss.backward()
    close(W.grad, [[2, 4], [6, 8]])


@pytest.mark.parametrize(
    "statement",
    [
        "np.einsum('ii->i', y)[:] = 0",
        "np.rot90(y)[0] = 0",
        "np.diag(y)[0] = 0",
        "z = (y * 2).reshape(4, 1); z.T[0] = 0",
        "W.data.flat[0] = 0",
        "W.data.sort()",
        "np.copyto(W.data, 0)",
        "np.fill_diagonal(W.data, 0)",
        "W.numpy()[0] = 0",
        "W.data = np.zeros(3)",
        "W[0] = 0",
        "W -= 1",
        "W[0][0] = 0",
        "y.T[0] = 0",
        "y.reshape(-1)[0] = 0",
        "y.T.T[0][0] = 0",
        "np.flip(y)[0] = 0",
        "y.data[0] = 0",
        "y += np.ones((3, 2, 2))",
        "y.find('W').data = 0",
        "with te.no_grad(): y[0] = 0",
        "with te.no_grad(): W.T[0] = 0",
        "with te.no_grad(): np.fill_diagonal(W, 0)",
    ],
)
def test_other_writes_raise_and_change_nothing(statement):
    W = T([[1, 2], [3, 4]], "W")
    y = W * 1
    with pytest.raises((ValueError, RuntimeError)):
        exec(statement, {"W": W, "y": y, "np": np, "te": te})
    close(W.data, [[1, 2], [3, 4]])
    close(y.data, [[1, 2], [3, 4]])


def test_stale_data_cannot_undo_an_update():
    W = T([1, 2])
    old = W.data
    W.data += 1
    with pytest.raises(ValueError, match="changed"):
        old[0] += 1
    close(old, [1, 2])


def test_a_copy_of_data_is_an_ordinary_array():
    W = T([1, 2])
    mine = W.data.copy()
    mine[0] = 5
    mine += 1
    close(mine, [6, 3])
    close(W.data, [1, 2])


@pytest.mark.parametrize("start", [2.0, [2.0, 2.0]])
def test_pytorchs_update_under_no_grad(start):
    w = T(start)
    for _ in range(2):
        (w * w).sum().backward()
        with te.no_grad():
            for p in [w]:
                p -= 0.25 * p.grad
    assert w.requires_grad
    assert np.all(w.data == 0.5)


def test_a_slice_follows_its_base_and_its_write_loses_nothing():
    y = T([[1, 2], [3, 4]]) * 1
    row = y[0]
    y[0, 0] = 7
    close(row.data, [7, 2])
    row[1] = 5
    close(y.data, [[7, 5], [3, 4]])


def test_a_view_of_a_temporary_can_be_written():
    y = (T([1, 2]) * 2).reshape(2, 1)
    y[0] = 0
    close(y.data, [[0], [4]])


def test_a_scalar_is_not_a_view():
    y = T([1, 2]) * 1
    first = total = y[0]
    total += y[1]
    assert (first.item(), total.item(), y.tolist()) == (1, 3, [1, 2])


def test_integers_take_no_tracked_value():
    counts = Tensor([1, 2])
    with pytest.raises(TypeError, match="dtype=float"):
        counts[0] = T(1.5)
    with pytest.raises(TypeError, match="dtype=float"):
        counts += 0.5


def test_data_taken_earlier_keeps_its_values():
    W = T([1, 2])
    view = np.asarray(W.data[:1])
    W.data -= 0
    whole = np.asarray(W.data)
    W.data -= 1
    before = W.data
    W.data[0] = 7
    close(before, [0, 1])
    close(view, [1])
    close(whole, [1, 2])


def test_data_of_a_slice_reaches_the_parent_and_loses_nothing():
    W = Tensor(np.zeros((2, 2)))
    W[1, 1].data += 1
    row, corner = W[0], W[0, 1]
    W[0, 1] = 9
    row.data[0] = 5
    with pytest.raises(ValueError, match="changed"):
        corner.data += 1
    close(W.data, [[5, 9], [0, 1]])


def test_a_users_op_cannot_spoil_the_graph():
    buffer = np.zeros(2)

    def forward(x, scale):
        x[x < 0] = 0
        return np.multiply(x, scale["by"], out=buffer)

    def careless(g, out, x, scale):
        g[x < 0] = 0
        return g

    x, scale = T([-1, 2]), {"by": A([3, 3])}
    op = te.Op("relu", forward, lambda g, out, x, scale: g * (x > 0) * scale["by"])
    first, _ = op(x, scale=scale), op(x * 5, scale=scale)
    scale["by"][:] = 0
    first.sum().backward()
    close(np.stack([x.data, first.data, x.grad]), [[-1, 2], [0, 6], [0, 3]])
    with pytest.raises(ValueError, match="writes to one of its arguments"):
        (2 * te.Op("relu", forward, careless)(x, scale=scale)).sum().backward()
