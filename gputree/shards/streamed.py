"""Rows that are too many for their backend. They stay on the host and have no codes."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from gputree.arrays import Array
from gputree.backends.bins import Bins, Extents
from gputree.backends.coding import Coding
from gputree.backends.keys import keys_of, values_of
from gputree.backends.numpy.segments import Block
from gputree.backends.numpy.shard import NumpyShardRows
from gputree.backends.numpy.spans import SpanIndex, Spans
from gputree.backends.sums import Units
from gputree.problem import Data, Settings
from gputree.shards.budget import Budget
from gputree.shards.loads import consecutive, row_bytes, take_rows
from gputree.shards.merging import no_extents

# Larger loads would only take more of the host's memory.
_LOAD_BYTES = 256 << 20


def open_rows(data: Data, settings: Settings, coding: Coding, budget: Budget) -> Any:
    """Rows that stay on their backend."""
    if budget.backend == "cuda":
        from gputree.backends.cuda.shard import CudaShardRows

        return CudaShardRows(data, settings, coding, budget.device_limit, budget.tuning)
    return NumpyShardRows(data, settings, coding, budget.threads, budget.tuning)


class StreamedRows(NumpyShardRows):
    """A histogram reads every feature, so its rows pass through the backend in loads.

    The other steps read one value a row, which takes the host less time than sending the row would.
    """

    def __init__(self, data: Data, settings: Settings, coding: Coding, budget: Budget) -> None:
        super().__init__(data, settings, coding, budget.threads, budget.host_tuning)
        self._source, self._settings, self._budget = data, settings, budget
        # Half, to leave room for the row numbers of nodes that were just set aside.
        self._load_rows = min(budget.tuning.load_rows // 2, _LOAD_BYTES // row_bytes(data))

    @property
    def extents(self) -> Extents:
        """Nothing is known between loads: any bin may hold any value."""
        return Extents(*reversed(no_extents(self._bins)))

    def histograms(
        self, nodes: Array, units: Units, panels: range, cuts: Array | None
    ) -> tuple[list[Array], Extents]:
        dtype = self.layout.sum_dtype
        totals, extents = [], no_extents(self._bins)
        for features, width, _ in (self.panels[number] for number in panels):
            totals.append(np.zeros((len(nodes), self.layout.n_slots, len(features), width), dtype))
            for block in self.segments.blocks(nodes, self._load_rows):
                owned = None if cuts is None else cuts[block.owners][:, features]
                (sums,), seen = self._sum_load(block, features, units.take(nodes[block.owners]), owned)
                totals[-1][block.owners] += sums
                extents.low[features] = np.minimum(extents.low[features], seen.low)
                extents.high[features] = np.maximum(extents.high[features], seen.high)
        return totals, extents

    def _sum_load(
        self, block: Block, features: Array, units: Units, cuts: Array | None
    ) -> tuple[list[Array], Extents]:
        """The features are those of one panel, so they make one panel of the load."""
        data = take_rows(self._source, self.segments.rows(block), features)
        settings = replace(self._settings, n_categories=self._settings.n_categories[features])
        coding = Coding(self.layout, Bins._make(field[features] for field in self._bins))
        rows = open_rows(data, settings, coding, self._budget)
        with rows.at(consecutive(np.arange(len(data.X), dtype=np.int32), block.n_rows)):
            return rows.histograms(np.arange(len(block.n_rows)), units, range(1), cuts)

    def _each_span_block(self, work: Callable[[Array, Array, Array], None], spans: Spans) -> None:
        # With no codes to go by, all of a line's spans count as lying in bin 0, and other values in bin 1.
        index = SpanIndex(spans._replace(code=np.zeros_like(spans.code)))
        lines = np.arange(len(index.nodes))
        first = index.in_open_bins(lines, np.zeros_like(lines))[1]
        lowest, highest = values_of(spans.low[first]), values_of(np.maximum.reduceat(spans.high, first))

        def locate(block: Block, rows: Array) -> None:
            owners = block.spread(lines[block.owners])
            values = self.X.cells(rows, index.features.take(owners))
            outside = ~((values >= lowest.take(owners)) & (values <= highest.take(owners)))
            near, span = index.in_open_bins(owners, outside)
            keys = keys_of(values.take(near), may_be_missing=False)
            chosen, span = index.in_spans(span, keys)
            if len(span):
                work(span, rows.take(near.take(chosen)), keys.take(chosen))

        self._each_block(locate, index.nodes, self._block_rows)
