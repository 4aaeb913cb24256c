"""A training step of convolutional networks, against PyTorch on one CPU thread.

Run: python benchmarks/convolution.py

Both sides start from the same weights and take the same steps of SGD with momentum, and the
script checks that their losses agree. A time is the best of several rounds, taken in turns.
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"

import time

import numpy as np
import torch

from tinygrad_edu import nn, optim

ROUNDS = 7
ROUND_SECONDS = 0.15

# A layer is (filters, kernel size, stride, padding), or "pool".
SMALL = [(16, 3, 1, 1), "pool", (32, 3, 1, 1), "pool"]
LENET = [(6, 5, 1, 2), "pool", (16, 5, 1, 0), "pool"]
STRIDED = [(16, 3, 2, 1), (32, 3, 2, 1)]
WIDE = [(32, 3, 1, 1), (32, 3, 1, 1), "pool", (64, 3, 1, 1), (64, 3, 1, 1), "pool"]
CASES = [
    ("16-pool-32-pool", SMALL, (1, 1, 28, 28), np.float32),
    ("16-pool-32-pool", SMALL, (32, 1, 8, 8), np.float32),
    ("16-pool-32-pool", SMALL, (64, 1, 28, 28), np.float32),
    ("16-pool-32-pool", SMALL, (640, 1, 28, 28), np.float32),
    ("16-pool-32-pool", SMALL, (64, 1, 28, 28), np.float64),
    ("16-pool-32-pool", SMALL, (4, 3, 128, 128), np.float32),
    ("LeNet's 6-pool-16-pool", LENET, (64, 1, 28, 28), np.float32),
    ("16-32, stride 2", STRIDED, (64, 1, 28, 28), np.float32),
    ("32-32-pool-64-64-pool", WIDE, (32, 3, 32, 32), np.float32),
]


def networks(plan, x):
    """The same network in both libraries."""
    rng = np.random.default_rng(0)
    ours, theirs, channels = [], [], x.shape[1]
    for layer in plan:
        if layer == "pool":
            ours.append(nn.MaxPool2d(2))
            theirs.append(torch.nn.MaxPool2d(2))
        else:
            ours.append(nn.Conv2d(channels, *layer, "relu", rng, x.dtype))
            theirs += [torch.nn.Conv2d(channels, *layer), torch.nn.ReLU()]
            channels = layer[0]
    features = nn.Sequential(ours)(x[:1]).size
    model = nn.Sequential(*ours, nn.Flatten(), nn.Linear(features, 10, None, rng, x.dtype))
    twin = torch.nn.Sequential(*theirs, torch.nn.Flatten(), torch.nn.Linear(features, 10))
    for source, target in zip(model.parameters(), twin.parameters(), strict=True):
        weights = source.numpy().T if source.ndim == 2 else source.numpy()
        target.data = torch.from_numpy(weights.copy())
    return model, twin


def stepper(model, sgd, cross_entropy, x, y):
    """A function that takes one training step, and returns the loss."""
    optimizer = sgd(model.parameters(), lr=1e-4, momentum=0.9)

    def step():
        optimizer.zero_grad()
        loss = cross_entropy(model(x), y)
        loss.backward()
        optimizer.step()
        return loss.item()

    return step


def seconds_per_step(step):
    start, steps = time.process_time(), 0
    while time.process_time() - start < ROUND_SECONDS:
        step()
        steps += 1
    return (time.process_time() - start) / steps


def compare(plan, shape, dtype):
    """Our time for a step, and PyTorch's."""
    rng = np.random.default_rng(0)
    x, y = rng.random(shape, dtype), rng.integers(10, size=shape[0])
    model, twin = networks(plan, x)
    batch = torch.from_numpy(x), torch.from_numpy(y)
    ours = stepper(model, optim.SGD, nn.cross_entropy, x, y)
    theirs = stepper(twin, torch.optim.SGD, torch.nn.functional.cross_entropy, *batch)
    for _ in range(3):
        np.testing.assert_allclose(ours(), theirs(), rtol=1e-4)
    rounds = [(seconds_per_step(ours), seconds_per_step(theirs)) for _ in range(ROUNDS)]
    return np.min(rounds, axis=0)


if __name__ == "__main__":
    torch.set_num_threads(1)
    print("| filters | batch | dtype | tinygrad_edu (ms) | PyTorch (ms) | ours / PyTorch |")
    print("| --- | --- | --- | ---: | ---: | ---: |")
    for name, plan, shape, dtype in CASES:
        ours, theirs = compare(plan, shape, dtype)
        batch = " × ".join(map(str, shape))
        times = f"{1e3 * ours:.2f} | {1e3 * theirs:.2f} | {ours / theirs:.2f}"
        print(f"| {name} | {batch} | {dtype.__name__} | {times} |", flush=True)
