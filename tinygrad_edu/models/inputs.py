"""Turn data as users bring it into clean arrays, or say what is wrong with it.

Several messages contain scikit-learn's own phrases, since its checks and its users
look for them.
"""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from ..tensor.tables import from_table
from ..tensor.values import Array
from .errors import DataConversionWarning, NotNumericError, warn
from .parameters import FROM_ZERO, check

Data: TypeAlias = Any  # a list, an array, a DataFrame or a Series
ClassWeight: TypeAlias = Mapping[Any, float] | str | None

LARGEST = 1e100  # sums of squares of anything larger may overflow


def as_matrix(X: Data, dtype: Any = np.float64) -> Array:
    """Return X as a matrix of finite numbers, with one row per example."""
    matrix = as_numbers(X, "X", dtype)
    if matrix.ndim > 0 and len(matrix) == 0:
        raise ValueError(f"X has no rows (shape={matrix.shape}): give at least one example.")
    if matrix.ndim != 2:
        raise ValueError(
            f"X must have one row per example, but its shape is {matrix.shape}. Reshape your "
            "data with X.reshape(len(X), -1), or X.reshape(1, -1) if it is a single example."
        )
    if matrix.shape[1] == 0:
        raise ValueError(
            f"X has 0 feature(s) (shape={matrix.shape}) while a minimum of 1 is required."
        )
    return matrix


def as_numbers(data: Data, name: str, dtype: Any = np.float64) -> Array:
    """Return `data` as finite floats. An error names the cell at fault."""
    array = _as_array(data, name)
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: give {name} as real numbers.")
    if array.dtype.kind in "mM":
        raise ValueError(f"{name} holds dates or durations: convert them to numbers.")
    if array.dtype.kind not in "biuf":
        cells = np.atleast_1d(array).astype(object)
        try:
            array = from_table(cells, column_names(data) or range(cells.size))
        except TypeError as error:  # it names the first cell that is not a number
            rule = f"The {name} argument must be free of strings and hold only numbers."
            raise NotNumericError(f"{rule} {error}") from None
    array = np.asarray(array, dtype=dtype, order="C")
    if not float(np.vdot(array, array)) < LARGEST**2:  # one fast pass finds that all is well
        for index in np.argwhere(~(np.abs(array) <= np.float64(LARGEST)))[:1]:
            value, place = array[tuple(index)], _place(data, tuple(index))
            if np.isfinite(value):
                raise ValueError(f"{name} holds {value:g}{place}, too large: rescale it.")
            what = "NaN" if np.isnan(value) else "infinity"
            raise ValueError(f"{name} contains {what}{place}: drop that row or fill it in.")
    return array


def _as_array(data: Data, name: str) -> Array:
    if hasattr(data, "toarray"):
        raise TypeError(f"{name} is sparse, but dense data is required: pass {name}.toarray().")
    if np.ma.is_masked(data):
        return np.where(data.mask, np.array(None), data.data)
    try:
        array = np.asarray(data)
    except ValueError:
        sizes = [np.size(row) for row in data]
        row = int(np.argmax(np.not_equal(sizes, sizes[0])))
        raise ValueError(
            f"The rows of {name} must be equally long, but row {row} has "
            f"{sizes[row]} values and row 0 has {sizes[0]}."
        ) from None
    if array.dtype.kind == "U" and isinstance(data, list | tuple):
        cells = np.array(data, dtype=object)  # NumPy turns [1, "a"] and ["a", nan] into text
        return array if all(isinstance(cell, str) for cell in cells.flat) else cells
    return array


def _is_missing(cell: Any) -> bool:
    try:
        return cell is None or bool(cell != cell)
    except (TypeError, ValueError):  # pandas' NA is neither true nor false
        return np.ndim(cell) == 0


def _place(data: Data, index: tuple[int, ...]) -> str:
    if len(index) != 2:
        return f" in row {index[0]}" if index else ""
    columns = column_names(data)
    column = repr(columns[index[1]]) if columns else index[1]
    return f" in row {index[0]}, column {column}"


def column_names(X: Data) -> list[Any] | None:
    """The column labels of a DataFrame, or None for data that has none."""
    return list(X.columns) if hasattr(X, "columns") else None


def check_columns(expected: list[Any] | None, given: list[Any] | None) -> None:
    """Refuse a DataFrame whose columns are not those seen at `fit`, in that order."""
    if expected is None or given is None or expected == given:
        return
    lines = ["The feature names should match those that were passed during fit."]
    if unseen := sorted(f"- {name}" for name in set(given) - set(expected)):
        lines += ["Feature names unseen at fit time:", *unseen[:10]]
    if missing := sorted(f"- {name}" for name in set(expected) - set(given)):
        lines += ["Feature names seen at fit time, yet now missing:", *missing[:10]]
    if not (unseen or missing):
        lines.append("Feature names must be in the same order as they were in fit.")
    lines.append("Select the columns that the model was fitted on, in that order.")
    raise ValueError("\n".join(lines))


def check_length(y: Array, n: int) -> None:
    """Refuse targets that do not pair up with the n examples."""
    if y.ndim == 0 or len(y) != n:
        raise ValueError(
            f"X has {n} rows, but y has shape {y.shape}: inconsistent numbers of samples. "
            "Give one entry of y per row."
        )


