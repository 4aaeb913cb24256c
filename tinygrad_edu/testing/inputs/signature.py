"""Shape signatures in the style of NumPy's generalised ufuncs, such as `"(m,k),(k,n)"`."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from ...core.op import Array

# One input's axes: an optional leading `...`, then names and fixed sizes.
Axes = tuple[str | int, ...]

BATCH = "..."
AXIS = r"([^\W\d]\w*|[1-9]\d*)"
INPUT = rf"\(((\.\.\.|{AXIS})(,{AXIS})*,?)?\)"


def parse(signature: str) -> list[Axes]:
    """The axes of each input. Outputs, after `->`, are allowed and not used.

    >>> parse("(...,n), (n,3), () -> (...,3)")
    [('...', 'n'), ('n', 3), ()]
    """
    inputs = re.sub(r"\s", "", signature).partition("->")[0]
    if not re.fullmatch(f"{INPUT}(,{INPUT})*", inputs):
        raise ValueError(
            f"Cannot read the signature {signature!r}. Give each input's shape in brackets, "
            'as in "(m,k),(k,n)", "(...,3)", or "()" for a scalar. An axis is a name, a size '
            "of at least 1, or a leading ... for any batch axes."
        )
    groups = [re.findall(r"[\w.]+", group) for group in inputs.split("),")]
    return [tuple(int(x) if x.isdecimal() else x for x in group) for group in groups]


def shortened(signature: str, arrays: Sequence[Array]) -> Iterator[tuple[Array, ...]]:
    """Smaller arrays that still fit: one position of a named or a batch axis is left out."""
    places = defaultdict(list)  # for each name, which axes of which arrays have it
    for number, (axes, x) in enumerate(zip(parse(signature), arrays, strict=True)):
        names = [axis for axis in reversed(axes) if axis != BATCH]
        names += [f"batch axis {i}" for i in range(x.ndim - len(names))]
        for axis, name in enumerate(reversed(names)):
            if isinstance(name, str) and x.shape[axis] > 1:
                places[name, x.shape[axis]].append((number, axis))
    for (_, size), pairs in places.items():
        for position in range(size):
            parts = list(arrays)
            for number, axis in pairs:
                parts[number] = np.delete(parts[number], position, axis)
            yield tuple(parts)
