"""The parts of a transformer: embeddings, layer normalisation and attention."""

from typing import Any, Never

import numpy as np

from ..core.node import next_number
from ..ops.activations import softmax
from ..ops.statistics import STANDARDIZE
from ..tensor.habits import refuse_keywords
from ..tensor.tensor import Tensor
from ..tensor.values import Array, Seed, to_array
from .arguments import as_generator, as_input, check_flags, check_sizes, values, wrong_shape
from .layers import Linear, Norm
from .module import Frame, Module, Parameter, stamp


class Embedding(Module):
    """A table with a learned row of `width` numbers for each of the tokens 0 to n − 1.

    >>> Embedding(27, 10, seed=0)([[0, 5, 26], [1, 1, 2]]).shape
    (2, 3, 10)
    """

    _one_box = True

    def __init__(
        self, n: int, width: int, *, seed: Seed = None, dtype: Any = np.float64, **rest: Never
    ) -> None:
        refuse_keywords("Embedding", rest)
        check_sizes("Embedding", n=n, width=width)
        self.weight = Parameter(as_generator(seed).standard_normal((n, width)), "E", dtype)

    def forward(self, tokens: Any) -> Any:
        tokens, n = to_array(values(tokens), copy=None), len(self.weight)
        # NumPy would read -1 as the last row, and True and False as a mask.
        known = (tokens >= 0) & (tokens < n)
        if tokens.dtype.kind == "f":
            known = known & (tokens == np.floor(tokens))
        if np.count_nonzero(known) != tokens.size:
            raise ValueError(
                f"{self.describe()} got the token {tokens[~known].flat[0]}. Number the tokens "
                f"from 0 to {n - 1}, padding included, or make the table larger."
            )
        return self.weight[tokens.astype(np.intp, copy=False)]

    def describe(self) -> str:
        return f"Embedding{self.weight.shape}"


class LayerNorm(Norm):
    """Standardise each example over its features (the last axis), then scale and shift it.

    >>> LayerNorm(2, eps=0)([[1.0, 3.0], [50.0, 10.0]]).numpy()
    array([[-1.,  1.],
           [ 1., -1.]])
    """

    def forward(self, x: Any) -> Any:
        x = as_input(x, self.weight.dtype)
        if x.shape[-1:] != self.weight.shape:
            raise wrong_shape(self, f"{self.weight.size} features on the last axis", x)
        return STANDARDIZE(x, axes=(-1,), eps=self.eps) * self.weight + self.bias


def attention(q: Any, k: Any, v: Any, mask: Any = None, causal: bool = False) -> Tensor:
    """softmax(q @ kᵀ / √d) @ v: for each query, a weighted mean of the values.

    `q` has shape (..., queries, d), `k` (..., keys, d) and `v` (..., keys, width).
    `mask` is True where a query may use a key, or holds floats to add to the scores.
    With `causal`, query i uses only the keys 0 to i. A query with no key to use gives zeros.

    >>> attention([[0.0], [0.0]], [[1.0], [2.0]], [[10.0], [20.0]], causal=True).numpy()
    array([[10.],
           [15.]])
    """
    check_flags("attention", causal=causal)
    start = next_number()
    q, k, v = as_input(q, name="q"), as_input(k, name="k"), as_input(v, name="v")
    if min(q.ndim, k.ndim, v.ndim) < 2 or (q.shape[-1], v.shape[-2]) != k.shape[:-3:-1]:
        raise ValueError(
            "attention takes q of shape (..., queries, d), k of shape (..., keys, d) and v of "
            f"shape (..., keys, width), but got {q.shape}, {k.shape} and {v.shape}."
        )
    scores = (q * q.shape[-1] ** -0.5) @ k.mT
    if mask is not None:
        scores = scores + penalties(mask, scores)
    if causal:
        scores = scores + penalties(np.tri(*scores.shape[-2:], dtype=bool), scores)
    out: Tensor = softmax(scores).named("attention") @ v
    stamp(out, Frame("attention", start, closed=True))
    return out


