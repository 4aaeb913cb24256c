"""Worked solutions. Each exercise has two that differ, and wrong answers as edits of the first.

An edit is (old text, new text, words that the feedback must hold).
"""

ENGINE = """
def slope(f, x, h):
    return (f(x + h) - f(x - h)) / (2 * h)

class Value:
    def __init__(self, data, inputs=(), rules=()):
        self.data, self.inputs, self.rules, self.grad = data, inputs, rules, 0.0

    def __neg__(self):
        return Value(-self.data, [self], [lambda g: -g])

    def __add__(self, other):
        other = other if isinstance(other, Value) else Value(other)  # sum
        return Value(self.data + other.data, [self, other], [lambda g: g, lambda g: g])

    def __mul__(self, other):
        other = other if isinstance(other, Value) else Value(other)  # product
        rules = [lambda g: g * other.data, lambda g: g * self.data]
        return Value(self.data * other.data, [self, other], rules)

    def order(self):
        seen, found = set(), []
        def visit(value):
            if value not in seen:
                seen.add(value)
                for source in value.inputs:
                    visit(source)
                found.append(value)
        visit(self)
        return found[::-1]

    def backward(self):
        self.grad = 1.0
        for value in self.order():
            for source, rule in zip(value.inputs, value.rules):
                source.grad += source.conform(rule(value.grad))

    def __radd__(self, other):
        return self + other

    def __rmul__(self, other):
        return self * other

    def __pow__(self, n):
        return Value(self.data**n, [self], [lambda g: g * n * self.data ** (n - 1)])

    def __sub__(self, other):
        return self + -other

    def __truediv__(self, other):
        return self * other**-1

    def exp(self):
        out = np.exp(self.data)
        return Value(out, [self], [lambda g: g * out])

    def tanh(self):
        out = np.tanh(self.data)
        return Value(out, [self], [lambda g: g * (1 - out**2)])

    def relu(self):
        return Value(np.maximum(self.data, 0), [self], [lambda g: g * (self.data > 0)])

    def sum(self):
        return Value(np.sum(self.data), [self], [lambda g: g * np.ones_like(self.data)])

    def __matmul__(self, other):
        rules = [lambda g: g @ other.data.T, lambda g: self.data.T @ g]
        return Value(self.data @ other.data, [self, other], rules)

    def conform(self, g):
        while np.ndim(g) > np.ndim(self.data):
            g = g.sum(axis=0)
        for axis, size in enumerate(np.shape(self.data)):
            if size == 1:
                g = g.sum(axis=axis, keepdims=True)
        return g

def train(X, y, W1, b1, W2, b2):
    X, y, W1, b1, W2, b2 = map(Value, (X, y, W1, b1, W2, b2))
    for step in range(500):
        loss = (((X @ W1 + b1).tanh() @ W2 + b2 - y) ** 2).sum()
        loss.backward()
        for weight in (W1, b1, W2, b2):
            weight.data = weight.data - 0.02 * weight.grad
            weight.grad = 0.0
    return W1.data, b1.data, W2.data, b2.data
"""

