"""`Tensor`: what the user holds. It points to a node, and a write points it to a new one."""

from __future__ import annotations

from collections.abc import Callable
from copy import deepcopy
from typing import Any, Never, Self

import numpy as np

from ..core.node import Node, Total, history, recording
from ..core.op import Op
from ..core.variable import Variable, backward
from . import errors
from .data import Data, Mirror
from .habits import refuse_keywords
from .interface import NumPyInterface
from .ledger import Ledger, Pass
from .stand_in import StandIn
from .tables import allow_products_with_pandas
from .values import Array, frozen, read_only, to_array
from .versions import Version
from .writes import Alias, Slice, current, write

FLAGS, DTYPES = (int, np.bool_, type(None)), (type, np.dtype)
FLOATS = {np.float32, np.float64}


class Tensor(NumPyInterface):
    """An array that records how it was computed, so that it can be differentiated.

    >>> x = Tensor([1.0, 2.0], requires_grad=True, name="x")
    >>> loss = (x * x).sum()
    >>> loss
    Tensor(5., op=sum)
    >>> loss.backward()
    >>> x.grad
    array([2., 4.])
    """

    __slots__ = ("_mirror",)

    def __init__(
        self, data: Any, requires_grad: bool = False, name: str | None = None, dtype: Any = None
    ) -> None:
        if not isinstance(requires_grad, FLAGS) or isinstance(name, DTYPES):
            raise TypeError(
                "The order is Tensor(data, requires_grad, name, dtype). Pass all but the data "
                "by name, as in Tensor(data, dtype=np.float32)."
            )
        if requires_grad:
            allow_products_with_pandas()
        value = to_array(data, dtype)
        if requires_grad and value.dtype.kind != "f":
            value = value.astype(np.float64)
        if type(value) is np.ndarray and not value.ndim:
            value = value[()]  # NumPy's scalars compute far faster than its arrays of no axes
        node = self.node = Node(value, bool(requires_grad))
        node.total, node.name = Ledger(), name
        self.origin = self.memory = None

    def apply(self, op: Op, args: tuple[Any, ...], constants: dict[str, Any]) -> Any:
        """Compute `op`, and record it if an input is tracked. Calling an op ends here."""
        if constants:
            constants = {key: frozen(constant) for key, constant in constants.items()}
        try:
            return Variable.apply(self, op, args, constants)
        except Exception as error:
            errors.explain_failure(error, op.name, args)
            raise

    def _wrap(self, node: Node) -> Any:
        tensor = object.__new__(Tensor)
        tensor.node, tensor.origin, tensor.memory = node, None, None
        return tensor

    def _keep(self, array: Any) -> Array:
        return to_array(array, copy=recording.get() or None)

    # Gradients

    def backward(self, gradient: Any = None, **others: Never) -> None:
        """Compute `.grad` for each tracked tensor that this one was computed from.

        If this tensor is not a single number, pass its own gradient as `gradient`.
        """
        if others:
            refuse_keywords("backward", others)
        root = self.node
        if not root.tracked:
            raise RuntimeError(
                f"backward() has no graph to follow from {errors.describe(root)}. Create its "
                "inputs with requires_grad=True, and compute it outside no_grad() and without "
                "argmax, comparisons or .numpy(), which give plain arrays."
            )
        seed = starting_gradient(root, gradient)
        errors.warn_if_not_finite(root, stacklevel=2)
        this_pass = Pass()
        for node in backward(root, seed):
            if isinstance(node.total, Ledger):
                node.total.last_pass = this_pass

    @property
    def grad(self) -> Array:
        """The gradient, or None. A leaf adds up passes; other tensors hold the last one."""
        if type(self.node.value) is Version:
            return None  # its array has been used again for the gradient of an older version
        g, ledger = super().grad, self.node.total
        if g is None or ledger is None or ledger.passes:
            return g
        # An update has used it. `p.grad[:] = g` makes it a new one, so that must be noticed.
        store = lambda new: setattr(self, "grad", new)
        return g.read_only(store) if isinstance(g, StandIn) else Mirror(g).view(store)

    @grad.setter
    def grad(self, g: Any) -> None:
        node, zeroed = self.node, True
        if g is not None:
            g = to_array(g, self.dtype)
            if g.shape not in (self.shape, ()):
                raise ValueError(
                    f"A gradient of shape {g.shape} does not fit {errors.describe(node)}."
                )
            zeroed = not g.any()
            g = np.broadcast_to(g, self.shape)
        if isinstance(node.total, Ledger):
            node.total.set(g, zeroed)
        else:
            node.grad, node.handed_out = g, None

    def zero_grad(self) -> None:
        """Forget the gradient: `.grad` becomes None."""
        if isinstance(self.node.total, Ledger):
            self.node.total.set(None, True)
        else:
            self.grad = None

    @property
    def requires_grad(self) -> bool:
        """Whether gradients flow to this tensor. Set it to False to freeze a leaf."""
        return self.node.tracked

    @requires_grad.setter
    def requires_grad(self, tracked: bool) -> None:
        old = self.node
        if tracked == old.tracked:
            return
        if old.op is not None:
            raise ValueError("A computed tensor follows its inputs. Use .detach() instead.")
        value = old.value if self.dtype.kind == "f" else old.value.astype(np.float64)
        ledger = old.total if isinstance(old.total, Ledger) else Ledger()
        ledger.frozen = not tracked
        self.node = Node(value, bool(tracked), total=ledger, name=old.name)
        if self.origin is not None:  # a leaf has values of its own
            self.__class__, self.origin, self.memory = Tensor, None, None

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
        """The newest tensor called `name` in this one's graph: `loss.find("z1")`."""
        for node in reversed(history(self.node)):
            if node.name == name or any(frame.output == name for frame in node.marks):
                found = wrap(node)
                found.origin = Alias(FOUND)
                return found
        raise errors.no_such_name(self.node, name)

    # Ways out of the graph

    def item(self, *index: Any) -> Any:
        """The single value, as a Python number."""
        value = self.node.value  # for NumPy's scalars, float() is ten times as quick as item()
        return float(value) if type(value) in FLOATS and not index else value.item(*index)

    def numpy(self) -> Array:
        """The values, as a read-only array."""
        return read_only(self.node.value)

    def detach(self) -> Tensor:
        """The same values in a new tensor, which no gradient passes through."""
        detached = Tensor(self.node.value, name=self.name)
        origin = Alias(self) if self.origin or self.node.total else None
        if origin is not None and any(is_parameter(ref()) for ref in origin.owners):
            detached.origin = origin
        return detached

    @property
    def data(self) -> Array:
        """The values. `t.data -= step` and `t.data[i] = v` change the tensor, unrecorded."""
        known = self.node

        def store(value: Array) -> None:
            nonlocal known
            if self.node is not known or is_outdated(self):
                raise ValueError("The tensor has changed since .data was taken. Take it again.")
            write(self, wrap(Node(value)), recorded=False)
            known = self.node

        if isinstance(known.value, StandIn):
            return known.value.read_only(store)
        mirror = getattr(self, "_mirror", None)
        if mirror is None or mirror.value is not known.value or mirror.array() is not None:
            mirror = self._mirror = Mirror(known.value)
        return mirror.view(store)

    @data.setter
    def data(self, values: Any) -> None:
        mirror = values.mirror if isinstance(values, Data) else None
        if mirror and mirror.value is self.node.value and mirror is getattr(self, "_mirror", 0):
            return  # `p.data -= step` has already stored it
        value = to_array(values.node.value if isinstance(values, Tensor) else values)
        if value.shape not in (self.shape, ()):
            raise ValueError(
                f"Data of shape {value.shape} does not fit {errors.describe(self.node)}. "
                "Reshape it, or make a new tensor."
            )
        write(self, wrap(Node(np.broadcast_to(value, self.shape))), recorded=False)

    # Python's protocols

    def __repr__(self) -> str:
        node = self.node
        if isinstance(node.value, StandIn):
            return f"Tensor({node.value!r})"
        prefix = "Tensor(" if type(self) is View else f"{type(self).__name__}("
        parts = [np.array2string(np.asarray(node.value), separator=", ", prefix=prefix)]
        if self.dtype not in (np.float64, np.int64, np.bool_):
            parts.append(f"dtype={self.dtype}")
        if node.name is not None:
            parts.append(f"name={node.name!r}")
        if node.tracked:
            parts.append(f"op={node.op.name}" if node.op else "requires_grad=True")
        return f"{prefix}{', '.join(parts)})"

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the value, and a leaf's gradient. The graph and its numbers stay behind."""
        node, total = self.node, None
        if isinstance(old := node.total, Ledger):
            total = Ledger(old.grad, passes=old.passes, applied=old.applied, frozen=old.frozen)
        tracked = node.tracked and total is not None
        state = node.value, tracked, node.name, total, getattr(self, "__dict__", None)
        return object.__new__, (Tensor if type(self) is View else type(self),), state

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        value, tracked, name, total, attributes = state
        Tensor.__init__(self, value, tracked, name)
        for key, field in vars(total or Total()).items():
            setattr(self.node.total, key, field)
        for key, attribute in (attributes or {}).items():
            setattr(self, key, attribute)

    def __copy__(self) -> Tensor:
        return self.__deepcopy__({})

    def __deepcopy__(self, memo: dict[int, Any]) -> Tensor:
        if self.node.total is None:
            return wrap(self.node)  # a computed tensor's copy stays in the graph
        twin = type(self).__new__(type(self))
        twin.__setstate__(deepcopy(self.__reduce__()[2], memo))
        return twin


