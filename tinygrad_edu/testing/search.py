"""`verify`: let Hypothesis hunt for an input at which a gradient is wrong."""

import inspect
import secrets
import tempfile
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import hypothesis
import numpy as np
from hypothesis import HealthCheck, Phase, configuration
from hypothesis import strategies as st

from ..core.op import Op
from ..tensor.errors import check_count
from ..tensor.values import Array
from .check import check_repeatable, require_comparisons
from .examine import Mismatch, examine
from .function.call import Call
from .function.checked import Misbehaviour
from .function.names import argument_names, op_behind, title
from .function.state import held_still
from .inputs.signature import batch_members, parse
from .inputs.value_sets import REALS, intervals
from .report.messages import Case, failure
from .report.reference import compare_forward
from .results import Report
from .strategies import arrays_by_value_set

HOME_LOCK = threading.RLock()  # Hypothesis has one home folder for all threads
ROUND = 12  # examples; in a longer run, Hypothesis mostly varies the ones it already has


def verify(
    f: Callable[..., Any],
    signature: str | None = None,
    domain: Any = None,
    order: int = 1,
    seed: int | None = None,
    reference: Callable[..., Any] | None = None,
    examples: int = 180,
) -> Report:
    """Search for an input at which the gradient of `f`, an op or a function, is wrong.

    - `signature` gives the inputs' shapes: `"(m,k),(k,n)"`, `"(...,n)"`, `"(3,3)"`. Equal
      names are equal sizes, and several `...` broadcast against each other.
    - `domain` is an open interval for all inputs, or a list with one, or None, for each.
    - `order=2` checks the second derivative as well.
    - `reference` is a trusted function of arrays that the forward value must match.
    - `examples` is about how many inputs to try.

    An op's own record supplies a signature, a domain and constants that are left out. It
    returns a `Report`, or raises `GradientError` with the simplest failing input it can find.

    >>> from tinygrad_edu import Op
    >>> cube = Op("cube", lambda x: x**3, lambda g, out, x: g * 3 * x**2)
    >>> verify(cube, "(...)").passed
    True
    """
    __tracebackhide__ = True
    if hypothesis.currently_in_test_context():
        raise RuntimeError(
            "verify runs a search of its own, which cannot be nested in a @given test. There, "
            "draw the inputs from testing.strategies and call gradcheck(f, *inputs)."
        )
    check_count("order", order)
    check_count("examples", examples)
    seed = secrets.randbelow(10**6) if seed is None else int(seed)
    report = Report(title(f), seed=seed)
    # Strange inputs are our choice, so NumPy's warnings about them are of no use to anyone.
    quiet = warnings.catch_warnings(action="ignore", category=RuntimeWarning)
    with no_files(), quiet, np.errstate(all="ignore"), held_still(f) as rewind:
        search = Search.of(f, signature, domain, order, reference, rewind, report)
        check_arity(f, search.signature)
        found = search.run(seed, examples)
        if found is not None:
            error = failure(found.case, found.fault, reference if found.forward else None)
            raise error from error.__cause__
    require_comparisons(report, order)
    return report


def check_arity(f: Any, signature: str) -> None:
    """A signature that does not fit is the caller's slip, and no finding about `f`."""
    count = len(parse(signature))
    if inspect.isfunction(f):
        try:
            inspect.signature(f).bind(*range(count))
        except TypeError as error:
            raise TypeError(
                f"The signature {signature!r} gives {count} input(s), which {title(f)} cannot "
                f"take: {error}."
            ) from None


@contextmanager
def no_files() -> Iterator[None]:
    """Point Hypothesis's caches, which it writes even with no database, at a passing folder."""
    with HOME_LOCK, tempfile.TemporaryDirectory() as folder:
        home = configuration.storage_directory(intent_to_write=False)
        home = getattr(home, "path", home)  # older versions return the path itself
        configuration.set_hypothesis_home_dir(folder)
        try:
            yield
        finally:
            configuration.set_hypothesis_home_dir(home)  # type: ignore[arg-type]


