"""The perceptron's training, with a row for each step."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ...models import Perceptron
from ...tensor.values import Array
from .sheet import Block, added, number, tidy, vector

MOST_STEPS = 400  # of a longer run, only the beginning and the end are shown


def blocks(model: Perceptron) -> Iterator[Block]:
    """The steps of each unit, and the result."""
    visits = getattr(model, "visits_", None)
    if not visits or visits[0]["standardized"]:
        raise ValueError(
            "The working needs a record of the steps, taken on your own numbers. Fit again "
            "with Perceptron(record=True, standardize=False). Add shuffle=False to take the "
            "examples in their order, as on paper."
        )
    classes = list(map(repr, model.classes_.tolist()))
    tables = model.updates_ if len(classes) > 2 else [model.updates_]
    for k, (unit, updates) in enumerate(zip(visits, tables, strict=True)):
        plus, minus = (classes[k], "the rest") if len(classes) > 2 else classes[::-1]
        yield f"# Perceptron: class {plus} against {minus} (d = +1 against d = -1)"
        weight = "weight·" * bool((unit["weights"] != 1).any())
        yield (
            "The output is y = sgn(w·x + b), with sgn(0) = +1. The error is ε = d - y.\n"
            f"Δw = {weight}lr·ε·x and Δb = {weight}lr·ε, with lr = {number(unit['lr'])}.\n"
            f"At the start, w = {vector(unit['start'][:-1])} and "
            f"b = {number(unit['start'][-1])}. Epochs and points count from 1.\n"
        )
        states = np.vstack([unit["start"], updates[:, 2:]])
        size = np.abs(states).max(axis=0)
        yield steps(unit, updates[:, :2], tidy(states, size), bool(weight))
        yield "# Result"
        epochs = len(unit["orders"])
        yield f"Updates: {len(updates):,}. Epochs: {epochs:,}. " + (
            "The last epoch had mistakes, so it has not converged. With pocket=True, the "
            "model keeps the best weights seen, and not the last."
            if epochs - 1 in updates[:, 0]
            else "The last epoch had no mistake, so it has converged."
        )
        *w, b = tidy(np.append(model.coef_[k], model.intercept_[k]), size)
        line = added([*((wj, f"x{j}") for j, wj in enumerate(w, 1)), (b, "")])
        yield f"w = {vector(w)}, b = {number(b)}" + f", y = sgn({line})" * (len(w) <= 10)


def steps(unit: dict[str, Any], mistakes: Array, states: Array, weighted: bool) -> Block:
    """The table. `mistakes` holds [epoch, row] of each update, and `states` each [w..., b]."""
    rows = np.concatenate(unit["orders"])
    epochs = np.repeat(range(len(unit["orders"])), [len(order) for order in unit["orders"]])
    n = len(unit["X"])
    wrong = np.isin(epochs * n + rows, mistakes @ [n, 1])
    updates_so_far = wrong.cumsum()

    def row(step: int) -> list[str]:
        i, done = rows[step], updates_so_far[step]
        x, d, old = np.append(unit["X"][i], 1), unit["d"][i], states[done - wrong[step]]
        y = -d if wrong[step] else d
        score = tidy(old @ x, np.abs(old) @ np.abs(x))
        change, new = unit["lr"] * unit["weights"][i] * (d - y) * x, states[done]
        values: list[Any] = [
            epochs[step] + 1,
            i + 1,
            x[:-1],
            *[unit["weights"][i]] * weighted,
            d,
            score,
        ]
        values += [y, d - y, change[:-1], change[-1], new[:-1], new[-1]]
        return [vector(v) if np.ndim(v) else number(v) for v in values]

    head = ["epoch", "point", "x", *["weight"] * weighted, "d", "w·x + b", "y", "ε"]
    head += ["Δw", "Δb", "new w", "new b"]
    if len(rows) <= MOST_STEPS:
        return [head, *map(row, range(len(rows)))]
    gap = ["...", "...", f"{len(rows) - 120:,} more steps"] + [""] * (len(head) - 3)
    return [head, *map(row, range(100)), gap, *map(row, range(-20, 0))]
