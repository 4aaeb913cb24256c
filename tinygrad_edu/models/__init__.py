"""The models of the course, as estimators that follow scikit-learn's conventions.

Where to read:

- `rosenblatt`: the perceptron's rule.
- `duality`: the SVM's primal and dual objectives, and the gap that proves a solution.
- `subgradient`, `newton`, `smo`: three ways to solve it, the simplest first.
- `dual`, `finish`, `screening`, `lockstep`, `gram`, `curvature`: what makes those exact and
  fast.
- `kernels`: the kernels, and the polynomial kernel's explicit map.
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
