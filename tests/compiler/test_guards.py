"""Whatever changes between calls, a compiled function gives what the plain one gives.

Each case either compiles, or runs as plain Python with one warning that names the cause.
"""

import abc
import collections
import contextvars
import copy
import dataclasses
import enum
import functools
import inspect
import math
import os
import pickle
import random
import sys
import threading
import time
import types
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from helpers import A, T, close
from jit_helpers import agrees, both_backends, compare, must_compile

import tinygrad_edu as te
from tinygrad_edu import nn, optim
from tinygrad_edu.compiler import NotCompiledWarning
from tinygrad_edu.core.op import Op

pytestmark = must_compile

X = A([1, 2, 3])
SCALE = 2.0
CALLS = 0
Pair = collections.namedtuple("Pair", "first second")

# Each place to keep a value gives a function that reads it, and one that replaces it.


def in_global(v):
    def put(v):
        global SCALE
        SCALE = v

    put(v)
    return lambda: SCALE, put


def in_closure(v):
    def put(new):
        nonlocal v
        v = new

    return lambda: v, put


def in_attribute(v, kind=types.SimpleNamespace):
    box = kind()
    box.k = v
    return lambda: box.k, lambda v: setattr(box, "k", v)


def in_slot(v):
    return in_attribute(v, type("Box", (), {"__slots__": ("k",)}))


def in_module(v):
    return in_attribute(v, lambda: types.ModuleType("settings"))


def in_class(v):
    return in_attribute(v, lambda: type("Box", (), {}))


def in_function_attribute(v):
    return in_attribute(v, lambda: lambda: None)


def in_layer(v):
    return in_attribute(v, nn.Module)


def in_base_class(v):
    base = type("Base", (), {"k": v})
    box = type("Box", (base,), {})()
    return lambda: box.k, lambda v: setattr(base, "k", v)


def shadowing_the_class(v):
    box = type("Box", (), {"k": v})()
    return lambda: box.k, lambda v: setattr(box, "k", v)


def by_computed_name(v):
    box, name = types.SimpleNamespace(hidden=v), "hid"
    return lambda: getattr(box, name + "den"), lambda v: setattr(box, "hidden", v)


def behind_a_property(v):
    class Box:
        @property
        def k(self):
            return self.inner()

        def inner(self):
            return self._k

    box = Box()
    box._k = v
    return lambda: box.k, lambda v: setattr(box, "_k", v)


def in_container(box, key):
    return lambda: box[key], functools.partial(box.__setitem__, key)


def in_long_list(v):
    return in_container([0.0] * 100 + [v], 100)


def in_deque(v):
    return in_container(collections.deque([v]), 0)


def in_default_dict(v):
    return in_container(collections.defaultdict(float, k=v), "k")


def in_nested_tuple(v):
    box = [(1, (v,))]
    return lambda: box[0][1][0], lambda v: box.__setitem__(0, (1, (v,)))


def in_default(v):
    read = lambda k=v: k
    return read, lambda v: setattr(read, "__defaults__", (v,))


def in_partial(v):
    read = functools.partial(lambda k: k, k=v)
    return read, functools.partial(read.keywords.__setitem__, "k")


def behind_a_bound_builtin(v):
    box = {"k": v}
    get = box.get
    return lambda: get("k"), functools.partial(box.__setitem__, "k")


def behind_a_weak_reference(v):
    box = type("Box", (), {})()
    box.k, reference = v, weakref.ref(box)
    return lambda: reference().k, lambda v: setattr(box, "k", v)


def in_context_variable(v):
    variable = contextvars.ContextVar("k")
    variable.set(v)
    return lambda: variable.get(), variable.set


def in_imported_module(v):
    module = sys.modules["jit_settings"] = types.ModuleType("jit_settings")
    module.k = v

    def read():
        from jit_settings import k

        return k

    return read, lambda v: setattr(module, "k", v)


