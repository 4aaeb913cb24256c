"""The engine beside its peers, on other work than a training step.

Run: python benchmarks/engine.py

Each function takes the name of a library and returns the job to time.
"""

import os
import subprocess
import sys
import tempfile
from functools import partial
from itertools import pairwise

import numpy as np
from timing import agreeing, header, milliseconds, ratio, row


def normal(*shape):
    """The same numbers in every process."""
    return np.random.default_rng(shape).normal(size=shape)


def library(name):
    """The library's functions, and how to make a tensor."""
    if name == "ours":
        from tinygrad_edu import Tensor

        return np, Tensor
    import torch

    return torch, lambda x, requires_grad=False: torch.tensor(x, requires_grad=requires_grad)


def scalar_graph(name):
    if name == "micrograd":
        from micrograd.engine import Value as leaf
    else:
        leaf = partial(library(name)[1], requires_grad=True)

    def chain():
        x = y = leaf(1.0 if name == "micrograd" else np.float64(1))
        for _ in range(100):
            y = y * 0.99 + x
        y.backward()
        return float(x.grad)

    return chain


def loop(name, steps, writes):
    """A recurrence that reads the steps of X, or writes its states into one tensor."""
    xp, tensor = library(name)
    weights, inputs = (normal(64, 64) / 8).astype("f"), normal(steps, 32, 64).astype("f")

    def run():
        W, X = tensor(weights, True), tensor(inputs, not writes)
        H, h = tensor(np.zeros_like(inputs)), 0 * X[0]
        for t in range(1, steps):
            if writes:  # PyTorch refuses to use H[t - 1] itself, since H is written later
                H[t] = xp.tanh((H[t - 1] * 1) @ W + X[t])
            else:
                h = xp.tanh(h @ W + X[t])
        ((H if writes else h) ** 2).mean().backward()
        return float(abs(W.grad).sum())

    return run


def network(name, sizes, activation):
    """The same float64 network in either library."""
    weights = [normal(m, n) / m**0.5 for m, n in pairwise(sizes)]
    if name == "ours":
        from tinygrad_edu import nn

        return nn.MLP.from_weights(weights, None, activation.lower())
    import torch

    layers = []
    for weight in weights:
        linear = torch.nn.Linear(*weight.shape, dtype=torch.float64)
        linear.weight.data = torch.tensor(weight.T.copy())
        linear.bias.data.zero_()
        layers += [linear, getattr(torch.nn, activation)()]
    return torch.nn.Sequential(*layers[:-1])


def inference(name, batch, sizes):
    model, x = network(name, sizes, "ReLU"), library(name)[1](normal(batch, sizes[0]))
    if name == "ours":
        from tinygrad_edu import no_grad
    else:
        from torch import inference_mode as no_grad
    return no_grad()(lambda: model(x).numpy())


def derivative(name, kind, f, x, *constants, tall=False):
    """`f(library, x, *constants)`, differentiated by the library's `kind` of transform."""
    if name == "ours":
        import tinygrad_edu as te

        return partial(getattr(te, kind)(lambda x: f(np, x, *constants)), x)
    if name == "autograd":
        import autograd

        return partial(getattr(autograd, kind)(lambda x: f(autograd.numpy, x, *constants)), x)
    import torch

    x, *constants = map(torch.tensor, (x, *constants))
    g = lambda x: f(torch, x, *constants)
    if kind == "grad":
        return lambda: torch.autograd.grad(g(x.requires_grad_()), x)[0].numpy()
    transform = getattr(torch.autograd.functional, kind)
    options = {"strategy": "forward-mode"} if tall else {}
    return lambda: transform(g, x, vectorize=True, **options).numpy()


def indexing(name, rows, width, picks):
    f = lambda xp, x, index: (x[index] ** 2).sum()
    index = np.random.default_rng(0).integers(rows, size=picks)
    return derivative(name, "grad", f, normal(rows, width), index)


def einsum(name, *shape):
    f = lambda xp, q, k: (xp.einsum("bid,bjd->bij", q, k) ** 2).sum()
    return derivative(name, "grad", f, normal(*shape), np.cos(normal(*shape)))


def jacobian(name, outputs, inputs):
    f = lambda xp, x, matrix: xp.tanh(matrix @ x)
    x, matrix = normal(inputs), normal(outputs, inputs) / inputs
    return derivative(name, "jacobian", f, x, matrix, tall=outputs > inputs)


