"""Each quick path agrees with the plain one."""

import copy
import tracemalloc

import numpy as np
import pytest
from helpers import T, close

import tinygrad_edu as te
from tinygrad_edu import Tensor, nn
from tinygrad_edu.core.sweep import sweep

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

POWERS = [lambda x, p=p: x**p for p in (*range(-9, 10), 3.0, 2.5)]
SUMS = [
    lambda x, name=name, axis=axis, keep=keep: getattr(x, name)(axis, keepdims=keep)
    for name in ("sum", "mean")
    for axis in (None, (), 0, 1, 2, -1, (0, 1), (1, 2), (0, 2), (0, 1, 2))
    for keep in (False, True)
]


def samples(dtype):
    x = np.random.default_rng(0).uniform(0.5, 2, (40, 9, 16)).astype(dtype)
    odd = x.copy()
    odd[0, 0, :4], odd[1, 1, 0], odd[2] = [0, -0.0, np.inf, -np.inf], np.nan, -x[2]
    return x, odd, np.asfortranarray(x), x[:0]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_powers_sums_products_and_relu_are_numpys(dtype):
    matrix = np.ones((16, 3), dtype)
    pairs = [(f, f) for f in (*POWERS, *SUMS, lambda x: x @ matrix, lambda x: x[:, 0] @ matrix)]
    for ours, numpys in [*pairs, (te.relu, lambda x: np.maximum(x, 0))]:
        for x in samples(dtype):
            result = ours(Tensor(x)).numpy()
            tolerance = 16 * np.finfo(dtype).eps
            np.testing.assert_allclose(result, numpys(x), tolerance, strict=True)


def test_softmax_of_many_short_rows():
    x = 300 * np.random.default_rng(0).normal(size=(40, 9, 16))
    e = np.exp(x - x.max(-1, keepdims=True))
    close(te.softmax(x), e / e.sum(-1, keepdims=True))


def recurrence(W, steps=5):
    H = Tensor(np.ones((steps + 1, 32, 32)))
    for t in range(steps):
        H[t + 1] = np.tanh(H[t] @ W)
    return H


def random_program(rng, W):
    """Reads and writes of a large tensor, which some other values go on using."""
    H, kept = recurrence(W), []
    indices = [0, -1, slice(1, 4), (..., 2), [1, 1, 3], (2, [0, 0], 5), np.arange(6) > 3]
    for _ in range(12):
        index, choice = indices[rng.integers(len(indices))], rng.integers(6)
        if choice < 2:
            H[index] = np.sin(H[index])
        elif choice == 2:
            H[index] += W[0, 0]
        else:
            kept.append([H[index], H * 2, H.copy(), copy.copy(H)][rng.integers(4)])
    return sum((part * part).mean() for part in [*kept, H]), H


@pytest.mark.parametrize("seed", range(40))
def test_writes_in_place_agree_with_copies(seed, monkeypatch):
    results = []
    for large in (1, np.inf):
        for module in ("ops.indexing", "tensor.writes"):
            monkeypatch.setattr(f"tinygrad_edu.{module}.LARGE", large)
        W = T(np.random.default_rng(0).normal(size=(32, 32)) / 6)
        loss, H = random_program(np.random.default_rng(seed), W)
        plain = sweep({loss.node: np.float64(1)}, watch=lambda *edge: None)  # with no `work`
        loss.backward()
        loss.backward()
        close(W.grad, 2 * plain[W.node])
        with te.no_grad():
            unrecorded, _ = random_program(np.random.default_rng(seed), W)
        close(unrecorded.item(), loss.item())
        results.append([loss.item(), H.numpy(), H.grad, W.grad])
    for quick, copied in zip(*results, strict=True):
        close(quick, copied)


def test_earlier_values_and_second_derivatives_survive_writes_in_place():
    W = np.eye(32) / 2
    H = recurrence(T(W))
    before, row, expected = H.numpy(), H.numpy()[2], np.array(H.numpy())
    with pytest.raises(IndexError):
        H[99] = 0
    del before
    H[2] = 0
    close(row, expected[2])
    assert "tanh" in te.draw(H.sum()).source

    def stacked(s):
        h = np.ones((32, 32))
        for _ in range(5):
            h = np.tanh(h @ (s * W))
        return h.sum()

    close(te.hessian(lambda s: recurrence(s * W)[-1].sum())(1.0), te.hessian(stacked)(1.0))


def test_a_write_to_untracked_data_does_not_reach_a_graph_or_a_snapshot():
    X, w = Tensor(np.zeros(5000)), T(1)
    X[0] = 1
    loss, snapshots = (w * X).sum(), [X.numpy()[:2], X.data, X.detach(), copy.copy(X)]
    X[0] = 2
    X[1] = 3
    loss.backward()
    assert w.grad == 1 and X[:2].tolist() == [2, 3]
    assert all(np.asarray(snapshot)[:2].tolist() == [1, 0] for snapshot in snapshots)


def test_a_loop_that_writes_needs_memory_in_proportion_to_its_length():
    peaks = []
    for steps in (30, 300):
        tracemalloc.start()
        recurrence(T(np.eye(32)), steps).sum().backward()
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 12 * peaks[0]


@pytest.mark.parametrize("rows", [3, 3000])
@pytest.mark.parametrize("masked", [0.0, -np.inf])
def test_cross_entropy_of_few_and_many_rows(rows, masked):
    z = np.random.default_rng(0).normal(size=(rows, 4)) + np.array([0, 0, 0, masked])
    close(nn.cross_entropy(z, np.ones(rows, int)).item(), -te.log_softmax(z)[:, 1].mean())
