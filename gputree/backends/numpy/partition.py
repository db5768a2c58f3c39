"""Applies a level's splits: a new order of rows, and the values that flank each cut."""

import numpy as np

from gputree.arrays import Array
from gputree.backends.bins import MISSING_CODE
from gputree.backends.interface import Parted, Splits
from gputree.backends.keys import EMPTY_HIGH, EMPTY_LOW, keys_of, values_of
from gputree.backends.numpy.matrix import Matrix
from gputree.backends.numpy.segments import Block, Segments, reduce_runs
from gputree.backends.numpy.workers import Workers


def partition(
    X: Matrix,
    segments: Segments,
    nodes: Array,
    splits: Splits,
    categorical: Array,
    has_missing: Array,
    workers: Workers,
    block_rows: int,
) -> tuple[Segments, Parted]:
    """All left children's rows come first, then all right children's, each still in rising order."""
    dtype = np.result_type(X.array.dtype, np.float32)
    with np.errstate(over="ignore"):
        cuts = values_of(splits.cut).astype(dtype)
        # Only a random cut can lie between two values of the input's type.
        cuts = np.where(keys_of(cuts) > splits.cut, np.nextafter(cuts, -np.inf), cuts)

    def part(block: Block) -> tuple[Array, ...]:
        rows = segments.rows(block)
        features = splits.feature[block.owners]
        values = X.cells(rows, block.spread(features)).astype(dtype, copy=False)
        left = values <= block.spread(cuts[block.owners])
        if categorical[features].any():
            owners = np.arange(block.owners.start, block.owners.stop).repeat(block.n_rows)
            chosen = np.flatnonzero(categorical[splits.feature[owners]])
            codes = np.fmin(values[chosen], MISSING_CODE).astype(np.uint8)
            left[chosen] = splits.left_set[owners[chosen], codes >> 3] >> (codes & 7) & 1
        n_missing = np.zeros_like(block.n_rows)
        if has_missing[features].any():
            missing = np.isnan(values)
            left |= missing & block.spread(splits.missing_left[block.owners])
            n_missing = _count_by_owner(np.flatnonzero(missing), block)
        lefts, rights = np.flatnonzero(left), np.flatnonzero(~left)
        n_left = _count_by_owner(lefts, block)
        below = reduce_runs(np.fmax, values.take(lefts), n_left, np.nan)
        above = reduce_runs(np.fmin, values.take(rights), block.n_rows - n_left, np.nan)
        rows = rows.astype(segments.order.dtype)
        return rows.take(lefts), rows.take(rights), n_left, n_missing, below, above

    blocks = segments.blocks(nodes, block_rows)
    parts = workers.map(part, blocks)
    n_left, n_missing = np.zeros((2, len(nodes)), np.intp)
    below, above = np.full((2, len(nodes)), np.nan)
    for block, (_, _, block_left, block_missing, block_below, block_above) in zip(blocks, parts, strict=True):
        n_left[block.owners] += block_left
        n_missing[block.owners] += block_missing
        below[block.owners] = np.fmax(below[block.owners], block_below)
        above[block.owners] = np.fmin(above[block.owners], block_above)

    order = np.concatenate([segments.order[:0], *(p[0] for p in parts), *(p[1] for p in parts)])
    count = np.stack([n_left, segments.n_rows[nodes] - n_left])
    start = np.cumsum(count).reshape(count.shape) - count
    below_keys = np.where(np.isnan(below), EMPTY_HIGH, keys_of(below))
    above_keys = np.where(np.isnan(above), EMPTY_LOW, keys_of(above))
    return Segments(order, start.T.ravel(), count.T.ravel()), Parted(
        n_left, n_missing, below_keys, above_keys
    )


def _count_by_owner(places: Array, block: Block) -> Array:
    ends = places.searchsorted(np.cumsum(block.n_rows))
    ends[1:] -= ends[:-1].copy()
    return ends
