"""Derivatives of functions, as in JAX. All are built on one pullback, and they nest."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.node import Node
from ..core.op import Array
from ..core.sweep import is_finite, sweep
from ..tensor.errors import describe, warn_if_not_finite
from ..tensor.tensor import Tensor, starting_gradient
from .pullback import Function, Pullback
from .trees import leaves, map_leaves, refill

Argnums = int | Sequence[int]


def pullback_at(
    f: Function, argnums: Argnums, args: Any, options: Any, has_aux: bool = False
) -> Pullback:
    """Record `f(*args, **options)` as a function of the arguments that `argnums` picks."""
    single = isinstance(argnums, int | np.integer)
    picked: Any = [argnums] if single else argnums
    if not all(-len(args) <= i < len(args) for i in picked):
        raise TypeError(
            f"argnums={argnums}, but the call has {len(args)} positional arguments."
        )
    picked = [i % len(args) for i in picked]
    if len(set(picked)) < len(picked):
        raise ValueError(f"argnums={argnums} names an argument twice.")

    def of_picked(chosen: Any) -> Any:
        new = dict(zip(picked, [chosen] if single else chosen, strict=True))
        return f(*(new.get(i, arg) for i, arg in enumerate(args)), **options)

    chosen = tuple(args[i] for i in picked)
    return Pullback(of_picked, chosen if single else (chosen,), has_aux)


def vjp(f: Function, *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """Return `f(*primals)`, and a function that takes a vector u to uᵀJ for each argument.

    >>> out, pull = vjp(lambda x: x**2, np.array([1.0, 3.0]))
    >>> pull(np.array([1.0, 10.0]))
    (array([ 2., 60.]),)
    """
    pullback = Pullback(f, primals, has_aux)
    return (pullback.value(), pullback, *([pullback.extras()] if has_aux else []))


def jvp(f: Function, primals: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
    """Return `f(*primals)`, and Jv: its derivative in the direction of `tangents`.

    >>> jvp(lambda x: x**2, (3.0,), (10.0,))
    (array(9.), array(60.))
    """
    if not isinstance(primals, tuple | list) or not isinstance(tangents, tuple | list):
        raise TypeError("jvp takes tuples, with one entry per argument: jvp(f, (x,), (v,)).")
    pullback = Pullback(f, tuple(primals))
    value, (slopes,) = pullback.value(), pushforward(pullback)(tuple(tangents), sweep)
    return value, refill(slopes, map(where_finite, leaves(slopes), pullback.outputs))


def where_finite(slope: Array, out: Node) -> Array:
    """`slope`, with NaN where the value of `out` is not finite, as in reverse mode."""
    return slope if is_finite(out.value) else np.where(np.isfinite(out.value), slope, np.nan)


def pushforward(pullback: Pullback) -> Pullback:
    """Forward mode from reverse mode: u -> uᵀJ is linear, so its own pullback is v -> Jv."""
    # Any u will do. Its numbers differ, so that a rule cannot mistake it for a special case.
    uneven = lambda out: (2 + np.cos(np.arange(out.size, dtype=out.dtype))).reshape(out.shape)
    anywhere = map_leaves(uneven, pullback.result)
    return Pullback(lambda u: pullback(u, sweep), (anywhere,))


def value_and_grad(f: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """Return a function that gives both the value of the scalar function `f` and its gradient.

    With `has_aux`, `f` returns `(value, anything)`, and that pair is returned as the value.

    >>> value_and_grad(lambda x: (x**2).sum())(np.array([1.0, 2.0]))
    (array(5.), array([2., 4.]))
    """

    def value_and_grad_f(*args: Any, **options: Any) -> tuple[Any, Any]:
        pullback = pullback_at(f, argnums, args, options, has_aux)
        out = pullback.result
        if not isinstance(out, Tensor) or out.node.value.size != 1:
            got = describe(out.node) if isinstance(out, Tensor) else f"a {type(out).__name__}"
            raise TypeError(
                f"grad needs a function that returns one number, but it returned {got}. "
                "Reduce it with .sum(), or use te.jacobian."
            )
        warn_if_not_finite(out.node, stacklevel=2)
        (gradient,) = pullback(starting_gradient(out.node, None))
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
