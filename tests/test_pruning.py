"""Pruning, against scikit-learn's on trees that it grew, and against the definition."""

from itertools import pairwise

import numpy as np
import pytest
import sklearn.tree

from gputree.model.pruning import prune, pruning_path
from gputree.model.tree import LEAF, NODE_ARRAYS, Tree
from tests.trees import assert_same_tree


def converted(model) -> Tree:
    theirs = model.tree_
    ours = ("category_set", "float32_ties")
    arrays = {name: np.array(getattr(theirs, name)) for name in NODE_ARRAYS if name not in ours}
    tree = Tree(
        n_categories=np.zeros(theirs.n_features, np.intp),
        n_features=theirs.n_features,
        n_classes=theirs.n_classes,
        float32_ties=np.zeros(theirs.node_count, np.uint8),
        category_set=np.full(theirs.node_count, -1),
        category_offsets=np.zeros(1, np.intp),
        category_codes=np.empty(0, np.int32),
        **arrays,
    )
    return tree.collapse(np.zeros(tree.node_count, bool))


def regression(seed, **parameters):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(300, 3))
    data = X, X[:, 0] * X[:, 1] + rng.normal(size=300), rng.uniform(0.1, 2, 300)
    return sklearn.tree.DecisionTreeRegressor(random_state=0, **parameters).fit(*data), data


def cost(tree, alpha):
    leaves = tree.children_left == LEAF
    weights = tree.weighted_n_node_samples
    return weights[leaves] @ tree.impurity[leaves] / weights[0] + alpha * tree.n_leaves


def least_cost(tree, alpha, node=0):
    as_leaf = (
        tree.weighted_n_node_samples[node] * tree.impurity[node] / tree.weighted_n_node_samples[0] + alpha
    )
    if tree.children_left[node] == LEAF:
        return as_leaf
    children = tree.children_left[node], tree.children_right[node]
    return min(as_leaf, sum(least_cost(tree, alpha, child) for child in children))


@pytest.mark.parametrize("seed", range(5))
def test_the_path_and_the_pruned_trees_are_scikit_learns(seed):
    model, data = regression(seed)
    expected = model.cost_complexity_pruning_path(*data)
    tree = converted(model)
    alphas, impurities = pruning_path(tree)
    np.testing.assert_allclose(alphas, expected.ccp_alphas, rtol=1e-8, atol=1e-14)
    np.testing.assert_allclose(impurities, expected.impurities, rtol=1e-8, atol=1e-14)
    for low, high in list(pairwise(alphas))[::25]:
        middle = (low + high) / 2
        assert_same_tree(prune(tree, middle), converted(regression(seed, ccp_alpha=middle)[0]))


@pytest.mark.parametrize("seed", range(5))
def test_with_many_ties_every_alpha_gives_a_tree_of_least_cost(seed):
    rng = np.random.default_rng(seed)
    model = sklearn.tree.DecisionTreeClassifier(random_state=0)
    tree = converted(model.fit(rng.integers(0, 4, (200, 4)), rng.integers(0, 3, 200)))
    alphas, impurities = pruning_path(tree)
    assert np.all(np.diff(alphas) >= 0)
    for alpha in np.unique(alphas[alphas > 0]):
        pruned = prune(tree, alpha)
        assert cost(pruned, alpha) == pytest.approx(least_cost(tree, alpha))
        assert cost(pruned, 0) == pytest.approx(impurities[alphas == alpha][-1])


def test_a_step_is_taken_at_exactly_its_alpha_even_in_a_tree_pruned_before():
    tree = converted(regression(0)[0])
    alphas, _ = pruning_path(tree)
    earlier = tree
    for alpha in alphas[1::7]:
        pruned = prune(tree, alpha)
        assert pruned.n_leaves < prune(tree, np.nextafter(alpha, 0)).n_leaves
        assert_same_tree(prune(earlier, alpha), pruned)
        earlier = pruned
    assert prune(tree, alphas[-1]).node_count == 1


def test_alpha_zero_keeps_a_split_of_no_gain():
    tree = converted(sklearn.tree.DecisionTreeClassifier().fit([[0], [0], [1], [1]], [0, 1, 0, 1]))
    assert (prune(tree, 0).node_count, prune(tree, 1e-300).node_count) == (3, 1)


def test_a_single_leaf():
    tree = converted(sklearn.tree.DecisionTreeClassifier().fit([[0], [0]], [0, 1]))
    assert [part.tolist() for part in pruning_path(tree)] == [[0], [0.5]]
    assert_same_tree(prune(tree, 1), tree)


def test_a_chain_deeper_than_the_recursion_limit():
    x = np.arange(1500)
    tree = converted(sklearn.tree.DecisionTreeClassifier().fit(x[:, None], x % 2))
    alphas, impurities = pruning_path(tree)
    assert (alphas[-1], impurities[-1]) == pytest.approx((0.5 / 1499, 0.5))
