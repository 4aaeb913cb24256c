"""`verify_engine` accepts right engines of any style, and names the slip in wrong ones."""

import pytest
from testing.effort import SEED
from testing.engines import CLOSURES, RECURSION, TABLE, TAPE, engine

from tinygrad_edu.testing import GradientError, verify_engine

SWEEP = "for node in self.order():\n            node.rule()"
BREADTH_FIRST = """queue = [self]
        for node in queue:
            node.rule()
            queue += [child for child in node.children if child not in queue]"""
DEPTH_FIRST = """def visit(node):
            node.rule()
            for child in node.children:
                visit(child)
        visit(self)"""
RPOW = "def __rpow__(self, base): return (self * math.log(base)).exp()\n    def __neg__"
BY_DATA = """def __hash__(self): return hash(self.data)
    def __eq__(self, other): return self.data == other.data
    def __neg__"""

RIGHT = {
    "closures": [CLOSURES],
    "relu has slope 1 at 0": [CLOSURES, "self.data > 0", "self.data >= 0"],
    "tanh from exp": [
        CLOSURES,
        "def tanh(self):",
        "def tanh(self): return 1 - 2 / ((2 * self).exp() + 1)\n    def unused(self):",
    ],
    "a guard in log": [CLOSURES, "math.log(self.data)", "math.log(self.data + 1e-9)"],
    "any exponent is taken for a number": [
        CLOSURES,
        *("assert isinstance(n, (int, float))", "pass"),
        *("def __neg__", RPOW),
    ],
    "whole exponents only": [CLOSURES, "(int, float)", "int"],
    "math.log in the exponent's rule": [TABLE, "np.log(a)", "(np.log(a) if a > 0 else 0)"],
    "recursion": [RECURSION],
    "table": [TABLE],
    "float32": [TABLE, "np.float64", "np.float32"],
    "arrays of one element": [TABLE, "np.float64)", "np.float64, ndmin=1)"],
    "tape": [TAPE],
    "only a sum": [RECURSION, "__mul__", "times", "__sub__", "minus", "__truediv__", "over"],
}

WRONG = {
    "= everywhere": ("+= in place of =", CLOSURES, ".grad +=", ".grad ="),
    "= in a sum": ("a + b. Write +=", CLOSURES, "other.grad += out", "other.grad = out"),
    "= in tanh": ("a.tanh(). Write +=", CLOSURES, "+= (1 -", "= (1 -"),
    "= in a power": ("a ** 3. Write +=", CLOSURES, "+= n *", "= n *"),
    "= in a table": ("Write +=", TABLE, "source.grad + part", "part"),
    "= in a recursion": ("Write +=", RECURSION, "self.grad + g", "g"),
    "slopes in a dict": ("both sides", TAPE, "in node.slopes", "in dict(node.slopes).items()"),
    "no upstream in a product": (
        "a * b lacks",
        CLOSURES,
        "other.data * out.grad",
        "other.data",
    ),
    "no upstream in a sum": ("a + b lacks", CLOSURES, "+= out.grad\n", "+= 1\n"),
    "no upstream in exp": ("exp() lacks the up", CLOSURES, "out.data * out.grad", "out.data"),
    "no upstream in relu": ("relu() lacks the up", CLOSURES, "0) * out.grad", "0)"),
    "no upstream at all": ("upstream", RECURSION, "g * slope", "slope"),
    "not reversed": ("order of the sweep", CLOSURES, "found[::-1]", "found"),
    "breadth first": ("order of the sweep", CLOSURES, SWEEP, BREADTH_FIRST),
    "parents first": (
        *("order of the sweep", CLOSURES),
        *("                found.append(node)\n", ""),
        *("seen.add(node)", "seen.add(node); found.insert(0, node)"),
    ),
    "ready too early": (
        "order of the sweep",
        TABLE,
        "== 0:",
        "== 0 or 1:",
        "ready.append(source)",
        "ready += [source] * (not hasattr(source, 'seen')); source.seen = 1",
    ),
    "depth first": ("visited twice", CLOSURES, SWEEP, DEPTH_FIRST),
    "nothing is marked as seen": ("visited twice", CLOSURES, "seen.add(node)", "pass"),
    "listed at each visit": ("twice", CLOSURES, "    found.append", "found.append"),
    "passes on the total": ("visited twice", RECURSION, "g * slope", "self.grad * slope"),
    "each rule twice": ("twice", CLOSURES, "node.rule()", "node.rule(); node.rule()"),
    "any order": (
        "order of the sweep",
        CLOSURES,
        "found[::-1]",
        "sorted(found, key=lambda v: v is not self)",
    ),
    "always wrapped": ("No gradient", CLOSURES, "other if isinstance(other, Value) else ", ""),
    "relu clears": (
        "overwritten",
        CLOSURES,
        "+= (self.data > 0) * out.grad",
        "= (self.data > 0) * (self.grad + out.grad)",
    ),
    "swapped rule": (
        *("swapped in the backward rule of a * b", CLOSURES),
        *("self.grad += other.data", "self.grad += self.data"),
    ),
    "swapped rsub": ("2.5 - a are swapped", CLOSURES, "-self + other", "self - other"),
    "swapped rdiv": ("2.5 / a are swapped", CLOSURES, "self**-1 * other", "self / other"),
    "swapped in a table": ("are swapped", TABLE, "apply(op, b, a)", "apply(op, a, b)"),
    "swapped quotient": ("swapped", TABLE, "(g / b, -g * y / b)", "(-g * y / b, g / b)"),
    "no minus": ("sign is flipped", RECURSION, "(b, -1)", "(b, 1)"),
    "no start": ("self.grad = 1", CLOSURES, "self.grad = 1.0", "pass"),
    "tanh of the input": ("a.tanh() is wrong", CLOSURES, "out.data**2", "self.data**2"),
    "the exponent stays": ("a ** 3 is wrong", CLOSURES, "(n - 1)", "n"),
    "relu lets all through": ("relu() is wrong", CLOSURES, "self.data > 0", "out.data >= 0"),
    "wrong logarithm": ("value of a.log() is wrong", CLOSURES, "math.log(", "math.log10("),
    "no children": ("inputs of a.exp()", CLOSURES, "exp(self.data), (self,)", "exp(self.data)"),
    "equal by data": ("by identity", CLOSURES, "def __neg__", BY_DATA),
    "in place": (
        "changes its operand",
        RECURSION,
        "a.data + b.data",
        "setattr(a, 'data', 7.0) or 7.0",
    ),
}


