"""The NumPy backend for rows in one place: histograms for what is large, sorting for what is small."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from gputree.arrays import Array
from gputree.backends.bins import N_CODES, choose_bins, sample_positions
from gputree.backends.interface import Backend, Frontier, Splits
from gputree.backends.numpy.bin import sorted_sample
from gputree.backends.numpy.contest import Contest
from gputree.backends.numpy.edges import OpenBins
from gputree.backends.numpy.matrix import Matrix
from gputree.backends.numpy.refine import pad_rows, plan_batches, sort_bins, sort_nodes
from gputree.backends.numpy.rows import NumpyRows
from gputree.backends.numpy.search import HistogramSearch, spans_of
from gputree.backends.numpy.segments import Segments
from gputree.backends.numpy.workers import Workers, start_workers
from gputree.backends.sums import MAX_WHOLE_WEIGHT, Layout, Units
from gputree.backends.tuning import Tuning, stretches, tuned
from gputree.problem import Data, Settings

TUNING = Tuning(
    histogram_bytes=16 << 20,
    cache_bytes=32 << 20,
    refine_rows=1 << 20,
    small_node_rows=384,
    sorted_span_rows=1024,
    block_cells=1 << 18,
)


@contextmanager
def open_backend(data: Data, settings: Settings, threads: int) -> Iterator[tuple[Backend, int]]:
    weights = data.weights
    if weights is None:
        order, whole = np.arange(len(data.X), dtype=np.int32), True
    else:
        order = np.flatnonzero(weights).astype(np.int32)
        whole = bool((weights == np.rint(weights)).all() and weights.sum() <= MAX_WHOLE_WEIGHT)
    layout = Layout.of(settings, weights is not None, whole)
    bins = choose_bins(sorted_sample(Matrix(data.X), order[sample_positions(len(order))]), settings)
    n_rows, tuning = len(order), tuned(TUNING)
    with start_workers(threads) as workers:
        segments = Segments(order, np.zeros(1, np.intp), np.array([n_rows]))
        rows = NumpyRows(data, settings, layout, bins, segments, workers, tuning)
        del order, segments  # the first partition frees them
        yield Backend(rows, NumpySearch(rows, settings, workers, tuning)), n_rows


class NumpySearch(HistogramSearch):
    def __init__(self, rows: NumpyRows, settings: Settings, workers: Workers, tuning: Tuning) -> None:
        super().__init__(rows, settings, workers, tuning)
        self._rows = rows
        # Sorting costs by the row and a histogram by the bin.
        self._small_rows = tuning.small_node_rows * self._n_bins // (settings.n_features * N_CODES)

    def find_splits(self, frontier: Frontier, units: Units) -> Splits:
        contest = Contest(self._settings, self._rows.layout, frontier, units)
        small = frontier.n_rows <= self._small_rows
        self._search(contest, np.flatnonzero(~small))
        if small.any():
            self._sort_nodes(contest, np.flatnonzero(small))
        return contest.winners()

    def _sort_nodes(self, contest: Contest, places: Array) -> None:
        rows, count = self._rows, contest.frontier.n_rows[places]
        sources: list[tuple[Array, int | None]] = []
        for number, panel in enumerate(rows.panels):
            if panel.categorical:
                for part in stretches(len(places), self._tuning.histogram_bytes // self._node_bytes):
                    histogram = rows.histogram(contest.frontier.nodes[places[part]], contest.units, number)
                    self._scan_panel(contest, places[part], number, histogram, np.arange(len(histogram)))
            elif self._settings.splitter != "best":
                sources.append((panel.features, number))
        numeric = np.flatnonzero(self._settings.n_categories == 0)
        if self._settings.splitter == "best" and len(numeric):
            sources.append((numeric, None))
        tasks = [
            (places[batch], features, number)
            for features, number in sources
            for batch in plan_batches(
                count, contest.n_present[places], len(features), self._tuning.block_cells // 4
            )
        ]
        self._workers.map(lambda task: sort_nodes(contest, rows, *task), tasks)

    def _settle_small(self, contest: Contest, bins: OpenBins) -> OpenBins:
        is_small = bins.n_rows <= self._tuning.sorted_span_rows
        small = bins.take(is_small)
        filled = np.cumsum(small.n_rows) // max(1, self._tuning.refine_rows)
        if len(filled):
            for part in np.split(np.arange(len(filled)), np.flatnonzero(np.diff(filled)) + 1):
                self._sort_bins(contest, small.take(part))
        return bins.take(~is_small)

    def _sort_bins(self, contest: Contest, bins: OpenBins) -> None:
        members = self._rows.collect(spans_of(contest, bins))
        start = np.cumsum(bins.n_rows) - bins.n_rows

        def sort(batch: Array) -> None:
            sort_bins(
                contest, self._rows, bins.take(batch), pad_rows(members, start[batch], bins.n_rows[batch])
            )

        self._workers.map(
            sort, plan_batches(bins.n_rows, contest.n_present[bins.place], 1, self._tuning.block_cells // 4)
        )
