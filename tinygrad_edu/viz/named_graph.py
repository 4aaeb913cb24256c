"""A graph with names: the name and definition of each tensor, and the rule on each edge."""

import ast
from collections.abc import Iterator, Mapping
from contextlib import suppress
from inspect import unwrap
from itertools import chain, count
from typing import Any

import numpy as np

from ..core.node import Node
from ..core.ops import conform
from ..expressions import subscript
from ..tensor.errors import check_count
from ..tensor.tensor import Tensor
from ..tensor.values import read_only
from . import notation
from .graph import Edge, Graph, agree, probe
from .notation import PLACEHOLDER, as_text, length, written
from .op_kinds import HINGE, INDEX, LINEAR, LOSSES, MATMUL, WHERE
from .symbols import Symbol, simplified, unbroadcast

LONGEST_RULE = 100  # characters
SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")  # no Python variable can hold these

# The textbook's names for the plain arrays that ops take, by op and position.
ROLES = {(loss, 1): "t" for loss in LOSSES} | {(HINGE, 1): "d", (WHERE, 0): "mask"}


class NamedGraph(Graph):
    """Writes the formulas of a graph.

    A node in `merged` is written as its own formula, inside that of the one node that uses it.
    """

    def __init__(self, tensor: Any, variables: Any = None, digits: int = 3) -> None:
        if variables is not None and not isinstance(variables, Mapping):
            raise TypeError("names must map names to tensors, as locals() does.")
        check_count("digits", digits)
        super().__init__(tensor)
        self.digits, self.given = digits, given_names(self, variables or {})
        self.merged: set[Node] = set()
        self.placeholders = {f"_v{node.number}_": node for node in self.nodes} | self.arrays
        self.names = self.given | invented_names(self.nodes, self.given)
        # "dx" is the gradient of x, unless another tensor is called that.
        taken = set(self.names.values())
        prefixes = chain(("d", "δ"), ("∇" * n for n in count(1)))
        self.prefix = next(p for p in prefixes if not any(p + n in taken for n in taken))

    def gradient_name(self, node: Node) -> str:
        """Such as dW1."""
        return self.prefix + self.names[node]

    def key(self) -> str:
        """Such as "dW1 means ∂L/∂W1"."""
        root = self.root
        leaf = next((leaf for leaf in self.leaves if leaf.tracked), root)
        # The pass may have begun further on, or with a gradient of the user's choosing.
        began_here = root.value.size == 1 and not np.any(abs(self.grads.get(root, 1) - 1) > 0)
        result = self.names[root] if began_here else "loss"
        return f"{self.gradient_name(leaf)} means ∂{result}/∂{self.names[leaf]}"

    # Expressions, with placeholders for the names

    def symbol(self, node: Node) -> Symbol:
        """The value of `node`."""
        tree = self.formula(node) if node in self.merged else ast.Name(f"_v{node.number}_")
        return Symbol(tree, read_only(node.value))

    def operands(self, node: Node) -> list[Any]:
        """The inputs of `node` as symbols. Plain numbers stay as they are."""
        symbols = {edge.position: self.symbol(edge.source) for edge in self.inputs[node]}
        return [symbols.get(i, value) for i, value in enumerate(node.values)]

    def formula(self, node: Node) -> ast.expr:
        """How `node` was computed."""
        return notation.formula(node.op, self.operands(node), self.constants[node])

    def upstream(self, node: Node) -> Any:
        """The gradient of `node`."""
        if node in self.merged:
            return self.contribution(self.users[node][0])
        return Symbol(ast.Name(f"_g{node.number}_"), probe(node))

    def applied_rule(self, edge: Edge, g: Symbol) -> Any:
        """The symbol for what the rule of `edge` makes of `g`; None if it has no short one."""
        _, node, position, op = edge
        out, inputs, constants = self.symbol(node), self.operands(node), self.constants[node]
        pattern, expected = dict(enumerate(op.rule_formulas)).get(position), edge.apply(g.value)
        if tree := notation.filled_in(pattern, inputs, {"g": g, "out": out, **constants}):
            return Symbol(simplified(tree), expected)
        with suppress(Exception):  # a rule may do anything, and the symbols follow only NumPy
            if op in (MATMUL, LINEAR) and g.ndim == 1 and expected.ndim == 2:
                return np.outer(*((inputs[0], g) if position else (g, inputs[1])))
            result = unwrap(op.rules[position])(g, out, *inputs, **constants)
            if not isinstance(result, Symbol):
                return None if np.any(expected) else Symbol(ast.Name("0"), edge.source.value)
            self.mentioned(result.tree)  # it fails on a large array that the rule has made
            if length(result.tree) <= LONGEST_RULE and agree(result.value, expected):
                return result
        return None

    @np.errstate(all="ignore")
    def contribution(self, edge: Edge) -> Any:
        """The symbol for what goes back along `edge`; None if it has no short one."""
        g, shape = self.upstream(edge.node), edge.source.value.shape
        if g is None or (result := self.applied_rule(edge, g)) is None:
            return None
        if result.ndim == len(shape) and result.shape != shape:
            axes = [i for i, size in enumerate(shape) if size != result.shape[i]]
            return result.sum(axes, keepdims=True)
        return conform(result, edge.source.value)

    def right_side(self, edge: Edge) -> ast.expr:
        """That of the edge's rule; or else the chain rule in general, such as `dy @ ∂y/∂x`."""
        source, node, _, op = edge
        result = self.upstream(node) if op is INDEX else self.contribution(edge)
        if result is not None:
            return written(unbroadcast(result))
        g, y, x = f"_g{node.number}_", f"_v{node.number}_", f"_v{source.number}_"
        if source.value.shape != node.value.shape or edge.local_derivative() is None:
            return ast.Name(f"({g} @ ∂{y}/∂{x})")
        slope = f"∂{y}/∂{x}" if len(node.inputs) > 1 else f"{op.name}′({x})"
        return ast.Name(f"({g} * {slope})")

    def mentioned(self, tree: ast.expr) -> list[Node]:
        """The tensors whose values `tree` uses."""
        found = dict.fromkeys(PLACEHOLDER.findall(ast.unparse(tree)))
        return [self.placeholders[key] for key in found if not key.startswith("_g")]

    # Text

    def text(self, tree: ast.expr, typeset: bool = False) -> str:
        """`tree`, with the names in it."""

        def name(found: Any) -> str:
            if (node := self.placeholders.get(found[0].replace("_g", "_v"))) is None:
                return "…"
            return self.gradient_name(node) if "g" in found[0] else self.names[node]

        text = as_text(tree)
        return PLACEHOLDER.sub(name, notation.typeset(text) if typeset else text)

    def definition(self, node: Node, typeset: bool = False) -> str:
        """Such as `z1 = x @ W1 + b1`; for a leaf, its name."""
        name = self.names[node]
        return f"{name} = {self.text(self.formula(node), typeset)}" if node.op else name

    def whole(self) -> str:
        """The graph as one formula, such as `L = (a * b + c)²`; or else the result's name."""
        if len(self.ops) > 10 or any(self.frames.values()):
            return self.names[self.root]
        merged, self.merged = self.merged, set(self.ops)
        is_short = not self.ops or length(self.formula(self.root)) <= 80
        text, self.merged = self.definition(self.root, typeset=True), merged
        return text if is_short else self.names[self.root]

    def rule(self, edge: Edge, typeset: bool = False) -> str:
        """Such as `dW1 = x.T @ dz1`. It has `+=` where paths meet, or for a part: `dx[0]`."""
        left: ast.expr = ast.Name(f"_g{edge.source.number}_")
        right = self.text(self.right_side(edge), typeset)
        is_shared = any(e != edge and e.carries_gradient for e in self.users[edge.source])
        sign = "+=" if is_shared or edge.op is INDEX else "="
        if edge.op is INDEX:
            left = subscript(left, self.constants[edge.node]["index"], written)
            if np.any(edge.apply(np.ones(edge.node.value.shape)) > 1):
                right += "  (repeats add up)"  # NumPy's += drops them
        return f"{self.text(left, typeset)} {sign} {right}"


