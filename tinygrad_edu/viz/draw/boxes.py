"""What each box and each arrow of a picture says."""

import textwrap

import numpy as np

from ...core.node import Node
from ...tensor.values import Array
from ..graph import Edge
from ..text import Grid, counted, grid, listing, number, rms
from .folding import SMALL_GRAPH, Box, Folding, Link
from .labels import ALARM, BACKWARD, COLOURS, FAINT, INK, cell, minus, rule_table, table, text

TALL = 10  # boxes on the longest path; in a taller picture, a large tensor gets one line
MOST_RULES = 4  # on one arrow


class Painter:
    """Writes the labels of the boxes and arrows."""

    widest_side_by_side = 4  # with more columns than this, the gradient goes below the value
    longest_heading = 72  # characters in a line

    def __init__(self, folding: Folding, blank: bool = False, with_rules: bool = True) -> None:
        self.folding, self.graph, self.digits = folding, folding.graph, folding.graph.digits
        self.blank, self.with_rules = blank, with_rules
        self.heights = dict.fromkeys(folding.boxes, 0)
        for tail, head, _ in folding.links:
            self.heights[head] = max(self.heights[head], self.heights[tail] + 1)
        self.is_tall = max(self.heights.values()) > TALL
        self.scalars_only = not any(node.value.shape for node in self.graph.nodes)
        # A short formula of scalars runs from left to right, and all else down the page.
        self.across = self.scalars_only and max(self.heights.values()) <= SMALL_GRAPH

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
        cells = grid(value, self.digits)
        if box.is_folded or (self.is_tall and cells.captions and np.isfinite(value).all()):
            return Grid([[number(rms(value) if value.shape else value, self.digits)]], ("rms",))
        return cells

    def rows(self, box: Box, node: Node, is_gradient: bool) -> list[str]:
        """The rows of a table, for the value or the gradient of `node`."""
        if is_gradient and self.blank and node.tracked:
            empty = cell(" ", border=1, color=BACKWARD, width=52, height=24)
            return [empty * len(row) for row in self.cells(box, node.value).rows]
        if is_gradient and node not in self.graph.grads:
            return [cell(" ")]
        shown = self.cells(box, self.graph.grads[node] if is_gradient else node.value)
        return ["".join(self.entry(x, is_gradient) for x in row) for row in shown.rows]

    def entry(self, digits: str, is_gradient: bool, **settings: object) -> str:
        """The cell for one number. The infinities of a mask are not marked."""
        alarming = bool(self.graph.non_finite) and ("NaN" in digits or "inf" in digits)
        colour = ALARM if alarming else BACKWARD if is_gradient else INK
        content = text(f" {minus(digits)}", 14 if self.scalars_only else 12, colour, alarming)
        return cell(content, align="right", **settings)

    def rules(self, head: Box, edges: list[Edge]) -> str:
        """The rules of `edges` into `head`, if that box shows the formulas that they use."""
        edges = [edge for edge in edges if edge.carries_gradient]
        if not self.with_rules or not head.spelled_out() or not 0 < len(edges) <= MOST_RULES:
            return ""
        return rule_table(self.graph.rule(edge, typeset=True) for edge in edges)

    def arrow(self, link: Link) -> dict[str, str]:
        """The label and other attributes of an arrow."""
        rules = link.tail.kind != "repeat" and self.rules(link.head, link.edges)
        return {"label": f"<{rules}>"} if rules else {}

    def label(self, box: Box) -> str:
        """The whole label of a box."""
        node, first = box.nodes[-1], self.graph.non_finite
        fill, outline = COLOURS[self.role(box, node)]
        frame: dict[str, object] = {"border": 1, "color": outline, "bgcolor": "white"}
        heading, *body = self.folded(box) if box.is_folded else self.tensor(box, node)
        rows = self.repeat(box) or [
            cell(heading, bgcolor=fill, cellpadding=4),
            *(cell(x, cellpadding=1) for x in body),
        ]
        if box.kind in ("gap", "repeat"):
            frame["style"] = "dashed"
        if first and self.folding.box_of[first.node] is box:
            gradient = f"the gradient {self.graph.gradient_name(first.node)}"
            place = gradient if first.edge else self.graph.names[first.node]
            words = (
                f"first {first.kind}: in {place}{', but discarded later' * first.is_discarded}"
            )
            rows.insert(0, cell(text(words, 13, "white", True), bgcolor=ALARM, cellpadding=3))
            frame |= {"border": 3, "color": ALARM}
        return f"<{table(rows, cellpadding=0, **frame)}>"

    def repeat(self, box: Box) -> list[str]:
        """The names and rules of leaves that are used again; nothing for other boxes."""
        rows = []
        for _, head, edges in (
            k for k in self.folding.links if k.tail is box and k.tail.kind == "repeat"
        ):
            for node in box.nodes:
                name, fill = self.graph.names[node], COLOURS[self.role(box, node)][0]
                rules = self.rules(head, [edge for edge in edges if edge.source is node])
                row = cell(text(name, 14, bold=True), bgcolor=fill, cellpadding=3)
                rows.append(row + cell(rules, align="left") * bool(rules))
        return rows

    def remarks(self, leaf: Node) -> list[str]:
        """A remark for a leaf whose `.grad` is not the gradient that the picture shows."""
        total, shown = leaf.total, self.graph.grads.get(leaf)
        if shown is None or total is None or total.grad is None:
            return []
        held = f"{self.graph.names[leaf]}.grad"
        held += "" if leaf.value.shape else f" = {minus(number(total.grad, self.digits))}"
        words = f"this graph only;\n{held} differs"
        if total.passes > 1:
            words = f"this pass only; {held}\nhas added up over {total.passes} passes"
        is_same = total.passes <= 1 and np.array_equal(total.grad, shown, equal_nan=True)
        return [] if is_same else [text(words, 11, FAINT)]

    def tensor(self, box: Box, node: Node) -> list[str]:
        """The formula and the shape, and then the value and the gradient."""
        definition = self.graph.definition(node, typeset=True)
        if node.op is not None and self.longest_heading < len(definition) < 1000:
            definition = textwrap.fill(definition, self.longest_heading, break_long_words=False)
        shape = "" if self.scalars_only else text(str(node.value.shape or "scalar"), 12, FAINT)
        shown, name = self.cells(box, node.value), self.graph.gradient_name(node)
        is_narrow = not shown.captions and len(shown.rows[0]) <= self.widest_side_by_side
        side_by_side, is_rms = is_narrow and not self.scalars_only, shown.captions == ("rms",)
        parts = {text("value" + " rms" * is_rms, 11, FAINT): self.rows(box, node, False)}
        if node.tracked:
            caption = "gradient rms" if is_rms else "gradient " * side_by_side + name
            parts[text(caption, 11 + self.scalars_only, BACKWARD)] = self.rows(box, node, True)
        rows = [
            cell(" " if i else caption, align="left") + row
            for caption, numbers in parts.items()
            for i, row in enumerate(numbers)
        ]
        if side_by_side:
            tables = (cell(table(numbers), valign="top") for numbers in parts.values())
            rows = ["<vr/>".join(map(cell, parts)), "<vr/>".join(tables)]
        elif shown.captions:
            rows = ["".join(rows)] if is_rms else [captions(shown.captions), *rows]
        body = table(rows, cellpadding=2, color=COLOURS[self.role(box, node)][1])
        return [text(definition, 14, bold=True) + shape, body, *self.remarks(node)]

    def folded(self, box: Box) -> list[str]:
        """A module or a gap: a line for each parameter and the output, and what it hides."""
        graph, listed, parameters = self.graph, box.listed(), box.parameters()
        scopes = dict.fromkeys(scope for node in box.nodes for scope in graph.scopes[node])
        layers = [scope.layer for scope in scopes if scope.layer]
        title = box.label or f"{counted(len(box.nodes), 'tensor')} left out"
        if box.kind == "gap" and len(layers) > 1:
            title = f"{len(layers):,} layers left out: {layers[0]} to {layers[-1]}"
        details = ";  ".join(graph.definition(node, typeset=True) for node in box.spelled_out())
        size = sum(node.value.size for node in parameters)
        counts = {"op": sum(bool(node.op) for node in box.nodes), "parameter": size}
        details = details or ", ".join(counted(n, noun) for noun, n in counts.items() if n)
        measure = ", rms" * any(node.value.shape for node in listed)
        rows = [captions([f"value{measure}", f"gradient{measure}"])]
        for node in listed:
            name = text(graph.names[node], bold=True) + text(
                f"{node.value.shape or ''}", 11, FAINT
            )
            numbers = self.rows(box, node, False) + self.rows(box, node, True)
            rows.append(cell(name, align="left") + "".join(numbers))
        parts = [f"{text(title, 14, bold=True)}<br/>{text(details)}", table(rows)]
        parts += [remark for node in listed for remark in self.remarks(node)]
        parts.append(self.rules(box, [edge for p in parameters for edge in graph.users[p][:1]]))
        if hidden := [graph.names[node] for node in parameters[len(listed) - 1 :]]:
            parts.append(text(f"parameters not shown: {listing(hidden)}", 11, FAINT))
        if terms := len(set(box.nodes[:-1]).intersection(self.folding.terms)):
            parts.append(text(f"{counted(terms, 'term')} of the loss not shown", 11, FAINT))
        return list(filter(None, parts))


def captions(words: tuple[str, ...] | list[str]) -> str:
    """The row above columns of numbers."""
    return "".join(cell(text(word, 11, FAINT), align="right") for word in ["", *words])
