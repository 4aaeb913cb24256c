"""Small data sets. Each function returns `X, y`, with one example in each row of `X`.

>>> X, y = moons(100, noise=0.1, seed=0)
>>> X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.25, seed=0)
>>> X_train.shape, y_test.shape
((75, 2), (25,))
"""

import gzip
import itertools
import math
import os
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from .tensor.values import Array, Seed, to_array

__all__ = [
    "blobs",
    "circles",
    "fashion_mnist",
    "logic_gate",
    "moons",
    "spirals",
    "train_test_split",
    "xor",
]

Data = tuple[Array, Array]

GATES: dict[str, np.ufunc] = {"and": np.logical_and, "or": np.logical_or, "xor": np.logical_xor}
NEGATIONS = {"nand": "and", "nor": "or", "xnor": "xor"}


def logic_gate(name: str, inputs: int = 2) -> Data:
    """The truth table of "and", "or", "nand", "nor", "xor" or "xnor", in zeros and ones."""
    if (gate := GATES.get(NEGATIONS.get(name.lower(), name.lower()))) is None:
        raise ValueError(f"There is no gate {name!r}. Choose from {[*GATES, *NEGATIONS]}.")
    if not 1 <= inputs <= 20:
        raise ValueError(f"A truth table takes 1 to 20 inputs, not {inputs}.")
    X = np.array(list(itertools.product([0.0, 1.0], repeat=inputs)))
    return X, (gate.reduce(X, axis=1) ^ (name.lower() in NEGATIONS)).astype(int)


def xor() -> Data:
    """The four points of XOR, which no line separates."""
    return logic_gate("xor")


def spread(n: int, classes: int, dims: int, seed: Seed) -> tuple[Array, Array, Array]:
    """For each of `n` points: its class, a place in [0, 1] along its curve, and its noise."""
    rng = np.random.default_rng(seed)
    return rng.permutation(n) % classes, rng.uniform(size=n), rng.standard_normal((n, dims))


def on_circle(angle: Array, radius: Array) -> Array:
    """The points with these polar coordinates, one in each row."""
    return np.column_stack([radius * np.cos(angle), radius * np.sin(angle)])


def moons(n: int = 200, noise: float = 0.1, seed: Seed = None) -> Data:
    """Two interleaved half circles."""
    y, t, error = spread(n, 2, 2, seed)
    return on_circle(np.pi * t, 1 - 2 * y) + np.outer(y, [1, 0.5]) + noise * error, y


def circles(n: int = 200, noise: float = 0.05, seed: Seed = None, factor: float = 0.5) -> Data:
    """Class 0 on the unit circle, around class 1 on a circle of radius `factor`."""
    y, t, error = spread(n, 2, 2, seed)
    return on_circle(2 * np.pi * t, np.where(y == 1, factor, 1.0)) + noise * error, y


def spirals(
    n: int = 300, noise: float = 0.02, seed: Seed = None, classes: int = 2, turns: float = 1.25
) -> Data:
    """One spiral arm for each class."""
    y, t, error = spread(n, classes, 2, seed)
    return on_circle(2 * np.pi * (turns * t + y / classes), 0.1 + 0.9 * t) + noise * error, y


def blobs(n: int = 200, noise: float = 0.6, seed: Seed = None, centers: Any = 2) -> Data:
    """A Gaussian cloud for each class. `centers` is their number, or their positions."""
    if np.ndim(centers) == 0:
        angles = 2 * np.pi * (np.arange(centers) / centers + 5 / 8)
        centers = on_circle(angles, max(2, centers * 2 / 3))
    centers = np.asarray(centers, float).reshape(len(centers), -1)
    y, _, error = spread(n, len(centers), centers.shape[1], seed)
    return centers[y] + noise * error, y


def train_test_split(
    X: Any, y: Any, test_size: float = 0.25, seed: Seed = None
) -> tuple[Array, Array, Array, Array]:
    """Shuffle, and return `X_train, X_test, y_train, y_test` as arrays.

    `test_size` is a fraction, or a whole number of examples.
    """
    X, y = as_rows(X), as_rows(y)
    if len(X) != len(y):
        raise ValueError(f"X has {len(X)} examples, but y has {len(y)}.")
    n_test = math.ceil(round(test_size * len(X), 9)) if test_size < 1 else int(test_size)
    if not 0 < n_test < len(X):
        raise ValueError(f"test_size={test_size} leaves no training or no test examples.")
    test, train = np.split(np.random.default_rng(seed).permutation(len(X)), [n_test])
    return X[train], X[test], y[train], y[test]


def as_rows(data: Any) -> Array:
    """An array of numbers if `data` holds only those; text, as in labels, stays text."""
    try:
        return to_array(data, copy=None)
    except TypeError:
        return np.asarray(data)


def fashion_mnist(folder: str | os.PathLike[str]) -> tuple[Array, Array, Array, Array]:
    """Read `X_train, y_train, X_test, y_test` from four `*-ubyte` files, gzipped or unpacked.

    An image is a row of 784 float32 values from 0 to 1. Fashion-MNIST is by Xiao, Rasul and
    Vollgraf (Zalando Research); Debian's package `dataset-fashion-mnist` has the files.
    """
    arrays = []
    for split in ("train", "t10k"):
        images = read_idx(Path(folder).expanduser(), f"{split}-images", ndim=3)
        labels = read_idx(Path(folder).expanduser(), f"{split}-labels", ndim=1)
        if len(images) != len(labels):
            counts = f"{len(images):,} images but {len(labels):,} labels"
            raise ValueError(f"The {split} files hold {counts}. Download them again.")
        arrays += [images.reshape(len(images), -1) / np.float32(255), labels.astype(int)]
    return arrays[0], arrays[1], arrays[2], arrays[3]


def read_idx(folder: Path, name: str, ndim: int) -> Array:
    """Read an IDX file of bytes: a type code, the number of axes, their lengths, the data."""
    found = sorted(folder.glob(f"{name}[-.]idx{ndim}-ubyte*"), reverse=True)
    path = next((p for p in found if p.is_file() and p.name.endswith(("ubyte", ".gz"))), None)
    if path is None:
        raise FileNotFoundError(f"{folder} has no {name}-idx{ndim}-ubyte, with or without .gz.")
    try:
        raw = path.read_bytes()
        raw = gzip.decompress(raw) if raw[:2] == b"\x1f\x8b" else raw  # browsers may unpack it
        if raw[:4] != bytes([0, 0, 8, ndim]) or len(raw) < 4 + 4 * ndim:
            raise ValueError(f"it is not an IDX file of {name.partition('-')[2]}")
        shape = np.frombuffer(raw, ">u4", count=ndim, offset=4).tolist()
        data = np.frombuffer(raw, np.uint8, offset=4 + 4 * ndim)
        if data.size != math.prod(shape):
            raise ValueError(f"it should hold {math.prod(shape):,} values, not {data.size:,}")
    except (gzip.BadGzipFile, zlib.error, EOFError, ValueError) as error:
        raise ValueError(f"{path} is damaged: {error}. Download it again.") from error
    return data.reshape(shape)
