"""The tree's own work: routing rows, and extracting subtrees."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from gputree import DecisionTreeRegressor
from gputree.model.tree import LEAF, NODE_ARRAYS
from tests.trees import assert_same_tree


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    X = rng.integers(0, 12, (400, 3)).astype(np.float64)
    y = np.sin(X).sum(axis=1) + rng.normal(size=400)
    X[rng.random(X.shape) < 0.1] = np.nan
    return X, y


@pytest.fixture(scope="module")
def tree(rows):
    tree = DecisionTreeRegressor(categorical_features=[0, 2], backend="numpy").fit(*rows).tree_
    assert set(tree.missing_go_to_left[tree.category_set >= 0]) == {0, 1}
    return tree


def documented_leaf(tree, row, node=0):
    while tree.children_left[node] != LEAF:
        value = row[tree.feature[node]]
        if np.isnan(value):
            left = tree.missing_go_to_left[node]
        elif tree.category_set[node] >= 0:
            left = tree.left_categories[tree.category_set[node], int(value)]
        else:
            left = value <= tree.threshold[node]
        node = tree.children_left[node] if left else tree.children_right[node]
    return node


@pytest.mark.parametrize(
    "form",
    [
        np.asarray,
        np.asfortranarray,
        lambda X: X[::-1].copy()[::-1],
        lambda X: X.repeat(2, axis=1)[:, ::2],
        lambda X: X.astype(">f4"),
        lambda X: X.astype(np.float16),
        lambda X: np.ma.masked_equal(np.nan_to_num(X, nan=99).astype(int), 99),
        np.ndarray.tolist,
        pd.DataFrame,
        sparse.coo_array,
    ],
)
def test_apply_follows_the_documented_arrays(tree, rows, form):
    X = rows[0]
    assert_array_equal(tree.apply(form(X)), [documented_leaf(tree, row) for row in X])
    assert_array_equal(np.ravel(tree.decision_path(form(X)).sum(axis=0)), tree.n_node_samples)


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint8, np.uint64])
def test_apply_takes_whole_numbers_of_any_type(tree, rows, dtype):
    X = np.nan_to_num(rows[0]).astype(dtype)
    assert_array_equal(tree.apply(X), tree.apply(X.astype(float)))


def test_apply_does_not_copy_the_rows(tree):
    X = np.broadcast_to(np.float64(3), (1_000_000, 3))
    tracemalloc.start()
    try:
        leaves = tree.apply(X)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < leaves.nbytes + X.nbytes / 4
    assert set(leaves.tolist()) == {documented_leaf(tree, X[0])}


@pytest.mark.parametrize("value", [np.nan, -1, -7, 12, 255, 1e300, np.inf, -np.inf])
def test_what_is_no_code_goes_as_missing_values_do(tree, value):
    splits = np.flatnonzero(tree.category_set >= 0)
    assert_array_equal(tree.goes_left(splits, np.full(len(splits), value)), tree.missing_go_to_left[splits])


def test_left_categories_is_made_once_and_cannot_be_changed(tree):
    assert tree.left_categories is tree.left_categories
    assert tree.left_categories.shape == (tree.n_category_sets, 255)
    with pytest.raises(ValueError, match="read-only"):
        tree.left_categories[0, 0] = True
    with pytest.raises(AttributeError):
        tree.left_categories = None


@pytest.mark.parametrize("root", [0, 2, 5, -1])
def test_collapse_extracts_any_root_from_nodes_in_any_order(tree, rows, root):
    root, nothing = root % tree.node_count, np.zeros(tree.node_count, bool)
    order = np.random.default_rng(0).permutation(tree.node_count)
    number = np.append(np.argsort(order), LEAF)
    shuffled = replace(tree, **{name: getattr(tree, name)[order] for name in NODE_ARRAYS})
    shuffled.children_left = number[shuffled.children_left]
    shuffled.children_right = number[shuffled.children_right]

    subtree = shuffled.collapse(nothing, number[root])
    assert_same_tree(subtree, tree.collapse(nothing, root) if root else tree)
    leaves = [documented_leaf(tree, row, root) for row in rows[0]]
    assert_array_equal(subtree.predict(rows[0]), tree.value[leaves, 0])
    assert_array_equal(subtree.category_set[subtree.category_set >= 0], np.arange(subtree.n_category_sets))


@pytest.mark.parametrize("use", [lambda tree, X: tree.apply(X), lambda tree, X: tree.max_depth])
@pytest.mark.parametrize("to", [0, 2])
def test_a_tree_edited_into_a_cycle_is_refused(tree, rows, use, to):
    left, right = tree.children_left.copy(), tree.children_right.copy()
    left[2] = right[2] = to
    with pytest.raises(ValueError, match="malformed: node 2 has a child that is out of range"):
        use(replace(tree, children_left=left, children_right=right), rows[0])
