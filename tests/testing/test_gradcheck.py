import copy
import math

import numpy as np
import pandas as pd
import pytest
from helpers import A, T, close

import tinygrad_edu as te
from tinygrad_edu import Op, nn
from tinygrad_edu.testing import GradientError, gradcheck, numerical_grad

rng = np.random.default_rng(0)
X, LABELS = rng.normal(size=(12, 5)), rng.integers(0, 3, 12)


def failure(*args, **options):
    with pytest.raises(GradientError) as found:
        gradcheck(*args, **options)
    return found.value


def scaled(factor):
    return Op("scaled_tanh", np.tanh, lambda g, out, x: factor * g * (1 - out**2))


# Steps and precision


@pytest.mark.parametrize(
    ("f", "x"),
    [
        (lambda x: (x**3).sum(), np.float32([0.3, 1.7])),
        (lambda x: (x**3).sum(), np.float16([0.3, 1.7])),
        (lambda x: (x * x).sum(), A([1e9, 2e9])),
        (lambda x: np.sqrt(x).sum(), A([1e-8])),
        (np.log, A([1e-100, 1, 1e100])),
        (lambda x: np.sin(1e4 * x), A([0, 1000])),
        (lambda x: 1e8 + x**2, A([0.5, 3])),
        (lambda x: np.log(1 + x), A([1e-12])),
        (np.exp, A([700, -700, 1])),
        (lambda x: ((x - 1) ** 2).sum(), A([1, 1])),
        (lambda x: te.softmax(x).sum(), A([1, 2, 3])),
    ],
)
def test_the_step_suits_the_input(f, x):
    report = gradcheck(f, x)
    assert (report.compared, report.inconclusive) == (x.size, 0)


@pytest.mark.parametrize("size", [1e-30, 1e-9, 1, 1e30])
@pytest.mark.parametrize("x", [A([1, 2]), A([1e9, 2e9]), A([1e-3])])
def test_half_a_gradient_is_missed_at_no_scale(size, x):
    error = failure(lambda x: size * (x * np.array(x.data)).sum(), x)
    assert isinstance(error, AssertionError)
    assert error.claimed == pytest.approx(error.measured / 2, rel=1e-6, abs=0)
    assert error.op is None and ".data" in error.hint


def in_float32(f, factor=1):
    """An op that computes `f` in float32. Its rule is exact, times `factor`."""
    slope = te.grad(lambda x: f(x).sum())
    forward = lambda x: f(np.float32(x)).astype(float)
    return Op("single", forward, lambda g, out, x: factor * g * slope(x))


def outcome(f, *inputs):
    try:
        gradcheck(f, *inputs)
    except GradientError as error:
        return "wrong" if "is wrong" in str(error) else "inconclusive"
    return "passed"


SMALL_SLOPES = [
    lambda x: np.exp(x / 50),
    lambda x: np.exp(x / 1000),
    lambda x: 100 + np.sin(x),
    lambda x: np.log(50 + x * x),
]


@pytest.mark.parametrize("f", [*SMALL_SLOPES, np.tanh, lambda x: 1 - np.tanh(x), te.sigmoid])
def test_float32_rounding_raises_no_false_alarm(f):
    for x in (0, 1e-4, 0.152, 1, 7, 10, 12, 15, 18):
        assert outcome(in_float32(f), [float(x)]) != "wrong"


@pytest.mark.parametrize("f", SMALL_SLOPES)
def test_float32_rounding_does_not_let_a_wrong_rule_pass(f):
    wrong = in_float32(f, 1.06)
    for x in ([0.152], [0.7], [2.5], [0, 0.5, -1, 2]):
        assert outcome(wrong, x) != "passed"
        assert outcome(lambda x, w: (wrong(x) * w).sum(), x, np.full(len(x), 0.3)) != "passed"


def test_a_small_slope_in_float32_is_still_measured():
    assert outcome(in_float32(SMALL_SLOPES[0]), [2.5]) == "passed"
    assert outcome(in_float32(SMALL_SLOPES[0], 1.06), [2.5]) == "wrong"


def test_a_tiny_gradient_where_a_float64_function_is_flat_is_wrong():
    clip = Op("clip", lambda x: np.clip(x, -1, 1), lambda g, out, x: g * (1e-6 + (abs(x) < 1)))
    assert outcome(clip, [3.0]) == "wrong"


def test_an_error_of_a_millionth_is_found():
    assert failure(scaled(1 + 1e-6), A([0.3])).index == (0,)


