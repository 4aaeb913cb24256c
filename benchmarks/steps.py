"""One SGD step (float32, ReLU, cross-entropy), and a whole `MLPClassifier.fit`, beside peers.

Run `python benchmarks/steps.py FASHION_FOLDER`. Parts can be named after the folder: small,
large, memory, estimator.
"""

import math
import sys
import time
import tracemalloc
import warnings

import autograd
import autograd.numpy as anp
import jax
import jax.numpy as jnp
import mygrad
import numpy as np
import torch
from mygrad.nnet.activations import relu as mygrad_relu
from mygrad.nnet.losses import softmax_crossentropy
from sklearn import neural_network
from sklearn.datasets import load_digits
from timing import race

import tinygrad_edu as te
from tinygrad_edu import datasets, nn, optim
from tinygrad_edu.models import MLPClassifier

LR = 1e-3
SMALL = [(4, [2, 4, 2]), (1, [64, 32, 10]), (32, [64, 64, 10]), (100, [2, 16, 16, 2])]
LARGE = [(128, [784, 256, 10]), (512, [1024, 1024, 1024, 10])]

# Each contender takes the starting weights and a batch, and returns its step. A step returns
# the loss, in its library's own type.


def ours(layers, x, y, backend=None):
    model = nn.MLP.from_weights(*zip(*layers, strict=True), dtype=np.float32)
    optimizer = optim.SGD(model.parameters(), lr=LR)

    def step(x, y):
        loss = nn.cross_entropy(model(x), y)
        loss.backward()
        optimizer.step()
        return loss

    if backend:
        step = te.jit(step, backend)
    else:
        x = te.Tensor(x)
    return lambda: step(x, y)


def by_hand(layers, x, y):
    layers = [(W.copy(), b.copy()) for W, b in layers]
    rows = np.arange(len(x))

    def step():
        inputs = [x]
        for W, b in layers[:-1]:
            inputs.append(np.maximum(inputs[-1] @ W + b, 0))
        z = inputs[-1] @ layers[-1][0] + layers[-1][1]
        e = np.exp(z - z.max(1, keepdims=True))
        delta = e / e.sum(1, keepdims=True)
        loss = -np.log(delta[rows, y]).sum() / len(x)
        delta[rows, y] -= 1
        delta /= len(x)
        for (W, b), a in zip(layers[::-1], inputs[::-1], strict=True):
            dW, db = a.T @ delta, delta.sum(0)
            if a is not x:
                delta = (delta @ W.T) * (a > 0)
            W -= LR * dW
            b -= LR * db
        return loss

    return step


def with_torch(layers, x, y):
    """Functional calls and one fused update, which beat nn.Module and torch.optim."""
    layers = [tuple(torch.tensor(p, requires_grad=True) for p in layer) for layer in layers]
    params = [p for layer in layers for p in layer]
    x, y = torch.tensor(x), torch.tensor(y)

    def step():
        a = x
        for W, b in layers[:-1]:
            a = torch.addmm(b, a, W).relu_()
        z = torch.addmm(layers[-1][1], a, layers[-1][0])
        loss = torch.nn.functional.cross_entropy(z, y)
        grads = torch.autograd.grad(loss, params)
        with torch.no_grad():
            torch._foreach_add_(params, grads, alpha=-LR)
        return loss

    return step


def with_torch_modules(layers, x, y):
    """The loop of PyTorch's tutorials."""
    parts = []
    for W, b in layers:
        parts += [torch.nn.Linear(*W.shape), torch.nn.ReLU()]
        parts[-2].weight.data, parts[-2].bias.data = torch.tensor(W.T.copy()), torch.tensor(b)
    model = torch.nn.Sequential(*parts[:-1])
    optimizer = torch.optim.SGD(model.parameters(), lr=LR)
    x, y = torch.tensor(x), torch.tensor(y)

    def step():
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(model(x), y)
        loss.backward()
        optimizer.step()
        return loss

    return step


