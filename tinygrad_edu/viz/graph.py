"""A recorded graph as people read it: every tensor has a name, and sits in its modules."""

import ast
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, count
from typing import Any, NamedTuple

import numpy as np

from ..core.node import Node, history
from ..tensor.stand_in import StandIn
from ..tensor.tensor import Tensor
from . import formulas

LONGEST_EXPRESSION = 80  # characters

# The textbook's letters for the plain arrays that ops take, by op and position.
LOSSES = ("squared_error", "mse", "cross_entropy", "binary_cross_entropy")
ROLES = {(loss, 1): "t" for loss in LOSSES} | {
    ("hinge", 1): "d",
    ("linear", 0): "x",
    ("matmul", 0): "x",
    ("where", 0): "mask",
}


@dataclass(eq=False)
class Scope:
    """One call of a module."""

    label: str
    start: int
    is_layer: bool

    @property
    def name(self) -> str:
        """The label without the activation, such as "Layer 1"."""
        return self.label.partition(" · ")[0]


class Edge(NamedTuple):
    """The link from `source` to `node`, which takes it as input number `position`."""

    source: Node
    node: Node
    position: int

    @property
    def carries_gradient(self) -> bool:
        """Whether the backward sweep goes along it."""
        op = self.node.op
        return self.source.tracked and op is not None and op.rules[self.position] is not None


def root_of(tensor: Any, function: str) -> Node:
    """The node behind what the user passed to `function`."""
    if not isinstance(tensor, Tensor):
        raise TypeError(
            f"{function} takes a Tensor, such as the loss, not {type(tensor).__name__}. "
            "For a model, pass what it computes: nn.mse(model(x), y), without .item()."
        )
    if isinstance(tensor.node.value, StandIn):
        raise TypeError(f"{function} needs real values, so call it outside jit.")
    return tensor.node


