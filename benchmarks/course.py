"""One Adam step of five models from a course, in float32.

Run: python benchmarks/course.py [MODEL ...]

Each model is plain array code over a namespace `xp` of functions, the same for all libraries.
All contenders start from the same weights, and must reach the same loss.
"""

import math
import sys
from functools import partial
from statistics import geometric_mean
from types import SimpleNamespace

import numpy as np
from timing import agreeing, header, milliseconds, row, speed

LR = 1e-3
ACTIVATIONS = ("sigmoid", "relu", "softmax")  # all three libraries have these names


# The models. Each takes `normal(*shape)` for its weights, and returns weights, data and a loss.


def cross_entropy(xp, logits, labels):
    return xp.cross_entropy(logits.reshape(-1, logits.shape[-1]), labels.reshape(-1))


def normalized(xp, x, axis):
    centered = x - xp.mean(x, axis)
    return centered / xp.sqrt(xp.mean(centered * centered, axis) + 1e-5)


def names(rng, normal):
    """The next letter from three embedded letters, with batch normalization by hand."""
    weights = [normal(27, 10), normal(30, 200), np.ones(200), np.zeros(200)]
    weights += [normal(200, 27), np.zeros(27)]

    def loss(xp, weights, x, y):
        table, W1, gain, bias, W2, b2 = weights
        z = table[x].reshape(len(x), -1) @ W1
        return cross_entropy(xp, xp.tanh(gain * normalized(xp, z, 0) + bias) @ W2 + b2, y)

    return weights, (rng.integers(27, size=(32, 3)), rng.integers(27, size=32)), loss


def physics(rng, normal):
    """A 1-32-32-1 network u that solves u'' + u = f, with the derivative in the loss."""
    weights = [normal(1, 32), normal(32), normal(32, 32), normal(32), normal(32, 1), normal(1)]
    points = np.linspace(0, 3, 100)[:, None]

    def loss(xp, weights, x, f):
        W1, b1, W2, b2, W3, b3 = weights
        u = lambda x: xp.tanh(xp.tanh(x @ W1 + b1) @ W2 + b2) @ W3 + b3
        slope = xp.grad(lambda x: u(x).sum())
        curvature = xp.grad(lambda x: slope(x).sum())
        return ((curvature(x) + u(x) - f) ** 2).mean()

    return weights, (points, np.sin(2 * points)), loss


def transformer(rng, normal, batch=16, steps=32, width=64, heads=4, blocks=4, letters=65):
    """A causal transformer with layer normalization and GELU by hand."""
    weights = [normal(letters, width), normal(steps, width), normal(width, letters)]
    for _ in range(blocks):
        weights += [np.ones(width), np.zeros(width), normal(width, 3 * width)]
        weights += [normal(width, width), np.ones(width), np.zeros(width)]
        weights += [normal(width, 4 * width), np.zeros(4 * width)]
        weights += [normal(4 * width, width), np.zeros(width)]
    size = width // heads

    def block(xp, h, mask, gain1, bias1, Wqkv, Wo, gain2, bias2, W1, b1, W2, b2):
        qkv = (gain1 * normalized(xp, h, -1) + bias1) @ Wqkv
        q, k, v = (
            qkv[..., i : i + width].reshape(batch, steps, heads, size).swapaxes(1, 2)
            for i in range(0, 3 * width, width)
        )
        attention = xp.softmax(q @ k.swapaxes(2, 3) / math.sqrt(size) + mask, -1)
        h = h + (attention @ v).swapaxes(1, 2).reshape(h.shape) @ Wo
        u = (gain2 * normalized(xp, h, -1) + bias2) @ W1 + b1
        return h + 0.5 * u * (1 + xp.tanh(0.7978845608 * (u + 0.044715 * u**3))) @ W2 + b2

    def loss(xp, weights, x, y, mask):
        table, positions, head = weights[:3]
        h = table[x] + positions
        for i in range(3, len(weights), 10):
            h = block(xp, h, mask, *weights[i : i + 10])
        return cross_entropy(xp, normalized(xp, h, -1) @ head, y)

    x, y = rng.integers(letters, size=(2, batch, steps))
    return weights, (x, y, np.triu(np.full((steps, steps), -1e9), 1)), loss