def in_replaced_function(v):
    box = types.SimpleNamespace(read=lambda: v)
    return lambda: box.read(), lambda v: setattr(box, "read", lambda: v)


def in_an_op(v):
    read, put = in_closure(v)
    op = te.Op("scaled", lambda x: x * read(), lambda g, out, x: g * read())
    return lambda: op(A(1)), put


def behind_a_class_from_exec(v):
    namespace = {"k": v, "__name__": "notebook"}
    exec("class Box:\n    def read(self): return k", namespace)
    box = namespace["Box"]()
    return lambda: box.read(), functools.partial(namespace.__setitem__, "k")


def behind_getattr(v):
    class Settings:
        def __getattr__(self, name):
            return self.entries[name]

        def __call__(self):
            return self.k

    settings = Settings()
    settings.entries = {"k": v}
    return lambda: settings(), functools.partial(settings.entries.__setitem__, "k")


def under_no_grad(v):
    read, put = in_closure(v)
    return te.no_grad(read), put


def in_another_jit(v):
    read, put = in_closure(v)
    return te.jit(lambda: read()), put


def by_globals_call(v):
    return lambda: globals()["SCALE"], in_global(v)[1]


def in_a_core_op(v):
    read, put = in_closure(v)
    op = Op("scaled", lambda x: x * np.asarray(read()), None)
    return lambda: op(A(1)), put


def in_dict(v):
    return in_container({"k": v}, "k")


def behind_super(v):
    read, put = in_closure(v)

    class Base(nn.Module, abc.ABC):
        def forward(self):
            return read()

    class Child(Base):
        def forward(self):
            return super().forward()

    return Child(), put


# Place -> part of the warning, or None if it compiles.
PLACES = {
    **dict.fromkeys([in_global, in_closure, in_attribute, in_module, in_class, in_layer]),
    **dict.fromkeys([in_function_attribute, in_base_class, shadowing_the_class, in_dict]),
    **dict.fromkeys([by_computed_name, behind_a_property, in_long_list, in_nested_tuple]),
    **dict.fromkeys([in_default, in_partial, in_an_op, behind_a_class_from_exec]),
    **dict.fromkeys([behind_getattr, behind_super, under_no_grad, in_another_jit]),
    **dict.fromkeys([in_replaced_function, in_a_core_op]),
    in_slot: "box, a Box",
    in_deque: "box, a deque",
    in_default_dict: "box, a defaultdict",
    behind_a_bound_builtin: "uses get",
    behind_a_weak_reference: "uses reference",
    in_context_variable: "variable, a ContextVar",
    in_imported_module: "an import of jit_settings",
    by_globals_call: "uses globals",
}


@pytest.mark.parametrize("place", PLACES)
def test_a_replaced_value(place):
    def script(jit):
        read, put = place(2.0)
        f = jit(lambda x: x * read())
        for value in (2.0, 5.0, 7.0, 7, np.float32(3), A([1, 0, 1]), X, A([[1], [2]])):
            put(value)
            yield f(np.float32(X)), f(np.float32(X))

    compare(script, gives_up=PLACES[place])


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("kind", [A, te.Tensor])
def test_a_value_edited_in_place(place, kind):
    def script(jit):
        value = kind([1.0, 2.0, 3.0])
        read, _ = place(value)
        f = jit(lambda x: np.sum(x * read()))
        for i in range(3):
            yield f(X)
            value[i] = 10 * i

    if (place, kind) != (in_an_op, te.Tensor):  # a forward function works on arrays
        compare(script, gives_up=PLACES[place])


class Mode(enum.Enum):
    ON = 1


@dataclasses.dataclass
class Result:
    value: object


def store(s, key, value):
    s[key] = value


def count(x, s):
    global CALLS
    CALLS += 1
    s.total += x.sum()
    return x * CALLS


