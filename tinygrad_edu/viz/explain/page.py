"""The walk-through as a web page: scenes, and pictures whose numbers change with them."""

import html
import json
import re
from collections import defaultdict
from functools import partial
from importlib.resources import files
from string import Template
from typing import Any

import numpy as np

from ...core.node import Node
from ..draw.boxes import Painter
from ..draw.drawing import arrange
from ..draw.folding import Box, Folding
from ..draw.labels import minus, rule_table, table
from ..graph import Edge
from ..text import grid, number, visible
from .steps import BackwardStep, Term, enough_digits

MOST_INPUTS, MOST_RESULTS = 4, 24  # terms in a forward scene, and in the last one
WIDEST_BLOCK = 36  # characters of a matrix that fit across a phone
OPENED = 12  # the opened picture may have this many times `max_boxes`


class Page:
    """A scene for each op and for each backward step: the positions of the page's slider."""

    def __init__(self, folding: Folding, steps: list[BackwardStep]) -> None:
        self.graph = graph = folding.graph
        self.foldings, self.steps = [folding], {step.edge: step for step in steps}
        if any(box.is_folded for box in folding.boxes):
            self.foldings.append(Folding(graph, len(graph.nodes), OPENED * folding.max_boxes))
        left_out = {n for b in self.foldings[-1].boxes if b.is_folded for n in b.nodes[:-1]}
        # The position at which each value and each edge's result is first known.
        self.position: dict[Node | Edge, int] = dict.fromkeys(graph.leaves, 0)
        words = "Each op computes its value from the inputs. Press Next or → to begin."
        self.scenes = [("start", "the inputs", as_html(words))]  # address, title and panel
        for i, node in enumerate(graph.ops, 1):
            self.position[node] = len(self.scenes)
            if node not in left_out:
                self.add("forward", i, len(graph.ops), self.forward(node))
        self.turn = len(self.scenes)
        panel = self.gradients(f"From here on, {graph.key()}.", [graph.root])
        self.scenes.append(("backward-0", "the backward pass begins", panel))
        self.totals = defaultdict(dict, {graph.root: {self.turn: graph.grads[graph.root]}})
        for step in steps:
            self.position[step.edge] = len(self.scenes)
            self.totals[step.edge.source][len(self.scenes)] = step.total
            if step.edge.node not in left_out:
                title, rule, *work = step.parts(typeset=True)
                panel = as_html(title) + as_html(rule, "lead") + "".join(map(as_html, work))
                self.add("backward", step.number, len(steps), panel)
        leaves = [leaf for leaf in graph.leaves if leaf in graph.grads]
        panel = self.gradients("These are the gradients that backward() gives.", leaves)
        self.scenes.append(("end", "the backward pass is finished", panel))

    def add(self, phase: str, i: int, count: int, panel: str) -> None:
        """Append a numbered scene. It says so if steps before it are left out."""
        if i > 1 and self.scenes[-1][0] != f"{phase}-{i - 1}":
            gap = "The steps before this one are left out. A larger max_boxes shows them."
            panel = as_html(gap, "role") + panel
        self.scenes.append((f"{phase}-{i}", f"{phase} pass, step {i:,} of {count:,}", panel))

    def forward(self, node: Node) -> str:
        """The panel for an op that computes its value."""
        graph, op = self.graph, self.graph.inputs[node][0].op
        digits = enough_digits(partial(op.forward, **node.constants), node.values, graph.digits)
        sources = list(dict.fromkeys(graph.sources(node)))[:MOST_INPUTS]
        terms = [Term("", "input", graph.names[s], s.value, digits) for s in sources]
        terms.append(Term("→", "value", graph.names[node], node.value, graph.digits))
        return as_html(graph.definition(node, typeset=True), "lead") + as_html(terms)

    def gradients(self, words: str, nodes: list[Node]) -> str:
        """The panel for the finished gradients of `nodes`."""
        name, grads, digits = self.graph.gradient_name, self.graph.grads, self.graph.digits
        terms = [Term("", "", name(node), grads[node], digits) for node in nodes[:MOST_RESULTS]]
        words += f" Here are the first {len(terms)}." if nodes[MOST_RESULTS:] else ""
        return as_html(words, "lead") + as_html(terms)

    def html(self) -> str:
        """The whole page."""
        painters = [PagePainter(folding, self) for folding in self.foldings]
        templates = "".join(f"<template>{painter.svg()}</template>" for painter in painters)
        data = [self.scenes, self.turn, [painter.data for painter in painters]]
        return Template(files(__package__).joinpath("page.html").read_text("utf-8")).substitute(
            title=html.escape(visible(self.graph.whole())),
            direction="across" if painters[0].across else "down",
            digits=self.graph.digits,
            opens_itself=int(not self.foldings[0].has_depth),
            templates=templates,
            data=json.dumps(data).replace("<", "\\u003c"),  # so that no name can end the script
        )


