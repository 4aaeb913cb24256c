"""Decide which tensors get a box of their own, so that a big graph stays legible."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from itertools import count
from typing import Any, Literal

from ...core.node import Node
from ...nn.module import Frame
from ...tensor.errors import check_count
from ...tensor.values import is_basic
from .. import op_kinds as ops
from ..graph import Edge
from ..named_graph import NamedGraph
from ..notation import is_plain, length
from ..text import counted

MAX_BOXES = 50
FAR = 50  # boxes; an arrow past more would slow the layout, so its tensor is repeated
SMALL_GRAPH = 6  # with up to this many ops, each op and each path is drawn as it is
MOST_FORMULAS = 2  # in the box of a folded module
MOST_MERGED, LONGEST_MERGED = 6, 44  # the ops in one box, and the characters of their formulas


@dataclass(eq=False)
class Box:
    """A tensor, a folded module, a gap that is left out, or tensors that are shown again."""

    kind: Literal["tensor", "module", "gap", "repeat"]
    frames: tuple[Frame, ...] = ()  # those around it
    label: str = ""  # of a module
    id: str = ""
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


Link = tuple[Box, Box, list[Edge]]  # an arrow: its tail, its head and the edges it stands for


class Folding:
    """The boxes and arrows of a picture, and a note if it had to be folded."""

    def __init__(self, graph: NamedGraph, depth: Any, max_boxes: int, merge: bool = False):
        check_count("depth", depth or 0, least=0)
        check_count("max_boxes", max_boxes, least=5)
        self.graph, self.has_depth, self.max_boxes = graph, depth is not None, max_boxes
        self.terms, nests = terms_of_loss(graph), set(graph.frames.values())
        self.first_ops = {graph.frames[node]: node for node in reversed(graph.ops)}
        if merge:
            self.merge()
        deepest = min(max(map(len, nests)), len(graph.nodes) if depth is None else depth)
        # A module around everything stays open: as one box it shows nothing.
        branching = (i for i in count() if len({nest[i] for nest in nests if nest[i:]}) != 1)
        for depth in range(deepest, min(next(branching), deepest) - 1, -1):
            self.fold(depth)
            size = sum(2 if box.is_folded else 1 for box in self.boxes)  # folded ones are tall
            if size <= max_boxes:
                break
        done = ["modules are folded"] if depth != deepest else []
        if size > max_boxes:
            self.leave_out()
            done.append("the middle is left out")
        note = f"{counted(len(graph.nodes), 'tensor')} are too many for max_boxes={max_boxes}"
        self.note = f"{note}, so {' and '.join(done)}." if done else ""

    def closed_level(self, node: Node, otherwise: int) -> int:
        """How deep the outermost module around `node` lies that is drawn as one box."""
        levels = (i for i, frame in enumerate(self.graph.frames[node]) if frame.closed)
        return otherwise if self.has_depth else next(levels, otherwise)

    def merge(self) -> None:
        """Write tensors without a name into the next formula: `h = tanh(x @ W + b)`."""
        graph, end = self.graph, self.max_boxes // 2
        nodes = [node for node in graph.ops if self.closed_level(node, -1) < 0]
        members: dict[Node, list[Node]] = {}  # the nodes that share a box, its result first
        for node in reversed(nodes if len(nodes) <= 6 * end else nodes[:end] + nodes[-end:]):
            members[node] = [node]
            if node in graph.given or node is graph.non_finite or len(graph.users[node]) != 1:
                continue
            edge = graph.users[node][0]
            keeps_box = node.op in ops.ACTIVATIONS + ops.LOSSES or edge.op in ops.LOSSES
            box = members.get(edge.node)
            if box and not keeps_box and graph.frames[node] == graph.frames[edge.node]:
                graph.merged.add(node)
                if edge.carries_gradient and reads_well(graph, [*box, node]):
                    box.append(node)
                    members[node] = box
                else:
                    graph.merged.remove(node)

    def fold(self, depth: int) -> None:
        """Give one box to each module that lies `depth` levels down, or that is closed."""
        graph = self.graph
        modules: dict[Frame, Box] = {}
        self.box_of: dict[Node, Box] = {}
        for node in reversed(graph.nodes):
            frames, level = graph.frames[node], min(depth, self.closed_level(node, depth))
            if len(frames) > level and not self.is_model_input(node):
                new = Box("module", frames[:level], frames[level].label)
                self.box_of[node] = modules.setdefault(frames[level], new)
            elif node in graph.merged:
                self.box_of[node] = self.box_of[graph.users[node][0].node]
            else:
                self.box_of[node] = Box("tensor", frames[:level])
        self.connect()

    def is_model_input(self, node: Node) -> bool:
        """Whether `node` is a leaf that the first op of a module starts from, and no weight."""
        if node.op is not None:
            return False
        _, user, position, op = self.graph.users[node][0]
        is_first = user is self.first_ops[self.graph.frames[user]]
        is_embedding = op is ops.INDEX and not is_basic(user.constants["index"])
        is_weight = node.tracked and (position > 0 or is_embedding)
        return is_first and not is_weight and not any(s.op for s in self.graph.sources(user))

    def connect(self) -> None:
        """Fill the boxes, and list the arrows. A shared leaf is repeated at each later use."""
        graph = self.graph
        self.boxes = list(dict.fromkeys(self.box_of[node] for node in graph.nodes))
        place = {box: i for i, box in enumerate(self.boxes)}
        for box in self.boxes:
            box.id, box.nodes = f"n{place[box]}", []
        for node in graph.leaves + graph.ops:
            self.box_of[node].nodes.append(node)
        links: dict[Hashable, Link] = {}
        for edge in (edge for node in graph.ops for edge in graph.inputs[node]):
            source, tail, head = edge.source, self.box_of[edge.source], self.box_of[edge.node]
            if tail is head:
                continue
            key: Hashable = (tail, head) if tail.is_folded or head.is_folded else edge
            is_again = tail.is_folded or head is not self.box_of[graph.users[source][0].node]
            may_repeat = source.op is None and len(graph.ops) > SMALL_GRAPH
            if (may_repeat and is_again) or (key is edge and place[head] - place[tail] > FAR):
                if head.kind == "gap" or (head.is_folded and not source.tracked):
                    continue
                key = head if graph.merged else (head, source)  # a merged box uses many leaves
                if key not in links:
                    self.boxes.append(Box("repeat", head.frames, id=f"r{len(links)}"))
                tail = links[key][0] if key in links else self.boxes[-1]
                if source not in tail.nodes:
                    tail.nodes.append(source)
            links.setdefault(key, (tail, head, []))[2].append(edge)
        self.links = list(links.values())

    def leave_out(self) -> None:
        """Keep the first NaN, the loss's first terms and both ends, with their inputs."""
        graph, box_of, end = self.graph, self.box_of, 1 + self.max_boxes // 20
        steps = list(dict.fromkeys(box_of[node] for node in reversed(graph.ops)))  # last first
        marked = [box_of[node] for node in [graph.non_finite, *self.terms[: end - 1]] if node]
        wanted = [steps[0], *marked, *steps[:end], *steps[: -end - 1 : -1]]
        for box in wanted.copy():
            inputs = (box_of[source] for node in box.nodes for source in graph.sources(node))
            wanted += [other for other in inputs if box in marked or not other.nodes[-1].op]
        shown = set(list(dict.fromkeys(wanted))[: self.max_boxes // 2])
        gap, others, gaps = Box("gap"), Box("gap"), {}
        for box in steps:  # each stretch of steps that is left out becomes one gap
            if box in shown:
                gap = Box("gap")
            gaps[box] = gap
        self.box_of = box_of.copy()
        for node in (node for node in graph.nodes if box_of[node] not in shown):
            step = box_of[node if node.op else graph.users[node][0].node]  # a leaf's first use
            self.box_of[node] = others if step in shown else gaps[step]
        self.connect()


def reads_well(graph: NamedGraph, box: list[Node]) -> bool:
    """Whether the definition of a merged box and the rules on its edges are short and plain."""
    edges = (edge for node in box for edge in graph.inputs[node] if edge.source not in box)
    rules = (graph.right_side(edge) for edge in edges if edge.carries_gradient)
    trees = [graph.formula(box[0]), *rules]
    is_short = len(box) <= MOST_MERGED and max(map(length, trees)) <= LONGEST_MERGED
    return is_short and all(map(is_plain, trees))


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
