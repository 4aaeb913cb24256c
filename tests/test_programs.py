"""Three models that the library has no layer for, written with its public names alone."""

import numpy as np
import pytest

import tinygrad_edu as te
from tinygrad_edu import Tensor, nn, optim


class CharRNN(nn.Module):
    def __init__(self, letters, width=24):
        self.embedding = nn.Parameter(np.random.default_rng(0).normal(size=(letters, width)))
        self.recur = nn.Linear(width, width, seed=1)
        self.read = nn.Linear(width, letters, seed=2)

    def forward(self, tokens):
        h, states = np.zeros((len(tokens), self.embedding.shape[1])), []
        for column in tokens.T:
            h = np.tanh(self.embedding[column] + self.recur(h))
            states.append(h)
        return self.read(np.stack(states, axis=1))


def test_a_character_rnn_recites_its_text():
    text = "the gradient flows back through the graph. "
    alphabet, tokens = np.unique(list(text * 2), return_inverse=True)
    windows = np.lib.stride_tricks.sliding_window_view(tokens, 13)
    model = CharRNN(len(alphabet))
    optimizer = optim.Adam(model.parameters(), lr=0.02)
    nn.fit(model, windows[:, :-1], windows[:, 1:], nn.cross_entropy, optimizer, epochs=40)

    recited = list(tokens[:12])
    while len(recited) < len(text):
        recited.append(model(np.array([recited[-12:]]))[0, -1].argmax())
    assert "".join(alphabet[recited]) == text


class Attention(nn.Module):
    """One causal block with two heads, layer normalisation and a residual path."""

    def __init__(self, letters, length, width=16):
        rng = np.random.default_rng(0)
        self.letter = nn.Parameter(rng.normal(size=(letters, width)))
        self.place = nn.Parameter(rng.normal(size=(length, width)))
        self.qkv = nn.Linear(width, 3 * width, seed=rng)
        self.read = nn.Linear(width, letters, seed=rng)

    def forward(self, tokens):
        x = self.letter[tokens] + self.place
        normal = (x - x.mean(-1, keepdims=True)) / x.std(-1, keepdims=True)
        q, k, v = (a.reshape(*tokens.shape, 2, -1) for a in np.split(self.qkv(normal), 3, -1))
        scores = np.einsum("bihd,bjhd->bhij", q, k) / np.sqrt(q.shape[-1])
        scores[..., ~np.tri(tokens.shape[1], dtype=bool)] = -np.inf
        mixed = np.einsum("bhij,bjhd->bihd", te.softmax(scores, axis=-1), v)
        return self.read(x + mixed.reshape(x.shape))


def test_attention_learns_to_look_back():
    tokens = np.random.default_rng(1).integers(5, size=(400, 6))
    previous = np.column_stack([tokens[:, 0], tokens[:, :-1]])
    model = Attention(letters=5, length=6)
    optimizer = optim.Adam(model.parameters(), lr=0.02)
    nn.fit(model, tokens[:300], previous[:300], nn.cross_entropy, optimizer, epochs=15)
    assert (model(tokens[300:]).argmax(-1) == previous[300:]).mean() > 0.99


@pytest.mark.parametrize("mode", ["reverse", "forward"])
def test_a_network_solves_a_differential_equation(mode):
    """y' = -y with y(0) = 1: the loss holds the network's own derivative."""
    model, x = nn.MLP([1, 16, 1], "tanh", seed=0), np.linspace(0, 2, 20)[:, None]
    optimizer = optim.Adam(model.parameters(), lr=0.02)
    for _ in range(400):
        if mode == "reverse":
            y, slope = model(x), te.grad(lambda x: model(x).sum())(x)
        else:
            y, slope = te.jvp(model, (x,), (np.ones_like(x),))
        assert isinstance(slope, Tensor)
        loss = nn.mse(slope, -y) + nn.mse(y[0], [1])
        loss.backward()
        optimizer.step()
    assert np.abs(model(x).numpy() - np.exp(-x)).max() < 0.01
