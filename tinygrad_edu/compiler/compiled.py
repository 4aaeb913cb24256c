"""`jit`: keep a program for each kind of call, and run the plain function where none holds."""

import functools
import sys
import warnings
from collections.abc import Callable
from types import MethodType
from typing import Any, overload

from ..extras import require
from .capture.copier import Transparent
from .trace.recording import ERROR_STATE, is_strict
from .variant import Miss, Variant

BACKENDS = ("numpy", "numba")
MOST_VARIANTS = 32
MOST_REFUSALS = 4
MOST_ATTEMPTS = 4  # programs to start in one call, before running the plain function
PATIENCE = 3  # a branch that goes the other way this often gets a program of its own
WORTH_A_TRACE = 100  # calls
LOWERED_AT_ONCE = 4  # later programs go to numba only after they have served...
WORTH_LOWERING = 20  # ...this many calls


class NotCompiledWarning(UserWarning):
    """A `jit` function runs as plain Python. Its results are right, but it is no faster."""


class Compiled(Transparent):
    """What `jit` returns. Call it as you would call the function."""

    def __init__(self, function: Callable[..., Any], backend: str) -> None:
        self.__name__ = type(function).__name__
        functools.update_wrapper(self, function, updated=())
        self.backend = backend
        self.variants: list[Variant] = []  # the one that was used last comes first
        self.refused: list[Variant] = []  # the kinds of call that have no program
        self.latest: Callable[..., Any] = lambda args, keywords: Miss("the call")
        self.numbers: dict[str, Any] = {}  # see `Copier`
        self.traces = self.detours = 0
        self.unpaid = 0  # traces since the programs last served many calls in a row
        self.served = 0  # the calls that they had served at the last trace
        self.refusal: str | None = None  # the cause that the warning gave

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        if is_strict(ERROR_STATE.get()):  # a program would not raise where NumPy does
            return self.__wrapped__(*args, **keywords)
        result = self.latest(args, keywords)
        if type(result) is Miss:
            result = self.try_variants(args, keywords, result)
        return (
            self.trace_or_fall_back(args, keywords, result) if type(result) is Miss else result
        )

    def try_variants(self, args: Any, keywords: dict[str, Any], miss: Miss) -> Any:
        """Try the other programs in turn, after the latest one gave `miss`."""
        attempts = 0
        for variant in self.variants[1:]:
            result = variant.run(args, keywords)
            if type(result) is not Miss:
                self.use(variant)
                return result
            if result.ran:
                miss, attempts = result, attempts + 1
            if attempts == MOST_ATTEMPTS:
                break
        return miss

    def trace_or_fall_back(self, args: Any, keywords: dict[str, Any], miss: Miss) -> Any:
        """Serve the call by a new program if one is likely to pay, or else by the function."""
        variant = refusal = None
        self.detours += miss.ran
        if not (miss.ran and self.detours % PATIENCE) and not self.is_refused(args, keywords):
            if self.may_trace():
                variant = self.trace(args, keywords)
                result = Miss("") if variant.refusal else variant.run(args, keywords)
                if type(result) is not Miss:
                    self.use(variant)
                    if self.backend == "numba":
                        self.prepare_loops(variant, args, keywords)
                    return result
                if not miss.ran:  # a rare branch runs plain without a warning
                    refusal = variant.refusal or f"jit cannot follow {result.cause}"
            else:
                refusal = f"{miss.cause} keeps changing, and each change needs a new program"
        result = self.__wrapped__(*args, **keywords)
        if refusal:  # only now is it clear that the call itself has no error
            self.refused += [variant] if variant else []
            self.warn(refusal)
        return result

    def is_refused(self, args: Any, keywords: dict[str, Any]) -> bool:
        """Whether this kind of call, or too many others, could not be traced."""
        is_enough = len(self.refused) >= MOST_REFUSALS
        return is_enough or any(variant.fits(args, keywords) for variant in self.refused)

    def may_trace(self) -> bool:
        """Whether the programs serve enough calls to pay for their traces."""
        served = sum(variant.hits for variant in self.variants)
        self.unpaid = 1 if served - self.served >= WORTH_A_TRACE else self.unpaid + 1
        self.served = served
        return self.unpaid <= MOST_VARIANTS

    def trace(self, args: Any, keywords: dict[str, Any]) -> Variant:
        self.traces += 1
        return Variant(self.__wrapped__, args, keywords, self.numbers)

    def use(self, variant: Variant) -> None:
        others = [other for other in self.variants if other is not variant]
        self.variants, self.latest = [variant, *others][:MOST_VARIANTS], variant.run

    def prepare_loops(self, variant: Variant, args: Any, keywords: dict[str, Any]) -> None:
        """Compile the program that the next call will need, which may not be this one.

        A first step differs from the rest: it creates the optimizer's state, for one.
        """
        variant.lower(after=WORTH_LOWERING)
        if self.traces <= LOWERED_AT_ONCE:
            variant = variant if variant.fits(args, keywords) else self.trace(args, keywords)
            if not variant.refusal:
                self.use(variant)
                variant.lower()

    def warn(self, cause: str) -> None:
        if self.refusal is None:
            self.refusal = cause
            message = f"te.jit runs {self.__name__} as plain Python, since {cause}."
            warnings.warn(message, NotCompiledWarning, stacklevel=4)

    @property
    def source(self) -> str:
        """The program of the latest compiled call, as a module that needs NumPy alone."""
        return self.newest().source.text

    @property
    def loops(self) -> str | None:
        """What numba compiled that program from; None if it has not."""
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

    def __repr__(self) -> str:
        return f"jit({self.__name__}, backend={self.backend!r})"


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
    if backend not in BACKENDS:
        raise ValueError(f"There is no backend {backend!r}. Use 'numpy' or 'numba'.")
    if backend == "numba":
        require("numba", "fast")
        require("scipy", "fast")
    if f is None:
        return functools.partial(jit, backend=backend)
    if not callable(f):
        raise TypeError(f"jit takes a function, not {f!r}. Write jit(f, backend='numba').")
    return Compiled(f, backend)