def test_a_huge_output_does_not_hide_a_wrong_small_one():
    exp = Op("exp", np.exp, lambda g, out, x: g * out * np.where(x < 5, 1.01, 1))
    assert failure(exp, A([600, 1])).index == (1,)


# What cannot be compared


def test_a_function_that_is_nan_does_not_pass():
    message = str(failure(lambda x: np.sqrt(x).sum(), A([-1])))
    assert "function is NaN" in message and "sqrt" in message
    assert "NaN" in str(failure(np.sqrt, A([-1, 4])))
    assert "infinite" in str(failure(np.log, A([0])))


@pytest.mark.parametrize(
    ("f", "x", "why"),
    [
        (np.floor, 1.0, "jump"),
        (np.cbrt, 0.0, "vertical"),
        (np.sqrt, 0.0, "edge"),
        (lambda x: 1e20 + x, 1.0, "noise"),
        (np.sum, np.zeros(0), ""),
    ],
)
def test_a_check_that_compared_nothing_fails(f, x, why):
    message = str(failure(f, x))
    assert "inconclusive" in message and why in message


def test_inconclusive_elements_are_counted():
    report = gradcheck(np.floor, [1.0, 1.5, 2.0])
    assert (report.compared, report.inconclusive) == (1, 2)
    assert "2 inconclusive: at a jump" in str(report)


@pytest.mark.parametrize(("a", "b"), [(100, 3e-6), (1, 1.3e-6), (1000, 1.7e-6)])
def test_a_very_fine_staircase_raises_no_false_alarm(a, b):
    assert gradcheck(np.floor_divide, A([a, 1]), A([b, 0.3])).compared >= 2
    assert gradcheck(np.remainder, A([a, 1]), A([b, 0.3]), order=2).compared >= 2


def test_a_large_upstream_gradient_where_tanh_is_flat_raises_no_false_alarm():
    for x in np.arange(15, 20, 0.2):
        assert gradcheck(np.tanh, [x, 1], order=2, upstream=[-500, 1]).passed
    assert "is wrong" in str(failure(scaled(1.001), [3, 900], upstream=[-500, 1]))


def test_an_infinite_slope_times_an_upstream_zero_raises_no_false_alarm():
    root = Op("root", np.cbrt, lambda g, out, x: g / (3 * out**2))
    assert gradcheck(root, [0, 1], upstream=[0, 1]).compared == 1


def test_a_dropped_gradient_is_no_staircase():
    loss = lambda w, b: (w * 1.1 + b.item() - 1.099) ** 2  # nearly at its minimum
    for b in (0.0, 1e-4):
        assert failure(loss, 1.0, b).input == "b"


def test_masked_elements_are_left_out():
    assert gradcheck(te.log_softmax, [1, -np.inf, 2]).compared == 2


def test_a_random_function_is_told_apart_from_a_wrong_one():
    assert "each time" in str(failure(lambda x: x * np.random.default_rng().random(), 1.0))


# Kinks


@pytest.mark.parametrize(
    ("f", "x", "valid", "invalid"),
    [
        (np.abs, [0], [[-1], [0.3], [1]], [[1.01], [-1.01], [np.nan], [np.inf]]),
        (te.relu, [0], [[0], [0.5], [1]], [[-0.01], [1.01]]),
        (te.relu, [1e-9], [[1]], [[0.5], [0]]),
        (
            np.max,
            [2, 2, 1],
            [[1, 0, 0], [0.3, 0.7, 0]],
            [[1, 1, 0], [0, 0, 0], [0.5, 0.4, 0.1]],
        ),
        (np.max, [2, 2, 2], [[0, 1, 0], [1 / 3] * 3], [[0.5] * 3]),
        (lambda x: abs(x).max(), [2, -2], [[1, 0], [0.5, -0.5]], [[1, -1], [0, 0]]),
        (np.median, [1, 1, 1], [[0, 1, 0], [1 / 3] * 3], [[0, 0, 0], [1, 1, 1]]),
        (np.linalg.norm, [0, 0], [[0, 0], [0.6, -0.8]], [[0.8, 0.8], [0.9, -0.6]]),
        (lambda x: max(x[0], 2 * x[1]), [2, 1], [[1, 0], [0.5, 1]], [[1, 2], [0, 0]]),
        (lambda x: abs(x[0]) - abs(x[1]), [0, 0], [[1, 1], [-1, 1], [0, 0]], [[1.1, 0]]),
    ],
)
def test_at_a_kink_valid_subgradients_pass_and_nothing_else(f, x, valid, invalid):
    for gradient in valid:
        assert gradcheck(f, A(x), grad=A(gradient)).inconclusive == 0
    for gradient in invalid:
        assert "is wrong" in str(failure(f, A(x), grad=A(gradient)))


