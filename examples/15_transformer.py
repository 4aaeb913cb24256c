"""Lesson 15: a transformer that writes text, one character at a time.

The point: to predict the next character, attention can use any earlier one directly, however
far back it is. A model that sees only the last character cannot finish a word, and cannot
repeat a name from the start of the line.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import tinygrad_edu as te
from tinygrad_edu import nn, optim, plot

Path("figures").mkdir(exist_ok=True)
rng = np.random.default_rng(0)
WIDTH, HEADS = 32, 4

# The text: lines of equal length. The second half of each follows from the first.
NAMES = "ann bob dan eva gus ian joe kim leo max ned pam ray sue tom uma val zoe"
PETS = "ant bat bee cat cow dog eel elk emu fox hen koi owl pig ram rat yak"
LINE = "{name} has one {pet}. the {pet} likes {name}."
lines = [LINE.format(name=name, pet=pet) for name in NAMES.split() for pet in PETS.split()]
lines = rng.permutation(lines).tolist()
alphabet = sorted(set("".join(lines)))
tokens = np.array([[alphabet.index(letter) for letter in line] for line in lines])
X, y = tokens[:, :-1], tokens[:, 1:]  # the target at each position is the next character


class Block(nn.Module):
    """Attention mixes the positions, then an MLP works on each. Both add their result to x."""

    def __init__(self):
        self.norm1, self.norm2 = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
        self.attention = nn.SelfAttention(WIDTH, HEADS, causal=True, seed=rng)
        self.mlp = nn.MLP([WIDTH, 2 * WIDTH, WIDTH], "gelu", seed=rng)

    def forward(self, x):
        x = x + self.attention(self.norm1(x))
        return x + self.mlp(self.norm2(x))


class Transformer(nn.Module):
    def __init__(self):
        self.character = nn.Embedding(len(alphabet), WIDTH, seed=rng)
        self.position = nn.Embedding(X.shape[1], WIDTH, seed=rng)  # attention ignores order
        self.block = Block()  # a larger model has several, one after the other
        self.head = nn.Sequential(
            nn.LayerNorm(WIDTH), nn.Linear(WIDTH, len(alphabet), seed=rng)
        )

    def forward(self, tokens):
        x = self.character(tokens) + self.position(np.arange(tokens.shape[1]))
        return self.head(self.block(x))


def finish(model, start):
    """Add the most probable next character, until the line has its full length."""
    line = [alphabet.index(letter) for letter in start]
    while len(line) < tokens.shape[1]:
        with te.no_grad():
            line.append(model(np.array([line]))[0, -1].argmax())
    return "".join(alphabet[token] for token in line)


# A table with a row of logits for each character is the model that sees only the last one.
models = {
    "last character only": nn.Embedding(len(alphabet), len(alphabet), seed=rng),
    "transformer": Transformer(),
}
runs, correct, unseen = {}, {}, lines[:50]
for name, model in models.items():
    adam = optim.Adam(model.parameters(), lr=0.01)
    runs[name] = nn.fit(model, X[50:], y[50:], nn.cross_entropy, adam, 25, batch_size=16)
    written = [finish(model, line[:16]) for line in unseen]
    correct[name] = np.mean(np.array(written) == unseen)
    print(f"{name}: finishes {correct[name]:.0%} of {len(unseen)} new lines correctly")
    print(*(f"    {line[:16]}|{line[16:]}" for line in written[:3]), sep="\n")

# The graph keeps the attention weights: (line, head, position that asks, position it uses).
weights = models["transformer"](X[:1]).find("attention").numpy()[0].max(axis=0)

figure, (left, right) = plt.subplots(
    1, 2, figsize=(12, 5.5), width_ratios=[2, 3], layout="constrained"
)
plot.history(runs, left, log=False).set_title("Training loss")
picture = right.imshow(weights, cmap="Blues", vmin=0, vmax=1)
right.set_xticks(range(len(weights)), unseen[0][:-1], fontsize=9)
right.set_yticks(range(len(weights)), unseen[0][1:], fontsize=9)
right.set(xlabel="character that is used", ylabel="character to predict")
right.set_title("Attention on a new line (largest weight of the heads)")
figure.colorbar(picture)
figure.savefig("figures/15_attention.png")
