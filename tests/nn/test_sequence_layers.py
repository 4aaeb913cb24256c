"""Embeddings, recurrent layers and attention, against formulas in NumPy and against PyTorch."""

import numpy as np
import pytest
from helpers import T, close

import tinygrad_edu as te
from tinygrad_edu import Tensor, nn, optim
from tinygrad_edu.core.node import history

rng = np.random.default_rng(0)
X = rng.normal(size=(3, 5, 4))
TOKENS = rng.integers(7, size=(3, 5))
IMAGES = rng.normal(size=(2, 3, 6, 5))


def sigmoid(z):
    return 1 / (1 + np.exp(-z))


def rnn(x, Wx, Wh, b):
    h, outputs = np.zeros((len(x), len(Wh))), []
    for t in range(x.shape[1]):
        h = np.tanh(x[:, t] @ Wx + h @ Wh + b)
        outputs.append(h)
    return np.stack(outputs, 1)


def gru(x, Wx, Wh, b, bh):
    h, outputs = np.zeros((len(x), len(Wh))), []
    for t in range(x.shape[1]):
        xr, xz, xn = np.split(x[:, t] @ Wx + b, 3, 1)
        hr, hz, hn = np.split(h @ Wh + bh, 3, 1)
        z = sigmoid(xz + hz)
        h = (1 - z) * np.tanh(xn + sigmoid(xr + hr) * hn) + z * h
        outputs.append(h)
    return np.stack(outputs, 1)


def lstm(x, Wx, Wh, b):
    h = c = np.zeros((len(x), len(Wh)))
    outputs = []
    for t in range(x.shape[1]):
        i, f, g, o = np.split(x[:, t] @ Wx + h @ Wh + b, 4, 1)
        c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
        h = sigmoid(o) * np.tanh(c)
        outputs.append(h)
    return np.stack(outputs, 1)


def causal_heads(x, Wq, bq, Wk, bk, Wv, bv, Wo, bo):
    heads = []
    parts = (np.split(x @ W + b, 2, -1) for W, b in [(Wq, bq), (Wk, bk), (Wv, bv)])
    for q, k, v in zip(*parts, strict=True):
        e = np.tril(np.exp(np.einsum("nid,njd->nij", q, k) / np.sqrt(2)))
        heads.append(e / e.sum(-1, keepdims=True) @ v)
    return np.concatenate(heads, -1) @ Wo + bo


def layer_norm(x, gamma, beta):
    spread = np.sqrt(x.var(-1, keepdims=True) + 1e-5)
    return (x - x.mean(-1, keepdims=True)) / spread * gamma + beta


def batch_norm(x, gamma, beta):
    x = x.transpose(0, 2, 3, 1)
    z = (x - x.mean((0, 1, 2))) / np.sqrt(x.var((0, 1, 2)) + 1e-5) * gamma + beta
    return z.transpose(0, 3, 1, 2)


def average_pool(x):
    x = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)])
    rows = [[x[..., i : i + 3, j : j + 3].mean((2, 3)) for j in (0, 2, 4)] for i in (0, 2, 4)]
    return np.transpose(rows, (2, 3, 0, 1))


CASES = {
    "RNN": (lambda **how: nn.RNN(4, 3, **how), X, rnn),
    "GRU": (lambda **how: nn.GRU(4, 3, **how), X, gru),
    "LSTM": (lambda **how: nn.LSTM(4, 3, **how), X, lstm),
    "SelfAttention": (lambda **how: nn.SelfAttention(4, 2, True, **how), X, causal_heads),
    "Embedding": (lambda **how: nn.Embedding(7, 4, **how), TOKENS, lambda x, E: E[x]),
    "LayerNorm": (lambda seed, **how: nn.LayerNorm(4, **how), X, layer_norm),
    "BatchNorm": (lambda seed, **how: nn.BatchNorm(3, **how), IMAGES, batch_norm),
    "Linear": (lambda **how: nn.Linear(4, 2, bias=False, **how), X, np.matmul),
    "Conv2d": (
        lambda **how: nn.Conv2d(3, 2, 1, bias=False, **how),
        IMAGES,
        lambda x, W: np.einsum("nchw,fc->nfhw", x, W[..., 0, 0]),
    ),
    "AvgPool2d": (lambda **how: nn.AvgPool2d(3, 2, 1), IMAGES, average_pool),
}
each_layer = pytest.mark.parametrize("name", CASES)


def build(name, seed=0, dtype=np.float64):
    """The layer with random parameters, also where it starts from zeros, and its input."""
    make, x, _ = CASES[name]
    layer, rng = make(seed=seed, dtype=dtype), np.random.default_rng(seed)
    for parameter in layer.parameters():
        parameter.data = rng.normal(size=parameter.shape) / 2
    return layer, (x.astype(dtype) if x.dtype.kind == "f" else x)


