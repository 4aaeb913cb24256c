"""`Variable`: what the user holds. It points to a node, and records each op applied to it."""

from typing import Any, Self

import numpy as np

from . import ops
from .node import Node, Total, recording
from .op import Array, Op, Operand
from .sweep import backpropagate

OLD_GRAPH = (
    "This graph was computed before training changed {}, so its gradient is out of date. "
    "Compute the loss again after each update, inside the loop. To add up losses for a log, "
    "write total += loss.item(). To carry a state to the next batch, write h = h.detach()."
)


def operators(op: Op) -> tuple[Any, Any]:
    """The methods behind `v + x` and `x + v`, or those of another operator."""
    return lambda v, x: v.apply(op, (v, x), {}), lambda v, x: v.apply(op, (x, v), {})


def method(op: Op) -> Any:
    return lambda v: v.apply(op, (v,), {})


class Variable(Operand):
    """An array of floats that remembers how it was computed.

    >>> x = Variable([1.0, 2.0], requires_grad=True)
    >>> (x * x).sum().backward()
    >>> x.grad
    array([2., 4.])
    """

    __slots__ = ("node",)
    __array_ufunc__: Any = None  # tells NumPy to leave `array * variable` to us

    def __init__(self, data: Any, requires_grad: bool = False) -> None:
        self.node = Node(np.array(data) * 1.0, requires_grad, total=Total())

    def apply(self, op: Op, args: tuple[Any, ...], constants: dict[str, Any]) -> Self:
        """The forward pass: compute `op`, and record it if an input is tracked."""
        inputs: list[Node | None] = []
        values, tracked, work = [], False, None
        for arg in args:
            if isinstance(arg, Variable):
                source = arg.node
                inputs.append(source)
                values.append(source.value)
                tracked = tracked or source.tracked
            else:  # a Python number stays one, so that it does not promote float32
                inputs.append(None)
                values.append(arg if arg.__class__ in ops.NUMBERS else self._keep(arg))
        if op.with_work is not None:
            out, work = op.with_work(*values, **constants)
        else:
            out = op.forward(*values, **constants) if constants else op.forward(*values)
        if tracked and recording.get():
            node = Node(out, True, op, tuple(inputs), tuple(values), constants, work)
        else:
            node = Node(out)
        return self._wrap(node)

    def backward(self) -> None:
        """The backward pass: compute `.grad` for each variable in this number's graph."""
        if not self.node.tracked or self.node.value.size != 1:
            raise ValueError("backward() needs one number, computed with requires_grad=True.")
        backward(self.node, np.ones_like(self.node.value))

    @property
    def grad(self) -> Array:
        """The gradient from the last backward pass, or None. A leaf sums the passes."""
        keeper = self.node.total or self.node
        # The sweep shares arrays between nodes. One is copied only when somebody asks for it.
        if keeper.grad is not None and keeper.grad is not keeper.handed_out:
            keeper.grad = keeper.handed_out = np.copy(keeper.grad)
        return keeper.grad

    @grad.setter
    def grad(self, g: Array) -> None:
        keeper = self.node.total or self.node
        keeper.grad = None if g is None else np.broadcast_to(g, self.node.value.shape)
        if isinstance(keeper, Total):
            keeper.passes = int(g is not None)

    @property
    def data(self) -> Array:
        """The values. Update a leaf with `w.data -= 0.1 * w.grad`."""
        copy = np.array(self.node.value)
        if self.node.total is not None:  # the leaf takes the copy, so a write to it counts
            self.node = Node(copy, self.node.tracked, total=self.node.total)
        return copy

    @data.setter
    def data(self, values: Array) -> None:
        self.node = successor(self.node, np.full_like(self.node.value, values))

    def sum(self, axis: Any = None, keepdims: bool = False) -> Self:
        """The sum along `axis`, or of all elements."""
        return self.apply(ops.SUM, (self,), {"axis": axis, "keepdims": keepdims})

    __add__, __radd__ = operators(ops.ADD)
    __sub__, __rsub__ = operators(ops.SUBTRACT)
    __mul__, __rmul__ = operators(ops.MULTIPLY)
    __truediv__, __rtruediv__ = operators(ops.DIVIDE)
    __pow__, __rpow__ = operators(ops.POWER)
    __matmul__, __rmatmul__ = operators(ops.MATMUL)
    __neg__, exp, log = method(ops.NEGATIVE), method(ops.EXP), method(ops.LOG)
    tanh, relu = method(ops.TANH), method(ops.RELU)

    def _wrap(self, node: Node) -> Self:
        result = object.__new__(type(self))
        result.node = node
        return result

    def _keep(self, array: Any) -> Array:
        return np.array(array)  # a copy, which later writes to the array cannot reach


def backward(root: Node, seed: Array) -> dict[Node, Array]:
    """Store the gradients behind `root`, and return them."""
    grads = backpropagate({root: seed})
    for node in grads:
        if node.total is not None and node.number < node.total.moved:
            raise RuntimeError(OLD_GRAPH.format(repr(node.name) if node.name else "a leaf"))
    for node, g in grads.items():
        node.grad = g
        if node.total is not None:
            node.total.add(g)
    return grads


def successor(old: Node, value: Array) -> Node:
    """The node for a leaf's new value. Graphs that were built from `old` keep that."""
    new, total = Node(value, old.tracked), old.total
    new.total, new.name = total, old.name
    if total is not None and (total.passes or old.grad is not None):
        total.passes, total.moved = 0, new.number  # that gradient belonged to the old value
    return new
