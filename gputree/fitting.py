"""Runs the builder, or prediction, on the backend that was asked for and within its memory."""

import numpy as np

from gputree.arrays import AnyArray, Array
from gputree.backends import is_device_array, to_host
from gputree.backends.numpy import predict as numpy_predict
from gputree.model.tree import Tree
from gputree.problem import Data, Resources, Settings
from gputree.shards.budget import plan_budget, refuse_below
from gputree.shards.local import grow_whole

# What walking a row down the tree takes on the host, and the fewest rows worth a call.
_WALKED_ROW_BYTES = 128
_FEWEST_WALKED_ROWS = 2048


def grow_tree(data: Data, settings: Settings, resources: Resources) -> Tree:
    return grow_whole(data, settings, resources.verbose, plan_budget(data, settings, resources))


def find_leaves(tree: Tree, X: AnyArray, resources: Resources) -> AnyArray:
    """The leaf of each row: on the device if X is there and the backend is CUDA, else on the host."""
    limit = resources.memory_limit
    refuse_below(_FEWEST_WALKED_ROWS * _WALKED_ROW_BYTES, limit, "prediction")
    if resources.backend == "numpy":
        return _find_on_host(tree, to_host(X), resources.threads, limit)
    from gputree.backends.cuda import predict as cuda_predict

    if is_device_array(X):
        return cuda_predict.find_leaves(tree, X)
    leaves = cuda_predict.stream_leaves(tree, X, limit)
    return _find_on_host(tree, X, resources.threads, None) if leaves is None else leaves


def _find_on_host(tree: Tree, X: Array, threads: int, limit: int | None) -> Array:
    if limit is None or len(X) * _WALKED_ROW_BYTES <= limit:
        return numpy_predict.find_leaves(tree, X, threads)
    leaves, step = np.empty(len(X), np.int64), limit // _WALKED_ROW_BYTES
    for first in range(0, len(X), step):
        leaves[first : first + step] = numpy_predict.find_leaves(tree, X[first : first + step], threads)
    return leaves
