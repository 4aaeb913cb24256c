"""What an edge prints, evaluated as Python, must be what the sweep sends along it."""

import re

import numpy as np
import pytest

import tinygrad_edu as te
from tinygrad_edu import Tensor, nn
from tinygrad_edu.ops import OPS
from tinygrad_edu.viz.draw.folding import Folding
from tinygrad_edu.viz.named_graph import NamedGraph

FUNCTIONS = {
    **vars(np.linalg),
    **vars(np),
    **OPS,
    "windows": lambda x, size, stride: OPS["sliding_window_view"](
        x, size=(size,), axis=(0,), stride=(stride,)
    ),
    "softmax": te.softmax,
    "log_softmax": te.log_softmax,
    **{name: getattr(np, name) for name in OPS if hasattr(np, name)},
}
PLAIN_DIGITS = str.maketrans(
    {"−": "-", "²": " ** 2", "³": " ** 3"}
    | {sub: f"_{digit}" for digit, sub in enumerate("₀₁₂₃₄₅₆₇₈₉")}
)


def convolution(op, **sizes):
    """The op as it prints: without a bias, and with one number for a pair."""

    def call(*inputs, stride, padding):
        pairs = {"stride": stride, "padding": padding}
        pairs = {key: tuple(np.broadcast_to(pair, 2).tolist()) for key, pair in pairs.items()}
        return OPS[op](*inputs, *[0] * (op == "conv2d"), **pairs, **sizes)

    return call


def inputs_for(op, rng):
    """Random inputs that fit the op's signature and domain."""
    sizes = {}
    groups = re.findall(r"\(([^)]*)\)", op.signature)
    domains = op.domain if isinstance(op.domain, list) else [op.domain] * len(groups)
    inputs = []
    for group, domain in zip(groups, domains, strict=True):
        axes = [
            axis
            for axis in group.split(",")
            if axis and not (axis == "..." and op.rule_formulas)
        ]
        shape = [
            int(a) if a.isdigit() else sizes.setdefault(a, 2 + len(sizes) % 2) for a in axes
        ]
        low, high = np.clip(domain or (-2, 2), -2, 2)
        inputs.append(rng.uniform(low, high, shape))
    return op.prepare(*inputs) if op.prepare else inputs


def evaluate(text, graph, grads, shape=()):
    """The value of a printed expression, with each name standing for its tensor."""
    known = {name: node.value for node, name in graph.names.items()}
    known |= {graph.gradient_name(node): g for node, g in grads.items()}
    known = {name.translate(PLAIN_DIGITS): value for name, value in known.items()}
    known["conv2d"] = convolution("conv2d")
    known["conv2d_transpose"] = convolution("conv2d_transpose", shape=shape)
    known["conv2d_filters"] = convolution("conv2d_filters", size=shape[2:])
    return eval(text.translate(PLAIN_DIGITS), FUNCTIONS | known)


def check_rules(out, merged=False):
    """Run each edge's printed rule. Return the ops whose rules are no Python."""
    seed = np.random.default_rng(1).normal(size=out.shape)
    walk, in_words = te.explain(out, gradient=seed), set()
    graph = walk.graph
    assert walk.steps
    Folding(graph, 9, 99, merged)
    for step in walk.steps:
        if step.edge.source in graph.merged:
            continue
        rule = step.rule(typeset=True)
        assert not re.search(r"rule of|scatter\(|slice\(|…", rule)
        target, text = re.split(r" \+?= ", rule.removesuffix("  (repeats add up)"), maxsplit=1)
        if re.search(r"[∂′]| with | the | its |U @", text):
            in_words.add(step.edge.node.op.name)
            continue
        index = evaluate("s_" + (re.search(r"\[.*", target) or ["[...]"])[0], graph, {})
        printed = np.zeros(step.contribution.shape)
        np.add.at(printed, index, evaluate(text, graph, graph.grads, printed.shape))
        np.testing.assert_allclose(printed, step.contribution, 2e-5, 1e-12, err_msg=rule)
    return in_words


