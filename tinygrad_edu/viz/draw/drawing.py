"""`draw`: a graph's values, gradients and backward rules in one picture."""

import os
from collections.abc import Mapping
from typing import Any

from ...tensor.tensor import Tensor
from ..named_graph import NamedGraph
from .arrangement import arrange
from .boxes import Painter
from .folding import MAX_BOXES, SMALL_GRAPH, Folding
from .labels import BACKWARD, COLOURS, FAINT, cell, table, text
from .picture import Picture


def draw(
    t: Tensor,
    path: str | os.PathLike[str] | None = None,
    *,
    names: Mapping[str, Any] | None = None,
    digits: int = 3,
    blank: bool = False,
    rules: bool = True,
    merge: bool | None = None,
    depth: int | None = None,
    max_boxes: int = MAX_BOXES,
    title: str | None = None,
) -> Picture:
    """Draw the graph of `t`, with a box for each tensor and a rule on each edge.

    The result is a `graphviz.Digraph`, which shows itself in a notebook.

    - `path`: also save it, as .svg, .png, .pdf or .dot.
    - `names`: names for tensors that have none; pass `locals()`.
    - `digits`: the number of significant digits.
    - `blank`: leave the gradients as empty boxes, for a handout.
    - `rules`: False leaves out the rules on the edges.
    - `merge`: whether tensors without a name go into the formula of the next one, so that a
      box holds `tanh(x @ W + b)`. By default they do in a graph of more than six ops.
    - `depth`: how many levels of modules to open. For an `MLP`, 1 gives a box for each layer.
    - `max_boxes`: a graph that needs more boxes is folded, and the picture says so.
    - `title`: replaces the heading.

    >>> x = Tensor(3.0, requires_grad=True, name="x")
    >>> loss = x.exp()
    >>> loss.backward()
    >>> "dx = dL * L" in draw(loss).source
    True
    """
    graph = NamedGraph(t, names, digits)
    # A node's own `grad` may since have been overwritten by a pass from another result. The
    # same sweep, run again from what arrived at the root, gives this graph's own numbers.
    graph.run_backward(None if blank else graph.root.grad)
    graph.non_finite = graph.non_finite or graph.discarded_non_finite()
    merge = len(graph.ops) > SMALL_GRAPH if merge is None else merge
    folding = Folding(graph, depth, max_boxes, merge)
    shown = {node for box in folding.boxes for node in box.listed() + box.spelled_out()}
    graph.number_the_unnamed(first=shown - graph.merged)
    painter = Painter(folding, blank, rules)
    picture = arrange(painter)
    picture.graph_attr["label"] = heading(painter, title)
    if path is not None:
        picture.write(path)
    return picture


def heading(painter: Painter, title: str | None) -> str:
    """The title, the key to the colours and arrows, and any notes."""
    folding, graph, notes = painter.folding, painter.graph, [painter.folding.note]
    usual = "Fill in the backward pass from" if painter.blank else "One backward pass from"
    if not graph.root.tracked:
        usual = "The forward pass to"
        notes.append("No graph: recording needs requires_grad=True, outside no_grad() and jit.")
    elif not graph.grads and not painter.blank:
        usual = "The forward pass to"
        notes.append("The gradients are empty until backward() is called.")
    if any(box.kind == "repeat" for box in folding.boxes):
        notes.append("A dashed box repeats a tensor. Its numbers stand at its first use.")
    if any(leaf.tracked and leaf not in graph.given for leaf in graph.leaves):
        notes.append("Tensors without a name are numbered. To name them, pass names=locals().")

    used = {painter.role(box, box.nodes[-1]) for box in folding.boxes if box.kind != "gap"}
    key = "".join(
        cell(text(role), border=1, bgcolor=fill, color=outline)
        for role, (fill, outline) in COLOURS.items()
        if role in used
    )
    forward, backward = "→←" if painter.across else "↓↑"
    key += cell(text(f"{forward} forward: values", 12, FAINT))
    if graph.root.tracked:
        key += cell(text(f"{backward} backward: gradients ({graph.key()})", 12, BACKWARD))
    title = f"{usual} {graph.whole()}" if title is None else str(title)
    rows = [
        text(title, 17, bold=True),
        table([cell(table([key], cellspacing=4, cellpadding=2))]),
    ]
    rows += [text(note, 12, FAINT) for note in notes if note]
    return f"<{table(map(cell, rows), cellpadding=3)}>"