def with_mygrad(layers, x, y):
    mygrad.turn_memory_guarding_off()
    layers = [tuple(map(mygrad.tensor, layer)) for layer in layers]

    def step():
        a = x
        for W, b in layers[:-1]:
            a = mygrad_relu(a @ W + b)
        loss = softmax_crossentropy(a @ layers[-1][0] + layers[-1][1], y)
        loss.backward()
        for layer in layers:
            for p in layer:
                p.data -= LR * p.grad
        return loss

    return step


def functional_loss(xp, params, x, y):
    for W, b in zip(params[:-2:2], params[1:-2:2], strict=True):
        x = xp.maximum(xp.dot(x, W) + b, 0)
    z = xp.dot(x, params[-2]) + params[-1]
    if xp is jnp:
        return -jnp.mean(jnp.take_along_axis(jax.nn.log_softmax(z), y[:, None], 1))
    z = z - autograd.tracer.getval(z).max(1, keepdims=True)
    return anp.sum(anp.log(anp.sum(anp.exp(z), 1)) - z[np.arange(len(y)), y]) / len(y)


def with_autograd(layers, x, y):
    params = [p.copy() for layer in layers for p in layer]
    both = autograd.value_and_grad(lambda params: functional_loss(anp, params, x, y))

    def step():
        loss, grads = both(params)
        for p, g in zip(params, grads, strict=True):
            p -= LR * g
        return loss

    return step


def with_jax(layers, x, y, donate):
    """The data is on the device already. Donating the weights lets XLA update them in place."""
    params = [jnp.array(p) for layer in layers for p in layer]
    x, y = jnp.array(x), jnp.array(y)

    def update(params, x, y):
        loss, grads = jax.value_and_grad(lambda p: functional_loss(jnp, p, x, y))(params)
        return loss, [p - LR * g for p, g in zip(params, grads, strict=True)]

    update = jax.jit(update, donate_argnums=(0,) if donate else ())

    def step():
        nonlocal params
        loss, params = update(params, x, y)
        return loss.block_until_ready()

    return step


CONTENDERS = {
    "eager": ours,
    "jit": lambda *problem: ours(*problem, "numpy"),
    "numba": lambda *problem: ours(*problem, "numba"),
    "by hand": by_hand,
    "PyTorch": with_torch,
    "torch.nn": with_torch_modules,
    "MyGrad": with_mygrad,
    "autograd": with_autograd,
    "jax.jit": lambda *problem: with_jax(*problem, donate=False),
    "jax.jit, donating": lambda *problem: with_jax(*problem, donate=True),
}
COLUMNS = list(CONTENDERS)[:-1]


def problem(batch, sizes):
    rng = np.random.default_rng(0)
    model = nn.MLP(sizes, seed=0, dtype=np.float32)
    layers = [(layer.weight.numpy().copy(), layer.bias.numpy().copy()) for layer in model]
    x = rng.normal(size=(batch, sizes[0])).astype(np.float32)
    return layers, x, rng.integers(sizes[-1], size=batch)


def title(batch, sizes):
    return f"{batch} through {'-'.join(map(str, sizes))}"


def measure(batch, sizes):
    """Seconds for a step of each contender, and for numba's first call."""
    steps = {name: make(*problem(batch, sizes)) for name, make in CONTENDERS.items()}
    start = time.perf_counter()
    losses = {"numba": [steps["numba"]().item()]}
    compiling = time.perf_counter() - start
    for name, step in steps.items():
        seen = losses.setdefault(name, [])
        seen += [step().item() for _ in range(6 - len(seen))]
    for name, seen in losses.items():
        np.testing.assert_allclose(seen, losses["by hand"], rtol=1e-4, err_msg=name)
    times = race(steps, rounds=30 if (batch, sizes) in SMALL else 10)
    times["jax.jit"] = min(times["jax.jit"], times.pop("jax.jit, donating"))
    return times, compiling


def table(heads, rows):
    print(f"| {' | '.join(heads)} |\n|{' --- |' * len(heads)}")
    for row in rows:
        print(f"| {' | '.join(row)} |")
    print(flush=True)


