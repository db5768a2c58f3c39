"""All shards as one set of rows, on which the builder and the histogram search can work."""

from collections.abc import Iterator, Sequence
from copy import copy
from functools import reduce
from operator import itemgetter
from typing import Any

import numpy as np

from gputree.arrays import Array
from gputree.backends.bins import Extents
from gputree.backends.coding import Coding
from gputree.backends.interface import Parted, Ranges, Splits
from gputree.backends.keys import EMPTY_HIGH, EMPTY_LOW
from gputree.backends.numpy.backend import list_rows
from gputree.backends.numpy.bin import plan_panels
from gputree.backends.numpy.segments import Segments
from gputree.backends.numpy.spans import Spans, SpanSums
from gputree.backends.sums import Extremes, Units
from gputree.problem import Data, Settings
from gputree.shards import loads
from gputree.shards.merging import merge_fields, widest
from gputree.shards.pool import Handle, Pool
from gputree.shards.shard import Shard, Step


class MergedRows:
    """``sources`` are the shards' Data. ``root_rows`` is given if one shard holds several roots."""

    def __init__(
        self,
        pool: Pool,
        sources: Sequence[Handle],
        blank: Shard,
        settings: Settings,
        coding: Coding,
        root_rows: Array | None,
    ) -> None:
        self.layout = coding.layout
        self.panels = plan_panels(coding.bins, settings.n_categories)
        # Grows with every histogram, so it always covers the nodes that are being searched.
        self.extents = Extents(*(np.full(coding.bins.edges.shape, end) for end in (EMPTY_LOW, EMPTY_HIGH)))
        self._pool, self._sources = pool, sources
        self._shards = [pool.submit(_beside, source, blank) for source in sources]
        self._segments = [pool.submit(_first_segments, source, root_rows) for source in sources]
        self._histograms: dict[int, Array] = {}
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
        self._recoded = nodes, cuts

    def histogram(self, nodes: Array, units: Units, panel_number: int) -> Array:
        """One pass over the rows, made when the first panel is asked for, serves all panels."""
        if panel_number == 0:
            cuts = None if self._recoded is None else self._recoded[1][self._recoded[0].searchsorted(nodes)]
            totals: dict[int, Array] = {}
            for sums, extents in self._each("histograms", nodes, units, cuts):
                totals = {n: totals[n] + part if totals else part for n, part in enumerate(sums)}
                self.extents = widest(self.extents, extents)
            self._histograms = totals
        return self._histograms.pop(panel_number)

    def span_histogram(self, spans: Spans, units: Units) -> SpanSums:
        return merge_fields(self._each("span_histogram", spans, units), np.add, np.minimum, np.maximum)

    def partition(self, nodes: Array, splits: Splits) -> Parted:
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
