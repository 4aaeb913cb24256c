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


def idx(array):
    header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
    return header + array.astype(np.uint8).tobytes()


IMAGES, LABELS = np.arange(240).reshape(2, 12, 10), np.array([7, 9])
PACKED = gzip.compress(idx(IMAGES))


def write_set(folder, pack=gzip.compress, ending="-idx{}-ubyte.gz"):
    for split in ("train", "t10k"):
        for kind, array in (("images", IMAGES), ("labels", LABELS)):
            (folder / f"{split}-{kind}{ending.format(array.ndim)}").write_bytes(
                pack(idx(array))
            )


@pytest.mark.parametrize("pack", [gzip.compress, bytes])
@pytest.mark.parametrize("ending", ["-idx{}-ubyte.gz", "-idx{}-ubyte", ".idx{}-ubyte"])
def test_fashion_mnist_is_read_packed_or_unpacked(tmp_path, pack, ending):
    write_set(tmp_path, pack, ending)
    X, y, X_test, y_test = datasets.fashion_mnist(tmp_path)
    assert X.dtype == np.float32 and y.tolist() == y_test.tolist() == [7, 9]
    assert np.allclose([X, X_test], IMAGES.reshape(2, -1) / 255)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (idx(IMAGES)[:-1], "should hold 240 values, not 239"),
        (PACKED[:-9], "damaged: Compressed file ended"),
        (PACKED[:10] + b"\xff" + PACKED[11:], "damaged: .*decompressing"),
        (PACKED[:-8] + bytes(8), "damaged: CRC"),
        (b"<html>", "not an IDX file of images"),
        (b"", "not an IDX file of images"),
        (idx(LABELS), "not an IDX file of images"),
        (idx(IMAGES[:1]), "1 images but 2 labels"),
    ],
    ids=range(8),
)
def test_a_damaged_file_is_named_with_its_cause(tmp_path, content, cause):
    write_set(tmp_path)
    (tmp_path / "t10k-images-idx3-ubyte.gz").write_bytes(content)
    with pytest.raises(ValueError, match=f"t10k.*{cause}"):
        datasets.fashion_mnist(tmp_path)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="train-images-idx3-ubyte"):
        datasets.fashion_mnist(tmp_path)