def penalties(mask: Any, scores: Tensor) -> Array:
    """What a mask adds to the scores: -inf for a key that must not be used."""
    if isinstance(mask, bool):
        raise TypeError(f"A mask is an array. Did you mean causal={mask}?")
    mask = mask if isinstance(mask, Tensor) else to_array(mask, copy=None)
    sizes = zip(mask.shape[::-1], scores.shape[::-1], strict=False)
    if mask.ndim > scores.ndim or any(size not in (1, wanted) for size, wanted in sizes):
        raise ValueError(
            f"A mask of shape {mask.shape} does not fit the scores (..., queries, keys) of "
            f"shape {scores.shape}. For a mask of shape (N, keys), pass mask[:, None, :]."
        )
    numbers = values(mask)
    if mask.dtype.kind == "b":
        return np.where(numbers, 0, -np.inf).astype(scores.dtype)
    ones = np.count_nonzero(numbers == 1)
    is_learned = isinstance(mask, Tensor) and mask.requires_grad
    if mask.dtype.kind != "f" or (not is_learned and 0 < ones == np.count_nonzero(numbers)):
        raise ValueError(
            "A mask of numbers is added to the scores, so zeros and ones would hide nothing. "
            "Pass booleans, with True where a key may be used: mask == 1."
        )
    return mask.astype(scores.dtype, copy=False)


class SelfAttention(Module):
    """Each step of a sequence attends to the others, with several heads side by side.

    `x` has shape (N, steps, width), and so has the result. `query`, `key`, `value` and `output`
    are `Linear` layers. A `mask` is as in `attention`, and is the same for all heads.

    >>> SelfAttention(16, heads=4, causal=True, seed=0)(np.ones((5, 20, 16))).shape
    (5, 20, 16)
    """

    _one_box = True

    def __init__(
        self,
        width: int,
        heads: int,
        causal: bool = False,
        *,
        seed: Seed = None,
        dtype: Any = np.float64,
    ) -> None:
        check_sizes("SelfAttention", width=width, heads=heads)
        check_flags("SelfAttention", causal=causal)
        if width % heads:
            raise ValueError(f"The width, {width}, must be a multiple of heads={heads}.")
        self.width, self.heads, self.causal = int(width), int(heads), bool(causal)
        rng = as_generator(seed)
        self.query, self.key, self.value, self.output = (
            Linear(width, width, "identity", rng, dtype) for _ in range(4)
        )

    def forward(self, x: Any, mask: Any = None) -> Any:
        x = as_input(x, self.query.weight.dtype)
        if x.ndim < 2 or x.shape[-1] != self.width:
            raise wrong_shape(self, f"sequences of shape (N, steps, {self.width})", x)
        # With N = steps, padding looks like a (queries, keys) mask, but it hides the diagonal.
        is_square = mask is not None and np.shape(mask) == x.shape[:-1] == (len(x), len(x))
        if is_square and (own := np.diagonal(values(mask))).dtype == bool and not own.all():
            raise ValueError(
                f"A mask of shape {np.shape(mask)} is unclear. Pass mask[:, None, :] if it has "
                "a row for each sequence, or mask[None] if it has a row for each query."
            )
        if mask is not None and np.ndim(mask) == x.ndim:
            mask = np.expand_dims(mask, -3)  # an axis for the heads
        by_head = (*x.shape[:-1], self.heads, self.width // self.heads)
        q, k, v = (
            layer(x).reshape(by_head).swapaxes(-3, -2)  # (N, heads, steps, width of a head)
            for layer in (self.query, self.key, self.value)
        )
        mixed = attention(q, k, v, mask, self.causal)
        return self.output(mixed.swapaxes(-3, -2).reshape(x.shape))

    def describe(self) -> str:
        return f"SelfAttention({self.width}, heads={self.heads}{', causal' * self.causal})"
