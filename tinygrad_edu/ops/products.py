"""Matrix products and their relatives."""

import math
from functools import cache, reduce
from string import ascii_letters
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..core.ops import MATMUL, left_rule, right_rule
from ..tensor.values import Array
from .registry import Builtin, implements, newer, operand, through, variadic
from .shapes import view_of

implements(np.matmul, np.linalg.matmul)(MATMUL)
MATMUL.signature = "(...,m,k),(...,k,n)"

# A whole layer as one op: one box in a picture, and one turn of the sweep.
linear = Builtin(
    "linear",
    lambda x, weight, bias: MATMUL.forward(x, weight) + bias,
    left_rule,
    right_rule,
    lambda g, out, x, weight, bias: g,
    formula="{0} @ {1} + {2}",
    signature="(...,k),(k,n),(n)",
)


@implements(np.tensordot, np.linalg.tensordot)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Array:
    a, b = operand(a), operand(b)
    if isinstance(axes, int | np.integer):
        axes = range(-axes, 0), range(axes)
    in_a, in_b = normalize_axis_tuple(axes[0], a.ndim), normalize_axis_tuple(axes[1], b.ndim)
    summed = [a.shape[i] for i in in_a]
    if summed != [b.shape[i] for i in in_b]:
        raise ValueError(f"tensordot: axes {in_a} of {a.shape} and {in_b} of {b.shape} differ.")
    a = np.moveaxis(a, in_a, range(-len(summed), 0))
    b = np.moveaxis(b, in_b, range(len(summed)))
    rows, columns = a.shape[: a.ndim - len(summed)], b.shape[len(summed) :]
    m, k, n = math.prod(rows), math.prod(summed), math.prod(columns)
    return (a.reshape(m, k) @ b.reshape(k, n)).reshape(rows + columns)


@implements(np.dot)
def dot(a: Any, b: Any) -> Array:
    if np.ndim(a) == 0 or np.ndim(b) == 0:
        return np.multiply(a, b)
    return MATMUL(a, b) if np.ndim(b) <= 2 else tensordot(a, b, (-1, -2))


implements(np.inner)(lambda a, b: tensordot(a, b, (-1, -1) if np.ndim(a) and np.ndim(b) else 0))
implements(np.outer, np.linalg.outer)(lambda a, b: np.ravel(a)[:, None] * np.ravel(b))
implements(np.vdot)(lambda a, b: MATMUL(np.ravel(a), np.ravel(b)))
implements(np.trace)(lambda a, *args, **options: np.diagonal(a, *args, **options).sum(-1))
implements(newer("matvec"))(lambda a, x: (a @ operand(x)[..., None]).squeeze(-1))
implements(newer("vecmat"))(lambda x, a: (operand(x)[..., None, :] @ a).squeeze(-2))
implements(np.linalg.multi_dot)(lambda arrays: reduce(dot, arrays))


def outer_of(outer: Any, a: Any, b: Any) -> Array:
    return outer.__self__(np.reshape(a, np.shape(a) + (1,) * np.ndim(b)), b)  # such as np.add


through(outer_of, np.add.outer, np.subtract.outer, np.multiply.outer)


@implements(np.kron)
def kron(a: Any, b: Any) -> Array:
    ndim = max(np.ndim(a), np.ndim(b))
    left, right = ((1,) * (ndim - np.ndim(x)) + np.shape(x) for x in (a, b))
    a = np.reshape(a, [n for size in left for n in (size, 1)])  # (p, q) becomes (p, 1, q, 1)
    b = np.reshape(b, [n for size in right for n in (1, size)])  # (r, s) becomes (1, r, 1, s)
    return (a * b).reshape([m * n for m, n in zip(left, right, strict=True)])


@implements(np.vecdot, np.linalg.vecdot)
def vecdot(a: Any, b: Any, *, axis: int = -1) -> Array:
    a, b = operand(a), operand(b)
    if a.shape[axis] != b.shape[axis]:
        raise ValueError(f"vecdot: the inner sizes of {a.shape} and {b.shape} differ.")
    return (np.moveaxis(a, axis, -1) * np.moveaxis(b, axis, -1)).sum(-1)