class View(Tensor):
    """A tensor that NumPy would have made as a view. It notices writes to its base."""

    __slots__ = ()

    @property
    def node(self) -> Node:
        node: Node = NODE.__get__(self)
        origin = self.origin
        if origin is not None and origin.seen != origin.memory.writes:
            node = self.node = origin.catch_up(node)
        return node

    @node.setter
    def node(self, node: Node) -> None:
        NODE.__set__(self, node)


NODE = vars(Variable)["node"]  # the slot that `View.node` hides
FOUND = Tensor(0)  # stands for the unknown owner of a node from `find`, so that writes raise
wrap: Callable[[Node], Tensor] = FOUND._wrap  # makes a tensor that points to a node


def as_view(tensor: Tensor, origin: Slice | Alias) -> Tensor:
    """Note that NumPy would have made the new `tensor` a view, so that no write is lost."""
    tensor.__class__, tensor.origin, tensor.memory = View, origin, origin.memory
    return tensor


def is_parameter(tensor: Tensor | None) -> bool:
    """Whether `tensor` is a leaf that is trained, or a frozen `nn.Parameter`."""
    if tensor is None or type(tensor) is View:
        return False
    return tensor.node.total is not None and (tensor.node.tracked or type(tensor) is not Tensor)


def is_outdated(tensor: Tensor) -> bool:
    """Whether this is one element of a tensor that has another value there by now."""
    now = current(tensor)
    return now is not tensor and not np.array_equal(now, tensor, equal_nan=True)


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
