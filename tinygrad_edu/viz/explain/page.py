"""The walk-through as a web page: one picture, and a list of scenes that change its text."""

import html
import json
from dataclasses import dataclass, field
from importlib.resources import files
from string import Template

import numpy as np

from ...core.node import Node
from ...tensor.values import Array
from ..draw.arrangement import LONGEST_RULE, Link, arrange, arrow_style, links_of
from ..draw.boxes import Painter
from ..draw.folding import Box, Folding
from ..draw.labels import BACKWARD, INK, edge_label, minus, numbers_table
from ..non_finite import NonFinite
from ..text import Grid, grid, number, visible
from .steps import BackwardStep, Term

MOST_RESULTS = 24  # gradients in the last scene


@dataclass
class Scene:
    """One position of the slider. Boxes, arrows and cells go by their ids in the picture."""

    phase: str
    title: str
    panel: str  # HTML
    current: list[str] = field(default_factory=list)  # what stands out, in this scene only
    passing: dict[str, str] = field(default_factory=dict)  # cells' text, in this scene only
    states: dict[str, str] = field(default_factory=dict)  # from this scene on
    cells: dict[str, str] = field(default_factory=dict)  # from this scene on


class Storyboard(Painter):
    """Writes the scenes, and then a picture in which each cell has room for all it will say."""

    def __init__(
        self,
        folding: Folding,
        steps: list[BackwardStep],
        grads: dict[Node, Array],
        origin: NonFinite | None,
        digits: int,
    ) -> None:
        super().__init__(folding.graph, digits, grads, origin)
        self.folding, self.links = folding, links_of(folding)
        self.listed = [node for box in folding.boxes for node in box.listed()]
        self.slots = {node: f"t{i}" for i, node in enumerate(self.listed)}
        self.arrows = {e: f"e{i}" for i, link in enumerate(self.links) for e in link[2]}
        self.steps = {step.edge: step for step in steps}
        self.last_step = {folding.box_of[self.graph.root]: 0}
        self.last_step |= {folding.box_of[step.edge.source]: step.number for step in steps}
        spelled_out = {node for box in folding.boxes for node in box.spelled_out()}
        shown = [
            step
            for step in steps
            if step.edge.node in spelled_out
            or (step.is_last and step.edge.source in self.slots)
        ]
        computed = [box for box in folding.boxes if box.nodes[-1].op is not None]
        computed.sort(key=lambda box: box.nodes[-1].number)
        self.scenes = [
            self.opening(),
            *(self.forward(box, i, len(computed)) for i, box in enumerate(computed, 1)),
            self.turn(),
            *map(self.backward, shown),
            self.ending(),
        ]
        self.longest: dict[str, str] = {}
        for scene in self.scenes:
            for slot, words in (*scene.cells.items(), *scene.passing.items()):
                self.longest[slot] = max(words, self.longest.get(slot, ""), key=len)

    # The scenes

    def written(self, node: Node, kind: str, value: Array) -> dict[str, str]:
        """The cells that show `value` as the "value" or the "grad" of `node`."""
        if node not in self.slots:
            return {}
        rows = self.cells(self.folding.box_of[node], value).rows
        numbers = (minus(entry) for row in rows for entry in row)
        return {f"{self.slots[node]}_{kind}_{i}": entry for i, entry in enumerate(numbers)}

    def opening(self) -> Scene:
        """Only the leaves are known."""
        words = "Each op computes its value from these. Press → to begin."
        scene = Scene("forward", "the inputs", paragraph(words))
        for leaf in self.listed:
            if leaf.op is None:
                scene.cells |= self.written(leaf, "value", leaf.value)
        for box in self.folding.boxes:
            scene.states[box.id] = "waiting" if box.nodes[-1].op else "known"
        scene.states |= dict.fromkeys(self.arrows.values(), "waiting")
        return scene

    def forward(self, box: Box, position: int, count: int) -> Scene:
        """A box gets its value."""
        graph, node = self.graph, box.nodes[-1]
        sources = list(dict.fromkeys(edge.source for edge in graph.inputs[node]))[:4]
        terms = [Term("", "input", graph.names[source], source.value) for source in sources]
        terms.append(Term("→", "value", graph.names[node], node.value))
        panel = paragraph(graph.definition(node, typeset=True), "lead")
        title = f"forward pass, step {position} of {count}"
        scene = Scene("forward", title, panel + calculation(terms, self.digits))
        arrows = [self.arrows[edges[0]] for _, head, edges in self.links if head is box]
        scene.current = [box.id, *arrows]
        scene.states = dict.fromkeys(scene.current, "known")
        scene.cells = self.written(node, "value", node.value)
        return scene

    def turn(self) -> Scene:
        """The result gets the gradient that the backward pass starts from."""
        graph, root = self.graph, self.graph.root
        term = Term("", "start", graph.gradient_name(root), self.grads[root])
        panel = paragraph(f"From here on, {graph.notation(self.grads)}.", "lead")
        panel += calculation([term], self.digits)
        scene = Scene("backward", "the backward pass begins", panel)
        for box in self.folding.boxes:
            if any(node in self.grads for node in box.nodes):
                scene.states[box.id] = "waiting"
        scene.states |= {self.arrows[e]: "waiting" for e in self.arrows if e in self.steps}
        scene.current = [self.folding.box_of[root].id]
        self.reach(scene, self.folding.box_of[root], 0)
        scene.cells = self.written(root, "grad", self.grads[root])
        return scene

    def reach(self, scene: Scene, box: Box, step: int) -> None:
        """Let a gradient arrive in `box`, and tick off the boxes that no later step adds to."""
        scene.states[box.id] = "partial"
        for other, last in self.last_step.items():
            if last <= step:
                scene.states[other.id] = "finished"

    def backward(self, step: BackwardStep) -> Scene:
        """A gradient goes back along one edge."""
        source = step.edge.source
        panel = paragraph(step.title(typeset=True)) + paragraph(step.rule(typeset=True), "lead")
        work = calculation(step.chain_rule(typeset=True), self.digits)
        outcome = step.outcome()
        if step.before is not None:
            work += calculation(step.running_sum(), self.digits)
            outcome = f"Paths meet, so their gradients add. {outcome}"
        title = f"backward pass, step {step.number:,} of {len(self.steps):,}"
        scene = Scene(
            "backward", title, f'{panel}<div class="work">{work}</div>{paragraph(outcome)}'
        )
        box = self.folding.box_of[source]
        scene.current = [box.id]
        self.reach(scene, box, step.number)
        if step.edge in self.arrows:
            scene.current.append(self.arrows[step.edge])
            scene.states[self.arrows[step.edge]] = "finished"
        scene.cells = self.written(source, "grad", step.total)
        if self.scalars_only:
            before = minus(number(0 if step.before is None else step.before, self.digits))
            scene.passing = {slot: f"{before} → {now}" for slot, now in scene.cells.items()}
        return scene

    def ending(self) -> Scene:
        """The gradients of the leaves."""
        graph = self.graph
        leaves = [leaf for leaf in graph.leaves if leaf in self.grads]
        terms = [
            Term("", "gradient", graph.gradient_name(leaf), self.grads[leaf])
            for leaf in leaves[:MOST_RESULTS]
        ]
        panel = paragraph("These are the gradients that backward() gives.", "lead")
        panel += calculation(terms, self.digits)
        if len(leaves) > len(terms):
            panel += paragraph(f"{len(leaves) - len(terms):,} more are left out.")
        scene = Scene("backward", "the backward pass is finished", panel)
        reached = {self.folding.box_of[node].id for node in self.grads}
        reached.update(self.arrows[edge] for edge in self.arrows if edge in self.steps)
        scene.states = dict.fromkeys(sorted(reached), "finished")
        return scene

    # The picture

    def roomy(self, box: Box, node: Node, kind: str, final: Array, colour: str) -> str:
        """A table of numbers whose cells the page can rewrite."""
        slot = f"{self.slots[node]}_{kind}"
        rows, captions = self.cells(box, final)
        width = len(rows[0])
        longest = [
            [self.longest[f"{slot}_{i * width + j}"] for j in range(width)]
            for i in range(len(rows))
        ]
        return numbers_table(Grid(longest, captions), colour, self.size, slot)

    def value(self, box: Box, node: Node) -> str:
        return self.roomy(box, node, "value", node.value, INK)

    def gradient(self, box: Box, node: Node) -> str:
        if node not in self.grads:
            return " "
        return self.roomy(box, node, "grad", self.grads[node], BACKWARD)

    def arrow(self, link: Link) -> dict[str, str]:
        """An arrow, with the calculation that will run along it."""
        _, head, edges = link
        steps = [self.steps[edge] for edge in edges if edge in self.steps]
        settings = arrow_style(bool(steps)) | {"id": self.arrows[edges[0]]}
        if len(steps) == 1 and steps[0].edge.node in head.spelled_out():
            step = steps[0]
            words = self.graph.rule(step.edge, LONGEST_RULE, typeset=True)
            if self.scalars_only and step.local is not None:
                factors = (step.upstream, step.local, step.contribution)
                words = minus("{} × {} = {}".format(*(number(x, self.digits) for x in factors)))
            settings["label"] = edge_label(f"step {step.number:,}\n{words}")
        return settings


