"""The brute-force reference accepts the trees of seeded tasks."""

import numpy as np
import pytest

from tests.exactness.growing import assert_exact, grow
from tests.exactness.tasks import (
    COLUMNS,
    CRITERIA,
    DTYPES,
    RULES,
    TARGETS,
    WEIGHTS,
    make_task,
    mixed_task,
    typed_task,
    wide_task,
)
from tests.reference.task import Task
from tests.trees import assert_same_tree

each_criterion = pytest.mark.parametrize("criterion", CRITERIA)


@pytest.mark.parametrize("missing", [0, 0.2])
@pytest.mark.parametrize("kind", COLUMNS)
def test_kinds_of_column(kind, missing):
    assert_exact(make_task(1, columns=(kind, kind), missing=missing, max_bins=8, max_depth=8))


@pytest.mark.parametrize("dtype", DTYPES)
def test_types_of_feature(dtype):
    task = typed_task(dtype)
    assert_same_tree(assert_exact(task), grow(task.but(X=task.X.astype(np.float64))))


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
@pytest.mark.parametrize("classes", [1, 2, 3, 33, 256, 300])
def test_numbers_of_classes(criterion, classes):
    assert_exact(make_task(2, criterion, rows=600, classes=classes, max_bins=32, max_depth=5))


@each_criterion
@pytest.mark.parametrize("max_bins", [2, 3, 17, 254, 255])
def test_numbers_of_bins(criterion, max_bins):
    assert_exact(make_task(max_bins, criterion, rows=3000, max_bins=max_bins, max_depth=4))


@each_criterion
def test_labels_that_are_pure_noise(criterion):
    assert_exact(make_task(3, criterion, rows=30_000, columns=("normal",), noise=100, max_depth=3))


@each_criterion
@pytest.mark.parametrize("sign", [1, -1])
def test_a_rule_in_the_last_thousandth_of_a_skewed_column(criterion, sign):
    X = sign * np.random.default_rng(4).lognormal(0, 3, (20_000, 2))
    rare = sign * X[:, 1] > np.quantile(sign * X[:, 1], 0.999)
    tree = assert_exact(Task(X, rare[:, None] + int(criterion == "poisson"), criterion))
    assert sorted(tree.n_node_samples) == [20, 19_980, 20_000]


@pytest.mark.parametrize("criterion", ["squared_error", "poisson"])
@pytest.mark.parametrize("target", TARGETS)
def test_kinds_of_target(criterion, target):
    assert_exact(make_task(5, criterion, target=target, max_bins=8, max_depth=6))


@each_criterion
@pytest.mark.parametrize("weights", WEIGHTS)
def test_kinds_of_weight(criterion, weights):
    assert_exact(make_task(6, criterion, weights=weights, classes=3, missing=0.1, max_bins=8, max_depth=5))


@each_criterion
@pytest.mark.parametrize("weights", [None, "fractions"])
def test_several_outputs(criterion, weights):
    assert_exact(make_task(7, criterion, outputs=3, classes=4, weights=weights, max_bins=8, max_depth=5))


@each_criterion
@pytest.mark.parametrize(
    ("categories", "traits"),
    [
        ((2, 11), {}),
        ((40, 255), {"missing": 0.1, "weights": "fractions"}),
        ((8, 3), {"classes": 6, "outputs": 2}),
        ((7,), {"classes": 3, "missing": 0.1, "min_samples_leaf": 40}),
        ((30,), {"classes": 5, "outputs": 2}),
    ],
    ids=str,
)
def test_category_sets(criterion, categories, traits):
    task = make_task(
        8, criterion, columns=("spike",), categories=categories, max_bins=4, max_depth=5, **traits
    )
    assert len(assert_exact(task).left_categories)


@each_criterion
@pytest.mark.parametrize("rule", RULES)
def test_rules(criterion, rule):
    task = make_task(9, criterion, rows=200, rules=[rule], missing=0.1, weights="whole", max_bins=8)
    assert_exact(task)


@each_criterion
@pytest.mark.parametrize("splitter", ["hist", "random"])
def test_other_splitters_make_valid_trees(criterion, splitter):
    task = make_task(10, criterion, splitter=splitter, categories=(6,), missing=0.1, max_bins=6, max_depth=6)
    assert assert_exact(task).max_depth == 6


@pytest.mark.parametrize("seed", range(60))
def test_mixed_tasks(seed):
    assert_exact(mixed_task(seed, max_rows=200))


@pytest.mark.parametrize(
    "seed", [*range(40), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(40, 300))]
)
def test_wide_and_penalised_tasks(seed):
    assert_exact(wide_task(seed, max_rows=200 if seed < 40 else 1500))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(1000, 1400))
def test_larger_mixed_tasks(seed):
    assert_exact(mixed_task(seed, max_rows=2000))
