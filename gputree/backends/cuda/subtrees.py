"""Small nodes leave the level loop, and kernels/cuda/subtree.cu grows all that lies below them."""

from collections.abc import Iterator
from typing import Any

import cupy
import numpy as np

from gputree.arrays import AnyArray, Array
from gputree.backends.cuda.device import limits
from gputree.backends.cuda.launch import Kernel, Packed, divide_up
from gputree.backends.cuda.rows import Rows
from gputree.backends.cuda.structs import (
    CODES,
    GROWN_NODE,
    PROBLEM,
    ROOT,
    STOPPING_RULES,
    SUBTREE_SCRATCH,
    SUBTREES,
    TASK,
)
from gputree.backends.cuda.transfer import upload
from gputree.backends.interface import Frontier, Level
from gputree.backends.plan import Tuning, slices_by_cost
from gputree.model.category_sets import CategorySets, runs
from gputree.model.tree import LEAF, Tree
from gputree.problem import MAX_ROWS

_GROW_SUBTREES = Kernel("subtree.cu", "grow_subtrees")
# MAX_SUBTREE_ROWS, SUBTREE_BLOCKS and WARPS_PER_BLOCK of the kernels.
_MAX_ROWS, _BLOCKS_PER_MULTIPROCESSOR, _WARPS = 1024, 3, 4
# Sorting this many rows is taken to cost as much as clearing, adding up and bounding one sum of a bin.
_ROWS_PER_BIN_SUM = 2