def upstream(size: int, number: int) -> Array:
    """The upstream gradient of that number: ones, then 1, 2, 3, ..., then random ones."""
    if number < 2:
        return 1.0 + number * np.arange(size)
    rng = np.random.default_rng(number)
    values = rng.integers(1, 10, size) * rng.choice([-1.0, 1.0], size)
    if number % 4 == 3:
        values[rng.permutation(size)[: size // 3]] = 0
    return values * {5: 100, 6: 0.125, 7: 1e-4}.get(number % 10, 1)


@dataclass(eq=False)
class Counterexample(Exception):
    case: Case
    fault: Mismatch | Misbehaviour
    forward: bool = False  # whether it is the value that is wrong


@dataclass
class Search:
    """What to check at each input that Hypothesis draws."""

    variants: Sequence[Callable[..., Any]]  # the function, with each of its sets of constants
    signature: str
    domain: Any
    prepare: Callable[..., Sequence[Array]] | None
    order: int
    reference: Callable[..., Any] | None
    rewind: Callable[[], None]
    report: Report

    @classmethod
    def of(cls, f: Any, signature: str | None, domain: Any, *rest: Any) -> "Search":
        """Fill in from an op's record what the user left out."""
        op = op_behind(f)[0]
        if op is None:
            if signature is None:
                raise TypeError(
                    'verify needs the shapes of the inputs, as in verify(f, "(m,n)").'
                )
            return cls([f], signature, domain, None, *rest)
        samples = op.samples if isinstance(f, Op) else [{}]
        variants = [partial(f, **constants) if constants else f for constants in samples]
        domain = op.domain if domain is None else domain
        signature = op.signature if signature is None else signature
        return cls(variants, signature, domain, op.prepare, *rest)

    def run(self, seed: int, examples: int) -> Counterexample | None:
        """Try each kind of values in turn, so that none is left to chance."""
        kinds = arrays_by_value_set(self.signature, self.domain)
        rounds = -(-examples // ROUND)
        if rounds < len(kinds):  # too few to go round, so each round covers several
            kinds = [st.one_of(kinds[i::rounds]) for i in range(rounds)]
        drawn: list[Any] = []  # the last attempt, which after a failure is the shrunk one
        for number in range(rounds):

            @hypothesis.seed(seed * rounds + number)
            @settings(min(examples, ROUND))
            @hypothesis.given(
                st.sampled_from(self.variants), kinds[number % len(kinds)], st.integers(0, 99)
            )
            def attempt(f: Callable[..., Any], arrays: tuple[Array, ...], choice: int) -> None:
                drawn[:] = f, arrays, choice
                self.check(f, arrays, choice)

            try:
                attempt()
            except Counterexample as found:
                return self.narrowed(*drawn) or found
        return None

    def narrowed(
        self, f: Callable[..., Any], arrays: Sequence[Array], choice: int
    ) -> Counterexample | None:
        """A member of a failing batch that fails alone, which shrinking can overlook."""
        for member in batch_members(self.signature, arrays):
            try:
                self.check(f, member, choice)
            except Counterexample as found:
                return found
        return None

    def check(self, f: Callable[..., Any], arrays: Sequence[Array], choice: int) -> None:
        """Check one input, with the upstream gradient of that number."""
        if self.prepare is not None:
            arrays = [np.asarray(x) for x in self.prepare(*arrays)]
        checked = Call(f, arrays, self.rewind).through_engine()
        domains = intervals(self.domain, len(arrays))
        limits = dict(zip(argument_names(f, len(arrays)), domains, strict=True))
        named = enumerate(checked.names)
        checked.domains = {i: limits[n] for i, n in named if limits.get(n, REALS) != REALS}
        checked.sample_higher_orders = True
        case = Case(f, arrays, checked, order=self.order)
        self.report.examples += 1
        try:
            defined = self.evaluate(case)
        except Misbehaviour as fault:
            raise Counterexample(case, fault) from None
        if self.reference is not None:
            story = compare_forward(checked.results if defined else None, self.reference, case)
            if story is not None:
                raise Counterexample(case, Misbehaviour(story, checked.op), forward=True)
        if not defined or not np.isfinite(checked.out).all():
            self.report.skipped += 1
            return
        check_repeatable(checked)
        case.upstream = upstream(checked.out.size, choice)
        try:
            examine(checked, case.upstream, self.order, self.report)
        except (Mismatch, Misbehaviour) as fault:
            raise Counterexample(case, fault) from None

    def evaluate(self, case: Case) -> bool:
        """Run the function, and say whether it has a value at this input."""
        assert case.checked is not None
        try:
            case.checked.results  # noqa: B018 (computed here, and kept)
        except (np.linalg.LinAlgError, ArithmeticError):
            return False
        except Misbehaviour:
            raise
        except Exception as error:
            raise Misbehaviour(
                f"The forward pass of {title(case.f)} failed: {type(error).__name__}: {error}\n"
                f"If it need not take this input, narrow the signature {self.signature!r} or "
                "give a domain.",
                case.checked.op,
            ) from error
        return True


def settings(examples: int) -> hypothesis.settings:
    """Settings that do not depend on the profile that the user has loaded."""
    return hypothesis.settings(
        hypothesis.settings.get_profile("default"),
        max_examples=examples,
        phases=[Phase.generate, Phase.shrink],
        database=None,
        deadline=None,
        derandomize=False,
        print_blob=False,
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
        verbosity=hypothesis.Verbosity.quiet,
    )
