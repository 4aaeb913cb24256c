"""The definition of each tensor and the rule on each edge, in the names of one graph."""

import ast
from collections.abc import Container, Mapping
from itertools import chain, count
from typing import Any

import numpy as np

from ..core.node import Node
from ..core.sweep import conform
from ..expressions import subscript
from ..tensor.values import read_only
from . import notation
from .graph import Edge, Graph
from .names import given_names, invented_names
from .notation import PLACEHOLDER, as_text, written
from .op_kinds import SCATTER
from .rules import local_derivative, probe, run_rule, traced
from .symbols import Symbol, unbroadcast

LONGEST_RULE = 100  # characters


class Formulas:
    """Writes the formulas of a graph.

    A node in `merged` is written as its own formula, inside that of the one node that uses it.
    """

    def __init__(self, graph: Graph, variables: Mapping[str, Any] | None = None) -> None:
        if variables is not None and not isinstance(variables, Mapping):
            raise TypeError("names must map names to tensors, as locals() does.")
        self.graph = graph
        self.merged: set[Node] = set()
        self.given = given_names(graph, variables or {})
        self.nodes = {f"_v{node.number}_": node for node in graph.nodes} | graph.arrays
        self.number_the_unnamed(graph.users)
        # "dx" is the gradient of x, unless another tensor is called that.
        taken = set(self.names.values())
        prefixes = chain(("d", "δ"), ("∇" * n for n in count(1)))
        self.prefix = next(p for p in prefixes if not any(p + n in taken for n in taken))

    def number_the_unnamed(self, first: Container[Node]) -> None:
        """Invent the missing names. Those in `first` get the lowest numbers."""
        unnamed = [node for node in self.graph.nodes if node not in self.given]
        unnamed.sort(key=lambda node: node not in first)
        self.names = self.given | invented_names(unnamed, self.given.values())

    def gradient_name(self, node: Node) -> str:
        """Such as dW1."""
        return self.prefix + self.names[node]

    def key(self, grads: dict[Node, Any]) -> str:
        """Such as "dW1 means ∂L/∂W1"."""
        root = self.graph.root
        leaf = next((leaf for leaf in self.graph.leaves if leaf.tracked), root)
        # The pass may have begun further on, or with a gradient of the user's choosing.
        began_here = root.value.size == 1 and not np.any(abs(grads.get(root, 1) - 1) > 0)
        result = self.names[root] if began_here else "loss"
        return f"{self.gradient_name(leaf)} means ∂{result}/∂{self.names[leaf]}"

    # Expressions, with placeholders for the names

    def symbol(self, node: Node) -> Symbol:
        """The value of `node`."""
        tree = self.formula(node) if node in self.merged else ast.Name(f"_v{node.number}_")
        return Symbol(tree, read_only(node.value))

    def inputs(self, node: Node) -> list[Any]:
        """The inputs of `node` as symbols. Plain numbers stay as they are."""
        sources = {edge.position: edge.source for edge in self.graph.inputs[node]}
        return [
            self.symbol(sources[i]) if i in sources else x for i, x in enumerate(node.values)
        ]

    def formula(self, node: Node) -> ast.expr:
        """How `node` was computed."""
        assert node.op is not None
        return notation.formula(node.op, self.inputs(node), node.constants)

    def upstream(self, node: Node) -> Symbol | None:
        """The gradient of `node`."""
        if node in self.merged:
            return self.contribution(self.graph.users[node][0])
        return Symbol(ast.Name(f"_g{node.number}_"), probe(node))

    def applied_rule(self, edge: Edge, g: Symbol) -> Symbol | None:
        """What the rule of `edge` makes of `g`. None if that has no short formula."""
        _, node, position = edge
        assert node.op is not None
        out, inputs = self.symbol(node), self.inputs(node)
        pattern = dict(enumerate(node.op.rule_formulas)).get(position)
        if tree := notation.filled_in(pattern, inputs, {"g": g, "out": out, **node.constants}):
            return Symbol(notation.simplified(tree), run_rule(node, position, g.value), None, g)
        result = traced(node, position, g, [out, *inputs])
        if result is None or self.length(result.tree) > LONGEST_RULE:
            return None
        known = (
            p in self.nodes or p[1] == "g" for p in PLACEHOLDER.findall(as_text(result.tree))
        )
        return result if all(known) else None

    def contribution(self, edge: Edge) -> Symbol | None:
        """What goes back along `edge`. None if that has no short formula."""
        g = self.upstream(edge.node)
        result = None if g is None else self.applied_rule(edge, g)
        if result is None or as_text(result.tree) == "0":
            return result
        shape = edge.source.value.shape
        if result.ndim == len(shape) and result.shape != shape:
            axes = tuple(i for i, size in enumerate(shape) if size != result.shape[i])
            return result.sum(axes, keepdims=True)
        conformed: Symbol = conform(result, edge.node, edge.source)
        return conformed

    def chain_rule(self, edge: Edge) -> ast.expr:
        """The chain rule in general form, such as `dy * gelu′(x)` or `dy @ ∂y/∂x`."""
        source, node, position = edge
        assert node.op is not None
        g, y, x = self.upstream(node), f"_v{node.number}_", f"_v{source.number}_"
        local = local_derivative(node, position)
        if local is None or not local.shape == node.value.shape == source.value.shape:
            return ast.BinOp(written(g), ast.MatMult(), ast.Name(f"∂{y}/∂{x}"))
        slope = f"{node.op.name}′({x})" if len(node.inputs) == 1 else f"∂{y}/∂{x}"
        return ast.BinOp(written(g), ast.Mult(), ast.Name(slope))

    def length(self, tree: ast.expr) -> int:
        """About how many characters `tree` takes, whatever the names are."""
        return len(PLACEHOLDER.sub("xx", ast.unparse(tree)))

    def mentioned(self, tree: ast.expr) -> list[Node]:
        """The tensors whose values `tree` uses."""
        found = dict.fromkeys(PLACEHOLDER.findall(ast.unparse(tree)))
        return [self.nodes[placeholder] for placeholder in found if placeholder in self.nodes]

    # Text

    def text(self, tree: ast.expr, typeset: bool = False) -> str:
        """`tree`, with the names in it."""

        def name(found: Any) -> str:
            node = self.nodes.get(found[0].replace("_g", "_v"))
            return "…" if node is None else self.prefix * ("g" in found[0]) + self.names[node]

        text = as_text(tree)
        return PLACEHOLDER.sub(name, notation.typeset(text) if typeset else text)

    def definition(self, node: Node, typeset: bool = False) -> str:
        """Such as `z1 = x @ W1 + b1`; for a leaf, its name."""
        if node.op is None:
            return self.names[node]
        return f"{self.names[node]} = {self.text(self.formula(node), typeset)}"

    def whole(self) -> str:
        """The graph as one formula, such as `L = (a * b + c)²`; or else the result's name."""
        graph, merged = self.graph, self.merged
        if not 0 < len(graph.ops) <= 10 or any(graph.scopes.values()):
            return self.names[graph.root]
        self.merged = set(graph.ops)
        tree, self.merged = self.formula(graph.root), merged
        is_short = self.length(tree) <= 80
        return self.names[graph.root] + (
            f" = {self.text(tree, typeset=True)}" if is_short else ""
        )

    def rule(self, edge: Edge, typeset: bool = False) -> str:
        """Such as `dW1 = x.T @ dz1`. It has `+=` where paths meet, or for a part: `dx[0]`."""
        target: ast.expr = ast.Name(f"_g{edge.source.number}_")
        shared = any(e != edge and e.carries_gradient for e in self.graph.users[edge.source])
        result, remark = self.contribution(edge), ""
        if result is not None and result.function is SCATTER:
            target, shared = subscript(target, result.options["index"], written), True
            hits = SCATTER(np.ones(result.operands[0].shape), **result.options)
            remark = "  (repeats add up)" * bool(np.any(hits > 1))  # NumPy's += drops them
            result = result.operands[0]
        right = self.chain_rule(edge) if result is None else written(unbroadcast(result))
        left = self.text(target, typeset)
        return f"{left} {'+=' if shared else '='} {self.text(right, typeset)}{remark}"
