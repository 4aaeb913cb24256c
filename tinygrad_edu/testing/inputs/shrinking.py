"""Let Hypothesis find the simplest input that fails, with no files and no output of its own."""

import tempfile
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import hypothesis
import numpy as np
from hypothesis import HealthCheck, Phase, configuration
from hypothesis import strategies as st
from hypothesis.errors import Flaky

Fault = TypeVar("Fault")

ROUND = 12  # examples; in a longer run, Hypothesis mostly varies the ones it already has
HOME_LOCK = threading.RLock()  # Hypothesis has one home folder for all threads
SETTINGS = hypothesis.settings(
    hypothesis.settings.get_profile("default"),  # not the profile that the user has loaded
    phases=[Phase.generate, Phase.shrink],
    database=None,
    deadline=None,
    derandomize=False,
    print_blob=False,
    report_multiple_bugs=False,
    suppress_health_check=list(HealthCheck),
    verbosity=hypothesis.Verbosity.quiet,
)


def smallest_fault(
    check: Callable[[Any], Fault | None],
    kinds: Sequence[st.SearchStrategy[Any]],
    seed: int,
    examples: int,
) -> Fault | None:
    """What `check` returns for the simplest input at which it returns anything.

    The kinds of input take turns, so that none is left to chance.
    """
    rounds = -(-examples // ROUND)
    if rounds < len(kinds):  # too few to go round, so each round covers several
        kinds = [st.one_of(kinds[i::rounds]) for i in range(rounds)]
    faults: list[Fault] = []
    with no_files(), suppress(Found, Flaky):  # a fault that comes and goes is a fault too
        for number in range(rounds):

            @hypothesis.seed(seed * rounds + number)
            @hypothesis.settings(SETTINGS, max_examples=min(examples, ROUND))
            @hypothesis.given(kinds[number % len(kinds)])
            def attempt(drawn: Any) -> None:
                if (fault := check(drawn)) is not None:
                    faults.append(fault)
                    raise Found

            attempt()
    return faults[-1] if faults else None


class Found(Exception):
    """Tells Hypothesis to shrink the current input."""


@contextmanager
def quietly() -> Iterator[None]:
    """We chose the unusual inputs, so NumPy's warnings about them are of no use to anyone."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore", RuntimeWarning)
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
