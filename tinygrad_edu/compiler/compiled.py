"""`jit`: keep a program for each kind of call, and run the plain function where none holds."""

import functools
import sys
import warnings
from collections.abc import Callable
from types import MethodType
from typing import Any, overload

from ..extras import require
from .capture.script import Miss
from .trace.recording import ERROR_STATE, is_strict
from .variant import Variant

MOST_PROGRAMS = 64


class NotCompiledWarning(UserWarning):
    """A `jit` function runs as plain Python. Its results are right, but it is no faster."""


class Compiled:
    """What `jit` returns. Call it as you would call the function."""

    def __init__(self, function: Callable[..., Any], backend: str) -> None:
        self.__name__, self.__wrapped__ = type(function).__name__, function
        functools.update_wrapper(self, function, updated=())
        self.backend = backend
        self.variants: list[Variant] = []  # the one that was used last comes first
        self.numbers: dict[str, Any] = {}  # see `Copier`
        self.misses = 0  # calls that found no program
        self.next_trace = 0  # until there are this many, they run the plain function
        self.refusal: str | None = None  # the cause that the warning gave

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        if is_strict(ERROR_STATE.get()):  # a program would not raise where NumPy does
            return self.__wrapped__(*args, **keywords)
        variants, cause, is_detour = self.variants, "the call", False
        for variant in variants:
            result = variant.run(args, keywords)
            if type(result) is not Miss:
                if variant is not variants[0]:
                    self.variants = [variant, *(v for v in variants if v is not variant)]
                return result
            cause, is_detour = result.cause, is_detour or result.ran
        return self.trace(args, keywords, cause, is_detour)

    def trace(self, args: Any, keywords: Any, cause: str, is_detour: bool) -> Any:
        """Serve a call by a new program, or else by the function. A detour is a new branch."""
        function = self.__wrapped__
        self.misses += 1
        if self.misses < self.next_trace:
            return function(*args, **keywords)
        if is_detour:  # there may be very many branches, so wait longer after each one
            self.next_trace = 2 * self.misses
        refusal = f"{cause} keeps changing, and each change needs a new program"
        if len(self.variants) < MOST_PROGRAMS:
            variant = Variant(function, args, keywords, self.numbers, self.backend)
            result = Miss("") if variant.refusal else variant.run(args, keywords)
            if type(result) is not Miss:
                self.variants = [variant, *self.variants]
                return result
            refusal = variant.refusal or f"jit cannot follow {result.cause}"
        self.next_trace = 2 * self.misses  # another kind of call may still compile
        result = function(*args, **keywords)  # an error of its own needs no warning
        if not self.refusal and not is_detour:  # a detour may be a loss that is not finite
            self.refusal = refusal
            message = f"te.jit runs {self.__name__} as plain Python, since {refusal}."
            warnings.warn(message, NotCompiledWarning, stacklevel=3)
        return result

    @property
    def source(self) -> str:
        """The program of the latest compiled call, as a module that needs only NumPy."""
        return self.newest().source

    @property
    def loops(self) -> str | None:
        """The loops that numba compiled for that program, or None."""
        return self.newest().loops

    def newest(self) -> Variant:
        if not self.variants:
            cause = f"it is not compiled: {self.refusal}" if self.refusal else "call it first"
            raise RuntimeError(f"{self.__name__} has no program yet; {cause}.")
        return self.variants[0]

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> Any:
        """Programs stay behind: a copy traces anew."""
        if getattr(sys.modules.get(self.__module__), self.__name__, None) is self:
            return self.__name__
        return Compiled, (self.__wrapped__, self.backend)


@overload
def jit(f: Callable[..., Any], backend: str = "numpy") -> Compiled: ...
@overload
def jit(*, backend: str = "numpy") -> Callable[[Callable[..., Any]], Compiled]: ...
def jit(f: Callable[..., Any] | None = None, backend: str = "numpy") -> Any:
    """Compile `f`: a function, or a whole training step with `backward()` and `opt.step()`.

    The result is called like `f` and does what `f` does. Its `.source` is the program, in
    plain NumPy. With `backend="numba"`, that program runs as fused loops.

    >>> import numpy as np
    >>> import tinygrad_edu as te
    >>> slope = te.jit(te.grad(lambda x: (x * x).sum()))
    >>> slope(np.array([1.0, 2.0]))
    array([2., 4.])
    >>> print(slope.source)
    import numpy as np
    ...
    """
    if backend not in ("numpy", "numba"):
        raise ValueError(f"There is no backend {backend!r}. Use 'numpy' or 'numba'.")
    if backend == "numba" and require("numba", "fast").config.DISABLE_JIT:
        backend = "numpy"
    if f is None:
        return functools.partial(jit, backend=backend)
    if not callable(f):
        raise TypeError(f"jit takes a function, not {f!r}. Write jit(f, backend='numba').")
    return Compiled(f, backend)
