"""What each box and each arrow of a picture says."""

import numpy as np

from ...core.node import Node
from ...core.sweep import is_finite
from ...tensor.values import Array
from ..graph import Edge, kind_of
from ..text import LONGEST_SIDE, Grid, counted, grid, is_small, listing, number, rms
from .folding import SMALL_GRAPH, Box, Folding
from .labels import ALARM, BACKWARD, COLOURS, FAINT, INK, cell, minus, rule_table, table, text

MOST_RULES, MOST_PARAMETERS = 4, 8  # on one arrow, and in the box of a folded module
TALL = 10  # boxes on the longest path; in a taller picture, a large tensor gets one line


class Painter:
    """Writes the labels of the boxes and arrows."""

    widest_side_by_side = 4  # with more columns than this, the gradient goes below the value
    longest_heading = 72  # characters in a line
    longest_side = LONGEST_SIDE  # of a tensor that a box shows in full

    def __init__(self, folding: Folding, blank: bool = False, with_rules: bool = True) -> None:
        self.folding, self.graph, self.digits = folding, folding.graph, folding.graph.digits
        self.blank, self.with_rules = blank, with_rules
        self.heights = dict.fromkeys(folding.boxes, 0)
        for tail, head, _ in folding.links:
            self.heights[head] = max(self.heights[head], self.heights[tail] + 1)
        self.is_brief = max(self.heights.values()) > TALL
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
        is_large = not is_small(value.shape, self.longest_side)
        if box.is_folded or (self.is_brief and is_large and is_finite(box.nodes[-1].value)):
            return [[number(rms(value) if value.shape else value, self.digits)]], ["rms"]
        return grid(value, self.digits)

    def rows(self, box: Box, node: Node, is_gradient: bool) -> list[str]:
        """The rows of a table, for the value or the gradient of `node`."""
        if is_gradient and self.blank and node.tracked:
            empty = cell(" ", border=1, color=BACKWARD, width=52, height=24)
            return [empty * len(row) for row in self.cells(box, node.value)[0]]
        if is_gradient and node not in self.graph.grads:
            return [cell(" ")]
        rows, _ = self.cells(box, self.graph.grads[node] if is_gradient else node.value)
        return ["".join(self.entry(x, is_gradient) for x in row) for row in rows]

    def entry(self, digits: str, is_gradient: bool, **settings: str) -> str:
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

    def arrow(self, tail: Box, head: Box, edges: list[Edge]) -> dict[str, str]:
        """The label and other attributes of an arrow."""
        rules = tail.kind != "repeat" and self.rules(head, edges)
        return {"label": f"<{rules}>"} if rules else {}

    def label(self, box: Box) -> str:
        """The whole label of a box."""
        graph, node = self.graph, box.nodes[-1]
        fill, outline = COLOURS[self.role(box, node)]
        frame = {"border": "1", "color": outline, "bgcolor": "white"}
        rows = self.repeat(box) if box.kind == "repeat" else []
        if not rows:
            heading, *body = self.folded(box) if box.is_folded else self.tensor(box, node)
            rows = [cell(heading, bgcolor=fill, cellpadding=4)]
            rows += [cell(part, cellpadding=1) for part in body if part]
        if box.kind in ("gap", "repeat"):
            frame["style"] = "dashed"
        if (bad := graph.non_finite) and self.folding.box_of[bad] is box:
            value, place = bad.value, graph.names[bad]
            if graph.bad_edge:
                value, place = graph.grads[bad], f"the gradient {graph.gradient_name(bad)}"
            elif np.isfinite(graph.root.value).all():
                place += ", but discarded later"
            words = f"first {kind_of(value)}: in {place}"
            rows.insert(0, cell(text(words, 13, "white", True), bgcolor=ALARM, cellpadding=3))
            frame |= {"border": "3", "color": ALARM}
        return f"<{table(rows, cellpadding=0, **frame)}>"

    def repeat(self, box: Box) -> list[str]:
        """A row for each tensor that is used again, with its name and its rules there."""
        _, head, edges = next(link for link in self.folding.links if link[0] is box)
        rows = []
        for node in box.nodes:
            name, fill = self.graph.names[node], COLOURS[self.role(box, node)][0]
            rules = self.rules(head, [edge for edge in edges if edge.source is node])
            row = cell(text(name, 14, bold=True), bgcolor=fill, cellpadding=3)
            rows.append(row + cell(rules, align="left") if rules else row)
        return rows

    def remark(self, leaf: Node) -> str:
        """A remark for a leaf whose `.grad` is not the gradient that the picture shows."""
        total, shown = leaf.total, self.graph.grads.get(leaf)
        if shown is None or total is None or total.grad is None:
            return ""
        held = f"{self.graph.names[leaf]}.grad"
        held += "" if leaf.value.shape else f" = {minus(number(total.grad, self.digits))}"
        words = f"this graph only;\n{held} differs"
        if total.passes > 1:
            words = f"this pass only; {held}\nhas added up over {total.passes} passes"
        is_same = total.passes <= 1 and np.array_equal(total.grad, shown, equal_nan=True)
        return "" if is_same else text(words, 11, FAINT)

    def tensor(self, box: Box, node: Node) -> list[str]:
        """The formula and the shape, and then the value and the gradient."""
        definition = self.graph.definition(node, typeset=True)
        heading = text(definition, 14, bold=True, wrap=self.longest_heading if node.op else 0)
        shape = "" if self.scalars_only else text(str(node.value.shape or "scalar"), 12, FAINT)
        shown, captions = self.cells(box, node.value)
        is_narrow = not captions and len(shown[0]) <= self.widest_side_by_side
        side_by_side = is_narrow and not self.scalars_only
        parts = {text("value", 11, FAINT): self.rows(box, node, False)}
        if node.tracked:
            name = ("gradient " if side_by_side else "") + self.graph.gradient_name(node)
            parts[text(name, 11, BACKWARD)] = self.rows(box, node, True)
        if side_by_side:
            tables = (cell(table(numbers), valign="top") for numbers in parts.values())
            rows = ["<vr/>".join(map(cell, parts)), "<vr/>".join(tables)]
        else:
            rows = [row_of_captions(captions)] if captions else []
            for name, numbers in parts.items():
                for i, row in enumerate(numbers):
                    rows.append(cell(" " if i else name, align="left") + row)
            if captions == ["rms"]:  # all on one line
                rows = [cell(text("rms of", 11, FAINT)) + "".join(rows[1:])]
        body = table(rows, cellpadding=2, color=COLOURS[self.role(box, node)][1])
        return [heading + shape, body, self.remark(node)]

    def folded(self, box: Box) -> list[str]:
        """A module or a gap: a line for each parameter and the output, and what it hides."""
        graph, parameters = self.graph, [n for n in box.nodes[:-1] if n.tracked and not n.op]
        listed = [*parameters[: MOST_PARAMETERS if box.kind == "module" else 0], box.nodes[-1]]
        title = box.label or f"{counted(len(box.nodes), 'tensor')} left out"
        if box.kind == "gap" and len(layers := graph.layers_around(*box.nodes)) > 1:
            title = f"{len(layers):,} layers left out: {layers[0]} to {layers[-1]}"
        details = ";  ".join(graph.definition(node, typeset=True) for node in box.spelled_out())
        size = sum(node.value.size for node in parameters)
        counts = {"op": sum(bool(node.op) for node in box.nodes), "parameter": size}
        details = details or ", ".join(counted(n, noun) for noun, n in counts.items() if n)
        measure = ", rms" if any(node.value.shape for node in listed) else ""
        rows = [row_of_captions([f"value{measure}", f"gradient{measure}"])]
        for node in listed:
            name = text(graph.names[node], bold=True)
            shape = text(f"{node.value.shape or ''}", 11, FAINT)
            numbers = self.rows(box, node, False) + self.rows(box, node, True)
            rows.append(cell(name + shape, align="left") + "".join(numbers))
        parts = [f"{text(title, 14, bold=True)}<br/>{text(details)}", table(rows)]
        parts += map(self.remark, listed)
        parts.append(self.rules(box, [edge for p in parameters for edge in graph.users[p][:1]]))
        if hidden := [graph.names[node] for node in parameters[len(listed) - 1 :]]:
            parts.append(text(f"parameters not shown: {listing(hidden)}", 11, FAINT))
        if terms := len(set(box.nodes[:-1]).intersection(self.folding.terms)):
            parts.append(text(f"{counted(terms, 'term')} of the loss not shown", 11, FAINT))
        return parts


def row_of_captions(words: list[str]) -> str:
    """The row above columns of numbers."""
    return "".join(cell(text(word, 11, FAINT), align="right") for word in ["", *words])
