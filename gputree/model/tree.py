"""The fitted tree: plain NumPy arrays with scikit-learn's names, in level order."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from gputree.arrays import Array

LEAF = -1
UNDEFINED = -2
MAX_CATEGORIES = 255
# The bits of `float32_ties`: the nearest training value on that side is the threshold once both are float32.
TIE_BELOW, TIE_ABOVE, TIES_UNKNOWN = 1, 2, 4
NODE_ARRAYS = (
    "children_left",
    "children_right",
    "feature",
    "threshold",
    "float32_ties",
    "missing_go_to_left",
    "category_set",
    "value",
    "impurity",
    "n_node_samples",
    "weighted_n_node_samples",
)
# The rows of a block stay in the cache from one level to the next.
_BLOCK_BYTES = 2 << 20
_MIN_BLOCK_ROWS = 4096
_MAX_BLOCK_ROWS = 32768
_LEVELS_BETWEEN_CHECKS = 4


@dataclass(eq=False, repr=False)
class Tree:
    """A binary tree. Node 0 is the root, and nodes are numbered level by level, left to right.

    At a numeric split a row goes left if ``x <= threshold``, compared in float64; a threshold of +inf
    parts present from missing values. NaN follows ``missing_go_to_left``. At a categorical split
    ``threshold`` is NaN, and the codes in the split's set go the opposite way to NaN. All others go with it.
    """

    n_features: int
    n_classes: Array  # intp[n_outputs]; ones for regression
    children_left: Array  # intp; LEAF at a leaf
    children_right: Array
    feature: Array  # intp; UNDEFINED at a leaf
    threshold: Array  # float64; UNDEFINED at a leaf
    float32_ties: Array  # uint8; 0 unless the node is a split at a number
    missing_go_to_left: Array  # uint8
    category_set: Array  # intp; the number of a categorical split's set, in node order; else -1
    category_offsets: Array  # intp[sets + 1]: where each set starts in category_codes
    category_codes: Array  # int32, rising within each set
    value: Array  # float64[nodes, n_outputs, max_n_classes]: class fractions, or the mean
    impurity: Array
    n_node_samples: Array  # intp
    weighted_n_node_samples: Array

    def __repr__(self) -> str:
        return f"Tree(node_count={self.node_count}, max_depth={self.max_depth})"

    def __getstate__(self) -> dict[str, Any]:
        """The arrays of a model file, without the tables that are derived from them."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def node_count(self) -> int:
        return len(self.children_left)

    @property
    def n_leaves(self) -> int:
        return int(np.count_nonzero(self.children_left == LEAF))

    @property
    def n_outputs(self) -> int:
        return len(self.n_classes)

    @property
    def max_n_classes(self) -> int:
        return int(self.n_classes.max())

    @property
    def max_depth(self) -> int:
        return sum(1 for _ in self.levels()) - 1

    @property
    def n_category_sets(self) -> int:
        return len(self.category_offsets) - 1

    @property
    def left_categories(self) -> Array:
        """bool[sets, 255]: the code c goes left if ``left_categories[category_set[node], c]``."""
        return self._left_categories

    @cached_property
    def _left_categories(self) -> Array:
        splits = np.flatnonzero(self.category_set >= 0)
        left = self._set_members(MAX_CATEGORIES)
        left[self.category_set[splits]] ^= self.missing_go_to_left[splits, None] != 0
        left.flags.writeable = False
        return left

    @cached_property
    def _set_lookup(self) -> Array:
        """bool[sets, codes]. The last column is in no set."""
        return self._set_members(int(self.category_codes.max(initial=0)) + 2)

    def _set_members(self, n_codes: int) -> Array:
        members = np.zeros((self.n_category_sets, n_codes), bool)
        members[np.arange(len(members)).repeat(np.diff(self.category_offsets)), self.category_codes] = True
        return members

    def levels(self) -> Iterator[Array]:
        """Yield the node numbers of each level, from the root down."""
        level = np.zeros(1, np.intp)
        while len(level):
            yield level
            inner = level[self.children_left[level] != LEAF]
            level = np.column_stack([self.children_left[inner], self.children_right[inner]]).ravel()

    def parents(self) -> Array:
        """Each node's parent; -1 for the root."""
        parents = np.full(self.node_count, -1, np.intp)
        inner = np.flatnonzero(self.children_left != LEAF)
        parents[self.children_left[inner]] = parents[self.children_right[inner]] = inner
        return parents

    def compute_node_depths(self) -> Array:
        """Each node's depth, counting the root as 1, as scikit-learn does."""
        depths = np.empty(self.node_count, np.int64)
        for depth, level in enumerate(self.levels(), start=1):
            depths[level] = depth
        return depths

    def compute_node_importances(self) -> Array:
        """Each node's impurity decrease, weighted by its share of all rows."""
        cost = self.weighted_n_node_samples / self.weighted_n_node_samples[0] * self.impurity
        decrease = cost - cost[self.children_left] - cost[self.children_right]
        # Rounding can take a split of zero gain just below zero.
        return np.where(self.children_left == LEAF, 0.0, np.maximum(decrease, 0.0))

    def compute_feature_importances(self, normalize: bool = True) -> Array:
        inner = self.children_left != LEAF
        importances = np.zeros(self.n_features)
        np.add.at(importances, self.feature[inner], self.compute_node_importances()[inner])
        total = importances.sum()
        return importances / total if normalize and total > 0 else importances

    def collapse(self, to_leaf: Array, root: int = 0) -> "Tree":
        """A copy of the tree below `root`, in level order, in which the nodes of the mask are leaves.

        These arrays may hold other roots and nodes in any order. The work follows the size of the copy.
        """
        levels = [np.array([root], np.intp)]
        while len(level := levels[-1]):
            inner = level[(self.children_left[level] != LEAF) & ~to_leaf[level]]
            levels.append(np.column_stack([self.children_left[inner], self.children_right[inner]]).ravel())
        kept = np.concatenate(levels)
        tree = replace(self, **{name: getattr(self, name)[kept] for name in NODE_ARRAYS})
        leaf = to_leaf[kept] | (tree.children_left == LEAF)
        right = 2 * np.cumsum(~leaf, dtype=np.intp)
        tree.children_left = np.where(leaf, LEAF, right - 1)
        tree.children_right = np.where(leaf, LEAF, right)
        tree.feature[leaf] = UNDEFINED
        tree.threshold[leaf] = UNDEFINED
        tree.float32_ties[leaf] = tree.missing_go_to_left[leaf] = 0
        tree.category_set[leaf] = -1

        categorical = tree.category_set >= 0
        sets = tree.category_set[categorical]
        starts = self.category_offsets[sets]
        sizes = self.category_offsets[sets + 1] - starts
        tree.category_set[categorical] = np.arange(len(sets))
        tree.category_offsets = offsets = _offsets(sizes)
        tree.category_codes = self.category_codes[
            np.arange(offsets[-1]) + (starts - offsets[:-1]).repeat(sizes)
        ]
        return tree

    def goes_left(self, nodes: Array, values: Array) -> Array:
        """For each split in `nodes`, whether it sends the value beside it left."""
        left = values <= self.threshold.take(nodes)
        (missing,) = np.isnan(values).nonzero()
        if len(missing):
            left[missing] = self.missing_go_to_left.take(nodes.take(missing))
        if self.n_category_sets:
            sets = self.category_set.take(nodes)
            chosen = np.flatnonzero(sets >= 0)
            width = self._set_lookup.shape[1]
            # What is no code lands in a last column: its own set's or, from below zero, the one before.
            cells = np.fmax(np.fmin(values.take(chosen), np.float32(width - 1)), -1).astype(np.intp)
            cells += sets.take(chosen) * width
            left[chosen] = self._set_lookup.take(cells) ^ self.missing_go_to_left.take(nodes.take(chosen))
        return left

    def apply(self, X: Any) -> Array:
        """The number of each row's leaf. X holds numbers on the host, with categories as their codes."""
        X = _as_matrix(X, self.n_features)
        leaves = np.zeros(X.shape[0], np.int64)
        step = min(max(_BLOCK_BYTES // (X.shape[1] * X.dtype.itemsize), _MIN_BLOCK_ROWS), _MAX_BLOCK_ROWS)
        for start in range(0, len(leaves), step):
            block = X[start : start + step]
            self._walk(
                block if isinstance(block, np.ndarray) else block.toarray(), leaves[start : start + step]
            )
        return leaves

    def _walk(self, block: Array, leaves: Array) -> None:
        cells = cell_reader(block)
        rows, nodes = np.arange(len(block)), np.zeros(len(block), np.intp)
        while len(rows):
            for _ in range(_LEVELS_BETWEEN_CHECKS):
                values = cells(rows, np.maximum(self.feature.take(nodes), 0))
                # Children are neighbours and follow their parent, so a row at a leaf stays there.
                children = self.children_right.take(nodes)
                children -= self.goes_left(nodes, values)
                np.maximum(nodes, children, out=nodes)
            leaves[rows] = nodes
            walking = np.flatnonzero(self.children_left.take(nodes) != LEAF)
            rows, nodes = rows.take(walking), nodes.take(walking)

    def predict(self, X: Any) -> Array:
        """The `value` of each row's leaf, without the axis of outputs if there is one output."""
        values = self.value[self.apply(X)]
        return values[:, 0] if self.n_outputs == 1 else values

    def decision_path(self, X: Any) -> Any:
        """A SciPy CSR matrix [rows, nodes], with a 1 for each node that a row passes."""
        return self.paths_to(self.apply(X))

    def paths_to(self, leaves: Array) -> Any:
        """`decision_path` of the rows that end in these leaves."""
        from scipy.sparse import csr_matrix

        offsets = _offsets(self.compute_node_depths()[leaves])
        visited = np.empty(offsets[-1], np.intp)
        for step, (rows, nodes) in enumerate(self.climb(leaves), start=1):
            visited[offsets[rows + 1] - step] = nodes
        ones = np.ones(len(visited), np.intp)
        return csr_matrix((ones, visited, offsets), shape=(len(leaves), self.node_count))

    def climb(self, leaves: Array) -> Iterator[tuple[Array, Array]]:
        """Yield rows and the nodes they are at, from their leaves up to the root, one step at a time."""
        parents = self.parents()
        rows, nodes = np.arange(len(leaves)), leaves
        while len(rows):
            yield rows, nodes
            below_root = nodes != 0
            rows, nodes = rows[below_root], parents[nodes[below_root]]


# Pickles then name the public class, wherever it is defined.
Tree.__module__ = "gputree"


def category_sets(left: Array, missing_left: Array) -> tuple[Array, Array]:
    """`category_offsets` and `category_codes` from a mask [splits, codes] of what goes left."""
    opposite = left != (missing_left[:, None] != 0)
    return _offsets(opposite.sum(axis=1)), np.nonzero(opposite)[1].astype(np.int32)


def _offsets(sizes: Array) -> Array:
    return np.append(0, np.cumsum(sizes)).astype(np.intp)


def _as_matrix(X: Any, n_features: int) -> Any:
    """An array or a CSR matrix of numbers. One that is so already is not copied."""
    refusal = ValueError(f"X must be a matrix of numbers with {n_features} columns.")
    try:
        if np.ma.is_masked(X):
            X = X.astype(np.float64).filled(np.nan)
        X = X.tocsr() if hasattr(X, "tocsr") else np.asarray(X)
        if X.dtype in (object, np.longdouble):
            X = X.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise refusal from error
    if X.shape[1:] != (n_features,) or X.dtype.kind not in "biuf":
        raise refusal
    return X


def cell_reader(X: Array) -> Callable[[Array, Array], Array]:
    """``X[rows, columns]`` by `take` on one axis, which is several times faster, where the strides allow."""
    if not X.flags.aligned or any(stride < 0 or stride % X.itemsize for stride in X.strides):
        return lambda rows, columns: X[rows, columns]
    row_step, column_step = (stride // X.itemsize for stride in X.strides)
    length = (X.shape[0] - 1) * row_step + (X.shape[1] - 1) * column_step + 1
    flat = as_strided(X, (length,), (X.itemsize,), writeable=False)
    if column_step == 1:
        return lambda rows, columns: flat.take(rows * row_step + columns)
    return lambda rows, columns: flat.take(rows * row_step + columns * column_step)
