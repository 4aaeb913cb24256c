"""`explain`: the real backward sweep, watched an edge at a time."""

import html
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from ...console import printable
from ...core.node import Node
from ...core.sweep import backpropagate
from ...tensor.errors import describe
from ...tensor.tensor import starting_gradient
from ...tensor.values import Array, read_only
from ..draw.folding import MAX_BOXES, Folding
from ..draw.picture import ending_of
from ..formulas import Formulas
from ..graph import Edge, Graph, root_of
from ..non_finite import find_non_finite
from ..text import check_digits, visible
from .page import page
from .steps import BackwardStep
from .terms import labelled

T = TypeVar("T")

MOST_PRINTED = 300  # entries in each part of the text
OPENED = 12  # the page's opened picture may have this many times `max_boxes`


class Explanation:
    """A walk through one backward pass. Print it, or let a notebook show its page.

    `steps` has a `BackwardStep` for each edge. `gradients` has each tensor's gradient, by name.
    """

    def __init__(
        self, formulas: Formulas, seed: Array, digits: int, depth: int | None, max_boxes: int
    ) -> None:
        graph, self.formulas, self.digits = formulas.graph, formulas, digits
        self.steps: list[BackwardStep] = []
        latest: dict[Node, BackwardStep] = {}

        def watch(node: Node, position: int, *arrays: Array) -> None:
            source = node.inputs[position]
            assert source is not None
            upstream, contribution, total = map(read_only, arrays)
            before = latest[source].total if source in latest else None
            edge, number = Edge(source, node, position), len(self.steps) + 1
            latest[source] = BackwardStep(
                formulas, edge, digits, number, upstream, contribution, before, total
            )
            self.steps.append(latest[source])

        self.grads = backpropagate({graph.root: seed}, watch=watch)
        for step in latest.values():
            step.is_last = True
        self.gradients = {formulas.names[node]: read_only(g) for node, g in self.grads.items()}
        self.non_finite = find_non_finite(graph, self.grads)
        self.keep = [self.non_finite.node] if self.non_finite else []
        self.folding, self.max_boxes = Folding(formulas, depth, max_boxes, self.keep), max_boxes

    def __repr__(self) -> str:
        return printable(self.text())

    def text(self) -> str:
        """The forward pass, the steps and the result."""
        formulas, graph, digits = self.formulas, self.formulas.graph, self.digits

        def value(node: Node) -> str:
            return "\n".join(labelled(f"   {formulas.definition(node)} = ", node.value, digits))

        def gradient(node: Node) -> str:
            label = f"   {formulas.gradient_name(node)} = "
            return "\n".join(labelled(label, self.grads[node], digits))

        leaves = [leaf for leaf in graph.leaves if leaf in self.grads]
        parts = [
            "Forward pass",
            "\n".join(abridged(graph.leaves + graph.ops, value, "tensors")),
            f"\nBackward pass ({formulas.key(self.grads)}). It starts from",
            gradient(graph.root),
            *abridged(
                self.steps,
                lambda step: f"\n{step.text()}",
                "steps; print(walk.steps[i]) shows any",
            ),
            "\nResult",
            *abridged(leaves, gradient, "gradients; walk.gradients has them all"),
        ]
        return visible("\n".join(parts))

    def html(self) -> str:
        """The walk as one page, which needs no network."""
        foldings = [self.folding]
        if any(box.is_folded for box in self.folding.boxes):
            every_level = len(self.formulas.names)
            foldings.append(
                Folding(self.formulas, every_level, OPENED * self.max_boxes, self.keep)
            )
        return page(foldings, self.steps, self.grads, self.non_finite, self.digits)

    def _repr_html_(self) -> str:
        # A frame of its own keeps each page's ids, styles and keys apart from the notebook's.
        return (
            f'<iframe srcdoc="{html.escape(self.html())}" title="Backpropagation" '
            'style="width: 100%; height: 660px; border: 0"></iframe>'
        )

    def write(self, path: str | os.PathLike[str]) -> None:
        """Save the page as .html, or the text as .txt."""
        is_text = ending_of(path, (".html", ".htm", ".txt")) == ".txt"
        Path(path).expanduser().write_text(
            f"{self.text()}\n" if is_text else self.html(), "utf-8"
        )


def abridged(items: Sequence[T], show: Callable[[T], str], what: str) -> list[str]:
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
    """Run the backward sweep from `t`, and show each step with its numbers.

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
    check_digits(digits)
    root = root_of(t, "explain")
    if not root.tracked:
        raise RuntimeError(
            f"There is no backward pass to explain, as {describe(root)} has no graph. Create "
            "its inputs with requires_grad=True, and compute it outside no_grad()."
        )
    seed = starting_gradient(root, gradient)
    walk = Explanation(Formulas(Graph(root), names), seed, digits, depth, max_boxes)
    if path is not None:
        walk.write(path)
    return walk
