"""A support vector machine, fitted again whenever a point or a setting changes."""

import numpy as np

import tinygrad_edu as te

from .run import Run, choice, number


class SVM(Run):
    def build(self):
        settings = self.settings
        kernel = choice("The kernel", settings["kernel"], ("linear", "poly", "rbf"))
        options = f'"{kernel}", C={number("C", settings["C"], 1e-6, 10**6)}'
        if kernel != "linear":
            options += f", gamma={number('Gamma', settings['gamma'], 1e-6, 10**6)}"
        if kernel == "poly":
            options += f", degree={number('The degree', settings['degree'], 1, 9, int)}"
            options += ", coef0=1"
        self.sides = self.two_sides()
        self.warning = self.add(f"\nmodel = te.models.KernelSVM({options}).fit(X, d)\n")
        self.model = self.names["model"]

    def look(self, playing):
        model = self.model
        places = np.where(model.slack_ > 1, "wrong side", "inside the margin")
        places[model.on_margin_] = "on the margin"
        support = [[i, float(model.alpha_[i]), str(places[i])] for i in model.support_.tolist()]
        return {
            "warning": self.warning,
            "regions": self.regions(model.decision_function(self.grid)),
            "plus": self.sides[1],
            "support": sorted(support, key=lambda row: -row[1]),
            "margin": float(model.margin_),
            "b": model.intercept_.item(),
            "C": model.C,
            "accuracy": float(model.score(self.names["X"], self.names["d"])),
        }

    def explain(self):
        return te.explain(self.model)

    def ending(self):
        return (
            'print("support vectors", len(model.support_))\n'
            'print("margin", model.margin_)\n'
            'print("b", model.intercept_[0])\n'
            'print("largest alpha", model.alpha_.max())\n'
        )
