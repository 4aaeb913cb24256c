"""Shape signatures in the style of NumPy's generalised ufuncs, such as `"(m,k),(k,n)"`."""

import re

# One input's axes: an optional leading `...`, then names and fixed sizes.
Axes = tuple[str | int, ...]

BATCH = "..."
GROUP = r"\(([^()]*)\)"


def parse(signature: str) -> list[Axes]:
    """The axes of each input. Outputs, after `->`, are allowed and not used.

    >>> parse("(...,n), (n,3), () -> (...,3)")
    [('...', 'n'), ('n', 3), ()]
    """
    if not isinstance(signature, str):
        raise TypeError(
            f'A signature is a string such as "(m,k),(k,n)", not {signature!r}. '
            "To check at values of your own, call gradcheck."
        )
    inputs = re.sub(r"\s", "", signature).partition("->")[0]
    if not re.fullmatch(f"{GROUP}(,{GROUP})*", inputs):
        raise ValueError(
            f"Cannot read the signature {signature!r}. Give each input's shape in brackets, "
            'as in "(m,k),(k,n)", "(...,n)", "(3,3)", or "()" for a scalar.'
        )
    return [parse_axes(group, signature) for group in re.findall(GROUP, inputs)]


def parse_axes(group: str, signature: str) -> Axes:
    words = group.removesuffix(",").split(",") if group else []
    for position, word in enumerate(words):
        is_size = word.isdecimal() and int(word) > 0
        if not (is_size or word.isidentifier() or (word == BATCH and position == 0)):
            raise ValueError(
                f"Cannot read the axis {word!r} in the signature {signature!r}. An axis is a "
                "name, a size of at least 1, or a leading ... for any batch axes."
            )
    return tuple(int(word) if word.isdecimal() else word for word in words)