def write_in_place(x, s):
    s.array *= 0.5
    np.add(s.array, x, out=s.array)
    s.table[0][1] += 1
    s.table[1][s.labels] += 1
    x -= x.mean()
    rows = np.zeros((2, 3))
    rows[np.arange(2), s.labels] = 1
    return rows, np.eye(3)[s.labels], np.asarray(x) * np.array([x[0], 1, 2])


def write_after_a_view(x, s):
    y = x * 1
    first = y[:1]
    y += 1
    return first * 1


def catch_an_error(x, s):
    try:
        return np.linalg.inv(np.diag(x - 1))
    except BaseException:
        return x


def raise_on_overflow(x, s):
    with np.errstate(over="raise"):
        return x * 2


def carry_a_state(x, s):
    s.tensor = np.tanh(s.tensor + x)
    s.pair = s.pair[1], x * 2
    return s.tensor, {"sum": sum(s.pair)}


def probe(attempt):
    def raises(x, s):
        try:
            attempt(x)
        except (IndexError, ZeroDivisionError):
            return True
        return False

    return raises


def repeat_a_list(x, s):
    items = same = [1]
    items *= x.argmax().item()
    return same


def name_the_kinds(x, s):
    things = (x, s.total, x.sum(), x.sum().item(), s.tensor, s)
    return [(type(t).__name__, hasattr(t, "__len__"), isinstance(t, float)) for t in things]


# A function of an array and some state -> part of the warning, or None if it compiles.
CASES = {
    "branch": (lambda x, s: 2 * x if x[0] % 2 else -x, None),
    "mask": (lambda x, s: (x[x > 2].sum(), len(np.unique(x)), np.nonzero(x > 2)[0]), None),
    "is True": (lambda x, s: (x.sum().item() > 9) is True, None),
    "count from data": (lambda x, s: sum(x**k for k in range(1 + x.argmax())), None),
    "math": (lambda x, s: math.exp(x[0]) + math.pi, None),
    "several results": (lambda x, s: np.linalg.eigh(np.diag(x))[:], None),
    "asarray": (lambda x, s: (np.asarray(x, float) is x, np.asarray(x, int) is x), None),
    "missing in a module": (lambda x, s: getattr(math, "scale", 2) * x, "looks for .scale"),
    "kinds": (name_the_kinds, None),
    "counter": (count, None),
    "new key": (lambda x, s: store(s.items, "last", x * 2), None),
    "list item": (lambda x, s: store(s.log, 0, x.sum().item()), None),
    "state": (carry_a_state, None),
    "writes": (write_in_place, None),
    "out=": (lambda x, s: np.clip(x, 2, 4, out=np.zeros(3)), None),
    "out= outside": (lambda x, s: np.clip(x, 2, 4, out=s.array), None),
    "write to an argument": (lambda x, s: store(x, 0, 5), None),
    "write to a row": (lambda x, s: store(s.table[0], 1, x[0]), None),
    "tensor write": (lambda x, s: store(s.tensor, 0, x[1]), None),
    "dataclass": (lambda x, s: Result(x * 2), "a new Result"),
    "named tuple": (lambda x, s: Pair(x, 1), "uses Pair"),
    "add.at": (lambda x, s: np.add.at(s.array, s.labels, 1), "np.add.at"),
    "memory order": (lambda x, s: np.outer(x, X).T.copy().ravel("K"), "in memory"),
    "unused division": (probe(lambda x: 1 / (x[0].item() - 3)), None),
    "unused index": (probe(lambda x: x[x.astype(int) - 1]), None),
    "repeated list": (repeat_a_list, None),
    "missing attribute": (lambda x, s: getattr(x, "value", x) * 2, None),
    "write to a reshape": (lambda x, s: store((x * 1).reshape(3, 1), 0, 1), "not a slice"),
    "float32": (lambda x, s: te.Tensor(x, dtype="f4") * x[0].item(), None),
    "view of an argument": (lambda x, s: x[1:], "view of"),
    "generator": (lambda x, s: (s.rng.random(5), x[s.rng.permutation(3)])[1], None),
    "draw and branch": (lambda x, s: x if s.rng.random() < 0.7 else -s.rng.normal(x), None),
    "fixed seed": (lambda x, s: x + np.random.default_rng(1).normal(size=3), "default_rng"),
    "unused print": (lambda x, s: print(x) if s.verbose else x * 2, None),
    "graph": (lambda x, s: s.w * x, "with its graph"),
    "view of a tensor": (lambda x, s: s.tensor[:2], "view of"),
    "two views": (lambda x, s: (y := x * 2, y[1:]), "view of"),
    "stale view": (write_after_a_view, "another view"),
    "append": (lambda x, s: s.log.append(x.sum()), "items of s.log"),
    "pop": (lambda x, s: s.items.pop("first", 0), "items of s.items"),
    "sort": (lambda x, s: np.copyto(s.array, x), "read-only"),
    "shuffle": (lambda x, s: s.rng.shuffle(x), "read-only"),
    "float": (lambda x, s: float(x.sum()), "write .item() for float()"),
    "format": (lambda x, s: f"{x.sum():.1f}", "formats a value"),
    "print": (lambda x, s: print("step"), "uses print"),
    "warn": (lambda x, s: warnings.warn("old", FutureWarning, stacklevel=1), "warns: 'old'"),
    "clock": (lambda x, s: x * (time.time() > 0), "uses time"),
    "environment": (lambda x, s: x * len(os.environ.get("JIT", "")), "environ"),
    "random": (lambda x, s: x + random.random(), "random"),
    "np.random": (lambda x, s: x + np.random.rand(), "random.rand"),  # noqa: NPY002
    "unseeded": (lambda x, s: x * (np.random.default_rng().random() < 2), "default_rng"),
    "new layer": (lambda x, s: nn.Dropout(0.5)(x).shape, "default_rng"),
    "copied generator": (lambda x, s: copy.deepcopy(s.rng).normal(), "uses copy.deepcopy"),
    "iterator": (lambda x, s: x + next(s.numbers), "s.numbers"),
    "id": (lambda x, s: id(s.array) == s.address, "uses id"),
    "enum": (lambda x, s: x * (s.mode is Mode.ON), "Mode"),
    "table": (lambda x, s: x * s.frame["a"].to_numpy(), "s.frame, a DataFrame"),
    "cache": (lambda x, s: x + s.cached(), "s.cached"),
    "python ufunc": (lambda x, s: x * s.ufunc(2.0), "s.ufunc"),
    "closure": (lambda x, s: (lambda: x, 1)[s.verbose].__name__, None),
    "caught error": (catch_an_error, "Singular"),
    "errstate": (raise_on_overflow, "set to raise"),
}


