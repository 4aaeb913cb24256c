"""The perceptron, shown one update at a time from the library's record of its updates."""

import numpy as np

import tinygrad_edu as te

from .run import Run, number

MOST_UPDATES = 2000
SCRIPT = """

def trained(examples):
    # Visit the examples in order, epoch after epoch, until so many have been seen.
    model = te.models.Perceptron(lr={lr}, standardize=False, record=True)
    for seen in range(0, examples, len(X)):
        rows = slice(examples - seen)
        model.partial_fit(X[rows], d[rows], classes=[-1, 1])
    return model

"""


class Perceptron(Run):
    """`model` trains ahead of the page, which shows its recorded update number `steps`."""

    def build(self):
        self.lr = number("The learning rate", self.settings["rate"], 1e-9, 10**6)
        self.sides = self.two_sides()
        self.add(SCRIPT.format(lr=self.lr))
        self.model = self.names["trained"](len(self.X))

    def advance(self, playing):
        self.steps = min(self.steps + 1, self.model.n_updates_, MOST_UPDATES)
        if self.steps == self.model.n_updates_ and not self.model.converged_:
            self.model.partial_fit(self.names["X"], self.names["d"])

    def weights(self, updates):
        """[w₁, w₂, b] after so many updates."""
        return self.model.updates_[updates - 1, 2:] if updates else np.zeros(3)

    def seen(self):
        """The number of examples visited up to the latest update."""
        return int(self.model.updates_[self.steps - 1, 1]) + 1 if self.steps else 1

    def converged(self):
        return bool(self.model.converged_) and self.steps == self.model.n_updates_

    def update(self):
        """The numbers of the latest update."""
        row = (self.seen() - 1) % len(self.X)
        x, d = self.names["X"][row], int(self.names["d"][row])
        before, after = self.weights(self.steps - 1), self.weights(self.steps)
        return {
            "row": row,
            "x": x.tolist(),
            "d": d,
            "lr": self.lr,
            "score": float(before[:2] @ x + before[2]),
            "before": before.tolist(),
            "change": (after - before).tolist(),
            "field": self.regions(self.grid @ before[:2] + before[2])[1][1],
        }

    def look(self, playing):
        w = self.weights(self.steps)
        converged, epoch = self.converged(), (self.seen() - 1) // len(self.X) + 1
        gave_up = self.steps == MOST_UPDATES and not converged
        sentence = f"Mistakes remain after {MOST_UPDATES:,} updates. Perhaps no line fits."
        return {
            "counter": f"update {self.steps:,} · epoch {epoch:,}",
            "finished": converged or gave_up,
            "converged": converged,
            "warning": sentence if gave_up else "",
            "regions": self.regions(self.grid @ w[:2] + w[2]) if self.steps else [],
            "w": w.tolist(),
            "plus": self.sides[1],
            "update": self.update() if self.steps else None,
        }

    def explain(self):
        model = self.model if self.converged() else self.names["trained"](self.seen())
        return te.explain(model)

    def ending(self):
        if not self.steps:
            return (
                "\n# No update has been made yet. The call trained(10) visits ten examples.\n"
            )
        return (
            f"\nmodel = trained({self.seen()})\n"
            'print("w1", model.coef_[0, 0])\n'
            'print("w2", model.coef_[0, 1])\n'
            'print("b", model.intercept_[0])\n'
        )
