"""Track 1: build an engine, one part at a time, in the shape of `tinygrad_edu.core`."""

from typing import Any

from . import engine_checks as checks
from .exercise import Exercise, add

VALUE = '''

class Value:
    """A number, or later an array, that remembers how it was computed."""

    def __init__(self, data, inputs=(), rules=()):
        self.data = data
        self.inputs = inputs  # the Values that it was computed from
        self.rules = rules  # one for each input: from our gradient g to that input's share
        self.grad = 0.0

    def __neg__(self):  # an example: -x
        return Value(-self.data, [self], [lambda g: -g])
'''


def part(name: str, title: str, **record: Any) -> None:
    add(Exercise(name, "engine", title, file="engine/engine.py", **record))


part(
    "slope",
    "A difference quotient",
    text="""Estimate the derivative of f at x from two values of f: one at x + h and one at
    x - h. This is the central difference quotient. Use it later to test your engine.""",
    write="slope(f, x, h)",
    test=checks.slope,
    hint="Divide the change in f by the distance between the two points.",
)
part(
    "add_multiply",
    "A Value with + and *",
    given=VALUE,
    text="""Return a new Value, as __neg__ does. `other` is a Value too. Each rule gets the
    gradient g of the result, and returns g times the derivative for its input.""",
    write="Value.__add__(self, other); Value.__mul__(self, other)",
    test=checks.add_multiply,
    hint="Give two inputs and two rules, in the same order. In a * b, the slope for a is b.",
)
part(
    "order",
    "The order of the sweep",
    text="""Return a list of this Value and all that it was computed from. List each one
    once, and before all of its inputs. So the list starts with self.""",
    write="Value.order(self)",
    test=checks.order,
    hint="Visit a Value's inputs first, then append it. Skip what you have seen. Then reverse.",
)
part(
    "backward",
    "Gradients that add up",
    text="""Give self the gradient 1. Then go through self.order(). For each Value, call its
    rules with its gradient, and pass each share to the .grad of that input.
    A Value may be used more than once.""",
    write="Value.backward(self)",
    test=checks.scalars("a * b", "a + b"),
)
part(
    "plain_numbers",
    "Plain numbers on either side",
    text="""Change __add__ and __mul__, so that x + 4 and x * 4 work: if `other` is not a
    Value, make it one. For 2 + x and 2 * x, Python calls the two methods below.""",
    write="Value.__radd__(self, other); Value.__rmul__(self, other)",
    test=checks.scalars("a * b", "a + b", "2.5 * a", "2.5 + a", "a * 4", "a + 4"),
    hint="isinstance(other, Value) tells a Value from a plain number.",
)
part(
    "more_ops",
    "Powers, differences and quotients",
    text="""Write x ** n for a plain number n. Then write x - y and x / y for two Values.
    These two need no rules of their own: build them from what you have.""",
    write="Value.__pow__(self, n); Value.__sub__(self, other); Value.__truediv__(self, other)",
    test=checks.scalars("a * b", "a + b", "a ** 3", "a ** -2", "a ** 0.5", "a - b", "a / b"),
)
part(
    "functions",
    "exp, tanh and relu",
    text="""The derivative of tanh(x) is 1 - tanh(x)**2, and relu(x) is max(x, 0).
    Use NumPy's functions, so that these will work on arrays too.""",
    write="Value.exp(self); Value.tanh(self); Value.relu(self)",
    test=checks.scalars("a * b", "a + b", "a.exp()", "a.tanh()", "a.relu()"),
)
part(
    "matrix_product",
    "The matrix product",
    text="""From here on, .data may be an array. sum adds up all elements; its rule returns
    an array of the input's shape. x @ y is for two matrices.""",
    write="Value.sum(self); Value.__matmul__(self, other)",
    test=checks.on_arrays("(a @ b * c).sum()", "(m,k),(k,n),(m,n)"),
    hint="Each share has the shape of its input. Only one product with g has that shape.",
)
part(
    "broadcasting",
    "Arrays and broadcasting",
    text="""In x + b, NumPy may copy b along new leading axes, and along its axes of size 1.
    Each copy sends a gradient back. Sum g over those axes, and return it in the shape
    of self.data. Then change backward: pass each share through its input's conform.""",
    write="Value.conform(self, g)",
    test=checks.broadcasting,
    hint="Sum over the extra axes, then over the axes of size 1 with keepdims=True. "
    "Does backward call conform?",
)
part(
    "xor",
    "A network that learns XOR",
    text="""Train the network (X @ W1 + b1).tanh() @ W2 + b2 with your engine. The arguments
    are arrays: X and y are the four rows of XOR, and the rest are starting weights.
    Take 500 steps of gradient descent on the sum of squared errors, with a learning
    rate of 0.02. Each step needs gradients that start at 0.
    Return the trained W1, b1, W2, b2.

    You have now written all of an engine. Compare it with tinygrad_edu/core/: read
    node.py, ops.py and sweep.py.""",
    write="train(X, y, W1, b1, W2, b2)",
    test=checks.xor,
    hint="Compute the loss inside the loop. Subtract the gradient, then set .grad to 0.",
)
