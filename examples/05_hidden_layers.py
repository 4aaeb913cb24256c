"""Lesson 5: what a hidden layer can do.

The point: two hidden neurons solve XOR, and gradient descent can find their weights, but from
some starts it ends in a local minimum. With enough hidden neurons, one layer fits any
continuous curve as closely as we like.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from tinygrad_edu import datasets, nn, optim, plot

Path("figures").mkdir(exist_ok=True)
X, y = datasets.xor()

# By design: the hidden neurons are OR and AND, and the output is OR but not AND.
weights, biases = [[[1, 1], [1, 1]], [[1], [-1]]], [[-0.5, -1.5], [-1]]
designed = nn.MLP.from_weights(weights, biases, activation="sign", output="sign")
print("XOR by design:", designed(X).numpy().ravel())
plot.network(designed).figure.savefig("figures/05_xor_network.png")

# By learning, from two different starts.
figure, panels = plt.subplots(1, 3, figsize=(11, 3.6), layout="constrained")
learned, runs = {}, {}
for panel, (start, seed) in zip(panels, {"lucky": 0, "unlucky": 1}.items(), strict=False):
    model = learned[start] = nn.MLP([2, 2, 1], activation="tanh", output="sigmoid", seed=seed)
    sgd = optim.SGD(model.parameters(), lr=1, momentum=0.9)
    runs[start] = nn.fit(model, X, y, nn.squared_error, sgd, epochs=1000)
    outputs = model(X).numpy().ravel().round(2)
    print(f"From the {start} start: outputs {outputs}, error {runs[start].loss[-1]:.4f}")
    plot.boundary(model, X, y, panel, legend=False).set_title(f"{start} start")
plot.history(runs, panels[2])
figure.savefig("figures/05_two_starts.png")

# Each tanh neuron adds one smooth step, and a sum of enough steps is close to any curve.
x = np.linspace(-3, 3, 100)[:, None]
curve = np.sin(3 * x) + x / 2
figure, panels = plt.subplots(1, 3, figsize=(11, 3.2), sharey=True, layout="constrained")
misfit = {}
for panel, width in zip(panels, (1, 3, 16), strict=True):
    model = nn.MLP([1, width, 1], activation="tanh", seed=0)
    places = np.linspace(-3, 3, width + 2)[1:-1]  # begin with the steps spread along x
    model[0].weight.data, model[0].bias.data = 2, -2 * places
    adam = optim.Adam(model.parameters(), lr=0.02)
    misfit[width] = nn.fit(model, x, curve, nn.mse, adam, epochs=1000, batch_size=None).loss[-1]
    print(f"{width:2} hidden neurons: mean squared error {misfit[width]:.4f}")
    panel.plot(x, curve, color="silver", linewidth=5, label="the curve")
    panel.plot(x, model(x).numpy(), color="black", label="the network")
    panel.set(title=f"hidden neurons: {width}", xlabel="x")
panels[0].legend()
figure.savefig("figures/05_any_curve.png")