@pytest.mark.filterwarnings("ignore:old")
@pytest.mark.parametrize("case", CASES)
def test_case(case):
    function, cause = CASES[case]

    def script(jit):
        global CALLS
        CALLS = 0
        random.seed(0), np.random.seed(0)  # noqa: NPY002
        seen = {"total": 0.0, "array": np.zeros(3), "table": np.zeros((2, 3), int)}
        seen |= {"items": {"first": 1}, "log": [0.0], "pair": (X * 0, X * 1)}
        seen |= {"tensor": te.Tensor(np.zeros(3)), "w": T([1, 2, 3])}
        s = types.SimpleNamespace(**seen, labels=np.array([2, 0]), verbose=False, mode=Mode.ON)
        s.rng, s.numbers, s.address = np.random.default_rng(0), iter(range(99)), id(s.array)
        s.frame, s.cached = pd.DataFrame({"a": X}), functools.cache(lambda: X * 2)
        s.ufunc = np.frompyfunc(abs, 1, 1)
        f = jit(function)
        for i in range(10):
            x = np.roll(X, i) + i // 2
            yield f(x, s), x, copy.deepcopy([getattr(s, name) for name in seen]), s.rng.random()

    compare(script, gives_up=cause)


@both_backends
def test_a_later_call_leaves_earlier_results_alone(backend):
    f = te.jit(lambda x: x * x, backend)
    assert [t.item() for t in [f(te.Tensor(v)) for v in (1.0, 2.0, 3.0, 4.0)]] == [1, 4, 9, 16]


