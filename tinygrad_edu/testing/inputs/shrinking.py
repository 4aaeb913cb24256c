"""Let Hypothesis find the simplest input that fails, with no files and no output of its own."""

import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import cycle, islice
from random import Random
from typing import Any, TypeVar
from warnings import catch_warnings

import hypothesis
import numpy as np
from hypothesis import Phase, configuration
from hypothesis import strategies as st
from hypothesis.errors import Flaky, NoSuchExample

Fault = TypeVar("Fault")

ROUND = 12  # examples; in a longer run, Hypothesis mostly varies the ones it already has
HOME_LOCK = threading.RLock()  # Hypothesis has one home folder for all threads


def smallest_fault(
    check: Callable[..., Fault | None], kinds: Sequence[Any], seed: int, examples: int
) -> tuple[Any, Fault] | None:
    """The simplest arguments for which `check` returns a fault, and that fault.

    The strategies in `kinds` take turns, so that no kind of input is left to chance.
    """
    rounds, rng = -(-examples // ROUND), Random(seed)
    if rounds < len(kinds):  # fewer rounds than kinds, so each round covers several
        kinds = [st.one_of(kinds[i::rounds]) for i in range(rounds)]
    settings = hypothesis.settings(
        hypothesis.settings.get_profile("default"),  # not the profile that the user has loaded
        max_examples=min(examples, ROUND),
        phases=[Phase.generate, Phase.shrink],
        database=None,
        deadline=None,
        verbosity=hypothesis.Verbosity.quiet,
    )
    faults: list[tuple[Any, Fault]] = []

    def fails(drawn: Any) -> bool:
        if (fault := check(*drawn)) is not None:
            faults.append((drawn, fault))
        return fault is not None

    with no_files():
        for kind in islice(cycle(kinds), rounds):
            with suppress(NoSuchExample, Flaky):  # a fault that does not repeat counts too
                hypothesis.find(kind, fails, settings=settings, random=rng)
            if faults:
                return faults[-1]
    return None


def shrunk(
    check: Callable[[Any], Fault | None], smaller: Callable[[Any], Any], x: Any, fault: Fault
) -> Fault:
    """Move on to one of `smaller(x)` for as long as one has a fault. Return the last fault."""
    for part in smaller(x):
        if (found := check(part)) is not None:
            return shrunk(check, smaller, part, found)
    return fault


@contextmanager
def quietly() -> Iterator[None]:
    """We chose the unusual inputs, so hide NumPy's warnings about them."""
    with catch_warnings(action="ignore", category=RuntimeWarning), np.errstate(all="ignore"):
        yield


@contextmanager
def no_files() -> Iterator[None]:
    """Hypothesis writes caches even with no database. Send them to a temporary folder."""
    with HOME_LOCK, tempfile.TemporaryDirectory() as folder:
        home = configuration.storage_directory(intent_to_write=False)
        home = getattr(home, "path", home)  # older versions return the path itself
        configuration.set_hypothesis_home_dir(folder)
        try:
            yield
        finally:
            configuration.set_hypothesis_home_dir(home)  # type: ignore[arg-type]
