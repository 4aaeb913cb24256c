"""Decide which tensors get a box of their own, so that a big graph stays legible."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from ...core.node import Node
from ...tensor.errors import check_count
from ...tensor.values import is_basic
from ..formulas import Formulas
from ..graph import Edge, Graph, Scope
from ..op_kinds import ADD, DIVIDE, INDEX, MULTIPLY, SUBTRACT
from ..text import counted

MAX_BOXES = 50
SMALL_GRAPH = 6  # with up to this many ops, each op and each path is drawn as it is
MOST_FORMULAS, MOST_PARAMETERS = 2, 8  # what the box of a folded module has room for


@dataclass(eq=False)
class Box:
    """A tensor, a folded module, a gap that is left out, or leaves that are shown again."""

    kind: Literal["tensor", "module", "gap", "repeat"]
    id: str
    scopes: tuple[Scope, ...]  # the frames around it
    label: str = ""  # of a module
    nodes: list[Node] = field(default_factory=list)  # the last one is its output

    @property
    def is_folded(self) -> bool:
        """Whether it hides some of its nodes."""
        return self.kind in ("module", "gap")

    def spelled_out(self) -> list[Node]:
        """The nodes whose formulas it shows."""
        ops = [node for node in self.nodes if node.op is not None]
        fits = self.kind == "tensor" or (self.kind == "module" and len(ops) <= MOST_FORMULAS)
        return ops if fits else []

    def parameters(self) -> list[Node]:
        """The tracked leaves inside it."""
        return [node for node in self.nodes[:-1] if node.op is None and node.tracked]

    def listed(self) -> list[Node]:
        """The nodes whose numbers it shows."""
        return [*self.parameters()[: MOST_PARAMETERS * (self.kind == "module")], self.nodes[-1]]


class Link(NamedTuple):
    """An arrow, and the edges that it stands for."""

    tail: Box
    head: Box
    edges: list[Edge]


class Folding:
    """The boxes and arrows of a picture, and a note if it had to be folded."""

    def __init__(
        self, formulas: Formulas, depth: int | None, max_boxes: int, keep: Iterable[Node] = ()
    ) -> None:
        check_count("depth", depth or 0, least=0)
        check_count("max_boxes", max_boxes, least=5)
        self.formulas, self.graph, self.has_depth = formulas, formulas.graph, depth is not None
        self.terms = terms_of_loss(self.graph)
        scopes = self.graph.scopes.values()
        self.first_ops = {*{self.graph.scopes[n]: n for n in reversed(self.graph.ops)}.values()}
        depth = min(max(map(len, scopes)), len(scopes) if depth is None else depth)
        self.fold(depth)
        done = []
        shallowest = 0  # a module around everything stays open: as one box it shows nothing
        while len({s[shallowest] for s in scopes if len(s) > shallowest}) == 1:
            shallowest += 1
        while depth > shallowest and self.weight() > max_boxes:
            depth -= 1
            self.fold(depth)
            done = ["modules are folded"]
        if self.weight() > max_boxes:
            self.leave_out(max_boxes // 3, keep)
            done.append("the middle is left out")
        size = counted(len(self.graph.nodes), "tensor")
        note = f"{size} are too many for max_boxes={max_boxes}, so {' and '.join(done)}."
        self.note = note if done else ""

    def weight(self) -> int:
        """How much room the boxes take. A folded module is as tall as two tensors."""
        return sum(1 + box.is_folded for box in self.boxes)

    def fold(self, depth: int) -> None:
        """Give one box to each module that lies `depth` levels down, or that is closed."""
        graph = self.graph
        boxes: dict[Hashable, Box] = {}
        self.box_of: dict[Node, Box] = {}
        for node in reversed(graph.nodes):
            scopes = graph.scopes[node]
            closed = (i for i, s in enumerate(scopes) if s.is_closed and not self.has_depth)
            level = min(depth, next(closed, depth))
            if len(scopes) > level and not self.is_model_input(node):
                new = Box("module", f"n{len(boxes)}", scopes[:level], scopes[level].label)
                box = boxes.setdefault(scopes[level], new)
            elif node in self.formulas.merged:
                box = self.box_of[graph.users[node][0].node]
            else:
                box = boxes[node] = Box("tensor", f"n{len(boxes)}", scopes[:level])
            self.box_of[node] = box
        for node in graph.nodes:
            self.box_of[node].nodes.append(node)
        self.connect()

    def connect(self) -> None:
        """List the boxes and arrows. A shared leaf is repeated beside each later use."""
        graph = self.graph
        self.boxes = list(dict.fromkeys(self.box_of[node] for node in graph.nodes))
        links: dict[Hashable, Link] = {}
        first_use: dict[Box, Box] = {}
        for edge in (edge for node in graph.ops for edge in graph.inputs[node]):
            source, tail, head = edge.source, self.box_of[edge.source], self.box_of[edge.node]
            if tail is head:
                continue
            key: Hashable = (tail, head) if tail.is_folded or head.is_folded else edge
            is_shared = source.op is None and len(graph.ops) > SMALL_GRAPH
            if is_shared and (tail.is_folded or first_use.setdefault(tail, head) is not head):
                if head.kind == "gap" or (head.is_folded and not source.tracked):
                    continue
                # A merged box may use many leaves, and their repeats share one box.
                key = head if self.formulas.merged else (head, source)
                tail = (
                    links[key].tail
                    if key in links
                    else Box("repeat", f"r{len(links)}", head.scopes)
                )
                tail.nodes += [source] * (source not in tail.nodes)
            links.setdefault(key, Link(tail, head, [])).edges.append(edge)
        self.links = list(links.values())
        self.boxes += [link.tail for link in self.links if link.tail.kind == "repeat"]

    def is_model_input(self, node: Node) -> bool:
        """Whether `node` is a leaf that the computation starts from, and no weight."""
        if node.op is not None or not self.graph.users[node]:
            return node.op is None
        _, user, position = self.graph.users[node][0]
        is_first = user in self.first_ops and all(
            source.op is None for source in self.graph.sources(user)
        )
        is_table = user.op is INDEX and not is_basic(user.constants["index"])  # an embedding
        return is_first and (not node.tracked or (position == 0 and not is_table))

    def leaves_of(self, box: Box) -> set[Box]:
        """The boxes of the leaves that feed `box`."""
        sources = (source for node in box.nodes for source in self.graph.sources(node))
        return {self.box_of[source] for source in sources if source.op is None} - {box}

    def leave_out(self, budget: int, keep: Iterable[Node]) -> None:
        """Keep about `budget` boxes, at both ends and around `keep` and the loss's terms."""
        graph = self.graph
        steps = [box for box in self.boxes if box.nodes[-1].op is not None]
        steps.sort(key=lambda box: box.nodes[-1].number)
        shown = {self.box_of[graph.root]}
        for node in (*keep, *self.terms[: budget // 8]):
            near = [*graph.sources(node)[:3], *(edge.node for edge in graph.users[node][:1])]
            shown.update(self.box_of[n] for n in [node, *near])
            shown.update(sorted(self.leaves_of(self.box_of[node]), key=lambda box: box.id)[:3])
        for end in (steps, steps[::-1]):
            room = budget // 2
            for box in end[: 1 + room // 3]:
                more = {box, *self.leaves_of(box)}
                room -= sum(1 + new.is_folded for new in more - shown)
                if room < 0:
                    break
                shown |= more
        gap = None
        for box in steps:
            gap = None if box in shown else gap or Box("gap", f"gap_{box.id}", ())
            if gap is not None:
                self.absorb(gap, [*(self.leaves_of(box) - shown), box])
        strays = {self.box_of[leaf] for leaf in graph.leaves} - shown
        self.absorb(Box("gap", "gap", ()), strays)
        self.connect()

    def absorb(self, gap: Box, boxes: Iterable[Box]) -> None:
        """Move the nodes of `boxes` into `gap`."""
        for box in sorted(
            boxes, key=lambda box: (box.nodes[-1].op is not None, box.nodes[0].number)
        ):
            if box.kind != "gap":
                gap.nodes += box.nodes
                self.box_of.update(dict.fromkeys(box.nodes, gap))


def terms_of_loss(graph: Graph) -> list[Node]:
    """The terms that the result adds up, oldest first; nothing if it is no such sum."""
    terms, reached = [], {graph.root}
    for node in reversed(graph.ops):
        if node in reached and not node.value.shape:
            tracked = [source for source in graph.sources(node) if source.tracked]
            if node.op in (ADD, SUBTRACT) or (
                node.op in (MULTIPLY, DIVIDE) and len(tracked) == 1
            ):
                reached.update(tracked)
            else:
                terms.append(node)
    return terms[::-1] if len(terms) > 1 else []