@both_backends
def test_a_changed_mode(backend):
    s = {"train": True}
    f = te.jit(lambda x: x / 2 if s["train"] else x, backend)
    for s["train"] in (True, False, True, False):
        assert f(te.Tensor(1.0)).item() == (0.5 if s["train"] else 1)


def test_a_number_that_changes_becomes_an_input():
    s = {"lr": 1.0}
    f = te.jit(lambda x: x - s["lr"] * x)
    for i in range(1, 100):
        s["lr"] = 1 / i
        close(f(X), X - X / i)
    assert "def f(x, lr)" in f.source


def test_a_refusal_holds_only_for_that_kind_of_call():
    f = te.jit(nn.Linear(3, 1, seed=0))
    with pytest.warns(NotCompiledWarning, match="no_grad"):
        f(X).sum().backward()
    with te.no_grad():
        f(X)
    assert f.source


@agrees
def test_a_method_of_a_class_of_your_own(jit):
    class Trainer:
        def __init__(self):
            self.k, self.lock, self.history = 2.0, threading.Lock(), []

        @jit
        def predict(self, x):
            return self.k * x

    first, second = Trainer(), Trainer()
    for first.k in range(70):
        first.history.append(first.predict(X))
    yield first.history, second.predict(X)


@agrees
def test_code_and_classes_that_are_replaced(jit):
    class Box:
        k = 1.0

    class Reloaded:
        k = property(lambda self: 7.0)

    box, helper, s = Box(), lambda x: x + 1, {"zero": 0.0}
    box.unused = 0
    f = jit(lambda x: np.copysign(helper(x) * box.k, s["zero"]))
    for change in [
        lambda: None,
        lambda: (delattr(box, "unused"), setattr(box, "k", 3.0)),
        lambda: setattr(box, "__class__", Reloaded),
        lambda: setattr(helper, "__code__", (lambda x: x + 2).__code__),
        lambda: s.update(zero=-0.0),
    ]:
        change()
        yield f(X)


def test_a_global_that_hides_a_builtin():
    scope = {}
    exec("f = lambda x: abs(x)", scope)
    f = te.jit(scope["f"])
    close(f(-X), X)
    scope["abs"] = np.negative
    close(f(X), -X)


@agrees
def test_a_parameter_that_no_code_names(jit):
    model = nn.Module()
    model.first, model.extra, model.more = nn.Parameter([1.0]), None, []
    f = jit(lambda: np.concatenate(model.parameters()).detach())
    yield f()
    model.extra = nn.Parameter([2.0])
    yield f()
    model.more.append(nn.Parameter([3.0]))
    yield f()


@agrees
def test_the_order_of_keywords(jit):
    f = jit(lambda **parts: np.concatenate(list(parts.values())))
    yield f(a=X, b=2 * X), f(b=2 * X, a=X)


@agrees
def test_new_shapes_dtypes_and_kinds(jit):
    f = jit(lambda x: (x * 2).sum(0) if isinstance(x, np.ndarray) else x * 3)
    for x in (X, X[:2], np.float32(X), np.arange(3), X[::-1], te.Tensor(X), 2.0, 2, True):
        yield f(x), f(x)


@agrees
def test_keywords_and_nested_arguments(jit):
    @dataclasses.dataclass
    class Batch:
        x: np.ndarray
        weight: float

    f = jit(lambda batch, parts, *, axis=0: (batch.x * batch.weight).sum(axis) + parts["a"][1])
    for i in range(30):
        batch = Batch(np.ones((2, 3)) * i, i / 2)
        yield f(batch, {"a": (None, 1.0 * i)}, axis=i % 2)
    yield f(batch, parts={"a": [None, X]})