class Subtrees:
    """The nodes that were set aside. Its scratch, and a batch's results, each keep to ``histogram_bytes``."""

    def __init__(self, rows: Rows, tuning: Tuning) -> None:
        self._rows, self._settings, self._budget = rows, rows.settings, tuning.histogram_bytes
        shape = len(rows.settings.n_classes), max(rows.settings.n_classes)
        self._node = np.dtype([("node", GROWN_NODE.dtype), ("value", np.float64, shape)])
        self._n_drawn = min(rows.settings.max_features or rows.n_features, rows.n_features)
        self._most_rows = self._choose_rows(tuning.small_node_rows)
        self._orders: list[AnyArray] = [None, None]
        self._listed: list[Array] = []

    def _choose_rows(self, small_node_rows: int) -> int:
        """The most rows of a node that is cheaper to sort than to sum by bin, as far as memory allows."""
        if self._settings.max_leaf_nodes is not None:
            return 0  # all nodes compete for one budget
        bin_sums = len(self._rows.bins.edges) * self._rows.criterion.n_bin_sums // self._rows.n_features
        n_rows = min(max(_ROWS_PER_BIN_SUM * bin_sums, small_node_rows), 4 * small_node_rows, _MAX_ROWS)
        while n_rows and max(self._block_bytes(n_rows), self._room(n_rows, 0)[2]) > self._budget:
            n_rows //= 2
        return n_rows

    def set_aside(self, frontier: Frontier) -> Array:
        """Their rows stay where they are: a partition changes only the parts of nodes that it splits."""
        leaving, level = frontier.n_rows <= self._most_rows, self._rows.level
        if len(nodes := frontier.nodes[leaving]):
            if self._orders[0] is None:
                self._orders[0] = level.order
            in_second = level.order is not self._orders[0]
            self._orders[in_second] = level.order
            self._listed.append(listed := ROOT.on_host(len(nodes), in_second=in_second))
            listed["task"]["start"] = level.start[nodes]
        return leaving

    def batches(self, roots: Level) -> Iterator[Array]:
        """Places in ``roots``, from left to right, so that the nodes of a batch end up near each other."""
        self._listed = [np.concatenate(self._listed, dtype=ROOT.dtype)]
        places = np.argsort(self._listed[0]["task"]["start"])
        costs = self._room(roots.n_rows, roots.depth)[2][places]
        return (places[part] for part in slices_by_cost(costs, self._budget))

    def grow(self, roots: Level, places: Array) -> Tree:
        """Arrays of nodes that start with ``roots[places]``."""
        roots, n_roots = roots.take(places), len(places)
        listed = self._listed[0][places]
        listed["tree_weight"], listed["task"]["number"] = roots.tree_weight, np.arange(n_roots)
        for name in ("path", "lower", "upper", "n_rows", "depth"):
            listed["task"][name] = getattr(roots, name)
        arrays = upload(
            roots=listed,
            counts=np.array([0, n_roots, 0], np.int32),
            penalised=self._settings.penalised,
            monotonic=self._settings.monotonic,
        )
        most_rows, (n_nodes, n_codes, _) = int(roots.n_rows.max()), self._room(roots.n_rows, roots.depth)
        blocks = min(
            n_roots,
            limits().multiprocessors * _BLOCKS_PER_MULTIPROCESSOR,
            self._budget // self._block_bytes(most_rows),
        )
        sizes = {name: blocks * size for name, size in self._scratch_bytes(most_rows).items()}
        parts = _carve(
            **sizes, nodes=int(n_nodes.sum()) * self._node.itemsize, codes=4 * int(np.sum(n_codes))
        )
        for name, pointer in (SUBTREE_SCRATCH.pointers | SUBTREES.pointers).items():
            if pointer.element and parts.get(name) is not None:
                parts[name] = parts[name].view(pointer.element)
        nodes, codes = parts.pop("nodes"), parts.pop("codes")
        _GROW_SUBTREES.launch(
            blocks,
            32 * _WARPS,
            self._rows.criterion,
            problem=self._problem(arrays["penalised"], arrays["monotonic"]),
            roots=arrays["roots"],
            n_roots=n_roots,
            first_order=self._orders[0],
            second_order=self._orders[1],
            scratch=SUBTREE_SCRATCH(**parts, most_rows=most_rows, most_groups=self._most_groups(most_rows)),
            out=SUBTREES(nodes=nodes, codes=codes, counts=arrays["counts"], node_bytes=self._node.itemsize),
        )
        _, n_nodes, n_codes = arrays["counts"].get().tolist()
        grown = nodes[: n_nodes * self._node.itemsize].get().view(self._node)
        return self._tree(grown, codes[:n_codes].get() if n_codes else np.empty(0, np.int32))

    def _problem(self, penalised: AnyArray, monotonic: AnyArray) -> Packed:
        rows, settings, by_edge = self._rows, self._settings, self._settings.splitter == "hist"
        return PROBLEM(
            X=rows.X,
            codes=rows.codes.struct if by_edge else CODES.null,
            targets=rows.targets(None),
            rules=STOPPING_RULES(
                max_depth=self._max_depth,
                min_samples_split=settings.min_samples_split,
                min_samples_leaf=settings.min_samples_leaf,
                min_weight_fraction_leaf=settings.min_weight_fraction_leaf,
                min_impurity_decrease=settings.min_impurity_decrease,
            ),
            categorical=rows.categorical,
            penalised=penalised,
            monotonic=monotonic,
            n_features=rows.n_features,
            n_drawn=self._n_drawn,
            max_classes=max(settings.n_classes),
            by_edge=by_edge,
            random=settings.splitter == "random",
        )

    def _tree(self, grown: Array, codes: Array) -> Tree:
        nodes, settings = grown["node"], self._settings
        left, flags = np.ascontiguousarray(nodes["left"]), nodes["flags"].astype(np.uint8)
        category_set, sets = np.full(len(nodes), -1, np.int32), CategorySets.empty(0)
        if len(codes):
            by_set = np.flatnonzero(np.isnan(nodes["threshold"]))
            start, size = nodes["set_start"][by_set], nodes["set_size"][by_set]
            category_set[by_set] = np.arange(len(by_set))
            sets = CategorySets.of_sizes(size, codes[runs(start, size)])
        return Tree(
            n_features=self._rows.n_features,
            n_categories=settings.n_categories,
            n_classes=np.array(settings.n_classes),
            children_left=left,
            children_right=left + (left != LEAF),
            feature=nodes["feature"],
            threshold=nodes["threshold"],
            float32_ties=flags >> 1,
            missing_go_to_left=flags & 1,
            category_set=category_set,
            category_offsets=sets.offsets,
            category_codes=sets.codes,
            value=grown["value"],
            impurity=nodes["impurity"],
            n_node_samples=nodes["n_rows"],
            weighted_n_node_samples=nodes["weight"],
        )

    # Memory

    @property
    def _max_depth(self) -> int:
        return MAX_ROWS if self._settings.max_depth is None else min(self._settings.max_depth, MAX_ROWS)

    def _room(self, n_rows: Any, depth: Any) -> tuple[Any, Any, Any]:
        """The most nodes and category codes that each subtree can have, and their bytes."""
        n_categories = self._settings.n_categories
        n_leaves = np.minimum(
            np.maximum(n_rows // min(self._settings.min_samples_leaf, _MAX_ROWS), 1),
            2 ** np.minimum(self._max_depth - depth, _MAX_ROWS.bit_length()),
        )
        # A row is in a split's set only on the smaller side, or as it parts from a feature's gaps.
        n_codes = np.minimum(
            (n_leaves - 1) * np.minimum(n_rows, n_categories.max()),
            n_rows * (_MAX_ROWS.bit_length() + np.count_nonzero(n_categories)),
        )
        return 2 * n_leaves - 1, n_codes, 2 * n_leaves * self._node.itemsize + 4 * n_codes

    def _most_groups(self, n_rows: int) -> int:
        n_categories = int(self._settings.n_categories.max())
        return n_categories and min(n_rows, n_categories) + 1

    def _scratch_bytes(self, n_rows: int) -> dict[str, int]:
        """Of one block, for roots of up to so many rows."""
        criterion, n_features, n_groups = (
            self._rows.criterion,
            self._rows.n_features,
            self._most_groups(n_rows),
        )
        return {
            "tasks": n_rows * TASK.dtype.itemsize,
            "amounts": n_rows * criterion.n_outputs * 8,
            "weights": n_rows * criterion.weighted * 8,
            "present": _WARPS * criterion.n_targets * 4,
            "numbers": _WARPS * criterion.n_targets * 5 * 8,
            "shuffled": _WARPS * n_features * (self._n_drawn < n_features) * 4,
            "group_words": _WARPS * n_groups * (criterion.n_targets + 5) * 8,
            "group_ints": _WARPS * n_groups * 4 * 4,
        }

    def _block_bytes(self, n_rows: int) -> int:
        return sum(self._scratch_bytes(n_rows).values())


def _carve(**sizes: int) -> dict[str, AnyArray]:
    """Arrays of so many bytes, from one allocation. An empty one is None."""
    padded = [divide_up(int(size), 16) * 16 for size in sizes.values()]
    buffer, starts = cupy.empty(sum(padded), np.uint8), np.cumsum([0, *padded]).tolist()
    return {
        name: buffer[start : start + size] if size else None
        for (name, size), start in zip(sizes.items(), starts, strict=False)
    }
