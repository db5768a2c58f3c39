"""The fitted tree: plain NumPy arrays with scikit-learn's names, in level order."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from gputree.arrays import Array

LEAF = -1
UNDEFINED = -2
MAX_CATEGORIES = 255
NODE_ARRAYS = (
    "children_left",
    "children_right",
    "feature",
    "threshold",
    "missing_go_to_left",
    "category_set",
    "value",
    "impurity",
    "n_node_samples",
    "weighted_n_node_samples",
)


@dataclass(eq=False, repr=False)
class Tree:
    """A binary tree. Node 0 is the root, and nodes are numbered level by level, left to right.

    At a numeric split a row goes left if ``x <= threshold``, compared in float64; a threshold of +inf
    parts present from missing values. At a categorical split ``threshold`` is NaN, and the category with
    code ``c`` goes left if ``left_categories[category_set[node], c]``. NaN follows ``missing_go_to_left``.
    """

    n_features: int
    n_classes: Array  # intp[n_outputs]; ones for regression
    children_left: Array  # intp; LEAF at a leaf
    children_right: Array
    feature: Array  # intp; UNDEFINED at a leaf
    threshold: Array  # float64; UNDEFINED at a leaf
    missing_go_to_left: Array  # uint8
    category_set: Array  # intp; -1 unless the split is categorical
    left_categories: Array  # bool[categorical splits, MAX_CATEGORIES], in node order
    value: Array  # float64[nodes, n_outputs, max_n_classes]: class fractions, or the mean
    impurity: Array
    n_node_samples: Array  # intp
    weighted_n_node_samples: Array

    def __repr__(self) -> str:
        return f"Tree(node_count={self.node_count}, max_depth={self.max_depth})"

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

    def collapse(self, to_leaf: Array) -> "Tree":
        """A copy in which the nodes of the mask are leaves, with what stays numbered in level order."""
        leaf = to_leaf | (self.children_left == LEAF)
        cut = replace(self, children_left=np.where(leaf, LEAF, self.children_left))
        kept = np.concatenate(list(cut.levels()))
        number = np.empty(self.node_count, np.intp)
        number[kept] = np.arange(len(kept))
        leaf = leaf[kept]
        tree = replace(self, **{name: getattr(self, name)[kept] for name in NODE_ARRAYS})
        tree.children_left = np.where(leaf, LEAF, number[tree.children_left])
        tree.children_right = np.where(leaf, LEAF, number[tree.children_right])
        tree.feature[leaf] = UNDEFINED
        tree.threshold[leaf] = UNDEFINED
        tree.missing_go_to_left[leaf] = 0
        tree.category_set[leaf] = -1
        categorical = tree.category_set >= 0
        tree.left_categories = self.left_categories[tree.category_set[categorical]]
        tree.category_set[categorical] = np.arange(len(tree.left_categories))
        return tree
