"""The nodes of growing trees: each level's arrays, and subtrees from elsewhere, joined at the end."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from gputree.arrays import Array
from gputree.backends.interface import Level, Partition, Splits
from gputree.backends.keys import EMPTY_LOW, values_of
from gputree.backends.plan import slices
from gputree.criteria.criterion import Summary
from gputree.model.category_sets import CategorySets
from gputree.model.tree import LEAF, NODE_ARRAYS, TIE_ABOVE, TIE_BELOW, UNDEFINED, Tree
from gputree.problem import Settings

# So many nodes of a graft stay in the cache while each of their arrays is moved.
_CACHED_NODES = 8192


class Nodes:
    """Numbers nodes level by level, so the roots are the first."""

    def __init__(self, settings: Settings, n_roots: int) -> None:
        self._settings, self._n_roots = settings, n_roots
        self._levels: list[tuple[Array, ...]] = []
        self._starts = [
            0,
            0,
        ]  # the first number of each level and of the next, after one for the roots' parents
        self._splits: list[tuple[Array, ...]] = []
        self._sets = [CategorySets.empty(0)]
        self._kept: Array | None = None
        self._aside: list[tuple[Array, Level]] = []
        self._grafts: list[tuple[Array, Tree]] = []

    def add_level(self, level: Level, summary: Summary) -> None:
        self._levels.append((summary.value, summary.impurity, level.n_rows, summary.weight))
        self._starts.append(self._starts[-1] + len(level.n_rows))

    def numbers(self, nodes: Array, level: Level) -> tuple[Array, Array]:
        """Of some nodes of the newest level, and of their parents. That of a root's parent is -1."""
        return self._starts[-2] + nodes, self._starts[-3] + level.parent[nodes]

    def add_splits(self, nodes: Array, splits: Splits, partition: Partition) -> None:
        """Splits of the newest level, whose children will make up the next."""
        threshold = _thresholds(splits, partition, self._settings.splitter)
        categorical = self._settings.n_categories[splits.feature] > 0
        if categorical.any():
            threshold[categorical] = np.nan
            self._sets.append(splits.categories[categorical])
        more_left = 2 * partition.n_left > self._levels[-1][2][nodes]
        missing_left = np.where(partition.n_missing > 0, splits.missing_left, more_left)
        left = self._starts[-1] + 2 * np.arange(len(nodes))
        ties = _float32_ties(threshold, partition)
        self._splits.append((self._starts[-2] + nodes, left, splits.feature, threshold, ties, missing_left))

    def keep_splits(self, numbers: Array) -> None:
        """Every other node becomes a leaf."""
        self._kept = numbers

    def set_aside(self, nodes: Array, level: Level) -> None:
        self._aside.append((self._starts[-2] + nodes, level.take(nodes)))

    def aside(self) -> Level | None:
        """The nodes that were set aside, as roots."""
        if not self._aside:
            return None
        roots = Level._make(map(np.concatenate, zip(*(level for _, level in self._aside), strict=True)))
        return roots._replace(parent=np.full_like(roots.parent, -1), side=np.zeros_like(roots.side))

    def graft(self, subtrees: Iterable[tuple[Array, Tree]]) -> None:
        """Takes what `Backend.finish_subtrees` gives."""
        numbers = np.concatenate([numbers for numbers, _ in self._aside])
        self._grafts = [(numbers[places], grown) for places, grown in subtrees]

    def trees(self) -> list[Tree]:
        """The tree of each root, numbered level by level."""
        joined = self.joined()
        if self._kept is None:
            return trees_of(joined, self._n_roots)
        to_leaf = np.ones(joined.node_count, bool)
        to_leaf[self._kept] = False
        return [joined.collapse(to_leaf, root) for root in range(self._n_roots)]

    def joined(self) -> Tree:
        """All nodes in one set of arrays, level by level."""
        value, impurity, n_rows, weight = map(np.concatenate, zip(*self._levels, strict=True))
        sets = CategorySets.joined(self._sets)
        tree = Tree(
            n_features=len(self._settings.n_categories),
            n_categories=self._settings.n_categories.astype(np.intp),
            n_classes=np.array(self._settings.n_classes, np.intp),
            children_left=np.full(len(value), LEAF, np.intp),
            children_right=np.full(len(value), LEAF, np.intp),
            feature=np.full(len(value), UNDEFINED, np.intp),
            threshold=np.full(len(value), float(UNDEFINED)),
            float32_ties=np.zeros(len(value), np.uint8),
            missing_go_to_left=np.zeros(len(value), np.uint8),
            category_set=np.full(len(value), -1, np.intp),
            category_offsets=sets.offsets,
            category_codes=sets.codes,
            value=value,
            impurity=impurity,
            n_node_samples=n_rows.astype(np.intp, copy=False),
            weighted_n_node_samples=weight,
        )
        for nodes, left, feature, threshold, ties, missing_left in self._splits:
            tree.children_left[nodes] = left
            tree.children_right[nodes] = left + 1
            tree.feature[nodes] = feature
            tree.threshold[nodes] = threshold
            tree.float32_ties[nodes] = ties
            tree.missing_go_to_left[nodes] = missing_left
        tree.category_set[np.isnan(tree.threshold)] = np.arange(len(tree.category_offsets) - 1)
        return _grafted(tree, self._n_roots, self._grafts) if self._grafts else tree


