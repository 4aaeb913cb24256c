"""What each box of a picture says."""

import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field

from ...core.node import Node
from ...tensor.values import Array
from ..graph import Graph
from ..non_finite import NonFinite
from ..text import Grid, counted, grid, number, rms
from .folding import Box
from .labels import (
    ALARM,
    BACKWARD,
    COLOURS,
    FAINT,
    INK,
    blank_table,
    cell,
    minus,
    numbers_table,
    table,
    text,
)

WIDEST_SIDE_BY_SIDE = 4  # with more columns than this, the gradient goes below the value
LONGEST_ROW = 6  # ops; a longer formula of scalars runs down the page, as tensors do
LONGEST_HEADING = 64


@dataclass
class Painter:
    """Writes the labels of the boxes."""

    graph: Graph
    digits: int
    grads: dict[Node, Array]
    origin: NonFinite | None = None
    blank: bool = False
    remarks: dict[Node, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.scalars_only = not any(node.value.shape for node in self.graph.nodes)
        self.across = self.scalars_only and self.graph.height() <= LONGEST_ROW

    def kind(self, box: Box) -> str:
        """Which of the colours a box has."""
        node = box.nodes[-1]
        if not box.is_tensor:
            return "module"
        if node.op is None:
            return "parameter" if node.tracked else "data"
        if node is self.graph.root:
            return "loss" if node.value.size == 1 else "output"
        return "intermediate"

    def cells(self, box: Box, value: Array) -> Grid:
        """The numbers that `box` shows of a value or a gradient."""
        if box.is_tensor:
            return grid(value, self.digits)
        return Grid([[number(rms(value) if value.shape else value, self.digits)]])

    def value(self, box: Box, node: Node) -> str:
        """The table for the value of `node`."""
        return numbers_table(self.cells(box, node.value), INK, self.size)

    def gradient(self, box: Box, node: Node) -> str:
        """The table for the gradient of `node`."""
        if not node.tracked:
            return " "
        if self.blank:
            shown = self.cells(box, node.value)
            return blank_table(
                Grid(shown.rows[:4], shown.captions[:4]) if shown.captions else shown
            )
        if node not in self.grads:
            return " "
        return numbers_table(self.cells(box, self.grads[node]), BACKWARD, self.size)

    @property
    def size(self) -> int:
        """The type size for numbers."""
        return 14 if self.scalars_only else 12

    def label(self, box: Box) -> str:
        """The whole label of a box."""
        fill, outline = COLOURS[self.kind(box)]
        if box.is_tensor:
            heading, body = self.tensor_heading(box.nodes[0]), self.tensor_body(box)
        else:
            heading, body = self.folded_heading(box), self.folded_body(box)
        rows = [cell(heading, bgcolor=fill, cellpadding=4), cell(body)]
        rows += [
            cell(text(f" {self.remarks[node]} ", 11, FAINT))
            for node in box.listed()
            if node in self.remarks
        ]
        frame: dict[str, object] = {"border": 1, "color": outline, "bgcolor": "white"}
        if box.is_gap:
            frame["style"] = "dashed"
        if self.origin is not None and self.origin.node in box.nodes:
            banner = text(self.alarm(box, self.origin), 13, "white", bold=True)
            rows.insert(0, cell(banner, bgcolor=ALARM, cellpadding=3))
            frame |= {"border": 3, "color": ALARM}
        return f"<{table(rows, cellpadding=0, **frame)}>"

    def alarm(self, box: Box, origin: NonFinite) -> str:
        """The words on the box where the first NaN or infinity is."""
        place = self.graph.names[origin.node]
        if origin.edge is not None:
            place = f"the gradient {self.graph.gradient_name(origin.node)}"
        fate = ", but discarded later" if origin.is_discarded else ""
        return f" first {origin.kind}: in {place}{fate} "

    def tensor_heading(self, node: Node) -> str:
        """The formula and the shape."""
        definition = self.graph.definition(node, typeset=True)
        if len(node.inputs) > 3:
            definition = "\n".join(
                textwrap.wrap(definition, LONGEST_HEADING, break_long_words=False)
            )
        heading = text(f" {definition} ", 14, bold=True)
        if self.scalars_only:
            return heading
        return heading + text(f" {node.value.shape or 'scalar'} ", 12, "#333333")

    def tensor_body(self, box: Box) -> str:
        """The value and the gradient."""
        node = box.nodes[0]
        name = self.graph.gradient_name(node)
        captions, contents = [text(" value ", 11, FAINT)], [self.value(box, node)]
        if node.tracked:
            caption = f" {name} " if self.scalars_only else f" gradient {name} "
            captions.append(text(caption, 12 if self.scalars_only else 11, BACKWARD))
            contents.append(self.gradient(box, node))
        wide = math.prod(node.value.shape[-1:]) > WIDEST_SIDE_BY_SIDE
        if self.scalars_only or (wide and not self.cells(box, node.value).captions):
            pairs = zip(captions, contents, strict=True)
            rows = [cell(caption, align="left") + cell(numbers) for caption, numbers in pairs]
            return table(rows, cellpadding=2)
        rows = ["<vr/>".join(map(cell, captions))]
        rows.append("<vr/>".join(cell(numbers, valign="top") for numbers in contents))
        return table(rows, cellpadding=2, color=COLOURS[self.kind(box)][1])

    def folded_heading(self, box: Box) -> str:
        """The module's name and its formulas, or what a gap leaves out."""
        ops = [node for node in box.nodes if node.op is not None]
        title = box.module.label if box.module else self.gap_title(box, ops)
        details = [self.graph.definition(node, typeset=True) for node in box.spelled_out()]
        if not details:
            size = sum(n.value.size for n in box.nodes if n.op is None and n.tracked)
            counts = {"op": len(ops), "parameter": size}
            details = [", ".join(counted(n, noun) for noun, n in counts.items() if n)]
        return text(f" {title} ", 14, bold=True) + text(
            f" {';  '.join(details)} ", 12, "#333333"
        )

    def gap_title(self, box: Box, ops: Sequence[Node]) -> str:
        """Which layers, or else how many tensors, are left out."""
        scopes = (scope for node in ops for scope in self.graph.scopes[node])
        layers = list(dict.fromkeys(scope for scope in scopes if scope.is_layer))
        if len(layers) < 2:
            return f"{counted(len(box.nodes), 'tensor')} left out"
        return f"{len(layers):,} layers left out: {layers[0].name} to {layers[-1].name}"

    def folded_body(self, box: Box) -> str:
        """A line for each parameter, and one for the output."""
        listed = box.listed()
        measure = ", rms " if any(node.value.shape for node in listed) else " "
        captions = [
            text(f" value{measure}", 11, FAINT),
            text(f" gradient{measure}", 11, BACKWARD),
        ]
        rows = [cell(" ") + "".join(cell(caption, align="right") for caption in captions)]
        for node in listed:
            name = text(f" {self.graph.names[node]} ", bold=True)
            name += text(minus(f"{node.value.shape or ''} "), 11, FAINT)
            numbers = cell(self.value(box, node)) + cell(self.gradient(box, node))
            rows.append(cell(name, align="left") + numbers)
        return table(rows)
