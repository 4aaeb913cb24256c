"""What `np`, `np.random`, `math` and cached functions are while a function is traced.

NumPy hands most calls to a tracer among their arguments. These are the ones that it does not.
"""

import math
from collections.abc import Callable
from functools import cache, partial
from types import ModuleType
from typing import Any

import numpy as np

from ..tensor.tensor import Tensor
from ..tensor.values import Array, to_array
from .kinds import CACHED
from .trace.program import GENERATORS, find
from .trace.tracer import Tracer, active, pinned, record, refuse

MAKERS = {"zeros", "ones", "full", "eye", "identity", "empty", "arange", "linspace"}
MAKERS |= {"ascontiguousarray"}


class TracedModule(ModuleType):
    """What the function's `np` or `math` is meanwhile: some functions know tracers."""

    def __init__(self, module: ModuleType, adapt: Callable[[str, Any], Any]) -> None:
        super().__init__(module.__name__)
        self.__getattr__ = lambda name: (  # type: ignore[method-assign]
            adapt(name, getattr(module, name)) if active.get() else getattr(module, name)
        )


def new_array(function: Any, data: Any, dtype: Any = None, **options: Any) -> Array:
    """np.array or np.asarray. NumPy itself would turn a tracer into its present value."""
    if isinstance(data, Tensor) or type(data) is Tracer:
        if options.keys() <= {"copy"}:
            return to_array(data, dtype, options.get("copy", function is np.array or None))
    elif function is not np.array and not find(Tracer, data) + find(Tensor, data):
        return function(data, dtype, **options)
    return record(function, data, dtype, **options)


def seeded_generator(seed: Any = None) -> Any:
    """np.random.default_rng. Its draws are constants, so the program checks the seed."""
    is_ready = isinstance(seed, np.random.Generator)
    return seed if is_ready else np.random.default_rng(pinned(seed))


@cache
def from_math(name: str, attribute: Any) -> Any:
    """One of `math`'s functions, as a step. By itself it would take a tracer's value."""

    def call(*args: Any, **options: Any) -> Any:
        is_step = find(Tracer, args) and not find(Tensor, args)
        return record(attribute, *args, **options) if is_step else attribute(*args, **options)

    return call if callable(attribute) else attribute


class Libraries:
    """Makes the stand-ins for one trace. `generator` gives that of a random generator."""

    def __init__(self, generator: Callable[[Any], Tracer]) -> None:
        self.generator = generator
        self.in_cache = False  # whether a function under `functools.cache` is running

    def stand_in(self, thing: Any) -> Any:
        """The stand-in for a module, for a function taken from one, or for a cache."""
        if isinstance(thing, CACHED):
            return self.cached(thing)
        if isinstance(thing, ModuleType):
            adapters: Any = {np: self.from_numpy, np.random: self.from_random, math: from_math}
            return TracedModule(thing, adapters[thing])
        adapt = from_math if thing.__self__ is math else self.from_random
        return adapt(thing.__name__, thing)

    def cached(self, function: Any) -> Any:
        """The arrays that `function` makes outlive the trace, so they must be real ones."""

        def call(*args: Any, **options: Any) -> Any:
            args, options = pinned((args, options))
            was_in_cache, self.in_cache = self.in_cache, True
            try:
                return function(*args, **options)
            finally:
                self.in_cache = was_in_cache

        return call

    def from_numpy(self, name: str, attribute: Any) -> Any:
        if name in ("array", "asarray", "asanyarray") and not self.in_cache:
            return partial(new_array, attribute)
        if name in MAKERS and not self.in_cache:  # the new array may be written to
            return partial(record, np.zeros if name == "empty" else attribute)
        return TracedModule(attribute, self.from_random) if name == "random" else attribute

    def from_random(self, name: str, attribute: Any) -> Any:
        owner = getattr(attribute, "__self__", None)
        if name in ("seed", "set_state"):
            return lambda *args, **options: refuse("seeds a random generator")
        if name == "default_rng":
            return seeded_generator
        if not isinstance(owner, GENERATORS):
            return attribute
        return getattr(self.generator(owner), name)