def as_html(terms: str | list[Term], style: str = "") -> str:
    """A sentence, letter for letter, or terms side by side."""
    if isinstance(terms, str):
        return f'<p class="{style}">{html.escape(visible(terms))}</p>'
    parts = []
    for sign, role, name, value, digits in terms:
        rows, captions = grid(value, digits)
        width, name = len(rows[0]), f"{name}  {np.shape(value)}" if captions else name
        # A wide matrix is cut into blocks of columns, which can wrap.
        fitting = max(1, WIDEST_BLOCK // max(len(x) + 1 for row in rows for x in row))
        numbers = [f'<th class="column">col {j}</th>' for j in range(width) if width > fitting]
        cells = [[f"<th>{caption}</th>" for caption in captions] or numbers]
        cells += [[f"<td>{minus(x)}</td>" for x in row] for row in rows]
        starts, kind = range(0, width, fitting), "matrix" if np.ndim(value) else "scalar"
        tables = "".join(table("".join(row[j : j + fitting]) for row in cells) for j in starts)
        head = f'{as_html(role, "role")}{as_html(name, "name")}<span class="sign">{sign}</span>'
        parts.append(f'<div class="term">{head}<div class="{kind}">{tables}</div></div>')
    return f'<div class="calculation">{"".join(parts)}</div>' if parts else ""


class PagePainter(Painter):
    """Paints a picture, and notes in `data` at which positions each of its parts changes."""

    # With these, a box fits across a phone. The panel has room for more.
    widest_side_by_side, longest_heading, longest_side = 2, 30, 4

    def __init__(self, folding: Folding, page: Page) -> None:
        super().__init__(folding, with_rules=False)
        self.page, self.is_brief = page, True
        at = page.position
        self.data: dict[str, Any] = {"parts": {}, "texts": {}, "note": folding.note}
        for box in folding.boxes:
            forward = {at[node] for node in box.nodes if node.op is not None}
            inside = {at[e] for node in box.nodes for e in self.graph.inputs[node] if e in at}
            self.data["parts"][box.id] = {
                "forward": sorted(forward),
                "backward": sorted({i for node in box.nodes for i in page.totals[node]}),
                "hidden": sorted(forward | inside) if box.is_folded else [],
            }

    def svg(self) -> str:
        """The picture. The page does not scale it down, so its smallest type is 14 px."""
        picture = arrange(self)
        picture.body = [re.sub('(?<=point-size=")1[0-3]', "14", line) for line in picture.body]
        return "<svg" + str(picture.pipe("svg", encoding="utf-8")).partition("<svg")[2]

    def repeat(self, box: Box) -> list[str]:
        return []  # a repeated leaf shows its numbers, since its first use may be out of view

    def remark(self, leaf: Node) -> str:
        return ""

    def rows(self, box: Box, node: Node, is_gradient: bool) -> list[str]:
        """Cells that the page can rewrite, each with room for the longest thing it will say."""
        page = self.page
        values = page.totals[node] if is_gradient else {page.position[node]: node.value}
        texts: dict[tuple[int, int], dict[int, str]] = defaultdict(dict)  # by cell and position
        for at, value in values.items():
            for i, row in enumerate(self.cells(box, value)[0]):
                for j, entry in enumerate(row):
                    texts[i, j][at] = minus(entry)
        rows: dict[int, str] = defaultdict(str)
        for (i, _), entries in texts.items():
            slot, longest = f"c{len(self.data['texts'])}", max(entries.values(), key=len)
            self.data["texts"][slot] = entries
            rows[i] += self.entry(longest, is_gradient, bgcolor="white", id=slot, tooltip=" ")
        return list(rows.values()) or super().rows(box, node, is_gradient)

    def arrow(self, tail: Box, head: Box, edges: list[Edge]) -> dict[str, str]:
        """An arrow, with the calculation that will run along it."""
        steps = [self.page.steps[edge] for edge in edges if edge in self.page.steps]
        settings = {"id": f"e{len(self.data['parts'])}"}
        self.data["parts"][settings["id"]] = {
            "forward": sorted({self.page.position[edge.node] for edge in edges}),
            "backward": sorted({self.page.position[step.edge] for step in steps}),
            "ends": [tail.id, head.id],
        }
        if len(steps) == 1 and head.spelled_out():
            step, words = steps[0], steps[0].rule(typeset=True)
            if self.scalars_only and step.local is not None:
                a, b = (number(x, step.needed_digits) for x in (step.upstream, step.local))
                words = minus(f"{a} × {b} = {number(step.contribution, self.digits)}")
            fitting = [words] if len(words) <= self.longest_heading else []  # the panel has it
            settings["label"] = f"<{rule_table([f'step {step.number:,}', *fitting])}>"
        return settings
