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


class _PanelCache:
    """One panel's histograms: built in batches, and kept for the next level's subtraction."""

    def __init__(self, source: Histograms, number: int, settings: Settings, tuning: Tuning) -> None:
        self._source, self._number = source, number
        layout, panel = source.layout, source.panels[number]
        bin_bytes = layout.bin_bytes
        n_bins = sum(len(other.features) * other.width for other in source.panels)
        self._capacity = layout.subtracts(settings) * tuning.cache_bytes // (n_bins * bin_bytes)
        self.batch_size = max(1, tuning.histogram_bytes // (len(panel.features) * panel.width * bin_bytes))
        # Below this, keeping a histogram costs more than building its child.
        self.plan = CachePlan(
            self._capacity, min(2 * panel.width * layout.n_slots, 4 * tuning.small_node_rows)
        )
        self._parents = self._kept = np.empty(0)

    def next_level(self) -> None:
        self.plan.next_level()
        # The two buffers take turns, as fresh pages cost more than the copies into them.
        self._parents, self._kept = self._kept, self._parents

    def histogram(self, batch: Batch, units: Units) -> Array:
        histogram = self._source.histogram(batch.built, units, self._number)
        if len(batch.parents):
            derived = self._parents[batch.parents]
            derived -= histogram[: len(derived)]
            histogram = np.concatenate([histogram, derived])
        kept = np.flatnonzero(batch.kept >= 0)
        if len(kept):
            if len(self._kept) < self.plan.n_kept:
                size = min(16 * self.plan.n_kept, self._capacity)
                self._kept = np.empty((size, *histogram.shape[1:]), histogram.dtype)
            self._kept[batch.kept[kept]] = histogram if len(kept) == len(histogram) else histogram[kept]
        return histogram


class HistogramSearch:
    """Open bins are histogrammed again until none is left."""

    def __init__(self, source: Histograms, settings: Settings, workers: Workers, tuning: Tuning) -> None:
        self._source, self._settings, self._workers, self._tuning = source, settings, workers, tuning
        self._caches = [_PanelCache(source, number, settings, tuning) for number in range(len(source.panels))]

    def next_level(self) -> None:
        for cache in self._caches:
            cache.next_level()

    def find_splits(self, frontier: Frontier, units: Units) -> Splits:
        contest = Contest(self._settings, self._source.layout, frontier, units)
        waiting: list[OpenBins] = []
        self._sort_small_nodes(contest)
        for number, (panel, cache) in enumerate(zip(self._source.panels, self._caches, strict=True)):
            places = np.flatnonzero(frontier.n_rows > self._sorted_rows(panel))
            for batch in cache.plan.plan(frontier, places, cache.batch_size) if len(places) else ():
                entries = np.flatnonzero(batch.searched >= 0)
                histogram = cache.histogram(batch, units)
                waiting += self._scan_panel(contest, batch.searched[entries], number, histogram, entries)
                del histogram  # before the next is made
                self._refine_if_many(contest, waiting)
        self._refine(contest, waiting)
        return contest.winners()

    def _sorted_rows(self, panel: Panel) -> int:
        """Nodes of up to this many rows are sorted instead: with no rows at hand, none."""
        return 0

    def _sort_small_nodes(self, contest: Contest) -> None:
        pass

    def _refine_if_many(self, contest: Contest, waiting: list[OpenBins]) -> None:
        if sum(bins.before.nbytes for bins in waiting) > self._tuning.histogram_bytes // 4:
            self._refine(contest, waiting)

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
            self._refine_if_many(contest, waiting)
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
