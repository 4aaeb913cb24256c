"""The lessons on recurrent networks and transformers make the points that they state."""

import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"

plt.switch_backend("agg")


@pytest.fixture
def lesson(tmp_path, monkeypatch, capsys):
    def run(number):
        monkeypatch.chdir(tmp_path)
        variables = runpy.run_path(str(next(EXAMPLES.glob(f"{number}_*.py"))))
        assert list(tmp_path.glob(f"figures/{number}_*.png"))
        assert capsys.readouterr().out.isascii()
        return variables

    yield run
    plt.close("all")


def test_gates_near_one_keep_the_gradient_and_the_memory(lesson):
    result = lesson(14)
    for name, sizes in result["through_time"].items():
        if name in ("GRU", "LSTM"):
            assert sizes[0] > sizes[-1] / 10 and result["accuracy"][name] > 0.8
        else:
            assert sizes[0] < sizes[-1] / 1e4 and result["accuracy"][name] < 0.4


def test_attention_repeats_what_came_earlier(lesson):
    result = lesson(15)
    assert result["correct"]["last character only"] == 0
    assert result["correct"]["transformer"] > 0.8
    assert not np.triu(result["weights"], 1).any()
