"""The engine beside its peers, on everything but the training step (see steps.py)."""

import os
import subprocess
import sys
import tempfile

import autograd
import autograd.numpy as anp
import numpy as np
import pygraphviz
import torch
import torchviz
from micrograd.engine import Value
from timing import race

import tinygrad_edu as te
from tinygrad_edu import nn, optim
from tinygrad_edu.testing import gradcheck

rng = np.random.default_rng(0)


def scalar_graph():
    def chain(x):
        y = x
        for _ in range(100):
            y = y * 0.99 + x
        y.backward()
        return float(x.grad)

    return {
        "ours": lambda: chain(te.Tensor(1.0, requires_grad=True)),
        "PyTorch": lambda: chain(torch.tensor(1.0, dtype=torch.float64, requires_grad=True)),
        "micrograd": lambda: chain(Value(1.0)),
    }


def twin_networks(sizes, activation):
    """The same float64 network in both libraries."""
    ours, layers = nn.MLP(sizes, activation, seed=0), []
    for layer in ours.layers:
        linear = torch.nn.Linear(*layer.weight.shape, dtype=torch.float64)
        linear.weight.data = torch.tensor(layer.weight.numpy().T.copy())
        linear.bias.data.zero_()
        layers += [linear, torch.nn.Tanh() if activation == "tanh" else torch.nn.ReLU()]
    return ours, torch.nn.Sequential(*layers[:-1])


def adam_step(batch, sizes):
    ours, theirs = twin_networks(sizes, "tanh")
    x, y = rng.normal(size=(batch, sizes[0])), rng.normal(size=(batch, sizes[-1]))

    def step(model, loss, optimizer, x, y):
        optimizer.zero_grad()
        value = loss(model(x), y)
        value.backward()
        optimizer.step()
        return value.item()

    adam, fused = (
        optim.Adam(ours.parameters()),
        torch.optim.Adam(theirs.parameters(), fused=True),
    )
    tx, ty = torch.tensor(x), torch.tensor(y)
    return {
        "ours": lambda: step(ours, nn.mse, adam, x, y),
        "PyTorch": lambda: step(theirs, torch.nn.functional.mse_loss, fused, tx, ty),
    }


def inference(batch, sizes):
    ours, theirs = twin_networks(sizes, "relu")
    x = rng.normal(size=(batch, sizes[0]))
    tx = torch.tensor(x)
    return {
        "ours": te.no_grad()(lambda: ours(x).numpy()),
        "PyTorch": torch.inference_mode()(lambda: theirs(tx).numpy()),
    }


def derivative(kind, f, x, *constants, tall=False):
    """`f(library, x, *constants)` differentiated by each library's `kind` of transform."""
    tensors = [torch.tensor(a) for a in (x, *constants)]

    def torch_grad():
        leaf = tensors[0].detach().requires_grad_()
        return torch.autograd.grad(f(torch, leaf, *tensors[1:]), leaf)[0]

    def torch_matrix():
        transform = getattr(torch.autograd.functional, kind)
        options = {"strategy": "forward-mode"} if tall else {}
        g = lambda x: f(torch, x, *tensors[1:])
        return transform(g, tensors[0], vectorize=True, **options)

    return {
        "ours": lambda: getattr(te, kind)(lambda x: f(np, x, *constants))(x),
        "PyTorch": torch_grad if kind == "grad" else torch_matrix,
        "autograd": lambda: getattr(autograd, kind)(lambda x: f(anp, x, *constants))(x),
    }


def indexing(rows, width, picks):
    table, index = rng.normal(size=(rows, width)), rng.integers(rows, size=picks)
    return derivative("grad", lambda xp, x, index: (x[index] ** 2).sum(), table, index)


def einsum(*shape):
    def f(xp, q, k):
        return (xp.einsum("bid,bjd->bij", q, k) ** 2).sum()

    return derivative("grad", f, rng.normal(size=shape), rng.normal(size=shape))


def jacobian(outputs, inputs):
    x, matrix = rng.normal(size=inputs), rng.normal(size=(outputs, inputs)) / inputs
    f = lambda xp, x, matrix: xp.tanh(matrix @ x)
    return derivative("jacobian", f, x, matrix, tall=outputs > inputs)


def hessian(n):
    def rosenbrock(xp, x):
        return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()

    return derivative("hessian", rosenbrock, rng.normal(size=n))


