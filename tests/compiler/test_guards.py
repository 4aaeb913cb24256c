"""Whatever changes between calls, a compiled function gives what the plain one gives."""

import collections
import collections.abc
import contextvars
import copy
import dataclasses
import enum
import functools
import itertools
import math
import operator
import pickle
import queue
import random
import string
import sys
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
from tinygrad_edu import nn

pytestmark = must_compile

X = A([1, 2, 3])
SCALE = 2.0
CALLS = 0
Pair = collections.namedtuple("Pair", "first second")


@both_backends
def test_a_changed_entry_of_a_dict(backend):
    s = {"k": 2.0}
    f = te.jit(lambda x: x * s["k"], backend)
    assert [f(T(1)).item(), f(T(1)).item()] == [2, 2]
    s["k"] = 5.0
    assert [f(T(1)).item(), f(T(1)).item()] == [5, 5]


@both_backends
def test_a_later_call_leaves_earlier_results_alone(backend):
    f = te.jit(lambda x: x * x, backend)
    assert [t.item() for t in [f(T(v)) for v in (1, 2, 3, 4)]] == [1, 4, 9, 16]


@both_backends
def test_a_branch_on_a_value(backend):
    f = te.jit(lambda x: 2 * x if x.sum() > 0 else -x, backend)
    for _ in range(5):
        close(f(T([1])).numpy(), [2])
        close(f(T([-3])).numpy(), [3])
    assert len(f.variants) == 2  # each way has a program by now


@both_backends
def test_a_changed_mode(backend):
    s = {"train": True}
    f = te.jit(lambda x: x / 2 if s["train"] else x, backend)
    for train in (True, False, True, False):
        s["train"] = train
        assert f(T(1)).item() == (0.5 if train else 1)


# Each way to keep a value: a function that reads it, and one that replaces it.


def in_global(v):
    def put(v):
        global SCALE
        SCALE = v

    put(v)
    return lambda: SCALE, put


def by_globals_call(v):
    return lambda: globals()["SCALE"], in_global(v)[1]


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


def behind_getitem(v):
    box = collections.UserDict(k=v)
    return lambda: box["k"], functools.partial(box.__setitem__, "k")


def in_container(box, key):
    return lambda: box[key], functools.partial(box.__setitem__, key)


def in_long_list(v):
    return in_container([0.0] * 100 + [v], 100)


def in_long_dict(v):
    return in_container(dict.fromkeys(range(100), v), 7)


def in_deque(v):
    return in_container(collections.deque([v]), 0)


def in_default_dict(v):
    return in_container(collections.defaultdict(float, k=v), "k")


def in_nested_tuple(v):
    box = [Pair(1, (v,))]
    return lambda: box[0].second[0], lambda v: box.__setitem__(0, Pair(1, (v,)))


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
    namespace = {"k": v}
    exec("class Box:\n    def read(self): return k", namespace)
    box = namespace["Box"]()
    return lambda: box.read(), functools.partial(namespace.__setitem__, "k")


def behind_an_attrgetter(v):
    box, get = types.SimpleNamespace(hidden=v), operator.attrgetter("hidden")
    return lambda: get(box), functools.partial(vars(box).__setitem__, "hidden")


def behind_a_hook_of_a_library_class(v):
    read, put = in_closure(v)

    class Template(string.Formatter):
        def get_field(self, name, args, keywords):
            args[0].append(read())
            return "", name

    template = Template()
    return lambda: (template.format("{a}", found := []), found[0])[1], put


def behind_getattr(v):
    class Settings:
        def __getattr__(self, name):
            return self.entries[name]

        def __call__(self):
            return self.k

    settings = Settings()
    settings.entries = {"k": v}
    return lambda: settings(), functools.partial(settings.entries.__setitem__, "k")


def behind_a_view_of_a_dict(v):
    box = {"k": v}
    values = box.values()
    return lambda: [*values][0], functools.partial(box.__setitem__, "k")  # noqa: RUF015


def behind_a_decorated_special_method(v):
    box = type("Box", (), {"__call__": te.jit(lambda self: self.hidden)})()
    box.hidden = v
    return lambda: box(), functools.partial(vars(box).__setitem__, "hidden")


def behind_a_method_of_an_enum(v):
    read, put = in_closure(v)

    class Mode(enum.Enum):
        ONLY = 1

        def factor(self):
            return read()

    mode = Mode.ONLY
    return lambda: mode.factor(), put


