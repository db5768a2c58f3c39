"""Partial dependence from the tree alone, with no rows."""

import numpy as np

from gputree.arrays import Array
from gputree.model.tree import LEAF, Tree

# Pairs of a grid point and a node that are held at once.
_MAX_PAIRS = 2**22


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
        left = tree.goes_left(nodes[given], grid[points[given], columns[given]])
        sides[:, given] = left, ~left
        side, pair = np.nonzero(sides)
        points, nodes, shares = points[pair], children[side, pair], shares[pair] * sides[side, pair]
    return means