@implements(np.cross, np.linalg.cross)
def cross(a: Any, b: Any, *, axis: int = -1) -> Array:
    a, b = (np.moveaxis(operand(x), axis, -1) for x in (a, b))
    if a.shape[-1] != 3 or b.shape[-1] != 3:
        raise ValueError(f"cross needs vectors of length 3, but got {a.shape} and {b.shape}.")
    i, j = [1, 2, 0], [2, 0, 1]  # for each component, the next two
    return np.moveaxis(a[..., i] * b[..., j] - a[..., j] * b[..., i], -1, axis)


# einsum


def contract(*inputs: Array, subscripts: str) -> Array:
    letters = subscripts.partition("->")[0].replace(",", "")
    lengths = dict(zip(letters, (size for x in inputs for size in x.shape), strict=True))
    large = math.prod(lengths.values()) >= 30_000  # multiplications; then BLAS is quicker
    return np.einsum(subscripts, *inputs, optimize=large)


def einsum_rule(position: int, g: Array, out: Array, *inputs: Array, subscripts: str) -> Array:
    """An input's gradient is another einsum, in which it swaps places with the output."""
    left, result = subscripts.split("->")
    terms, others = left.split(","), list(inputs)
    own, x = terms.pop(position), others.pop(position)
    terms, others = [result, *terms], [g, *others]
    pairs = zip("".join(terms), (size for other in others for size in other.shape), strict=True)
    covered = {letter for letter, size in pairs if size != 1}  # a length 1 was broadcast
    spare = (letter for letter in ascii_letters if letter not in subscripts)
    wanted = ""
    for letter, size in zip(own, x.shape, strict=True):
        if letter in wanted:  # a repeated letter read a diagonal, so only that gets a gradient
            twin = next(spare)
            terms.append(letter + twin)
            others.append(np.eye(size, dtype=x.dtype))
            letter = twin
        elif letter not in covered:  # summed over in this input alone: all get the same
            terms.append(letter)
            others.append(np.ones(size, x.dtype))
        wanted += letter
    return contraction(*others, subscripts=f"{','.join(terms)}->{wanted}")


contraction = variadic(
    "einsum",
    contract,
    einsum_rule,
    formula="einsum({subscripts!r}, ...)",
    signature="(n,n,k),(k,m)",
    samples=[{"subscripts": s} for s in ("abk,km->mb", "aak,km->m", "abc,km->a")],
)


@cache
def spell_out(subscripts: str, *ndims: int) -> str:
    """Replace each `...` by letters, and add the output where it is left implicit."""
    np.einsum(subscripts, *(np.ones([1] * n) for n in ndims))  # NumPy refuses what does not fit
    left, arrow, result = subscripts.replace(" ", "").partition("->")
    if not arrow:  # the output has the letters that occur once
        result = "..." + "".join(sorted(c for c in ascii_letters if left.count(c) == 1))
    terms = left.split(",")
    hidden = [n - len(t.replace("...", "")) for t, n in zip(terms, ndims, strict=True)]
    dots = "".join(c for c in ascii_letters if c not in subscripts)[: max(hidden)]
    terms = [t.replace("...", dots[len(dots) - hidden[i] :]) for i, t in enumerate(terms)]
    return f"{','.join(terms)}->{result.replace('...', dots)}"


@implements(np.einsum)
def einsum(subscripts: Any, *operands: Any, optimize: Any = False) -> Array:
    if not isinstance(subscripts, str):
        raise TypeError("einsum of tensors needs its subscripts as text, such as 'ij,j->i'.")
    inputs = [operand(x) for x in operands]
    spelled = spell_out(subscripts, *(x.ndim for x in inputs))
    result = contraction(*inputs, subscripts=spelled)
    left, right = spelled.split("->")  # if nothing is summed, NumPy gives a view
    return view_of(inputs[0], result) if right and set(left) == set(right) else result
