"""`jit`: keep a program for each kind of call, and run the plain function where none holds."""

import contextlib
import functools
import sys
import threading
import warnings
from collections.abc import Callable
from types import MethodType
from typing import Any, overload

from ..extras import require
from .kinds import is_same
from .script import Miss
from .survey import survey
from .trace.program import Untraceable
from .trace.tracer import active
from .variant import Interrupted, Variant, argument_names

BACKENDS = ("numpy", "numba")
MOST_VARIANTS = 32
MOST_ATTEMPTS = 4  # programs to start in one call, before running the plain function
PATIENCE = 3  # a branch that goes the other way this often gets a program of its own
WORTH_A_TRACE = 100  # calls
LOWERED_AT_ONCE = 4  # later programs must first show that they are used...
WORTH_LOWERING = 20  # ...this many times

# A trace puts stand-ins into objects that other threads can see, so only one runs at a time.
TRACING = threading.RLock()
LONGEST_WAIT = 20  # seconds


class NotCompiledWarning(UserWarning):
    """A `jit` function runs as plain Python. Its results are right, but it is no faster."""


class Compiled:
    """What `jit` returns. Call it as you would call the function."""

    jit_follows = ("__wrapped__",)  # all that another jit function needs to see of this one
    __wrapped__: Callable[..., Any]

    def __init__(self, function: Callable[..., Any], backend: str) -> None:
        self.__name__ = type(function).__name__
        functools.update_wrapper(self, function, updated=())
        self.backend = backend
        self.variants: list[Variant] = []  # the one that was used last comes first
        self.latest: Callable[..., Any] = no_program
        self.numbers: dict[str, Any] = {}  # the constants of earlier traces, by path
        self.varying: set[str] = set()  # the numbers that have changed, and so are inputs
        self.traces = self.detours = self.strikes = 0
        self.unpaid = 0  # traces since the programs last served many calls in a row
        self.served = 0  # the calls that they had served at the last trace
        self.refusal: str | None = None  # why it traces no more

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        if active.get() is not None:  # inside another jit function, be part of its program
            return self.__wrapped__(*args, **keywords)
        result = self.latest(args, keywords)
        if type(result) is not Miss:
            return result
        result, refusal = self.search(args, keywords, result)
        if type(result) is Miss:
            result = self.__wrapped__(*args, **keywords)
            if refusal:  # only now is it clear that the fault was not the call's own
                self.stop_tracing(refusal)
        return result

    def search(self, args: Any, keywords: dict[str, Any], miss: Miss) -> tuple[Any, str | None]:
        """Serve the call by another program or a new one. Otherwise a Miss, and any refusal."""
        if not TRACING.acquire(timeout=LONGEST_WAIT):  # a trace may be waiting for this thread
            return miss, None
        try:
            result = self.try_variants(args, keywords, miss)
            if type(result) is Miss and self.should_trace(result):
                result = self.trace_and_run(args, keywords)
            return result, None
        except Untraceable as refusal:
            return miss, str(refusal)
        except RecursionError:
            return miss, "what it can reach is nested too deeply"
        except Interrupted:
            is_last_try = self.unpaid == MOST_VARIANTS
            return miss, "it gives a warning again and again" if is_last_try else None
        finally:
            TRACING.release()

    @property
    def source(self) -> str:
        """The program of the latest call, as a module that needs NumPy alone."""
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

    def use(self, variant: Variant) -> None:
        others = [other for other in self.variants if other is not variant]
        self.variants = [variant, *others][:MOST_VARIANTS]
        self.latest = variant.run

    def try_variants(self, args: Any, keywords: dict[str, Any], miss: Miss) -> Any:
        """Try the programs in turn, after the latest one gave `miss`."""
        attempts = 0
        for position, variant in enumerate(self.variants):
            result = miss if miss.ran and not position else variant.run(args, keywords)
            if type(result) is not Miss:
                self.use(variant)
                return result
            if result.cause in variant.readings:
                return self.discard(variant, result)
            if result.ran:
                miss, attempts = result, attempts + 1
            if attempts == MOST_ATTEMPTS:
                break
        return miss

    def discard(self, variant: Variant, miss: Miss) -> Miss:
        """Drop a program that was built on data which has changed."""
        self.variants = [other for other in self.variants if other is not variant]
        self.latest = no_program
        self.strikes = self.strikes + 1 if variant.hits <= 1 else 0
        return Miss(miss.cause)

    def should_trace(self, miss: Miss) -> bool:
        """Whether a new program is likely to pay. Raises `Untraceable` once none will."""
        self.detours += miss.ran
        if self.refusal is not None or (miss.ran and self.detours % PATIENCE):
            return False
        if self.strikes >= 2:
            raise Untraceable(
                f"{miss.cause} leaves NumPy, and is new at each call; write .item() for "
                "float(), and call other libraries outside"
            )
        served = sum(variant.hits for variant in self.variants)
        self.unpaid = 1 if served - self.served >= WORTH_A_TRACE else self.unpaid + 1
        self.served = served
        if self.unpaid > MOST_VARIANTS:
            raise Untraceable(
                f"{miss.cause} keeps changing, and each change needs a new program"
            )
        return True

    def trace_and_run(self, args: Any, keywords: dict[str, Any]) -> Any:
        """Make a program for this call, and let it serve the call."""
        variant = self.trace(args, keywords)
        result = variant.run(args, keywords)
        if type(result) is Miss and not result.ran:
            raise Untraceable(f"jit cannot follow {result.cause}")
        self.use(variant)
        if self.backend == "numba":
            self.prepare_loops(variant, args, keywords)
        return result

    def prepare_loops(self, variant: Variant, args: Any, keywords: dict[str, Any]) -> None:
        """Compile the program that the next call will need, which may not be this one.

        A first step differs from the rest: it creates the optimizer's state, for one.
        """
        is_early = self.traces <= LOWERED_AT_ONCE
        variant.lower(after=WORTH_LOWERING)
        if is_early and not variant.fits(args, keywords):
            with contextlib.suppress(Untraceable, Interrupted):
                variant = self.trace(args, keywords)
                self.use(variant)
        if is_early:
            variant.lower()

    def trace(self, args: Any, keywords: dict[str, Any]) -> Variant:
        """Trace the call. A number that is new, or has changed, becomes an input."""
        function, call = self.__wrapped__, [list(args), dict(keywords)]
        names = argument_names(function, len(args))
        reach = survey(function, call, names, self.varying)
        changed = {
            path
            for path, number in reach.numbers.items()
            if self.traces and not is_same(number, self.numbers.get(path))
        }
        self.numbers |= reach.numbers
        self.traces += 1
        if changed:
            self.varying |= changed
            reach = survey(function, call, names, self.varying)
        return Variant(function, call, reach)

    def stop_tracing(self, cause: str) -> None:
        self.refusal = cause
        message = f"te.jit runs {self.__name__} as plain Python, since {cause}."
        warnings.warn(message, NotCompiledWarning, stacklevel=3)

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> Any:
        """Programs stay behind: a copy traces anew."""
        if getattr(sys.modules.get(self.__module__), self.__name__, None) is self:
            return self.__name__
        return Compiled, (self.__wrapped__, self.backend)

    def __repr__(self) -> str:
        return f"jit({self.__name__}, backend={self.backend!r})"


def no_program(args: Any, keywords: dict[str, Any]) -> Miss:
    """What stands in for the latest program while there is none."""
    return Miss("the call")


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
