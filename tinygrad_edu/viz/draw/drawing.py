"""`draw`: a graph's values, gradients and backward rules in one picture."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from ...core.node import Node
from ...core.sweep import sweep
from ...tensor.errors import is_finite
from ...tensor.tensor import Tensor
from ...tensor.values import Array
from ..graph import Graph, root_of
from ..non_finite import NonFinite, find_non_finite, kind_of
from ..text import check_digits, number
from .arrangement import LONGEST_RULE, Link, arrange, arrow_style
from .boxes import Painter
from .folding import MAX_BOXES, Folding
from .labels import BACKWARD, COLOURS, FAINT, edge_label, legend, minus, text
from .picture import Picture


def draw(
    t: Tensor,
    path: str | os.PathLike[str] | None = None,
    *,
    names: Mapping[str, Any] | None = None,
    digits: int = 3,
    blank: bool = False,
    depth: int | None = None,
    max_boxes: int = MAX_BOXES,
    title: str | None = None,
) -> Picture:
    """Picture all that `t` was computed from: a box for each tensor, a rule on each edge.

    The result is a `graphviz.Digraph`, which shows itself in a notebook.

    - `path`: also save it, as .svg, .png, .pdf or .dot.
    - `names`: names for tensors that have none; pass `locals()`.
    - `digits`: the number of significant digits.
    - `blank`: leave the gradients as empty boxes, for a handout.
    - `depth`: how many levels of modules to open. For an `MLP`, 1 gives a box for each layer.
    - `max_boxes`: a graph that needs more boxes is folded, and the picture says so.
    - `title`: replaces the heading.

    >>> x = Tensor(3.0, requires_grad=True, name="x")
    >>> loss = np.sin(x)
    >>> loss.backward()
    >>> "dx = dL * cos(x)" in draw(loss).source
    True
    """
    check_digits(digits)
    graph = Graph(root_of(t, "draw"), names)
    root = graph.root
    # A node's own `grad` may since have been overwritten by a pass from another result. The
    # same sweep, run again from what arrived at the root, gives this graph's own numbers.
    arrived = root.grad if root.tracked and not blank else None
    grads = {} if arrived is None else sweep({root: arrived})
    origin = find_non_finite(graph, grads) or discarded_non_finite(graph)
    folding = Folding(graph, depth, max_boxes, [origin.node] if origin else [])
    painter = Painter(graph, digits, grads, origin, blank)
    for box in folding.boxes:
        for leaf in box.listed():
            if leaf in grads and (remark := about_total(graph, leaf, grads[leaf], digits)):
                painter.remarks[leaf] = remark

    def arrow(link: Link) -> dict[str, str]:
        _, head, edges = link
        backward = [edge for edge in edges if edge.carries_gradient]
        settings = arrow_style(bool(backward))
        if len(backward) == 1 and backward[0].node in head.spelled_out():
            rule = graph.rule(backward[0], LONGEST_RULE, typeset=True)
            settings["label"] = edge_label(rule)
        return settings

    picture = arrange(folding, painter, arrow)
    picture.graph_attr["label"] = heading(folding, painter, title)
    if path is not None:
        picture.write(path)
    return picture


def discarded_non_finite(graph: Graph) -> NonFinite | None:
    """The oldest NaN or infinity, in a graph that discards them all on the way."""
    node = next((node for node in graph.nodes if not is_finite(node.value)), None)
    return None if node is None else NonFinite(node, kind_of(node.value), is_discarded=True)


def about_total(graph: Graph, leaf: Node, shown: Array, digits: int) -> str:
    """A remark for a leaf whose `.grad` is not the gradient that the picture shows."""
    total = leaf.total
    if total is None or total.grad is None:
        return ""
    name = graph.names[leaf]
    held = f" = {minus(number(total.grad, digits))}" if not leaf.value.shape else ""
    if total.passes > 1:
        return f"this pass only; {name}.grad{held}\nhas added up over {total.passes} passes"
    if np.array_equal(total.grad, shown, equal_nan=True):
        return ""
    return f"this graph only;\n{name}.grad{held} differs"


def heading(folding: Folding, painter: Painter, title: str | None) -> str:
    """The title, the key to the colours and arrows, and any notes."""
    graph, notes = folding.graph, [folding.note] if folding.note else []
    root = graph.root
    result = graph.expression() or graph.names[root]
    if painter.blank:
        usual = f"Fill in the backward pass from {result}"
    elif painter.grads:
        usual = f"One backward pass from {result}"
    else:
        usual = f"The forward pass to {result}"
        if root.tracked:
            notes.append("The gradients are empty until backward() is called.")
        else:
            notes.append(
                "No graph: recording needs requires_grad=True, outside no_grad() and jit."
            )

    forward, backward = "→←" if painter.across else "↓↑"
    remarks = text(f"  {forward} forward: values  ", 12, FAINT)
    if root.tracked:
        key = f"  {backward} backward: gradients ({graph.notation(painter.grads)})"
        remarks += text(key, 12, BACKWARD)
    used = {painter.kind(box) for box in folding.boxes if not box.is_gap}
    kinds = [kind for kind in COLOURS if kind in used]
    return legend(usual if title is None else str(title), kinds, remarks, notes)