def as_labels(y: Data, n: int) -> Array:
    """Return y as a vector of n labels of any type, none of them missing."""
    labels = _as_array(y, "y")
    check_length(labels, n)
    if labels.shape == (n, 1):
        message = "A column-vector y was passed when a 1d array was expected; using y.ravel()."
        warn(message, DataConversionWarning)
        labels = labels.ravel()
    if labels.ndim != 1:
        raise ValueError(
            f"y should be a 1d array of labels, but its shape is {labels.shape}. "
            "If it is one-hot encoded, pass y.argmax(axis=1)."
        )
    if labels.dtype.kind in "fc":
        as_numbers(labels, "y")
    elif labels.dtype.kind in "OmM":
        for row, label in enumerate(labels):
            if _is_missing(label):
                raise ValueError(f"y has a missing label (NaN) in row {row}: drop that row.")
    return labels


def distinct(labels: Array) -> Array:
    """Return the different labels, sorted."""
    if labels.dtype != object:
        return np.unique(labels)
    try:
        return np.fromiter(sorted(set(labels)), dtype=object)
    except TypeError:  # labels that have no order, such as enums or mixed types
        return np.fromiter(sorted(set(labels), key=repr), dtype=object)


def encode(labels: Array) -> tuple[Array, Array]:
    """Return the sorted classes, and each label's position among them. Refuse quantities."""
    classes, n = distinct(labels), len(labels)
    many = len(classes) > max(2, min(n / 2, 100))
    if many and any(isinstance(c, float | np.floating) and c % 1 for c in classes):
        raise ValueError(
            f"Unknown label type: y looks continuous, with {len(classes)} different values. "
            "Use MLPRegressor for quantities, or give the classes as integers or text."
        )
    if len(classes) > max(20, n / 3) and classes.dtype.kind in "iuf":
        warn(
            f"y has {len(classes)} different values in {n} rows, and each becomes a class. "
            "If they are quantities, use MLPRegressor.",
            UserWarning,
        )
    is_object = classes.dtype == object
    return classes, positions(labels, classes) if is_object else classes.searchsorted(labels)


def check_coding(labels: Array, classes: Array) -> None:
    """Refuse labels such as 0 and 1 for the classes −1 and 1: they would count as mistakes."""
    if isinstance(labels[0], str) != isinstance(classes[0], str):
        positions(labels[:1], classes)  # text is never a number, so this raises an error
    given, known = distinct(labels).tolist(), classes.tolist()  # both are sorted
    # Many classes may differ by a rare one, after a split. If all differ, the coding changed.
    is_recoded = len(known) == 2 or all(a != b for a, b in zip(given, known, strict=False))
    if len(given) == len(known) and set(given) != set(known) and is_recoded:
        raise ValueError(
            f"y holds {given}, but the classes are {known}. Write them as they were at fit."
        )


def positions(labels: Array, classes: Array) -> Array:
    """Return each label's position in `classes`."""
    position = {label: code for code, label in enumerate(classes.tolist())}
    try:
        return np.array([position[label] for label in labels.tolist()])
    except KeyError as error:
        raise ValueError(f"y holds {error}, not among the classes {list(position)}.") from None


def as_weights(sample_weight: Data, n: int) -> Array:
    """Return one weight per example; None means all ones."""
    if sample_weight is None:
        return np.ones(n)
    weights = as_numbers(sample_weight, "sample_weight")
    if weights.ndim == 0:
        weights = np.full(n, weights)
    if weights.shape not in ((n,), (n, 1)):
        raise ValueError(f"X has {n} rows, but sample_weight has shape {weights.shape}.")
    if weights.min() < 0:
        raise ValueError(f"sample_weight is negative in row {weights.argmin()}: use 0 or more.")
    if not weights.any():
        raise ValueError("Every sample weight is zero: give some example a positive weight.")
    return weights.ravel()


def class_weights(choice: ClassWeight, classes: Array, totals: Array) -> Array:
    """Return each class's factor, given `class_weight` and each class's total weight."""
    if choice is None:
        return np.ones(len(classes))
    if isinstance(choice, str) and choice == "balanced":
        share = totals.sum() / np.count_nonzero(totals)
        return np.where(totals > 0, share / np.maximum(totals, 1e-300), 0)
    if not isinstance(choice, Mapping):
        raise ValueError(f'class_weight must be None, "balanced" or a dict, not {choice!r}.')
    labels = classes.tolist()
    unknown = [label for label in choice if label not in labels]
    # A fold may lack a class. But with classes left unweighted too, it is a misspelling.
    if unknown and any(label not in choice for label in labels):
        raise ValueError(f"class_weight names {unknown}, but the classes are {labels}.")
    for label, weight in choice.items():
        check(f"class_weight[{label!r}]", weight, FROM_ZERO)
    return np.array([choice.get(label, 1.0) for label in labels], dtype=float)


def as_generator(random_state: Any) -> np.random.Generator:
    """Return a Generator for a seed, a Generator, or the RandomState that scikit-learn uses."""
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31)
    return np.random.default_rng(random_state)
