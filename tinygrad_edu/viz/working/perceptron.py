"""The perceptron's training, with a row for each step."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ...tensor.values import Array
from .paper import show, table, tidy


def lines(model: Any) -> Iterator[str]:
    """The steps of each unit, and its result."""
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
        weight = " times the point's weight" * bool((unit["weights"] != 1).any())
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
        count = f"{len(updates):,} update{'s' * (len(updates) != 1)}"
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
        score, y = tidy(old @ x, np.abs(old) @ np.abs(x)), -d if wrong[step] else d
        change = unit["lr"] * unit["weights"][i] * (d - y) * x
        seen = epochs[step] + 1, i + 1, x[:-1], d, score, y, d - y
        return list(map(show, (*seen, change[:-1], change[-1], new[:-1], new[-1])))

    head = ["epoch", "point", "x", "d", "w·x + b", "y", "ε", "Δw", "Δb", "new w", "new b"]
    if len(rows) <= 400:
        return table([head, *map(row, range(len(rows)))])
    gap = ["...", "...", f"{len(rows) - 120:,} more steps"] + [""] * 8
    return table([head, *map(row, range(100)), gap, *map(row, range(-20, 0))])
