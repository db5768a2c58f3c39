"""cuDF's frames and series, through a strict stand-in."""

import numpy as np
import pandas as pd
import pytest

from gputree import DecisionTreeClassifier, DecisionTreeRegressor
from gputree.backends import to_host
from gputree.estimators.cudf_input import device_table
from tests.emulator import cudf as standin
from tests.trees import assert_same_tree

N_ROWS = 4000
RNG = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "price": np.where(RNG.random(N_ROWS) < 0.2, np.nan, RNG.normal(size=N_ROWS)).astype(np.float32),
        "visits": pd.Series(RNG.integers(0, 9, N_ROWS), dtype="Int32").mask(RNG.random(N_ROWS) < 0.2),
        "id": 2**40 + RNG.integers(0, 50, N_ROWS),
    }
)
Y = (X.price.isna() | (X.visits.fillna(9) > 5) ^ (X.id % 2**40 > 20)).astype(np.int64)


@pytest.fixture
def cudf(cuda, fast_emulation):
    with standin.imported() as module:
        yield module


@pytest.mark.parametrize("estimator", [DecisionTreeClassifier, DecisionTreeRegressor])
def test_a_frame_of_numbers_gives_the_model_that_pandas_gives(cuda, cudf, estimator):
    weights = X.id % 3 / 2
    model = estimator(max_depth=4, backend="cuda").fit(*map(cudf.from_pandas, (X, Y, weights)))
    expected = estimator(max_depth=4, backend="numpy").fit(X, Y, weights)
    assert_same_tree(model.tree_, expected.tree_)
    assert list(model.feature_names_in_) == list(X)
    predictions = model.predict(cudf.from_pandas(X))
    assert isinstance(predictions, cuda.ndarray)
    np.testing.assert_array_equal(predictions.get(), expected.predict(X))


def test_ordered_levels_and_dates_as_text_are_read_as_in_pandas(cudf):
    sizes = pd.Categorical(["low", "medium", "low"], ["low", "medium", "high"], ordered=True)
    frame = pd.DataFrame({"size": sizes, "day": np.array(["2024-01-01", "2024-01-01", "2024-01-09"], object)})
    model = DecisionTreeRegressor(backend="cuda").fit(cudf.from_pandas(frame), [0, 9, 1])
    expected = DecisionTreeRegressor(backend="numpy").fit(frame, [0, 9, 1])
    assert_same_tree(model.tree_, expected.tree_)
    assert model._record().columns == expected._record().columns
    assert model._record().columns[0].ordered


def test_the_rows_of_a_frame_never_reach_the_host(emulated_gpu, cudf):
    frame = cudf.from_pandas(X)
    model = DecisionTreeClassifier(max_depth=3, backend="numpy").fit(X, Y).set_params(backend="cuda")
    counters = emulated_gpu.reset_counters()
    model.predict(frame)
    assert counters.bytes_to_host < 100


@pytest.mark.parametrize(
    ("columns", "dtype"),
    [
        ([np.float32([1e-40, np.nan]), np.int64([2**24, -(2**24)]), np.uint8([0, 255])], np.float32),
        ([np.float32([1e-40, 0.1]), np.int32([0, 2**24 + 1])], np.float64),
        ([np.float64([0.1, np.inf]), pd.array([-(2**53), None], "Int64")], np.float64),
    ],
)
def test_no_value_is_rounded_and_nulls_are_nan(cudf, columns, dtype):
    frame = pd.DataFrame(dict(enumerate(columns)))
    table = device_table(cudf.from_pandas(frame))
    assert (table.matrix.dtype, table.names) == (dtype, None)
    np.testing.assert_array_equal(to_host(table.matrix), frame.to_numpy(np.float64, na_value=np.nan))


@pytest.mark.parametrize("column", [[2**53 + 1], [-(2**63)], [True], ["text"], pd.to_datetime(["2020"])])
def test_other_frames_are_left_to_the_host(cudf, column):
    assert device_table(cudf.from_pandas(pd.DataFrame({"a": [0.5], "b": column}))) is None


@pytest.mark.parametrize(
    "values",
    [
        Y.astype("Int64").mask(Y.index == 5),
        Y.astype(np.float32).mask(Y.index == 5),
        Y.astype(str).mask(Y.index == 5),
        X,
    ],
    ids=["integers", "floats", "text", "frame"],
)
@pytest.mark.parametrize("argument", ["y", "sample_weight"])
def test_nulls_in_targets_or_weights_get_our_message(cudf, argument, values):
    given = {"y": Y, argument: cudf.from_pandas(values)}
    with pytest.raises(ValueError, match=f"Input {argument} contains NaN or another missing value"):
        DecisionTreeClassifier().fit(X, **given)


@pytest.mark.parametrize(
    "y",
    [
        Y.map({0: "no", 1: "yes"}),
        pd.DataFrame({"a": Y, "b": X.id % 3}),
        pd.DataFrame({"a": Y, "b": (X.id % 3).astype(np.int8)}),
    ],
    ids=["text", "two outputs", "two types"],
)
def test_targets_that_are_no_device_array(cudf, y):
    model = DecisionTreeClassifier(max_depth=2, backend="cuda").fit(cudf.from_pandas(X), cudf.from_pandas(y))
    expected = DecisionTreeClassifier(max_depth=2, backend="numpy").fit(X, y)
    assert_same_tree(model.tree_, expected.tree_)
    np.testing.assert_equal(model.classes_, expected.classes_)


@pytest.mark.parametrize("on_device", [("X", "y", "sample_weight"), ("X",), ("y",), ("sample_weight",)])
def test_only_cudfs_own_work_uses_its_allocator(cuda, cudf, on_device):
    # With no nulls, the stand-in itself allocates nothing.
    host = {"X": X[["id"]], "y": Y * 3, "sample_weight": (X.id % 3).astype(np.float32)}
    given = host | {name: cudf.from_pandas(host[name]) for name in on_device}
    model = DecisionTreeClassifier(max_depth=2, backend="cuda", categorical_features=["id"])
    ours = cuda.cuda.get_allocator()
    cuda.cuda.set_allocator(lambda size: pytest.fail("the process's allocator was used"))
    try:
        score = model.fit(**given).score(**given)
    finally:
        cuda.cuda.set_allocator(ours)
    assert score == model.fit(**host).score(**host)
