"""The CUDA backend's rows as one shard among several. Sums come back in the NumPy backend's form."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from gputree.arrays import Array
from gputree.backends import to_host
from gputree.backends.bins import N_CODES, Extents
from gputree.backends.coding import Coding
from gputree.backends.cuda.backend import upload_data
from gputree.backends.cuda.grid import Segments
from gputree.backends.cuda.histogram import line_bytes, sum_rows, zeroed_lines
from gputree.backends.cuda.memory import Workspace
from gputree.backends.cuda.refine import collect, empty_second_histograms, plan_routes
from gputree.backends.cuda.rows import CudaRows
from gputree.backends.cuda.transfer import host_structs, to_device
from gputree.backends.numpy import segments as host
from gputree.backends.numpy.bin import plan_panels
from gputree.backends.numpy.spans import Spans, SpanSums
from gputree.backends.sums import Units
from gputree.backends.tuning import Tuning, stretches
from gputree.problem import Data, Settings

_NO_NODES = Segments(None, np.empty(0, np.intp), np.empty(0, np.intp))
# The small tables of CudaRows, and the rounding of each allocation.
_TABLE_BYTES = 32 << 10


class CudaShardRows(CudaRows):
    """The data and its codes stay on the device. The order of rows comes and goes with each step."""

    def __init__(
        self, data: Data, settings: Settings, coding: Coding, limit: int | None, tuning: Tuning
    ) -> None:
        self._workspace = Workspace(limit=limit)
        with self._workspace.active():
            super().__init__(upload_data(data, tuning), settings, *coding, _NO_NODES)
        self._workspace.release()
        held = [data.X, data.targets, data.weights, self.codes["data"], *self.device_extents]
        held_bytes = sum(array.nbytes for array in held if array is not None)
        self._limit = None if limit is None else max(limit - held_bytes - _TABLE_BYTES, 1)
        self._tuning = tuning
        self._panels = plan_panels(coding.bins, settings.n_categories)

    def __del__(self) -> None:
        workspace = self._workspace
        vars(self).clear()
        workspace.release()

    @contextmanager
    def at(self, segments: host.Segments) -> Iterator[None]:
        """Steps are taken inside this block, on the given level."""
        workspace = Workspace(self.X["data"], self._limit)
        try:
            with workspace.active():
                self.segments = Segments(to_device(segments.order, self._tuning.block_cells), *segments[1:])
                yield
        finally:
            self.segments = _NO_NODES
            workspace.release()

    @property
    def host_segments(self) -> host.Segments:
        return host.Segments(self.segments.order.get(), *self.segments[1:])

    def histograms(
        self, nodes: Array, units: Units, panels: range, cuts: Array | None
    ) -> tuple[list[Array], Extents]:
        """As `NumpyShardRows.histograms`."""
        if cuts is not None:
            self.recode(nodes, cuts)
        statistics, parts = self.statistics(units), []
        node_bytes = self.n_features * line_bytes(self.layout)
        for part in stretches(len(nodes), self._tuning.histogram_bytes // node_bytes):
            sums = zeroed_lines(self.layout, len(nodes[part]) * self.n_features)
            sum_rows(self, nodes[part], statistics, sums, self._tuning.shared_bytes)
            by_slot = _signed(sums.get()).reshape(-1, self.n_features, self.layout.n_slots, N_CODES)
            parts.append([self._panels[number].narrow(by_slot.swapaxes(1, 2)) for number in panels])
            del sums
        joined = [np.ascontiguousarray(np.concatenate(panel)) for panel in zip(*parts, strict=True)]
        return joined, self.extents

    def span_histogram(self, spans: Spans, units: Units) -> SpanSums:
        span_bytes = line_bytes(self.layout) + 2 * N_CODES * 8
        parts = stretches(len(spans.node), self._tuning.histogram_bytes // span_bytes)
        sums = [self._sum_spans(spans.take(part), units) for part in parts]
        return SpanSums._make(np.concatenate(field) for field in zip(*sums, strict=True))

    def _sum_spans(self, spans: Spans, units: Units) -> SpanSums:
        n_spans = len(spans.node)
        routes = plan_routes(spans.node, spans.feature, np.arange(n_spans), n_spans)
        structs = host_structs(
            "Span", n_spans, low=spans.low, high=spans.high, large=np.arange(n_spans), shift=spans.shift
        )
        tiles, arrays = self.segments.tiles(routes["node"], routes=routes, spans=structs)
        second = empty_second_histograms(self.layout, n_spans)
        collect(
            self, tiles, second, statistics=self.statistics(units), n_members=None, members=None, **arrays
        )
        # The kernel leaves bin 0 empty, where the host's sub-bins begin.
        found = (np.roll(to_host(array), -1, axis=-1) for array in (second.sums, second.low, second.high))
        return SpanSums._make(_signed(array).astype(np.int64, copy=False) for array in found)


def _signed(sums: Array) -> Array:
    return sums.view(f"i{sums.itemsize}")
