"""`tensor.data`: an array that can be written to, though the arrays in a graph never change.

It shows a copy of the tensor's value. Each write changes that copy, and then hands the tensor
a fresh copy of it as its new value.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

import numpy as np

from .habits import no_attribute
from .values import Array, read_only

Change = Callable[[Array], object]


class Mirror:
    """The copy. Once nobody holds a view of it, the next `.data` can use it again."""

    def __init__(self, value: Array) -> None:
        self.value = value  # the tensor's own array, which the copy equals
        self.memory = np.array(value).data
        self.array: Callable[[], Array] = lambda: None  # a weak reference; see `view`

    def view(self, store: Callable[[Array], None]) -> Data:
        """A view whose writes end in a call of `store`."""
        array = np.asarray(self.memory)  # every view of this array keeps it alive
        self.array = weakref.ref(array)
        view: Data = read_only(array).view(Data)
        view.mirror, view.link = self, partial(self.edit, store)
        return view

    def edit(self, store: Callable[[Array], None], view: Data, change: Change) -> None:
        """Let `change` write to `view`, and pass the result on; undo it if that fails."""
        writable = view.view(np.ndarray)
        writable.flags.writeable = True
        try:
            change(writable)
            value = self.array().copy("K")
            store(value)
        except BaseException:
            self.array()[...] = self.value
            raise
        self.value = value


class Data(np.ndarray[Any, Any]):
    """It is marked read-only, so any write that these methods do not see raises."""

    link: Callable[[Data, Change], None] | None = None  # None in a copy, an ordinary array
    mirror: Mirror | None = None  # None unless this is the whole `.data`

    def __array_finalize__(self, parent: Any) -> None:
        if not self.flags.writeable:
            self.link = getattr(parent, "link", None)

    def edit(self, change: Change) -> None:
        if self.link is None:
            change(plain(self))
        else:
            self.link(self, change)

    def __setitem__(self, index: Any, value: Any) -> None:
        self.edit(lambda array: array.__setitem__(index, value))

    def fill(self, value: Any) -> None:
        self[...] = value

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **options: Any) -> Any:
        run = getattr(ufunc, method)
        inputs = [plain(arg) for arg in args]
        if method == "at" and isinstance(args[0], Data):
            return args[0].edit(lambda array: run(array, *inputs[1:]))
        target = options.get("out", (None,))[0]
        options = {key: plain(option) for key, option in options.items()}
        if not isinstance(target, Data):
            return run(*inputs, **options)
        target.edit(lambda array: run(*inputs, **{**options, "out": array}))
        return target

    def __getattr__(self, name: str) -> NoReturn:
        no_attribute("tensor", name)  # such as PyTorch's p.data.clamp_(-c, c)

    def __repr__(self) -> str:
        return repr(plain(self))

    def __reduce_ex__(self, protocol: Any) -> Any:
        return np.array(self).__reduce_ex__(protocol)


def plain(value: Any) -> Any:
    """`value` itself, or an ordinary view of it if it is a `Data`."""
    return value.view(np.ndarray) if isinstance(value, Data) else value
