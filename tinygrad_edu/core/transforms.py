"""Derivatives of functions, as in JAX. All are built on one pullback, and they nest."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from .errors import describe
from .pullback import Function, Pullback
from .tensor import Tensor
from .trees import map_leaves, refill
from .values import Array

Argnums = int | Sequence[int]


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
        rows = [refill(pullback.primals[0], row) for row in jacobian_blocks(pullback)]
        return refill(pullback.result, rows)

    return jacobian_f


def jacobian_blocks(pullback: Pullback) -> list[list[Array]]:
    """The Jacobian of each output against each input, by rows or by columns."""
    n_in, n_out = (
        sum(node.value.size for node in nodes) for nodes in (pullback.inputs, pullback.outputs)
    )
    if n_out > 4 * n_in + 16:  # a column costs more than a row, and needs a recorded sweep
        with suppress(TypeError, ValueError, AttributeError):  # a rule for plain arrays only
            columns = by_rows(pushforward(pullback))
            return [
                [
                    np.moveaxis(column[i], range(x.value.ndim), range(-x.value.ndim, 0)).copy()
                    for x, column in zip(pullback.inputs, columns, strict=True)
                ]
                for i in range(len(pullback.outputs))
            ]
    return by_rows(pullback)


def by_rows(pullback: Pullback) -> list[list[Array]]:
    """Take one backward pass for each element of each output."""
    seeds = [np.zeros(node.value.shape, node.value.dtype) for node in pullback.outputs]
    blocks = []
    for seed in seeds:
        rows = []
        for element in np.ndindex(seed.shape):
            seed[element] = 1
            rows.append(pullback.pull(seeds))
            seed[element] = 0
        blocks.append(
            [
                np.reshape(
                    np.stack([row[i] for row in rows]) if rows else [], seed.shape + shape
                )
                for i, shape in enumerate(node.value.shape for node in pullback.inputs)
            ]
        )
    return blocks


def hessian(f: Function, argnums: Argnums = 0) -> Function:
    """Return the matrix of second derivatives of `f`, as a function.

    >>> hessian(lambda x: x[0] ** 2 * x[1])(np.array([1.0, 3.0]))
    array([[6., 2.],
           [2., 0.]])
    """
    return jacobian(jacobian(f, argnums), argnums)