@pytest.mark.parametrize("name", sorted(OPS))
def test_the_printed_rule_of_every_op_is_the_one_that_runs(name):
    op = OPS[name]
    for constants in op.samples:
        inputs = inputs_for(op, np.random.default_rng(0))
        tensors = [
            Tensor(x, rule is not None) for x, rule in zip(inputs, op.rules, strict=True)
        ]
        check_rules(op(*tensors, **constants))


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
    "convolution": lambda: nn.Conv2d(1, 2, 3, stride=2, padding=1, seed=0)(leaf(2, 1, 6, 6)),
    "one example": lambda: np.tanh(leaf(3, 2) @ np.tanh(leaf(4) @ leaf(4, 2) + leaf(2))),
    "rows": lambda: np.log(
        leaf(5, 4)[np.arange(12) % 5][np.arange(12), np.arange(12) % 4]
    ).mean(),
    "cell": lambda: np.tanh(
        leaf(2, 3, 2)[:, 0] @ leaf(2, 3) + leaf(2, 3) @ leaf(3, 3) + leaf(3)
    ),
    "sum of a product": lambda: (leaf(2, 3) @ leaf(3, 4) + leaf(4)).sum(),
    "LSTM": lambda: nn.LSTM(2, 3, seed=0)(leaf(2, 2, 2))[0],
    "attention": lambda: nn.SelfAttention(4, 2, causal=True, seed=0)(leaf(2, 3, 4)),
}


@pytest.mark.parametrize("name", EXPRESSIONS)
@pytest.mark.parametrize("merged", [False, True])
def test_the_printed_rules_of_expressions(name, merged):
    assert not check_rules(EXPRESSIONS[name](), merged)


@pytest.mark.parametrize("name", list(EXPRESSIONS)[:9])
@pytest.mark.parametrize("merged", [False, True])
def test_each_box_has_the_formula_of_its_value(name, merged):
    graph = NamedGraph(EXPRESSIONS[name]())
    graph.run_backward(None)
    Folding(graph, 9, 99, merged)
    for node in graph.ops:
        text = graph.definition(node, typeset=True).split(" = ", 1)[1]
        np.testing.assert_allclose(evaluate(text, graph, {}), node.value, 1e-5, err_msg=text)


def rule_of(function, value=(1.0, 2.0)):
    x = Tensor(value, True, "x")
    graph = NamedGraph(function(x).named("y"))
    return graph.rule(graph.users[x.node][0], typeset=True)


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (np.tanh, "dx = dy * (1 − y²)"),
        (te.sigmoid, "dx = dy * y * (1 − y)"),
        (te.relu, "dx = dy * (x > 0)"),
        (np.log, "dx = dy / x"),
        (np.cos, "dx = −dy * sin(x)"),
        (np.floor, "dx = 0"),
        (np.mean, "dx = dy / 2"),
        (te.gelu, "dx = dy * gelu′(x)"),
        (lambda x: 2**x, "dx = dy * y * log(2)"),
        (lambda x: x[1:], "dx[1:] += dy"),
        (lambda x: x[[1, 0]], "dx[[1, 0]] += dy"),
        (lambda x: x[[1, 1]], "dx[[1, 1]] += dy  (repeats add up)"),
        (lambda x: x[[0, 1] * 20], "dx[data₁] += dy  (repeats add up)"),
        (lambda x: x[np.arange(20) % 2], "dx[data₁] += dy  (repeats add up)"),
        (lambda x: np.tile(x, 2), "dx = dy, with each element added back where it came from"),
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
        (lambda g, out, x: g * x.astype(int), "dx = dy * x.astype(int)"),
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
        lambda g, out, x: g * sum(np.sin(x * 1.2345 + n) for n in range(9)),
        into_a_buffer,
        doubling,
    ],
)
def test_a_rule_without_a_short_formula_is_written_with_a_prime(rule):
    assert rule_of(te.Op("mine", np.copy, rule)) == "dx = dy * mine′(x)"


def test_a_rule_that_mixes_elements_and_has_no_formula_is_written_with_the_jacobian():
    swap = te.Op("swap", lambda x: x[::-1], lambda g, out, x: np.array([g[1], g[0]]))
    assert rule_of(swap) == "dx = dy @ ∂y/∂x"


def test_a_dtype_is_written_by_its_name():
    assert "astype(x, dtype=float32)" in te.draw(Tensor(1.0, True, "x").astype("f4")).source


def test_one_example_as_a_vector_gives_an_outer_product():
    x, W = Tensor([1.0, 2.0], name="x"), Tensor(np.ones((2, 3)), True, "W")
    V = Tensor(np.ones((3, 2)), True, "V")
    text = str(te.explain(((x @ W).named("y") + (V @ x).named("z")).sum()))
    assert "dW = outer(x, dy)" in text
    assert "dV = outer(dz, x)" in text
    assert "None" not in text
    assert rule_of(lambda x: x[:, 0], np.eye(2)) == "dx[:, 0] += dy"


@pytest.mark.parametrize("formula", ["{0} + {missing}", "{", "{5}"])
def test_a_formula_that_does_not_fit_gives_way_to_the_name(formula):
    op = te.Op("f{x}", lambda x, k: k * x, lambda g, out, x, k: g * k, formula=formula)
    out = op(Tensor(1.0, True, "x"), k=2)
    assert NamedGraph(out).definition(out.node) == "L = f{x}(x, k=2)"