class Graph:
    """All that `root` was computed from. Plain arrays get a node too, to have a name."""

    def __init__(self, root: Node, variables: Mapping[str, Any] | None = None) -> None:
        if variables is not None and not isinstance(variables, Mapping):
            raise TypeError("names must map names to tensors, as locals() does.")
        self.root = root
        self.nodes: list[Node] = []  # each comes after its inputs
        self.inputs: dict[Node, list[Edge]] = {}
        self.users: dict[Node, list[Edge]] = {}
        self.arrays: dict[Any, Node] = {}
        for node in history(root):
            self.add(node)
        self.ops = [node for node in self.nodes if node.op is not None]
        self.leaves = [node for node in self.nodes if node.op is None]
        self.scopes = self.find_scopes()
        self.names = self.find_names(variables or {})
        # "dx" is the gradient of x, unless another tensor is called that.
        taken = set(self.names.values())
        prefixes = chain(("d", "δ"), ("∇" * n for n in count(1)))
        self.prefix = next(p for p in prefixes if not any(p + n in taken for n in taken))

    def add(self, node: Node) -> None:
        """Enter `node`, whose inputs have been entered."""
        edges = []
        for position, source in enumerate(node.inputs):
            if source is None and not formulas.is_number(node, position):
                source = self.array_node(node.values[position])
            if source is not None:
                edges.append(Edge(source, node, position))
                self.users[source].append(edges[-1])
        self.nodes.append(node)
        self.inputs[node], self.users[node] = edges, []

    def array_node(self, value: Any) -> Node:
        """The node for a plain array. Each op holds its own copy, so equal ones are one."""
        key = (value.shape, value.dtype, hash(value.tobytes()))
        if key not in self.arrays:
            self.arrays[key] = Node(value)
            self.add(self.arrays[key])
        return self.arrays[key]

    def height(self) -> int:
        """The number of ops on the longest path."""
        heights = dict.fromkeys(self.leaves, 0)
        for node in self.ops:
            heights[node] = 1 + max(heights[edge.source] for edge in self.inputs[node])
        return heights[self.root]

    def find_scopes(self) -> dict[Node, tuple[Scope, ...]]:
        """The modules around each node, outermost first. A leaf goes with those who use it."""
        scopes: dict[Node, tuple[Scope, ...]] = {}
        around: tuple[Scope, ...] = ()
        for node in reversed(self.ops):
            while around and node.number < around[-1].start:
                around = around[:-1]
            for frame in reversed(node.marks):
                around += (Scope(frame.label, frame.start, frame.output is not None),)
            scopes[node] = around
        for leaf in self.leaves:
            levels = zip(*(scopes[edge.node] for edge in self.users[leaf]), strict=False)
            scopes[leaf] = tuple(level[0] for level in levels if len(set(level)) == 1)
        return scopes

    # Names

    def find_names(self, variables: Mapping[str, Any]) -> dict[Node, str]:
        """A name for each node, and no name twice."""
        given = {node: str(node.name) for node in self.nodes if node.name not in (None, "")}
        for node, name in self.named_by(variables).items():
            if node not in given or named_by_layer(node):
                given[node] = name
        names: dict[Node, str] = {}
        taken, seen = set(given.values()), Counter[str]()
        numbers = {name: count(2) for name in taken}
        for node in self.nodes:
            if node in given:
                name = given[node]
                seen[name] += 1
                repeats = (f"{name}_{n}" for n in numbers[name])
                names[node] = name if seen[name] == 1 else first_free(repeats, taken)
        if self.root not in names:
            letters = "LEJ" if self.root.value.size == 1 and self.root.op else "yf"
            names[self.root] = first_free(chain(letters, numbered("out")), taken)
        for array in self.leaves:
            for _, user, position in self.users[array][:1]:
                role = ROLES.get((user.op.name if user.op else "", position))
                if role and role not in taken and array not in names and not array.tracked:
                    names[array] = first_free(iter([role]), taken)
        for nodes, letters, stem in ((self.leaves, "abcehk", "c"), (self.ops, "uvpqrs", "u")):
            nameless = [node for node in nodes if node not in names]
            free = [letter for letter in letters if letter not in taken]
            supply = iter(free) if len(nameless) <= len(free) else numbered(stem)
            names.update({node: first_free(supply, taken) for node in nameless})
        return names

    def named_by(self, variables: Mapping[str, Any]) -> dict[Node, str]:
        """The nodes that a script's variables refer to."""
        # After an optimizer's step a tensor points to a new node, but keeps its Total.
        by_total = {leaf.total: leaf for leaf in self.leaves if leaf.total is not None}
        found: dict[Node, str] = {}
        for name, thing in list(variables.items()):
            if str(name).startswith("_"):  # a notebook's names for recent results
                continue
            matches: list[Node | None] = []
            if isinstance(thing, Tensor):
                node = thing.node
                matches = [node if node in self.users else by_total.get(node.total)]  # type: ignore[arg-type]
            elif isinstance(thing, np.ndarray):
                matches = [node for node in self.arrays.values() if holds(node, thing)]
            for match in matches:
                if match is not None:
                    found.setdefault(match, str(name))
        return found

    # Text

    def gradient_name(self, node: Node) -> str:
        """Such as dW1."""
        return self.prefix + self.names[node]

    def notation(self, grads: dict[Node, Any]) -> str:
        """Such as "dW1 means ∂L/∂W1"."""
        leaf = next((leaf for leaf in self.leaves if leaf.tracked), self.root)
        # The pass may have begun further on, or with a gradient of the user's choosing.
        began_here = self.root.value.size == 1 and np.all(grads.get(self.root, 1) == 1)
        result = self.names[self.root] if began_here else "loss"
        return f"{self.gradient_name(leaf)} means ∂{result}/∂{self.names[leaf]}"

    def expression(self) -> str | None:
        """The whole graph as one formula, such as `L = (a * b + c)²`, if that is short."""
        if not 0 < len(self.ops) <= 12 or any(self.scopes.values()):
            return None
        texts = {leaf: f"_{i}" for i, leaf in enumerate(self.leaves)}
        for node in self.ops:
            inputs = [""] * len(node.inputs)
            for source, _, position in self.inputs[node]:
                inputs[position] = f"({texts[source]})"
            try:  # Python's own printer drops the brackets that are not needed
                texts[node] = ast.unparse(ast.parse(formulas.formula(node).format(*inputs)))
            except (SyntaxError, ValueError):
                return None
            if len(texts[node]) > LONGEST_EXPRESSION:
                return None
        names = {texts[leaf]: self.names[leaf] for leaf in self.leaves}
        whole = formulas.typeset(texts[self.root])
        right = re.sub(r"\b_[0-9]+", lambda found: names.get(found[0], found[0]), whole)
        return f"{self.names[self.root]} = {right}"

    def fill(self, template: str, node: Node, typeset: bool) -> str:
        """Put the names around `node` into a template."""
        inputs = [""] * len(node.inputs)
        for source, _, position in self.inputs[node]:
            inputs[position] = self.names[source]
        template = formulas.typeset(template) if typeset else template
        return template.format(*inputs, out=self.names[node], g=self.gradient_name(node))

    def definition(self, node: Node, typeset: bool = False) -> str:
        """Such as `z1 = x @ W1 + b1`; for a leaf, its name."""
        if node.op is None:
            return self.names[node]
        return f"{self.names[node]} = {self.fill(formulas.formula(node), node, typeset)}"

    def rule(self, edge: Edge, longest: int, typeset: bool = False) -> str:
        """Such as `dW1 = x.T @ dz1`, or with `+=` where several paths meet."""
        source, node, position = edge
        assert node.op is not None
        template = formulas.rule(node, position, longest)
        if template is None:
            right = f"rule of {node.op.name}, applied to {self.gradient_name(node)}"
        else:
            right = self.fill(template, node, typeset)
        others = (user for user in self.users[source] if user != edge)
        shared = any(user.carries_gradient for user in others)
        return f"{self.gradient_name(source)} {'+=' if shared else '='} {right}"


def named_by_layer(node: Node) -> bool:
    """Whether `node` is a layer's output, and still has the name that the layer gave it."""
    outputs = [frame.output for frame in node.marks if frame.output]
    return any(node.name in (output, "z" + output[1:]) for output in outputs)


def holds(node: Node, array: Any) -> bool:
    """Whether `node` is a copy of `array`. A loss may have turned a vector into a column."""
    shapes = (array.shape, (*array.shape, 1))
    return node.value.shape in shapes and np.array_equal(node.value.ravel(), array.ravel())


def numbered(stem: str) -> Iterator[str]:
    """u1, u2, u3, ..."""
    return (f"{stem}{n}" for n in count(1))


def first_free(names: Iterator[str], taken: set[str]) -> str:
    """Take the first of `names` that nobody has."""
    name = next(name for name in names if name not in taken)
    taken.add(name)
    return name