@agrees
def test_an_integer_that_is_a_position_or_a_count(jit):
    data = np.arange(100.0)
    window = jit(lambda i: data[i : i + 4].sum() + data[i])
    repeat = jit(lambda x, n: sum(x**k for k in range(n)))
    for i in range(98):
        yield window(i), repeat(X, 1 + i % 3)


@agrees
def test_one_tensor_in_two_places(jit):
    w = T([1, 2])

    @jit
    def f(a, b):
        (a * b * w).sum().backward()

    u, v = T([3, 4]), T([5, 6])
    for a, b in [(u, v), (u, v), (u, u), (w, v), (u, w), (u, v), (w, w)]:
        for t in (u, v, w):
            t.zero_grad()
        f(a, b)
        yield u.grad, v.grad, w.grad


@agrees
def test_weights_that_become_tied(jit):
    model = nn.MLP([2, 2, 2], seed=0)
    penalty = jit(lambda: sum((p**2).sum() for p in model.parameters()).item())
    for layer in model:
        layer.weight.name = "W"
    yield penalty()
    model[1].weight = model[0].weight
    yield penalty()


@agrees
def test_one_record_or_one_number_array_in_two_places(jit):
    @jit
    def records(a, b):
        a.k = a.k + 1
        return b.k * X

    @jit
    def arrays(a, b):
        a += 1
        return b * X * (a is b)

    u, v = types.SimpleNamespace(k=1.0), types.SimpleNamespace(k=2.0)
    yield records(u, v), records(u, u)
    u, v = A(1), A(2)
    yield arrays(u, v), arrays(u, u)


@agrees(gives_up="overlaps")
def test_a_write_to_arrays_that_overlap(jit):
    @jit
    def f(a, b):
        a += 1
        return b * 1

    whole = np.zeros(4)
    for a, b in [(whole[:2], whole[2:]), (whole[:2], whole[2:]), (whole[:2], whole[1:3])]:
        yield f(a, b), whole.copy()


@both_backends
@pytest.mark.parametrize("size", [3, 5000])
def test_results_share_memory_with_nothing(backend, size):
    def script(jit):
        w = T(np.ones(size))

        @jit
        def f(x):
            return (
                x * 1,
                x + w.numpy(),
                x + w.numpy(),
                te.Tensor(x),
                np.ones(size),
                w.numpy() * 1,
            )

        for _ in range(3):
            x = np.arange(size) * 1.0
            results = f(x)
            for i, array in enumerate([x, *results]):
                if isinstance(array, np.ndarray):
                    array += i
            yield x, results, w.numpy()

    compare(script, backend)


@agrees
def test_what_a_class_says_of_itself(jit):
    class Box:
        """Its text."""

        __scale__ = 3

    box = Box()
    yield jit(lambda: (box.__doc__, Box.__qualname__, getattr(box, "__scale__", 1)))()


@agrees
def test_an_op_that_writes_to_its_input(jit):
    def forward(x):
        x[x < 0] = 0
        return x

    op = te.Op("clipped", forward, lambda g, out, x: g * (x > 0))
    f = jit(te.value_and_grad(lambda x: (op(x) * op(x + 1) + x).sum()))
    yield [f(X - i) for i in range(4)]


@agrees
def test_an_op_that_reuses_a_buffer(jit):
    buffer = np.zeros(3)

    def forward(x):
        x[x < 0] = 0
        buffer[:] = x
        return buffer

    op = te.Op("clipped", forward, lambda g, out, x: g * (x > 0))
    f = jit(te.value_and_grad(lambda x: (op(x) * op(x + 1) + x).sum()))
    for i in range(4):
        yield f(X - i), buffer.copy()


@agrees
def test_an_input_that_is_laid_out_differently_is_not_overwritten(jit):
    f = jit(lambda x: np.exp(np.asarray(x, order="C") * 2) + x.ravel().reshape(x.shape) * 3)
    g = jit(lambda x: np.ascontiguousarray(x) * 2)
    for order in "FCF":
        x = np.ones((100, 100), order=order)
        yield f(x), g(x), x


