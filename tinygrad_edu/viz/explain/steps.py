"""One step of the backward sweep, laid out as a calculation that can be checked by hand."""

import ast
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from ...console import printable
from ...core.ops import conform
from ...paper import aligned
from ...tensor.values import Array
from ..draw.labels import LONGEST_LINE
from ..graph import Edge, agree
from ..named_graph import NamedGraph
from ..notation import length, written
from ..op_kinds import MATMUL
from ..symbols import Symbol, unbroadcast
from ..text import is_small, lines, visible

MOST_DIGITS = 12


class Term(NamedTuple):
    """A number or a matrix in a calculation, with the sign before it and two lines above."""

    sign: str
    role: str
    name: str
    value: Array
    digits: int


@dataclass(eq=False, repr=False)
class BackwardStep:
    """The backward pass along one edge. `print(step)` shows the calculation."""

    graph: NamedGraph
    edge: Edge
    number: int  # from 1
    before: Array  # the input's gradient until now; None if this is the first path to it
    upstream: Array  # the gradient of the op's output
    contribution: Array  # the result of the rule, for this input
    total: Array  # the input's gradient from now on
    is_last: bool = False  # whether that gradient is now finished

    @cached_property
    def local(self) -> Array:
        """The local derivative, if the rule is just `upstream` times it; else None."""
        return self.edge.local_derivative()

    @cached_property
    def needed_digits(self) -> int:
        """The digits that the step's inputs need, to give its result to `digits`."""
        source, node, _, _ = self.edge
        redo = lambda *operands: conform(self.edge.apply(*operands), source.value)
        return enough_digits(redo, [self.upstream, node.value, *node.values], self.graph.digits)

    def rule(self, typeset: bool = False) -> str:
        """The rule, in the tensors' names."""
        return self.graph.rule(self.edge, typeset)

    def given(self, shown: list[Term]) -> list[Term]:
        """The values that the rule uses, unless they are among the terms `shown`."""
        graph, digits, rule = self.graph, self.needed_digits, self.graph.contribution(self.edge)
        factors = {term.name.rpartition(" = ")[2].partition(".")[0] for term in shown}
        used = {graph.names[node]: node.value for node in graph.mentioned(written(rule))}
        return [Term("", "value", x, used[x], digits) for x in used if x not in factors]

    @np.errstate(all="ignore")
    def chain_rule(self, typeset: bool = False) -> list[Term]:
        """upstream × local derivative = contribution, in the form that fits the op."""
        (source, node, _, _), graph = self.edge, self.graph
        names, digits = graph.names, self.needed_digits
        upstream = Term("", "upstream", graph.gradient_name(node), self.upstream, digits)
        target = f"to {graph.gradient_name(source)}"
        result = Term("=", "contribution", target, self.contribution, self.graph.digits)
        derivative = f"∂{names[node]}/∂{names[source]}"
        for a, b in self.matrix_products(upstream, derivative, typeset):
            with suppress(ValueError):  # the rule may reshape the upstream gradient first
                if agree(np.ravel(a.value @ b.value), np.ravel(self.contribution)):
                    return [a, b._replace(sign="@"), result]
        if self.local is None:
            return [upstream, result._replace(sign="→")]

        local, one = self.local, Symbol(ast.Constant(1), np.ones_like(node.value))
        tree = written(unbroadcast(graph.applied_rule(self.edge, one)))
        if graph.mentioned(tree) and length(tree) <= LONGEST_LINE:
            derivative += f" = {graph.text(tree, typeset)}"
        elif local.size and local.shape == node.value.shape and np.all(local == local.flat[0]):
            local = local.flat[0]  # one number stands for all
        terms = [upstream, Term("×", "local", derivative, local, digits)]
        if self.local.size == source.value.size:
            return [*terms, result]
        product = self.edge.apply(self.upstream)
        copies = Term("=", "product", f"for each use of {names[source]}", product, digits)
        return [*terms, copies, result._replace(sign="→", name=f"{target}: their sum")]

    def matrix_products(self, upstream: Term, name: str, typeset: bool) -> Iterator[list[Term]]:
        """Two factors that may give the contribution: the rule's own, or with the Jacobian."""
        (source, node, _, _), graph, digits = self.edge, self.graph, upstream.digits
        rule = graph.contribution(self.edge)
        if rule is not None and rule.function in (MATMUL, np.matmul, np.outer):
            is_left = bool(graph.mentioned(rule.args[0].tree))  # the side of the other factor
            other = rule.args[0 if is_left else 1]
            local = Term("", "local", graph.text(other.tree, typeset), other.value, digits)
            a, b = (local, upstream) if is_left else (upstream, local)
            if rule.function is np.outer:  # a column times a row
                a, b = a._replace(value=a.value[:, None]), b._replace(value=b.value[None])
            yield [a, b]
        if self.local is None and is_small((node.value.size, source.value.size)):
            # The Jacobian has a row for each output element, and a column for each input one.
            units = np.eye(node.value.size).reshape(-1, *node.value.shape)
            rows = [np.ravel(conform(self.edge.apply(g), source.value)) for g in units]
            jacobian = Term("", "local Jacobian", name, np.array(rows), digits)
            yield [upstream._replace(value=np.ravel(self.upstream)), jacobian]

    def parts(self, typeset: bool = False) -> list[str | list[Term]]:
        """The sentences and the calculations of the step, in their order."""
        (source, node, _, _), graph, terms = self.edge, self.graph, self.chain_rule(typeset)
        title = f"Back through {graph.definition(node, typeset)}, to {graph.names[source]}"
        # The text has the values in its forward pass, and repeats those that need more digits.
        given = self.given(terms) if typeset or self.needed_digits > graph.digits else []
        parts: list[str | list[Term]] = [title, self.rule(typeset), given, terms]
        name = graph.gradient_name(source)
        if self.before is not None:
            digits = enough_digits(np.add, [self.before, self.contribution], graph.digits)
            before = Term("", "so far", name, self.before, digits)
            part = Term("+", "contribution", "this path", self.contribution, digits)
            total = Term("=", "running sum", name, self.total, graph.digits)
            parts += ["Paths meet, so their gradients add:", [before, part, total]]
        outcome = f"{name} is finished." if self.is_last else f"More paths will add to {name}."
        return [*parts, outcome]

    def text(self) -> str:
        """The step as text."""
        rows = (line for part in self.parts() for line in as_lines(part))
        return visible(f"{self.number}. " + "\n   ".join(rows))

    def __repr__(self) -> str:
        return printable(self.text())


