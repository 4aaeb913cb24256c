"""Track 3: the steps of the course's models. The library's own results are the reference."""

from functools import partial
from typing import Any

import numpy as np

from ..core.op import Array
from ..models import KernelSVM, polynomial_features
from ..optim import SGD
from ..tensor.tensor import Tensor
from ..transforms.gradients import grad
from .checks import Function, backward_of, expect, for_all, same_as
from .exercise import add

SIGNS = range(-1, 2, 2)
model = partial(add, track="models")


def eliminated(M: Array, row: int, col: int) -> Array:
    if row >= len(M) or col >= len(M.T) or M[row, col] == 0:
        return None
    undo = np.eye(len(M))  # the matrix that undoes the step
    undo[:, row] = M[:, col]
    return np.linalg.solve(undo, M)


def descended(w: Array, b: float, x: Array, d: int, lr: float) -> dict[str, Array]:
    error = d - np.copysign(1, w @ x + b + 0.0)
    dw, db = grad(lambda w, b: -error * (w @ x + b), (0, 1))(w, b)
    return {"w": w - lr * dw, "b": b - lr * db}


def with_sgd(w: Array, gradients: Array, lr: float, mu: float) -> Array:
    weights = Tensor(w, requires_grad=True)
    optimizer = SGD([weights], lr, momentum=mu)
    for g in gradients:
        optimizer.zero_grad()
        (weights @ g).backward()
        optimizer.step()
    return weights.numpy()


def nearest(w: Array, b: float, X: Array, y: Array) -> Array:
    return np.min(y * (X @ w + b) * np.linalg.norm(np.linalg.pinv([w]))) if w.any() else None


def by_features(X: Array, Z: Array, degree: int) -> Array:
    return polynomial_features(X, degree, 1, 1) @ polynomial_features(Z, degree, 1, 1).T


def least_lagrangian(alpha: Array, X: Array, y: Array) -> Array:
    lagrangian: Function = lambda w: w @ w / 2 + alpha @ (1 - y * (X @ w))
    return lagrangian(-grad(lagrangian)(np.zeros(len(X.T))))  # one Newton step is exact


def solved(X: Array, y: Array, C: float) -> dict[str, Any] | None:
    """An SVM's problem and its α, if some point lies on the margin and so fixes b."""
    if len(set(y)) < 2:
        return None
    alpha = KernelSVM("linear", C=C).fit(X, y).alpha_.round(10)
    free = np.minimum(alpha, C - alpha)
    clear = free.max() > 0 and np.all((free == 0) | (free > 1e-3))
    return {"alpha": alpha, "X": X, "y": y, "C": C} if clear else None


def check_bias(bias: Function, alpha: Array, X: Array, y: Array, C: float) -> None:
    want = KernelSVM("linear", C=C).fit(X, y).intercept_[0]
    expect("b", bias(alpha, X, y, C), want)


model(
    "gauss_jordan",
    title="A Gauss-Jordan step",
    text="""Scale row `row` of the matrix M so that M[row, col] becomes 1. Then subtract a
    multiple of it from every other row, so that the rest of column `col` becomes 0.
    Return the new matrix. M[row, col] is not 0.""",
    write="eliminate(M, row, col)",
    test=same_as(eliminated, "(m,n),(),()", [None, range(3), range(3)]),
    hint="Clear the rows above the pivot as well as those below, and use the scaled row.",
)
model(
    "perceptron",
    text="""The output y is +1 if w @ x + b >= 0, and -1 otherwise. The target d is +1 or -1.
    Each weight changes by lr * (d - y) times its input. The input of b is 1.
    Return the new w, b.""",
    write="update(w, b, x, d, lr)",
    test=same_as(descended, "(n),(),(n),(),()", [None, None, None, SIGNS, (0, 2)]),
    hint="Compute y once, before any change. At 0, y is +1, but np.sign gives 0.",
)
model(
    "delta_recursion",
    text="""A layer's delta is the gradient of the loss for its sums z, before the activation.
    The next layer has z_next = tanh(z) @ W + b, and g is its delta. z is a vector.
    Return this layer's delta, dz.""",
    write="delta(g, z, W)",
    test=backward_of(lambda z, W: np.tanh(z) @ W, "(m),(m,n)", [None, range(-2, 4)]),
    hint="Send g back through W, then multiply each element by the slope of tanh at z.",
)
model(
    "momentum",
    text="""The velocity v starts at 0. For each row g of `gradients`, v becomes mu * v + g,
    and then w moves by -lr * v. Return the last w.""",
    write="descend(w, gradients, lr, mu)",
    test=same_as(with_sgd, "(n),(steps,n),(),()", [None, None, (0, 2), (0, 1)]),
    hint="Keep v from one step to the next, and update it before w.",
)
model(
    "margin",
    text="""The rows of X are points, and y holds their labels, -1 or +1. A point's margin is
    its distance from the boundary w @ x + b = 0, with a minus sign if it is on the
    wrong side. Return the smallest margin.""",
    write="margin(w, b, X, y)",
    test=same_as(nearest, "(d),(),(N,d),(N)", [None, None, None, SIGNS]),
    hint="Doubling w and b must not change a distance. The label gives the sign.",
)
model(
    "kernel",
    text="""k(x, z) = (x @ z + 1) ** degree. Return the Gram matrix, whose entry [i, j] is k of
    row i of X and row j of Z.""",
    write="gram(X, Z, degree)",
    test=same_as(by_features, "(m,d),(n,d),()", [None, None, range(1, 4)]),
    hint="One matrix product gives all the inner products. Add 1 before you take the power.",
)
model(
    "feature_map",
    text="""x has two elements. Return a vector of features of x (six are enough), such that
    phi(x) @ phi(z) = (x @ z + 1) ** 2 for all x and z.""",
    write="phi(x)",
    test=same_as(
        lambda x, z: {"phi(x) @ phi(z)": (x @ z + 1) ** 2},
        "(2),(2)",
        call=lambda phi, x, z: np.dot(phi(x), phi(z)),
    ),
    hint="Expand the square. A term with the factor 2 needs sqrt(2) on each side.",
)
model(
    "dual_objective",
    text="""Return the dual objective of a linear SVM: the sum of all alpha[i], minus half the
    sum of alpha[i] * alpha[j] * y[i] * y[j] * (X[i] @ X[j]) over all i and j.""",
    write="dual(alpha, X, y)",
    test=same_as(least_lagrangian, "(N),(N,d),(N)", [(-0.1, 4), None, SIGNS]),
    hint="The double sum includes i = j, and has each other pair twice.",
)
model(
    "bias_from_alpha",
    text="""alpha solves the dual of a linear SVM with the bound C, so w is the sum of
    alpha[i] * y[i] * X[i]. A point with 0 < alpha[i] < C lies on the margin, where
    y[i] * (w @ X[i] + b) = 1. There is at least one such point. Return b.""",
    write="bias(alpha, X, y, C)",
    test=for_all(check_bias, "(4,d),(4),()", [None, SIGNS, (0, 3)], solved),
    hint="A point with alpha = 0 or alpha = C need not lie on the margin. Leave those out.",
)