def trees_of(joined: Tree, n_roots: int) -> list[Tree]:
    """The tree of each root, from nodes that are numbered level by level."""
    if n_roots == 1:
        return [joined]
    return [joined.collapse(np.zeros(joined.node_count, bool), root) for root in range(n_roots)]


def _thresholds(splits: Splits, partition: Partition, splitter: str) -> Array:
    if splitter == "random":
        threshold = values_of(splits.cut)
    else:
        below, above = values_of(partition.below), values_of(partition.above)
        with np.errstate(invalid="ignore"):
            middle = below / 2 + above / 2 + 0.0  # never -0.0
        threshold = np.where((below <= middle) & (middle < above), middle, below)
    return np.where(partition.above == EMPTY_LOW, np.inf, threshold)


def _float32_ties(threshold: Array, partition: Partition) -> Array:
    """All that an export to float32 needs to know of the rows, since rounding keeps their order."""
    with np.errstate(over="ignore", invalid="ignore"):
        below, cut, above = np.array(
            [values_of(partition.below), threshold, values_of(partition.above)], np.float32
        )
    return (TIE_BELOW * (below == cut) + TIE_ABOVE * (above == cut)) * (threshold < np.inf)


def _grafted(top: Tree, n_roots: int, grafts: list[tuple[Array, Tree]]) -> Tree:
    """The first nodes of each graft replace the given nodes of the top. Each array is written only once."""
    parts = [top, *(grown for _, grown in grafts)]
    firsts = np.cumsum([0, *(part.node_count for part in parts)]).tolist()
    left = np.concatenate([part.children_left for part in parts], dtype=np.intp)
    for (nodes, grown), first in zip(grafts, firsts[1:], strict=False):
        own = left[first : first + grown.node_count]
        own += first * (own != LEAF)
        left[nodes] = own[: len(nodes)]

    numbers, children_left = _level_order(left, n_roots)
    n_nodes = len(children_left)
    for (nodes, _), first in zip(grafts, firsts[1:], strict=False):
        numbers[first : first + len(nodes)] = numbers[nodes]
    arrays: dict[str, Any] = {
        name: np.empty((n_nodes, *getattr(top, name).shape[1:]), getattr(top, name).dtype)
        for name in NODE_ARRAYS
        if name not in ("children_left", "children_right", "category_set")
    }
    category_set, n_sets = np.full(n_nodes, -1, np.intp), 0
    for part, first in zip(parts, firsts, strict=False):
        own = numbers[first : first + part.node_count]
        for run in slices(part.node_count, _CACHED_NODES):
            for name, array in arrays.items():
                _as_items(array)[own[run]] = _as_items(getattr(part, name)[run].astype(array.dtype, "C"))
        if part.n_category_sets:
            by_set = np.flatnonzero(part.category_set >= 0)
            category_set[own[by_set]] = part.category_set[by_set] + n_sets
            n_sets += part.n_category_sets

    by_set = np.flatnonzero(category_set >= 0)
    sets = CategorySets.joined([part.sets for part in parts])[category_set[by_set]]
    category_set[by_set] = np.arange(len(by_set))
    return replace(
        top,
        **arrays,
        children_left=children_left,
        children_right=children_left + (children_left != LEAF),
        category_set=category_set,
        category_offsets=sets.offsets,
        category_codes=sets.codes,
    )


def _level_order(left: Array, n_roots: int) -> tuple[Array, Array]:
    """Each node's number in level order, and `children_left` in those numbers. Siblings are neighbours."""
    numbers, children_left = np.empty(len(left), np.intp), np.full(len(left), LEAF, np.intp)
    level, first = np.arange(n_roots), 0
    while len(level):
        end, children = first + len(level), left.take(level)
        numbers[level] = np.arange(first, end)
        inner = np.flatnonzero(children != LEAF)
        children_left[first:end][inner] = np.arange(end, end + 2 * len(inner), 2)
        level, first = children.take(inner).repeat(2), end
        level[1::2] += 1
    return numbers, children_left[:first]


def _as_items(array: Array) -> Array:
    """One item a node, which NumPy moves much faster than a row."""
    if array.ndim == 1:
        return array
    return array.reshape(len(array), -1).view((np.void, array[0].nbytes))[:, 0]