def paragraph(words: str, style: str = "") -> str:
    """`words` as HTML, letter for letter."""
    return f'<p class="{style}">{html.escape(visible(words))}</p>'


def calculation(terms: list[Term], digits: int) -> str:
    """The terms side by side, as HTML."""
    parts = []
    for sign, role, name, value in terms:
        rows, captions = grid(value, digits)
        heads = [f"<th>{caption}</th>" for caption in captions] or [""] * len(rows)
        body = "".join(
            f"<tr>{head}{''.join(f'<td>{minus(entry)}</td>' for entry in row)}</tr>"
            for head, row in zip(heads, rows, strict=True)
        )
        name += f"  {np.shape(value)}" if captions else ""
        table = f'<table class="{"matrix" if np.ndim(value) else "scalar"}">{body}</table>'
        heading = paragraph(role, "role") + paragraph(name, "name")
        parts.append(
            f'<div class="term">{heading}<span class="sign">{sign}</span>{table}</div>'
        )
    return f'<div class="calculation">{"".join(parts)}</div>'


def page(
    folding: Folding,
    steps: list[BackwardStep],
    grads: dict[Node, Array],
    origin: NonFinite | None,
    digits: int,
) -> str:
    """The whole page."""
    board, graph = Storyboard(folding, steps, grads, origin, digits), folding.graph
    svg = arrange(folding, board, board.arrow).pipe("svg", encoding="utf-8")
    scenes = json.dumps([vars(scene) for scene in board.scenes])
    template = files(__package__).joinpath("page.html").read_text("utf-8")
    return Template(template).substitute(
        title=html.escape(visible(graph.expression() or graph.names[graph.root])),
        direction="across" if board.across else "down",
        note=html.escape(folding.note),
        picture=svg[svg.index("<svg") :],
        scenes=scenes.replace("<", "\\u003c"),  # so that no name can end the script
    )
