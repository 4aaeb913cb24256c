"""Losses. Each pairs predictions with targets, checks them, and averages over the examples."""

from typing import Any

import numpy as np

from ..ops import losses as ops
from ..tensor.errors import describe
from ..tensor.tensor import Tensor
from ..tensor.values import Array, to_array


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
    if y.shape == (*t.shape, 1):
        t = t.reshape(y.shape)
    elif t.shape == (*y.shape, 1):
        y = y.reshape(t.shape)
    elif y.shape != t.shape:
        raise ValueError(
            f"{loss} cannot pair the prediction, {describe(y.node)}, with targets of shape "
            f"{t.shape}. Give both the same shape; (N, 1) also goes with (N,)."
        )
    return y, t.astype(y.dtype, copy=False)


def values(t: Array) -> Array:
    """The numbers in a tensor or an array."""
    return t.node.value if isinstance(t, Tensor) else t


def squared_error(prediction: Any, target: Any) -> Tensor:
    """The textbook's E = ½‖y − t‖² over the last axis, averaged over the other axes.

    A one-dimensional prediction is one example with several outputs.

    >>> squared_error([3.0, 1.0], [1.0, 0.0]).item()
    2.5
    """
    loss: Tensor = ops.SQUARED_ERROR(*paired("squared_error", prediction, target))
    return loss


def mse(prediction: Any, target: Any) -> Tensor:
    """The mean of (y − t)² over all elements.

    >>> mse([[1.0], [2.0], [4.0]], [1, 2, 1]).item()
    3.0
    """
    loss: Tensor = ops.MSE(*paired("mse", prediction, target))
    return loss


def cross_entropy(logits: Any, labels: Any) -> Tensor:
    """The mean of −log softmax(logits)[label]. It applies the softmax itself.

    The last axis of `logits` runs over the classes. `labels` holds class numbers from 0, or
    has the shape of `logits` and holds one-hot rows or probabilities.

    >>> round(cross_entropy([[0.0, 0.0]], [1]).item(), 4)
    0.6931
    """
    z, t = as_prediction("cross_entropy", logits), as_numbers("cross_entropy", labels)
    shape = z.shape
    if not shape or shape[-1] < 2:
        raise ValueError(
            f"cross_entropy needs a logit for each of two or more classes, but got "
            f"{describe(z.node)}. For a single output, use binary_cross_entropy."
        )
    if t.shape in (shape[:-1], (*shape[:-1], 1)):
        t = one_hot(values(t).reshape((*shape[:-1], 1)), shape[-1])
    elif t.ndim > z.ndim and not z.requires_grad:
        raise ValueError(
            f"cross_entropy takes the logits first and the labels second, but got the shapes "
            f"{shape} and {t.shape}. Are they swapped?"
        )
    elif t.shape != shape:
        raise ValueError(
            f"cross_entropy cannot pair the logits, {describe(z.node)}, with labels of shape "
            f"{t.shape}. Give one class number for each example: shape {shape[:-1]}."
        )
    elif not (values(t).min() >= 0 and abs(values(t).sum(-1) - 1).max() < 1e-4):
        raise ValueError(
            "cross_entropy reads labels with the shape of the logits as probabilities, but "
            "these are negative or their rows do not sum to 1. Pass class numbers instead."
        )
    loss: Tensor = ops.CROSS_ENTROPY(z, t.astype(z.dtype, copy=False))
    return loss


def one_hot(column: Array, classes: int) -> Array:
    """Turn a column of class numbers into rows with one True each."""
    rows = column == np.arange(classes)
    if np.count_nonzero(rows) != column.size:
        raise ValueError(
            f"cross_entropy got the label {column[~rows.any(-1)].flat[0]}, but with {classes} "
            f"logits the labels are the whole numbers 0 to {classes - 1}. Renumber them with "
            "np.unique(y, return_inverse=True), or give the model more outputs."
        )
    return rows


def binary_cross_entropy(logits: Any, y: Any) -> Tensor:
    """The mean of −y log p − (1 − y) log(1 − p), with p = sigmoid(logits) and y from 0 to 1.

    It applies the sigmoid itself.
    """
    z, t = paired("binary_cross_entropy", logits, y)
    if np.count_nonzero((t >= 0) & (t <= 1)) != t.size:
        raise ValueError(
            f"binary_cross_entropy needs targets from 0 to 1, but these run from "
            f"{t.min():g} to {t.max():g}. For labels -1 and +1, pass y > 0."
        )
    loss: Tensor = ops.BINARY_CROSS_ENTROPY(z, t)
    return loss


def hinge(scores: Any, labels: Any) -> Tensor:
    """The mean of max(0, 1 − d·score). The labels d are −1 and +1, or 0 and 1.

    >>> hinge([0.5, 0.5], [0, 1]).item()
    1.0
    """
    f, t = paired("hinge", scores, labels)
    t = values(t)
    negatives = t.size - np.count_nonzero(t == 1)
    if not (np.count_nonzero(t == -1) == negatives) | (np.count_nonzero(t == 0) == negatives):
        raise ValueError(
            f"hinge needs labels -1 and +1, or 0 and 1, but got {np.unique(t)[:10]}. "
            "Pass labels == positive_class."
        )
    loss: Tensor = ops.HINGE(f, 2 * (t == 1).astype(f.dtype) - 1)
    return loss
