"""An SVM, from its Gram matrix to the role of each point."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations, product
from textwrap import fill
from typing import Any

import numpy as np

from ...models.kernels import Custom
from ...tensor.values import Array
from .paper import added, show, table, tidy

MOST_POINTS = 20  # a larger problem gets a summary


def lines(model: Any) -> Iterator[str]:
    """The working of each two-class machine, or a summary of them all."""
    if not model.problems_ or max(len(p["y"]) for p in model.problems_) > MOST_POINTS:
        yield from summary(model, f"A new fit on up to {MOST_POINTS} points shows every step.")
        return
    for k, problem in enumerate(model.problems_):
        for text in machine(model, k, problem):  # a long equation is broken into lines
            yield text if "\n" in text else fill(text, 96, subsequent_indent="    ")


def summary(model: Any, reason: str) -> Iterator[str]:
    """The number of points in each role, and the results of all the machines."""
    slack = np.atleast_2d(model.slack_).max(axis=0)
    yield f"\n{model!r} on {len(slack):,} points\nThis is a summary. {reason}\n"
    yield f"Support vectors: {len(model.support_):,}. On the margin: {len(model.on_margin_):,}."
    yield f"With slack > 0: {np.sum(slack > 0):,}. On the wrong side: {np.sum(slack > 1):,}.\n"
    classes = list(map(repr, model.classes_.tolist()))
    is_pairwise = hasattr(model, "kernel")
    names = combinations(classes, 2) if is_pairwise else product(classes, ["the rest"])
    for k, (plus, minus) in enumerate(names if len(classes) > 2 else [classes[::-1]]):
        w = f"w = {show(model.coef_[k])}, " if hasattr(model, "coef_") else ""
        results = model.intercept_, model.margin_, model.dual_objective_
        b, width, Q = (show(np.ravel(result)[k]) for result in results)
        yield f"Class {plus} against {minus}: {w}b = {b}, margin 2/‖w‖ = {width}, Q(α) = {Q}"


def machine(model: Any, k: int, problem: dict[str, Any]) -> Iterator[str]:
    """The working of machine k."""
    X, y, C, alpha, ids = (problem[key] for key in ("X", "y", "C", "alpha", "rows"))
    is_given = getattr(model, "kernel", "") == "precomputed"  # then X holds no coordinates
    X = X[:, ids] if is_given else X
    (K, formula), beta, b = kernel(model, X), alpha * y, tidy(model.intercept_[k], 1e3)
    has_w, ids = hasattr(model, "coef_"), [str(i + 1) for i in ids]
    if not has_w and (np.abs(K) @ alpha).max() > 1e9:  # their sums would lose too many digits
        yield from summary(model, "The terms α·k(x, z) are too large to add up: standardise X.")
        return
    points = [f"point {i}" for i in ids] if is_given else list(map(show, X))
    yield f"\n{type(model).__name__}: {problem['name']} (y = +1 against y = -1)"
    yield "Points count from 1, so α1 belongs to X[0]. x1, x2, ... are the features of x."
    if (gap := np.ravel(model.duality_gap_)[k]) > 1e-8:
        yield f"The duality gap is {gap:.1e}, so the equations below are only nearly true."

    yield f"\n1. The Gram matrix Kij = k(point i, point j), with kernel {formula.format('z')}"
    yield table([["K", *ids], *([i, *map(show, row)] for i, row in zip(ids, K, strict=True))])

    yield "\n2. The dual: maximise Q(α) = Σ αi - 1/2·ΣΣ αi·αj·yi·yj·Kij"
    a, Q = [f"α{i}" for i in ids], np.outer(y, y) * K
    terms = [(Q[i, i], f"{a[i]}²") for i in range(len(y))]
    terms += [(2 * Q[i, j], f"{a[i]}·{a[j]}") for i, j in combinations(range(len(y)), 2)]
    yield f"Q(α) = {' + '.join(a)} - 1/2·({added(terms)})"
    yield f"subject to {added(zip(y, a, strict=True))} = 0"
    bound = show(C if len(set(C)) > 1 else C[0])
    yield "and αi ≥ 0 (a hard margin)" if bound == "inf" else f"and 0 ≤ αi ≤ C = {bound}"

    yield f"\n3. The solution, where Q(α) = {show(np.ravel(model.dual_objective_)[k])}"
    yield ", ".join(f"{name} = {show(value)}" for name, value in zip(a, alpha, strict=True))
    if has_w:
        w = tidy(model.coef_[k], 10 * alpha.sum() * np.abs(X).max(axis=0))
        yield f"w = Σ αi·yi·(point i) = {added(zip(beta, points, strict=True))} = {show(w)}"
    f = tidy((X @ w if has_w else K @ beta) + b, 1e3)
    if not np.allclose(y * f, problem["margins"], 1e-3, 1e-3):
        raise ValueError("The weights or the kernel have changed: fit the model again.")

    yield "\n4. The bias"
    below_C = alpha < C * (1 - 1e-9)
    if (free := (alpha > 0) & below_C).any():
        s = np.where(free, np.abs(f - y).round(8), np.inf).argmin()
        factors = zip(w, X[s], strict=True) if has_w else zip(beta, K[s], strict=True)
        parts = added((first, f"({show(second)})") for first, second in factors)
        score = f"w·(point {ids[s]})" if has_w else f"Σ αi·yi·Ki,{ids[s]}"
        between = "α > 0" if bound == "inf" else "0 < α < C"
        yield f"Point {ids[s]} has {between}, so it lies on the margin, where f(x) = y."
        yield f"b = y{ids[s]} - {score} = {show(y[s])} - [{parts}] = {show(b)}"
    else:
        limits, is_lower = tidy(y - f + b, 1e3), below_C == (y > 0)
        yield f"No point has 0 < α < C, so no equation gives b. The model takes b = {show(b)}."
        low, high = limits[is_lower].max(), limits[~is_lower].min()
        yield f"Any b from {show(low)} to {show(high)} gives the same loss."

    width = np.ravel(model.margin_)[k] if tidy(np.ptp(f), 1e3) else np.inf  # if w is 0
    yield f"\n5. The margin\n‖w‖² = ΣΣ αi·αj·yi·yj·Kij = {show(4 / width**2)}"
    yield f"The width of the margin is 2/‖w‖ = {show(width)}."

    yield "\n6. The decision function f(x) = Σ αi·yi·k(x, point i) + b"
    forms = [list(zip(beta, map(formula.format, points), strict=True))]
    if has_w:
        forms.append([(wj, f"x{j}") for j, wj in enumerate(w, 1)])
    elif model.kernel == "poly" and (X.shape[1] + 1) ** model.degree < 300:
        forms.append(multiplied_out(model, X, beta))
    yield from (f"f(x) = {added([*form, (b, '')])}" for form in forms)

    yield "\n7. The points, with margin = y·f(x) and slack = max(0, 1 - margin)"
    rows = [["point", "x", "y", "α", "f(x)", "margin", "slack", "role"]]
    for i, m in enumerate(np.where(np.abs(y * f - 1) < 1e-6, 1, y * f)):
        place = "outside" if m > 1 else "on" if m == 1 else "inside"
        place = f"{place} the margin" if m > 0 else "misclassified" if m else "on the boundary"
        role = f"support vector{'' if below_C[i] else ' with α = C'}, " * bool(alpha[i]) + place
        figures = map(show, [y[i], alpha[i], y[i] * m, m, max(0, 1 - m)])
        rows.append([ids[i], points[i], *figures, role])
    yield table(rows)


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


def multiplied_out(model: Any, X: Array, beta: Array) -> list[tuple[float, str]]:
    """The terms of Σ beta·(coef0 + gamma·x·point)^degree, such as (2/3, "x1^2")."""
    factors = np.column_stack([np.full(len(X), model.coef0), model.gamma_ * X])
    terms: dict[str, Array] = defaultdict(float)
    for js in product(range(X.shape[1] + 1), repeat=model.degree):
        name = "·".join(f"x{j}^{js.count(j)}".removesuffix("^1") for j in sorted(set(js) - {0}))
        terms[name] += beta * factors[:, js].prod(axis=1)
    return [(tidy(parts.sum(), np.abs(parts).sum()), name) for name, parts in terms.items()]