@both_backends
def test_errors_are_those_of_the_plain_function(backend):
    f = te.jit(lambda z, y: nn.cross_entropy(z, y) + z[0][y].sum(), backend)
    z = np.zeros((1, 3))
    for label in (3, 0, 0, -1, 3, 3, 3, 3):
        if label == 0:
            close(f(z, np.array([0])).item(), math.log(3))
            continue
        with pytest.raises(ValueError, match=f"got the label {label}"):
            f(z, np.array([label]))


def test_the_values_of_a_tensor_stay_read_only():
    with pytest.raises(ValueError, match="read-only"):
        te.jit(lambda t: store(np.asarray(t), 0, 5))(te.Tensor(X))


def test_a_method_that_was_added_to_tensor(monkeypatch):
    s = {}
    monkeypatch.setattr(te.Tensor, "scaled", lambda t: t * s["k"], raising=False)

    def script(jit):
        f = jit(lambda t: t.scaled())
        for s["k"] in (1.0, 2.0):
            yield f(te.Tensor(X))

    compare(script, gives_up="Tensor.scaled")


def test_threads_share_a_function():
    model = nn.MLP([3, 4, 1], seed=0)
    f = te.jit(te.no_grad(model))
    inputs = [np.full((1 + i % 5, 3), i / 7) for i in range(200)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(f, inputs))
    for x, result in zip(inputs, results, strict=True):
        close(result.numpy(), model(x).numpy())


@te.jit
def doubled(x):
    return 2 * x


@agrees
def test_a_compiled_function_that_is_reached_twice(jit):
    inner = again = jit(lambda x: x + 1)
    f = jit(lambda x: inner(x) * again(x))
    yield f(X), f(2 * X)


@agrees
def test_a_function_that_reaches_itself(jit):
    def power(x, n):
        power.calls += 1
        return x * power(x, n - 1) if n else 1

    power.calls = 0
    f = jit(power)
    yield [(f(X + i, 3), power.calls) for i in range(4)]


@agrees
def test_a_write_to_a_module(jit):
    settings = types.ModuleType("settings")
    settings.total = 0.0

    @jit
    def add(x):
        settings.total += x.sum()

    yield [(add(X * i), settings.total) for i in range(4)]


@agrees
def test_whole_numbers_and_tuples_as_keys(jit):
    weights = {0: T([1, 2, 3]), 1: T([4, 5, 6]), (0, 1): 2.0, (1, 2): 3.0}
    f = jit(te.no_grad(lambda x: x * weights[0] * weights[1, 2] + weights[1] * weights[0, 1]))
    yield f(X), f(2 * X)


@agrees
def test_very_many_branches(jit):
    f = jit(lambda x: sum(v if v > 0 else 2 * v for v in x))
    yield [f(x) for x in np.random.default_rng(0).normal(size=(300, 12))]


def test_copies_and_pickles():
    f = te.jit(np.tanh)
    for function in (doubled, f):
        expected = function(te.Tensor(X)).numpy()
        for twin in (copy.deepcopy(function), pickle.loads(pickle.dumps(function))):
            close(twin(te.Tensor(X)).numpy(), expected)


def test_bad_arguments():
    with pytest.raises(ValueError, match="'numpy' or 'numba'"):
        te.jit(abs, backend="cuda")
    with pytest.raises(TypeError, match="takes a function"):
        te.jit("numba")
    with pytest.raises(RuntimeError, match="call it first"):
        _ = te.jit(abs).source


@pytest.mark.parametrize("kind", [A, te.Tensor])
def test_an_argument_that_is_told_by_its_identity(kind):
    def script(jit):
        known, other = kind([1, 2]), kind([3, 4])
        f = jit(lambda p: p * (2 if p is known else 3))
        yield [f(p) for p in (other, known, other, known)]

    compare(script)


