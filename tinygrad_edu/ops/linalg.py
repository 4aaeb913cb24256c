"""The differentiable part of `np.linalg`. Everything works on stacks of matrices too."""

import operator
from collections import namedtuple
from functools import partial
from typing import Any

import numpy as np

from ..tensor.dispatch import unwrap
from ..tensor.tensor import Tensor
from ..tensor.values import Array
from .arithmetic import over
from .reductions import axes_of, reduction
from .registry import Builtin, implements

SlogdetResult = namedtuple("SlogdetResult", "sign logabsdet")


def well_separated(a: Array, *others: Array) -> tuple[Array, ...]:
    """Turn any matrix into a positive definite one, whose eigenvalues are far apart."""
    i, j = np.indices(a.shape[-2:])
    fixed = np.cos(i + 2 * j) + 4 * (i == j) * (i + 1)
    return np.tanh(a) / 100 + fixed.astype(a.dtype), *others


# An op on matrices, with the inputs to test it on.
matrix_op = partial(Builtin, signature="(...,n,n)", prepare=well_separated)

length = lambda x, axis, keepdims: np.sqrt((1.0 * x * x).sum(axis, keepdims=keepdims))
LENGTH = reduction("norm", lambda out, x, axis: over(x, out), length)


@implements(np.linalg.norm)
def norm(x: Array, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Array:
    axes = axes_of(x, axis)
    if ord is None or (ord, len(axes)) == ("fro", 2):
        return LENGTH(x, axis=axis, keepdims=keepdims)
    if len(axes) == 1 and not isinstance(ord, str):
        return vector_norm(x, axis=axis, keepdims=keepdims, ord=ord)
    if len(axes) != 2 or ord not in (1, -1, np.inf, -np.inf, 2, -2, "nuc"):
        raise ValueError(f"norm: there is no order {ord!r} over {len(axes)} axes.")
    x = np.moveaxis(x, axes, (-2, -1))
    if ord in (2, -2, "nuc"):
        s = np.linalg.svdvals(x)
        size = s.sum(-1) if ord == "nuc" else s[..., 0 if ord == 2 else -1]
        size = np.where(s[..., 0] == 0, 0, size)  # at 0 the slope is 0
    else:  # the largest or the smallest sum of a column, or of a row
        size = vector_norm(abs(x).sum(-2 if abs(ord) == 1 else -1), axis=-1, ord=ord * np.inf)
    return np.expand_dims(size, axes) if keepdims else size


@implements(np.linalg.vector_norm)
def vector_norm(x: Array, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Array:
    if ord == 2:
        return LENGTH(x, axis=axis, keepdims=keepdims)
    size, p = 1.0 * abs(x), float(ord)
    if abs(p) == np.inf:
        return (np.max if p > 0 else np.min)(size, axis, keepdims=keepdims)
    if p == 0:
        return np.sign(size).sum(axis, keepdims=keepdims)
    return (size**p).sum(axis, keepdims=keepdims) ** (1 / p)


# NumPy 2's names. These work on the last axes, and the older functions on the first.
implements(np.linalg.matrix_norm)(
    lambda x, *, keepdims=False, ord="fro": norm(x, ord, (-2, -1), keepdims)
)
implements(np.linalg.diagonal)(lambda x, *, offset=0: np.diagonal(x, offset, -2, -1))
implements(np.linalg.trace)(lambda x, *, offset=0: np.trace(x, offset, -2, -1))

SOLVE = matrix_op(
    "solve",
    np.linalg.solve,
    lambda g, out, a, b: -np.linalg.solve(a.mT, g) @ out.mT,
    lambda g, out, a, b: np.linalg.solve(a.mT, g),
    signature="(...,n,n),(...,n,k)",
)


@implements(np.linalg.solve)
def solve(a: Any, b: Any) -> Array:
    return SOLVE(a, np.expand_dims(b, 1)).squeeze(-1) if np.ndim(b) == 1 else SOLVE(a, b)


INV = matrix_op("inv", np.linalg.inv, lambda g, out, a: -out.mT @ g @ out.mT)
implements(np.linalg.inv)(lambda a: INV(a))


def cofactors(a: Array, det: Array) -> Array:
    """The derivative of the determinant: det * inv(a).T, or the minors where that fails."""
    n, values = a.shape[-1], unwrap(a)
    if n <= 1:
        return np.ones(a.shape, a.dtype)
    if n > 4 and np.all(np.linalg.slogdet(values)[0] != 0):
        # This is accurate even near a singular matrix, but its own derivative is not.
        at_risk = isinstance(a, Tensor) and np.isfinite(values).all()
        if not at_risk or np.all(np.linalg.cond(values) < np.finfo(a.dtype).eps ** -0.5):
            return det[..., None, None] * np.linalg.inv(a).mT
    without = np.array([np.delete(np.arange(n), i) for i in range(n)])  # all indices but i
    minors = [np.linalg.det(a[..., rows[:, None], without[:, None, :]]) for rows in without]
    signs = (-1) ** np.add.outer(range(n), range(n))
    return np.stack(minors, axis=-2) * signs.astype(a.dtype)


DET = Builtin("det", np.linalg.det, lambda g, out, a: g[..., None, None] * cofactors(a, out))
DET.signature, DET.rule_formulas = "(...,n,n)", ["{g} * {out} * inv({0}).mT"]
implements(np.linalg.det)(lambda a: DET(a))

LOG_ABS_DET = matrix_op(
    "logabsdet",
    lambda a: np.linalg.slogdet(a)[1],
    lambda g, out, a: g[..., None, None] * np.linalg.inv(a).mT,
)
implements(np.linalg.slogdet)(
    lambda a: SlogdetResult(np.linalg.slogdet(unwrap(a))[0], LOG_ABS_DET(a))
)


def lower_half(a: Array) -> Array:
    """The lower triangle, with the diagonal halved."""
    return (np.tril(a) + np.tril(a, -1)) / 2


def cholesky_rule(g: Array, out: Array, a: Array) -> Array:
    """From a = L Lᵀ follows dL = L lower_half(L⁻¹ da L⁻ᵀ); this is that map, transposed."""
    inverse = np.linalg.inv(out)
    s = inverse.mT @ lower_half(out.mT @ g) @ inverse
    return lower_half(s + s.mT)  # NumPy reads only the lower triangle of a


CHOLESKY = matrix_op("cholesky", np.linalg.cholesky, cholesky_rule)
implements(np.linalg.cholesky)(
    lambda a, upper=False: CHOLESKY(a.mT).mT if upper else CHOLESKY(a)
)


@implements(np.linalg.matrix_power)
def matrix_power(a: Array, n: int) -> Array:
    if operator.index(n) < 0:  # this refuses a fraction
        return matrix_power(INV(a), -n)
    if n <= 1:
        return a.copy() if n else 0 * a + np.eye(a.shape[-1], dtype=a.dtype)
    half = matrix_power(a, n // 2)
    return half @ half @ a if n % 2 else half @ half
