import subprocess
import sys
from functools import partial

import numpy as np
import pytest
from hypothesis import configuration, given
from testing.effort import profile

import tinygrad_edu as te
from tinygrad_edu import Op
from tinygrad_edu.testing import GradientError, gradcheck, strategies, verify


def failure(*args, **options):
    with pytest.raises(GradientError) as found:
        verify(*args, seed=0, **options)
    return found.value


def test_the_error_tells_the_whole_story():
    my_op = Op(
        "difference",
        lambda a, b: a - b,
        lambda g, out, a, b: g,
        lambda g, out, a, b: g * np.where(np.arange(2) == 1, 1, -1),
    )
    with pytest.raises(GradientError) as found:
        verify(my_op, "(2),(2)", seed=0)
    error = found.value
    assert (error.op, error.order, error.input, error.index) == (my_op, 1, "b", (1,))
    assert (error.claimed, error.measured) == (1, pytest.approx(-1))
    assert [x.tolist() for x in error.inputs] == [[1, 1], [1, 1]]
    assert "The gradient of difference is wrong for b[1] = 1:" in str(error)
    assert error.reproduction.endswith("gradcheck(my_op, a, b, upstream=np.array([1.0, 1.0]))")
    with pytest.raises(GradientError) as again:
        exec(error.reproduction, {"my_op": my_op})
    assert str(again.value) == str(error)


@pytest.mark.parametrize(
    ("forward", "rule", "signature", "hint"),
    [
        (np.cos, lambda g, out, x: g * np.sin(x), "(n)", "sign is flipped"),
        (np.square, lambda g, out, x: g * x, "(n)", "constant factor: 0.5 times"),
        (np.square, lambda g, out, x: 2 * x, "(n)", "ignores the upstream"),
        (np.sum, lambda g, out, x: np.ones_like(x), "(n)", "ignores the upstream"),
        (np.sin, lambda g, out, x: np.abs(g) * np.cos(x), "(n)", "not linear"),
        (np.transpose, lambda g, out, x: g, "(n,n)", "transposed"),
        (np.cumsum, lambda g, out, x: np.cumsum(g), "(n)", "transposed"),
        (np.transpose, lambda g, out, x: g.reshape(x.shape), "(2,3)", "transposed"),
        (np.tanh, lambda g, x, out: g * (1 - out**2), "(n)", "mixed up"),
        (te.sigmoid, lambda g, out, x: g * x * (1 - x), "(...)", "mixed up"),
        (np.flip, lambda g, out, x: g, "(n)", "wrong places"),
        (np.sin, lambda g, out, x: 0 * g, "(n)", "is zero"),
        (np.abs, lambda g, out, x: g * x / out, "(n)", "0/0"),
        (np.abs, lambda g, out, x: g * (np.sign(x) + 2 * (x == 0)), "(n)", "kink"),
        (np.max, lambda g, out, x: g * (x == out), "(n)", "tie"),
    ],
)
def test_a_plain_pattern_gets_a_hint(forward, rule, signature, hint):
    assert hint in failure(Op("f", forward, rule), signature).hint


def test_no_pattern_gets_no_hint():
    assert failure(Op("f", np.sin, lambda g, out, x: g * np.exp(x)), "(n)").hint is None


def test_rules_in_the_wrong_order_are_no_constant_factor():
    rules = (lambda g, out, a, b: g * a, lambda g, out, a, b: g * b)
    assert "order of the inputs" in failure(Op("f", np.multiply, *rules), "(n),(n)").hint
    assert failure(Op("f", np.multiply, rules[0], None), "(n),(n)").hint is None


def test_values_in_place_of_a_signature():
    with pytest.raises(TypeError, match="call gradcheck"):
        verify(Op("f", np.negative, lambda g, out, x: -g), np.ones(3))


def test_a_missing_transpose_is_named():
    rules = (lambda g, out, a, b: g @ b, lambda g, out, a, b: a.T @ g)
    assert "b should be transposed" in failure(Op("f", np.matmul, *rules), "(2,2),(2,2)").hint


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        (lambda g, out, x: g.sum(), "shape"),
        (lambda g, out, x: None, "None"),
        (lambda g, x: -g, "(g, out, x)"),
        (lambda g, out, x: g.no_such_thing, "AttributeError"),
        (lambda g, out, x: np.negative(g, out=g), "writes to one of its arguments"),
        (lambda g, out, x: out.fill(7) or -g, "writes to one of its arguments"),
        (lambda g, out, x: x.fill(7) or -g, "writes to one of its arguments"),
        (lambda g, out, x: -g / (x != 0), "inf"),
        (lambda g, out, x: -g * 1.001, "1.001"),
    ],
)
def test_the_op_at_fault_is_named_alone_and_inside_a_function(rule, words):
    broken = Op("broken", np.negative, rule)
    for f in (broken, lambda x: np.sin(broken(2 * x)) + x):
        error = failure(f, "(n)")
        assert error.op is broken and "broken" in str(error) and words in str(error)


def test_a_rule_may_leave_broadcasting_to_the_engine():
    add = Op("add", np.add, lambda g, out, a, b: g, lambda g, out, a, b: g)
    assert verify(add, "(...),(...)", seed=0, examples=24).inconclusive == 0


def test_an_input_without_a_rule_is_not_checked():
    weigh = Op("weigh", np.multiply, lambda g, out, x, w: g * w, None)
    assert list(verify(weigh, "(n),(n)", seed=0, examples=12).tallies) == [(1, "x")]


