"""`tensor.data`: an array that can be written to, though the arrays in a graph never change.

It shows a copy of the tensor's value. Each write changes that copy, and then hands the tensor
a fresh copy of it as its new value.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from .habits import no_attribute
from .values import Array, read_only


class Mirror:
    """The copy. Once no view of it is left, the next `.data` can use it again."""

    def __init__(self, value: Array) -> None:
        self.value = value  # the tensor's own array, which `buffer` equals
        self.buffer = np.array(value)
        self.link: Callable[[], Link | None] = lambda: None

    def view(self, store: Callable[[Array], None]) -> Data:
        """A view whose writes end in a call of `store`."""
        view: Data = read_only(self.buffer).view(Data)
        view.link = Link(self, store)
        self.link = weakref.ref(view.link)
        return view


class Link:
    """What one `.data` and all views of it share."""

    def __init__(self, mirror: Mirror, store: Callable[[Array], None]) -> None:
        self.mirror, self.store = mirror, store

    def edit(self, view: Data, change: Callable[[Array], object]) -> None:
        """Let `change` write to `view`, and pass the result on; undo it if that fails."""
        mirror, writable = self.mirror, view.view(np.ndarray)
        writable.flags.writeable = True
        try:
            change(writable)
            value = mirror.buffer.copy("K")
            self.store(value)
        except BaseException:
            mirror.buffer[...] = mirror.value
            raise
        mirror.value = value


class Data(np.ndarray[Any, Any]):
    """It is marked read-only, so any write that these methods do not see raises."""

    link: Link | None = None  # None in a copy, which is an ordinary array

    def __array_finalize__(self, parent: Any) -> None:
        if not self.flags.writeable:
            self.link = getattr(parent, "link", None)

    def edit(self, change: Callable[[Array], object]) -> None:
        if self.link is None:
            change(plain(self))
        else:
            self.link.edit(self, change)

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

    def is_all_of(self, value: Array, mirror: Mirror | None) -> bool:
        """Whether this is the whole of `mirror`, and that shows `value`."""
        if self.link is None or self.link.mirror is not mirror or mirror.value is not value:
            return False
        mine, whole = self.__array_interface__, self.link.mirror.buffer.__array_interface__
        same_start = mine["data"][0] == whole["data"][0]
        return same_start and all(mine[k] == whole[k] for k in ("shape", "strides", "typestr"))

    def __getattr__(self, name: str) -> NoReturn:
        no_attribute("tensor", name)  # such as PyTorch's p.data.clamp_(-c, c)

    def __repr__(self) -> str:
        return repr(plain(self))

    def __reduce_ex__(self, protocol: Any) -> Any:
        return np.array(self).__reduce_ex__(protocol)


def plain(value: Any) -> Any:
    """`value` itself, or an ordinary view of it if it is a `Data`."""
    return value.view(np.ndarray) if isinstance(value, Data) else value