def first(result):
    return result[0] if isinstance(result, tuple) else result


@each_layer
def test_value_and_gradients_follow_the_formula(name):
    layer, x = build(name)
    formula, x = CASES[name][2], Tensor(x, requires_grad=x.dtype.kind == "f")
    leaves = [x, *layer.parameters()]
    arrays, out = [leaf.numpy() for leaf in leaves], first(layer(x))
    close(out.numpy(), formula(*arrays))
    weights = rng.normal(size=out.shape)
    out.backward(weights)
    for i, leaf in enumerate(leaves):
        if leaf.requires_grad:
            way = rng.normal(size=leaf.shape)
            ends = [[*arrays[:i], arrays[i] + h * way, *arrays[i + 1 :]] for h in (1e-6, -1e-6)]
            slope = ((formula(*ends[0]) - formula(*ends[1])) * weights).sum() / 2e-6
            close((leaf.grad * way).sum(), slope, 1e-6)


@each_layer
def test_float32_stays_float32(name):
    layer, x = build(name, dtype=np.float32)
    x = Tensor(x, requires_grad=x.dtype.kind == "f")
    floats = [n for n in history(first(layer(x)).node) if n.value.dtype.kind == "f"]
    assert {node.value.dtype for node in floats} == {np.dtype(np.float32)}


@pytest.mark.filterwarnings("error")
@each_layer
def test_a_compiled_step_equals_the_plain_one(name):
    def losses(compile):
        layer, x = build(name)
        gain = nn.Parameter(1.0)
        optimizer = optim.SGD([gain, *layer.parameters()], lr=0.05)

        def step(x):
            loss = ((gain * first(layer(x)) - 1) ** 2).mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            return loss

        step = compile(step)
        return [step(np.roll(x, i, 1)).item() for i in range(4)]

    close(losses(te.jit), losses(lambda step: step), 1e-10)


@each_layer
def test_it_is_saved_and_loaded(name, tmp_path):
    (layer, x), other = build(name), build(name, seed=1)[0]
    nn.save(tmp_path / "layer", layer)
    nn.load(tmp_path / "layer", other)
    close(first(other(x)).numpy(), first(layer(x)).numpy())


def test_the_mean_of_whole_pixels_does_not_overflow():
    assert nn.AvgPool2d(2)(np.full((1, 2, 2), 200, np.uint8)).item() == 200


def test_every_result_carries_the_layers_frame():
    outputs, (h, c) = nn.LSTM(4, 3)(X)
    assert [[f.label for f in t.node.marks] for t in (outputs, h, c)] == [["LSTM"]] * 3


@pytest.mark.parametrize("name", ["RNN", "GRU", "LSTM"])
def test_a_sequence_can_be_read_in_two_parts(name):
    layer, x = build(name)
    start, state = layer(x[:, :2])
    end, state = layer(x[:, 2:], state)
    close(np.concatenate([start.numpy(), end.numpy()], 1), layer(x)[0].numpy())
    close(first(state).numpy(), end.numpy()[:, -1])


def test_a_learned_first_state_gets_a_gradient():
    (layer, x), one, each = build("GRU"), T([1, 2, 3]), T([[1, 2, 3]] * 3)
    for h0 in (one, each):
        layer(x, h0)[1].sum().backward()
    close(one.grad, each.grad.sum(0))


@pytest.mark.parametrize("name", ["RNN", "GRU", "LSTM"])
def test_recurrent_layers_agree_with_pytorch(name):
    torch = pytest.importorskip("torch")
    ours, x = build(name)
    theirs = getattr(torch.nn, name)(4, 3, batch_first=True, dtype=torch.float64)
    theirs.bias_hh_l0.data.zero_()
    pairs = list(zip(ours.parameters(), theirs.parameters(), strict=False))
    for mine, twin in pairs:
        twin.data = torch.tensor(mine.numpy().T.copy())
    out, expected = ours(x)[0], theirs(torch.tensor(x))[0]
    close(out.numpy(), expected.detach().numpy())
    for result in (out, expected):
        (result**2).sum().backward()
    for mine, twin in pairs:
        close(mine.grad, twin.grad.numpy().T)


@pytest.mark.parametrize(
    "how", [{}, {"causal": True}, {"mask": X[0, :2] > -1}, {"mask": X[:, :2]}]
)
def test_attention_agrees_with_pytorch(how):
    torch = pytest.importorskip("torch")
    arrays = X[:, :2], X[:, 1:], X[:, 1:, :3] ** 2
    ours, theirs = [T(a) for a in arrays], [torch.tensor(a, requires_grad=True) for a in arrays]
    mask = torch.tensor(how["mask"]) if "mask" in how else None
    expected = torch.nn.functional.scaled_dot_product_attention(
        *theirs, mask, is_causal="causal" in how
    )
    out = nn.attention(*ours, **how)
    close(out.numpy(), expected.detach().numpy())
    for result in (out, expected):
        (result**2).sum().backward()
    for mine, twin in zip(ours, theirs, strict=True):
        close(mine.grad, twin.grad.numpy())