def under_no_grad(v):
    read, put = in_closure(v)
    return te.no_grad(read), put


def in_another_jit(v):
    read, put = in_closure(v)
    return te.jit(lambda: read()), put


PLACES = [
    *(in_global, by_globals_call, in_closure, in_attribute, in_slot, in_module, in_class),
    *(in_function_attribute, in_layer, in_base_class, shadowing_the_class, by_computed_name),
    *(behind_a_property, behind_getitem, in_long_list, in_long_dict, in_deque, in_default_dict),
    *(in_nested_tuple, in_default, in_partial, behind_a_bound_builtin, behind_a_weak_reference),
    *(in_context_variable, in_imported_module, in_replaced_function, in_an_op, in_another_jit),
    *(behind_a_class_from_exec, behind_an_attrgetter, behind_a_hook_of_a_library_class),
    *(behind_a_view_of_a_dict, behind_a_decorated_special_method, behind_a_method_of_an_enum),
    *(behind_getattr, under_no_grad),
]


@pytest.mark.parametrize("place", PLACES)
def test_a_replaced_value(place):
    def script(jit):
        read, put = place(2.0)
        f = jit(lambda x: x * read())
        for value in (
            2.0,
            5.0,
            7.0,
            7,
            np.float32(3),
            A([1, 0, 1]),
            A([4, 5, 6]),
            A([[1], [2]]),
        ):
            put(value)
            yield f(np.float32(X)), f(np.float32(X))

    compare(script)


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
        compare(script)


def test_a_number_that_changes_becomes_an_input():
    s = {"lr": 1.0}
    f = te.jit(lambda x: x - s["lr"] * x)
    for i in range(1, 100):
        s["lr"] = 1 / i
        close(f(X), X - X / i)
    assert f.traces == 2
    assert "def f(x, lr)" in f.source


def test_attributes_that_the_function_never_names_may_change_freely():
    class Trainer:
        def __init__(self):
            self.k, self.history = 2.0, []

        @te.jit
        def predict(self, x):
            return self.k * x

    trainer = Trainer()
    for _ in range(50):
        trainer.history.append(trainer.predict(X))
    assert trainer.predict.traces == 1


@agrees
def test_sets_text_and_enums(jit):
    Mode = enum.Enum("Mode", "A B")
    s = types.SimpleNamespace(on={"a"}, text="relu", mode=Mode.A, zero=0.0)
    f = jit(
        lambda x: x * len(s.on) + (s.text == "relu") + (s.mode is Mode.A) + 1 / (x * s.zero)
    )
    for change in ({}, {"text": "tanh"}, {"mode": Mode.B}, {"zero": -0.0}):
        vars(s).update(change)
        with np.errstate(all="ignore"):
            yield f(X), f(X) > 0
        s.on.add(len(s.on))


@agrees
def test_an_object_that_changes_its_outline(jit):
    class Box:
        k = 1.0

    class Reloaded:
        k = property(lambda self: 7.0)

    box, members, named = Box(), {1}, types.SimpleNamespace(hidden="a")
    box.unused = 0
    f = jit(lambda x: (x * box.k, x * max(members)))
    g = jit(lambda x, template: x * len(template.format(named)))
    for change in [
        lambda: None,
        lambda: (delattr(box, "unused"), setattr(box, "k", 3.0)),
        lambda: setattr(box, "__class__", Reloaded),
        lambda: (members.clear(), members.add(1.0)),
        lambda: setattr(named, "hidden", "abc"),
    ]:
        change()
        yield f(np.arange(3)), g(X, "{0.hidden}")


@agrees
def test_a_parameter_that_no_code_names(jit):
    model = nn.Module()
    model.first, model.extra, model.more = nn.Parameter([1.0]), None, []
    f = jit(lambda: np.concatenate(model.parameters()))
    yield f()
    model.extra = nn.Parameter([2.0])
    yield f()
    model.more.append(nn.Parameter([3.0]))
    yield f()


def test_a_module_that_is_named_like_a_standard_one(monkeypatch, tmp_path):
    module = types.ModuleType("wave")
    module.__file__ = str(tmp_path / "wave.py")
    monkeypatch.setitem(sys.modules, "wave", module)
    f = te.jit(lambda x: x * module.k)
    for module.k in (2.0, 5.0):
        close(f(X), X * module.k)


