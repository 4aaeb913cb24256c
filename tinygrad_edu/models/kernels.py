"""Kernels: inner products in a feature space that is never built."""

import itertools
import math
from collections import Counter
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from ..tensor.values import Array
from . import inputs
from .inputs import Data
from .parameters import FROM_ZERO, POSITIVE, WHOLE, check
from .scaling import blocks

LARGE_BLOCK = 2**22  # the most kernel values computed at once
MAX_CELLS = 2**30  # polynomial_features refuses to build more numbers than this
MOST_BY_PAIRS = 3000  # the most rows for a kernel that is called once for each pair
CURE = "Let it return the Gram matrix of two matrices, as lambda A, B: (1 + A @ B.T)**2 does."


def polynomial_features(
    X: Data, degree: int = 3, gamma: float = 1.0, coef0: float = 0.0
) -> Array:
    """Return the map φ with φ(x)·φ(z) = (gamma·x·z + coef0)^degree, for each row of X.

    The columns are monomials, by rising degree: 1, x₁, x₂, x₁², x₁x₂, x₂², ... With
    `coef0=0` only those of the highest degree remain.

    >>> polynomial_features([[1, 2]], degree=2, gamma=1, coef0=1).round(3)
    array([[1.   , 1.414, 2.828, 1.   , 2.828, 4.   ]])
    """
    X = inputs.as_matrix(X)
    check("degree", degree, WHOLE)
    check("gamma", gamma, POSITIVE)
    check("coef0", coef0, FROM_ZERO)
    width = count_monomials(X.shape[1], degree, coef0)
    if width * max(len(X), 100 * degree) > MAX_CELLS:
        raise ValueError(
            f"The explicit map has {width:,} features for each of {len(X):,} rows, too many "
            'to build. KernelSVM(kernel="poly") gives the same classifier without it.'
        )
    # The kernel is (u·v)^degree for u = (√coef0, √gamma·x): expand it multinomially.
    u = math.sqrt(gamma) * X
    if coef0:
        u = np.column_stack([np.full(len(X), math.sqrt(coef0)), u])
    monomials = list(itertools.combinations_with_replacement(range(u.shape[1]), degree))
    orderings = [
        math.factorial(degree) / math.prod(map(math.factorial, Counter(monomial).values()))
        for monomial in monomials
    ]
    features = np.tile(np.sqrt(orderings), (len(X), 1))
    for factors in np.transpose(monomials):
        features *= u[:, factors]
    return features


def count_monomials(n_features: int, degree: int, coef0: float) -> int:
    """Return the number of columns that `polynomial_features` makes."""
    return math.comb(n_features + (coef0 != 0) + degree - 1, degree)


class Kernel:
    """A kernel works on *points*: rows of X, prepared once so that a call is cheap."""

    def points(self, X: Array) -> Array:
        """Prepare the rows of X."""
        return X

    def __call__(self, A: Array, B: Array) -> Array:
        """Return the Gram matrix of two sets of points."""
        raise NotImplementedError

    def row_maker(self, points: Array) -> Callable[[int], Array]:
        """Return the function from i to row i of the points' own Gram matrix."""
        return lambda i: self(points[i : i + 1], points)[0]

    def diagonal(self, points: Array) -> Array:
        """Return k(x, x) for each point."""
        parts = [points[rows] for rows in blocks(len(points), 1, cells=64)]
        return np.concatenate([self(part, part).diagonal() for part in parts])

    def shift(self, points: Array) -> Array:
        """Return k(x, m) − k(m, m) if the feature space has its origin moved to φ(m)."""
        return np.zeros(len(points))


class RBF(Kernel):
    """exp(−gamma·‖x − z‖²), from a single matrix product of centred points."""

    def __init__(self, gamma: float, center: Array) -> None:
        self.gamma, self.center = gamma, center

    def points(self, X: Array) -> Array:
        # With u = √(2·gamma)·x, the exponent is u·v − ½‖u‖² − ½‖v‖².
        points = np.ones((len(X), X.shape[1] + 2))
        u = np.subtract(X, self.center, out=points[:, :-2])
        u *= math.sqrt(2 * self.gamma)
        points[:, -1] = -0.5 * np.vecdot(u, u)
        return points

    def __call__(self, A: Array, B: Array) -> Array:
        exponent: Array = self._crossed(A) @ B.T
        size = -A[:, -1].min()
        if size > 1e4:  # far from the centre, the product loses small distances
            i, j = np.nonzero(exponent > -50 - 1e-13 * size)
            for part in blocks(len(i), A.shape[1]):
                apart = A[i[part], :-2] - B[j[part], :-2]
                exponent[i[part], j[part]] = -0.5 * np.vecdot(apart, apart)
        if size > 15:
            np.maximum(exponent, -60, out=exponent)  # subnormal numbers are very slow
        np.exp(exponent, out=exponent)
        return exponent

    def row_maker(self, points: Array) -> Callable[[int], Array]:
        if points[:, -1].min() < -100:
            return super().row_maker(points)
        left, right = self._crossed(points), np.ascontiguousarray(points.T)
        return lambda i: np.exp(left[i].dot(right))

    def diagonal(self, points: Array) -> Array:
        return np.ones(len(points))

    @staticmethod
    def _crossed(points: Array) -> Array:
        """Swap the last two columns of [u, 1, −½‖u‖²], so that a product is the exponent."""
        return np.concatenate([points[:, :-2], points[:, :-3:-1]], axis=1)


