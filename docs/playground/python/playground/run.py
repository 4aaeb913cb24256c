"""What the three models of the Train tab share.

A run writes a script, and gets its data and model by running it. "As Python" shows that same
script. Settings can come from a link, so each is checked before it enters the script.
"""

import math
import warnings

import numpy as np

GRID = 61  # points along each side of the plane
GATES = ("and", "or", "xor")
GENERATED = {
    "circles": "circles({n}, noise={noise}, seed={seed})",
    "moons": "moons({n}, noise={noise}, seed={seed})",
    "spirals": "spirals({n}, noise={noise} / 3, seed={seed})",
    "blobs": "blobs({n}, noise={noise} * 10, seed={seed})",
    "three blobs": "blobs({n}, noise={noise} * 10, seed={seed}, centers=3)",
}
MOST_POINTS = 5000


def number(name, text, least, most, kind=float):
    """A setting as a number, or a ValueError that says what is allowed."""
    try:
        value = kind(str(text))
    except ValueError:
        value = math.nan
    if not least <= value <= most:
        what = "a whole number" if kind is int else "a number"
        raise ValueError(f"{name} must be {what} from {least:,} to {most:,}, not “{text}”.")
    return value


def choice(name, text, options):
    """A setting that must be one of `options`."""
    if text not in options:
        raise ValueError(f"{name} must be one of {', '.join(options)}, not “{text}”.")
    return text


def data_script(settings, seed):
    """The lines that make X and y."""
    name = choice("The data set", settings["data"], [*GENERATED, *GATES, "own"])
    if name in GATES:
        return f'X, y = te.datasets.logic_gate("{name}")\n'
    if name in GENERATED:
        n = number("The number of points", settings["n"], 4, MOST_POINTS, int)
        noise = number("The noise", settings["noise"], 0, 1)
        return f"X, y = te.datasets.{GENERATED[name].format(n=n, noise=noise, seed=seed)}\n"
    rows = [f"[{float(a)}, {float(b)}, {int(k)}]," for a, b, k in settings["points"]]
    lines = "".join(f"    {' '.join(rows[i : i + 3])}\n" for i in range(0, len(rows), 3))
    return (
        f"points = np.array([\n{lines}]).reshape(-1, 3)\n"
        "X, y = points[:, :2], points[:, 2].astype(int)\n"
    )


def view_of(X):
    """Limits that hold the points. Both axes get one scale, unless they differ widely."""
    low, high = (X.min(axis=0), X.max(axis=0)) if len(X) else (-np.ones(2), np.ones(2))
    reach = 0.58 * np.where(high > low, high - low, np.maximum(abs(high), 1))
    if reach.max() < 3 * reach.min():
        reach[:] = reach.max()
    return (low + high)[:, None] / 2 + np.outer(reach, [-1, 1])


def flat(values):
    """Values over the grid, in the form that reaches the page fastest."""
    return np.ascontiguousarray(values, np.float32).ravel()


class Run:
    """One model on one data set. A subclass has `build`, `look`, `explain` and `ending`."""

    def __init__(self, settings):
        self.settings, self.script, self.names, self.steps = settings, "", {}, 0
        self.seed = number("The seed", settings["seed"], 0, 999_999, int)
        self.add("import numpy as np\nimport tinygrad_edu as te\n\n")
        self.add(data_script(settings, self.seed))
        self.X, self.y = self.names["X"], self.names["y"]
        self.view = np.array(settings["view"] or view_of(self.X), float)
        sides = [np.linspace(low, high, GRID) for low, high in self.view]
        self.grid = np.stack(np.meshgrid(*sides), axis=-1).reshape(-1, 2)

    def add(self, lines):
        """Run `lines` as the next part of the script. Return the library's warnings."""
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            exec(lines, self.names)
        self.script += lines
        return " ".join(str(warning.message) for warning in caught)

    def data(self):
        """The points, as the page draws them."""
        points = np.column_stack([self.X, self.y]).tolist()
        return {"points": points, "view": self.view.tolist()}

    def standardise(self, *arrays):
        """If asked to, rescale `arrays` and the grid by the statistics of the first."""
        if self.settings["standardise"]:
            lines = f"mean, std = {arrays[0]}.mean(axis=0), {arrays[0]}.std(axis=0)\n"
            lines += "std[std < 1e-12 * abs(mean) + 1e-300] = 1  # a constant feature\n"
            self.add(lines + "".join(f"{X} = ({X} - mean) / std\n" for X in arrays))
            self.grid = (self.grid - self.names["mean"]) / self.names["std"]

    def two_sides(self):
        """Label one class +1 and the others −1. Return the class of each side, −1 first."""
        classes = np.unique(self.y).tolist()
        wanted = number("The +1 class", self.settings["positive"], 0, 9, int)
        plus = wanted if len(classes) > 2 and wanted in classes else classes[-1]
        self.add(f"d = np.where(y == {plus}, 1, -1)\n")
        self.standardise("X")
        return [classes[0] if len(classes) == 2 else "rest", plus]

    def regions(self, scores):
        """For each of the two sides, a field that is positive where that side wins."""
        minus, plus = self.sides
        return [(minus, flat(-scores - 1e-30)), (plus, flat(scores))]  # 0 is on the +1 side
