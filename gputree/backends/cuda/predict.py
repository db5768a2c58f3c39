"""Prediction on the device. Rows on the host pass through it a chunk at a time."""

from contextlib import suppress

import cupy
import numpy as np

from gputree.arrays import AnyArray, Array
from gputree.backends.cuda.launch import Kernel
from gputree.backends.cuda.memory import Workspace
from gputree.backends.cuda.structs import CATEGORY_SETS, NODE, matrix
from gputree.backends.cuda.transfer import to_device, upload
from gputree.backends.keys import keys_of
from gputree.backends.plan import slices
from gputree.model.tree import Tree

_FIND_LEAVES = Kernel("predict.cu", "find_leaves")
# Chunks that fail even at this size are left to the host.
_FEWEST_ROWS = 64


def find_leaves(tree: Tree, X: AnyArray) -> AnyArray:
    """For rows on the device. Only the tree and the result are allocated, so the pool is not emptied."""
    with Workspace(X).active():
        return _walk(_upload_tree(tree), X)


def stream_leaves(tree: Tree, X: Array, chunk_cells: int, limit: int | None) -> Array | None:
    """For rows on the host. None if the device cannot hold the tree and a few rows."""
    chunk_rows = max(1, chunk_cells // X.shape[1])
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
    for rows in slices(len(X), chunk_rows):
        leaves[rows] = _walk(model, to_device(X[rows], chunk_rows * X.shape[1])).get()
    return leaves


def _upload_tree(tree: Tree) -> dict[str, AnyArray]:
    # The threshold of a categorical split is NaN, whose key is MISSING_KEY.
    nodes = NODE.on_host(
        tree.node_count,
        cut=keys_of(tree.threshold) + (tree.category_set + 1),
        question=2 * tree.feature + tree.missing_go_to_left,
        left=tree.children_left,
    )
    arrays = upload(nodes=nodes, offsets=tree.category_offsets, codes=tree.category_codes)
    return {"nodes": arrays.pop("nodes"), "sets": CATEGORY_SETS(**arrays)}


def _walk(model: dict[str, AnyArray], X: AnyArray) -> AnyArray:
    leaves = cupy.empty(X.shape[0], np.int64)
    _FIND_LEAVES.threads(X.shape[0], X=matrix(X), n_rows=X.shape[0], **model, leaves=leaves)
    return leaves