@np.errstate(all="ignore")
def enough_digits(function: Callable[..., Array], operands: Array, digits: int) -> int:
    """How many digits `operands` need, so that `function` of them is right to `digits`."""
    if not all(is_small(np.shape(x)) for x in operands):
        return digits
    exact = function(*operands)
    noise = 1e-12 * np.max(np.abs(exact), initial=0, where=np.isfinite(exact))
    for more in range(digits, MOST_DIGITS + 1):
        redone = function(*(rounded(x, more) for x in operands))
        if np.allclose(redone, exact, 5 * 0.1**digits, noise, equal_nan=True):
            return more
    return digits


def rounded(x: Array, digits: int) -> Array:
    """An array of floats as it is printed. Anything else stays as it is."""
    is_float = hasattr(x, "dtype") and x.dtype.kind == "f"
    return np.strings.mod(f"%.{digits}g", x).astype(x.dtype) if is_float else x


def as_lines(terms: str | list[Term]) -> list[str]:
    """A sentence, or terms side by side. Summaries of large tensors go one below the other."""
    if isinstance(terms, str):
        return [terms]
    if not all(is_small(np.shape(term.value)) for term in terms):
        blocks = (lines(t.value, t.digits, f"  {t.sign:1} {t.role} {t.name}: ") for t in terms)
        return [line for block in blocks for line in block]
    columns = []
    for sign, role, name, value, digits in terms:
        columns += [["", "", sign], [role, name, *lines(value, digits)]]
    return aligned(list(zip_longest(*columns, fillvalue="")), str.ljust)
