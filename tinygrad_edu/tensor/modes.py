"""Switch the recording of graphs off, or on again."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from ..core.node import recording


class set_recording:
    """Switch recording on or off in a `with` block, or for each call of a function."""

    def __init__(self, on: bool) -> None:
        self.on = on
        self.tokens: list[Any] = []

    def __enter__(self) -> None:
        self.tokens.append(recording.set(self.on))

    def __exit__(self, *error: object) -> None:
        recording.reset(self.tokens.pop())

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        on = self.on

        @wraps(function)
        def switched(*args: Any, **options: Any) -> Any:
            with set_recording(on):
                return function(*args, **options)

        return switched


def no_grad(function: Callable[..., Any] | None = None) -> Any:
    """Compute without recording a graph. Use it in `with`, or as a decorator.

    >>> import tinygrad_edu as te
    >>> with te.no_grad():
    ...     y = 2 * te.Tensor(1.0, requires_grad=True)
    >>> y.requires_grad
    False
    """
    return set_recording(False) if function is None else set_recording(False)(function)
