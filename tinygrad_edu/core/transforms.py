"""Derivatives of functions, as in JAX. All are built on one pullback, and they nest."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .errors import describe
from .node import Node, history, next_number, recording, set_recording
from .op import COPY
from .sweep import sweep
from .tensor import Tensor, wrap
from .trees import leaves, leaves_like, map_leaves, refill
from .values import Array, to_array

Function = Callable[..., Any]
Argnums = int | Sequence[int]


class Pullback:
    """One recorded call of `f`. Calling it carries gradients from the outputs to the inputs."""

    def __init__(self, f: Function, primals: tuple[Any, ...], has_aux: bool = False) -> None:
        start = next_number()
        self.primals = map_leaves(variable, primals)
        self.inputs = [tensor.node for tensor in leaves(self.primals)]
        with set_recording(True):
            result = f(*map_leaves(lambda x: wrap(x.node), self.primals))
        self.aux: Any = None
        if has_aux:
            result, self.aux = result
        self.result = map_leaves(as_tensor, result)
        self.outputs = [tensor.node for tensor in leaves(self.result)]
        if not self.outputs:
            raise TypeError(f"The function returned {result!r}. Is a return statement missing?")

        # Gradients need only flow through the nodes that depend on our inputs.
        graph = history(*self.outputs, *self.inputs, since=start)
        self.between = set(self.inputs)
        for node in graph:
            if not self.between.isdisjoint(node.inputs):
                self.between.add(node)
        # If a tracked tensor came from outside, its owner may differentiate our results.
        self.start = start
        self.nested = recording.get() and reaches_outside(graph, start)

    def value(self) -> Any:
        """What `f` returned."""
        return map_leaves(lambda out: export(out, self.nested), self.result)

    def extras(self) -> Any:
        """The auxiliary data that `f` returned, as arrays where no gradient is at stake."""

        def release(thing: Any) -> Any:
            if not isinstance(thing, Tensor):
                return thing
            graph = history(thing.node, since=self.start)
            return export(thing, recording.get() and reaches_outside(graph, self.start))

        return map_leaves(release, self.aux)

    def __call__(self, cotangent: Any) -> tuple[Any, ...]:
        grads: tuple[Any, ...] = refill(
            self.primals, self.pull(leaves_like(self.result, cotangent))
        )
        return grads

    def pull(self, cotangents: Sequence[Any]) -> list[Array]:
        """Given a gradient for each output, return the gradient of each input."""
        record = recording.get() and (self.nested or any(map(is_tracked, cotangents)))
        seeds: dict[Node, Array] = {}
        for node, cotangent in zip(self.outputs, cotangents, strict=True):
            seed = as_seed(cotangent, node, record)
            if node in self.between:
                seeds[node] = seeds[node] + seed if node in seeds else seed
        grads = sweep(seeds, self.between, self.lift if record else None)
        return [
            export(grads[node] if node in grads else np.zeros_like(node.value), record)
            for node in self.inputs
        ]

    def lift(self, node: Node) -> list[Array]:
        """A node's output and inputs as tensors, for a rule to compute with."""
        sources = zip((node, *node.inputs), (node.value, *node.values), strict=True)
        return [
            value if source is None else wrap(source if self.nested else Node(value))
            for source, value in sources
        ]


def is_tracked(x: Any) -> bool:
    """Whether `x` is a tensor that gradients flow to."""
    return isinstance(x, Tensor) and x.node.tracked


def reaches_outside(graph: list[Node], start: int) -> bool:
    """Whether `graph` holds a tracked node from before the call that began at `start`."""
    return any(node.tracked and node.number < start for node in graph)


def as_tensor(x: Any) -> Tensor:
    """`x` itself if it is a tensor, or else a constant tensor."""
    return x if isinstance(x, Tensor) else Tensor(x)


def variable(x: Any) -> Tensor:
    """A fresh node for an argument, so that each level of nesting has variables of its own."""
    if is_tracked(x) and recording.get():
        fresh: Tensor = COPY(x)
        return fresh
    value = to_array(x)
    return wrap(Node(value if value.dtype.kind == "f" else value.astype(np.float64), True))


def as_seed(cotangent: Any, node: Node, record: bool) -> Array:
    """Check a gradient that the user gave for `node`, and cast it."""
    dtype = node.value.dtype
    seed = as_tensor(cotangent).astype(dtype) if record else to_array(cotangent, dtype)
    if seed.shape != node.value.shape:
        raise ValueError(f"A vector of shape {seed.shape} does not fit {describe(node)}.")
    return seed


def export(x: Array, as_graph: bool) -> Array:
    """Hand a result to the user: as a tensor of its own, or as an array of its own."""
    if as_graph:
        return wrap(x.node) if isinstance(x, Tensor) else Tensor(x)
    return np.copy(x.node.value if isinstance(x, Tensor) else x)


