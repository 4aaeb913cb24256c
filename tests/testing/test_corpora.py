"""`verify` rejects every wrong rule of two corpora, and accepts every right one."""

import runpy
from pathlib import Path

import pytest
from testing.effort import THOROUGH

from tinygrad_edu import Op
from tinygrad_edu.testing import GradientError, gradcheck, verify

# They are text files so that nothing imports them. Hypothesis draws on the literals of
# imported modules, which would hand it the witnesses.
FIRST, SECOND = (
    runpy.run_path(str(Path(__file__).parent / "corpora" / name))
    for name in ("gradient_rules.py.txt", "more_rules.py.txt")
)
seeds = pytest.mark.parametrize("seed", range(10) if THOROUGH else [0])


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: case.name)


def op_of(case):
    return Op(case.name, case.forward, *case.rules)


@seeds
@each(FIRST["WRONG"] + SECOND["WRONG"])
def test_a_wrong_rule_is_rejected_and_the_pasted_lines_reproduce_it(case, seed):
    f = op_of(case)
    with pytest.raises(GradientError) as found:
        verify(f, case.signature, case.domain, seed=seed)
    assert found.value.op is f
    assert sum(x.size for x in found.value.inputs) <= 8  # shrunk
    with pytest.raises(GradientError) as again:
        exec(found.value.reproduction, {"f": f})
    assert again.value.op is f


@pytest.mark.parametrize("seed", range(1, 7))
def test_inputs_that_broadcast_are_shortened_together(seed):
    case = next(c for c in FIRST["WRONG"] + SECOND["WRONG"] if c.name == "logaddexp_underflow")
    with pytest.raises(GradientError) as found:
        verify(op_of(case), case.signature, case.domain, seed=seed)
    assert [x.size for x in found.value.inputs] == [1, 1]


@seeds
@each(FIRST["RIGHT"])
def test_a_right_rule_is_accepted(case, seed):
    report = verify(op_of(case), case.signature, case.domain, seed=seed)
    assert report.compared > report.inconclusive


@seeds
@each(SECOND["RIGHT"])
def test_a_right_rule_of_an_awkward_function_is_accepted(case, seed):
    examples = 180 if THOROUGH else 12
    assert verify(
        op_of(case), case.signature, case.domain, seed=seed, examples=examples
    ).compared


@each(FIRST["WRONG"])
def test_gradcheck_rejects_a_wrong_rule_at_its_witness(case):
    inputs, g = case.witness
    with pytest.raises(GradientError) as found:
        gradcheck(op_of(case), *inputs, upstream=g)
    assert found.value.op.name == case.name
