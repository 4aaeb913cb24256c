"""Eigenvalues, singular values and QR, and the least squares that are built on them.

Where values repeat or the rank is too low, a gradient may not exist. The rules then give NaN.
"""

from collections import namedtuple
from functools import partial
from typing import Any

import numpy as np

from ..tensor.dispatch import unwrap
from ..tensor.values import Array
from .linalg import lower_half, matrix_op
from .registry import implements, operand

EighResult = namedtuple("EighResult", "eigenvalues eigenvectors")
SVDResult = namedtuple("SVDResult", "U S Vh")
QRResult = namedtuple("QRResult", "Q R")

rectangular_op = partial(matrix_op, signature="(...,m,n)")


def nan_where(missing: Array, g: Array) -> Array:
    """`g`, with NaN for each matrix that has no gradient.

    It is a product, so that forward mode and second derivatives get the NaN too.
    """
    return g * np.where(missing, np.nan, 1).astype(g.dtype)[..., None, None]


def gaps(w: Array) -> Array:
    """The matrix of w[j] - w[i]."""
    return w[..., None, :] - w[..., :, None]


def is_noise(x: Array, w: Array) -> Array:
    """Whether the matrix `x` is within the rounding error of the computed values `w`."""
    error = 8 * w.shape[-1] ** 0.5 * float(np.finfo(w.dtype).eps)
    return np.abs(x) <= error * np.abs(w).max(-1)[..., None, None]


def splits_a_tie(g: Array, w: Array) -> Array:
    """A function of repeated values has a gradient only if `g` is the same for all of them."""
    size = np.abs(g)[..., None, :] + np.abs(g)[..., :, None]
    from_rounding = np.abs(gaps(w)) / float(np.finfo(w.dtype).eps) ** 0.5
    differ = np.abs(gaps(g)) > 1e-3 * size + from_rounding
    return (differ & is_noise(gaps(w), w)).any((-2, -1))


def through_vectors(g: Array, u: Array, w: Array, power: int = 1) -> Array:
    """The gradient of a symmetric matrix, from that of its eigenvectors `u`.

    The eigenvalues are w ** power. Each vector turns towards each other one, by 1 / the gap
    between their values. So the vectors of a repeated value have no gradient, and `g` must be
    0 for them. At an exact tie even that is not enough: the 0 may be a factor f(w), as in the
    matrix logarithm u log(w) u.T at w = 1, and 0 / 0 then stands for the slope of f.
    """
    same, used = is_noise(gaps(w), w), (g != 0).any(-2)
    repeated, exactly_repeated = same.sum(-1) > 1, (gaps(w) == 0).sum(-1) > 1
    missing = ((used & repeated) | exactly_repeated).any(-1)
    return u @ (u.mT @ g / nan_where(missing, np.where(same, np.inf, gaps(w**power)))) @ u.mT


# Symmetric matrices. NumPy reads only the lower triangle, so that gets the whole gradient.


def eigenvalues_rule(g: Array, w: Array, a: Array) -> Array:
    u = EIGENVECTORS(a)
    m = u * g[..., None, :] @ u.mT
    return nan_where(splits_a_tie(g, w), lower_half(m + m.mT))


def eigenvectors_rule(g: Array, u: Array, a: Array) -> Array:
    m = through_vectors(g, u, EIGENVALUES(a))
    return lower_half(m + m.mT)


EIGENVALUES = matrix_op("eigvalsh", np.linalg.eigvalsh, eigenvalues_rule)
EIGENVALUES.rule_formulas = ["U @ diag({g}) @ U.T in one triangle, for the eigenvectors U"]
EIGENVECTORS = matrix_op("eigenvectors", lambda a: np.linalg.eigh(a)[1], eigenvectors_rule)
implements(np.linalg.eigvalsh)(lambda a: EIGENVALUES(a))
implements(np.linalg.eigh)(lambda a: EighResult(EIGENVALUES(a), EIGENVECTORS(a)))


# Singular values


def singular_values_rule(g: Array, out: Array, a: Array) -> Array:
    """A singular value has a kink at 0, like abs: there it ties with its own negative."""
    missing = splits_a_tie(np.concatenate([g, -g], -1), np.concatenate([out, -out], -1))
    u, _, vh = np.linalg.svd(a, full_matrices=False)
    return nan_where(missing, u * g[..., None, :] @ vh)


