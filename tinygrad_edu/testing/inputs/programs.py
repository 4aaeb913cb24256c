"""Random NumPy programs, for testing an engine on many different graphs."""

import ast
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from ...core.op import Array
from ...expressions import subscript
from .layouts import atom, source

MAX_SIZE = 64  # elements in one intermediate value
LIMIT = 100.0  # the largest magnitude of an element, so that nothing overflows

# Each is defined for all real inputs. {0} and {1} are earlier values. The constants at the
# kinks are ones that no step is likely to give.
UNARY = """
    -{0} | 2.5 * {0} | {0} - 1 | {0} ** 2 | np.sin({0}) | np.cos({0}) | np.tanh({0})
    | np.arctan({0}) | np.exp(np.sin({0})) | np.log(1 + {0} ** 2) | np.sqrt(1 + {0} * {0})
    | 1 / (2 + np.cos({0})) | np.transpose({0}) | np.ravel({0}) | np.expand_dims({0}, 0)
    | np.sum({0}) | np.mean({0}) | np.stack([{0}, {0}])
    | np.abs({0} - 0.137) | np.maximum({0}, 0.219) | np.clip({0}, -0.713, 0.917)
"""
BINARY = """
    {0} + {1} | {0} - {1} | {0} * {1} | {0} / (1 + {1} ** 2) | np.logaddexp({0}, {1})
    | (2 + np.sin({0})) ** np.cos({1}) | {0} @ {1} | {0} @ np.transpose({1})
    | np.concatenate([np.ravel({0}), np.ravel({1})]) | np.expand_dims({0}, -1) * np.ravel({1})
    | np.maximum({0}, {1} + 0.173) | np.minimum({0}, {1} - 0.291)
    | np.where({0} > 0.119, {0} + 0 * {1}, {1} + 0 * {0})
"""
ALONG = """
    np.sum({0}, axis={axis}) | np.mean({0}, axis={axis}, keepdims=True)
    | np.var({0}, axis={axis}) | np.cumsum({0}, axis={axis}) | np.roll({0}, 1, axis={axis})
    | np.prod(2 + np.sin({0}), axis={axis}) | np.swapaxes({0}, 0, {axis})
    | np.concatenate([{0}, {0}], axis={axis})
    | np.max({0}, axis={axis}) | np.min({0}, axis={axis}, keepdims=True)
"""
KINKED = "abs|max|min|clip|where"


@dataclass(frozen=True, repr=False, eq=False)
class Program:
    """A function written in NumPy, with inputs that fit it. Call it on arrays or tensors.

    Its result is one number, which every step contributes to.
    """

    source: str
    inputs: tuple[Array, ...]

    def function(self, numpy: Any = np) -> Any:
        """The program as a Python function, with `numpy` as its `np`."""
        namespace = {"np": numpy}
        exec(self.source, namespace)
        return namespace["program"]

    def __call__(self, *inputs: Any) -> Any:
        return self.function()(*inputs)

    def __repr__(self) -> str:
        return f"{self.source}inputs = [{', '.join(map(source, self.inputs))}]"


def evaluate(expression: str, values: dict[str, Array]) -> Array:
    """The value of a step, or None if its operands do not fit or it is too large or empty."""
    try:
        value = np.asarray(eval(expression, {"np": np}, values))
    except (ValueError, IndexError):
        return None
    fits = 0 < value.size <= MAX_SIZE and value.ndim <= 4 and np.abs(value).max() <= LIMIT
    return value if fits else None


@st.composite
def programs(draw: st.DrawFn, max_steps: int = 8, kinks: bool = True) -> Program:
    """A random expression graph, with shared subexpressions, broadcasting and indexing.

    `kinks=False` leaves out `abs`, `maximum`, `where` and their like.
    """
    count = draw(st.integers(1, 3))
    shapes = draw(hnp.mutually_broadcastable_shapes(num_shapes=count, max_dims=3, max_side=3))
    # The values are generic on purpose: at a tie, two right engines may differ.
    rng = np.random.default_rng(draw(st.integers(0, 255)))
    inputs = tuple(np.asarray(rng.uniform(-2, 2, shape)) for shape in shapes.input_shapes)
    values = {f"x{i}": x for i, x in enumerate(inputs)}
    lines = [f"def program({', '.join(values)}):"]
    unused = list(values)
    for _ in range(draw(st.integers(1, max_steps))):
        names = st.sampled_from(list(reversed(values)))
        a, b = draw(names), draw(names)
        expression = draw(steps(a, b, values[a].shape, kinks))
        if evaluate(expression, values) is None:
            expression = f"np.sin({a}) * np.mean({b})"
        name = f"v{len(lines)}"
        values[name] = evaluate(expression, values)
        lines.append(f"    {name} = {expression}")
        unused = [old for old in unused if not re.search(rf"\b{old}\b", expression)] + [name]
    # Unequal weights, because a plain sum would not notice elements that swap places.
    terms = [f"np.sum(np.ravel({v}) * np.cos(np.arange({values[v].size})))" for v in unused]
    lines.append(f"    return {' + '.join(terms)}")
    return Program("\n".join(lines) + "\n", inputs)


@st.composite
def steps(draw: st.DrawFn, a: str, b: str, shape: tuple[int, ...], kinks: bool) -> str:
    """An expression in the earlier values `a`, which has `shape`, and `b`."""
    kind = draw(st.sampled_from([UNARY, BINARY, BINARY, *([ALONG, "index"] if shape else [])]))
    if kind == "index":  # slices and integers, integer arrays that may repeat, or a mask
        few = hnp.array_shapes(max_dims=2, max_side=3)
        indices = st.one_of(
            hnp.basic_indices(shape, allow_newaxis=True, max_dims=3),
            hnp.integer_array_indices(shape[:1], result_shape=few),
            hnp.integer_array_indices(shape, result_shape=few),
            hnp.arrays(bool, shape[:1], fill=st.nothing()),
        )
        return ast.unparse(subscript(ast.Name(a), draw(indices), atom))
    forms = [form.strip() for form in kind.split("|") if kinks or not re.search(KINKED, form)]
    axis = draw(st.integers(-len(shape), len(shape) - 1)) if kind == ALONG else None
    return draw(st.sampled_from(forms)).format(a, b, axis=axis)