OTHER_ENGINE = """
from __future__ import annotations
from dataclasses import dataclass, field
from itertools import count

def slope(f, x, h):
    left, right = x - h, x + h
    return (f(left) - f(right)) / (left - right)

@dataclass(eq=False)
class Value:
    data: float
    inputs: tuple = ()
    rules: tuple = ()
    grad: float = 0
    number: int = field(default_factory=count().__next__)

    def __add__(a, b):
        if isinstance(b, (int, float)):
            return Value(a.data + b, (a,), (lambda g: g,))
        return Value(a.data + b.data, (b, a), (lambda g: g,) * 2)

    def __mul__(a, b):
        b = Value(b) if isinstance(b, (int, float)) else b
        return Value(a.data * b.data, (b, a), (lambda g: a.data * g, lambda g: b.data * g))

    def order(self):
        found, stack = set(), [self]
        while stack:
            found.add(value := stack.pop())
            stack += set(value.inputs) - found
        return sorted(found, key=lambda value: -value.number)

    def backward(self):
        for value in self.order():
            value.grad = np.zeros(np.shape(value.data)) + (value is self)
        for value in self.order():
            for i, source in enumerate(value.inputs):
                source.grad = source.grad + source.conform(value.rules[i](value.grad))

    __radd__, __rmul__ = __add__, __mul__

    def __pow__(a, n): return Value(a.data**n, (a,), (lambda g: n * g * a.data ** (n - 1),))
    def __sub__(a, b): return a + b * -1
    def __truediv__(a, b):
        rules = lambda g: g / b.data, lambda g: -g * a.data / b.data**2
        return Value(a.data / b.data, (a, b), rules)
    def exp(a): return Value(np.exp(a.data), (a,), (lambda g: g * np.exp(a.data),))
    def tanh(a): return 1 + -2 * ((2 * a).exp() + 1) ** -1
    def relu(a): return a * Value(np.where(a.data >= 0, 1.0, 0.0))
    def sum(a): return Value(a.data.sum(), (a,), (lambda g: np.full(a.data.shape, g),))
    def __matmul__(a, b):
        rules = (lambda g: np.inner(g, b.data), lambda g: np.einsum("ik,ij->kj", a.data, g))
        return Value(a.data.dot(b.data), (a, b), rules)

    def conform(self, g):
        shape = np.shape(self.data)
        padded = (1,) * (np.ndim(g) - len(shape)) + shape
        return np.sum(g, tuple(i for i, n in enumerate(padded) if n == 1)).reshape(shape)

def train(X, y, *weights):
    W1, b1, W2, b2 = weights = [Value(w) for w in weights]
    for step in range(500):
        error = (Value(X) @ W1 + b1).tanh() @ W2 + b2 - Value(y)
        (error * error).sum().backward()
        print(step)
        for w in weights:
            w.data -= 0.02 * w.grad
    return weights
"""

WRAP = "other = other if isinstance(other, Value) else Value(other)  # "
ENGINE_SLIPS = {
    "difference_quotient": [
        ("(2 * h)", "h", "should be"),
        ("f(x - h)) / (2 * h)", "f(x)) / h", "should be"),
    ],
    "add_and_multiply": [
        ("g * other.data,", "g * self.data,", "* Value(y)).rules[0](g) is"),
        ("g: g, lambda g: g]", "g: 1, lambda g: 1]", "+ Value(y)).rules[0](g) is 1"),
        ("[self, other], rules", "[self.data, other.data], rules", "two Values as inputs"),
    ],
    "sweep_order": [
        ("found[::-1]", "found", "y must come before its input a"),
        ("seen.add(value)", "pass", "must be in it once"),
        ("return found[::-1]", "found.reverse()", "is []"),
        ("return found[::-1]", "return found[::-1] + [0]", "only these Values"),
        (
            "found[::-1]",
            "(q := [self]) and [q.extend(s for s in v.inputs if s not in q) or v for v in q]",
            "must come before",
        ),
    ],
    "backward": [
        ("source.grad +=", "source.grad =", "Write += in place of ="),
        ("self.grad = 1.0", "pass", "self.grad = 1"),
        ("rule(value.grad)", "rule(self.grad)", "upstream"),
        ("in self.order():", "in reversed(self.order()):", "order of the sweep"),
    ],
    "plain_numbers": [
        (WRAP + "product", "", "'float' object has no attribute 'data'"),
        ("return self + other\n", "return other + self\n", "RecursionError"),
        ("return self * other\n", "return self + other\n", "value of 2.5 * a is wrong"),
    ],
    "more_ops": [
        ("(n - 1)", "n", "rule of a ** 3 is wrong"),
        ("self + -other", "other + -self", "a - b are swapped"),
        ("g * n * self", "n * self", "upstream"),
    ],
    "functions": [
        ("1 - out**2", "1 - self.data**2", "rule of a.tanh() is wrong"),
        ("(self.data > 0)", "(g > 0)", "a.relu() is wrong"),
        ("lambda g: g * out]", "lambda g: out]", "a.exp() lacks the upstream"),
    ],
    "matrix_product": [
        ("g @ other.data.T", "g @ other.data", "Error in <lambda>"),
        ("self.data.T @ g", "g.T @ self.data", "b.grad has shape"),
        ("np.sum(self.data)", "np.mean(self.data)", "* 2).data is"),
        ("g * np.ones_like(self.data)", "np.ones_like(self.data)", "also that of sum"),
    ],
    "broadcasting": [
        (", keepdims=True", "", ".grad has shape"),
        ("g.sum(axis=0)", "g.mean(axis=0)", "but it should be"),
        ("source.conform(rule(value.grad))", "rule(value.grad)", "Does backward call conform"),
    ],
    "xor": [
        ("- 0.02 * weight.grad", "+ 0.02 * weight.grad", "should be within 0.1"),
        ("weight.grad = 0.0", "pass", "set .grad to 0"),
        ("return W1.data, b1.data, W2.data, b2.data", "return loss", "return W1, b1, W2, b2"),
    ],
}
SOLUTIONS = {name: (ENGINE, OTHER_ENGINE, slips) for name, slips in ENGINE_SLIPS.items()}