# Arguments


@agrees
def test_the_order_of_keywords(jit):
    f = jit(lambda **parts: np.concatenate(list(parts.values())))
    yield f(a=X, b=2 * X), f(b=2 * X, a=X)


@agrees
def test_new_shapes_dtypes_and_kinds(jit):
    f = jit(lambda x: (x * 2).sum(0) if isinstance(x, np.ndarray) else x * 3)
    for x in (X, X[:2], np.float32(X), np.arange(3), X[::-1], T(X), te.Tensor(X), 2.0, 2, True):
        yield f(x), f(x)


def by_pattern(k):
    match k:
        case [_, _]:
            return "pair"
        case float():
            return "number"


@pytest.mark.parametrize(
    "question",
    [
        lambda k: type(k).__name__,
        lambda k: type(k) in (int, float),
        lambda k: hasattr(k, "__len__"),
        lambda k: isinstance(k, collections.abc.Iterable),
        lambda k: (np.sum(k).item() > 2) is True,
        by_pattern,
    ],
)
def test_a_question_about_the_kind_of_an_argument(question):
    def script(jit):
        f = jit(question)
        yield [f(k) for k in (2.0, 3.0, 1, 3, X, [1, 2], [0, 1], np.float64(1))]

    compare(script)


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


@pytest.mark.parametrize(
    "convert",
    [lambda a: a.tolist(), pd.DataFrame, lambda a: te.Tensor(a).data, np.asfortranarray],
)
def test_data_as_users_bring_it(convert):
    def script(jit):
        model = nn.MLP([2, 3, 2], seed=0)
        f = jit(lambda x, y: nn.cross_entropy(model(x), y))
        for i in range(5):
            yield f(convert(np.arange(6).reshape(3, 2) * i), [0, 1, i % 2])
            yield f(convert(np.arange(6.0).reshape(3, 2) * i), pd.Series([0, 1, i % 2]))

    assert compare(script).traces <= 3


@agrees
def test_a_table_edited_in_place(jit):
    table = pd.DataFrame({"a": [1.0, 2.0], "b": [3.0, 4.0]})
    f = jit(lambda w: table["a"].values * w + table.to_numpy().sum())
    for i in range(4):
        table.loc[0, "a"] = i
        yield f(2.0)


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


@pytest.mark.parametrize("kind", [A, T])
@pytest.mark.parametrize(
    "recognise",
    [
        lambda known: lambda p: p is known,
        lambda known: lambda p: id(p) == id(known),
        lambda known: lambda p, ids={id(known)}: id(p) in ids,  # noqa: B008
    ],
)
def test_an_argument_that_is_told_by_its_identity(kind, recognise):
    def script(jit):
        known, other = kind([1, 2]), kind([3, 4])
        is_known = recognise(known)
        f = jit(lambda p: p * (2 if is_known(p) else 3))
        yield [f(p) for p in (other, known, other, known)]

    compare(script)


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
        return b * X

    u, v = types.SimpleNamespace(k=1.0), types.SimpleNamespace(k=2.0)
    yield records(u, v), records(u, u)
    u, v = A(1), A(2)
    yield arrays(u, v), arrays(u, u)


@pytest.mark.parametrize("box", [[1] * 40, dict.fromkeys(range(40), 1)])
def test_an_equal_number_of_another_type_in_a_long_container(box):
    f = te.jit(lambda x: x * box[7])
    for box[7] in (1, 1.0, True):
        assert f(X > 0).dtype == type(box[7])


@agrees
def test_a_table_that_mixes_booleans_and_floats(jit):
    model = nn.MLP([2, 2], seed=0)
    f = jit(lambda table: nn.cross_entropy(model(table[["a", "b"]]), table["y"]))
    for a in (X, 2 * X, np.arange(3), X / 2):
        yield f(pd.DataFrame({"a": a, "b": a > 1, "y": [0, 1, 1]}))


@agrees
def test_the_number_of_picked_elements_changes(jit):
    f = jit(lambda x: (x[x > 0].mean(), len(np.unique(x)), np.nonzero(x)[0]))
    for x in ([1, 2, 0], [3, 4, 0], [1, 0, 0], [5, 5, 5], [1, 2, 3]) * 2:
        yield f(A(x))


# Effects


