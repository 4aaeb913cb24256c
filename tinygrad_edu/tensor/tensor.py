"""`Tensor`: what the user holds. It points to a node, and a write points it to a new one."""

from __future__ import annotations

import operator
import warnings
from collections.abc import Callable
from copy import deepcopy
from typing import Any, Self

import numpy as np

from ..core.node import Node, Total, history, recording
from ..core.sweep import sweep
from . import errors
from .data import Data, Mirror
from .dispatch import TABLE, NumPyInterface
from .values import Array, StandIn, read_only, to_array
from .views import Alias, Slice


class Tensor(NumPyInterface):
    """An array that remembers how it was computed, so that gradients can flow back.

    >>> x = Tensor([1.0, 2.0], requires_grad=True, name="x")
    >>> loss = (x * x).sum()
    >>> loss
    Tensor(5., op=sum)
    >>> loss.backward()
    >>> x.grad
    array([2., 4.])
    """

    __slots__ = ("__weakref__", "mirror", "origin")

    def __init__(
        self, data: Any, requires_grad: bool = False, name: str | None = None, dtype: Any = None
    ) -> None:
        value = to_array(data, dtype)
        if requires_grad and value.dtype.kind != "f":
            value = value.astype(np.float64)
        if type(value) is np.ndarray and not value.ndim:
            value = value[()]  # NumPy's scalars compute far faster than its arrays of no axes
        self.node = Node(value, bool(requires_grad))
        self.node.total = Total()
        self.node.name = name
        self.origin: Slice | Alias | None = None  # set where NumPy would have made a view

    # Gradients

    def backward(self, gradient: Any = None) -> None:
        """Give each tensor that this one was computed from its `.grad`.

        `gradient` weighs the elements of a tensor that is not a single number.
        """
        root = self.node
        if not root.tracked:
            raise RuntimeError(
                f"backward() has no graph to follow from {errors.describe(root)}. Create its "
                "inputs with requires_grad=True, and compute it outside no_grad() and without "
                "argmax, comparisons or .numpy(), which give plain arrays."
            )
        seed = starting_gradient(root, gradient)
        if not errors.is_finite(root.value):
            story = errors.non_finite_story(root)
            warnings.warn(f"backward() from a non-finite value. {story}", RuntimeWarning, 2)
        for node, g in sweep({root: seed}).items():
            node.grad = g
            if node.total is not None:
                node.total.add(g)

    @property
    def grad(self) -> Array:
        """The gradient, or None. A leaf adds up passes; other tensors hold the last one."""
        keeper = self.node.total or self.node
        # The sweep shares arrays freely. One is copied only when somebody asks for it.
        if keeper.grad is not None and keeper.grad is not keeper.handed_out:
            keeper.grad = keeper.handed_out = np.copy(keeper.grad)
        return keeper.grad

    @grad.setter
    def grad(self, g: Any) -> None:
        keeper = self.node.total or self.node
        if g is not None:
            g = to_array(g, self.dtype)
            if g.shape not in (self.shape, ()):
                raise ValueError(
                    f"A gradient of shape {g.shape} does not fit {errors.describe(self.node)}."
                )
            g = np.broadcast_to(g, self.shape)
        keeper.grad, keeper.handed_out = g, None
        if isinstance(keeper, Total):
            keeper.passes, keeper.applied = int(g is not None), False

    def zero_grad(self) -> None:
        """Forget the gradient: `.grad` becomes None."""
        self.grad = None

    @property
    def requires_grad(self) -> bool:
        """Whether gradients flow to this tensor. Set it to freeze or thaw a leaf."""
        return self.node.tracked

    @requires_grad.setter
    def requires_grad(self, tracked: bool) -> None:
        old = self.node
        if tracked == old.tracked:
            return
        if old.op is not None:
            raise ValueError("A computed tensor follows its inputs. Use .detach() instead.")
        value = old.value if self.dtype.kind == "f" else old.value.astype(np.float64)
        self.node, self.origin = Node(value, bool(tracked)), None
        self.node.total, self.node.name = old.total or Total(), old.name

    # Names

    @property
    def name(self) -> str | None:
        """What pictures and errors call this tensor."""
        return self.node.name

    @name.setter
    def name(self, name: str | None) -> None:
        self.node.name = name

    def named(self, name: str) -> Self:
        """Give the tensor a name, and return it."""
        self.node.name = name
        return self

    def find(self, name: str) -> Tensor:
        """The newest tensor called `name` in this one's graph: `loss.find("z1").grad` is δ."""
        for node in reversed(history(self.node)):
            if node.name == name or any(frame.output == name for frame in node.frames):
                found = wrap(node)
                found.origin = Alias(None)
                return found
        raise errors.no_such_name(self.node, name)

    # Ways out of the graph

    def item(self, *index: Any) -> Any:
        """The single value, as a Python number."""
        return self.node.value.item(*index)

    def numpy(self) -> Array:
        """The values, as a read-only array."""
        return read_only(self.node.value)

    def detach(self) -> Tensor:
        """The same values in a new tensor, which no gradient passes through."""
        return Tensor(self.node.value, name=self.name)

    @property
    def data(self) -> Array:
        """The values. `t.data -= step` and `t.data[i] = v` change the tensor, unrecorded."""
        known = self.node

        def store(value: Array) -> None:
            nonlocal known
            if self.node is not known or self.is_outdated():
                raise ValueError("The tensor has changed since .data was taken. Take it again.")
            self.write(wrap(Node(value)), recorded=False)
            known = self.node

        if isinstance(known.value, StandIn):
            return known.value.read_only(store)
        mirror = getattr(self, "mirror", None)
        if mirror is None or mirror.value is not known.value or mirror.link() is not None:
            mirror = self.mirror = Mirror(known.value)
        return mirror.view(store)

    @data.setter
    def data(self, values: Any) -> None:
        if isinstance(values, Data) and values.is_all_of(self.node.value):
            return  # `p.data -= step` has already stored it
        value = to_array(values.node.value if isinstance(values, Tensor) else values)
        if value.shape not in (self.shape, ()):
            raise ValueError(
                f"Data of shape {value.shape} does not fit {errors.describe(self.node)}. "
                "Reshape it, or make a new tensor."
            )
        self.write(wrap(Node(np.broadcast_to(value, self.shape))), recorded=False)

    # Writes

    def __setitem__(self, index: Any, value: Any) -> None:
        origin = getattr(value, "origin", None)
        if isinstance(origin, Slice) and origin.is_current(self, index):
            return  # `t[i] += x` has already stored it
        self.write(TABLE[operator.setitem](self.current(), index, value))

    def update(self, change: Callable[[Tensor], Tensor]) -> Tensor:
        """Carry out `+=` and its like."""
        if self.node.total is None and not self.shape:
            return change(self)  # NumPy's scalars do not change in place either
        self.write(change(self.current()))
        return self

    def current(self) -> Tensor:
        """What a write starts from: for a slice, the values that its parent holds by now."""
        return self.origin.current() if isinstance(self.origin, Slice) else self

    def is_outdated(self) -> bool:
        """Whether this is a slice whose parent has other values there by now."""
        now = self.current()
        return now is not self and not np.array_equal(now, self, equal_nan=True)

    def write(self, new: Tensor, recorded: bool = True) -> None:
        """Take over the value of `new`, and its graph if it has one."""
        errors.check_write(self.node, new.node, recorded and recording.get())
        if new.dtype != self.dtype:
            new = new.astype(self.dtype)
        if self.origin is not None:
            self.origin.write(new, recorded)
        if new.node.tracked:
            new.node.name = new.node.name or self.name
            self.node = new.node
        else:
            self.assign(new.node.value)

    def assign(self, value: Array) -> None:
        """Give a leaf a new value, unchecked. Graphs built from the old one keep that."""
        old = self.node
        self.node = new = Node(value, old.tracked)
        new.name, new.total = old.name, old.total
        if new.total is not None:
            new.total.passes = 0  # the gradient belonged to the old value

    # Python's protocols

    def __repr__(self) -> str:
        node = self.node
        if isinstance(node.value, StandIn):
            return f"Tensor({node.value!r})"
        prefix = f"{type(self).__name__}("
        parts = [np.array2string(np.asarray(node.value), separator=", ", prefix=prefix)]
        if self.dtype not in (np.float64, np.int64, np.bool_):
            parts.append(f"dtype={self.dtype}")
        if node.name is not None:
            parts.append(f"name={node.name!r}")
        if node.tracked:
            parts.append(f"op={node.op.name}" if node.op else "requires_grad=True")
        return f"{prefix}{', '.join(parts)})"

    def __getstate__(self) -> tuple[Any, ...]:
        """Pickle the value, and a leaf's gradient; a graph stays behind."""
        node = self.node
        tracked = node.tracked and node.total is not None
        return node.value, tracked, node.name, node.total, getattr(self, "__dict__", None)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        value, tracked, name, total, attributes = state
        Tensor.__init__(self, value, tracked, name)
        self.node.total = total or self.node.total
        for key, attribute in (attributes or {}).items():
            setattr(self, key, attribute)

    def __copy__(self) -> Tensor:
        return self.__deepcopy__({})

    def __deepcopy__(self, memo: dict[int, Any]) -> Tensor:
        if self.node.total is None:
            return wrap(self.node)  # a computed tensor's copy stays in the graph
        twin = type(self).__new__(type(self))
        twin.__setstate__(deepcopy(self.__getstate__(), memo))
        return twin


def wrap(node: Node) -> Tensor:
    """A tensor that points to `node`."""
    tensor = object.__new__(Tensor)
    tensor.node, tensor.origin = node, None
    return tensor


def starting_gradient(root: Node, gradient: Any) -> Array:
    """The gradient that a backward pass begins with: d root / d root = 1, unless given."""
    value = root.value
    if gradient is None:
        if value.size != 1:
            raise ValueError(
                f"backward() needs a single number, not {errors.describe(root)}. Reduce it "
                "with .sum() or .mean(), or pass a gradient of that shape."
            )
        return np.ones(value.shape, value.dtype) if value.shape else value.dtype.type(1)
    seed = to_array(
        gradient.detach() if isinstance(gradient, Tensor) else gradient, value.dtype
    )
    if seed.shape != value.shape:
        raise ValueError(
            f"A gradient of shape {seed.shape} does not fit {errors.describe(root)}."
        )
    return seed