@pytest.mark.parametrize("seed", range(4))
def test_no_false_alarm_where_many_kinks_meet(seed):
    rng = np.random.default_rng(seed)
    w, chosen, m = rng.normal(size=8) + seed % 3, rng.integers(0, 2, 8), rng.normal(size=(8, 8))
    for f, gradient in [
        (lambda x: w @ np.maximum(x, 0), w * chosen),
        (lambda x: w @ np.maximum(m @ x, 0), (w * chosen) @ m),
        (lambda x: w @ np.sort(x), rng.permutation(w)),
    ]:
        assert gradcheck(f, np.zeros(8), grad=gradient).kinks


def test_a_formula_that_passes_through_a_kink_is_explained():
    error = failure(lambda x: te.relu(x) - te.relu(-x), 0.0)
    assert error.op is None and "kink" in error.hint and "relu" in error.hint


def test_a_relu_network_on_the_origin_passes():
    model = nn.MLP([2, 4, 4, 1], seed=0)
    xor = A([[0, 0], [0, 1], [1, 0], [1, 1]])
    assert gradcheck(lambda: nn.mse(model(xor), [0.2, 1, 1, 0]), model).kinks >= 4


# Large inputs


def test_a_large_input_takes_few_calls():
    calls = []
    report = gradcheck(lambda x: calls.append(1) or np.sin(x), rng.normal(size=100_000))
    assert report.compared == 3 and len(calls) < 30
    assert "random directions" in str(report)


@pytest.mark.parametrize("fault", [1.5, np.nan])
def test_one_wrong_element_among_many_is_named(fault):
    x = rng.normal(size=(100, 200))
    gradient = np.cos(x)
    gradient[37, 123] *= fault
    assert failure(lambda x: np.sin(x).sum(), x, grad=gradient).index == (37, 123)


def test_kinks_in_a_large_input():
    x = rng.normal(size=500).round()
    assert gradcheck(lambda x: te.relu(x).sum(), x).kinks
    x[[3, 77]] = 9
    assert "a[3] by 1 and a[77] by 1" in str(failure(np.max, x, grad=1.0 * (x == 9)))


# Models


def network():
    return nn.Sequential(
        nn.Linear(5, 4, "tanh", seed=0, dtype=np.float32),
        nn.BatchNorm(4, dtype=np.float32),
        nn.Dropout(0.3, seed=0),
        nn.Linear(4, 3, seed=1, dtype=np.float32),
    )


WAYS_TO_CALL = [
    lambda m: gradcheck(lambda: nn.cross_entropy(m(X), LABELS), m),
    lambda m: gradcheck(lambda model: nn.cross_entropy(model(X), LABELS), m, order=2),
    lambda m: gradcheck(lambda m, x, y: nn.cross_entropy(m(x), y), m, X, LABELS),
    lambda m: gradcheck(lambda: nn.cross_entropy(m(X), LABELS), m.parameters()),
    lambda m: gradcheck(lambda *_: nn.cross_entropy(m(X), LABELS), *m.parameters()),
    lambda m: gradcheck(m, X),
]


@pytest.mark.parametrize("check", WAYS_TO_CALL)
def test_a_float32_model_with_dropout_and_batch_norm_is_left_as_it_was(check):
    model = network()
    nn.cross_entropy(model(X), LABELS).backward()
    twin = copy.deepcopy(model)
    report = check(model)
    assert report.compared >= 47 and report.inconclusive == 0
    # Going on from here, with gradients that add up, the two cannot be told apart.
    for m in (model, twin):
        nn.cross_entropy(m(X), LABELS).backward()
    for path, tensor in model.tensors().items():
        other = twin.tensors()[path]
        assert tensor.dtype == np.float32
        np.testing.assert_array_equal(tensor.numpy(), other.numpy())
        np.testing.assert_array_equal(tensor.grad, other.grad)


@pytest.mark.parametrize("check", WAYS_TO_CALL)
def test_a_wrong_rule_inside_a_model_is_named(check):
    model = network()
    model[0].activation = wrong = scaled(1.001)
    before = [p.node for p in model.parameters()]
    with pytest.raises(GradientError, match="rule of scaled_tanh is at fault") as found:
        check(model)
    assert found.value.op is wrong
    assert [p.node for p in model.parameters()] == before


def test_a_loss_that_does_not_use_the_model_does_not_pass():
    model, other = nn.MLP([5, 3], seed=0), nn.MLP([5, 3], seed=1)
    stale = nn.cross_entropy(model(X), LABELS)
    for loss in (lambda: stale, lambda: nn.cross_entropy(other(X), LABELS)):
        assert "does not use W1, b1" in str(failure(loss, model))