@agrees
def test_counters_logs_and_stored_results(jit):
    global CALLS
    CALLS, log, state = 0, [], types.SimpleNamespace(total=0.0, cache={})

    @jit
    def f(x):
        global CALLS
        CALLS += 1
        log.append((x * CALLS).sum().item())
        state.total += x.sum()
        state.cache["last"] = x * 2

    for i in range(60):
        f(X + i)
        yield CALLS, list(log), state.total, dict(state.cache)


@agrees
def test_a_history_of_lists(jit):
    history, rows = {"loss": [], "other": []}, [[]]

    @jit
    def f(x):
        history["loss"].append(x.sum().item())

    for i in range(60):
        f(X * i)
        history["other"].append(i)
        if i == 30:
            history["loss"] = rows[0]
    yield history


@pytest.mark.parametrize(
    "make",
    [
        lambda: [[], []],
        lambda: {0: [], 1: [], "epoch": 0},
        lambda: collections.defaultdict(list),
    ],
)
def test_appending_to_lists_inside_a_container(make):
    def script(jit):
        rows, box = make(), type("Box", (), {"__slots__": ("runs",)})()
        box.runs = {"first": make()}

        @jit
        def f(x):
            rows[0].append(x.sum())
            rows[1].append(x.max())
            box.runs["first"][1].append(x.min())

        for i in range(60):
            f(X * i)
            if i == 30:
                rows = make()
        yield dict(enumerate([rows[0], rows[1], box.runs["first"][1]]))

    assert compare(script).traces <= 4


@agrees
def test_a_flag_that_is_set_again(jit):
    state = types.SimpleNamespace(flag=True)

    @jit
    def f(x):
        state.flag = True
        return x

    for flag in (True, False, True, False):
        state.flag = flag
        yield f(X), state.flag


@agrees
def test_writes_to_arrays(jit):
    velocity, counts = np.zeros(3), np.zeros((2, 3), int)

    @jit
    def f(x, labels):
        velocity[...] *= 0.5
        np.add(velocity, x, out=velocity)
        counts[0][1] += 1
        np.add.at(counts[1], labels, 1)
        x -= x.mean()
        rows = np.zeros((2, 3))
        rows[np.arange(2), labels] = 1
        return rows, np.eye(3)[labels], np.asarray(x) * np.array([x[0], 1, 2])

    for i in range(4):
        x = X * i
        yield f(x, np.array([i % 3, 0])), x, velocity.copy(), counts.copy()


@pytest.mark.parametrize(
    "edit",
    [
        lambda a, rng: np.clip(a, -0.5, 0.5, out=a),
        lambda a, rng: a.clip(0, out=a),
        lambda a, rng: np.sum(a * 2, axis=0, out=a[1]),
        lambda a, rng: np.dot(a + 1, a + 2, out=a),
        lambda a, rng: np.copyto(a, a * 2, where=a > 0),
        lambda a, rng: np.fill_diagonal(a, a.sum()),
        lambda a, rng: np.put(a, [0, 4], a.max()),
        lambda a, rng: np.putmask(a, a < 0, 0),
        lambda a, rng: np.put_along_axis(a, a.argmax(1)[:, None], 0, axis=1),
        lambda a, rng: a.sort(axis=0),
        lambda a, rng: rng.shuffle(a),
        lambda a, rng: rng.shuffle(a[0]),
        lambda a, rng: np.arange(3.0).__iadd__(a[0]),
    ],
)
@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState])
def test_functions_that_write_to_an_argument(edit, make):
    def script(jit):
        f, rng = jit(edit), make(0)
        for _ in range(3):
            a = rng.normal(size=(3, 3))
            yield f(a, rng), a

    exec(compare(script).source, {})


@agrees(gives_up="overlaps")
def test_a_write_to_arrays_that_overlap(jit):
    @jit
    def f(a, b):
        a += 1
        return b * 1

    whole = np.zeros(4)
    for a, b in [(whole[:2], whole[2:]), (whole[:2], whole[2:]), (whole[:2], whole[1:3])]:
        yield f(a, b), whole.copy()


@agrees(gives_up="view")
def test_a_view_that_a_write_overtakes(jit):
    @jit
    def f(x):
        y = x * 1
        first = y[:1]
        y += 1
        return first * 1

    yield f(X), f(X + 1)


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
def test_state_that_is_carried_from_call_to_call(jit):
    cell = types.SimpleNamespace(h=te.Tensor(np.zeros(3)), recent=collections.deque(maxlen=2))

    @jit
    def f(x):
        cell.h = np.tanh(cell.h + x)
        cell.recent.append(x * 2)
        return Pair(cell.h, {"mean": sum(cell.recent) / len(cell.recent)})

    for i in range(30):
        yield f(X / (i + 1))


