"""What an edge prints, evaluated as Python, must be what the sweep sends along it."""

import re
from functools import partial

import numpy as np
import pytest

import tinygrad_edu as te
from tinygrad_edu import Tensor, nn
from tinygrad_edu.ops import OPS
from tinygrad_edu.viz import formulas
from tinygrad_edu.viz.graph import Graph

FUNCTIONS = {
    **vars(np.linalg),
    **vars(np),
    **OPS,
    "softmax": te.softmax,
    "log_softmax": te.log_softmax,
    **{name: getattr(np, name) for name in OPS if hasattr(np, name)},
    **{
        name: partial(OPS[name], stride=(1, 1), padding=(0, 0))
        for name in OPS
        if "conv" in name
    },
    **{name: partial(OPS[name], stride=(1, 1)) for name in ("max_unpool2d", "overlap_add")},
    "sliding_window_view": partial(OPS["sliding_window_view"], stride=(1, 1)),
}
# These rules build arrays of positions, or are too long for a line.
WITHOUT_A_FORMULA = {
    *("tile", "repeat", "pad_with_copies"),
    *("prod", "std", "det", "cholesky", "max_unpool2d"),
}


def inputs_for(op, rng):
    """Random inputs that fit the op's signature and domain."""
    sizes = {}
    groups = re.findall(r"\(([^)]*)\)", op.signature)
    domains = op.domain if isinstance(op.domain, list) else [op.domain] * len(groups)
    inputs = []
    for group, domain in zip(groups, domains, strict=True):
        axes = [axis for axis in group.split(",") if axis]
        shape = [
            int(a) if a.isdigit() else sizes.setdefault(a, 2 + len(sizes) % 2) for a in axes
        ]
        low, high = np.clip(domain or (-2, 2), -2, 2)
        inputs.append(rng.uniform(low, high, shape))
    return op.prepare(*inputs) if op.prepare else inputs


def evaluate(text, walk):
    """The value of a printed expression, with each name standing for its tensor."""
    graph = walk.graph
    known = {graph.names[node]: node.value for node in graph.nodes}
    known |= {graph.gradient_name(node): g for node, g in walk.grads.items()}
    python = text.replace("−", "-").replace("²", " ** 2").replace("³", " ** 3")
    return eval(python, FUNCTIONS | known)


def check_rules(out):
    """Evaluate each edge's rule. Return the ops that print none."""
    seed = np.random.default_rng(1).normal(size=out.shape)
    walk, silent = te.explain(out, gradient=seed), set()
    assert walk.steps
    for step in walk.steps:
        text = step.rule(typeset=True).split("= ", 1)[1]
        if text.startswith("rule of"):
            silent.add(step.edge.node.op.name)
            continue
        printed = evaluate(text, walk)
        assert text == "0" or np.shape(printed) == step.contribution.shape, text
        np.testing.assert_allclose(printed, step.contribution, 2e-5, 1e-12, err_msg=text)
    return silent


@pytest.mark.parametrize("name", sorted(OPS))
def test_the_printed_rule_of_every_op_is_the_one_that_runs(name):
    op = OPS[name]
    for constants in op.samples:
        inputs = inputs_for(op, np.random.default_rng(0))
        tensors = [
            Tensor(x, rule is not None) for x, rule in zip(inputs, op.rules, strict=True)
        ]
        assert check_rules(op(*tensors, **constants)) <= WITHOUT_A_FORMULA


def leaf(*shape):
    return Tensor(np.random.default_rng(sum(shape)).uniform(0.5, 2, shape), True)


