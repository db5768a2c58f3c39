"""Prediction on the device. Rows on the host pass through it a chunk at a time."""

from contextlib import suppress

import cupy
import numpy as np

from gputree.arrays import AnyArray, Array
from gputree.backends.cuda.backend import device_tuning
from gputree.backends.cuda.grid import launch_threads
from gputree.backends.cuda.memory import Workspace
from gputree.backends.cuda.transfer import host_structs, matrix, to_device, upload
from gputree.backends.keys import keys_of
from gputree.backends.tuning import stretches
from gputree.model.tree import Tree

# Chunks that fail even at this size are left to the host.
_FEWEST_ROWS = 64


def find_leaves(tree: Tree, X: AnyArray) -> AnyArray:
    """For rows on the device. Only the tree and the result are allocated, so the pool is not emptied."""
    with Workspace(X).active():
        return _walk(_upload_tree(tree), X)


def stream_leaves(tree: Tree, X: Array, limit: int | None) -> Array | None:
    """For rows on the host. None if the device cannot hold the tree and a few rows."""
    chunk_rows = max(1, device_tuning().block_cells // X.shape[1])
    if limit is not None:
        chunk_rows = min(chunk_rows, limit // (2 * (X.shape[1] * X.itemsize + 8)))
    while chunk_rows:
        workspace = Workspace(limit=limit)
        try:
            with suppress(MemoryError), workspace.active():
                return _stream(tree, X, chunk_rows)
        finally:
            workspace.release()
        chunk_rows = min(chunk_rows, len(X)) // 4 if chunk_rows > _FEWEST_ROWS else 0
    return None


def _stream(tree: Tree, X: Array, chunk_rows: int) -> Array:
    model, leaves = _upload_tree(tree), np.empty(len(X), np.int64)
    for rows in stretches(len(X), chunk_rows):
        leaves[rows] = _walk(model, to_device(X[rows], chunk_rows * X.shape[1])).get()
    return leaves


def _upload_tree(tree: Tree) -> dict[str, AnyArray]:
    # The threshold of a categorical split is NaN, whose key is MISSING_KEY.
    nodes = host_structs(
        "Node",
        tree.node_count,
        cut=keys_of(tree.threshold) + (tree.category_set + 1),
        question=2 * tree.feature + tree.missing_go_to_left,
        left=tree.children_left,
    )
    sets = np.packbits(tree.left_categories, axis=1, bitorder="little").reshape(-1).view(np.uint32)
    return upload(nodes=nodes, sets=sets)


def _walk(model: dict[str, AnyArray], X: AnyArray) -> AnyArray:
    leaves = cupy.empty(X.shape[0], np.int64)
    launch_threads("find_leaves", X.shape[0], X=matrix(X), n_rows=X.shape[0], leaves=leaves, **model)
    return leaves
