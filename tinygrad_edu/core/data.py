"""`tensor.data`: an array that can be written to, though the arrays in a graph never change."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .values import Array, is_basic, read_only


class Data(np.ndarray[Any, Any]):
    """A read-only view. A write goes to a copy, and `store` makes that the tensor's new value.

    Arrays that NumPy derives from it (`.T`, `.copy()`) have no `store`, and act as plain ones.
    """

    store: Callable[[Array], None] | None = None
    latest: Array = None  # the value with this view's own writes in it

    def plain(self) -> Array:
        """The current value, as an ordinary array."""
        return self.view(np.ndarray) if self.store is None else read_only(self.latest)

    def edit(self, change: Callable[[Array], object]) -> None:
        """Let `change` write to a copy, and hand the copy to the tensor."""
        if self.store is None:
            if not self.flags.writeable:
                raise ValueError(
                    "This view of a tensor's data is read-only. "
                    "Write t.data[index] = value, or edit a .copy()."
                )
            change(self.plain())
            return
        edited = np.array(self.latest)
        change(edited)
        self.store(edited)
        self.latest = edited

    def __getitem__(self, index: Any) -> Any:
        part = self.plain()[index]
        if self.store is not None and isinstance(part, np.ndarray) and is_basic(index):
            return data_view(part, partial(self.replace_part, index, [part]))
        return part

    def replace_part(self, index: Any, known: list[Array], new: Array) -> None:
        """The `store` of a slice, which last saw the values in `known`."""
        if not np.array_equal(self.latest[index], known[0], equal_nan=True):
            raise stale_view()
        self[index] = known[0] = new

    def __setitem__(self, index: Any, value: Any) -> None:
        self.edit(lambda array: array.__setitem__(index, plain(value)))

    def fill(self, value: Any) -> None:
        self[...] = value

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **options: Any) -> Any:
        run = getattr(ufunc, method)
        inputs = [plain(arg) for arg in args]
        if method == "at" and isinstance(args[0], Data):
            return args[0].edit(lambda array: run(array, *inputs[1:]))
        target = options.get("out", (None,))[0]
        if not isinstance(target, Data):
            return run(*inputs, **{key: plain(option) for key, option in options.items()})
        target.edit(lambda array: run(*inputs, **{**options, "out": array}))
        return target if target.store is None else data_view(target.latest, target.store)

    def __repr__(self) -> str:
        return repr(self.plain())

    def __reduce_ex__(self, protocol: Any) -> Any:
        return np.array(self.plain()).__reduce_ex__(protocol)


def data_view(value: Array, store: Callable[[Array], None]) -> Data:
    """View `value`, and send each edited copy of it to `store`."""
    view: Data = read_only(value).view(Data)
    view.store, view.latest = store, value
    return view


def plain(value: Any) -> Any:
    """`value` itself, or the ordinary array behind it if it is a `Data`."""
    return value.plain() if isinstance(value, Data) else value


def stale_view() -> ValueError:
    """The error for a write that would bring back values which the tensor no longer has."""
    return ValueError("The tensor has changed since this .data was taken. Take .data again.")
