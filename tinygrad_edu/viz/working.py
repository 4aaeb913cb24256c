"""The working of a fitted perceptron or SVM: its calculation as it is done on paper."""

import html
import os
from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations, product
from textwrap import fill
from typing import Any

import numpy as np

from ..console import printable
from ..models import KernelSVM, LinearSVM, NotFittedError, Perceptron
from ..models.kernels import Custom
from ..paper import added, aligned, show
from ..tensor.values import Array
from .draw.picture import save
from .text import counted

MOST_POINTS = 20  # an SVM with more gets a summary
PLACES = {  # where a point lies, by the signs of its margin m and of m - 1
    (-1, -1): "misclassified",
    (0, -1): "on the boundary",
    (1, -1): "inside the margin",
    (1, 0): "on the margin",
    (1, 1): "outside the margin",
}


class Working:
    """How a perceptron or an SVM reached its result. Print it, or let a notebook show it."""

    def __init__(self, model: Any) -> None:
        if not isinstance(model, Perceptron | LinearSVM | KernelSVM):
            raise TypeError(
                f"explain takes this library's Perceptron or SVMs, not {type(model).__name__}. "
                "For a network, write te.explain(loss); for a pipeline, te.explain(model[-1])."
            )
        if not hasattr(model, "intercept_"):
            raise NotFittedError("The model is not fitted yet: call fit(X, y).")
        lines = perceptron(model) if isinstance(model, Perceptron) else svm(model)
        note = "\nNumbers without a short exact form are rounded to 4 digits."
        self.text = "\n".join([*lines, note]).strip()

    def __repr__(self) -> str:
        return printable(self.text)

    def _repr_html_(self) -> str:
        return f"<pre style='font-size: 14px; overflow-x: auto'>{html.escape(self.text)}</pre>"

    def html(self) -> str:
        """The working as one page."""
        return f"<!DOCTYPE html><meta charset='utf-8'><title>Steps</title>{self._repr_html_()}"

    def write(self, path: str | os.PathLike[str]) -> None:
        """Save the page as .html, or the text as .txt."""
        save(path, html=self.html, htm=self.html, txt=lambda: self.text)


def table(rows: list[list[str]]) -> str:
    """Symbols are spelled for the output before columns are lined up, as that widens them."""
    return "\n".join(aligned([list(map(printable, row)) for row in rows]))


def tidy(values: Array, size: Array) -> Array:
    """Set to 0 what is only the rounding error of a sum of terms of this size."""
    return np.where(np.abs(values) <= 1e-12 * size, 0, values)


def perceptron(model: Any) -> Iterator[str]:
    """The training of each unit, with a row for each step, and its result."""
    if not model.visits_ or model.visits_[0]["standardized"]:
        raise ValueError(
            "The working needs Perceptron(record=True, standardize=False): fit one again. "
            "Add shuffle=False to take the examples in their order, as on paper."
        )
    classes = model.classes_.tolist()
    for k, unit in enumerate(model.visits_):
        updates = model.updates_[k] if len(classes) > 2 else model.updates_
        states = np.vstack([unit["start"], updates[:, 2:]])
        size = np.abs(states).max(axis=0)
        weight = " times the point's weight" if any(unit["weights"] != 1) else ""
        yield f"\nPerceptron, with d = +1 for class {classes[k if len(classes) > 2 else 1]!r}"
        yield "The output is y = sgn(w·x + b), with sgn(0) = +1. The error is ε = d - y."
        yield f"Δw = lr·ε·x and Δb = lr·ε, with lr = {show(unit['lr'])}{weight}."
        yield f"At the start, w = {show(states[0, :-1])} and b = {show(states[0, -1])}.\n"
        yield steps(unit, updates[:, :2], tidy(states, size))
        kept = tidy(np.append(model.coef_[k], model.intercept_[k]), size)
        if len(unit["orders"]) - 1 in updates[:, 0]:
            yield "\nIt has not converged: the last epoch has a mistake."
            if tidy(kept - states[-1], 1000 * size).any():
                yield "It keeps the w and b with fewest errors. pocket=False keeps the last."
        count = counted(len(updates), "update")
        yield f"\nResult after {count}: w = {show(kept[:-1])}, b = {show(kept[-1])}"


def steps(unit: dict[str, Any], mistakes: Array, states: Array) -> str:
    """The table. `mistakes` holds [epoch, row] of each update, and `states` each [w..., b]."""
    rows, n = np.concatenate(unit["orders"]), len(unit["X"])
    epochs = np.repeat(range(len(unit["orders"])), [len(order) for order in unit["orders"]])
    wrong = np.isin(epochs * n + rows, mistakes @ [n, 1])
    updates = wrong.cumsum()

    def row(step: int) -> list[str]:
        i, old, new = rows[step], states[updates[step] - wrong[step]], states[updates[step]]
        x, d = np.append(unit["X"][i], 1), unit["d"][i]
        score = tidy(old @ x, np.abs(old) @ np.abs(x))
        y = -d if wrong[step] else d
        change = unit["lr"] * unit["weights"][i] * (d - y) * x
        seen = epochs[step] + 1, i + 1, x[:-1], d, score, y, d - y
        return list(map(show, (*seen, change[:-1], change[-1], new[:-1], new[-1])))

    head = ["epoch", "point", "x", "d", "w·x + b", "y", "ε", "Δw", "Δb", "new w", "new b"]
    if len(rows) <= 400:
        return table([head, *map(row, range(len(rows)))])
    gap = ["...", "...", f"{len(rows) - 120:,} more steps"] + [""] * 8
    return table([head, *map(row, range(100)), gap, *map(row, range(-20, 0))])


def svm(model: Any) -> Iterator[str]:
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
    K, formula = kernel(model, X)
    beta, b = alpha * y, tidy(model.intercept_[k], 1e3)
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
        role = PLACES[np.sign(m), np.sign(m - 1)]
        if alpha[i]:
            role = f"support vector{'' if below_C[i] else ' with α = C'}, {role}"
        figures = map(show, [y[i], alpha[i], y[i] * m, m, max(0, 1 - m)])
        rows.append([ids[i], points[i], *figures, role])
    yield table(rows)


def kernel(model: Any, X: Array) -> tuple[Array, str]:
    """The Gram matrix, and the kernel's formula, with {} for the vector z."""
    name = getattr(model, "kernel", "linear")
    dots = tidy(X @ X.T, np.abs(X) @ np.abs(X.T))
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
