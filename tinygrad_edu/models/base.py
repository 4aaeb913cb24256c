"""scikit-learn's conventions for an estimator, kept without depending on it."""

import copy
import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partialmethod
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from ..tensor.modes import set_recording
from ..tensor.values import Array, read_only
from . import inputs
from .errors import NotFittedError, compatible
from .inputs import ClassWeight, Data
from .parameters import ALLOWED, check, check_names


class Estimator:
    """Parameters are the constructor's arguments; what `fit` learns ends in an underscore."""

    n_features_in_: int
    max_iter: int | None
    _allowed: ClassVar[dict[str, list[Any]]] = ALLOWED  # the values of each parameter
    _read_only: ClassVar[tuple[str, ...]] = ()  # results that prediction does not read

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the constructor's arguments by name."""
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def set_params(self, **params: Any) -> Self:
        """Change some of the constructor's arguments, for the next `fit`."""
        check_names(params, list(self.get_params()), ValueError)
        vars(self).update(params)
        return self

    def __repr__(self) -> str:
        parameters = inspect.signature(type(self)).parameters
        changed = [
            f"{name}={value!r}"
            for name, value in self.get_params().items()
            if repr(value) != repr(parameters[name].default)
        ]
        return f"{type(self).__name__}({', '.join(changed)})"

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self._read_only:
            if name in vars(self):
                raise AttributeError(
                    f"{name} only reports what fit found, so a new value would not change the "
                    "predictions. To set weights by hand, use LinearSVM or nn.MLP.from_weights."
                )
            is_array = isinstance(value, np.ndarray)
            value = read_only(value) if is_array else tuple(map(read_only, value))
        super().__setattr__(name, value)

    def __setstate__(self, state: dict[str, Any]) -> None:
        for name, value in state.items():  # pickle forgets that an array is read-only
            setattr(self, name, value)

    def get_metadata_routing(self) -> Any:
        """Tell scikit-learn's metadata routing which methods take `sample_weight`."""
        from sklearn.utils.metadata_routing import MetadataRequest

        if hasattr(self, "_metadata_request"):  # `sklearn.clone` copies this attribute
            return copy.deepcopy(self._metadata_request)
        request = MetadataRequest(owner=type(self).__name__)
        for method in (request.fit, request.partial_fit, request.score):
            method.add_request(param="sample_weight", alias=None)
        return request

    def _request(self, method: str, **aliases: Any) -> Self:
        self._metadata_request: Any = self.get_metadata_routing()
        for name, alias in aliases.items():
            getattr(self._metadata_request, method).add_request(param=name, alias=alias)
        return self

    set_fit_request = partialmethod(_request, "fit")
    set_partial_fit_request = partialmethod(_request, "partial_fit")
    set_score_request = partialmethod(_request, "score")

    @property
    def _max_iter(self) -> int:
        return max(self.max_iter or 0, 0)  # 0 means the default, as do None and -1

    @contextmanager
    def _fitting(
        self, X: Data, y: Data, resume: bool = False, dtype: Any = np.float64
    ) -> Iterator[Array]:
        """Give clean X. Start afresh unless resuming; a failure restores the attributes."""
        if y is None:
            raise ValueError(f"{self!r} requires y to be passed, but the target y is None.")
        for name, value in vars(self).items():
            if name in self._allowed:
                check(name, value, *self._allowed[name])
        before = vars(self)
        if resume and hasattr(self, "n_features_in_"):
            matrix = self._matrix(X)
            self.__dict__ = before.copy()
        else:
            matrix = inputs.as_matrix(X, dtype)
            self.__dict__ = {name: value for name, value in before.items() if name[-1] != "_"}
            self.n_features_in_, self._columns = matrix.shape[1], inputs.column_names(X)
            if self._columns and all(isinstance(name, str) for name in self._columns):
                self.feature_names_in_ = np.array(self._columns, dtype=object)
        try:
            with set_recording(True):  # the solvers need gradients, even under no_grad
                yield matrix
        except BaseException:
            self.__dict__ = before
            raise

    def _matrix(self, X: Data) -> Array:
        """Return clean X, once it is known to have the columns seen at `fit`."""
        name = type(self).__name__
        if not hasattr(self, "n_features_in_"):
            raise compatible(NotFittedError)(f"This {name} is not fitted yet: call fit(X, y).")
        inputs.check_columns(self._columns, inputs.column_names(X))
        matrix = inputs.as_matrix(X)
        if matrix.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {matrix.shape[1]} features, but {name} is expecting "
                f"{self.n_features_in_} features as input. Give the columns used at fit."
            )
        return matrix