@pytest.mark.parametrize("name", RIGHT)
def test_a_right_engine_passes(name):
    assert verify_engine(engine(*RIGHT[name]), seed=SEED).passed


def test_micrograd_passes():
    report = verify_engine(pytest.importorskip("micrograd.engine").Value, seed=SEED)
    assert {"a.relu()", "2.5 / a", "a ** 0.5"} <= set(report.operations)


def test_it_says_which_operations_it_found():
    report = verify_engine(engine(RECURSION), seed=0)
    assert report.operations == ["a * b", "a + b", "a - b", "a / b", "a.relu()"]
    assert "a * b, a + b, a - b, a / b, a.relu()" in str(report)


def failure(Value):
    """The error, once its lines have been pasted and have given the same wrong number."""
    with pytest.raises(GradientError) as found:
        verify_engine(Value, seed=SEED)
    printed = []
    exec(found.value.reproduction, {"Value": Value, "print": printed.append})
    assert (printed[0] or 0) != pytest.approx(found.value.measured)
    return found.value


@pytest.mark.parametrize("name", WRONG)
def test_a_slip_is_named(name):
    words, *source = WRONG[name]
    error = failure(engine(*source))
    assert words in error.hint and len(error.reproduction.splitlines()) <= 11


def test_an_engine_of_integers_is_told_so():
    class Value(engine(CLOSURES)):
        def __init__(self, data):
            super().__init__(int(data))

    assert "integer" in failure(Value).hint


def test_a_fault_at_some_values_is_found_and_shrunk():
    clipped = engine(
        CLOSURES, "+= (1 - out.data**2) * out.grad", "+= (1 - out.data**2) * abs(out.grad)"
    )
    assert len(failure(clipped).reproduction.splitlines()) <= 7


def test_a_fault_that_needs_a_long_program_is_found():
    limit = ("if node not in seen:", "if node not in seen and len(seen) < 8:")
    # The order of a set differs from run to run, and so would the node that is forgotten.
    forgets = engine(CLOSURES, *limit, "set(children)", "children")
    assert len(failure(forgets).reproduction.splitlines()) <= 12


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (("math.tanh", "maths.tanh"), "NameError"),
        (("math.tanh(self.data)", "math.tanh(self)"), "TypeError"),
        (("def __neg__", "def negative"), "unary -"),
        (("def backward", "def backwards"), "no attribute 'backward'"),
        (("out.rule = rule", "out.rule = rule()"), "not callable(?s:.*)no \\(\\) after"),
        (("def tanh(self):", "def tanh(self):\n        return None"), "return its result"),
        (("exp(self.data), (self,)", "exp(self.data), (self)"), "needs a comma"),
        (("def __neg__", "__hash__ = None\n    def __neg__"), "eq=False"),
    ],
)
def test_a_crash_is_shown_with_its_program(edit, words):
    with pytest.raises(GradientError, match=words) as found:
        verify_engine(engine(CLOSURES, *edit))
    assert "a = Value(2.0)" in str(found.value)


def test_an_engine_without_operations_does_not_pass():
    with pytest.raises(GradientError, match="no operation"):
        verify_engine(type("Value", (), {"__init__": lambda self, data: None}))
    with pytest.raises(TypeError, match="class itself"):
        verify_engine(engine(CLOSURES)(1.0))