def pullback_at(
    f: Function, argnums: Argnums, args: Any, options: Any, has_aux: bool = False
) -> Pullback:
    """Record `f(*args, **options)` as a function of the arguments that `argnums` picks."""
    picked = [argnums] if isinstance(argnums, int) else list(argnums)
    if not all(-len(args) <= i < len(args) for i in picked):
        raise TypeError(
            f"argnums={argnums}, but the call has {len(args)} positional arguments."
        )
    picked = [i % len(args) for i in picked]
    if len(set(picked)) < len(picked):
        raise ValueError(f"argnums={argnums} names an argument twice.")

    def of_picked(chosen: Any) -> Any:
        new = dict(zip(picked, [chosen] if isinstance(argnums, int) else chosen, strict=True))
        return f(*(new.get(i, arg) for i, arg in enumerate(args)), **options)

    chosen = tuple(args[i] for i in picked)
    return Pullback(of_picked, chosen if isinstance(argnums, int) else (chosen,), has_aux)


def vjp(f: Function, *primals: Any) -> tuple[Any, Function]:
    """Return `f(*primals)`, and a function that takes a vector u to uᵀJ for each argument.

    >>> out, pull = vjp(lambda x: x**2, np.array([1.0, 3.0]))
    >>> pull(np.array([1.0, 10.0]))
    (array([ 2., 60.]),)
    """
    pullback = Pullback(f, primals)
    return pullback.value(), pullback


def jvp(f: Function, primals: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
    """Return `f(*primals)`, and Jv: its derivative in the direction of `tangents`.

    >>> jvp(lambda x: x**2, (3.0,), (10.0,))
    (array(9.), array(60.))
    """
    if not isinstance(primals, tuple | list) or not isinstance(tangents, tuple | list):
        raise TypeError("jvp takes tuples, with one entry per argument: jvp(f, (x,), (v,)).")
    pullback = Pullback(f, tuple(primals))
    return pullback.value(), pushforward(pullback)(tuple(tangents))[0]


def pushforward(pullback: Pullback) -> Pullback:
    """Forward mode from reverse mode: u -> uᵀJ is linear, so its own pullback is v -> Jv."""
    anywhere = map_leaves(lambda out: np.ones(out.shape, out.dtype), pullback.result)
    return Pullback(pullback, (anywhere,))


def value_and_grad(f: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """Return a function that gives both the value of the scalar function `f` and its gradient.

    With `has_aux`, `f` returns `(value, anything)`, and that pair takes the value's place.

    >>> value_and_grad(lambda x: (x**2).sum())(np.array([1.0, 2.0]))
    (array(5.), array([2., 4.]))
    """

    def value_and_grad_f(*args: Any, **options: Any) -> tuple[Any, Any]:
        pullback = pullback_at(f, argnums, args, options, has_aux)
        out = pullback.result
        if not isinstance(out, Tensor) or out.size != 1:
            got = describe(out.node) if isinstance(out, Tensor) else f"a {type(out).__name__}"
            raise TypeError(
                f"grad needs a function that returns one number, but it returned {got}. "
                "Reduce it with .sum(), or use te.jacobian."
            )
        (gradient,) = pullback(np.ones(out.shape, out.dtype))
        value = pullback.value()
        return ((value, pullback.extras()) if has_aux else value), gradient

    return value_and_grad_f


def grad(f: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """Return the gradient of the scalar function `f`, as a function.

    `argnums` picks the argument, or a tuple of them. Each may be an array, or lists, tuples
    and dicts of arrays. With `has_aux`, `f` returns `(value, anything)`, and the new function
    returns `(gradient, anything)`.

    >>> grad(grad(lambda x: x**3))(2.0)
    array(12.)
    """
    both = value_and_grad(f, argnums, has_aux)

    def grad_f(*args: Any, **options: Any) -> Any:
        value, gradient = both(*args, **options)
        return (gradient, value[1]) if has_aux else gradient

    return grad_f


def jacobian(f: Function, argnums: Argnums = 0) -> Function:
    """Return the Jacobian of `f`, as a function. Its shape is the output's, then the input's.

    >>> jacobian(lambda x: x**2)(np.array([1.0, 3.0]))
    array([[2., 0.],
           [0., 6.]])
    """

    def jacobian_f(*args: Any, **options: Any) -> Any:
        pullback = pullback_at(f, argnums, args, options)
        blocks = [jacobian_blocks(pullback, out) for out in range(len(pullback.outputs))]
        return refill(pullback.result, [refill(pullback.primals[0], row) for row in blocks])

    return jacobian_f


def jacobian_blocks(pullback: Pullback, out: int) -> list[Array]:
    """The Jacobian of one output against each input. A row takes one backward pass."""
    seeds = [np.zeros(node.value.shape, node.value.dtype) for node in pullback.outputs]
    shape = seeds[out].shape
    rows = []
    for element in np.ndindex(shape):
        seeds[out][element] = 1
        rows.append(pullback.pull(seeds))
        seeds[out][element] = 0
    return [
        np.reshape(np.stack([row[i] for row in rows]) if rows else [], shape + x.value.shape)
        for i, x in enumerate(pullback.inputs)
    ]


def hessian(f: Function, argnums: Argnums = 0) -> Function:
    """Return the matrix of second derivatives of `f`, as a function.

    >>> hessian(lambda x: x[0] ** 2 * x[1])(np.array([1.0, 3.0]))
    array([[6., 2.],
           [2., 0.]])
    """
    return jacobian(jacobian(f, argnums), argnums)
