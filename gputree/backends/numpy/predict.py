"""Walks blocks of rows down the tree, one level at a time."""

import numpy as np

from gputree.arrays import Array
from gputree.backends.numpy.matrix import Matrix
from gputree.backends.numpy.workers import start_workers
from gputree.backends.tuning import stretches
from gputree.model.tree import LEAF, Tree

# The rows of a block stay in the cache from one level to the next.
_BLOCK_BYTES = 2 << 20
_MIN_BLOCK_ROWS = 4096
_MAX_BLOCK_ROWS = 32768
_LEVELS_BETWEEN_CHECKS = 4


def find_leaves(tree: Tree, X: Array, threads: int) -> Array:
    leaves = np.zeros(len(X), np.int64)
    if tree.node_count > 1:
        block_rows = min(max(_BLOCK_BYTES // (X.shape[1] * X.itemsize), _MIN_BLOCK_ROWS), _MAX_BLOCK_ROWS)
        with start_workers(threads) as workers:
            workers.map(lambda rows: _walk(tree, X[rows], leaves[rows]), stretches(len(X), block_rows))
    return leaves


def _walk(tree: Tree, block: Array, leaves: Array) -> None:
    X = Matrix(block)
    rows = np.arange(len(block))
    nodes = np.zeros(len(block), np.intp)
    while len(rows):
        for _ in range(_LEVELS_BETWEEN_CHECKS):
            values = X.cells(rows, np.maximum(tree.feature.take(nodes), 0))
            right = values > tree.threshold.take(nodes)
            missing = np.isnan(values)
            if len(tree.left_categories):
                sets = tree.category_set.take(nodes)
                chosen = np.flatnonzero((sets >= 0) & ~missing)
                right[chosen] = ~tree.left_categories[sets[chosen], values[chosen].astype(np.intp)]
            if missing.any():
                right[missing] = tree.missing_go_to_left[nodes[missing]] == 0
            # Children are neighbours and follow their parent, so a row at a leaf stays there.
            children = tree.children_left.take(nodes)
            children += right
            np.maximum(nodes, children, out=nodes)
        leaves[rows] = nodes
        walking = np.flatnonzero(tree.children_left.take(nodes) != LEAF)
        rows, nodes = rows.take(walking), nodes.take(walking)
