import numpy as np
import pandas as pd
import pytest
from helpers import T, close

from tinygrad_edu import Tensor, nn

inf, ln2 = np.inf, np.log(2)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("loss", "prediction", "target", "value", "gradient"),
    [
        (nn.mse, [[1], [2], [4]], [1, 2, 1], 3, [[0], [0], [2]]),
        (nn.mse, [1, 2, 4], [[1], [2], [1]], 3, [0, 0, 2]),
        (nn.mse, [1, 2], np.uint8([2, 2]), 0.5, [-1, 0]),
        (nn.mse, [1, 2], pd.Series([2, 2], index=[1, 0]), 0.5, [-1, 0]),
        (nn.squared_error, [3, 1], [1, 0], 2.5, [2, 1]),
        (nn.squared_error, [[3], [1]], [1, 0], 1.25, [[1], [0.5]]),
        (nn.squared_error, [3, 1], [[1], [0]], 1.25, [1, 0.5]),
        (nn.squared_error, 3, 1, 2, 2),
        (nn.cross_entropy, [[1e17, 1e17, -inf]], [1], ln2, [[0.5, -0.5, 0]]),
        (nn.cross_entropy, [[0, 0]], [[1.0]], ln2, [[0.5, -0.5]]),
        (nn.cross_entropy, [[0, 0]], [[0.25, 0.75]], ln2, [[0.25, -0.25]]),
        (nn.cross_entropy, [[[0, 0], [0, 0]]], [[0, 1]], ln2, [[[-0.25, 0.25], [0.25, -0.25]]]),
        (nn.cross_entropy, [0, 0], True, ln2, [0.5, -0.5]),
        (nn.cross_entropy, [[0, 0]], Tensor([1]), ln2, [[0.5, -0.5]]),
        (nn.binary_cross_entropy, [-900, 0], [1, 1], 450 + ln2 / 2, [-0.5, -0.25]),
        (nn.binary_cross_entropy, [[inf], [-inf]], [True, False], 0, [[0], [0]]),
        (nn.hinge, [0.5, 0.5], [0, 1], 1, [0.5, -0.5]),
        (nn.hinge, [0.5, 0.5], [-1, 1], 1, [0.5, -0.5]),
        (nn.hinge, [[1], [2]], [1, 1], 0, [[0], [0]]),
    ],
)
def test_value_and_gradient(loss, prediction, target, value, gradient):
    y = T(prediction)
    result = loss(y, target)
    result.backward()
    close(result.item(), value)
    close(y.grad, gradient)


@pytest.mark.parametrize(
    ("loss", "shape", "target", "message"),
    [
        (nn.mse, (2, 3), np.ones(3), r"\(2, 3\).*\(3,\)"),
        (nn.squared_error, (3, 1), np.ones((1, 3)), r"\(3, 1\).*\(1, 3\)"),
        (nn.mse, (0,), [], "at least one"),
        (nn.cross_entropy, (1, 3), [-1], "label -1"),
        (nn.cross_entropy, (1, 3), [3], "0 to 2"),
        (nn.cross_entropy, (1, 3), [0.5], "whole numbers"),
        (nn.cross_entropy, (2, 3), [0], r"\(2, 3\).*\(1,\)"),
        (nn.cross_entropy, (1, 3), [[0, 1, 2]], "sum to 1"),
        (nn.cross_entropy, (2, 1), [0, 0], "binary_cross_entropy"),
        (nn.cross_entropy, (2, 2), ["cat", "dog"], "np.unique"),
        (nn.binary_cross_entropy, (2,), [-1, 1], "y > 0"),
        (nn.multiclass_hinge, (1, 3), [-1], "label -1"),
        (nn.multiclass_hinge, (1, 2), [[0.5, 0.5]], "not probabilities"),
        (nn.hinge, (2,), [1, 2], "-1 and"),
        (nn.hinge, (3,), [-1, 0, 1], "-1 and"),
    ],
)
def test_bad_targets_are_named(loss, shape, target, message):
    with pytest.raises((ValueError, TypeError), match=message):
        loss(T(np.ones(shape)), target)


