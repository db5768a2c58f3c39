"""The rows of a level's nodes, and a walk over them in blocks that fit the cache."""

from typing import NamedTuple

import numpy as np

from gputree.arrays import Array


class Block(NamedTuple):
    """Consecutive owners' rows. The first and last owner may have more rows in other blocks."""

    owners: slice
    start: Array  # of each owner's piece, in the order
    n_rows: Array

    @property
    def offsets(self) -> Array:
        return np.cumsum(self.n_rows) - self.n_rows

    def spread(self, values: Array) -> Array:
        """One value an owner of this block, as one a row."""
        return values if len(self.n_rows) == 1 else values.repeat(self.n_rows, axis=0)


class Segments(NamedTuple):
    """Node i holds the rows ``order[start[i]:][:n_rows[i]]``. In a shard it may hold none."""

    order: Array
    start: Array
    n_rows: Array

    def blocks(self, nodes: Array, max_rows: int, max_owners: int | None = None) -> list[Block]:
        """Owner i is ``nodes[i]``. Nodes may repeat."""
        start, count = self.start[nodes], self.n_rows[nodes]
        ends = np.cumsum(count)
        begins = ends - count
        total = int(count.sum())
        cuts = np.arange(0, total, max(1, max_rows))
        if max_owners is not None and max_owners < len(nodes):
            cuts = np.union1d(cuts, begins[:: max(1, max_owners)])
        cuts = np.append(cuts[cuts < total], total)
        firsts, lasts = ends.searchsorted(cuts[:-1], "right"), begins.searchsorted(cuts[1:])
        blocks = []
        for low, high, first, last in zip(cuts[:-1], cuts[1:], firsts, lasts, strict=True):
            owners = slice(first, last)
            skipped = np.maximum(low - begins[owners], 0)
            taken = np.minimum(high - begins[owners], count[owners]) - skipped
            blocks.append(Block(owners, start[owners] + skipped, taken))
        return blocks

    def rows(self, block: Block) -> Array:
        if len(block.n_rows) == 1:
            return self.order[block.start[0] :][: block.n_rows[0]].astype(np.intp)
        places = (block.start - block.offsets).repeat(block.n_rows)
        places += np.arange(len(places))
        return self.order.take(places).astype(np.intp)


def reduce_runs(operation: np.ufunc, values: Array, count: Array, empty: float) -> Array:
    """Reduces consecutive runs of ``count`` values along the first axis. A run of none gives ``empty``."""
    offsets = np.cumsum(count) - count
    if count.all():
        return operation.reduceat(values, offsets, axis=0)
    reduced = np.full((len(count), *values.shape[1:]), empty, np.result_type(values, empty))
    filled = count > 0
    reduced[filled] = operation.reduceat(values, offsets[filled], axis=0)
    return reduced
