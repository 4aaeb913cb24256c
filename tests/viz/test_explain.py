"""The walk-through, as text and as data."""

import io
import sys

import numpy as np
import pytest

import tinygrad_edu as te
from tinygrad_edu import Tensor, nn
from tinygrad_edu.core.node import history
from tinygrad_edu.models import KernelSVM


def T(value, name=None):
    return Tensor(value, True, name)


def test_the_text_of_a_walk_with_a_shared_input():
    x, y = T(2.0), T(-3.0)
    u = x * y
    loss = u + x
    assert (
        str(te.explain(loss, names=locals()))
        == """\
Forward pass
   x = 2
   y = -3
   u = x * y = -6
   loss = u + x = -4

Backward pass (dx means ∂loss/∂x). It starts from
   dloss = 1

1. Back through loss = u + x, to u
   du = dloss
     upstream     local        contribution
     dloss        ∂loss/∂u     to du
     1         ×  1         =  1
   du is finished.

2. Back through loss = u + x, to x
   dx += dloss
     upstream     local        contribution
     dloss        ∂loss/∂x     to dx
     1         ×  1         =  1
   More paths will add to dx.

3. Back through u = x * y, to x
   dx += du * y
     upstream     local         contribution
     du           ∂u/∂x = y     to dx
     1         ×  -3         =  -3
   Paths meet, so their gradients add:
     so far     contribution     running sum
     dx         this path        dx
     1       +  -3            =  -2
   dx is finished.

4. Back through u = x * y, to y
   dy = du * x
     upstream     local         contribution
     du           ∂u/∂y = x     to dy
     1         ×  2          =  2
   dy is finished.

Result
   dx = -2
   dy = 2"""
    )


def network_loss():
    rng = np.random.default_rng(0)
    model = nn.MLP([2, 3, 2], "tanh", seed=0)
    return model, nn.cross_entropy(model(rng.normal(size=(4, 2))), [0, 1, 1, 0])


@pytest.mark.parametrize("passes", [0, 2])
def test_no_grad_changes(passes):
    model, loss = network_loss()
    for _ in range(passes):
        loss.backward()

    def state():
        totals = [p.node.total for p in model.parameters()]
        grads = [keeper.grad for keeper in (*history(loss.node), *totals)]
        return [g if g is None else g.tolist() for g in grads], [t.passes for t in totals]

    before = state()
    walk = te.explain(loss)
    str(walk), walk.html(), te.draw(loss), te.diagnose(loss, model)
    assert state() == before


def test_it_ends_with_what_backward_gives():
    model, loss = network_loss()
    walk = te.explain(loss)
    loss.backward()
    for parameter in model.parameters():
        np.testing.assert_array_equal(walk.gradients[parameter.name], parameter.grad)


def leaf(*shape):
    return T(np.random.default_rng(sum(shape)).uniform(0.5, 2, shape))


cube = te.Op("cube", lambda x: x**3, lambda g, out, x: g * 3 * x**2)
forgetful = te.Op("forgetful", lambda x: x**3, lambda g, out, x: 3 * x**2)


@pytest.mark.parametrize(
    ("build", "signs"),
    [
        (lambda: np.tanh(leaf(2, 3)), "×="),
        (lambda: cube(leaf(3)), "×="),
        (lambda: leaf(3) * np.ones((2, 3)), "×=→"),
        (lambda: leaf(2, 3).mean(0), "×="),
        (lambda: leaf(2, 3) @ leaf(3, 1), "@="),
        (lambda: leaf(3, 3) @ leaf(3, 3), "@="),
        (lambda: te.softmax(leaf(3)), "@="),
        (lambda: leaf(3)[::-1], "@="),  # all ones upstream would pass this as a product
        (lambda: leaf(2, 2).T, "@="),
        (lambda: te.softmax(leaf(30)), "→"),
        (lambda: forgetful(leaf(3)), "→"),
    ],
)
def test_each_calculation_is_true(build, signs):
    out = build()
    walk = te.explain(out, gradient=np.random.default_rng(1).normal(size=out.shape))
    for step in walk.steps:
        terms = step.chain_rule()
        assert "".join(term.sign for term in terms) == signs
        np.testing.assert_array_equal(terms[-1].value, step.contribution)
        if len(terms) > 2:
            a, b, result = (term.value for term in terms[:3])
            product = a * b if signs[0] == "×" else a @ b
            np.testing.assert_allclose(np.ravel(product), np.ravel(result))


def test_a_long_walk_is_abridged_but_complete():
    walk = te.explain(sum([T(1.0, "x")] * 5000))
    text = str(walk)
    assert len(walk.steps) == 9999
    assert len(text.splitlines()) < 1000
    assert "9,939 more steps" in text
    assert text.endswith("dx = 5000")
    assert "running sum" in str(walk.steps[5001])
    assert len(walk.html()) < 1_000_000


@pytest.mark.parametrize("shape", [(), (0,), (1, 1), (2, 2, 2), (40, 40)])
def test_any_shape(shape):
    walk = te.explain((T(np.ones(shape, np.float32), "w") * 1e-9).sum())
    assert "dw = " in str(walk)
    assert "<svg" in walk.html()


@pytest.mark.parametrize("z", [4.44, 6.0, 0.5])
def test_a_step_shows_enough_digits_to_redo_it(z):
    (step,) = te.explain(np.tanh(T(z, "z")).named("a")).steps
    terms = step.chain_rule()
    ((*_, a, digits),) = step.given(terms)
    assert 1 - float(f"{a:.{digits}g}") ** 2 == pytest.approx(step.contribution, 0.005)
    assert z < 1 or f"{a:.{digits}g}" in str(step)


def test_a_sum_that_nearly_cancels_gets_more_digits():
    x = T(1.0, "x")
    text = str(te.explain(x * 2.34567 + x * -2.34512).steps[-1])
    assert "2.34567" in text.partition("Paths meet")[2]


def test_it_prints_in_any_encoding(monkeypatch, tmp_path):
    loss = nn.squared_error(T([1.0, 2.0], "δ") * 2, [0, 0])
    walk = te.explain(loss, tmp_path / "walk.txt")
    findings = te.diagnose(
        nn.mse(nn.MLP([2, 4, 2], "identity")(Tensor(np.eye(2), name="ξ") * 99), np.eye(2))
    )
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "cp1252"))
    print(walk, walk.steps[0], findings, *findings)
    walk.write(tmp_path / "again.txt")
    assert "∂" in (tmp_path / "again.txt").read_text("utf-8")


def test_a_fitted_model_gets_its_working():
    assert "Gram" in str(te.explain(KernelSVM().fit([[0.0], [1.0]], [0, 1])))


def test_files(tmp_path):
    walk = te.explain(T(1.0, "δ") * 2, tmp_path / "walk.txt")
    assert (tmp_path / "walk.txt").read_text("utf-8") == f"{walk.text()}\n"
    with pytest.raises(ValueError, match=r"\.html"):
        walk.write(tmp_path / "walk.png")


def test_bad_arguments():
    with pytest.raises(RuntimeError, match="requires_grad"):
        te.explain(Tensor(1.0) * 2)
    with pytest.raises(ValueError, match="single number"):
        te.explain(leaf(3) * 2)
    with pytest.raises(TypeError, match="takes a Tensor"):
        te.explain(np.ones(3))


def test_the_page_of_a_recurrent_layer_has_every_step():
    walk = te.explain(nn.GRU(1, 2, seed=0)(np.ones((1, 12, 1)))[0].sum())
    page = walk.html()
    assert all(f'"backward-{step.number}"' in page for step in walk.steps)
