"""scikit-learn's conventions for an estimator, kept without depending on it."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, Self

import numpy as np

from ..core.node import set_recording
from . import inputs
from .errors import NotFittedError, compatible
from .inputs import Array, ClassWeight, Data


class Estimator:
    """Parameters are the constructor's arguments; what `fit` learns ends in an underscore."""

    n_features_in_: int
    feature_names_in_: Array

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the constructor's arguments by name."""
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def set_params(self, **params: Any) -> Self:
        """Change some of the constructor's arguments, for the next `fit`."""
        known = list(self.get_params())
        for name in params:
            if name not in known:
                raise ValueError(
                    f"Invalid parameter {name!r} for {self!r}: use one of {known}."
                )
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

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags  # only scikit-learn calls this method

        return Tags(estimator_type=None, target_tags=TargetTags(required=True))

    @contextmanager
    def _fitting(self, X: Data, y: Data) -> Iterator[Array]:
        """Start afresh on clean X. If the fit fails, the model stays as it was."""
        if y is None:
            raise ValueError(f"{self!r} requires y to be passed, but the target y is None.")
        matrix = inputs.as_matrix(X)
        before = vars(self)
        self.__dict__ = {name: value for name, value in before.items() if name[-1] != "_"}
        self.n_features_in_ = matrix.shape[1]
        self._columns = inputs.column_names(X)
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

    def used_codes(self) -> Array:
        """The codes, with -1 for every row of weight zero."""
        return np.where(self.weights > 0, self.codes, -1)

    def weighted(self) -> "Examples":
        """Leave out the rows of weight zero."""
        return self if self.weights.all() else Examples(*(a[self.weights > 0] for a in self))


class Classifier(Estimator):
    """An estimator that scores each class and predicts the best."""

    class_weight: ClassWeight
    classes_: Array

    def decision_function(self, X: Data) -> Array:
        """Score each class: shape (n, classes). For two, (n,), positive for `classes_[1]`."""
        scores = self._scores(self._matrix(X))
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Data) -> Array:
        """Return the class of each example. A score of exactly 0 gives `classes_[1]`."""
        scores = self.decision_function(X)
        codes = (scores >= 0).astype(int) if scores.ndim == 1 else scores.argmax(axis=1)
        predicted: Array = self.classes_[codes]
        return predicted

    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """Return the accuracy: the weighted share of examples predicted right."""
        predicted = self.predict(X)
        labels = inputs.as_labels(y, len(predicted))
        inputs.check_coding(labels, self.classes_)
        weights = inputs.as_weights(sample_weight, len(labels))
        return float(np.average(predicted == labels, weights=weights))

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags

        tags = super().__sklearn_tags__()
        tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        return tags

    def _scores(self, X: Array) -> Array:
        """One column per class, or a single one for two classes."""
        raise NotImplementedError

    def _learn_classes(self, X: Array, y: Data, sample_weight: Data) -> Examples:
        """Set `classes_`, and return the training data in terms of them."""
        classes, codes = inputs.encode(inputs.as_labels(y, len(X)))
        weights = inputs.as_weights(sample_weight, len(X))
        by_class = inputs.class_weights(self.class_weight, classes, codes, weights)
        weights = weights * by_class[codes]
        present = np.bincount(codes, weights) > 0
        self.classes_, self._class_weights = classes[present], by_class[present]
        if len(self.classes_) < 2:
            raise ValueError(
                f"y has only one class{'' if present.all() else ' of non-zero weight'}, "
                f"{self.classes_.tolist()}: a classifier needs examples of at least two."
            )
        return Examples(X, np.where(present, present.cumsum() - 1, -1)[codes], weights)

    def _examples(self, X: Data, y: Data, sample_weight: Data) -> Examples:
        """Return any labelled data in terms of the fitted classes."""
        X = self._matrix(X)
        codes = inputs.positions(inputs.as_labels(y, len(X)), self.classes_)
        weights = inputs.as_weights(sample_weight, len(X)) * self._class_weights[codes]
        return Examples(X, codes, weights).weighted()

    def _positives(self) -> Array:
        """The classes that are each set against the rest: of two, only the second."""
        return np.arange(len(self.classes_)) if len(self.classes_) > 2 else np.array([1])

    def _one_vs_rest(self, codes: Array) -> Array:
        """Labels ±1, with a row for each of the `_positives`."""
        return np.where(codes == self._positives()[:, None], 1.0, -1.0)


def per_machine(values: list[Any]) -> Any:
    """Report a figure bare if there is one two-class machine, and as an array otherwise."""
    return values[0] if len(values) == 1 else np.array(values)