def test_inputs_and_their_gradients_are_left_alone():
    def doubles_in_place(g, out, x):
        x *= 2
        return g * x

    x, array = T([1, 2]), A([1, 2])
    (3 * x).sum().backward()
    for given in (x, array):
        assert "writes to" in str(failure(Op("square", np.square, doubles_in_place), given))
        gradcheck(np.square, given, order=2)
    close(x.numpy(), [1, 2])
    close(x.grad, [3, 3])
    close(array, [1, 2])


def test_a_forward_function_that_writes_to_its_input_does_no_harm():
    relu = Op("relu", lambda x: np.maximum(x, 0, out=x), lambda g, out, x: g * (x > 0))
    x = A([-1, 1])
    assert gradcheck(relu, x).compared == 2 and x[0] == -1


# Inputs as users bring them


@pytest.mark.parametrize(
    "x",
    [
        [[1, 2], [3, 4]],
        np.arange(4),
        pd.DataFrame({"a": [1, 2], "b": [3.0, 4]}),
    ],
)
def test_lists_integers_and_data_frames_are_differentiated(x):
    assert gradcheck(lambda x: (x**3).sum(), x).compared == 4
    assert failure(scaled(2), x)


def test_a_tuple_of_floats_is_one_array_and_one_of_integers_is_a_shape():
    assert gradcheck(lambda x: x**3, (1.0, 2.0)).compared == 2
    assert gradcheck(lambda p: p[0] * p[1] ** 3, (1.0, 2.0)).compared == 2
    assert gradcheck(np.reshape, np.arange(6.0), (2, 3)).compared == 6
    close(numerical_grad(lambda x: x**3, (1.0, 2.0)), [3, 12], 1e-8)


def test_integers_that_are_indices_stay_as_they_are():
    for report in (
        gradcheck(nn.cross_entropy, X[:2, :3], [0, 2]),
        gradcheck(lambda table, rows: table[rows], np.arange(6).reshape(3, 2), [0, 0, 2]),
        gradcheck(lambda x, axis, mask: (x * mask).sum(axis), X[:2, :3], 0, X[0, :3] > 0),
    ):
        assert report.compared == 6 and "Held constant" in str(report)
    assert failure(lambda a, b: a * scaled(2)(b), [1.5], [2]).input == "b"


def test_nested_inputs_and_outputs():
    params = {"w": [1.0, 2.0], "b": 3.0}
    assert gradcheck(lambda p: (p["w"] * p["b"], {"y": p["b"] ** 2}), params, order=2).compared
    assert failure(lambda p: p["w"] * scaled(2)(p["b"]), params).input == "p['b']"


def test_it_works_under_no_grad():
    with te.no_grad():
        assert gradcheck(np.tanh, [1.0], order=2).compared == 3
        assert failure(scaled(2), [1.0])


# Higher orders


def cube_with_a_cut_rule():
    plain = lambda x: x.numpy() if isinstance(x, te.Tensor) else x
    return Op("cube", lambda x: x**3, lambda g, out, x: 3 * g * x * plain(x))


def test_a_rule_that_is_right_once_but_not_twice():
    cube = cube_with_a_cut_rule()
    assert gradcheck(cube, [2.0]).passed
    error = failure(lambda x: np.sin(cube(x)), [0.5], order=2)
    assert error.order == 2 and error.op is cube
    assert "second derivative" in str(error)


def test_a_rule_that_cannot_run_on_tensors_is_named():
    exp = Op("exp", np.exp, lambda g, out, x: g * np.vectorize(math.exp)(x))
    error = failure(lambda x: 2 * exp(x), [0.5], order=2)
    assert error.op is exp and "cannot run on tensors" in str(error)


def test_third_order():
    assert {order for order, _ in gradcheck(np.sin, [0.5], order=3).tallies} == {1, 2, 3}


# Gradients written by hand


def students_loss(w1, w2):
    assert type(w1) is np.ndarray
    return 0.5 * np.sum((np.tanh(X @ w1) @ w2) ** 2)


def students_backward(w1, w2):
    hidden = np.tanh(X @ w1)
    delta = hidden @ w2
    return X.T @ (delta @ w2.T * (1 - hidden**2)), hidden.T @ delta


