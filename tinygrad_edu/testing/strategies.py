"""Hypothesis strategies: the ones behind `verify`, for your own `@given` tests.

>>> from hypothesis import given
>>> @given(arrays("(m,k),(k,n)"))
... def test_shapes_fit(inputs):
...     a, b = inputs
...     assert a.shape[1] == b.shape[0]
"""

import math
from collections.abc import Sequence
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from ..core.op import Array
from ..tensor.tensor import Tensor
from .inputs.layouts import LAYOUTS, lay_out
from .inputs.programs import Program, programs
from .inputs.signature import BATCH, Axes, parse
from .inputs.value_sets import LARGEST, SMALLEST, Interval, intervals, value_sets

__all__ = ["Program", "arrays", "programs", "shapes", "tensors"]

Shape = tuple[int, ...]
Shapes = tuple[Shape, ...]
Arrays = st.SearchStrategy[tuple[Array, ...]]

MAX_SIDE = 7
MAX_DRAWN = 100  # elements of one array
MAX_SIZE = 36  # batch axes stop here: larger arrays cost more than they find


def shapes(signature: str, max_side: int = MAX_SIDE) -> st.SearchStrategy[Shapes]:
    """One shape for each input of a signature. Several `...` broadcast against each other."""
    inputs = parse(signature)
    names = [axis for axes in inputs for axis in axes if isinstance(axis, str)]
    usual = [side for side in (1, 2, 2, 3, 3, 3, 4, 4, 5) if side < max_side]
    sides = st.sampled_from([*usual, max_side])
    sizes = st.fixed_dictionaries({name: sides for name in names if name != BATCH})
    # The batch axes are the same for all inputs, or any that broadcast together.
    count, side, ranks = len(inputs), min(4, max_side), range(4 if BATCH in names else 1)
    batch = st.one_of([hnp.array_shapes(min_dims=n, max_dims=n, max_side=side) for n in ranks])
    same = batch.map(lambda shape: (shape,) * count)
    mixed = hnp.mutually_broadcastable_shapes(num_shapes=count, max_dims=3, max_side=side)
    kinds = [same, mixed.map(lambda m: m.input_shapes)] if names.count(BATCH) > 1 else [same]
    return st.builds(partial(fill_in, inputs), sizes, st.sampled_from(kinds).flatmap(st.one_of))


def fill_in(inputs: list[Axes], sizes: dict[str, int], batch: Sequence[Shape]) -> Shapes:
    """The shapes that a signature stands for, given named sizes and each input's batch axes."""
    found = []
    for axes, leading in zip(inputs, batch, strict=True):
        own = [sizes[axis] if isinstance(axis, str) else axis for axis in axes if axis != BATCH]
        found.append((*leading, *own) if BATCH in axes else tuple(own))
    if any(batch) and max(map(math.prod, found)) > MAX_SIZE:  # leave out the first batch axis
        rank = max(map(len, batch))
        return fill_in(inputs, sizes, [x[1:] if len(x) == rank else x for x in batch])
    return tuple(found)


@cache
def element_strategies(domain: Interval | range) -> list[st.SearchStrategy[float]]:
    """One for each value set, and Hypothesis's own floats, which use your code's constants."""
    if isinstance(domain, range):
        return [st.sampled_from(domain)]
    found = [st.sampled_from(value_set) for value_set in value_sets(domain)]
    low, high = max(domain[0], -LARGEST), min(domain[1], LARGEST)

    def tidy(x: float) -> float:
        x = float(f"{x:.6g}") if abs(x) >= SMALLEST else 0.0
        return x if domain[0] < x < domain[1] else value_sets(domain)[0][0]

    return [*found, st.floats(low, high).map(tidy)] if low < high else found


def arrays(signature: str, domain: Any = None, max_side: int = MAX_SIDE) -> Arrays:
    """A tuple of float64 arrays, one for each input of `signature`, with values in `domain`.

    They include sizes of 1, batch axes, non-contiguous arrays, zeros and ties, and values
    of either sign from 1e-6 to 1e3. An input whose domain is a `range` holds integers.
    """
    return st.one_of(arrays_by_value_set(signature, domain, max_side))


def arrays_by_value_set(signature: str, domain: Any, max_side: int = MAX_SIDE) -> list[Arrays]:
    """What `arrays` chooses from: one strategy for each kind of values."""
    all_shapes = shapes(signature, max_side)
    choices = [element_strategies(d) for d in intervals(domain, len(parse(signature)))]
    count = max(map(len, choices))
    layouts = st.sampled_from(list(LAYOUTS))
    # Mostly the inputs share a value set, so that they can tie with each other.
    shifts = st.sampled_from([0] * 2 * count + list(range(1, count)))

    @st.composite
    def draw_arrays(draw: st.DrawFn, value_set: int) -> tuple[Array, ...]:
        found, layout = [], draw(layouts)
        for shape, choice in zip(draw(all_shapes), choices, strict=True):
            shift = draw(shifts) if len(choices) > 1 else 0
            elements = choice[(value_set + shift) % len(choice)]
            x = draw(filled(shape, elements))
            found.append(lay_out(x, layout) if x.dtype.kind == "f" else x)
        return tuple(found)

    return [draw_arrays(value_set) for value_set in range(count)]


@lru_cache(4096)
def filled(shape: Shape, elements: st.SearchStrategy[float]) -> st.SearchStrategy[Array]:
    """An array with each element drawn by itself, or if it is large, picked from a few."""
    if (size := math.prod(shape)) <= MAX_DRAWN:
        values = st.lists(elements, min_size=size, max_size=size)
        return values.map(lambda x: np.reshape(x, shape))
    picks = np.random.default_rng(0).integers(MAX_DRAWN, size=shape)
    return filled((MAX_DRAWN,), elements).map(lambda few: few[picks])


def tensors(
    shape: str | Shape = "(...)",
    domain: Any = None,
    dtype: Any = np.float64,
    requires_grad: bool = True,
) -> st.SearchStrategy[Tensor]:
    """One tensor, of a fixed shape such as `(2, 3)` or of a signature such as `"(...,n)"`."""
    signature = shape if isinstance(shape, str) else f"({','.join(map(str, shape))})"
    if len(parse(signature)) != 1:
        raise ValueError(f"tensors draws one tensor. Use arrays({signature!r}) for several.")
    return arrays(signature, domain).map(lambda x: Tensor(x[0], requires_grad, dtype=dtype))
