"""What each box of a picture says."""

import textwrap
from dataclasses import dataclass

import numpy as np

from ...core.node import Node
from ...tensor.values import Array
from ..non_finite import NonFinite
from ..text import Grid, counted, grid, listing, number, rms
from .folding import SMALL_GRAPH, Box, Folding, Link
from .labels import ALARM, BACKWARD, COLOURS, FAINT, INK, cell, minus, table, text

TALL = 10  # boxes on the longest path; in a taller picture, a large tensor gets one line


@dataclass
class Painter:
    """Writes the labels of the boxes and arrows."""

    folding: Folding
    digits: int
    grads: dict[Node, Array]
    non_finite: NonFinite | None = None
    blank: bool = False

    widest_side_by_side = 4  # with more columns than this, the gradient goes below the value
    longest_heading = 72  # characters in a line

    def __post_init__(self) -> None:
        self.graph, self.formulas = self.folding.graph, self.folding.formulas
        self.heights = heights = dict.fromkeys(self.folding.boxes, 0)
        for tail, head, _ in self.folding.links:
            heights[head] = max(heights[head], heights[tail] + 1)
        self.is_tall = max(heights.values()) > TALL
        self.scalars_only = not any(node.value.shape for node in self.graph.nodes)
        # A short formula of scalars runs from left to right, and all else down the page.
        self.across = self.scalars_only and max(heights.values()) <= SMALL_GRAPH

    def role(self, box: Box, node: Node) -> str:
        """Which of the colours `node` has in `box`."""
        if box.is_folded:
            return "module"
        if node.op is None:
            return "parameter" if node.tracked else "data"
        if node is self.graph.root:
            return "loss" if node.value.size == 1 else "output"
        return "intermediate"

    def cells(self, box: Box, value: Array) -> Grid:
        """The numbers that `box` shows of a value or a gradient."""
        if box.is_folded:
            return Grid([[number(rms(value) if value.shape else value, self.digits)]])
        cells = grid(value, self.digits)
        if self.is_tall and cells.captions and np.isfinite(value).all():
            return Grid([[number(rms(value), self.digits)]], ("rms",))
        return cells

    def rows(self, box: Box, node: Node, is_gradient: bool) -> list[str]:
        """The rows of a table, for the value or the gradient of `node`."""
        if is_gradient and self.blank and node.tracked:
            empty = cell(" ", border=1, color=BACKWARD, width=52, height=24)
            return [empty * len(row) for row in self.cells(box, node.value).rows]
        if is_gradient and node not in self.grads:
            return [cell(" ")]
        shown = self.cells(box, self.grads[node] if is_gradient else node.value)
        return ["".join(self.number(x, is_gradient) for x in row) for row in shown.rows]

    def number(self, digits: str, is_gradient: bool, **settings: object) -> str:
        """The cell for one number. The infinities of a mask are no cause for alarm."""
        alarming = self.non_finite is not None and ("NaN" in digits or "inf" in digits)
        colour = ALARM if alarming else BACKWARD if is_gradient else INK
        content = text(f"  {minus(digits)} ", 14 if self.scalars_only else 12, colour, alarming)
        return cell(content, align="right", **settings)

    def label(self, box: Box) -> str:
        """The whole label of a box."""
        outline = COLOURS[self.role(box, box.nodes[-1])][1]
        frame: dict[str, object] = {"border": 1, "color": outline, "bgcolor": "white"}
        rows = self.contents(box)
        rows += [
            cell(text(f" {remark} ", 11, FAINT), cellpadding=2) for remark in self.remarks(box)
        ]
        if box.kind in ("gap", "repeat"):
            frame["style"] = "dashed"
        if self.non_finite and self.folding.box_of[self.non_finite.node] is box:
            node, kind, edge, is_discarded = self.non_finite
            place = self.formulas.names[node]
            place = (
                place if edge is None else f"the gradient {self.formulas.gradient_name(node)}"
            )
            words = f" first {kind}: in {place}{', but discarded later' * is_discarded} "
            rows.insert(
                0, cell(text(words, 13, "white", bold=True), bgcolor=ALARM, cellpadding=3)
            )
            frame |= {"border": 3, "color": ALARM}
        return f"<{table(rows, cellpadding=0, **frame)}>"

    def arrow(self, link: Link) -> dict[str, str]:
        """The label and other attributes of an arrow."""
        raise NotImplementedError

    def remarks(self, box: Box) -> list[str]:
        """What a folded box holds but does not show."""
        if not box.is_folded:
            return []
        hidden = [self.formulas.names[n] for n in box.parameters()[len(box.listed()) - 1 :]]
        terms = len(set(box.nodes[:-1]).intersection(self.folding.terms))
        remarks = [f"parameters not shown: {listing(hidden)}"] * bool(hidden)
        return remarks + [f"{counted(terms, 'term')} of the loss not shown"] * bool(terms)

    def contents(self, box: Box) -> list[str]:
        """The heading, and below it the numbers."""
        node = box.nodes[-1]
        heading = self.folded_heading(box) if box.is_folded else self.heading(node)
        body = self.folded_body(box) if box.is_folded else self.body(box, node)
        return [
            cell(heading, bgcolor=COLOURS[self.role(box, node)][0], cellpadding=4),
            cell(body),
        ]

    def heading(self, node: Node) -> str:
        """The formula and the shape."""
        definition = self.formulas.definition(node, typeset=True)
        if node.op is not None and self.longest_heading < len(definition) < 1000:
            definition = textwrap.fill(definition, self.longest_heading, break_long_words=False)
        heading = text(f" {definition} ", 14, bold=True)
        shape = text(f" {node.value.shape or 'scalar'} ", 12, "#333333")
        return heading if self.scalars_only else heading + shape

    def body(self, box: Box, node: Node) -> str:
        """The value and the gradient: side by side, or one below the other."""
        shown, name = self.cells(box, node.value), self.formulas.gradient_name(node)
        is_narrow = not shown.captions and len(shown.rows[0]) <= self.widest_side_by_side
        side_by_side = is_narrow and not self.scalars_only
        measure = " rms" * (shown.captions == ("rms",))
        parts = {text(f" value{measure} ", 11, FAINT): self.rows(box, node, False)}
        if node.tracked:
            caption = (
                f" {'gradient' if measure else 'gradient ' * side_by_side + name}{measure} "
            )
            parts[text(caption, 11 + self.scalars_only, BACKWARD)] = self.rows(box, node, True)
        spacing = 2 * self.blank
        if side_by_side:
            tables = (table(rows, cellspacing=spacing) for rows in parts.values())
            both = [map(cell, parts), (cell(numbers, valign="top") for numbers in tables)]
            outline = COLOURS[self.role(box, node)][1]
            return table(map("<vr/>".join, both), cellpadding=2, color=outline)
        rows = [
            cell(" " if i else caption, align="left") + row
            for caption, numbers in parts.items()
            for i, row in enumerate(numbers)
        ]
        if measure:
            rows = ["".join(rows)]
        elif shown.captions:
            heads = (
                cell(text(f"{head} ", 11, FAINT), align="right") for head in shown.captions
            )
            rows.insert(0, cell(" ") + "".join(heads))
        return table(rows, cellpadding=2, cellspacing=spacing)

    def folded_heading(self, box: Box) -> str:
        """The module's name and its formulas, or what a gap leaves out."""
        ops = [node for node in box.nodes if node.op is not None]
        scopes = (scope for node in ops for scope in self.graph.scopes[node])
        layers = list(dict.fromkeys(scope for scope in scopes if scope.is_layer))
        title = box.label or f"{counted(len(box.nodes), 'tensor')} left out"
        if box.kind == "gap" and len(layers) > 1:
            title = f"{len(layers):,} layers left out: {layers[0].name} to {layers[-1].name}"
        details = [self.formulas.definition(node, typeset=True) for node in box.spelled_out()]
        if not details:
            counts = {"op": len(ops), "parameter": sum(n.value.size for n in box.parameters())}
            details = [", ".join(counted(n, noun) for noun, n in counts.items() if n)]
        details_text = text(f" {';  '.join(details)} ", 12, "#333333")
        return f"{text(f' {title} ', 14, bold=True)}<br/>{details_text}"

    def folded_body(self, box: Box) -> str:
        """A line for each parameter, and one for the output."""
        measure = ", rms " if any(node.value.shape for node in box.listed()) else " "
        captions = (
            text(f" value{measure}", 11, FAINT),
            text(f" gradient{measure}", 11, BACKWARD),
        )
        rows = [cell(" ") + "".join(cell(caption, align="right") for caption in captions)]
        for node in box.listed():
            name = text(f" {self.formulas.names[node]} ", bold=True)
            name += text(f"{node.value.shape or ''} ", 11, FAINT)
            numbers = self.rows(box, node, False) + self.rows(box, node, True)
            rows.append(cell(name, align="left") + "".join(numbers))
        return table(rows, cellspacing=2 * self.blank)
