"""Long graphs, shared graphs, memory and threads."""

import gc
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import T

import tinygrad_edu as te
from tinygrad_edu import datasets, nn, optim


@pytest.fixture
def no_collector():
    gc.disable()
    yield
    gc.enable()


def test_a_chain_of_a_million_ops(no_collector):
    x = y = T(1)
    for _ in range(1_000_000):
        y = y + x
    y.backward()
    del y
    assert x.grad == 1_000_001


def test_heavy_sharing():
    x = y = T(1)
    for _ in range(1000):
        y = y + y
    y.backward()
    assert x.grad == 2.0**1000
    assert te.grad(lambda x: sum([x] * 20000))(1.0) == 20000


def test_a_graph_is_freed_without_the_collector(no_collector):
    x = T([1, 2])
    u = np.exp(x)
    s = (u * u[::-1] * u.T).sum()
    s.backward()
    assert u.data.shape == u.grad.shape
    value = weakref.ref(u.node.value)
    del u, s
    assert value() is None


def training_step(seed):
    X, y = datasets.xor()
    model = nn.MLP([2, 4, 2], seed=seed)
    optimizer = optim.Adam(model.parameters())

    def step():
        loss = nn.cross_entropy(model(X), y)
        loss.backward()
        optimizer.step()
        return loss.item()

    return step


def test_memory_stays_flat_in_training(no_collector):
    step = training_step(0)
    for _ in range(500):
        step()
    before = sys.getallocatedblocks()
    for _ in range(10_000):
        step()
    assert sys.getallocatedblocks() - before < 1000  # one leaked object a step makes 10,000


def test_threads_do_not_disturb_each_other():
    def train(seed):
        step = training_step(seed)
        return [step() for _ in range(200)]

    inside, finished = threading.Event(), threading.Event()

    def sit_in_no_grad():
        with te.no_grad():
            inside.set()
            finished.wait(60)

    with ThreadPoolExecutor(4) as pool:
        pool.submit(sit_in_no_grad)
        inside.wait(60)
        try:
            together = list(pool.map(train, range(3)))
        finally:
            finished.set()
    assert together == [train(seed) for seed in range(3)]


def test_slow_libraries_load_on_first_use():
    code = "import sys; from tinygrad_edu import models, nn, optim; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    slow = {
        "graphviz",
        "hypothesis",
        "matplotlib",
        "numba",
        "pandas",
        "scipy",
        "sklearn",
        "tqdm",
    }
    assert not slow.intersection(loaded)