def lstm(rng, normal, batch=32, steps=50, inputs=16, n=64):
    """An LSTM whose gates are slices of one product."""
    weights = [normal(inputs, 4 * n), normal(n, 4 * n), np.zeros(4 * n)]
    weights += [normal(n, 10), np.zeros(10)]

    def loss(xp, weights, x, y, start):
        Wx, Wh, b, Wy, by = weights
        h = c = start
        for t in range(steps):
            z = x[:, t] @ Wx + h @ Wh + b
            i, f, o = (xp.sigmoid(z[:, k * n : (k + 1) * n]) for k in range(3))
            c = f * c + i * xp.tanh(z[:, 3 * n :])
            h = o * xp.tanh(c)
        return cross_entropy(xp, h @ Wy + by, y)

    x, y = rng.normal(size=(batch, steps, inputs)), rng.integers(10, size=batch)
    return weights, (x, y, np.zeros((batch, n))), loss


def convnet(rng, normal, batch=64):
    """Two rounds of convolution, normalization by hand, relu and pooling."""
    weights = [normal(32 * 7 * 7, 10), np.zeros(10)]
    for channels, filters in [(1, 16), (16, 32)]:
        weights += [normal(9 * channels, filters).T.reshape(filters, channels, 3, 3)]
        weights += [np.zeros(filters), np.ones((filters, 1, 1)), np.zeros((filters, 1, 1))]

    def loss(xp, weights, x, y):
        for i in range(2, len(weights), 4):
            filters, b, gain, bias = weights[i : i + 4]
            z = normalized(xp, xp.convolve(x, filters, b), (0, 2, 3))
            x = xp.pool(xp.relu(gain * z + bias))
        return cross_entropy(xp, x.reshape(batch, -1) @ weights[0] + weights[1], y)

    return weights, (rng.normal(size=(batch, 1, 28, 28)), rng.integers(10, size=batch)), loss


MODELS = {model.__name__: model for model in (names, physics, transformer, lstm, convnet)}


def problem(model, dtype=np.float32, **sizes):
    """The weights, the data and the loss of a model, with all floats in `dtype`."""
    rng = np.random.default_rng(0)
    normal = lambda *shape: rng.normal(size=shape) / math.sqrt(shape[0])
    weights, data, loss = MODELS[model](rng, normal, **sizes)
    typed = lambda x: np.ascontiguousarray(x, dtype if x.dtype.kind == "f" else None)
    return list(map(typed, weights)), list(map(typed, data)), loss


# The contenders. Each returns a function that takes one step and gives the loss as a float.


def with_torch(weights, data, loss):
    import torch
    from torch.nn import functional

    def grad(f):
        def gradient(x):
            x = x if x.requires_grad else x.detach().requires_grad_()
            return torch.autograd.grad(f(x), x, create_graph=True)[0]

        return gradient

    xp = SimpleNamespace(
        **{name: getattr(torch, name) for name in ACTIVATIONS},
        tanh=torch.tanh,
        sqrt=torch.sqrt,
        mean=lambda x, axis: x.mean(axis, keepdim=True),
        grad=grad,
        cross_entropy=functional.cross_entropy,
        convolve=lambda x, filters, b: functional.conv2d(x, filters, b, padding=1),
        pool=lambda x: functional.max_pool2d(x, 2),
    )
    weights = [torch.tensor(w, requires_grad=True) for w in weights]
    data = list(map(torch.tensor, data))
    optimizer = torch.optim.Adam(weights, lr=LR)

    def step():
        value = loss(xp, weights, *data)
        optimizer.zero_grad()
        value.backward()
        optimizer.step()
        return value.item()

    return step


