"""Sums by (owner, slot, feature, bin), for a block of rows."""

from functools import lru_cache

import numpy as np

from gputree.arrays import Array
from gputree.backends.numpy.statistics import Statistics


@lru_cache(maxsize=16)
def _feature_offsets(n_features: int, width: int, n_rows: int) -> Array:
    return np.tile(np.arange(n_features, dtype=np.uint16) * np.uint16(width), n_rows)


def sum_cells(
    codes: Array, width: int, owners: Array, n_owners: int, n_slots: int, statistics: Statistics
) -> Array:
    """``codes`` is [rows, features], and ``owners`` broadcasts against the rows."""
    n_rows, n_features = codes.shape
    plane = n_features * width
    # Flat arrays throughout: broadcasting along the short feature axis takes twice as long.
    cells = codes.ravel() + _feature_offsets(n_features, width, 1 << n_rows.bit_length())[: codes.size]
    histogram = None
    shared_index = None
    for slot, amount in statistics.increments():
        weights = None if amount is None else amount.repeat(n_features)
        if isinstance(slot, int):
            if shared_index is None:
                shared_index = _index(cells, owners * plane, n_features, n_owners * plane).astype(np.intp)
            if histogram is None:
                histogram = np.empty((n_owners, n_slots, plane), np.int64)
            histogram[:, slot] = np.bincount(shared_index, weights, n_owners * plane).reshape(n_owners, plane)
        else:
            size = n_owners * n_slots * plane
            index = _index(cells, (owners * n_slots + slot) * plane, n_features, size)
            sums = (
                np.bincount(index, weights, size)
                .astype(np.int64, copy=False)
                .reshape(n_owners, n_slots, plane)
            )
            histogram = sums if histogram is None else histogram + sums
    assert histogram is not None
    return histogram.reshape(n_owners, n_slots, n_features, width)


def _index(cells: Array, row_offsets: Array, n_features: int, size: int) -> Array:
    if len(row_offsets) == 1:
        return cells + row_offsets if row_offsets[0] else cells
    index: Array = row_offsets.astype(np.uint16 if size <= 2**16 else np.intp).repeat(n_features)
    index += cells
    return index
