"""Shorthand shared by the tests."""

import numpy as np
import pytest

import tinygrad_edu as te


def A(values):
    return np.array(values, float)


def T(values, name=None):
    return te.Tensor(A(values), requires_grad=True, name=name)


def close(actual, expected, tolerance=1e-12):
    """Equal shapes, and equal values up to rounding. NaN equals nothing."""
    assert np.shape(actual) == np.shape(expected)
    np.testing.assert_allclose(
        actual, expected, rtol=tolerance, atol=tolerance, equal_nan=False
    )


# Any warning fails a test, except pyparsing's about the names that matplotlib 3.9 calls.
no_warnings = pytest.mark.filterwarnings("error", r"ignore:'\w+' (argument is )?deprecated")
