"""A training step of networks made from `nn`'s layers, beside the same from `torch.nn`.

Run: python benchmarks/layers.py

Each network ends in a linear layer with ten outputs, and takes a step of Adam in float32. The
libraries draw their own starting weights. The tests check that the layers compute the same.
"""

import math
from functools import partial

import numpy as np
from timing import header, milliseconds, race, ratio, row

# A layer is its name and its arguments. Each network is (input shape, layers).
POOL, RELU = ("MaxPool2d", 2), ("ReLU",)
conv = lambda *sizes: [("Conv2d", *sizes), RELU]
SMALL = [*conv(1, 16, 3, 1, 1), POOL, *conv(16, 32, 3, 1, 1), POOL]
NETWORKS = {
    "`RNN(16, 64)`, 32 × 50 steps": ((32, 50, 16), [("RNN", 16, 64)]),
    "`GRU(16, 64)`, 32 × 50 steps": ((32, 50, 16), [("GRU", 16, 64)]),
    "`LSTM(16, 64)`, 32 × 50 steps": ((32, 50, 16), [("LSTM", 16, 64)]),
    "`LSTM(64, 256)`, 64 × 30 steps": ((64, 30, 64), [("LSTM", 64, 256)]),
    "`SelfAttention(64, 4)`, 16 × 32 steps": ((16, 32, 64), [("SelfAttention", 64, 4)]),
    "`Embedding(65, 64)`, `LayerNorm`, gelu, 16 × 32": (
        (16, 32),
        [("Embedding", 65, 64), ("LayerNorm", 64), ("GELU",)],
    ),
    "convolutions 16, 32 with pooling, 1 × 28²": ((1, 1, 28, 28), SMALL),
    "the same, 64 × 28²": ((64, 1, 28, 28), SMALL),
    "the same, 640 × 28²": ((640, 1, 28, 28), SMALL),
    "LeNet's 6, 16 with `BatchNorm` and `AvgPool2d`, 64 × 28²": (
        (64, 1, 28, 28),
        [
            *conv(1, 6, 5, 1, 2),
            ("BatchNorm", 6),
            ("AvgPool2d", 2),
            *conv(6, 16, 5),
            ("AvgPool2d", 2),
        ],
    ),
    "convolutions 32, 32, 64, 64, 32 × 3 × 32²": (
        (32, 3, 32, 32),
        [
            *(*conv(3, 32, 3, 1, 1), *conv(32, 32, 3, 1, 1), POOL),
            *(*conv(32, 64, 3, 1, 1), *conv(64, 64, 3, 1, 1), POOL),
        ],
    ),
}


def batch(shape, layers):
    rng = np.random.default_rng(0)
    x = rng.integers(65, size=shape) if layers[0][0] == "Embedding" else rng.random(shape, "f")
    return x, rng.integers(10, size=shape[0])


def stepper(layers, linear, adam, cross_entropy, x, y):
    """The same training step in either library."""

    def features(x):
        for layer in layers:
            x = layer(x)
            x = x[0][:, -1] if isinstance(x, tuple) else x  # a recurrent layer's last h
        return x.reshape(len(x), -1)

    head = linear(math.prod(features(x).shape[1:]), 10)
    modules = [layer for layer in [*layers, head] if hasattr(layer, "parameters")]
    optimizer = adam([p for module in modules for p in module.parameters()])

    def step(x, y):
        optimizer.zero_grad()
        loss = cross_entropy(head(features(x)), y)
        loss.backward()
        optimizer.step()
        return loss

    return step


def ours(shape, plan, backend=None):
    import tinygrad_edu as te
    from tinygrad_edu import nn, optim

    def make(name, *sizes):
        if not sizes:
            return getattr(te, name.lower())
        return getattr(nn, name)(*sizes, **({} if "Pool" in name else {"dtype": np.float32}))

    layers, data = [make(*layer) for layer in plan], batch(shape, plan)
    step = stepper(layers, partial(make, "Linear"), optim.Adam, nn.cross_entropy, *data)
    step = te.jit(step, backend) if backend else step
    return lambda: step(*data).item()


def with_torch(shape, plan):
    import torch
    from torch import nn

    class SelfAttention(nn.MultiheadAttention):
        def forward(self, x):
            return super().forward(x, x, x, need_weights=False)[0]

    kinds = {
        **vars(nn),
        **{name: partial(vars(nn)[name], batch_first=True) for name in ("RNN", "GRU", "LSTM")},
        "SelfAttention": partial(SelfAttention, batch_first=True),
        "BatchNorm": nn.BatchNorm2d,
        "GELU": partial(nn.GELU, "tanh"),
    }
    layers = [kinds[name](*sizes) for name, *sizes in plan]
    data = list(map(torch.tensor, batch(shape, plan)))
    step = stepper(layers, nn.Linear, torch.optim.Adam, nn.functional.cross_entropy, *data)
    return lambda: step(*data).item()


CONTENDERS = {
    "torch.nn": with_torch,
    "eager": ours,
    "jit": partial(ours, backend="numpy"),
    "numba": partial(ours, backend="numba"),
}

if __name__ == "__main__":
    header("network, batch", "torch.nn, ms", "eager", "jit", "numba", "numba's first call")
    for title, network in NETWORKS.items():
        peer, *results = race({k: partial(f, *network) for k, f in CONTENDERS.items()}).values()
        ratios = [ratio(result, peer) for result in results]
        row(title, milliseconds(peer), *ratios, f"{results[-1].first:.1f} s")
