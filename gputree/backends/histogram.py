"""A histogram as a record that any backend makes and scans, and the bins that a scan leaves open."""

from typing import NamedTuple

import numpy as np

from gputree.arrays import Array
from gputree.backends.bins import MAX_BINS, Bins
from gputree.backends.keys import EMPTY_HIGH, EMPTY_LOW, INFINITY_KEY
from gputree.criteria import Criterion


class OpenBins(NamedTuple):
    """Bins that could hide a better cut. Those of one feature in one node are together, in rising order."""

    node: Array  # its place in the frontier
    feature: Array
    low: Array  # keys; both ends belong to the bin
    high: Array
    n_rows: Array
    # [bins, bin sums]: what the node has before the bin, and in its missing values.
    before: Array
    missing: Array

    @property
    def shift(self) -> Array:
        """A key's finer bin is ``1 + ((key - low) >> shift)``, which leaves the first and the last free."""
        width = (self.high - self.low).view(np.uint64)
        return np.frexp((width // np.uint64(MAX_BINS - 2)).astype(np.float64))[1].astype(np.uint64)

    def take(self, chosen: Array | slice) -> "OpenBins":
        return OpenBins._make(field[chosen] for field in self)


class Histogram(NamedTuple):
    """A run of bins for each *pair* of a node and a feature. The last bin of a run is for missing values.

    A cut after a bin is at its greatest key. A bin whose range is empty has no cut, and one of a single value
    is never opened.
    """

    node: Array  # [pairs]: its place in the frontier
    feature: Array
    offsets: Array  # [pairs + 1]: where each pair's bins begin in `sums`
    sums: Array  # integers, [bin sums, bins]
    range_offsets: Array  # [pairs]: where they begin in `low` and `high`, which nodes may share
    low: Array
    high: Array

    @classmethod
    def of_nodes(
        cls,
        criterion: Criterion,
        bins: Bins,
        ranges: tuple[Array, Array],
        features: Array,
        thresholds: Array | None,
    ) -> "Histogram":
        """An empty one for ``features[node]`` of each node. ``ranges`` has each bin's two keys."""
        pairs = pairs_of(bins, ranges, features, thresholds)
        return pairs._replace(sums=np.zeros((criterion.n_bin_sums, pairs.offsets[-1]), criterion.sum_dtype))

    @classmethod
    def of_open_bins(
        cls, criterion: Criterion, node: Array, feature: Array, widths: Array | int = MAX_BINS
    ) -> "Histogram":
        """An empty one with a pair for each open bin. `surround` fills the first and last bin of each."""
        offsets = np.append(0, np.cumsum(np.broadcast_to(widths, node.shape)))
        sums = np.zeros((criterion.n_bin_sums, offsets[-1]), criterion.sum_dtype)
        return cls(node, feature, offsets, sums, offsets[:-1], *empty_ranges(offsets[-1]))

    def surround(self, bins: OpenBins) -> "Histogram":
        """Adds the rows before each bin and the missing ones, so that it is scanned as a whole node is."""
        self.sums[:, self.offsets[:-1]] = bins.before.T
        self.sums[:, self.offsets[1:] - 1] = bins.missing.T
        return self

    def merge(self, other: "Histogram") -> "Histogram":
        low, high = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        return self._replace(sums=self.sums + other.sums, low=low, high=high)

    def take(self, pairs: slice) -> "Histogram":
        """A view of some consecutive pairs."""
        offsets, ranges = self.offsets[pairs.start : pairs.stop + 1], self.range_offsets[pairs]
        used = slice(ranges.min(), (ranges + np.diff(offsets)).max())
        sums = self.sums[:, offsets[0] : offsets[-1]]
        low, high = self.low[used], self.high[used]
        return Histogram(
            self.node[pairs], self.feature[pairs], offsets - offsets[0], sums, ranges - used.start, low, high
        )

    def running_sums(self) -> Array:
        """Of all bins before each place and the end. They may wrap round, which a difference undoes."""
        running = np.zeros((len(self.sums), self.offsets[-1] + 1), self.sums.dtype)
        np.cumsum(self.sums, axis=1, out=running[:, 1:])
        return running

    def open_bins(self, criterion: Criterion, chosen: Array) -> OpenBins:
        """``chosen`` holds rising places in `sums`."""
        pair, running = self.offsets.searchsorted(chosen, "right") - 1, self.running_sums()
        first, inside = self.offsets[pair], self.sums[:, chosen]
        before = running[:, chosen] - running[:, first]
        at, missing = chosen - first + self.range_offsets[pair], self.sums[:, self.offsets[pair + 1] - 1]
        n_rows = criterion.unpack(inside).n_rows
        return OpenBins(
            self.node[pair], self.feature[pair], self.low[at], self.high[at], n_rows, before.T, missing.T
        )


def pair_starts(node: Array, feature: Array) -> Array:
    """Where each run of one node and feature begins."""
    return np.flatnonzero(np.append(True, (np.diff(node) != 0) | (np.diff(feature) != 0)))


def empty_ranges(n_bins: int) -> tuple[Array, Array]:
    return np.full(n_bins, EMPTY_LOW), np.full(n_bins, EMPTY_HIGH)


def pairs_of(bins: Bins, ranges: tuple[Array, Array], features: Array, thresholds: Array | None) -> Histogram:
    """`Histogram.of_nodes` without the sums."""
    feature = features.ravel()
    first = bins.offsets[feature]
    widths = bins.offsets[feature + 1] - first
    offsets = np.append(0, np.cumsum(widths))
    if thresholds is not None:
        edges = bins.edges[np.arange(offsets[-1]) + (first - offsets[:-1]).repeat(widths)]
        numeric = edges[offsets[1:] - 2] == INFINITY_KEY
        edges[offsets[:-1][numeric]] = thresholds.ravel()[numeric]
        first, ranges = offsets[:-1], (edges, edges)
    node = np.arange(len(features)).repeat(features.shape[1])
    return Histogram(node, feature, offsets, np.empty((0, 0)), first, *ranges)
