"""The engine beside its peers, on everything but the training step (see steps.py)."""

import os
import subprocess
import sys
import tempfile

import autograd
import autograd.numpy as anp
import numpy as np
import torch
from micrograd.engine import Value
from timing import race

import tinygrad_edu as te
from tinygrad_edu import nn, optim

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
