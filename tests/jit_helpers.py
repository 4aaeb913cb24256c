"""Run the same script with and without `te.jit`, and compare all that it sees."""

import dataclasses
import warnings

import numpy as np
import pytest

import tinygrad_edu as te
from tinygrad_edu.compiler import NotCompiledWarning

must_compile = pytest.mark.filterwarnings("error::tinygrad_edu.compiler.NotCompiledWarning")
both_backends = pytest.mark.parametrize("backend", ["numpy", "numba"])


def assert_alike(actual, expected, tolerance=0.0):
    """The same types, shapes, dtypes and values, at every depth."""
    if isinstance(expected, te.Tensor):
        assert isinstance(expected, type(actual))
        assert (actual.requires_grad, actual.name) == (expected.requires_grad, expected.name)
        return assert_alike(actual.numpy(), expected.numpy(), tolerance)
    assert type(actual) is type(expected)
    if dataclasses.is_dataclass(expected):
        assert_alike(vars(actual), vars(expected), tolerance)
    elif isinstance(expected, dict):
        assert list(actual) == list(expected)
        assert_alike(list(actual.values()), list(expected.values()), tolerance)
    elif isinstance(expected, list | tuple):
        for part, wanted in zip(actual, expected, strict=True):
            assert_alike(part, wanted, tolerance)
    elif np.asarray(expected).dtype.kind == "f":
        np.testing.assert_allclose(actual, expected, tolerance, tolerance, strict=True)
    else:
        np.testing.assert_array_equal(actual, expected, strict=True)


def compare(script, backend="numpy", tolerance=1e-12, gives_up=None):
    """`script(jit)` yields what it sees. Returns the functions that it compiled.

    `gives_up` is part of the warning to expect; without it, the functions must compile.
    """
    made = []

    def jit(function):
        made.append(te.jit(function, backend))
        return made[-1]

    expected = list(script(lambda function: function))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", NotCompiledWarning)
        actual = list(script(jit))
    assert expected
    assert_alike(actual, expected, tolerance)
    messages = [str(w.message) for w in caught if w.category is NotCompiledWarning]
    if gives_up is None:
        assert not messages, messages
        assert made[-1].source
    else:
        assert len(messages) == 1, messages
        assert gives_up in messages[0], messages
    return made[-1]


def agrees(script=None, **options):
    """Make a test of a script."""
    if script is None:
        return lambda script: agrees(script, **options)

    def test():
        compare(script, **options)

    return test
