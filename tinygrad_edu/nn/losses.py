"""Losses. Each pairs predictions with targets, checks them, and averages over the examples.

`reduction="sum"` adds the losses up instead, and `reduction="none"` returns them one by one.
The mean is the usual case, so it is a single op.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..core.node import next_number
from ..core.ops import times
from ..ops import losses as ops
from ..ops.activations import log_softmax, relu, softplus
from ..tensor.errors import describe
from ..tensor.tensor import Tensor
from ..tensor.values import Array, to_array
from .arguments import values
from .module import Frame, stamp

Compute = Callable[[], Tensor]


def squared_error(prediction: Any, target: Any, reduction: str = "mean") -> Tensor:
    """The textbook's E = ½‖y − t‖² over the last axis, averaged over the other axes.

    A one-dimensional prediction is one example with several outputs.

    >>> squared_error([3.0, 1.0], [1.0, 0.0]).item()
    2.5
    """
    y, t = paired("squared_error", prediction, target)
    each = lambda: 0.5 * (np.atleast_1d(y - t) ** 2).sum(-1)
    return reduced(reduction, each, lambda: ops.SQUARED_ERROR(y, t))


def mse(prediction: Any, target: Any, reduction: str = "mean") -> Tensor:
    """The mean of (y − t)² over all elements.

    >>> mse([[1.0], [2.0], [4.0]], [1, 2, 1]).item()
    3.0
    >>> mse([[1.0], [2.0], [4.0]], [1, 2, 1], reduction="none").numpy()
    array([0., 0., 9.])
    """
    y, t = paired("mse", prediction, target)
    return reduced(reduction, lambda: (y - t) ** 2, lambda: ops.MSE(y, t), target)


def cross_entropy(logits: Any, labels: Any, reduction: str = "mean") -> Tensor:
    """The mean of −log softmax(logits)[label]. It applies the softmax itself.

    The last axis of `logits` runs over the classes. `labels` holds class numbers from 0, or
    has the shape of `logits` and holds one-hot rows or probabilities.

    >>> round(cross_entropy([[0.0, 0.0]], [1]).item(), 4)
    0.6931
    """
    z, t = with_classes("cross_entropy", logits, labels, single="binary_cross_entropy")
    each = lambda: times(t, -log_softmax(z)).sum(-1)
    return reduced(reduction, each, lambda: ops.CROSS_ENTROPY(z, t))


def binary_cross_entropy(logits: Any, y: Any, reduction: str = "mean") -> Tensor:
    """The mean of −y log p − (1 − y) log(1 − p), with p = sigmoid(logits) and y from 0 to 1.

    It applies the sigmoid itself.
    """
    z, t = paired("binary_cross_entropy", logits, y)
    check_order("binary_cross_entropy", z, t)
    if np.count_nonzero((t >= 0) & (t <= 1)) != t.size:
        raise ValueError("binary_cross_entropy needs y from 0 to 1. For -1 and +1, pass y > 0.")
    each = lambda: times(t, softplus(-z)) + times(1 - t, softplus(z))
    return reduced(reduction, each, lambda: ops.BINARY_CROSS_ENTROPY(z, t), y)


def hinge(scores: Any, labels: Any, reduction: str = "mean") -> Tensor:
    """The mean of max(0, 1 − d·score). The labels d are −1 and +1, or 0 and 1.

    >>> hinge([0.5, 0.5], [0, 1]).item()
    1.0
    """
    f, t = paired("hinge", scores, labels)
    t = values(t)
    negatives = t.size - np.count_nonzero(t == 1)
    if not (np.count_nonzero(t == -1) == negatives) | (np.count_nonzero(t == 0) == negatives):
        raise ValueError("hinge needs labels -1 and +1, or 0 and 1. Pass y == positive_class.")
    d = 2 * (t == 1).astype(f.dtype) - 1
    return reduced(reduction, lambda: relu(1 - d * f), lambda: ops.HINGE(f, d), labels)


def multiclass_hinge(scores: Any, labels: Any, reduction: str = "mean") -> Tensor:
    """The mean over the examples of Σ max(0, 1 + s_j − s_label), over the wrong classes j.

    The last axis of `scores` runs over the classes. `labels` holds class numbers from 0, or
    one-hot rows. PyTorch's `multi_margin_loss` is this divided by the number of classes.

    >>> multiclass_hinge([[3.0, 2.5, 0.0]], [0]).item()
    0.5
    """
    start = next_number()
    s, t = with_classes("multiclass_hinge", scores, labels, single="hinge")
    right = values(t) == 1
    if np.count_nonzero(right) != s.size // s.shape[-1]:
        raise ValueError("multiclass_hinge needs one class per example, not probabilities.")
    margins = 1 + s - np.where(right, s, 0).sum(-1, keepdims=True)
    losses = np.where(right, 0, relu(margins)).sum(-1)
    loss = reduced(reduction, lambda: losses, losses.mean)
    stamp(loss, Frame("multiclass_hinge", start, closed=True))
    return loss


def reduced(reduction: Any, each: Compute, mean: Compute, target: Any = None) -> Tensor:
    """Compute the `mean` loss, or `each` one: summed, or in the shape of `target`."""
    if not isinstance(reduction, str) or reduction not in ("mean", "sum", "none"):
        raise ValueError(f"reduction is 'mean', 'sum' or 'none', not {reduction!r}.")
    if reduction == "mean":
        return mean()
    with np.errstate(invalid="ignore"):  # 0 * inf, for a logit that is masked out
        losses: Any = each().sum() if reduction == "sum" else each()
    keep = reduction == "sum" or target is None or np.shape(target) == losses.shape
    return losses if keep else losses.reshape(np.shape(target))  # type: ignore[no-any-return]


def as_prediction(loss: str, prediction: Any) -> Tensor:
    """The prediction as a tensor of floats."""
    y = prediction if isinstance(prediction, Tensor) else Tensor(prediction)
    if 0 in y.node.value.shape:
        raise ValueError(f"{loss} needs at least one example, but got {describe(y.node)}.")
    return y if y.node.value.dtype.kind == "f" else y.astype(float)


def as_numbers(loss: str, target: Any) -> Array:
    """The targets as an array; a tensor stays one."""
    if isinstance(target, Tensor):
        return target
    try:
        return to_array(target, copy=None)
    except TypeError as error:
        raise TypeError(
            f"{loss} needs numbers as targets. Number text labels once, over all the data: "
            f"classes, y = np.unique(labels, return_inverse=True). ({error})"
        ) from None


def paired(loss: str, prediction: Any, target: Any) -> tuple[Tensor, Array]:
    """Give both sides one shape. Broadcasting would compare every example with every other."""
    y, t = as_prediction(loss, prediction), as_numbers(loss, target)
    shape, dtype = y.node.value.shape, y.node.value.dtype
    if shape == (*t.shape, 1):
        t = t.reshape(shape)
    elif t.shape == (*shape, 1):
        y = y.reshape(t.shape)
    elif shape != t.shape:
        raise ValueError(
            f"{loss} cannot pair the prediction, {describe(y.node)}, with targets of shape "
            f"{t.shape}. Give both the same shape; (N, 1) also goes with (N,)."
        )
    return y, t.astype(dtype, copy=False)


def with_classes(loss: str, scores: Any, labels: Any, single: str) -> tuple[Tensor, Array]:
    """The scores, and the labels as rows of the same shape that each sum to 1."""
    z, t = as_prediction(loss, scores), as_numbers(loss, labels)
    shape, given = z.node.value.shape, values(t)
    if not shape or shape[-1] < 2:
        raise ValueError(f"{loss} needs a score per class. For one output, use {single}.")
    check_order(loss, z, t)
    if t.shape in (shape[:-1], column := (*shape[:-1], 1)):
        numbers = given.reshape(column)
        t = numbers == np.arange(shape[-1])  # one-hot rows
        if np.count_nonzero(t) != numbers.size:
            raise ValueError(
                f"{loss} got the label {numbers[~t.any(-1)].flat[0]}, but with {shape[-1]} "
                f"logits the labels are the whole numbers 0 to {shape[-1] - 1}. Renumber them "
                "with np.unique(y, return_inverse=True), or give the model more outputs."
            )
    elif t.shape != shape or not (given.min() >= 0 and abs(given.sum(-1) - 1).max() < 1e-4):
        raise ValueError(
            f"{loss} cannot pair the logits, {describe(z.node)}, with these labels of shape "
            f"{t.shape}. Give class numbers of shape {shape[:-1]}, or a row of probabilities "
            "that sum to 1 for each example."
        )
    return z, t.astype(z.node.value.dtype, copy=False)


def check_order(loss: str, z: Tensor, t: Array) -> None:
    """Refuse labels in the place of the logits, which is the order that Keras uses."""
    is_odd = not z.node.tracked and isinstance(t, Tensor) and t.requires_grad
    if is_odd and (t.ndim > z.ndim or 0 < (z == 1).sum() == (z != 0).sum() < z.size):
        raise ValueError(f"{loss} takes the logits first and the labels second. Swap them.")