def race_steps(cases, goals):
    """Print the times, then each ratio that `goals` defines on them."""
    results = {title(*case): measure(*case) for case in cases}
    table(
        ["µs a step", *COLUMNS, "numba's first call"],
        [
            [name, *(f"{times[c] * 1e6:,.1f}" for c in COLUMNS), f"{compiling:.1f} s"]
            for name, (times, compiling) in results.items()
        ],
    )
    table(
        ["ratio (goal)", *results],
        [
            [name, *(f"{ratio(times):.2f}×" for times, _ in results.values())]
            for name, ratio in goals.items()
        ],
    )


def small():
    eager_peer = lambda t: min(t["PyTorch"], t["MyGrad"])
    race_steps(
        SMALL,
        {
            "eager: speed against PyTorch or MyGrad (2×)": lambda t: eager_peer(t) / t["eager"],
            "eager: speed against torch.nn": lambda t: t["torch.nn"] / t["eager"],
            "jit: time against NumPy by hand (at most 1.15×)": lambda t: (
                t["jit"] / t["by hand"]
            ),
            "numba: speed against jax.jit (2×)": lambda t: t["jax.jit"] / t["numba"],
        },
    )


def large():
    peer = lambda t: min(t["PyTorch"], t["jax.jit"])
    race_steps(
        LARGE,
        {
            "eager: time against by hand (at most 1.15×)": lambda t: t["eager"] / t["by hand"],
            "jit: speed against PyTorch or jax.jit (1×)": lambda t: peer(t) / t["jit"],
            "numba: speed against PyTorch or jax.jit (1×)": lambda t: peer(t) / t["numba"],
        },
    )


def peak_bytes(make, case):
    """The most memory in use during a step, with the weights and all else that stays alive."""
    given = problem(*case)
    make(*given)()  # load and compile what is needed, so that it is not counted
    tracemalloc.start()
    step = make(*given)
    step(), step()
    tracemalloc.reset_peak()
    step()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def memory():
    rows = []
    for case in LARGE:
        hand = peak_bytes(by_hand, case)
        peaks = [peak_bytes(CONTENDERS[name], case) for name in ("eager", "jit", "numba")]
        cells = [f"{peak / 1e6:.1f} MB ({peak / hand:.2f}×)" for peak in peaks]
        rows.append([title(*case), f"{hand / 1e6:.1f} MB", *cells])
    table(["peak memory", "by hand", "eager (at most 2×)", "jit", "numba"], rows)


def fit_times(X, y, epochs, rounds):
    """The best time and the training score of each library's classifier, on equal terms."""
    same = {"max_iter": epochs, "n_iter_no_change": epochs, "random_state": 0}
    models = [MLPClassifier(lr=1e-3, **same), neural_network.MLPClassifier(**same)]
    best = [math.inf, math.inf]
    for _ in range(rounds):
        for i, model in enumerate(models):
            start = time.perf_counter()
            model.fit(X, y)
            best[i] = min(best[i], time.perf_counter() - start)
            assert model.n_iter_ == epochs
    return best, [model.score(X, y) for model in models]


def estimator():
    warnings.filterwarnings("ignore", ".*converge")
    X, y = load_digits(return_X_y=True)
    images, kinds, _, _ = datasets.fashion_mnist(sys.argv[1])
    jobs = [("digits", X / 16, y, 200, 3), ("Fashion-MNIST", images, kinds, 10, 2)]
    rows = []
    for name, X, y, epochs, rounds in jobs:
        for dtype in ("float64", "float32"):
            (we, they), scores = fit_times(X.astype(dtype), y, epochs, rounds)
            times = [f"{we:.2f} s", f"{they:.2f} s", f"{they / we:.2f}×"]
            accuracy = " and ".join(f"{score:.3f}" for score in scores)
            rows.append([f"{name}, {dtype}, {epochs} epochs", *times, accuracy])
    table(["MLPClassifier.fit", "ours", "scikit-learn", "speed (2×)", "training scores"], rows)


PARTS = {"small": small, "large": large, "memory": memory, "estimator": estimator}

if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    for part in sys.argv[2:] or PARTS:
        PARTS[part]()