def left_vectors_rule(g: Array, u: Array, a: Array, full: bool) -> Array:
    """The columns of `u` are eigenvectors of a @ a.T, with the eigenvalues s² and then 0."""
    s = SINGULAR_VALUES(a)
    # The added values count as repeated, but not exactly: no factor f(s) can come from them.
    added = np.arange(u.shape[-1] - s.shape[-1], dtype=s.dtype) * np.finfo(s.dtype).tiny
    m = through_vectors(g, u, np.concatenate([s, added + 0 * s[..., :1]], -1), power=2)
    if u.shape[-1] < u.shape[-2]:  # they also turn towards the vectors that were left out
        row = s[..., None, :]
        zero = is_noise(row, s)
        m = m + (g - u @ (u.mT @ g)) / np.where(zero, np.inf, row * row) @ u.mT
        m = nan_where(((zero & (g != 0)) | (row == 0)).any((-2, -1)), m)
    return (m + m.mT) @ a


SINGULAR_VALUES = rectangular_op("svdvals", np.linalg.svdvals, singular_values_rule)
SINGULAR_VALUES.rule_formulas = ["U @ diag({g}) @ Vh, where U, S, Vh = svd({0})"]
vectors_op = partial(rectangular_op, samples=[{"full": False}])
LEFT = vectors_op("svd_u", lambda a, full: np.linalg.svd(a, full)[0], left_vectors_rule)
RIGHT = vectors_op(
    "svd_vh",
    lambda a, full: np.linalg.svd(a, full)[2],
    lambda g, out, a, full: left_vectors_rule(g.mT, out.mT, a.mT, full).mT,
)
implements(np.linalg.svdvals)(SINGULAR_VALUES)


@implements(np.linalg.svd)
def svd(a: Array, full_matrices: bool = True, compute_uv: bool = True) -> Array:
    s, full = SINGULAR_VALUES(a), bool(full_matrices)
    return SVDResult(LEFT(a, full=full), s, RIGHT(a, full=full)) if compute_uv else s


@implements(np.linalg.cond)
def cond(x: Array, p: Any = None) -> Array:
    if p in (None, 2, -2):
        s = SINGULAR_VALUES(x)
        return s[..., -1] / s[..., 0] if p == -2 else s[..., 0] / s[..., -1]
    return np.linalg.norm(x, p, (-2, -1)) * np.linalg.norm(np.linalg.inv(x), p, (-2, -1))


# QR and least squares


def orthonormal_rule(g: Array, q: Array, a: Array) -> Array:
    """For a = q r. Each column of q turns towards the later ones, and out of their span."""
    r, inside = np.triu(q.mT @ a), q.mT @ g
    lengths = np.diagonal(r, 0, -2, -1)
    dependent = is_noise(lengths[..., None, :], lengths)
    turn = q @ (np.tril(inside - inside.mT, -1) - inside) + g
    r = np.where(dependent, np.eye(r.shape[-1], dtype=r.dtype), r)  # so that `solve` can run
    return nan_where(dependent.any((-2, -1)), np.linalg.solve(r, turn.mT).mT)


Q = matrix_op("qr_q", lambda a: np.linalg.qr(a)[0], orthonormal_rule, signature="(...,3,2)")


@implements(np.linalg.qr)
def qr(a: Array, mode: str = "reduced") -> Array:
    m, n = a.shape[-2:]
    if mode not in ("reduced", "r") and not (mode == "complete" and m <= n):
        raise TypeError(f"qr has no gradient rule for {mode=}. Leave mode out.")
    q = Q(a[..., :m] if n > m else a)  # the later columns of a wide matrix do not change it
    r = np.triu(q.mT @ a)
    return r if mode == "r" else QRResult(q, r)


def pinv_rule(g: Array, p: Array, a: Array, rcond: float) -> Array:
    """Below full rank, the pseudo-inverse jumps at the smallest change of `a`."""
    if a.shape[-2] < a.shape[-1]:
        return pinv_rule(g.mT, p.mT, a.mT, rcond).mT
    rank = (p.mT * a).sum((-2, -1))  # the trace of the projection p @ a
    outside = g.mT - a @ (p @ g.mT)
    return nan_where(rank < a.shape[-1] - 0.5, outside @ (p @ p.mT) - p.mT @ (g @ p.mT))


PINV = rectangular_op("pinv", np.linalg.pinv, pinv_rule, samples=[{"rcond": 1e-15}])
implements(np.linalg.pinv)(lambda a, rcond=None: PINV(a, rcond=rcond))


@implements(np.linalg.lstsq)
def lstsq(a: Any, b: Any, rcond: float | None = None) -> tuple[Array, ...]:
    a, b = 1.0 * operand(a), 1.0 * operand(b)
    rank = np.linalg.lstsq(unwrap(a), unwrap(b), rcond)[2]
    eps = np.finfo(np.result_type(a.dtype, b.dtype)).eps
    x = PINV(a, rcond=eps * max(a.shape) if rcond is None else eps if rcond < 0 else rcond) @ b
    residuals = np.atleast_1d(((b - a @ x) ** 2).sum(0))
    has_residuals = len(a) > rank == len(x)  # for other matrices NumPy gives an empty array
    return x, residuals if has_residuals else residuals[:0], rank, SINGULAR_VALUES(a)