EXPRESSIONS = {
    "broadcast": lambda: leaf(3, 1) * leaf(4) + leaf() - leaf(2, 1, 1) / leaf(1, 4),
    "numbers": lambda: (2 - leaf(3)) * -3 / 7 + 2 ** leaf(3) + 1 / leaf(3) - (-leaf(3)) ** 2,
    "powers": lambda: sum(leaf(2) ** p for p in (0, 1, 2, 3, 4, -1, -2, 0.5, 2.5, 3.5, 21, 31)),
    "vectors": lambda: (leaf(2) @ leaf(2, 3)) @ leaf(3) + (leaf(4, 3) @ leaf(3)).sum(),
    "stacks": lambda: leaf(2, 3, 4) @ leaf(4, 2) + leaf(3, 4) @ leaf(2, 4, 2),
    "reductions": lambda: leaf(2, 3).mean(0) * leaf(3, 2).max(1) * leaf(3, 3).var(),
    "kinks": lambda: np.clip(leaf(5), 1, 1.5) + abs(leaf(5) - 1) + np.maximum(0, 1 - leaf(5)),
    "masks": lambda: np.where(np.array([True, False]), leaf(2), -leaf(2)),
    "indices": lambda: leaf(3, 4)[1:, ::2].T.reshape(-1) + leaf(5)[[0, 0, 1, 4]] + leaf(2)[0],
    "joins": lambda: np.stack([leaf(2), leaf(2)]) + np.concatenate([leaf(1, 2), leaf(1, 2)]),
    "network": lambda: nn.cross_entropy(nn.MLP([2, 3, 4], seed=0)(np.eye(2)), [0, 3]),
    "batch norm": lambda: nn.BatchNorm(3)(leaf(4, 3)),
    "convolution": lambda: nn.MaxPool2d(2)(nn.Conv2d(1, 2, 3, seed=0)(leaf(2, 1, 6, 6))),
}


@pytest.mark.parametrize("name", EXPRESSIONS)
def test_the_printed_rules_of_expressions(name):
    assert not check_rules(EXPRESSIONS[name]())


@pytest.mark.parametrize("name", list(EXPRESSIONS)[:9])
def test_each_box_has_the_formula_of_its_value(name):
    out = EXPRESSIONS[name]()
    walk = te.explain(out, gradient=np.ones(out.shape))
    for node in walk.graph.ops:
        text = walk.graph.definition(node, typeset=True).split(" = ", 1)[1]
        np.testing.assert_allclose(evaluate(text, walk), node.value, 1e-5, err_msg=text)


def rule_of(function, value=(1.0, 2.0)):
    x = Tensor(value, True, "x")
    graph = Graph(function(x).named("y").node)
    return graph.rule(graph.users[x.node][0], 72, typeset=True)


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (np.tanh, "dx = dy * (1 − y²)"),
        (te.sigmoid, "dx = dy * y * (1 − y)"),
        (te.relu, "dx = dy * (x > 0)"),
        (np.log, "dx = dy / x"),
        (np.cos, "dx = −dy * sin(x)"),
        (np.floor, "dx = 0"),
        (lambda x: x**3, "dx = dy * 3 * x²"),
        (lambda x: x * x, "dx += dy * x"),
        (lambda x: x @ x, "dx += dy * x"),
        (lambda x: nn.cross_entropy(x, 0), "dx = dy * (softmax(x) − t)"),
    ],
)
def test_rules_read_as_in_a_textbook(function, expected):
    assert rule_of(function) == expected


def in_place(g, out, x):
    slope = 3 * x
    slope *= x
    return g * slope


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        (lambda g, out, x: g * 3 * x**2, "dx = dy * 3 * x²"),
        (in_place, "dx = dy * 3 * x * x"),
        (lambda g, out, x: g * 2 * x, "dx = dy * 2 * x"),  # a wrong rule prints as it runs
        (lambda g, out, x: g if (x > 0).all() else -g, "dx = dy"),
    ],
)
def test_a_users_rule_is_derived_too(rule, expected):
    assert rule_of(te.Op("cube", lambda x: x**3, rule)) == expected


def into_a_buffer(g, out, x):
    buffer = np.zeros(x.shape)
    np.multiply(g, x, out=buffer)
    return buffer


def doubling(g, out, x):
    for _ in range(60):
        g = (g + g) / 2
    return g


@pytest.mark.parametrize(
    "rule",
    [
        lambda g, out, x: np.array([g[0] * float(x[0]), g[1]]),
        lambda g, out, x: g * x[0].item(),
        lambda g, out, x: (
            g * np.sin(np.cos(np.tan(x * 1.2345 + 1.2345) / 1.2345) ** 7 + 0.111) ** 0.12345
        ),
        into_a_buffer,
        doubling,
    ],
)
def test_a_rule_without_a_short_formula_says_so(rule):
    assert rule_of(te.Op("mine", np.copy, rule)) == "dx = rule of mine, applied to dy"


@pytest.mark.parametrize("formula", ["{0} + {missing}", "{", "{5}", "{}"])
def test_a_formula_that_does_not_fit_gives_way_to_the_name(formula):
    op = te.Op("f{x}", lambda x, k: k * x, lambda g, out, x, k: g * k, formula=formula)
    node = op(Tensor(1.0, True, "x"), k=2).node
    assert Graph(node).fill(formulas.formula(node), node, False) == "f{x}(x, k=2)"