# Random numbers


@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState])
def test_draws_from_a_generator(make):
    def script(jit):
        rng = make(0)
        normal = rng.normal

        @jit
        def f(x):
            rng.random(5)  # unused, but it moves the generator on
            noisy = x + normal(size=3)[rng.permutation(3)]
            return noisy if rng.random() < 0.7 else -noisy * rng.uniform(0, x[0])

        for _ in range(30):
            yield f(X), rng.random()

    compare(script)


@agrees
def test_draws_from_numpys_global_generator(jit):
    np.random.seed(0)  # noqa: NPY002
    f = jit(lambda x: x + np.random.randn(3))  # noqa: NPY002
    yield [f(X) for _ in range(3)]


@agrees(gives_up="random")
def test_draws_from_pythons_generator(jit):
    random.seed(0)
    f = jit(lambda x: x + random.random())
    yield [f(X) for _ in range(3)]


@agrees
def test_a_seed_that_is_an_argument(jit):
    f = jit(lambda x, seed: x + np.random.default_rng(seed).normal(size=3))
    yield [f(X, i % 3) for i in range(12)]
    yield [f(X, rng) for rng in [np.random.default_rng(0)] * 3]


@agrees(gives_up="copies a random generator")
def test_draws_from_a_copy_of_a_generator(jit):
    rng = np.random.default_rng(0)
    f = jit(lambda: copy.deepcopy(rng).normal(size=2))
    yield f(), f(), rng.random()


@agrees(gives_up="seeds")
def test_seeding_inside(jit):
    f = jit(lambda x: (np.random.seed(0), x + np.random.rand()))  # noqa: NPY002
    yield [f(X) for _ in range(3)]


@pytest.mark.parametrize(
    "draw",
    [
        lambda x: x + np.random.default_rng().random(),
        lambda x: nn.Dropout(0.5)(np.ones(200)).numpy(),
        lambda x: x + random.SystemRandom().random(),
        lambda x: x + random.Random().random(),
    ],
)
def test_a_generator_made_inside_without_a_seed(draw):
    f = te.jit(draw)
    with pytest.warns(te.compiler.NotCompiledWarning, match="seed"):
        assert len({f(X).tobytes() for _ in range(3)}) == 3


# What cannot be compiled runs as it is, and says why


@agrees(gives_up="write .item() for float()")
def test_a_value_that_leaves_numpy(jit):
    f = jit(lambda x: float(x.sum()))
    yield [f(X / i) for i in range(1, 9)]


@agrees(gives_up="the length of")
def test_a_list_that_grows_and_is_read(jit):
    seen = []
    f = jit(lambda x: (seen.append(x.sum()), sum(seen) / len(seen)))
    yield [f(X * i) for i in range(40)]


def test_printing_a_value(capsys):
    f = te.jit(lambda x: print(f"{x.sum():.1f}"))
    with pytest.warns(
        te.compiler.NotCompiledWarning, match=r"line \d+ of test_guards.py prints"
    ):
        f(T([1])), f(T([1])), f(T([2]))
    assert capsys.readouterr().out == "1.0\n1.0\n2.0\n"
    with pytest.raises(RuntimeError, match="prints"):
        _ = f.source


def test_a_result_kept_out_of_sight_is_an_error():
    doubled = functools.cache(lambda: X * 2)
    with pytest.raises(RuntimeError, match="such as a cache"):
        te.jit(lambda x: x + doubled())(X)


@agrees
def test_a_constant_that_is_cached(jit):
    mask = functools.cache(lambda n: np.tril(np.ones((n, n))) * np.arange(n))
    f = jit(lambda x, n: mask(n) @ x)
    yield f(X, 3), f(X[:2], 2), f(X * 2, 3), mask(2), mask(3)


@agrees(gives_up="cannot look into")
def test_items_from_a_queue(jit):
    items = queue.SimpleQueue()
    f = jit(lambda x: x * items.get())
    for i in range(3):
        items.put(i)
        yield f(X)


