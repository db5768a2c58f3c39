"""Open bins, and finding the rows that lie in them."""

from typing import NamedTuple

import numpy as np

from gputree.arrays import Array
from gputree.backends.bins import N_CODES


class Spans(NamedTuple):
    """Stretches of one feature in one node that may hide a better threshold. No two overlap."""

    node: Array  # of the level
    feature: Array
    code: Array  # the bin that holds the span
    low: Array  # keys; both ends belong to the span
    high: Array

    def take(self, chosen: Array | slice) -> "Spans":
        return Spans._make(field[chosen] for field in self)

    @property
    def shift(self) -> Array:
        """A key's sub-bin is ``(key - low) >> shift``, which stays below N_CODES - 2."""
        width = (self.high - self.low).view(np.uint64)
        return np.frexp((width // np.uint64(N_CODES - 2)).astype(np.float64))[1].astype(np.uint64)


class SpanSums(NamedTuple):
    """A second histogram of each span, over its own range."""

    histogram: Array  # int64[spans, slots, N_CODES]
    low: Array  # [spans, N_CODES]: the extents of the sub-bins
    high: Array


class SpanIndex:
    """Looks rows up among spans that are sorted by (feature, node, low). A *line* is a (feature, node)."""

    def __init__(self, spans: Spans) -> None:
        self._spans = spans
        new_line = np.append(True, (np.diff(spans.node) != 0) | (np.diff(spans.feature) != 0))
        self.nodes, self.features = spans.node[new_line], spans.feature[new_line]
        cells = (np.cumsum(new_line) - 1) * N_CODES + spans.code
        self._is_open = np.zeros(len(self.nodes) * N_CODES, bool)
        self._is_open[cells] = True
        cells, first, count = np.unique(cells, return_index=True, return_counts=True)
        self._first = np.empty(len(self._is_open), np.int32)
        self._first[cells] = first
        self._last = (first + count - 1).repeat(count)
        self._steps = [1 << bit for bit in reversed(range(int(count.max() - 1).bit_length()))]

    def in_open_bins(self, lines: Array, codes: Array) -> tuple[Array, Array]:
        """Which of some rows lie in a bin that has spans, and the first of those spans."""
        cells = lines * N_CODES + codes
        found = np.flatnonzero(self._is_open.take(cells))
        return found, self._first.take(cells.take(found)).astype(np.intp)

    def in_spans(self, span: Array, keys: Array) -> tuple[Array, Array]:
        """Narrows the result of `in_open_bins`, given those rows' keys."""
        if self._steps:
            last = self._last.take(span)
            for step in self._steps:
                probe = np.minimum(span + step, last)
                span = np.where(self._spans.low.take(probe) <= keys, probe, span)
        found = np.flatnonzero((self._spans.low.take(span) <= keys) & (keys <= self._spans.high.take(span)))
        return found, span.take(found)
