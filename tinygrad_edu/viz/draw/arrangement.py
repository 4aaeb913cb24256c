"""Arrange the boxes, the frames around the modules, and the edges."""

from collections import Counter
from typing import Any

from ..graph import Scope
from ..text import is_small
from .boxes import Painter
from .folding import Box, Link
from .labels import BACKWARD, FORWARD, text
from .picture import Picture

FONT = {"fontname": "Arial", "tooltip": " "}
SPACING = {"nodesep": "0.25", "ranksep": "0.25", "pad": "0.15", "labelloc": "t"}
FRAME = {"style": "rounded,filled", "fillcolor": "#F5F7FA", "color": "#C5CED8", "margin": "16"}


def companions(links: list[Link]) -> dict[Box, list[Box]]:
    """The leaves that stand beside the box that uses them: the first left, the second right.

    That leaves the computed tensors in one straight column. Parallel branches have no room.
    """
    uses = Counter(tail for tail, _, _ in links)
    fed = {head for _, head, _ in links}
    inflow = Counter(head for tail, head, _ in links if tail in fed)
    leaves: dict[Box, list[Box]] = {}
    for tail, head, _ in sorted(links, key=lambda link: link.tail.kind == "repeat"):
        is_leaf = not tail.is_folded and tail not in fed
        if is_leaf and inflow[head] <= 2 and uses[tail] == 1 and tail.scopes == head.scopes:
            leaves.setdefault(head, []).append(tail)
    tops = leaves.keys() - inflow.keys()
    for head in tops:
        # The top of the column has room above it: for parameters in full, or else for the data.
        parameters = [leaf for leaf in leaves[head] if leaf.nodes[0].tracked]
        data = [leaf for leaf in leaves[head] if leaf not in parameters]
        in_full = all(is_small(leaf.nodes[0].value.shape) for leaf in parameters)
        leaves[head] = [] if len(tops) > 1 else data if in_full or not data else parameters
    return {head: row[:2] for head, row in leaves.items()}


def arrange(painter: Painter) -> Picture:
    """Build the picture."""
    folding, across = painter.folding, painter.across
    picture = Picture(
        graph_attr={"rankdir": "LR" if across else "TB", "newrank": "true", **SPACING, **FONT},
        node_attr={"shape": "plain", **FONT},
        edge_attr={"arrowsize": "0.7", **FONT},
    )
    links = folding.links
    beside = {} if across else companions(links)
    fed = {head for _, head, _ in links}

    def place(parent: Any, boxes: list[Box], level: int) -> None:
        inner: dict[Scope, list[Box]] = {}
        for box in boxes:
            if len(box.scopes) > level:
                inner.setdefault(box.scopes[level], []).append(box)
                continue
            parent.node(box.id, painter.label(box), id=box.id)
            if beside.get(box):
                row = "; ".join(member.id for member in (*beside[box], box))
                parent.body.append(f"\t{{rank=same; {row}}}\n")
        for scope, members in inner.items():
            is_whole_model = not level and len(inner) == 1 and not scope.layer
            if is_whole_model and any(len(m.scopes) > 1 or m.is_folded for m in members):
                place(parent, members, level + 1)  # a frame around everything is not drawn
                continue
            with parent.subgraph(name=f"cluster_{scope.start}") as frame:
                label = f"<{text(scope.label, 13, '#44505C', bold=True)}>"
                frame.attr(label=label, labeljust="l", labelloc="b", **FRAME)
                place(frame, members, level + 1)

    place(picture, folding.boxes, 0)
    for link in links:
        tail, head, edges = link
        row = beside.get(head, [])
        # A grey arrow forward for the value, and an orange one back for the gradient.
        colours, direction = [FORWARD], "forward"
        if any(edge.carries_gradient for edge in edges):
            colours, direction = [FORWARD, BACKWARD], "both"
        settings = painter.arrow(link)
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
