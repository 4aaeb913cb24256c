"""What the page's panel says at each position of the slider."""

from collections.abc import Container
from functools import partial
from typing import NamedTuple

from ...core.node import Node
from ...tensor.values import Array
from ..formulas import Formulas
from .steps import BackwardStep
from .terms import Term, as_html, enough_digits, paragraph

MOST_INPUTS, MOST_RESULTS = 4, 24  # terms in a forward scene, and in the last one


class Scene(NamedTuple):
    """One position of the slider."""

    address: str  # what follows the # in its link
    title: str
    panel: str  # HTML


class Scenes(list[Scene]):
    """A scene for each op, and one for each backward step. Ops in `left_out` get none."""

    def __init__(
        self,
        formulas: Formulas,
        steps: list[BackwardStep],
        grads: dict[Node, Array],
        digits: int,
        left_out: Container[Node],
    ) -> None:
        self.formulas, self.grads, self.digits = formulas, grads, digits
        graph = formulas.graph
        # The position at which each value and each step's result is first known.
        self.position: dict[Node | BackwardStep, int] = dict.fromkeys(graph.leaves, 0)
        words = "Each op computes its value from the inputs. Press Next or → to begin."
        self.append(Scene("start", "the inputs", paragraph(words)))
        for number, node in enumerate(graph.ops, 1):
            self.position[node] = len(self)
            if node not in left_out:
                self.add("forward", number, len(graph.ops), self.forward(node))
        self.turn = len(self)
        panel = paragraph(f"From here on, {formulas.key(grads)}.", "lead")
        panel += as_html([self.gradient(graph.root)])
        self.append(Scene("backward-0", "the backward pass begins", panel))
        for step in steps:
            self.position[step] = len(self)
            if step.edge.node not in left_out:
                self.add("backward", step.number, len(steps), self.backward(step))
        self.append(Scene("end", "the backward pass is finished", self.ending()))

    def add(self, phase: str, number: int, count: int, panel: str) -> None:
        """Append a numbered scene. It says so if steps before it are left out."""
        if number > 1 and self[-1].address != f"{phase}-{number - 1}":
            gap = "The steps before this one are left out. A larger max_boxes shows them."
            panel = paragraph(gap, "role") + panel
        self.append(
            Scene(f"{phase}-{number}", f"{phase} pass, step {number:,} of {count:,}", panel)
        )

    def gradient(self, node: Node) -> Term:
        """The finished gradient of `node`."""
        name = self.formulas.gradient_name(node)
        return Term("", "gradient", name, self.grads[node], self.digits)

    def forward(self, node: Node) -> str:
        """An op computes its value."""
        assert node.op is not None
        names, forward = self.formulas.names, partial(node.op.forward, **node.constants)
        digits = enough_digits(forward, node.values, self.digits)
        sources = list(dict.fromkeys(self.formulas.graph.sources(node)))[:MOST_INPUTS]
        terms = [Term("", "input", names[source], source.value, digits) for source in sources]
        terms.append(Term("→", "value", names[node], node.value, self.digits))
        return paragraph(self.formulas.definition(node, typeset=True), "lead") + as_html(terms)

    def backward(self, step: BackwardStep) -> str:
        """A gradient goes back along one edge."""
        terms = step.chain_rule(typeset=True)
        work = "".join(map(as_html, (step.given(terms), terms, step.running_sum())))
        meeting = "" if step.before is None else "Paths meet, so their gradients add. "
        return (
            paragraph(step.title(typeset=True))
            + paragraph(step.rule(typeset=True), "lead")
            + f'<div class="work">{work}</div>{paragraph(meeting + step.outcome())}'
        )

    def ending(self) -> str:
        """The gradients of the leaves."""
        leaves = [leaf for leaf in self.formulas.graph.leaves if leaf in self.grads]
        more = len(leaves) - MOST_RESULTS
        return (
            paragraph("These are the gradients that backward() gives.", "lead")
            + as_html([self.gradient(leaf) for leaf in leaves[:MOST_RESULTS]])
            + (paragraph(f"{more:,} more are left out.") if more > 0 else "")
        )
