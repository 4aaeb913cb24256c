"""The walk-through as a web page: the scenes, and pictures whose numbers change with them."""

import html
import json
import math
import re
from collections import defaultdict
from importlib.resources import files
from string import Template
from typing import Any

from ...core.node import Node
from ...tensor.values import Array
from ..draw.arrangement import arrange
from ..draw.boxes import Painter
from ..draw.folding import Box, Folding, Link
from ..draw.labels import minus, rule_table
from ..non_finite import NonFinite
from ..text import Grid, number, summary, visible
from .scenes import Scenes
from .steps import BackwardStep

SMALLEST_TYPE = 14  # the page never scales the picture down by itself
LARGEST_SIDE = 4  # of a tensor that a box shows in full; the panel has room for more


class PagePicture(Painter):
    """A picture, with the positions of the slider at which each of its parts changes."""

    widest_side_by_side, longest_heading = 2, 30  # so that a box fits across a phone

    def __init__(
        self,
        folding: Folding,
        scenes: Scenes,
        steps: list[BackwardStep],
        found: NonFinite | None,
    ) -> None:
        super().__init__(folding, scenes.digits, scenes.grads, found)
        self.is_tall, self.position = False, scenes.position
        self.steps = {step.edge: step for step in steps}
        self.totals: dict[Node, dict[int, Array]] = defaultdict(dict)
        self.totals[self.graph.root][scenes.turn] = self.grads[self.graph.root]
        for step in steps:
            self.totals[step.edge.source][self.position[step]] = step.total
        self.parts: dict[str, dict[str, Any]] = {}  # boxes and arrows, by their ids
        self.texts: dict[str, dict[int, str]] = {}  # what each cell says, by position
        for box in folding.boxes:
            forward = {self.position[node] for node in box.nodes if node.op is not None}
            backward = {at for node in box.nodes for at in self.totals.get(node, ())}
            edges = (edge for node in box.nodes for edge in self.graph.inputs[node])
            inside = forward | {self.position[self.steps[e]] for e in edges if e in self.steps}
            self.parts[box.id] = {
                "forward": sorted(forward),
                "backward": sorted(backward),
                "hidden": sorted(inside) if box.is_folded else [],
            }

    def svg(self) -> str:
        """The picture. Making it fills `texts`, and adds the arrows to `parts`."""
        picture = arrange(self)
        small = re.compile(r'point-size="1[0-3]"')
        picture.body = [
            small.sub(f'point-size="{SMALLEST_TYPE}"', line) for line in picture.body
        ]
        svg = picture.pipe("svg", encoding="utf-8")
        return f"<template>{svg[svg.index('<svg') :]}</template>"

    def cells(self, box: Box, value: Array) -> Grid:
        sides = math.prod(value.shape[:-1]), math.prod(value.shape[-1:])
        if box.is_folded or 0 < min(sides) <= max(sides) <= LARGEST_SIDE:
            return super().cells(box, value)
        (cells,), captions = summary(value, self.digits)
        return Grid([cells[:2] + cells[4:]], captions[:2] + captions[4:])  # without min and max

    def rows(self, box: Box, node: Node, is_gradient: bool) -> list[str]:
        """Cells that the page can rewrite, each with room for the longest thing it will say."""
        if is_gradient and node not in self.grads:
            return super().rows(box, node, is_gradient)
        values = self.totals[node] if is_gradient else {self.position[node]: node.value}
        grids = {at: self.cells(box, value).rows for at, value in values.items()}
        rows = []
        for i, last in enumerate(grids[max(grids)]):
            rows.append("")
            for j in range(len(last)):
                texts = {
                    at: minus(cells[i][j]) for at, cells in grids.items() if j < len(cells[i])
                }
                slot = f"c{len(self.texts)}"
                self.texts[slot] = texts
                longest = max(texts.values(), key=len)
                rows[-1] += self.number(
                    longest, is_gradient, bgcolor="white", id=slot, tooltip=" "
                )
        return rows

    def arrow(self, link: Link) -> dict[str, str]:
        """An arrow, with the calculation that will run along it."""
        steps = [self.steps[edge] for edge in link.edges if edge in self.steps]
        settings = {"id": f"e{len(self.parts)}"}
        self.parts[settings["id"]] = {
            "forward": sorted({self.position[edge.node] for edge in link.edges}),
            "backward": sorted({self.position[step] for step in steps}),
            "ends": [link.tail.id, link.head.id],
        }
        if len(steps) == 1 and link.head.spelled_out():
            step = steps[0]
            words = step.rule(typeset=True)
            if self.scalars_only and step.local is not None:
                a, b = (number(x, step.needed_digits) for x in (step.upstream, step.local))
                words = minus(f"{a} × {b} = {number(step.contribution, self.digits)}")
            settings["label"] = f"<{rule_table([f'step {step.number:,}', words])}>"
        return settings


def page(
    foldings: list[Folding],
    steps: list[BackwardStep],
    grads: dict[Node, Array],
    non_finite: NonFinite | None,
    digits: int,
) -> str:
    """The whole page. `foldings` has the first picture, and an opened one if that is folded."""
    first, formulas = foldings[0], foldings[0].formulas
    left_out = {node for box in foldings[-1].boxes if box.is_folded for node in box.nodes[:-1]}
    scenes = Scenes(formulas, steps, grads, digits, left_out)
    pictures = [PagePicture(folding, scenes, steps, non_finite) for folding in foldings]
    templates = "".join(picture.svg() for picture in pictures)
    data = {
        "scenes": [scene._asdict() for scene in scenes],
        "turn": scenes.turn,
        "pictures": [
            {"parts": p.parts, "texts": p.texts, "note": p.folding.note} for p in pictures
        ],
        "opensItself": not first.has_depth,
    }
    return Template(files(__package__).joinpath("page.html").read_text("utf-8")).substitute(
        title=html.escape(visible(formulas.whole())),
        direction="across" if pictures[0].across else "down",
        digits=digits,
        templates=templates,
        data=json.dumps(data).replace("<", "\\u003c"),  # so that no name can end the script
    )
