"""What each op should compute, written with NumPy and SciPy alone."""

import numpy as np
from scipy import special


def by_definition(name):
    """A function of arrays for the op of that name, or None if only its record knows."""
    homes = [home for home in (np, np.linalg, special) if hasattr(home, name)]
    return DEFINITIONS.get(name) or (getattr(homes[0], name) if homes else None)


def scatter(x, index, shape):
    total = np.zeros(shape)
    np.add.at(total, index, x)
    return total


def assign(x, value, index):
    x = x.copy()
    x[index] = value
    return x


def windows(x, size, axis, stride):
    view = np.lib.stride_tricks.sliding_window_view(x, size, axis)
    for i, step in dict(zip(axis, stride, strict=True)).items():
        view = view.take(range(0, view.shape[i], step), i)
    return view


def conv2d(x, weight, bias, stride, padding):
    x = np.pad(x, [(0, 0), (0, 0), *[(p, p) for p in padding]])
    patches = windows(x, weight.shape[2:], (2, 3), stride)
    return np.einsum("ncyxij,fcij->nfyx", patches, weight) + bias[:, None, None]


DEFINITIONS = {
    "times": np.multiply,
    "astype": lambda x, dtype: x.astype(dtype),
    "relu": lambda x: np.where(x > 0, x, 0),
    "leaky_relu": lambda x, slope: np.maximum(x, 0) + slope * np.minimum(x, 0),
    "sigmoid": special.expit,
    "softplus": lambda x: np.logaddexp(0, x),
    "sgn": lambda x: np.where(x >= 0, 1.0, -1.0),
    "softmax": special.softmax,
    "log_softmax": special.log_softmax,
    "logsumexp": special.logsumexp,
    "reshape": lambda x, shape: np.reshape(x, shape),
    "concatenate": lambda *parts, axis: np.concatenate(parts, axis),
    "index": lambda x, index: x[index],
    "scatter": scatter,
    "assign": assign,
    "logabsdet": lambda a: np.log(np.abs(np.linalg.det(a))),
    "eigenvectors": lambda a: np.linalg.eigh(a).eigenvectors,
    "svd_u": lambda a, full: np.linalg.svd(a, full).U,
    "svd_vh": lambda a, full: np.linalg.svd(a, full).Vh,
    "qr_q": lambda a: np.linalg.qr(a).Q,
    "zeta": lambda x, s: special.zeta(s, x),
    "linear": lambda x, weight, bias: np.dot(x, weight) + bias,
    "einsum": lambda *inputs, subscripts: np.einsum(subscripts, *inputs),
    "squared_error": lambda y, t: np.mean(np.sum((y - t) ** 2, axis=-1) / 2),
    "mse": lambda y, t: np.mean((y - t) ** 2),
    "cross_entropy": lambda z, t: -np.mean(np.sum(t * special.log_softmax(z, -1), axis=-1)),
    "binary_cross_entropy": lambda z, t: np.mean(np.logaddexp(0, z) - t * z),
    "hinge": lambda f, d: np.mean(np.clip(1 - d * f, 0, None)),
    "sliding_window_view": np.lib.stride_tricks.sliding_window_view,
    "conv2d": conv2d,
    "max_pool2d": lambda x, size, stride: windows(x, size, (2, 3), stride).max(axis=(-2, -1)),
}
