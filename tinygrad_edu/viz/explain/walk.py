"""`explain`: the backward pass, recorded one edge at a time."""

import html
import os
from collections.abc import Callable, Mapping
from typing import Any

from ...console import printable
from ...core.node import Node
from ...tensor.tensor import starting_gradient
from ...tensor.values import Array, read_only
from ..draw.folding import MAX_BOXES, Folding
from ..draw.picture import save
from ..graph import Edge
from ..named_graph import NamedGraph
from ..text import lines, visible
from .page import Page
from .steps import BackwardStep

MOST_PRINTED = 300  # entries in each part of the text


class Explanation:
    """One backward pass, step by step. Print it, or let a notebook show its page.

    `steps` has a `BackwardStep` for each edge. `gradients` has each tensor's gradient, by name.
    """

    def __init__(self, graph: NamedGraph, gradient: Any, depth: Any, max_boxes: int) -> None:
        if not graph.root.tracked:
            raise RuntimeError("There is no graph: use requires_grad=True, outside no_grad().")
        self.steps: list[BackwardStep] = []
        latest: dict[Node, BackwardStep] = {}

        def watch(edge: Edge, *arrays: Array) -> None:
            before = latest[edge.source].total if edge.source in latest else None
            values: list[Array] = [before, *map(read_only, arrays)]
            latest[edge.source] = BackwardStep(graph, edge, len(self.steps) + 1, *values)
            self.steps.append(latest[edge.source])

        graph.run_backward(starting_gradient(graph.root, gradient), watch)
        for step in latest.values():
            step.is_last = True
        self.gradients = {graph.names[node]: read_only(g) for node, g in graph.grads.items()}
        self.graph, self.folding = graph, Folding(graph, depth, max_boxes)

    def __repr__(self) -> str:
        return printable(self.text())

    def text(self) -> str:
        """The forward pass, the steps and the result."""
        graph, grads, digits = self.graph, self.graph.grads, self.graph.digits
        leaves = [leaf for leaf in graph.leaves if leaf in grads]
        value = lambda node: lines(node.value, digits, f"   {graph.definition(node)} = ")
        gradient = lambda node: lines(grads[node], digits, f"   {graph.gradient_name(node)} = ")
        parts = [
            "Forward pass",
            *abridged(graph.leaves + graph.ops, value, "tensors"),
            f"\nBackward pass ({graph.key()}). It starts from",
            *abridged([graph.root], gradient),
            *abridged(self.steps, lambda s: ["", s.text()], "steps; walk.steps has them all"),
            "\nResult",
            *abridged(leaves, gradient, "gradients; walk.gradients has them all"),
        ]
        return visible("\n".join(parts))

    def html(self) -> str:
        """The walk as one page, which needs no network."""
        return Page(self.folding, self.steps).html()

    def _repr_html_(self) -> str:
        # A frame of its own keeps each page's ids, styles and keys apart from the notebook's.
        style = 'title="Backpropagation" style="width: 100%; height: 660px; border: 0"'
        return f'<iframe srcdoc="{html.escape(self.html())}" {style}></iframe>'

    def write(self, path: str | os.PathLike[str]) -> None:
        """Save the page as .html, or the text as .txt."""
        save(path, html=self.html, htm=self.html, txt=lambda: f"{self.text()}\n")


def abridged(items: list[Any], show: Callable[[Any], list[str]], what: str = "") -> list[str]:
    """The lines that `show` gives for `items`; of very many, only for those at both ends."""
    if len(items) <= MOST_PRINTED:
        return [line for item in items for line in show(item)]
    end = MOST_PRINTED // 10
    gap = f"\n   ... {len(items) - 2 * end:,} more {what} ...\n"
    return [*abridged(items[:end], show), gap, *abridged(items[-end:], show)]


def explain(
    t: Any,
    path: str | os.PathLike[str] | None = None,
    *,
    names: Mapping[str, Any] | None = None,
    digits: int = 3,
    gradient: Any = None,
    depth: int | None = None,
    max_boxes: int = MAX_BOXES,
) -> Any:
    """Run the backward pass from `t`, and show each step with its numbers.

    No `.grad` changes. The result prints as text, and in a notebook it is a page to step
    through; `path` saves it as .html or .txt. `gradient` is as in `backward`, and the other
    options are those of `draw`.

    For a fitted perceptron or SVM, it gives the calculation as it is done on paper.

    >>> from tinygrad_edu import Tensor
    >>> x = Tensor(3.0, requires_grad=True, name="x")
    >>> explain(x**2).steps[0]
    1. Back through L = x ** 2, to x
       dx = dL * 2 * x
         upstream     local             contribution
         dL           ∂L/∂x = 2 * x     to dx
         1         ×  6              =  6
       dx is finished.
    """
    walk: Any
    if hasattr(type(t), "fit"):
        from ..working import Working  # it loads the models, which a graph does not need

        walk = Working(t)
    else:
        walk = Explanation(NamedGraph(t, names, digits), gradient, depth, max_boxes)
    if path is not None:
        walk.write(path)
    return walk
