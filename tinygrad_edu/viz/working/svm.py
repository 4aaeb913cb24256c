"""An SVM, from its Gram matrix to the role of each point."""

from collections import Counter
from collections.abc import Iterator
from itertools import combinations, combinations_with_replacement
from math import comb
from operator import itemgetter
from typing import Any

import numpy as np

from ...models import LinearSVM, polynomial_features
from ...models.kernels import Custom
from ...tensor.values import Array
from .sheet import Block, added, number, tidy, vector

MOST_POINTS = 20  # a larger problem gets a summary


def blocks(model: Any) -> Iterator[Block]:
    """The working of each two-class machine, or a summary of them all."""
    problems = getattr(model, "problems_", [])
    if not problems or max(len(problem["y"]) for problem in problems) > MOST_POINTS:
        yield from summary(model, f"A new fit on up to {MOST_POINTS} points shows every step.")
    elif not hasattr(model, "coef_") and any(
        (np.abs(kernel(model, p["X"])[0]) @ p["alpha"]).max() > 1e9 for p in problems
    ):  # sums of such terms lose the digits that decide a point's role
        yield from summary(model, "The terms α·k(x, z) are too large to add up: standardise X.")
    else:
        for k, problem in enumerate(problems):
            yield from machine(model, k, problem)


def machine(model: Any, k: int, problem: dict[str, Any]) -> Iterator[Block]:
    """The working of machine k."""
    name, rows, X, y, C, alpha = itemgetter("name", "rows", "X", "y", "C", "alpha")(problem)
    ids, beta, b = [str(i + 1) for i in rows], alpha * y, tidy(model.intercept_[k], 1e3)
    names = [f"α{i}" for i in ids]
    K, formula = kernel(model, X)
    is_given = getattr(model, "kernel", "") == "precomputed"  # then X holds no coordinates
    points = [f"point {i}" for i in ids] if is_given else list(map(vector, X))
    yield f"# {type(model).__name__}: {name} (y = +1 against y = -1)"
    yield "Points count from 1, so α1 belongs to X[0]. x1, x2, ... are the features of x."
    if (gap := np.ravel(model.duality_gap_)[k]) > 1e-8:
        yield f"The duality gap is {gap:.1e}, so the equations below are only nearly true."

    yield f"# 1. The Gram matrix Kij = k(point i, point j), with kernel {formula.format('z')}"
    yield [["K", *ids], *([i, *map(number, row)] for i, row in zip(ids, K, strict=True))]

    yield "# 2. The dual: maximise Q(α) = Σ αi - 1/2·ΣΣ αi·αj·yi·yj·Kij"
    products = added(
        (y[i] * y[j] * K[i, j], f"{names[i]}²")
        if i == j
        else (2 * y[i] * y[j] * K[i, j], f"{names[i]}·{names[j]}")
        for i, j in combinations_with_replacement(range(len(y)), 2)
    )
    yield f"Q(α) = {' + '.join(names)} - 1/2·({products})"
    bound = f"C = {number(C[0])}" if (C[0] == C).all() else f"Ci, where C = {vector(C, 20)}"
    box = "αi ≥ 0 (a hard margin)" if np.isinf(C).all() else f"0 ≤ αi ≤ {bound}"
    yield f"subject to {added(zip(y, names, strict=True))} = 0 and {box}"

    yield "# 3. The solution"
    yield ", ".join(f"α{i} = {number(a)}" for i, a in zip(ids, alpha, strict=True))
    yield f"Q(α) = {number(np.ravel(model.dual_objective_)[k])}"
    expansion, without_b = [], K @ beta
    if hasattr(model, "coef_"):
        w = tidy(model.coef_[k], 10 * alpha @ np.abs(X))
        parts = added(zip(beta, points, strict=True))
        yield f"w = Σ αi·yi·(point i) = {parts} = {vector(w)}"
        expansion, without_b = [(wj, f"x{j}") for j, wj in enumerate(w, 1)], X @ w
    elif model.kernel == "poly" and (features := monomials(model, X.shape[1])):
        options = model.degree, model.gamma_, model.coef0
        images = polynomial_features(X, *options)
        factors = polynomial_features(np.ones_like(X[:1]), *options)[0]
        w = tidy(beta @ images, alpha @ np.abs(images))
        phi = ", ".join(added([term]) for term in zip(factors, features, strict=True))
        yield f"k(x, z) = φ(x)·φ(z) for φ(x) = ({phi})"
        yield f"w = Σ αi·yi·φ(point i) = {vector(w, 20)}"
        # The constant feature has the weight Σ α·y = 0.
        expansion = list(zip(w * factors, features, strict=True))

    yield "# 4. The bias"
    wanted = tidy(y - without_b, 1e3)  # the b that would put each point on the margin
    below_C = alpha < C * (1 - 1e-9)
    if (free := np.flatnonzero((alpha > 0) & below_C)).size:
        s = free[np.abs(wanted[free] - b).argmin()] if gap > 1e-8 else free[0]
        parts = added((beta[i], f"({number(K[i, s])})") for i in range(len(y)))
        yield f"Point {ids[s]} has 0 < α < C, so it lies on the margin: f(point {ids[s]}) = y."
        yield f"b = y{ids[s]} - Σ αi·yi·Ki,{ids[s]} = {number(y[s])} - [{parts}] = {number(b)}"
    else:
        is_lower = below_C == (y > 0)
        low = np.where(is_lower, wanted, -np.inf).argmax()
        high = np.where(is_lower, np.inf, wanted).argmin()
        yield (
            f"No point has 0 < α < C. Point {ids[low]} needs b ≥ {number(wanted[low])}, and "
            f"point {ids[high]} needs b ≤ {number(wanted[high])}. Between these, the "
            f"model takes b = {number(b)}."
        )

    yield "# 5. The margin"
    width = np.ravel(model.margin_)[k] if tidy(np.ptp(without_b), 1e3) else np.inf  # w = 0
    yield f"‖w‖² = ΣΣ αi·αj·yi·yj·Kij = {number(4 / width**2)}"
    yield f"The width of the margin is 2/‖w‖ = {number(width)}."

    yield "# 6. The decision function"
    yield "f(x) = Σ αi·yi·k(x, point i) + b"
    terms = zip(beta, map(formula.format, points), strict=True)
    yield f"f(x) = {added([*terms, (b, '')])}"
    if expansion:
        yield f"f(x) = {added([*expansion, (b, '')])}"

    yield "# 7. The points, with margin = y·f(x) and slack = max(0, 1 - margin)"
    margins = tidy(y * (without_b + b), 1e3)
    margins[np.abs(margins - 1) < 1e-6] = 1
    table = [["point", "x", "y", "α", "f(x)", "margin", "slack", "role"]]
    for i, m in enumerate(margins):
        place = "outside" if m > 1 else "on" if m == 1 else "inside"
        place = f"{place} the margin" if m > 0 else "misclassified" if m else "on the boundary"
        role = f"support vector{'' if below_C[i] else ' with α = C'}, " * bool(alpha[i]) + place
        figures = map(number, [y[i], alpha[i], y[i] * m, m, max(0, 1 - m)])
        table.append([ids[i], points[i], *figures, role])
    yield table


