import io
import sys

import pytest

from tinygrad_edu.console import printable


@pytest.mark.parametrize(
    ("encoding", "expected"),
    [
        ("utf-8", "Δw₁ ← α·x² … 名"),
        ("cp1252", "Deltaw1 <- alpha·x² … ?"),
        ("ascii", "Deltaw1 <- alpha*x^2 ... ?"),
    ],
)
def test_only_the_symbols_that_the_output_lacks_are_spelled(monkeypatch, encoding, expected):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), encoding))
    assert printable("Δw₁ ← α·x² … 名") == expected
