"""All shards as one set of rows, on which the builder and the histogram search can work."""

from collections.abc import Iterator, Sequence
from copy import copy
from functools import reduce
from operator import itemgetter
from typing import Any

import numpy as np

from gputree.arrays import Array
from gputree.backends.interface import Parted, Ranges, Splits
from gputree.backends.numpy.backend import list_rows
from gputree.backends.numpy.bin import plan_panels
from gputree.backends.numpy.segments import Segments
from gputree.backends.numpy.spans import Spans, SpanSums
from gputree.backends.sums import Extremes, Units
from gputree.problem import Data
from gputree.shards import loads
from gputree.shards.merging import merge_fields, no_extents
from gputree.shards.pool import Handle, Pool
from gputree.shards.shard import Shard, Step


class MergedRows:
    """``sources`` are the shards' Data. ``root_rows`` is given if one shard holds several roots."""

    def __init__(
        self, pool: Pool, sources: Sequence[Handle], blank: Shard, root_rows: Array | None, pass_bytes: int
    ) -> None:
        self.layout, bins = blank.coding
        self.panels = plan_panels(bins, blank.settings.n_categories)
        # Grows with every histogram, so it always covers the nodes that are being searched.
        self.extents = no_extents(bins)
        self._pool, self._sources, self._pass_bytes = pool, sources, pass_bytes
        self._shards = [pool.submit(_beside, source, blank) for source in sources]
        self._segments = [pool.submit(_first_segments, source, root_rows) for source in sources]
        self._summed_ahead: dict[tuple[int, bytes], Array] = {}  # by panel and nodes
        self._recoded: tuple[Array, Array] | None = None

    def _submit(self, name: str, *arguments: Any) -> list[Handle]:
        states = zip(self._shards, self._sources, self._segments, strict=True)
        return [self._pool.submit(Shard.take_step, *state, Step(name, arguments)) for state in states]

    def _each(self, name: str, *arguments: Any) -> Iterator[Any]:
        return self._pool.fetch(self._submit(name, *arguments))

    def extremes(self) -> Extremes:
        weight = np.add if self.layout.whole else np.maximum
        return merge_fields(self._each("extremes"), np.minimum, np.maximum, weight)

    def moments(self, units: Units) -> Array:
        return reduce(np.add, self._each("moments", units))

    def ranges(self, nodes: Array) -> Ranges:
        return merge_fields(self._each("ranges", nodes), np.minimum, np.maximum, np.logical_or)

    def recode(self, nodes: Array, cuts: Array) -> None:
        """The cuts travel with each histogram, because a shard that is made again would have lost them."""
        self._recoded, self._summed_ahead = (nodes, cuts), {}

    def histogram(self, nodes: Array, units: Units, panel_number: int) -> Array:
        key = panel_number, nodes.tobytes()
        if key not in self._summed_ahead:
            self._sum_panels(nodes, units, panel_number)
        return self._summed_ahead.pop(key)

    def _sum_panels(self, nodes: Array, units: Units, first: int) -> None:
        """The next panels will be asked for the same nodes, so one pass serves as many as fit."""
        self._summed_ahead = {}
        bin_bytes = len(nodes) * self.layout.bin_bytes
        sizes = np.cumsum([len(panel.features) * panel.width * bin_bytes for panel in self.panels[first:]])
        panels = range(first, first + max(1, int(sizes.searchsorted(self._pass_bytes, "right"))))
        cuts = None if self._recoded is None else self._recoded[1][self._recoded[0].searchsorted(nodes)]
        totals: list[Array] = []
        for sums, extents in self._each("histograms", nodes, units, panels, cuts):
            totals = list(map(np.add, totals, sums)) if totals else sums
            self.extents = merge_fields([self.extents, extents], np.minimum, np.maximum)
        self._summed_ahead = {
            (number, nodes.tobytes()): total for number, total in zip(panels, totals, strict=True)
        }

    def span_histogram(self, spans: Spans, units: Units) -> SpanSums:
        return merge_fields(self._each("span_histogram", spans, units), np.add, np.minimum, np.maximum)

    def partition(self, nodes: Array, splits: Splits) -> Parted:
        self._summed_ahead = {}
        pairs = self._submit("partition", nodes, splits)
        parted = [self._pool.submit(itemgetter(1), pair) for pair in pairs]
        self._segments = [self._pool.submit(itemgetter(0), pair) for pair in pairs]
        return merge_fields(self._pool.fetch(parted), np.add, np.add, np.maximum, np.minimum)

    def set_aside(self, nodes: Array) -> list[Handle]:
        """For each shard, its row numbers of these nodes."""
        return [self._pool.submit(loads.set_aside, segments, nodes) for segments in self._segments]


def _beside(data: Data, shard: Shard) -> Shard:
    """Asks for the data only to be run where it lies."""
    return copy(shard)


def _first_segments(data: Data, root_rows: Array | None) -> Segments:
    order = list_rows(data)
    return loads.consecutive(order, np.array([len(order)]) if root_rows is None else root_rows)