def kernel(model: Any, X: Array) -> tuple[Array, str]:
    """The Gram matrix, and the kernel's formula, with {} for the vector z."""
    name, dots = getattr(model, "kernel", "linear"), tidy(X @ X.T, np.abs(X) @ np.abs(X.T))
    if callable(name) or name == "precomputed":
        return Custom(name, X)(X, X) if callable(name) else X, "k(x, {})"
    if name == "rbf":
        K = np.exp(-model.gamma_ * np.square(X[:, None] - X).sum(axis=2))
        return K, "exp(" + added([(-model.gamma_, "‖x - {}‖²")]) + ")"
    if name == "poly":
        base = added([(model.gamma_, "x·{}"), (model.coef0, "")])
        return (model.gamma_ * dots + model.coef0) ** model.degree, f"({base})^{model.degree}"
    return dots, "x·{}"


def monomials(model: Any, n: int) -> list[str]:
    """The names of the columns of `polynomial_features`, if they are few."""
    if model.coef0 < 0 or comb(n + model.degree, n) > 20:
        return []
    first, degree = int(model.coef0 == 0), int(model.degree)  # the factor 0 is the constant
    products = combinations_with_replacement(range(first, n + 1), degree)
    return [
        "·".join(f"x{j}^{p}".removesuffix("^1") for j, p in Counter(factors).items() if j)
        for factors in products
    ]


def summary(model: Any, reason: str) -> Iterator[Block]:
    """The counts of the points in each role, and a row of results for each machine."""
    slack, classes = np.atleast_2d(model.slack_).max(axis=0), model.classes_.tolist()
    yield f"# {model!r} on {len(slack):,} points"
    yield f"This is a summary. {reason}"
    yield f"Support vectors: {len(model.support_):,}. On the margin: {len(model.on_margin_):,}."
    yield (
        f"Inside the margin (0 < slack ≤ 1): {np.sum((slack > 0) & (slack <= 1)):,}. "
        f"On the wrong side of a boundary (slack > 1): {np.sum(slack > 1):,}.\n"
    )
    pairs = combinations(classes, 2) if len(classes) > 2 else [classes[::-1]]
    if isinstance(model, LinearSVM) and len(classes) > 2:
        pairs = [(plus, "the rest") for plus in classes]
    figures = [model.intercept_, model.margin_, model.primal_objective_, model.dual_objective_]
    table = [["y = +1", "y = -1", "w", "b", "margin 2/‖w‖", "primal", "dual Q(α)"]]
    for k, pair in enumerate(pairs):
        w = vector(model.coef_[k]) if hasattr(model, "coef_") else "Σ αi·yi·φ(point i)"
        table.append([*map(str, pair), w, *(number(np.ravel(f)[k]) for f in figures)])
    yield table
