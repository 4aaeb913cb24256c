"""Sliding windows, convolution and pooling, against their definitions and against PyTorch."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_edu as te
from tinygrad_edu import Tensor, nn, optim
from tinygrad_edu.ops import windows

thorough = settings(max_examples=40, deadline=None)


def pairs(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


def window_by_window(function, x, size, stride, padding, fill=0.0):
    """The definition: `function` turns one window of every image into one pixel of each."""
    x = np.pad(x, [(p, p) for p in (0, 0, *padding)], constant_values=fill)
    tops = range(0, x.shape[2] - size[0] + 1, stride[0])
    lefts = range(0, x.shape[3] - size[1] + 1, stride[1])
    rows = [[function(x[:, :, i : i + size[0], j : j + size[1]]) for j in lefts] for i in tops]
    return np.stack([np.stack(row, -1) for row in rows], -2)


def derivatives(f, tensors):
    """The value of `f`, a gradient for each tensor, and the gradient of those gradients."""
    out = f(*tensors)
    g = np.random.default_rng(1).normal(size=out.shape)
    first = te.grad(lambda *t: (g * f(*t) ** 2).sum(), tuple(range(len(tensors))))(*tensors)
    sum(np.sin(part).sum() for part in first).backward()
    found = [out.numpy(), *(part.numpy() for part in first), *(t.grad for t in tensors)]
    for tensor in tensors:
        tensor.zero_grad()
    return found


def assert_same_to_second_order(f, reference, *arrays):
    tensors = [Tensor(array, requires_grad=True) for array in arrays]
    for ours, right in zip(
        derivatives(f, tensors), derivatives(reference, tensors), strict=True
    ):
        assert ours.shape == right.shape
        assert_allclose(ours, right, rtol=1e-7, atol=1e-8)


def small_network(dtype=np.float64):
    rng = np.random.default_rng(0)
    return nn.Sequential(
        nn.Conv2d(1, 4, 3, padding="same", activation="relu", seed=rng, dtype=dtype),
        nn.MaxPool2d(2),
        nn.Conv2d(4, 3, 2, stride=2, activation="tanh", seed=rng, dtype=dtype),
        nn.Flatten(),
        nn.Linear(12, 2, seed=rng, dtype=dtype),
    )


def bars(n):
    """Noisy 8 × 8 images, each with a lying (0) or a standing (1) bar."""
    rng = np.random.default_rng(0)
    X, y = 0.2 * rng.normal(size=(n, 1, 8, 8)), rng.integers(2, size=n)
    for image, standing, place in zip(X[:, 0], y, rng.integers(8, size=n), strict=True):
        (image.T if standing else image)[place] += 1
    return X, y


# sliding_window_view


@pytest.mark.parametrize(
    ("shape", "size", "axis"),
    [
        ((6,), 3, None),
        ((6,), 6, None),
        ((6,), 5, -1),
        ((6,), 0, 0),
        ((3, 4), (2, 2), None),
        ((3, 4), [3, 3], (0, 1)),
        ((3, 4), (2, 3), (1, 0)),
        ((2, 7), (3, 4), (1, 1)),
        ((2, 3, 4), 2, 1),
    ],
)
def test_windows_act_like_picking_the_elements(shape, size, axis):
    x = np.random.default_rng(0).normal(size=shape)
    numbers = sliding_window_view(np.arange(x.size).reshape(shape), size, axis)
    assert_same_to_second_order(
        lambda t: sliding_window_view(t, size, axis=axis), lambda t: t.ravel()[numbers], x
    )


def test_windows_refuse_writes_and_bad_sizes():
    x = Tensor([1.0, 2.0, 3.0], name="x")
    with pytest.raises(ValueError, match="view"):
        sliding_window_view(x, 2, writeable=True)[0, 0] = 5
    with pytest.raises(ValueError, match=r"'x' of shape \(3,\).*larger"):
        sliding_window_view(x, 4)
    with pytest.raises(ValueError, match="2 window_shape"):
        sliding_window_view(x, (2, 2))


# Conv2d


@thorough
@given(pairs(1, 3), pairs(1, 3), pairs(0, 2), pairs(3, 5), st.tuples(*[st.integers(1, 3)] * 3))
def test_convolution_matches_its_definition(size, stride, padding, image, counts):
    n, channels, filters = counts
    rng = np.random.default_rng(0)
    shapes = (n, channels, *image), (filters, channels, *size), filters

    def reference(x, w, b):
        weigh = lambda patch: (patch[:, None] * w).sum((2, 3, 4)) + b
        return window_by_window(weigh, x, size, stride, padding)

    def convolution(x, w, b):
        layer = nn.Conv2d(channels, filters, size, stride, padding)
        layer.weight, layer.bias = w, b
        return layer(x)

    arrays = [0.3 * rng.normal(size=shape) for shape in shapes]
    assert_same_to_second_order(convolution, reference, *arrays)


@pytest.mark.parametrize("band", [1, 500])
@pytest.mark.parametrize("small_batch", [0, 100])
def test_the_size_of_a_band_changes_nothing(band, small_batch, monkeypatch):
    monkeypatch.setattr(windows, "SMALL_BATCH", small_batch)
    layer = nn.Conv2d(2, 3, 3, stride=(2, 1), padding=1, seed=0)
    x = Tensor(np.random.default_rng(0).normal(size=(2, 2, 9, 6)), requires_grad=True)
    f = lambda x, w: windows.CONV2D(x, w, layer.bias, stride=(2, 1), padding=(1, 1))
    whole = derivatives(f, [x, layer.weight])
    monkeypatch.setattr(windows, "BAND", band)
    for banded, right in zip(derivatives(f, [x, layer.weight]), whole, strict=True):
        assert_allclose(banded, right, rtol=1e-7)


def test_the_order_in_memory_changes_nothing(monkeypatch):
    model = nn.Sequential(nn.Conv2d(2, 3, 3, (2, 1), 1, seed=0), nn.MaxPool2d(3, 2, 1))
    x = Tensor(np.random.default_rng(0).normal(size=(3, 2, 9, 6)), requires_grad=True)
    results = []
    for small_batch in (0, 100):
        monkeypatch.setattr(windows, "SMALL_BATCH", small_batch)
        model.zero_grad()
        results.append([*derivatives(model, [x]), model[0].weight.grad])
    for batch_last, columns_last in zip(*results, strict=True):
        assert_allclose(batch_last, columns_last, rtol=1e-7)


def test_the_patch_matrix_is_never_held_whole():
    x = Tensor(np.ones((64, 4, 64, 64)), requires_grad=True)
    layer = nn.Conv2d(4, 4, 7, padding="same", seed=0)
    tracemalloc.start()
    layer(x).sum().backward()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 * x.numpy().nbytes  # the patches would be 49 times the images


def test_a_filter_is_not_flipped():
    layer = nn.Conv2d(1, 1, (1, 2))
    layer.weight.data = [[[[1, 10]]]]
    assert layer([[[[1, 2, 3]]]]).tolist() == [[[[21, 32]]]]


def test_starting_weights_suit_the_activation():
    layer = nn.Conv2d(20, 30, 3, activation="relu", seed=0)
    assert layer.weight.numpy().var() == pytest.approx(2 / (20 * 9), rel=0.1)
    assert_array_equal(layer.weight.data, nn.Conv2d(20, 30, 3, 1, 0, "relu", 0).weight.data)


# MaxPool2d


@thorough
@given(pairs(1, 3), pairs(1, 3), pairs(3, 6), st.booleans(), st.booleans())
def test_pooling_matches_its_definition(size, stride, image, padded, tied):
    x = np.random.default_rng(0).normal(size=(2, 2, *image))
    padding = tuple(padded * (k // 2) for k in size)
    top = lambda patch: patch.max((2, 3))
    reference = lambda t: window_by_window(top, t, size, stride, padding, -np.inf)
    pool = nn.MaxPool2d(size, stride, padding)
    assert_same_to_second_order(pool, reference, x.round() if tied else x)


@pytest.mark.parametrize("side", [2, 16, 17])
def test_ties_share_evenly(side):
    gradient = te.grad(lambda x: nn.MaxPool2d(side)(x).sum())(np.ones((1, 1, side, side)))
    assert_allclose(gradient, 1 / side**2)


def test_losers_get_zero_even_from_an_infinite_gradient():
    x = np.array([[[[0.0, -1], [-2, -3]]]])
    gradient = te.grad(lambda x: np.sqrt(nn.MaxPool2d(2)(x)).sum())(x)
    assert gradient.ravel().tolist() == [np.inf, 0, 0, 0]


def test_pooling_does_not_hide_a_nan():
    assert np.isnan(nn.MaxPool2d(2)([[[[1, np.nan], [2, 3]]]]).item())


def test_pooling_pads_negative_integers_with_a_border_that_never_wins():
    assert nn.MaxPool2d(2, padding=1)([[[-1, -2], [-3, -4]]]).tolist() == [[[-1, -2], [-3, -4]]]


def test_the_border_takes_no_gradient_and_stays_out_of_the_graph():
    pool = nn.MaxPool2d(2, padding=1)
    lowest = np.full((1, 1, 1), np.finfo(float).min)
    assert te.vjp(pool, lowest)[1](np.ones((1, 1, 1)))[0].item() == 1
    assert "infinity" not in te.draw(pool(Tensor([[[1.0]]], requires_grad=True))).source


# Networks


def test_gradients_match_pytorch():
    torch = pytest.importorskip("torch")
    model, (X, y) = small_network(), bars(5)
    nn.cross_entropy(model(X), y).backward()

    F = torch.nn.functional
    twins = [torch.tensor(p.numpy(), requires_grad=True) for p in model.parameters()]
    a = F.max_pool2d(F.conv2d(torch.tensor(X), *twins[:2], padding="same").relu(), 2)
    a = F.conv2d(a, *twins[2:4], stride=2).tanh()
    F.cross_entropy(a.flatten(1) @ twins[4] + twins[5], torch.tensor(y)).backward()
    for ours, theirs in zip(model.parameters(), twins, strict=True):
        assert_allclose(ours.grad, theirs.grad.numpy(), atol=1e-12)


def test_a_network_learns_and_survives_saving(tmp_path):
    model, (X, y) = small_network(), bars(300)
    optimizer = optim.Adam(model.parameters(), lr=0.03)
    nn.fit(model, X[:200], y[:200], nn.cross_entropy, optimizer, epochs=20)
    assert np.mean(model(X[200:]).argmax(1) == y[200:]) > 0.95

    nn.save(tmp_path / "model.npz", model)
    fresh = small_network()
    nn.load(tmp_path / "model.npz", fresh)
    assert_array_equal(fresh(X).numpy(), model(X).numpy())


def test_a_compiled_step_is_the_same_step():
    def losses(compile):
        model, (X, y) = small_network(), bars(12)
        optimizer = optim.SGD(model.parameters(), lr=0.5)

        @compile
        def step(x, y):
            loss = nn.cross_entropy(model(x), y)
            loss.backward()
            optimizer.step()
            return loss

        return [step(X[i : i + 4], y[i : i + 4]).item() for i in (0, 4, 8)]

    assert_allclose(losses(te.jit), losses(lambda step: step), rtol=1e-12)


def test_float32_stays_float32_and_tensors_get_names():
    model, (X, y) = small_network(np.float32), bars(4)
    loss = nn.cross_entropy(model(X), y)
    loss.backward()
    assert [p.name for p in model.parameters()] == ["W1", "b1", "W2", "b2", "W3", "b3"]
    assert loss.find("z1").grad.shape == (4, 4, 8, 8)
    assert loss.dtype == loss.find("z1").grad.dtype == model[0].weight.grad.dtype == np.float32


@pytest.mark.parametrize("layer", [nn.Conv2d(2, 3, 2, padding=1, seed=0), nn.MaxPool2d(2, 1)])
def test_images_as_users_bring_them(layer):
    x = np.random.default_rng(0).integers(256, size=(3, 2, 4, 5))
    right = layer(x.astype(float)).numpy()
    for form in (x.tolist(), x.astype(np.uint8), np.asfortranarray(x), Tensor(x)):
        assert_allclose(layer(form).numpy(), right)
    assert_allclose(layer(x[0]).numpy(), right[0])


def test_an_empty_batch_gives_empty_results_and_zero_gradients():
    model = small_network()
    out = model(np.zeros((0, 1, 8, 8)))
    out.sum().backward()
    assert out.shape == (0, 2)
    assert not model[0].weight.grad.any()


def test_layers_print_their_settings():
    assert [layer.describe() for layer in small_network()][:4] == [
        "Conv2d(1, 4, 3, padding=1, relu)",
        "MaxPool2d(2)",
        "Conv2d(4, 3, 2, stride=2, tanh)",
        "Flatten",
    ]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: nn.Conv2d(1, 2, 3)(np.ones((5, 784))), r"\(5, 784\).*reshape"),
        (lambda: nn.Conv2d(1, 2, 3)(np.ones((5, 8, 8))), r"x\[:, None\]"),
        (lambda: nn.Conv2d(3, 2, 3)(np.ones((5, 8, 8, 3))), "transpose"),
        (
            lambda: nn.Conv2d(3, 2, 3)(np.ones((5, 4, 8, 8))),
            r"\(N, 3, height, width\).*\(5, 4, 8, 8\)",
        ),
        (lambda: nn.Conv2d(1, 2, 5)(np.ones((5, 1, 8, 4))), "does not fit"),
        (lambda: nn.MaxPool2d(2)(np.ones((5, 1, 1, 1))), "does not fit"),
        (lambda: nn.MaxPool2d(2)(np.ones((5, 4))), "takes images"),
        (lambda: nn.Flatten()(np.ones(4)), "single example"),
        (lambda: nn.Conv2d(0, 2, 3), "in_channels"),
        (lambda: nn.Conv2d(1, 2, 2.5), "kernel_size"),
        (lambda: nn.Conv2d(1, 2, (3, 3, 3)), "kernel_size"),
        (lambda: nn.Conv2d(1, 2, 3, stride=0), "stride"),
        (lambda: nn.Conv2d(1, 2, 3, "relu"), "stride"),
        (lambda: nn.Conv2d(1, 2, 3, padding=-1), "padding"),
        (lambda: nn.Conv2d(1, 2, 3, padding="full"), "'same' or 'valid'"),
        (lambda: nn.Conv2d(1, 2, 4, padding="same"), "odd kernel_size"),
        (lambda: nn.MaxPool2d(2, padding=2), "at most half"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()