@pytest.mark.parametrize(
    ("convert", "cause"),
    [
        (np.asfortranarray, None),
        (np.ndarray.tolist, "out of NumPy"),
        (pd.DataFrame, "DataFrame"),
    ],
)
def test_data_as_users_bring_it(convert, cause):
    def script(jit):
        model = nn.MLP([2, 3, 2], seed=0)
        f = jit(lambda x, y: nn.cross_entropy(model(x), y).item())
        for i in range(5):
            yield f(convert(np.arange(6.0).reshape(3, 2) * i), np.array([0, 1, i % 2]))

    compare(script, gives_up=cause)


@agrees(gives_up="keeps changing")
def test_a_list_that_grows_between_calls(jit):
    seen = []
    f = jit(lambda x: x * len(seen))
    for i in range(70):
        yield seen.append(i), f(X)


# The world outside


@pytest.mark.parametrize(
    "read",
    [
        lambda path, model: float(open(path / "k.txt").read()),  # noqa: SIM115
        lambda path, model: float((path / "k.txt").read_text()),
        lambda path, model: np.loadtxt(str(path) + "/k.txt"),
        lambda path, model: (nn.load(path / "model.npz", model), model.bias.item())[1],
    ],
)
def test_a_file_is_read_at_each_call(read, tmp_path):
    f, model, saved = te.jit(read), nn.Linear(2, 1), nn.Linear(2, 1)
    with pytest.warns(NotCompiledWarning):
        for saved.bias.data in (1.0, 2.0, 3.0):
            (tmp_path / "k.txt").write_text(str(saved.bias.item()))
            nn.save(tmp_path / "model.npz", saved)
            assert f(tmp_path, model) == saved.bias.item()


def test_output_happens_once_for_each_call(capsys, monkeypatch):
    monkeypatch.setattr(sys, "breakpointhook", lambda: print("stop"))
    with pytest.warns(NotCompiledWarning, match=r"line \d+ of test_guards.py uses breakpoint"):
        f = te.jit(lambda x: (breakpoint(), print(x.sum())))
        f(X), f(2 * X)
    assert capsys.readouterr().out == "stop\n6.0\nstop\n12.0\n"
    with pytest.raises(RuntimeError, match="breakpoint"):
        _ = f.source


def test_numpy_set_to_raise_still_raises():
    f = te.jit(lambda x: 1 / x)
    f(X)
    with np.errstate(all="raise"), pytest.raises(FloatingPointError):
        f(0 * X)


def test_an_interrupt_at_any_moment_of_a_first_call_changes_nothing():
    model = nn.MLP([3, 2], seed=0)
    optimizer, nodes = optim.Adam(model.parameters()), [p.node for p in model.parameters()]

    def step(x):
        (model(x) ** 2).sum().backward()
        optimizer.step()

    def interrupt(frame, event, arg):
        nonlocal countdown
        # Python ignores an error while it closes a generator.
        if event == "call" and not frame.f_code.co_flags & inspect.CO_GENERATOR:
            countdown -= 1
        if countdown == 0:
            raise KeyboardInterrupt

    for moment in range(1, 3000, 97):
        countdown, f = moment, te.jit(step)
        with pytest.raises(KeyboardInterrupt):
            sys.setprofile(interrupt)
            f(X)
        assert [p.node for p in model.parameters()] == nodes
        assert optimizer.state == [{}, {}]
        assert model[0].weight.grad is None


def test_tracing_does_not_disturb_another_threads_draws():
    draws, done = [], threading.Event()

    def draw():
        while not done.wait(1e-4):
            draws.append(np.random.rand())  # noqa: NPY002

    with ThreadPoolExecutor(1) as pool:
        pool.submit(draw)
        try:
            for seed in range(8):
                model = nn.MLP([3, 8, 1], seed=seed)
                nn.fit(model, np.eye(3), X, epochs=3, jit=True)
        finally:
            done.set()
    assert len(set(draws)) == len(draws) > 0
