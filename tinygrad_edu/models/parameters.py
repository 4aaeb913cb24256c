"""The estimators' parameters: the values that each may take, and scikit-learn's other names."""

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any, TypeVar, dataclass_transform

import numpy as np

T = TypeVar("T")


def is_number(x: Any, kind: Any = Real) -> bool:
    return isinstance(x, kind) and not isinstance(x, bool) and bool(-np.inf < x < np.inf)


# The kinds of value, each under the words that an error uses for it.
POSITIVE, FROM_ZERO = "a positive number", "a number from 0 up"
COUNT, WHOLE = "a positive integer", "an integer from 0 up"
KINDS: dict[Any, Callable[[Any], Any]] = {
    POSITIVE: lambda x: is_number(x) and x > 0,
    FROM_ZERO: lambda x: is_number(x) and x >= 0,
    COUNT: lambda x: is_number(x, Integral) and x > 0,
    WHOLE: lambda x: is_number(x, Integral) and x >= 0,
    "a number from 1e-100 to 1e100": lambda x: is_number(x) and 1e-100 <= float(x) <= 1e100,
    "a finite number": is_number,
    "a number from 0 to 1": lambda x: is_number(x) and 0 <= x <= 1,
    "positive integers": lambda x: all(map(KINDS[COUNT], np.array(x, object).flat)),
    "a function": callable,
    "a Generator": lambda x: not np.isscalar(x),
}
FLAGS = ("early_stopping", "pocket", "record", "shuffle", "standardize")
ALLOWED: dict[str, list[Any]] = {
    "C": ["a number from 1e-100 to 1e100", np.inf],
    "alpha": [FROM_ZERO, None],
    "batch_size": [COUNT, None, "auto"],
    "coef0": ["a finite number"],
    "degree": [COUNT],
    "gamma": [POSITIVE, "scale", "auto"],
    "hidden_layer_sizes": ["positive integers"],
    "kernel": ["linear", "poly", "rbf", "precomputed", "a function"],
    "max_iter": [COUNT, None, -1],
    "momentum": ["a number from 0 to 1"],
    "n_iter_no_change": [COUNT, None],
    "random_state": [WHOLE, None, "a Generator"],
    **{name: [POSITIVE] for name in ("cache_size", "lr", "tol")},
    **{name: [True, False] for name in FLAGS},
}

# What to do about a parameter that only scikit-learn's estimator has.
CURES = {
    "eta0": "The learning rate is called lr.",
    "learning_rate_init": "The learning rate is called lr.",
    "learning_rate": "The learning rate is a constant, called lr.",
    "probability": "For probabilities, wrap the SVM in scikit-learn's CalibratedClassifierCV.",
    "warm_start": "To go on training a perceptron or an MLP, call partial_fit.",
}


def check(name: str, value: Any, *allowed: Any) -> None:
    """Refuse a value unless it is one of `allowed`, or of one of the `KINDS` among them."""
    is_plain = value is None or np.isscalar(value)
    if not any(KINDS[a](value) if a in KINDS else is_plain and a == value for a in allowed):
        words = ", ".join(a if a in KINDS else repr(a) for a in allowed)
        raise ValueError(f"{name} must be {' or '.join(words.rsplit(', ', 1))}, not {value!r}.")


def check_names(given: Iterable[str], known: list[str], error: type[Exception]) -> None:
    """Refuse a parameter that the estimator does not have."""
    for name in given:
        if name not in known:
            cure = CURES.get(name, f"Leave it out, or use one of {known}.")
            raise error(f"Invalid parameter {name!r}. {cure}")


@dataclass_transform(eq_default=False)
def estimator(cls: type[T]) -> type[T]:
    """Make a dataclass whose constructor explains a parameter that it does not have."""
    made: Any = dataclass(repr=False, eq=False)(cls)
    init, known = made.__init__, [field.name for field in fields(made)]

    @functools.wraps(init)
    def checked(self: T, *args: Any, **keywords: Any) -> None:
        check_names(keywords, known, TypeError)
        init(self, *args, **keywords)

    made.__init__ = checked
    return cls
