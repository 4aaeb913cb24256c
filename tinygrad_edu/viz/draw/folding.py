"""Decide which tensors get a box of their own, so that a big graph stays legible."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from ...core.node import Node
from ...tensor.errors import check_count
from ...tensor.values import is_basic
from .. import op_kinds as ops
from ..graph import Edge, Scope
from ..named_graph import NamedGraph
from ..notation import has_words, length
from ..symbols import unbroadcast
from ..text import counted

MAX_BOXES = 50
FAR = 50  # boxes; an arrow past more would slow the layout, so its tensor is repeated
SMALL_GRAPH = 6  # with up to this many ops, each op and each path is drawn as it is
MOST_FORMULAS, MOST_PARAMETERS = 2, 8  # what the box of a folded module has room for
MOST_MERGED, LONGEST_MERGED = 6, 44  # the ops in one box, and the characters of their formulas


@dataclass(eq=False)
class Box:
    """A tensor, a folded module, a gap that is left out, or tensors that are shown again."""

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
        computed = [node for node in self.nodes if node.op is not None]
        is_short = self.kind == "module" and len(computed) <= MOST_FORMULAS
        return computed if self.kind == "tensor" or is_short else []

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
        self, graph: NamedGraph, depth: int | None, max_boxes: int, merge: bool
    ) -> None:
        check_count("depth", depth or 0, least=0)
        check_count("max_boxes", max_boxes, least=5)
        self.graph, self.has_depth, self.max_boxes = graph, depth is not None, max_boxes
        self.keep = [graph.non_finite.node] if graph.non_finite else []
        self.terms, scopes = terms_of_loss(graph), graph.scopes.values()
        self.first_ops = {graph.scopes[node]: node for node in reversed(graph.ops)}
        if merge:
            self.merge()
        depth = min(max(map(len, scopes)), len(scopes) if depth is None else depth)
        self.fold(depth)
        done = []
        shallowest = 0  # a module around everything stays open: as one box it shows nothing
        while len({s[shallowest] for s in scopes if len(s) > shallowest}) == 1:
            shallowest += 1
        while depth > shallowest and self.is_too_large():
            depth -= 1
            self.fold(depth)
            done = ["modules are folded"]
        if self.is_too_large():
            self.leave_out(max_boxes // 3)
            done.append("the middle is left out")
        note = f"{counted(len(graph.nodes), 'tensor')} are too many for max_boxes={max_boxes}"
        self.note = f"{note}, so {' and '.join(done)}." if done else ""

    def is_too_large(self) -> bool:
        """Whether the boxes take too much room. A folded one is as tall as two tensors."""
        return sum(1 + box.is_folded for box in self.boxes) > self.max_boxes

    def closed_level(self, node: Node, otherwise: int) -> int:
        """How deep the outermost module around `node` lies that is drawn as one box."""
        levels = (i for i, scope in enumerate(self.graph.scopes[node]) if scope.is_closed)
        return otherwise if self.has_depth else next(levels, otherwise)

    def merge(self) -> None:
        """Write tensors without a name into the next formula: `h = tanh(x @ W + b)`."""
        graph, end = self.graph, self.max_boxes // 2
        nodes = [n for n in graph.ops if n not in self.keep and self.closed_level(n, -1) < 0]
        members: dict[Node, list[Node]] = {}  # the nodes that share a box, its result first
        for node in reversed(nodes if len(nodes) <= 6 * end else nodes[:end] + nodes[-end:]):
            members[node], edge = [node], next(iter(graph.users[node]), None)
            if node in graph.given or edge is None or len(graph.users[node]) > 1:
                continue
            keeps_box = node.op in ops.ACTIVATIONS + ops.LOSSES or edge.op in ops.LOSSES
            box = members.get(edge.node)
            if box and not keeps_box and graph.scopes[node] == graph.scopes[edge.node]:
                graph.merged.add(node)
                if edge.carries_gradient and reads_well(graph, [*box, node]):
                    box.append(node)
                    members[node] = box
                else:
                    graph.merged.remove(node)

    def fold(self, depth: int) -> None:
        """Give one box to each module that lies `depth` levels down, or that is closed."""
        graph = self.graph
        boxes: dict[Hashable, Box] = {}
        self.box_of: dict[Node, Box] = {}
        for node in reversed(graph.nodes):
            scopes, level = graph.scopes[node], min(depth, self.closed_level(node, depth))
            if len(scopes) > level and not self.is_model_input(node):
                new = Box("module", f"n{len(boxes)}", scopes[:level], scopes[level].label)
                self.box_of[node] = boxes.setdefault(scopes[level], new)
            elif node in graph.merged:
                self.box_of[node] = self.box_of[graph.users[node][0].node]
            else:
                self.box_of[node] = boxes[node] = Box(
                    "tensor", f"n{len(boxes)}", scopes[:level]
                )
        self.connect()

    def is_model_input(self, node: Node) -> bool:
        """Whether `node` is a leaf that the first op of a module starts from, and no weight."""
        if node.op is not None:
            return False
        _, user, position = self.graph.users[node][0]
        if user is not self.first_ops[self.graph.scopes[user]]:
            return False
        is_embedding = user.op is ops.INDEX and not is_basic(user.constants["index"])
        is_weight = node.tracked and (position > 0 or is_embedding)
        return not is_weight and not any(source.op for source in self.graph.sources(user))

    def connect(self) -> None:
        """Fill the boxes, and list the arrows. A shared leaf is repeated at each later use."""
        graph = self.graph
        self.boxes = list(dict.fromkeys(self.box_of[node] for node in graph.nodes))
        for box in self.boxes:
            box.nodes = []
        for node in sorted(graph.nodes, key=lambda node: node.op is not None):
            self.box_of[node].nodes.append(node)
        links: dict[Hashable, Link] = {}
        first_use: dict[Box, Box] = {}
        place = {box: i for i, box in enumerate(self.boxes)}
        for edge in (edge for node in graph.ops for edge in graph.inputs[node]):
            source, tail, head = edge.source, self.box_of[edge.source], self.box_of[edge.node]
            key: Hashable = (tail, head) if tail.is_folded or head.is_folded else edge
            may_repeat = source.op is None and len(graph.ops) > SMALL_GRAPH and tail is not head
            is_again = may_repeat and (
                tail.is_folded or first_use.setdefault(tail, head) is not head
            )
            if is_again or (key is edge and place[head] - place[tail] > FAR):
                if head.kind == "gap" or (head.is_folded and not source.tracked):
                    continue
                key = head if graph.merged else (head, source)  # a merged box uses many leaves
                if key not in links:
                    self.boxes.append(Box("repeat", f"r{len(links)}", head.scopes))
                tail = links[key].tail if key in links else self.boxes[-1]
                tail.nodes += [source] * (source not in tail.nodes)
            if tail is not head:
                links.setdefault(key, Link(tail, head, [])).edges.append(edge)
        self.links = list(links.values())

    def leaves_of(self, box: Box) -> list[Box]:
        """The boxes of the leaves that feed `box`."""
        sources = (source for node in box.nodes for source in self.graph.sources(node))
        return [self.box_of[source] for source in sources if source.op is None]

    def leave_out(self, budget: int) -> None:
        """Keep about `budget` boxes: both ends, the first NaN and the loss's first terms."""
        graph = self.graph
        steps = [box for box in self.boxes if box.nodes[-1].op and box.kind != "repeat"]
        steps.sort(key=lambda box: box.nodes[-1].number)
        shown = {self.box_of[graph.root]}
        for node in self.keep + self.terms[: budget // 8]:
            near = [node, *graph.sources(node)[:3], *(e.node for e in graph.users[node][:1])]
            shown.update([self.box_of[n] for n in near], self.leaves_of(self.box_of[node])[:3])
        for end in (steps, steps[::-1]):
            room = budget // 2
            for box in end[: 1 + room // 3]:
                more = {box, *self.leaves_of(box)} - shown
                room -= sum(1 + new.is_folded for new in more)
                shown |= more if room >= 0 else set()
        gap = None  # each stretch of steps that is left out becomes one gap
        gaps: dict[Box, Box | None] = {}
        for box in steps:
            gap = None if box in shown else gap or Box("gap", f"gap_{box.id}", ())
            for hidden in {box, *self.leaves_of(box)} - shown if gap else ():
                gaps.setdefault(hidden, gap)
        others = Box("gap", "gap", ())
        self.box_of = {
            n: b if b in shown else gaps.get(b) or others for n, b in self.box_of.items()
        }
        self.connect()


def reads_well(graph: NamedGraph, box: list[Node]) -> bool:
    """Whether the definition of a merged box and the rules on its edges are short and plain."""
    trees = [graph.formula(box[0])]
    if len(box) > MOST_MERGED or length(trees[0]) > LONGEST_MERGED:
        return False
    for edge in (edge for node in box for edge in graph.inputs[node]):
        if edge.carries_gradient and edge.source not in box:
            if (rule := graph.contribution(edge)) is None:
                return False
            rule = unbroadcast(rule.operands[0] if rule.function is ops.SCATTER else rule)
            if ops.SCATTER in rule.history or np.broadcast_to in rule.history:
                return False
            trees.append(rule.tree)
    return not any(has_words(tree) or length(tree) > LONGEST_MERGED for tree in trees)


def terms_of_loss(graph: NamedGraph) -> list[Node]:
    """The terms that the result adds up, oldest first; nothing if it is no such sum."""
    terms, reached = [], {graph.root}
    for node in reversed(graph.ops):
        if node in reached and not node.value.shape:
            tracked = [source for source in graph.sources(node) if source.tracked]
            is_scaling = node.op in (ops.MULTIPLY, ops.DIVIDE) and len(tracked) == 1
            if is_scaling or node.op in (ops.ADD, ops.SUBTRACT):
                reached.update(tracked)
            else:
                terms.append(node)
    return terms[::-1] if len(terms) > 1 else []