def with_jax(weights, data, loss):
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", weights[0].dtype == np.float64)
    picked = lambda z, y: jnp.take_along_axis(jax.nn.log_softmax(z), y[:, None], 1)
    window = (1, 1, 2, 2)
    xp = SimpleNamespace(
        **{name: getattr(jax.nn, name) for name in ACTIVATIONS},
        tanh=jnp.tanh,
        sqrt=jnp.sqrt,
        mean=lambda x, axis: x.mean(axis, keepdims=True),
        grad=jax.grad,
        cross_entropy=lambda z, y: -picked(z, y).mean(),
        convolve=lambda x, w, b: jax.lax.conv(x, w, (1, 1), "SAME") + b[:, None, None],
        pool=lambda x: jax.lax.reduce_window(x, -np.inf, jax.lax.max, window, window, "VALID"),
    )

    def update(state, *data):
        weights, means, squares, t = state
        value, grads = jax.value_and_grad(lambda weights: loss(xp, weights, *data))(weights)
        means = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, means, grads)
        squares = jax.tree.map(lambda s, g: 0.999 * s + 0.001 * g * g, squares, grads)
        change = lambda m, s: m / (1 - 0.9**t) / (jnp.sqrt(s / (1 - 0.999**t)) + 1e-8)
        weights = jax.tree.map(lambda w, m, s: w - LR * change(m, s), weights, means, squares)
        return (weights, means, squares, t + 1), value

    update, data = jax.jit(update, donate_argnums=0), list(map(jnp.array, data))
    zeros = lambda: list(map(jnp.zeros_like, weights))
    state = list(map(jnp.array, weights)), zeros(), zeros(), jnp.ones((), weights[0].dtype)

    def step():
        nonlocal state
        state, value = update(state, *data)
        return float(value)

    return step


def with_tinygrad_edu(weights, data, loss, backend=None):
    import tinygrad_edu as te
    from tinygrad_edu import nn, optim
    from tinygrad_edu.ops.windows import CONV2D

    xp = SimpleNamespace(
        **{name: getattr(te, name) for name in ACTIVATIONS},
        grad=te.grad,
        tanh=np.tanh,
        sqrt=np.sqrt,
        mean=lambda x, axis: x.mean(axis, keepdims=True),
        cross_entropy=nn.cross_entropy,
        convolve=lambda x, filters, b: CONV2D(x, filters, b, stride=(1, 1), padding=(1, 1)),
        pool=nn.MaxPool2d(2),
    )
    weights = [te.Tensor(w, requires_grad=True) for w in weights]
    optimizer = optim.Adam(weights, lr=LR)

    def update(*data):
        value = loss(xp, weights, *data)
        optimizer.zero_grad()
        value.backward()
        optimizer.step()
        return value

    update = te.jit(update, backend) if backend else update
    step = lambda: update(*data).item()
    step.update = update  # for a look at its `.source` or `.loops`
    return step


CONTENDERS = {
    "torch": with_torch,
    "jax": with_jax,
    "eager": with_tinygrad_edu,
    "jit": lambda *problem: with_tinygrad_edu(*problem, backend="numpy"),
    "numba": lambda *problem: with_tinygrad_edu(*problem, backend="numba"),
}


def contender(name, model):
    return CONTENDERS[name](*problem(model))


if __name__ == "__main__":
    ratios = ["eager against PyTorch", "numba against the faster peer"]
    header(
        "ms a step",
        "PyTorch",
        "jax.jit",
        "eager",
        "jit",
        "numba",
        *ratios,
        "numba's first call",
    )
    speeds = []
    for model in sys.argv[1:] or MODELS:
        results = agreeing({name: partial(contender, name, model) for name in CONTENDERS}, 1e-3)
        torch, jax, eager, _, numba = results.values()
        speeds.append((speed(eager, torch), speed(numba, torch, jax)))
        cells = [*map(milliseconds, results.values()), *(f"{x:.2f}×" for x in speeds[-1])]
        row(model, *cells, f"{numba.first:.1f} s")
    means = [f"{geometric_mean(column):.2f}×" for column in zip(*speeds, strict=True)]
    row("geometric mean", *[""] * 5, *means, "")
