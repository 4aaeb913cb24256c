"""Lesson 14: recurrent networks, and the gradient through time.

The point: a recurrent network is a deep network with one layer for each time step. On the way
back, a plain RNN multiplies the gradient by its weights and a slope at every step, so the
gradient vanishes before it reaches the early steps. A gate that is nearly 1 passes it on.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from tinygrad_edu import Tensor, nn, optim, plot

Path("figures").mkdir(exist_ok=True)
STEPS, SYMBOLS, HIDDEN = 30, 4, 16

# The task: read 30 random symbols, then say which one came first. Guessing gives 25%.
symbols = np.random.default_rng(0).integers(SYMBOLS, size=(1536, STEPS))
X, y = np.eye(SYMBOLS)[symbols], symbols[:, 0]
X_train, y_train, X_test, y_test = X[:1024], y[:1024], X[1024:], y[1024:]


class Reader(nn.Module):
    """A recurrent layer reads the sequence, and a linear layer classifies its last output."""

    def __init__(self, layer):
        self.recurrent = layer(SYMBOLS, HIDDEN, seed=0)
        self.classify = nn.Linear(HIDDEN, SYMBOLS, seed=0)

    def forward(self, x):
        outputs, _ = self.recurrent(x)
        return self.classify(outputs[:, -1])


models = {"RNN": Reader(nn.RNN), "GRU": Reader(nn.GRU), "LSTM": Reader(nn.LSTM)}

# RNN:  h = tanh(x @ Wx + h @ Wh + b)     the old state passes through Wh and tanh
# GRU:  h = z * h + (1 - z) * candidate   the old state is only multiplied by the gate z
# LSTM: c = f * c + i * candidate         the old cell is only multiplied by the gate f
# z and f have the second block of the bias. A bias of 4 starts them at sigmoid(4) = 0.98.
for name in ("GRU", "LSTM"):
    models[name].recurrent.bias.data[HIDDEN : 2 * HIDDEN] = 4
models["LSTM, gate at 0.5"] = Reader(nn.LSTM)  # the same layer with its bias left near 0

# Before training: how strongly does the loss depend on the input of each step?
through_time = {}
for name, model in models.items():
    x = Tensor(X_train[:64], requires_grad=True)
    nn.cross_entropy(model(x), y_train[:64]).backward()
    through_time[name] = abs(x.grad).mean(axis=(0, 2))

runs, accuracy = {}, {}
for name, model in models.items():
    adam = optim.Adam(model.parameters(), lr=0.01)
    runs[name] = nn.fit(model, X_train, y_train, nn.cross_entropy, adam, 15, batch_size=64)
    accuracy[name] = (model(X_test).argmax(axis=1) == y_test).mean()
    print(
        f"{name:18} gradient at step 1: {through_time[name][0]:.0e}, "
        f"at step {STEPS}: {through_time[name][-1]:.0e}, test accuracy: {accuracy[name]:.0%}"
    )

figure, (left, right) = plt.subplots(1, 2, figsize=(11, 3.9), layout="constrained")
plot.history(runs, right, log=False).set_title("Training on the memory task")
for (name, sizes), curve in zip(through_time.items(), right.lines, strict=False):
    left.semilogy(range(1, STEPS + 1), sizes, label=name, color=curve.get_color())
left.set(xlabel="time step", ylabel="mean |gradient| at the input")
left.set_title("The gradient through time, before training")
left.spines[["top", "right"]].set_visible(False)
left.legend(fontsize="small")
figure.savefig("figures/14_memory.png")