@pytest.mark.filterwarnings("error")
def test_a_query_with_no_key_gives_zeros():
    q = T(X[0, :2])
    out = nn.attention(q, q, q, [[True, False], [False, False]])
    out.sum().backward()
    close(out.numpy(), [X[0, 0], np.zeros(4)])
    close(q.grad, [np.ones(4), np.zeros(4)])


def test_each_sequence_has_its_own_mask_in_every_head():
    layer, lengths = nn.SelfAttention(4, 2, seed=0), np.array([[5], [2]])
    out = layer(X[:2], (np.arange(5) < lengths)[:, None, :])
    close(out.numpy()[0], layer(X[0]).numpy())
    close(out.numpy()[1, :2], layer(X[1, :2]).numpy())


def test_tokens_in_any_form_give_the_same_rows():
    table = nn.Embedding(7, 2, seed=0)
    for tokens in ([1, 0], [1.0, 0.0], np.uint8([1, 0]), [True, False], Tensor([1, 0])):
        close(table(tokens).numpy(), table.weight.numpy()[[1, 0]])


def test_a_compiled_embedding_still_checks_its_tokens():
    table = nn.Embedding(7, 2, seed=0)
    look_up = te.jit(te.no_grad(lambda tokens: table(tokens)))
    for _ in range(3):
        look_up(np.array([0, 6]))
    with pytest.raises(ValueError, match="token -1"):
        look_up(np.array([0, -1]))


def test_a_function_in_a_sequential_can_pick_from_a_tuple():
    layer = nn.GRU(4, 3, seed=0)
    close(nn.Sequential(layer, lambda result: result[1])(X).numpy(), layer(X)[1].numpy())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nn.Embedding(7, 2)([0, -1]), "token -1.*0 to 6"),
        (lambda: nn.Embedding(7, 2)(7), "token 7"),
        (lambda: nn.Embedding(7, 2)([0.5]), "token 0.5"),
        (lambda: nn.Embedding(7, 2)([np.nan]), "token nan"),
        (lambda: nn.LayerNorm(1)(X), "1 features on the last axis"),
        (lambda: nn.RNN(4, 3)(X[0]), r"\(N, steps, 4\).*x\[None\]"),
        (lambda: nn.RNN(4, 3)(X, np.zeros((1, 3, 3))), r"state of shape \(3, 3\)"),
        (lambda: nn.GRU(4, 3)(X, (np.zeros(3),) * 3), "h alone"),
        (lambda: nn.LSTM(4, 3)(X[:2], np.zeros((2, 3))), r"pass \(h, c\)"),
        (lambda: nn.Sequential(nn.RNN(4, 3), nn.Linear(3, 1))(X), "outputs, state ="),
        (lambda: nn.SelfAttention(4, 3), "multiple of heads"),
        (lambda: nn.attention(X, X[..., :3], X), "keys, d"),
        (lambda: nn.attention(X, X, X, np.tri(5)), "mask == 1"),
        (lambda: nn.attention(X, X, X, np.tri(5, dtype=int)), "mask == 1"),
        (lambda: nn.attention(X, X, X, np.ones((3, 5), bool)), r"mask\[:, None, :\]"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "loss",
    [
        nn.multiclass_hinge,
        lambda z, y: nn.cross_entropy(z, y, "sum"),
        lambda z, y: nn.binary_cross_entropy(z[:, 0], y, "none").mean(),
    ],
)
def test_fit_compiles_a_model_of_many_parts(loss):
    class Model(nn.Module):
        def __init__(self):
            self.table, self.attend = nn.Embedding(7, 4, seed=0), nn.SelfAttention(4, 2, seed=0)
            self.rest = nn.Sequential(
                nn.LayerNorm(4), nn.GRU(4, 3, seed=0), lambda result: result[1],
                nn.Dropout(0.2, seed=0), nn.Linear(3, 2, "gelu", seed=0, bias=False),
            )  # fmt: skip

        def forward(self, tokens):
            x = self.attend(self.table(tokens), (tokens > 0)[:, None, :])
            return self.rest[2:](self.rest[:2](x)) + 0 * self.rest.parameters()[0].sum()

    runs = [
        nn.fit(Model(), TOKENS, [0, 1, 1], loss, epochs=4, jit=jit) for jit in (False, True)
    ]
    close(runs[0].loss, runs[1].loss, 1e-10)
