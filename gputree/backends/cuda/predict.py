"""Prediction on the device. Rows on the host pass through it a chunk at a time."""

import cupy
import numpy as np

from gputree.arrays import AnyArray
from gputree.backends.cuda.backend import device_tuning
from gputree.backends.cuda.device import working_memory
from gputree.backends.cuda.grid import launch_threads
from gputree.backends.cuda.transfer import host_structs, matrix, to_device, upload
from gputree.backends.keys import keys_of
from gputree.backends.tuning import stretches
from gputree.tree import Tree


def find_leaves(tree: Tree, X: AnyArray) -> AnyArray:
    with working_memory(X):
        return _find_leaves(tree, X)


def _find_leaves(tree: Tree, X: AnyArray) -> AnyArray:
    # The threshold of a categorical split is NaN, whose key is MISSING_KEY.
    nodes = host_structs(
        "Node",
        tree.node_count,
        cut=keys_of(tree.threshold) + (tree.category_set + 1),
        question=2 * tree.feature + tree.missing_go_to_left,
        left=tree.children_left,
    )
    sets = np.packbits(tree.left_categories, axis=1, bitorder="little").reshape(-1).view(np.uint32)
    model = upload(nodes=nodes, sets=sets)

    def walk(rows: AnyArray) -> AnyArray:
        leaves = cupy.empty(rows.shape[0], np.int64)
        launch_threads(
            "find_leaves", rows.shape[0], X=matrix(rows), n_rows=rows.shape[0], leaves=leaves, **model
        )
        return leaves

    if isinstance(X, cupy.ndarray):
        return walk(X)
    chunk_cells = device_tuning().block_cells
    leaves = np.empty(len(X), np.int64)
    for rows in stretches(len(X), chunk_cells // X.shape[1]):
        leaves[rows] = walk(to_device(X[rows], chunk_cells)).get()
    return leaves
