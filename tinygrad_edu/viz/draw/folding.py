"""Decide which tensors get a box of their own, so that a big graph stays legible."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field

from ...core.node import Node
from ...tensor.errors import check_count
from ..graph import Graph, Scope
from ..text import counted

MAX_BOXES = 50
MOST_FORMULAS, MOST_PARAMETERS = 2, 6  # what the box of a folded module has room for


@dataclass(eq=False)
class Box:
    """One tensor, a folded module, or a gap: a stretch of the graph that is left out."""

    id: str
    scopes: tuple[Scope, ...]  # the frames around it
    module: Scope | None = None
    is_gap: bool = False
    nodes: list[Node] = field(default_factory=list)  # the last one is its output

    @property
    def is_tensor(self) -> bool:
        """Whether it shows a single tensor."""
        return self.module is None and not self.is_gap

    def spelled_out(self) -> list[Node]:
        """The nodes whose formulas it shows."""
        ops = [node for node in self.nodes if node.op is not None]
        return ops if len(ops) <= MOST_FORMULAS and not self.is_gap else []

    def listed(self) -> list[Node]:
        """The nodes whose numbers it shows."""
        parameters = [node for node in self.nodes[:-1] if node.op is None and node.tracked]
        return [*parameters[: 0 if self.is_gap else MOST_PARAMETERS], self.nodes[-1]]


class Folding:
    """The boxes of a picture, the box of each node, and a note if it folded by itself."""

    def __init__(
        self, graph: Graph, depth: int | None, max_boxes: int, keep: Iterable[Node] = ()
    ) -> None:
        check_count("depth", depth or 0, least=0)
        check_count("max_boxes", max_boxes, least=5)
        self.graph, self.note = graph, ""
        deepest = max(map(len, graph.scopes.values()))
        depth = deepest if depth is None else min(depth, deepest)
        self.fold(depth)
        if len(self.boxes) <= max_boxes:
            return
        done = []
        shallowest = 0  # a module around everything stays open: as one box it shows nothing
        while len({s[shallowest] for s in graph.scopes.values() if len(s) > shallowest}) == 1:
            shallowest += 1
        while depth > shallowest and self.weight() > max_boxes:
            depth -= 1
            self.fold(depth)
            done = ["modules are folded"]
        if self.weight() > max_boxes:
            self.leave_out(max_boxes // 3, keep)
            done.append("the middle is left out")
        self.note = (
            f"{counted(len(graph.nodes), 'tensor')} are too many for max_boxes={max_boxes}, "
            f"so {' and '.join(done)}."
        )

    def weight(self) -> int:
        """How much room the boxes take. A folded module is as tall as two tensors."""
        return sum(1 if box.is_tensor else 2 for box in self.boxes)

    def fold(self, depth: int) -> None:
        """Give each module that lies `depth` levels down one box."""
        boxes: dict[Hashable, Box] = {}
        self.box_of: dict[Node, Box] = {}
        for node in self.graph.nodes:
            scopes = self.graph.scopes[node]
            folded = len(scopes) > depth and not self.is_model_input(node)
            module = scopes[depth] if folded else None
            key = module or node
            if key not in boxes:
                boxes[key] = Box(f"n{len(boxes)}", scopes[:depth], module)
            boxes[key].nodes.append(node)
            self.box_of[node] = boxes[key]
        self.boxes = list(boxes.values())

    def is_model_input(self, node: Node) -> bool:
        """Whether `node` is data that the computation starts from."""
        users = self.graph.users[node]
        if node.tracked or not users:
            return not node.tracked
        return all(edge.source.op is None for edge in self.graph.inputs[users[0].node])

    def leaves_of(self, box: Box) -> set[Box]:
        """The boxes of the leaves that feed `box`."""
        sources = (edge.source for node in box.nodes for edge in self.graph.inputs[node])
        return {self.box_of[source] for source in sources if source.op is None} - {box}

    def leave_out(self, budget: int, keep: Iterable[Node]) -> None:
        """Keep about `budget` boxes, at both ends and around `keep`. The rest become gaps."""
        graph = self.graph
        steps = [box for box in self.boxes if box.nodes[-1].op is not None]
        steps.sort(key=lambda box: box.nodes[-1].number)
        shown = {self.box_of[graph.root]}
        for node in keep:
            near = [node, *(edge.source for edge in graph.inputs[node][:3])]
            shown.update(self.box_of[n] for n in near)
            shown.update(self.box_of[edge.node] for edge in graph.users[node][:1])
        for end in (steps, steps[::-1]):
            room = budget // 2
            for box in end[: 1 + room // 3]:
                wanted = {box, *self.leaves_of(box)}
                room -= sum(1 if new.is_tensor else 2 for new in wanted - shown)
                if room < 0:
                    break
                shown |= wanted
        gap = None
        for box in steps:
            if box in shown:
                gap = None
                continue
            gap = gap or Box(f"gap_{box.id}", (), is_gap=True)
            self.absorb(gap, [*(self.leaves_of(box) - shown), box])
        strays = [box for box in self.boxes if self.box_of[box.nodes[0]] is box]
        strays = [box for box in strays if box not in shown]
        self.absorb(Box("gap", (), is_gap=True), strays)
        self.boxes = list(dict.fromkeys(self.box_of[node] for node in graph.nodes))

    def absorb(self, gap: Box, boxes: list[Box]) -> None:
        """Move the nodes of `boxes` into `gap`."""
        for box in boxes:
            if not box.is_gap:
                gap.nodes += box.nodes
                self.box_of.update(dict.fromkeys(box.nodes, gap))
