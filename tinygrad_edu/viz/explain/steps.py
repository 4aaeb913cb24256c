"""One step of the backward sweep, laid out as a calculation that can be checked by hand."""

import ast
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...console import printable
from ...core.ops import conform
from ...tensor.values import Array
from ..graph import Edge, agree
from ..named_graph import NamedGraph
from ..notation import length, written
from ..op_kinds import MATMUL
from ..symbols import Symbol, unbroadcast
from ..text import is_small, visible
from .terms import Term, as_html, as_lines, enough_digits, paragraph

LONGEST_LOCAL = 60  # characters


@dataclass(eq=False, repr=False)
class BackwardStep:
    """The backward pass along one edge. `print(step)` shows the calculation."""

    graph: NamedGraph
    edge: Edge
    number: int  # from 1
    upstream: Array  # the gradient of the op's output
    contribution: Array  # the result of the rule, for this input
    before: Array  # the input's gradient until now; None if this is the first path to it
    total: Array  # the input's gradient from now on
    is_last: bool = False  # whether that gradient is now finished

    @cached_property
    def local(self) -> Array:
        """The local derivative, if the rule is just `upstream` times it; else None."""
        return self.edge.local_derivative()

    @cached_property
    def needed_digits(self) -> int:
        """The digits that the step's inputs need, to give its result to `digits`."""
        source, node, _ = self.edge
        redo = lambda *operands: conform(self.edge.apply(*operands), source.value)
        return enough_digits(redo, [self.upstream, node.value, *node.values], self.graph.digits)

    def title(self, typeset: bool = False) -> str:
        """Which op the step goes back through, and to which input."""
        through = self.graph.definition(self.edge.node, typeset)
        return f"Back through {through}, to {self.graph.names[self.edge.source]}"

    def rule(self, typeset: bool = False) -> str:
        """The rule, in the tensors' names."""
        return self.graph.rule(self.edge, typeset)

    def given(self, shown: list[Term]) -> list[Term]:
        """The values that the rule uses, unless they are among the terms `shown`."""
        rule, names = self.graph.contribution(self.edge), self.graph.names
        factors = {term.name.rpartition(" = ")[2].partition(".")[0] for term in shown}
        return [
            Term("", "value", names[node], node.value, self.needed_digits)
            for node in self.graph.mentioned(written(rule))
            if names[node] not in factors
        ]

    def chain_rule(self, typeset: bool = False) -> list[Term]:
        """upstream × local derivative = contribution, in the form that fits the op."""
        (source, node, _), graph = self.edge, self.graph
        names, digits = graph.names, self.needed_digits
        upstream = Term("", "upstream", graph.gradient_name(node), self.upstream, digits)
        target = f"to {graph.gradient_name(source)}"
        result = Term("=", "contribution", target, self.contribution, self.graph.digits)
        derivative = f"∂{names[node]}/∂{names[source]}"
        if factors := self.matrix_product(upstream, typeset):
            return [*factors, result]
        if self.local is None:
            if (jacobian := self.jacobian()) is None:
                return [upstream, result._replace(sign="→")]
            row = upstream._replace(value=np.ravel(self.upstream))
            return [row, Term("@", "local Jacobian", derivative, jacobian, digits), result]

        local, one = self.local, Symbol(ast.Name("1"), np.ones_like(node.value))
        tree = written(unbroadcast(graph.applied_rule(self.edge, one)))
        if graph.mentioned(tree) and length(tree) <= LONGEST_LOCAL:
            derivative += f" = {graph.text(tree, typeset)}"
        elif local.size and local.shape == node.value.shape and np.all(local == local.flat[0]):
            local = local.flat[0]  # one number stands for all
        terms = [upstream, Term("×", "local", derivative, local, digits)]
        if self.local.size == source.value.size:
            return [*terms, result]
        product = self.edge.apply(self.upstream)
        copies = Term("=", "product", f"for each use of {names[source]}", product, digits)
        return [*terms, copies, result._replace(sign="→", name=f"{target}: their sum")]

    @np.errstate(all="ignore")
    def matrix_product(self, upstream: Term, typeset: bool) -> list[Term]:
        """The two factors, if the rule multiplies `upstream` by a matrix on either side."""
        rule = self.graph.contribution(self.edge)
        if rule is None or rule.function not in (MATMUL, np.matmul, np.outer):
            return []
        local = upstream._replace(role="local")
        a, b = (
            local._replace(name=self.graph.text(x.tree, typeset), value=x.value)
            if self.graph.mentioned(x.tree)
            else upstream
            for x in rule.operands
        )
        if rule.function is np.outer:  # a column times a row
            a, b = a._replace(value=a.value[:, None]), b._replace(value=b.value[None])
        with suppress(ValueError):  # the rule reshapes the upstream gradient first
            if agree(a.value @ b.value, self.contribution):
                return [a, b._replace(sign="@")]
        return []

    @np.errstate(all="ignore")
    def jacobian(self) -> Array:
        """A row for each output element and a column for each input element, if that is few."""
        source, node, _ = self.edge
        if not is_small((node.value.size, source.value.size)):
            return None
        units = np.eye(node.value.size, dtype=node.value.dtype).reshape(-1, *node.value.shape)
        rows = [conform(self.edge.apply(g), source.value) for g in units]
        matrix = np.reshape(rows, (node.value.size, -1))
        product = np.ravel(self.upstream) @ matrix
        return matrix if agree(product, np.ravel(self.contribution)) else None

    def running_sum(self) -> list[Term]:
        """The addition where paths meet; nothing for the first path to a tensor."""
        if self.before is None:
            return []
        name = self.graph.gradient_name(self.edge.source)
        digits = enough_digits(np.add, [self.before, self.contribution], self.graph.digits)
        return [
            Term("", "so far", name, self.before, digits),
            Term("+", "contribution", "this path", self.contribution, digits),
            Term("=", "running sum", name, self.total, self.graph.digits),
        ]

    def outcome(self) -> str:
        """Whether more paths will add to this gradient."""
        name = self.graph.gradient_name(self.edge.source)
        return f"{name} is finished." if self.is_last else f"More paths will add to {name}."

    def text(self) -> str:
        """The step as text. It repeats values only where they need more digits."""
        terms = self.chain_rule()
        given = self.given(terms) if self.needed_digits > self.graph.digits else []
        body = [self.rule(), *as_lines(given), *as_lines(terms)]
        if self.before is not None:
            body += ["Paths meet, so their gradients add:", *as_lines(self.running_sum())]
        indented = (f"   {line}" for line in (*body, self.outcome()))
        return visible("\n".join([f"{self.number}. {self.title()}", *indented]))

    def html(self) -> str:
        """The step as the panel of the page."""
        terms, meeting = self.chain_rule(typeset=True), "Paths meet, so their gradients add. "
        work = "".join(map(as_html, (self.given(terms), terms, self.running_sum())))
        head = paragraph(self.title(typeset=True)) + paragraph(self.rule(typeset=True), "lead")
        outcome = paragraph(meeting * (self.before is not None) + self.outcome())
        return f'{head}<div class="work">{work}</div>{outcome}'

    def __repr__(self) -> str:
        return printable(self.text())
