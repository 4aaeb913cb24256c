"""One way to ask any classifier for its scores: an estimator, a network or a function."""

from contextlib import nullcontext
from typing import Any

import numpy as np

from ..nn.module import Module, in_mode
from ..ops.activations import sigmoid
from ..tensor.modes import no_grad
from ..tensor.values import Array
from .examples import Points

CHUNK = 8192  # rows at a time, so that a wide network needs little memory
TIE = 1e-12


class Scorer:
    """Gives one score for each point, to set against `threshold`, or one for each class.

    `probe` holds points from all over the picture. `level` is the user's threshold, if any.
    """

    def __init__(self, model: Any, points: Points, probe: Array, level: float | None) -> None:
        if not callable(model) and not hasattr(model, "predict"):
            raise TypeError("The model must be a fitted estimator, a network or a function.")
        self.model, self.points = model, points
        self.method = getattr(model, "predict", model)
        self.classes = np.asarray(getattr(model, "classes_", np.unique(points.y)))
        probe = np.concatenate([points.X, probe])
        answers, self.gives_labels, self.threshold = self.ask(probe), True, 0.0
        if hasattr(model, "classes_"):
            self.prefer_smooth_scores(probe, answers)
        else:
            self.read_outputs(points, answers)
        self.threshold = self.threshold if level is None else level
        if not np.isin(points.y, self.classes).all():
            raise ValueError(f"The model was fitted on other labels than y: {self.classes}.")

    def __call__(self, X: Array) -> Array:
        """Scores of shape (n,) or (n, classes). A bare label scores 1, and the others 0."""
        answers = self.ask(X)
        scores = answers[:, None] == self.classes if self.gives_labels else answers
        return scores.astype(float)

    def leads(self, scores: Array) -> Array:
        """For each class, its score minus the best other score. It is > 0 in its region."""
        if scores.ndim == 1:
            return np.stack([self.threshold - scores, scores - self.threshold])
        scores = scores - TIE * np.arange(scores.shape[1])  # as in argmax, the first one wins
        second, first = np.sort(scores, axis=1)[:, -2:].T
        return np.where(first == scores.T, first - second, scores.T - first)

    def ask(self, X: Array) -> Array:
        """The model's outputs, without dropout and without a graph."""
        parts = np.split(X, range(CHUNK, len(X), CHUNK))
        parts = [self.points.as_input(part, self.model) for part in parts]
        mode = in_mode(self.model, False) if isinstance(self.model, Module) else nullcontext()
        with mode, no_grad():
            answers = np.concatenate([np.atleast_1d(np.asarray(self.method(p))) for p in parts])
        if len(answers) != len(X) or answers.ndim > 2:
            raise ValueError(
                f"The model must give a row for each row of X, but turned {X.shape} into "
                f"{answers.shape}. Write X[:, 0] for the first feature."
            )
        return answers[:, 0] if answers.shape[1:] == (1,) else answers

    def prefer_smooth_scores(self, probe: Array, labels: Array) -> None:
        """Scores draw smoother borders than labels do. Use them if both agree."""
        for name in ("decision_function", "predict_proba"):
            if hasattr(self.model, name):
                self.method = getattr(self.model, name)
                scores = self.ask(probe)
                if scores.shape[1:] in ((), self.classes.shape):
                    leads = self.leads(scores)
                    if (leads[labels == self.classes[:, None]] >= 0).all():
                        self.gives_labels = False
                        return
        self.method = self.model.predict

    def read_outputs(self, points: Points, answers: Array) -> None:
        """Work out what the outputs of a network or a function stand for."""
        if answers.dtype.kind == "f" and np.isnan(answers).all():
            raise ValueError("The model gives NaN everywhere. te.diagnose can find the cause.")
        self.gives_labels = answers.ndim == 1 and (
            answers.dtype.kind not in "fiub"
            or (len(self.classes) > 2 and bool(np.isin(answers, self.classes).all()))
        )
        if self.gives_labels:
            self.classes = np.union1d(self.classes, answers)
            return
        wanted = answers.shape[1] if answers.ndim == 2 else 2
        if len(self.classes) < wanted and np.isin(self.classes, range(wanted)).all():
            self.classes = np.arange(wanted)  # some class has no example here
        if len(self.classes) != wanted:
            raise ValueError(f"The outputs tell {wanted} classes apart, not {self.classes}.")
        if answers.ndim == 1:
            self.threshold = threshold_for(answers.astype(float), points.y, self.classes)


def threshold_for(outputs: Array, y: Array, classes: Array) -> float:
    """Where a single output divides two classes. The first outputs belong to the labels `y`.

    A probability divides them at ½. A logit or a margin does so at 0, and an output that was
    fitted to the labels themselves does so half way between them: the threshold that fits
    the labels better is used.
    """
    low, high = classes.astype(float) if classes.dtype.kind in "fiub" else (0.0, 1.0)
    if ((outputs >= 0) & (outputs <= 1)).all():
        return 0.5
    f, is_high = outputs[: len(y)], y == classes[1]
    as_labels = np.mean(((f - low) / (high - low) - is_high) ** 2)
    as_logits = np.mean((sigmoid(f) - is_high) ** 2)
    return float(low + high) / 2 if as_labels < as_logits else 0.0
