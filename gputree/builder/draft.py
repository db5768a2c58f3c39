"""The tree while it grows: each level's arrays, joined at the end."""

import numpy as np

from gputree.arrays import Array
from gputree.backends.interface import Parted, Splits
from gputree.backends.keys import EMPTY_LOW, values_of
from gputree.model.tree import LEAF, MAX_CATEGORIES, UNDEFINED, Tree, category_sets
from gputree.problem import Settings


class Draft:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._nodes: list[tuple[Array, ...]] = []
        self._splits: list[tuple[Array, ...]] = []
        self._sets = [np.empty((0, MAX_CATEGORIES), bool)]
        self.level_start = 0  # the number of the newest level's first node
        self.node_count = 0

    def add_level(self, value: Array, impurity: Array, count: Array, weight: Array) -> None:
        self._nodes.append((value, impurity, count, weight))
        self.level_start = self.node_count
        self.node_count += len(count)

    def add_splits(self, nodes: Array, splits: Splits, parted: Parted, count: Array) -> None:
        """Splits of the newest level, whose children will make up the next."""
        threshold = _thresholds(splits, parted, self._settings.splitter)
        categorical = self._settings.n_categories[splits.feature] > 0
        if categorical.any():
            threshold[categorical] = np.nan
            bits = np.unpackbits(splits.left_set[categorical], axis=1, bitorder="little")
            self._sets.append(bits[:, :MAX_CATEGORIES].astype(bool))
        missing_left = np.where(parted.n_missing > 0, splits.missing_left, 2 * parted.n_left > count)
        left = self.node_count + 2 * np.arange(len(nodes))
        self._splits.append((self.level_start + nodes, left, splits.feature, threshold, missing_left))

    def finish(self) -> Tree:
        value, impurity, count, weight = (np.concatenate(field) for field in zip(*self._nodes, strict=True))
        tree = Tree(
            n_features=self._settings.n_features,
            n_classes=np.array(self._settings.n_classes, np.intp),
            children_left=np.full(self.node_count, LEAF, np.intp),
            children_right=np.full(self.node_count, LEAF, np.intp),
            feature=np.full(self.node_count, UNDEFINED, np.intp),
            threshold=np.full(self.node_count, float(UNDEFINED)),
            missing_go_to_left=np.zeros(self.node_count, np.uint8),
            category_set=np.full(self.node_count, -1, np.intp),
            category_offsets=np.zeros(1, np.intp),
            category_codes=np.empty(0, np.int32),
            value=value,
            impurity=impurity,
            n_node_samples=count.astype(np.intp, copy=False),
            weighted_n_node_samples=weight,
        )
        for nodes, left, feature, threshold, missing_left in self._splits:
            tree.children_left[nodes] = left
            tree.children_right[nodes] = left + 1
            tree.feature[nodes] = feature
            tree.threshold[nodes] = threshold
            tree.missing_go_to_left[nodes] = missing_left
        categorical = np.flatnonzero(np.isnan(tree.threshold))
        tree.category_set[categorical] = np.arange(len(categorical))
        tree.category_offsets, tree.category_codes = category_sets(
            np.concatenate(self._sets), tree.missing_go_to_left[categorical]
        )
        return tree


def _thresholds(splits: Splits, parted: Parted, splitter: str) -> Array:
    if splitter == "random":
        threshold = values_of(splits.cut)
    else:
        below, above = values_of(parted.below), values_of(parted.above)
        with np.errstate(invalid="ignore"):
            middle = below / 2 + above / 2 + 0.0  # never -0.0
        threshold = np.where((below <= middle) & (middle < above), middle, below)
    return np.where(parted.above == EMPTY_LOW, np.inf, threshold)