class Polynomial(Kernel):
    """(gamma·x·z + coef0)^degree."""

    def __init__(self, degree: int, gamma: float, coef0: float) -> None:
        self.degree, self.gamma, self.coef0 = degree, gamma, coef0

    def __call__(self, A: Array, B: Array) -> Array:
        base: Array = (self.gamma * A) @ B.T
        base += self.coef0
        power = base.copy()
        for _ in range(self.degree - 1):  # many times faster than ** for degrees above 2
            power *= base
        return power

    def features(self, X: Array) -> Array:
        """Return φ(X), the explicit map."""
        return polynomial_features(X, self.degree, self.gamma, self.coef0)


class CentredPolynomial(Polynomial):
    """The polynomial kernel with the origin of its feature space moved to φ(center).

    An SVM's bias makes up for the move. Far from zero, plain kernel values agree in all their
    leading digits; this form computes what is left, k(x, z) − k(x, m) − k(m, z) + k(m, m),
    without ever subtracting large numbers.
    """

    def __init__(self, degree: int, gamma: float, coef0: float, center: Array) -> None:
        super().__init__(degree, gamma, coef0)
        self.center = center
        self.base = gamma * (center @ center) + coef0

    def points(self, X: Array) -> Array:
        centred = X - self.center
        return np.column_stack([centred, self.gamma * (centred @ self.center)])

    def __call__(self, A: Array, B: Array) -> Array:
        # gamma·x·z + coef0 = base + a + b + t. Raise the degree by one at a time.
        a, b = A[:, -1:], B[:, -1]
        t = (self.gamma * A[:, :-1]) @ B[:, :-1].T
        gram: Array = t
        for p in range(1, self.degree):
            rise_a, rise_b = self._rise(a, p), self._rise(b, p)
            gram = (self.base + a + b + t) * gram + b * rise_a + a * rise_b
            gram += t * (self.base**p + rise_a + rise_b)
        return gram

    def shift(self, points: Array) -> Array:
        return self._rise(points[:, -1], self.degree)

    def _rise(self, a: Array, p: int) -> Array:
        """(base + a)^p − base^p."""
        terms = ((self.base + a) ** k * self.base ** (p - 1 - k) for k in range(p))
        return a * sum(terms)


class Linear(CentredPolynomial):
    """x·z, for centred x and z."""

    def __init__(self, center: Array) -> None:
        super().__init__(1, 1.0, 0.0, center)

    def features(self, X: Array) -> Array:
        return X


class Custom(Kernel):
    """A user's function of two matrices, or of two vectors."""

    takes_vectors = False

    def __init__(self, function: Callable[[Array, Array], Data], X: Array) -> None:
        self.function = function
        # A function written for vectors may run on matrices too, and give other numbers.
        A, B = X[np.arange(2) % len(X)], X[-1 - np.arange(3) % len(X)]
        with suppress(Exception):  # if neither form works, the first real call shows the error
            by_pairs = self._by_pairs(A, B)
            self.takes_vectors = True
            error = np.abs(np.reshape(function(A, B), (2, 3)) - by_pairs).max()
            self.takes_vectors = not error <= 1e-4 * np.abs(by_pairs).max()
        if self.takes_vectors and len(X) > MOST_BY_PAIRS:
            raise ValueError(f"A kernel of two vectors is too slow for {len(X):,} rows. {CURE}")

    def _by_pairs(self, A: Array, B: Array) -> Array:
        values = [[self.function(x, z) for z in B] for x in A]
        return inputs.as_numbers(values, "The kernel's result").reshape(len(A), len(B))

    def __call__(self, A: Array, B: Array) -> Array:
        if self.takes_vectors:
            return self._by_pairs(A, B)
        gram = inputs.as_numbers(self.function(A, B), "The kernel's result")
        if gram.shape != (len(A), len(B)):
            raise ValueError(
                f"Given matrices of {len(A)} and {len(B)} rows, the kernel returned shape "
                f"{gram.shape}, not {(len(A), len(B))}. {CURE}"
            )
        return gram


class Precomputed(Kernel):
    """A Gram matrix given whole. A point is its row number."""

    def __init__(self, gram: Array) -> None:
        if gram.shape[0] != gram.shape[1]:
            raise ValueError(
                'With kernel="precomputed", X must be the square matrix of kernel values '
                f"between the training examples, but its shape is {gram.shape}."
            )
        self.gram = gram

    def points(self, X: Array) -> Array:
        return np.arange(len(X))[:, None]

    def __call__(self, A: Array, B: Array) -> Array:
        return self.gram.take(A * len(self.gram) + B.T)


class Columns(Kernel):
    """A precomputed kernel after `fit`: A holds kernel values, and B names their columns."""

    def __call__(self, A: Array, B: Array) -> Array:
        return A[:, B[:, 0]]


def check_symmetric(kernel: Kernel, X: Array) -> Kernel:
    """Return a user's kernel, unless k(x, z) ≠ k(z, x) on a sample of the rows."""
    points, step = kernel.points(X), 1 + len(X) // 200
    gram = kernel(points[::step], points[::step])
    if (error := np.abs(gram - gram.T).max()) > 1e-4 * np.abs(gram).max():
        raise ValueError(f"The kernel is not symmetric: k(x, z) − k(z, x) reaches {error:g}.")
    return kernel
