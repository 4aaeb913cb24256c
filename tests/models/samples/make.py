"""Write small fitted estimators, with their scores, to a file that later versions must open.

    python make.py estimators_VERSION.pickle

Run it with the released version on the path, and never rewrite an existing file.
"""

import pickle
import sys
import warnings

import numpy as np
import pandas as pd

from tinygrad_edu.models import KernelSVM, LinearSVM, MLPClassifier, MLPRegressor, Perceptron


def sample(model, X, y, columns=None):
    data = X if columns is None else pd.DataFrame(X, columns=columns)
    model.fit(data, y)
    return {
        "model": model,
        "X": X,
        "y": y,
        "columns": columns,
        "predicted": model.predict(data),
        "scores": getattr(model, "decision_function", model.predict)(data),
        "loss": model.loss(data, y).item(),
    }


def samples():
    rng = np.random.default_rng(0)
    three = np.arange(12) % 3
    X = rng.normal(size=(12, 2)) + 3 * np.eye(3)[three, :2]
    words = np.array(["ash", "elm", "oak"])[three]
    network = {"max_iter": 30, "random_state": 0}
    found = {}
    for labels, y, columns in [("two", three == 1, None), ("three", words, ["height", "age"])]:
        for name, model in {
            "perceptron": Perceptron(),
            "recorded": Perceptron(record=True, shuffle=False, standardize=False, max_iter=5),
            "linear svm": LinearSVM(),
            "linear svm by sgd": LinearSVM(solver="sgd", max_iter=100),
            "linear": KernelSVM("linear"),
            "linear on features": KernelSVM("linear", C=1e7),
            "poly": KernelSVM("poly", degree=2, coef0=1),
            "poly on features": KernelSVM("poly", C=1e7, degree=2, coef0=1),
            "rbf": KernelSVM(class_weight="balanced"),
            "function": KernelSVM(np.inner),
            "mlp": MLPClassifier(3, **network),
            "deep mlp": MLPClassifier((3, 2), "tanh", early_stopping=True, **network),
        }.items():
            found[f"{name}, {labels}"] = sample(model, X, y, columns)
        found[f"precomputed, {labels}"] = sample(KernelSVM("precomputed"), X @ X.T, y)
        found[f"far poly, {labels}"] = sample(KernelSVM("poly", 1e-3, degree=2), X + 50, y)
    found["float32 mlp"] = sample(MLPClassifier(3, "logistic", **network), np.float32(X), three)
    found["regressor"] = sample(MLPRegressor(3, **network), X, X[:, 0], ["height", "age"])
    found["two targets"] = sample(MLPRegressor(3, solver="sgd", **network), X, X**2)
    return found


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with open(sys.argv[1], "xb") as file:
        pickle.dump(samples(), file)
