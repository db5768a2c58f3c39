"""Ties and random draws favour no column, and follow the seed."""

import numpy as np
import pytest
from scipy.stats import chisquare, kstest

from tests.exactness.growing import grow
from tests.exactness.tasks import CRITERIA, make_task
from tests.reference.task import Task

# The seeds are fixed. A fair choice would fail one test in a thousand of other seeds.
SIGNIFICANCE = 1e-3


def twelve_copies(criterion="gini", rows=3000, **parameters):
    task = make_task(15, criterion, rows=rows, columns=("normal",), noise=1, classes=4, **parameters)
    return task.but(X=task.X.repeat(12, axis=1))


def splits_by_feature(tree):
    return np.bincount(tree.feature[tree.feature >= 0], minlength=12)


@pytest.mark.parametrize("criterion", CRITERIA)
def test_identical_columns_share_the_splits(criterion):
    counts = splits_by_feature(grow(twelve_copies(criterion, max_depth=14)))
    assert counts.sum() > 120
    assert chisquare(counts).pvalue > SIGNIFICANCE


def test_noise_columns_share_the_importance():
    rng = np.random.default_rng(16)
    tree = grow(Task(rng.random((20_000, 12)), rng.integers(0, 2, (20_000, 1))))
    assert chisquare(splits_by_feature(tree)).pvalue > SIGNIFICANCE
    np.testing.assert_allclose(tree.compute_feature_importances(), 1 / 12, rtol=0.2)


def test_the_seed_decides_a_tie_at_the_root():
    task = twelve_copies(rows=10, max_depth=1)
    counts = sum(splits_by_feature(grow(task.but(random_state=seed))) for seed in range(180))
    assert counts.all()
    assert chisquare(counts).pvalue > SIGNIFICANCE


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("small_node_rows", [0, 256])
def test_a_tie_within_a_feature_goes_to_the_lowest_threshold(criterion, small_node_rows, backend):
    x = np.arange(60.0)[:, None]
    task = Task(x, (abs(x - 29.5) < 10) + int(criterion == "poisson"), criterion, max_bins=4, max_depth=1)
    assert grow(task, backend, small_node_rows=small_node_rows).threshold[0] == 19.5


def test_max_features_draws_columns_evenly_whatever_their_worth():
    task = make_task(17, rows=2000, columns=("normal",) * 12, max_features=1)
    task = task.but(y=(task.X[:, :1] + task.y > 0.5).astype(int))
    roots = [grow(task.but(random_state=seed, max_depth=1)).feature[0] for seed in range(120)]
    assert chisquare(np.bincount(roots, minlength=12)).pvalue > SIGNIFICANCE


def test_max_features_goes_on_past_constant_columns():
    X = np.zeros((64, 12))
    X[:, 7] = np.arange(64)
    assert grow(Task(X, X[:, 7:8], "squared_error", max_features=1)).n_leaves == 64


def test_random_thresholds_are_uniform_between_the_ends_of_the_node():
    x = np.exp(np.arange(10.0))[:, None]
    task = Task(x, np.arange(10)[:, None], splitter="random", max_depth=1)
    thresholds = [grow(task.but(random_state=seed)).threshold[0] for seed in range(150)]
    assert kstest(thresholds, "uniform", args=(x.min(), np.ptp(x))).pvalue > SIGNIFICANCE
