"""`draw`: a graph's values, gradients and backward rules in one picture."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...core.sweep import backpropagate
from ...tensor.errors import check_count
from ...tensor.tensor import Tensor
from ..formulas import Formulas
from ..graph import Edge, Graph, root_of
from ..non_finite import find_discarded, find_non_finite
from ..text import check_digits, number
from .arrangement import arrange
from .boxes import Painter
from .folding import MAX_BOXES, SMALL_GRAPH, Box, Folding, Link
from .labels import BACKWARD, COLOURS, FAINT, cell, legend, minus, rule_table, text
from .merging import merge as merge_unnamed
from .picture import Picture

MOST_RULES = 4  # on one arrow


def draw(
    t: Tensor,
    path: str | os.PathLike[str] | None = None,
    *,
    names: Mapping[str, Any] | None = None,
    digits: int = 3,
    blank: bool = False,
    rules: bool = True,
    merge: bool | None = None,
    depth: int | None = None,
    max_boxes: int = MAX_BOXES,
    title: str | None = None,
) -> Picture:
    """Draw all that `t` was computed from: a box for each tensor, a rule on each edge.

    The result is a `graphviz.Digraph`, which shows itself in a notebook.

    - `path`: also save it, as .svg, .png, .pdf or .dot.
    - `names`: names for tensors that have none; pass `locals()`.
    - `digits`: the number of significant digits.
    - `blank`: leave the gradients as empty boxes, for a handout.
    - `rules`: False leaves out the rules on the edges.
    - `merge`: whether tensors without a name go into the formula of the next one, so that a
      box holds `tanh(x @ W + b)`. By default they do in a graph of more than six ops.
    - `depth`: how many levels of modules to open. For an `MLP`, 1 gives a box for each layer.
    - `max_boxes`: a graph that needs more boxes is folded, and the picture says so.
    - `title`: replaces the heading.

    >>> x = Tensor(3.0, requires_grad=True, name="x")
    >>> loss = np.sin(x)
    >>> loss.backward()
    >>> "dx = dL * cos(x)" in draw(loss).source
    True
    """
    check_digits(digits)
    graph = Graph(root_of(t, "draw"))
    root, formulas = graph.root, Formulas(graph, names)
    # A node's own `grad` may since have been overwritten by a pass from another result. The
    # same sweep, run again from what arrived at the root, gives this graph's own numbers.
    arrived = root.grad if root.tracked and not blank else None
    grads = {} if arrived is None else backpropagate({root: arrived})
    non_finite = find_non_finite(graph, grads) or find_discarded(graph)
    keep = [non_finite.node] if non_finite else []
    check_count("max_boxes", max_boxes, least=5)
    if len(graph.ops) > SMALL_GRAPH if merge is None else merge:
        closed = {n for n in graph.ops if any(scope.is_closed for scope in graph.scopes[n])}
        merge_unnamed(formulas, {*keep, *(closed if depth is None else ())}, 3 * max_boxes)
    folding = Folding(formulas, depth, max_boxes, keep)
    shown = {node for box in folding.boxes for node in box.listed() + box.spelled_out()}
    formulas.number_the_unnamed(shown - formulas.merged)
    painter = StillPainter(folding, digits, grads, non_finite, blank, rules)
    picture = arrange(painter)
    picture.graph_attr["label"] = heading(painter, title)
    if path is not None:
        picture.write(path)
    return picture


@dataclass
class StillPainter(Painter):
    """Adds the rules, and remarks on leaves whose `.grad` differs from the picture."""

    with_rules: bool = True

    def rules(self, box: Box, edges: list[Edge]) -> list[str]:
        """The rules of `edges` into `box`, if the box shows the formulas that they use."""
        edges = [edge for edge in edges if edge.carries_gradient]
        shown = self.with_rules and box.spelled_out() and len(edges) <= MOST_RULES
        return [self.formulas.rule(edge, typeset=True) for edge in edges] if shown else []

    def arrow(self, link: Link) -> dict[str, str]:
        rules = [] if link.tail.kind == "repeat" else self.rules(link.head, link.edges)
        return {"label": f"<{rule_table(rules)}>"} if rules else {}

    def contents(self, box: Box) -> list[str]:
        """A repeat has only names and rules. A short module has its parameters' rules."""
        if box.kind != "repeat":
            rules = self.rules(box, [e for p in box.parameters() for e in self.graph.users[p]])
            return super().contents(box) + ([cell(rule_table(rules))] if rules else [])
        rows, link = [], next(link for link in self.folding.links if link.tail is box)
        for node in box.nodes:
            name = text(f" {self.formulas.names[node]} ", 14, bold=True)
            rules = self.rules(link.head, [edge for edge in link.edges if edge.source is node])
            rows.append(cell(name, bgcolor=COLOURS[self.role(box, node)][0], cellpadding=3))
            rows[-1] += cell(rule_table(rules), align="left") if rules else ""
        return rows

    def remarks(self, box: Box) -> list[str]:
        remarks = super().remarks(box)
        for leaf in [] if box.kind == "repeat" else box.listed():
            total, name = leaf.total, self.formulas.names[leaf]
            if leaf not in self.grads or total is None or total.grad is None:
                continue
            held = "" if leaf.value.shape else f" = {minus(number(total.grad, self.digits))}"
            if total.passes > 1:
                passes = f"has added up over {total.passes} passes"
                remarks.append(f"this pass only; {name}.grad{held}\n{passes}")
            elif not np.array_equal(total.grad, self.grads[leaf], equal_nan=True):
                remarks.append(f"this graph only;\n{name}.grad{held} differs")
        return remarks


def heading(painter: Painter, title: str | None) -> str:
    """The title, the key to the colours and arrows, and any notes."""
    folding, formulas, root = painter.folding, painter.formulas, painter.graph.root
    notes, result = [folding.note] if folding.note else [], formulas.whole()
    if painter.blank:
        usual = f"Fill in the backward pass from {result}"
    elif painter.grads:
        usual = f"One backward pass from {result}"
    else:
        usual = f"The forward pass to {result}"
        notes.append(
            "The gradients are empty until backward() is called."
            if root.tracked
            else "No graph: recording needs requires_grad=True, outside no_grad() and jit."
        )
    if any(box.kind == "repeat" for box in folding.boxes):
        notes.append("A dashed box repeats a tensor. Its numbers stand at its first use.")
    if any(leaf.tracked and leaf not in formulas.given for leaf in painter.graph.leaves):
        notes.append("Tensors without a name are numbered. To name them, pass names=locals().")

    forward, backward = "→←" if painter.across else "↓↑"
    remarks = text(f"  {forward} forward: values  ", 12, FAINT)
    if root.tracked:
        key = f"  {backward} backward: gradients ({formulas.key(painter.grads)})"
        remarks += text(key, 12, BACKWARD)
    used = {painter.role(box, box.nodes[-1]) for box in folding.boxes if box.kind != "gap"}
    roles = [role for role in COLOURS if role in used]
    return legend(usual if title is None else str(title), roles, remarks, notes)
