"""`step.source`: readable, short, and able to run with NumPy alone."""

import ast
import pickle
import subprocess
import sys

import numpy as np
import pytest
from helpers import A, T, close
from jit_helpers import must_compile

import tinygrad_edu as te
from tinygrad_edu import nn, optim

pytestmark = must_compile


def code_of(compiled):
    """The program's function, without its comments."""
    body = ast.parse(compiled.source).body
    return ast.unparse(next(node for node in body if isinstance(node, ast.FunctionDef)))


def compiled_step(sizes, batch):
    model = nn.MLP(sizes, seed=0)
    optimizer = optim.SGD(model.parameters(), lr=0.1)

    @te.jit
    def step(x, y):
        loss = nn.cross_entropy(model(x), y)
        loss.backward()
        optimizer.step()
        return loss

    x, y = np.random.default_rng(0).normal(size=(batch, sizes[0])), np.arange(batch) % 2
    inputs = [x, y, *(np.array(p.numpy()) for p in model.parameters()), 0.1]
    loss = step(x, y)
    return step, inputs, [loss.item(), *(p.numpy() for p in model.parameters())]


@pytest.mark.parametrize("sizes", [[2, 4, 2], [100, 100, 2]])
def test_it_runs_without_the_library(sizes):
    step, inputs, expected = compiled_step(sizes, 64)
    driver = (
        "import pickle, sys\n"
        "results = step(*pickle.load(sys.stdin.buffer))\n"
        "assert 'tinygrad_edu' not in sys.modules\n"
        "pickle.dump(results, sys.stdout.buffer)\n"
    )
    command = [sys.executable, "-c", step.source + driver]
    done = subprocess.run(command, input=pickle.dumps(inputs), capture_output=True, check=True)
    for result, wanted in zip(pickle.loads(done.stdout), expected, strict=False):
        close(result, wanted)


def test_it_has_the_users_names_and_a_comment_per_layer():
    source = compiled_step([2, 4, 2], 4)[0].source
    for text in (
        "def step(x, y, W1, b1, W2, b2, lr):",
        "# Layer 1 · relu\n    z1 = x.dot(W1) + b1\n    a1 = np.maximum(z1, ZERO)",
        "# Backward: Layer 2\n    da1 = dz2.dot(W2.T)\n    dW2 = a1.T.dot(dz2)",
        "# optimizer.step()",
    ):
        assert text in source


def test_local_variables_lend_their_names():
    def f(x):
        hidden = np.tanh(x)
        score = (hidden * hidden).sum()
        score.backward()

    compiled = te.jit(f)
    compiled(T([1, 2]))
    assert "hidden = np.tanh(x)" in compiled.source
    assert "dhidden = " in compiled.source


def test_dead_work_is_dropped_and_constants_are_folded():
    def f(x, unused):
        np.sin(unused)
        return np.exp(x) * np.exp(x) * np.sqrt(np.ones(2) + 3) * 1

    compiled = te.jit(f)
    close(compiled(A([0, 1]), A([1])), 2 * np.exp([0, 2]))
    assert (
        code_of(compiled)
        == "def f(x):\n    t1 = np.exp(x)\n    t2 = t1 * t1 * 2.0\n    return (t2,)"
    )


def test_large_arrays_are_used_again():
    compiled = te.jit(lambda x: np.exp(2 * x + 1) / 3)
    x = np.zeros(10_000)
    close(compiled(x), np.full(10_000, np.e / 3))
    assert not x.any()
    assert code_of(compiled).count(" = ") == 1


@pytest.mark.parametrize(
    "name",
    ["np", "for", "type", "1st", "a b", "x\nraise SystemExit", "'''", "δ", "ﬁ", "\0", "t1"],
)
def test_any_name_stays_text(name):
    class Named(nn.Module):
        def forward(self, x):
            return (np.exp(x * w) * x).named(name)

    w, model = T([1, 2], name), Named()
    model.tag = name
    compiled = te.jit(lambda x, **more: (model(x) + more[name]).sum().backward())
    compiled(A([1, 1]), **{name: A([0, 0])})
    close(w.grad, np.exp([1, 2]))
    assert not any(isinstance(node, ast.Raise) for node in ast.walk(ast.parse(compiled.source)))


def test_brackets_keep_the_order_of_operations():
    def f(a, b):
        return (
            (-a) ** 2,
            -(a**2),
            (-2.0) ** (b // 1),
            a - (b - a),
            a / (b * a),
            (a < b) == (b < 3),
        )

    a, b = A([1.5, 4]), A([2, 3])
    for result, wanted in zip(te.jit(f)(a, b), f(a, b), strict=True):
        close(result, wanted, 0)