SOLUTIONS["sigmoid"] = (
    """
def sigmoid_backward(g, x):
    out = 1 / (1 + np.exp(-x))
    return g * out * (1 - out)
""",
    """
import math
def sigmoid_backward(g, x):
    return [gi * math.exp(-xi) / (1 + math.exp(-xi)) ** 2 for gi, xi in zip(g, x)]
""",
    [
        ("g * out", "out", "does not depend on g"),
        ("out * (1 - out)", "x * (1 - x)", "dx[0] is 0, but it should be 0.3932"),
        ("(1 - out)", "(out - 1)", "sign is flipped"),
        ("return", "dx =", "dx is None"),
    ],
)
SOLUTIONS["relu"] = (
    "def relu_backward(g, x):\n    return g * (x > 0)",
    "def relu_backward(g, x):\n    g[x < 0] = 0\n    return g",
    [
        ("(x > 0)", "(g > 0)", "The sign of g does not matter"),
        ("(x > 0)", "np.maximum(x, 0)", "should be"),
        ("g * (x > 0)", "g if x > 0 else 0 * g", "ambiguous"),
        ("(x > 0)", "np.maximum(x, 0) / x", "is nan, but it should be 0 to 2"),
    ],
)
SOLUTIONS["dense"] = (
    "def dense_backward(g, x, W, b):\n    return g @ W.T, x.T @ g, g.sum(axis=0)",
    """
def dense_backward(g, x, W, b):
    return [np.einsum("no,io->ni", g, W), sum(map(np.outer, x, g)), np.ones(len(g)) @ g]
""",
    [
        ("g.sum(axis=0)", "None", "db is None"),
        ("g.sum(axis=0)", "g", "db has shape (1, 1), but should have shape (1,)"),
        ("g.sum(axis=0)", "g.mean(axis=0)", "db[0] is"),
        ("x.T @ g", "g.T @ x", "dW has shape"),
        (", g.sum(axis=0)", "", "must return dx, dW, db"),
    ],
)
SOLUTIONS["cross_entropy"] = (
    """
def cross_entropy_backward(g, z, labels):
    p = np.exp(z) / np.exp(z).sum(axis=1, keepdims=True)
    p[np.arange(len(z)), labels] -= 1
    return g * p / len(z)
""",
    """
def cross_entropy_backward(g, z, labels):
    z -= z.max(axis=1)[:, None]
    log_p = z - np.log(np.exp(z).sum(axis=1))[:, None]
    return (np.exp(log_p) - np.eye(3)[labels]) * (g / labels.size)
""",
    [
        (" / len(z)", "", "The mean divides by N"),
        ("np.arange(len(z)), labels", ":, labels", "but it should be"),
        ("axis=1, keepdims=True", "", "but it should be"),
    ],
)
SOLUTIONS["hinge"] = (
    "def hinge_backward(g, s, y):\n    return -g * y * (y * s < 1) / len(s)",
    """
def hinge_backward(g, s, y):
    return np.array([0 if si * yi > 1 else -yi for si, yi in zip(s, y)]) * g / len(y)
""",
    [("< 1", "< 0", "below 1"), ("-g", "g", "sign is flipped"), (" / len(s)", "", "by N")],
)
SOLUTIONS["embedding"] = (
    """
def embedding_backward(g, table, ids):
    dtable = np.zeros_like(table)
    np.add.at(dtable, ids, g)
    return dtable
""",
    "def embedding_backward(g, table, ids):\n    return np.eye(len(table))[ids].T @ g",
    [
        ("np.add.at(dtable, ids, g)", "dtable[ids] += g", "ids = np.array([0, 0])"),
        ("return dtable", "return g", "should have shape (3, 1)"),
        ("np.zeros_like(table)", "table", "but it should be"),
    ],
)
SOLUTIONS["batch_norm"] = (
    """
def batch_norm_backward(g, x, gamma, beta):
    std = np.sqrt(x.var(axis=0) + 1e-5)
    xhat = (x - x.mean(axis=0)) / std
    dx = gamma / std * (g - g.mean(axis=0) - xhat * (g * xhat).mean(axis=0))
    return dx, (g * xhat).sum(axis=0), g.sum(axis=0)
""",
    """
def batch_norm_backward(g, x, gamma, beta):
    n, centred = len(x), x - x.mean(0)
    var = (centred**2).sum(0) / n + 1e-5
    dxhat = g * gamma
    dvar = (dxhat * centred).sum(0) * -0.5 * var**-1.5
    dmean = -dxhat.sum(0) * var**-0.5 - 2 * dvar * centred.mean(0)
    dx = dxhat * var**-0.5 + dvar * 2 * centred / n + dmean / n
    return dx, (g * centred * var**-0.5).sum(0), g.sum(0)
""",
    [
        (" - xhat * (g * xhat).mean(axis=0)", "", "three terms"),
        (" - g.mean(axis=0)", "", "three terms"),
        ("gamma / std", "1 / std", "dx["),
        ("(g * xhat).sum", "(g * x).sum", "dgamma[0]"),
    ],
)
SOLUTIONS["convolution"] = (
    """
def convolution_backward(g, x, k):
    dx, dk = np.zeros_like(x), np.zeros_like(k)
    p, q = k.shape
    for i, j in np.ndindex(g.shape):
        dx[i : i + p, j : j + q] += g[i, j] * k
        dk += g[i, j] * x[i : i + p, j : j + q]
    return dx, dk
""",
    """
def convolution_backward(g, x, k):
    windows = np.lib.stride_tricks.sliding_window_view
    padded = np.pad(g, [(n - 1, n - 1) for n in k.shape])
    dx = np.tensordot(windows(padded, k.shape), k[::-1, ::-1])
    return dx, np.tensordot(windows(x, g.shape), g)
""",
    [
        ("q] +=", "q] =", "Windows overlap"),
        ("g[i, j] * k", "g[i, j] * k[::-1, ::-1]", "dx["),
        ("dk +=", "dk =", "dk[0, 0]"),
    ],
)
SOLUTIONS["recurrent_cell"] = (
    """
def recurrent_backward(g, x, h0, Wx, Wh):
    h = [h0]
    for row in x:
        h.append(np.tanh(row @ Wx + h[-1] @ Wh))
    dx, dWx, dWh = np.zeros_like(x), np.zeros_like(Wx), np.zeros_like(Wh)
    for t in reversed(range(len(x))):
        dz = g * (1 - h[t + 1] ** 2)
        dx[t] = Wx @ dz
        dWx += np.outer(x[t], dz)
        dWh += np.outer(h[t], dz)
        g = Wh @ dz
    return dx, g, dWx, dWh
""",
    """
def recurrent_backward(g, x, h0, Wx, Wh):
    if not len(x):
        return x, g, 0, 0
    z = x[0] @ Wx + h0 @ Wh
    dx, dh, dWx, dWh = recurrent_backward(g, x[1:], np.tanh(z), Wx, Wh)
    dz = dh / np.cosh(z) ** 2
    dx = np.vstack([dz @ Wx.T, dx])
    return dx, dz @ Wh.T, dWx + x[0][:, None] * dz, dWh + h0[:, None] * dz
""",
    [
        ("dWh +=", "dWh =", "dWh["),
        ("g = Wh @ dz", "g = dz @ Wh", "but it should be"),
        ("outer(h[t], dz)", "outer(h[t + 1], dz)", "dWh["),
    ],
)
SOLUTIONS["gauss_jordan"] = (
    """
def eliminate(M, row, col):
    M[row] = M[row] / M[row, col]
    for i in range(len(M)):
        if i != row:
            M[i] = M[i] - M[i, col] * M[row]
    return M
""",
    """
def eliminate(M, row, col):
    scaled = M[row] / M[row, col]
    new = M - np.outer(M[:, col], scaled)
    new[row] = scaled
    return new.tolist()
""",
    [
        ("i != row", "i > row", "rows above the pivot"),
        ("M[row] / M[row, col]", "M[row]", "but it should be"),
        ("M[i, col] *", "M[i, row] *", "row = "),
    ],
)
SOLUTIONS["perceptron"] = (
    """
def update(w, b, x, d, lr):
    y = 1 if w @ x + b >= 0 else -1
    return w + lr * (d - y) * x, b + lr * (d - y)
""",
    """
def update(w, b, x, d, lr):
    if (sum(w * x) < -b) == (d == 1):
        w += 2 * lr * d * x
        b += 2 * lr * d
    return w, b
""",
    [
        ("1 if w @ x + b >= 0 else -1", "np.sign(w @ x + b)", "np.sign gives 0"),
        ("b + lr * (d - y)", "b", "b is 1, but it should be -1"),
        ("(d - y)", "(y - d)", "w[0] is"),
        ("w @ x + b", "w @ x", "but it should be"),
    ],
)
SOLUTIONS["delta_recursion"] = (
    "def delta(g, z, W):\n    return (W @ g) * (1 - np.tanh(z) ** 2)",
    "def delta(g, z, W):\n    return np.diag(np.cosh(z) ** -2) @ (g @ W.T)",
    [
        ("np.tanh(z)", "z", "slope of tanh"),
        ("W @ g", "g @ W", "With"),
        (" * (1 - np.tanh(z) ** 2)", "", "dz[0] is"),
    ],
)
SOLUTIONS["momentum"] = (
    """
def descend(w, gradients, lr, mu):
    v = 0
    for g in gradients:
        v = mu * v + g
        w = w - lr * v
    return w
""",
    """
def descend(w, gradients, lr, mu):
    step = np.zeros_like(w)
    for g in gradients:
        step = mu * step - lr * g
        w += step
    return w
""",
    [
        ("mu * v + g", "mu * v + (1 - mu) * g", "but it should be"),
        ("lr * v", "lr * g", "Keep v"),
        ("mu * v + g", "v + mu * g", "result[0] is"),
    ],
)
SOLUTIONS["margin"] = (
    "def margin(w, b, X, y):\n    return np.min(y * (X @ w + b)) / np.linalg.norm(w)",
    """
def margin(w, b, X, y):
    return min(t * (np.dot(w, x) + b) / sum(w**2) ** 0.5 for x, t in zip(X, y))
""",
    [
        (" / np.linalg.norm(w)", "", "Doubling w"),
        ("y * (X @ w + b)", "abs(X @ w + b)", "label gives the sign"),
        ("np.linalg.norm(w)", "(w @ w)", "but it should be"),
    ],
)
SOLUTIONS["kernel"] = (
    "def gram(X, Z, degree):\n    return (X @ Z.T + 1) ** degree",
    "def gram(X, Z, degree):\n    return [[(sum(x * z) + 1) ** degree for z in Z] for x in X]",
    [("X @ Z.T", "Z @ X.T", "has shape"), (" + 1) ** degree", ") ** degree + 1", "Add 1")],
)
SOLUTIONS["feature_map"] = (
    """
def phi(x):
    r = np.sqrt(2)
    return np.array([1, r * x[0], r * x[1], x[0] ** 2, r * x[0] * x[1], x[1] ** 2])
""",
    """
def phi(x):
    a, b = x
    return [a * a, b * b, 2**0.5 * a * b, 2**0.5 * b, -(2**0.5) * a, 1]
""",
    [
        ("np.sqrt(2)", "2", "sqrt(2) on each side"),
        ("[1, ", "[", "phi(z) is 8, but it should be 9"),
    ],
)
SOLUTIONS["dual_objective"] = (
    """
def dual(alpha, X, y):
    return alpha.sum() - 0.5 * (alpha * y) @ (X @ X.T) @ (alpha * y)
""",
    """
def dual(alpha, X, y):
    w = sum(a * t * x for a, t, x in zip(alpha, y, X))
    return sum(alpha) - np.linalg.norm(w) ** 2 / 2
""",
    [
        ("0.5 *", "", "but it should be"),
        ("(alpha * y)", "alpha", "but it should be"),
        ("(X @ X.T)", "np.triu(X @ X.T)", "each other pair twice"),
    ],
)
SOLUTIONS["bias_from_alpha"] = (
    """
def bias(alpha, X, y, C):
    w = (alpha * y) @ X
    i = np.flatnonzero((alpha > 0) & (alpha < C))[0]
    return y[i] - w @ X[i]
""",
    """
def bias(alpha, X, y, C):
    free = (1e-6 < alpha) & (alpha < C - 1e-6)
    return np.mean((y - X @ X.T @ (alpha * y))[free])
""",
    [
        (" & (alpha < C)", "", "alpha = C"),
        ("(alpha > 0) & ", "", "alpha = 0"),
        ("y[i] - w", "1 - w", "but it should be"),
    ],
)
