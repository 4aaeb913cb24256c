"""Arrange the boxes, the frames around the modules, and the edges."""

from collections import Counter
from collections.abc import Callable
from typing import Any, TypeAlias

from ..graph import Edge, Scope
from ..text import is_small
from .boxes import Painter
from .folding import Box, Folding
from .labels import BACKWARD, FORWARD, text
from .picture import Picture

LONGEST_RULE = 72  # characters; a longer one would crowd out the boxes
FONT = "Arial"
FRAME = {
    "style": "rounded,filled",
    "fillcolor": "#F5F7FA",
    "color": "#C5CED8",
    "labeljust": "r",
    "labelloc": "b",
    "margin": "16",
}

Link: TypeAlias = tuple[Box, Box, list[Edge]]  # an arrow, and the edges that it stands for


def links_of(folding: Folding) -> list[Link]:
    """An arrow for each edge between tensors; edges to and from a folded box share one."""
    links: dict[Any, Link] = {}
    for node in folding.graph.ops:
        for edge in folding.graph.inputs[node]:
            tail, head = folding.box_of[edge.source], folding.box_of[node]
            if tail is not head:
                key = edge if tail.is_tensor and head.is_tensor else (tail, head)
                links.setdefault(key, (tail, head, []))[2].append(edge)
    return list(links.values())


def companions(links: list[Link]) -> dict[Box, list[Box]]:
    """The leaves that stand beside the box that uses them: the first left, the second right.

    That leaves the computed tensors in one straight column.
    """
    uses = Counter(tail for tail, _, _ in links)
    fed = {head for _, head, _ in links}
    continues = {head for tail, head, _ in links if tail in fed}
    leaves: dict[Box, list[Box]] = {}
    for tail, head, _ in links:
        if (
            tail.is_tensor
            and tail not in fed
            and uses[tail] == 1
            and tail.scopes == head.scopes
        ):
            leaves.setdefault(head, []).append(tail)
    for head in leaves.keys() - continues:
        # The top of the column has room above it: for parameters in full, or else for the data.
        parameters = [leaf for leaf in leaves[head] if leaf.nodes[0].tracked]
        data = [leaf for leaf in leaves[head] if leaf not in parameters]
        in_full = all(is_small(leaf.nodes[0].value.shape) for leaf in parameters)
        leaves[head] = data if in_full or not data else parameters
    return {head: beside[:2] for head, beside in leaves.items() if beside}


def arrange(
    folding: Folding, painter: Painter, arrow: Callable[[Link], dict[str, str]]
) -> Picture:
    """Build the picture. `arrow` gives the label and other attributes of each arrow."""
    across = painter.across
    picture = Picture(
        graph_attr={
            "rankdir": "LR" if across else "TB",
            "newrank": "true",
            "nodesep": "0.25",
            "ranksep": "0.25",
            "pad": "0.15",
            "fontname": FONT,
            "labelloc": "t",
            "tooltip": " ",
        },
        node_attr={"shape": "plain", "fontname": FONT, "tooltip": " "},
        edge_attr={"fontname": FONT, "arrowsize": "0.7", "tooltip": " "},
    )
    links = links_of(folding)
    beside = {} if across else companions(links)
    fed = {head for _, head, _ in links}

    def place(parent: Any, boxes: list[Box], level: int) -> None:
        inner: dict[Scope, list[Box]] = {}
        for box in boxes:
            if len(box.scopes) > level:
                inner.setdefault(box.scopes[level], []).append(box)
                continue
            parent.node(box.id, painter.label(box), id=box.id, group="spine" * (box in fed))
            if box in beside:
                row = "; ".join(member.id for member in (*beside[box], box))
                parent.body.append(f"\t{{rank=same; {row}}}\n")
        for scope, members in inner.items():
            is_whole_model = not level and len(inner) == 1 and not scope.is_layer
            if is_whole_model and any(len(m.scopes) > 1 or m.module for m in members):
                place(parent, members, level + 1)  # a frame around everything tells nothing
                continue
            with parent.subgraph(name=f"cluster_{scope.start}") as frame:
                frame.attr(label=f"<{text(scope.label, 13, '#44505C', bold=True)}>", **FRAME)
                place(frame, members, level + 1)

    place(picture, folding.boxes, 0)
    for link in links:
        tail, head, _ = link
        settings = arrow(link)
        row = beside.get(head, [])
        if (tail in row or head.is_gap) and "label" not in settings:
            settings["minlen"] = "2"
        if row[1:] == [tail]:  # Graphviz puts the head of a level edge on the right
            tail, head, settings = head, tail, turned_round(settings)
        picture.edge(tail.id, head.id, **settings)
    return picture


def arrow_style(carries_gradient: bool) -> dict[str, str]:
    """A grey arrow forward for the value, and an orange one back for the gradient."""
    if carries_gradient:
        return {"dir": "both", "color": f"{FORWARD}:{BACKWARD}"}
    return {"dir": "forward", "color": FORWARD}


def turned_round(settings: dict[str, str]) -> dict[str, str]:
    """The attributes that draw the same arrow with its two ends swapped."""
    direction = {"forward": "back", "back": "forward", "both": "both"}[settings["dir"]]
    return settings | {"dir": direction, "color": ":".join(settings["color"].split(":")[::-1])}