class Examples(NamedTuple):
    """Labelled data, with classes as numbers from 0."""

    X: Array
    codes: Array  # -1 for a class that has no weight at all, and so is not learned
    weights: Array  # sample weight times class weight

    def weighted(self) -> "Examples":
        """Leave out the rows of weight zero."""
        return self if self.weights.all() else Examples(*(a[self.weights > 0] for a in self))


class Classifier(Estimator):
    """An estimator that scores each class and predicts the best."""

    class_weight: ClassWeight
    classes_: Array
    _class_weights: Array
    coef_: Array
    intercept_: Array

    def decision_function(self, X: Data) -> Array:
        """Return a score for each example and class, of shape (n, classes).

        With two classes the shape is (n,), and a positive score means `classes_[1]`.
        """
        scores = self._scores(self._matrix(X))
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Data) -> Array:
        """Return the class of each example. A score of exactly 0 gives `classes_[1]`."""
        scores = self.decision_function(X)
        codes = (scores >= 0).astype(int) if scores.ndim == 1 else scores.argmax(axis=1)
        return self.classes_[codes]

    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """Return the accuracy: the weighted share of examples predicted right."""
        predicted = self.predict(X)
        labels = inputs.as_labels(y, len(predicted))
        inputs.check_coding(labels, self.classes_)
        weights = inputs.as_weights(sample_weight, len(labels))
        return float(np.average(predicted == labels, weights=weights))

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, Tags, TargetTags

        return Tags("classifier", TargetTags(required=True), classifier_tags=ClassifierTags())

    def _scores(self, X: Array) -> Array:
        """One column per class, or a single one for two classes. By default, w·x + b."""
        return X @ self.coef_.T + self.intercept_

    def _examples(self, X: Array, y: Data, sample_weight: Data) -> Examples:
        """Return labelled data in terms of `classes_`. A new fit sets them from y."""
        labels, weights = inputs.as_labels(y, len(X)), inputs.as_weights(sample_weight, len(X))
        if hasattr(self, "classes_"):
            codes = inputs.positions(labels, self.classes_)
            return Examples(X, codes, weights * self._class_weights[codes])
        classes, codes = inputs.encode(labels)
        by_class = inputs.class_weights(self.class_weight, classes, np.bincount(codes, weights))
        weights = weights * by_class[codes]
        present = np.bincount(codes, weights) > 0
        self.classes_, self._class_weights = classes[present], by_class[present]
        if len(self.classes_) < 2:
            raise ValueError(
                f"y has only one class{'' if present.all() else ' of non-zero weight'}, "
                f"{self.classes_.tolist()}: a classifier needs examples of at least two."
            )
        return Examples(X, np.where(present, present.cumsum() - 1, -1)[codes], weights)

    def _declare(self, classes: Data) -> None:
        """Take the `classes` given to `partial_fit`. The first call sets `classes_`."""
        if isinstance(self.class_weight, str):
            raise ValueError("partial_fit cannot balance classes: give a class_weight dict.")
        if classes is not None:
            classes = inputs.distinct(inputs.as_labels(classes, len(classes)))
            if not hasattr(self, "classes_"):
                self.classes_, ones = classes, np.ones(len(classes))
                self._class_weights = inputs.class_weights(self.class_weight, classes, ones)
            if len(classes) < 2 or classes.tolist() != self.classes_.tolist():
                raise ValueError("classes must list two or more, the same in each call.")
        elif not hasattr(self, "classes_"):
            raise ValueError(
                "classes must be passed on the first call to partial_fit, since a batch may "
                "lack some: write partial_fit(X, y, classes=np.unique(all_labels))."
            )

    def _positives(self) -> Array:
        """The classes that are each set against the rest: of two, only the second."""
        return np.arange(len(self.classes_)) if len(self.classes_) > 2 else np.array([1])

    def _one_vs_rest(self, codes: Array) -> Array:
        """Labels ±1, with a row for each of the `_positives`."""
        return np.where(codes == self._positives()[:, None], 1.0, -1.0)


def per_machine(values: list[Any]) -> Any:
    """The value itself if there is one two-class machine, and otherwise an array of them."""
    return values[0] if len(values) == 1 else np.array(values)
