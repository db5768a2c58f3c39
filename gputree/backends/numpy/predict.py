"""Walks blocks of rows down the tree, over threads."""

import numpy as np

from gputree.arrays import Array
from gputree.backends.numpy.workers import start_workers
from gputree.backends.tuning import stretches
from gputree.model.tree import Tree

_BLOCK_ROWS = 16384


def find_leaves(tree: Tree, X: Array, threads: int) -> Array:
    leaves = np.zeros(len(X), np.int64)
    with start_workers(threads) as workers:
        workers.map(lambda rows: np.copyto(leaves[rows], tree.apply(X[rows])), stretches(len(X), _BLOCK_ROWS))
    return leaves
