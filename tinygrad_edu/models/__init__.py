"""The models of the course, as estimators that follow scikit-learn's conventions.

`perceptron`, `linear_svm` and `kernel_svm` each begin with the model's objective and the
textbook's training loop. The fast solvers are in `solvers/`.
"""

from .errors import ConvergenceWarning, NotFittedError, NotSeparableError
from .kernel_svm import KernelSVM
from .kernels import polynomial_features
from .linear_svm import LinearSVM
from .mlp import MLPClassifier, MLPRegressor
from .perceptron import Perceptron

__all__ = [
    "ConvergenceWarning",
    "KernelSVM",
    "LinearSVM",
    "MLPClassifier",
    "MLPRegressor",
    "NotFittedError",
    "NotSeparableError",
    "Perceptron",
    "polynomial_features",
]
