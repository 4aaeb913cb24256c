import json
import zipfile
from dataclasses import make_dataclass
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from helpers import close

from tinygrad_edu import Tensor, datasets, nn, optim

X, y = datasets.moons(40, seed=0)
SAMPLES = Path(__file__).parents[1] / "data"


def build(seed, width=4, dtype=np.float64, kind=optim.Adam, **settings):
    model = nn.Sequential(
        nn.Linear(2, width, "tanh", seed, dtype),
        nn.BatchNorm(width, dtype=dtype),
        nn.Dropout(0.2, seed),
        nn.Linear(width, 1, "identity", seed, dtype),
    )
    return model, kind(model.parameters(), **settings)


def train(model, optimizer, epochs):
    schedule = lambda epoch: 0.1 / (1 + epoch)
    return nn.fit(model, X, y, nn.mse, optimizer, epochs, 8, schedule=schedule).loss


def state(model):
    return [tensor.tolist() for tensor in model.tensors().values()]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("kind", "settings"),
    [(optim.Adam, {"betas": (0.5, 0.9)}), (optim.SGD, {"momentum": 0.5}), (optim.RMSprop, {})],
)
def test_going_on_equals_the_unbroken_run(tmp_path, dtype, kind, settings):
    unbroken, first = (build(0, dtype=dtype, kind=kind, **settings) for _ in range(2))
    resumed = build(1, dtype=dtype, kind=kind)
    losses = train(*first, 2)
    nn.save(tmp_path / "run", *first)
    nn.load(tmp_path / "run", *resumed)
    assert losses + train(*resumed, 2) == train(*unbroken, 4)
    assert state(resumed[0]) == state(unbroken[0])


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    path = tmp_path / "model.npz"
    nn.save(path, build(0)[0])
    before = path.read_bytes()

    def fill_the_disk(file, **arrays):
        file.write(b"half")
        raise OSError("No space left on device")

    monkeypatch.setattr(np, "savez", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        nn.save(path, build(1)[0])
    assert path.read_bytes() == before
    assert list(tmp_path.iterdir()) == [path]


def from_the_future(path):
    np.savez(path, header=json.dumps({"format": "tinygrad_edu", "version": 99}))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:-300]), "cut short"),
        (lambda path: path.write_bytes(b""), "cut short"),
        (lambda path: np.savez(path, a=np.ones(3)), "did not write"),
        (lambda path: np.savez(path, header=np.array([{}])), "did not write"),
        (from_the_future, "version 99"),
        (lambda path: nn.save(path, *build(0, width=5)), r"weight is .* \(2, 5\) in the file"),
        (lambda path: nn.save(path, *build(0, dtype=np.float32)), "float32"),
        (lambda path: nn.save(path, nn.MLP([2, 4])), "absent"),
        (lambda path: nn.save(path, build(0)[0]), "without an optimizer"),
        (lambda path: nn.save(path, *build(0, kind=optim.SGD)), "SGD"),
    ],
)
def test_a_bad_file_changes_nothing(tmp_path, spoil, message):
    path = tmp_path / "model.npz"
    nn.save(path, *build(0))
    spoil(path)
    model, optimizer = build(1)
    with pytest.raises(ValueError, match=message):
        nn.load(path, model, optimizer)
    assert state(model) == state(build(1)[0])


def test_another_activation_is_refused(tmp_path):
    nn.save(tmp_path / "m", nn.MLP([2, 3, 1], "tanh"))
    with pytest.raises(ValueError, match=r"tanh.* in the file.*relu"):
        nn.load(tmp_path / "m", nn.MLP([2, 3, 1], "relu"))


def test_another_kind_of_layer_is_refused(tmp_path):
    nn.save(tmp_path / "m", nn.LayerNorm(3))
    with pytest.raises(ValueError, match=r"LayerNorm.* in the file.*BatchNorm"):
        nn.load(tmp_path / "m", nn.BatchNorm(3))


def test_the_mode_and_computed_state_are_kept(tmp_path):
    class Smoother(nn.Module):
        def __init__(self, start):
            self.mean, self.gain = Tensor(0.0), 2 * Tensor(start)

    first, second = Smoother(1.0).eval(), Smoother(5.0)
    first.mean = first.mean + 3
    nn.save(tmp_path / "m", first)
    nn.load(tmp_path / "m", second)
    assert (second.mean.item(), second.gain.item(), second.training) == (3, 2, False)


def test_format_1_opens():
    """The sample holds `build(0)` after two epochs of `train`."""
    loaded, retrained = build(1), build(0)
    nn.load(SAMPLES / "format_1.npz", *loaded)
    train(*retrained, 2)
    close(train(*loaded, 1), train(*retrained, 1), 1e-9)


