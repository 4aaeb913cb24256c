"""One SGD step of a multilayer perceptron (float32, ReLU, cross-entropy), beside the peers.

Run: python benchmarks/steps.py
"""

import tracemalloc
from functools import partial
from itertools import pairwise

import numpy as np
from timing import agreeing, header, ratio, row

LR = 1e-3
SMALL = [(4, [2, 4, 2]), (1, [64, 32, 10]), (32, [64, 64, 10]), (100, [2, 16, 16, 2])]
LARGE = [(128, [784, 256, 10]), (512, [1024, 1024, 1024, 10])]

# Each contender takes the starting weights and a batch, and returns its step. A step returns
# the loss, in its library's own type.


def ours(layers, x, y, backend=None):
    import tinygrad_edu as te
    from tinygrad_edu import nn, optim

    model = nn.MLP.from_weights(*zip(*layers, strict=True), dtype=np.float32)
    optimizer = optim.SGD(model.parameters(), lr=LR)

    def step(x, y):
        optimizer.zero_grad()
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
    import torch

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
    import torch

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
    import mygrad
    from mygrad.nnet.activations import relu
    from mygrad.nnet.losses import softmax_crossentropy

    mygrad.turn_memory_guarding_off()
    layers = [tuple(map(mygrad.tensor, layer)) for layer in layers]

    def step():
        a = x
        for W, b in layers[:-1]:
            a = relu(a @ W + b)
        loss = softmax_crossentropy(a @ layers[-1][0] + layers[-1][1], y)
        loss.backward()
        for layer in layers:
            for p in layer:
                p.data -= LR * p.grad
        return loss

    return step


def logits(xp, params, x):
    for W, b in zip(params[:-2:2], params[1:-2:2], strict=True):
        x = xp.maximum(xp.dot(x, W) + b, 0)
    return xp.dot(x, params[-2]) + params[-1]


def with_jax(layers, x, y, donate):
    """The data is on the device already. Donating the weights lets XLA update them in place."""
    import jax
    import jax.numpy as jnp

    def loss_of(params, x, y):
        log_p = jax.nn.log_softmax(logits(jnp, params, x))
        return -jnp.mean(jnp.take_along_axis(log_p, y[:, None], 1))

    params = [jnp.array(p) for layer in layers for p in layer]
    x, y = jnp.array(x), jnp.array(y)

    def update(params, x, y):
        loss, grads = jax.value_and_grad(loss_of)(params, x, y)
        return loss, [p - LR * g for p, g in zip(params, grads, strict=True)]

    update = jax.jit(update, donate_argnums=(0,) if donate else ())

    def step():
        nonlocal params
        loss, params = update(params, x, y)
        return loss.block_until_ready()

    return step


CONTENDERS = {
    "by hand": by_hand,
    "eager": ours,
    "jit": partial(ours, backend="numpy"),
    "numba": partial(ours, backend="numba"),
    "PyTorch": with_torch,
    "torch.nn": with_torch_modules,
    "MyGrad": with_mygrad,
    "jax.jit": partial(with_jax, donate=False),
    "donating": partial(with_jax, donate=True),
}


def problem(batch, sizes):
    rng = np.random.default_rng(0)
    normal = lambda *shape: rng.normal(size=shape).astype(np.float32)
    layers = [(normal(m, n) / m**0.5, 0 * normal(n)) for m, n in pairwise(sizes)]
    return layers, normal(batch, sizes[0]), rng.integers(sizes[-1], size=batch)


def contender(name, case):
    step = CONTENDERS[name](*problem(*case))
    return lambda: step().item()


def title(batch, sizes):
    return f"{batch} through {'-'.join(map(str, sizes))}"


def times():
    header(
        "batch and layers",
        "eager, µs",
        "eager against torch.nn",
        "eager against MyGrad",
        "eager against lean PyTorch",
        "jit against NumPy by hand",
        "numba against jax.jit",
        "numba's first call",
    )
    for case in SMALL + LARGE:
        r = agreeing({name: partial(contender, name, case) for name in CONTENDERS}, 1e-4)
        row(
            title(*case),
            f"{r['eager'].seconds * 1e6:,.0f}",
            ratio(r["eager"], r["torch.nn"]),
            ratio(r["eager"], r["MyGrad"]),
            ratio(r["eager"], r["PyTorch"]),
            ratio(r["jit"], r["by hand"]),
            ratio(r["numba"], r["jax.jit"], r["donating"]),
            f"{r['numba'].first:.1f} s",
        )


def peak_bytes(name, case):
    """The most memory in use during a step, with the weights and all else that stays alive."""
    given = problem(*case)
    CONTENDERS[name](*given)()  # load and compile what is needed, so that it is not counted
    tracemalloc.start()
    step = CONTENDERS[name](*given)
    step(), step()
    tracemalloc.reset_peak()
    step()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def memory():
    names = ["by hand", "eager", "jit", "numba"]
    header("peak memory, MB", *names)
    for case in LARGE:
        row(title(*case), *(f"{peak_bytes(name, case) / 1e6:.1f}" for name in names))


if __name__ == "__main__":
    times()
    memory()
