"""Lesson 3: backpropagation by hand, beside the engine.

The point: with δ = ∂E/∂z for each layer, four formulas give every gradient.

    at the output    δ = (a − t) g′(z)
    one layer back   δ = (δ of the next layer) Wᵀ g′(z)
    for a weight     ∂E/∂w = a δ, with the a that enters it and the δ at its end
    for a bias       ∂E/∂b = δ

Here z is a layer's weighted sum, a = g(z) is its output, and t is the target.
`backward()` does the same. Open figures/03_walk.html to see it, one edge at a time.
"""

from pathlib import Path

import numpy as np

import tinygrad_edu as te
from tinygrad_edu import nn, optim, plot

Path("figures").mkdir(exist_ok=True)

x, t = np.array([[1, 0.5]]), np.array([[1, 0]])  # one example, as a row, and its target
W1, b1 = np.array([[0.1, -0.2], [0.4, 0.3]]), np.array([0.1, -0.4])
W2, b2 = np.array([[0.5, -0.3], [0.2, 0.6]]), np.array([-0.2, 0.3])

# By hand. The sigmoid's derivative is g′ = g (1 − g), and the error is E = ½ ‖a2 − t‖².
a1 = te.sigmoid(x @ W1 + b1)
a2 = te.sigmoid(a1 @ W2 + b2)
delta2 = (a2 - t) * a2 * (1 - a2)
delta1 = (delta2 @ W2.T) * a1 * (1 - a1)
by_hand = {
    "z2": delta2,
    "W2": a1.T @ delta2,
    "b2": delta2[0],
    "z1": delta1,
    "W1": x.T @ delta1,
    "b1": delta1[0],
}

# By the engine.
model = nn.MLP.from_weights([W1, W2], [b1, b2], activation="sigmoid", output="sigmoid")
E = nn.squared_error(model(x), t).named("E")
E.backward()
by_engine = {name: E.find(name).grad for name in by_hand}

print(f"{'':9}{'by hand':>34}   {'by the engine':>34}")
for name in by_hand:
    left, right = (
        " ".join(f"{g:8.5f}" for g in way[name].flat) for way in (by_hand, by_engine)
    )
    print(f"dE/d{name} {left:>36} {right:>36}")

print(f"\n{te.explain(E, 'figures/03_walk.html')}")
te.draw(E, "figures/03_graph.svg")
te.draw(E, "figures/03_handout.svg", blank=True)  # with the gradients left to fill in
ax = plot.network(model)
ax.set_title("the weights (on the lines) and the biases (in the neurons)")
ax.figure.savefig("figures/03_network.png")

# A step against the gradient, w ← w − α ∂E/∂w, lowers the error.
optim.SGD(model.parameters(), lr=0.5).step()
E_after = nn.squared_error(model(x), t)
print(f"\nOne step takes E from {E:.4f} to {E_after:.4f}")
