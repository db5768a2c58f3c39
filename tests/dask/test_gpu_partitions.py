"""Partitions on a GPU stay there, and their results are made in their own library."""

from unittest import mock

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask.dataframe import get_collection_type
from dask.dataframe.dispatch import get_parallel_type, make_meta_dispatch, meta_nonempty
from distributed import Client, LocalCluster

import gputree.dask
from gputree.backends import to_host
from tests.dask.clusters import LOOPBACK
from tests.emulator import cudf
from tests.trees import assert_same_tree

pytestmark = pytest.mark.usefixtures("fast_emulation")
X = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 2)), np.arange(60) * 3, ["a", "b"])
PARTS = [X[:25], X[:0], X[25:]]
TARGETS = {
    "numbers": (X.a > 0) * 7,
    "text": (X.a > 0).map({True: "yes", False: "no"}),
    "two outputs": (X > 0) * 1,
}

# What importing dask-cudf does for cuDF's classes.
get_collection_type.register(cudf.DataFrame, lambda _: dd.DataFrame)
get_collection_type.register(cudf.Series, lambda _: dd.Series)
get_parallel_type.register((cudf.DataFrame, cudf.Series), get_collection_type)
make_meta_dispatch.register(
    (cudf.DataFrame, cudf.Series), lambda data, index=None: cudf.from_pandas(data.to_pandas()[:0])
)
meta_nonempty.register(
    (cudf.DataFrame, cudf.Series), lambda data: cudf.from_pandas(meta_nonempty(data.to_pandas()))
)


def fitted(target):
    return gputree.dask.DecisionTreeClassifier(max_depth=3, backend="cuda").fit(X, TARGETS[target])


def partitions(lazy):
    return dask.compute(*np.ravel(lazy.to_delayed()), scheduler="synchronous")


CASES = [("numbers", "apply"), ("text", "predict_proba"), *((target, "predict") for target in TARGETS)]


@pytest.mark.parametrize(("target", "method"), CASES)
def test_cudf_frames_give_cudf_results_with_their_index(cuda, target, method):
    predict = getattr(fitted(target), method)
    with cudf.imported(), dask.config.set({"dataframe.convert-string": False}):
        frames = [cudf.from_pandas(part) for part in PARTS]
        lazy = predict(
            dd.from_map(lambda number: frames[number], range(3), meta=frames[1], enforce_metadata=False)
        )
        results = partitions(lazy)
    assert {type(result) for result in results} == {type(lazy._meta)} < {cudf.Series, cudf.DataFrame}
    joined = pd.concat([result.to_pandas() for result in results if len(result)])
    assert joined.index.equals(X.index)
    np.testing.assert_array_equal(joined.to_numpy(), predict(X))


@pytest.mark.parametrize(("target", "method"), CASES)
def test_cupy_chunks_give_cupy_chunks_unless_the_labels_are_text(cuda, target, method):
    predict = getattr(fitted(target), method)
    chunks = [cuda.asarray(part.to_numpy()) for part in PARTS]
    graph = {("rows", number, 0): chunk for number, chunk in enumerate(chunks)}
    with pytest.warns(UserWarning, match="feature names"):
        lazy = predict(da.Array(graph, "rows", (tuple(map(len, PARTS)), (2,)), meta=chunks[1]))
        results = partitions(lazy)
    expected = np.ndarray if (target, method) == ("text", "predict") else cuda.ndarray
    assert {type(result) for result in results} == {type(lazy._meta)} == {expected}
    np.testing.assert_array_equal(np.concatenate([to_host(result) for result in results]), predict(X))


ON_GPU = {}


def on_gpu(*key):
    return ON_GPU[key]


@pytest.mark.parametrize("library", ["cupy", "cudf"])
def test_a_fit_leaves_the_rows_on_the_gpu(emulated_gpu, cuda, library):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.integers(0, 9, (120_000, 16)).astype(np.float64)).add_prefix("x")
    labels, weights = (rows.x0 + rows.x1 + rows.x2 > 12) * 3, rows.x3 % 3
    whole = gputree.DecisionTreeClassifier(max_depth=5, backend="numpy").fit(rows, labels, weights)
    with (
        cudf.imported(),
        LocalCluster(n_workers=1, processes=False, **LOOPBACK) as cluster,
        Client(cluster),
    ):
        move = cudf.from_pandas if library == "cudf" else lambda part: cuda.asarray(part.to_numpy())
        parts = {
            (number, start): move(values[start : start + 30_000])
            for number, values in enumerate((rows, labels, weights))
            for start in range(0, len(rows), 30_000)
        }
        # Looked up on the worker, which is a thread: sending the parts would take them through the host.
        with mock.patch.dict(ON_GPU, parts):
            lazy = [[dask.delayed(on_gpu)(*key) for key in parts if key[0] == number] for number in range(3)]
            counters = emulated_gpu.reset_counters()
            model = gputree.dask.DecisionTreeClassifier(max_depth=5, backend="cuda").fit(*lazy)
    assert_same_tree(model.tree_, whole.tree_)
    # The sample for the bins' edges, the weights, row numbers and histograms do travel.
    assert max(counters.bytes_to_host, counters.bytes_to_device) < rows.to_numpy().nbytes / 2
