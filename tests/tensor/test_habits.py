"""PyTorch's habits, and functions without a rule, end in an error that says what to write."""

import runpy
from pathlib import Path

import numpy as np
import pytest
import scipy.special
from helpers import T, close

import tinygrad_edu as te
from tinygrad_edu import Tensor, nn, optim

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize(
    ("habit", "cure"),
    [
        (lambda t: t.view(-1), r"t\.reshape"),
        (lambda t: t.unsqueeze(0), "None"),
        (lambda t: t.permute(1, 0), "transpose"),
        (lambda t: t.size(0), r"t\.shape\[i\]"),
        (lambda t: t.flatten(1), r"len\(t\), -1"),
        (lambda t: t.flatten(start_dim=1), r"len\(t\), -1"),
        (lambda t: t.masked_fill(t > 0, 0), r"np\.where"),
        (lambda t: t.data.mul_(2), r"t\.data \+= x"),
        (lambda t: t.sum(dim=0), "axis="),
        (lambda t: t.argmax(dim=0), "axis="),
        (lambda t: t.mean(0, keepdim=True), "keepdims="),
        (lambda t: te.softmax(t, dim=0), "axis="),
        (lambda t: t.sum().backward(create_graph=True), r"te\.grad"),
        (lambda t: te.tensor([1.0]), r"te\.Tensor"),
        (lambda t: te.manual_seed(0), "seed="),
        (lambda t: optim.lr_scheduler, "schedule="),
        (lambda t: nn.ReLU(), '"relu"'),
        (lambda t: nn.MSELoss(), r"nn\.mse"),
        (lambda t: nn.BatchNorm2d(3), r"nn\.BatchNorm\("),
        (lambda t: nn.Linear(2, 2).state_dict(), r"nn\.save"),
        (lambda t: t.sum(where=t > 0), "np.sum with where="),
        (scipy.special.i0, "^scipy.special.i0 has no"),
        (scipy.special.logsumexp, r"^scipy.special.logsumexp .* te\.logsumexp"),
    ],
)
def test_the_error_names_the_cure(habit, cure):
    with pytest.raises((AttributeError, TypeError), match=cure):
        habit(T(np.eye(2)))


def test_there_is_no_second_spelling_and_no_internal_name():
    t = T(np.eye(2))
    assert type(t.size) is int
    for name in ("view", "unsqueeze", "write", "assign", "current", "update"):
        assert not hasattr(t, name) and name not in dir(t)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.sum(x, where=x > 1),
        lambda x: x.max(0, initial=3),
        lambda x: np.add.reduce(x, initial=1),
        lambda x: np.exp(x, where=x > 1, out=np.zeros((2, 2))),
        lambda x: np.cov(x, aweights=[1, 2]),
        lambda x: np.pad(x, 1, "mean"),
    ],
)
def test_options_without_a_rule_work_when_no_gradient_is_at_stake(f):
    values = np.array([[1.0, 2.0], [3.0, 4.0]])
    close(f(Tensor(values)), f(values))
    with te.no_grad():
        close(f(T(values)), f(values))


def test_the_manual_shows_the_table():
    table = runpy.run_path(str(DOCS / "habit_table.py"))["table"]()
    page = (DOCS / "migrating.md").read_text(encoding="utf-8")
    assert table in page, "Run python docs/habit_table.py"