@pytest.mark.parametrize(
    "loss", [nn.mse, nn.squared_error, nn.cross_entropy, nn.binary_cross_entropy, nn.hinge]
)
def test_targets_do_not_promote_float32(loss):
    assert loss(Tensor(np.ones((2, 2), np.float32)), np.eye(2)).dtype == np.float32


def test_cross_entropy_uses_the_softmax_of_each_call():
    logits = [Tensor([[0.0, np.log(k)]], requires_grad=True) for k in (1, 3)]
    losses = [nn.cross_entropy(2 * z / 2, [0]) for z in logits]
    sum(losses).backward()
    np.testing.assert_allclose([z.grad[0] for z in logits], [[-0.5, 0.5], [-0.75, 0.75]])


LOGITS = np.random.default_rng(0).normal(size=(4, 3))
CLASSES = np.array([2, 0, 1, 1])
ROWS = np.eye(3)[CLASSES]
CHANCES = 1 / (1 + np.exp(-LOGITS))
RIGHT = LOGITS[np.arange(4), CLASSES]


@pytest.mark.parametrize(
    ("loss", "target", "each"),
    [
        (nn.mse, ROWS, (LOGITS - ROWS) ** 2),
        (nn.squared_error, ROWS, ((LOGITS - ROWS) ** 2).sum(1) / 2),
        (nn.cross_entropy, CLASSES, np.log(np.exp(LOGITS).sum(1)) - RIGHT),
        (nn.binary_cross_entropy, ROWS, -np.log(np.where(ROWS, CHANCES, 1 - CHANCES))),
        (nn.hinge, ROWS, np.maximum(0, 1 - (2 * ROWS - 1) * LOGITS)),
        (nn.multiclass_hinge, CLASSES, np.maximum(0, 1 + LOGITS - RIGHT[:, None]).sum(1) - 1),
    ],
)
def test_reductions(loss, target, each):
    mean, total, none = (T(LOGITS) for _ in range(3))
    for z, how, value in [(mean, "mean", each.mean()), (total, "sum", each.sum())]:
        result = loss(z, target, reduction=how)
        result.backward()
        close(result.item(), value)
    result = loss(none, target, reduction="none")
    result.sum().backward()
    close(result.numpy(), each)
    close(total.grad, each.size * mean.grad)
    close(none.grad, total.grad)
    assert loss(Tensor(LOGITS, dtype=np.float32), target, "none").dtype == np.float32
    for wrong in ("avg", None, False, np.ones(3)):
        with pytest.raises(ValueError, match="'mean', 'sum' or 'none'"):
            loss(mean, target, wrong)


@pytest.mark.parametrize("loss", [nn.mse, nn.binary_cross_entropy, nn.hinge])
def test_single_losses_have_the_shape_of_the_targets(loss):
    assert loss(np.ones((3, 1)), [0, 1, 1], "none").shape == (3,)
    assert loss(np.ones(3), [[0], [1], [1]], "none").shape == (3, 1)


@pytest.mark.filterwarnings("error")
def test_a_masked_class_has_no_loss():
    close(nn.cross_entropy(T([[0, 0, -inf]]), [1], "none").numpy(), [ln2])
    close(nn.multiclass_hinge(T([[0, 0, -inf]]), [1], "none").numpy(), [1])


def test_multiclass_hinge_pushes_the_scores_apart():
    scores = T([[3, 2.5, 0], [0, 0, 0]])
    nn.multiclass_hinge(scores, [0, 2]).backward()
    close(scores.grad, [[-0.5, 0.5, 0], [0.5, 0.5, -1]])


def test_cross_entropy_notices_swapped_arguments():
    with pytest.raises(ValueError, match="logits first"):
        nn.cross_entropy([0, 1, 1], T(np.zeros((3, 2))))
    for loss in (nn.cross_entropy, nn.binary_cross_entropy):
        with pytest.raises(ValueError, match="logits first"):
            loss(np.eye(2), T([[0.3, 0.7], [0.5, 0.5]]))
