"""Lesson 7: vanishing gradients.

The point: a weight's gradient is a product: its input, times a weight and a slope for each
later layer. A small input, a saturated sigmoid or many slopes of at most ¼ make it vanish.
An activation with slope 1, and starting weights of the right size, prevent that.
"""

from pathlib import Path

import matplotlib.pyplot as plt

import tinygrad_edu as te
from tinygrad_edu import datasets, nn, optim, plot

Path("figures").mkdir(exist_ok=True)

figure, panels = plt.subplots(1, 3, figsize=(11, 3.2), sharey=True, layout="constrained")
plot.activations("sigmoid", "tanh", "relu", ax=panels)
figure.savefig("figures/07_slopes.png")

# One neuron, a = sigmoid(w x), has ∂a/∂w = x · a (1 − a). Either factor can be tiny.
slope = te.grad(lambda w, x: te.sigmoid(w * x))
one_neuron = {
    "ordinary": slope(1.0, 1.0),
    "small input": slope(1.0, 0.001),
    "saturated": slope(10.0, 1.0),
}
for case, gradient in one_neuron.items():
    print(f"{case:12} da/dw = {gradient:.1e}")

# Ten neurons in a row, each with w = 1: every step back multiplies by a (1 − a) ≤ ¼.
chain = nn.MLP.from_weights([[[1.0]]] * 10, activation="sigmoid", output="sigmoid")
chain([1.0]).backward()
along_chain = [layer.bias.grad.item() for layer in chain]
print("\nda/db, from the first layer to the last:", *(f"{g:.0e}" for g in along_chain), "\n")

# Ten layers of 32. The library's starting weights suit the activation; `scale` shrinks them.
X, y = datasets.circles(200, seed=0)
models, first_layer, findings = {}, {}, {}
for name, activation, scale in [
    ("sigmoid", "sigmoid", 1),
    ("tanh", "tanh", 1),
    ("relu", "relu", 1),
    ("relu, weights ÷ 4", "relu", 0.25),
]:
    model = models[name] = nn.MLP([2, *[32] * 9, 1], activation, seed=0)
    for layer in model:
        layer.weight.data *= scale
    loss = nn.binary_cross_entropy(model(X), y)
    loss.backward()
    first_layer[name] = abs(model[0].weight.grad).mean()
    findings[name] = te.diagnose(loss, model)

figure, (left, right) = plt.subplots(1, 2, figsize=(11, 3.9), layout="constrained")
plot.gradient_flow(models, left).set_title("the gradients at the start")
runs = {}
for name, model in models.items():
    sgd = optim.SGD(model.parameters(), lr=0.05)
    runs[name] = nn.fit(model, X, y, nn.binary_cross_entropy, sgd, epochs=40)
    end = runs[name].loss[-1]
    print(f"{name:17}: first layer's gradient {first_layer[name]:.0e}, final loss {end:.3f}")
plot.history(runs, right, log=False).set_title("the training loss")
figure.savefig("figures/07_depth.png")

print("\nte.diagnose, on the sigmoid network:", *findings["sigmoid"], sep="\n")
