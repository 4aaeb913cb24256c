"""`jacobian` and `hessian`. A row of a Jacobian is one backward pass from one output."""

from contextlib import suppress
from typing import Any

import numpy as np

from ..core.node import Node
from ..core.sweep import backpropagate, is_finite
from ..tensor.stand_in import StandIn
from ..tensor.values import Array
from .batch import Batch
from .gradients import Argnums, pullback_at, pushforward
from .pullback import Function, Pullback
from .trees import refill

BATCH_ELEMENTS = 1 << 20  # how many numbers the gradients of one batched sweep may hold

# What a user's rule raises if it works on plain arrays alone. The slow way then serves.
NEEDS_ARRAYS = (TypeError, ValueError, AttributeError)


def jacobian(f: Function, argnums: Argnums = 0) -> Function:
    """Return the Jacobian of `f`, as a function. Its shape is the output's, then the input's.

    >>> jacobian(lambda x: x**2)(np.array([1.0, 3.0]))
    array([[2., 0.],
           [0., 6.]])
    """

    def jacobian_f(*args: Any, **options: Any) -> Any:
        pullback = pullback_at(f, argnums, args, options)
        rows = [refill(pullback.primals[0], row) for row in blocks(pullback)]
        return refill(pullback.result, rows)

    return jacobian_f


def hessian(f: Function, argnums: Argnums = 0) -> Function:
    """Return the matrix of second derivatives of `f`, as a function.

    >>> hessian(lambda x: x[0] ** 2 * x[1])(np.array([1.0, 3.0]))
    array([[6., 2.],
           [2., 0.]])
    """
    return jacobian(jacobian(f, argnums), argnums)


def blocks(pullback: Pullback) -> list[list[Array]]:
    """The Jacobian of each output against each input, by rows or by columns."""
    tall = (
        size(pullback.outputs) > 4 * size(pullback.inputs) + 64
    )  # columns cost more to set up
    if tall and all(is_finite(out.value) for out in pullback.outputs):
        with suppress(*NEEDS_ARRAYS):
            push = pushforward(pullback)
            columns = [rows_of(push, out) for out in push.outputs]
            return [
                [turned(block, x.value) for block, x in zip(row, pullback.inputs, strict=True)]
                for row in zip(*columns, strict=True)
            ]
    return [rows_of(pullback, out) for out in pullback.outputs]


def size(nodes: Any) -> int:
    """How many numbers `nodes` hold."""
    return int(sum(node.value.size for node in nodes))


def turned(block: Array, x: Array) -> Array:
    """Move the axes of the input `x` from the front of `block` to its end."""
    return np.moveaxis(block, range(x.ndim), range(-x.ndim, 0)).astype(x.dtype)


def rows_of(pullback: Pullback, out: Node) -> list[Array]:
    """The Jacobian of one output against each input."""
    shapes = [out.value.shape + x.value.shape for x in pullback.inputs]
    if not out.value.size:
        return [np.zeros(shape, out.value.dtype) for shape in shapes]
    plain = not pullback.nested and not any(
        isinstance(value, StandIn) for node in pullback.between for value in node.values
    )
    if plain and out.value.size > 1 and out in pullback.between:
        with suppress(*NEEDS_ARRAYS):
            return list(map(np.reshape, in_batches(pullback, out), shapes))
    return list(map(np.reshape, one_at_a_time(pullback, out), shapes))


def one_at_a_time(pullback: Pullback, out: Node) -> list[Array]:
    """Sweep once for each element of `out`."""
    seeds = [np.zeros(node.value.shape, node.value.dtype) for node in pullback.outputs]
    position, rows = pullback.outputs.index(out), []
    for i in range(out.value.size):
        seeds[position] = np.eye(1, out.value.size, i, out.value.dtype).reshape(out.value.shape)
        rows.append(pullback.pull(seeds))
    return [
        np.stack(column) if len(rows) > 1 else column[0] for column in zip(*rows, strict=True)
    ]


def in_batches(pullback: Pullback, out: Node) -> list[Array]:
    """Sweep once for many elements of `out`."""
    n, step = out.value.size, max(1, BATCH_ELEMENTS // size(pullback.between))
    results = [np.zeros((n, *x.value.shape), x.value.dtype) for x in pullback.inputs]
    for start in range(0, n, step):
        seeds = np.eye(min(step, n - start), n, start, out.value.dtype)
        rows = Batch(seeds.reshape(-1, *out.value.shape))
        grads = backpropagate({out: rows}, wanted=pullback.between)
        for result, x in zip(results, pullback.inputs, strict=True):
            g = grads.get(x, 0)
            result[start : start + step] = g.rows if isinstance(g, Batch) else g
    return results
