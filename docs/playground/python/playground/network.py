"""A network, trained one mini-batch at a time."""

import math
import time

import numpy as np

import tinygrad_edu as te

from .run import GRID, MOST_POINTS, Run, choice, flat, number

ACTIVATIONS = ("tanh", "relu", "leaky_relu", "gelu", "sigmoid", "identity")
OPTIMIZERS = {
    "SGD": "SGD(model.parameters(), lr={})",
    "momentum": "SGD(model.parameters(), lr={}, momentum=0.9)",
    "RMSprop": "RMSprop(model.parameters(), lr={})",
    "Adam": "Adam(model.parameters(), lr={})",
}
PENALTIES = {"none": "", "L1": "abs(layer.weight)", "L2": "(layer.weight**2)"}
FEWEST_TO_SPLIT = 20  # with fewer points, all are for training
FRAME = 0.03  # the usual seconds of training between two pictures

SCRIPT = """
model = te.nn.MLP({sizes}, activation="{activation}", seed={seed})
optimizer = te.optim.{optimizer}
loss_function = te.nn.{loss}


def objective(x, y):
    return loss_function(model(x), y){penalty}


def batches():
    rng = np.random.default_rng({seed})
    while True:
        order = rng.permutation(len(X_train))
        for start in range(0, len(order), {batch}):
            yield order[start : start + {batch}]


def step(rows):
    loss = objective(X_train[rows], y_train[rows])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()

"""


class Network(Run):
    def build(self):
        settings = self.settings
        if len(settings["hidden"]) > 6:
            raise ValueError("A network can have at most 6 hidden layers here.")
        hidden = [number("A layer's size", size, 1, 16, int) for size in settings["hidden"]]
        outputs = 1 if self.y.max() == 1 else int(self.y.max()) + 1
        optimizer = OPTIMIZERS[choice("The optimizer", settings["optimizer"], OPTIMIZERS)]
        self.batch = number("The batch size", settings["batch"], 1, MOST_POINTS, int)
        penalty = PENALTIES[choice("The penalty", settings["penalty"], PENALTIES)]
        if penalty:
            strength = number("The penalty's strength", settings["strength"], 0, 1000)
            penalty = f" + {strength} * sum({penalty}.sum() for layer in model.layers)"
        self.split()
        script = SCRIPT.format(
            sizes=[2, *hidden, outputs],
            activation=choice("The activation", settings["activation"], ACTIVATIONS),
            optimizer=optimizer.format(
                number("The learning rate", settings["lr"], 1e-9, 10**6)
            ),
            loss="binary_cross_entropy" if outputs == 1 else "cross_entropy",
            penalty=penalty,
            batch=self.batch,
            seed=self.seed,
        )
        self.add(script)
        self.model, self.batches = self.names["model"], self.names["batches"]()
        self.rows = next(self.batches)  # those of the next step
        self.sides, self.history = [0, 1], []
        self.advanced, self.diagnosed = math.inf, -math.inf  # when each last happened

    def split(self):
        """Hold out a quarter of the points for the test loss."""
        self.parts, self.held_out = ["train"], []
        if len(self.y) < FEWEST_TO_SPLIT:
            self.add("X_train, y_train = X, y\n")
        else:
            call = f"te.datasets.train_test_split(X, y, seed={self.seed})"
            self.add(f"X_train, X_test, y_train, y_test = {call}\n")
            rows = np.arange(len(self.y))
            self.held_out = te.datasets.train_test_split(rows, rows, seed=self.seed)[1].tolist()
            self.parts.append("test")
        self.standardise(*(f"X_{part}" for part in self.parts))

    def advance(self, playing):
        """Take one step, or while playing as many as fit between two pictures."""
        now = time.monotonic()
        # A large network is slow to draw, so it trains for longer between its pictures.
        seconds = min(max(now - self.advanced, FRAME), 10 * FRAME)
        pace = (1 + self.steps / 25) * seconds / FRAME  # a slow start is easy to follow
        for _ in range(int(pace) if playing else 1):
            self.names["step"](self.rows)
            self.rows, self.steps = next(self.batches), self.steps + 1
            if time.monotonic() > now + seconds:
                break
        self.advanced = time.monotonic()

    def measure(self, part):
        """The loss, without the penalty, and the accuracy."""
        scores, y = self.model(self.names[f"X_{part}"]), self.names[f"y_{part}"]
        values = scores.numpy()
        predicted = values[:, 0] > 0 if values.shape[1] == 1 else values.argmax(axis=1)
        loss = self.names["loss_function"](scores, y).item()
        return {"part": part, "loss": loss, "accuracy": float(np.mean(predicted == y))}

    def look(self, playing):
        with te.no_grad():
            measures = [self.measure(part) for part in self.parts]
            responses = [self.grid]
            for layer in self.model.layers:
                responses.append(layer(responses[-1]).numpy())
        if not self.history or self.history[-1][0] < self.steps:
            self.history = self.history[::2] if len(self.history) > 300 else self.history
            self.history.append([self.steps, *(measure["loss"] for measure in measures)])
        loss = measures[0]["loss"]
        diverged = not loss <= 100 * max(1, self.history[0][1])  # a NaN counts too
        if not playing or diverged or time.monotonic() > self.diagnosed + 1:
            self.diagnose()
        scores = responses[-1]
        sentence = f"Training diverged: the loss is {loss:.3g}. Try a smaller learning rate."
        return {
            "counter": f"step {self.steps:,} · epoch {self.epoch():,}",
            "finished": diverged,
            "warning": sentence if diverged else "",
            "regions": self.regions(scores) if scores.shape[1] == 1 else leads(scores),
            "heldOut": self.held_out,
            "measures": measures,
            "history": self.history,
            "neurons": [thumbnails(values) for values in responses],
            "weights": [layer.weight.numpy().tolist() for layer in self.model.layers],
            "biases": [layer.bias.numpy().tolist() for layer in self.model.layers],
            "findings": self.findings,
        }

    def epoch(self):
        return math.ceil(self.steps / math.ceil(len(self.names["y_train"]) / self.batch))

    def objective(self, rows):
        X, y = self.names["X_train"], self.names["y_train"]
        return self.names["objective"](X[rows], y[rows])

    def diagnose(self):
        found = te.diagnose(self.objective(slice(None)), self.model)
        self.findings = [[f"{f.kind} at {f.where}", f"{f.evidence} {f.cure}"] for f in found]
        self.diagnosed = time.monotonic()

    def explain(self):
        return te.explain(self.objective(self.rows))

    def ending(self):
        loop = f"\nfor _, rows in zip(range({self.steps}), batches()):\n    step(rows)\n\n"
        return loop + "".join(
            f'print("{part} loss", loss_function(model(X_{part}), y_{part}).item())\n'
            for part in self.parts
        )


def leads(scores):
    """For each class, how far its score is above the best of the others."""
    classes = range(scores.shape[1])
    return [(k, flat(scores[:, k] - np.delete(scores, k, 1).max(axis=1))) for k in classes]


def thumbnails(values):
    """Each neuron's output over the plane, on a coarser grid."""
    return [flat(column.reshape(GRID, GRID)[::2, ::2]) for column in values.T]
