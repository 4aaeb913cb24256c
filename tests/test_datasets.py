import gzip

import numpy as np
import pandas as pd
import pytest

from tinygrad_edu import datasets


@pytest.mark.parametrize(
    "make", [datasets.moons, datasets.circles, datasets.spirals, datasets.blobs]
)
def test_generated_sets_are_seeded_and_balanced(make):
    X, y = make(51, seed=1)
    assert X.shape == (51, 2)
    assert np.bincount(y).tolist() == [26, 25]
    assert np.array_equal(X, make(51, seed=1)[0])
    assert not np.array_equal(X, make(51, seed=2)[0])


def test_gates():
    tables = {"and": "0001", "or": "0111", "NAND": "1110", "nor": "1000", "xor": "0110"}
    for name, table in tables.items():
        assert "".join(map(str, datasets.logic_gate(name)[1])) == table


def test_a_split_keeps_every_pair():
    X_train, X_test, y_train, y_test = datasets.train_test_split(range(100), range(100), 0.07)
    assert len(X_test) == 7
    assert sorted([*X_train, *X_test]) == list(range(100))
    assert np.array_equal(X_train, y_train)
    assert np.array_equal(X_test, y_test)


def test_a_split_keeps_a_mixed_frame_numeric():
    frame = pd.DataFrame({"size": [0.5, 1.5], "red": [True, False]})
    X, _, y, _ = datasets.train_test_split(frame, ["cat", "dog"], 1)
    assert (X.dtype, y.dtype.kind) == (float, "U")


def test_idx_files(tmp_path):
    path, whole = tmp_path / "x.gz", bytes([0, 0, 8, 2, 0, 0, 0, 1, 0, 0, 0, 2, 7, 9])
    path.write_bytes(gzip.compress(whole))
    assert datasets.read_idx(path).tolist() == [[7, 9]]
    for broken in (gzip.compress(whole[:-1]), gzip.compress(whole)[:-5], b"<html>"):
        path.write_bytes(broken)
        with pytest.raises(ValueError, match="not a whole"):
            datasets.read_idx(path)
