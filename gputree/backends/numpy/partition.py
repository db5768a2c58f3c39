"""Which rows each node holds, and applying a level's splits to them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gputree.arrays import Array
from gputree.backends.histogram import empty_ranges
from gputree.backends.interface import Partition, Splits
from gputree.backends.keys import MISSING_KEY, keys_of, values_of
from gputree.model.tree import cell_reader


class NodeRows(NamedTuple):
    """Node i holds the rows ``order[start[i]:][:n_rows[i]]``. In a shard it may hold none."""

    order: Array
    start: Array
    n_rows: Array

    def blocks(self, nodes: Array, size: int) -> Iterator[tuple[Array, Array]]:
        """The nodes' rows, so many at a time: each row's place in ``nodes``, and its number."""
        ends = np.cumsum(self.n_rows[nodes])
        begins, size = ends - self.n_rows[nodes], max(1, size)
        shifts = self.start[nodes] - begins
        for first in range(0, int(ends[-1]), size):
            end = min(first + size, ends[-1])
            places = np.arange(ends.searchsorted(first, "right"), begins.searchsorted(end))
            taken = np.minimum(ends[places], end) - np.maximum(begins[places], first)
            rows = self.order.take(shifts[places].repeat(taken) + np.arange(first, end))
            yield places.repeat(taken), rows.astype(np.intp)


def partition(
    X: Array, level: NodeRows, nodes: Array, splits: Splits, categorical: Array, block_rows: int
) -> tuple[NodeRows, Partition]:
    """All left children's rows come first, then all right children's, each still in rising order."""
    n_left, n_missing = np.zeros((2, len(nodes)), np.intp)
    above, below = empty_ranges(len(nodes))
    by_set, missing_left = categorical[splits.feature], splits.missing_left
    in_set = splits.categories.lookup()
    lefts, rights = [level.order[:0]], []
    for split, rows in level.blocks(nodes, block_rows):
        keys = keys_of(cell_reader(X)(rows, splits.feature.take(split)))
        left, missing = keys <= splits.cut.take(split), keys == MISSING_KEY
        if by_set.any():
            at = np.flatnonzero(by_set.take(split) & ~missing)
            left[at] = in_set(split[at], values_of(keys[at])) != missing_left[split[at]]
        np.maximum.at(below, split, np.where(left & ~missing, keys, -MISSING_KEY))
        np.minimum.at(above, split, np.where(left, MISSING_KEY, keys))
        left[missing] = missing_left[split[missing]]
        np.add.at(n_missing, split[missing], 1)
        np.add.at(n_left, split, left.astype(np.intp))
        rows = rows.astype(np.int32)
        lefts.append(rows.compress(left))
        rights.append(rows.compress(~left))
    count = np.stack([n_left, level.n_rows[nodes] - n_left])
    start = np.cumsum(count).reshape(count.shape) - count
    children = NodeRows(np.concatenate(lefts + rights), start.T.ravel(), count.T.ravel())
    return children, Partition(n_left, n_missing, below, above)
