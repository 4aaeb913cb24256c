"""`draw`: a graph's values, gradients and backward rules in one picture."""

import os
from collections import Counter
from collections.abc import Mapping
from typing import Any

from ...core.sweep import is_finite
from ...nn.module import Frame
from ...tensor.tensor import Tensor
from ..graph import is_mask
from ..named_graph import NamedGraph
from ..text import is_small
from .boxes import Painter
from .folding import MAX_BOXES, SMALL_GRAPH, Box, Folding, Link
from .labels import BACKWARD, COLOURS, FAINT, FORWARD, cell, table, text
from .picture import Picture

FONT = {"fontname": "Arial", "tooltip": " "}
SPACING = {"nodesep": "0.25", "ranksep": "0.25", "pad": "0.15", "labelloc": "t"}
FRAME = {"style": "rounded,filled", "fillcolor": "#F5F7FA", "color": "#C5CED8", "margin": "16"}


def draw(
    t: Tensor,
    path: str | os.PathLike[str] | None = None,
    *,
    names: Mapping[str, Any] | None = None,
    digits: int = 3,
    blank: bool = False,
    rules: bool = True,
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
    discarded = (n for n in graph.nodes if not is_finite(n.value) and not is_mask(n))
    graph.non_finite = graph.non_finite or next(discarded, None)  # as by `where`
    folding = Folding(graph, depth, max_boxes, merge=len(graph.ops) > SMALL_GRAPH)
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
    key = ""
    for role in filter(used.__contains__, COLOURS):
        key += cell(text(role), border=1, bgcolor=COLOURS[role][0], color=COLOURS[role][1])
    forward, backward = "→←" if painter.across else "↓↑"
    key += cell(text(f"{forward} forward: values", 12, FAINT))
    if graph.root.tracked:
        key += cell(text(f"{backward} backward: gradients ({graph.key()})", 12, BACKWARD))
    title = f"{usual} {graph.whole()}" if title is None else str(title)
    rows = [text(title, 17, bold=True), table([key], cellspacing=4, cellpadding=2)]
    rows += [text(note, 12, FAINT) for note in notes if note]
    return f"<{table(map(cell, rows), cellpadding=3)}>"


def arrange(painter: Painter) -> Picture:
    """Arrange the boxes, the frames around the modules, and the arrows."""
    links, across = painter.folding.links, painter.across
    picture = Picture(
        graph_attr={"rankdir": "LR" if across else "TB", "newrank": "true", **SPACING, **FONT},
        node_attr={"shape": "plain", **FONT},
        edge_attr={"arrowsize": "0.7", **FONT},
    )
    beside = {} if across else companions(links)
    fed = {head for _, head, _ in links}

    def place(parent: Any, boxes: list[Box], level: int) -> None:
        inner: dict[Frame, list[Box]] = {}
        for box in boxes:
            if len(box.frames) > level:
                inner.setdefault(box.frames[level], []).append(box)
                continue
            parent.node(box.id, painter.label(box), id=box.id)
            if beside.get(box):
                row = "; ".join(member.id for member in (*beside[box], box))
                parent.body.append(f"\t{{rank=same; {row}}}\n")
        for frame, members in inner.items():
            is_whole_model = not level and len(inner) == 1 and not frame.output
            if is_whole_model and any(len(m.frames) > 1 or m.is_folded for m in members):
                place(parent, members, level + 1)  # a frame around everything is not drawn
                continue
            with parent.subgraph(name=f"cluster_{frame.start}") as cluster:
                label = f"<{text(frame.label, 13, '#44505C', bold=True)}>"
                cluster.attr(label=label, labeljust="l", labelloc="b", **FRAME)
                place(cluster, members, level + 1)

    place(picture, painter.folding.boxes, 0)
    for tail, head, edges in links:
        row = beside.get(head, [])
        # A grey arrow forward for the value, and an orange one back for the gradient.
        colours, direction = [FORWARD], "forward"
        if any(edge.carries_gradient for edge in edges):
            colours, direction = [FORWARD, BACKWARD], "both"
        settings = painter.arrow(tail, head, edges)
        if "label" not in settings and (tail in row or tail in fed):
            settings["minlen"] = "2"
        if tail in fed:  # the longest path is kept straight, and shortcuts go around it
            is_next = painter.heights[head] == painter.heights[tail] + 1
            settings["weight"] = "50" if is_next else "1"
        if row[1:] == [tail]:  # Graphviz puts the head of a level edge on the right
            tail, head, colours = head, tail, colours[::-1]
            direction = direction.replace("forward", "back")
        picture.edge(tail.id, head.id, dir=direction, color=":".join(colours), **settings)
    return picture


def companions(links: list[Link]) -> dict[Box, list[Box]]:
    """The leaves that stand beside the box that uses them: the first left, the second right.

    That leaves the computed tensors in one straight column. Parallel branches have no room.
    """
    uses = Counter(tail for tail, _, _ in links)
    fed = {head for _, head, _ in links}
    inflow = Counter(head for tail, head, _ in links if tail in fed)
    leaves: dict[Box, list[Box]] = {}
    for tail, head, _ in sorted(links, key=lambda link: link[0].kind == "repeat"):
        is_leaf = not tail.is_folded and tail not in fed
        if is_leaf and inflow[head] <= 2 and uses[tail] == 1 and tail.frames == head.frames:
            leaves.setdefault(head, []).append(tail)
    tops = leaves.keys() - inflow.keys()
    for head in tops:
        # The top of the column has room above it: for parameters in full, or else for the data.
        parameters = [leaf for leaf in leaves[head] if leaf.nodes[0].tracked]
        data = [leaf for leaf in leaves[head] if leaf not in parameters]
        in_full = all(is_small(leaf.nodes[0].value.shape) for leaf in parameters)
        leaves[head] = data if in_full or not data else parameters
    return {head: row[:2] for head, row in leaves.items() if head not in tops or len(tops) == 1}
