"""CuPy in, CuPy out; and a model leaves its GPU behind."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gputree
from gputree import DecisionTreeClassifier, DecisionTreeRegressor
from tests.estimators.samples import noisy_classes, noisy_regression
from tests.trees import assert_same_tree


@pytest.mark.parametrize(
    "relabel",
    [lambda y: y, lambda y: y > 0, lambda y: 7 * y - 3, lambda y: y * 2**40, lambda y: y.astype("f4")],
    ids=["codes", "booleans", "gaps", "large", "floats"],
)
def test_a_classifier_takes_and_gives_device_arrays(cuda, backend, relabel):
    X, y = noisy_classes(50)
    y, weights = relabel(y), np.arange(50) % 3
    arguments = {"max_depth": 2, "class_weight": "balanced"}
    expected = DecisionTreeClassifier(backend="numpy", **arguments).fit(X, y, weights)
    on_device = [cuda.asarray(array) for array in (X, y, weights)]
    model = DecisionTreeClassifier(backend=backend, **arguments).fit(*on_device)
    assert_same_tree(model.tree_, expected.tree_)
    assert_array_equal(model.classes_, expected.classes_, strict=True)
    for method in ("predict", "predict_proba", "predict_log_proba", "apply"):
        assert_array_equal(
            getattr(model, method)(on_device[0]).get(), getattr(expected, method)(X), strict=True
        )
    assert model.score(*on_device) == expected.score(X, y, weights)
    assert (model.decision_path(on_device[0]) != expected.decision_path(X)).nnz == 0


@pytest.mark.parametrize("weights_on_device", [False, True])
def test_a_regressor_with_categories_and_several_outputs(cuda, weights_on_device):
    X, y = noisy_regression(50)
    X[:, 1], y, weights = 10 * np.round(X[:, 1]), np.column_stack([y**2, np.exp(y)]), np.arange(50.0)
    arguments = {"criterion": "poisson", "max_depth": 3, "categorical_features": [1]}
    expected = DecisionTreeRegressor(backend="numpy", **arguments).fit(X, y, weights)
    device_X = cuda.asarray(X)
    rest = (y, cuda.asarray(weights)) if weights_on_device else (cuda.asarray(y), weights)
    model = DecisionTreeRegressor(backend="cuda", **arguments).fit(device_X, *rest)
    assert_array_equal(model.predict(device_X).get(), expected.predict(X))
    assert_array_equal(device_X.get(), X)


@pytest.mark.parametrize("homes", [(1, 1, 1), (1, 0, 1), (0, 1, 0), (1, None, 0), (None, 1, 1)], ids=str)
@pytest.mark.parametrize(
    ("kind", "arguments"),
    [
        (DecisionTreeClassifier, {"class_weight": "balanced", "categorical_features": [1]}),
        (DecisionTreeRegressor, {"criterion": "poisson"}),
        (gputree.DecisionTreeClassifierCV, {"cv": 2}),
    ],
)
def test_input_on_a_gpu_that_is_not_the_current_one(emulated_gpu, cuda, backend, kind, arguments, homes):
    def place(array, home):
        with cuda.cuda.Device(home):
            return array if home is None else cuda.asarray(array)

    X, y = noisy_classes(40)
    X[:, 1] = 10 * np.round(X[:, 1])
    on_host = X.astype(np.float16), 3 * y + 1, np.arange(1, 41, dtype=np.float32)
    expected = kind(backend="numpy", max_depth=2, **arguments).fit(*on_host)
    placed = [place(array, home) for array, home in zip(on_host, homes, strict=True)]
    model = kind(backend=backend, max_depth=2, **arguments).fit(*placed)
    assert_same_tree(model.tree_, expected.tree_)
    assert model.score(*placed) == expected.score(*on_host)
    assert str(model.explain(placed[0][:1])) == str(expected.explain(on_host[0][:1]))
    if homes[0] is not None:
        assert model.predict(placed[0]).device.id == model.apply(placed[0]).device.id == homes[0]
    assert cuda.cuda.runtime.getDevice() == 0


def test_subnormal_float32_targets_and_weights_keep_their_values(cuda):
    X, y = noisy_regression(50)
    y = (np.column_stack([y, -y, y**2]) * 1e-40).astype(np.float32)
    weights = (np.arange(100) * 1e-42).astype(np.float32)
    y[0], weights[2] = -0.0, -0.0
    expected = DecisionTreeRegressor(backend="numpy", max_depth=3).fit(X, y[:, ::2], weights[::2])
    assert expected.get_depth() == 3
    model = DecisionTreeRegressor(max_depth=3).fit(X, cuda.asarray(y)[:, ::2], cuda.asarray(weights)[::2])
    assert_same_tree(model.tree_, expected.tree_)


def test_predicting_on_the_device_leaves_the_pools_blocks(cuda, fast_emulation):
    X = cuda.asarray(np.eye(2))
    model = DecisionTreeClassifier().fit(X, [0, 1])
    cuda.empty(100 << 20, np.uint8)
    model.predict(X)
    assert cuda.get_default_memory_pool().total_bytes() >= 100 << 20


def test_text_labels_come_back_on_the_host(cuda):
    X = cuda.asarray(np.eye(2))
    assert DecisionTreeClassifier().fit(X, ["a", "b"]).predict(X).tolist() == ["a", "b"]


def test_the_builder_gets_the_arrays_where_they_lie(cuda, replace_growing):
    def stop(data, *_):
        raise InterruptedError(data)

    replace_growing(stop)
    X, y = noisy_classes()
    X, y, weights = (cuda.asarray(array) for array in (X, np.column_stack([y, 5 * y]), np.ones(len(y))))
    with pytest.raises(InterruptedError) as stopped:
        DecisionTreeClassifier().fit(X, y, weights)
    (data,) = stopped.value.args
    assert (data.X.data.ptr, data.weights.data.ptr) == (X.data.ptr, weights.data.ptr)
    assert_array_equal(data.targets.get(), (y.get() // [1, 5]).astype(np.int32), strict=True)


@pytest.mark.parametrize(
    ("y", "weights", "message"),
    [
        ([0, np.nan], [1, 1], "NaN"),
        ([0, 0.5], [1, 1], "continuous"),
        ([1, 1e-40], [1, 1], "continuous"),
        ([0, 1], [1, -1], "negative"),
        ([0, 1], [1, -1e-40], "negative"),
        ([0, 1], [1, np.nan], "NaN"),
        ([0, 1], [1, np.inf], "infinity"),
    ],
)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_bad_input_on_the_device(cuda, y, weights, message, dtype):
    with pytest.raises(ValueError, match=message):
        DecisionTreeClassifier().fit(
            *(cuda.asarray(np.array(array, dtype)) for array in (np.eye(2), y, weights))
        )


def test_integers_that_float64_merges_on_the_device(cuda):
    with pytest.raises(ValueError, match="Column 0 has distinct numbers"):
        DecisionTreeClassifier().fit(cuda.asarray(np.array([[2**53], [2**53 + 1]])), [0, 1])


def test_cross_validation_on_the_device(cuda):
    X, y = noisy_classes(40)
    expected = gputree.DecisionTreeClassifierCV(cv=2, max_depth=2, backend="numpy").fit(X, y)
    model = gputree.DecisionTreeClassifierCV(cv=2, max_depth=2).fit(cuda.asarray(X), cuda.asarray(y))
    assert model.backend_ == "cuda"
    assert_array_equal(model.cv_scores_, expected.cv_scores_)


def test_a_model_from_a_gpu_predicts_where_cupy_is_absent(cuda):
    X, y = noisy_classes(40)
    model = DecisionTreeClassifier(backend="cuda", max_depth=3).fit(cuda.asarray(X), cuda.asarray(y))
    # Arrays need neither Arrow nor pandas, so those are absent too.
    script = (
        "import pickle, sys; sys.modules.update(cupy=None, pyarrow=None, pandas=None);"
        "model, X, y = pickle.load(sys.stdin.buffer); print(model.predict(X).tolist());"
        "model.set_params(backend='numpy').fit(X, y.astype(str).astype(object))"
    )
    run = subprocess.run(
        [sys.executable, "-c", script], input=pickle.dumps((model, X, y)), capture_output=True
    )
    assert (run.returncode, run.stderr.decode()) == (0, "")
    assert run.stdout.decode().strip() == str(model.predict(X).tolist())


CATEGORIES = {
    "float32": np.array([0.0, -0.0, 1e-45, 3e-45, -7.5, np.nan, -np.nan, np.inf], np.float32),
    "float64": np.array([0.0, 1.0, 2.0, 5e-324, np.nan]),
    "int8": np.array([-128, -1, 0, 127], np.int8),
    "int64": np.array([-(2**63), 2**60, 2**60 + 1, 3]),
    "bool": np.array([False, True]),
}


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("kind", CATEGORIES)
def test_only_the_distinct_values_of_a_categorical_column_leave_the_device(
    emulated_gpu, cuda, fast_emulation, kind, weighted
):
    def bytes_to_host(n_rows):
        places = np.random.default_rng(0).integers(len(CATEGORIES[kind]), size=(n_rows, 2))
        X, y = CATEGORIES[kind][places], places.sum(axis=1) % 2
        weights = 0.5 * (places[:, 0] > 0) if weighted else None
        arguments = {"categorical_features": [0, 1], "max_depth": 2, "random_state": 0}
        expected = DecisionTreeClassifier(backend="numpy", **arguments).fit(X, y, weights)
        on_device = [None if array is None else cuda.asarray(array) for array in (X, y, weights)]
        counters = emulated_gpu.reset_counters()
        model = DecisionTreeClassifier(backend="cuda", **arguments).fit(*on_device)
        leaves, moved = model.apply(on_device[0]), counters.bytes_to_host
        assert_same_tree(model.tree_, expected.tree_)
        assert_array_equal(leaves.get(), expected.apply(X))
        return moved

    # Both are larger than the sample.
    assert bytes_to_host(50_000) - bytes_to_host(35_000) < 1000


def test_unseen_categories_on_the_device_get_the_same_warning(cuda):
    X = np.arange(40.0)[:, None] % 4
    model = DecisionTreeClassifier(backend="cuda", categorical_features=[0]).fit(X, X[:, 0] % 2)
    with pytest.warns(gputree.exceptions.UnseenCategoryWarning, match="in 30 of its 40 values.* One is 4,"):
        model.predict(cuda.asarray(X + 3))
