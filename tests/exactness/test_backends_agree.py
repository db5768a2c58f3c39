"""CUDA and the compiled CPU backend grow NumPy's tree, bit for bit."""

import pytest

from tests.exactness.growing import HISTOGRAMS, PATHS, draw_sizes, grow
from tests.exactness.real import REAL_TASKS, real_task
from tests.exactness.tasks import (
    COLUMNS,
    DTYPES,
    FEATURES,
    LAYOUTS,
    TARGETS,
    WEIGHTS,
    make_task,
    mixed_task,
    typed_task,
    wide_task,
)
from tests.tools import HOSTS
from tests.trees import assert_same_tree

pytestmark = pytest.mark.usefixtures("cuda")

# Large nodes take histograms and small ones are sorted, even in a tree of few rows.
BOTH_PATHS = {"small_node_rows": 48}


def assert_backends_agree(task, sizes=BOTH_PATHS):
    expected = grow(task)
    for backend in ("cuda", *HOSTS[1:]):
        assert_same_tree(grow(task, backend, **sizes), expected)


def small_task(**traits):
    return make_task(18, **{"rows": 300, "max_bins": 8, "max_depth": 4} | traits)


@pytest.mark.parametrize("feature", FEATURES)
def test_features(feature):
    assert_backends_agree(small_task(rows=1200, max_bins=255, max_depth=6, **FEATURES[feature]), {})


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("feature", FEATURES)
def test_every_feature_on_every_path(feature, path):
    assert_backends_agree(small_task(**FEATURES[feature]), PATHS[path])


@pytest.mark.parametrize("kind", COLUMNS)
def test_kinds_of_column(kind):
    assert_backends_agree(small_task(columns=(kind,), missing=0.1))


@pytest.mark.parametrize("kind", ["subnormal float32", "neighbours float32", "infinite"])
def test_float32_values(kind):
    task = small_task(columns=(kind,), missing=0.1)
    assert_backends_agree(task.but(X=task.X.astype("f4")))


@pytest.mark.parametrize(("target", "weights"), list(zip([*TARGETS, "plain"], WEIGHTS, strict=True)))
@pytest.mark.parametrize("criterion", ["squared_error", "poisson"])
def test_scales_of_target_and_weight(criterion, target, weights):
    assert_backends_agree(
        small_task(criterion=criterion, target=target, weights=weights, columns=("normal",))
    )


@pytest.mark.parametrize("dtype", DTYPES)
def test_types_of_feature(dtype):
    assert_backends_agree(typed_task(dtype).but(max_depth=3))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_memory_layout(layout):
    task = small_task(max_depth=3)
    assert_backends_agree(task.but(X=LAYOUTS[layout](task.X)))


@pytest.mark.parametrize("order", ["C", "F"])
def test_rows_on_the_device(cuda, order, backend):
    task = small_task(missing=0.1, weights="fractions")
    on_device = task.but(X=cuda.asarray(task.X, order=order), weights=cuda.asarray(task.weights))
    assert_same_tree(grow(on_device, backend, **BOTH_PATHS), grow(task))


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
def test_more_classes_than_shared_memory_holds(criterion):
    task = small_task(
        criterion=criterion, rows=600, columns=("normal",), classes=300, max_bins=255, max_depth=2
    )
    assert_backends_agree(task, HISTOGRAMS)


def test_more_features_than_shared_memory_holds():
    assert_backends_agree(small_task(columns=("normal",) * 70, classes=3, max_bins=255, max_depth=2))


@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
def test_a_tree_grown_to_its_last_leaf(criterion):
    assert_backends_agree(small_task(criterion=criterion, max_depth=None), {})


def test_a_node_that_spans_many_blocks():
    assert_backends_agree(small_task(rows=20_000, columns=("normal", "spike"), max_bins=255, max_depth=2), {})


@pytest.mark.parametrize(
    "seed", [*range(200, 230), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(230, 400))]
)
def test_mixed_tasks(seed):
    task = mixed_task(seed, max_rows=200)
    assert_backends_agree(task.but(max_depth=task.max_depth or 4), draw_sizes(seed))


@pytest.mark.parametrize(
    "seed", [*range(12), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(12, 150))]
)
def test_wide_and_penalised_tasks(seed):
    task = wide_task(seed)
    assert_backends_agree(task.but(max_depth=task.max_depth or 4), draw_sizes(seed))


@pytest.mark.parametrize("criterion", ["entropy", "squared_error"])
def test_more_categories_than_one_warp_sorts(criterion):
    task = small_task(criterion=criterion, rows=2500, columns=(), categories=(1500, 3000), max_depth=2)
    assert_backends_agree(task.but(penalised=(1,)))


@pytest.mark.parametrize(("rows", "depth"), [(1000, 5), pytest.param(5000, 8, marks=pytest.mark.slow)])
@pytest.mark.parametrize(("name", "criterion"), REAL_TASKS)
def test_real_data(name, criterion, rows, depth):
    assert_backends_agree(real_task(name, criterion, rows, max_depth=depth), {})
