"""`core` is the real engine, and works when it is copied to another place."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import A, T, close

from tinygrad_edu import Tensor, core
from tinygrad_edu.core import Variable

XOR = """
import sys
import numpy as np
from engine import Variable

rng = np.random.default_rng(0)
X, y = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), np.array([[0], [1], [1], [0]])
shapes = [(2, 8), (8,), (8, 1), (1,)]
W1, b1, W2, b2 = weights = [Variable(rng.normal(size=s), requires_grad=True) for s in shapes]
for step in range(500):
    out = (X @ W1 + b1).tanh() @ W2 + b2
    ((out - y) ** 2).sum().backward()
    for w in weights:
        w.data -= 0.03 * w.grad
        w.grad = None
assert abs(out.data - y).max() < 0.01
assert "tinygrad_edu" not in sys.modules
"""


def test_a_copy_of_the_folder_learns_xor(tmp_path):
    shutil.copytree(Path(core.__file__).parent, tmp_path / "engine")
    subprocess.run([sys.executable, "-c", XOR], cwd=tmp_path, check=True)


def test_a_variable_and_a_tensor_agree():
    def f(a, b):
        c = (1 + a @ b).relu() / (2 - (-a).exp().sum(1, keepdims=True)) ** 2
        return (A([1, 2]) * (c * c + 1).log().tanh() - 2**b + 1 / b).sum()

    values = [[1, 2], [3, -4]], [[5, 6], [-7, 8]]
    variables, tensors = [Variable(v, True) for v in values], [T(v) for v in values]
    f(*variables).backward()
    f(*tensors).backward()
    for variable, tensor in zip(variables, tensors, strict=True):
        assert isinstance(tensor, Variable) and not isinstance(variable, Tensor)
        close(variable.grad, tensor.grad)


def test_a_graph_keeps_its_values_and_a_write_to_data_counts():
    w, x = Variable([1, 2], requires_grad=True), A([3, 4])
    loss = (w * w * x).sum()
    w.data[0] = 10
    x[:] = 0
    loss.backward()
    close(w.grad, [6, 16])
    close(w.data, [10, 2])


def test_float32_stays_float32():
    w = Variable(np.float32([1, 2]), requires_grad=True)
    (w / 3).sum().backward()
    assert w.grad.dtype == np.float32


def test_backward_refuses_an_old_graph_and_many_numbers():
    w = Variable(1, requires_grad=True)
    loss = w * w
    loss.backward()
    w.data -= 0.1 * w.grad
    with pytest.raises(RuntimeError, match="Compute the loss again"):
        loss.backward()
    with pytest.raises(ValueError, match="one number"):
        (w * A([1, 2])).backward()


def test_the_manual_quotes_the_real_code():
    root = Path(core.__file__).parent.parent
    page = (Path(__file__).parents[2] / "docs" / "engine.md").read_text(encoding="utf-8")
    quotes = re.findall(r"```text\n# (core/\S+)\n(.*?)```", page, re.DOTALL)
    assert len(quotes) >= 4
    for file, code in quotes:
        assert " ".join(code.split()) in " ".join((root / file).read_text("utf-8").split())
