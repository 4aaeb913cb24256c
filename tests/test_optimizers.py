import numpy as np
import pytest
from helpers import T, close

from tinygrad_edu import Tensor, nn, optim

SETTINGS = [
    ("SGD", {"lr": 0.1}),
    ("SGD", {"lr": 0.1, "momentum": 0.9, "weight_decay": 0.1}),
    ("SGD", {"lr": 0.1, "momentum": 0.9, "nesterov": True}),
    ("Adam", {}),
    ("Adam", {"lr": 0.1, "betas": (0.8, 0.9), "eps": 0.01, "weight_decay": 0.1}),
    ("AdamW", {}),
    ("RMSprop", {}),
    ("RMSprop", {"alpha": 0.9, "momentum": 0.5, "weight_decay": 0.1}),
]
# What `descend` returns for each of these with torch.optim (PyTorch 2.13, float64).
EXPECTED = [
    [0.3908563109881773, -0.34335046650969037],
    [-0.853918390895879, -0.059536760597071504],
    [-0.6580231202875607, -0.0975306199751741],
    [0.9950013204526545, -0.4950026824718168],
    [0.5371186369188398, -0.09510831398554856],
    [0.9949514348408474, -0.4949777967510665],
    [0.7329259658411951, -0.283001062704303],
    [0.8334924343663709, -0.3450563225229627],
]


def descend(optimizer, w):
    for _ in range(5):
        optimizer.zero_grad()
        (w**4).sum().backward()
        optimizer.step()
    return w.tolist()


@pytest.mark.parametrize(("case", "expected"), list(zip(SETTINGS, EXPECTED, strict=True)))
def test_five_steps_end_where_pytorchs_do(case, expected):
    w = T([1, -0.5])
    close(descend(getattr(optim, case[0])([w], **case[1]), w), expected)


@pytest.mark.parametrize(("name", "settings"), SETTINGS)
def test_float32_stays_float32(name, settings):
    w = Tensor(np.float32([1, -0.5]), requires_grad=True)
    optimizer = getattr(optim, name)([w], **settings)
    optimizer.lr = np.float64(0.01)
    descend(optimizer, w)
    arrays = [v for v in optimizer.state[0].values() if isinstance(v, np.ndarray)]
    assert {array.dtype for array in (w, w.grad, *arrays)} == {np.dtype(np.float32)}


def test_a_parameter_without_a_gradient_stays():
    used, unused = T(1), T(1)
    descend(optim.AdamW([used, unused]), used)
    assert unused.item() == 1 != used.item()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: optim.SGD([]), "none"),
        (lambda: optim.SGD(nn.MLP([1, 1])), r"parameters\(\)"),
        (lambda: optim.SGD([np.ones(2)]), "ndarray"),
        (lambda: optim.SGD([T(1) * 0.1]), "computed"),
        (lambda: optim.SGD([T(1)], lr=-1), "lr"),
        (lambda: optim.SGD([T(1)], nesterov=True), "momentum"),
        (lambda: optim.Adam([T(1)], betas=(0.9, 1)), "betas"),
    ],
)
def test_misuse_is_named(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()


def test_a_step_without_a_new_gradient_warns():
    stale = optim.SGD(nn.Linear(2, 1).parameters(), lr=0.1)
    nn.Linear(2, 1)([1.0, 2.0]).backward()
    with pytest.warns(RuntimeWarning, match="no new gradient"):
        stale.step()


@pytest.mark.parametrize("size", [0.1, 1.0, 1e30])
def test_clip_grad_norm(size):
    a, b, unused = (Tensor(np.ones(1, np.float32), requires_grad=True) for _ in range(3))
    (3 * size * a + 4 * size * b).backward()
    assert optim.clip_grad_norm([a, b, a, unused], 1) == pytest.approx(5 * size)
    expected = np.float32([[3], [4]]) * min(size, 0.2)
    np.testing.assert_allclose([a.grad, b.grad], expected, 1e-6, strict=True)
    assert unused.grad is None
