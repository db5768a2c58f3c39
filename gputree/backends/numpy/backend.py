"""The NumPy backend for rows in one place: histograms for what is large, sorting for what is small."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise

import numpy as np

from gputree.arrays import Array
from gputree.backends.bins import N_CODES, choose_bins, sample_positions
from gputree.backends.coding import Coding, Roots, are_whole, whole_total
from gputree.backends.interface import Backend
from gputree.backends.numpy.bin import Panel, sorted_sample
from gputree.backends.numpy.contest import Contest
from gputree.backends.numpy.edges import OpenBins
from gputree.backends.numpy.matrix import Matrix
from gputree.backends.numpy.refine import pad_rows, plan_batches, sort_bins, sort_nodes
from gputree.backends.numpy.rows import NumpyRows
from gputree.backends.numpy.search import HistogramSearch, spans_of
from gputree.backends.numpy.segments import Segments
from gputree.backends.numpy.workers import Workers, start_workers
from gputree.backends.sums import Layout
from gputree.backends.tuning import Tuning, stretches
from gputree.problem import Data, Settings

TUNING = Tuning(
    histogram_bytes=16 << 20,
    cache_bytes=32 << 20,
    refine_rows=1 << 20,
    small_node_rows=384,
    sorted_span_rows=1024,
    block_cells=1 << 18,
)


def list_rows(data: Data) -> Array:
    """The rows of positive weight."""
    if data.weights is None:
        return np.arange(len(data.X), dtype=np.int32)
    return np.flatnonzero(data.weights).astype(np.int32)


def choose_coding(data: Data, order: Array, settings: Settings, tuning: Tuning) -> Coding:
    weights, sampled = data.weights, order[sample_positions(len(order))]
    layout = Layout.of(settings, weights is not None, weights is None or are_whole(whole_total(weights)))
    groups = stretches(settings.n_features, 2 * tuning.block_cells // len(sampled))
    sample = (keys for group in groups for keys in sorted_sample(Matrix(data.X[:, group]), sampled))
    return Coding(layout, choose_bins(sample, settings))


@contextmanager
def open_backend(
    data: Data, settings: Settings, tuning: Tuning, threads: int, roots: Roots | None
) -> Iterator[tuple[Backend, int]]:
    order = list_rows(data)
    n_rows = len(order)
    roots = roots or Roots(choose_coding(data, order, settings, tuning), np.array([n_rows]))
    with start_workers(threads) as workers:
        segments = Segments(order, roots.start, roots.n_rows)
        rows = NumpyRows(data, settings, *roots.coding, segments, workers, tuning)
        del order, segments  # the first partition frees them
        yield Backend(rows, NumpySearch(rows, settings, workers, tuning)), n_rows


class NumpySearch(HistogramSearch):
    def __init__(self, rows: NumpyRows, settings: Settings, workers: Workers, tuning: Tuning) -> None:
        super().__init__(rows, settings, workers, tuning)
        self._rows = rows
        # With one or two features most bins stay open, so sorting pays up to far larger nodes.
        small = tuning.small_node_rows
        n_numeric = max(1, int(np.count_nonzero(settings.n_categories == 0)))
        larger = min(small * small // n_numeric**3, tuning.block_cells // 4 // n_numeric)
        self._small_rows = max(small, larger) if settings.splitter == "best" else small

    def _sorted_rows(self, panel: Panel) -> int:
        # Sorting costs by the row, and a histogram by the bin.
        return 0 if panel.categorical else self._small_rows * panel.width // N_CODES

    def _sort_small_nodes(self, contest: Contest) -> None:
        n_rows = contest.frontier.n_rows
        panels = self._rows.panels
        limits = [self._sorted_rows(panel) for panel in panels]
        # (places, features, the panel whose codes are sorted)
        groups: list[tuple[Array, Array, int | None]] = []
        if self._settings.splitter == "best":
            for low, high in pairwise(sorted({0, *limits})):
                features = [
                    panel.features for panel, limit in zip(panels, limits, strict=True) if limit >= high
                ]
                places = np.flatnonzero((low < n_rows) & (n_rows <= high))
                groups.append((places, np.sort(np.concatenate(features)), None))
        else:
            groups = [
                (np.flatnonzero(n_rows <= limit), panels[i].features, i) for i, limit in enumerate(limits)
            ]
        max_cells = self._tuning.block_cells // 4
        tasks = [
            (places[batch], features, number)
            for places, features, number in groups
            if len(places)
            for batch in plan_batches(n_rows[places], contest.n_present[places], len(features), max_cells)
        ]
        self._workers.map(lambda task: sort_nodes(contest, self._rows, *task), tasks)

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
