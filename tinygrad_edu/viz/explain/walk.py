"""`explain`: the backward pass, recorded one edge at a time."""

import html
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ...console import printable
from ...core.node import Node
from ...tensor.errors import describe
from ...tensor.tensor import starting_gradient
from ...tensor.values import Array, read_only
from ..draw.folding import MAX_BOXES, Folding
from ..draw.picture import ending_of
from ..graph import Edge
from ..named_graph import NamedGraph
from ..text import visible
from .page import Page
from .steps import BackwardStep
from .terms import labelled

MOST_PRINTED = 300  # entries in each part of the text


class Explanation:
    """One backward pass, step by step. Print it, or let a notebook show its page.

    `steps` has a `BackwardStep` for each edge. `gradients` has each tensor's gradient, by name.
    """

    def __init__(
        self, graph: NamedGraph, seed: Array, depth: int | None, max_boxes: int
    ) -> None:
        self.graph = graph
        self.steps: list[BackwardStep] = []
        latest: dict[Node, BackwardStep] = {}

        def watch(edge: Edge, *arrays: Array) -> None:
            upstream, part, total = map(read_only, arrays)
            before = latest[edge.source].total if edge.source in latest else None
            step = BackwardStep(graph, edge, len(self.steps) + 1, upstream, part, before, total)
            latest[edge.source] = step
            self.steps.append(step)

        graph.run_backward(seed, watch)
        for step in latest.values():
            step.is_last = True
        self.gradients = {graph.names[node]: read_only(g) for node, g in graph.grads.items()}
        self.folding = Folding(graph, depth, max_boxes, merge=False)

    def __repr__(self) -> str:
        return printable(self.text())

    def text(self) -> str:
        """The forward pass, the steps and the result."""
        graph = self.graph

        def value(node: Node) -> str:
            return labelled(f"   {graph.definition(node)} = ", node.value, graph.digits)

        def gradient(node: Node) -> str:
            return labelled(
                f"   {graph.gradient_name(node)} = ", graph.grads[node], graph.digits
            )

        leaves = [leaf for leaf in graph.leaves if leaf in graph.grads]
        parts = [
            "Forward pass",
            *abridged(graph.leaves + graph.ops, value, "tensors"),
            f"\nBackward pass ({graph.key()}). It starts from",
            gradient(graph.root),
            *abridged(self.steps, lambda s: f"\n{s.text()}", "steps; walk.steps has them all"),
            "\nResult",
            *abridged(leaves, gradient, "gradients; walk.gradients has them all"),
        ]
        return visible("\n".join(parts))

    def html(self) -> str:
        """The walk as one page, which needs no network."""
        return Page(self.folding, self.steps).html()

    def _repr_html_(self) -> str:
        # A frame of its own keeps each page's ids, styles and keys apart from the notebook's.
        return (
            f'<iframe srcdoc="{html.escape(self.html())}" title="Backpropagation" '
            'style="width: 100%; height: 660px; border: 0"></iframe>'
        )

    def write(self, path: str | os.PathLike[str]) -> None:
        """Save the page as .html, or the text as .txt."""
        is_text = ending_of(path, (".html", ".htm", ".txt")) == ".txt"
        text = f"{self.text()}\n" if is_text else self.html()
        Path(path).expanduser().write_text(text, "utf-8")


def abridged(items: list[Any], show: Callable[[Any], str], what: str) -> list[str]:
    """Each of `items` as text; of very many, only those at both ends."""
    if len(items) <= MOST_PRINTED:
        return [show(item) for item in items]
    end = MOST_PRINTED // 10
    gap = f"\n   ... {len(items) - 2 * end:,} more {what} ...\n"
    return [*map(show, items[:end]), gap, *map(show, items[-end:])]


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
    if hasattr(type(t), "fit"):
        from ..working import working  # it loads the models, which a graph does not need

        return working(t, path)
    graph = NamedGraph(t, names, digits)
    if not (root := graph.root).tracked:
        raise RuntimeError(
            f"There is no backward pass to explain, as {describe(root)} has no graph. Create "
            "its inputs with requires_grad=True, and compute it outside no_grad()."
        )
    walk = Explanation(graph, starting_gradient(root, gradient), depth, max_boxes)
    if path is not None:
        walk.write(path)
    return walk
