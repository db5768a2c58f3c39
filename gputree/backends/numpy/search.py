"""Finds a frontier's splits from histograms alone. The rows may lie in one place or in many shards."""

from typing import Protocol

import numpy as np

from gputree.arrays import Array
from gputree.backends.bins import N_CODES, Extents
from gputree.backends.interface import Frontier, Splits
from gputree.backends.numpy.bin import Panel
from gputree.backends.numpy.categories import scan_categories
from gputree.backends.numpy.contest import Contest
from gputree.backends.numpy.edges import OpenBins, scan_edges
from gputree.backends.numpy.scan import Scan
from gputree.backends.numpy.spans import Spans, SpanSums
from gputree.backends.numpy.workers import Workers
from gputree.backends.subtraction import Batch, CachePlan
from gputree.backends.sums import Layout, Units
from gputree.backends.tuning import Tuning, stretches
from gputree.problem import Settings


class Histograms(Protocol):
    """What the search needs of the rows. Results over shards merge by sum, min and max."""

    layout: Layout
    panels: list[Panel]

    @property
    def extents(self) -> Extents: ...

    def histogram(self, nodes: Array, units: Units, panel_number: int) -> Array: ...

    def span_histogram(self, spans: Spans, units: Units) -> SpanSums: ...


class HistogramSearch:
    """Open bins are histogrammed again until none is left."""

    def __init__(self, source: Histograms, settings: Settings, workers: Workers, tuning: Tuning) -> None:
        self._source, self._settings, self._workers, self._tuning = source, settings, workers, tuning
        layout = source.layout
        self._n_bins = sum(len(panel.features) * panel.width for panel in source.panels)
        self._node_bytes = self._n_bins * layout.n_slots * (4 if layout.counting else 8)
        # Below this, keeping a histogram costs more than building its child.
        min_rows = min(2 * self._n_bins * layout.n_slots // settings.n_features, 4 * tuning.small_node_rows)
        self._plan = CachePlan(layout.subtracts(settings) * tuning.cache_bytes // self._node_bytes, min_rows)
        self._parents: dict[int, Array] = {}
        self._kept: dict[int, Array] = {}

    def next_level(self) -> None:
        self._plan.next_level()
        self._parents, self._kept = self._kept, {}

    def find_splits(self, frontier: Frontier, units: Units) -> Splits:
        contest = Contest(self._settings, self._source.layout, frontier, units)
        self._search(contest, np.arange(len(frontier.nodes)))
        return contest.winners()

    def _search(self, contest: Contest, places: Array) -> None:
        batch_size = max(1, self._tuning.histogram_bytes // self._node_bytes)
        waiting: list[OpenBins] = []
        for batch in self._plan.plan(contest.frontier, places, batch_size):
            entries = np.flatnonzero(batch.searched >= 0)
            for number in range(len(self._source.panels)):
                histogram = self._histogram(batch, contest.units, number)
                waiting += self._scan_panel(contest, batch.searched[entries], number, histogram, entries)
            if sum(bins.before.nbytes for bins in waiting) > self._tuning.histogram_bytes // 4:
                self._refine(contest, waiting)
        self._refine(contest, waiting)

    def _histogram(self, batch: Batch, units: Units, number: int) -> Array:
        histogram = self._source.histogram(batch.built, units, number)
        if len(batch.parents):
            derived = self._parents[number][batch.parents]
            derived -= histogram[: len(derived)]
            histogram = np.concatenate([histogram, derived])
        kept = batch.kept >= 0
        if kept.any():
            if number not in self._kept:
                self._kept[number] = np.empty((self._plan.n_kept, *histogram.shape[1:]), histogram.dtype)
            self._kept[number][batch.kept[kept]] = histogram[kept]
        return histogram

    def _parts(self, contest: Contest, places: Array, bins_each: int) -> list[Array]:
        """Owners to scan at one time, those with like numbers of masses together."""
        n_present = contest.n_present[places]
        order = np.argsort(n_present, kind="stable")
        filled = np.cumsum(n_present[order].clip(2) * bins_each) // max(1, self._tuning.block_cells // 2)
        return np.split(order, np.flatnonzero(np.diff(filled)) + 1)

    def _scan_panel(
        self, contest: Contest, places: Array, number: int, histogram: Array, entries: Array
    ) -> list[OpenBins]:
        panel = self._source.panels[number]
        if self._settings.splitter == "best":
            low, high = (panel.narrow(ends)[None] for ends in self._source.extents)
        else:
            low = high = np.arange(panel.width)[None, None]

        def scan(part: Array) -> OpenBins | None:
            if panel.categorical:
                scan_categories(
                    contest, places[part], panel, histogram, entries[part], self._tuning.block_cells
                )
                return None
            return scan_edges(
                Scan(contest, places[part], panel.features[None]), histogram, entries[part], low, high
            )

        found = self._workers.map(scan, self._parts(contest, places, len(panel.features) * panel.width))
        return [bins for bins in found if bins is not None]

    def _refine(self, contest: Contest, waiting: list[OpenBins]) -> None:
        """Empties ``waiting``. It goes depth first, which bounds how many bins wait at once."""
        if not waiting:
            return
        bins = OpenBins.join(waiting)
        waiting.clear()
        still_open = np.flatnonzero(bins.bound >= contest.floor(bins.place))
        order = np.lexsort((bins.low[still_open], bins.place[still_open], bins.feature[still_open]))
        bins = self._settle_small(contest, bins.take(still_open[order]))
        span_bytes = (self._source.layout.n_slots + 2) * N_CODES * 8
        for part in stretches(len(bins.place), self._tuning.histogram_bytes // span_bytes):
            waiting += self._scan_spans(contest, bins.take(part))
            if sum(found.before.nbytes for found in waiting) > self._tuning.histogram_bytes // 4:
                self._refine(contest, waiting)
        self._refine(contest, waiting)

    def _settle_small(self, contest: Contest, bins: OpenBins) -> OpenBins:
        """Returns the bins that need a second histogram: with no rows at hand, all."""
        return bins

    def _scan_spans(self, contest: Contest, bins: OpenBins) -> list[OpenBins]:
        sums = self._source.span_histogram(spans_of(contest, bins), contest.units)

        def scan(part: Array) -> OpenBins | None:
            parents = bins.take(part)
            lines = Scan(contest, parents.place, parents.feature[:, None])
            low, high = sums.low[part, None], sums.high[part, None]
            return scan_edges(lines, sums.histogram[:, :, None], part, low, high, parents)

        found = self._workers.map(scan, self._parts(contest, bins.place, N_CODES))
        return [bins for bins in found if bins is not None]


def spans_of(contest: Contest, bins: OpenBins) -> Spans:
    return Spans(contest.frontier.nodes[bins.place], bins.feature, bins.code, bins.low, bins.high)
