"""`verify` on homework: a backward pass in plain NumPy, labels, and `strict`."""

import numpy as np
import pytest

from tinygrad_edu import Op, nn
from tinygrad_edu.testing import GradientError, gradcheck, verify

DENSE = "(n,i),(i,o),(o)"
LABELS = {"signature": "(n,3),(n)", "domain": [(-30, 30), range(3)]}


def passes(*args, **options):
    return verify(*args, seed=0, examples=24, **options)


def failure(*args, **options):
    with pytest.raises(GradientError) as found:
        verify(*args, seed=0, **options)
    return found.value


def layer(x, W, b):
    assert type(x) is np.ndarray
    return np.sum(np.sin(x @ W + b))


def backward(x, W, b):
    g = np.cos(x @ W + b)
    return g @ W.T, x.T @ g, g.sum(axis=0)


def with_db(db):
    return lambda x, W, b: (*backward(x, W, b)[:2], db(np.cos(x @ W + b)))


def cross_entropy(z, labels):
    return np.mean(np.log(np.exp(z).sum(axis=1)) - z[np.arange(len(z)), labels])


def cross_entropy_backward(z, labels):
    return (np.exp(z) / np.exp(z).sum(axis=1, keepdims=True) - np.eye(3)[labels]) / len(z)


def test_a_right_backward_pass_passes():
    report = passes(layer, DENSE, (-3, 3), grad=backward, strict=True)
    assert [name for _, name in report.tallies] == ["x", "W", "b"]


@pytest.mark.parametrize(
    ("db", "strict", "words"),
    [
        (lambda g: g.mean(axis=0), False, "wrong for b[0]"),
        (lambda g: g, False, "has shape (1, 1), but b has shape (1,)"),
        (lambda g: None, True, "None for b"),
        (lambda g: g[1], False, "grad failed: IndexError"),
    ],
)
def test_a_wrong_backward_pass_fails_and_the_pasted_lines_repeat_it(db, strict, words):
    grad = with_db(db)
    error = failure(layer, DENSE, grad=grad, strict=strict)
    assert words in str(error) and sum(x.size for x in error.inputs) <= 4
    with pytest.raises((GradientError, IndexError)):
        exec(error.reproduction, {"layer": layer, "grad": grad})


def test_none_is_left_out_unless_strict():
    assert len(passes(layer, DENSE, (-3, 3), grad=with_db(lambda g: None)).tallies) == 2
    assert "None for x" in str(failure(layer, DENSE, grad=lambda *_: [None] * 3, strict=True))
    assert "one gradient for each" in str(failure(layer, DENSE, grad=lambda *_: None))


@pytest.mark.parametrize(
    "grad",
    [
        cross_entropy_backward,
        lambda z, y: (cross_entropy_backward(z, y), None),
        lambda z, y: (cross_entropy_backward(z, y), np.zeros_like(y)),
        None,
    ],
)
def test_a_range_draws_labels(grad):
    report = passes(cross_entropy, **LABELS, grad=grad, strict=True)
    assert list(report.tallies) == [(1, "z")] and report.compared > report.inconclusive


@pytest.mark.parametrize("gap", [725, 735, 740, 744, 745])
def test_a_probability_that_underflows_raises_no_false_alarm(gap):
    softmax = lambda z: np.exp(z - z.max()) / np.exp(z - z.max()).sum()
    loss, z = lambda z: -np.log(softmax(z)[0]), np.array([-300.0, 100, gap - 300])
    assert gradcheck(loss, z, grad=lambda z: softmax(z) - [1, 0, 0]).passed
    with pytest.raises(GradientError, match="is wrong"):
        gradcheck(loss, z, grad=lambda z: softmax(z) - [1000, 0, 0])


def test_labels_with_an_op_a_reference_and_a_second_order():
    rule = lambda g, out, z, labels: g * cross_entropy_backward(z, labels)
    assert passes(Op("ce", cross_entropy, rule, None), **LABELS, strict=True)
    assert passes(nn.cross_entropy, **LABELS, order=2, reference=cross_entropy)


def test_a_wrong_gradient_shows_whole_labels():
    error = failure(cross_entropy, **LABELS, grad=lambda z, y: cross_entropy_backward(z, 0 * y))
    assert "labels = np.array([1])" in error.reproduction
    assert "a range" in str(failure(cross_entropy, "(n,3),(n)"))


def test_a_backward_pass_that_expects_an_upstream_gradient_is_told_so():
    assert "no upstream gradient" in str(failure(np.sin, "(n)", grad=lambda g, x: g))


def test_whole_numbers_alone_are_differentiated():
    assert passes(np.square, "(n)", range(-3, 4)).compared
    assert failure(np.square, "(n)", range(-3, 4), grad=lambda x: x).input == "x"


@pytest.mark.parametrize("inside", [False, True])
@pytest.mark.parametrize(
    ("rule", "words"), [(None, "for its input b is None"), (lambda g, out, a, b: g, "Sum over")]
)
def test_strict_refuses_a_rule_that_is_missing_or_not_summed(rule, words, inside):
    add = Op("add", np.add, lambda g, out, a, b: g, rule)
    f = (lambda a, b: np.sin(add(a, b)) + b) if inside else add
    error = failure(f, "(m,n),(n)", strict=True)
    assert words in str(error) and error.op is add
    with pytest.raises(GradientError, match=words):
        exec(error.reproduction, {"add": add, "f": f})


def test_strict_accepts_a_summed_rule_and_the_librarys_ops():
    add = Op("add", np.add, lambda g, out, a, b: g, lambda g, out, a, b: g.sum(axis=0))
    assert passes(lambda a, b: add(a, b) * b, "(m,n),(n)", strict=True)
    assert gradcheck(add, np.ones((2, 2)), np.ones(2), strict=True).compared == 6


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"grad": np.ones(3)}, "must be a function"),
        ({"grad": np.cos, "order": 2}, "first derivative"),
        ({"domain": range(0)}, "holds no number"),
    ],
)
def test_misuse_gets_a_clear_error(options, words):
    with pytest.raises((TypeError, ValueError), match=words):
        verify(np.sin, "(n)", **options)
