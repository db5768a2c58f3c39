"""Prediction on the device. Rows on the host pass through it a chunk at a time."""

from contextlib import suppress
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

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
from gputree.problem import Resources

_FIND_LEAVES = Kernel("predict.cu", "find_leaves")
# Chunks that fail even at this size are left to the host.
_FEWEST_ROWS = 64
# All that `_upload_tree` reads.
_PACKED_ARRAYS = (
    "threshold",
    "category_set",
    "feature",
    "missing_go_to_left",
    "children_left",
    "category_offsets",
    "category_codes",
)


class _KeptTree(NamedTuple):
    model: dict[str, Any]
    # Copies of what it was packed from. A user may edit a tree's arrays in place, and nothing tells us.
    sources: list[Array]
    stream: int


# For each tree and GPU, until the tree is collected.
_kept: WeakKeyDictionary[Tree, dict[int, _KeptTree]] = WeakKeyDictionary()


def release_trees() -> None:
    devices = {device for kept in list(_kept.values()) for device in list(kept)}
    _kept.clear()
    for device in devices:
        with cupy.cuda.Device(device):
            cupy.cuda.runtime.deviceSynchronize()
            cupy.get_default_memory_pool().free_all_blocks()


def find_leaves(tree: Tree, X: AnyArray) -> AnyArray:
    """For rows on the device. Only the tree and the result are allocated, so the pool is not emptied."""
    with Workspace(X).active():
        return _walk(_kept_tree(tree), X)


def stream_leaves(tree: Tree, X: Array, chunk_cells: int, resources: Resources) -> Array | None:
    """For rows on the host. None if the device cannot hold the tree and a few rows."""
    chunk_rows, limit = max(1, chunk_cells // X.shape[1]), resources.memory_limit
    if limit is not None:
        chunk_rows = min(chunk_rows, limit // (2 * (X.shape[1] * X.itemsize + 8)))
    while chunk_rows:
        workspace = Workspace(limit=limit)
        try:
            with suppress(MemoryError), workspace.active():
                return _stream(tree, X, chunk_rows, resources)
        finally:
            workspace.release()
        chunk_rows = min(chunk_rows, len(X)) // 4 if chunk_rows > _FEWEST_ROWS else 0
    return None


def _stream(tree: Tree, X: Array, chunk_rows: int, resources: Resources) -> Array:
    # Under a limit, arrays come from a pool that does not outlive the call.
    model = _kept_tree(tree) if resources.memory_limit is None else _upload_tree(tree)
    leaves = np.empty(len(X), np.int64)
    for rows in slices(len(X), chunk_rows):
        leaves[rows] = _walk(model, to_device(X[rows], chunk_rows * X.shape[1], resources.threads)).get()
    return leaves


def _kept_tree(tree: Tree) -> dict[str, Any]:
    by_device, device = _kept.setdefault(tree, {}), cupy.cuda.runtime.getDevice()
    arrays, stream = [getattr(tree, name) for name in _PACKED_ARRAYS], cupy.cuda.get_current_stream()
    kept = by_device.get(device)
    # CuPy's pool hands a dropped array's memory to later work on the stream that it was made on.
    if kept is None or kept.stream != stream.ptr or not all(map(_same_bits, kept.sources, arrays)):
        # Cut from a large idle block of the pool, it would keep all of that from the driver.
        with cupy.cuda.using_allocator(None):
            kept = _KeptTree(_upload_tree(tree), [np.array(array) for array in arrays], stream.ptr)
        stream.synchronize()  # before another thread's default stream can read it
        by_device[device] = kept
    return kept.model


def _same_bits(kept: Array, given: Array) -> bool:
    bits, given = f"u{kept.itemsize}", np.asarray(given)
    return kept.dtype == given.dtype and np.array_equal(kept.view(bits), given.view(bits))


def _check_walkable(tree: Tree) -> None:
    """A kernel that loops or reads astray would take the whole device down, and a user may edit any array."""
    inner = np.flatnonzero(tree.children_left >= 0)
    left, feature, sets = tree.children_left[inner], tree.feature[inner], tree.category_set[inner]
    sound = (inner < left) & (left < tree.node_count - 1) & (feature >= 0) & (feature < tree.n_features)
    sound &= np.where(np.isnan(tree.threshold[inner]), sets < tree.n_category_sets, sets == -1) & (sets >= -1)
    if not sound.all():
        raise ValueError(f"The tree is malformed: node {inner[sound.argmin()]} points out of range.")
    if (np.diff(tree.category_offsets, prepend=0, append=len(tree.category_codes)) < 0).any():
        raise ValueError("The tree is malformed: category_offsets points out of range.")


def _upload_tree(tree: Tree) -> dict[str, AnyArray]:
    _check_walkable(tree)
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
