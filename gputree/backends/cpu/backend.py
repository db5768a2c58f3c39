"""The compiled CPU backend. Only import this once `status.why_unusable` has found no fault."""

import sys

from gputree.arrays import AnyArray, Array
from gputree.backends.cpu import _native  # type: ignore[attr-defined]
from gputree.backends.numpy.backend import NumpyBackend
from gputree.backends.placement import to_host
from gputree.model.tree import Tree
from gputree.problem import Resources


class CpuBackend(NumpyBackend):
    name = "cpu"

    @classmethod
    def find_leaves(cls, tree: Tree, X: AnyArray, resources: Resources) -> Array:
        max_bytes = min(resources.memory_limit or sys.maxsize, sys.maxsize)
        return _native.find_leaves(tree, to_host(X), min(resources.threads, len(X)), max_bytes)
