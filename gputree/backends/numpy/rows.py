"""The NumPy backend's steps that touch rows."""

from collections.abc import Callable
from functools import cached_property
from threading import Lock

import numpy as np

from gputree.arrays import Array
from gputree.backends.bins import N_CODES, Bins, Extents
from gputree.backends.interface import Parted, Ranges, Splits
from gputree.backends.keys import EMPTY_HIGH, EMPTY_LOW, MISSING_KEY, keys_of
from gputree.backends.numpy.bin import Encoded, encode, plan_panels
from gputree.backends.numpy.histogram import sum_cells
from gputree.backends.numpy.matrix import Matrix
from gputree.backends.numpy.partition import partition
from gputree.backends.numpy.segments import Block, Segments, reduce_runs
from gputree.backends.numpy.spans import SpanIndex, Spans, SpanSums
from gputree.backends.numpy.statistics import Statistics
from gputree.backends.numpy.workers import Workers
from gputree.backends.sums import Extremes, Layout, Units
from gputree.backends.tuning import Tuning
from gputree.problem import Data, Settings


class NumpyRows:
    def __init__(
        self,
        data: Data,
        settings: Settings,
        layout: Layout,
        bins: Bins,
        segments: Segments,
        workers: Workers,
        tuning: Tuning,
    ) -> None:
        # `take` would copy a strided array whole at every call.
        weights = None if data.weights is None else np.ascontiguousarray(data.weights)
        # Labels are gathered at random, so they are worth making small enough for the cache.
        dtype = np.float64 if layout.regression else np.min_scalar_type(max(layout.n_classes) - 1)
        self._data = Data(data.X, np.ascontiguousarray(data.targets, dtype), weights)
        self.X = Matrix(data.X)
        self.layout = layout
        self.panels = plan_panels(bins, settings.n_categories)
        self.segments = segments
        self._bins = bins
        self._categorical = settings.n_categories > 0
        self._workers = workers
        self._block_cells = tuning.block_cells
        # Steps that read one value a row keep several arrays of 8 bytes each alive.
        self._block_rows = max(1, tuning.block_cells // 4)
        self._lock = Lock()

    @cached_property
    def _encoded(self) -> Encoded:
        return encode(self.X.array, self._bins, self.panels, self._workers, self._block_cells)

    @property
    def codes(self) -> list[Array]:
        return self._encoded.by_row

    @property
    def extents(self) -> Extents:
        return self._encoded.extents

    def statistics(self, rows: Array, units: Units, nodes: Array) -> Statistics:
        return Statistics(self.layout, self._data, rows, units, nodes)

    def _each_block(
        self, work: Callable[[Block, Array], None], nodes: Array, max_rows: int, max_owners: int | None = None
    ) -> None:
        blocks = self.segments.blocks(nodes, max_rows, max_owners)
        self._workers.map(lambda block: work(block, self.segments.rows(block)), blocks)

    def _merge(self, operation: np.ufunc, whole: Array, block: Block, part: Array) -> None:
        with self._lock:
            operation(whole[block.owners], part, out=whole[block.owners], casting="unsafe")

    def extremes(self) -> Extremes:
        layout, data = self.layout, self._data
        nodes = np.arange(len(self.segments.n_rows))
        low = np.full((len(nodes), layout.n_outputs * layout.regression), np.inf)
        high = -low
        weight = np.zeros(len(nodes)) if layout.weighted else self.segments.n_rows.astype(np.float64)

        def measure(block: Block, rows: Array) -> None:
            if layout.regression:
                targets = data.targets.take(rows, axis=0)
                self._merge(np.minimum, low, block, reduce_runs(np.minimum, targets, block.n_rows, np.inf))
                self._merge(np.maximum, high, block, reduce_runs(np.maximum, targets, block.n_rows, -np.inf))
            if data.weights is not None:
                operation = np.add if layout.whole else np.maximum
                weights = data.weights.take(rows)
                self._merge(operation, weight, block, reduce_runs(operation, weights, block.n_rows, 0.0))

        self._each_block(measure, nodes, self._block_rows)
        return Extremes(keys_of(low), keys_of(high), weight)

    def moments(self, units: Units) -> Array:
        layout = self.layout
        nodes = np.arange(len(self.segments.n_rows))
        moments = np.zeros((len(nodes), layout.n_words, layout.n_moments), np.int64)

        def add(block: Block, rows: Array) -> None:
            n_owners = len(block.n_rows)
            owners = block.spread(np.arange(n_owners))
            sums = np.zeros((n_owners, layout.n_words, layout.n_moments))
            for moment, words in self.statistics(rows, units, owners + block.owners.start).moments():
                for word, amount in enumerate(words):
                    if not isinstance(moment, int):
                        cells = owners * layout.n_moments + moment
                        sums[:, word] += np.bincount(cells, amount, sums[:, 0].size).reshape(n_owners, -1)
                    elif amount is None:
                        sums[:, word, moment] = block.n_rows
                    else:
                        sums[:, word, moment] = reduce_runs(np.add, amount, block.n_rows, 0.0)
            self._merge(np.add, moments, block, sums)

        self._each_block(add, nodes, self._block_rows, self._block_cells // layout.n_moments)
        return moments

    def ranges(self, nodes: Array) -> Ranges:
        features = np.arange(len(self._categorical))
        shape = len(nodes), len(features)
        ranges = Ranges(np.full(shape, EMPTY_LOW), np.full(shape, EMPTY_HIGH), np.zeros(shape, bool))

        def measure(block: Block, rows: Array) -> None:
            keys = keys_of(self.X.rows(rows, features))
            missing = keys == MISSING_KEY
            self._merge(np.minimum, ranges.low, block, reduce_runs(np.minimum, keys, block.n_rows, EMPTY_LOW))
            if missing.any():
                keys[missing] = EMPTY_HIGH
                any_missing = reduce_runs(np.logical_or, missing, block.n_rows, False)
                self._merge(np.logical_or, ranges.has_missing, block, any_missing)
            self._merge(
                np.maximum, ranges.high, block, reduce_runs(np.maximum, keys, block.n_rows, EMPTY_HIGH)
            )

        self._each_block(measure, nodes, self._block_cells // len(features))
        return ranges

    def recode(self, nodes: Array, cuts: Array) -> None:
        numeric = [pair for pair in zip(self.panels, self.codes, strict=True) if not pair[0].categorical]

        def write(block: Block, rows: Array) -> None:
            for panel, codes in numeric:
                keys = keys_of(self.X.rows(rows, panel.features))
                above = keys > block.spread(cuts[block.owners][:, panel.features])
                codes[rows] = np.where(keys == MISSING_KEY, np.uint8(panel.width - 1), above)

        self._each_block(write, nodes, self._block_cells // len(self._categorical))

    def histogram(self, nodes: Array, units: Units, panel_number: int) -> Array:
        """[nodes, slots, the panel's features, its width]."""
        panel, codes, layout = self.panels[panel_number], self.codes[panel_number], self.layout
        shape = layout.n_slots, len(panel.features), panel.width
        histogram = np.zeros((len(nodes), *shape), layout.sum_dtype)
        size = int(np.prod(shape))

        def add(block: Block, rows: Array) -> None:
            owners = block.spread(np.arange(len(block.n_rows)))
            statistics = self.statistics(rows, units, nodes[block.owners].take(owners))
            block_codes = codes.take(rows, axis=0)
            sums = sum_cells(block_codes, panel.width, owners, len(block.n_rows), layout.n_slots, statistics)
            self._merge(np.add, histogram, block, sums)

        # A block has at least as many cells as the histogram that it must clear and merge.
        max_rows = max(self._block_cells, size) // max(len(panel.features), 4)
        self._each_block(add, nodes, max_rows, max(1, self._block_cells // 4 // size))
        return histogram

    def _each_span_block(self, work: Callable[[Array, Array, Array], None], spans: Spans) -> None:
        """Calls ``work(span, rows, keys)`` for the rows in spans, which are sorted as SpanIndex needs."""
        index = SpanIndex(spans)
        for panel, codes in zip(self.panels, self._encoded.by_feature, strict=True):
            lines = np.flatnonzero(np.isin(index.features, panel.features))
            columns = panel.features.searchsorted(index.features[lines])

            def locate(
                block: Block,
                rows: Array,
                lines: Array = lines,
                columns: Array = columns,
                codes: Array = codes,
            ) -> None:
                found = codes.take(rows + block.spread(columns[block.owners] * codes.shape[1]))
                chosen, span = index.in_open_bins(block.spread(lines[block.owners]), found)
                rows = rows.take(chosen)
                keys = keys_of(self.X.cells(rows, spans.feature.take(span)), may_be_missing=False)
                chosen, span = index.in_spans(span, keys)
                if len(span):
                    work(span, rows.take(chosen), keys.take(chosen))

            if len(lines):
                self._each_block(locate, index.nodes[lines], self._block_rows)

    def collect(self, spans: Spans) -> Array:
        """The rows of the spans, one span after another."""
        parts: list[tuple[Array, Array]] = []
        self._each_span_block(lambda span, rows, keys: parts.append((span, rows)), spans)
        packed = np.concatenate([span << 32 | rows for span, rows in parts])
        packed.sort()
        return packed & (2**32 - 1)

    def span_histogram(self, spans: Spans, units: Units) -> SpanSums:
        n_slots, shift = self.layout.n_slots, spans.shift
        histogram = np.zeros((len(spans.node), n_slots, N_CODES), np.int64)
        low, high = np.full((2, len(spans.node), N_CODES), [[[EMPTY_LOW]], [[EMPTY_HIGH]]])

        def add(span: Array, rows: Array, keys: Array) -> None:
            sub_bins = ((keys - spans.low.take(span)).view(np.uint64) >> shift.take(span)).view(np.int64)
            cells = span * N_CODES + sub_bins
            first_slot = span * (n_slots * N_CODES) + sub_bins
            increments = [
                (first_slot + slot * N_CODES, 1 if amount is None else amount.astype(np.int64))
                for slot, amount in self.statistics(rows, units, spans.node.take(span)).increments()
            ]
            with self._lock:
                np.minimum.at(low.ravel(), cells, keys)
                np.maximum.at(high.ravel(), cells, keys)
                for index, amount in increments:
                    np.add.at(histogram.ravel(), index, amount)

        self._each_span_block(add, spans)
        return SpanSums(histogram, low, high)

    def partition(self, nodes: Array, splits: Splits) -> Parted:
        has_missing = self.extents.has_missing
        self.segments, parted = partition(
            self.X,
            self.segments,
            nodes,
            splits,
            self._categorical,
            has_missing,
            self._workers,
            self._block_rows,
        )
        return parted
