"""The ways of rows through a fitted tree."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from gputree.arrays import Array
from gputree.model.tree import LEAF, Tree

# Pairs of a grid point and a node that partial dependence holds at once.
_MAX_PAIRS = 2**22


def climb(tree: Tree, leaves: Array) -> Iterator[tuple[Array, Array]]:
    """Yield rows and the nodes they are at, from their leaves up to the root, one step at a time."""
    parents = tree.parents()
    rows, nodes = np.arange(len(leaves)), leaves
    while len(rows):
        yield rows, nodes
        below_root = nodes != 0
        rows, nodes = rows[below_root], parents[nodes[below_root]]


def path_matrix(tree: Tree, leaves: Array) -> sparse.csr_matrix:
    """[rows, nodes], with a 1 for each node on a row's way to its leaf."""
    ends = np.cumsum(tree.compute_node_depths()[leaves])
    visited = np.empty(ends[-1], np.intp)
    for step, (rows, nodes) in enumerate(climb(tree, leaves), start=1):
        visited[ends[rows] - step] = nodes
    return sparse.csr_matrix(
        (np.ones(len(visited), np.intp), visited, np.append(0, ends)), shape=(len(leaves), tree.node_count)
    )


def mean_predictions(tree: Tree, grid: Array, features: Array) -> Array:
    """[outputs, points]: the prediction for given values of some features, averaged over the others.

    At a split on any other feature a point goes both ways, in the shares that the training rows did.
    """
    grid_column = np.full(tree.n_features, -1)
    grid_column[features] = np.arange(len(features))
    step = max(1, _MAX_PAIRS // tree.n_leaves)
    blocks = (grid[start : start + step] for start in range(0, len(grid), step))
    return np.concatenate([_mean_predictions(tree, block, grid_column) for block in blocks]).T


def _mean_predictions(tree: Tree, grid: Array, grid_column: Array) -> Array:
    means = np.zeros((len(grid), tree.n_outputs))
    points, nodes, shares = np.arange(len(grid)), np.zeros(len(grid), np.intp), np.ones(len(grid))
    while len(points):
        leaf = tree.children_left[nodes] == LEAF
        np.add.at(means, points[leaf], shares[leaf, None] * tree.value[nodes[leaf], :, 0])
        points, nodes, shares = points[~leaf], nodes[~leaf], shares[~leaf]
        children = np.stack([tree.children_left[nodes], tree.children_right[nodes]])
        sides = tree.weighted_n_node_samples[children] / tree.weighted_n_node_samples[nodes]
        columns = grid_column[tree.feature[nodes]]
        given = columns >= 0
        left = _goes_left(tree, nodes[given], grid[points[given], columns[given]])
        sides[:, given] = left, ~left
        side, pair = np.nonzero(sides)
        points, nodes, shares = points[pair], children[side, pair], shares[pair] * sides[side, pair]
    return means


def _goes_left(tree: Tree, nodes: Array, values: Array) -> Array:
    missing = np.isnan(values)
    left = np.where(missing, tree.missing_go_to_left[nodes] != 0, values <= tree.threshold[nodes])
    by_set = (tree.category_set[nodes] >= 0) & ~missing
    left[by_set] = tree.left_categories[tree.category_set[nodes[by_set]], values[by_set].astype(np.intp)]
    return left
