"""The brute-force reference accepts the trees of real data sets."""

import numpy as np
import pytest

from tests.exactness.growing import grow
from tests.exactness.real import REAL_TASKS, real_task
from tests.reference.checker import check_tree
from tests.tools import HOSTS
from tests.trees import assert_same_tree

each_data_set = pytest.mark.parametrize(("name", "criterion"), REAL_TASKS)


def assert_accepted(task):
    tree = grow(task)
    check_tree(tree, task)
    assert_same_tree(grow(task, HOSTS[-1], threads=2), tree)


@each_data_set
def test_the_top_of_a_large_sample(name, criterion):
    assert_accepted(real_task(name, criterion, rows=20_000, max_depth=5))


@each_data_set
def test_the_whole_tree_of_a_small_sample(name, criterion):
    assert_accepted(real_task(name, criterion, rows=300))


@pytest.mark.parametrize(("name", "criterion"), [("adult", "entropy"), ("california", "poisson")])
def test_weights_and_rules(name, criterion):
    task = real_task(name, criterion, rows=5000, min_samples_leaf=20, max_leaf_nodes=40)
    assert_accepted(task.but(weights=np.random.default_rng(0).exponential(size=5000)))


@pytest.mark.slow
@each_data_set
def test_every_row(name, criterion):
    assert_accepted(real_task(name, criterion, max_depth=14 if name == "flights" else None))
