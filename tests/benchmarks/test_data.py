import os
from dataclasses import replace

import numpy as np
import pytest
from sklearn.datasets import make_classification

from benchmarks.errors import NotRun
from benchmarks.files import TableFile, real_sets
from benchmarks.generated import Generated
from benchmarks.rows import read, store
from tests.data import FOLDER, shared_file


def test_reference_set_is_the_documented_one_and_survives_the_cache(tmp_path):
    X, y = make_classification(
        1000,
        28,
        n_informative=14,
        n_redundant=7,
        n_clusters_per_class=8,
        flip_y=0.1,
        class_sep=0.7,
        random_state=0,
    )
    dataset = Generated("reference", 800)
    store(dataset, tmp_path)
    assert os.listdir(tmp_path) == [dataset.key]
    rows = read(tmp_path / dataset.key)
    assert rows.X.dtype == np.float32
    assert (len(rows.X), rows.classes, rows.weights) == (800, 2, None)
    np.testing.assert_array_equal(np.vstack([rows.X, rows.X_test]), X.astype(np.float32))
    np.testing.assert_array_equal(np.hstack([rows.y, rows.y_test]), y)


def test_rare_tail_is_the_top_thousandth_of_one_column():
    rows = Generated("rare-tail", 8000).make()
    assert rows.y.sum() + rows.y_test.sum() == 10
    assert rows.X[rows.y == 1, 0].min() > rows.X[rows.y == 0, 0].max()


def test_full_higgs_has_its_label_first_and_its_test_rows_last(tmp_path):
    table = np.column_stack([np.arange(30) % 2, np.arange(30 * 28).reshape(30, 28)])
    np.savetxt(tmp_path / "HIGGS.csv.gz", table, delimiter=",")
    higgs = real_sets(tmp_path)["higgs-full"]
    with pytest.raises(ValueError, match="too few rows"):
        higgs.make()
    rows = replace(higgs, test_rows=10).make()
    np.testing.assert_array_equal(rows.X, table[:20, 1:])
    np.testing.assert_array_equal(rows.y_test, table[20:, 0])


def test_full_covertype_has_its_label_last(tmp_path):
    cover = np.arange(70) % 7 + 1
    np.savetxt(tmp_path / "covtype.data.gz", np.tile(cover[:, None], 55), fmt="%d", delimiter=",")
    rows = real_sets(tmp_path)["covertype-full"].make()
    assert (rows.X.shape, rows.X_test.shape, rows.classes) == ((56, 54), (14, 54), 7)
    np.testing.assert_array_equal(rows.y, rows.X[:, 0] - 1)


@pytest.mark.parametrize(
    ("name", "features", "classes"),
    [
        ("adult", 14, 2),
        ("bank", 16, 2),
        ("california", 9, None),
        ("flights", 14, None),
        ("mushroom", 22, 2),
        ("titanic", 8, 2),
        ("wine", 11, 6),
    ],
)
def test_real_set_is_read_in_its_own_layout(name, features, classes):
    table = real_sets(FOLDER)[name]
    shared_file(table.path.name)
    rows = table.make()
    assert (rows.X.shape[1], rows.classes) == (features, classes)
    assert np.isfinite(rows.y).all()


def test_text_becomes_its_rank_and_rows_without_a_target_go(tmp_path):
    path = tmp_path / "own.csv"
    path.write_text("colour,y\nred,1\nblue,2\n,3\ngreen,\nred,4\n")
    rows = TableFile(path, "y", regression=True, test_rows=1).make()
    np.testing.assert_array_equal(rows.X[:, 0], [1, 0, np.nan])
    np.testing.assert_array_equal(rows.y, [1, 2, 3])


def test_a_changed_file_or_target_is_not_served_from_the_cache(tmp_path):
    table = TableFile(tmp_path / "own.csv", "y")
    with pytest.raises(NotRun, match=r"own\.csv was not found"):
        _ = table.key
    table.path.write_text("x,y\n1,2\n")
    before = table.key
    assert replace(table, target="x").key != before
    table.path.write_text("x,y\n1,2\n3,4\n")
    assert table.key != before