def hessian(name, n):
    rosenbrock = lambda xp, x: (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()
    return derivative(name, "hessian", rosenbrock, normal(n))


def fitting(name, examples, sizes, batch, epochs):
    """`nn.fit`, against the plainest loop over the same batches, with a fused Adam."""
    x, y = normal(examples, sizes[0]), normal(examples, sizes[-1])
    model = network(name, sizes, "Tanh")
    if name == "ours":
        from tinygrad_edu import nn, optim

        adam = optim.Adam(model.parameters())

        def fit():
            nn.fit(model, x, y, nn.mse, adam, epochs, batch, shuffle=False)
            return model[-1].bias.numpy()

        return fit
    import torch

    batches = list(zip(torch.tensor(x).split(batch), torch.tensor(y).split(batch), strict=True))
    fused = torch.optim.Adam(model.parameters(), fused=True)

    def by_hand():
        for inputs, targets in batches * epochs:
            fused.zero_grad()
            torch.nn.functional.mse_loss(model(inputs), targets).backward()
            fused.step()
        return model[-1].bias.detach().numpy()

    return by_hand


def checking(name, *shape):
    """One point. PyTorch's `fast_mode` takes one random direction, and is its quickest."""
    xp, tensor = library(name)
    f, x = lambda x: xp.tanh(x @ x.T), normal(*shape)
    if name == "ours":
        from tinygrad_edu.testing import gradcheck

        return lambda: gradcheck(f, x).passed
    return partial(xp.autograd.gradcheck, f, tensor(x, True), fast_mode=True)


def drawing(name, sizes):
    """From a loss to SVG, through the same Graphviz. torchviz shows no numbers and no rules."""
    import pygraphviz

    model = network(name, sizes, "Tanh")
    loss = model(library(name)[1](normal(4, sizes[0]))).sum()
    if name == "ours":
        from tinygrad_edu import draw

        loss.backward()
    else:
        from torchviz import make_dot

        names = dict(model.named_parameters(), loss=loss)  # blank names crash Graphviz
        draw = partial(make_dot, params=names)
    return lambda: b"<svg" in pygraphviz.AGraph(draw(loss).source).draw(None, "svg", "dot")


def importing(name):
    module = "tinygrad_edu" if name == "ours" else "numpy"
    cache = tempfile.TemporaryDirectory()  # both sides get the bytecode that pip would write

    def run():
        env = {**os.environ, "PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": cache.name}
        return subprocess.check_call([sys.executable, "-c", f"import {module}"], env=env)

    return run


TORCH, BOTH = ["PyTorch"], ["PyTorch", "autograd"]
WORK = {
    "scalar graph of 200 ops": (["PyTorch", "micrograd"], scalar_graph),
    "a loop that reads `X[t]`, 300 steps of 32 × 64": (TORCH, loop, 300, False),
    "the same, 1,000 steps": (TORCH, loop, 1000, False),
    "a loop that writes `H[t]`, 300 steps of 32 × 64": (TORCH, loop, 300, True),
    "the same, with 1,000 steps": (TORCH, loop, 1000, True),
    "inference, 1 through 64-32-10": (TORCH, inference, 1, [64, 32, 10]),
    "inference, 1,000 through 784-256-10": (TORCH, inference, 1000, [784, 256, 10]),
    "gradient of 32 rows of a 50 × 8 table": (BOTH, indexing, 50, 8, 32),
    "gradient of 4,096 rows of 10,000 × 64": (BOTH, indexing, 10_000, 64, 4096),
    "gradient of `einsum`, 2 × 8 × 4": (BOTH, einsum, 2, 8, 4),
    "gradient of `einsum`, 16 × 128 × 64": (BOTH, einsum, 16, 128, 64),
    "`jacobian`, 4 × 4": (BOTH, jacobian, 4, 4),
    "`jacobian`, 200 × 200": (BOTH, jacobian, 200, 200),
    "`jacobian`, 2,000 × 5": (BOTH, jacobian, 2000, 5),
    "`hessian`, 3 unknowns": (BOTH, hessian, 3),
    "`hessian`, 100 unknowns": (BOTH, hessian, 100),
    "`nn.fit`, 10 epochs of 320 × 8, 8-32-1": (TORCH, fitting, 320, [8, 32, 1], 32, 10),
    "`nn.fit`, 5,120 × 784, 784-256-10": (TORCH, fitting, 5120, [784, 256, 10], 128, 1),
    "`gradcheck`, 3 × 4": (TORCH, checking, 3, 4),
    "`gradcheck`, 100 × 1,000": (TORCH, checking, 100, 1000),
    "`draw`, 2-3-1": (["torchviz"], drawing, [2, 3, 1]),
    "`draw`, 50 layers of 64": (["torchviz"], drawing, [64] * 51),
    "`import`": (["NumPy"], importing),
}

if __name__ == "__main__":
    header("work", "ours, ms", "our speed against each peer")
    for title, (peers, make, *sizes) in WORK.items():
        contenders = {name: partial(make, name, *sizes) for name in ["ours", *peers]}
        tolerance = 1e-3 if make is loop else 1e-7  # only the loops are in float32
        results = agreeing(contenders, tolerance, rounds=3, first_calls=2)
        ours = results.pop("ours")
        ratios = [f"{name} {ratio(ours, peer)}" for name, peer in results.items()]
        row(title, milliseconds(ours), ", ".join(ratios))
