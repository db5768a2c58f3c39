"""Finer histograms: of the rows in large open bins, and by sorting, with a bin for each distinct value."""

from collections.abc import Iterable, Iterator

import numpy as np

from gputree.arrays import Array
from gputree.backends.bins import MAX_BINS
from gputree.backends.histogram import Histogram, OpenBins, pair_starts
from gputree.backends.interface import Frontier
from gputree.backends.keys import MISSING_KEY, keys_of, values_of
from gputree.backends.numpy.histogram import add_increments, targets_of
from gputree.backends.numpy.partition import NodeRows
from gputree.criteria import Criterion
from gputree.model.tree import cell_reader
from gputree.problem import Data

# For each of some rows: the pair or open bin that it lies in, its number and its key.
Members = tuple[Array, Array, Array]


def collect(
    X: Array, level: NodeRows, frontier: Frontier, bins: OpenBins, block_rows: int
) -> Iterator[Members]:
    """Reads a node's rows once for each feature, however many of its bins are open."""
    first = pair_starts(bins.node, bins.feature)
    last = np.append(first[1:], len(bins.node)) - 1
    feature, lowest, highest = bins.feature[first], values_of(bins.low[first]), values_of(bins.high[last])
    for pair, rows in level.blocks(frontier.nodes[bins.node[first]], block_rows):
        values = cell_reader(X)(rows, feature.take(pair))
        near = np.flatnonzero((values >= lowest.take(pair)) & (values <= highest.take(pair)))
        pair, keys = pair.take(near), keys_of(values.take(near))
        found, end = first.take(pair), last.take(pair)
        for bit in reversed(range(int((last - first).max()).bit_length())):
            found += (bins.high.take(np.minimum(found + ((1 << bit) - 1), end)) < keys) * (1 << bit)
        inside = np.flatnonzero(keys >= bins.low.take(found))
        yield found.take(inside), rows.take(near.take(inside)), keys.take(inside)


def histogram_members(
    data: Data, criterion: Criterion, frontier: Frontier, bins: OpenBins, members: Iterable[Members]
) -> Histogram:
    histogram, shift = Histogram.of_open_bins(criterion, bins.node, bins.feature), bins.shift
    for found, rows, keys in members:
        finer = ((keys - bins.low.take(found)).view(np.uint64) >> shift.take(found)).view(np.int64)
        places = found * MAX_BINS + 1 + finer
        np.minimum.at(histogram.low, places, keys)
        np.maximum.at(histogram.high, places, keys)
        increments = criterion.bin_increments(*targets_of(data, rows), frontier.scale, bins.node.take(found))
        add_increments(histogram.sums, places[:, None], increments)
    return histogram


def sort_members(
    data: Data, criterion: Criterion, frontier: Frontier, node: Array, feature: Array, members: Members
) -> Histogram:
    """A bin for each distinct key of each pair, between an empty bin and that of missing values."""
    pair, rows, keys = members
    by_key = keys.argsort()
    # Sorting integers is several times as fast as a stable argsort by pair.
    order = by_key.take(np.sort(pair.take(by_key) << 32 | np.arange(len(keys))) & (2**32 - 1))
    pair, rows, keys = pair.take(order), rows.take(order), keys.take(order)
    missing = keys == MISSING_KEY
    is_new = np.append(True, (keys[1:] != keys[:-1]) | (pair[1:] != pair[:-1])) & ~missing
    places = np.cumsum(is_new) + 2 * pair + missing
    histogram = Histogram.of_open_bins(
        criterion, node, feature, 2 + np.bincount(pair[is_new], minlength=len(node))
    )
    histogram.low[places] = histogram.high[places] = keys
    increments = criterion.bin_increments(*targets_of(data, rows), frontier.scale, node.take(pair))
    add_increments(histogram.sums, places[:, None], increments)
    return histogram
