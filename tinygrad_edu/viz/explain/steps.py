"""One step of the backward sweep, laid out as a calculation that can be checked by hand."""

import ast
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...core.ops import plain_times
from ...core.sweep import conform
from ...tensor.values import Array
from .. import formulas
from ..graph import Edge, Graph
from ..symbols import Symbol
from ..text import is_small, lines, visible

LONGEST_RULE, LONGEST_LOCAL = 200, 60  # characters


class Term(NamedTuple):
    """A number or a matrix in a calculation, with the sign before it and two lines above."""

    sign: str
    role: str
    name: str
    value: Array


@dataclass(eq=False, repr=False)
class BackwardStep:
    """What went back along one edge. `print(step)` shows the calculation."""

    graph: Graph
    edge: Edge
    digits: int
    number: int  # from 1
    upstream: Array  # the gradient of the op's output
    contribution: Array  # what the rule made of it, for this input
    before: Array  # the input's gradient until now; None if this is the first path to it
    total: Array  # the input's gradient from now on
    is_last: bool = False  # whether that gradient is now finished

    @cached_property
    @np.errstate(all="ignore")
    def local(self) -> Array:
        """The local derivative, if the rule is just `upstream` times it; else None."""
        _, node, position = self.edge
        g = formulas.probe(node)
        local = np.asarray(formulas.run_rule(node, position, np.ones_like(g)))
        with suppress(ValueError):  # their shapes do not even broadcast
            if formulas.agree(plain_times(g, local), formulas.run_rule(node, position, g)):
                return local
        return None

    def title(self, typeset: bool = False) -> str:
        """Which op the step goes back through, and to which input."""
        through = self.graph.definition(self.edge.node, typeset)
        return f"Back through {through}, to {self.graph.names[self.edge.source]}"

    def rule(self, typeset: bool = False) -> str:
        """The rule, in the tensors' names."""
        return self.graph.rule(self.edge, LONGEST_RULE, typeset)

    def chain_rule(self, typeset: bool = False) -> list[Term]:
        """upstream × local derivative = contribution, in the form that fits the op."""
        source, node, position = self.edge
        graph = self.graph
        upstream = Term("", "upstream", graph.gradient_name(node), self.upstream)
        target = f"to {graph.gradient_name(source)}"
        result = Term("=", "contribution", target, self.contribution)
        derivative = f"∂{graph.names[node]}/∂{graph.names[source]}"
        if factors := self.matrix_product(upstream, typeset):
            return [*factors, result]
        if self.local is None:
            if (jacobian := self.jacobian()) is None:
                return [upstream, result._replace(sign="→")]
            row = upstream._replace(value=np.ravel(self.upstream))
            return [row, Term("@", "local Jacobian", derivative, jacobian), result]

        local = self.local
        template = formulas.local_derivative(node, position, LONGEST_LOCAL)
        if template is not None and "{" in template:
            derivative += f" = {graph.fill(template, node, typeset)}"
        elif local.size and local.shape == node.value.shape and np.all(local == local.flat[0]):
            local = local.flat[0]  # one number says it all
        terms = [upstream, Term("×", "local", derivative, local)]
        if self.local.size == source.value.size:
            return [*terms, result]
        product = formulas.run_rule(node, position, self.upstream)
        copies = Term("=", "product", f"for each use of {graph.names[source]}", product)
        return [*terms, copies, result._replace(sign="→", name=f"{target}: their sum")]

    @np.errstate(all="ignore")
    def matrix_product(self, upstream: Term, typeset: bool) -> list[Term]:
        """The two factors, if the rule multiplies `upstream` by a matrix on either side."""
        _, node, position = self.edge
        result = formulas.traced_rule(node, position)
        tree = getattr(result, "tree", None)
        if not isinstance(tree, ast.BinOp) or not isinstance(tree.op, ast.MatMult):
            return []
        factors = []
        for sign, factor in zip(("", "@"), result.operands, strict=True):
            if not isinstance(factor, Symbol):
                return []
            name = self.graph.fill(str(factor), node, typeset)
            if str(factor) == "{g}":
                factors.append(upstream._replace(sign=sign))
            elif "{g}" not in str(factor):
                factors.append(Term(sign, "local", name, factor.value))
        is_product = len(factors) == 2 and formulas.agree(
            factors[0].value @ factors[1].value, self.contribution
        )
        return factors if is_product else []

    @np.errstate(all="ignore")
    def jacobian(self) -> Array:
        """A row for each output element and a column for each input element, if that is few."""
        source, node, position = self.edge
        if not is_small((node.value.size, source.value.size)):
            return None
        units = np.eye(node.value.size, dtype=node.value.dtype).reshape(-1, *node.value.shape)
        rows = [conform(formulas.run_rule(node, position, g), node, source) for g in units]
        matrix = np.reshape(rows, (node.value.size, -1))
        product = np.ravel(self.upstream) @ matrix
        return matrix if formulas.agree(product, np.ravel(self.contribution)) else None

    def running_sum(self) -> list[Term]:
        """The addition where paths meet; nothing for the first path to a tensor."""
        if self.before is None:
            return []
        name = self.graph.gradient_name(self.edge.source)
        return [
            Term("", "so far", name, self.before),
            Term("+", "contribution", "this path", self.contribution),
            Term("=", "running sum", name, self.total),
        ]

    def outcome(self) -> str:
        """Whether more paths will add to this gradient."""
        name = self.graph.gradient_name(self.edge.source)
        return f"{name} is finished." if self.is_last else f"More paths will add to {name}."

    def __repr__(self) -> str:
        body = [self.rule(), *side_by_side(self.chain_rule(), self.digits)]
        if self.before is not None:
            body += ["Paths meet, so their gradients add:"]
            body += side_by_side(self.running_sum(), self.digits)
        indented = (f"   {line}" for line in (*body, self.outcome()))
        return visible("\n".join([f"{self.number}. {self.title()}", *indented]))


def side_by_side(terms: list[Term], digits: int) -> list[str]:
    """A calculation as lines of text. Summaries of large tensors go one below the other."""
    if not all(is_small(np.shape(term.value)) for term in terms):
        return [
            line
            for sign, role, name, value in terms
            for line in labelled(f"  {sign or ' '} {role} {name}: ", value, digits)
        ]
    columns = []
    for sign, role, name, value in terms:
        columns += [["", "", sign], [role, name, *lines(value, digits)]]
    height = max(map(len, columns))
    padded = [
        [line.ljust(max(map(len, column))) for line in column + [""] * (height - len(column))]
        for column in columns
    ]
    return ["  ".join(row).rstrip() for row in zip(*padded, strict=True)]


def labelled(label: str, value: Array, digits: int) -> list[str]:
    """`value` behind `label`, with the rows of a matrix below one another."""
    first, *rest = lines(value, digits)
    return [label + first, *(" " * len(label) + line for line in rest)]