@agrees(gives_up="cannot look into")
def test_a_ufunc_that_runs_python(jit):
    read, put = in_closure(1.0)
    scaled = np.frompyfunc(lambda v: v * read(), 1, 1)
    f = jit(lambda x: x * scaled(2.0))
    yield f(X), put(3.0), f(X)


@agrees(gives_up="cannot look into")
def test_a_row_of_a_structured_array(jit):
    table = np.ones(2, [("k", float)])
    row = table[0]
    f = jit(lambda x: x * row["k"])
    yield f(X), table["k"].fill(3), f(X)


@agrees(gives_up="warning")
def test_a_function_that_always_warns(jit):
    f = jit(lambda x: (warnings.warn("old", stacklevel=1), x * 2))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        results = [f(X * i) for i in range(40)]
    yield results, sum(str(warning.message) == "old" for warning in caught)
    for warning in caught:
        if str(warning.message) != "old":
            warnings.warn(warning.message, stacklevel=1)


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
    assert f.refusal is None


@agrees(gives_up="Singular")
def test_an_error_that_the_function_catches(jit):
    @jit
    def f(a):
        try:
            return np.linalg.inv(a)
        except Exception:
            return a

    yield [f(np.eye(2) * k) for k in (1, 2, 0, 0, 0, 0, 3)]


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


def test_copies_and_pickles():
    f = te.jit(nn.MLP([3, 1], seed=0))
    for function in (doubled, f):
        expected = function(T(X)).numpy()
        for twin in (copy.deepcopy(function), pickle.loads(pickle.dumps(function))):
            close(twin(T(X)).numpy(), expected)


def test_bad_arguments():
    with pytest.raises(ValueError, match="'numpy' or 'numba'"):
        te.jit(abs, backend="cuda")
    with pytest.raises(TypeError, match="takes a function"):
        te.jit("numba")
    with pytest.raises(RuntimeError, match="call it first"):
        _ = te.jit(abs).source


@pytest.mark.parametrize(
    "make", [lambda: iter(range(9)), itertools.count, lambda: (i for i in X)]
)
def test_an_iterator_is_not_read_just_once(make):
    def script(jit):
        items = make()
        f = jit(lambda x: x + next(items))
        yield [f(X) for _ in range(3)]

    compare(script, gives_up="iterator")


@agrees
def test_a_global_or_a_slot_that_appears(jit):
    globals().pop("LATE", None)
    box = type("Box", (), {"__slots__": ("first",)})()

    @jit
    def f(x):
        global LATE
        try:
            return x + LATE + box.first
        except NameError:
            LATE = x * 1
        except AttributeError:
            box.first = x * 2

    yield [f(X * i) for i in range(1, 6)]


@agrees
def test_a_returned_view_stays_a_view(jit):
    f = jit(lambda x: (x[1:], x.reshape(3, 1).T, x[1:].copy()))
    for _ in range(2):
        x = X.copy()
        for part in f(x):
            part += 1
        yield x


@agrees
def test_rows_of_a_long_table_of_lists(jit):
    rows = [[0.0] for _ in range(50)]

    @jit
    def f(x):
        rows[7][0] += 1
        return x * rows[7][0]

    yield [f(X) for _ in range(5)], rows


@agrees
def test_an_input_that_is_laid_out_differently_is_not_overwritten(jit):
    f = jit(lambda x: np.exp(np.asarray(x, order="C") * 2) + x.ravel().reshape(x.shape) * 3)
    g = jit(lambda x: np.ascontiguousarray(x) * 2)
    for order in "FCF":
        x = np.ones((100, 100), order=order)
        yield f(x), g(x), x


@agrees(gives_up="another thread")
def test_work_handed_to_another_thread(jit):
    @jit
    def f(x):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(np.exp, x).result()

    yield f(X), f(2 * X)


def test_numpy_set_to_raise_still_raises():
    f = te.jit(np.errstate(divide="raise")(lambda x: 1 / x))
    with pytest.warns(te.compiler.NotCompiledWarning):
        f(X)
    with pytest.raises(FloatingPointError):
        f(0 * X)


def test_a_model_that_is_replaced_again_and_again():
    models = [None]
    f = te.jit(lambda x: models[0](x))
    for seed in range(40):
        models[0] = nn.Linear(3, 1, seed=seed)
        for _ in range(100):
            result = f(X)
        close(result.numpy(), models[0](X).numpy())
    assert f.refusal is None
