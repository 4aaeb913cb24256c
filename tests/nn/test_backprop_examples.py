"""Backpropagation as it is worked on paper."""

import numpy as np
import pytest
from helpers import T, close

import tinygrad_edu as te
from tinygrad_edu import nn, optim


def network(given):
    layers = given["layers"]
    *hidden, output = (layer["activation"] for layer in layers)
    weights, biases = ([layer[key] for layer in layers] for key in "Wb")
    model = nn.MLP.from_weights(weights, biases, hidden, output)
    return model, optim.SGD(model.parameters(), lr=given["alpha"])


def check_after(model, given, expected):
    for layer, figures in zip(model.layers, expected["layers"], strict=True):
        close(layer.weight.data, figures["W_after"], 1e-9)
        close(layer.bias.data, figures["b_after"], 1e-9)
    close(
        nn.squared_error(model(given["x"]), given["target"]).item(), expected["E_after"], 1e-9
    )


@pytest.mark.parametrize(
    "case", ["output-layer", "2-2-2-sigmoid", "3-4-3-2-mixed", "batch-vs-online"]
)
def test_one_step(worked, case):
    given, expected = (worked[f"backprop-{case}"][key] for key in ("given", "expected"))
    model, optimizer = network(given)
    loss = nn.squared_error(model(given["x"]), given["target"])
    loss.backward()
    optimizer.step()
    close(loss.item(), expected["E_before"], 1e-9)
    for i, figures in enumerate(expected["layers"], 1):
        close(loss.find(f"z{i}").data, figures["z"], 1e-9)
        close(loss.find(f"a{i}").data, figures["a"], 1e-9)
        close(loss.find(f"z{i}").grad * len(given["x"]), figures["delta"], 1e-9)
        close(loss.find(f"W{i}").grad, figures["dW"], 1e-9)
        close(loss.find(f"b{i}").grad, figures["db"], 1e-9)
    check_after(model, given, expected)


@pytest.mark.parametrize("batch_size", [1, None])
def test_fit_takes_the_same_steps(worked, batch_size):
    given, expected = (worked["backprop-batch-vs-online"][key] for key in ("given", "expected"))
    expected = expected["online"] if batch_size else expected
    model, optimizer = network(given)
    history = nn.fit(
        model,
        given["x"],
        given["target"],
        nn.squared_error,
        optimizer,
        1,
        batch_size,
        shuffle=False,
    )
    before = np.mean(expected["E_before_each_step" if batch_size else "E_before"])
    close(history.loss, [before], 1e-9)
    check_after(model, given, expected)


def test_sigmoid_derivative(worked):
    case = worked["sigmoid-derivative"]
    g = te.sigmoid(z := T(case["given"]["z"]))
    g.sum().backward()
    close(g.data, case["expected"]["g"], 1e-9)
    close(z.grad, case["expected"]["derivative"], 1e-9)


def test_vanishing_gradient(worked):
    given, expected = (worked["vanishing-gradient"][key] for key in ("given", "expected"))
    depth, x = given["depth"], T([given["x"]])
    model = nn.MLP.from_weights(
        [[[given["w"]]]] * depth, [[given["b"]]] * depth, "sigmoid", "sigmoid"
    )
    out = model(x)
    out.backward()
    found = {
        "a": [out.find(f"a{i + 1}").item() for i in range(depth)],
        "dout_db": [out.find(f"z{i + 1}").grad.item() for i in range(depth)],
        "dout_dw": [layer.weight.grad.item() for layer in model.layers],
        "dout_dx": x.grad.item(),
    }
    for key, figures in expected.items():
        np.testing.assert_allclose(found[key], figures, rtol=1e-9)