def fitting(examples, sizes, batch, epochs):
    """`nn.fit`, against the plainest loop over the same batches."""
    x, y = rng.normal(size=(examples, sizes[0])), rng.normal(size=(examples, sizes[-1]))
    batches = list(zip(torch.tensor(x).split(batch), torch.tensor(y).split(batch), strict=True))
    ours, theirs = twin_networks(sizes, "tanh")
    adam = optim.Adam(ours.parameters())
    fused = torch.optim.Adam(theirs.parameters(), fused=True)

    def fit():
        nn.fit(ours, x, y, nn.mse, adam, epochs, batch, shuffle=False)
        return ours.layers[-1].bias.numpy()

    def loop():
        for inputs, targets in batches * epochs:
            fused.zero_grad()
            torch.nn.functional.mse_loss(theirs(inputs), targets).backward()
            fused.step()
        return theirs[-1].bias.detach()

    return {"ours": fit, "PyTorch": loop}


def checking(*shape):
    """One point. PyTorch's `fast_mode` takes one random direction, and is its quickest."""
    x = rng.normal(size=shape)
    leaf = torch.tensor(x, requires_grad=True)
    return {
        "ours": lambda: gradcheck(lambda x: np.tanh(x @ x.T), x).passed,
        "PyTorch": lambda: torch.autograd.gradcheck(
            lambda x: torch.tanh(x @ x.T), leaf, fast_mode=True
        ),
    }


def drawing(sizes):
    """From a loss to SVG, through the same Graphviz. torchviz shows no numbers and no rules."""
    ours, theirs = twin_networks(sizes, "tanh")
    x = rng.normal(size=(4, sizes[0]))
    loss, their_loss = ours(x).sum(), theirs(torch.tensor(x)).sum()
    loss.backward()

    names = dict(theirs.named_parameters(), loss=their_loss)  # blank names crash Graphviz

    def render(graph):
        return b"<svg" in pygraphviz.AGraph(string=graph.source).draw(format="svg", prog="dot")

    return {
        "ours": lambda: render(te.draw(loss)),
        "torchviz": lambda: render(torchviz.make_dot(their_loss, names)),
    }


def importing():
    cache = tempfile.TemporaryDirectory()  # both sides get the bytecode that pip would write

    def run(module):
        env = {**os.environ, "PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": cache.name}
        return subprocess.check_call([sys.executable, "-c", f"import {module}"], env=env)

    return {"ours": lambda: run("tinygrad_edu"), "NumPy": lambda: run("numpy")}


WORK = {
    "scalar graph of 200 ops": scalar_graph,
    "Adam step, tanh, float64, 16 through 8-32-1": lambda: adam_step(16, [8, 32, 1]),
    "the same, 256 through 784-512-10": lambda: adam_step(256, [784, 512, 10]),
    "inference, 1 through 64-32-10": lambda: inference(1, [64, 32, 10]),
    "inference, 1,000 through 784-256-10": lambda: inference(1000, [784, 256, 10]),
    "gradient of 32 rows of a 50 × 8 table": lambda: indexing(50, 8, 32),
    "gradient of 4,096 rows of 10,000 × 64": lambda: indexing(10_000, 64, 4096),
    "gradient of `einsum`, 2 × 8 × 4": lambda: einsum(2, 8, 4),
    "gradient of `einsum`, 16 × 128 × 64": lambda: einsum(16, 128, 64),
    "`jacobian`, 4 × 4": lambda: jacobian(4, 4),
    "`jacobian`, 200 × 200": lambda: jacobian(200, 200),
    "`jacobian`, 2,000 × 5": lambda: jacobian(2000, 5),
    "`hessian`, 3 unknowns": lambda: hessian(3),
    "`hessian`, 100 unknowns": lambda: hessian(100),
    "`nn.fit`, 10 epochs of 320 × 8, 8-32-1": lambda: fitting(320, [8, 32, 1], 32, 10),
    "`nn.fit`, 5,120 × 784, 784-256-10": lambda: fitting(5120, [784, 256, 10], 128, 1),
    "`gradcheck`, 3 × 4": lambda: checking(3, 4),
    "`gradcheck`, 100 × 1,000": lambda: checking(100, 1000),
    "`draw`, 2-3-1": lambda: drawing([2, 3, 1]),
    "`draw`, 50 layers of 64": lambda: drawing([64] * 51),
    "`import`": importing,
}

if __name__ == "__main__":
    print("| work | ours | each peer's time over ours |\n| --- | --- | --- |")
    for title, make in WORK.items():
        contenders = make()
        results = [np.asarray(run()) for run in contenders.values()]
        for result in results[1:]:
            np.testing.assert_allclose(result, results[0], rtol=1e-7, atol=1e-9)
        seconds = race(contenders)
        ours = seconds.pop("ours")
        ratios = ", ".join(f"{name} {time / ours:.2f}×" for name, time in seconds.items())
        print(f"| {title} | {ours * 1e3:.3g} ms | {ratios} |", flush=True)
