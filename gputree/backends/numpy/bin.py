"""Binning: one byte a cell, and the least and greatest value in each bin."""

from typing import NamedTuple

import numpy as np

from gputree.arrays import Array
from gputree.backends.bins import Bins
from gputree.backends.histogram import empty_ranges
from gputree.backends.keys import keys_of
from gputree.backends.plan import in_threads, slices

# Their edges stay in the processor's cache.
_TABLE_FEATURES = 32


class Codes(NamedTuple):
    codes: Array  # uint8[rows, features]
    ranges: tuple[Array, Array]


def encode(X: Array, bins: Bins, block_cells: int, threads: int) -> Codes:
    codes, (low, high) = np.empty(X.shape, np.uint8), empty_ranges(len(bins.edges))

    def encode_features(features: slice) -> None:
        first, last = bins.offsets[features], bins.offsets[1:][features] - 1
        n_bits = int((last - first).max()).bit_length()
        # Each feature's last edge pads its table, so that all binary searches take the same steps.
        table = bins.edges[np.minimum(first[:, None] + np.arange(1 << n_bits), last[:, None])].ravel()
        starts = np.arange(len(first)) << n_bits
        for rows in slices(len(X), block_cells // 4 // len(first)):
            keys = keys_of(X[rows, features]).ravel()
            found = np.tile(starts, rows.stop - rows.start)
            for bit in reversed(range(n_bits)):
                found += (table[(1 << bit) - 1 :].take(found) < keys) * (1 << bit)
            codes[rows, features] = found = found.reshape(-1, len(first)) - starts
            np.minimum.at(low, (found + first).ravel(), keys)
            np.maximum.at(high, (found + first).ravel(), keys)

    in_threads(encode_features, slices(X.shape[1], min(-(-X.shape[1] // threads), _TABLE_FEATURES)), threads)
    return Codes(codes, (low, high))