def test_a_students_backpropagation():
    w1, w2 = rng.normal(size=(5, 3)), rng.normal(size=(3, 3))
    assert gradcheck(students_loss, w1, w2, grad=students_backward).compared == 24
    d1, d2 = students_backward(w1, w2)
    assert gradcheck(students_loss, w1, w2, grad=(None, d2)).compared == 9
    error = failure(students_loss, w1, w2, grad=(d1, d2.T))
    assert (error.input, error.hint) == ("w2", "The gradient is transposed.")
    assert "has shape (3, 5)" in str(failure(students_loss, w1, w2, grad=(d1.T, d2)))
    with pytest.raises(ValueError, match="one gradient for each of w1, w2"):
        gradcheck(students_loss, w1, w2, grad=d1)


@pytest.mark.parametrize("wrap", [lambda g: g, list, lambda g: (g,), lambda g: [g], te.Tensor])
def test_one_gradient_by_hand_in_any_wrapping(wrap):
    f = lambda x, power=2: (x**power).sum()
    assert gradcheck(f, [1, 2], grad=lambda x: wrap(2 * x)).compared == 2
    assert gradcheck(f, [1.0, 2.0], 3, grad=lambda x, power: (3 * x**2,)).compared == 2
    assert gradcheck(lambda a, b: a * b, 2.0, 5.0, grad=lambda a, b: [b, a]).compared == 2


def test_a_gradient_by_hand_for_a_dict_and_for_a_model():
    f = lambda p: p["w"].sum() * p["b"]
    by_hand = lambda p: {"b": p["w"].sum(), "w": np.full(2, p["b"])}
    assert gradcheck(f, {"w": [1, 2.0], "b": 3.0}, grad=by_hand).compared == 3
    layer = nn.Linear(5, 1, seed=0)
    right = [X.sum(0)[:, None], A([len(X)])]
    assert gradcheck(lambda: layer(X).sum(), layer, grad=lambda: right).compared == 6
    assert failure(lambda: layer(X).sum(), layer, grad=[right[0], -right[1]]).input == "b"


# Misuse


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: gradcheck(T(1) * 2, T(1)), "must be a function"),
        (lambda: gradcheck(np.sin), "nothing to differentiate"),
        (lambda: gradcheck(lambda: 1.0, A([1])), "without arguments"),
        (lambda: gradcheck(lambda x: None, 1.0), "return statement"),
        (lambda: gradcheck(scaled(1), 1.0, 2.0), "rules for 1 input"),
        (lambda: gradcheck(np.sin, 1.0, order=0), "order"),
        (lambda: gradcheck(np.sin, 1.0, order=2, grad=np.cos), "first derivative"),
        (lambda: gradcheck(np.sin, [1.0, 2.0], upstream=[1.0]), "shape"),
        (lambda: gradcheck(np.sin, [1.0], upstream=[0.0]), "zero"),
        (lambda: gradcheck(np.sin, [1j]), "real numbers"),
        (lambda: numerical_grad(np.sin, 1.0, h=0), "positive"),
    ],
)
def test_misuse_gets_a_clear_error(call, words):
    with pytest.raises((TypeError, ValueError), match=words):
        call()


# numerical_grad


def test_numerical_grad_chooses_its_steps():
    x = A([1e-12, 1, 1e12])
    np.testing.assert_allclose(numerical_grad(np.sqrt, x), 0.5 / np.sqrt(x), rtol=1e-8)
    close(numerical_grad(lambda x: 1e8 + x**2, 3), 6, 1e-6)
    close(numerical_grad(math.exp, np.float32(1)), math.e, 1e-8)
    close(numerical_grad(lambda x: x.tanh().sum(), [[0, 1]]), 1 - np.tanh([[0, 1]]) ** 2, 1e-8)


def test_numerical_grad_with_a_step_is_the_textbook_quotient():
    close(numerical_grad(lambda x: (x**3).sum(), [1, 2], h=0.5), [3.25, 12.25])


def test_numerical_grad_at_kinks_and_jumps():
    close(numerical_grad(te.relu, [0, 1e-9, -1e-9]), [0.5, 1, 0], 1e-8)
    np.testing.assert_array_equal(numerical_grad(np.floor, [1, 1.5]), [np.nan, 0])


def test_numerical_grad_of_a_dict_and_of_a_model():
    found = numerical_grad(lambda p: p["a"] * p["b"].sum(), {"a": 2.0, "b": [1.0, 3.0]})
    close(found["a"], 4, 1e-8)
    close(found["b"], [2, 2], 1e-8)
    model = nn.MLP([5, 2, 3], "tanh", seed=0)
    loss = lambda: nn.cross_entropy(model(X), LABELS)
    loss().backward()
    for quotients, parameter in zip(
        numerical_grad(loss, model), model.parameters(), strict=True
    ):
        close(quotients, parameter.grad, 1e-8)