def given_names(graph: Graph, variables: Mapping[str, Any]) -> dict[Node, str]:
    """The names of tensors and variables, of the result and of targets. None is used twice."""
    given = {node: str(node.name) for node in graph.nodes if node.name not in (None, "")}
    for node, name in variable_names(graph, variables).items():
        outputs = [frame.output for frame in node.marks if frame.output]
        if node not in given or any(node.name in (out, "z" + out[1:]) for out in outputs):
            given[node] = name  # it also replaces the name that a layer gave to its output
    taken = set(given.values())

    def versions(name: str) -> Iterator[str]:
        return chain([name], (f"{name}_{n}" for n in count(2) if f"{name}_{n}" not in taken))

    supplies = {name: versions(name) for name in taken}
    names = {node: next(supplies[given[node]]) for node in graph.nodes if node in given}
    usual = {"L" if graph.root.value.size == 1 else "out": graph.root} if graph.ops else {}
    for leaf, _, position, op in (graph.users[n][0] for n in graph.leaves if graph.ops):
        if not leaf.tracked and leaf not in names and (op, position) in ROLES:
            usual.setdefault(ROLES[op, position], leaf)
    return {usual[name]: name for name in usual.keys() - taken - variables.keys()} | names


def invented_names(nodes: list[Node], given: dict[Node, str]) -> dict[Node, str]:
    """param₁, data₁ and u₁ for parameters, data and computed tensors, and so on."""
    stems = {name.rstrip("0123456789₀₁₂₃₄₅₆₇₈₉") for name in given.values()}

    def supply(*choices: str) -> Iterator[str]:
        primed = (choices[0] + "′" * n for n in count(1))
        stem = next(stem for stem in chain(choices, primed) if stem not in stems)
        return (stem + str(n).translate(SUBSCRIPTS) for n in count(1))

    computed, parameters, data = supply(*"uvs"), supply("param"), supply("data", "array")
    leaves = {n: parameters if n.tracked else data for n in nodes if n.op is None}
    return {node: next(leaves.get(node, computed)) for node in nodes if node not in given}


def variable_names(graph: Graph, variables: Mapping[str, Any]) -> dict[Node, str]:
    """The nodes that a script's variables refer to."""
    # After an optimizer's step a tensor points to a new node, but keeps its Total.
    nodes = {node.total or node: node for node in graph.nodes}
    found: dict[Node, str] = {}
    for name, thing in list(variables.items()):
        if str(name).startswith("_"):  # a notebook keeps its outputs under such names
            continue
        if isinstance(thing, Tensor) and (key := thing.node.total or thing.node) in nodes:
            found.setdefault(nodes[key], str(name))
        if isinstance(thing, np.ndarray):
            for node in graph.arrays.values():  # a loss may have turned a vector into a column
                if any(np.array_equal(node.value, x) for x in (thing, thing[..., None])):
                    found.setdefault(node, str(name))
    return found
