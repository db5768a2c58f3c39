"""A shard whose rows are too many for its backend. They stay on the host, and have no codes."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np

from gputree.arrays import Array
from gputree.backends.bins import Bins
from gputree.backends.histogram import Histogram, OpenBins, empty_ranges, pair_starts
from gputree.backends.interface import Backend, Frontier, Splits
from gputree.backends.keys import INFINITY_KEY, MISSING_KEY
from gputree.backends.placement import data_on_host, take_rows
from gputree.backends.plan import Plan, row_bytes, slices, slices_by_cost
from gputree.backends.search import features_of
from gputree.criteria import Criterion
from gputree.problem import Data, Settings

# Larger batches would only take more of the host's memory.
_BATCH_BYTES = 256 << 20
_ONE_BIN = Bins(np.array([INFINITY_KEY, MISSING_KEY]), np.array([0, 2]))


class StreamedRows:
    """The search runs on the plan's backend, through which the rows pass in batches.

    The other steps read one value a row, which takes the host less time than sending the row would.
    """

    def __init__(self, data: Data, settings: Settings, plan: Plan, criterion: Criterion, bins: Bins) -> None:
        self._data, self._settings, self._plan = data_on_host(data), settings, plan
        host = plan.host or plan
        self._host = host.backend(self._data, settings, host, criterion, bins)
        # Half, to leave room for the row numbers of nodes that were just set aside.
        self._batch_rows = max(1, min(plan.tuning.resident_rows // 2, _BATCH_BYTES // row_bytes(data)))

    def __getattr__(self, step: str) -> Any:
        return getattr(self._host, step)

    def histogram(self, frontier: Frontier) -> Histogram:
        """Its ranges are those of the rows that it read."""
        features = features_of(frontier, self._data.X.shape[1])
        total = Histogram.of_nodes(
            self.criterion, self.bins, empty_ranges(len(self.bins.edges)), features, frontier.thresholds
        )

        def add(backend: Backend, places: slice) -> None:
            part = backend.histogram(
                frontier.take(places)._replace(nodes=np.arange(places.stop - places.start))
            )
            first = total.offsets[places.start * features.shape[1]]
            total.sums[:, first : first + part.offsets[-1]] += part.sums
            if frontier.thresholds is None:
                np.minimum(total.low, part.low, out=total.low)
                np.maximum(total.high, part.high, out=total.high)

        self._stream(frontier.nodes, None, add)
        return total

    def scan(self, frontier: Frontier, histogram: Histogram, best: Splits) -> tuple[Splits, Array]:
        no_rows = take_rows(self._data, np.empty(0, np.intp))
        with closing(
            self._plan.backend(no_rows, self._settings, self._plan, self.criterion, self.bins)
        ) as backend:
            return backend.scan(frontier, histogram, best)

    def refine(self, frontier: Frontier, bins: OpenBins) -> Histogram:
        """Of each row, only the value of the feature that has open bins is sent."""
        if self._plan.host is None:
            return self._host.refine(frontier, bins)
        total, first = (
            Histogram.of_open_bins(self.criterion, bins.node, bins.feature),
            pair_starts(bins.node, bins.feature),
        )
        counts, pairs = np.diff(first, append=len(bins.node)), frontier.take(bins.node[first])

        def add(backend: Backend, places: slice) -> None:
            nodes, own = (
                np.arange(places.stop - places.start),
                slice(first[places.start], first[places.start] + counts[places].sum()),
            )
            renamed = bins.take(own)._replace(
                node=nodes.repeat(counts[places]), feature=0 * bins.feature[own]
            )
            view = total.take(own)
            merged = view.merge(backend.refine(pairs.take(places)._replace(nodes=nodes), renamed))
            view.sums[:], view.low[:], view.high[:] = merged.sums, merged.low, merged.high

        self._stream(pairs.nodes, bins.feature[first], add)
        return total

    def _stream(self, nodes: Array, features: Array | None, step: Callable[[Backend, slice], None]) -> None:
        """Gives ``step`` backends with rows of ``nodes[places]``: whole, or one feature for each node."""
        settings, bins = self._settings, self.bins
        if features is not None:
            settings, bins = replace(settings, n_categories=np.zeros(1, np.intp), penalised=None), _ONE_BIN
        for places in slices_by_cost(self.n_rows[nodes], self._batch_rows):
            rows, counts = self.rows_of(nodes[places])
            bounds = np.append(0, np.cumsum(counts))
            for batch in slices(len(rows), self._batch_rows):
                n_rows = np.diff(bounds.clip(batch.start, batch.stop))
                if features is None:
                    data = take_rows(self._data, rows[batch])
                else:
                    values = self._data.X[rows[batch], features[places].repeat(n_rows)]
                    data = replace(
                        take_rows(replace(self._data, X=self._data.X[:, :0]), rows[batch]), X=values[:, None]
                    )
                with closing(self._plan.backend(data, settings, self._plan, self.criterion, bins)) as backend:
                    backend.start(np.arange(len(data.X), dtype=np.int32), n_rows)
                    step(backend, places)
                del data
