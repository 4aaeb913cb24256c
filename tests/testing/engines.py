"""Scalar engines in the styles that students write, as text, so that a test can edit a line."""

CLOSURES = """
import math

class Value:
    def __init__(self, data, children=()):
        self.data, self.grad = data, 0.0
        self.children = set(children)
        self.rule = lambda: None

    def __add__(self, other):
        other = other if isinstance(other, Value) else Value(other)
        out = Value(self.data + other.data, (self, other))
        def rule():
            self.grad += out.grad
            other.grad += out.grad
        out.rule = rule
        return out

    def __mul__(self, other):
        other = other if isinstance(other, Value) else Value(other)
        out = Value(self.data * other.data, (self, other))
        def rule():
            self.grad += other.data * out.grad
            other.grad += self.data * out.grad
        out.rule = rule
        return out

    def __pow__(self, n):
        assert isinstance(n, (int, float))
        out = Value(self.data**n, (self,))
        def rule():
            self.grad += n * self.data ** (n - 1) * out.grad
        out.rule = rule
        return out

    def exp(self):
        out = Value(math.exp(self.data), (self,))
        def rule():
            self.grad += out.data * out.grad
        out.rule = rule
        return out

    def log(self):
        out = Value(math.log(self.data), (self,))
        def rule():
            self.grad += out.grad / self.data
        out.rule = rule
        return out

    def tanh(self):
        out = Value(math.tanh(self.data), (self,))
        def rule():
            self.grad += (1 - out.data**2) * out.grad
        out.rule = rule
        return out

    def relu(self):
        out = Value(max(self.data, 0), (self,))
        def rule():
            self.grad += (self.data > 0) * out.grad
        out.rule = rule
        return out

    def __neg__(self): return self * -1
    def __sub__(self, other): return self + -other
    def __truediv__(self, other): return self * other**-1
    def __radd__(self, other): return self + other
    def __rmul__(self, other): return self * other
    def __rsub__(self, other): return -self + other
    def __rtruediv__(self, other): return self**-1 * other

    def order(self):
        seen, found = set(), []
        def visit(node):
            if node not in seen:
                seen.add(node)
                for child in node.children:
                    visit(child)
                found.append(node)
        visit(self)
        return found[::-1]

    def backward(self):
        self.grad = 1.0
        for node in self.order():
            node.rule()
"""

# No sweep: each path is followed by itself. No plain numbers, and no gradient at first.
RECURSION = """
import math

class Value:
    def __init__(self, data, slopes=()):
        self.data, self.grad, self.slopes = data, None, slopes

    def __add__(a, b): return Value(a.data + b.data, [(a, 1), (b, 1)])
    def __sub__(a, b): return Value(a.data - b.data, [(a, 1), (b, -1)])
    def __mul__(a, b): return Value(a.data * b.data, [(a, b.data), (b, a.data)])
    def __truediv__(a, b):
        return Value(a.data / b.data, [(a, 1 / b.data), (b, -a.data / b.data**2)])
    def relu(a): return Value(a.data, [(a, 1)]) if a.data >= 0 else Value(0.0)

    def backward(self, g=1.0):
        self.grad = g if self.grad is None else self.grad + g
        for source, slope in self.slopes:
            source.backward(g * slope)
"""

# A table of ops on NumPy's numbers, and a sweep that counts each node's users.
TABLE = """
from collections import Counter
import numpy as np

OPS = {
    "add": (np.add, lambda g, y, a, b: (g, g)),
    "sub": (np.subtract, lambda g, y, a, b: (g, -g)),
    "mul": (np.multiply, lambda g, y, a, b: (g * b, g * a)),
    "truediv": (np.divide, lambda g, y, a, b: (g / b, -g * y / b)),
    "pow": (np.power, lambda g, y, a, b: (g * b * a ** (b - 1), g * y * np.log(a))),
    "exp": (np.exp, lambda g, y, a: (g * y,)),
    "log": (np.log, lambda g, y, a: (g / a,)),
    "tanh": (np.tanh, lambda g, y, a: (g / np.cosh(a) ** 2,)),
}

class Value:
    def __init__(self, data, op=None, inputs=()):
        self.data, self.op, self.inputs = np.array(data, np.float64), op, inputs
        self.grad = np.zeros_like(self.data)

    def backward(self):
        users, stack = Counter(), [self]
        while stack:
            for source in stack.pop().inputs:
                users[source] += 1
                if users[source] == 1:
                    stack.append(source)
        self.grad, ready = np.ones_like(self.data), [self]
        while ready:
            node = ready.pop()
            if node.op:
                parts = OPS[node.op][1](node.grad, node.data, *[x.data for x in node.inputs])
                for source, part in zip(node.inputs, parts):
                    source.grad = source.grad + part
                    users[source] -= 1
                    if users[source] == 0:
                        ready.append(source)

def apply(op, *inputs):
    inputs = [x if isinstance(x, Value) else Value(x) for x in inputs]
    return Value(OPS[op][0](*[x.data for x in inputs]), op, inputs)

for op in ("add", "sub", "mul", "truediv", "pow"):
    setattr(Value, f"__{op}__", lambda a, b, op=op: apply(op, a, b))
    setattr(Value, f"__r{op}__", lambda a, b, op=op: apply(op, b, a))
for op in ("exp", "log", "tanh"):
    setattr(Value, op, lambda a, op=op: apply(op, a))
"""

# One tape for all values, and a method that is still to be written.
TAPE = """
import math

TAPE = []

class Value:
    def __init__(self, data, slopes=()):
        self.data, self.grad, self.slopes = float(data), 0, slopes
        TAPE.append(self)

    def __add__(a, b):
        if not isinstance(b, Value):
            return NotImplemented
        return Value(a.data + b.data, [(a, 1), (b, 1)])
    def __mul__(a, b): return Value(a.data * b.data, [(a, b.data), (b, a.data)])
    def __pow__(a, n): return Value(a.data**n, [(a, n * a.data ** (n - 1))])
    def tanh(a):
        t = (math.exp(2 * a.data) - 1) / (math.exp(2 * a.data) + 1)
        return Value(t, [(a, 1 - t * t)])
    def log(a): raise NotImplementedError

    def backward(self):
        self.grad = 1
        while TAPE:
            node = TAPE.pop()
            for source, slope in node.slopes:
                source.grad += slope * node.grad
"""


def engine(source, *edits):
    """The class that `source` defines, after replacing each old text by the new one."""
    for old, new in zip(edits[::2], edits[1::2], strict=True):
        assert old in source
        source = source.replace(old, new)
    scope = {}
    exec(source, scope)
    return scope["Value"]
