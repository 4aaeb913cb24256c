"""A Sphinx extension that fills the page of ops from the op records."""

import numpy as np

from tinygrad_edu import Tensor
from tinygrad_edu.ops import OPS
from tinygrad_edu.ops.special import BY_NAME
from tinygrad_edu.tensor.dispatch import TABLE
from tinygrad_edu.testing.inputs.signature import BATCH, parse
from tinygrad_edu.viz.named_graph import NamedGraph


def sample(op):
    """Apply `op` once. Named axes have length 3, and values lie inside its domain."""
    rng = np.random.default_rng(0)
    domains = op.domain if isinstance(op.domain, list) else [op.domain] * len(op.rules)
    inputs = []
    for axes, domain in zip(parse(op.signature), domains, strict=True):
        axes = axes[1:] if axes[:1] == (BATCH,) and len(axes) > 2 else axes
        shape = [axis if isinstance(axis, int) else 3 for axis in axes]
        inputs.append(rng.uniform(0.1, 0.9, shape) + max(0, domain[0] if domain else 0))
    inputs = op.prepare(*inputs) if op.prepare else inputs
    return op(*(Tensor(x, requires_grad=True) for x in inputs), **op.samples[0])


def row(op):
    out = sample(op)
    node = out.node
    for source, name in zip(node.inputs, "x" if len(op.rules) == 1 else "abcde", strict=False):
        source.name = name
    node.name = "y"
    graph = NamedGraph(out)
    edges = [edge for edge in graph.inputs[node] if edge.carries_gradient]
    rules = "<br>".join(f"`{graph.rule(edge)}`" for edge in edges)
    return f"| {op.name}<br>`{graph.definition(node)}` | {rules} |"


def numpy_names():
    """The names under which NumPy offers the functions that accept tensors."""
    homes = {"": np, "linalg.": np.linalg, "lib.stride_tricks.": np.lib.stride_tricks}
    known = {id(function) for function in TABLE if callable(function)}
    return [
        prefix + name
        for prefix, module in homes.items()
        for name, function in sorted(vars(module).items())
        if id(function) in known
    ]


def fill_in(app, page, source):
    if page == "ops":
        header = "| forward | backward |\n| --- | --- |\n"
        table = header + "\n".join(row(OPS[name]) for name in sorted(OPS))
        names = ", ".join(f"`{name}`" for name in numpy_names())
        source[0] = source[0].replace("<!-- ops -->", table).replace("<!-- numpy -->", names)
        names = ", ".join(f"`{name}`" for name in sorted(BY_NAME) if name != "zeta")
        source[0] = source[0].replace("<!-- scipy -->", names)


def setup(app):
    app.connect("source-read", fill_in)