class Features(nn.Module):
    """Keeps plain data in every kind of place."""

    def __init__(self, X, seed):
        rng = np.random.default_rng(seed)
        self.mean, self.scale, self.shift = X.mean(0), X.std(), pd.DataFrame(X).min()
        self.centres = {i: (row, 0.5 + seed) for i, row in enumerate(X[: 2 + seed])}
        self.stages = [(nn.Linear(2, 1, "identity", seed), rng.normal(size=1))]
        self.alias = self.mean

    def forward(self, x):
        self.cache = x
        x = (x - self.mean + self.alias / 2 + self.shift.to_numpy()) / self.scale
        layer, offset = self.stages[0]
        return layer(x + sum(row * weight for row, weight in self.centres.values())) + offset


def test_plain_data_is_saved_whatever_its_shape(tmp_path):
    other = 3 * X[:7] + 1
    first, second = Features(X, 0), Features(other, 1)
    expected = first(X).numpy()
    nn.save(tmp_path / "m", first)
    nn.load(tmp_path / "m", second)
    close(second.cache, X)
    close(second(X).numpy(), expected)
    assert type(second.scale) is np.float64
    close(other, 3 * X[:7] + 1)


@pytest.mark.parametrize("kind", [SimpleNamespace, make_dataclass("S", ["mean"], frozen=True)])
def test_an_array_in_a_record_is_saved(tmp_path, kind):
    first, second = nn.Linear(2, 1), nn.Linear(2, 1)
    first.statistics, second.statistics = kind(mean=X.mean(0)), kind(mean=None)
    nn.save(tmp_path / "m", first)
    nn.load(tmp_path / "m", second)
    close(second.statistics.mean, X.mean(0))


def test_settings_stay_as_the_constructor_made_them(tmp_path):
    class Centred(nn.Module):
        def __init__(self, X, temperature, config):
            self.mean, self.temperature, self.config = X.mean(), temperature, config
            self.dropout = nn.Dropout(config.p)

    shared = SimpleNamespace(p=0.1, std=X[:5].std())
    second = Centred(X[:5], 0.5, shared)
    nn.save(tmp_path / "m", Centred(X, 1.0, SimpleNamespace(p=0.5, std=X.std())))
    nn.load(tmp_path / "m", second)
    assert (second.mean, second.config.std) == (X.mean(), X.std())
    assert (second.temperature, second.config.p, second.dropout.p) == (0.5, 0.1, 0.1)
    assert shared.std == X[:5].std()  # other models may use the same object


def test_format_2_opens():
    """The sample holds `Features(X, 0)`."""
    model = Features(X[:7], 1)
    nn.load(SAMPLES / "format_2.npz", model)
    close(model(X).numpy(), Features(X, 0)(X).numpy())


def test_format_1_leaves_plain_data_as_it_is():
    model, _ = build(1)
    model.mean = np.ones(2)
    nn.load(SAMPLES / "format_1.npz", model)
    close(model.mean, np.ones(2))


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("places", [1, 2])
@pytest.mark.parametrize(
    "name", [b"optimizer/0/mean", b"optimizer/0/meao", b"nptimizer/1/mean", b"optimizer/9/mean"]
)
def test_a_damaged_name_is_refused(tmp_path, version, places, name):
    path, (model, optimizer) = tmp_path / "m", build(0)
    train(model, optimizer, 1)
    nn.save(path, model, optimizer)
    content = (path if version == 2 else SAMPLES / "format_1.npz").read_bytes()
    path.write_bytes(name.join(content.rsplit(b"optimizer/1/mean", places)))
    with pytest.raises(ValueError, match="damaged"):
        nn.load(path, model, optimizer)


def test_a_huge_declared_shape_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "m", "w") as archive, archive.open("a.npy", "w") as entry:
        header = {"descr": "<f8", "fortran_order": False, "shape": (10**15,)}
        np.lib.format.write_array_header_1_0(entry, header)
    with pytest.raises(ValueError, match="damaged"):
        nn.load(tmp_path / "m", build(0)[0])


def test_a_tilde_is_the_home_folder_and_a_read_only_file_stays(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("USERPROFILE", str(tmp_path))
    nn.save("~/m", build(0)[0])
    (tmp_path / "m").chmod(0o444)
    model, _ = build(1)
    with pytest.raises(PermissionError, match="read-only"):
        nn.save("~/m", model)
    nn.load("~/m", model)
    assert state(model) == state(build(0)[0])