def test_constants_come_from_the_record_or_from_partial():
    total = Op(
        "total",
        lambda x, axis: x.sum(axis),
        lambda g, out, x, axis: np.broadcast_to(g, x.shape),  # right for axis 0 only
        signature="(n,n)",
        samples=[{"axis": 0}, {"axis": 1}],
    )
    assert verify(partial(total, axis=0), seed=0, examples=12).passed
    error = failure(total)
    with pytest.raises(GradientError):
        exec(error.reproduction, {"total": total})


def test_the_function_is_never_called_outside_its_domain():
    def f(a, b):
        assert np.all((a > 2) & (a < 3)), "outside"
        seen.append(float(np.min(a.numpy())))
        return 1e8 + np.log(a - 2) * b

    seen = []
    assert verify(f, "(n),()", domain=[(2, 3), None], seed=0, examples=24).compared
    assert min(seen) > 2


def test_points_without_a_value_are_skipped_and_counted():
    report = verify(np.log, "()", seed=0, examples=48)
    assert 0 < report.skipped < report.examples and "skipped" in str(report)
    assert f"passed at {report.compared + report.inconclusive} inputs" in str(report)
    assert "Give it a domain" in str(failure(lambda x: np.log(-1 - x * x), "()", examples=12))


def test_a_random_function_does_not_pass():
    assert "each time" in str(failure(lambda x: x * np.random.default_rng().random(), "(n)"))


def test_large_fixed_shapes():
    assert verify(np.matmul, "(32,64),(64,50)", seed=0, examples=3).compared == 18


def test_a_forward_pass_that_fails_is_reported_with_its_input():
    error = failure(lambda x: x @ x, "(m,n)")
    assert "narrow the signature" in str(error) and error.inputs[0].shape in ((1, 2), (2, 1))


def test_a_signature_with_too_many_inputs():
    message = str(failure(lambda x: x, "(n),(n)"))
    assert "takes 1 positional argument but 2 were given" in message and "signature" in message


def test_second_order_and_its_reproduction():
    plain = lambda x: x.numpy() if isinstance(x, te.Tensor) else x
    square = Op("square", np.square, lambda g, out, x: 2 * g * plain(x))
    error = failure(square, "(...)", order=2)
    assert error.order == 2
    with pytest.raises(GradientError, match="second derivative"):
        exec(error.reproduction, {"square": square})


@pytest.mark.parametrize(
    ("f", "reference", "words"),
    [
        (lambda x: np.log(1 + np.exp(x)), lambda x: np.logaddexp(0, x), "inf"),
        (lambda x: x.var(ddof=0) * 1.00001, np.var, "differs from the reference"),
        (lambda x: x.sum(keepdims=True), np.sum, "has shape (1,)"),
        (lambda x: np.floor(x + 0.5), np.round, "differs from the reference"),
    ],
)
def test_a_value_that_differs_from_the_reference(f, reference, words):
    error = failure(f, "(n)", reference=reference)
    assert words in str(error)
    with pytest.raises(AssertionError), np.errstate(all="ignore"):
        exec(error.reproduction, {"f": f, "reference": reference})


def test_rounding_is_no_difference_from_the_reference():
    one_pass = lambda x: (x * x).mean() - x.mean() ** 2
    assert verify(one_pass, "(n)", reference=np.var, seed=0, examples=60).passed
    wave = lambda x: 1e4 * np.sin(np.pi * x)  # at whole numbers, nothing but rounding
    assert verify(lambda x: wave(x + 2), "()", range(1, 5), reference=wave, examples=3, seed=0)
    naive = lambda x: np.log(1 + np.exp(x))  # where it overflows, it has no say
    assert verify(te.softplus, "()", reference=naive, seed=0, examples=60).passed


def test_the_same_seed_gives_the_same_search():
    first = verify(np.tanh, "(m,n)", examples=24)
    assert str(verify(np.tanh, "(m,n)", examples=24, seed=first.seed)) == str(first)


def test_it_leaves_no_files_behind(tmp_path):
    (tmp_path / "mine.py").write_text("THRESHOLD = 3.25\n")  # Hypothesis caches such constants
    script = (
        "import mine, numpy as np; from tinygrad_edu.testing import verify;"
        "print(verify(np.sin, '(n)', examples=24))"
    )
    done = subprocess.run(
        [sys.executable, "-B", "-c", script], cwd=tmp_path, capture_output=True
    )
    assert b"passed" in done.stdout and not done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["mine.py"]


def test_it_leaves_hypothesis_and_numpy_as_they_were():
    def home():
        folder = configuration.storage_directory(intent_to_write=False)
        return getattr(folder, "path", folder)  # older versions return the path itself

    random_state = lambda: np.random.get_state()[1].tolist()  # noqa: NPY002
    before = home(), random_state(), np.geterr()
    verify(np.sin, "()", examples=5)
    assert (home(), random_state(), np.geterr()) == before


@profile(3)
@given(strategies.arrays("(m,k),(k,n)"))
def test_inside_given_it_points_to_gradcheck(inputs):
    with pytest.raises(RuntimeError, match="gradcheck"):
        verify(np.sin, "()")
    assert gradcheck(np.matmul, *inputs).passed


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "needs the shapes"),
        ({"signature": "m,n"}, "in brackets"),
        ({"signature": (2, 3)}, "needs the shapes"),
        ({"signature": "(n,...)"}, "leading"),
        ({"signature": "(0)"}, "at least 1"),
        ({"signature": "(n)", "domain": (1, 0)}, "open interval"),
        ({"signature": "(n)", "domain": "positive"}, "open interval"),
        ({"signature": "(n)", "domain": [(0, 1), None]}, "2 entries"),
        ({"signature": "(n)", "examples": 0}, "examples"),
    ],
)
def test_misuse_gets_a_clear_error(options, words):
    with pytest.raises((TypeError, ValueError), match=words):
        verify(lambda x: x, **options)
